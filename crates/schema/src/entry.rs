//! What a subscription remembers of each object of the publisher's.
//!
//! Following is a three-way merge of the object as the subscriber last had it from the publisher, as the subscriber has
//! it now, and as the publisher has it now. Walrace may change the object only where the first two agree.

mod notes;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use walrace_event::{TypeKind, UserType};

pub use self::notes::{
    note_abandoned, note_built, note_column, note_created, note_labels, note_null, note_reload, note_renamed,
};
use crate::catalog::{Name, root};
use crate::{Id, Kind, Object, SchemaUpdate, Scope};

/// The obstacle of an object that the publisher has removed and the subscriber keeps. Only a thorough pass returns to
/// it.
pub(crate) const KEPT: &str = "it is kept";

pub type Entries = BTreeMap<Id, Entry>;
/// Entries to store, or with `None` to forget.
pub type Changes = Vec<(Id, Option<Entry>)>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// As the publisher last had it.
    pub object: Object,
    pub standing: Standing,
    /// As the subscriber last had it, if that is not `object`. A server of another version may print it otherwise.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) base: Option<Box<Object>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) removed: Option<Removal>,
    /// Walrace has made the object or is about to, and no pass has found it in step since. Nothing about it is the
    /// user's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_fresh: bool,
    /// A pass created the object. If it is a table that no feed writes to, it holds no rows that the user could expect
    /// to keep.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_made: bool,
    /// The publisher dropped an object of the same name and made this one. Rows written in between may satisfy neither.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_successor: bool,
    /// The type is known only from a table's definition at this LSN, and from no update of the schema yet.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) provisional: Option<u64>,
    /// Why the subscriber does not have it as the publisher does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub obstacle: Option<String>,
}

/// How the subscriber's object relates to the publisher's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    /// It has not been looked for on the subscriber.
    New,
    InStep,
    /// It was in step until the publisher changed it. No pass has checked yet whether the user has changed it too.
    Behind,
    /// It is Walrace's to bring into step.
    Due,
    /// The user has changed it or left it out.
    Own,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Removal {
    Dropped,
    /// Its table still exists, but the log no longer tells of it.
    Unpublished,
}

impl Entry {
    fn new(object: Object, standing: Standing) -> Self {
        let (base, removed, is_fresh, is_made, is_successor, provisional, obstacle) = Default::default();
        Self { object, standing, base, removed, is_fresh, is_made, is_successor, provisional, obstacle }
    }

    /// As the subscriber last had it.
    pub fn base(&self) -> &Object {
        self.base.as_deref().unwrap_or(&self.object)
    }

    pub fn with_obstacle(self, obstacle: Option<String>) -> Self {
        Self { obstacle, ..self }
    }

    pub fn is_published(&self) -> bool {
        self.removed.is_none()
    }

    /// Whether the publisher has dropped the object, and the subscriber should have lost it too but could not.
    pub(crate) fn lingers(&self) -> bool {
        !self.is_published() && self.obstacle.as_ref().is_some_and(|obstacle| obstacle != KEPT)
    }

    /// Whether it is an attachment that the publisher has undone, or made with another bound.
    pub(crate) fn has_other_bound(&self) -> bool {
        self.object.id.kind == Kind::Attachment && (!self.is_published() || self.base().sql != self.object.sql)
    }

    /// Whether the subscriber's object came from the publisher's, or is to.
    pub fn is_followed(&self) -> bool {
        matches!(self.standing, Standing::InStep | Standing::Behind | Standing::Due)
    }

    /// Whether a pass has found it on the subscriber, so that `base` says where it is.
    pub fn is_established(&self) -> bool {
        self.is_followed() && !self.is_fresh
    }

    /// How the subscriber's server printed it when it was in step.
    pub(crate) fn as_printed(&self) -> Option<&Object> {
        self.base.as_deref().filter(|_| self.standing == Standing::InStep)
    }

    fn changed_to(&self, object: Object) -> Self {
        let (base, standing) = match self.standing {
            Standing::New | Standing::Own => (None, self.standing),
            Standing::InStep | Standing::Behind => (Some(self.base().clone().into()), Standing::Behind),
            Standing::Due => (Some(self.base().clone().into()), Standing::Due),
        };
        Self { object, standing, base, removed: None, provisional: None, obstacle: None, ..self.clone() }
    }

    /// The entry once the publisher has removed the object. `None` if it can be forgotten, as Walrace has nothing to
    /// drop.
    fn removed(&self, how: Removal) -> Option<Self> {
        // A table's parts are found through it.
        let is_kept = self.is_followed() || matches!(self.object.id.kind, Kind::Table | Kind::Column);
        is_kept.then(|| Self { removed: Some(how), ..self.changed_to(self.object.clone()) })
    }
}

/// Takes in an update, for a subscription that follows `scope`.
pub fn receive(entries: &Entries, update: &SchemaUpdate, scope: Scope) -> Changes {
    let sent: BTreeSet<_> = update.objects.iter().map(|object| object.id).collect();
    let (listed, unpublished, unread): (BTreeSet<_>, BTreeSet<_>, BTreeSet<_>) =
        (update.removed.iter().collect(), update.unpublished.iter().collect(), update.unread.iter().collect());
    let (mut changes, mut left_out) = (Changes::new(), std::collections::HashSet::new());
    for (id, entry) in entries.iter().filter(|(id, entry)| entry.is_published() && !sent.contains(id)) {
        let root = || root(*id, |id| entries.get(&id).map(|entry| &entry.object));
        let is_gone = match (entry.provisional, update.after) {
            (Some(lsn), _) => lsn < update.read_at,
            (None, None) => !unread.contains(&root().oid),
            (None, Some(_)) => listed.contains(id),
        };
        if is_gone {
            let how = if unpublished.contains(&root().oid) { Removal::Unpublished } else { Removal::Dropped };
            changes.push((*id, entry.removed(how)));
            left_out.extend(Name::of(&entry.object, Some).filter(|_| entry.standing == Standing::Own));
        }
    }
    for object in &update.objects {
        let (id, object) = (object.id, within(scope, object));
        let entry = match entries.get(&id) {
            Some(known) if known.object == object && known.is_published() && known.provisional.is_none() => continue,
            // The user's objects may be in a schema too, so it is not renamed. The publisher's move to a new one.
            Some(known) if id.kind == Kind::Schema && known.object.name != object.name => {
                let former = Id { number: update.read_at.cast_signed(), ..id };
                let removed = known.removed(Removal::Dropped);
                changes.push((former, removed.map(|it| Entry { object: Object { id: former, ..it.object }, ..it })));
                Entry::new(object, Standing::New)
            }
            Some(known) => known.changed_to(object),
            None if Name::of(&object, Some).is_some_and(|name| left_out.contains(&name)) => {
                Entry::new(object, Standing::Own)
            }
            None => Entry::new(object, Standing::New),
        };
        changes.push((id, Some(entry)));
    }
    changes
}

/// Strips the object to what `scope` stores. The log may hold more, for the sake of another subscription.
fn within(scope: Scope, object: &Object) -> Object {
    match (scope, &object.code) {
        (Scope::All, _) => Object { digest: None, ..object.clone() },
        (Scope::Tables, None) => Object { owner: None, grants: None, ..object.clone() },
        (Scope::Tables, Some(_)) => {
            let (sql, details, comment, owner, grants) = Default::default();
            Object { sql, details, comment, owner, grants, ..object.clone() }
        }
    }
}

/// Takes in the types of a table's definition at `lsn`, which is newer than the last update. A type that first appears
/// there is then known by its id, should it be renamed or replaced before the next update.
pub fn receive_types(entries: &Entries, types: &[UserType], lsn: u64) -> Changes {
    let change = |of: &UserType| {
        let id = type_id(entries, of)?;
        let (schema, name) = (of.schema.clone(), of.name.clone());
        let entry = match entries.get(&id) {
            Some(known) if (&known.object.schema, &known.object.name) == (&schema, &name) => return None,
            Some(known) => known.changed_to(Object { schema, name, ..known.object.clone() }),
            None => {
                let labels = of.label_ids.iter().copied().zip(of.labels.iter().cloned()).collect();
                let object = Object { schema, name, labels, ..Object::blank(id) };
                Entry { provisional: Some(lsn), ..Entry::new(object, Standing::New) }
            }
        };
        Some((id, Some(entry)))
    };
    types.iter().filter_map(change).collect()
}

/// A composite goes by the OID of its relation, which a table's definition does not give, so it is found by name.
pub fn type_id(entries: &Entries, of: &UserType) -> Option<Id> {
    let kind = match of.kind {
        TypeKind::Enum => Kind::Enum,
        TypeKind::Domain => Kind::Domain,
        TypeKind::Composite => {
            let mut all = entries.range(Id::of(Kind::Composite, 0)..Id::of(Kind::Range, 0)).map(|(_, entry)| entry);
            let is_meant =
                |it: &&Entry| it.is_published() && (&it.object.schema, &it.object.name) == (&of.schema, &of.name);
            return all.find(is_meant).map(|entry| entry.object.id);
        }
        TypeKind::Range => Kind::Range,
        TypeKind::Other => return None,
    };
    Some(Id::of(kind, of.id))
}

impl Object {
    fn blank(id: Id) -> Self {
        let (parent, schema, name, signature, sql, details) = Default::default();
        let (labels, needs, code, comment, owner, grants) = Default::default();
        Self {
            id,
            parent,
            schema,
            name,
            signature,
            sql,
            details,
            labels,
            needs,
            code,
            digest: None,
            is_published_parent: false,
            inherited_keys: Vec::new(),
            comment,
            owner,
            grants,
        }
    }
}

/// The columns that the publisher has in a table.
pub fn columns_of(entries: &Entries, table: u32) -> impl Iterator<Item = &Object> {
    let columns = entries.range(Id::of(Kind::Column, table)..=Id { kind: Kind::Column, oid: table, number: i64::MAX });
    columns.filter(|(_, entry)| entry.is_published()).map(|(_, entry)| &entry.object)
}

/// If a pass created the table, the entries of the columns that it has got, also those that the publisher has dropped.
pub fn made_columns(entries: &Entries, table: u32) -> Option<Vec<&Entry>> {
    entries.get(&Id::of(Kind::Table, table)).filter(|entry| entry.is_made && entry.is_followed())?;
    let columns = entries.range(Id::of(Kind::Column, table)..=Id { kind: Kind::Column, oid: table, number: i64::MAX });
    Some(columns.map(|(_, entry)| entry).filter(|entry| entry.is_followed()).collect())
}

/// Whether the `NOT NULL` constraints of the table have the names that the server would give them.
pub fn has_usual_names(entries: &Entries, table: u32, name: &str) -> bool {
    columns_of(entries, table).all(|column| {
        let given = entries.get(&Id { kind: Kind::NotNull, ..column.id }).map_or("", |entry| &entry.object.name);
        given.is_empty() || given == format!("{name}_{}_not_null", column.name)
    })
}

/// Whether any entry, even a removed one, attaches the table to a parent, a partition or an heir.
pub fn has_relatives(entries: &Entries, table: u32) -> bool {
    let mut links = entries.range(Id::of(Kind::Attachment, 0)..Id::of(Kind::IndexAttachment, 0));
    links.any(|(id, link)| id.oid == table || link.object.attached_to().is_some_and(|parent| parent.oid == table))
}

/// Whether the publisher may have dropped or loosened anything that the subscriber still has.
pub fn has_removals(entries: &Entries) -> bool {
    let is_loosened = |entry: &Entry| !entry.is_published() || entry.has_other_bound();
    entries.values().any(|entry| entry.is_successor || is_loosened(entry) && entry.obstacle.is_none())
}
