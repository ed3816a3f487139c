//! A subscriber of any engine, as subscription `s`.

use std::path::{Path, PathBuf};

use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::types::Value;
use walrace_tests::{Database, MariaDb, Rig};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Engine {
    Postgres,
    Sqlite,
    MariaDb,
}

pub(crate) enum Subscriber {
    Postgres(Database),
    Sqlite(PathBuf),
    MariaDb(MariaDb),
}

impl Subscriber {
    pub(crate) fn of(engine: Engine, rig: &mut Rig, setup: &str) -> Self {
        let (subscriber, url) = match engine {
            Engine::Postgres => (Self::Postgres(rig.subscriber.clone()), rig.subscriber.url().to_owned()),
            Engine::Sqlite => (Self::Sqlite(rig.folder().join("s.db")), "sqlite:s.db".to_owned()),
            Engine::MariaDb => {
                let database = MariaDb::create(&rig.name);
                let url = database.url();
                (Self::MariaDb(database), url)
            }
        };
        rig.config.set("subscriptions.s", "url", &url);
        subscriber.sql(setup);
        subscriber
    }

    /// Rows are separated by spaces, and values by bars.
    #[track_caller]
    pub(crate) fn sql(&self, script: &str) -> String {
        let lines = match self {
            Self::Postgres(database) => database.sql(script).replace("<null>", "NULL"),
            Self::Sqlite(path) => sqlite(path, script).unwrap(),
            Self::MariaDb(database) => database.sql(script),
        };
        lines.trim_end_matches('\n').replace('\n', " ")
    }

    /// Waits, then checks that a query gives the same on the publisher.
    #[track_caller]
    pub(crate) fn assert_same(&self, rig: &Rig, query: &str) {
        rig.wait();
        assert_eq!(self.sql(query), Self::Postgres(rig.publisher.clone()).sql(query), "{query}");
    }
}

fn sqlite(path: &Path, script: &str) -> rusqlite::Result<String> {
    let connection = rusqlite::Connection::open(path)?;
    let (mut statements, mut lines) = (rusqlite::Batch::new(&connection, script), String::new());
    while let Some(mut statement) = statements.next()? {
        let width = statement.column_count();
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()? {
            let text = |at| match row.get_unwrap(at) {
                Value::Null => "NULL".to_owned(),
                Value::Integer(value) => value.to_string(),
                Value::Real(value) => value.to_string(),
                Value::Text(value) => value,
                Value::Blob(value) => format!("{value:?}"),
            };
            lines += &((0..width).map(text).collect::<Vec<_>>().join("|") + "\n");
        }
    }
    Ok(lines)
}
