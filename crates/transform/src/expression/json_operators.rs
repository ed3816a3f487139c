//! `->`, `->>`, `#>` and `#>>`.

use super::datum::Datum;
use super::json::{SPACE, element, follow, member, unquote};
use super::node::Outcome;
use super::sql_type::Type;
use super::typed::Typed;
use super::{Checked, ExpressionError};

pub(super) fn check(path: bool, as_text: bool, document: Typed, selector: Typed) -> Checked<Typed> {
    if !document.ty.is_json() {
        return Err(ExpressionError::new(format!("a JSON operator needs json or jsonb, but found {}", document.ty)));
    }
    let binary = document.ty == Type::Jsonb;
    let ty = if as_text { Type::Text } else { document.ty.clone() };
    if path {
        let steps = read_path(selector.constant_text("a JSON path")?)?;
        Typed::strict(ty, vec![document], move |v| finish(follow(root(&v[0]), &steps)?, as_text))
    } else if selector.ty.is_integer() {
        Typed::strict(ty, vec![document, selector.coerced(&Type::Integer)?], move |v| {
            let (json, index) = (root(&v[0]), v[1].integer());
            // jsonb stores a lone scalar as an array of one, and lets that show.
            let scalar = binary && !json.starts_with(['[', '{']) && matches!(index, 0 | -1);
            finish(if scalar { Some(json) } else { element(json, index)? }, as_text)
        })
    } else {
        Typed::strict(ty, vec![document, selector.coerced(&Type::Text)?], move |v| {
            finish(member(root(&v[0]), v[1].text())?, as_text)
        })
    }
}

fn root<'a>(document: &'a Datum<'_>) -> &'a str {
    document.text().trim_matches(SPACE)
}

fn finish(found: Option<&str>, as_text: bool) -> Outcome {
    Ok(match found {
        Some("null") if as_text => Datum::Null,
        Some(string) if as_text && string.starts_with('"') => unquote(string)?.into_owned().into(),
        other => other.into(),
    })
}

fn read_path(text: &str) -> Checked<Vec<String>> {
    let refusal = || {
        ExpressionError::new(format!("the JSON path '{text:.60}' is not supported"))
            .help("write it as '{address,lines,0}'; reach a key that has punctuation with ->")
    };
    let list = text.trim().strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).ok_or_else(refusal)?;
    if list.trim().is_empty() {
        return Ok(Vec::new());
    }
    let steps = list.split(',').map(|step| step.trim_matches(SPACE)).map(|step| {
        let bare = step.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(step);
        let odd = step.is_empty() || step.eq_ignore_ascii_case("null") || bare.contains(['"', '\\', '{', '}']);
        if odd { Err(refusal()) } else { Ok(bare.to_owned()) }
    });
    steps.collect()
}
