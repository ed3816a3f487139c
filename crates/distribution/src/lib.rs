//! The distribution database: a publication's four Kafka topics. Also the Kafka clients that a Kafka subscriber needs, and
//! the metrics of a hop to or from the log.
//!
//! librdkafka blocks, so each reader runs on a blocking thread of its own, and the writers are meant for one.

mod backoff;
mod bookmark;
mod client;
mod cluster;
mod compacted;
pub mod control;
mod error;
mod hop;
mod log_reader;
mod log_writer;
mod membership;
mod names;
mod producer;
mod properties;
mod provision;
mod reader;
mod snapshots;
mod state;
mod tap;
mod topics;
mod transactions;

pub use backoff::Backoff;
pub use bookmark::Bookmark;
pub use client::Kafka;
pub use cluster::{Cluster, Extent};
pub use compacted::Latest;
pub use error::Error;
pub use hop::{Hop, Series};
pub use log_reader::Entry;
pub use log_writer::LogWriter;
pub use membership::Membership;
pub use provision::{Layout, Settings, collision_name};
pub use reader::{Delivery, Reader};
pub use snapshots::{SnapshotEntry, SnapshotWriter};
pub use state::{Checkpoint, Claim, Commit, State};
pub use topics::{Distribution, Topic, TopicSettings};
pub use transactions::{Outgoing, Transactions};
pub use walrace_event::snapshot::SnapshotCursor;
pub use walrace_event::{Owner, Source};

/// The id of the tracers that capture sends unasked, for the metrics.
pub const ROUTINE_TRACER: i64 = 0;

/// A random id for a generation, snapshot, request or tracer. Never zero.
pub fn new_id() -> i64 {
    fastrand::i64(1..)
}

/// Runs a call that blocks on Kafka without holding up the runtime.
pub async fn blocking<T: Send + 'static>(call: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(call).await {
        Ok(result) => result,
        Err(error) => match error.try_into_panic() {
            Ok(panic) => std::panic::resume_unwind(panic),
            // Only a runtime that is shutting down cancels a blocking call, and it drops this future next.
            Err(_) => std::future::pending().await,
        },
    }
}
