//! The types and indexes of a table that Walrace creates. No I/O.

use walrace_event::{Column, Encoding, Index, IndexKind, Problem, Table, TypeKind, UserType};
use walrace_plan::TargetName;
use walrace_plan::diff::is_wanted;
use walrace_sql::{PLACEHOLDER, base_encoding, flat_name, list};

use super::kind::{Kind, modifiers};
use super::quote;
use super::sql::STORAGE;

/// A created table's comment begins with it. CREATE TABLE commits by itself, so the ledger may not hear of the table.
pub(super) const CREATED: &str = "Created by Walrace";
/// The primary key of a table whose source has none, on a server that demands one.
pub(super) const SURROGATE: &str = "walrace_row";
pub(super) const SURROGATE_ATTRIBUTES: &str = " NOT NULL AUTO_INCREMENT /*!80023 INVISIBLE */ /*M! INVISIBLE */";

/// InnoDB allows 1,017, and a side table has a few of its own.
const MOST_COLUMNS: usize = 1012;
const MOST_NAME_CHARS: usize = 64;
const MOST_INDEXES: usize = 60;
const MOST_KEY_PARTS: usize = 16;
/// InnoDB's limit, in characters of four bytes.
const MOST_KEY_CHARS: usize = 768;
/// No type but text and bytes takes more of a key.
const FIXED_PART_CHARS: usize = 8;
/// A VARCHAR counts in full towards the size of a row, which has room for this many of that length.
pub(super) const MOST_VARCHARS: usize = 30;
const MOST_VARCHAR_CHARS: usize = 255;
const PREFIX_CHARS: usize = 100;

/// All that follows the name in CREATE TABLE.
pub(super) fn definition(table: &Table, collation: &str, requires_key: bool) -> Result<String, Problem> {
    require_creatable(table)?;
    let column = |column: &Column| {
        let null = if column.not_null { " NOT NULL" } else { "" };
        format!("{} {}{null}", quote(&column.name), collated(&column_type(table, column), collation))
    };
    let kind = |name: &str| {
        table.carried().find(|column| column.name == name).map(|column| Kind::of(&column_type(table, column)))
    };
    let mut parts: Vec<_> = table.carried().map(column).collect();
    if parts.is_empty() {
        parts.push(format!("{PLACEHOLDER} tinyint"));
    }
    if requires_key && !indexes(table).any(|index| index.kind == IndexKind::Primary) {
        parts.push(format!("{SURROGATE} bigint{SURROGATE_ATTRIBUTES}, PRIMARY KEY ({SURROGATE})"));
    }
    parts.extend(indexes(table).map(|index| index_sql(index, kind)));
    Ok(format!("({}) {STORAGE} CHARACTER SET utf8mb4 COLLATE {collation} COMMENT '{CREATED}'", parts.join(", ")))
}

pub(super) fn require_creatable(table: &Table) -> Result<(), Problem> {
    let name = flat_name(&TargetName::of(table));
    if name.chars().count() > MOST_NAME_CHARS {
        let problem = format!("the name {name} is longer than the subscriber's limit of {MOST_NAME_CHARS} characters");
        return Err(Problem::setup(problem, "give the table another `target` in a mapping"));
    }
    let columns = table.carried().count();
    if columns > MOST_COLUMNS {
        return Err(Problem::setup(
            format!("{table} is {columns} columns wide, and the subscriber has room for {MOST_COLUMNS}"),
            "in a mapping, drop columns, or share them out between two targets",
        ));
    }
    Ok(())
}

/// The indexes that can be copied: those on plain columns that cover every row.
pub(super) fn indexes(table: &Table) -> impl Iterator<Item = &Index> {
    let is_plain = |index: &Index| {
        let is_carried = |name: &String| table.carried().any(|column| column.name == *name);
        index.kind != IndexKind::Exclusion
            && (1..=MOST_KEY_PARTS).contains(&index.columns.len())
            && index.columns.iter().all(is_carried)
    };
    let all = table.indexes.iter().filter(move |index| is_plain(index) && is_wanted(index, table));
    all.enumerate().filter(|(at, index)| *at < MOST_INDEXES || index.kind == IndexKind::Primary).map(|(_, index)| index)
}

/// Whether a key can hold all of each value of columns of these kinds.
pub(super) fn fits_a_key(kinds: impl Iterator<Item = Kind>) -> bool {
    let chars = |kind| match kind {
        Kind::Text { most_chars, .. } => most_chars as u64,
        Kind::LongText { most_bytes } => most_bytes,
        Kind::Binary { most_bytes, .. } => most_bytes.div_ceil(4),
        _ => FIXED_PART_CHARS as u64,
    };
    kinds.map(chars).sum::<u64>() <= MOST_KEY_CHARS as u64
}

/// `kind` tells the type that a column has on the subscriber.
pub(super) fn index_sql(index: &Index, kind: impl Fn(&str) -> Option<Kind>) -> String {
    let prefix = PREFIX_CHARS.min(MOST_KEY_CHARS / index.columns.len().max(1));
    let part = |name: &String| {
        let length = match kind(name) {
            Some(Kind::Text { most_chars, .. }) => most_chars as u64,
            Some(Kind::LongText { most_bytes } | Kind::Binary { most_bytes, .. }) => most_bytes,
            _ => 0,
        };
        let is_cut = index.kind == IndexKind::Plain && length > prefix as u64;
        if is_cut { format!("{}({prefix})", quote(name)) } else { quote(name) }
    };
    let (name, parts) = (quote(&index.name), list(&index.columns, part));
    match index.kind {
        IndexKind::Primary => format!("PRIMARY KEY ({parts})"),
        IndexKind::Unique => format!("UNIQUE KEY {name} ({parts})"),
        IndexKind::Plain | IndexKind::Exclusion => format!("KEY {name} ({parts})"),
    }
}

pub(super) fn collated(declared: &str, collation: &str) -> String {
    if Kind::of(declared).is_collated() { format!("{declared} COLLATE {collation}") } else { declared.to_owned() }
}

/// In the catalog's own spelling.
pub(super) fn column_type(table: &Table, column: &Column) -> String {
    let (unbounded, length) = (unbounded_type(column), most_chars(table, column));
    let is_long =
        |name: &&String| table.carried().any(|other| other.name == **name && unbounded_type(other).starts_with("long"));
    let share = |index: &Index| {
        (MOST_KEY_CHARS - FIXED_PART_CHARS * index.columns.len()) / index.columns.iter().filter(is_long).count().max(1)
    };
    let keys = indexes(table).filter(|index| index.kind != IndexKind::Plain && index.columns.contains(&column.name));
    match (unbounded.as_str(), keys.map(share).min(), length) {
        ("longblob", Some(share), _) => format!("varbinary({})", 4 * share),
        ("longtext", Some(share), _) => format!("varchar({})", length.map_or(share, |length| length.min(share))),
        ("longtext", None, Some(length)) if length <= MOST_VARCHAR_CHARS && table.columns.len() <= MOST_VARCHARS => {
            format!("varchar({length})")
        }
        _ => unbounded,
    }
}

/// The type of a column that is in no key, with no limit on the length of text.
pub(super) fn unbounded_type(column: &Column) -> String {
    let base = column.base_type.as_str();
    let (first, second) = modifiers(base);
    let name = if base.ends_with(']') { "" } else { base.split(['(', ' ']).next().unwrap_or_default() };
    match (base_encoding(column), name) {
        (Encoding::Boolean, _) => "tinyint(1)".to_owned(),
        (Encoding::Bytes, _) => "longblob".to_owned(),
        // Clients are shown only six digits of a FLOAT.
        (Encoding::Double, _) => "double".to_owned(),
        (Encoding::Long, "smallint") => "smallint".to_owned(),
        (Encoding::Long, "integer") => "int".to_owned(),
        (Encoding::Long, _) => "bigint".to_owned(),
        (_, "numeric") => match (first, second) {
            (Some(precision), Some(scale)) if precision <= 65 && scale <= precision.min(30) => {
                format!("decimal({precision},{scale})")
            }
            (Some(_), Some(scale)) => format!("decimal(65,{})", scale.min(30)),
            _ => "decimal(65,30)".to_owned(),
        },
        (_, "date") => "date".to_owned(),
        (_, "timestamp") => format!("datetime({})", first.unwrap_or(6)),
        (_, "time") if base.ends_with("without time zone") => format!("time({})", first.unwrap_or(6)),
        _ => "longtext".to_owned(),
    }
}

/// Whether a type's name, as the publisher spells it, is this type's.
pub(super) fn is_type(spelled: &str, known: &UserType) -> bool {
    spelled.replace('"', "") == format!("{}.{}", known.schema, known.name).replace('"', "")
}

fn most_chars(table: &Table, column: &Column) -> Option<usize> {
    match column.base_type.as_str() {
        "uuid" => Some(36),
        base if base.starts_with("character") && base.ends_with(')') => modifiers(base).0,
        base => table.types.iter().any(|known| known.kind == TypeKind::Enum && is_type(base, known)).then_some(63),
    }
}
