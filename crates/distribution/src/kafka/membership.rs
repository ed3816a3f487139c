//! A lease, as a consumer group's assignment of a topic's one partition. The broker keeps the time, and takes the
//! partition from a member that has gone silent. It chooses a holder and fences nobody: that is left to `Transactions`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};

use super::client::{Client, Context};
use super::cluster::Cluster;
use crate::Error;

const POLL: Duration = Duration::from_millis(50);

/// Dropping it leaves the group, which blocks for a moment.
pub struct Membership {
    held: Arc<AtomicBool>,
    leaving: Arc<AtomicBool>,
    thread: Option<JoinHandle<Result<(), Error>>>,
}

impl Membership {
    pub fn join(cluster: &Cluster, topic: &str) -> Result<Self, Error> {
        let settings = [
            ("group.id", cluster.group()),
            ("enable.auto.commit", "false"),
            // With this strategy, a standby that joins does not take the partition from its holder.
            ("partition.assignment.strategy", "cooperative-sticky"),
            ("session.timeout.ms", "10000"),
            ("heartbeat.interval.ms", "1000"),
        ];
        let (context, action) = (Context::default(), format!("join group {}", cluster.group()));
        let consumer: Client<BaseConsumer<Context>> = cluster.kafka().client(&settings, context.clone())?;
        consumer.subscribe(&[topic]).map_err(|cause| context.failed(&action, cause))?;
        let [held, leaving] = [(); 2].map(|()| Arc::new(AtomicBool::new(false)));
        let (holding, leave) = (held.clone(), leaving.clone());
        let thread = std::thread::spawn(move || {
            while !leave.load(Ordering::Relaxed) {
                if let Some(Err(error)) = consumer.poll(POLL).filter(|polled| polled.as_ref().is_err_and(is_refusal)) {
                    holding.store(false, Ordering::Relaxed);
                    return Err(context.failed(action, error));
                }
                let assignment = consumer.assignment().unwrap_or_default();
                if holding.swap(assignment.count() > 0, Ordering::Relaxed) != (assignment.count() > 0) {
                    _ = consumer.pause(&assignment);
                }
            }
            Ok(())
        });
        Ok(Self { held, leaving, thread: Some(thread) })
    }

    /// After an error it is never held again.
    pub fn is_held(&mut self) -> Result<bool, Error> {
        if let Some(ended) = self.thread.take_if(|thread| thread.is_finished()) {
            ended.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        }
        Ok(self.held.load(Ordering::Relaxed))
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        self.leaving.store(true, Ordering::Relaxed);
        _ = self.thread.take().map(JoinHandle::join);
    }
}

/// librdkafka tries again by itself after the other errors.
fn is_refusal(error: &KafkaError) -> bool {
    use RDKafkaErrorCode::{Fatal, GroupAuthorizationFailed, InvalidSessionTimeout, TopicAuthorizationFailed};
    matches!(
        error.rdkafka_error_code(),
        Some(Fatal | GroupAuthorizationFailed | InvalidSessionTimeout | TopicAuthorizationFailed)
    )
}
