//! Keeping a lease's connection alive, and noticing when it is not.
//!
//! A statement may rightly take hours, so none has a timeout. A ping may not, which is how a subscriber that has fallen
//! silent is told from a slow one.

use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

/// By either side: the server is told to end the connection after as long.
pub(super) const SILENCE_ALLOWED: Duration = Duration::from_secs(20);
const PING_EVERY: Duration = Duration::from_secs(4);

/// Dropping it closes the connection.
pub(super) struct Pulse {
    pub(super) lost: CancellationToken,
    _task: AbortOnDropHandle<()>,
}

impl Pulse {
    pub(super) fn start<C: Send + 'static>(mut connection: C, ping: fn(&mut C) -> BoxFuture<'_, bool>) -> Self {
        let lost = CancellationToken::new();
        let guard = lost.clone().drop_guard();
        let task = tokio::spawn(async move {
            let _guard = guard;
            while timeout(SILENCE_ALLOWED, ping(&mut connection)).await == Ok(true) {
                sleep(PING_EVERY).await;
            }
        });
        Self { lost, _task: AbortOnDropHandle::new(task) }
    }
}
