//! Tokens for Kafka's OAUTHBEARER mechanism, from an OIDC issuer or signed for Amazon MSK. Every call blocks.
//!
//! An error is text for an operator, and holds no secret.

mod aws;
pub mod http;
mod oauth;

use std::time::SystemTime;

pub use aws::{Credentials, MskIam};
pub use oauth::OAuth;

pub enum Login {
    OAuth(OAuth),
    MskIam(MskIam),
}

pub struct Token {
    pub value: String,
    pub expires: SystemTime,
}

impl Login {
    pub fn token(&self) -> Result<Token, String> {
        match self {
            Self::OAuth(login) => login.token(),
            Self::MskIam(login) => login.token(),
        }
    }

    /// The names and values that go to the broker with each token.
    pub fn extensions(&self) -> &[(String, String)] {
        if let Self::OAuth(login) = self { &login.extensions } else { &[] }
    }
}
