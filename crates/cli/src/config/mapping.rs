//! A subscription's mapping file. Its strings are SQL, so `${...}` means nothing in them.

mod name;
mod storage;
#[cfg(test)]
mod tests;

use walrace_transform::{
    Action, Actions, Mapping, Name, NewColumns, Origin, Rule, Selection, Target, Unlisted, Written,
};

pub(crate) use self::name::parse as parse_table_name;
use super::interpolate::{Piece, Resolver};
use super::setting::{Text, parse_word};
use super::toml_file::{self, ConfigError, Entry, Place, Table, quote};

const ENTRY_KEYS: &[&str] = &[
    "source",
    "sources",
    "optional",
    "target",
    "partitions",
    "key",
    "where",
    "keep",
    "drop",
    "rename",
    "new_columns",
    "create",
    "bounded_updates",
    "columns",
    "on",
    "storage",
];

pub(super) fn load(path: &Text, resolver: &Resolver) -> Result<Mapping, ConfigError> {
    parse(path, resolver, |root| read(root, resolver))
}

pub(super) fn refuse_draft(path: &Text, resolver: &Resolver) -> Result<(), ConfigError> {
    parse(path, resolver, |root| match root.get("draft") {
        Some(draft) if root.flag("draft")? => {
            let error = draft.place.error("this mapping is a draft, and may still lack its masks");
            Err(error.help("finish the mapping, and delete this line"))
        }
        _ => Ok(()),
    })
}

fn parse<T>(
    path: &Text,
    resolver: &Resolver,
    read: impl FnOnce(&Table) -> Result<T, ConfigError>,
) -> Result<T, ConfigError> {
    let named = path.resolve_filled(resolver)?;
    let path = resolver.folder().join(&named.value);
    let bytes =
        resolver.read(&path).map_err(|error| named.error(format!("cannot read {}: {error}", path.display())))?;
    toml_file::parse(named.value.as_ref(), &bytes, read)
}

fn read(root: &Table, resolver: &Resolver) -> Result<Mapping, ConfigError> {
    root.allow(&["draft", "unlisted", "table", "column"])?;
    root.flag("draft")?;
    let unlisted = word(root, "unlisted", &[("skip", Unlisted::Skip), ("copy", Unlisted::Copy)])?;
    let unlisted = unlisted.map_or(Unlisted::Skip, |written| written.value);
    let tables = root.get("table").map_or(Vec::new(), |tables| tables.one_or_many());
    if tables.is_empty() && unlisted == Unlisted::Skip {
        let error = root.place().error("this mapping would replicate nothing");
        return Err(error.help("add a [[table]] entry, or set unlisted = \"copy\""));
    }
    let entries = tables.iter().map(read_entry).collect::<Result<_, _>>()?;
    let rules =
        root.get("column").iter().flat_map(Entry::one_or_many).map(|it| read_rule(&it)).collect::<Result<_, _>>()?;
    Mapping::new(unlisted, entries, rules, |name| secret(name, resolver)).map_err(ConfigError::new)
}

fn read_entry(entry: &Entry) -> Result<walrace_transform::Entry, ConfigError> {
    let table = entry.table().map_err(|error| error.help("each entry starts with [[table]]"))?;
    table.allow(ENTRY_KEYS)?;
    // The table's own place is that of the first [[table]] in the file.
    let (source, is_pattern) = match (table.get("source"), table.get("sources")) {
        (Some(source), None) => (written(source_name(&source)?, &source.place), false),
        (None, Some(pattern)) => (written(parsed(&pattern, name::parse_pattern)?, &pattern.place), true),
        (None, None) => return Err(entry.place.error("missing key \"source\"")),
        (Some(_), Some(pattern)) => {
            return Err(pattern.key_place.error("an entry cannot have both \"source\" and \"sources\""));
        }
    };
    let merges = word(&table, "partitions", &[("separate", false), ("merge", true)])?;
    let pairs = word(&table, "bounded_updates", &[("pair", true), ("update", false)])?;
    let policies = [("copy", NewColumns::Copy), ("skip", NewColumns::Skip), ("stop", NewColumns::Stop)];
    Ok(walrace_transform::Entry {
        target: table.get("target").map_or(Ok(Target::Same), |entry| target(&entry))?,
        source,
        is_pattern,
        merges_partitions: merges.is_some_and(|written| written.value),
        key: table.get("key").as_ref().map_or(Ok(Vec::new()), key)?,
        optional: table.flag("optional")?,
        filter: table.get("where").as_ref().map(string).transpose()?,
        selection: selection(&table)?,
        rename: strings_by_key(&table, "rename")?,
        columns: strings_by_key(&table, "columns")?,
        new_columns: word(&table, "new_columns", &policies)?,
        create: table.get("create").as_ref().map(string).transpose()?,
        pairs: pairs.is_none_or(|written| written.value),
        on: actions(&table)?,
        storage: table.get("storage").map(|it| Ok(written(storage::read(&it)?, &it.place))).transpose()?,
    })
}

fn read_rule(entry: &Entry) -> Result<Rule, ConfigError> {
    let table = entry.table().map_err(|error| error.help("each rule starts with [[column]]"))?;
    table.allow(&["match", "value", "drop", "optional"])?;
    let pattern = table.get("match").ok_or_else(|| entry.place.error("missing key \"match\""))?;
    let value = table.get("value").as_ref().map(string).transpose()?;
    if value.is_some() == table.flag("drop")? {
        return Err(entry.place.error("a rule has either a \"value\", or drop = true"));
    }
    Ok(Rule {
        pattern: written(parsed(&pattern, name::parse_column_pattern)?, &pattern.place),
        value,
        optional: table.flag("optional")?,
    })
}

fn source_name(entry: &Entry) -> Result<Name, ConfigError> {
    let is_pattern = entry.string()?.contains('*');
    table_name(entry).map_err(|error| if is_pattern { error.help("a pattern goes in \"sources\"") } else { error })
}

fn key(entry: &Entry) -> Result<Vec<Written>, ConfigError> {
    Some(strings(entry)?).filter(|names| !names.is_empty()).ok_or_else(|| entry.place.error("this list is empty"))
}

fn target(entry: &Entry) -> Result<Target, ConfigError> {
    match (entry.string(), entry.scalar().as_deref()) {
        (Ok(_), _) => table_name(entry).map(Target::Table),
        (_, Ok("false")) => Ok(Target::None(origin(&entry.place))),
        _ => Err(entry.place.error("\"target\" must be a table's name, or false")),
    }
}

fn table_name(entry: &Entry) -> Result<Name, ConfigError> {
    parsed(entry, name::parse)
}

fn parsed<T>(entry: &Entry, parse: fn(&str) -> Result<T, &'static str>) -> Result<T, ConfigError> {
    parse(entry.string()?).map_err(|problem| entry.place.error(format!("invalid {}: {problem}", entry.key)))
}

fn selection(table: &Table) -> Result<Selection, ConfigError> {
    match (table.get("keep"), table.get("drop")) {
        (Some(_), Some(drop)) => Err(drop
            .key_place
            .error("an entry cannot have both \"keep\" and \"drop\"")
            .help("\"keep\" already leaves out every column that it does not name")),
        (Some(keep), None) => strings(&keep).map(Selection::Keep),
        (None, drop) => drop.as_ref().map_or(Ok(Vec::new()), strings).map(Selection::Drop),
    }
}

fn actions(table: &Table) -> Result<Actions, ConfigError> {
    let Some(on) = table.section("on", &["insert", "update", "delete", "truncate"])? else {
        return Ok(Actions::default());
    };
    let action = |key| match on.get(key) {
        None => Ok(Action::Default),
        Some(entry) if matches!(entry.string(), Ok("skip")) => Ok(Action::Skip),
        Some(entry) => match strings(&entry)? {
            none if none.is_empty() => {
                Err(entry.place.error("this list is empty").help("to do nothing, write \"skip\""))
            }
            statements => Ok(Action::Statements(statements)),
        },
    };
    Ok(Actions {
        insert: action("insert")?,
        update: action("update")?,
        delete: action("delete")?,
        truncate: action("truncate")?,
    })
}

/// An empty key would mask nothing, so it counts as missing.
fn secret(name: &str, resolver: &Resolver) -> Result<String, String> {
    let variable = |name: &str| resolver.expand(&[Piece::Variable(name.to_owned())]);
    let file_variable = format!("{name}_FILE");
    let filled = |value: &String| !value.is_empty();
    let value = match (variable(name), variable(&file_variable).ok().filter(filled)) {
        (Ok(value), _) if filled(&value) => Ok(value),
        (_, Some(path)) => resolver.expand(&[Piece::File(path.into())]),
        (value, None) => value.map_err(|problem| format!("{problem}, and {} names no file", quote(&file_variable))),
    };
    match value {
        Ok(value) if filled(&value) => Ok(value),
        Ok(_) => Err(format!("secret {} is empty", quote(name))),
        Err(problem) => Err(format!("cannot read secret {}: {problem}", quote(name))),
    }
}

fn word<T: Copy>(table: &Table, key: &str, words: &[(&str, T)]) -> Result<Option<Written<T>>, ConfigError> {
    let Some(entry) = table.get(key) else { return Ok(None) };
    let value =
        parse_word(entry.string()?, words).map_err(|problem| entry.place.error(format!("invalid {key}: {problem}")))?;
    Ok(Some(written(value, &entry.place)))
}

fn strings_by_key(table: &Table, key: &str) -> Result<Vec<(String, Written)>, ConfigError> {
    table.entries_of(key)?.iter().map(|entry| Ok((entry.key.to_owned(), string(entry)?))).collect()
}

fn strings(entry: &Entry) -> Result<Vec<Written>, ConfigError> {
    entry.one_or_many().iter().map(string).collect()
}

fn string(entry: &Entry) -> Result<Written, ConfigError> {
    Ok(written(entry.string()?.to_owned(), &entry.place))
}

fn written<T>(value: T, place: &Place) -> Written<T> {
    Written { value, origin: origin(place) }
}

fn origin(place: &Place) -> Origin {
    let (line, text) = place.line();
    Origin { file: place.path().to_owned(), line, text }
}
