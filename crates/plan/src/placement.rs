//! Where a snapshot's rows go, given the rows that the target has already.
//!
//! An empty target is loaded directly. One that has rows is loaded into a side table, and reconciled with it in one
//! transaction, so that readers see the old rows or the new and never an empty table.

use walrace_event::{Action, Code, Problem, Remedy};
use walrace_transform::Handler;

use crate::ledger::{Claim, Ledger, LoadInto};
use crate::mapped::{MappedTable, Others};
use crate::settings::{Initial, Settings};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Placement {
    pub into: LoadInto,
    pub truncates_first: bool,
}

/// Decides, and notes in the target's claim that its load begins.
pub fn place(
    ledger: &mut Ledger,
    settings: &Settings,
    mapped: &MappedTable,
    has_rows: bool,
) -> Result<Placement, Problem> {
    let placement = choose(ledger, settings, mapped, has_rows)?;
    let source = ledger.progress.log.as_ref().map(|log| log.source.clone());
    ledger.update_claim(&mapped.target(), |claim| {
        let is_unknown =
            has_rows && !placement.truncates_first && (!claim.is_fed() || mapped.others == Others::Unknown);
        claim.foreign_rows = Some(is_unknown || mapped.shared || claim.co_fed);
        claim.merges_family |= mapped.shared && settings.mapping.listed_ancestor(&mapped.source).is_some();
        (claim.half_loaded, claim.source) = (placement.into == LoadInto::Target, source);
        claim.set_layout(mapped, mapped.layout());
    });
    Ok(placement)
}

fn choose(ledger: &Ledger, settings: &Settings, mapped: &MappedTable, has_rows: bool) -> Result<Placement, Problem> {
    let (name, inserts) = (mapped.target(), &mapped.projection.on.insert);
    let (claim, tracked) = (ledger.claim(&name), ledger.table(mapped.id.table).expect("the table is loading"));
    let resync = tracked.resync || claim.is_some_and(|claim| claim.resync);
    let initial = if tracked.initial && !resync { settings.initial } else { Initial::Copy };
    let was_fed = claim.is_some_and(|claim| claim.layout(mapped).is_some());
    let calls = matches!(inserts, Handler::Statements(_));
    let load = |into| Ok(Placement { into, truncates_first: false });
    let refuse = |cause: String, purpose: &str| {
        let again = Action::resync(&settings.name, [mapped.source.to_string()]);
        Problem::new(Code::Setup, cause).with_remedy(Remedy::new(purpose, again))
    };

    if initial == Initial::None || matches!(inserts, Handler::Skip) {
        return load(LoadInto::Nowhere);
    }
    let has_sent_events = claim.is_some_and(|claim| claim.is_fed() && !claim.half_loaded);
    if mapped.is_outbox && has_sent_events && !tracked.is_named {
        return load(LoadInto::Nowhere);
    }
    if calls && was_fed && !resync {
        let cause = "its insert statements have been run before, and a new copy would run them for every row again";
        return Err(refuse(cause.to_owned(), "if that is wanted"));
    }
    if mapped.relayed && !mapped.is_merged && !resync && claim.is_some_and(|claim| has_stale_rows(claim, mapped)) {
        let cause = format!("{name} has been sent rows that may be gone, by a table that was dropped or renamed since");
        return Err(refuse(cause, "to send this table's rows after them"));
    }
    // The rows that another source has put in a shared target are no obstacle to this source's first load.
    let is_fed_by_others = mapped.shared && claim.is_some() || mapped.others == Others::Subscription;
    if !mapped.projection.has_target || calls && resync || is_fed_by_others && !was_fed {
        return load(LoadInto::Target);
    }
    let half_loaded = was_fed && claim.is_some_and(|claim| claim.half_loaded);
    let is_all_ours = half_loaded && !mapped.cannot_undo_load() && mapped.others == Others::None;
    if is_all_ours || initial == Initial::Truncate && !was_fed {
        return Ok(Placement { into: LoadInto::Target, truncates_first: true });
    }
    if !has_rows {
        return load(LoadInto::Target);
    }
    if resync || was_fed && mapped.is_mirror() {
        return load(LoadInto::Stage);
    }
    let effect =
        if mapped.resync_deletes() { "make it equal to the publisher's" } else { "add and update rows, deleting none" };
    let or = if is_fed_by_others { "" } else { "or, " };
    let mut problem = refuse(format!("{name} has rows already"), &format!("{or}to {effect}"));
    problem.remedies.splice(..0, (!is_fed_by_others).then(|| Remedy::mend("empty it")));
    Err(problem)
}

/// For a target that passes rows on, and so cannot be asked what it has.
fn has_stale_rows(claim: &Claim, mapped: &MappedTable) -> bool {
    claim.layout(mapped).is_some_and(|layout| layout.id != mapped.source.id) || claim.foreign_rows == Some(true)
}
