//! A PostgreSQL database's schema as a set of small objects, the statements that change one, and how a subscriber's is
//! kept in step with its publisher's. No I/O.
//!
//! The same queries read it from the publisher and from a subscriber. Definitions are text that the server printed.

mod catalog;
mod compare;
mod entry;
mod family;
#[cfg(test)]
mod fuzz;
pub mod labels;
mod narrowing;
mod object;
mod order;
mod pass;
mod printed;
mod record;
mod rules;
mod statements;

pub use catalog::{Catalog, closure, root};
pub use compare::{Comparison, Difference};
pub use entry::{
    Changes, Entries, Entry, Standing, columns_of, has_relatives, has_removals, has_usual_names, made_columns,
    note_abandoned, note_built, note_column, note_created, note_labels, note_null, note_reload, note_renamed, receive,
    receive_types, type_id,
};
pub use narrowing::{GainedRows, LostRows, Narrowing};
pub use object::{Grant, Id, Kind, Object, Schema};
pub use order::in_order;
pub use pass::{ColumnChange, ConcurrentIndex, Goal, Pass, Refused, Step, Way};
pub use printed::split_unquoted;
pub use record::{SchemaUpdate, Scope, SequenceValues};
pub use rules::{PublishedTable, Rules, own_expression};
pub use statements::Writer;
