//! The start and the end of one table's load.
//!
//! An empty target is loaded directly. One that has rows is loaded into a side table, and reconciled with it in one
//! transaction, so that readers see the old rows or the new and never an empty table.

use walrace_event::{Op, Operations, TableId};
use walrace_transform::Handler;

use super::Session;
use super::bind::Occasion;
use crate::feed::{Feed, Others, Outlet};
use crate::ledger::{LoadInto, Phase};
use crate::subscriber::Place;
use crate::{Error, Initial, sharing};

impl Session<'_> {
    /// Decides, for each feed, what to do about the rows that its target has. Nothing has been written to it yet.
    pub(super) async fn prepare_targets(&mut self, table: TableId) -> Result<Vec<LoadInto>, Error> {
        let outlets = self.outlets(table)?;
        for outlet in outlets.iter().filter(|outlet| outlet.projection.has_target) {
            let others = sharing::look(&mut *self.db, &mut self.ledger, &outlet.target(), true).await?;
            sharing::refuse_doubling(&mut *self.db, &self.ledger, outlet, &others).await?;
            self.create_target(outlet).await?;
        }
        self.bindings.remove(&table);
        self.align(table, Occasion::Snapshot).await?;
        let outlets = self.outlets(table)?;
        let mut places = Vec::new();
        for (outlet, feed) in outlets.iter().zip(self.binding(table).await?.feeds) {
            let into = self.choose_place(outlet, &feed).await?;
            let has_rows = outlet.projection.has_target && self.db.has_rows(&feed.target).await?;
            let source = self.ledger.progress.log.as_ref().map(|log| log.source.clone());
            let takes_entry = self.subscription.mapping.listed_ancestor(&outlet.source).is_some();
            self.ledger.update_claim(&outlet.target(), |claim| {
                let is_unknown = has_rows && (!claim.is_fed() || outlet.others == Others::Unknown);
                claim.foreign_rows = Some(is_unknown || outlet.shared || claim.co_fed);
                claim.merges_family |= takes_entry && outlet.shared;
                (claim.half_loaded, claim.source) = (into == LoadInto::Target, source);
                claim.set_layout(outlet, outlet.layout());
            });
            places.push(into);
        }
        Ok(places)
    }

    /// Whether rows that were loaded cannot be taken back, so that the whole table must be in Kafka before the first.
    pub(super) fn loads_for_good(&self, table: TableId) -> bool {
        self.outlets(table).is_ok_and(|outlets| outlets.iter().any(cannot_undo_load))
    }

    async fn create_target(&mut self, outlet: &Outlet) -> Result<(), Error> {
        let name = outlet.target();
        if self.db.exists(&name).await? {
            let is_forgotten =
                self.ledger.claim(&name).is_none_or(|claim| !claim.created && claim.layout(outlet).is_none());
            if is_forgotten && self.db.describe(&name).await?.is_some_and(|target| target.created_by_walrace) {
                self.ledger.update_claim(&name, |claim| (claim.created, claim.lacks_indexes) = (true, true));
            }
            return Ok(());
        }
        let co_fed = self.ledger.release(&name).is_some_and(|claim| claim.co_fed);
        if co_fed {
            self.ledger.update_claim(&name, |claim| claim.co_fed = true);
        }
        if let Some(script) = &outlet.projection.create {
            self.db.run_script(script).await?;
            return match self.db.exists(&name).await? {
                true => Ok(()),
                false => Err(Error::unfit(
                    format!("the mapping's script did not create {name}"),
                    "make `create` and `target` name the same table",
                )),
            };
        }
        let layout = Outlet::all(self.subscription, &self.ledger, &outlet.source)?[outlet.id.entry].layout();
        self.db.create(&layout).await?;
        // Statements and other feeds may count on the keys.
        if cannot_undo_load(outlet) {
            self.db.create_indexes(&layout).await?;
        }
        self.ledger
            .update_claim(&name, |claim| (claim.created, claim.lacks_indexes) = (true, !cannot_undo_load(outlet)));
        Ok(())
    }

    async fn choose_place(&mut self, outlet: &Outlet, feed: &Feed) -> Result<LoadInto, Error> {
        let (name, has_target) = (outlet.target(), outlet.projection.has_target);
        let claim = self.ledger.claim(&name).cloned();
        let tracked = self.ledger.table(feed.id.table).expect("the table is loading");
        let resync = tracked.resync || claim.as_ref().is_some_and(|claim| claim.resync);
        let initial = if tracked.initial && !resync { self.subscription.initial } else { Initial::Copy };
        let was_fed = claim.as_ref().is_some_and(|claim| claim.layout(outlet).is_some());
        let half_loaded = was_fed && claim.as_ref().is_some_and(|claim| claim.half_loaded);
        let calls = feed.statements(Op::Insert).is_some();
        let again = format!("walrace resync {} {}", self.subscription.name, feed.source);

        if initial == Initial::None || feed.skips(Op::Insert) {
            return Ok(LoadInto::Nowhere);
        }
        if calls && was_fed && !resync {
            let problem =
                "its insert statements have been run before, and a new copy would run them for every row again";
            return Err(Error::unfit(problem, format!("if that is wanted: {again}")));
        }
        // Another source has just filled this shared target, so its rows are no obstacle.
        let is_fed_by_others = outlet.shared && claim.is_some() || outlet.others == Others::Subscription;
        let siblings_loaded = is_fed_by_others && !was_fed;
        if !has_target || calls && resync || siblings_loaded {
            return Ok(LoadInto::Target);
        }
        let is_all_ours = half_loaded && !cannot_undo_load(outlet) && outlet.others == Others::None;
        if is_all_ours || initial == Initial::Truncate && !was_fed {
            self.db.truncate(&[&feed.target]).await?;
        } else if self.db.has_rows(&feed.target).await? {
            if resync || was_fed && outlet.is_mirror() {
                self.db.open_side(feed, Place::Stage).await?;
                return Ok(LoadInto::Stage);
            }
            let effect = if outlet.resync_deletes() {
                "make it equal to the publisher's"
            } else {
                "add and update rows, deleting none"
            };
            let first = if is_fed_by_others { "" } else { "empty it; or, " };
            return Err(Error::unfit(format!("{name} has rows already"), format!("{first}to {effect}: {again}")));
        }
        Ok(LoadInto::Target)
    }

    pub(super) async fn finish_targets(&mut self, table: TableId, places: &[LoadInto], rows: u64) -> Result<(), Error> {
        self.look_for_others(table, true).await?;
        let is_ordered = self.ledger.table(table).is_some_and(|tracked| tracked.resync);
        for ((feed, into), outlet) in self.binding(table).await?.feeds.iter().zip(places).zip(self.outlets(table)?) {
            let name = &feed.target.name;
            let deletes =
                *into == LoadInto::Stage && outlet.resync_deletes() && (is_ordered || outlet.others == Others::None);
            if *into == LoadInto::Stage {
                let found = self.db.reconcile(feed, deletes).await?;
                let (inserted, updated, deleted) = (found.missing.rows, found.different.rows, found.extra.rows);
                tracing::info!(table = %name, rows, inserted, updated, deleted, "reconciled");
            } else if *into == LoadInto::Target {
                tracing::info!(table = %name, rows, "copied");
            }
            // The table now stands for the present, whatever was or was not published before.
            self.ledger.update_claim(name, |claim| {
                (claim.half_loaded, claim.resync, claim.operations) = (false, false, Operations::ALL);
                claim.foreign_rows = if deletes { Some(false) } else { claim.foreign_rows };
            });
        }
        for outlet in self.outlets(table)?.iter().filter(|outlet| outlet.projection.has_target) {
            let name = outlet.target();
            if self.ledger.claim(&name).is_some_and(|claim| claim.lacks_indexes) {
                self.db.create_indexes(&outlet.layout()).await?;
            }
            if rows > 0 {
                self.db.analyze(&name).await?;
            }
            self.ledger.update_claim(&name, |claim| {
                (claim.lacks_indexes, claim.operations) = (false, outlet.operations);
                claim.set_layout(outlet, outlet.layout());
            });
        }
        if places.contains(&LoadInto::Stage) {
            self.db.drop_stages(table).await?;
        }
        self.bindings.remove(&table);
        self.ledger.update(table, |tracked| {
            (tracked.phase, tracked.initial, tracked.resync, tracked.unsent) = (Phase::Loaded, false, false, None)
        });
        Ok(())
    }
}

fn cannot_undo_load(outlet: &Outlet) -> bool {
    outlet.has_other_sources() || outlet.relayed || matches!(outlet.projection.on.insert, Handler::Statements(_))
}
