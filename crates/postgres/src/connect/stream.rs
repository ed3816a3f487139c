//! The bytes under a connection: a TCP or Unix socket, and TLS.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use bytes::BytesMut;
use postgres_protocol::message::frontend;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, ReadBuf};
use tokio::net::{TcpStream, UnixStream};
use tokio_rustls::TlsConnector;

use super::certificate;
use crate::server::{Host, HostKind, SslMode, Tcp};
use crate::{Error, Server};

/// Left to itself, rustls reads a few kilobytes per system call.
const TLS_READ_SIZE: usize = 128 << 10;
/// Over a longer round trip, a small receive buffer would limit the rate.
const NEARBY_ROUND_TRIP: Duration = Duration::from_millis(2);

#[derive(Clone)]
pub(super) enum Address {
    Tcp(SocketAddr),
    Unix(PathBuf),
}

impl Address {
    pub(super) async fn resolve(host: &Host) -> Result<Vec<Self>, Error> {
        Ok(match host.kind {
            HostKind::Address(address) => vec![Self::Tcp((address, host.port).into())],
            HostKind::Named => tokio::net::lookup_host((host.name.as_str(), host.port))
                .await
                .map_err(Error::io)?
                .map(Self::Tcp)
                .collect(),
            HostKind::Socket => {
                // `@` stands for the zero byte that starts a name in the abstract namespace.
                let folder = host.name.strip_prefix('@').map_or_else(|| host.name.clone(), |name| format!("\0{name}"));
                vec![Self::Unix(format!("{folder}/.s.PGSQL.{}", host.port).into())]
            }
        })
    }
}

/// How to reach one address of one host. A request to cancel must take the same route as its query.
#[derive(Clone)]
pub(crate) struct Route {
    address: Address,
    name: String,
    tcp: Tcp,
    tls: Option<Arc<ClientConfig>>,
    mode: SslMode,
    direct: bool,
    receive_buffer: Option<usize>,
}

impl Route {
    pub(super) fn new(server: &Server, host: &Host, address: Address, receive_buffer: Option<usize>) -> Self {
        let (mode, direct) = (server.tls.mode, server.tls.direct);
        Self { address, name: host.name.clone(), tcp: server.tcp, tls: None, mode, direct, receive_buffer }
    }

    pub(super) fn with_tls(self, tls: Option<Arc<ClientConfig>>) -> Self {
        Self { tls, ..self }
    }

    pub(crate) async fn open(&self) -> Result<Stream, Error> {
        let address = match &self.address {
            Address::Unix(path) => return UnixStream::connect(path).await.map(Stream::plain).map_err(Error::io),
            Address::Tcp(address) => *address,
        };
        let began = Instant::now();
        let mut socket = TcpStream::connect(address).await.map_err(Error::io)?;
        let receive_buffer = self.receive_buffer.filter(|_| began.elapsed() < NEARBY_ROUND_TRIP);
        tune(&socket, &self.tcp, receive_buffer)
            .map_err(|error| Error::unusable(format!("cannot set the TCP options: {error}")))?;
        let Some(config) = &self.tls else { return Ok(Stream::plain(socket)) };
        if !self.direct && !offers_tls(&mut socket).await? {
            if self.mode >= SslMode::Require {
                return Err(Error::unusable("the server does not offer TLS; set ssl = on there, or lower sslmode"));
            }
            return Ok(Stream::plain(socket));
        }
        let name = match ServerName::try_from(self.name.clone()) {
            Ok(name) => name,
            Err(_) if self.mode < SslMode::VerifyFull => address.ip().into(),
            Err(_) => return Err(Error::unusable("the host is not a name that a certificate can hold")),
        };
        let socket = BufReader::with_capacity(TLS_READ_SIZE, socket);
        let stream = TlsConnector::from(config.clone()).connect(name, socket).await.map_err(Error::io)?;
        let binding = stream.get_ref().1.peer_certificates().and_then(<[_]>::first).and_then(certificate::binding);
        Ok(Stream { io: Box::new(stream), encrypted: true, binding })
    }
}

fn tune(socket: &TcpStream, tcp: &Tcp, receive_buffer: Option<usize>) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let socket = SockRef::from(socket);
    receive_buffer.map_or(Ok(()), |bytes| socket.set_recv_buffer_size(bytes))?;
    if tcp.keepalives {
        let mut keepalive = TcpKeepalive::new();
        if let Some(idle) = tcp.idle {
            keepalive = keepalive.with_time(idle);
        }
        if let Some(interval) = tcp.interval {
            keepalive = keepalive.with_interval(interval);
        }
        if let Some(count) = tcp.count {
            keepalive = keepalive.with_retries(count);
        }
        socket.set_tcp_keepalive(&keepalive)?;
    }
    if tcp.user_timeout.is_some() {
        #[cfg(target_os = "linux")]
        socket.set_tcp_user_timeout(tcp.user_timeout)?;
    }
    Ok(())
}

/// Reads exactly one byte, so that nothing sent in the clear can pass for part of the encrypted session.
async fn offers_tls(socket: &mut TcpStream) -> Result<bool, Error> {
    let mut request = BytesMut::new();
    frontend::ssl_request(&mut request);
    socket.write_all(&request).await.map_err(Error::io)?;
    match socket.read_u8().await.map_err(Error::io)? {
        b'S' => Ok(true),
        b'N' => Ok(false),
        // The text is not shown, because its sender has not been authenticated.
        b'E' => Err(Error::unavailable("the server could not start a session; see its log")),
        _ => Err(Error::unusable("what listens there is not PostgreSQL; check the host and port")),
    }
}

trait Io: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Io for T {}

pub(crate) struct Stream {
    io: Box<dyn Io>,
    encrypted: bool,
    binding: Option<Vec<u8>>,
}

impl Stream {
    fn plain(io: impl Io + 'static) -> Self {
        Self { io: Box::new(io), encrypted: false, binding: None }
    }

    pub(crate) fn in_memory() -> (Self, tokio::io::DuplexStream) {
        let (ours, theirs) = tokio::io::duplex(16 << 20);
        (Self::plain(ours), theirs)
    }

    pub(super) fn is_encrypted(&self) -> bool {
        self.encrypted
    }

    /// The data for SCRAM's `tls-server-end-point` channel binding.
    pub(crate) fn binding(&self) -> Option<Vec<u8>> {
        self.binding.clone()
    }
}

impl AsyncRead for Stream {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_read(cx, buf)
    }
}

impl AsyncWrite for Stream {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write(cx, buf)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}
