//! Inserting rows with COPY.

use std::pin::pin;

use bytes::Bytes;
use futures_util::SinkExt;
use tokio_postgres::Statement;
use walrace_event::{Problem, Value, copy};
use walrace_plan::{Edit, Feed};

use super::client::{Client, problem};
use super::{DIALECT, column_list};

/// COPY takes one more round trip than an INSERT, and is faster for each row.
const FEWEST_ROWS: usize = 100;
pub(super) const CHUNK_BYTES: usize = 128 << 10;

/// For at least `fewest` rows, or for a large value, which it sends in pieces where a statement would need copies of it.
pub(super) fn suits(feed: &Feed, edits: &[Edit], fewest: usize) -> bool {
    let has_large = || edits.iter().flat_map(|edit| &edit.new).any(|value| value.contents().len() > 8 * CHUNK_BYTES);
    !feed.written.is_empty() && (edits.len() >= fewest.max(FEWEST_ROWS) || has_large())
}

pub(super) fn sql(feed: &Feed, table: &str) -> String {
    format!("COPY {table}{} FROM STDIN", column_list(&DIALECT.names(feed, &feed.written)))
}

pub(super) async fn send(
    client: &Client,
    copy: &Statement,
    chunks: impl Iterator<Item = Bytes>,
) -> Result<u64, Problem> {
    // The driver follows a refusal with one `Sync` too many, and would give each later request the answer to the one before.
    // The next session describes the table again, and so finds what is wrong with it.
    let sink = client.copy_in(copy).await.map_err(|error| {
        client.close();
        Problem::unavailable(format!("the subscriber refused to begin a COPY: {}", problem(error)))
    });
    let mut sink = pin!(sink?);
    for chunk in chunks {
        sink.send(chunk).await.map_err(problem)?;
    }
    sink.finish().await.map_err(problem)
}

pub(super) fn text(feed: &Feed, edits: &[Edit]) -> impl Iterator<Item = Bytes> {
    // The place of the next value, and how much of it is in earlier chunks.
    let (mut row, mut column, mut sent, mut text) = (0, 0, 0, Vec::new());
    std::iter::from_fn(move || {
        let mut chunk = Vec::with_capacity(if row < edits.len() { CHUNK_BYTES + (8 << 10) } else { 0 });
        while chunk.len() < CHUNK_BYTES && row < edits.len() {
            let value = &edits[row].new[feed.written[column]];
            let piece = sent..value.contents().len().min(sent + CHUNK_BYTES);
            match value {
                Value::Text(value) => copy::escape(&value.as_bytes()[piece.clone()], &mut chunk),
                Value::Long(_) => _ = value.write_text(&mut chunk),
                Value::Bytes(bytes) => {
                    Value::Bytes(bytes.slice(piece.clone())).write_text(&mut text);
                    copy::escape(&text[if sent == 0 { 0 } else { b"\\x".len() }..], &mut chunk);
                }
                _ if value.write_text(&mut text) => copy::escape(&text, &mut chunk),
                _ => chunk.extend_from_slice(b"\\N"),
            }
            text.clear();
            sent = piece.end;
            if sent == value.contents().len() {
                let ends_row = column + 1 == feed.written.len();
                chunk.push(if ends_row { b'\n' } else { b'\t' });
                (row, column, sent) = if ends_row { (row + 1, 0, 0) } else { (row, column + 1, 0) };
            }
        }
        (!chunk.is_empty()).then(|| chunk.into())
    })
}
