//! Targets that other subscriptions feed too, as when several shards are merged.
//!
//! Each subscription's claims are in the subscriber, where the others can read them. One that is about to claim a target,
//! or to delete rows that no change names, first locks the claims' key and looks. So of two that meet, the later sees
//! the earlier, and the earlier sees the later before it can do harm.

use std::collections::BTreeMap;

use walrace_event::IndexKind;

use crate::feed::Outlet;
use crate::ledger::{self, Claim, Ledger};
use crate::orders::Order;
use crate::subscriber::{Subscriber, TargetName};
use crate::{Error, Subscription};

/// Notes in the ledger whether other subscriptions feed the target, and returns them with their claims.
pub(crate) async fn look(
    db: &mut dyn Subscriber,
    ledger: &mut Ledger,
    target: &TargetName,
    lock: bool,
) -> Result<Vec<(String, Claim)>, Error> {
    let mut others = Vec::new();
    for (subscription, claim) in db.entries_of_others(&Claim::key(target), lock).await? {
        others.extend(Some(ledger::parse::<Claim>(&claim)?).filter(Claim::is_fed).map(|claim| (subscription, claim)));
    }
    let co_fed = !others.is_empty();
    if co_fed != ledger.claim(target).is_some_and(|claim| claim.co_fed) {
        ledger.update_claim(target, |claim| (claim.co_fed, claim.foreign_rows) = (co_fed, Some(true)));
    }
    Ok(others)
}

/// Refuses to give a target rows that another subscription gives it already. Filters may keep the two apart, and a key
/// then makes a conflict of any overlap.
pub(crate) async fn refuse_doubling(
    db: &mut dyn Subscriber,
    ledger: &Ledger,
    outlet: &Outlet,
    others: &[(String, Claim)],
) -> Result<(), Error> {
    let (Some(log), name) = (&ledger.progress.log, outlet.target()) else { return Ok(()) };
    let is_twin = |claim: &Claim| {
        claim.source.as_ref().is_some_and(|it| it.is(&log.source)) && claim.takes_rows_of(&outlet.source)
    };
    let Some((other, claim)) = others.iter().find(|(_, claim)| is_twin(claim)) else { return Ok(()) };
    if outlet.source.row_filter.is_some() || outlet.projection.is_filtered() {
        let awaits_key = claim.lacks_indexes && outlet.layout().indexes.iter().any(|it| it.kind == IndexKind::Primary);
        if awaits_key || db.describe(&name).await?.is_some_and(|target| target.indexes.iter().any(|index| index.unique))
        {
            return Ok(());
        }
    }
    Err(Error::unfit(
        format!("the subscription {other} feeds {name} from {} already, so its rows would be doubled", outlet.source),
        "give it another `target` in a mapping; or, if that subscription is no longer wanted, `walrace teardown` it",
    ))
}

impl Subscription {
    /// Tells the other subscriptions which of their targets will keep rows of this one's when its claims have gone.
    pub(crate) async fn take_leave(&self, db: &mut dyn Subscriber, mut ledger: Ledger) -> Result<(), Error> {
        let mut shared: BTreeMap<String, Vec<TargetName>> = BTreeMap::new();
        for target in ledger.claimed() {
            if ledger.claim(&target).is_some_and(Claim::is_fed) {
                for (other, _) in look(db, &mut ledger, &target, false).await? {
                    shared.entry(other).or_default().push(target.clone());
                }
            }
        }
        for (other, targets) in shared {
            let mut theirs = self.destination.connect(&other, &self.distribution).await?;
            theirs.place_order(&ledger::json(&Order::Left { targets })).await?;
        }
        Ok(())
    }
}
