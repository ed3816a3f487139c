//! An ordinary SQL connection: tokio-postgres over a stream that this crate opened.

use std::convert::Infallible;
use std::future::{Ready, poll_fn, ready};
use std::ops::Deref;

use tokio::io::AsyncReadExt;
use tokio::task::JoinHandle;
use tokio_postgres::config::{SslMode, SslNegotiation};
use tokio_postgres::tls::{ChannelBinding, TlsConnect, TlsStream};
use tokio_postgres::{AsyncMessage, Client, Config, SimpleQueryMessage};

use crate::connect::{self, Login, Session, Stream};
use crate::{Error, Server};

/// Dropping it closes the socket, even in the middle of a query. The server may not notice until that query ends.
pub struct Connection {
    client: Client,
    driver: JoinHandle<()>,
    version: u32,
}

impl Server {
    /// An `application_name` in the connection string or the environment outranks the one given here.
    pub async fn connect(&self, application_name: &str) -> Result<Connection, Error> {
        connect::establish(self, application_name).await
    }
}

impl Connection {
    /// The server's major version.
    pub fn version(&self) -> u32 {
        self.version
    }

    /// Every later request fails.
    pub fn close(&self) {
        self.driver.abort();
    }

    /// The decimal places of `money` under the role's own `lc_monetary`, unless they are the two of Walrace's sessions.
    pub async fn unusual_money_scale(&self) -> Result<Option<u8>, Error> {
        const SQL: &str =
            "SET LOCAL lc_monetary TO DEFAULT; SELECT nullif(scale(0::money::numeric), 2); SET LOCAL lc_monetary = 'C'";
        Ok(self.last_value(SQL).await?.and_then(|scale| scale.parse().ok()))
    }

    /// The same for two connections exactly if they lead to one database of one running server, and not to its clone.
    pub async fn instance(&self) -> Result<String, Error> {
        const SQL: &str = "SELECT current_database() || ' ' || pg_postmaster_start_time()";
        Ok(self.query_typed_one(SQL, &[]).await?.get(0))
    }

    async fn last_value(&self, sql: &str) -> Result<Option<String>, Error> {
        Ok(self.simple_query(sql).await?.iter().rev().find_map(|message| match message {
            SimpleQueryMessage::Row(row) => row.try_get(0).ok()?.map(str::to_owned),
            _ => None,
        }))
    }
}

impl Deref for Connection {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

impl Session for Connection {
    async fn log_in(stream: Stream, login: &Login<'_>) -> Result<Self, Error> {
        let server = login.server;
        let mut config = Config::new();
        config.user(&server.user).dbname(&server.database).application_name(login.application_name);
        config.ssl_mode(SslMode::Require).ssl_negotiation(SslNegotiation::Direct);
        config.channel_binding(server.channel_binding);
        if let Some(password) = &login.password {
            config.password(password);
        }
        if let Some(options) = &server.options {
            config.options(options);
        }
        let (client, connection) = config.connect_raw(stream, AlreadyNegotiated).await?;
        let version = connect::major_version(connection.parameter("server_version"))?;
        Ok(Self { client, driver: tokio::spawn(drive(connection)), version })
    }

    fn version(&self) -> u32 {
        self.version
    }

    /// tokio-postgres has no getter for it. So a cancel request is written to memory, and the id is read from that.
    async fn announced_pid(&mut self) -> Option<i32> {
        let (stream, mut request) = Stream::in_memory();
        self.cancel_token().cancel_query_raw(stream, AlreadyNegotiated).await.ok()?;
        request.read_u64().await.ok()?;
        request.read_i32().await.ok()
    }

    async fn query_value(&mut self, sql: &str) -> Result<Option<String>, Error> {
        self.last_value(sql).await
    }
}

async fn drive(mut connection: tokio_postgres::Connection<Stream, Stream>) {
    while let Some(message) = poll_fn(|cx| connection.poll_message(cx)).await {
        match message {
            // Only the code, because a user's trigger can put a row in the text.
            Ok(AsyncMessage::Notice(notice)) => {
                tracing::debug!(code = notice.code().code(), "PostgreSQL sent a notice")
            }
            Ok(_) => {}
            Err(error) => return tracing::debug!("a connection to PostgreSQL ended: {}", Error::from(error)),
        }
    }
}

/// A handshake that does nothing, since `sslmode` was settled when the stream was opened. Under "direct"
/// negotiation the driver sends no request of its own, and still asks the stream for its channel binding.
struct AlreadyNegotiated;

impl<S: TlsStream + Unpin> TlsConnect<S> for AlreadyNegotiated {
    type Stream = S;
    type Error = Infallible;
    type Future = Ready<Result<S, Infallible>>;

    fn connect(self, stream: S) -> Self::Future {
        ready(Ok(stream))
    }
}

impl TlsStream for Stream {
    fn channel_binding(&self) -> ChannelBinding {
        self.binding().map_or_else(ChannelBinding::none, ChannelBinding::tls_server_end_point)
    }
}

impl TlsStream for &mut Stream {
    fn channel_binding(&self) -> ChannelBinding {
        Stream::channel_binding(self)
    }
}
