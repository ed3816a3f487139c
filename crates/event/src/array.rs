//! The publisher's text for an array.

#[derive(Debug, PartialEq, Eq)]
pub enum ArrayError {
    /// It has several dimensions, or does not start at 1.
    Shaped,
    Unreadable,
}

/// `None` stands for a NULL.
pub fn elements(text: &str) -> Result<Vec<Option<String>>, ArrayError> {
    if text.starts_with('[') || text.starts_with("{{") {
        return Err(ArrayError::Shaped);
    }
    let mut rest = text.strip_prefix('{').and_then(|text| text.strip_suffix('}')).ok_or(ArrayError::Unreadable)?;
    let mut items = Vec::new();
    while !rest.is_empty() {
        items.push(take_item(&mut rest).ok_or(ArrayError::Unreadable)?);
        rest = rest.strip_prefix(',').unwrap_or(rest);
    }
    Ok(items)
}

/// Takes one item off the text. The inner `None` is a NULL.
pub fn take_item(text: &mut &str) -> Option<Option<String>> {
    let Some(quoted) = text.strip_prefix('"') else {
        let (bare, rest) = text.split_at(text.find(',').unwrap_or(text.len()));
        *text = rest;
        return Some((bare != "NULL").then(|| bare.to_owned()));
    };
    let (mut letters, mut item) = (quoted.chars(), String::new());
    loop {
        match letters.next()? {
            '"' => break,
            '\\' => item.push(letters.next()?),
            letter => item.push(letter),
        }
    }
    *text = letters.as_str();
    Some(Some(item))
}
