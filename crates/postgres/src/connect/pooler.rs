//! Noticing a pooler that gives each transaction another server connection.
//!
//! Behind one, Walrace's settings and locks would stay on a connection that other clients then get. So this runs
//! before anything is set, and itself changes nothing. A pooler in session mode passes.

use std::time::Duration;

use super::Session;
use crate::Error;

const BACKEND: &str = "SELECT pg_catalog.pg_backend_pid()";
/// A busy pool may give a client the same server connection twice by chance.
const ROUNDS: usize = 4;
/// A pool in session mode that has no connection to spare keeps a second client waiting.
const SECOND_CLIENT_TIMEOUT: Duration = Duration::from_secs(3);

/// `another` logs in a second time. It is awaited only if something stands between Walrace and the server.
pub(super) async fn refuse_shared_sessions<S: Session>(
    session: &mut S,
    another: impl Future<Output = Result<S, Error>>,
) -> Result<(), Error> {
    let Some(announced) = session.announced_pid().await else { return Ok(()) };
    let backend = session.query_value(BACKEND).await?;
    if backend == Some(announced.to_string()) {
        return Ok(());
    }
    let Ok(Ok(mut other)) = tokio::time::timeout(SECOND_CLIENT_TIMEOUT, another).await else { return Ok(()) };
    for _ in 0..ROUNDS {
        // The open transaction keeps whichever server connection the other client is given.
        let Ok(theirs) =
            tokio::time::timeout(SECOND_CLIENT_TIMEOUT, other.query_value(&format!("BEGIN; {BACKEND}"))).await
        else {
            break;
        };
        let is_shared = theirs? == backend || session.query_value(BACKEND).await? != backend;
        other.query_value("ROLLBACK").await?;
        if is_shared {
            return Err(Error::pooled());
        }
    }
    Ok(())
}
