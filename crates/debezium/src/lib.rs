//! Row changes as Debezium's PostgreSQL connector and Kafka Connect's converters write them. No I/O.
//!
//! A table's columns are described once in Connect's terms. Each change is then built in those terms, and written as
//! JSON or Avro.

mod avro;
mod column;
mod connect;
mod encoder;
mod envelope;
mod flat;
mod frame;
mod json;
mod notices;
mod outbox;
mod reader;
#[cfg(test)]
mod tests;

pub use encoder::Encoder;
pub use envelope::Origin;
pub use flat::{Added, Deletes, Flat};
pub use frame::{Frames, Header, Part, Record};
pub use notices::{Notice, NoticeKind, Notices, Tally};
pub use outbox::{Additional, Event, Outbox, OutboxSettings, Placement};
pub use reader::{Fields, RowReader};

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Debezium's `topic.prefix`.
    pub server_name: String,
    pub format: Format,
    pub decimal_mode: DecimalMode,
    pub time_mode: TimeMode,
    pub binary_mode: BinaryMode,
    /// In an envelope, a delete is followed by a record with its key and no value.
    pub tombstones: bool,
    /// `None` for envelopes.
    pub flat: Option<Flat>,
}

impl Settings {
    /// Whether a deleted row's last record is a tombstone.
    pub fn has_tombstones(&self) -> bool {
        self.flat.as_ref().map_or(self.tombstones, Flat::has_tombstones)
    }

    /// A field's name, as the format allows it.
    pub fn spell(&self, name: &str) -> String {
        if self.format == Format::Avro { avro::legal_name(name) } else { name.to_owned() }
    }

    fn spell_path(&self, path: &str) -> String {
        path.split('.').map(|part| self.spell(part)).collect::<Vec<_>>().join(".")
    }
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

/// Debezium's `binary.handling.mode`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum BinaryMode {
    #[default]
    Bytes,
    Base64,
    Base64UrlSafe,
    Hex,
}

/// A value or a name that the format cannot hold. It never quotes a value.
#[derive(Debug, thiserror::Error)]
#[error("{problem}\n  mend it:  {remedy}")]
pub struct Error {
    problem: String,
    remedy: &'static str,
}

impl Error {
    fn new(column: &str, problem: &'static str, remedy: &'static str) -> Self {
        Self { problem: format!("column {column} {problem}"), remedy }
    }

    fn of_table(problem: &str, remedy: &'static str) -> Self {
        Self { problem: problem.to_owned(), remedy }
    }
}
