//! Conversions between types, and type modifiers.

use super::datum::Datum;
use super::node::{Node, Outcome};
use super::numeric::Numeric;
use super::sql_type::{Type, fit, split_modifier};
use super::time::Moment;
use super::typed::Typed;
use super::{Checked, EvaluationError, ExpressionError, float, json, text};

/// The type that a cast names.
#[derive(Debug)]
pub(super) struct Target {
    ty: Type,
    modifier: Option<Modifier>,
}

#[derive(Clone, Copy, Debug)]
enum Modifier {
    Digits { precision: i64, scale: i64 },
    Length(i64),
    Precision(i64),
}

impl Target {
    pub(super) fn named(name: &str) -> Checked<Self> {
        let refusal = || {
            ExpressionError::new(format!("a cast to {name} is not supported"))
                .help("docs/expressions.md lists the types")
        };
        let (bare, modifier) = split_modifier(name);
        let ty = Type::built_in(&bare).ok_or_else(refusal)?;
        let numbers = modifier.iter().flat_map(|list| list.split(',')).map(|number| number.trim().parse::<i64>());
        let modifier = match (&ty, numbers.collect::<Result<Vec<_>, _>>().map_err(|_| refusal())?.as_slice()) {
            (Type::Char, []) if bare != "bpchar" => Some(Modifier::Length(1)),
            (_, []) => None,
            (Type::Numeric, &[precision @ 1..=1000]) => Some(Modifier::Digits { precision, scale: 0 }),
            (Type::Numeric, &[precision @ 1..=1000, scale @ -1000..=1000]) => {
                Some(Modifier::Digits { precision, scale })
            }
            (Type::Char | Type::Varchar, &[length @ 1..=10_485_760]) => Some(Modifier::Length(length)),
            (Type::Timestamp | Type::Timestamptz, &[digits @ 0..=6]) => Some(Modifier::Precision(digits)),
            _ => return Err(refusal()),
        };
        Ok(Self { ty, modifier })
    }

    pub(super) fn cast(&self, operand: Typed) -> Checked<Typed> {
        let converted = convert(operand, &self.ty)?;
        let Some(modifier) = self.modifier else { return Ok(converted.declared_as(None)) };
        let ty = self.ty.clone();
        let declared = match modifier {
            Modifier::Digits { precision, scale } => format!("numeric({precision},{scale})"),
            Modifier::Length(length) if ty == Type::Char => format!("character({length})"),
            Modifier::Length(length) => format!("{ty}({length})"),
            Modifier::Precision(digits) => ty.to_string().replacen(' ', &format!("({digits}) "), 1),
        };
        let fitted = Typed::strict(ty.clone(), vec![converted], move |v| match modifier {
            Modifier::Digits { precision, scale } => Ok(v[0].numeric()?.fit(precision, scale)?.into()),
            Modifier::Length(length) if ty == Type::Char => Ok(text::pad(v[0].text(), length, " ", false)?.into()),
            Modifier::Length(length) => Ok(text::left(v[0].text(), length).into()),
            Modifier::Precision(digits) => Moment::of(&v[0])?.rounded(digits as u32).into_datum(&ty),
        });
        Ok(fitted?.declared_as(Some(declared)))
    }
}

impl Typed {
    /// Converts as PostgreSQL does without being asked.
    pub(super) fn coerced(self, ty: &Type) -> Checked<Self> {
        if !self.ty.widens_to(ty) {
            return Err(ExpressionError::new(format!("expected {ty}, but found {}", self.ty)));
        }
        convert(self, ty)
    }

    /// A literal that no context gave a type is text.
    pub(super) fn unknown_as_text(self) -> Checked<Self> {
        if self.ty == Type::Unknown { self.coerced(&Type::Text) } else { Ok(self) }
    }
}

/// Converts the alternatives of a CASE, COALESCE or the like to one type, and returns that with any shared modifier.
pub(super) fn unify(construct: &str, alternatives: &mut [Typed]) -> Checked<(Type, Option<String>)> {
    let mut ty = Type::Unknown;
    for next in alternatives.iter() {
        ty = ty.common(&next.ty).ok_or_else(|| {
            ExpressionError::new(format!("{construct} cannot mix {ty} and {}", next.ty)).help("cast one of them")
        })?;
    }
    if ty == Type::Unknown {
        ty = Type::Text;
    }
    for alternative in alternatives.iter_mut() {
        *alternative = alternative.clone().coerced(&ty)?;
    }
    let declared = alternatives.first().and_then(|first| first.declared.clone());
    let shared = alternatives.iter().all(|alternative| alternative.declared == declared);
    Ok((ty, declared.filter(|_| shared)))
}

pub(super) fn convert(operand: Typed, to: &Type) -> Checked<Typed> {
    let from = operand.ty.clone();
    if from == *to {
        return Ok(operand);
    }
    if let (Type::Unknown, Some(Datum::Text(literal))) = (&from, operand.value()) {
        let value = read(literal, to).map_err(|error| ExpressionError::new(format!("'{literal:.60}': {error}")))?;
        return Ok(Typed::leaf(to.clone(), Node::Constant(value)));
    }
    let conversion: fn(&Datum<'_>, &Type, &Type) -> Outcome = match (&from, to) {
        (Type::Unknown, _) | (Type::Jsonb, Type::Json) => return Ok(operand.relabelled(to)),
        (Type::Char, Type::Text | Type::Varchar) => |v, _, _| Ok(v.text().trim_end_matches(' ').into()),
        (Type::Boolean, _) if to.is_string() => |v, _, _| Ok((v.truth() == Some(true)).to_string().into()),
        (Type::Opaque(name), _) if name == "inet" && to.is_string() => |v, _, _| Ok(with_netmask(v.text()).into()),
        _ if to.is_string() => return Ok(output_text(operand)?.relabelled(to)),
        _ if from.is_string() => |v, _, to| read(v.text(), to),
        (Type::Json, Type::Jsonb) => |v, _, to| read(v.text(), to),
        (Type::Boolean, Type::Integer) => |v, _, _| Ok(i64::from(v.truth() == Some(true)).into()),
        (Type::Integer, Type::Boolean) => |v, _, _| Ok((v.integer() != 0).into()),
        _ if from.is_integer() && to.is_integer() && from.widens_to(to) => return Ok(operand.relabelled(to)),
        _ if from.is_number() && to.is_number() => between_numbers,
        _ if from.is_time() && to.is_time() => |v, _, to| Moment::of(v)?.into_datum(to),
        _ => {
            return Err(ExpressionError::new(format!("a cast from {from} to {to} is not supported"))
                .help("cast to text first, if that text is valid for the type"));
        }
    };
    let to = to.clone();
    Typed::strict(to.clone(), vec![operand], move |v| conversion(&v[0], &from, &to))
}

/// The text that the operand prints as. A cast to text differs from it for a few types.
pub(super) fn output_text(operand: Typed) -> Checked<Typed> {
    let ty = operand.ty.clone();
    if !ty.is_number() && !matches!(ty, Type::Boolean | Type::Bytea) {
        return Ok(operand.relabelled(&Type::Text));
    }
    Typed::strict(Type::Text, vec![operand], move |v| Ok(v[0].output_text(&ty).into_owned().into()))
}

fn between_numbers(value: &Datum<'_>, from: &Type, to: &Type) -> Outcome {
    Ok(match (value, to) {
        (Datum::Integer(value), Type::Numeric) => Numeric::new(*value, 0).into(),
        (Datum::Integer(value), Type::Real) => f64::from(*value as f32).into(),
        (Datum::Integer(value), Type::Double) => (*value as f64).into(),
        (Datum::Integer(value), _) => fit(Some(*value), to)?.into(),
        (Datum::Float(value), Type::Numeric) => Numeric::from_float(*value, *from == Type::Real)?.into(),
        (Datum::Float(value), Type::Real) => float::narrow(*value)?.into(),
        (Datum::Float(value), Type::Double) => (*value).into(),
        (Datum::Float(value), _) => {
            let whole = (!value.is_nan()).then(|| value.round_ties_even() as i128);
            fit(whole.and_then(|whole| whole.try_into().ok()), to)?.into()
        }
        (_, Type::Real | Type::Double) => float::parse(&value.output_text(from), *to == Type::Real)?.into(),
        _ => fit(value.numeric()?.to_integer(), to)?.into(),
    })
}

/// The type's input function.
fn read(text: &str, ty: &Type) -> Outcome {
    let trimmed = text.trim_matches([' ', '\t', '\n', '\r', '\x0b', '\x0c']);
    match ty {
        Type::Boolean => read_boolean(trimmed),
        Type::Smallint | Type::Integer | Type::Bigint => {
            let value = trimmed.parse::<i128>().map_err(|_| EvaluationError("invalid input for an integer"))?;
            Ok(fit(value.try_into().ok(), ty)?.into())
        }
        Type::Numeric => Ok(Numeric::parse(trimmed)?.into()),
        Type::Real | Type::Double => Ok(float::parse(trimmed, *ty == Type::Real)?.into()),
        Type::Date | Type::Timestamp | Type::Timestamptz => Moment::parse(trimmed, ty)?.into_datum(ty),
        Type::Json => json::validate(text).map(|()| text.into()),
        Type::Jsonb => json::normalize(text).map(Datum::from),
        Type::Uuid => read_uuid(text),
        Type::Bytea => {
            let bytes = match text.strip_prefix("\\x") {
                Some(digits) => hex::decode(digits).ok(),
                None => (!text.contains('\\')).then(|| text.as_bytes().to_vec()),
            };
            Ok(Datum::Bytes(bytes.ok_or(EvaluationError("invalid input for type bytea: use the \\x form"))?.into()))
        }
        // A label that is misspelt or was renamed equals no row's, so a filter that should keep rows out would pass them.
        Type::Label(_, Some(labels)) if !labels.iter().any(|label| label == text) => {
            Err(EvaluationError("the enum has no such label"))
        }
        Type::Unknown | Type::Text | Type::Varchar | Type::Char | Type::Label(..) | Type::Opaque(_) => Ok(text.into()),
    }
}

fn read_boolean(text: &str) -> Outcome {
    let text = text.to_ascii_lowercase();
    let begins = |words: [&str; 4]| words.iter().any(|word| word.starts_with(&text));
    match (begins(["true", "yes", "on", "1"]), begins(["false", "no", "off", "0"])) {
        (yes, no) if yes != no => Ok(yes.into()),
        _ => Err(EvaluationError("invalid input for type boolean")),
    }
}

fn read_uuid(text: &str) -> Outcome {
    let text = text.strip_prefix('{').and_then(|text| text.strip_suffix('}')).unwrap_or(text);
    let mut digits = text.replace('-', "").to_ascii_lowercase();
    let grouped = text.split('-').all(|group| !group.is_empty() && group.len().is_multiple_of(4));
    if !grouped || digits.len() != 32 || !digits.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        return Err(EvaluationError("invalid input for type uuid"));
    }
    for place in [20, 16, 12, 8] {
        digits.insert(place, '-');
    }
    Ok(digits.into())
}

fn with_netmask(address: &str) -> String {
    match (address.contains('/'), address.contains(':')) {
        (true, _) => address.to_owned(),
        (false, true) => format!("{address}/128"),
        (false, false) => format!("{address}/32"),
    }
}
