//! The way from a [`Server`] to a session that is ready for use, shared by both kinds of connection: hosts in
//! order, each address of a host, TLS or not, login, settings, and the kind of server wanted.

mod certificate;
mod passfile;
mod pooler;
mod settings;
mod stream;
mod tls;

use std::sync::Arc;
use std::time::Duration;

use rustls::ClientConfig;
use tokio_postgres::error::SqlState;

use self::stream::Address;
pub(crate) use self::stream::{Route, Stream};
use crate::server::{Host, HostKind, SslMode, Target};
use crate::{Error, Server};

pub(crate) trait Session: Sized {
    /// The size of the socket's receive buffer if the server is nearby, in place of one that grows by itself.
    const RECEIVE_BUFFER: Option<usize> = None;

    async fn log_in(stream: Stream, login: &Login<'_>) -> Result<Self, Error>;

    /// The server's major version.
    fn version(&self) -> u32;

    /// The process id that the other end gave at login. A pooler makes one up.
    async fn announced_pid(&mut self) -> Option<i32> {
        None
    }

    /// Runs the statements, and returns the first value of the last row, if there is one.
    async fn query_value(&mut self, sql: &str) -> Result<Option<String>, Error>;
}

pub(crate) struct Login<'a> {
    pub(crate) server: &'a Server,
    pub(crate) application_name: &'a str,
    pub(crate) password: Option<Vec<u8>>,
}

/// As in libpq, a host that is unreachable or of the wrong kind leads to the next, and one that refuses the login
/// ends the search.
pub(crate) async fn establish<S: Session>(server: &Server, application_name: &str) -> Result<S, Error> {
    let application_name = server.application_name.as_deref().unwrap_or(application_name);
    let targets: &[Target] = match &server.target {
        Target::PreferStandby => &[Target::Standby, Target::Any],
        target => std::slice::from_ref(target),
    };
    let mut failure = None;
    for &target in targets {
        failure = None;
        for host in &server.hosts {
            let error = match try_host(server, host, application_name, target).await {
                Ok(session) => return Ok(session),
                Err(error) => error.connecting_to(format!("{host}/{}", server.database)).after(failure),
            };
            if !error.is_transient() {
                return Err(error);
            }
            failure = Some(error);
        }
    }
    Err(failure.expect("a server has at least one host"))
}

/// Reads the leading number of `server_version`, as in `17.2 (Debian 17.2-1)` or `18beta1`.
pub(crate) fn major_version(server_version: Option<&str>) -> Result<u32, Error> {
    server_version
        .and_then(|text| text.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok())
        .ok_or_else(|| Error::protocol("the server did not give its version"))
}

async fn try_host<S: Session>(server: &Server, host: &Host, name: &str, target: Target) -> Result<S, Error> {
    let (credentials, addresses) = with_timeout(server.connect_timeout, async {
        Ok((Credentials::load(server, host).await?, Address::resolve(host).await?))
    })
    .await?;
    let login = Login { server, application_name: name, password: credentials.password };
    let mut failure = Error::unavailable("the host name has no address");
    for address in addresses {
        let route = Route::new(server, host, address, S::RECEIVE_BUFFER);
        let attempt = async {
            let mut session = log_in(&login, route.clone(), credentials.tls.clone()).await?;
            pooler::refuse_shared_sessions(&mut session, Box::pin(log_in(&login, route, credentials.tls.clone())))
                .await?;
            settings::pin(&mut session).await?;
            settings::check_target(&mut session, target).await?;
            Ok(session)
        };
        // Boxed because a TLS handshake would add kilobytes to the future of every caller.
        match with_timeout(server.connect_timeout, Box::pin(attempt)).await {
            Err(error) if error.is_transient() => failure = error,
            outcome => return outcome,
        }
    }
    Err(failure)
}

/// Under `allow` and `prefer`, a refusal that may be due to the choice of encryption is retried with the other. A
/// wrong password is not, since that could only expose it.
async fn log_in<S: Session>(login: &Login<'_>, route: Route, tls: Option<Arc<ClientConfig>>) -> Result<S, Error> {
    let mode = login.server.tls.mode;
    let (first, second) = if mode == SslMode::Allow { (None, tls) } else { (tls, None) };
    let mut encrypted = first.is_some();
    let first = route.clone().with_tls(first);
    let outcome = match first.open().await {
        Ok(stream) => {
            encrypted = stream.is_encrypted();
            S::log_in(stream, login).await
        }
        Err(error) => Err(error),
    };
    let refused = |error: &Error| error.code() == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION);
    let has_alternative = second.is_some() || (mode == SslMode::Prefer && encrypted);
    let first_error = match outcome {
        Err(error) if has_alternative && (refused(&error) || error.is_tls()) => error,
        outcome => return outcome,
    };
    let second = route.with_tls(second);
    let outcome = S::log_in(second.open().await?, login).await;
    outcome.map_err(|error| if refused(&error) { first_error } else { error })
}

/// What comes from files, which are read at each connect so that they can be rotated.
struct Credentials {
    password: Option<Vec<u8>>,
    tls: Option<Arc<ClientConfig>>,
}

impl Credentials {
    async fn load(server: &Server, host: &Host) -> Result<Self, Error> {
        let (server, host) = (server.clone(), host.clone());
        let load = move || {
            // As in libpq, sslmode does not apply to Unix sockets.
            let wants_tls = server.tls.mode != SslMode::Disable && host.kind != HostKind::Socket;
            let tls = wants_tls.then(|| tls::config(&server)).transpose()?;
            Ok(Self { password: passfile::password(&server, &host)?, tls })
        };
        tokio::task::spawn_blocking(load).await.map_err(|error| Error::unavailable(error.to_string()))?
    }
}

async fn with_timeout<T>(limit: Option<Duration>, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let Some(limit) = limit else { return work.await };
    tokio::time::timeout(limit, work).await.unwrap_or_else(|_| {
        Err(Error::unavailable(format!(
            "no answer within {} s; check the host, the port and any firewall, or raise connect_timeout",
            limit.as_secs()
        )))
    })
}
