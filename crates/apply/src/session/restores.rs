//! Noticing that a restore has replaced tables on the subscriber.
//!
//! The ledger keeps a stamp of each target and of the bookkeeping's own tables. A commit checks the targets that it may
//! have written to, so rows never go into a table that is from another time than the position. Once every table has been
//! replaced, the position fits the rows again, and the log is replayed from there. Anything less is a stop.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::Session;
use crate::ledger::{Ledger, Phase, Tracked};
use crate::subscriber::{Stamp, Stamped, Subscriber, TargetName};
use crate::{Error, Subscription};

/// How often the tables that nothing is written to are checked, unless a tracer asks sooner.
const FULL_CHECK: Duration = Duration::from_secs(10);

/// What a process remembers from one session to the next.
#[derive(Default)]
pub(crate) struct RestoreWatch {
    /// When every table was last found in order, and which targets those were.
    checked: Option<(Instant, BTreeSet<TargetName>)>,
}

impl RestoreWatch {
    /// Call when the subscriber has no bookkeeping. To begin anew would be to write into a restore that is under way.
    pub(crate) async fn allow_new_start(&self, of: &Subscription, db: &mut dyn Subscriber) -> Result<(), Error> {
        for target in self.checked.iter().flat_map(|(_, targets)| targets) {
            // pg_restore drops everything first, and then adds its rows to whatever tables it finds.
            if of.destination.postgres().is_some() || db.exists(target).await? {
                return Err(Error::unfit(
                    "its bookkeeping has gone from the subscriber, as it does during a restore",
                    "let the restore finish; or restart apply, to begin anew",
                ));
            }
        }
        Ok(())
    }
}

impl Session<'_> {
    /// Call in a transaction, after its writes. With `all`, it also checks the tables that it has not written to.
    pub(super) async fn check_stamps(&mut self, all: bool) -> Result<(), Error> {
        if self.subscription.destination.is_journal() {
            return Ok(());
        }
        let all = all || self.control.restores.checked.as_ref().is_none_or(|(at, _)| at.elapsed() > FULL_CHECK);
        let in_use = self.bindings.keys().filter_map(|id| self.ledger.table(*id));
        let mut tables: BTreeSet<_> = self.filled_targets(in_use).into_iter().map(Stamped::Target).collect();
        let mut targets = BTreeSet::new();
        if all || self.ledger.has_changed_entries() {
            targets = self.filled_targets(self.ledger.tables());
            // A table that is to be copied again may be any table.
            for idle in self.ledger.claimed().into_iter().filter(|name| !targets.contains(name)) {
                self.ledger.set_stamp(&Stamped::Target(idle), None);
            }
            let every = targets.iter().cloned().map(Stamped::Target).chain(Stamped::BOOKKEEPING);
            tables.extend(every.filter(|table| all || self.ledger.stamp(table).is_none()));
        }

        let (mut known, mut new) = (Vec::new(), Vec::new());
        for table in tables {
            match self.ledger.stamp(&table) {
                Some(stamp) => known.push((table, Some(stamp.to_owned()))),
                None => new.push((table, None)),
            }
        }
        let found = if known.is_empty() { Vec::new() } else { self.db.stamps(&known).await? };
        let found: Vec<_> = known.into_iter().map(|(table, _)| table).zip(found).collect();
        let is_replaced = |stamp: &Option<Stamp>| stamp.as_ref().is_some_and(|stamp| stamp.replaced);
        let replaced: Vec<_> = found.iter().filter(|it| is_replaced(&it.1)).map(|it| it.0.to_string()).collect();
        if replaced.is_empty() {
            note(&mut self.ledger, found);
        } else if all && is_whole_restore(&found, self.control.restores.checked.is_some()) {
            tracing::warn!("the subscriber was restored from a backup: applying again what that lacks");
            new.extend(found.into_iter().map(|(table, _)| (table, None)));
        } else {
            return Err(Error::Replaced(replaced));
        }
        if !new.is_empty() {
            let stamps = self.db.stamps(&new).await?;
            note(&mut self.ledger, new.into_iter().map(|(table, _)| table).zip(stamps));
        }
        if all {
            self.control.restores.checked = Some((Instant::now(), targets));
        }
        Ok(())
    }

    /// The targets that hold rows which the position accounts for.
    fn filled_targets<'t>(&self, tables: impl Iterator<Item = &'t Tracked>) -> BTreeSet<TargetName> {
        tables
            .filter(|it| matches!(it.phase, Phase::Loading { into: Some(_), .. } | Phase::Loaded | Phase::Following))
            .flat_map(|tracked| TargetName::fed_by(&tracked.definition, &self.subscription.mapping))
            .filter(|target| self.ledger.claim(target).is_some())
            .collect()
    }
}

/// A table that is missing keeps its stamp, in case another takes its name.
fn note(ledger: &mut Ledger, found: impl IntoIterator<Item = (Stamped, Option<Stamp>)>) {
    for (table, stamp) in found {
        if let Some(stamp) = stamp {
            ledger.set_stamp(&table, Some(stamp.value));
        }
    }
}

/// A process that was running cannot tell when a restore is over, so for it the tables must have come `at_once`.
fn is_whole_restore(found: &[(Stamped, Option<Stamp>)], at_once: bool) -> bool {
    let Some(stamps) = found.iter().map(|(_, stamp)| stamp.as_ref()).collect::<Option<Vec<_>>>() else { return false };
    let is_bookkeeping = |table: &Stamped| matches!(table, Stamped::Bookkeeping(_));
    let own: Vec<_> =
        found.iter().filter(|it| is_bookkeeping(&it.0)).flat_map(|it| &it.1).filter(|it| it.replaced).collect();
    // Where stamps are coarse times, a table that is replaced as soon as it was made keeps its stamp.
    let is_restored = |stamp: &&Stamp| stamp.replaced || own.iter().any(|it| it.made == stamp.made);
    let is_one_moment = stamps.iter().map(|it| it.made.start()).max() <= stamps.iter().map(|it| it.made.end()).min();
    !own.is_empty() && stamps.iter().all(is_restored) && (is_one_moment || !at_once)
}
