//! What travels from capture to apply: events, table definitions, positions and problems, with their encodings and
//! the publisher's text forms. No I/O.

pub mod array;
mod avro;
mod change;
pub mod copy;
mod counter;
mod event;
mod facts;
mod fragment;
mod owner;
mod position;
mod problem;
mod quote;
pub mod snapshot;
mod storage;
mod table;
mod value;

pub use avro::{DecodeError, put_bytes, put_long};
pub use change::{Cell, Change, ChangeEncoder, NamedChange, NamedRow, Op, RowChange};
pub use counter::{ColumnName, Counter};
pub use event::{Body, Event, Header, JOINED, OPERATIONS_IN_DOUBT};
pub use facts::{Ancestor, Facts, Inflow, Upstream};
pub use fragment::{Assembler, Fragment};
pub use owner::{Owner, Source};
pub use position::{Generation, Lsn, Offset, ParseLsnError, Position, Sequence, Timestamp};
pub use problem::{Action, Code, Details, Problem, Remedy};
pub use quote::{quote_ident, quote_literal, quote_qualified};
pub use storage::{Period, Storage};
pub use table::{Column, Identity, Index, IndexKind, Operations, Table, TableId, TableName, TypeKind, UserType};
pub use value::{Double, Encoding, Row, Value, ValueError};
