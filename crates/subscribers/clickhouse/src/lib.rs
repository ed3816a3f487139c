//! A ClickHouse subscriber, which makes transactions out of inserts.
//!
//! Every row that is written gets a new *version*, and goes to its table's *recent* changes. One row in the
//! subscription's table of commits, written last, says which versions count. A view under the table's own name lays those
//! over the *base*, to which they are copied once no reader can need an earlier state. So a crash at any step leaves only
//! rows that nothing counts, or copies that a merge removes.

mod address;
mod alter;
mod catalog;
mod cell;
mod committer;
mod compare;
mod fold;
mod head;
mod kind;
mod layout;
mod lease;
mod parents;
mod queries;
mod records;
mod requirements;
mod server;
mod session;
mod sql;
mod state;
mod tables;
mod versions;
mod writer;

use std::fmt;
use std::path::Path;

use async_trait::async_trait;
use walrace_event::Problem;
use walrace_plan::Capabilities;
use walrace_subscriber::{Connector, Subscriber};

use self::address::Address;
use self::server::Server;
use self::session::Session;

pub struct ClickHouse(Address);

impl ClickHouse {
    pub fn accepts(url: &str) -> bool {
        url.split_once("://").is_some_and(|(scheme, _)| scheme.eq_ignore_ascii_case("clickhouse"))
    }

    /// Relative paths in it start at `folder`.
    pub fn parse(url: &str, folder: &Path) -> Result<Self, Problem> {
        Address::parse(url, folder).map(Self)
    }
}

impl fmt::Display for ClickHouse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[async_trait]
impl Connector for ClickHouse {
    fn capabilities(&self) -> Capabilities {
        Capabilities::COLUMNS
    }

    async fn connect(&self, subscription: &str) -> Result<Box<dyn Subscriber>, Problem> {
        let server = Server::new(&self.0, subscription)?;
        let dates = requirements::check(&server).await?;
        Ok(Box::new(Session::new(server, dates)))
    }
}
