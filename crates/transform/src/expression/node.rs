//! The tree that runs on each row. Operands are evaluated, or passed over, in the same order as in PostgreSQL, so that
//! the same rows raise errors.

use std::cmp::Ordering;
use std::sync::Arc;

use walrace_event::{Encoding, Value};

use super::datum::Datum;
use super::{Evaluated, text};

pub(super) type Outcome = Evaluated<Datum<'static>>;
pub(super) type Function = Box<dyn Fn(&[Datum<'_>]) -> Outcome + Send + Sync>;
pub(super) type Order = fn(&Datum<'_>, &Datum<'_>) -> Evaluated<Ordering>;

pub(super) enum Node {
    Constant(Datum<'static>),
    Column(usize, Encoding),
    /// A `strict` function gives NULL, without being called, if an operand is NULL.
    Call {
        function: Function,
        strict: bool,
        operands: Vec<Arc<Node>>,
    },
    /// OR if `any`, else AND.
    Junction {
        any: bool,
        operands: Vec<Arc<Node>>,
    },
    /// Conditions and results in turn, then the result for when none holds.
    Case(Vec<Arc<Node>>),
    Coalesce(Vec<Arc<Node>>),
    /// GREATEST or LEAST: an operand replaces the best so far if it compares to that as `wins`.
    Extreme {
        order: Order,
        wins: Ordering,
        operands: Vec<Arc<Node>>,
    },
    /// A separator, then the texts to join.
    Join(Vec<Arc<Node>>),
}

impl Node {
    pub(super) fn evaluate<'a>(&'a self, row: &'a [Value]) -> Evaluated<Datum<'a>> {
        match self {
            Self::Constant(value) => Ok(value.borrowed()),
            Self::Column(place, encoding) => Datum::of_column(row.get(*place), *encoding),
            Self::Call { function, strict, operands } => {
                let call = |values: &[Datum<'_>]| {
                    if *strict && values.iter().any(Datum::is_null) { Ok(Datum::Null) } else { function(values) }
                };
                match operands.as_slice() {
                    [a] => call(&[a.evaluate(row)?]),
                    [a, b] => call(&[a.evaluate(row)?, b.evaluate(row)?]),
                    [a, b, c] => call(&[a.evaluate(row)?, b.evaluate(row)?, c.evaluate(row)?]),
                    many => call(&many.iter().map(|operand| operand.evaluate(row)).collect::<Evaluated<Vec<_>>>()?),
                }
            }
            Self::Junction { any, operands } => {
                let mut undecided = Datum::Boolean(!any);
                for operand in operands {
                    match operand.evaluate(row)?.truth() {
                        Some(value) if value == *any => return Ok(Datum::Boolean(value)),
                        Some(_) => {}
                        None => undecided = Datum::Null,
                    }
                }
                Ok(undecided)
            }
            Self::Case(parts) => {
                for branch in parts.chunks(2) {
                    match branch {
                        [condition, _] if condition.evaluate(row)?.truth() != Some(true) => {}
                        [.., result] => return result.evaluate(row),
                        [] => {}
                    }
                }
                Ok(Datum::Null)
            }
            Self::Coalesce(operands) => {
                let mut values = operands.iter().map(|operand| operand.evaluate(row));
                values.find(|value| !matches!(value, Ok(Datum::Null))).unwrap_or(Ok(Datum::Null))
            }
            Self::Extreme { order, wins, operands } => operands.iter().try_fold(Datum::Null, |best, operand| {
                let value = operand.evaluate(row)?;
                Ok(if best.is_null() || (!value.is_null() && order(&value, &best)? == *wins) { value } else { best })
            }),
            Self::Join(operands) => join(operands, row),
        }
    }
}

/// Takes one operand at a time, so that the cap on the result also bounds the memory.
fn join(operands: &[Arc<Node>], row: &[Value]) -> Outcome {
    let Some((separator, parts)) = operands.split_first() else { return Ok(Datum::Null) };
    let separator = separator.evaluate(row)?;
    let (mut joined, mut gap) = (String::new(), "");
    for part in parts {
        if let (Datum::Text(part), Datum::Text(separator)) = (part.evaluate(row)?, &separator) {
            text::append(&mut joined, gap)?;
            text::append(&mut joined, &part)?;
            gap = separator;
        }
    }
    Ok(if separator.is_null() { Datum::Null } else { joined.into() })
}
