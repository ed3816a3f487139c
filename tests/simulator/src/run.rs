//! One seed: instances of apply and an operator, first under a workload and faults, and then left in peace to catch up.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;
use walrace_apply::{Judgement, Post, Publisher, Subscription};
use walrace_distribution::control::{Message, Outcome};
use walrace_distribution::new_id;
use walrace_event::{Owner, Problem, TableId};
use walrace_metrics::ServiceMetrics;
use walrace_plan::{Capabilities, OnConflict, Settings};

use crate::capture::Capture;
use crate::log::MemoryLog;
use crate::subscriber::MemorySubscriber;
use crate::world::{Sabotage, World, pause};

/// Of simulated time, for catching up once the faults have ended.
const PATIENCE: Duration = Duration::from_mins(10);

struct OurPublisher;

#[async_trait]
impl Publisher for OurPublisher {
    async fn judge(&self, _owner: &Owner) -> Judgement {
        Judgement::Ours
    }
}

/// Returns the numbers of records, of commits and of overlaps, by which two runs can be compared.
pub(crate) fn run(seed: u64, sabotage: Option<Sabotage>) -> Result<(usize, u64, u64), String> {
    fastrand::seed(seed);
    let world = World::new(if fastrand::u32(..4) == 0 { Capabilities::STREAM } else { Capabilities::TABLES }, sabotage);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.map_err(|error| error.to_string())?.block_on(scenario(&world)).map_err(|problem| problem.to_string())?;
    let mut state = world.state();
    state.model.failure.take().map_or(Ok((state.log.len(), state.model.commits, state.model.overlaps)), Err)
}

async fn scenario(world: &Arc<World>) -> Result<(), Problem> {
    let on_conflict = fastrand::choice([OnConflict::Stop, OnConflict::Overwrite, OnConflict::Skip]).unwrap_or_default();
    // From a record or two, so that most transactions are written in parts, to more than any batch needs.
    let batch_size = fastrand::choice([Some(40), Some(400), Some(1000), Some(1000), Some(3000), None]).flatten();
    let writers = fastrand::usize(1..=4);
    let subscription = |crash| Subscription {
        deployment: "simulated".to_owned(),
        settings: Settings { on_conflict, batch_size, writers, ..Settings::new("s", "p", world.capabilities) },
        log: Arc::new(MemoryLog(world.clone())),
        publisher: Some(Box::new(OurPublisher)),
        destination: Arc::new(MemorySubscriber { world: world.clone(), crash }),
    };
    let capture = Capture::start(world.clone()).await;
    world.state().fault_rate = fastrand::choice([1, 4, 12, 30]).unwrap_or_default();
    let [first, second] = [(); 2].map(|()| {
        let crash = Arc::new(Notify::new());
        instance(subscription(Some(crash.clone())), crash)
    });
    let has_standby = fastrand::bool();
    let commands = subscription(None);
    let mut operator = Operator { world, capture, post: commands.log.sender()?, commands };
    tokio::select! {
        biased;
        outcome = operator.work() => outcome,
        outcome = first => outcome,
        outcome = second, if has_standby => outcome,
    }
}

/// A process, and a supervisor that starts it again.
async fn instance(subscription: Subscription, crash: Arc<Notify>) -> Result<(), Problem> {
    loop {
        let (metrics, shutdown) =
            (ServiceMetrics::of_subscription(&prometheus::Registry::new(), "s"), CancellationToken::new());
        tokio::select! {
            biased;
            () = crash.notified() => pause(50).await,
            ended = subscription.run(&metrics, &shutdown) => return ended,
        }
    }
}

struct Operator<'a> {
    world: &'a World,
    capture: Capture,
    commands: Subscription,
    post: Post,
}

impl Operator<'_> {
    async fn work(&mut self) -> Result<(), Problem> {
        for _ in 0..fastrand::usize(5..25) {
            self.capture.work().await;
            self.meddle().await?;
            // Sometimes long enough for apply to recover from a fault, and often not.
            let rest = Duration::from_millis(if fastrand::u32(..4) == 0 { 600 } else { fastrand::u64(..20) });
            self.serve_for(rest).await?;
        }
        self.world.state().fault_rate = 0;
        let tampered: Vec<_> = self.world.state().model.tampered.iter().copied().collect();
        if !tampered.is_empty() {
            self.commands.resync(tampered, None).await?;
        }
        let (began, mut tracers) = (Instant::now(), Vec::new());
        while self.world.state().model.failure.is_none() {
            tracers.push(self.send_tracer());
            self.serve_for(Duration::from_millis(700)).await?;
            let state = &mut *self.world.state();
            if state
                .reports
                .iter()
                .any(|(id, outcome)| tracers.contains(id) && matches!(outcome, Outcome::Applied { .. }))
            {
                state.model.check_end(&state.database.contents, self.world.capabilities.has_tables);
                break;
            } else if began.elapsed() > PATIENCE {
                state.model.fail(format!("it never catches up, and last said {:?}", state.reports.last()));
            }
        }
        Ok(())
    }

    /// Now and then, one of the things that people and servers do.
    async fn meddle(&mut self) -> Result<(), Problem> {
        let table = self.capture.any_table();
        match fastrand::u32(..40) {
            0..2 => self.commands.resync(vec![table], None).await?,
            2 => self.commands.resync(Vec::new(), None).await?,
            3..8 => _ = self.send_tracer(),
            8 => self.tamper(table),
            9 if self.world.capabilities.has_tables => {
                let state = &mut *self.world.state();
                (state.database, state.crashes) = (state.durable.clone(), state.crashes + 1);
            }
            _ => {}
        }
        Ok(())
    }

    /// Deletes a row of the subscriber's, or adds one whose key the publisher may come to use.
    fn tamper(&self, table: TableId) {
        let state = &mut *self.world.state();
        let Some(rows) = state.database.contents.tables.get_mut(&table) else { return };
        match rows.pop() {
            Some(row) if fastrand::bool() => rows.extend([row, [row[0] + fastrand::i64(1..6), 0]]),
            _ => {}
        }
        state.model.tampered.insert(table);
        state.model.may_stop = true;
    }

    fn send_tracer(&self) -> i64 {
        let id = new_id();
        (self.post)(&Message::Tracer { id });
        id
    }

    /// Lets capture answer requests, and deals with any stop that is reported.
    async fn serve_for(&mut self, time: Duration) -> Result<(), Problem> {
        let until = Instant::now() + time;
        while Instant::now() < until {
            self.capture.serve().await;
            _ = timeout(until - Instant::now(), self.world.changed.notified()).await;
        }
        let is_stop = |(_, outcome): &mut (i64, Outcome)| matches!(outcome, Outcome::Stopped(_));
        let stop = self.world.state().reports.extract_if(.., is_stop).last();
        match stop {
            Some((_, Outcome::Stopped(problem))) if problem.code.is_conflict() || fastrand::bool() => {
                let table = problem.table.as_deref().and_then(|name| name.strip_prefix("s.")?.parse().ok());
                self.commands.resync(Vec::from_iter(table), None).await
            }
            Some(_) => self.commands.resume(None).await,
            None => Ok(()),
        }
    }
}
