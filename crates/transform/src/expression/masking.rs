//! Hashes and redaction.

use md5::{Digest, Md5};
use ring::{digest, hmac};

use super::sql_type::Type;
use super::text::to_hex;
use super::typed::Typed;
use super::{Checked, Evaluated, EvaluationError, ExpressionError, Secrets, text};

/// The secret never becomes a datum, so no other function or error can reach it.
pub(super) fn hmac(message: Typed, name: &str, secrets: &Secrets) -> Checked<Typed> {
    let Some(secret) = secrets.get(name).filter(|secret| !secret.is_empty()) else {
        return Err(ExpressionError::new(format!("the secret {name} is not set, or is empty")));
    };
    let key = hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes());
    let ty = if message.ty == Type::Bytea { Type::Bytea } else { Type::Text };
    let message = message.coerced(&ty).map_err(|error| error.help("cast the first argument of hmac_sha256 to text"))?;
    Typed::strict(Type::Text, vec![message], move |v| Ok(to_hex(hmac::sign(&key, v[0].bytes()).as_ref()).into()))
}

pub(super) fn sha256(bytes: &[u8]) -> Vec<u8> {
    digest::digest(&digest::SHA256, bytes).as_ref().to_vec()
}

pub(super) fn md5(bytes: &[u8]) -> String {
    to_hex(&Md5::digest(bytes))
}

pub(super) fn redact(text: &str, keep_first: i64, keep_last: i64) -> Evaluated<String> {
    if keep_first < 0 || keep_last < 0 {
        return Err(EvaluationError("redact cannot keep a negative number of characters"));
    }
    let length = text::length(text);
    match length - keep_first - keep_last {
        // Keeping both ends of a short value would show all of it.
        ..=0 => text::repeat("*", length),
        hidden => {
            Ok([text::left(text, keep_first), &text::repeat("*", hidden)?, text::right(text, keep_last)].concat())
        }
    }
}
