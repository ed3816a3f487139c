//! What the operator has to bring to the new primary by other means.

use walrace_capture::Capture;
use walrace_event::{TableId, TableName};

use crate::Error;

/// A line for each kind of data that the publisher has beside the `live` tables.
pub(super) async fn list(capture: &Capture, live: &[TableId]) -> Result<Vec<String>, Error> {
    let found = capture.uncarried(live).await?;
    let line = |what: &str, tables: &[TableName]| {
        let names: Vec<_> = tables.iter().map(ToString::to_string).collect();
        (!names.is_empty()).then(|| format!("{what}: {}", names.join(", ")))
    };
    let lines = [
        (found.large_objects > 0)
            .then(|| format!("large objects are not replicated, and the publisher has {}", found.large_objects)),
        line("these unlogged tables are not replicated", &found.unlogged),
        line("these tables are not replicated, as the publication or the mapping leaves them out", &found.other_tables),
        line("these materialized views need a refresh on the new primary", &found.materialized_views),
    ];
    Ok(lines.into_iter().flatten().collect())
}
