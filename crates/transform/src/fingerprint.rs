//! A hash of what a source's entries mean, whatever their layout.
//!
//! Subscribers store it, and stop when it differs. So what is hashed here, and how, must never change for a mapping
//! that could already be written.

use ring::{digest, hmac};

use crate::lexer::{self, Kind};
use crate::{Action, Entry, NewColumns, Secrets, Selection, Written};

pub(crate) fn of(entries: &[&Entry], secrets: &Secrets) -> String {
    let meanings: Vec<Vec<Fact>> = entries.iter().map(|entry| facts(entry, secrets)).collect();
    if matches!(meanings.as_slice(), [only] if only.is_empty()) {
        return String::new();
    }
    let mut hash = digest::Context::new(&digest::SHA256);
    let count = |length: usize| (length as u64).to_be_bytes();
    for facts in &meanings {
        hash.update(&count(facts.len()));
        for fact in facts {
            hash.update(&count(fact.len()));
            for word in fact {
                hash.update(&count(word.len()));
                hash.update(word.as_bytes());
            }
        }
    }
    hex::encode(&hash.finish().as_ref()[..16])
}

type Fact = Vec<String>;

/// Each way in which the entry departs from a plain copy, sorted.
fn facts(entry: &Entry, secrets: &Secrets) -> Vec<Fact> {
    let mut facts = Vec::new();
    let mut note = |words: &[&str], sql: Vec<String>| {
        facts.push(words.iter().map(|&word| word.to_owned()).chain(sql).collect::<Fact>());
    };
    match entry.target() {
        Some(target) if *target == entry.source.value => {}
        Some((schema, name)) => note(&["target", schema, name], vec![]),
        None => note(&["no target"], vec![]),
    }
    if matches!(entry.selection, Selection::Keep(_)) {
        note(&["keep"], vec![]);
    }
    entry.selection.names().iter().for_each(|name| note(&["listed", &name.value], vec![]));
    entry.rename.iter().for_each(|(name, new_name)| note(&["rename", name, &new_name.value], vec![]));
    entry.filter.iter().for_each(|filter| note(&["where"], words(filter, true)));
    entry.columns.iter().for_each(|(name, expression)| note(&["column", name], words(expression, true)));
    // Spelling out the default changes nothing. With expressions alone, only the table can tell what the default is.
    match entry.new_columns.as_ref().map(|policy| policy.value) {
        Some(NewColumns::Copy) if !entry.selection.admits_all() || !entry.columns.is_empty() => {
            note(&["new columns", "copy"], vec![]);
        }
        Some(NewColumns::Skip) if entry.selection.admits_all() => note(&["new columns", "skip"], vec![]),
        Some(NewColumns::Stop) => note(&["new columns", "stop"], vec![]),
        _ => {}
    }
    for (operation, action) in entry.on.all() {
        match action {
            Action::Default => {}
            Action::Skip => note(&["skip", operation.name()], vec![]),
            Action::Statements(statements) => {
                for (at, statement) in statements.iter().enumerate() {
                    // MySQL tells tables apart by case.
                    note(&["on", operation.name(), &at.to_string()], words(statement, false));
                }
            }
        }
    }
    if !entry.pairs && matches!((&entry.on.insert, &entry.on.delete), (Action::Statements(_), Action::Statements(_))) {
        note(&["no pairs"], vec![]);
    }
    let used = entry.expressions().filter_map(|written| written.expression().ok()).flat_map(|parsed| parsed.secrets());
    for secret in used.filter_map(|name| secrets.get_key_value(&name)) {
        note(&["secret", secret.0, &salted(secret.1, entry)], vec![]);
    }
    facts.sort();
    facts.dedup();
    facts
}

fn words(sql: &Written, fold_case: bool) -> Vec<String> {
    let tokens = lexer::tokens(&sql.value).filter(|token| token.kind != Kind::Blank && token.text != ";");
    let word = |token: lexer::Token<'_>| match token.kind {
        Kind::Word if fold_case => token.text.to_ascii_lowercase(),
        _ => token.text.to_owned(),
    };
    tokens.map(word).collect()
}

fn salted(secret: &str, entry: &Entry) -> String {
    let (schema, name) = &entry.source.value;
    let salt = format!("walrace mapping\0{schema}\0{name}");
    hex::encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, salt.as_bytes()), secret.as_bytes()))
}
