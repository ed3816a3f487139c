//! A snapshot's rows, as edits. Every row is an insert.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;
use walrace_event::{Code, Column, Op, Problem, Row, Sequence, Table, Value, copy};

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
