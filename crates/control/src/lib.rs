//! What an operator can ask of a [`Deployment`], as typed calls with typed results. It knows no terminal and no HTTP.
//!
//! A call that destroys something is in two steps: it returns a plan, which the caller can show, and the plan is run.

mod check;
mod copies;
mod cutover;
mod deployment;
mod destination;
mod error;
mod hosted;
mod orders;
mod process;
mod publisher;
mod report_check;
mod reset;
mod reverse;
mod services;
mod skipped;
mod status;
mod table_name;
mod tail;
mod teardown;
mod time;
mod tracer;
mod verify;
mod wait;

pub use walrace_apply::{Preview, SchemaDifferences, Skipping, Verdict};
pub use walrace_plan::ledger::TableState;
pub use walrace_plan::{Initial, OnConflict, OnDoubt, OnDrop, OnMappingChange, OnSchemaChange};
pub use walrace_schema::Scope;
pub use walrace_subscriber::{Difference, Differences, MOST_WRITERS};
pub use walrace_subscriber_kafka::{OutboxTopics, Registry, Topics};

pub use self::check::{CheckReport, Finding, Folded, Needs, Section, Severity};
pub use self::copies::{CopyProgress, CopyWatcher};
pub use self::cutover::{Cutover, CutoverOptions};
pub use self::deployment::{
    Configuration, Deployment, PublicationSettings, ServiceName, SubscriberSettings, SubscriptionName, VerifySchedule,
};
pub use self::destination::Destination;
pub use self::error::Error;
pub use self::hosted::Detail;
pub use self::orders::{PlacedOrder, ResyncPlan, TakeOverPlan};
pub use self::process::{Process, Sample};
pub use self::reset::ResetPlan;
pub use self::reverse::Reversal;
pub use self::services::{Changes, SHUTDOWN_GRACE, Selection, Services};
pub use self::skipped::SkippedChange;
pub use self::status::{
    LastVerification, Overview, PublicationStatus, ServiceState, SlotStatus, StatusReader, SubscriptionStatus,
    TableStatus, problem_as_json,
};
pub use self::table_name::is_named;
pub use self::tail::{Recent, Tail, TailFrom};
pub use self::teardown::{Removal, TeardownPlan, TeardownResult};
pub use self::time::short_duration;
pub use self::verify::{Verification, VerifyOptions, VerifyStep, differs};
pub use self::wait::Arrival;
