//! Group commit. Each insert makes a part and waits for the disk, so transactions that need not be durable at once are
//! gathered, and commit together as the last of them. A crash loses them with their position.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio::time::{Instant, timeout_at};
use walrace_event::Problem;
use walrace_subscriber::fenced;

use crate::catalog::Holder;
use crate::layout::recent_name;
use crate::server::Server;
use crate::versions::Visible;

/// So many bytes are sent without waiting for more.
pub(crate) const FULL: usize = 8 << 20;
const INTERVAL: Duration = Duration::from_millis(250);
const AT_ONCE: usize = 4;

/// For the id of each layout, a header and then rows.
pub(crate) type Rows = BTreeMap<String, Vec<Bytes>>;

pub(crate) struct Committer {
    queue: mpsc::UnboundedSender<Message>,
    /// Bounds the queue, in bytes.
    room: Arc<Semaphore>,
    /// Something has been deferred since the queue was last drained.
    pub(crate) is_busy: bool,
}

enum Message {
    Commit { rows: Rows, room: OwnedSemaphorePermit, visible: Visible, progress: Option<String> },
    Drain(oneshot::Sender<()>),
}

impl Committer {
    /// With the task that serves it. If that fails, the lease is given up.
    pub(crate) fn start(holder: Arc<Holder>) -> (Self, impl Future<Output = ()>) {
        let (queue, messages) = mpsc::unbounded_channel();
        let task = async move {
            if let Err(problem) = serve(&holder, messages).await {
                tracing::warn!("{problem}");
                holder.lease.lost.cancel();
            }
        };
        (Self { queue, room: Arc::new(Semaphore::new(2 * FULL)), is_busy: false }, task)
    }

    pub(crate) async fn defer(
        &mut self,
        rows: Rows,
        visible: Visible,
        progress: Option<String>,
    ) -> Result<(), Problem> {
        let bytes = rows.values().flatten().map(Bytes::len).sum::<usize>().min(FULL);
        let room = self.room.clone().acquire_many_owned(bytes as u32).await.map_err(|_| fenced())?;
        self.is_busy = true;
        self.queue.send(Message::Commit { rows, room, visible, progress }).map_err(|_| fenced())
    }

    /// Returns once all that was deferred has committed.
    pub(crate) async fn drain(&mut self) -> Result<(), Problem> {
        if self.is_busy {
            let (done, is_done) = oneshot::channel();
            self.queue.send(Message::Drain(done)).map_err(|_| fenced())?;
            is_done.await.map_err(|_| fenced())?;
            self.is_busy = false;
        }
        Ok(())
    }
}

pub(crate) async fn send(server: &Server, rows: Rows) -> Result<(), Problem> {
    let inserts = stream::iter(rows).map(|(id, rows)| async move { server.insert(&recent_name(&id), rows).await });
    inserts.buffer_unordered(AT_ONCE).try_collect().await
}

async fn serve(holder: &Holder, mut messages: mpsc::UnboundedReceiver<Message>) -> Result<(), Problem> {
    let mut turn = Instant::now();
    while let Some(first) = messages.recv().await {
        let (mut all, mut rooms, mut last, mut drain) = (Rows::new(), Vec::new(), None, None);
        let (mut next, mut bytes) = (Some(first), 0);
        while let Some(message) = next.take() {
            match message {
                Message::Drain(done) => drain = Some(done),
                Message::Commit { rows, room, visible, progress } => {
                    for (id, rows) in rows {
                        let gathered = all.entry(id).or_default();
                        gathered.extend(rows.into_iter().skip(usize::from(!gathered.is_empty())));
                    }
                    bytes += room.num_permits();
                    rooms.push(room);
                    last = Some((visible, progress));
                    if bytes < FULL {
                        next = timeout_at(turn, messages.recv()).await.ok().flatten();
                    }
                }
            }
        }
        if let Some((visible, progress)) = last {
            turn = Instant::now() + INTERVAL;
            send(&holder.server, all).await?;
            holder.head.lock().await.commit(visible, progress).await?;
        }
        drain.into_iter().for_each(|done| _ = done.send(()));
    }
    Ok(())
}
