//! What travels from capture to apply: events, table definitions, positions, and their Avro encoding. No I/O.

mod avro;
mod change;
mod counter;
mod event;
mod facts;
mod fragment;
mod position;
pub mod snapshot;
mod table;
mod value;

pub use avro::{DecodeError, put_bytes, put_long};
pub use change::{Cell, Change, ChangeEncoder, NamedChange, NamedRow, Op, RowChange};
pub use counter::{ColumnName, Counter};
pub use event::{Body, Event, Header, OPERATIONS_IN_DOUBT};
pub use facts::{Ancestor, Facts, Inflow, Upstream};
pub use fragment::{Assembler, Fragment};
pub use position::{Generation, Lsn, Offset, ParseLsnError, Position, Sequence, Timestamp};
pub use table::{Column, Identity, Index, IndexKind, Operations, Table, TableId, TableName, TypeKind, UserType};
pub use value::{Double, Encoding, Row, Value, ValueError};
