//! Binary operators: which operand types each takes, and how values are ordered.

use std::cmp::Ordering;

use super::datum::Datum;
use super::node::Order;
use super::sql_type::Type;
use super::time::Moment;
use super::typed::Typed;
use super::{Arithmetic, Checked, ExpressionError, arithmetic, cast, float, json_operators, pattern, text};

#[derive(Clone, Copy, Debug)]
pub(super) enum Operator {
    Arithmetic(Arithmetic),
    Compare(Comparison),
    Distinct,
    Concatenate,
    Match { fold_case: bool, negated: bool },
    Json { path: bool, as_text: bool },
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Comparison {
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

impl Operator {
    pub(super) fn check(self, left: Typed, right: Typed) -> Checked<Typed> {
        match self {
            Self::Arithmetic(operation) => arithmetic::check(operation, left, right),
            Self::Compare(comparison) => compare(comparison, left, right),
            Self::Distinct => distinct(left, right),
            Self::Concatenate => concatenate(left, right),
            Self::Match { fold_case, negated } => {
                pattern::test(left, &right, if fold_case { "i" } else { "" }, negated)
            }
            Self::Json { path, as_text } => json_operators::check(path, as_text, left, right),
        }
    }
}

pub(super) fn compare(comparison: Comparison, left: Typed, right: Typed) -> Checked<Typed> {
    let (operands, order) = comparable(left, right, matches!(comparison, Comparison::Equal | Comparison::Unequal))?;
    let holds = match comparison {
        Comparison::Equal => Ordering::is_eq,
        Comparison::Unequal => Ordering::is_ne,
        Comparison::Less => Ordering::is_lt,
        Comparison::AtMost => Ordering::is_le,
        Comparison::Greater => Ordering::is_gt,
        Comparison::AtLeast => Ordering::is_ge,
    };
    Typed::strict(Type::Boolean, operands, move |v| Ok(holds(order(&v[0], &v[1])?).into()))
}

fn distinct(left: Typed, right: Typed) -> Checked<Typed> {
    let (operands, order) = comparable(left, right, true)?;
    Typed::total(Type::Boolean, operands, move |v| match (v[0].is_null(), v[1].is_null()) {
        (false, false) => Ok(order(&v[0], &v[1])?.is_ne().into()),
        (left, right) => Ok((left != right).into()),
    })
}

pub(super) fn null_if(left: Typed, right: Typed) -> Checked<Typed> {
    let (operands, order) = comparable(left, right, true)?;
    let (ty, declared) = (operands[0].ty.clone(), operands[0].declared.clone());
    let typed = Typed::total(ty, operands, move |v| {
        let equal = !v[0].is_null() && !v[1].is_null() && order(&v[0], &v[1])?.is_eq();
        Ok(if equal { Datum::Null } else { v[0].borrowed().into_owned() })
    });
    Ok(typed?.declared_as(declared))
}

/// Converts the operands to those of the operator that PostgreSQL would pick. It has operators between any two
/// integers, floats or times, so those keep their types.
fn comparable(left: Typed, right: Typed, only_equality: bool) -> Checked<(Vec<Typed>, Order)> {
    let types = [left.ty.clone(), right.ty.clone()];
    let Some(common) = left.ty.common(&right.ty) else {
        return Err(
            ExpressionError::new(format!("cannot compare {} with {}", left.ty, right.ty)).help("cast one of them")
        );
    };
    let padded = types.contains(&Type::Char) && !types.contains(&Type::Text);
    let wanted = |own: &Type| match own {
        _ if common.is_string() && padded => Type::Char,
        _ if common.is_string() => Type::Text,
        Type::Unknown => common.clone(),
        _ if common.is_integer() || common.is_time() || own.is_float() => own.clone(),
        _ if common.is_float() => Type::Double,
        _ => common.clone(),
    };
    let operands = vec![left.coerced(&wanted(&types[0]))?, right.coerced(&wanted(&types[1]))?];
    let order = order(&operands[0].ty, only_equality)?;
    Ok((operands, order))
}

pub(super) fn order(ty: &Type, only_equality: bool) -> Checked<Order> {
    Ok(match ty {
        Type::Boolean => |a, b| Ok(a.truth().cmp(&b.truth())),
        Type::Smallint | Type::Integer | Type::Bigint => |a, b| Ok(a.integer().cmp(&b.integer())),
        Type::Numeric => |a, b| Ok(a.numeric()?.compare(&*b.numeric()?)),
        Type::Real | Type::Double => |a, b| Ok(float::compare(a.float(), b.float())),
        Type::Char => |a, b| Ok(a.text().trim_end_matches(' ').cmp(b.text().trim_end_matches(' '))),
        Type::Text | Type::Varchar | Type::Bytea | Type::Uuid => |a, b| Ok(a.bytes().cmp(b.bytes())),
        Type::Label(..) if only_equality => |a, b| Ok(a.bytes().cmp(b.bytes())),
        Type::Date | Type::Timestamp | Type::Timestamptz => |a, b| Ok(Moment::of(a)?.cmp(&Moment::of(b)?)),
        _ => {
            let what = if only_equality { "compared" } else { "ordered" };
            return Err(ExpressionError::new(format!("values of type {ty} cannot be {what} in a mapping"))
                .help("cast them to text to compare how they print"));
        }
    })
}

fn concatenate(left: Typed, right: Typed) -> Checked<Typed> {
    // These have a `||` of their own, which PostgreSQL would pick.
    let joins_text = |one: &Type, other: &Type| match other {
        Type::Opaque(_) => false,
        Type::Jsonb | Type::Bytea => one.is_string() && *one != Type::Unknown,
        _ => one.is_string(),
    };
    if !joins_text(&left.ty, &right.ty) && !joins_text(&right.ty, &left.ty) {
        return Err(ExpressionError::no_operator("||", &left.ty, &right.ty).help("cast the operands to text"));
    }
    let operands = vec![cast::convert(left, &Type::Text)?, cast::convert(right, &Type::Text)?];
    Typed::strict(Type::Text, operands, |v| Ok(text::concatenate(v[0].text(), v[1].text())?.into()))
}
