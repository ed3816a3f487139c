//! Makes an object of a row.

use std::collections::BTreeMap;

use tokio_postgres::SimpleQueryRow;
use walrace_schema::{Id, Kind, Object, split_unquoted};

use super::rows::{id, text};

/// An object that still lacks its comment, its `code` and most of its needs.
///
/// A row's columns are named after the object's fields. `relation` gives a parent by its OID alone, and `addresses` and
/// `nodes` fill the fields below. Any other column is a detail, unless it is null.
pub(super) struct Draft {
    pub(super) object: Object,
    /// The rows of the catalog that it is made of. The first has its comment.
    pub(super) addresses: Vec<Address>,
    /// The functions that its expressions call.
    pub(super) calls: Vec<u32>,
}

/// As in `pg_depend`: a catalog, an OID, and a column's number or 0.
pub(super) type Address = [u32; 3];

/// Adds the names of the owner and the grantees to a query that has their OIDs.
pub(super) fn with_rights(query: &str) -> String {
    if query.contains(" AS acl") { include_str!("rights.sql").replace("$query", query) } else { query.to_owned() }
}

impl Draft {
    /// `None` if the object vanished while it was printed.
    pub(super) fn of(row: &SimpleQueryRow, relations: &BTreeMap<u32, Kind>) -> Option<Self> {
        let mut object = blank(id(text(row, "id")?)?);
        let (mut addresses, mut calls) = (Vec::new(), Vec::new());
        for (at, column) in row.columns().iter().enumerate() {
            match (column.name(), row.try_get(at).ok()?) {
                ("sql", value) => object.sql = value?.to_owned(),
                (_, None) | ("id" | "acl" | "owner_oid", _) => {}
                ("parent", Some(value)) => object.parent = Some(id(value)?),
                ("relation", Some(value)) => {
                    let oid = value.parse().ok()?;
                    object.parent = Some(Id::of(*relations.get(&oid)?, oid));
                }
                ("schema", Some(value)) => object.schema = value.to_owned(),
                ("name", Some(value)) => object.name = value.to_owned(),
                ("signature", Some(value)) => object.signature = value.to_owned(),
                ("owner", Some(value)) => object.owner = Some(value.to_owned()),
                ("labels", Some(value)) => object.labels = serde_json::from_str(value).ok()?,
                ("grants", Some(value)) => object.grants = Some(serde_json::from_str(value).ok()?),
                ("needs", Some(value)) => object.needs = value.split(' ').filter_map(id).collect(),
                ("addresses", Some(value)) => addresses = value.split(' ').filter_map(address).collect(),
                ("nodes", Some(value)) => calls = called_in(value),
                (name, Some(value)) => drop(object.details.insert(name.to_owned(), value.to_owned())),
            }
        }
        if let Some(grants) = &mut object.grants {
            grants.sort();
        }
        // Its sequence always has the table's owner.
        object.owner.take_if(|_| object.id.kind == Kind::Identity);
        if object.id.kind == Kind::Setting {
            object.id.number |= i64::from(hash(&object.name)) << 16;
        }
        remove_names(&mut object)?;
        Some(Self { object, addresses, calls })
    }
}

fn blank(id: Id) -> Object {
    Object {
        id,
        parent: None,
        schema: String::new(),
        name: String::new(),
        signature: String::new(),
        sql: String::new(),
        details: BTreeMap::new(),
        labels: Vec::new(),
        needs: Vec::new(),
        code: None,
        comment: None,
        owner: None,
        grants: None,
        digest: None,
        is_published_parent: false,
        inherited_keys: Vec::new(),
    }
}

fn address(text: &str) -> Option<Address> {
    let mut fields = text.split(':').map(str::parse);
    Some([fields.next()?.ok()?, fields.next()?.ok()?, fields.next().unwrap_or(Ok(0)).ok()?])
}

/// `pg_depend` leaves out built-in functions, so they are taken from the parsed expression. Its constants are printed
/// as bytes, and so cannot hide a call.
fn called_in(nodes: &str) -> Vec<u32> {
    let oid = |rest: &str| rest.split(|character: char| !character.is_ascii_digit()).next()?.parse().ok();
    nodes.split("funcid ").skip(1).filter_map(oid).filter(|&oid| oid != 0).collect()
}

/// FNV-1a. A setting's id is made with it and then stored, so it must not change.
fn hash(name: &str) -> u32 {
    name.bytes().fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

/// For some kinds the server prints a whole statement, with the names of the object and its table.
fn remove_names(object: &mut Object) -> Option<()> {
    let after = |sql, word| split_unquoted(sql, word).map(|(_, rest)| rest);
    let sql = object.sql.as_str();
    object.sql = match object.id.kind {
        Kind::Function => format!("({}", after(sql, "(")?.trim_end()),
        Kind::Index => format!("USING {}", after(sql, " USING ")?),
        Kind::View | Kind::MaterializedView => sql.trim().trim_end_matches(';').to_owned(),
        Kind::Trigger => {
            let (event, rest) = split_unquoted(after(after(sql, "TRIGGER ")?, " ")?, " ON ")?;
            object.details.insert("event".to_owned(), event.to_owned());
            after(rest, " ")?.to_owned()
        }
        Kind::Rule => {
            let (event, rest) = split_unquoted(after(sql, " ON ")?, " TO ")?;
            object.details.insert("event".to_owned(), event.to_owned());
            after(rest, " ")?.trim().trim_end_matches(';').to_owned()
        }
        Kind::Statistics => {
            let rest = after(after(sql, "STATISTICS ")?, " ")?;
            // An expression can hold the word too, as `EXTRACT` does.
            let mut table = after(rest, " FROM ")?;
            while let Some(later) = after(table, " FROM ") {
                table = later;
            }
            rest.strip_suffix(table)?.strip_suffix(" FROM ")?.to_owned()
        }
        _ => return Some(()),
    };
    Some(())
}
