//! A snapshot's rows, as edits. Every row is an insert.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;
use walrace_event::{Code, Column, Op, Problem, Row, Sequence, Table, Value, copy};
use walrace_transform::Filter;

use crate::edit::{Edit, Stamp};
use crate::feed::Feed;
use crate::planner::{Planner, Step};

/// The rows of a chunk, as the feed's mapping leaves them.
pub fn mapped(feed: &Feed, chunk: &Bytes) -> Result<Vec<Edit>, Problem> {
    inserts(&feed.source, chunk).filter_map(|insert| insert.and_then(|insert| feed.map(insert)).transpose()).collect()
}

/// The same as steps, for a feed whose inserts are statements or are passed on.
pub fn steps(feed: &Arc<Feed>, chunk: &Bytes, stamp: Stamp) -> Result<Vec<Step>, Problem> {
    let mut planner = Planner::default();
    inserts(&feed.source, chunk).try_for_each(|insert| planner.change(feed, stamp, insert?))?;
    planner.finish()
}

/// The rows of the chunks that meet a condition.
pub fn select(source: &Table, condition: &str, chunks: &[Bytes]) -> Result<Vec<Bytes>, Problem> {
    let refuse = |cause: String| {
        Problem::of_table(source.id, Code::Rejected, format!("the condition of its resync fails: {cause}"))
    };
    let (filter, mut rows) = (Filter::new(condition, source).map_err(|error| refuse(error.message))?, Vec::new());
    for chunk in chunks {
        for (line, insert) in copy::rows(chunk).zip(inserts(source, chunk)) {
            if filter.admits(&insert?.new).map_err(|error| refuse(error.to_string()))? {
                rows.extend(line.iter().chain(b"\n"));
            }
        }
    }
    Ok(vec![rows.into()])
}

pub fn count(chunks: &[Bytes]) -> u64 {
    chunks.iter().map(|chunk| copy::rows(chunk).count() as u64).sum()
}

/// The rows of a chunk, as the publisher has them.
pub fn inserts<'a>(source: &'a Table, chunk: &'a Bytes) -> impl Iterator<Item = Result<Edit, Problem>> + 'a {
    let damaged = move || Problem::of_table(source.id, Code::Rejected, "a row of its snapshot is damaged".to_owned());
    copy::rows(chunk).map(move |line| {
        let mut fields = copy::fields(line);
        let value = |column: &Column| match fields.next().ok_or_else(damaged)? {
            None => Ok(Value::Null),
            Some(Cow::Borrowed(text)) => column.encoding.parse(chunk.slice_ref(text)).map_err(|_| damaged()),
            Some(Cow::Owned(text)) => column.encoding.parse(text.into()).map_err(|_| damaged()),
        };
        let new = source.carried().map(value).collect::<Result<_, _>>()?;
        Ok(Edit { op: Op::Insert, old: Row::new(), new, record: Sequence::default() })
    })
}
