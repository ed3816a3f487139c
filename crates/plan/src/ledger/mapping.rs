//! The mapping, as it holds for the tables that the ledger tracks.

use std::sync::Arc;

use walrace_event::{Action, Code, Operations, Problem, Remedy, Table, TableId};
use walrace_transform::{Handler, Mapping, Projection};

use super::{Claim, Ledger, Phase};
use crate::mapped::{FeedId, MappedTable, Others};
use crate::settings::{Initial, OnMappingChange, Settings};
use crate::target::TargetName;

impl Ledger {
    pub fn map_table(&self, settings: &Settings, source: &Arc<Table>) -> Result<Vec<MappedTable>, Problem> {
        let refuse = |problem| Problem::of_table(source.id, Code::Rejected, problem);
        if let Some(defect) = &source.defect {
            return Err(refuse(format!("table {source}: {defect}")));
        }
        let mapping = &settings.mapping;
        let source = &self.with_former_ancestor(source, mapping);
        if !mapping.names(&source.schema, &source.name)
            && mapping.targets(source).contains(&(source.schema.clone(), source.name.clone()))
            && mapping.is_target(&source.schema, &source.name)
            && !mapping.matches_own_target(source)
        {
            return Err(refuse(format!(
                "table {source} is unlisted, and its name is another table's target; give it a [[table]] entry"
            )));
        }
        let projections = self
            .require_still_ruled(source, mapping)
            .and_then(|()| mapping.bind(source, &self.known_columns(source, mapping), &self.unruled(source, mapping)))
            .map_err(|error| refuse(format!("table {source}: {error}")))?;
        let relayed = !settings.capabilities.has_tables;
        if !settings.capabilities.runs_sql && projections.iter().any(needs_sql) {
            let who = if relayed { "a subscriber without tables" } else { "a subscriber without transactions" };
            let problem = format!("its mapping has statements or a `create` script, which {who} cannot run");
            return Err(refuse(format!("table {source}: {problem}")));
        }
        if !settings.capabilities.takes_storage && projections.iter().any(|it| it.output.facts.storage.is_some()) {
            return Err(refuse(format!("table {source}: its mapping has `storage`, which only ClickHouse takes")));
        }
        let mapped = |(index, mut projection): (usize, Projection)| {
            projection.has_target &= !relayed;
            let (name, on) = (TargetName::of(&projection.output), &projection.on);
            let [insert, update, delete, truncate] = on.all().map(|on| !matches!(on, Handler::Skip));
            let now = source.operations.and(Operations { insert, update, delete, truncate });
            let claim = self.claim(&name).filter(|_| projection.has_target);
            let merges_family = mapping.listed_ancestor(source).is_some() && name != TargetName::of(source)
                || claim.is_some_and(|claim| claim.merges_family);
            let is_merged = merges_family || mapping.shares_target(&name.schema, &name.name);
            let began_unknown = |claim: &Claim| claim.is_fed() && settings.initial == Initial::None;
            MappedTable {
                id: FeedId { table: source.id, entry: index },
                source: source.clone(),
                operations: claim.map_or(now, |claim| claim.operations.and(now)),
                shared: projection.has_target && is_merged,
                is_merged,
                is_outbox: self.is_outbox(settings, source),
                departed: self.departed_from(&name),
                others: match claim {
                    Some(claim) if claim.co_fed => Others::Subscription,
                    Some(claim) if claim.foreign_rows.unwrap_or_else(|| began_unknown(claim)) => Others::Unknown,
                    // It may be the very table whose rows are left out, and then has some that the publisher lacks as yet.
                    _ if !source.facts.left_out.is_empty() => Others::Unknown,
                    _ => Others::None,
                },
                outlives_truncates: !source.operations.truncate || claim.is_some_and(|claim| claim.truncate_skipped),
                projection: Arc::new(projection),
                relayed,
            }
        };
        Ok(projections.into_iter().enumerate().map(mapped).collect())
    }

    /// A table that the mapping cannot be bound to has no targets to lose rows.
    pub fn is_mirror(&self, settings: &Settings, table: TableId) -> bool {
        self.map_table(settings, &self.definition(table)).is_ok_and(|all| all.iter().all(MappedTable::is_mirror))
    }

    /// Records the mapping under which a table's rows are written from now on.
    pub fn adopt_mapping(&mut self, mapping: &Mapping, source: &Table) {
        if mapping.speaks_of(source) {
            self.remember_columns(source, mapping);
        }
        self.remember_masking(source, mapping);
        let fingerprint = self.fingerprint(source, mapping);
        self.update(source.id, |tracked| tracked.mapping = Some(fingerprint));
    }

    /// Brings the tables' phases in line with the mapping that this process has loaded.
    pub fn check_mapping(&mut self, settings: &Settings) -> Result<(), Problem> {
        let mut changed = Vec::new();
        for tracked in self.tables().cloned().collect::<Vec<_>>() {
            let (source, mapping) = (&tracked.definition, &settings.mapping);
            match (&tracked.phase, mapping.covers(source)) {
                (Phase::Unmapped, true) => self.set_phase(source.id, Phase::Pending),
                (Phase::Unmapped, false) | (Phase::Pending | Phase::Requested { .. } | Phase::Failed(_), true) => {}
                (_, false) => self.set_phase(source.id, Phase::Unmapped),
                _ if tracked.mapping.is_none() => self.adopt_mapping(mapping, source),
                _ if tracked.mapping == Some(self.fingerprint(source, mapping)) => {}
                (Phase::Loading { .. }, true) => self.set_phase(source.id, Phase::Pending),
                // Its entry may have a typo, or the table may have been renamed. A snapshot shows which.
                _ if !mapping.has_entry_for(source) && self.require_matches(mapping, []).is_err() => {
                    self.withdraw(settings, source, None, "the mapping has no entry for it any more")
                }
                (Phase::Loaded | Phase::Following, true) => match settings.on_mapping_change {
                    OnMappingChange::Stop => changed.push(source.to_string()),
                    OnMappingChange::Resync => {
                        tracing::warn!(table = %source, "copying it again: its mapping has changed");
                        self.order_resync(source.id, self.needs_every_change(settings, source.id), None)
                    }
                    OnMappingChange::Continue => {
                        self.accept_doubt(source.id, "its older rows were written under another mapping");
                        self.adopt_mapping(mapping, source)
                    }
                },
            }
        }
        if changed.is_empty() {
            return Ok(());
        }
        Err(Problem::new(Code::MappingChange, format!("its mapping has changed for {}", changed.join(", ")))
            .with_remedy(Remedy::new("copy them again", Action::resync(&settings.name, changed))))
    }

    /// Refuses an unlisted table that may hold rows which the mapping masks: one that has had that entry, or one with its
    /// columns that came after the first snapshot.
    pub fn refuse_lookalike(&self, mapping: &Mapping, table: &Table) -> Result<(), Problem> {
        let is_new = self.table(table.id).is_some_and(|tracked| !tracked.initial)
            && !self.claim(&TargetName::of(table)).is_some_and(Claim::is_fed);
        if is_new && mapping.has_rules() && !mapping.names(&table.schema, &table.name) {
            self.require_ruled_alike(table, mapping)?;
        }
        if mapping.has_entry_for(table) {
            return Ok(());
        }
        let renamed = self.former_name(table.id, mapping).map(|masked| format!("was once {masked}"));
        let alike = || is_new.then(|| self.lookalike(table, mapping))?.map(|it| format!("has the columns of {it}"));
        renamed.or_else(alike).map_or(Ok(()), |likeness| {
            Err(Problem::setup(
                format!("it {likeness}, which the mapping masks, and would be copied as it is"),
                "give it a [[table]] entry; one with only `source` copies it as it is",
            ))
        })
    }

    /// Whether a new snapshot cannot stand in for the table's changes, since its targets keep what the publisher does not.
    pub(crate) fn needs_every_change(&self, settings: &Settings, table: TableId) -> bool {
        let mapped = || self.map_table(settings, &self.definition(table));
        let keeps_more = |it: &MappedTable| !it.resync_deletes() || it.keeps_history();
        settings.capabilities.keeps_history || mapped().is_ok_and(|all| all.iter().any(keeps_more))
    }
}

fn needs_sql(Projection { on, has_target, create, .. }: &Projection) -> bool {
    let calls = on.all().iter().any(|on| matches!(on, Handler::Statements(_)));
    calls || create.is_some() || !has_target
}
