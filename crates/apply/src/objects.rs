//! Following the publisher's schema beyond the columns of published tables, on a subscriber that speaks its SQL.
//!
//! The log's updates only change the ledger, which says what the subscriber should have. Passes then make it so. What rows
//! need is done in their transaction, before them. Everything else follows between batches, by [`SchemaSync`].

mod comparison;
pub(crate) mod generated;
mod sequences;
mod sync;

use walrace_event::{Body, Code, Column, IndexKind, Lsn, Problem, Table, TableId};
use walrace_plan::diff::Alteration;
use walrace_plan::ledger::{Ledger, Stamped};
use walrace_plan::{MappedTable, TargetName};
use walrace_schema::{Goal, Id, Kind, Object, Pass, Refused, SchemaUpdate, Standing, Step};
use walrace_subscriber::{Schemas, Subscriber};

pub use self::comparison::SchemaDifferences;
pub(crate) use self::sync::SchemaSync;
use crate::read_ahead::ReadAhead;
use crate::replica::Replica;

pub(crate) fn schemas(db: &mut dyn Subscriber) -> Option<&mut dyn Schemas> {
    db.tables()?.schemas()
}

/// As `schemas`, but `None` until the log has told of the schema.
pub(crate) fn followed<'a>(replica: &'a mut Replica<'_>) -> Option<&'a mut dyn Schemas> {
    schemas(&mut *replica.db).filter(|_| !replica.ledger.objects().is_empty())
}

/// Takes in the JSON of an update.
pub(crate) fn receive(replica: &mut Replica<'_>, json: &[u8]) -> Result<(), Problem> {
    if schemas(&mut *replica.db).is_some() {
        let unreadable =
            || Problem::new(Code::BrokenLog, "the log's record of the schema is damaged, or from a later Walrace");
        let update = SchemaUpdate::from_json(json).ok_or_else(unreadable)?;
        let digests = |ledger: &Ledger| {
            let functions = update.objects.iter().filter(|object| object.digest.is_some());
            functions.map(|it| ledger.objects().get(&it.id).and_then(|known| known.object.digest)).collect::<Vec<_>>()
        };
        let before = digests(&replica.ledger);
        replica.ledger.receive_schema(&update, replica.settings.schema);
        if before.into_iter().zip(digests(&replica.ledger)).any(|(old, new)| old.is_some() && old != new) {
            generated::doubt_all(replica)?;
        }
    }
    Ok(())
}

/// Takes in a snapshot's update, and notes what the subscriber has before any table is loaded.
pub(crate) async fn receive_with_snapshot(replica: &mut Replica<'_>, json: &[u8]) -> Result<(), Problem> {
    receive(replica, json)?;
    run(replica, Goal::Look).await.map(drop)
}

/// Takes in the updates up to the first reading that saw the transaction at `lsn`, ahead of their place in the log.
pub(crate) async fn receive_next_reading(replica: &mut Replica<'_>, lsn: Lsn) -> Result<(), Problem> {
    let has_it = |ledger: &Ledger| ledger.progress.schema.as_ref().is_none_or(|known| known.read_at >= lsn);
    // A snapshot comes with its own reading, or waits for the main cursor to pass one.
    let position = replica.ledger.progress.position.filter(|_| replica.ledger.progress.lsn < lsn);
    let Some(position) = position.filter(|_| !has_it(&replica.ledger)) else { return Ok(()) };
    let mut ahead = ReadAhead::open(replica.cx, position);
    while !has_it(&replica.ledger) {
        match ahead.next().await.map(|entry| entry.event.body) {
            Some(Body::Fact { name, json }) if name == SchemaUpdate::FACT => receive(replica, &json)?,
            Some(_) => {}
            None if ahead.is_complete => break,
            None => return Err(Problem::unavailable("a schema change waits for capture to read the catalog")),
        }
    }
    Ok(())
}

/// Makes what the columns of a table's definition need. `lsn` is that definition's place in the log, if it has one.
pub(crate) async fn provide_for(replica: &mut Replica<'_>, table: &Table, lsn: Option<Lsn>) -> Result<(), Problem> {
    let is_newer = |lsn: &Lsn| replica.ledger.progress.schema.as_ref().is_some_and(|known| known.read_at < *lsn);
    if let Some(lsn) = lsn.filter(is_newer) {
        replica.ledger.put_objects(walrace_schema::receive_types(replica.ledger.objects(), &table.types, lsn.0));
    }
    if is_plain(replica, table) {
        return Ok(());
    }
    run(replica, Goal::Prerequisites { table: table.id, create: false }).await.map(drop)
}

/// Before a table's copy, moves aside a dropped table of its name that is partitioned otherwise.
pub(crate) async fn vacate(replica: &mut Replica<'_>, table: &Table) -> Result<(), Problem> {
    let mut tables = replica.ledger.objects().range(Id::of(Kind::Table, 0)..Id::of(Kind::Column, 0));
    let has_name = |it: &Object| (&it.schema, &it.name) == (&table.schema, &table.name);
    if tables.any(|(_, it)| !it.is_published() && has_name(it.base())) {
        run(replica, Goal::Vacate { table: table.id }).await?;
    }
    Ok(())
}

/// Creates a table that is more than plain columns. False if that is left to its definition.
pub(crate) async fn create(replica: &mut Replica<'_>, table: &Table) -> Result<bool, Problem> {
    replica.ledger.put_objects(walrace_schema::note_created(
        replica.ledger.objects(),
        table.id,
        &table.schema,
        &table.name,
    ));
    if is_plain(replica, table) && walrace_schema::has_usual_names(replica.ledger.objects(), table.id, &table.name) {
        return Ok(false);
    }
    let create = replica.ledger.objects_describe(table);
    run(replica, Goal::Prerequisites { table: table.id, create }).await?;
    let Some(target) = replica.tables()?.describe(&TargetName::of(table)).await? else { return Ok(false) };
    // Only users' types have a dot in their names. The subscriber may have renamed those ahead of the definition, so
    // they are not compared.
    let inherits = table.facts.ancestors.iter().any(|ancestor| ancestor.columns.is_some());
    let is_other = |types: [&String; 2]| inherits && types[0] != types[1] && !types.iter().all(|it| it.contains('.'));
    let is_lacking =
        |ours: &&Column| target.column(&ours.name).is_none_or(|its| is_other([&its.type_name, &ours.type_name]));
    if let Some(column) = table.carried().find(is_lacking) {
        return Err(Problem::outdated_snapshot(table.id, format!("its parent is behind with column {}", column.name)));
    }
    // Before version 18, an heir can drop a NOT NULL that it inherits.
    let may_differ = inherits && followed(replica).is_some_and(|db| db.version() < 18);
    let is_stricter =
        |ours: &&Column| may_differ && !ours.not_null && target.column(&ours.name).is_some_and(|it| it.not_null);
    let loosened: Vec<_> =
        table.carried().filter(is_stricter).map(|it| Alteration::AllowNull(it.name.clone())).collect();
    if !loosened.is_empty() {
        replica.tables()?.alter(&target, table, &loosened, true).await?;
    }
    Ok(true)
}

/// Builds a new table's indexes. An index whose name is taken is left to a pass, which frees the name. If rows are
/// found by that index, it is built under a temporary name meanwhile.
pub(crate) async fn create_indexes(
    replica: &mut Replica<'_>,
    mapped: &MappedTable,
    layout: &Table,
) -> Result<(), Problem> {
    let mut layout = layout.clone();
    if follows_indexes(replica, mapped) {
        let is_key = |name: &String| layout.columns.iter().any(|column| column.key && column.name == *name);
        let mut built = Vec::new();
        for (at, mut index) in std::mem::take(&mut layout.indexes).into_iter().enumerate() {
            let finds_rows =
                index.kind == IndexKind::Primary || index.kind == IndexKind::Unique && index.columns.iter().all(is_key);
            let name = TargetName { schema: layout.schema.clone(), name: index.name.clone() };
            match replica.tables()?.exists(&name).await? {
                true if finds_rows => index.name = format!("walrace_new_{}_{at}", layout.id),
                true => continue,
                false => {}
            }
            built.push((if index.constraint { Kind::Key } else { Kind::Index }, name.name, index.name.clone()));
            layout.indexes.push(index);
        }
        replica.ledger.put_objects(walrace_schema::note_built(replica.ledger.objects(), layout.id, built));
    }
    replica.tables()?.create_indexes(&layout).await
}

/// Notes that the table has got these plain indexes, under their own names.
pub(crate) fn note_indexes(replica: &mut Replica<'_>, mapped: &MappedTable, layout: &Table) {
    if follows_indexes(replica, mapped) {
        let built = layout.indexes.iter().map(|index| (Kind::Index, index.name.clone(), index.name.clone()));
        replica.ledger.put_objects(walrace_schema::note_built(replica.ledger.objects(), layout.id, built));
    }
}

fn follows_indexes(replica: &mut Replica<'_>, mapped: &MappedTable) -> bool {
    mapped.is_unchanged() && mapped.should_be_equal() && followed(replica).is_some()
}

/// Drops the constraints of a table that the publisher no longer has. Returns whether it changed anything.
pub(crate) async fn admit(replica: &mut Replica<'_>, table: TableId, refused: Refused) -> Result<bool, Problem> {
    if refused == Refused::Nothing && !walrace_schema::has_removals(replica.ledger.objects()) {
        return Ok(false);
    }
    run(replica, Goal::Admit { table, refused }).await
}

/// Has a pass give back the `NOT NULL` that these alterations took from a table's family, wherever the publisher has it.
pub(crate) fn note_loosened(replica: &mut Replica<'_>, table: TableId, alterations: &[Alteration]) {
    let loosens = |it: &&Alteration| matches!(it, Alteration::AllowNull(_) | Alteration::Retype { discard: true, .. });
    for column in alterations.iter().filter(loosens).filter_map(Alteration::column) {
        replica.ledger.put_objects(walrace_schema::note_null(replica.ledger.objects(), table, column));
    }
}

/// Learns which of the objects that name a table are Walrace's, while their text still shows it.
pub(crate) async fn look_before_altering(
    replica: &mut Replica<'_>,
    table: TableId,
    name: &TargetName,
) -> Result<(), Problem> {
    let Some(version) = followed(replica).map(|db| db.version()) else { return Ok(()) };
    let mut rules = replica.ledger.rules(replica.settings);
    rules.published.entry(table).and_modify(|it| (it.schema, it.name) = (name.schema.clone(), name.name.clone()));
    let mut pass = Pass::of(replica.ledger.objects(), &rules, Goal::Alter { table }, version);
    if let Some(db) = followed(replica) {
        pass.look(&db.read(Some(&pass.relations())).await?);
    }
    replica.ledger.put_objects(pass.take_changes());
    Ok(())
}

/// Whether the table needs nothing but what the subscriber is known to have. Most do, and then no pass is worked out.
fn is_plain(replica: &Replica<'_>, table: &Table) -> bool {
    let objects = replica.ledger.objects();
    let is_there = |id: &Id| {
        matches!(id.kind, Kind::Enum | Kind::Extension | Kind::Collation)
            && objects.get(id).is_some_and(|entry| entry.standing == Standing::InStep)
    };
    let mut types = table.types.iter().filter_map(|of| walrace_schema::type_id(objects, of));
    let mut columns = walrace_schema::columns_of(objects, table.id);
    objects.get(&Id::of(Kind::Table, table.id)).is_none_or(|entry| entry.object.details.is_empty())
        && table.facts.ancestors.iter().all(|ancestor| ancestor.columns.is_none())
        && types.all(|id| is_there(&id))
        && columns.all(|column| column.detail("generated").is_none() && column.needs.iter().all(is_there))
}

/// Runs a pass within the open transaction. Returns whether it changed anything.
async fn run(replica: &mut Replica<'_>, goal: Goal) -> Result<bool, Problem> {
    let Some(version) = followed(replica).map(|db| db.version()) else { return Ok(false) };
    let rules = replica.ledger.rules(replica.settings);
    let Some(mut pass) = Pass::new(replica.ledger.objects(), &rules, goal, version) else { return Ok(false) };
    let mut has_changed = false;
    loop {
        let steps = plan(replica, &mut pass).await?;
        if steps.is_empty() {
            break;
        }
        for step in steps {
            has_changed |= take(replica, &mut pass, step).await?;
        }
    }
    replica.ledger.put_objects(pass.take_changes());
    // The pass may have created other published tables, as a parent or a row type of the table that it was for.
    for id in pass.created_tables() {
        for mapped in replica.mapped_tables(id)?.iter().filter(|mapped| mapped.is_unchanged()) {
            let is_described = replica.ledger.objects_describe(&mapped.source);
            replica.ledger.release(&mapped.target());
            replica.ledger.update_claim(&mapped.target(), |claim| {
                (claim.created, claim.lacks_indexes, claim.foreign_rows) = (true, true, Some(false));
                is_described.then(|| claim.set_layout(mapped, mapped.layout()));
            });
        }
    }
    Ok(has_changed)
}

async fn plan(replica: &mut Replica<'_>, pass: &mut Pass<'_>) -> Result<Vec<Step>, Problem> {
    let Some(db) = followed(replica) else { return Ok(Vec::new()) };
    Ok(pass.plan(&db.read(Some(&pass.relations())).await?))
}

/// Runs a step, and returns whether it succeeded. A lasting failure is listed as not copied, and stops nothing.
async fn take(replica: &mut Replica<'_>, pass: &mut Pass<'_>, step: Step) -> Result<bool, Problem> {
    let Some(db) = followed(replica) else { return Ok(false) };
    let failure = match db.run_together(&step.statements).await {
        Err(problem) if problem.is_transient() => {
            return Err(problem.context(format_args!("cannot alter {}", step.label)));
        }
        ran => ran.err().map(|problem| problem.cause.clone()),
    };
    // The statements are not logged, since a default or a bound is a value.
    match &failure {
        None => tracing::debug!(object = step.label, "followed a schema change"),
        Some(failure) => tracing::debug!(object = step.label, "cannot follow a schema change: {failure}"),
    }
    if failure.is_none() {
        replica.bindings.clear();
        if pass.replaces_immutable_function(&step) {
            generated::doubt_all(replica)?;
        }
        if let Some((root, schema, name)) = pass.detached_from_root(&step) {
            replica.ledger.claim_part(root, &TargetName { schema, name });
        }
        if let Some(names) = pass.renamed_table(&step) {
            let [from, to] = names.map(|(schema, name)| TargetName { schema, name });
            replica.ledger.move_claim(&from, &to);
        }
        // A root's stamp covers its partitions, so this change would otherwise pass for a restore.
        for table in pass.roots_of(&step) {
            let name = TargetName::of(&replica.ledger.definition(table));
            replica.ledger.set_stamp(&Stamped::Target(name), None);
        }
    }
    let succeeded = failure.is_none();
    pass.report(step, failure);
    Ok(succeeded)
}
