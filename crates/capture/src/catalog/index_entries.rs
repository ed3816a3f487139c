//! Counting the versions that catalog rows have had.
//!
//! A bitmap scan reports all that it finds in an index, whether or not the row is still there. The slot keeps each version
//! that a change which it has not been told of may need.

use serde_json::Value;
use tokio_postgres::SimpleQueryMessage;
use walrace_postgres::Connection;

use crate::Error;

/// How many entries each of the query's index scans finds.
pub(super) async fn count(client: &Connection, query: &str) -> Result<Vec<i64>, Error> {
    let sql = format!(
        "SET LOCAL enable_seqscan = off; SET LOCAL enable_indexscan = off; SET LOCAL enable_bitmapscan = on;
         EXPLAIN (ANALYZE, TIMING OFF, FORMAT JSON) {query}"
    );
    let plan = client.simple_query(&sql).await?.iter().find_map(|message| match message {
        SimpleQueryMessage::Row(row) => serde_json::from_str::<Value>(row.get(0)?).ok(),
        _ => None,
    });
    Ok(plan.map(|plan| scans(&plan[0]["Plan"])).unwrap_or_default())
}

fn scans(node: &Value) -> Vec<i64> {
    match node["Node Type"] == "Bitmap Index Scan" {
        true => node["Actual Rows"].as_f64().map(|rows| rows as i64).into_iter().collect(),
        false => node["Plans"].as_array().into_iter().flatten().flat_map(scans).collect(),
    }
}
