//! Whether a subscriber may take the name of an enum label in a row for another label. No I/O.
//!
//! A row has the name that the label had when the row was written, while the log knows names only as of each reading.
//! So rows are checked against the last reading, and a name that it lacks is kept for the next one to explain.

use std::collections::BTreeMap;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use walrace_event::{Cell, UserType};
use walrace_postgres::pgoutput::Tuple;

use super::LoggedTable;
use super::doubt::Comparison;
use crate::catalog::{LabelPlaces, LabelStamp, Visibility};

/// For one enum; further names go unchecked. A composite whose attributes have moved could bring any number.
const MOST_NEW_NAMES: usize = 10_000;

/// `RENAME VALUE` does not wait for writers. So a transaction that was open across it brings a name that the log has
/// already given up, or given to another label.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct FormerLabel {
    of: u32,
    name: String,
    /// Only a transaction below this can have written the label under that name.
    xmax: u32,
}

/// The names in rows that no reading has explained yet, by the OID of their enum.
pub(super) type NewNames = BTreeMap<u32, BTreeMap<String, Writers>>;

/// Two of the transactions that wrote a name.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Writers {
    first_to_commit: u32,
    lowest: u32,
}

/// What to look for in one table's rows. It holds until the next reading or definition.
pub(crate) struct LabelWatch {
    /// For each column, up to the last that has an enum in it.
    columns: Vec<Option<LabelPlaces>>,
    known: BTreeMap<u32, HashSet<String>>,
    former: Vec<FormerLabel>,
}

impl LabelWatch {
    pub(super) fn of(logged: &LoggedTable) -> Self {
        // A table that no reading has seen is copied after the next one.
        let places = |(id, _): &(u32, i32)| logged.stamps.as_ref().and(logged.label_places.get(id)).cloned();
        let mut columns: Vec<_> = logged.column_types.iter().map(places).collect();
        while columns.pop_if(|last| last.is_none()).is_some() {}
        let name = |id: &u32| Some(logged.stamps.as_ref()?.labels.get(id)?.name.clone());
        let known = logged.table.types.iter().map(|of| (of.id, of.label_ids.iter().filter_map(name).collect()));
        Self { columns, known: known.collect(), former: logged.former_labels.clone() }
    }

    /// Adds the row's new names to `new`, each with its enum. Returns whether it has a former name.
    pub(crate) fn look(&self, row: Tuple<'_>, xid: u32, new: &mut Vec<(u32, String)>) -> bool {
        let mut has_former = false;
        for (places, cell) in self.columns.iter().zip(row.cells()) {
            let (Some(places), Cell::Text(value)) = (places, cell) else { continue };
            places.visit(&String::from_utf8_lossy(value), &mut |of, name| {
                if self.former.iter().any(|it| it.of == of && it.name == name && Visibility::precedes(xid, it.xmax)) {
                    has_former = true;
                } else if !self.known.get(&of).is_some_and(|names| names.contains(name)) {
                    new.push((of, name.to_owned()));
                }
            });
        }
        has_former
    }
}

/// Returns whether `names` changed.
pub(super) fn note(names: &mut NewNames, of: u32, name: String, xid: u32) -> bool {
    let names = names.entry(of).or_default();
    let has_room = names.len() < MOST_NEW_NAMES;
    match names.get_mut(&name) {
        Some(writers) if Visibility::precedes(xid, writers.lowest) => writers.lowest = xid,
        None if has_room => _ = names.insert(name, Writers { first_to_commit: xid, lowest: xid }),
        _ => return false,
    }
    true
}

impl Comparison<'_> {
    pub(super) fn reason_to_doubt_labels(&self) -> Option<&'static str> {
        let (before, after) = (&self.before.labels, &self.now.stamps.labels);
        let is_misread = |(of, name, writers): (&UserType, &String, &Writers)| match self.holder(of, name) {
            Some((id, label)) => self.is_contested(of, id) && !Visibility::precedes(label.written_by, writers.lowest),
            None => self.evidence.reading.visibility.sees(writers.first_to_commit),
        };
        if before.iter().any(|(id, then)| after.get(id).is_some_and(|now| now.was_renamed_back(then))) {
            Some("an enum label in its columns had another name for a while")
        } else if self.may_have_lent_names() {
            Some("it was written to while an enum label was renamed, and another added or renamed")
        } else if self.new_names().any(is_misread) {
            Some("an enum label may have had another name when a row was written")
        } else {
            None
        }
    }

    /// The new names that may be of labels which are newer than this reading.
    pub(super) fn names_to_keep(&self) -> NewNames {
        let mut kept = NewNames::new();
        for (of, name, writers) in self.new_names() {
            if self.holder(of, name).is_none() && !self.evidence.reading.visibility.sees(writers.first_to_commit) {
                kept.entry(of.id).or_default().insert(name.clone(), *writers);
            }
        }
        kept
    }

    /// The former names that a transaction which is still open may bring.
    pub(super) fn former_labels(&self) -> Vec<FormerLabel> {
        let (visibility, mut all) = (&self.evidence.reading.visibility, self.last.former_labels.clone());
        for (old, new) in self.types() {
            let renamed = old.renamed_labels(new).map(|(name, _)| (name, visibility.xmax));
            let contested = self.labels(new).filter(|(id, _)| self.is_contested(new, *id));
            let taken = contested.map(|(_, label)| (&*label.name, label.written_by));
            all.extend(renamed.chain(taken).map(|(name, xmax)| FormerLabel {
                of: new.id,
                name: name.to_owned(),
                xmax,
            }));
        }
        all.retain(|label| Visibility::precedes(visibility.horizon(), label.xmax));
        all
    }

    /// Once a label has given up a name that the log knows, a second label may have had it for a while. No row shows that.
    fn may_have_lent_names(&self) -> bool {
        let is_ambiguous = |(old, new): (&UserType, &UserType)| {
            let renamed = old.renamed_labels(new).count();
            renamed > 1 || renamed == 1 && new.labels.len() > old.labels.len()
        };
        self.evidence.activity.may_have_written(self.last.table.id) && self.types().any(is_ambiguous)
    }

    /// Whether the label has got its name since the last reading, and another label may have had that name before.
    fn is_contested(&self, of: &UserType, label: u32) -> bool {
        // A frozen row keeps its writer's id, which in time comes to look like one of the future.
        let age = |xid: u32| self.evidence.reading.visibility.xmax.wrapping_sub(xid);
        let is_recent = |xid| self.evidence.horizon.is_some_and(|horizon| age(xid) <= age(horizon));
        let is_changed = |(id, now): &(u32, &LabelStamp)| {
            !now.is_original
                && is_recent(now.written_by)
                && self.before.labels.get(id).is_none_or(|then| then.name != now.name)
        };
        let changed = || self.labels(of).filter(is_changed).map(|(id, _)| id);
        self.now.stamps.labels.get(&label).is_some_and(|now| is_changed(&(label, now)))
            && changed().any(|other| other != label)
    }

    fn new_names(&self) -> impl Iterator<Item = (&UserType, &String, &Writers)> {
        self.now.table.types.iter().flat_map(|of| {
            self.last.new_names.get(&of.id).into_iter().flatten().map(move |(name, writers)| (of, name, writers))
        })
    }

    /// The label that has the name now.
    fn holder(&self, of: &UserType, name: &str) -> Option<(u32, &LabelStamp)> {
        let id = *of.label_ids.get(of.labels.iter().position(|label| label == name)?)?;
        Some((id, self.now.stamps.labels.get(&id)?))
    }

    fn labels(&self, of: &UserType) -> impl Iterator<Item = (u32, &LabelStamp)> {
        of.label_ids.iter().filter_map(|id| Some((*id, self.now.stamps.labels.get(id)?)))
    }

    /// Each type that the table has kept, as the log has it and as it is now.
    fn types(&self) -> impl Iterator<Item = (&UserType, &UserType)> {
        let now = |old: &UserType| self.now.table.types.iter().find(|new| new.id == old.id);
        self.last.table.types.iter().filter_map(move |old| Some((old, now(old)?)))
    }
}
