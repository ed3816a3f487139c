//! A schema registry with Confluent's API. Three calls are too few to need its clients, which bring another Avro library.

use std::sync::{Arc, Mutex, PoisonError};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use foldhash::HashMap;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use ureq::http::{Response, Uri};
use ureq::{Agent, Body, RequestBuilder};
use walrace_debezium::Part;
use walrace_event::Problem;
use walrace_login::http;

/// An outbox's payloads can have any number of schemas.
const MOST_REMEMBERED: usize = 1000;

/// Every call blocks.
#[derive(Clone)]
pub struct Registry {
    /// Without its user and password.
    url: String,
    authorization: Option<String>,
    agent: Agent,
    /// By subject and schema.
    ids: Arc<Mutex<HashMap<(String, String), u32>>>,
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
        Ok(Self { agent: http::agent(&url), url, authorization: login.map(basic), ids: Arc::default() })
    }

    /// Its error says what is wrong.
    pub fn with_token(self, token: &str) -> Result<Self, &'static str> {
        match self.authorization {
            Some(_) => Err("the registry's URL has a user and password already"),
            None if !token.bytes().all(|byte| byte.is_ascii_graphic()) => Err("a token has no spaces, and only ASCII"),
            None => Ok(Self { authorization: Some(format!("Bearer {token}")), ..self }),
        }
    }

    /// As `register`, for a caller that asks with every record.
    pub(super) fn register_once(&self, topic: &str, part: Part, schema: &str) -> Result<u32, Problem> {
        let (mut ids, key) =
            (self.ids.lock().unwrap_or_else(PoisonError::into_inner), (subject(topic, part), schema.to_owned()));
        if let Some(id) = ids.get(&key) {
            return Ok(*id);
        } else if ids.len() >= MOST_REMEMBERED {
            ids.clear();
        }
        self.register(topic, part, schema).inspect(|id| _ = ids.insert(key, *id))
    }

    /// `None` if it has none with that id.
    pub(super) fn schema(&self, id: u32) -> Result<Option<String>, Problem> {
        match self.read(self.sign(self.agent.get(format!("{}/schemas/ids/{id}", self.url))).call())? {
            (200 | 404, reply) => Ok(reply["schema"].as_str().map(str::to_owned)),
            (status, _) => Err(self.unexpected(status)),
        }
    }

    /// Returns the schema's id, having added it as the subject's next version unless it is one already.
    pub(super) fn register(&self, topic: &str, part: Part, schema: &str) -> Result<u32, Problem> {
        let subject = subject(topic, part);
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
            (422, _) if reply["error_code"] == 42205 => Err(Problem::setup(
                refusal("it is read-only"),
                "set its mode to READWRITE, or register the schema yourself",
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
        http::json(response).map_err(|error| self.unavailable(&format!("cannot be reached: {error}")))
    }

    fn unexpected(&self, status: u16) -> Problem {
        let advice = match status {
            401 => match &self.authorization {
                None => "it wants a login: put a user and password in `registry`, or set `registry_token`",
                Some(login) if login.starts_with("Bearer") => "it refuses `registry_token`, which may have expired",
                Some(_) => "it refuses the user and password in `registry`",
            },
            403 => "the login lacks the right to read or write the subjects",
            429 => "it limits the rate of requests",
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

fn subject(topic: &str, part: Part) -> String {
    format!("{topic}-{}", if part == Part::Key { "key" } else { "value" })
}
