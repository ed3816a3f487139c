//! Skipped changes as rows of `walrace_skipped`, in an engine that limits the size of a row. No I/O.
//!
//! A change may have been skipped for its very size, and its record may be the only copy. So one that does not fit is
//! continued in further rows, never cut.

use walrace_plan::Skip;

/// The `op` of a row that continues the one before it.
const CONTINUED: &str = "more";
const MOST_REASON_BYTES: usize = 4096;
/// For the reason, the names and the times.
const OVERHEAD: usize = 2 * MOST_REASON_BYTES;

pub(crate) struct SkippedRow<'a> {
    pub(crate) skip: &'a Skip,
    pub(crate) op: &'static str,
    pub(crate) before: Option<String>,
    pub(crate) after: Option<String>,
    pub(crate) reason: &'a str,
}

pub(crate) fn skipped_rows(skip: &Skip, most_bytes: usize) -> Vec<SkippedRow<'_>> {
    let room = most_bytes.saturating_sub(OVERHEAD).max(64);
    let reason = &skip.reason[..skip.reason.floor_char_boundary(MOST_REASON_BYTES)];
    let [before, after] = [&skip.before, &skip.after].map(|row| row.as_ref().map(ToString::to_string));
    if before.iter().chain(&after).map(String::len).sum::<usize>() <= room {
        return vec![SkippedRow { skip, op: skip.op, before, after, reason }];
    }
    let (mut befores, mut afters) = (pieces(before.as_deref(), room / 2), pieces(after.as_deref(), room / 2));
    let mut rows = Vec::new();
    loop {
        let (op, reason) = if rows.is_empty() { (skip.op, reason) } else { (CONTINUED, "") };
        match (befores.next(), afters.next()) {
            (None, None) => return rows,
            (before, after) => rows.push(SkippedRow { skip, op, before, after, reason }),
        }
    }
}

fn pieces(text: Option<&str>, most_bytes: usize) -> impl Iterator<Item = String> {
    let mut rest = text.unwrap_or_default();
    std::iter::from_fn(move || {
        let piece;
        (piece, rest) = rest.split_at(rest.floor_char_boundary(most_bytes));
        (!piece.is_empty()).then(|| piece.to_owned())
    })
}
