//! A thread that drains one topic and hands its records over in batches.

use std::time::Duration;

use bytes::{Bytes, BytesMut};
use rdkafka::Message;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use walrace_event::Offset;

use crate::tap::{POLL, Polled, Tap, Until};
use crate::{Distribution, Error, Topic};

const DELIVERY_BYTES: usize = 512 << 10;
/// About one batch of the default size, so that its planning can begin as soon as the last one is being written.
const DELIVERIES_AHEAD: usize = 8;
/// Small records share an allocation of this size.
const SLAB_BYTES: usize = 64 << 10;

/// Reads a topic from an offset onwards. Its thread ends within one poll of the reader being dropped.
pub struct Reader<T> {
    deliveries: mpsc::Receiver<Result<Delivery<T>, Error>>,
    thread: Option<JoinHandle<()>>,
}

pub struct Delivery<T> {
    pub items: Vec<T>,
    /// Nothing more was committed to the topic when these were read.
    pub at_end: bool,
}

impl<T: Send + 'static> Reader<T> {
    /// `decode` turns a record into an item, or into none.
    pub(crate) fn start(
        distribution: &Distribution,
        topic: Topic,
        offset: Offset,
        decode: impl FnMut(Offset, Bytes) -> Result<Option<T>, Error> + Send + 'static,
    ) -> Self {
        let (cluster, topic) = (distribution.cluster().clone(), distribution.topic(topic).to_owned());
        Self::spawn(move |sender| match Tap::open(cluster, &topic, offset, Until::Dropped) {
            Ok(tap) => drain(tap, &sender, decode),
            Err(error) => _ = sender.blocking_send(Err(error)),
        })
    }

    fn spawn(read: impl FnOnce(mpsc::Sender<Result<Delivery<T>, Error>>) + Send + 'static) -> Self {
        let (sender, deliveries) = mpsc::channel(DELIVERIES_AHEAD);
        Self { deliveries, thread: Some(tokio::task::spawn_blocking(move || read(sender))) }
    }

    /// Waits for the next delivery. Safe to cancel. After an error there is nothing more to wait for. A panic
    /// of the thread goes on here.
    pub async fn next(&mut self) -> Result<Delivery<T>, Error> {
        if let Some(delivery) = self.deliveries.recv().await {
            return delivery;
        }
        if let Some(thread) = &mut self.thread {
            let ended = thread.await;
            self.thread = None;
            if let Err(Ok(panic)) = ended.map_err(|error| error.try_into_panic()) {
                std::panic::resume_unwind(panic);
            }
        }
        std::future::pending().await
    }

    /// The next delivery, if one is ready.
    pub fn ready(&mut self) -> Option<Result<Delivery<T>, Error>> {
        self.deliveries.try_recv().ok()
    }
}

fn drain<T>(
    mut tap: Tap,
    sender: &mpsc::Sender<Result<Delivery<T>, Error>>,
    mut decode: impl FnMut(Offset, Bytes) -> Result<Option<T>, Error>,
) {
    let mut slab = BytesMut::new();
    while !sender.is_closed() {
        let (mut delivery, mut size) = (Delivery { items: Vec::new(), at_end: false }, 0);
        let mut failure = None;
        while size < DELIVERY_BYTES && !delivery.at_end && failure.is_none() {
            let wait = if size == 0 { POLL } else { Duration::ZERO };
            let polled = tap.poll(wait, |offset, message| {
                let payload = message.payload().unwrap_or_default();
                if slab.capacity() < payload.len() {
                    slab = BytesMut::with_capacity(SLAB_BYTES.max(payload.len()));
                }
                slab.extend_from_slice(payload);
                size += payload.len() + size_of::<T>();
                decode(offset, slab.split().freeze()).map(|item| delivery.items.extend(item))
            });
            match polled {
                Ok(Polled::Record) => {}
                Ok(Polled::End) => delivery.at_end = true,
                Ok(Polled::Nothing) => break,
                Err(error) => failure = Some(error),
            }
        }
        if size > 0 || delivery.at_end {
            _ = sender.blocking_send(Ok(delivery));
        }
        if let Some(error) = failure {
            _ = sender.blocking_send(Err(error));
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    #[should_panic(expected = "a broken invariant")]
    async fn a_panic_of_the_thread_reaches_the_caller() {
        let mut reader = Reader::<()>::spawn(|_| panic!("a broken invariant"));
        _ = tokio::time::timeout(Duration::from_mins(1), reader.next()).await;
    }
}
