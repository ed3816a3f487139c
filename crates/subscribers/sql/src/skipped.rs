//! Skipped changes as rows of `walrace_skipped`, in an engine that limits the size of a row. No I/O.
//!
//! A change may have been skipped for its very size, and its record may be the only copy. So one that does not fit is
//! continued in further rows, never cut.

use walrace_event::Problem;
use walrace_plan::skipped::Recorded;
use walrace_plan::{Skip, TargetName};

use crate::engine::{TextRow, number};

/// The `op` of a row that continues the one before it.
pub(crate) const CONTINUED: &str = "more";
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
    let reason = shortened(&skip.reason);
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

pub(crate) fn shortened(reason: &str) -> &str {
    &reason[..reason.floor_char_boundary(MOST_REASON_BYTES)]
}

/// Puts the rows of the table together again. Each change has the text of its two rows so far.
#[derive(Default)]
pub(crate) struct Reading(Vec<(Recorded, [String; 2])>);

impl Reading {
    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    /// Takes the id, schema, table, op, reason, LSN, commit time, before and after.
    pub(crate) fn add(&mut self, row: TextRow) -> Result<(), Problem> {
        let (id, mut values) = (number(&row, 0)?, row.into_iter().skip(1));
        let [schema, name, op, reason, lsn, commit_time, before, after] =
            std::array::from_fn(|_| values.next().flatten().unwrap_or_default());
        match self.0.last_mut() {
            Some((change, rows)) if op == CONTINUED => {
                change.continued_in.push(id);
                rows.iter_mut().zip([before, after]).for_each(|(row, piece)| *row += &piece);
            }
            None if op == CONTINUED => {}
            _ => {
                let (lsn, table) = (lsn.parse().unwrap_or_default(), TargetName { schema, name });
                self.0.push((
                    Recorded { id, lsn, commit_time, table, op, reason, ..Recorded::default() },
                    [before, after],
                ));
            }
        }
        Ok(())
    }

    pub(crate) fn finish(self) -> impl Iterator<Item = Recorded> {
        self.0.into_iter().map(|(change, rows)| {
            let [before, after] = rows.map(|row| serde_json::from_str(&row).ok());
            Recorded { before, after, ..change }
        })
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
