//! Fragments of SQL. The table is `t`, and what it is compared with is `s`. No I/O.

use mysql_async::Value as Parameter;
use walrace_plan::{Feed, Lookup};
use walrace_sql::list;

use super::convert::Slot;
use super::kind::Kind;

/// The primary key of a side table that has no other.
pub(super) const ROW_KEY: &str = "`walrace row` BIGINT NOT NULL AUTO_INCREMENT PRIMARY KEY";
/// The older row formats allow only short keys, and keep the start of every long value in the row.
pub(super) const STORAGE: &str = "ENGINE = InnoDB ROW_FORMAT = DYNAMIC";

/// For DDL, which takes no parameters. What a `sql_mode` or the catalog's character set could change goes as hex.
pub(super) fn literal(value: &Parameter, is_text: bool) -> String {
    let Parameter::Bytes(bytes) = value else {
        return if let Parameter::Double(number) = value { format!("{number:e}") } else { value.as_sql(true) };
    };
    let hex = || bytes.iter().map(|byte| format!("{byte:02X}")).collect::<String>();
    match bytes.iter().all(|byte| matches!(byte, b' '..=b'~') && *byte != b'\\') {
        true => format!("'{}'", String::from_utf8_lossy(bytes).replace('\'', "''")),
        false if is_text => format!("CONVERT(X'{}' USING utf8mb4)", hex()),
        false => format!("X'{}'", hex()),
    }
}

/// True if there are none.
pub(super) fn all(conditions: impl IntoIterator<Item = String>) -> String {
    conditions.into_iter().reduce(|all, next| format!("{all} AND {next}")).unwrap_or_else(|| "TRUE".to_owned())
}

/// The columns of an index, if there is one and all of them are written.
pub(super) fn indexed<'a>(feed: &'a Feed, index: Option<&Lookup>) -> Option<Vec<Slot<'a>>> {
    let columns: Vec<_> = index?.columns.iter().map(|column| column.0).collect();
    Some(Slot::all(feed, &columns)).filter(|slots| slots.len() == columns.len())
}

/// True exactly when two values of the slot's type are the same, NULLs included.
pub(super) fn same(slot: &Slot<'_>, left: &str, right: &str) -> String {
    match slot.kind.is_collated() || slot.kind == Kind::Other {
        true => format!("CAST({left} AS BINARY) <=> CAST({right} AS BINARY)"),
        false => format!("{left} <=> {right}"),
    }
}

/// The first comparison can use an index, and the second tells apart what the collation does not.
pub(super) fn same_key(key: &[Slot<'_>]) -> String {
    all(key.iter().map(|slot| {
        let (ours, theirs) = (format!("t.{}", slot.name()), format!("s.{}", slot.name()));
        let exactly = slot.kind.is_collated().then(|| same(slot, &ours, &theirs));
        all([format!("{ours} = {theirs}")].into_iter().chain(exactly))
    }))
}

/// A parameter that compares with the slot's column. As text, a decimal would be compared as a float.
pub(super) fn placeholder(slot: &Slot<'_>) -> String {
    match slot.kind {
        Kind::Decimal { precision, scale } => format!("CAST(? AS DECIMAL({precision}, {scale}))"),
        _ => "?".to_owned(),
    }
}

/// 32 bytes that stand for these values of a row. Long values are hashed one by one, since a concatenation that is
/// larger than a packet is NULL.
pub(super) fn digest(slots: &[Slot<'_>], row: &str) -> String {
    let image = |slot: &Slot<'_>| {
        let value = format!("{row}.{}", slot.name());
        let image = match slot.kind {
            // A FLOAT prints only six digits.
            Kind::Float { .. } => format!("{value} + 0e0"),
            Kind::Bit(_) => format!("{value} + 0"),
            Kind::Integer { .. } | Kind::Decimal { .. } | Kind::Date | Kind::DateTime(_) | Kind::Time(_) => value,
            _ => format!("SHA2(CAST({value} AS BINARY), 256)"),
        };
        format!(", IFNULL(CAST({image} AS BINARY), 'n')")
    };
    format!("CAST(UNHEX(SHA2(CONCAT_WS(',', ''{}), 256)) AS BINARY(32))", slots.iter().map(image).collect::<String>())
}

/// The start of these values of a row, for people to read.
pub(super) fn sample(slots: &[Slot<'_>], row: &str) -> String {
    let text = |slot: &Slot<'_>| {
        let value = format!("{row}.{}", slot.name());
        let value =
            if matches!(slot.kind, Kind::Binary { .. } | Kind::Bit(_)) { format!("HEX({value})") } else { value };
        format!("IFNULL(LEFT(CONVERT({value} USING utf8mb4), 200), '') COLLATE utf8mb4_bin")
    };
    format!("LEFT(CONCAT('(', CONCAT_WS(',', {}), ')'), 200)", list(slots, text))
}
