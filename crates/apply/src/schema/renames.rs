//! Following a published table's new name.

use std::sync::Arc;

use walrace_event::{Code, Lsn, Problem, Table, TableId, TableName};
use walrace_plan::TargetName;
use walrace_plan::diff::Alteration;
use walrace_plan::ledger::placeholder;
use walrace_schema::{Id, Kind, Scope};
use walrace_subscriber::Continuity;

use crate::replica::Replica;
use crate::{objects, sharing};

/// Makes the target of a table that the mapping does not list follow a rename, which it had by `lsn`. False if the new name
/// leads to another target, which it must then be copied into.
pub(crate) async fn follow_rename(
    replica: &mut Replica<'_>,
    old: &Table,
    new: &Table,
    lsn: Lsn,
) -> Result<bool, Problem> {
    let (from, to, mapping) = (TargetName::of(old), TargetName::of(new), &replica.settings.mapping);
    let is_listed = [&from, &to].map(|name| mapping.lists(&name.schema, &name.name));
    let is_movable = is_listed == [false, false] && replica.ledger.claim(&from).is_some();
    for id in replica.ledger.ids_where(|other| other.definition.id != new.id && TargetName::of(&other.definition) == to)
    {
        if from == to || !is_movable || !move_aside(replica, id, lsn).await? {
            // Its next snapshot will show whether it has been renamed or dropped.
            let name = format!("{} (renamed or dropped)", to.name);
            replica.ledger.add(placeholder(&TableName { id, schema: to.schema.clone(), name }));
            replica.ledger.put_objects(walrace_schema::note_abandoned(replica.ledger.objects(), id));
        }
        replica.bindings.forget(id);
    }
    if from == to || mapping.listed_ancestor(new).is_some() && mapping.targets(old) == mapping.targets(new) {
        return Ok(true);
    }
    let stop =
        |why: String| Err(Problem::of_table(new.id, Code::SchemaChange, format!("{from} was renamed to {to}, {why}")));
    if is_listed == [true, false] {
        // Under its new name it would be left out, or worse, copied with nothing masked.
        return stop("which the mapping does not list; change its `source`, and restart apply".to_owned());
    } else if !is_movable {
        return Ok(false);
    } else if replica.db.continuity(old, new) == Continuity::Moved {
        // The rows that stay there get no more changes.
        replica.ledger.update_claim(&from, |claim| claim.foreign_rows = Some(true));
        return Ok(false);
    }
    if let Some(tables) = replica.db.tables()
        && tables.exists(&from).await?
    {
        if tables.exists(&to).await? {
            replica.ledger.put_objects(walrace_schema::note_abandoned(replica.ledger.objects(), new.id));
            return Ok(false);
        } else if is_shared(replica, &from).await? {
            return stop(format!(
                "but another subscription feeds the subscriber's table too; rename it there once every source has the \
                 new name, or give {to} a `target` in a mapping"
            ));
        }
    }
    rename(replica, &from, new).await.map(|()| true)
}

/// Frees the name of a table that the publisher has renamed, until its own definition says to what. False if it may have
/// been dropped, or is not Walrace's to rename. Only a twin's is: elsewhere the user's views and grants go by the name.
async fn move_aside(replica: &mut Replica<'_>, id: TableId, lsn: Lsn) -> Result<bool, Problem> {
    let table = replica.ledger.definition(id);
    let is_unchanged = replica.mapped_tables(id).is_ok_and(|all| all.iter().all(|it| it.is_unchanged()));
    let name = TargetName::of(&table);
    if !is_unchanged
        || replica.settings.schema != Scope::All
        || replica.ledger.claim(&name).is_none()
        || replica.settings.objection_to_ddl().is_some()
        || objects::followed(replica).is_none()
    {
        return Ok(false);
    }
    objects::receive_next_reading(replica, lsn).await?;
    let now = replica.ledger.objects().get(&Id::of(Kind::Table, id)).filter(|entry| entry.is_published());
    let is_unlisted = now.is_some_and(|it| !replica.settings.mapping.lists(&it.object.schema, &it.object.name));
    if !is_unlisted || is_shared(replica, &name).await? {
        return Ok(false);
    }
    let aside = Arc::new(Table { name: format!("walrace_old_{id}"), ..Table::clone(&table) });
    rename(replica, &name, &aside).await?;
    replica.ledger.update(id, |tracked| tracked.definition = aside);
    Ok(true)
}

async fn is_shared(replica: &mut Replica<'_>, name: &TargetName) -> Result<bool, Problem> {
    Ok(!sharing::look(&mut *replica.db, &mut replica.ledger, name, true).await?.is_empty())
}

async fn rename(replica: &mut Replica<'_>, from: &TargetName, new: &Table) -> Result<(), Problem> {
    let to = TargetName::of(new);
    if let Some(tables) = replica.db.tables()
        && let Some(target) = tables.describe(from).await?
    {
        let objection = replica.settings.objection_to_ddl();
        super::alter(replica, new.id, &target, new, &[Alteration::RenameTable(to.clone())], objection).await?;
    }
    replica.ledger.put_objects(walrace_schema::note_renamed(replica.ledger.objects(), new.id, &to.schema, &to.name));
    if let Some(moved) = replica.ledger.release(from) {
        replica.ledger.update_claim(&to, |claim| *claim = moved);
    }
    Ok(())
}
