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
use super::doubt::{Comparison, Evidence};
use crate::catalog::{LabelPlaces, LabelStamp, Visibility};

/// For one enum; one more is a doubt. A composite whose attributes have moved could bring any number.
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

impl FormerLabel {
    pub(super) fn has_lapsed(&self, visibility: &Visibility) -> bool {
        !Visibility::precedes(visibility.horizon(), self.xmax)
    }
}

/// The names in rows that no reading has explained yet, by the OID of their enum.
pub(super) type NewNames = BTreeMap<u32, Names>;

type Names = BTreeMap<String, Writers>;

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
    let has_room = names.len() <= MOST_NEW_NAMES;
    match names.get_mut(&name) {
        Some(writers) if Visibility::precedes(xid, writers.lowest) => writers.lowest = xid,
        None if has_room => _ = names.insert(name, Writers { first_to_commit: xid, lowest: xid }),
        _ => return false,
    }
    true
}

/// Those of the names that no label has now.
fn without_label<'a>(of: &UserType, names: &'a Names) -> impl Iterator<Item = (&'a String, &'a Writers)> {
    let labels: HashSet<_> = of.labels.iter().collect();
    names.iter().filter(move |(name, _)| !labels.contains(name))
}

impl Comparison<'_> {
    pub(super) fn reason_to_doubt_labels(&self) -> Option<&'static str> {
        let rewritten = || self.now.table.types.iter().flat_map(|of| self.rewritten(of));
        if rewritten().any(|(then, now)| then.rank == now.rank) {
            Some("an enum label in its columns had another name for a while")
        } else if rewritten().next().is_some() && self.evidence.activity.may_have_written(self.last.table.id) {
            Some("it was written to while PostgreSQL renumbered an enum's labels, which can hide a rename")
        } else if self.may_have_lent_names() {
            Some("it was written to while an enum label was renamed, and another added or renamed")
        } else if self.new_names().any(|(_, names)| names.len() > MOST_NEW_NAMES) {
            Some("its rows brought too many new names of enum labels to check")
        } else if self.new_names().any(|(of, names)| self.may_be_misread(of, names)) {
            Some("an enum label may have had another name when a row was written")
        } else {
            None
        }
    }

    /// The new names that may be of labels which are newer than this reading.
    pub(super) fn names_to_keep(&self) -> NewNames {
        let mut kept = NewNames::new();
        for (of, names) in self.new_names() {
            for (name, writers) in without_label(of, names) {
                if !self.evidence.reading.visibility.sees(writers.first_to_commit) {
                    kept.entry(of.id).or_default().insert(name.clone(), *writers);
                }
            }
        }
        kept
    }

    /// The former names that a transaction which is still open may bring.
    pub(super) fn former_labels(&self) -> Vec<FormerLabel> {
        let (Evidence { reading, marker, .. }, mut all) = (self.evidence, self.last.former_labels.clone());
        for (old, new) in self.types() {
            let rewritten = self.rewritten(new).map(|(_, now)| &*now.name);
            let renamed = old.renamed_labels(new).map(|(name, _)| name).chain(rewritten).map(|it| (it, *marker));
            let contested = self.contested(new);
            // If another label had the name, a younger transaction can have written it before this label's committed.
            let taken = contested.iter().map(|(id, label)| {
                let was_anothers = contested.iter().any(|other| other.0 != *id && self.was_renamed(other));
                (&*label.name, if was_anothers { *marker } else { label.written_by })
            });
            all.extend(renamed.chain(taken).map(|(name, xmax)| FormerLabel {
                of: new.id,
                name: name.to_owned(),
                xmax,
            }));
        }
        all.retain(|label| !label.has_lapsed(&reading.visibility));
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

    /// The labels that were written again and have the name that they had: renamed and renamed back, or renumbered.
    fn rewritten(&self, of: &UserType) -> impl Iterator<Item = (&LabelStamp, &LabelStamp)> {
        let versions = |id| Some((self.before.labels.get(id)?, self.now.stamps.labels.get(id)?));
        let both = of.label_ids.iter().filter_map(versions);
        both.filter(|(then, now)| then.name == now.name && then.written_by != now.written_by)
    }

    /// Whether a row may have had one of the names for another label than has it now, if any does.
    fn may_be_misread(&self, of: &UserType, names: &Names) -> bool {
        // Without an earlier reading of the enum, a label that was renamed looks like one that was added.
        let is_known = of.label_ids.iter().any(|id| self.before.labels.contains_key(id));
        let activity = self.evidence.activity;
        let first_writer =
            names.values().map(|it| it.lowest).reduce(|a, b| if Visibility::precedes(a, b) { a } else { b });
        let mut labels = self.contested(of);
        labels.retain(|(id, it)| first_writer.is_some_and(|xid| !activity.was_shown_before((*id, it.written_by), xid)));
        let rewritten: Vec<_> = labels.iter().filter(|label| self.was_renamed(label)).map(|(id, _)| *id).collect();
        // The label's writer may have begun before the row's and ended after it, if another label had the name till then.
        let was_used_earlier = |(id, label): &(u32, &LabelStamp)| {
            names.get(&label.name).is_some_and(|it| {
                !is_known
                    || !Visibility::precedes(label.written_by, it.lowest)
                    || rewritten.iter().any(|other| other != id)
            })
        };
        labels.len() > 1 && labels.iter().any(was_used_earlier)
            || without_label(of, names).any(|(_, it)| self.evidence.reading.visibility.sees(it.first_to_commit))
    }

    fn was_renamed(&self, (id, label): &(u32, &LabelStamp)) -> bool {
        self.evidence.probes.rewritten_labels.get(&(*id, label.written_by)) == Some(&true)
    }

    /// The labels that have got their names since the last reading, if another label may have had such a name before.
    fn contested(&self, of: &UserType) -> Vec<(u32, &LabelStamp)> {
        let changed = |id| {
            self.now.stamps.labels.get(id).filter(|now| {
                (!now.is_original || self.may_be_replayed(now.written_by))
                    && self.evidence.is_recent(now.written_by)
                    && self.before.labels.get(id).is_none_or(|then| then.name != now.name)
            })
        };
        let labels: Vec<_> = of.label_ids.iter().filter_map(|id| Some((*id, changed(id)?))).collect();
        if labels.len() > 1 { labels } else { Vec::new() }
    }

    fn new_names(&self) -> impl Iterator<Item = (&UserType, &Names)> {
        self.now.table.types.iter().filter_map(|of| Some((of, self.last.new_names.get(&of.id)?)))
    }

    /// Each type that the table has kept, as the log has it and as it is now.
    fn types(&self) -> impl Iterator<Item = (&UserType, &UserType)> {
        let now = |old: &UserType| self.now.table.types.iter().find(|new| new.id == old.id);
        self.last.table.types.iter().filter_map(move |old| Some((old, now(old)?)))
    }
}
