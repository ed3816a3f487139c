//! The replication connection's task. It hands frames to the log's thread and answers the publisher on a timer, which
//! keeps running however long Kafka makes that thread wait.

use std::convert::Infallible;
use std::time::Duration;

use tokio::sync::{mpsc, watch};
use tokio::time::{MissedTickBehavior, interval, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use walrace_distribution::Distribution;
use walrace_event::Lsn;
use walrace_postgres::pgoutput::{self, Message};
use walrace_postgres::replication::{Client, Frame, Frames, Receiver, Sender};

use crate::Error;

const STATUS_EVERY: Duration = Duration::from_millis(500);
/// One status in this many asks for an answer, so that a live publisher is never silent.
const STATUSES_PER_PING: u32 = 20;
const SILENCE_LIMIT: Duration = Duration::from_mins(2);
const ARRIVALS_AHEAD: usize = 2;

/// A transaction that the publisher sends this long after its commit is part of a backlog.
const BEHIND: Duration = Duration::from_millis(100);
/// The publisher makes one `send` for each message, which costs it more than decoding does. While the socket is left
/// unread, the kernel merges them.
const BACKLOG_PAUSE: Duration = Duration::from_millis(50);
/// A read this large may have left more in the socket, so pausing after it would only hold the publisher up.
const FULL_READ: usize = 900 << 10;

pub(crate) struct Stream {
    pub(crate) arrivals: mpsc::Receiver<Arrival>,
    /// How far the slot may be acknowledged.
    pub(crate) durable: watch::Sender<Lsn>,
    pub(crate) task: Task,
}

pub(crate) struct Arrival {
    pub(crate) frames: Frames,
    /// More is known to follow.
    pub(crate) behind: bool,
}

/// Once told to stop reading it closes `arrivals`, acknowledges until `durable` is dropped, and releases the slot.
pub(crate) struct Task {
    pub(crate) stop_reading: CancellationToken,
    pub(crate) handle: AbortOnDropHandle<Result<(), Error>>,
}

impl Stream {
    /// Takes the slot.
    pub(crate) async fn start(client: Client, distribution: &Distribution) -> Result<Self, Error> {
        let (receiver, mut sender) = client.start(distribution.slot(), distribution.publication()).await?;
        let (forward, arrivals) = mpsc::channel(ARRIVALS_AHEAD);
        let (durable, acknowledged) = watch::channel(Lsn::default());
        let stop_reading = CancellationToken::new();
        let stop = stop_reading.clone();
        let handle = AbortOnDropHandle::new(tokio::spawn(async move {
            let mut receiver = receiver;
            let reading = async {
                let read = stop.run_until_cancelled(read(&mut receiver, forward)).await;
                read.unwrap_or(Ok(()))
            };
            tokio::try_join!(reading, acknowledge(&mut sender, acknowledged))?;
            sender.close().await;
            // The slot is free once the publisher has answered, and not before.
            _ = timeout(Duration::from_secs(2), discard(&mut receiver)).await;
            Ok(())
        }));
        Ok(Self { arrivals, durable, task: Task { stop_reading, handle } })
    }

    pub(crate) async fn close(self) {
        drop((self.arrivals, self.durable));
        self.task.stop_reading.cancel();
        _ = self.task.handle.await;
    }
}

async fn read(receiver: &mut Receiver, forward: mpsc::Sender<Arrival>) -> Result<(), Error> {
    let mut behind = false;
    loop {
        let frames = timeout(SILENCE_LIMIT, receiver.receive()).await;
        let frames = frames.map_err(|_| Error::Silent(SILENCE_LIMIT.as_secs()))??;
        behind = is_behind(&frames).unwrap_or(behind);
        let pause = behind && frames.size() < FULL_READ;
        if forward.send(Arrival { frames, behind }).await.is_err() {
            return Ok(());
        }
        if pause {
            sleep(BACKLOG_PAUSE).await;
        }
    }
}

/// Judged by the last transaction that begins in `frames`, on the publisher's clock alone.
fn is_behind(frames: &Frames) -> Option<bool> {
    let begins = frames.iter().filter_map(|frame| match frame {
        Frame::Data { sent, message } if message.first() == Some(&b'B') => Some((sent, message)),
        _ => None,
    });
    let (sent, message) = begins.last()?;
    match pgoutput::parse(message) {
        Ok(Message::Begin { commit_time, .. }) => Some(sent.since(commit_time) > BEHIND),
        _ => None,
    }
}

async fn acknowledge(sender: &mut Sender, mut durable: watch::Receiver<Lsn>) -> Result<(), Error> {
    let mut timer = interval(STATUS_EVERY);
    timer.set_missed_tick_behavior(MissedTickBehavior::Delay);
    for count in (0..STATUSES_PER_PING).cycle() {
        let closed = tokio::select! {
            _ = timer.tick() => false,
            _ = durable.wait_for(|_| false) => true,
        };
        let lsn = *durable.borrow();
        let sent = timeout(SILENCE_LIMIT, sender.send_status(lsn, count == 0)).await;
        sent.map_err(|_| Error::Silent(SILENCE_LIMIT.as_secs()))??;
        if closed {
            break;
        }
    }
    Ok(())
}

async fn discard(receiver: &mut Receiver) -> Result<Infallible, Error> {
    loop {
        receiver.receive().await?;
    }
}
