//! A thread that drains one topic and hands its records over in batches.

use std::time::Duration;

use bytes::Bytes;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use walrace_event::Offset;

use crate::store::{Consumer, Hold, Polled};
use crate::{Distribution, Error, Topic};

const DELIVERY_BYTES: usize = 512 << 10;
/// About one batch of the default size, so that its planning can begin as soon as the last one is being written.
const DELIVERIES_AHEAD: usize = 8;
const POLL: Duration = Duration::from_millis(200);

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
        hold: Option<Hold>,
        decode: impl FnMut(Offset, Bytes) -> Result<Option<T>, Error> + Send + 'static,
    ) -> Self {
        let distribution = distribution.clone();
        Self::spawn(move |sender| match distribution.store().consumer(topic, offset, hold) {
            Ok(mut consumer) => drain(&mut *consumer, &sender, decode),
            Err(error) => _ = sender.blocking_send(Err(error)),
        })
    }

    /// A reader of something other than a store, such as a simulated log.
    pub fn from_channel(deliveries: mpsc::Receiver<Result<Delivery<T>, Error>>) -> Self {
        Self { deliveries, thread: None }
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
    consumer: &mut dyn Consumer,
    sender: &mpsc::Sender<Result<Delivery<T>, Error>>,
    mut decode: impl FnMut(Offset, Bytes) -> Result<Option<T>, Error>,
) {
    while !sender.is_closed() {
        let (mut delivery, mut size) = (Delivery { items: Vec::new(), at_end: false }, 0);
        let mut failure = None;
        while size < DELIVERY_BYTES && !delivery.at_end && failure.is_none() {
            let wait = if size == 0 { POLL } else { Duration::ZERO };
            match consumer.poll(wait) {
                Ok(Polled::Record((offset, record))) => {
                    size += record.len() + size_of::<T>();
                    failure = decode(offset, record).map(|item| delivery.items.extend(item)).err();
                }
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
