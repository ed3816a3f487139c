//! An HTTP client that trusts the system's certificates, follows no redirect, and gives up in time.

use std::sync::Arc;
use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use ureq::config::ConfigBuilder;
use ureq::http::Response;
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::typestate::AgentScope;
use ureq::{Agent, Body};

const TIMEOUT: Duration = Duration::from_secs(15);
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// For requests to `url`.
pub fn agent(url: &str) -> Agent {
    config(url).build().into()
}

pub(crate) fn config(url: &str) -> ConfigBuilder<AgentScope> {
    let roots = if url.starts_with("https:") { rustls_native_certs::load_native_certs().certs } else { Vec::new() };
    let roots = RootCerts::from(roots.iter().map(|root| Certificate::from_der(root).to_owned()));
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds with a C compiler alone")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let tls = TlsConfig::builder().root_certs(roots).unversioned_rustls_crypto_provider(provider).build();
    let agent = Agent::config_builder().tls_config(tls).http_status_as_error(false).timeout_global(Some(TIMEOUT));
    agent.max_redirects(0)
}

/// The status, and the body as JSON, which is null if it is none.
pub fn json(response: Result<Response<Body>, ureq::Error>) -> Result<(u16, Value), ureq::Error> {
    let mut response = response?;
    let body = response.body_mut().read_to_vec()?;
    Ok((response.status().as_u16(), serde_json::from_slice(&body).unwrap_or_default()))
}

pub(crate) fn encode(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}
