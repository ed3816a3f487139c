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
pub const SILENCE_ALLOWED: Duration = Duration::from_secs(20);
const PING_EVERY: Duration = Duration::from_secs(4);

/// A lock that belongs to a connection of its own. Dropping it closes that connection.
#[derive(Default)]
pub enum SessionLock<C> {
    #[default]
    None,
    Sought(C),
    Held {
        lost: CancellationToken,
        pings: AbortOnDropHandle<()>,
    },
    /// Another's, under which an extra writer works.
    Shared(Option<CancellationToken>),
}

impl<C: Send + 'static> SessionLock<C> {
    /// Call once the connection has the lock.
    pub fn held(mut connection: C, ping: fn(&mut C) -> BoxFuture<'_, bool>) -> Self {
        let lost = CancellationToken::new();
        let guard = lost.clone().drop_guard();
        let task = tokio::spawn(async move {
            let _guard = guard;
            while timeout(SILENCE_ALLOWED, ping(&mut connection)).await == Ok(true) {
                sleep(PING_EVERY).await;
            }
        });
        Self::Held { lost, pings: AbortOnDropHandle::new(task) }
    }

    pub fn shared(&self) -> Self {
        Self::Shared(self.lost())
    }

    pub fn lost(&self) -> Option<CancellationToken> {
        match self {
            Self::Held { lost, .. } | Self::Shared(Some(lost)) => Some(lost.clone()),
            _ => None,
        }
    }
}
