//! Transformation mappings: which tables, rows and columns a subscriber gets, and in what shape. No I/O.
//!
//! A [`Mapping`] is checked as far as it can be without a table. Bound to a table's definition it gives a
//! [`Projection`] for each target, which maps snapshot rows and changes alike.

mod action;
mod bind;
mod entry;
mod error;
mod expression;
mod filter;
mod fingerprint;
mod lexer;
mod mapping;
mod projection;
mod rule;
mod statement;
mod suggest;
#[cfg(test)]
mod tests;
pub mod wildcard;

pub use action::{Action, Actions};
pub use bind::is_same_column;
pub use entry::{Entry, Name, NewColumns, Selection, Target};
pub use error::{MappingError, Origin, RowError, Written};
pub use expression::{EvaluationError, Expression, ExpressionError, Program, Secrets};
pub use filter::Filter;
pub use mapping::{Mapping, Unlisted};
pub use projection::Projection;
pub use rule::{Rule, Ruled};
pub use statement::{Handler, Handlers, Part, Statement};
