//! From PostgreSQL's regular expressions to the `regex` crate's.

use std::iter::Peekable;
use std::str::Chars;

/// Each is spelled out, and case-folded code point by code point, before the compiled size is known.
const MOST_WIDE_CLASSES: usize = 100;

pub(super) fn translate(pattern: &str, fold_case: bool) -> Result<String, String> {
    let (mut out, mut rest, mut wide) = (String::new(), pattern.chars().peekable(), 0);
    while let Some(character) = rest.next() {
        let start = out.len();
        match character {
            '\\' => out += &escape(rest.next())?,
            '[' => bracket(&mut out, &mut rest)?,
            '{' if !rest.peek().is_some_and(char::is_ascii_digit) => out += "\\{",
            '(' if rest.peek() == Some(&'?') && rest.clone().nth(1) != Some(':') => {
                return Err("look-around and embedded options are not supported".into());
            }
            _ => out.push(character),
        }
        let piece = &out[start..];
        let leaves_ascii = || !piece.is_ascii() || ["\\u", "\\U", "\\S"].iter().any(|it| piece.contains(it));
        let is_folded = fold_case && character == '[' && (leaves_ascii() || piece[1..].contains("[^"));
        wide += (piece.matches("\\w").count() + piece.matches("\\W").count()).max(is_folded.into());
        if wide > MOST_WIDE_CLASSES {
            return Err(format!("it has more than {MOST_WIDE_CLASSES} classes of Unicode characters, such as \\w"));
        }
    }
    Ok(out)
}

fn escape(character: Option<char>) -> Result<String, String> {
    Ok(match character.ok_or("it ends with a backslash")? {
        'd' => "[0-9]".into(),
        'D' => "[^0-9]".into(),
        'y' => "\\b".into(),
        'Y' => "\\B".into(),
        'm' => "\\b{start}".into(),
        'M' => "\\b{end}".into(),
        'Z' => "\\z".into(),
        same @ ('s' | 'S' | 'w' | 'W' | 'A' | 'n' | 'r' | 't' | 'f' | 'v' | 'u' | 'U') => format!("\\{same}"),
        'b' => return Err("\\b is a backspace in PostgreSQL; a word boundary is \\y".into()),
        '1'..='9' => return Err("back-references are not supported".into()),
        other if other.is_alphanumeric() => return Err(format!("the escape \\{other} is not supported")),
        other => regex::escape(&other.to_string()),
    })
}

/// Rust gives `[`, `&&`, `~~` and `--` meanings inside brackets that PostgreSQL does not.
fn bracket(out: &mut String, rest: &mut Peekable<Chars<'_>>) -> Result<(), String> {
    out.push('[');
    out.extend(rest.next_if_eq(&'^'));
    let start = out.len();
    loop {
        match rest.next().ok_or("a bracket is not closed")? {
            ']' if out.len() > start => break,
            '\\' => *out += &escape(rest.next())?,
            '[' if rest.peek().is_some_and(|next| ":.=".contains(*next)) => {
                let name: String = rest.by_ref().take_while(|character| *character != ']').collect();
                *out += match name.as_str() {
                    ":alpha:" => "[\\w--[0-9_]]",
                    ":alnum:" => "[\\w--_]",
                    ":word:" => "\\w",
                    ":space:" => "\\s",
                    ":digit:" => "[0-9]",
                    ":xdigit:" => "[0-9a-fA-F]",
                    _ => return Err(format!("[{name}] is not supported; list the characters")),
                };
            }
            '-' if out.len() > start && rest.peek() != Some(&']') => {
                out.push('-');
                out.extend(rest.next_if_eq(&'-').map(|_| "\\-"));
            }
            other => *out += &regex::escape(&other.to_string()),
        }
    }
    out.push(']');
    Ok(())
}
