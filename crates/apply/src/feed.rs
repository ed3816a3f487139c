//! A published table bound to a subscriber table: which column goes where, and how a row is found. No I/O.

use std::sync::Arc;

use walrace_event::{Column, Identity, Operations, Table, TableId, Value};
use walrace_postgres::{quote_ident, quote_qualified};

use crate::Error;
use crate::plan::Edit;
use crate::subscriber::{Found, Target, TargetColumn, TargetIndex};

/// Columns are named by their place in a row.
#[derive(Debug)]
pub(crate) struct Feed {
    pub(crate) source: Arc<Table>,
    pub(crate) target: Target,
    /// For each of a row's values, its place among the target's columns.
    places: Vec<usize>,
    /// What an old row is sure to hold.
    pub(crate) identity: Vec<usize>,
    /// What is written: all but the columns that the target computes.
    pub(crate) written: Vec<usize>,
    /// Changes to these can collide, or cannot be made by an UPDATE.
    pub(crate) guarded: Vec<usize>,
    /// The index that helps to find a row.
    pub(crate) index: Option<Lookup>,
    /// The operations that have been published all along.
    pub(crate) operations: Operations,
}

#[derive(Debug)]
pub(crate) struct Lookup {
    /// Each column, and the equality operator that the index serves.
    pub(crate) columns: Vec<(usize, String)>,
    pub(crate) strength: Strength,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Strength {
    /// It finds the one row by itself.
    Key,
    /// It is unique but for NULLs, or until the transaction ends, so the whole old row has to be compared too.
    NearKey,
    Plain,
}

impl Feed {
    /// Refuses a target that could not take every change which the publisher can send.
    pub(crate) fn bind(source: Arc<Table>, target: Target, operations: Operations) -> Result<Self, Error> {
        if let Some(defect) = &source.defect {
            return Err(Error::row(source.id, crate::error::Rejection::Other, format!("table {source}: {defect}")));
        }
        let carried: Vec<&Column> = source.carried().collect();
        let places = place_columns(&carried, &target)?;
        let select = |wanted: &dyn Fn(&Column, &TargetColumn) -> bool| -> Vec<usize> {
            (0..carried.len()).filter(|&at| wanted(carried[at], &target.columns[places[at]])).collect()
        };
        let identity = select(&|ours, _| ours.key);
        let written = select(&|_, theirs| !theirs.generated);
        let guarded = select(&|_, theirs| !theirs.generated && (theirs.guarded || theirs.fixed));
        let lookup = |index: &TargetIndex| {
            let find = |name: &str| identity.iter().copied().find(|&at| carried[at].name == name);
            let columns = index.columns.iter().map(|(name, equals)| Some((find(name)?, equals.clone())));
            let columns: Vec<_> = columns.collect::<Option<_>>()?;
            let never_null = |at: usize| source.identity == Identity::Key || target.columns[places[at]].not_null;
            let strength = match index.unique {
                true if !index.deferrable && columns.iter().all(|column| never_null(column.0)) => Strength::Key,
                true => Strength::NearKey,
                false => Strength::Plain,
            };
            Some(Lookup { columns, strength })
        };
        let index = target.indexes.iter().filter_map(lookup).min_by_key(|lookup| lookup.strength);
        let feed = Self { source: source.clone(), target, places, identity, written, guarded, index, operations };
        feed.require_usable_key().map(|()| feed)
    }

    pub(crate) fn id(&self) -> TableId {
        self.source.id
    }

    pub(crate) fn column(&self, at: usize) -> &TargetColumn {
        &self.target.columns[self.places[at]]
    }

    pub(crate) fn key(&self) -> Option<&Lookup> {
        self.index.as_ref().filter(|index| index.strength == Strength::Key)
    }

    /// An old row may be missing because its insert, or the update that gave it this identity, was never published.
    pub(crate) fn expects_missing_rows(&self) -> bool {
        !self.operations.insert || !self.operations.update
    }

    /// A new row may meet an old one whose removal was never published. Where updates are published, rows stand for the
    /// present and the new one takes over. Where they are not, the old one is history, and the two conflict.
    pub(crate) fn expects_stale_rows(&self) -> bool {
        self.operations.update && !(self.operations.delete && self.operations.truncate)
    }

    /// Whether an update changes a guarded column, if its old row can tell.
    pub(crate) fn judge(&self, update: &Edit) -> Option<Found> {
        let mut verdict = Some(Found::Still);
        for &at in &self.guarded {
            match (&update.old[at], &update.new[at]) {
                (_, Value::Unchanged) => {}
                (old, _) if !old.is_known() => verdict = None,
                (old, new) if old != new => return Some(Found::Moving),
                _ => {}
            }
        }
        verdict
    }

    /// Whether an update may change a column that only an insert can set.
    pub(crate) fn may_change_fixed(&self, update: &Edit) -> bool {
        self.guarded.iter().any(|&at| self.column(at).fixed && update.old[at] != update.new[at])
    }

    fn require_usable_key(&self) -> Result<(), Error> {
        let has_primary_key = self.target.indexes.iter().any(|index| index.primary);
        let supplied = self.index.as_ref().is_some_and(|index| index.strength <= Strength::NearKey);
        let finds_rows = self.source.operations.update || self.source.operations.delete;
        if self.source.identity != Identity::Key || !finds_rows || !has_primary_key || supplied {
            return Ok(());
        }
        let columns: Vec<_> = self.identity.iter().map(|&at| quote_ident(&self.column(at).name)).collect();
        let (columns, name) = (columns.join(", "), &self.target.name);
        let mut remedy = format!(
            "on the subscriber, CREATE UNIQUE INDEX ON {} ({columns});",
            quote_qualified(&name.schema, &name.name)
        );
        // Under a column list, FULL makes the application's own updates fail.
        if !self.source.column_list {
            let source = quote_qualified(&self.source.schema, &self.source.name);
            remedy += &format!("\n       or:  on the publisher, ALTER TABLE {source} REPLICA IDENTITY FULL;");
        }
        Err(Error::unfit(
            format!("the publisher's replica identity ({columns}) cannot supply any key of {name}"),
            remedy,
        ))
    }
}

fn place_columns(carried: &[&Column], target: &Target) -> Result<Vec<usize>, Error> {
    let name = &target.name;
    let alter = format!("on the subscriber, ALTER TABLE {}", quote_qualified(&name.schema, &name.name));
    let place = |ours: &&Column| {
        target.columns.iter().position(|theirs| theirs.name == ours.name).ok_or_else(|| {
            let column = quote_ident(&ours.name);
            Error::unfit(format!("{name} has no column {column}"), format!("{alter} ADD {column} {};", ours.type_name))
        })
    };
    let places: Vec<usize> = carried.iter().map(place).collect::<Result<_, _>>()?;
    let unfilled =
        |(at, theirs): &(usize, &TargetColumn)| theirs.not_null && !theirs.has_default && !places.contains(at);
    match target.columns.iter().enumerate().find(unfilled) {
        None => Ok(places),
        Some((_, theirs)) => {
            let column = quote_ident(&theirs.name);
            let problem = format!("column {column} of {name} is NOT NULL, has no default, and is not published");
            Err(Error::unfit(problem, format!("{alter} ALTER {column} DROP NOT NULL; or give it a default")))
        }
    }
}
