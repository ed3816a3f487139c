//! Keeping up what the targets have only for their readers' sake: secondary indexes, and views under the names of
//! partitioned tables.
//!
//! This follows the ledger, between batches and in transactions of its own. So it never shares a transaction with rows,
//! and a crash only delays it. What cannot be made is left out, and tried again by the next session. On a subscriber
//! that takes the publisher's DDL, unmapped tables are left to `objects`.

use std::collections::HashSet;
use std::time::Duration;

use tokio::time::Instant;
use walrace_distribution::control::Outcome;
use walrace_event::{Code, Lsn, Problem, TableId};
use walrace_plan::indexes::{IndexStep, are_current};
use walrace_plan::ledger::{Stamped, TableState};
use walrace_plan::{MappedTable, OnSchemaChange, TargetName, View};
use walrace_subscriber::Subscriber;

use crate::replica::Replica;

/// While tables are being copied, the ledger changes all the time.
const PAUSE_WHILE_COPYING: Duration = Duration::from_secs(1);
/// Rows flow while it waits for another try at a lock.
const PAUSE_AFTER_OBSTACLE: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(crate) struct Upkeep {
    /// The ledger's revision when all was last in order.
    done_at: Option<u64>,
    /// The LSN at which the next table that is catching up turns live, which changes no revision.
    next_live: Option<Lsn>,
    ran: Option<Instant>,
    obstacle: Option<Problem>,
    /// The subscriber is known to have none of this subscription's views.
    has_no_views: bool,
    /// The targets whose failed indexes this session has tried again.
    retried: HashSet<(TableId, usize)>,
    warned: HashSet<String>,
}

/// Whether a target that Walrace created follows the publisher's indexes here.
pub(crate) fn keeps_indexes(db: &mut dyn Subscriber, mapped: &MappedTable) -> bool {
    let is_unmapped = mapped.projection.is_identity() && mapped.target() == TargetName::of(&mapped.source);
    let Some(tables) = db.tables() else { return false };
    tables.indexes().is_some() && (tables.views().is_some() || !is_unmapped)
}

impl Upkeep {
    /// Call outside a transaction. False while something is still to be done that `wait` should wait for.
    pub(crate) async fn run(&mut self, replica: &mut Replica<'_>) -> Result<bool, Problem> {
        let progress = &replica.ledger.progress;
        let is_done =
            self.done_at == Some(replica.ledger.revision()) && self.next_live.is_none_or(|at| progress.lsn < at);
        if is_done || progress.position.is_none() {
            return Ok(true);
        }
        let pause = match (&self.obstacle, &replica.ledger.progress.round) {
            (Some(_), _) => PAUSE_AFTER_OBSTACLE,
            (None, Some(_)) => PAUSE_WHILE_COPYING,
            (None, None) => Duration::ZERO,
        };
        if self.ran.is_some_and(|ran| ran.elapsed() < pause) {
            return Ok(false);
        }
        let views = self.set_views(replica).await;
        let views = Self::unless_held_up(replica, views).await?;
        let indexes = self.set_indexes(replica).await;
        self.obstacle = views.or(Self::unless_held_up(replica, indexes).await?);
        let ledger = &replica.ledger;
        (self.ran, self.done_at) = (Some(Instant::now()), self.obstacle.is_none().then(|| ledger.revision()));
        self.next_live = ledger.tables().map(|it| it.snapshot_lsn).filter(|at| *at > ledger.progress.lsn).min();
        if let Some(obstacle) = self.obstacle.clone() {
            self.warn(&obstacle);
        }
        Ok(self.obstacle.is_none())
    }

    /// Tells the sender of the tracer what an index or a view is waiting for.
    pub(crate) fn explain(&self, replica: &Replica<'_>, tracer: i64) {
        self.obstacle.iter().for_each(|obstacle| replica.cx.report(tracer, Outcome::Waiting(obstacle.clone())));
    }

    /// Rolls back after a transient failure, and returns it as an obstacle. If the connection itself has failed, the
    /// rollback or the next batch fails too.
    async fn unless_held_up(
        replica: &mut Replica<'_>,
        outcome: Result<(), Problem>,
    ) -> Result<Option<Problem>, Problem> {
        match outcome {
            Err(problem) if problem.is_transient() => replica.rollback().await.map(|()| Some(problem)),
            outcome => outcome.map(|()| None),
        }
    }

    async fn set_views(&mut self, replica: &mut Replica<'_>) -> Result<(), Problem> {
        if replica.db.tables().is_none_or(|tables| tables.views().is_none()) {
            return Ok(());
        }
        let wanted = View::all(&replica.ledger, replica.settings);
        if wanted.is_empty() && self.has_no_views {
            return Ok(());
        }
        replica.begin().await?;
        if let Some(views) = replica.tables()?.views() {
            views.set_views(&wanted, true).await?.iter().for_each(|problem| self.warn(problem));
        }
        replica.commit(false).await?;
        self.has_no_views = wanted.is_empty();
        Ok(())
    }

    async fn set_indexes(&mut self, replica: &mut Replica<'_>) -> Result<(), Problem> {
        let (ledger, mapping) = (&replica.ledger, &replica.settings.mapping);
        let Some(tables) = replica.db.tables() else { return Ok(()) };
        let takes_unmapped = tables.views().is_some();
        let ids = ledger.ids_where(|tracked| {
            replica.settings.on_schema_change != OnSchemaChange::Stop
                && ledger.state(tracked) == TableState::Live
                && (takes_unmapped || ledger.is_spoken_of(&tracked.definition, mapping))
                && are_current(&tracked.definition)
        });
        let feeds: Vec<_> = ids.into_iter().flat_map(|id| replica.mapped_tables(id).unwrap_or_default()).collect();
        for mapped in feeds.iter().filter(|mapped| mapped.projection.has_target && !mapped.shared) {
            let layout = mapped.layout();
            let claim = replica.ledger.claim(&mapped.target());
            let Some(claim) = claim.filter(|claim| claim.created && claim.layout(mapped) == Some(&layout)) else {
                continue;
            };
            if keeps_indexes(&mut *replica.db, mapped) {
                let feed = (mapped.id.table, mapped.id.entry);
                for step in claim.indexes.steps(&layout, mapped.is_mirror(), !self.retried.contains(&feed)) {
                    take_step(replica, mapped, &step).await?;
                }
                self.retried.insert(feed);
            }
        }
        Ok(())
    }

    fn warn(&mut self, problem: &Problem) {
        if self.warned.insert(problem.cause.clone()) {
            tracing::warn!("{problem}");
        }
    }
}

async fn take_step(replica: &mut Replica<'_>, mapped: &MappedTable, step: &IndexStep) -> Result<(), Problem> {
    let (name, IndexStep::Add(index, _) | IndexStep::Drop(index, _)) = (mapped.target(), step);
    replica.begin().await?;
    // A table that has been replaced must be noticed before its stamp is given up.
    let Replica { db, ledger, settings, restores, .. } = replica;
    restores.check(crate::tables(&mut **db)?, ledger, settings, vec![mapped.id.table], false).await?;
    let failure = match change_index(replica, mapped, step).await {
        Ok(false) => None,
        Ok(true) => {
            let done = if matches!(step, IndexStep::Add(..)) { "built" } else { "dropped" };
            tracing::info!(table = %name, index = index.name, "{done} an index");
            // An engine may have made the table anew, and its unique indexes decide how updates are applied.
            replica.ledger.set_stamp(&Stamped::Target(name.clone()), None);
            replica.bindings.forget(mapped.id.table);
            None
        }
        Err(problem) if problem.is_transient() => return Err(problem),
        Err(problem) => {
            tracing::warn!(table = %name, index = index.name, "an index does not follow the publisher's: {problem}");
            replica.rollback().await?;
            replica.begin().await?;
            Some(problem.cause.clone())
        }
    };
    replica.ledger.update_claim(&name, |claim| claim.indexes.note_step(step, failure));
    replica.commit(false).await
}

async fn change_index(replica: &mut Replica<'_>, mapped: &MappedTable, step: &IndexStep) -> Result<bool, Problem> {
    let tables = replica.tables()?;
    let target = tables.describe(&mapped.target()).await?;
    let target = target.ok_or_else(|| Problem::new(Code::Setup, "the table is missing"))?;
    match (tables.indexes(), step) {
        (Some(indexes), IndexStep::Add(index, _)) => indexes.add_index(&target, &mapped.layout(), index).await,
        (Some(indexes), IndexStep::Drop(index, _)) => indexes.drop_index(&target, index).await,
        (None, _) => Ok(false),
    }
}
