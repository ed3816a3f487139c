//! libpq's parameters: their names, their environment variables and the types of their values.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use crate::Error;

/// Each name with its environment variable. Walrace has no use for the last three, and ignores them.
const SUPPORTED: &[(&str, Option<&str>)] = &[
    ("host", Some("PGHOST")),
    ("hostaddr", Some("PGHOSTADDR")),
    ("port", Some("PGPORT")),
    ("dbname", Some("PGDATABASE")),
    ("user", Some("PGUSER")),
    ("password", Some("PGPASSWORD")),
    ("passfile", Some("PGPASSFILE")),
    ("channel_binding", Some("PGCHANNELBINDING")),
    ("connect_timeout", Some("PGCONNECT_TIMEOUT")),
    ("options", Some("PGOPTIONS")),
    ("application_name", Some("PGAPPNAME")),
    ("keepalives", None),
    ("keepalives_idle", None),
    ("keepalives_interval", None),
    ("keepalives_count", None),
    ("tcp_user_timeout", None),
    ("sslmode", Some("PGSSLMODE")),
    ("sslnegotiation", Some("PGSSLNEGOTIATION")),
    ("sslrootcert", Some("PGSSLROOTCERT")),
    ("sslcert", Some("PGSSLCERT")),
    ("sslkey", Some("PGSSLKEY")),
    ("sslsni", Some("PGSSLSNI")),
    ("ssl_min_protocol_version", Some("PGSSLMINPROTOCOLVERSION")),
    ("gssencmode", Some("PGGSSENCMODE")),
    ("target_session_attrs", Some("PGTARGETSESSIONATTRS")),
    ("load_balance_hosts", None),
    ("client_encoding", None),
    ("fallback_application_name", None),
    ("sslcompression", None),
];

/// Ignoring one of these could reach another server than the user meant, or check it less.
const UNSUPPORTED: &[(&str, Option<&str>)] = &[
    ("service", Some("PGSERVICE")),
    ("require_auth", Some("PGREQUIREAUTH")),
    ("requirepeer", Some("PGREQUIREPEER")),
    ("requiressl", Some("PGREQUIRESSL")),
    ("sslcrl", Some("PGSSLCRL")),
    ("sslcrldir", Some("PGSSLCRLDIR")),
    ("sslcertmode", Some("PGSSLCERTMODE")),
    ("sslpassword", None),
    ("ssl_max_protocol_version", None),
    ("krbsrvname", None),
    ("gsslib", None),
    ("gssdelegation", None),
    ("replication", None),
];

pub(super) fn known(key: &str) -> bool {
    SUPPORTED.iter().chain(UNSUPPORTED).any(|(name, _)| *name == key)
}

pub(super) struct Parameters {
    written: HashMap<String, String>,
    inherited: HashMap<&'static str, String>,
}

impl Parameters {
    pub(super) fn new(pairs: Vec<(String, String)>, env: impl Fn(&str) -> Option<String>) -> Result<Self, Error> {
        let mut written = HashMap::new();
        let mut previous = String::new();
        for (key, value) in pairs {
            if !known(&key) {
                // What follows a password may be the rest of it, cut off at an unescaped space or `&`.
                return Err(Error::syntax(if previous == "password" {
                    "unknown parameter after the password; if it is part of the password, escape or quote that".into()
                } else {
                    format!("unknown parameter {key:?}")
                }));
            }
            previous.clone_from(&key);
            written.insert(key, value);
        }
        let variables = SUPPORTED.iter().chain(UNSUPPORTED);
        let inherited = variables.filter_map(|&(key, variable)| Some((key, env(variable?)?))).collect();
        let parameters = Self { written, inherited };
        match UNSUPPORTED.iter().find(|(key, _)| parameters.text(key).is_some()) {
            Some((key, _)) => Err(parameters.invalid(key, "is not supported")),
            None => Ok(parameters),
        }
    }

    /// As in libpq, an empty value hides the environment and asks for the default.
    pub(super) fn text(&self, key: &str) -> Option<&str> {
        self.written.get(key).or_else(|| self.inherited.get(key)).map(String::as_str).filter(|text| !text.is_empty())
    }

    pub(super) fn list(&self, key: &str) -> Vec<&str> {
        self.text(key).map_or_else(Vec::new, |text| text.split(',').map(str::trim).collect())
    }

    /// A path from the environment is relative to the working directory, wherever the string was written.
    pub(super) fn path(&self, key: &str) -> Option<PathBuf> {
        let path = PathBuf::from(self.text(key)?);
        Some(if self.written.contains_key(key) { path } else { std::path::absolute(&path).unwrap_or(path) })
    }

    /// A negative number counts as zero.
    pub(super) fn number(&self, key: &str, default: u32) -> Result<u32, Error> {
        let Some(text) = self.text(key) else { return Ok(default) };
        let number: i32 = text.trim().parse().map_err(|_| self.invalid(key, "must be a whole number"))?;
        Ok(u32::try_from(number).unwrap_or(0))
    }

    /// `None` for zero.
    pub(super) fn duration(&self, key: &str, unit: Duration, default: u32) -> Result<Option<Duration>, Error> {
        Ok(Some(unit * self.number(key, default)?).filter(|duration| !duration.is_zero()))
    }

    pub(super) fn choice<T: Copy>(&self, key: &str, choices: &[(&str, T)]) -> Result<Option<T>, Error> {
        let Some(text) = self.text(key) else { return Ok(None) };
        let found = choices.iter().find(|(name, _)| *name == text).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
            self.invalid(key, &format!("must be one of: {}", names.join(", ")))
        })?;
        Ok(Some(found.1))
    }

    pub(super) fn invalid(&self, key: &str, problem: &str) -> Error {
        let variable = SUPPORTED.iter().chain(UNSUPPORTED).find(|(name, _)| *name == key).and_then(|entry| entry.1);
        match variable.filter(|_| !self.written.contains_key(key)) {
            Some(variable) => Error::syntax(format!("{key} (from {variable}) {problem}")),
            None => Error::syntax(format!("{key} {problem}")),
        }
    }
}
