//! libpq's two spellings of a list of parameters: a URL, and `key=value` pairs.
//!
//! No error quotes the input: in a string that is badly escaped, any part may belong to the password.

use std::ops::Range;

use percent_encoding::percent_decode_str;

use super::parameters;
use crate::Error;

/// The parameters in the order written; a later one overrides an earlier one.
pub(super) fn parse(text: &str) -> Result<Vec<(String, String)>, Error> {
    let pairs = match Url::split(text) {
        Some(url) => url.pairs()?,
        None => keywords(text)?.into_iter().map(|pair| (pair.key.to_owned(), pair.value)).collect(),
    };
    if pairs.iter().any(|(_, value)| value.contains('\0')) {
        return Err(Error::syntax("it holds a zero byte"));
    }
    Ok(pairs)
}

/// The same connection string with its password removed. A `key=value` string too malformed to find the password
/// in comes back empty.
pub fn without_password(url: &str) -> String {
    if let Some(url) = Url::split(url) {
        return url.without_password();
    }
    let pairs = keywords(url).unwrap_or_default();
    let kept: Vec<_> = pairs.into_iter().filter(|pair| !is_secret(pair.key)).map(|pair| &url[pair.span]).collect();
    kept.join(" ")
}

fn is_secret(key: &str) -> bool {
    percent_decode_str(key).decode_utf8_lossy().to_ascii_lowercase().ends_with("password")
}

struct Url<'a> {
    scheme: &'a str,
    credentials: Option<&'a str>,
    /// Hosts and path.
    location: &'a str,
    query: &'a str,
}

impl<'a> Url<'a> {
    fn split(text: &'a str) -> Option<Self> {
        let (scheme, rest) = text.trim().split_once("://").filter(|(scheme, _)| !scheme.contains('='))?;
        // People leave `?` and `@` unescaped in passwords, and `@` in parameters. So the credentials run to the last
        // `@` before anything that is plainly a parameter.
        let starts_parameter =
            |at: usize| rest[at + 1..].split_once('=').is_some_and(|(key, _)| parameters::known(key));
        let limit = rest.match_indices(['?', '&']).map(|(at, _)| at).find(|&at| starts_parameter(at));
        let (credentials, rest) = match rest[..limit.unwrap_or(rest.len())].rfind('@') {
            Some(at) => (Some(&rest[..at]), &rest[at + 1..]),
            None => (None, rest),
        };
        let (location, query) = rest.split_once('?').unwrap_or((rest, ""));
        Some(Self { scheme, credentials, location, query })
    }

    fn pairs(&self) -> Result<Vec<(String, String)>, Error> {
        if !matches!(self.scheme, "postgres" | "postgresql") {
            return Err(Error::syntax("a URL must start with postgres:// or postgresql://"));
        }
        let credentials = self.credentials.unwrap_or_default();
        if credentials.contains('/') {
            return Err(Error::syntax("write / in a user name or password as %2F, and @ elsewhere as %40"));
        }
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        let (authority, database) = self.location.split_once('/').unwrap_or((self.location, ""));
        let (hosts, ports): (Vec<_>, Vec<_>) = authority.split(',').map(host_and_port).collect::<Result<_, _>>()?;
        let (hosts, ports) = (hosts.join(","), ports.join(","));

        let mut pairs = Vec::new();
        for (key, value) in
            [("user", user), ("password", password), ("host", &hosts), ("port", &ports), ("dbname", database)]
        {
            if !value.is_empty() {
                pairs.push((key.to_owned(), decode(value)?));
            }
        }
        for pair in self.parameters() {
            let (key, value) = pair.split_once('=').ok_or_else(|| Error::syntax("a parameter has no ="))?;
            // JDBC's spelling, which libpq accepts too.
            let (key, value) = if pair == "ssl=true" { ("sslmode", "require") } else { (key, value) };
            pairs.push((decode(key)?, decode(value)?));
        }
        Ok(pairs)
    }

    fn parameters(&self) -> impl Iterator<Item = &'a str> {
        self.query.split('&').filter(|pair| !pair.is_empty())
    }

    fn without_password(&self) -> String {
        let user = self.credentials.and_then(|credentials| credentials.split(':').next()).unwrap_or_default();
        let at = if user.is_empty() { "" } else { "@" };
        let kept: Vec<_> = self.parameters().filter(|pair| !pair.split('=').next().is_some_and(is_secret)).collect();
        let mark = if kept.is_empty() { "" } else { "?" };
        format!("{}://{user}{at}{}{mark}{}", self.scheme, self.location, kept.join("&"))
    }
}

fn host_and_port(text: &str) -> Result<(&str, &str), Error> {
    let Some(bracketed) = text.strip_prefix('[') else {
        return Ok(text.split_once(':').unwrap_or((text, "")));
    };
    bracketed
        .split_once("]:")
        .or_else(|| Some((bracketed.strip_suffix(']')?, "")))
        .ok_or_else(|| Error::syntax("write an IPv6 address as [address] or [address]:port"))
}

fn decode(text: &str) -> Result<String, Error> {
    let is_escape = |rest: &str| rest.get(..2).is_some_and(|digits| digits.bytes().all(|b| b.is_ascii_hexdigit()));
    if !text.split('%').skip(1).all(is_escape) {
        return Err(Error::syntax("% must be followed by two hexadecimal digits; write % itself as %25"));
    }
    let decoded = percent_decode_str(text).decode_utf8().map_err(|_| Error::syntax("it does not decode to UTF-8"))?;
    Ok(decoded.into_owned())
}

struct Keyword<'a> {
    key: &'a str,
    value: String,
    span: Range<usize>,
}

fn keywords(text: &str) -> Result<Vec<Keyword<'_>>, Error> {
    let mut pairs = Vec::new();
    let mut rest = text.trim_ascii_start();
    while !rest.is_empty() {
        let start = text.len() - rest.len();
        let (key, after) = rest
            .split_once('=')
            .filter(|(key, _)| key.trim_ascii_end().bytes().all(|b| b.is_ascii_alphanumeric() || b"_-".contains(&b)))
            .ok_or_else(|| Error::syntax("expected postgres://user@host/database, or key=value pairs"))?;
        let (value, after) = keyword_value(after.trim_ascii_start())?;
        pairs.push(Keyword { key: key.trim_ascii_end(), value, span: start..text.len() - after.len() });
        rest = after.trim_ascii_start();
    }
    Ok(pairs)
}

/// The value that starts `text`, and what follows it.
fn keyword_value(text: &str) -> Result<(String, &str), Error> {
    let quoted = text.strip_prefix('\'');
    let mut chars = quoted.unwrap_or(text).chars();
    let mut value = String::new();
    loop {
        let rest = chars.as_str();
        match (chars.next(), quoted) {
            (None, Some(_)) => return Err(Error::syntax("a quoted value is not closed")),
            (Some('\''), Some(_)) => return Ok((value, chars.as_str())),
            (None | Some(' ' | '\t'..='\r'), None) => return Ok((value, rest)),
            (Some('\\'), _) => value.extend(chars.next()),
            (Some(other), _) => value.push(other),
        }
    }
}
