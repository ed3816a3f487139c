//! A snapshot's rows, through a feed's mapping, into a table. Every row is an insert.

use std::borrow::Cow;

use bytes::Bytes;
use walrace_event::{Column, Op, Row, Sequence, Table, Value};
use walrace_postgres::copy;

use crate::Error;
use crate::error::Rejection;
use crate::feed::Feed;
use crate::plan::Edit;
use crate::subscriber::{Action, Place, Subscriber};

pub(crate) async fn load(db: &mut dyn Subscriber, feed: &Feed, place: Place, chunks: &[Bytes]) -> Result<(), Error> {
    if count(chunks) == 0 || feed.projection.is_identity() && db.load_text(feed, place, chunks).await? {
        return Ok(());
    }
    for chunk in chunks {
        let mapped =
            inserts(&feed.source, chunk).filter_map(|insert| insert.and_then(|insert| feed.map(insert)).transpose());
        let edits = mapped.collect::<Result<Vec<_>, _>>()?;
        if !edits.is_empty() {
            db.write(feed, place, Action::Insert, &edits).await?;
        }
    }
    Ok(())
}

pub(crate) fn count(chunks: &[Bytes]) -> u64 {
    chunks.iter().map(|chunk| copy::rows(chunk).count() as u64).sum()
}

/// The rows of a chunk, as the publisher has them.
pub(crate) fn inserts<'a>(source: &'a Table, chunk: &'a Bytes) -> impl Iterator<Item = Result<Edit, Error>> + 'a {
    let damaged = move || Error::row(source.id, Rejection::Other, "a row of its snapshot is damaged".to_owned());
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
