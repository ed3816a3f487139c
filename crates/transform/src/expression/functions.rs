//! The functions that an expression may call.

use std::cmp::Ordering;
use std::ops::RangeInclusive;

use super::cast::unify;
use super::datum::Datum;
use super::node::{Node, Outcome};
use super::numeric::Rounding;
use super::sql_type::Type::{self, Bigint, Boolean, Bytea, Double, Integer, Numeric, Real, Smallint, Text};
use super::sql_type::fit;
use super::time::Moment;
use super::typed::Typed;
use super::{Arithmetic, Checked, ExpressionError, arithmetic, cast, masking, operators, pattern, text, time};

/// A strict function: its name, parameters, result and body.
type Overload = (&'static str, &'static [Type], Type, fn(&[Datum<'_>]) -> Outcome);

/// A function that checks its own arguments: its name, how many it takes, and its checker.
type Special = (&'static str, RangeInclusive<usize>, fn(&[Typed]) -> Checked<Typed>);

const MAX_ARGUMENTS: usize = 100;

/// Without an exact match the first overload that fits is taken, so PostgreSQL's preferred type comes first.
#[rustfmt::skip]
static OVERLOADS: &[Overload] = &[
    ("abs", &[Double], Double, |v| Ok(v[0].float().abs().into())),
    ("abs", &[Real], Real, |v| Ok(v[0].float().abs().into())),
    ("abs", &[Numeric], Numeric, |v| Ok(v[0].numeric()?.abs().into())),
    ("abs", &[Bigint], Bigint, |v| Ok(fit(v[0].integer().checked_abs(), &Bigint)?.into())),
    ("abs", &[Integer], Integer, |v| Ok(fit(v[0].integer().checked_abs(), &Integer)?.into())),
    ("abs", &[Smallint], Smallint, |v| Ok(fit(v[0].integer().checked_abs(), &Smallint)?.into())),
    ("round", &[Double], Double, |v| Ok(v[0].float().round_ties_even().into())),
    ("round", &[Numeric], Numeric, |v| round(v, Rounding::HalfAwayFromZero)),
    ("round", &[Numeric, Integer], Numeric, |v| round(v, Rounding::HalfAwayFromZero)),
    ("trunc", &[Double], Double, |v| Ok(v[0].float().trunc().into())),
    ("trunc", &[Numeric], Numeric, |v| round(v, Rounding::TowardsZero)),
    ("trunc", &[Numeric, Integer], Numeric, |v| round(v, Rounding::TowardsZero)),
    ("floor", &[Double], Double, |v| Ok(v[0].float().floor().into())),
    ("floor", &[Numeric], Numeric, |v| round(v, Rounding::Down)),
    ("ceil", &[Double], Double, |v| Ok(v[0].float().ceil().into())),
    ("ceil", &[Numeric], Numeric, |v| round(v, Rounding::Up)),
    ("lower", &[Text], Text, |v| Ok(text::lower(v[0].text()).into())),
    ("upper", &[Text], Text, |v| Ok(text::upper(v[0].text()).into())),
    ("length", &[Text], Integer, |v| Ok(text::length(v[0].text()).into())),
    ("length", &[Bytea], Integer, |v| Ok((v[0].bytes().len() as i64).into())),
    ("btrim", &[Text], Text, |v| Ok(v[0].text().trim_matches(' ').into())),
    ("btrim", &[Text, Text], Text, |v| Ok(text::trim_end(text::trim_start(v[0].text(), v[1].text()), v[1].text()).into())),
    ("ltrim", &[Text], Text, |v| Ok(v[0].text().trim_start_matches(' ').into())),
    ("ltrim", &[Text, Text], Text, |v| Ok(text::trim_start(v[0].text(), v[1].text()).into())),
    ("rtrim", &[Text], Text, |v| Ok(v[0].text().trim_end_matches(' ').into())),
    ("rtrim", &[Text, Text], Text, |v| Ok(text::trim_end(v[0].text(), v[1].text()).into())),
    ("substr", &[Text, Integer], Text, substr),
    ("substr", &[Text, Integer, Integer], Text, substr),
    ("left", &[Text, Integer], Text, |v| Ok(text::left(v[0].text(), v[1].integer()).into())),
    ("right", &[Text, Integer], Text, |v| Ok(text::right(v[0].text(), v[1].integer()).into())),
    ("replace", &[Text, Text, Text], Text, |v| Ok(text::replace(v[0].text(), v[1].text(), v[2].text())?.into())),
    ("split_part", &[Text, Text, Integer], Text, |v| Ok(text::split_part(v[0].text(), v[1].text(), v[2].integer())?.into())),
    ("strpos", &[Text, Text], Integer, |v| Ok(text::position(v[0].text(), v[1].text()).into())),
    ("lpad", &[Text, Integer], Text, |v| pad(v, true)),
    ("lpad", &[Text, Integer, Text], Text, |v| pad(v, true)),
    ("rpad", &[Text, Integer], Text, |v| pad(v, false)),
    ("rpad", &[Text, Integer, Text], Text, |v| pad(v, false)),
    ("starts_with", &[Text, Text], Boolean, |v| Ok(v[0].text().starts_with(v[1].text()).into())),
    ("reverse", &[Text], Text, |v| Ok(v[0].text().chars().rev().collect::<String>().into())),
    ("repeat", &[Text, Integer], Text, |v| Ok(text::repeat(v[0].text(), v[1].integer())?.into())),
    ("md5", &[Text], Text, |v| Ok(masking::md5(v[0].bytes()).into())),
    ("md5", &[Bytea], Text, |v| Ok(masking::md5(v[0].bytes()).into())),
    ("sha256", &[Text], Text, |v| Ok(text::to_hex(&masking::sha256(v[0].bytes())).into())),
    ("sha256", &[Bytea], Bytea, |v| Ok(Datum::Bytes(masking::sha256(v[0].bytes()).into()))),
    ("redact", &[Text, Integer, Integer], Text, |v| Ok(masking::redact(v[0].text(), v[1].integer(), v[2].integer())?.into())),
];

static SPECIALS: &[Special] = &[
    ("coalesce", 1..=MAX_ARGUMENTS, coalesce),
    ("nullif", 2..=2, |a| operators::null_if(a[0].clone(), a[1].clone())),
    ("greatest", 1..=MAX_ARGUMENTS, |a| extreme("GREATEST", Ordering::Greater, a)),
    ("least", 1..=MAX_ARGUMENTS, |a| extreme("LEAST", Ordering::Less, a)),
    ("mod", 2..=2, |a| arithmetic::check(Arithmetic::Remainder, a[0].clone(), a[1].clone())),
    ("concat", 1..=MAX_ARGUMENTS, |a| join(Typed::constant(Text, ""), a)),
    ("concat_ws", 2..=MAX_ARGUMENTS, |a| join(a[0].clone().coerced(&Text)?, &a[1..])),
    ("substring", 2..=3, substring),
    ("regexp_like", 2..=3, pattern::regexp_like),
    ("regexp_replace", 3..=4, pattern::regexp_replace),
    ("regexp_substr", 2..=6, pattern::regexp_substr),
    ("date_trunc", 2..=2, date_trunc),
    ("extract", 2..=2, extract),
    // The parser gives it a node of its own, to keep the secret apart from values.
    ("hmac_sha256", 2..=2, |_| Err(misplaced_secret())),
];

const VOLATILE: &str = "now clock_timestamp statement_timestamp transaction_timestamp timeofday current_date \
    current_time current_timestamp localtime localtimestamp age random gen_random_uuid uuid_generate_v4 uuidv4 uuidv7 \
    nextval currval current_user session_user user current_setting txid_current";

/// Checks what can be told of a call without knowing any types.
pub(super) fn check_call(name: &str, count: usize) -> Checked<()> {
    if name == "secret" {
        return Err(misplaced_secret());
    }
    if VOLATILE.split(' ').any(|volatile| volatile == name) {
        return Err(ExpressionError::new(format!(
            "{name} is not allowed: a row must map to the same values in a snapshot, in the stream and in verify"
        ))
        .help("give the subscriber's column a default, or use :meta.commit_time in a custom statement"));
    }
    let counts = overloads(name).map(|(_, parameters, ..)| parameters.len());
    let counts = counts.chain(special(name).into_iter().flat_map(|(_, counts, _)| counts.clone())).collect::<Vec<_>>();
    let (Some(fewest), Some(most)) = (counts.iter().min(), counts.iter().max()) else {
        let known = OVERLOADS.iter().map(|overload| overload.0).chain(SPECIALS.iter().map(|special| special.0));
        return Err(ExpressionError::new(format!("there is no function {name} in mappings"))
            .help("docs/expressions.md lists the functions")
            .suggesting(name, known));
    };
    if counts.contains(&count) {
        return Ok(());
    }
    let range = if fewest == most { most.to_string() } else { format!("{fewest} to {most}") };
    Err(ExpressionError::new(format!(
        "{name} takes {range} argument{}, not {count}",
        if *most == 1 { "" } else { "s" }
    )))
}

/// The call must have passed `check_call`.
pub(super) fn call(name: &str, arguments: Vec<Typed>) -> Checked<Typed> {
    if let Some((.., check)) = special(name) {
        return check(&arguments);
    }
    let find = |fits: fn(&Type, &Type) -> bool| {
        overloads(name).find(|(_, parameters, ..)| {
            parameters.len() == arguments.len()
                && arguments.iter().zip(*parameters).all(|(given, ty)| fits(&given.ty, ty))
        })
    };
    let Some((_, parameters, result, body)) = find(Type::eq).or_else(|| find(Type::widens_to)) else {
        let signature = |types: Vec<String>| format!("{name}({})", types.join(", "));
        let known =
            overloads(name).map(|(_, parameters, ..)| signature(parameters.iter().map(Type::to_string).collect()));
        let given = signature(arguments.iter().map(|argument| argument.ty.to_string()).collect());
        return Err(ExpressionError::new(format!("there is no function {given}"))
            .help(format!("cast the arguments to fit {}", known.collect::<Vec<_>>().join(" or "))));
    };
    let operands = arguments.into_iter().zip(*parameters).map(|(argument, ty)| argument.coerced(ty));
    Typed::strict(result.clone(), operands.collect::<Checked<_>>()?, *body)
}

fn overloads(name: &str) -> impl Iterator<Item = &'static Overload> {
    let name = match name {
        "ceiling" => "ceil",
        "char_length" | "character_length" => "length",
        other => other,
    };
    OVERLOADS.iter().filter(move |overload| overload.0 == name)
}

fn special(name: &str) -> Option<&'static Special> {
    SPECIALS.iter().find(|special| special.0 == name)
}

fn misplaced_secret() -> ExpressionError {
    ExpressionError::new("secret('NAME') may only be the key of hmac_sha256")
}

fn round(v: &[Datum<'_>], rounding: Rounding) -> Outcome {
    Ok(v[0].numeric()?.round(v.get(1).map_or(0, Datum::integer), rounding)?.into())
}

fn substr(v: &[Datum<'_>]) -> Outcome {
    Ok(text::substring(v[0].text(), v[1].integer(), v.get(2).map(Datum::integer))?.into())
}

fn pad(v: &[Datum<'_>], before: bool) -> Outcome {
    Ok(text::pad(v[0].text(), v[1].integer(), v.get(2).map_or(" ", Datum::text), before)?.into())
}

fn extract(arguments: &[Typed]) -> Checked<Typed> {
    let field = time::extractor(arguments[0].constant_text("the unit")?, &arguments[1].ty)?;
    Typed::strict(Numeric, vec![arguments[1].clone()], move |v| Ok(field(Moment::of(&v[0])?)))
}

fn date_trunc(arguments: &[Typed]) -> Checked<Typed> {
    let truncate = time::truncator(arguments[0].constant_text("the unit")?)?;
    let ty = if arguments[1].ty == Type::Timestamp { Type::Timestamp } else { Type::Timestamptz };
    let operand = arguments[1].clone().coerced(&ty)?;
    Typed::strict(ty.clone(), vec![operand], move |v| truncate(Moment::of(&v[0])?).into_datum(&ty))
}

fn substring(arguments: &[Typed]) -> Checked<Typed> {
    match arguments {
        [_, from] if from.ty.is_string() => pattern::substring(arguments),
        [_, from, count] if from.ty.is_string() && count.ty.is_string() => {
            Err(ExpressionError::new("substring with a SIMILAR TO pattern is not supported").help("use regexp_substr"))
        }
        _ => call("substr", arguments.to_vec()),
    }
}

fn coalesce(arguments: &[Typed]) -> Checked<Typed> {
    let mut operands = arguments.to_vec();
    let (ty, declared) = unify("COALESCE", &mut operands)?;
    Ok(Typed::build(ty, operands, Node::Coalesce)?.declared_as(declared))
}

fn extreme(name: &str, wins: Ordering, arguments: &[Typed]) -> Checked<Typed> {
    let mut operands = arguments.to_vec();
    let (ty, declared) = unify(name, &mut operands)?;
    let order = operators::order(&ty, false)?;
    Ok(Typed::build(ty, operands, |operands| Node::Extreme { order, wins, operands })?.declared_as(declared))
}

fn join(separator: Typed, parts: &[Typed]) -> Checked<Typed> {
    let operands = [Ok(separator)].into_iter().chain(parts.iter().cloned().map(cast::output_text));
    Typed::build(Text, operands.collect::<Checked<_>>()?, Node::Join)
}
