//! A subscriber of any engine, as subscription `s`.

use std::path::PathBuf;

use walrace_tests::{ClickHouse, Database, MariaDb, Rig, sqlite};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Engine {
    Postgres,
    Sqlite,
    MariaDb,
    ClickHouse,
}

pub(crate) enum Subscriber {
    Postgres(Database),
    Sqlite(PathBuf),
    MariaDb(MariaDb),
    ClickHouse(ClickHouse),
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
            Engine::ClickHouse => {
                let database = ClickHouse::create(&rig.name);
                let url = database.hurried_url();
                (Self::ClickHouse(database), url)
            }
        };
        rig.config.set("subscriptions.s", "url", &url);
        subscriber.sql(setup);
        subscriber
    }

    pub(crate) fn url(&self) -> String {
        match self {
            Self::Postgres(database) => database.url().to_owned(),
            Self::Sqlite(path) => format!("sqlite:{}", path.display()),
            Self::MariaDb(database) => database.url(),
            Self::ClickHouse(database) => database.hurried_url(),
        }
    }

    /// Rows are separated by spaces, and values by bars.
    #[track_caller]
    pub(crate) fn sql(&self, script: &str) -> String {
        let lines = match self {
            Self::Postgres(database) => database.sql(script).replace("<null>", "NULL"),
            Self::Sqlite(path) => sqlite(path, script).unwrap(),
            Self::MariaDb(database) => database.sql(script),
            Self::ClickHouse(database) => database.sql(script),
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
