//! Row changes as Debezium's PostgreSQL connector and Kafka Connect's converters write them. No I/O.
//!
//! A table's columns are described once in Connect's terms. Each change is then built in those terms, and written as
//! JSON or Avro.

mod avro;
mod column;
mod connect;
mod encoder;
mod envelope;
mod json;
#[cfg(test)]
mod tests;

pub use encoder::{Encoder, Part, Record};
pub use envelope::Origin;

#[derive(Clone, Debug)]
pub struct Settings {
    /// Debezium's `topic.prefix`.
    pub server_name: String,
    pub format: Format,
    pub decimal_mode: DecimalMode,
    pub time_mode: TimeMode,
    /// A delete is followed by a record with its key and no value.
    pub tombstones: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    /// Each record holds its schema.
    #[default]
    Json,
    SchemalessJson,
    /// Each record names its schema in a registry.
    Avro,
}

/// Debezium's `decimal.handling.mode`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DecimalMode {
    #[default]
    Precise,
    Double,
    String,
}

/// Debezium's `time.precision.mode`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TimeMode {
    #[default]
    Adaptive,
    AdaptiveTimeMicroseconds,
    Connect,
}

/// A value or a name that the format cannot hold. It never quotes a value.
#[derive(Debug, thiserror::Error)]
#[error("column {column} {problem}\n  mend it:  {remedy}")]
pub struct Error {
    column: String,
    problem: &'static str,
    remedy: &'static str,
}
