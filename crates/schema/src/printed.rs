//! Finds a place in SQL that the server printed.

/// Splits at the first `word` that is in neither a quoted name nor a string.
pub fn split_unquoted<'a>(sql: &'a str, word: &str) -> Option<(&'a str, &'a str)> {
    let mut quote = None;
    for (at, character) in sql.char_indices() {
        match quote {
            Some(open) if open == character => quote = None,
            Some(_) => {}
            None if sql[at..].starts_with(word) => return Some((&sql[..at], &sql[at + word.len()..])),
            None if matches!(character, '"' | '\'') => quote = Some(character),
            None => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_in_a_name_or_a_string_is_passed_over() {
        assert_eq!(split_unquoted(r#""é"" ON '" ' ON ' ON t"#, " ON "), Some((r#""é"" ON '" ' ON '"#, "t")));
        assert_eq!(split_unquoted(r#""a ON b""#, " ON "), None);
    }
}
