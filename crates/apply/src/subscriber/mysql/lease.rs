//! The lease: which instance applies a subscription.
//!
//! A named lock chooses the holder, on a connection of its own that the server ends if it falls silent. The lock only
//! keeps instances out of each other's way. What makes a stale one harmless is the epoch, which each new holder raises
//! and each commit must match. A commit must also find the progress that the last one left, which a restore from a backup
//! takes back.

use mysql_async::Value as Parameter;
use tokio_util::sync::CancellationToken;

use super::Mysql;
use super::connection::Connection;
use crate::Error;
use crate::subscriber::pulse::{Pulse, SILENCE_ALLOWED};

/// Finds the subscription's row only if it is as this holder left it.
pub(super) const AS_LEFT: &str = "name = ? AND id = ? AND epoch = ? AND CAST(progress AS BINARY) <=> CAST(? AS BINARY)";

#[derive(Default)]
pub(super) enum Lease {
    #[default]
    None,
    Sought {
        id: u32,
        connection: Connection,
    },
    Held {
        id: u32,
        epoch: u64,
        /// As it was when the lease was taken, or as the last commit wrote it.
        progress: Option<String>,
        pulse: Pulse,
    },
}

impl Mysql {
    pub(super) async fn take_lease(&mut self) -> Result<bool, Error> {
        let (id, mut connection) = match std::mem::take(&mut self.lease) {
            Lease::None => (self.register().await?, self.server.connect().await?),
            Lease::Sought { id, connection } => (id, connection),
            held @ Lease::Held { .. } => {
                self.lease = held;
                return Ok(true);
            }
        };
        connection.run(&format!("SET SESSION wait_timeout = {}", SILENCE_ALLOWED.as_secs())).await?;
        if !lock(&mut connection, "lease", id, 0).await? {
            self.lease = Lease::Sought { id, connection };
            return Ok(false);
        }
        let pulse = Pulse::start(connection, |connection| Box::pin(async { connection.run("DO 0").await.is_ok() }));
        // The last holder may be frozen with rows locked, or its DDL may have outlived it. If its user is another, so
        // that it cannot be ended, this waits for it.
        for (role, connection) in [("writer", &mut self.writer), ("ddl", &mut self.aside)] {
            if let Some(stale) = holder(connection, role, id).await? {
                _ = connection.run(&format!("KILL {stale}")).await;
            }
            await_lock(connection, role, id).await?;
        }
        self.writer.execute("UPDATE walrace_subscription SET epoch = epoch + 1 WHERE id = ?", vec![id.into()]).await?;
        let sql = "SELECT epoch, progress FROM walrace_subscription WHERE id = ?";
        let (epoch, progress) = self.writer.first(sql, vec![id.into()]).await?.ok_or(Error::Fenced)?;
        self.lease = Lease::Held { id, epoch, progress, pulse };
        Ok(true)
    }

    /// For work that no commit will check. Outside a transaction too.
    pub(super) async fn require_lease(&mut self) -> Result<(), Error> {
        let (sql, values) = (format!("SELECT 1 FROM walrace_subscription WHERE {AS_LEFT}"), self.as_left()?);
        self.aside.first::<u8>(&sql, values).await?.map(drop).ok_or(Error::Fenced)
    }

    /// The values for `AS_LEFT`.
    pub(super) fn as_left(&self) -> Result<Vec<Parameter>, Error> {
        match &self.lease {
            Lease::Held { id, epoch, progress, pulse } if !pulse.lost.is_cancelled() => {
                Ok(vec![self.who(), id.into(), epoch.into(), progress.as_deref().into()])
            }
            _ => Err(Error::Fenced),
        }
    }
}

impl Lease {
    pub(super) async fn is_taken(connection: &mut Connection, id: u32) -> Result<bool, Error> {
        Ok(holder(connection, "lease", id).await?.is_some())
    }

    pub(super) fn note_commit(&mut self, committed: Option<&String>) {
        if let Self::Held { progress, .. } = self {
            *progress = committed.cloned();
        }
    }

    pub(super) fn lost(&self) -> Option<CancellationToken> {
        if let Self::Held { pulse, .. } = self { Some(pulse.lost.clone()) } else { None }
    }

    pub(super) fn id(&self) -> u32 {
        match self {
            Self::None => 0,
            Self::Sought { id, .. } | Self::Held { id, .. } => *id,
        }
    }
}

pub(super) async fn await_lock(connection: &mut Connection, role: &str, id: u32) -> Result<(), Error> {
    let late = || Error::passing(format!("another connection has held Walrace's {role} lock for a minute; end it"));
    lock(connection, role, id, 60).await?.then_some(()).ok_or_else(late)
}

async fn lock(connection: &mut Connection, role: &str, id: u32, seconds: u32) -> Result<bool, Error> {
    let sql = format!("SELECT GET_LOCK({}, {seconds}) <=> 1", name(role, id));
    Ok(connection.first(&sql, vec![]).await? == Some(true))
}

pub(super) async fn unlock(connection: &mut Connection, role: &str, id: u32) -> Result<(), Error> {
    connection.run(&format!("DO RELEASE_LOCK({})", name(role, id))).await.map(drop)
}

async fn holder(connection: &mut Connection, role: &str, id: u32) -> Result<Option<u64>, Error> {
    Ok(connection.first(&format!("SELECT IS_USED_LOCK({})", name(role, id)), vec![]).await?.flatten())
}

/// Names are shared by the whole server, and have at most 64 characters.
fn name(role: &str, id: u32) -> String {
    format!("CONCAT('walrace {role} {id} ', LEFT(SHA2(DATABASE(), 256), 32))")
}
