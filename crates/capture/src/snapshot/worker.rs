//! One connection that copies block ranges of tables under an exported snapshot.

use std::collections::HashMap;
use std::pin::pin;

use bytes::Bytes;
use futures_util::TryStreamExt;
use tokio::sync::mpsc;
use tokio_postgres::error::SqlState;
use walrace_event::TableId;
use walrace_postgres::{Connection, Server, quote_ident, quote_literal, quote_qualified};

use crate::Error;
use crate::catalog::Published;

/// 32 MiB at the usual block size: small enough to share out a table, large enough that a query's cost is nothing.
const BLOCKS_PER_RANGE: i64 = 4096;

pub(super) struct Worker(Connection);

pub(super) struct Range {
    pub(super) table: TableId,
    query: String,
}

pub(super) enum Piece {
    Rows { data: Bytes, rows: u64, ends_range: bool },
    Failed(Refusal),
}

/// Why one table cannot be copied, while the others can.
pub(super) struct Refusal {
    pub(super) reason: String,
    pub(super) retry: bool,
}

impl Worker {
    pub(super) async fn open(publisher: &Server, snapshot: &str) -> Result<Self, Error> {
        let client = publisher.connect("walrace snapshot").await?;
        // DDL that queues behind one worker's lock blocks the next worker, in a deadlock that the server cannot see.
        let begin = format!(
            "SET lock_timeout = '2s'; SET synchronize_seqscans = off; SET max_parallel_workers_per_gather = 0; \
             BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY; SET TRANSACTION SNAPSHOT {}; SAVEPOINT locked",
            quote_literal(snapshot)
        );
        client.batch_execute(&begin).await?;
        Ok(Self(client))
    }

    /// Locks the tables against rewrites. Reading no rows also tries the role's rights, which LOCK would judge wrongly.
    pub(super) async fn lock(&self, tables: &[&Published]) -> Result<Vec<(TableId, Refusal)>, Error> {
        let mut refused = Vec::new();
        for table in tables {
            let lock = format!("{} LIMIT 0; RELEASE locked; SAVEPOINT locked", select(table, None));
            if let Err(error) = self.0.batch_execute(&lock).await {
                let mut refusal = self.recover(error.into()).await?;
                if !refusal.retry {
                    refusal.reason += &self.advice(table).await?;
                }
                refused.push((table.table.id, refusal));
            }
        }
        Ok(refused)
    }

    /// Cuts the tables into ranges, and estimates each one's rows.
    pub(super) async fn divide(&self, tables: &[&Published]) -> Result<(Vec<Range>, HashMap<TableId, u64>), Error> {
        // A role with rights on some columns only may not read ctid, so it gets one range.
        const SQL: &str = "
            SELECT CASE WHEN has_table_privilege($1::oid, 'SELECT') THEN coalesce(max(blocks), 0) ELSE 0 END,
                   coalesce(sum(CASE WHEN relpages > 0 AND reltuples > 0 THEN reltuples / relpages * blocks END), 0)::int8
            FROM pg_class, LATERAL (SELECT pg_relation_size(oid) / current_setting('block_size')::int AS blocks) size
            WHERE oid = ANY ($2)";
        let statement = self.0.prepare(SQL).await?;
        let (mut ranges, mut estimates) = (Vec::new(), HashMap::new());
        for published in tables {
            let table = published.table.id;
            let leaves: Vec<_> = published.marks.storage.iter().map(|storage| storage.table).collect();
            let row = self.0.query_one(&statement, &[&table, &leaves]).await?;
            let blocks: i64 = row.get(0);
            estimates.insert(table, row.get::<_, i64>(1).max(0).cast_unsigned());
            // Under a partitioned root, a range takes the same blocks of every leaf.
            for first in (0..blocks.max(1)).step_by(BLOCKS_PER_RANGE as usize) {
                let bounds = format!("ctid >= '({first},0)' AND ctid < '({},0)'", first + BLOCKS_PER_RANGE);
                ranges.push(Range { table, query: select(published, (blocks > BLOCKS_PER_RANGE).then_some(bounds)) });
            }
        }
        Ok((ranges, estimates))
    }

    /// Copies ranges until there are no more.
    pub(super) async fn copy<'a>(
        &self,
        next: &(impl Fn() -> Option<&'a Range> + Sync),
        chunk_bytes: usize,
        pieces: mpsc::Sender<(TableId, Piece)>,
    ) -> Result<(), Error> {
        while let Some(range) = next() {
            if let Err(error) = self.copy_range(range, chunk_bytes, &pieces).await {
                _ = pieces.send((range.table, Piece::Failed(self.recover(error.into()).await?))).await;
            }
        }
        Ok(())
    }

    async fn copy_range(
        &self,
        range: &Range,
        chunk_bytes: usize,
        pieces: &mpsc::Sender<(TableId, Piece)>,
    ) -> Result<(), tokio_postgres::Error> {
        // The server sends each row as a message of its own.
        let mut messages = pin!(self.0.copy_out(&format!("COPY ({}) TO STDOUT", range.query)).await?);
        let mut ends_range = false;
        while !ends_range {
            let (mut data, mut rows) = (Vec::new(), 0);
            while data.len() < chunk_bytes.max(1) && !ends_range {
                match messages.try_next().await? {
                    Some(row) => {
                        data.extend_from_slice(&row);
                        rows += 1;
                    }
                    None => ends_range = true,
                }
            }
            _ = pieces.send((range.table, Piece::Rows { data: data.into(), rows, ends_range })).await;
        }
        Ok(())
    }

    /// Goes on after an error that concerns one table.
    async fn recover(&self, error: walrace_postgres::Error) -> Result<Refusal, Error> {
        let retry = [SqlState::LOCK_NOT_AVAILABLE, SqlState::T_R_DEADLOCK_DETECTED]
            .iter()
            .any(|code| error.code() == Some(code));
        if error.is_transient() && !retry {
            return Err(error.into());
        }
        self.0.batch_execute("ROLLBACK TO locked").await?;
        Ok(Refusal { reason: format!("the publisher cannot copy it: {error}"), retry })
    }

    async fn advice(&self, published: &Published) -> Result<String, Error> {
        const SQL: &str = "SELECT quote_ident(current_user), row_security_active(oid), has_table_privilege(oid, 'SELECT'), \
                                  has_schema_privilege(relnamespace, 'USAGE') FROM pg_class WHERE oid = $1";
        let table = &published.table;
        let Some(row) = self.0.query_opt(SQL, &[&table.id]).await? else { return Ok(String::new()) };
        let role: &str = row.get(0);
        let holds = |column| row.get::<_, Option<bool>>(column) == Some(true);
        let remedies = [
            (holds(1), format!("ALTER ROLE {role} BYPASSRLS")),
            (!holds(2), format!("GRANT SELECT ON {} TO {role}", quote_qualified(&table.schema, &table.name))),
            (!holds(3), format!("GRANT USAGE ON SCHEMA {} TO {role}", quote_ident(&table.schema))),
        ];
        Ok(remedies
            .into_iter()
            .filter(|remedy| remedy.0)
            .map(|(_, sql)| format!("\n  on the publisher:  {sql};"))
            .collect())
    }
}

/// The rows and columns that the stream would carry. Children that inherit from a table are published by themselves.
pub(crate) fn select(published: &Published, bounds: Option<String>) -> String {
    let table = &published.table;
    let columns: Vec<_> = table.carried().map(|column| quote_ident(&column.name)).collect();
    let only = if published.partitioned { "" } else { "ONLY " };
    let conditions: Vec<_> = bounds.iter().chain(&table.row_filter).map(|condition| format!("({condition})")).collect();
    let filter = if conditions.is_empty() { String::new() } else { format!(" WHERE {}", conditions.join(" AND ")) };
    format!("SELECT {} FROM {only}{}{filter}", columns.join(", "), quote_qualified(&table.schema, &table.name))
}
