//! Rows must not be written to a table that they came from, or they would go round for ever.
//!
//! A subscription announces on its subscriber where each target's rows come from. If that database is captured in turn,
//! its tables' definitions pass the list on. So the subscription that would close a circle finds its own target there.
//!
//! Two directions may start at the same moment. So on a subscriber that may be captured, a table is announced first, and
//! loaded only from a snapshot that was asked for after that commit. Then at least one direction sees the other.

use std::collections::BTreeMap;

use walrace_event::{Inflow, Table, Upstream};

use crate::ledger::{Ledger, Phase};
use crate::subscriber::{Subscriber, TargetName};
use crate::{Error, Subscription};

impl Subscription {
    /// Whether the subscriber is the publisher's own database.
    pub(crate) async fn writes_to_publisher(&self, db: &mut dyn Subscriber, ledger: &Ledger) -> Result<bool, Error> {
        Ok(captures(db).await?.iter().any(|capture| self.is_own(ledger, capture)))
    }

    /// `published` has the publication's tables if the subscriber is the publisher's own database, and else none.
    pub(crate) async fn refuse_circle(
        &self,
        db: &mut dyn Subscriber,
        ledger: &Ledger,
        source: &Table,
        published: &[impl AsRef<Table> + Sync],
    ) -> Result<(), Error> {
        if published.is_empty() && source.facts.upstream.is_empty() {
            return Ok(());
        }
        for target in TargetName::fed_by(source, &self.mapping) {
            let captures = db.captured_as(&target).await?;
            if let Some(origin) = captures.iter().find(|capture| source.facts.upstream.contains(capture)) {
                return Err(Error::unfit(
                    format!(
                        "the rows of {source} come from the subscriber's own {target}, through its slot {}, and would go round for ever",
                        origin.slot
                    ),
                    "replicate each table in one direction only; if the other is no longer wanted, `walrace teardown` it",
                ));
            }
            let is_written = |table: &&Table| {
                TargetName::of(table) == target
                    || captures.iter().any(|it| (&it.schema, &it.name) == (&table.schema, &table.name))
            };
            for own in published.iter().map(AsRef::as_ref).filter(is_written) {
                if self.mapping.covers(own) || ledger.claim(&target).is_none() && has_rows(db, &target).await? {
                    return Err(Error::unfit(
                        format!(
                            "the subscriber is the publisher's own database, and {target} is one of the published tables"
                        ),
                        "correct the subscription's `url`; if that is a clone of the publisher, drop its copy of Walrace's slot",
                    ));
                }
            }
        }
        Ok(())
    }

    /// What it has begun to write into each target.
    pub(crate) fn inflows(&self, ledger: &Ledger) -> Vec<Inflow> {
        let Some(log) = &ledger.progress.log else { return Vec::new() };
        let mut inflows: BTreeMap<_, Vec<Upstream>> = BTreeMap::new();
        for tracked in ledger.tables().filter(|it| it.mapping.is_some() && it.phase != Phase::Unmapped) {
            let Table { schema, name, facts, .. } = &*tracked.definition;
            let (system, slot) = (log.source.system, self.distribution.slot().to_owned());
            let own = Upstream { system, slot, schema: schema.clone(), name: name.clone() };
            for target in self.mapping.targets(&tracked.definition) {
                inflows.entry(target).or_default().extend(facts.upstream.iter().chain([&own]).cloned());
            }
        }
        inflows.into_iter().map(|((schema, name), upstream)| Inflow { schema, name, upstream }).collect()
    }

    fn is_own(&self, ledger: &Ledger, capture: &Upstream) -> bool {
        capture.slot == self.distribution.slot()
            && ledger.progress.log.as_ref().is_some_and(|log| log.source.system == capture.system)
    }
}

/// Whether anything may pass on the rows that are written to the subscriber.
pub(crate) async fn may_be_captured(db: &mut dyn Subscriber) -> Result<bool, Error> {
    Ok(!captures(db).await?.is_empty())
}

/// One for each slot of the subscriber's database.
async fn captures(db: &mut dyn Subscriber) -> Result<Vec<Upstream>, Error> {
    db.captured_as(&TargetName { schema: String::new(), name: String::new() }).await
}

async fn has_rows(db: &mut dyn Subscriber, name: &TargetName) -> Result<bool, Error> {
    match db.describe(name).await? {
        Some(target) => db.has_rows(&target).await,
        None => Ok(false),
    }
}
