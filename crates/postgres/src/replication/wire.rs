//! Requests and replies, one at a time, before streaming starts.

use std::io;

use bytes::{Buf, BytesMut};
use postgres_protocol::message::backend::{DataRowBody, Header, Message};
use postgres_protocol::message::frontend;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_postgres::fallible_iterator::FallibleIterator;

use crate::Error;
use crate::connect::Stream;
use crate::error::Report;

/// No reply to a command comes near this. Another protocol's greeting, read as a length, does.
const MAX_REPLY: usize = 16 << 20;
const COPY_BOTH_RESPONSE: u8 = b'W';

pub(super) type Row = Vec<Option<String>>;

pub(super) struct Wire {
    stream: Stream,
    unread: BytesMut,
    /// A command's replies have not all been read, and would be taken for the next one's.
    busy: bool,
}

enum Outcome {
    Done(Row),
    Streaming,
}

impl Wire {
    pub(super) fn new(stream: Stream) -> Self {
        Self { stream, unread: BytesMut::new(), busy: false }
    }

    pub(super) fn into_parts(self) -> (Stream, BytesMut) {
        (self.stream, self.unread)
    }

    /// The last row of the result, which is empty if there was none.
    pub(super) async fn query(&mut self, sql: &str) -> Result<Row, Error> {
        match self.command(sql).await? {
            Outcome::Done(row) => Ok(row),
            Outcome::Streaming => Err(Error::protocol("the server started to stream")),
        }
    }

    pub(super) async fn start_copy_both(&mut self, sql: &str) -> Result<(), Error> {
        match self.command(sql).await? {
            Outcome::Done(_) => Err(Error::protocol("the server did not start to stream")),
            Outcome::Streaming => Ok(()),
        }
    }

    pub(super) async fn send(&mut self, encode: impl FnOnce(&mut BytesMut) -> io::Result<()>) -> Result<(), Error> {
        let mut message = BytesMut::new();
        encode(&mut message).map_err(|error| Error::unusable(format!("cannot encode a request: {error}")))?;
        self.stream.write_all(&message).await.map_err(Error::io)?;
        self.stream.flush().await.map_err(Error::io)
    }

    /// The next message that is not a notice. An ErrorResponse is an error.
    pub(super) async fn receive(&mut self) -> Result<Message, Error> {
        self.next().await?.ok_or_else(|| Error::protocol("the server started to stream"))
    }

    async fn command(&mut self, sql: &str) -> Result<Outcome, Error> {
        if std::mem::replace(&mut self.busy, true) {
            return Err(Error::unavailable("an earlier command on the replication connection did not finish"));
        }
        self.send(|out| frontend::query(sql, out)).await?;
        let mut outcome = Ok(Row::new());
        loop {
            match self.next().await {
                Ok(None) => return Ok(Outcome::Streaming),
                Ok(Some(Message::DataRow(body))) => outcome = outcome.and(row(&body)),
                Ok(Some(Message::ReadyForQuery(_))) => {
                    self.busy = false;
                    return outcome.map(Outcome::Done);
                }
                Ok(Some(_)) => {}
                Err(error) if error.code().is_some() => outcome = outcome.and(Err(error)),
                // A fatal error is followed by the end of the stream, and says more than that does.
                Err(error) => return outcome.and(Err(error)),
            }
        }
    }

    /// `None` is CopyBothResponse, which postgres-protocol does not know.
    async fn next(&mut self) -> Result<Option<Message>, Error> {
        loop {
            if let Some(header) = Header::parse(&self.unread).map_err(Error::protocol)? {
                let size = header.len() as usize + 1;
                if size > MAX_REPLY {
                    return Err(Error::protocol("a message is too long; check the host and port"));
                }
                if header.tag() == COPY_BOTH_RESPONSE && self.unread.len() >= size {
                    self.unread.advance(size);
                    return Ok(None);
                }
            }
            match Message::parse(&mut self.unread).map_err(Error::protocol)? {
                Some(Message::NoticeResponse(body)) => Report::parse(body.fields()).log_as_notice(),
                Some(Message::ErrorResponse(body)) => return Err(Error::server(Report::parse(body.fields()))),
                Some(message) => return Ok(Some(message)),
                None => {
                    self.unread.reserve(4096);
                    if self.stream.read_buf(&mut self.unread).await.map_err(Error::io)? == 0 {
                        return Err(Error::closed());
                    }
                }
            }
        }
    }
}

/// Lossy, because a timeline history file is sent as it is on disk, and its comments may be in any encoding.
fn row(body: &DataRowBody) -> Result<Row, Error> {
    let text = |range| body.buffer().get(range).map(|bytes| String::from_utf8_lossy(bytes).into_owned());
    body.ranges().map(|range| Ok(range.and_then(text))).collect().map_err(Error::protocol)
}
