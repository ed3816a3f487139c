//! Where a server is and how to log in to it, read from a libpq connection string.

mod host;
mod parameters;
mod syntax;
#[cfg(test)]
mod tests;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio_postgres::config::ChannelBinding;

pub(crate) use self::host::{Host, HostKind};
use self::parameters::Parameters;
pub use self::syntax::without_password;
use crate::Error;

const SECOND: Duration = Duration::from_secs(1);

/// A database and the means to reach it. It prints as `host:port/dbname`, and never shows credentials.
#[derive(Clone)]
pub struct Server {
    pub(crate) hosts: Vec<Host>,
    pub(crate) database: String,
    pub(crate) user: String,
    pub(crate) password: Option<String>,
    /// Gives the connection string as it is now.
    renewal: Option<Renewal>,
    pub(crate) passfile: Option<PathBuf>,
    /// Where libpq's default files are looked for.
    pub(crate) home: Option<PathBuf>,
    pub(crate) options: Option<String>,
    pub(crate) application_name: Option<String>,
    pub(crate) channel_binding: ChannelBinding,
    pub(crate) target: Target,
    pub(crate) connect_timeout: Option<Duration>,
    pub(crate) tcp: Tcp,
    pub(crate) tls: Tls,
}

type Renewal = Arc<dyn Fn() -> Option<String> + Send + Sync>;

/// `target_session_attrs`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Target {
    Any,
    ReadWrite,
    ReadOnly,
    Primary,
    Standby,
    PreferStandby,
}

/// `None` leaves a setting to the operating system.
#[derive(Clone, Copy)]
pub(crate) struct Tcp {
    pub(crate) keepalives: bool,
    pub(crate) idle: Option<Duration>,
    pub(crate) interval: Option<Duration>,
    pub(crate) count: Option<u32>,
    pub(crate) user_timeout: Option<Duration>,
}

#[derive(Clone)]
pub(crate) struct Tls {
    pub(crate) mode: SslMode,
    pub(crate) roots: Option<Roots>,
    pub(crate) certificate: Option<PathBuf>,
    pub(crate) key: Option<PathBuf>,
    pub(crate) direct: bool,
    pub(crate) sni: bool,
    pub(crate) only_1_3: bool,
}

/// From weakest to strongest.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(crate) enum SslMode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Roots {
    System,
    File(PathBuf),
}

impl Server {
    /// Takes a `postgres://` URL or `key=value` pairs, and fills the gaps from the `PG*` environment variables.
    /// Files are not read until each connect, so certificates and passwords can be rotated.
    pub fn parse(text: &str) -> Result<Self, Error> {
        Self::parse_in(text, |name| std::env::var(name).ok())
    }

    /// Resolves the relative file names in the connection string against `folder`.
    pub fn relative_to(mut self, folder: &Path) -> Self {
        let roots = if let Some(Roots::File(path)) = &mut self.tls.roots { Some(path) } else { None };
        let paths = [roots, self.tls.certificate.as_mut(), self.tls.key.as_mut(), self.passfile.as_mut()];
        for path in paths.into_iter().flatten() {
            *path = folder.join(&*path);
        }
        self
    }

    /// Has each connect take the password from the connection string that `read` gives then.
    pub fn renewed_by(self, read: impl Fn() -> Option<String> + Send + Sync + 'static) -> Self {
        Self { renewal: Some(Arc::new(read)), ..self }
    }

    /// A password that is meant for another server or user is never taken.
    pub(crate) fn present_password(&self) -> Option<String> {
        let now = self.renewal.as_ref().and_then(|read| Self::parse(&read()?).ok());
        let is_same = |now: &Self| now.user == self.user && now.to_string() == self.to_string();
        now.filter(is_same).map_or_else(|| self.password.clone(), |now| now.password)
    }

    pub fn database(&self) -> &str {
        &self.database
    }

    fn parse_in(text: &str, env: impl Fn(&str) -> Option<String>) -> Result<Self, Error> {
        let parameters = Parameters::new(syntax::parse(text)?, &env)?;
        let owned = |key| parameters.text(key).map(str::to_owned);
        let user =
            owned("user").or_else(|| whoami::username().ok()).ok_or_else(|| Error::syntax("it names no user"))?;
        parameters.choice("gssencmode", &[("disable", ()), ("prefer", ())])?;
        // Connections that share a snapshot must reach the same host.
        parameters.choice("load_balance_hosts", &[("disable", ())])?;
        let bindings = [
            ("disable", ChannelBinding::Disable),
            ("prefer", ChannelBinding::Prefer),
            ("require", ChannelBinding::Require),
        ];
        let targets = [
            ("any", Target::Any),
            ("read-write", Target::ReadWrite),
            ("read-only", Target::ReadOnly),
            ("primary", Target::Primary),
            ("standby", Target::Standby),
            ("prefer-standby", Target::PreferStandby),
        ];
        Ok(Self {
            hosts: host::list(&parameters)?,
            database: owned("dbname").unwrap_or_else(|| user.clone()),
            user,
            password: owned("password"),
            renewal: None,
            passfile: parameters.path("passfile"),
            home: env("HOME").filter(|home| !home.is_empty()).map(PathBuf::from),
            options: owned("options"),
            application_name: owned("application_name"),
            channel_binding: parameters.choice("channel_binding", &bindings)?.unwrap_or(ChannelBinding::Prefer),
            target: parameters.choice("target_session_attrs", &targets)?.unwrap_or(Target::Any),
            connect_timeout: parameters.duration("connect_timeout", SECOND, 10)?,
            tcp: Tcp::new(&parameters)?,
            tls: Tls::new(&parameters)?,
        })
    }
}

impl Tcp {
    fn new(parameters: &Parameters) -> Result<Self, Error> {
        Ok(Self {
            keepalives: parameters.number("keepalives", 1)? != 0,
            idle: parameters.duration("keepalives_idle", SECOND, 10)?,
            interval: parameters.duration("keepalives_interval", SECOND, 5)?,
            count: Some(parameters.number("keepalives_count", 3)?).filter(|&count| count != 0),
            // Off by default: it also cuts a healthy connection whose peer is too busy to read.
            user_timeout: parameters.duration("tcp_user_timeout", Duration::from_millis(1), 0)?,
        })
    }
}

impl Tls {
    fn new(parameters: &Parameters) -> Result<Self, Error> {
        let modes = [
            ("disable", SslMode::Disable),
            ("allow", SslMode::Allow),
            ("prefer", SslMode::Prefer),
            ("require", SslMode::Require),
            ("verify-ca", SslMode::VerifyCa),
            ("verify-full", SslMode::VerifyFull),
        ];
        let system = parameters.text("sslrootcert") == Some("system");
        let mode = parameters.choice("sslmode", &modes)?;
        let mode = mode.unwrap_or(if system { SslMode::VerifyFull } else { SslMode::Prefer });
        // Anyone can get a certificate from a public authority, so only the name in it proves anything.
        if system && mode != SslMode::VerifyFull {
            return Err(parameters.invalid("sslmode", "must be verify-full when sslrootcert is system"));
        }
        let direct = parameters.choice("sslnegotiation", &[("postgres", false), ("direct", true)])?.unwrap_or(false);
        if direct && mode < SslMode::Require {
            return Err(Error::syntax("sslnegotiation=direct needs sslmode=require or stronger"));
        }
        let versions = [("TLSv1", false), ("TLSv1.1", false), ("TLSv1.2", false), ("TLSv1.3", true)];
        Ok(Self {
            mode,
            roots: if system { Some(Roots::System) } else { parameters.path("sslrootcert").map(Roots::File) },
            certificate: parameters.path("sslcert"),
            key: parameters.path("sslkey"),
            direct,
            sni: parameters.number("sslsni", 1)? != 0,
            only_1_3: parameters.choice("ssl_min_protocol_version", &versions)?.unwrap_or(false),
        })
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hosts: Vec<_> = self.hosts.iter().map(Host::to_string).collect();
        write!(f, "{}/{}", hosts.join(","), self.database)
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
