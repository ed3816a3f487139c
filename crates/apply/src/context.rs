//! What stays the same for as long as the service runs.

use tokio_util::sync::CancellationToken;
use walrace_distribution::control::{Message, Outcome};
use walrace_distribution::new_id;

use crate::Subscription;
use crate::log::{Listen, Post};
use crate::metrics::Metrics;

pub(crate) struct Context<'a> {
    pub(crate) subscription: &'a Subscription,
    pub(crate) metrics: Metrics,
    pub(crate) shutdown: &'a CancellationToken,
    pub(crate) post: Post,
}

impl Context<'_> {
    /// Has capture read the catalog and put a record in the log, which a quiet publisher may not cause for a while.
    pub(crate) fn send_tracer(&self) -> i64 {
        let id = new_id();
        (self.post)(&Message::Tracer { id });
        id
    }

    pub(crate) fn report(&self, tracer: i64, outcome: Outcome) {
        let (subscription, server) = (self.subscription.name().to_owned(), self.subscription.destination.to_string());
        (self.post)(&Message::Report { tracer, subscription: Some(subscription), server: Some(server), outcome });
    }
}

/// Safe to cancel.
pub(crate) async fn next_tracer(listener: &mut dyn Listen) -> i64 {
    loop {
        if let Message::Tracer { id } = listener.next().await {
            return id;
        }
    }
}
