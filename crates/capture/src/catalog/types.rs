//! The user-defined types that columns need.

use std::collections::{BTreeMap, HashMap, HashSet};

use tokio_postgres::Row;
use tokio_postgres::types::Type;
use walrace_event::{TypeKind, UserType};
use walrace_postgres::Connection;

use super::label_places::{LabelPlaces, PlacesByType};
use super::stamps::LabelStamp;
use crate::Error;

/// Types with lower OIDs are on every server.
const FIRST_USER_OID: u32 = 16384;

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Types(HashMap<u32, Node>);

#[derive(Debug, PartialEq)]
struct Node {
    /// `None` for a type that PostgreSQL makes along with another.
    definition: Option<UserType>,
    parts: Vec<u32>,
    /// The numbers of a composite's attributes.
    fields: Vec<i32>,
    field_types: Vec<u32>,
    /// Its `typtype`.
    form: String,
    /// An enum's labels, by id.
    labels: Vec<(u32, LabelStamp)>,
}

impl Types {
    /// Reads the types `wanted` and all that they are made of.
    pub(super) async fn read(client: &Connection, mut wanted: Vec<u32>) -> Result<Self, Error> {
        let mut types = HashMap::new();
        loop {
            wanted.retain(|id| *id >= FIRST_USER_OID && !types.contains_key(id));
            if wanted.is_empty() {
                return Ok(Self(types));
            }
            for row in client.query(include_str!("types.sql"), &[&std::mem::take(&mut wanted)]).await? {
                let kind = match row.get("kind") {
                    "implied" => None,
                    "e" => Some(TypeKind::Enum),
                    "d" => Some(TypeKind::Domain),
                    "c" => Some(TypeKind::Composite),
                    "r" => Some(TypeKind::Range),
                    _ => Some(TypeKind::Other),
                };
                let definition = kind.map(|kind| UserType {
                    id: row.get("id"),
                    schema: row.get("schema"),
                    name: row.get("name"),
                    kind,
                    labels: row.get("labels"),
                    label_ids: row.get("label_ids"),
                    sql: row.get("sql"),
                    extension: row.get("extension"),
                });
                let parts: Vec<u32> = row.get("parts");
                wanted.extend(&parts);
                let (fields, field_types, form) = (row.get("fields"), row.get("field_types"), row.get("form"));
                let node = Node { definition, parts, fields, field_types, form, labels: label_stamps(&row) };
                types.insert(row.get("id"), node);
            }
        }
    }

    /// In an order in which they can be created.
    pub(crate) fn needed_by(&self, column_types: &[u32]) -> Vec<UserType> {
        let (mut seen, mut ordered) = (HashSet::new(), Vec::new());
        self.visit(column_types, &mut seen, &mut ordered);
        ordered
    }

    /// The attributes of those of the types that have any.
    pub(super) fn fields_of(&self, types: &[UserType]) -> Vec<(u32, Vec<i32>)> {
        let fields = types.iter().filter_map(|of| Some((of.id, self.0.get(&of.id)?.fields.clone())));
        fields.filter(|(_, fields)| !fields.is_empty()).collect()
    }

    pub(super) fn labels_of(&self, types: &[UserType]) -> BTreeMap<u32, LabelStamp> {
        types.iter().filter_map(|of| self.0.get(&of.id)).flat_map(|node| node.labels.clone()).collect()
    }

    pub(crate) fn label_places(&self, column_types: &[u32]) -> PlacesByType {
        column_types.iter().filter_map(|id| Some((*id, self.places_in(*id)?))).collect()
    }

    fn places_in(&self, id: u32) -> Option<LabelPlaces> {
        let node = self.0.get(&id)?;
        let inner = || node.parts.iter().find_map(|part| self.places_in(*part));
        match &*node.form {
            "e" => Some(LabelPlaces::Enum(id)),
            "b" => Some(LabelPlaces::Array(Box::new(inner()?))),
            "r" => Some(LabelPlaces::Range(Box::new(inner()?))),
            "c" => {
                let fields: Vec<_> = node.field_types.iter().map(|field| self.places_in(*field)).collect();
                fields.iter().any(Option::is_some).then_some(LabelPlaces::Composite(fields))
            }
            // A domain or a multirange.
            _ => inner(),
        }
    }

    /// Whether `money` is anywhere in these types.
    pub(super) fn hold_money(&self, ids: &[u32]) -> bool {
        ids.iter().any(|id| match self.0.get(id) {
            Some(node) => self.hold_money(&node.parts),
            None => [Type::MONEY.oid(), Type::MONEY_ARRAY.oid()].contains(id),
        })
    }

    fn visit(&self, ids: &[u32], seen: &mut HashSet<u32>, ordered: &mut Vec<UserType>) {
        for id in ids {
            if let Some(node) = self.0.get(id).filter(|_| seen.insert(*id)) {
                self.visit(&node.parts, seen, ordered);
                ordered.extend(node.definition.clone());
            }
        }
    }
}

fn label_stamps(row: &Row) -> Vec<(u32, LabelStamp)> {
    let (ids, names): (Vec<u32>, Vec<String>) = (row.get("label_ids"), row.get("labels"));
    let (writers, ranks): (Vec<u32>, Vec<f32>) = (row.get("label_writers"), row.get("label_ranks"));
    let versions = ranks.into_iter().zip(writers).zip(row.get::<_, Vec<bool>>("labels_are_original"));
    let stamp = |(name, ((rank, written_by), is_original))| LabelStamp { name, rank, written_by, is_original };
    ids.into_iter().zip(names.into_iter().zip(versions).map(stamp)).collect()
}
