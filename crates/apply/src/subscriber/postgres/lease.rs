//! The lease: which instance applies a subscription.
//!
//! An advisory lock chooses the holder, on a connection of its own that the server ends if it falls silent. The lock
//! only keeps instances out of each other's way. What makes a stale one harmless is the epoch, which each new holder
//! raises and each commit must match.

use tokio_postgres::Client;
use tokio_util::sync::CancellationToken;
use walrace_postgres::{Connection, Server};

use crate::Error;
use crate::subscriber::pulse::{Pulse, SILENCE_ALLOWED};

/// The first halves of Walrace's advisory locks. The second is the subscription's id.
pub(super) const BOOKS_LOCK: i32 = 0x7761_6C00;
const LEASE_LOCK: i32 = 0x7761_6C01;
pub(super) const WRITER_LOCK: i32 = 0x7761_6C02;
/// Its second half is a hash of a ledger's key.
pub(super) const KEY_LOCK: i32 = 0x7761_6C03;

pub(super) const HOLDERS: &str = "FROM pg_locks WHERE locktype = 'advisory' AND granted AND objsubid = 2 \
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database()) \
    AND classid = $1::int4::oid AND objid = $2::int4::oid";

#[derive(Default)]
pub(super) enum Lease {
    #[default]
    None,
    Sought {
        id: i32,
        connection: Box<Connection>,
    },
    Held {
        id: i32,
        epoch: i64,
        pulse: Pulse,
    },
}

impl Lease {
    pub(super) async fn seek(server: &Server, id: i32) -> Result<Self, Error> {
        let connection = server.connect("walrace lease").await?;
        connection.batch_execute(&format!("SET idle_session_timeout = {}", SILENCE_ALLOWED.as_millis())).await?;
        Ok(Self::Sought { id, connection: Box::new(connection) })
    }

    pub(super) async fn try_take(&mut self, writer: &Client) -> Result<bool, Error> {
        let Self::Sought { id, connection } = self else { return Ok(matches!(self, Self::Held { .. })) };
        let id = *id;
        if !connection.query_one("SELECT pg_try_advisory_lock($1, $2)", &[&LEASE_LOCK, &id]).await?.get::<_, bool>(0) {
            return Ok(false);
        }
        let Self::Sought { connection, .. } = std::mem::take(self) else { unreachable!("it was matched above") };
        let pulse =
            Pulse::start(connection, |connection| Box::pin(async { connection.batch_execute("").await.is_ok() }));
        // The last holder may be frozen inside a transaction, with rows locked. If its role is another, so that it
        // cannot be ended, the next statement waits for it.
        _ = writer.execute(&format!("SELECT pg_terminate_backend(pid) {HOLDERS}"), &[&WRITER_LOCK, &id]).await;
        writer.execute("SELECT pg_advisory_lock($1, $2)", &[&WRITER_LOCK, &id]).await?;
        let raised = writer
            .query_opt("UPDATE walrace.subscription SET epoch = epoch + 1 WHERE id = $1 RETURNING epoch", &[&id])
            .await?;
        *self = Self::Held { id, epoch: raised.ok_or(Error::Fenced)?.get(0), pulse };
        Ok(true)
    }

    pub(super) async fn is_taken(client: &Client, id: i32) -> Result<bool, Error> {
        Ok(client.query_one(&format!("SELECT count(*) > 0 {HOLDERS}"), &[&LEASE_LOCK, &id]).await?.get(0))
    }

    pub(super) fn epoch(&self) -> Result<i64, Error> {
        match self {
            Self::Held { epoch, pulse, .. } if !pulse.lost.is_cancelled() => Ok(*epoch),
            _ => Err(Error::Fenced),
        }
    }

    pub(super) fn lost(&self) -> Option<CancellationToken> {
        if let Self::Held { pulse, .. } = self { Some(pulse.lost.clone()) } else { None }
    }

    pub(super) fn id(&self) -> i32 {
        match self {
            Self::None => 0,
            Self::Sought { id, .. } | Self::Held { id, .. } => *id,
        }
    }
}
