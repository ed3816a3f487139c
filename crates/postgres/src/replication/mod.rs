//! A client for the logical replication protocol.
//!
//! It is written directly on postgres-protocol because tokio-postgres can neither ask for a replication connection
//! nor enter copy-both mode, and the published alternatives each lack something that the ordinary connections have:
//! several hosts, Unix sockets, client certificates or channel binding. Owning the socket also lets the stream be
//! handed on in large batches, bounded in bytes, while status replies go out independently.

mod login;
mod receiver;
mod sender;
mod throttle;
mod wire;

use std::str::FromStr;

use tokio_postgres::error::SqlState;
use walrace_event::Lsn;

pub use self::receiver::{Frame, Frames, Receiver};
pub use self::sender::{Confirmation, Sender};
pub use self::throttle::ReadThrottle;
use self::wire::{Row, Wire};
use crate::connect::{self, Login, Session, Stream};
use crate::{Error, Server, quote_ident};

/// A replication connection that is not streaming yet. If a command's future is dropped before it ends, later
/// commands fail.
pub struct Client {
    wire: Wire,
    version: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct System {
    pub id: u64,
    pub timeline: u32,
    pub flushed: Lsn,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ExportedSnapshot {
    /// For `SET TRANSACTION SNAPSHOT`.
    pub name: String,
    /// The snapshot sees exactly the transactions that committed before this.
    pub lsn: Lsn,
}

impl Client {
    /// An `application_name` in the connection string or the environment outranks the one given here.
    pub async fn connect(server: &Server, application_name: &str) -> Result<Self, Error> {
        connect::establish(server, application_name).await
    }

    /// Runs SQL or a replication command, and discards any rows.
    pub async fn execute(&mut self, sql: &str) -> Result<(), Error> {
        self.wire.query(sql).await.map(drop)
    }

    pub async fn identify(&mut self) -> Result<System, Error> {
        let row = self.wire.query("IDENTIFY_SYSTEM").await?;
        Ok(System { id: value(&row, 0)?, timeline: value(&row, 1)?, flushed: value(&row, 2)? })
    }

    /// Each ancestor of `timeline`, oldest first, with the LSN at which it was left.
    pub async fn timeline_history(&mut self, timeline: u32) -> Result<Vec<(u32, Lsn)>, Error> {
        if timeline <= 1 {
            return Ok(Vec::new());
        }
        let row = self.wire.query(&format!("TIMELINE_HISTORY {timeline}")).await?;
        parse_history(&value::<String>(&row, 1)?).ok_or_else(|| Error::protocol("malformed timeline history"))
    }

    /// Creates a permanent slot, and returns the LSN at which its stream starts. It waits for every transaction
    /// that is writing.
    pub async fn create_slot(&mut self, name: &str) -> Result<Lsn, Error> {
        let options = match self.version {
            ..15 => "NOEXPORT_SNAPSHOT",
            15..17 => "(SNAPSHOT 'nothing')",
            17.. => "(SNAPSHOT 'nothing', FAILOVER true)",
        };
        let command = format!("CREATE_REPLICATION_SLOT {} LOGICAL pgoutput {options}", quote_ident(name));
        value(&self.run_slot_command(&command).await?, 1)
    }

    /// Creates a slot that lasts as long as this connection. Its snapshot can be imported only until the next
    /// command.
    pub async fn export_snapshot(&mut self, slot_name: &str) -> Result<ExportedSnapshot, Error> {
        let options = if self.version < 15 { "EXPORT_SNAPSHOT" } else { "(SNAPSHOT 'export')" };
        let command =
            format!("CREATE_REPLICATION_SLOT {} TEMPORARY LOGICAL pgoutput {options}", quote_ident(slot_name));
        let row = self.run_slot_command(&command).await?;
        Ok(ExportedSnapshot { name: value(&row, 2)?, lsn: value(&row, 1)? })
    }

    /// A server that waits for writers does not read its socket, and would keep the slot and its WAL sender after this
    /// process had gone. So it is told to watch the connection. Only SQL starts that timer, which then runs on.
    async fn run_slot_command(&mut self, command: &str) -> Result<Row, Error> {
        match self.wire.query("SET client_connection_check_interval = '1s'; SELECT").await {
            // The server cannot do it on every operating system.
            Err(error) if error.code() != Some(&SqlState::INVALID_PARAMETER_VALUE) => Err(error),
            _ => self.wire.query(command).await,
        }
    }

    /// Takes the slot, and streams from its confirmed position.
    pub async fn start(mut self, slot: &str, publication: &str, from: Lsn) -> Result<(Receiver, Sender), Error> {
        self.wire.start_copy_both(&start_command(slot, publication, from)).await?;
        let (stream, unread) = self.wire.into_parts();
        let (reader, writer) = tokio::io::split(stream);
        Ok((Receiver::new(reader, &unread), Sender::new(writer)))
    }
}

impl Session for Client {
    /// The server sends each message by itself. Only a full window makes its kernel merge them into packets.
    const RECEIVE_BUFFER: Option<usize> = Some(128 << 10);

    async fn log_in(stream: Stream, login: &Login<'_>) -> Result<Self, Error> {
        let binding = stream.binding();
        let mut wire = Wire::new(stream);
        let version = login::log_in(&mut wire, login, binding).await?;
        Ok(Self { wire, version })
    }

    fn version(&self) -> u32 {
        self.version
    }

    async fn query_value(&mut self, sql: &str) -> Result<Option<String>, Error> {
        Ok(self.wire.query(sql).await?.into_iter().next().flatten())
    }
}

fn start_command(slot: &str, publication: &str, from: Lsn) -> String {
    // Not `quote_literal`: the replication grammar has no E'' strings, and takes a backslash as it is.
    let names = quote_ident(publication).replace('\'', "''");
    let slot = quote_ident(slot);
    format!(
        "START_REPLICATION SLOT {slot} LOGICAL {from} (proto_version '1', publication_names '{names}', messages 'true')"
    )
}

fn value<T: FromStr>(row: &Row, index: usize) -> Result<T, Error> {
    row.get(index)
        .and_then(|text| text.as_ref()?.parse().ok())
        .ok_or_else(|| Error::protocol(format!("column {} of a replication command's result is invalid", index + 1)))
}

fn parse_history(file: &str) -> Option<Vec<(u32, Lsn)>> {
    let entries = file.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    entries
        .map(|line| {
            let mut words = line.split_ascii_whitespace();
            Some((words.next()?.parse().ok()?, words.next()?.parse().ok()?))
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_publication_is_an_identifier_inside_a_literal() {
        assert!(start_command("s", r#"My "Pub's\"#, Lsn(0)).contains(r#"publication_names '"My ""Pub''s\"',"#));
    }

    #[test]
    fn a_history_file_lists_the_switch_points() {
        let file = "1\t0/3000158\tno recovery target specified\n\n# note\n2\t1/A0\tat restore point \"x\"\n";
        assert_eq!(parse_history(file), Some(vec![(1, Lsn(0x300_0158)), (2, Lsn(0x1_0000_00A0))]));
        assert_eq!(parse_history("1\n"), None);
    }
}
