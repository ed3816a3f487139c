//! A schema registry with Confluent's API. Two calls are too few to need its clients, which bring another Avro library.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use ureq::http::{Response, Uri};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, Body, RequestBuilder};
use walrace_event::Problem;

const TIMEOUT: Duration = Duration::from_secs(15);

/// Every call blocks.
#[derive(Clone)]
pub struct Registry {
    /// Without its user and password.
    url: String,
    authorization: Option<String>,
    agent: Agent,
}

impl Registry {
    /// Its error says what was expected.
    pub fn parse(url: &str) -> Result<Self, String> {
        let expected = || "expected a URL such as https://USER:PASSWORD@HOST:8081".to_owned();
        let (scheme, rest) =
            url.split_once("://").filter(|it| matches!(it.0, "http" | "https")).ok_or_else(expected)?;
        let (login, place) = rest.rsplit_once('@').map_or((None, rest), |(login, place)| (Some(login), place));
        let url = format!("{scheme}://{}", place.trim_end_matches('/'));
        url.parse::<Uri>().ok().filter(|uri| uri.host().is_some() && uri.query().is_none()).ok_or_else(expected)?;
        let basic = |login| format!("Basic {}", STANDARD.encode(percent_decode_str(login).collect::<Vec<_>>()));

        let roots = if scheme == "https" { rustls_native_certs::load_native_certs().certs } else { Vec::new() };
        let roots = RootCerts::from(roots.iter().map(|root| Certificate::from_der(root).to_owned()));
        #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds with a C compiler alone")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls = TlsConfig::builder().root_certs(roots).unversioned_rustls_crypto_provider(provider).build();
        let agent = Agent::config_builder().tls_config(tls).http_status_as_error(false).timeout_global(Some(TIMEOUT));
        Ok(Self { url, authorization: login.map(basic), agent: agent.max_redirects(0).build().into() })
    }

    /// Returns the schema's id, having added it as the subject's next version unless it is one already.
    pub(super) fn register(&self, subject: &str, schema: &str) -> Result<u32, Problem> {
        let request = self.sign(self.agent.post(format!("{}/subjects/{subject}/versions", self.url)));
        let request = request.content_type("application/vnd.schemaregistry.v1+json");
        // Apicurio 2 strips the quotes from a string such as "{}", a common default, unless its braces are escaped.
        let schema = schema.replace("\"{", "\"\\u007b").replace("}\"", "\\u007d\"");
        let (status, reply) = self.read(request.send(json!({"schema": schema}).to_string()))?;
        // The registry's own message is left out, since it quotes the schemas with their defaults.
        let refusal = |what| format!("the schema registry at {} refuses the schema for {subject}: {what}", self.url);
        match (status, reply["id"].as_u64().and_then(|id| id.try_into().ok())) {
            (200, Some(id)) => Ok(id),
            (409, _) => Err(Problem::setup(
                refusal("it is incompatible with an earlier version"),
                format!(
                    "keep the old shape with a mapping; or, once the consumers can take the new one, \
                     PUT {{\"compatibility\": \"NONE\"}} to /config/{subject}"
                ),
            )),
            (422, _) => Err(Problem::setup(refusal("it is invalid"), "see the registry's log for the field at fault")),
            _ => Err(self.unexpected(status)),
        }
    }

    pub(super) fn check(&self) -> Result<(), Problem> {
        match self.read(self.sign(self.agent.get(format!("{}/subjects", self.url))).call())? {
            (200, Value::Array(_)) => Ok(()),
            (status, _) => Err(self.unexpected(status)),
        }
    }

    fn sign<B>(&self, request: RequestBuilder<B>) -> RequestBuilder<B> {
        self.authorization.iter().fold(request, |request, login| request.header("Authorization", login))
    }

    fn read(&self, response: Result<Response<Body>, ureq::Error>) -> Result<(u16, Value), Problem> {
        let read = response.and_then(|mut response| Ok((response.status(), response.body_mut().read_to_vec()?)));
        let (status, body) = read.map_err(|error| self.unavailable(&format!("cannot be reached: {error}")))?;
        Ok((status.as_u16(), serde_json::from_slice(&body).unwrap_or_default()))
    }

    fn unexpected(&self, status: u16) -> Problem {
        let advice = match status {
            401 | 403 => "check the user and password in `registry`, and their rights",
            500.. => "see its log",
            _ => "check that `registry` names the root of its Confluent API",
        };
        self.unavailable(&format!("answers with status {status}; {advice}"))
    }

    /// Such faults are mended outside, so they are tried again.
    fn unavailable(&self, problem: &str) -> Problem {
        Problem::unavailable(format!("the schema registry at {} {problem}", self.url))
    }
}
