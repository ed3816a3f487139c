//! Altering a target's columns on a subscriber where other objects depend on them, or other tables share them.

use std::collections::HashSet;

use walrace_event::{Code, Problem, Table, TableId};
use walrace_plan::diff::Alteration;
use walrace_plan::ledger::{Claim, Ledger, Phase, is_placeholder};
use walrace_plan::{MappedTable, Target, TargetName, family};
use walrace_schema::{Catalog, ColumnChange, Goal, Id, Object, Pass, Schema, Way};

use super::Occasion;
use crate::objects::{self, schemas};
use crate::replica::Replica;

const PARTED: &str = "a table left its parent while their columns changed";

/// Signs that a table has left its family on the publisher, while the subscriber still altered them all together.
pub(super) struct Parting {
    /// A relative's definition has altered the table, and yet its own rows still come with the old columns.
    pub(super) is_astray: bool,
    /// A column that the table got through a relative, and that its own definition lacks.
    pub(super) unknown: Option<String>,
    pub(super) alters_columns: bool,
    /// Why its old rows are wrong, although its columns may be right.
    pub(super) contradiction: Option<String>,
}

impl Parting {
    /// Has the affected relatives copied again. Returns why the table's own old rows may be wrong.
    pub(super) fn doubt(self, replica: &mut Replica<'_>, mapped: &MappedTable, before: &Table) -> Option<String> {
        if self.is_astray && (self.alters_columns || self.contradiction.is_some()) {
            replica.ledger.withdraw(replica.settings, &mapped.source, None, PARTED);
            withdraw_family(replica, before, PARTED);
            None
        } else if objects::followed(replica).is_some() && family::has_left(before, &mapped.layout()) {
            let is_kin_ahead = any_kin(&replica.ledger, before, Claim::is_ahead_of);
            if is_kin_ahead {
                withdraw_family(replica, before, PARTED);
            }
            (self.alters_columns || is_kin_ahead).then(|| PARTED.to_owned()).or(self.contradiction)
        } else if let Some(column) = self.unknown {
            let reason = match before.facts.ancestors.is_empty() {
                true => format!("column {column} was renamed or dropped before capture could look"),
                false => format!("column {column} was added through its parent, and then renamed or dropped"),
            };
            withdraw_family(replica, &mapped.source, &reason);
            Some(reason)
        } else {
            self.contradiction
        }
    }
}

/// Has the tables copied again that relatives have altered, and that the publisher has not. Call it after each batch of the
/// main cursor. A tracer follows a reading of every table, so no definition from before it is yet to come. Returns false if
/// the batch's tracers prove nothing, as such an alteration may have come after them.
pub(crate) async fn confirm_relatives(replica: &mut Replica<'_>, has_tracer: bool) -> Result<bool, Problem> {
    let is_recent = std::mem::take(&mut replica.has_altered_relatives);
    let unconfirmed = if has_tracer { family::unconfirmed(&replica.ledger) } else { Vec::new() };
    if unconfirmed.is_empty() {
        return Ok(true);
    } else if is_recent {
        replica.cx.send_tracer();
        return Ok(false);
    }
    for id in unconfirmed {
        let reason = "its columns were altered with its relatives' on the subscriber, but not on the publisher";
        replica.ledger.withdraw(replica.settings, &replica.ledger.definition(id), None, reason);
    }
    replica.save().await.map(|()| true)
}

/// Runs the alterations one at a time, each through the table that it belongs to. Returns the number of statements.
pub(super) async fn alter(
    replica: &mut Replica<'_>,
    mapped: &MappedTable,
    layout: &Table,
    alterations: &[Alteration],
    occasion: Occasion,
) -> Result<usize, Problem> {
    // A table that has left the family by now must keep its columns, and only a reading shows that it has.
    if let Occasion::Definition(lsn) = occasion
        && alterations.iter().any(|it| it.column().is_some())
        && walrace_schema::has_relatives(replica.ledger.objects(), mapped.id.table)
        && !replica.ledger.objects_describe(&mapped.source)
    {
        objects::receive_next_reading(replica, lsn).await?;
    }
    let (name, rules) = (mapped.target(), replica.ledger.rules(replica.settings));
    let (version, goal) =
        (schemas(&mut *replica.db).map_or(0, |db| db.version()), Goal::Alter { table: mapped.id.table });
    let mut pass = Pass::of(replica.ledger.objects(), &rules, goal, version);
    let relations = [pass.relations(), vec![(name.schema.clone(), name.name.clone())]].concat();
    let (mut count, mut present) = (0, detach_leavers(replica, &mut pass, &relations, mapped).await?);
    let mut through_parents = Vec::new();
    for alteration in alterations {
        let Some(db) = schemas(&mut *replica.db) else { break };
        let schema = match present.take() {
            Some(schema) => schema,
            None => db.read(Some(&relations)).await?,
        };
        pass.look(&schema);
        let catalog = Catalog::new(&schema);
        let Some(own) = catalog.table(&name.schema, &name.name) else { break };
        let holder = family::holder(&replica.ledger, &catalog, own, layout, alteration);
        let members =
            catalog.family(holder.id).into_iter().filter(|it| it.id != own.id && alteration.column().is_some());
        let members: Vec<_> = members.map(name_of).collect();
        bring_along(replica, &members, alteration, occasion)?;

        let column = alteration.column().unwrap_or_default();
        // A column that is dropped through a parent stays in an heir that has declared it too.
        let is_merged = matches!(alteration, Alteration::AddColumn(_)) && catalog.column(own.id, column).is_some();
        if is_merged && occasion != Occasion::Snapshot {
            let reason = format!("its column {column} was replaced by one of its parent's");
            replica.ledger.withdraw(replica.settings, &mapped.source, None, &reason);
        }
        let way = match alteration {
            Alteration::DropColumn(_) => pass.clear_way(&schema, holder.id, column, ColumnChange::Drop),
            Alteration::Retype { from, .. }
                if catalog.column(own.id, column).is_some_and(|it| it.sql.starts_with(&from.type_name)) =>
            {
                let change = if alteration.may_change_values() { ColumnChange::Convert } else { ColumnChange::Widen };
                pass.clear_way(&schema, holder.id, column, change)
            }
            _ => Ok(Way::default()),
        };
        let mut way = way.map_err(|obstacle| {
            let problem =
                Problem::setup(format!("cannot alter column {column} of {name}: {obstacle}"), "drop or change that");
            problem.for_table(mapped.id.table)
        })?;
        let parent = family::ancestor(&replica.ledger, layout, holder).map(|it| it.id);
        through_parents.extend(parent.filter(|id| replica.ledger.table(*id).is_none()).map(|id| (id, alteration)));
        let others: Vec<_> = match alteration {
            Alteration::Retype { discard: true, .. } => {
                pass.not_mirrored(&catalog, holder.id).filter(|it| it.id != own.id).map(name_of).collect()
            }
            _ => Vec::new(),
        };
        run(replica, &way.before).await?;
        let Some(target) = replica.tables()?.describe(&name_of(holder)).await? else { break };
        let ran = match alter_sparing(replica, &target, layout, alteration, &others).await {
            Err(refusal) if !refusal.is_transient() && matches!(alteration, Alteration::Retype { .. }) => {
                let further = clear_further(replica, &mut pass, &relations, holder.id, column, refusal).await?;
                way.after.splice(..0, further.after);
                alter_sparing(replica, &target, layout, alteration, &others).await?
            }
            ran => ran?,
        };
        run(replica, &way.after).await.map_err(|problem| problem.context("a view on it cannot be made again"))?;
        count += ran + way.before.len();
        let is_same = matches!(alteration, Alteration::AddColumn(_) | Alteration::AllowNull(_)) && members.is_empty();
        present = (ran + way.before.len() == 0 || is_same).then_some(schema);
    }
    replica.ledger.put_objects(pass.take_changes());
    through_parents
        .into_iter()
        .for_each(|(parent, alteration)| note_in_parent(&mut replica.ledger, parent, alteration));
    Ok(count)
}

fn name_of(table: &Object) -> TargetName {
    TargetName { schema: table.schema.clone(), name: table.name.clone() }
}

/// Drops whatever else of the publisher's may not suit the column's new type. Fails with the `refusal` if there is nothing.
async fn clear_further(
    replica: &mut Replica<'_>,
    pass: &mut Pass<'_>,
    relations: &[(String, String)],
    table: Id,
    column: &str,
    refusal: Problem,
) -> Result<Way, Problem> {
    let Some(db) = schemas(&mut *replica.db) else { return Err(refusal) };
    match pass.clear_way(&db.read(Some(relations)).await?, table, column, ColumnChange::Refused) {
        Ok(way) if !way.before.is_empty() => run(replica, &way.before).await.map(|()| way),
        _ => Err(refusal),
    }
}

/// Runs one alteration. It empties no column if that would reach rows in the `others`, which no snapshot brings back.
async fn alter_sparing(
    replica: &mut Replica<'_>,
    target: &Target,
    layout: &Table,
    alteration: &Alteration,
    others: &[TargetName],
) -> Result<usize, Problem> {
    let db = replica.tables()?;
    if let Alteration::Retype { from, to, discard: true } = alteration {
        for other in others {
            if db.has_rows(&Target { name: other.clone(), ..Target::default() }).await? {
                let keeping = [Alteration::Retype { from: from.clone(), to: to.clone(), discard: false }];
                let cause = format!(
                    "column {} must be emptied to take its new type, and the subscriber's {other} would lose its values too",
                    to.name
                );
                return match db.alter(target, layout, &keeping, true).await {
                    Err(problem) if problem.code == Code::InUse => Err(Problem::setup(
                        cause,
                        "take that table from its parent, with NO INHERIT or DETACH PARTITION",
                    )),
                    ran => Ok(ran?.len()),
                };
            }
        }
    }
    Ok(db.alter(target, layout, std::slice::from_ref(alteration), true).await?.len())
}

/// A parent that is not published has no definitions, so a pass must finish whatever this began.
fn note_in_parent(ledger: &mut Ledger, parent: TableId, alteration: &Alteration) {
    let (from, name) = match alteration {
        Alteration::AddColumn(column) => (None, &column.name),
        Alteration::RenameColumn { from, to } => (Some(&**from), to),
        _ => return,
    };
    ledger.put_objects(walrace_schema::note_column(ledger.objects(), parent, from, name));
}

/// Detaches the members of the table's family that are known to have left it, so that no alteration passes between them
/// and the rest. Returns the subscriber's schema as read here, if nothing was detached.
async fn detach_leavers(
    replica: &mut Replica<'_>,
    pass: &mut Pass<'_>,
    relations: &[(String, String)],
    mapped: &MappedTable,
) -> Result<Option<Schema>, Problem> {
    let Some(db) = schemas(&mut *replica.db) else { return Ok(None) };
    let schema = db.read(Some(relations)).await?;
    pass.look(&schema);
    let (catalog, name) = (Catalog::new(&schema), mapped.target());
    let ancestors = catalog.table(&name.schema, &name.name).map(|own| catalog.ancestors(own.id)).unwrap_or_default();
    let family: HashSet<_> = ancestors.iter().flat_map(|it| catalog.family(it.id)).map(|it| it.id).collect();
    if family.len() < 2 {
        return Ok(Some(schema));
    }
    let mut links = pass.undone_links(&catalog);
    // A placeholder does not know the table's ancestors.
    for table in replica.ledger.tables().map(|tracked| &tracked.definition).filter(|it| !is_placeholder(it)) {
        let member = catalog.table(&table.schema, &table.name).filter(|it| family.contains(&it.id));
        let is_ancestor = |it: &Object| family::ancestor(&replica.ledger, table, it).is_some();
        links.extend(member.into_iter().flat_map(|member| catalog.former_links(member.id, is_ancestor)));
    }
    let statements = if links.is_empty() { Vec::new() } else { pass.detach(&schema, &links) };
    run(replica, &statements).await?;
    Ok(statements.is_empty().then_some(schema))
}

async fn run(replica: &mut Replica<'_>, statements: &[String]) -> Result<(), Problem> {
    match schemas(&mut *replica.db).filter(|_| !statements.is_empty()) {
        Some(db) => db.run_together(statements).await,
        None => Ok(()),
    }
}

/// Notes an alteration in the layouts of the other tables that it reaches.
fn bring_along(
    replica: &mut Replica<'_>,
    members: &[TargetName],
    alteration: &Alteration,
    occasion: Occasion,
) -> Result<(), Problem> {
    let takes_a_name = matches!(alteration, Alteration::DropColumn(_) | Alteration::RenameColumn { .. });
    for id in replica.ledger.ids_where(|tracked| members.contains(&TargetName::of(&tracked.definition))) {
        for mapped in replica.mapped_tables(id).iter().flatten().filter(|it| members.contains(&it.target())) {
            let (name, ledger) = (mapped.target(), &mut replica.ledger);
            if ledger.claim(&name).and_then(|claim| claim.layout(mapped)).is_none() {
                continue;
            }
            let is_following = ledger.is_in(id, |phase| matches!(phase, Phase::Following));
            if takes_a_name && is_following && occasion == Occasion::Snapshot {
                let cause = format!("it shares its columns with {name}, which has them as of another time");
                return Err(Problem::outdated_snapshot(id, cause));
            } else if takes_a_name
                && !is_following
                && ledger.is_in(id, Phase::has_snapshot)
                && needs(&mapped.layout(), alteration)
            {
                ledger.withdraw(replica.settings, &mapped.source, None, "its columns have changed with its parent's");
            } else if matches!(alteration, Alteration::DropColumn(_)) && !mapped.should_be_equal() {
                let cause = format!("a column is to be dropped through its parent, and {name} would lose it too");
                return Err(Problem::new(Code::Setup, cause));
            }
            ledger.update_claim(&name, |claim| claim.bring_along(mapped, alteration));
            replica.has_altered_relatives = true;
            replica.bindings.forget(id);
        }
    }
    Ok(())
}

/// The other tables with a snapshot that share an ancestor with this one, or are one.
fn kin(ledger: &Ledger, table: &Table) -> Vec<TableId> {
    let lineage = |table: &Table| Vec::from_iter(table.facts.ancestors.iter().map(|it| it.id).chain([table.id]));
    let own = lineage(table);
    let is_kin = |other: &Table| other.id != table.id && lineage(other).iter().any(|id| own.contains(id));
    ledger.ids_where(|tracked| tracked.phase.has_snapshot() && is_kin(&tracked.definition))
}

/// Has the other mirrors of the table's family copied again.
fn withdraw_family(replica: &mut Replica<'_>, table: &Table, reason: &str) {
    for id in kin(&replica.ledger, table) {
        replica.ledger.withdraw(replica.settings, &replica.ledger.definition(id), None, reason);
    }
}

/// Whether another table of its family has a layout, so that its definitions alter the family.
pub(super) fn has_aligned_kin(ledger: &Ledger, table: &Table) -> bool {
    any_kin(ledger, table, Claim::was_fed_by)
}

fn any_kin(ledger: &Ledger, table: &Table, holds: impl Fn(&Claim, &Table) -> bool) -> bool {
    let mut others = kin(ledger, table).into_iter().map(|id| ledger.definition(id));
    others.any(|other| ledger.claim(&TargetName::of(&other)).is_some_and(|claim| holds(claim, &other)))
}

fn needs(layout: &Table, alteration: &Alteration) -> bool {
    layout.columns.iter().any(|column| Some(&*column.name) == alteration.column())
}
