//! Judges the subscribers by their own contents, without Walrace's help.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::Value;
use walrace_tests::{ClickHouse, Database, Kafka, MariaDb, Session, sqlite};

use crate::workload::Repeating;

const LOOK_EVERY: Duration = Duration::from_secs(1);

/// Each engine reads one statement at one moment. The three parts are 0 in every state that the publisher had.
const IMBALANCE: &str = "
    SELECT sum(balance), sum(abs(balance)) - (SELECT 2 * coalesce(sum(amount), 0) FROM ledger),
           (SELECT count(DISTINCT place - id) - 1 + count(*) - 20 FROM seat)
    FROM account";

const ACCOUNTS: &str = "SELECT id, balance FROM account ORDER BY id";
const SEATS: &str = "SELECT id, place FROM seat ORDER BY id";
const LEDGER: &str = "SELECT payer, payee, amount FROM ledger ORDER BY 1, 2, 3";
const OTHERS: [&str; 4] = [
    "SELECT * FROM doc ORDER BY id",
    "SELECT id, code FROM badge ORDER BY id",
    "SELECT id, label FROM stock ORDER BY id",
    "SELECT name FROM mark ORDER BY name",
];

#[derive(Clone)]
pub(crate) struct Subscribers {
    pub(crate) postgres: Database,
    pub(crate) mariadb: Arc<MariaDb>,
    pub(crate) sqlite: PathBuf,
    pub(crate) clickhouse: Arc<ClickHouse>,
}

/// Reads the subscribers over and over, from the moment when their tables are live.
pub(crate) struct Watch {
    found: Arc<Mutex<Result<u64, String>>>,
    thread: Repeating,
}

impl Subscribers {
    /// `kept` is a connection to use again, for as long as it works.
    fn ask(&self, query: &str, kept: &mut Option<Session>) -> [(&'static str, Result<String, String>); 4] {
        let session = kept.take().map_or_else(|| self.postgres.try_session(), Ok);
        [
            ("PostgreSQL", session.and_then(|session| session.try_rows(query).inspect(|_| *kept = Some(session)))),
            ("MariaDB", self.mariadb.try_sql(query)),
            ("SQLite", sqlite(&self.sqlite, query).map_err(|error| error.to_string())),
            ("ClickHouse", self.clickhouse.try_sql(query)),
        ]
    }

    pub(crate) fn watch(&self) -> Watch {
        let found = Arc::new(Mutex::new(Ok(0)));
        let (subscribers, shared, mut session) = (self.clone(), found.clone(), None);
        let thread = Repeating::start(LOOK_EVERY, move || {
            for (engine, answer) in subscribers.ask(IMBALANCE, &mut session) {
                let mut found = shared.lock().unwrap();
                match (&mut *found, answer.as_deref().map(str::trim_end)) {
                    (Ok(looks), Ok("0|0|0")) => *looks += 1,
                    (Ok(_), Ok(sums)) => {
                        *found = Err(format!("{engine} showed a state that the publisher never had ({sums})"))
                    }
                    // A server that is down shows nothing.
                    _ => {}
                }
            }
        });
        Watch { found, thread }
    }

    pub(crate) fn compare(&self, publisher: &Database) -> Result<(), String> {
        let mut session = None;
        for query in [LEDGER, ACCOUNTS, SEATS].into_iter().chain(OTHERS) {
            let wanted = publisher.sql(query);
            for (engine, rows) in self.ask(query, &mut session) {
                same(engine, query, &rows?, &wanted)?;
            }
        }
        Ok(())
    }
}

impl Watch {
    /// Returns how many states it saw.
    pub(crate) fn end(self) -> Result<u64, String> {
        drop(self.thread);
        self.found.lock().unwrap().clone()
    }
}

/// Every ledger entry is there once, and each key's last record is its row.
pub(crate) fn compare_topics(kafka: &Kafka, server: &str, publisher: &Database) -> Result<(), String> {
    let tables = [("ledger", LEDGER), ("account", ACCOUNTS), ("seat", SEATS)];
    for (table, query) in tables {
        let mut rows = BTreeMap::new();
        for (at, record) in kafka.read(&format!("{server}.public.{table}")).iter().enumerate() {
            let row: Vec<_> = record.json()["after"].as_object().unwrap().values().filter_map(Value::as_i64).collect();
            rows.insert(record.key.clone().unwrap_or(at.to_string()), row);
        }
        let mut rows: Vec<_> = rows.into_values().collect();
        rows.sort();
        let lines = rows.iter().map(|row| row.iter().map(i64::to_string).collect::<Vec<_>>().join("|") + "\n");
        same("Kafka", query, &lines.collect::<String>(), &publisher.sql(query))?;
    }
    Ok(())
}

fn same(engine: &str, query: &str, ours: &str, wanted: &str) -> Result<(), String> {
    if ours.lines().eq(wanted.lines()) {
        return Ok(());
    }
    let first = ours.lines().zip(wanted.lines()).find(|(ours, wanted)| ours != wanted).unwrap_or_default();
    let [ours, wanted] = [ours, wanted].map(|rows| rows.lines().count());
    Err(format!(
        "{engine} differs in `{query}`: {ours} rows for {wanted}, first `{:.80}` for `{:.80}`",
        first.0, first.1
    ))
}
