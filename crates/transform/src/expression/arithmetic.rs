//! `+ - * / %` and signs: the type of the result, and the integer cases.

use super::interval::Interval;
use super::sql_type::{Type, fit};
use super::time::Moment;
use super::typed::Typed;
use super::{Arithmetic, Checked, DIVISION_BY_ZERO, Evaluated, ExpressionError, float};

pub(super) fn check(operation: Arithmetic, left: Typed, right: Typed) -> Checked<Typed> {
    if left.ty.is_time() || right.ty.is_time() {
        return on_times(operation, left, right);
    }
    let ty = match left.ty.common(&right.ty).filter(Type::is_number) {
        Some(ty) if ty.is_float() && operation == Arithmetic::Remainder => {
            return Err(refusal(operation, &left, &right));
        }
        Some(Type::Real) if left.ty != right.ty && left.ty.is_number() && right.ty.is_number() => Type::Double,
        Some(ty) => ty,
        None => return Err(refusal(operation, &left, &right)),
    };
    let operands = vec![left.coerced(&ty)?, right.coerced(&ty)?];
    if ty.is_integer() {
        Typed::strict(ty.clone(), operands, move |v| {
            Ok(on_integers(operation, v[0].integer(), v[1].integer(), &ty)?.into())
        })
    } else if ty.is_float() {
        let real = ty == Type::Real;
        Typed::strict(ty, operands, move |v| Ok(float::calculate(operation, v[0].float(), v[1].float(), real)?.into()))
    } else {
        Typed::strict(ty, operands, move |v| Ok(v[0].numeric()?.calculate(operation, &*v[1].numeric()?)?.into()))
    }
}

pub(super) fn sign(negative: bool, operand: Typed) -> Checked<Typed> {
    let ty = operand.ty.clone();
    if !ty.is_number() {
        Err(ExpressionError::new(format!("a sign needs a number, but found {ty}")))
    } else if !negative {
        Ok(operand.relabelled(&ty))
    } else if ty.is_integer() {
        Typed::strict(ty.clone(), vec![operand], move |v| Ok(fit(v[0].integer().checked_neg(), &ty)?.into()))
    } else if ty.is_float() {
        Typed::strict(ty, vec![operand], |v| Ok((-v[0].float()).into()))
    } else {
        Typed::strict(ty, vec![operand], |v| Ok(v[0].numeric()?.negated().into()))
    }
}

fn on_integers(operation: Arithmetic, a: i64, b: i64, ty: &Type) -> Evaluated<i64> {
    let result = match operation {
        Arithmetic::Add => a.checked_add(b),
        Arithmetic::Subtract => a.checked_sub(b),
        Arithmetic::Multiply => a.checked_mul(b),
        Arithmetic::Divide | Arithmetic::Remainder if b == 0 => return Err(DIVISION_BY_ZERO),
        Arithmetic::Divide => a.checked_div(b),
        Arithmetic::Remainder => Some(a.wrapping_rem(b)),
    };
    fit(result, ty)
}

fn on_times(operation: Arithmetic, left: Typed, right: Typed) -> Checked<Typed> {
    match (&left.ty, operation, &right.ty) {
        (Type::Smallint | Type::Integer, Arithmetic::Add, Type::Date) => on_times(operation, right, left),
        (Type::Date, Arithmetic::Add | Arithmetic::Subtract, Type::Smallint | Type::Integer) => {
            let direction = if operation == Arithmetic::Add { 1 } else { -1 };
            Typed::strict(Type::Date, vec![left, right], move |v| {
                Moment::of(&v[0])?.plus_days(direction * v[1].integer()).into_datum(&Type::Date)
            })
        }
        (Type::Date, Arithmetic::Subtract, Type::Date | Type::Unknown)
        | (Type::Unknown, Arithmetic::Subtract, Type::Date) => {
            let operands = vec![left.coerced(&Type::Date)?, right.coerced(&Type::Date)?];
            Typed::strict(Type::Integer, operands, |v| Ok(Moment::of(&v[0])?.days_since(Moment::of(&v[1])?)?.into()))
        }
        (Type::Timestamp | Type::Timestamptz, Arithmetic::Add, Type::Unknown) => {
            Interval::parse(right.constant_text("an interval")?)?.added_to(left)
        }
        _ => Err(refusal(operation, &left, &right).help(
            "add an integer to a date or an interval '1 day' to a timestamp, or subtract extract(epoch FROM ...)",
        )),
    }
}

fn refusal(operation: Arithmetic, left: &Typed, right: &Typed) -> ExpressionError {
    let symbol = match operation {
        Arithmetic::Add => "+",
        Arithmetic::Subtract => "-",
        Arithmetic::Multiply => "*",
        Arithmetic::Divide => "/",
        Arithmetic::Remainder => "%",
    };
    ExpressionError::no_operator(symbol, &left.ty, &right.ty)
}
