//! From one layout of a table to the next: what to alter on the subscriber.
//!
//! Columns are followed by number, which a rename keeps and nothing reuses. Whatever the subscriber's table already
//! has is left out, so that a user may migrate it first, and so that DDL which committed by itself can be met again.

mod keys;
#[cfg(test)]
mod tests;

use walrace_event::{Column, Identity, Index, IndexKind, Operations, Table, TypeKind, UserType, quote_ident};

use crate::target::{Target, TargetName};

#[derive(Clone, Debug, PartialEq)]
pub enum Alteration {
    RenameTable(TargetName),
    /// The table's user-defined types have these definitions now, and had those in `before`.
    Types {
        before: Vec<UserType>,
    },
    /// An index that Walrace created, if it is still there.
    DropIndex(Index),
    DropColumn(String),
    RenameColumn {
        from: String,
        to: String,
    },
    /// Only if the column has the type that `from` would give it. With `discard`, its values need not survive.
    Retype {
        from: Column,
        to: Column,
        discard: bool,
    },
    /// Only if the column has the expression `from`.
    SetExpression {
        from: String,
        to: Column,
    },
    AllowNull(String),
    /// The rows that are there get its `missing_value`.
    AddColumn(Column),
    AddIndex(Index),
}

/// How far the subscriber's table is Walrace's to change.
#[derive(Clone, Copy, Debug)]
pub struct Permissions {
    /// Walrace created it, so its constraints are copies of the publisher's.
    pub created: bool,
    /// Values that the publisher no longer has may go.
    pub mirror: bool,
    /// A snapshot is about to supply every value.
    pub reloading: bool,
    /// No other part of Walrace moves its keys.
    pub moves_keys: bool,
    /// No constraint keeps a column of its key from being emptied.
    pub empties_keys: bool,
}

#[derive(Debug, Default)]
pub struct Diff {
    pub alterations: Vec<Alteration>,
    /// Why the table's old rows may be wrong even so.
    pub doubt: Option<String>,
}

pub fn diff(old: &Table, new: &Table, target: &Target, permissions: Permissions) -> Diff {
    let mut builder =
        Builder { present: target.columns.iter().map(|column| column.name.clone()).collect(), done: Diff::default() };
    let successor = |before: &Column| new.columns.iter().find(|after| is_same(old, before, new, after));
    let (kept, dropped): (Vec<_>, Vec<_>) = old.columns.iter().partition(|before| successor(before).is_some());
    let kept: Vec<_> = kept.into_iter().filter_map(|before| Some((before, successor(before)?))).collect();
    let added: Vec<_> =
        new.columns.iter().filter(|after| kept.iter().all(|(_, kept)| kept.name != after.name)).collect();

    if old.types != new.types {
        builder.push(Alteration::Types { before: old.types.clone() });
    }
    if permissions.created {
        builder.done.alterations.extend(lost_indexes(old, new).cloned().map(Alteration::DropIndex));
    }
    // A generated column may need one of the others, so it goes first.
    let (generated, plain): (Vec<_>, Vec<_>) = dropped.into_iter().partition(|column| column.generated.is_some());
    for column in generated.into_iter().chain(plain) {
        let wanted = new.columns.iter().any(|after| after.name == column.name);
        // If the column that is to take its name is gone, that rename has been made and this is the other column.
        let taken_over = kept.iter().any(|(before, after)| after.name == column.name && !builder.has(&before.name));
        if !taken_over {
            builder.retire(column, target, permissions.mirror, wanted);
        }
    }
    builder.rename(
        kept.iter()
            .filter(|(before, after)| before.name != after.name)
            .map(|(before, after)| (before.name.clone(), after.name.clone()))
            .collect(),
    );
    for (before, after) in kept {
        let theirs = target.column(&before.name).or_else(|| target.column(&after.name));
        if before.generated.is_some()
            && after.generated.is_none()
            && theirs.is_none_or(|theirs| theirs.generated)
            && permissions.created
        {
            theirs.into_iter().for_each(|_| builder.push(Alteration::DropColumn(after.name.clone())));
            builder.push(Alteration::AddColumn(Column { not_null: false, missing_value: None, ..after.clone() }));
            builder.done.doubt = Some(format!("column {} is no longer generated", after.name));
            continue;
        }
        if let (Some(from), Some(to)) = (&before.generated, &after.generated)
            && from != to
        {
            builder.push(Alteration::SetExpression { from: from.clone(), to: after.clone() });
        }
        if (&before.type_name, &before.base_type) != (&after.type_name, &after.base_type) {
            let discard = permissions.reloading && permissions.mirror && (permissions.empties_keys || !after.key);
            builder.push(Alteration::Retype {
                from: Column { name: after.name.clone(), ..before.clone() },
                to: after.clone(),
                discard,
            });
        }
        if permissions.created && !after.not_null && theirs.is_some_and(|theirs| theirs.not_null) {
            builder.push(Alteration::AllowNull(after.name.clone()));
        }
    }
    added.into_iter().for_each(|column| builder.add(column, target));
    if permissions.created {
        let is_new = |index: &&Index| {
            !old.indexes.iter().any(|before| is_same_index(before, index) && covers_same(old, before, new, index))
        };
        builder.done.alterations.extend(
            new.indexes.iter().filter(|index| finds_rows(index, new)).filter(is_new).cloned().map(Alteration::AddIndex),
        );
    }
    if permissions.created && permissions.moves_keys {
        keys::follow(old, new, &mut builder.done.alterations);
    }
    builder.done
}

impl Alteration {
    /// The name that the altered column has when the alteration is run.
    pub fn column(&self) -> Option<&str> {
        match self {
            Self::DropColumn(name) | Self::RenameColumn { from: name, .. } | Self::AllowNull(name) => Some(name),
            Self::Retype { to: column, .. } | Self::SetExpression { to: column, .. } | Self::AddColumn(column) => {
                Some(&column.name)
            }
            _ => None,
        }
    }

    /// Whether it could round, cut or reinterpret the values that are there.
    pub fn may_change_values(&self) -> bool {
        matches!(self, Self::Retype { from, to, .. } if !widens(&from.base_type, &to.base_type))
    }

    /// Whether rows that were written under the old names of columns or labels could no longer be. `table` is what it leads to.
    pub fn takes_a_name(&self, table: &Table) -> bool {
        match self {
            Self::Types { before } => !renamed_labels(before, &table.types).is_empty(),
            Self::DropColumn(_) | Self::RenameColumn { .. } | Self::SetExpression { .. } => true,
            _ => false,
        }
    }
}

/// Whether one column gives up a name and another takes it.
pub fn reuses_name(alterations: &[Alteration]) -> bool {
    let is_freed = |name: &String| {
        alterations.iter().any(
            |it| matches!(it, Alteration::DropColumn(from) | Alteration::RenameColumn { from, .. } if from == name),
        )
    };
    alterations.iter().any(|it| matches!(it, Alteration::AddColumn(Column { name, .. }) | Alteration::RenameColumn { to: name, .. } if is_freed(name)))
}

/// Whether the type `to` is known to hold every value of `from` as it is.
fn widens(from: &str, to: &str) -> bool {
    let parts = |name: &str| -> (String, Vec<i64>) {
        let (kind, rest) = name.split_once('(').unwrap_or((name, ""));
        let (modifiers, suffix) = rest.split_once(')').unwrap_or_default();
        (format!("{kind}{suffix}"), modifiers.split(',').filter_map(|number| number.parse().ok()).collect())
    };
    let ((from, had), (to, has)) = (parts(from), parts(to));
    let rank = |kind: &str| ["smallint", "integer", "bigint", "numeric"].iter().position(|known| *known == kind);
    match (&had[..], &has[..]) {
        (_, []) => from == to || to == "text" || rank(&from).zip(rank(&to)).is_some_and(|(from, to)| from < to),
        ([had], [has]) => from == to && had <= has,
        ([digits, scale], [more_digits, more_scale]) => {
            from == to && scale <= more_scale && digits - scale <= more_digits - more_scale
        }
        _ => false,
    }
}

/// `old`, with whatever `later` allows that it does not: the labels, NULLs and duplicates that DDL can let in without a
/// word in the stream. `None` if there is nothing of the kind.
pub fn loosened(old: &Table, later: &Table) -> Option<Table> {
    let mut loose = old.clone();
    for column in &mut loose.columns {
        column.not_null &= later.columns.iter().all(|after| after.number != column.number || after.not_null);
    }
    let lost: Vec<_> = lost_indexes(old, later).collect();
    loose.indexes.retain(|index| !lost.contains(&index));
    for known in loose.types.iter_mut().filter(|known| known.kind == TypeKind::Enum) {
        if let Some(after) = later.types.iter().find(|after| after.id == known.id) {
            // The columns go by the name that it has here.
            (known.labels, known.label_ids) = (after.labels.clone(), after.label_ids.clone());
        }
    }
    loose.operations = old.operations.and(later.operations);
    (loose != *old).then_some(loose)
}

/// A label as PostgreSQL writes it in an array.
pub fn in_array_form(label: &str) -> String {
    let is_special = |letter: char| "{},\"\\ \t\n\r\x0B\x0C".contains(letter);
    match label.is_empty() || label.eq_ignore_ascii_case("null") || label.contains(is_special) {
        true => format!("\"{}\"", label.replace('\\', "\\\\").replace('"', "\\\"")),
        false => label.to_owned(),
    }
}

/// The enum labels that were renamed: the type, the old label and the new.
pub fn renamed_labels<'a>(before: &'a [UserType], after: &'a [UserType]) -> Vec<(&'a UserType, &'a str, &'a str)> {
    let pairs = before.iter().filter_map(|old| Some((old, after.iter().find(|new| new.id == old.id)?)));
    pairs.flat_map(|(old, new)| old.renamed_labels(new).map(move |(from, to)| (new, from, to))).collect()
}

/// A column whose new type gives the same bytes another text, so that PostgreSQL need not have rewritten it.
pub fn reworded_column<'a>(old: &Table, new: &'a Table) -> Option<&'a Column> {
    let family = |column: &Column| match column.base_type.split(['(', ' ']).next().unwrap_or_default() {
        "cidr" => Some(("address", false)),
        "inet" => Some(("address", true)),
        "timestamp" => Some(("time", column.base_type.ends_with("with time zone"))),
        "integer" => Some(("id", true)),
        kind if kind == "oid" || kind.starts_with("reg") => Some(("id", false)),
        _ => None,
    };
    new.carried().find(|after| {
        let before = old.columns.iter().find(|before| is_same(old, before, new, after));
        before.and_then(family).zip(family(after)).is_some_and(|(from, to)| from.0 == to.0 && from.1 != to.1)
    })
}

/// Whether a table that Walrace creates should have this index. Where an operation is not applied, rows linger whose
/// unique values the publisher is free to use again, so only the key that finds rows is enforced.
pub fn is_wanted(index: &Index, table: &Table) -> bool {
    table.operations == Operations::ALL || index.kind == IndexKind::Plain || finds_rows(index, table)
}

pub(crate) fn finds_rows(index: &Index, table: &Table) -> bool {
    let is_identity = || table.carried().all(|column| column.key == index.columns.contains(&column.name));
    match (index.kind, table.identity) {
        (IndexKind::Primary | IndexKind::Unique, Identity::Key) => is_identity(),
        (kind, _) => kind == IndexKind::Primary,
    }
}

/// The indexes of `old` that enforce something which `new` does not.
fn lost_indexes<'a>(old: &'a Table, new: &'a Table) -> impl Iterator<Item = &'a Index> {
    let stays = |index: &Index| {
        new.indexes
            .iter()
            .any(|after| is_wanted(after, new) && is_same_index(index, after) && covers_same(old, index, new, after))
    };
    old.indexes.iter().filter(move |index| index.kind != IndexKind::Plain && is_wanted(index, old) && !stays(index))
}

/// For two that cover the same columns. A renamed column changes an index's text, and a renamed index its name.
fn is_same_index(before: &Index, after: &Index) -> bool {
    before.kind == after.kind
        && (before.sql == after.sql
            || before.columns.len() == after.columns.len()
                && (before.name == after.name || without_columns(before) == without_columns(after)))
}

/// The index's text, with the names of its columns left out.
fn without_columns(index: &Index) -> String {
    let sql = index.columns.iter().fold(index.sql.clone(), |sql, name| sql.replace(&quote_ident(name), ""));
    let is_break = |letter: char| !letter.is_alphanumeric() && letter != '_';
    let pieces = sql.split_inclusive(is_break).map(|piece| {
        let word = piece.trim_end_matches(is_break);
        if index.columns.iter().any(|name| name == word) { &piece[word.len()..] } else { piece }
    });
    pieces.collect()
}

fn covers_same(old: &Table, before: &Index, new: &Table, after: &Index) -> bool {
    let number = |table: &Table, name: &String| {
        table.columns.iter().find(|column| column.name == *name).map(|column| column.number)
    };
    before.columns == after.columns
        || before.columns.iter().map(|name| number(old, name)).eq(after.columns.iter().map(|name| number(new, name)))
}

/// Numbers mean nothing across two tables, or where capture could not tell them.
fn is_same(old: &Table, before: &Column, new: &Table, after: &Column) -> bool {
    let is_in = |table: &Table, column: &Column| {
        old.id == new.id && column.number != 0 && table.columns.iter().any(|it| it.number == column.number)
    };
    match old.id == new.id && before.number != 0 && after.number != 0 {
        true => before.number == after.number,
        false => before.name == after.name && !is_in(new, before) && !is_in(old, after),
    }
}

struct Builder {
    /// The target's columns, as the alterations so far leave them.
    present: Vec<String>,
    done: Diff,
}

impl Builder {
    fn push(&mut self, alteration: Alteration) {
        match &alteration {
            Alteration::DropColumn(name) | Alteration::RenameColumn { from: name, .. } => {
                self.present.retain(|other| other != name)
            }
            _ => {}
        }
        match &alteration {
            Alteration::AddColumn(Column { name, .. }) | Alteration::RenameColumn { to: name, .. } => {
                self.present.push(name.clone())
            }
            _ => {}
        }
        self.done.alterations.push(alteration);
    }

    fn has(&self, name: &str) -> bool {
        self.present.iter().any(|present| present == name)
    }

    /// An archive keeps the values, under another name if this one is `wanted`.
    fn retire(&mut self, column: &Column, target: &Target, mirror: bool, wanted: bool) {
        let Some(theirs) = target.column(&column.name) else { return };
        if mirror {
            return self.push(Alteration::DropColumn(column.name.clone()));
        }
        if theirs.not_null && !theirs.has_default {
            self.push(Alteration::AllowNull(column.name.clone()));
        }
        let aside = format!("dropped_{}_{:.40}", column.number, column.name);
        if wanted && !self.has(&aside) {
            self.push(Alteration::RenameColumn { from: column.name.clone(), to: aside });
        }
    }

    fn rename(&mut self, mut pending: Vec<(String, String)>) {
        pending.retain(|(from, _)| self.has(from));
        while !pending.is_empty() {
            let waits = |to: &String| pending.iter().any(|(from, _)| from == to);
            match pending.iter().position(|(_, to)| !waits(to)).map(|at| pending.remove(at)) {
                Some((from, to)) if self.has(&to) => {
                    self.done.doubt = Some(format!("column {from} became {to}, and the subscriber has both"))
                }
                Some((from, to)) => self.push(Alteration::RenameColumn { from, to }),
                // The names go round in a circle.
                None => {
                    let aside = "walrace_renaming".to_owned();
                    let from = std::mem::replace(&mut pending[0].0, aside.clone());
                    self.push(Alteration::RenameColumn { from, to: aside });
                }
            }
        }
    }

    fn add(&mut self, column: &Column, target: &Target) {
        if !self.has(&column.name) {
            // NOT NULL is left out, since the rows that are there may have no value until a snapshot gives them one.
            return self.push(Alteration::AddColumn(Column { not_null: false, ..column.clone() }));
        }
        let filled =
            column.missing_value.is_some() || target.column(&column.name).is_some_and(|theirs| theirs.has_default);
        if filled && column.generated.is_none() {
            self.done.doubt = Some(format!(
                "column {} was added on both sides, and its old rows may have got different values",
                column.name
            ));
        }
    }
}
