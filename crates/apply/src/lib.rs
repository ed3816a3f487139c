//! Apply: the driver that runs `walrace_plan`'s decisions against a log and a subscriber.
//!
//! The subscription's position commits in the same subscriber transaction as the rows before it, and only under the
//! epoch of the current lease. There is one recovery path: after any fault the session ends, and the next one takes the
//! lease and reads that position.

mod admin;
mod bindings;
mod check;
mod circle;
mod context;
mod crew;
mod cutover;
mod ending;
mod follower;
mod log;
mod metrics;
mod newcomers;
mod objects;
mod orders;
mod ownership;
mod pipeline;
mod read_ahead;
mod replica;
mod restores;
mod schema;
mod service;
mod session;
mod sharing;
mod skipped;
mod streams;
mod sync;
mod transaction;
mod upkeep;
mod verify;

use std::sync::Arc;

use walrace_event::Problem;
use walrace_plan::Settings;
use walrace_plan::ledger::Ledger;
use walrace_subscriber::{Connector, Subscriber, Tables};

pub use admin::{Loading, Status, TableStatus};
pub use check::Preview;
pub use log::{Listen, Log, LogState, Post};
pub use objects::SchemaDifferences;
pub use orders::Skipping;
pub use ownership::{Judgement, Publisher};
pub use verify::{Parents, Verdict};

/// One subscriber of one publication.
pub struct Subscription {
    /// The configuration's `name`, which keeps apart the subscriptions of deployments that share a subscriber.
    pub deployment: String,
    pub settings: Settings,
    pub log: Arc<dyn Log>,
    /// `None` if the configuration names none, or its URL cannot be read here.
    pub publisher: Option<Box<dyn Publisher>>,
    pub destination: Arc<dyn Connector>,
}

impl Subscription {
    pub fn name(&self) -> &str {
        &self.settings.name
    }

    /// The size of a batch without any memory borrowed from the budget.
    fn batch_size(&self) -> usize {
        self.settings.batch_size.unwrap_or_else(|| self.log.budget().batch())
    }

    async fn connect(&self) -> Result<Box<dyn Subscriber>, Problem> {
        self.destination.connect(&format!("{}.{}", self.deployment, self.name())).await
    }
}

async fn read_ledger(db: &mut dyn Subscriber) -> Result<Ledger, Problem> {
    Ledger::decode(&db.state().stored().await?)
}

/// For work on a target, which only a subscriber with tables has.
fn tables(db: &mut dyn Subscriber) -> Result<&mut dyn Tables, Problem> {
    db.tables().ok_or_else(no_tables)
}

fn no_tables() -> Problem {
    Problem::setup("this subscriber has no tables or sequences", "run this for a subscription into a database")
}
