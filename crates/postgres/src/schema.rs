//! Reads a database's schema from its catalog, as any role can.
//!
//! It takes three round trips: which relations to read, their objects, and then what those need and call. What an
//! object needs does not depend on how much else was read, so a reading of a few tables can be laid over a whole one.
//!
//! The server prints definitions from the newest catalog, whatever the transaction's snapshot. A caller that needs one
//! moment's schema must check that nothing changed meanwhile.

mod code;
mod draft;
mod links;
mod rows;

use std::collections::{BTreeMap, BTreeSet};

use walrace_schema::{Id, Kind, Object, Schema};

use self::draft::Draft;
use self::rows::{oid_array, query};
use crate::{Connection, Error};

/// Each holds queries whose rows are objects, in the form that [`Draft`] describes.
const FAMILIES: [&str; 6] = [
    include_str!("schema/types.sql"),
    include_str!("schema/routines.sql"),
    include_str!("schema/tables.sql"),
    include_str!("schema/constraints.sql"),
    include_str!("schema/behaviour.sql"),
    include_str!("schema/others.sql"),
];

const SCHEMAS: &str =
    "(SELECT oid FROM pg_namespace WHERE nspname !~ '^pg_' AND nspname NOT IN ('information_schema', 'walrace'))";
const EXTENSION_MEMBERS: &str =
    "(SELECT classid, objid FROM pg_depend WHERE refclassid = 'pg_extension'::regclass AND deptype = 'e')";
/// The id of the object that a row of `pg_index` belongs to.
const INDEX_OR_KEY: &str = "coalesce((SELECT 'key:' || oid FROM pg_constraint \
    WHERE conrelid = indrelid AND conindid = indexrelid AND contype IN ('p', 'u', 'x')), 'index:' || indexrelid)";

#[derive(Clone, Copy, Debug, Default)]
pub struct Request<'a> {
    /// With `None`, every relation is read. Otherwise these are, with their partitions, the relations that have a part
    /// which depends on any of those, and the ancestors and sequences of all. Each is read with all its parts.
    /// What is not a relation is always read.
    pub tables: Option<&'a [u32]>,
    /// The relations on which no lock may be asked. See [`blocked_by`] for what is then missing.
    pub locked: &'a [u32],
}

pub async fn read(client: &Connection, request: &Request<'_>) -> Result<Schema, Error> {
    let blocked = oid_array(blocked_by(client, request.locked).await?);
    let relations = relations(client, request.tables).await?;
    let queries: Vec<_> = FAMILIES.iter().flat_map(|family| family.split(";\n")).map(draft::with_rights).collect();
    let sql = expand(&queries.join(";\n"))
        .replace("$blocked", &blocked)
        .replace("$relations", &oid_array(relations.keys().copied()));
    let mut drafts: Vec<_> = query(client, &sql).await?.iter().filter_map(|row| Draft::of(row, &relations)).collect();
    links::add(client, &mut drafts).await?;
    let mut schema: Schema = drafts.into_iter().map(|draft| (draft.object.id, draft.object)).collect();
    remove_orphans(&mut schema);
    order_policies(&mut schema);
    remove_plain_view_columns(&mut schema);
    Ok(schema)
}

/// Fills in [`Object::inherited_keys`].
pub async fn add_inherited_keys(client: &Connection, schema: &mut Schema) -> Result<(), Error> {
    let is_handed_down = |key: &&Object| key.parent.and_then(|it| schema.get(&it)).is_some_and(Object::is_partitioned);
    let keys = schema.values().filter(|it| it.id.kind == Kind::ForeignKey).filter(is_handed_down);
    let keys: Vec<_> = keys.map(|key| key.id.oid).collect();
    if keys.is_empty() {
        return Ok(());
    }
    for row in query(client, &include_str!("schema/inherited_keys.sql").replace("$keys", &oid_array(keys))).await? {
        let table = rows::number(&row, "relation").and_then(|oid| schema.get_mut(&Id::of(Kind::Table, oid)));
        if let (Some(table), Some(origin), Some(name)) = (table, rows::number(&row, "origin"), rows::text(&row, "name"))
        {
            table.inherited_keys.push((Id::of(Kind::ForeignKey, origin), name.to_owned()));
        }
    }
    Ok(())
}

/// The OIDs of what cannot be printed in full without a lock on one of `locked`: those relations, the relations that
/// have a part which reads them, and the functions whose parsed bodies do.
///
/// Such a function, view or partitioned table is left out. Any other table lacks its generated columns, checks,
/// exclusion constraints, indexes, triggers, policies, rules and statistics.
pub async fn blocked_by(client: &Connection, locked: &[u32]) -> Result<Vec<u32>, Error> {
    if locked.is_empty() {
        return Ok(Vec::new());
    }
    let sql = expand(include_str!("schema/blocked.sql")).replace("$locked", &oid_array(locked.iter().copied()));
    Ok(query(client, &sql).await?.iter().filter_map(|row| rows::number(row, "oid")).collect())
}

async fn relations(client: &Connection, tables: Option<&[u32]>) -> Result<BTreeMap<u32, Kind>, Error> {
    let chosen = match tables {
        Some(tables) => {
            let related =
                expand(include_str!("schema/related.sql")).replace("$tables", &oid_array(tables.iter().copied()));
            format!("c.oid = ANY (ARRAY({related}))")
        }
        None => "true".to_owned(),
    };
    let rows = query(client, &expand(include_str!("schema/relations.sql")).replace("$chosen", &chosen)).await?;
    Ok(rows.iter().filter_map(|row| rows::id(rows::text(row, "id")?)).map(|id| (id.oid, id.kind)).collect())
}

fn expand(sql: &str) -> String {
    sql.replace("$schemas", SCHEMAS)
        .replace("$members", EXTENSION_MEMBERS)
        .replace("$index_or_key", INDEX_OR_KEY)
        .replace("$dependents", include_str!("schema/dependents.sql"))
}

/// Removes the parts of what is blocked, or was dropped between two queries. A part is at most two levels deep.
fn remove_orphans(schema: &mut Schema) {
    for _ in 0..2 {
        let orphans =
            schema.values().filter(|object| object.parent.is_some_and(|parent| !schema.contains_key(&parent)));
        for id in orphans.map(|object| object.id).collect::<Vec<Id>>() {
            schema.remove(&id);
        }
    }
}

/// A view's query says all there is to say of them.
fn remove_plain_view_columns(schema: &mut Schema) {
    let parents: BTreeSet<Id> = schema.values().filter_map(|object| object.parent).collect();
    schema.retain(|id, object| {
        let is_of_view = object.parent.is_some_and(|parent| matches!(parent.kind, Kind::View | Kind::MaterializedView));
        let has_grants = object.grants.as_ref().is_some_and(|grants| !grants.is_empty());
        id.kind != Kind::Column || !is_of_view || has_grants || object.comment.is_some() || parents.contains(id)
    });
}

/// A policy that admits rows must not be there without those that restrict them, so it is said to need them.
fn order_policies(schema: &mut Schema) {
    let policies = Id::of(Kind::Policy, 0)..=Id::of(Kind::Policy, u32::MAX);
    let restricts = |policy: &Object| policy.sql.starts_with("AS RESTRICTIVE");
    let mut restrictive: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (id, policy) in schema.range(policies.clone()).filter(|(_, policy)| restricts(policy)) {
        restrictive.entry(policy.parent).or_default().push(*id);
    }
    for (_, policy) in schema.range_mut(policies).filter(|(_, policy)| !restricts(policy)) {
        policy.needs.extend(restrictive.get(&policy.parent).into_iter().flatten());
    }
}
