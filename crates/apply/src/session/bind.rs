//! Binding tables to their targets, and keeping the targets' columns in step with the mapped definitions.
//!
//! Each target's claim holds the layout that it was last aligned with. A definition in the log, a snapshot and a changed
//! mapping all come down to one difference: from that layout to the one wanted now.

use std::sync::Arc;

use walrace_event::{Table, TableId};

use super::Session;
use crate::error::Rejection;
use crate::evolve::{Alteration, Evolution, Licence, evolve, reuses_name};
use crate::feed::{Binding, Others, Outlet};
use crate::ledger::Phase;
use crate::subscriber::{Stamped, Target, TargetName};
use crate::{Error, OnSchemaChange, sharing};

/// Why a table is being aligned.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Occasion {
    /// The publisher's table changed.
    Definition,
    Snapshot,
    /// If anything differs, the mapping changed and the operator chose to leave the old rows as they are.
    Use,
}

impl Session<'_> {
    /// Binds a tracked table, or takes the binding from earlier.
    pub(super) async fn binding(&mut self, table: TableId) -> Result<Binding, Error> {
        if let Some(binding) = self.bindings.get(&table) {
            return Ok(binding.clone());
        }
        // Which of two rows with one key gives way depends on whether the old one may be another subscription's.
        if self.outlets(table)?.iter().any(|outlet| !outlet.operations.truncate) {
            self.look_for_others(table, false).await?;
        }
        self.align(table, Occasion::Use).await?;
        let source = self.definition(table);
        let bound = Binding::resolve(self.subscription, &mut *self.db, &self.ledger, &source).await;
        let binding = bound.map_err(|error| match error {
            Error::Unfit { .. } => Error::row(table, Rejection::Other, error.to_string()),
            other => other,
        })?;
        Ok(self.bindings.entry(table).or_insert(binding).clone())
    }

    pub(super) fn outlets(&self, table: TableId) -> Result<Vec<Outlet>, Error> {
        Outlet::all(self.subscription, &self.ledger, &self.definition(table))
    }

    /// A table that the mapping cannot be bound to has no targets to lose rows.
    pub(super) fn is_mirror(&self, table: TableId) -> bool {
        self.outlets(table).is_ok_and(|outlets| outlets.iter().all(Outlet::is_mirror))
    }

    /// Alters the table's targets as needed. Returns why their old rows may be wrong even so.
    pub(super) async fn align(&mut self, table: TableId, occasion: Occasion) -> Result<Option<String>, Error> {
        let mut doubt = None;
        for outlet in self.outlets(table)?.iter().filter(|outlet| outlet.projection.has_target) {
            doubt = self.align_outlet(outlet, occasion).await?.or(doubt);
        }
        Ok(doubt)
    }

    async fn align_outlet(&mut self, outlet: &Outlet, occasion: Occasion) -> Result<Option<String>, Error> {
        let (name, layout) = (outlet.target(), outlet.layout());
        let Some(claim) = self.ledger.claim(&name) else { return Ok(None) };
        let returning = claim.returning(&layout);
        let (Some(before), created) = (claim.layout(outlet).cloned(), claim.created && !outlet.shared) else {
            return Ok(None);
        };
        if before == layout {
            return Ok(None);
        }
        let in_table = |error: Error| error.in_table(outlet.id.table, format!("cannot alter {name}"));
        let Some(target) = self.db.describe(&name).await.map_err(in_table)? else { return Ok(None) };
        // A column that was kept when the publisher dropped it is no place for a new one of its name.
        let before = Table { columns: [before.columns.clone(), returning].concat(), ..Table::clone(&before) };
        let licence = Licence {
            created,
            mirror: outlet.is_mirror() && occasion != Occasion::Use,
            reloading: occasion == Occasion::Snapshot,
        };
        let Evolution { mut alterations, mut doubt } = evolve(&before, &layout, &target, licence);
        // The old rows need not satisfy a new key until they have been reconciled.
        let lacks_indexes = licence.reloading
            && alterations.extract_if(.., |change| matches!(change, Alteration::AddIndex(_))).count() > 0;
        // The partitions of one table change together. Any other sources have values of their own in these columns.
        let is_family = self.subscription.mapping.listed_ancestor(&outlet.source).is_some();
        let has_others = outlet.others == Others::Subscription || outlet.shared && !is_family;
        alterations.retain(|change| !(has_others && change.may_change_values()));
        let affects_others = has_others && alterations.iter().any(|change| change.takes_a_name(&layout));
        let objection =
            self.objection().or(affects_others.then_some("it has other sources too, which must all change first"));
        if reuses_name(&alterations) && (has_others || objection.is_some() && self.has_consent(outlet.id.table)) {
            alterations.clear();
            doubt = Some("a column took the name of another, which the subscriber's table cannot show".to_owned());
        }
        self.alter(outlet.id.table, &target, &layout, &alterations, objection).await?;
        if !outlet.projection.withheld.is_empty() {
            tracing::warn!(table = %outlet.source, "the mapping withholds the new columns {}", outlet.projection.withheld.join(", "));
        }
        self.ledger.update_claim(&name, |claim| {
            if !outlet.shared {
                claim.note_retired(&before, &layout, licence.mirror);
            }
            claim.set_layout(outlet, layout);
            claim.operations = claim.operations.and(outlet.operations);
            claim.lacks_indexes |= lacks_indexes;
        });
        Ok(doubt)
    }

    /// DDL that leaves a table with the same column names looks undone however often it is run, so the operator's
    /// `resume` has to stand for it.
    fn has_consent(&self, table: TableId) -> bool {
        self.ledger
            .table(table)
            .is_some_and(|tracked| tracked.consent >= self.redefined_at || tracked.phase != Phase::Following)
    }

    /// Why all DDL is left to the operator.
    fn objection(&self) -> Option<&'static str> {
        (self.subscription.on_schema_change == OnSchemaChange::Stop).then_some("on_schema_change is \"stop\"")
    }

    /// Runs DDL, or if there is an `objection` stops and prints it.
    pub(super) async fn alter(
        &mut self,
        table: TableId,
        target: &Target,
        layout: &Table,
        alterations: &[Alteration],
        objection: Option<&str>,
    ) -> Result<(), Error> {
        if alterations.is_empty() {
            return Ok(());
        }
        let (name, run, objection) = (&target.name, objection.is_none(), objection.unwrap_or_default());
        let statements = self.db.alter(target, layout, alterations, run).await;
        let statements = statements.map_err(|error| error.in_table(table, format!("cannot alter {name}")))?;
        match statements.len() {
            0 => {}
            // The text is not logged, since an added column's default is a value.
            count if run => {
                tracing::info!(table = %name, statements = count, "followed a schema change");
                // An engine may have made the table anew.
                self.ledger.set_stamp(&Stamped::Target(name.clone()), None);
            }
            _ => {
                let ddl: String = statements.iter().map(|statement| format!("\n    {statement};")).collect();
                let problem = format!(
                    "the publisher changed the schema of {name}, and {objection}; on the subscriber, run:{ddl}"
                );
                return Err(Error::row(table, Rejection::Schema, problem));
            }
        }
        Ok(())
    }

    /// Records the mapping under which a table's rows are written from now on.
    pub(super) fn adopt_mapping(&mut self, source: &Arc<Table>) {
        let mapping = &self.subscription.mapping;
        self.ledger.update(source.id, |tracked| tracked.mapping = Some(mapping.fingerprint(source)));
        if mapping.has_entry_for(source) {
            self.ledger.remember_columns(source, mapping);
        }
    }

    /// Brings the tables' phases in line with the mapping that this process has loaded.
    pub(super) fn check_mapping(&mut self) -> Result<(), Error> {
        let mut changed = Vec::new();
        for tracked in self.ledger.tables().cloned().collect::<Vec<_>>() {
            let (source, mapping) = (&tracked.definition, &self.subscription.mapping);
            match (&tracked.phase, mapping.covers(source)) {
                (Phase::Unmapped, true) => self.ledger.set_phase(source.id, Phase::Pending),
                (Phase::Unmapped, false) | (Phase::Pending | Phase::Requested { .. } | Phase::Failed { .. }, true) => {}
                (_, false) => self.ledger.set_phase(source.id, Phase::Unmapped),
                _ if tracked.mapping.is_none() => self.adopt_mapping(source),
                _ if tracked.mapping == Some(mapping.fingerprint(source)) => {}
                (Phase::Loading { .. }, true) => self.ledger.set_phase(source.id, Phase::Pending),
                // A slip of the pen may be what took its entry away, or it has been renamed. A snapshot will tell.
                _ if !mapping.has_entry_for(source) && self.require_matches().is_err() => {
                    self.withdraw(source, None, "the mapping has no entry for it any more")
                }
                (Phase::Loaded | Phase::Following, true) => changed.push(source.to_string()),
            }
        }
        if changed.is_empty() { Ok(()) } else { Err(Error::MappingChanged(changed)) }
    }

    /// Makes the target of a table that the mapping does not list follow a rename. False if another table has the new
    /// name, which it must then be copied into.
    pub(super) async fn follow_rename(&mut self, old: &Table, new: &Table) -> Result<bool, Error> {
        let (from, to) = (TargetName::of(old), TargetName::of(new));
        // The table that had this name has been renamed or dropped, which its next snapshot will show.
        for other in
            self.ledger.ids_where(|other| other.definition.id != new.id && TargetName::of(&other.definition) == to)
        {
            let name = format!("{} (renamed or dropped)", to.name);
            self.ledger.add(super::news::placeholder(&walrace_event::TableName {
                id: other,
                schema: to.schema.clone(),
                name,
            }));
            self.bindings.remove(&other);
        }
        let mapping = &self.subscription.mapping;
        let keeps_targets = mapping.listed_ancestor(new).is_some() && mapping.targets(old) == mapping.targets(new);
        if from == to || keeps_targets {
            return Ok(true);
        }
        // Under its new name it would be left out, or worse, copied with nothing masked.
        if mapping.lists(&from.schema, &from.name) && !mapping.lists(&to.schema, &to.name) {
            let problem = format!(
                "{from} was renamed to {to}, which the mapping does not list; change its `source`, and restart apply"
            );
            return Err(Error::row(new.id, Rejection::Schema, problem));
        }
        if mapping.lists(&from.schema, &from.name)
            || mapping.lists(&to.schema, &to.name)
            || self.ledger.claim(&from).is_none()
        {
            return Ok(false);
        }
        match (self.db.describe(&from).await?, self.db.exists(&to).await?) {
            (Some(_), true) => return Ok(false),
            (Some(_), false) if !sharing::look(&mut *self.db, &mut self.ledger, &from, true).await?.is_empty() => {
                let problem = format!(
                    "{from} was renamed to {to}, but another subscription feeds the subscriber's table too; rename it there \
                     once every source has the new name, or give {to} a `target` in a mapping"
                );
                return Err(Error::row(new.id, Rejection::Schema, problem));
            }
            (Some(target), false) => {
                self.alter(new.id, &target, new, &[Alteration::RenameTable(to.clone())], self.objection()).await?
            }
            (None, _) => {}
        }
        if let Some(moved) = self.ledger.release(&from) {
            self.ledger.update_claim(&to, |claim| *claim = moved);
        }
        Ok(true)
    }

    pub(super) fn definition(&self, id: TableId) -> Arc<Table> {
        self.ledger.table(id).expect("the table is tracked").definition.clone()
    }
}
