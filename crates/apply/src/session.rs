//! The work of the holder of a subscription's lease. One connection serves the main cursor and table sync in turn.

mod pause;
mod startup;
mod stop;
mod tracers;

use std::future::pending;
use std::time::Duration;

use tokio::time::{Instant, MissedTickBehavior, interval_at};
use walrace_distribution::control::Message;
use walrace_event::Problem;
use walrace_plan::ledger::Cursor;

use self::tracers::Tracers;
use crate::follower::Follower;
use crate::log::Listen;
use crate::objects::SchemaSync;
use crate::replica::Replica;
use crate::schema::confirm_relatives;
use crate::skipped;
use crate::sync::{self, Synchronizer};
use crate::upkeep::Upkeep;

const TICK: Duration = Duration::from_secs(1);

enum Turn {
    Main,
    Sync(sync::Turn),
}

/// Ends without an error on shutdown, an order or a reset. A stop does not end it.
pub(crate) async fn run(mut replica: Replica<'_>, listener: &mut dyn Listen) -> Result<(), Problem> {
    replica.cx.metrics.service.active.set(1);
    let worked = work(&mut replica, listener).await;
    replica.crew.dismiss().await;
    match worked {
        Err(problem) if !problem.is_transient() => stop::wait_for_operator(&mut replica, listener, problem).await,
        ended => ended,
    }
}

/// Starts from what is stored. Returns on shutdown, and after finding an order.
async fn work(replica: &mut Replica<'_>, listener: &mut dyn Listen) -> Result<(), Problem> {
    let cx = replica.cx;
    let (mut main, mut sync, mut tracers) = (None, Synchronizer::default(), Tracers::new());
    let mut schema = SchemaSync::default();
    let mut upkeep = Upkeep::default();
    startup::carry_out_orders(replica).await?;
    if replica.ledger.progress.paused.is_some() {
        return pause::hold(replica, listener).await;
    }
    startup::check_targets(replica).await?;
    skipped::retry_if_ordered(replica).await?;
    cx.metrics.service.stopped.set(0);
    listener.open().await?;
    cx.metrics.service.connected.set(1);
    tracing::info!(subscriber = %cx.subscription.destination, lsn = %replica.ledger.progress.lsn, "applying");

    let mut tick = interval_at(Instant::now() + TICK, TICK);
    tick.set_missed_tick_behavior(MissedTickBehavior::Delay);
    while !cx.shutdown.is_cancelled() {
        sync.run_tasks(replica).await?;
        main = main.or_else(|| Some(Follower::open(cx, Cursor::Main, replica.ledger.progress.position?)));
        let mut look_for_orders = false;
        tokio::select! {
            biased;
            () = cx.shutdown.cancelled() => {}
            _ = tick.tick() => {
                look_for_orders = true;
                replica.crew.dismiss_if_idle().await;
                // A heartbeat ends a batch, so a quiet publisher has to be asked for a record.
                if main.is_some() && replica.db.stream().is_some_and(|stream| stream.awaits_heartbeat()) {
                    cx.send_tracer();
                }
            }
            message = listener.next() => match message {
                Message::Tracer { id } => {
                    schema.explain(replica, id);
                    upkeep.explain(replica, id);
                    tracers::answer_early(replica, id, sync.obstacle()).await?;
                }
                message => replica.store_if_verification(message).await?,
            },
            turn = next_turn(main.as_mut(), &mut sync) => {
                let began = Instant::now();
                match (turn?, &mut main) {
                    (Turn::Main, Some(main)) => {
                        let passed = main.follow(replica).await?;
                        if !passed.is_empty() {
                            crate::streams::refuse_losses(replica).await?;
                        }
                        // An order that was placed before a tracer was asked for comes before its answer.
                        look_for_orders = confirm_relatives(replica, !passed.is_empty()).await? && tracers.hold(cx, passed);
                    }
                    (Turn::Main, None) => {}
                    (Turn::Sync(turn), _) => sync.take_turn(replica, turn).await?,
                }
                cx.metrics.busy.inc_by(began.elapsed().as_secs_f64());
            }
        }
        if look_for_orders {
            if replica.db.state().has_orders().await? {
                break;
            }
            // However long that query took, the other work gets its turn before the next tick.
            tick.reset();
        }
        let has_schema = schema.run(replica).await? & upkeep.run(replica).await?;
        tracers.answer(replica, has_schema)?;
    }
    Ok(())
}

/// When both are ready a coin decides, so that neither starves. The simulator seeds it.
async fn next_turn(main: Option<&mut Follower>, sync: &mut Synchronizer) -> Result<Turn, Problem> {
    let main = async {
        let Some(main) = main else { return pending().await };
        main.ready().await.map(|()| Turn::Main)
    };
    let sync = async { sync.ready().await.map(Turn::Sync) };
    match fastrand::bool() {
        true => tokio::select! { biased; turn = main => turn, turn = sync => turn },
        false => tokio::select! { biased; turn = sync => turn, turn = main => turn },
    }
}
