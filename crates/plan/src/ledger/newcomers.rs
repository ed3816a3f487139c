//! A new partition or heir of an archive. Its first snapshot stands in for its changes so far, and lacks whatever the
//! publisher has deleted or dropped by then. So the rows that those changes would have left are counted.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use walrace_event::{Action, Body, Code, Event, Lsn, Op, Position, Problem, Remedy, Sequence, Table, TableId};
use walrace_transform::Handler;

use super::{Ledger, Phase};
use crate::settings::{OnDoubt, Settings};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Newcomer {
    /// Where to read its changes from, and the first record that counts.
    position: Position,
    from: Sequence,
    /// Whether these take rows from all its targets.
    deletes: bool,
    truncates: bool,
    /// As last counted. Below zero if it joined with rows, and lost some.
    rows: i64,
    first_insert: Option<Lsn>,
    /// The log could not be read from `position` up to here.
    uncounted: Option<Lsn>,
}

/// Counts some newcomers' rows, from the records of the log.
pub struct Census {
    committed: BTreeMap<TableId, Newcomer>,
    /// As the open transaction leaves those that it changes.
    open: BTreeMap<TableId, Newcomer>,
}

impl Census {
    /// Where to read from. `None` if there is nothing to count.
    pub fn start(&self) -> Option<Position> {
        self.committed.values().map(|it| it.position).min_by_key(|position| position.sequence)
    }

    /// Call if the log no longer has all the records below `until`.
    pub fn give_up(&mut self, until: Lsn) {
        self.committed.values_mut().for_each(|it| it.uncounted = Some(until));
    }

    pub fn note(&mut self, Event { header, body }: &Event) {
        let mut change = |id: TableId, by: &dyn Fn(&mut Newcomer)| {
            if let Some(before) = self.committed.get(&id).filter(|it| header.sequence >= it.from) {
                by(self.open.entry(id).or_insert(*before));
            }
        };
        match body {
            Body::Change(row) if row.op == Op::Insert => change(row.table, &|it| {
                (it.rows, it.first_insert) = (it.rows + 1, it.first_insert.or(Some(header.lsn)));
            }),
            Body::Change(row) if row.op == Op::Delete => change(row.table, &|it| it.rows -= i64::from(it.deletes)),
            Body::Truncate { tables, .. } => {
                tables.iter().for_each(|table| change(table.id, &|it| it.rows = if it.truncates { 0 } else { it.rows }))
            }
            Body::Abandon => self.open.clear(),
            _ => {}
        }
        if header.last {
            self.committed.extend(std::mem::take(&mut self.open));
        }
    }
}

impl Ledger {
    /// Call when the record before `from` has brought a table.
    pub fn note_newcomer(&mut self, settings: &Settings, id: TableId, from: Sequence) {
        let Some((tracked, position)) = self.table(id).zip(self.progress.position) else { return };
        let table = &tracked.definition;
        // Capture learns neither the parent nor the columns' numbers of a table that has been dropped.
        let is_gone = table.columns.iter().all(|column| column.number == 0);
        let sibling = || self.tables().map(|it| &it.definition).find(|other| may_be_sibling(table, other));
        let model = match tracked.phase {
            Phase::Pending if !table.facts.ancestors.is_empty() => Some(table),
            Phase::Pending | Phase::Unmapped if is_gone => sibling(),
            Phase::Pending => sibling().map(|_| table),
            _ => None,
        };
        let Some(mut feeds) = model.and_then(|model| self.map_table(settings, model).ok()) else { return };
        feeds.retain(|it| it.operations.insert);
        let deletes = feeds.iter().all(|it| it.layout().operations.delete);
        let truncates =
            feeds.iter().all(|it| it.operations.truncate && matches!(it.projection.on.truncate, Handler::Default));
        let newcomer = Newcomer { position, from, deletes, truncates, rows: 0, first_insert: None, uncounted: None };
        if !(deletes && truncates) {
            self.update(id, |tracked| tracked.newcomer = Some(newcomer));
        }
    }

    /// For those of the tables that are newcomers, unless an operator has accepted their loss.
    pub fn census(&self, tables: &[TableId]) -> Census {
        let newcomer = |id: &TableId| {
            let newcomer = self.table(*id).filter(|tracked| tracked.consent == Lsn::default())?.newcomer?;
            Some((*id, Newcomer { rows: 0, first_insert: None, uncounted: None, ..newcomer }))
        };
        Census { committed: tables.iter().filter_map(newcomer).collect(), open: BTreeMap::new() }
    }

    pub fn take_census(&mut self, census: Census) {
        for (id, counted) in census.committed {
            self.update(id, |tracked| tracked.newcomer = Some(counted));
        }
    }

    /// Fails if a newcomer's first copy has fewer rows than were counted. Where `on_doubt` says to go on, returns that as a
    /// doubt's reason.
    pub fn require_early_rows(&self, settings: &Settings, id: TableId, copied: u64) -> Result<Option<String>, Problem> {
        let Some(tracked) = self.table(id).filter(|tracked| tracked.consent == Lsn::default()) else { return Ok(None) };
        let Some(Newcomer { rows, first_insert, uncounted, .. }) = tracked.newcomer else { return Ok(None) };
        let (lsn, reason) = match (uncounted, first_insert, rows.saturating_sub_unsigned(copied)) {
            (Some(lsn), ..) => (lsn, "the log no longer has its changes from before its first copy".to_owned()),
            (_, Some(lsn), lost @ 1..) => (lsn, format!("{lost} of its rows had gone before its first copy")),
            _ => return Ok(None),
        };
        if matches!(settings.on_doubt, OnDoubt::Continue | OnDoubt::Resync) {
            return Ok(Some(reason));
        }
        let cause = format!(
            "the archive may lack rows of {}: {reason}\n  with publish_via_partition_root, a new partition needs no copy",
            tracked.definition
        );
        let mut problem = Problem::of_table(id, Code::Doubt, cause);
        let tail = Action::Tail { publication: settings.publication.clone(), lsn };
        problem.remedies.extend(uncounted.is_none().then(|| Remedy::new("see them", tail)));
        problem.lsn = Some(lsn);
        Err(problem)
    }
}

/// Whether it is named as a partition or heir is, but for the digits.
fn may_be_sibling(table: &Table, other: &Table) -> bool {
    fn stem(name: &str) -> impl Iterator<Item = char> {
        name.chars().filter(|letter| !letter.is_ascii_digit())
    }
    !other.facts.ancestors.is_empty() && other.schema == table.schema && stem(&other.name).eq(stem(&table.name))
}
