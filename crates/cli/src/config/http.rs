//! `[http]`.

use std::net::Ipv6Addr;

use super::interpolate::Resolver;
use super::setting::{Setting, Text, trim};
use super::toml_file::{ConfigError, Table};

const DEFAULT_LISTEN: &str = "127.0.0.1:9464";

#[derive(Debug, Default)]
pub(super) struct Section {
    listen: Option<Setting<String>>,
    token: Option<Text>,
}

impl Section {
    pub(super) fn read(root: &Table) -> Result<Self, ConfigError> {
        let Some(table) = root.section("http", &["listen", "token"])? else { return Ok(Self::default()) };
        let token = table.get("token").map(|mut entry| {
            entry.place.conceal();
            Text::read(&entry)
        });
        Ok(Self { listen: Setting::optional(&table, "listen", parse_listen)?, token: token.transpose()? })
    }

    pub(super) fn listen(&self, resolver: &Resolver) -> Result<String, ConfigError> {
        Ok(resolver.get(&self.listen)?.unwrap_or_else(|| DEFAULT_LISTEN.to_owned()))
    }

    pub(super) fn token(&self, resolver: &Resolver) -> Result<Option<String>, ConfigError> {
        let Some(text) = &self.token else { return Ok(None) };
        parse_token(&text.resolve(resolver)?.value).map(Some).map_err(|problem| text.place().error(problem))
    }
}

/// It has to fit in a header.
pub(super) fn parse_token(text: &str) -> Result<String, &'static str> {
    match trim(text) {
        "" => Err("the token is empty; make one with `openssl rand -hex 32`"),
        token if token.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(token.to_owned()),
        _ => Err("a token has only ASCII letters, digits and punctuation"),
    }
}

pub(crate) fn parse_listen(text: &str) -> Result<String, String> {
    let is_host = |host: &str| match host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        Some(address) => address.parse::<Ipv6Addr>().is_ok(),
        None => !host.is_empty() && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte)),
    };
    match text.rsplit_once(':') {
        Some((host, port)) if is_host(host) => match port.parse::<u16>() {
            Ok(port) => Ok(format!("{host}:{port}")),
            Err(_) => Err("the port must be a number from 0 to 65535".to_owned()),
        },
        _ => Err(format!("expected host:port, such as \"{DEFAULT_LISTEN}\" or \"[::]:9464\"")),
    }
}
