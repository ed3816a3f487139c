//! A subscriber of any engine, as subscription `s`.

use std::path::{Path, PathBuf};
use std::process::Command;

use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::types::Value;
use walrace_tests::{Database, Process, Rig, setting};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Engine {
    Postgres,
    Sqlite,
    MariaDb,
}

pub(crate) enum Subscriber {
    Postgres(Database),
    Sqlite(PathBuf),
    /// A fresh database, whose default collation ignores case and trailing spaces.
    MariaDb(String),
}

impl Subscriber {
    pub(crate) fn of(engine: Engine, rig: &mut Rig, setup: &str) -> Self {
        let (subscriber, url) = match engine {
            Engine::Postgres => (Self::Postgres(rig.subscriber.clone()), rig.subscriber.url().to_owned()),
            Engine::Sqlite => (Self::Sqlite(rig.folder().join("s.db")), "sqlite:s.db".to_owned()),
            Engine::MariaDb => {
                mariadb(&format!("CREATE DATABASE {} COLLATE utf8mb4_general_ci", rig.name)).finish().exits(0);
                let server = setting("MYSQL_URL");
                (Self::MariaDb(rig.name.clone()), format!("{}/{}", server.rsplit_once('/').unwrap().0, rig.name))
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
            Self::MariaDb(name) => {
                mariadb(&format!("USE {name}; {script}")).finish().exits(0).stdout.replace('\t', "|")
            }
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

impl Drop for Subscriber {
    fn drop(&mut self) {
        if let Self::MariaDb(name) = self {
            mariadb(&format!("SET lock_wait_timeout = 30; DROP DATABASE {name}")).finish();
        }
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

fn mariadb(script: &str) -> Process {
    let url = setting("MYSQL_URL");
    let [_, user, password, host, port, _] =
        url.split([':', '@', '/']).filter(|part| !part.is_empty()).collect::<Vec<_>>()[..]
    else {
        panic!("MYSQL_URL is not mysql://USER:PASSWORD@HOST:PORT/DATABASE");
    };
    let mut command = Command::new(Path::new(&setting("MYSQL_BIN")).join("mariadb"));
    command.args(["--no-defaults", "--default-character-set=utf8mb4", "-BN", "-u", user, "-h", host, "-P", port]);
    Process::spawn(command.env("MYSQL_PWD", password), script)
}
