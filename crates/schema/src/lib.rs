//! A PostgreSQL database's schema as a set of small objects, and the statements that change one. No I/O.
//!
//! The same queries read it from the publisher and from a subscriber. Definitions are text that the server printed.

mod lost_rows;
mod object;
mod order;
mod printed;
mod record;
mod statements;

pub use lost_rows::LostRows;
pub use object::{Grant, Id, Kind, Object, Schema};
pub use order::in_order;
pub use printed::split_unquoted;
pub use record::{SchemaUpdate, Scope, SequenceValues};
pub use statements::Writer;
