//! The operators and functions of regular expressions, on the `regex` crate, which runs in linear time.

mod dialect;

use regex::{Captures, Regex, RegexBuilder};

use self::dialect::translate;
use super::datum::Datum;
use super::sql_type::Type;
use super::typed::Typed;
use super::{Checked, Evaluated, ExpressionError, text};

/// The operators that match patterns see the padding of a `character(n)`, unlike functions.
pub(super) fn subject(operand: Typed) -> Checked<Typed> {
    if operand.ty == Type::Char { Ok(operand) } else { operand.coerced(&Type::Text) }
}

pub(super) fn test(operand: Typed, pattern: &Typed, flags: &str, negated: bool) -> Checked<Typed> {
    let regex = compile(pattern, flags)?;
    Typed::strict(Type::Boolean, vec![subject(operand)?], move |v| Ok((regex.is_match(v[0].text()) != negated).into()))
}

pub(super) fn regexp_like(arguments: &[Typed]) -> Checked<Typed> {
    test(arguments[0].clone().coerced(&Type::Text)?, &arguments[1], flags(arguments.get(2))?, false)
}

/// `substring(text FROM pattern)` gives the first group, if the pattern has one.
pub(super) fn substring(arguments: &[Typed]) -> Checked<Typed> {
    let regex = compile(&arguments[1], "")?;
    let group = usize::from(regex.captures_len() > 1);
    Typed::strict(Type::Text, vec![arguments[0].clone().coerced(&Type::Text)?], move |v| {
        Ok(regex.captures(v[0].text()).and_then(|found| found.get(group)).map(|found| found.as_str()).into())
    })
}

pub(super) fn regexp_substr(arguments: &[Typed]) -> Checked<Typed> {
    let regex = compile(&arguments[1], flags(arguments.get(4))?)?;
    let number = |place: usize, least: i64| match arguments.get(place).map(Typed::value) {
        None => Ok(0),
        Some(Some(Datum::Integer(value))) if *value >= least => Ok((value - least) as usize),
        _ => Err(ExpressionError::new(format!(
            "argument {} of regexp_substr must be a constant integer of at least {least}",
            place + 1
        ))),
    };
    let (start, earlier, group) = (number(2, 1)?, number(3, 1)?, number(5, 0)?);
    let group = if regex.captures_len() == 1 && group == 1 { 0 } else { group };
    Typed::strict(Type::Text, vec![arguments[0].clone().coerced(&Type::Text)?], move |v| {
        let text = v[0].text();
        let start = text.char_indices().map(|(offset, _)| offset).chain([text.len()]).nth(start);
        Ok(occurrences(&regex, text, start)
            .nth(earlier)
            .and_then(|found| found.get(group))
            .map(|found| found.as_str())
            .into())
    })
}

pub(super) fn regexp_replace(arguments: &[Typed]) -> Checked<Typed> {
    let flags = flags(arguments.get(3))?;
    let regex = compile(&arguments[1], &flags.replace('g', ""))?;
    let limit = if flags.contains('g') { usize::MAX } else { 1 };
    let operands = vec![arguments[0].clone().coerced(&Type::Text)?, arguments[2].clone().coerced(&Type::Text)?];
    Typed::strict(Type::Text, operands, move |v| {
        let (text, mut out, mut copied) = (v[0].text(), String::new(), 0);
        for found in occurrences(&regex, text, Some(0)).take(limit) {
            text::append(&mut out, &text[copied..found.get_match().start()])?;
            expand(&mut out, v[1].text(), &found)?;
            copied = found.get_match().end();
        }
        text::append(&mut out, &text[copied..])?;
        Ok(out.into())
    })
}

/// Unlike `captures_iter`, PostgreSQL also finds an empty match right after another match.
fn occurrences<'a>(regex: &Regex, text: &'a str, mut start: Option<usize>) -> impl Iterator<Item = Captures<'a>> {
    std::iter::from_fn(move || {
        let found = regex.captures_at(text, start?)?;
        let (end, empty) = (found.get_match().end(), found.get_match().is_empty());
        start = if empty { text[end..].chars().next().map(|next| end + next.len_utf8()) } else { Some(end) };
        Some(found)
    })
}

fn expand(out: &mut String, mut replacement: &str, found: &Captures<'_>) -> Evaluated<()> {
    while let Some((before, after)) = replacement.split_once('\\') {
        let group = |number: u8| found.get(number.into()).map_or("", |group| group.as_str());
        let (inserted, used) = match after.bytes().next() {
            Some(digit @ b'1'..=b'9') => (group(digit - b'0'), 1),
            Some(b'&') => (group(0), 1),
            next => ("\\", usize::from(next == Some(b'\\'))),
        };
        text::append(out, before)?;
        text::append(out, inserted)?;
        replacement = &after[used..];
    }
    text::append(out, replacement)
}

fn flags(argument: Option<&Typed>) -> Checked<&str> {
    argument.map_or(Ok(""), |flags| flags.constant_text("the flags of a regular expression"))
}

fn compile(pattern: &Typed, flags: &str) -> Checked<Regex> {
    let pattern = pattern.constant_text("a regular expression")?;
    let refusal = |reason: &str| ExpressionError::new(format!("regular expression '{pattern:.60}': {reason}"));
    if let Some(flag) = flags.chars().find(|flag| !"ic".contains(*flag)) {
        return Err(refusal(&format!("the flag {flag} is not supported here")));
    }
    let (body, fold_case) = pattern.strip_prefix("(?i)").map_or((pattern, flags.ends_with('i')), |body| (body, true));
    let translated = translate(body, fold_case).map_err(|reason| refusal(&reason))?;
    let mut builder = RegexBuilder::new(&translated);
    builder.case_insensitive(fold_case).dot_matches_new_line(true).nest_limit(50).size_limit(4 << 20);
    builder
        .build()
        .map_err(|error| refusal(error.to_string().lines().last().unwrap_or("").trim_start_matches("error: ")))
}
