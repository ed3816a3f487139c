//! A hash of what a source's entries mean, whatever their layout.
//!
//! Subscribers store it, and stop when it differs. So what is hashed here, and how, must never change for a mapping
//! that could already be written.

use ring::{digest, hmac};
use walrace_event::{Column, Table};

use crate::lexer::{self, Kind};
use crate::{Action, Entry, Name, NewColumns, Rule, Secrets, Selection, Target, Written};

pub(crate) fn of(entries: &[&Entry], table: Option<&Table>, secrets: &Secrets) -> String {
    let meanings: Vec<Vec<Fact>> = entries.iter().map(|entry| facts(entry, table, secrets)).collect();
    if matches!(meanings.as_slice(), [only] if only.is_empty()) { String::new() } else { hash(&meanings) }
}

/// Adds the rule of each column that rows carry. A column goes by its number, so that its rule can follow a rename.
pub(crate) fn with_rules(entries: String, table: &Table, rules: &[Option<&Rule>], secrets: &Secrets) -> String {
    let fact = |(column, rule): (&Column, &Option<&Rule>)| {
        let mut fact = vec![column.number.to_string()];
        if let Some(written) = &(*rule)?.value {
            fact.extend(words(written, true));
            fact.extend(inputs(written, &Name::default(), Some(table), secrets).concat());
        }
        Some(fact)
    };
    let facts: Vec<Fact> = table.carried().zip(rules).filter_map(fact).collect();
    if facts.is_empty() { entries } else { hash(&[vec![vec![entries]], facts]) }
}

fn hash(meanings: &[Vec<Fact>]) -> String {
    let mut hash = digest::Context::new(&digest::SHA256);
    let count = |length: usize| (length as u64).to_be_bytes();
    for facts in meanings {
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
fn facts(entry: &Entry, table: Option<&Table>, secrets: &Secrets) -> Vec<Fact> {
    let mut facts = Vec::new();
    let mut note = |words: &[&str], sql: Vec<String>| {
        facts.push(words.iter().map(|&word| word.to_owned()).chain(sql).collect::<Fact>());
    };
    let is_part = table.is_some_and(|it| {
        !it.facts.ancestors.is_empty() && (&it.schema, &it.name) != (&entry.source.value.0, &entry.source.value.1)
    });
    if entry.merges_partitions && is_part {
        note(&["merge"], vec![]);
    }
    if !entry.key.is_empty() {
        note(&["key"], entry.key.iter().map(|name| name.value.clone()).collect());
    }
    match entry.target() {
        Some(target) if *target == entry.source.value && (!is_part || matches!(entry.target, Target::Same)) => {}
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
    if let Some(Written { value: storage, .. }) = &entry.storage {
        note(&["order by"], storage.order_by.clone());
        if let Some((column, period)) = &storage.partition_by {
            note(&["partition by", column, ["day", "month", "year"][*period as usize]], vec![]);
        }
        storage.ttl.iter().for_each(|(column, seconds)| note(&["ttl", column, &seconds.to_string()], vec![]));
        note(&["history", &storage.history.to_string()], vec![]);
    }
    facts.extend(entry.expressions().flat_map(|written| inputs(written, &entry.source.value, table, secrets)));
    facts.sort();
    facts.dedup();
    facts
}

/// What an expression reads besides the row.
fn inputs(written: &Written, source: &Name, table: Option<&Table>, secrets: &Secrets) -> Vec<Fact> {
    let Ok(expression) = written.expression() else { return Vec::new() };
    let used = expression.secrets().into_iter().filter_map(|name| secrets.get_key_value(&name));
    let used = used.map(|(name, value)| vec!["secret".to_owned(), name.clone(), salted(value, source)]);
    let named = table.filter(|_| expression.names_source());
    used.chain(named.map(|table| vec!["source".to_owned(), table.schema.clone(), table.name.clone()])).collect()
}

fn words(sql: &Written, fold_case: bool) -> Vec<String> {
    let tokens = lexer::tokens(&sql.value).filter(|token| token.kind != Kind::Blank && token.text != ";");
    let word = |token: lexer::Token<'_>| match token.kind {
        Kind::Word if fold_case => token.text.to_ascii_lowercase(),
        _ => token.text.to_owned(),
    };
    tokens.map(word).collect()
}

fn salted(secret: &str, (schema, name): &Name) -> String {
    let salt = format!("walrace mapping\0{schema}\0{name}");
    hex::encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, salt.as_bytes()), secret.as_bytes()))
}
