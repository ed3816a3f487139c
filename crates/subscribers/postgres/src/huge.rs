//! Statements whose input is huge. The driver would make two copies of it, and keep that much memory for good. So it goes
//! ahead in pieces, by COPY, as the one row of a temporary table.

use bytes::Bytes;
use tokio_postgres::Row;
use walrace_event::Problem;
use walrace_plan::Feed;
use walrace_sql::list;

use super::client::problem;
use super::input::{HUGE_TABLE, Input};
use super::{PostgresEngine, copy, runs_users_code};

/// The signature of the binary format, no flags, and no extension.
const HEADER: &[u8] = b"PGCOPY\n\xFF\r\n\0\0\0\0\0\0\0\0\0";

impl PostgresEngine {
    /// Reading a value as a domain runs that domain's checks.
    pub(super) async fn select(&self, feed: &Feed, sql: &str, input: &Input) -> Result<Vec<Row>, Problem> {
        self.with_input(feed, input, self.client.query_typed(sql, &input.typed())).await
    }

    pub(super) async fn execute_for(&self, feed: &Feed, sql: &str, input: &Input) -> Result<u64, Problem> {
        self.with_input(feed, input, self.client.execute_typed(sql, &input.typed())).await
    }

    async fn with_input<T>(
        &self,
        feed: &Feed,
        input: &Input,
        statement: impl Future<Output = Result<T, Problem>>,
    ) -> Result<T, Problem> {
        let statement = self.with_users_path(runs_users_code(feed), statement);
        if !input.is_huge {
            return statement.await;
        }
        let arrays: Vec<_> = input.arrays().collect();
        let columns = list(arrays.iter().enumerate(), |(at, (kind, _))| format!("c{at} {}", kind.name()));
        let plain = list(0..arrays.len(), |at| format!("ALTER c{at} SET STORAGE EXTERNAL"));
        let create = format!("CREATE TABLE {HUGE_TABLE} ({columns}); ALTER TABLE {HUGE_TABLE} {plain}");
        self.client.batch_execute(&format!("DROP TABLE IF EXISTS {HUGE_TABLE}; {create}")).await?;

        let mut row = vec![Bytes::from([HEADER, &(arrays.len() as u16).to_be_bytes()].concat())];
        for (_, pieces) in arrays {
            row.push((pieces.iter().map(Bytes::len).sum::<usize>() as u32).to_be_bytes().to_vec().into());
            row.extend(pieces.iter().flat_map(|piece| piece.chunks(copy::CHUNK_BYTES).map(|it| piece.slice_ref(it))));
        }
        let load = self.client.prepare(&format!("COPY {HUGE_TABLE} FROM STDIN (FORMAT binary)")).await;
        copy::send(&self.client, &load.map_err(problem)?, row.into_iter()).await?;
        let done = statement.await?;
        self.run(&format!("DROP TABLE {HUGE_TABLE}")).await.map(|()| done)
    }
}
