//! LIKE and ILIKE.

use std::borrow::Cow;

use super::datum::Datum;
use super::sql_type::Type;
use super::typed::Typed;
use super::{Checked, Evaluated, EvaluationError, ExpressionError, pattern, text};

enum Piece {
    Literal(String),
    AnyCharacter,
    AnyRun,
}

/// The operands are the subject, the pattern and perhaps the escape character.
pub(super) fn check(fold_case: bool, operands: &[Typed]) -> Checked<Typed> {
    let mut escape = operands.get(2).map_or(Ok("\\"), |escape| escape.constant_text("ESCAPE"))?.chars();
    let (escape, None) = (escape.next(), escape.next()) else {
        return Err(ExpressionError::new("ESCAPE must be one character, or empty"));
    };
    let (subject, pattern) = (pattern::subject(operands[0].clone())?, operands[1].clone().coerced(&Type::Text)?);
    let test = move |pieces: &[Piece], subject: &str| {
        let subject = if fold_case { Cow::Owned(text::lower(subject)) } else { Cow::Borrowed(subject) };
        Ok(matches(pieces, &subject).into())
    };
    if let Some(Datum::Text(pattern)) = pattern.value() {
        let pieces = split(pattern, escape, fold_case)?;
        return Typed::strict(Type::Boolean, vec![subject], move |v| test(&pieces, v[0].text()));
    }
    Typed::strict(Type::Boolean, vec![subject, pattern], move |v| {
        test(&split(v[1].text(), escape, fold_case)?, v[0].text())
    })
}

fn split(pattern: &str, escape: Option<char>, fold_case: bool) -> Evaluated<Vec<Piece>> {
    let (mut pieces, mut characters) = (Vec::new(), pattern.chars());
    while let Some(character) = characters.next() {
        let literal = match character {
            _ if Some(character) == escape => {
                characters.next().ok_or(EvaluationError("a LIKE pattern must not end with its escape character"))?
            }
            '%' | '_' => {
                pieces.push(if character == '%' { Piece::AnyRun } else { Piece::AnyCharacter });
                continue;
            }
            _ => character,
        };
        let literal = literal.to_lowercase().next().filter(|_| fold_case).unwrap_or(literal);
        match pieces.last_mut() {
            Some(Piece::Literal(text)) => text.push(literal),
            _ => pieces.push(Piece::Literal(literal.into())),
        }
    }
    Ok(pieces)
}

/// Only the latest `%` ever needs to take more, so the time is at worst the product of the two lengths.
fn matches(mut pieces: &[Piece], mut text: &str) -> bool {
    let mut retry = None;
    loop {
        let rest = match pieces {
            [] if text.is_empty() => return true,
            [Piece::AnyRun] => return true,
            [] => None,
            [Piece::AnyRun, later @ ..] => {
                retry = Some((later, text));
                Some(text)
            }
            [Piece::AnyCharacter, ..] => after_one(text),
            [Piece::Literal(literal), ..] => text.strip_prefix(literal.as_str()),
        };
        if let Some(rest) = rest {
            (pieces, text) = (&pieces[1..], rest);
        } else {
            retry = retry.and_then(|(later, from)| Some((later, after_one(from)?)));
            let Some(again) = retry else { return false };
            (pieces, text) = again;
        }
    }
}

fn after_one(text: &str) -> Option<&str> {
    text.strip_prefix(|_| true)
}
