//! Trying skipped changes again, between batches. Those that apply leave the record of skipped changes in the same
//! transaction, and the others stay there with the reason.

use std::collections::BTreeSet;
use std::sync::Arc;

use walrace_event::{Position, Problem, Timestamp};
use walrace_plan::ledger::{Ledger, TableState, Tracked};
use walrace_plan::skipped::{Group, Recorded, Replay};
use walrace_plan::{Feed, Stamp, TargetName, WriteMode};
use walrace_subscriber::{Opening, Part, Settle};

use crate::bindings;
use crate::context::Context;
use crate::replica::Replica;

/// One order takes the oldest changes, up to either of these.
const MOST_CHANGES: usize = 10_000;
const MOST_BYTES: usize = 32 << 20;
const PAGE: usize = 50;

pub(crate) async fn retry_if_ordered(replica: &mut Replica<'_>) -> Result<(), Problem> {
    if !replica.ledger.progress.retries_skips {
        return Ok(());
    }
    let (mut replay, mut added, mut refused) = (Replay::default(), Vec::new(), Vec::new());
    let skips = read(replica).await?;
    let feeds = bind(replica, &skips, &mut replay).await?;
    for skip in skips {
        match feeds_of(&replica.ledger, &feeds, &skip).and_then(|feeds| replay.add(&skip, &feeds)) {
            Ok(()) => added.push(skip),
            Err(reason) => refused.push((skip, reason)),
        }
    }
    if let Some(end) = replica.ledger.progress.position {
        let Some(read) = replica.cx.shutdown.run_until_cancelled(read_log(replica.cx, &mut replay, end)).await else {
            return Ok(());
        };
        if !read.or_else(|problem| if problem.is_transient() { Err(problem) } else { Ok(false) })? {
            replay.start_again();
        }
    }

    replica.begin().await?;
    replica.bindings.used.extend(feeds.iter().map(|feed| feed.id.table));
    let groups = replay.groups();
    // Rows may have swapped unique values, so that only all together are valid.
    let clear = groups.iter().filter(|group| group.obstacle.is_none()).flat_map(|group| group.members.clone());
    let is_done = write(replica, &replay, clear.collect()).await?.is_none();
    let mut applied = 0;
    for Group { members, obstacle } in groups {
        let failure = match obstacle {
            None if !is_done => write(replica, &replay, members.clone()).await?,
            obstacle => obstacle.map(str::to_owned),
        };
        for skip in members.iter().map(|at| &added[*at]) {
            applied += usize::from(failure.is_none());
            replica.db.state().settle_skip(skip, failure.as_ref().map(|it| skip.reason_after(it)).as_deref()).await?;
        }
    }
    for (skip, reason) in &refused {
        replica.db.state().settle_skip(skip, Some(&skip.reason_after(reason))).await?;
    }
    replica.ledger.progress.retries_skips = false;
    replica.commit(true).await?;
    tracing::info!(applied, left = added.len() + refused.len() - applied, "tried skipped changes again");
    Ok(())
}

async fn read(replica: &mut Replica<'_>) -> Result<Vec<Recorded>, Problem> {
    let (mut skips, mut bytes) = (Vec::<Recorded>::new(), 0);
    while skips.len() < MOST_CHANGES && bytes < MOST_BYTES {
        let page = replica.db.state().read_skips(skips.last().map_or(0, |last| last.id), PAGE).await?;
        if page.is_empty() {
            break;
        }
        bytes +=
            page.iter().flat_map(|it| it.before.iter().chain(&it.after)).map(|it| it.to_string().len()).sum::<usize>();
        skips.extend(page);
    }
    Ok(skips)
}

/// Binds every table that feeds a target which a change was meant for. If one cannot be bound, its targets are left out.
async fn bind(replica: &mut Replica<'_>, skips: &[Recorded], replay: &mut Replay) -> Result<Vec<Arc<Feed>>, Problem> {
    let Replica { db, ledger, settings, bindings: bound, .. } = replica;
    let targets_of = |tracked: &Tracked| {
        let mapped = ledger.map_table(settings, &tracked.definition).unwrap_or_default();
        mapped.iter().map(|mapped| mapped.target()).collect::<Vec<_>>()
    };
    let mut targets: BTreeSet<_> = skips.iter().map(|skip| skip.table.clone()).collect();
    let named = ledger.tables().filter(|tracked| targets.contains(&TargetName::of(&tracked.definition)));
    targets.extend(named.flat_map(targets_of).collect::<Vec<_>>());
    let (mut feeds, mut unbound) = (Vec::new(), Vec::new());
    for tracked in ledger.tables().filter(|tracked| targets_of(tracked).iter().any(|it| targets.contains(it))) {
        match bindings::resolve(&mut **db, ledger, settings, &tracked.definition).await {
            Ok(binding) if ledger.state(tracked) == TableState::Live => {
                feeds.extend(binding.iter().cloned());
                bound.insert(tracked.definition.id, binding.clone());
                replay.watch(tracked.definition.id, binding);
            }
            Err(problem) if problem.is_transient() => return Err(problem),
            _ => unbound.extend(targets_of(tracked)),
        }
    }
    let spoiled: BTreeSet<_> =
        feeds.iter().filter(|it| unbound.contains(&it.target.name)).map(|it| it.id.table).collect();
    feeds.retain(|feed| !spoiled.contains(&feed.id.table));
    Ok(feeds)
}

fn feeds_of(ledger: &Ledger, feeds: &[Arc<Feed>], skip: &Recorded) -> Result<Vec<Arc<Feed>>, String> {
    let is_whole = skip.has_publishers_rows();
    let is_meant = |feed: &&Arc<Feed>| TargetName::of(if is_whole { &feed.source } else { &feed.table }) == skip.table;
    let mut meant: Vec<_> = feeds.iter().filter(is_meant).cloned().collect();
    if meant.is_empty() {
        return Err("its table is not live, or does not fit the subscriber's".to_owned());
    } else if meant.iter().any(|feed| ledger.table(feed.id.table).is_some_and(|it| it.snapshot_lsn > skip.lsn)) {
        return Err("its table has been copied since".to_owned());
    } else if !is_whole && meant.iter().any(|feed| feed.has_statements()) && meant.len() > 1 {
        return Err("several entries of the mapping could have made it".to_owned());
    }
    meant.truncate(if is_whole { usize::MAX } else { 1 });
    Ok(meant)
}

/// Shows the replay an unbroken stretch of the log. Returns whether that reaches `end`.
async fn read_log(cx: &Context<'_>, replay: &mut Replay, end: Position) -> Result<bool, Problem> {
    let Some(first) = replay.first_lsn() else { return Ok(false) };
    let (mut reader, mut next) = (cx.subscription.log.browse(Some(first)).await?, None);
    loop {
        let delivery = reader.next().await?;
        for entry in delivery.items.iter().filter(|entry| entry.next.generation == end.generation) {
            if next.replace(entry.next.sequence) != Some(entry.event.header.sequence) {
                replay.start_again();
            }
            replay.read(&entry.event);
            if entry.next.sequence >= end.sequence {
                return Ok(entry.next.sequence == end.sequence);
            }
        }
        if delivery.at_end {
            return Ok(false);
        }
    }
}

/// Returns why it was undone, if it was.
async fn write(replica: &mut Replica<'_>, replay: &Replay, members: Vec<usize>) -> Result<Option<String>, Problem> {
    let (now, opening) = (Timestamp::now(), Some(Opening { mode: WriteMode::default(), in_parts: true }));
    let stamp = Stamp::of_snapshot(replica.ledger.progress.lsn, now);
    replica.savepoint().await?;
    let written =
        replica.db.write(Part { steps: replay.steps(members, now), opening, settle: Settle::All, stamp }).await;
    Ok(replica.end_savepoint(written).await?.err().map(|problem| problem.cause.clone()))
}
