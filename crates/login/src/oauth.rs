//! OAuth's grant of a token for a client's credentials.

use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;
use ureq::http::Uri;

use crate::{Token, http};

/// For an issuer that does not say.
const SHORT_LIFE: u64 = 300;
const LONGEST_LIFE: u64 = 24 * 3600;

pub struct OAuth {
    pub token_url: String,
    pub client_id: String,
    pub client_secret: String,
    pub scope: Option<String>,
    pub extensions: Vec<(String, String)>,
}

impl OAuth {
    /// Its error says what was expected.
    pub fn parse_url(text: &str) -> Result<String, String> {
        let is_usable = |url: &Uri| {
            matches!(url.scheme_str(), Some("http" | "https"))
                && url.authority().is_some_and(|it| !it.as_str().contains('@'))
        };
        let url = text.parse().ok().filter(is_usable).map(|url| url.to_string());
        url.ok_or_else(|| "expected a URL such as https://HOST/oauth2/token, with no user or password".to_owned())
    }

    pub(crate) fn token(&self) -> Result<Token, String> {
        let issuer = format!("the token issuer at {}", self.token_url.split('?').next().unwrap_or_default());
        let login = STANDARD.encode(format!("{}:{}", http::encode(&self.client_id), http::encode(&self.client_secret)));
        let form =
            [("grant_type", "client_credentials")].into_iter().chain(self.scope.as_deref().map(|it| ("scope", it)));
        let request =
            http::agent(&self.token_url).post(&self.token_url).header("Authorization", format!("Basic {login}"));
        let asked = SystemTime::now();
        let (status, reply) =
            http::json(request.send_form(form)).map_err(|error| format!("{issuer} cannot be reached: {error}"))?;
        let advice = match (status, reply["access_token"].as_str(), reply["error"].as_str()) {
            (200, Some(value), _) => {
                let life = Duration::from_secs(seconds(&reply["expires_in"]).unwrap_or(SHORT_LIFE).min(LONGEST_LIFE));
                return Ok(Token { value: value.to_owned(), expires: asked + life });
            }
            (_, _, Some("invalid_scope")) => "check `scope`",
            (400 | 401 | 403, ..) => {
                "check `client_id` and `client_secret`, and that the client may use client credentials"
            }
            (429 | 500.., ..) => "see its log",
            _ => "check that `token_url` names its token endpoint",
        };
        Err(format!("{issuer} answers with status {status} and no token; {advice}"))
    }
}

/// Some issuers write the number as a string.
fn seconds(value: &Value) -> Option<u64> {
    value.as_u64().or_else(|| value.as_str()?.parse().ok())
}
