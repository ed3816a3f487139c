//! Noticing a pooler that gives each transaction another server connection.
//!
//! Behind one, a session's settings and locks would be lost to Walrace and met by the pool's other clients. So this runs
//! before anything is set, and itself changes nothing. A pooler in session mode passes.

use std::time::Duration;

use super::Session;
use crate::Error;

const BACKEND: &str = "SELECT pg_catalog.pg_backend_pid()";
/// A busy pool may give a client the same server connection twice by chance.
const ROUNDS: usize = 4;
/// A pool in session mode that has no connection to spare keeps a second client waiting.
const PATIENCE: Duration = Duration::from_secs(3);

/// `another` logs in a second time. It is awaited only if something stands between Walrace and the server.
pub(super) async fn refuse_shared_sessions<S: Session>(
    session: &mut S,
    another: impl Future<Output = Result<S, Error>>,
) -> Result<(), Error> {
    let Some(announced) = session.announced_pid().await else { return Ok(()) };
    let backend = session.ask(BACKEND).await?;
    if backend == Some(announced.to_string()) {
        return Ok(());
    }
    let Ok(Ok(mut other)) = tokio::time::timeout(PATIENCE, another).await else { return Ok(()) };
    for _ in 0..ROUNDS {
        // The open transaction keeps whichever server connection the other client is given.
        let Ok(theirs) = tokio::time::timeout(PATIENCE, other.ask(&format!("BEGIN; {BACKEND}"))).await else { break };
        let is_shared = theirs? == backend || session.ask(BACKEND).await? != backend;
        other.ask("ROLLBACK").await?;
        if is_shared {
            return Err(Error::pooled());
        }
    }
    Ok(())
}
