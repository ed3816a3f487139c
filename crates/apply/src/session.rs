//! One tenure as the holder of a subscription's lease. One writer serves the main cursor and table sync in turn.

mod bind;
mod conflict;
mod draft;
mod follow;
mod guards;
mod intake;
mod load;
mod news;
mod restores;
mod stop;
mod sync;
mod takeover;
mod targets;
mod tracers;
mod unsent;

use std::time::{Duration, Instant};

use foldhash::HashMap;
use tokio_util::sync::CancellationToken;
use walrace_distribution::Owner;
use walrace_event::{Lsn, TableId, Timestamp};

use self::conflict::Foresight;
use self::follow::{Lane, Which};
use self::guards::Guards;
pub(crate) use self::restores::RestoreWatch;
use self::sync::{TableSync, Turn};
use crate::feed::Binding;
use crate::ledger::{self, Ledger, Phase};
use crate::metrics::Meters;
use crate::orders::Order;
use crate::subscriber::Subscriber;
use crate::{Control, Error, Subscription};

const TICK: Duration = Duration::from_secs(1);
/// How long a description of a subscriber table is trusted. A failure has it read again at once.
const BINDING_LIFE: Duration = Duration::from_secs(10);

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
    redefined_at: Lsn,
    main: Option<Lane>,
    sync: TableSync,
    foresight: Foresight,
    guards: Guards,
    /// Tracers that are applied, with their capture times, and wait for every table to be live.
    tracers: Vec<(i64, Timestamp)>,
}

impl<'a> Session<'a> {
    /// Ends without an error on shutdown, an order or a reset. A stop does not end it.
    pub(crate) async fn run(
        subscription: &'a Subscription,
        mut db: Box<dyn Subscriber>,
        owner: Option<Owner>,
        control: &'a mut Control,
        meters: &'a Meters,
        shutdown: &'a CancellationToken,
    ) -> Result<(), Error> {
        let mut ledger = Ledger::decode(&db.stored().await?)?;
        ledger.progress.publication = Some(subscription.distribution.publication().to_owned());
        ledger.progress.log = owner.or(ledger.progress.log);
        let mut session = Self {
            subscription,
            db,
            control,
            meters,
            shutdown,
            ledger,
            bindings: HashMap::default(),
            redefined_at: Lsn::default(),
            bound_since: Instant::now(),
            main: None,
            sync: TableSync::default(),
            foresight: Foresight::default(),
            guards: Guards::new(),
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
            self.check_entries()?;
            self.answer_tracers();
        }
        Ok(())
    }

    async fn prepare(&mut self) -> Result<(), Error> {
        self.db.begin().await?;
        let orders = self.db.take_orders().await?;
        let obeyed = orders.iter().map(|order| self.obey(order)).fold(Ok(()), Result::and);
        self.ledger.progress.stop = None;
        self.ledger.move_all(|phase| matches!(phase, Phase::Failed { .. }), &Phase::Pending);
        let fit = obeyed.and_then(|()| self.check_mapping());
        self.forget_vague_request();
        // The orders go whatever came of them. One that stayed would end the stop at once, again and again.
        let fit = self.check_stamps(true).await.and(fit);
        self.commit_unchecked(true).await?;
        fit?;
        self.check_targets().await?;
        self.meters.hop.stopped.set(0);
        self.control.listener.open().await?;
        self.meters.hop.connected.set(1);
        self.main = self.ledger.progress.position.map(|position| Lane::open(self.subscription, position));
        tracing::info!(subscriber = %self.subscription.destination, lsn = %self.ledger.progress.lsn, "applying");
        Ok(())
    }

    fn obey(&mut self, order: &str) -> Result<(), Error> {
        tracing::info!(order, "carrying out an order");
        let unreadable = |_| Error::unfit("an order cannot be read", "give it again with this version of Walrace");
        ledger::parse::<Order>(order).map_err(unreadable)?.carry_out(&mut self.ledger, self.subscription);
        Ok(())
    }

    async fn begin(&mut self) -> Result<(), Error> {
        if self.bound_since.elapsed() > BINDING_LIFE {
            self.bindings.clear();
            self.bound_since = Instant::now();
        }
        self.db.begin().await
    }

    async fn commit(&mut self, durable: bool) -> Result<(), Error> {
        self.check_stamps(durable).await?;
        self.commit_unchecked(durable).await
    }

    /// For a transaction that writes only the bookkeeping.
    async fn commit_unchecked(&mut self, durable: bool) -> Result<(), Error> {
        if std::mem::take(&mut self.guards.inflows_changed) {
            self.db.announce(&self.subscription.inflows(&self.ledger)).await?;
        }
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
