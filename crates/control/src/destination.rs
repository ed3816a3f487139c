//! The choice of a subscriber's engine. This is the one place that names them all.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use walrace_distribution::Distribution;
use walrace_event::{Lsn, Problem};
use walrace_plan::{Capabilities, Relay};
use walrace_postgres::Server;
use walrace_subscriber::{Connector, Subscriber};
use walrace_subscriber_clickhouse::ClickHouse;
use walrace_subscriber_kafka::{Kafka, Topics};
use walrace_subscriber_mysql::Mysql;
use walrace_subscriber_postgres::Postgres;
use walrace_subscriber_sqlite::Sqlite;

/// Where a subscription writes.
pub enum Destination {
    Postgres(Box<Server>),
    Kafka(Arc<Topics>),
    Other(Arc<dyn Connector>),
}

struct Renewed {
    first: Arc<dyn Connector>,
    folder: PathBuf,
    read: Box<dyn Fn() -> Option<String> + Send + Sync>,
}

impl Destination {
    /// A database's URL. Relative paths in it start at `folder`.
    pub fn parse(url: &str, folder: &Path) -> Result<Self, Problem> {
        if Mysql::accepts(url) {
            return Ok(Self::Other(Arc::new(Mysql::parse(url, folder)?)));
        }
        if ClickHouse::accepts(url) {
            return Ok(Self::Other(Arc::new(ClickHouse::parse(url, folder)?)));
        }
        if let Some(path) = url.strip_prefix("sqlite:") {
            return Ok(Self::Other(Arc::new(Sqlite::parse(path, folder)?)));
        }
        let is_unknown = |scheme: &str| !scheme.contains('=') && !scheme.to_ascii_lowercase().starts_with("postgres");
        if url.split_once("://").is_some_and(|(scheme, _)| is_unknown(scheme)) {
            let remedy =
                "start it with postgres://, mysql://, clickhouse:// or sqlite:, or in the configuration with kafka://";
            return Err(Problem::setup("this is not the URL of a database that Walrace can write to", remedy));
        }
        Ok(Self::Postgres(Box::new(Server::parse(url)?.relative_to(folder))))
    }

    /// Has each connection log in with the password of the URL that `read` gives then.
    pub fn renewed_by(self, folder: &Path, read: impl Fn() -> Option<String> + Send + Sync + 'static) -> Self {
        match self {
            Self::Postgres(server) => Self::Postgres(Box::new(server.renewed_by(read))),
            Self::Other(first) => Self::Other(Arc::new(Renewed { first, folder: folder.into(), read: Box::new(read) })),
            topics => topics,
        }
    }

    pub(crate) fn start_lsn(&self) -> Option<Lsn> {
        if let Self::Kafka(topics) = self { topics.start_lsn } else { None }
    }

    pub(crate) fn relay(&self) -> Relay {
        if let Self::Kafka(topics) = self { topics.relay() } else { Relay::default() }
    }

    pub(crate) fn connector(self, log: &Distribution) -> Arc<dyn Connector> {
        match self {
            Self::Postgres(server) => Arc::new(Postgres::new(*server)),
            Self::Kafka(topics) => Arc::new(Kafka::new(topics, log.clone())),
            Self::Other(connector) => connector,
        }
    }
}

impl fmt::Display for Renewed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.first.fmt(f)
    }
}

#[async_trait]
impl Connector for Renewed {
    fn capabilities(&self) -> Capabilities {
        self.first.capabilities()
    }

    async fn connect(&self, subscription: &str) -> Result<Box<dyn Subscriber>, Problem> {
        match (self.read)().and_then(|url| Destination::parse(&url, &self.folder).ok()) {
            Some(Destination::Other(now)) if now.to_string() == self.to_string() => now.connect(subscription).await,
            _ => self.first.connect(subscription).await,
        }
    }
}
