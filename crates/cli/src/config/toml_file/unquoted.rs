//! Telling strings and comments from the rest, in TOML that may not parse.

/// The characters outside strings and comments. A string that lacks its closing quote runs on into the next line,
/// as its author probably meant it to.
pub(crate) fn unquoted(text: &str) -> impl Iterator<Item = (usize, char)> {
    let mut at = 0;
    std::iter::from_fn(move || {
        loop {
            let rest = text.get(at..)?;
            match rest.chars().next()? {
                '#' => at += rest.find('\n')?,
                quote @ ('"' | '\'') => at += string_length(rest.as_bytes(), quote as u8)?,
                c => {
                    let start = at;
                    at += c.len_utf8();
                    return Some((start, c));
                }
            }
        }
    })
}

fn string_length(bytes: &[u8], quote: u8) -> Option<usize> {
    let triple = [quote; 3];
    let delimiter = if bytes.starts_with(&triple) { &triple[..] } else { &triple[..1] };
    let mut at = delimiter.len();
    loop {
        let rest = bytes.get(at..)?;
        if rest.starts_with(delimiter) {
            // The text of a multi-line string may itself end in one or two quotes.
            let most = if delimiter.len() == 3 { 5 } else { 1 };
            return Some(at + rest.iter().take(most).take_while(|&&byte| byte == quote).count());
        }
        at += if quote == b'"' && rest.starts_with(b"\\") { 2 } else { 1 };
    }
}
