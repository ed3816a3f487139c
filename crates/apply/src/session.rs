//! One tenure as the holder of a subscription's lease. One writer serves the main cursor and table sync in turn.

mod bind;
mod conflict;
mod draft;
mod follow;
mod intake;
mod load;
mod news;
mod prepare;
mod sync;
mod takeover;

use std::time::{Duration, Instant};

use foldhash::HashMap;
use tokio_util::sync::CancellationToken;
use walrace_distribution::control::{Message, Outcome};
use walrace_event::{Lsn, TableId, Timestamp};

use self::conflict::Foresight;
use self::follow::{Lane, Which};
use self::sync::{Sync, Turn};
use crate::feed::Binding;
use crate::ledger::{self, Ledger, Phase, Stop, TableState};
use crate::metrics::Meters;
use crate::orders::Order;
use crate::subscriber::Subscriber;
use crate::{Control, Error, Subscription};

const TICK: Duration = Duration::from_secs(1);
/// How long a description of a subscriber table is trusted. A failure has it read again at once.
const BINDING_LIFE: Duration = Duration::from_secs(10);
/// A stopped subscription looks this often for a reset.
const RESET_POLL: Duration = Duration::from_secs(10);
/// Whoever waits for a tracer sends more, so only the newest need an answer.
const TRACERS_HELD: usize = 64;

pub(crate) struct Session<'a> {
    subscription: &'a Subscription,
    db: Box<dyn Subscriber>,
    control: &'a mut Control,
    meters: &'a Meters,
    shutdown: &'a CancellationToken,
    ledger: Ledger,
    bindings: HashMap<TableId, Binding>,
    bound_since: Instant,
    /// The commit LSN of the last definition that was taken in.
    at: Lsn,
    main: Option<Lane>,
    sync: Sync,
    foresight: Foresight,
    /// Tracers that are applied, with their capture times, and wait for every table to be live.
    tracers: Vec<(i64, Timestamp)>,
}

impl<'a> Session<'a> {
    /// Ends without an error on shutdown, an order or a reset, and with one only if a new session may do better.
    pub(crate) async fn run(
        subscription: &'a Subscription,
        mut db: Box<dyn Subscriber>,
        control: &'a mut Control,
        meters: &'a Meters,
        shutdown: &'a CancellationToken,
    ) -> Result<(), Error> {
        let ledger = Ledger::decode(&db.stored().await?)?;
        let mut session = Self {
            subscription,
            db,
            control,
            meters,
            shutdown,
            ledger,
            bindings: HashMap::default(),
            at: Lsn::default(),
            bound_since: Instant::now(),
            main: None,
            sync: Sync::default(),
            foresight: Foresight::default(),
            tracers: Vec::new(),
        };
        meters.hop.active.set(1);
        match session.work().await {
            Err(error) if !error.is_transient() => session.halt(error).await,
            ended => ended,
        }
    }

    /// Starts from what is stored. Returns on shutdown, and after finding an order.
    async fn work(&mut self) -> Result<(), Error> {
        self.prepare().await?;
        let (batch_size, meters) = (self.subscription.batch_size, self.meters);
        let mut tick = tokio::time::interval_at((Instant::now() + TICK).into(), TICK);
        tick.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        while !self.shutdown.is_cancelled() {
            self.tend_sync().await?;
            let mut look_for_orders = false;
            let tracers = self.tracers.len();
            tokio::select! {
                () = self.shutdown.cancelled() => {}
                ready = Lane::ready(&mut self.main, batch_size) => {
                    ready?;
                    timed(meters, self.follow(Which::Main)).await?;
                }
                turn = self.sync.ready(batch_size) => match turn? {
                    Turn::Load(delivery) => timed(meters, self.load(delivery)).await?,
                    Turn::CatchUp => timed(meters, self.catch_up()).await?,
                },
                tracer = self.control.next_tracer() => self.answer_early(tracer).await?,
                _ = tick.tick() => look_for_orders = true,
            }
            // An order that was placed before a tracer was asked for comes before its answer.
            if (look_for_orders || self.tracers.len() > tracers) && self.db.has_orders().await? {
                break;
            }
            self.answer_tracers();
        }
        Ok(())
    }

    async fn prepare(&mut self) -> Result<(), Error> {
        self.db.begin().await?;
        for order in self.db.take_orders().await? {
            tracing::info!(order, "carrying out an order");
            ledger::parse::<Order>(&order)?.carry_out(&mut self.ledger, &self.subscription.mapping);
        }
        let publication = self.subscription.distribution.publication();
        let followed = self.ledger.progress.publication.get_or_insert_with(|| publication.to_owned());
        if followed != publication {
            let problem =
                format!("it has followed publication \"{followed}\", and is now told to follow \"{publication}\"");
            return Err(Error::unfit(problem, format!("walrace resync {}", self.subscription.name)));
        }
        self.ledger.progress.stop = None;
        self.ledger.move_all(|phase| matches!(phase, Phase::Failed { .. }), &Phase::Pending);
        let mapped = self.check_mapping();
        self.commit(true).await?;
        mapped?;
        self.meters.hop.stopped.set(0);
        self.control.listener.open().await?;
        self.meters.hop.connected.set(1);
        self.main = self.ledger.progress.position.map(|position| Lane::open(self.subscription, position));
        tracing::info!(subscriber = %self.subscription.destination, lsn = %self.ledger.progress.lsn, "applying");
        Ok(())
    }

    /// Stays stopped, holding the lease, until an order, a reset that mends the cause, or shutdown.
    async fn halt(&mut self, error: Error) -> Result<(), Error> {
        (self.main, self.sync) = (None, Sync::default());
        self.db.rollback().await?;
        self.ledger = Ledger::decode(&self.db.stored().await?)?;
        if self.follow_reset().await? {
            return Ok(());
        }
        let stop = self.describe_stop(error);
        let cause = stop.cause.clone();
        tracing::error!("{cause}");
        self.meters.hop.errors.inc();
        self.meters.hop.stopped.set(1);
        self.meters.hop.connected.set(1);
        self.ledger.progress.stop = Some(stop);
        self.save().await?;

        let mut looked = Instant::now();
        loop {
            let message = tokio::select! {
                () = self.shutdown.cancelled() => return Ok(()),
                message = self.control.listener.next() => Some(message),
                () = tokio::time::sleep(TICK) => None,
            };
            if matches!(message, Some(Message::Reset)) || looked.elapsed() >= RESET_POLL {
                if self.follow_reset().await? {
                    return Ok(());
                }
                looked = Instant::now();
            }
            if self.db.has_orders().await? {
                return Ok(());
            }
            if let Some(Message::Tracer { id }) = message {
                self.control.report(id, Outcome::Stopped(cause.clone()));
            }
        }
    }

    /// Starts over if an operator has reset the publication since this subscription's position.
    async fn follow_reset(&mut self) -> Result<bool, Error> {
        let Some(position) = self.ledger.progress.position else { return Ok(false) };
        let claim = match self.subscription.distribution.read_state().await {
            Ok(state) => state.claim,
            Err(error) if error.is_transient() => return Err(error.into()),
            Err(_) => None,
        };
        if !claim.is_some_and(|claim| claim.reset && claim.generation != position.generation) {
            return Ok(false);
        }
        tracing::warn!("the publication was reset: reconciling every mirror with a new snapshot");
        self.ledger.start_over();
        self.save().await.map(|()| true)
    }

    fn describe_stop(&self, error: Error) -> Stop {
        let name = &self.subscription.name;
        let mut cause = format!("subscription \"{name}\" stopped: {error}");
        match error {
            Error::Stop { lsn, awaits_consent, .. } => {
                return Stop { cause, lsn: Some(lsn), awaits_consent, mapping_changed: false };
            }
            Error::MappingChanged(_) => {
                cause += &format!(
                    "\n  copy them again:                walrace resync {name} TABLE...\n  or leave old rows as they are:  walrace resume {name}"
                );
                return Stop { cause, lsn: None, awaits_consent: None, mapping_changed: true };
            }
            Error::Kafka(_) => cause += &format!("\n  changes may be missing\n  copy again:  walrace resync {name}"),
            _ => cause += &format!("\n  then:     walrace resume {name}"),
        }
        Stop { cause, lsn: None, awaits_consent: None, mapping_changed: false }
    }

    /// Tells someone who waits why their tracer will take a while.
    async fn answer_early(&mut self, tracer: i64) -> Result<(), Error> {
        let census = self.ledger.census();
        let outcome = match self.failure() {
            // With the main cursor running, the log may yet bring what mends the table.
            Some(cause) if self.main.is_none() && !self.db.has_orders().await? => Outcome::Stopped(cause),
            _ if self.ledger.progress.round.is_none() => return Ok(()),
            _ => {
                let states = TableState::ALL.iter().zip(census).filter(|(_, count)| *count > 0);
                let states: Vec<_> = states.map(|(state, count)| format!("{count} {}", state.name())).collect();
                let tables = if states.is_empty() {
                    "waiting for a snapshot".to_owned()
                } else {
                    format!("tables: {}", states.join(", "))
                };
                Outcome::Waiting(self.sync.hindrance().map_or(tables.clone(), |reason| format!("{tables}; {reason}")))
            }
        };
        self.control.report(tracer, outcome);
        Ok(())
    }

    fn answer_tracers(&mut self) {
        if self.tracers.is_empty() {
            return;
        }
        let failure = self.failure();
        let all_live = self.main.is_some() && self.ledger.tables().all(|table| self.ledger.is_live(table));
        if failure.is_none() && !all_live {
            self.tracers.drain(..self.tracers.len().saturating_sub(TRACERS_HELD));
            return;
        }
        for (tracer, captured) in self.tracers.drain(..) {
            let applied = Outcome::Applied { captured, applied: Timestamp::now() };
            self.control.report(tracer, failure.clone().map_or(applied, Outcome::Stopped));
        }
    }

    fn failure(&self) -> Option<String> {
        let mut causes = self.ledger.tables().filter_map(|table| match &table.phase {
            Phase::Failed { cause } => Some(cause),
            _ => None,
        });
        let first = format!("subscription \"{}\": {}", self.subscription.name, causes.next()?);
        Some(match causes.count() {
            0 => first,
            more => format!("{first}\n  and {more} more; see: walrace status"),
        })
    }

    async fn begin(&mut self) -> Result<(), Error> {
        if self.bound_since.elapsed() > BINDING_LIFE {
            self.bindings.clear();
            self.bound_since = Instant::now();
        }
        self.db.begin().await
    }

    async fn commit(&mut self, durable: bool) -> Result<(), Error> {
        self.db.commit(&self.ledger.take_changes(), durable).await?;
        self.meters.show(&self.ledger);
        Ok(())
    }

    /// Commits the ledger by itself.
    async fn save(&mut self) -> Result<(), Error> {
        self.db.begin().await?;
        self.commit(false).await
    }

    /// Undoes the open transaction, in the subscriber and in the ledger. Its progress is changed only as it commits.
    async fn rollback(&mut self, reload: bool) -> Result<(), Error> {
        self.db.rollback().await?;
        self.bindings.clear();
        if reload || self.ledger.has_changed_entries() {
            self.ledger = Ledger::decode(&self.db.stored().await?)?;
        }
        Ok(())
    }
}

async fn timed<T>(meters: &Meters, work: impl Future<Output = T>) -> T {
    let began = Instant::now();
    let outcome = work.await;
    meters.busy.inc_by(began.elapsed().as_secs_f64());
    outcome
}
