//! The writing half of a replication stream.

use std::time::Duration;

use bytes::{BufMut, BytesMut};
use postgres_protocol::message::frontend;
use tokio::io::{AsyncWriteExt, WriteHalf};
use walrace_event::{Lsn, Timestamp};

use crate::connect::Stream;
use crate::{Error, POSTGRES_EPOCH};

const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);
/// The length word, a tag, three positions, a time and a flag.
const STATUS_LENGTH: u32 = 4 + 1 + 3 * 8 + 8 + 1;

/// The socket closes when this and its [`Receiver`](super::Receiver) are both gone.
pub struct Sender {
    writer: WriteHalf<Stream>,
    /// Kept between calls, so that a send which was cancelled half way is finished by the next.
    unsent: BytesMut,
}

#[derive(Clone, Copy, Default)]
pub struct Confirmation {
    /// The server may forget everything up to here.
    pub flushed: Lsn,
    /// Matters only to commits under `synchronous_commit = remote_apply`.
    pub applied: Lsn,
}

impl Sender {
    pub(super) fn new(writer: WriteHalf<Stream>) -> Self {
        Self { writer, unsent: BytesMut::new() }
    }

    /// Cancel-safe.
    ///
    /// A second status follows with no flushed position. The slot keeps what the first one confirmed, and the server
    /// passes over such a client when it picks its synchronous standbys, so commits wait for a real one.
    pub async fn send_status(&mut self, confirmation: Confirmation, reply_wanted: bool) -> Result<(), Error> {
        let Confirmation { flushed, applied } = confirmation;
        self.put_status([flushed, flushed, applied], false);
        self.put_status([flushed, Lsn(0), applied], reply_wanted);
        self.flush().await
    }

    fn put_status(&mut self, written_flushed_applied: [Lsn; 3], reply_wanted: bool) {
        self.unsent.put_u8(b'd');
        self.unsent.put_u32(STATUS_LENGTH);
        self.unsent.put_u8(b'r');
        for lsn in written_flushed_applied {
            self.unsent.put_u64(lsn.0);
        }
        self.unsent.put_i64(Timestamp::now().0.saturating_sub(POSTGRES_EPOCH));
        self.unsent.put_u8(reply_wanted.into());
    }

    /// Ends the protocol cleanly, so that the server frees the slot without logging a lost connection. Best effort.
    pub async fn close(mut self) {
        frontend::copy_done(&mut self.unsent);
        frontend::terminate(&mut self.unsent);
        let _ = tokio::time::timeout(CLOSE_TIMEOUT, self.flush()).await;
    }

    async fn flush(&mut self) -> Result<(), Error> {
        self.writer.write_all_buf(&mut self.unsent).await.map_err(Error::io)?;
        self.writer.flush().await.map_err(Error::io)
    }
}
