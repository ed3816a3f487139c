//! The log as apply sees it: deliveries of any size after any delay, readers that fail, and messages that are lost.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::mpsc;
use walrace_apply::{Listen, Log, LogState, Post};
use walrace_distribution::control::{Message, Outcome};
use walrace_distribution::{Budget, Delivery, Entry, Error, Reader, SnapshotEntry, new_id};
use walrace_event::snapshot::{Body, SnapshotCursor};
use walrace_event::{Offset, Owner, Position, Sequence, Source};

use crate::world::{Sabotage, State, World, pause};

pub(crate) struct MemoryLog(pub(crate) Arc<World>);

struct Listener(mpsc::UnboundedReceiver<Message>);

impl MemoryLog {
    /// Reads from the record `next` on. `item` gives what one record comes to, and `None` past the end.
    fn reader<T: Send + 'static>(
        &self,
        mut next: usize,
        mut item: impl FnMut(&State, usize) -> Option<Option<T>> + Send + 'static,
    ) -> Reader<T> {
        let (world, (sender, deliveries)) = (self.0.clone(), mpsc::channel(2));
        tokio::spawn(async move {
            let mut was_at_end = false;
            loop {
                pause(5).await;
                if world.strikes(1) {
                    return drop(sender.send(Err(Error::Resent)).await);
                }
                let (changed, from, most) = (world.changed.notified(), next, fastrand::usize(1..40));
                let items: Vec<_> = (from..from + most).map_while(|at| item(&world.state(), at)).collect();
                next += items.len();
                let delivery = Delivery { at_end: items.len() < most, items: items.into_iter().flatten().collect() };
                if std::mem::replace(&mut was_at_end, delivery.at_end) && next == from {
                    tokio::select! { biased; () = sender.closed() => return, () = changed => {} }
                } else if sender.send(Ok(delivery)).await.is_err() {
                    return;
                }
            }
        });
        Reader::from_channel(deliveries)
    }
}

#[async_trait]
impl Log for MemoryLog {
    fn slot(&self) -> &str {
        "simulated"
    }

    async fn state(&self) -> Result<LogState, Error> {
        let source = Source { system: 1, database: "simulated".to_owned(), database_id: 1 };
        Ok(LogState { owner: Some(Owner { log: 1, source, address: String::new() }), reset: None })
    }

    fn budget(&self) -> &Budget {
        &self.0.budget
    }

    fn read(&self, position: Position) -> Reader<Entry> {
        let loses = self.0.is_sabotaged(Sabotage::LostRecord);
        self.reader(position.offset.0 as usize, move |state, at| {
            let entry = state.log.get(at)?;
            Some((!loses || entry.event.header.last || fastrand::u32(..50) > 0).then(|| entry.clone()))
        })
    }

    async fn browse(&self, _: Option<walrace_event::Lsn>) -> Result<Reader<Entry>, Error> {
        Ok(self.reader(0, |state, at| state.log.get(at).cloned().map(Some)))
    }

    async fn new_snapshot_cursor(&self) -> Result<SnapshotCursor, Error> {
        Ok(SnapshotCursor { request: new_id(), offset: Offset(self.0.state().snapshots.len() as i64), reading: None })
    }

    fn read_snapshot(&self, mut cursor: SnapshotCursor, _rereads: bool) -> Reader<SnapshotEntry> {
        self.reader(cursor.offset.0 as usize, move |state, at| {
            let (request, snapshot, body) = state.snapshots.get(at)?;
            cursor.offset = Offset(at as i64 + 1);
            if matches!(body, Body::Begin(_)) && *request == cursor.request {
                cursor.reading.get_or_insert((*snapshot, Sequence(0)));
            }
            let is_ours = cursor.reading.is_some_and(|(ours, _)| ours == *snapshot);
            Some(
                (is_ours || matches!(body, Body::Interrupted { .. }))
                    .then(|| SnapshotEntry { body: body.clone(), next: cursor }),
            )
        })
    }

    fn sender(&self) -> Result<Post, Error> {
        let world = self.0.clone();
        Ok(Box::new(move |message| {
            let (is_lost, mut state) = (world.strikes(3), world.state());
            match message {
                Message::Report { tracer, outcome, .. } => {
                    match outcome {
                        Outcome::Applied { position, .. } => {
                            state.model.check_answer(*tracer, position.map(|it| it.sequence))
                        }
                        Outcome::Stopped(problem) if !state.model.may_stop => state.model.fail(problem.to_string()),
                        _ => {}
                    }
                    state.reports.push((*tracer, outcome.clone()));
                }
                _ if is_lost => {}
                _ => {
                    state.listeners.retain(|listener| listener.send(message.clone()).is_ok());
                    state.requests.push_back(message.clone());
                }
            }
            world.changed.notify_waiters();
        }))
    }

    fn listener(&self) -> Box<dyn Listen> {
        let (sender, receiver) = mpsc::unbounded_channel();
        self.0.state().listeners.push(sender);
        Box::new(Listener(receiver))
    }

    async fn retention(&self) -> Result<Option<Duration>, Error> {
        Ok(None)
    }

    async fn set_bookmark(&self, _subscription: &str, _needed: Option<Offset>) -> Result<(), Error> {
        Ok(())
    }
}

#[async_trait]
impl Listen for Listener {
    async fn open(&mut self) -> Result<(), Error> {
        Ok(())
    }

    async fn next(&mut self) -> Message {
        self.0.recv().await.expect("the world keeps the sender")
    }

    fn ready(&mut self) -> Option<Message> {
        self.0.try_recv().ok()
    }
}
