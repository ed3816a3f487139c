//! The reading half of a replication stream.
//!
//! Every frame is delivered once and in order, and a failure only after the frames that preceded it. All progress
//! is kept in the receiver and none in a future, which is what makes `receive` cancel-safe.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::{iter, mem};

use bytes::{Bytes, BytesMut};
use postgres_protocol::message::backend::{Header, Message};
use tokio::io::{AsyncReadExt, ReadHalf};
use walrace_event::{Lsn, Timestamp};

use crate::connect::Stream;
use crate::error::Report;
use crate::{Error, POSTGRES_EPOCH};

const BATCH_SIZE: usize = 1 << 20;
/// The server builds each message in one allocation of less than 1 GiB.
const MAX_MESSAGE: usize = (1 << 30) + HEADER_SIZE;
const HEADER_SIZE: usize = 5;
const COPY_DATA: u8 = b'd';

pub struct Receiver {
    reader: ReadHalf<Stream>,
    buffer: Vec<u8>,
    /// How much of the buffer is whole, checked messages. If it is not zero, they include a frame.
    ready: usize,
    failure: Option<Error>,
    largest: usize,
}

/// One or more frames, as they came off the socket.
#[derive(Clone)]
pub struct Frames(Bytes);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Frame<'a> {
    /// For a change, `lsn` is its own.
    Data {
        lsn: Lsn,
        sent: Timestamp,
        message: &'a [u8],
    },
    Keepalive {
        wal_end: Lsn,
    },
}

impl Receiver {
    pub(super) fn new(reader: ReadHalf<Stream>, unread: &[u8]) -> Self {
        Self { reader, buffer: new_buffer(unread), ready: 0, failure: None, largest: MAX_MESSAGE }
    }

    /// Fails at the start of a larger message, for which the process has no memory.
    pub fn limit_to(&mut self, bytes: usize) {
        self.largest = bytes;
    }

    /// Waits for one frame, then takes whatever else has arrived, up to 1 MiB or one larger frame. Cancel-safe.
    pub async fn receive(&mut self) -> Result<Frames, Error> {
        loop {
            if self.failure.is_none() {
                self.failure = self.scan().err();
            }
            match &self.failure {
                Some(_) if self.ready > 0 => return Ok(self.take()),
                Some(failure) => return Err(failure.clone()),
                None if self.buffer.len() == self.buffer.capacity() => return Ok(self.take()),
                None => {}
            }
            let may_wait = self.ready == 0;
            let read = {
                let mut read = pin!(self.reader.read_buf(&mut self.buffer));
                poll_fn(|cx| match read.as_mut().poll(cx) {
                    Poll::Pending if !may_wait => Poll::Ready(None),
                    poll => poll.map(Some),
                })
                .await
            };
            match read {
                None => return Ok(self.take()),
                Some(Ok(0)) => self.failure = Some(Error::closed()),
                Some(Ok(_)) => {}
                Some(Err(error)) => self.failure = Some(Error::io(error)),
            }
        }
    }

    /// Checks the messages that have become whole. Afterwards a frame is ready, or the buffer has room to read into.
    fn scan(&mut self) -> Result<(), Error> {
        while let Some(header) = Header::parse(&self.buffer[self.ready..]).map_err(Error::protocol)? {
            let size = header.len() as usize + 1;
            if size > MAX_MESSAGE {
                return Err(Error::protocol("a replication message is too long"));
            }
            if size > self.largest {
                return Err(Error::unusable(format!(
                    "a change of {size} bytes is larger than the {} that this process's memory limit has room for; \
                     raise the limit to three times the change's size, and 64 MiB more",
                    self.largest
                )));
            }
            let Some(message) = self.buffer.get(self.ready..self.ready + size) else {
                if self.ready == 0 {
                    self.buffer.reserve_exact(size - self.buffer.len());
                }
                break;
            };
            if header.tag() == COPY_DATA {
                Frame::parse(&message[HEADER_SIZE..]).ok_or_else(|| Error::protocol("malformed replication frame"))?;
                self.ready += size;
            } else {
                handle_other_message(message)?;
                self.buffer.drain(self.ready..self.ready + size);
            }
        }
        Ok(())
    }

    fn take(&mut self) -> Frames {
        let ready = mem::take(&mut self.ready);
        if self.buffer.capacity() > BATCH_SIZE {
            // The buffer grew for one large frame, and leaves with it.
            let rest = new_buffer(&self.buffer[ready..]);
            let mut frames = mem::replace(&mut self.buffer, rest);
            frames.truncate(ready);
            return Frames(frames.into_boxed_slice().into());
        }
        // A copy, so that a small batch waiting in a queue holds no more memory than its size says.
        let frames = Bytes::copy_from_slice(&self.buffer[..ready]);
        self.buffer.drain(..ready);
        Frames(frames)
    }
}

fn new_buffer(unread: &[u8]) -> Vec<u8> {
    let mut buffer = Vec::with_capacity(BATCH_SIZE);
    buffer.extend_from_slice(unread);
    buffer
}

/// Handles a message that is not a frame.
fn handle_other_message(message: &[u8]) -> Result<(), Error> {
    match Message::parse(&mut BytesMut::from(message)).map_err(Error::protocol)? {
        Some(Message::NoticeResponse(body)) => {
            Report::parse(body.fields()).log_as_notice();
            Ok(())
        }
        Some(Message::ParameterStatus(_)) => Ok(()),
        Some(Message::ErrorResponse(body)) => Err(Error::server(Report::parse(body.fields()))),
        // A server that is shutting down sends CommandComplete with no CopyDone.
        Some(Message::CopyDone | Message::CommandComplete(_)) => {
            Err(Error::unavailable("PostgreSQL ended the replication stream"))
        }
        _ => Err(Error::protocol("a message that does not belong in a replication stream")),
    }
}

impl Frames {
    /// In bytes.
    pub fn size(&self) -> usize {
        self.0.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = Frame<'_>> {
        let mut rest = &self.0[..];
        iter::from_fn(move || {
            let header = Header::parse(rest).expect("the receiver checked each header")?;
            let (message, after) = rest.split_at(header.len() as usize + 1);
            rest = after;
            Some(Frame::parse(&message[HEADER_SIZE..]).expect("the receiver checked each frame"))
        })
    }
}

impl<'a> Frame<'a> {
    fn parse(body: &'a [u8]) -> Option<Self> {
        let word = |at: usize| body.get(at..)?.first_chunk().copied().map(u64::from_be_bytes);
        match body.first()? {
            b'w' => {
                let sent = Timestamp(word(17)?.cast_signed().saturating_add(POSTGRES_EPOCH));
                Some(Self::Data { lsn: Lsn(word(1)?), sent, message: body.get(25..)? })
            }
            b'k' => Some(Self::Keepalive { wal_end: Lsn(word(1)?) }),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::io::{AsyncWriteExt, DuplexStream};
    use tokio_postgres::error::SqlState;

    use super::*;

    fn connect() -> (Receiver, DuplexStream) {
        let (stream, server) = Stream::in_memory();
        (Receiver::new(tokio::io::split(stream).0, &[]), server)
    }

    fn message(tag: u8, body: &[u8]) -> Vec<u8> {
        [&[tag][..], &(body.len() as u32 + 4).to_be_bytes(), body].concat()
    }

    fn data(payload: &[u8]) -> Vec<u8> {
        message(COPY_DATA, &[&b"w"[..], &[0; 24], payload].concat())
    }

    fn frame(message: &[u8]) -> Frame<'_> {
        Frame::Data { lsn: Lsn(0), sent: Timestamp(POSTGRES_EPOCH), message }
    }

    #[tokio::test]
    async fn frames_come_before_the_error_that_follows_them() {
        let (mut receiver, mut server) = connect();
        let notice = message(b'N', b"C00000\0Mhello\0\0");
        let keepalive = message(COPY_DATA, b"k\0\0\0\0\0\0\0\x07\0\0\0\0\0\0\0\0\x01");
        let error = message(b'E', b"C57P01\0Mgoodbye\0Dsecret\0\0");
        server.write_all(&[data(b"a"), notice, keepalive, error].concat()).await.unwrap();
        let frames = receiver.receive().await.unwrap();
        let keepalive = Frame::Keepalive { wal_end: Lsn(7) };
        assert_eq!(frames.iter().collect::<Vec<_>>(), [frame(b"a"), keepalive]);
        let error = receiver.receive().await.err().unwrap();
        assert_eq!(error.code(), Some(&SqlState::ADMIN_SHUTDOWN));
        assert!(!format!("{error:?}").contains("secret"));
    }

    #[tokio::test]
    async fn a_cancelled_receive_loses_nothing() {
        let (mut receiver, mut server) = connect();
        for byte in data(b"abc") {
            assert!(tokio::time::timeout(Duration::ZERO, receiver.receive()).await.is_err());
            server.write_u8(byte).await.unwrap();
        }
        drop(server);
        assert_eq!(receiver.receive().await.unwrap().iter().collect::<Vec<_>>(), [frame(b"abc")]);
        assert!(receiver.receive().await.err().unwrap().is_transient());
    }

    #[tokio::test]
    async fn batches_are_bounded_and_a_large_frame_leaves_no_large_buffer() {
        let (mut receiver, mut server) = connect();
        let sizes = [vec![1000; 3000], vec![3 * BATCH_SIZE, BATCH_SIZE - 30, BATCH_SIZE - 29, 5]].concat();
        let payloads: Vec<_> = sizes.iter().enumerate().map(|(index, &size)| vec![index as u8; size]).collect();
        for payload in &payloads {
            server.write_all(&data(payload)).await.unwrap();
        }
        drop(server);
        let mut expected = payloads.iter();
        while let Ok(frames) = receiver.receive().await {
            assert!(frames.size() > 0 && (frames.size() <= BATCH_SIZE || frames.iter().count() == 1));
            assert!(frames.iter().all(|got| got == frame(expected.next().unwrap())));
            assert_eq!(receiver.buffer.capacity(), BATCH_SIZE);
        }
        assert_eq!(expected.len(), 0);
    }

    #[tokio::test]
    async fn a_frame_past_the_limit_is_refused_by_its_header() {
        let (mut receiver, mut server) = connect();
        receiver.limit_to(2 * BATCH_SIZE);
        server.write_all(&[data(b"a"), b"d\x10\0\0\0".into()].concat()).await.unwrap();
        assert_eq!(receiver.receive().await.unwrap().iter().collect::<Vec<_>>(), [frame(b"a")]);
        let error = receiver.receive().await.err().unwrap();
        assert!(!error.is_transient() && error.to_string().contains("raise the limit"), "{error}");
        assert_eq!(receiver.buffer.capacity(), BATCH_SIZE);
    }

    #[tokio::test]
    async fn malformed_input_is_a_lasting_error() {
        for bytes in [message(COPY_DATA, b"w1"), message(b'?', b""), b"d\0\0\0\0".into(), b"d\x7f\0\0\0".into()] {
            let (mut receiver, mut server) = connect();
            server.write_all(&bytes).await.unwrap();
            assert!(!receiver.receive().await.err().unwrap().is_transient());
        }
    }
}
