//! Parked rows on their way back to the target.

use walrace_event::Problem;
use walrace_plan::{Feed, Place};

use crate::dialect::MOVED;
use crate::engine::Engine;

/// Inserts the parked rows into the target, and drops their side table.
pub(crate) async fn unpark(db: &mut dyn Engine, feed: &Feed) -> Result<(), Problem> {
    let (dialect, parked) = (db.dialect(), db.table_sql(feed, Place::Parked));
    let mut kinds = vec![(dialect.stored_columns(feed), String::new())];
    // A parked insert takes the defaults of the subscriber's own columns.
    if has_own_columns(feed) {
        let moved = (dialect.quote)(MOVED);
        kinds[0].1 = format!("WHERE {moved} IS NOT NULL");
        kinds.push((dialect.names(feed, &feed.written), format!("WHERE {moved} IS NULL")));
    }
    for (columns, which) in kinds {
        let insert = db.insert_sql(feed, Place::Target, &columns)?;
        db.run_for(feed, &format!("{insert} SELECT {} FROM {parked} {which}", columns.join(", "))).await?;
    }
    db.run_for(feed, &format!("{} {parked}", dialect.drop_temporary)).await.map(drop)
}

/// Whether the target has columns that the publisher does not fill.
pub fn has_own_columns(feed: &Feed) -> bool {
    feed.target.stored_columns().count() > feed.written.len()
}
