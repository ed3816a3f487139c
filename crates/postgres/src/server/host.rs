//! The `host`, `hostaddr` and `port` lists, read side by side.

use std::fmt;
use std::net::IpAddr;
use std::path::Path;

use super::parameters::Parameters;
use crate::Error;

#[derive(Clone, Debug)]
pub(crate) struct Host {
    /// A host name, an address or a socket folder.
    pub(crate) name: String,
    pub(crate) port: u16,
    pub(crate) kind: HostKind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum HostKind {
    Named,
    /// `hostaddr`: the name serves only to check the certificate and to find the password.
    Address(IpAddr),
    Socket,
}

pub(super) fn list(parameters: &Parameters) -> Result<Vec<Host>, Error> {
    let (names, addresses, ports) = (parameters.list("host"), parameters.list("hostaddr"), parameters.list("port"));
    let count = names.len().max(addresses.len()).max(1);
    if !names.is_empty() && !addresses.is_empty() && names.len() != addresses.len() {
        return Err(parameters.invalid("hostaddr", "must have one entry for each host"));
    }
    if ports.len() > 1 && ports.len() != count {
        return Err(parameters.invalid("port", "must have one entry, or one for each host"));
    }
    let host = |index: usize| {
        let port = match entry(&ports, if ports.len() == 1 { 0 } else { index }) {
            Some(port) => port.parse().ok().filter(|&port| port != 0),
            None => Some(5432),
        };
        let port = port.ok_or_else(|| parameters.invalid("port", "must be a number from 1 to 65535"))?;
        let address = entry(&addresses, index);
        let name = entry(&names, index).or(address).unwrap_or_else(|| default_socket_folder());
        let kind = match address.map(str::parse) {
            Some(Ok(address)) => HostKind::Address(address),
            Some(Err(_)) => return Err(parameters.invalid("hostaddr", "must be an IP address")),
            None if name.starts_with(['/', '@']) => HostKind::Socket,
            None => HostKind::Named,
        };
        Ok(Host { name: name.to_owned(), port, kind })
    };
    (0..count).map(host).collect()
}

fn entry<'a>(list: &[&'a str], index: usize) -> Option<&'a str> {
    list.get(index).copied().filter(|entry| !entry.is_empty())
}

/// libpq has this compiled in: Linux distributions choose the first, and PostgreSQL's own build the second.
fn default_socket_folder() -> &'static str {
    if Path::new("/var/run/postgresql").is_dir() { "/var/run/postgresql" } else { "/tmp" }
}

impl Host {
    pub(crate) fn name_in_passfile(&self) -> &str {
        if self.name == default_socket_folder() { "localhost" } else { &self.name }
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, port, .. } = self;
        if name.contains(':') { write!(f, "[{name}]:{port}") } else { write!(f, "{name}:{port}") }
    }
}
