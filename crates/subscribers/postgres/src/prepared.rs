//! The statements that a connection has prepared.

use std::time::{Duration, Instant};

use foldhash::HashMap;
use futures_util::future::join_all;
use tokio_postgres::Statement;
use walrace_event::Problem;

use super::client::{Client, problem};

/// Each set of unchanged columns makes another statement, so there is no natural limit.
const MOST: usize = 2000;
/// A plan that was made for a small table is made again by then, in case that has grown and was not analysed.
const LIFE: Duration = Duration::from_secs(20);

#[derive(Default)]
pub(super) struct Prepared {
    by_sql: HashMap<String, Statement>,
    since: Option<Instant>,
}

impl Prepared {
    pub(super) fn clear(&mut self) {
        *self = Self::default();
    }

    pub(super) async fn get(&mut self, client: &Client, sql: &str) -> Result<Statement, Problem> {
        self.get_all(client, &[sql]).await.remove(0)
    }

    /// In one round trip at most.
    pub(super) async fn get_all(&mut self, client: &Client, all: &[&str]) -> Vec<Result<Statement, Problem>> {
        if self.by_sql.len() >= MOST || self.since.get_or_insert_with(Instant::now).elapsed() > LIFE {
            self.clear();
        }
        let get = async |sql: &str| match self.by_sql.get(sql) {
            Some(statement) => Ok(statement.clone()),
            None => client.prepare(sql).await.map_err(problem),
        };
        let statements = join_all(all.iter().map(|sql| get(sql)).collect::<Vec<_>>()).await;
        for (sql, statement) in all.iter().zip(&statements) {
            if let (Ok(statement), false) = (statement, self.by_sql.contains_key(*sql)) {
                self.by_sql.insert((*sql).to_owned(), statement.clone());
            }
        }
        statements
    }
}
