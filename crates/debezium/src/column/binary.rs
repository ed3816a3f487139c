//! Bytes, in each of Debezium's modes.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};
use bytes::Bytes;

use crate::BinaryMode;
use crate::connect::{Datum, Kind, Schema};

impl BinaryMode {
    pub(crate) fn schema(self) -> Schema {
        Schema::of(if self == Self::Bytes { Kind::Bytes } else { Kind::String })
    }

    pub(crate) fn datum(self, bytes: impl Into<Bytes>) -> Datum {
        let bytes = bytes.into();
        match self {
            Self::Bytes => Datum::Bytes(bytes),
            Self::Base64 => STANDARD.encode(bytes).into(),
            Self::Base64UrlSafe => URL_SAFE.encode(bytes).into(),
            Self::Hex => hex::encode(bytes).into(),
        }
    }
}
