//! Comparing the columns that a target computes with the publisher's values.

use walrace_event::Problem;
use walrace_plan::{Feed, Place};
use walrace_subscriber::Difference;

use crate::engine::{Engine, number};
use crate::reconcile::aliased;

/// Rows are grouped by what is written, and then by all their values, so that it takes no key and no join.
pub(crate) async fn compare(
    db: &mut dyn Engine,
    feed: &Feed,
    whole: &Feed,
    side: Place,
    samples: usize,
) -> Result<Difference, Problem> {
    let written = if feed.written.is_empty() { vec!["0".to_owned()] } else { db.image_sql(feed) };
    let ((written, inputs), (all, outputs)) = (aliased(&written, "w"), aliased(&db.image_sql(whole), "a"));
    let key = feed.key().map(|key| key.columns.iter().map(|column| column.0).collect::<Vec<_>>());
    let shown = key.unwrap_or_else(|| feed.written.clone());
    let shown = if shown.is_empty() { "'()'".to_owned() } else { db.sample_sql("t", feed, &shown) };
    let (target, scratch) = (db.table_sql(feed, Place::Target), db.table_sql(whole, side));
    let query = format!(
        "SELECT min(shown) AS shown, sum(CASE WHEN wanted = 0 THEN held ELSE 0 END) AS copies FROM (\
         SELECT {inputs}, min(shown) AS shown, sum(side) AS wanted, sum(1 - side) AS held FROM (\
         SELECT {written}, {all}, {shown} AS shown, 1 AS side FROM {scratch} t \
         UNION ALL SELECT {written}, {all}, {shown}, 0 FROM {target} t\
         ) both_sides GROUP BY {inputs}, {outputs}) kinds GROUP BY {inputs} HAVING min(wanted) = 0 AND max(wanted) > 0"
    );
    let mut found = Difference::default();
    for row in db.select_text(&format!("SELECT coalesce(sum(copies), 0) FROM ({query}) found")).await? {
        found.rows = number(&row, 0)?;
    }
    if found.rows > 0 && samples > 0 {
        let sql = format!("SELECT shown FROM ({query}) found LIMIT {samples}");
        found.samples = db.select_text(&sql).await?.into_iter().flatten().flatten().collect();
    }
    Ok(found)
}
