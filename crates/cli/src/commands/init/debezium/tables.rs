//! Which tables and columns a connector sends, under which keys, as a mapping.
//!
//! An expression that no pattern stands for is written as it is, in a form that the mapping refuses. Left out, it could
//! let a hidden table or column through.

use toml::{Table, Value};

use super::{Connector, patterns, table};

const OPERATIONS: [(&str, &str); 4] = [("c", "insert"), ("u", "update"), ("d", "delete"), ("t", "truncate")];
const REWRITE: &str = "rewrite as a pattern, with *: ";
const NO_PATTERN: &str = "no pattern stands for one of its expressions; the mapping is refused until you rewrite it";

pub(super) struct Selection {
    copies_unlisted: bool,
    /// By pattern.
    entries: Vec<(String, Table)>,
    rules: Vec<Table>,
}

impl Selection {
    pub(super) fn take(connector: &mut Connector, kafka: &mut Table) -> Self {
        let schemas = take_patterns(connector, ["schema.include.list", "schema.whitelist"], 1);
        let tables = take_patterns(connector, ["table.include.list", "table.whitelist"], 2);
        let in_schema = |schema: String| format!("{schema}.*");
        let included = match (schemas, tables) {
            (Some(schemas), Some(tables)) => Some(within(&schemas, &tables, connector)),
            (schemas, tables) => tables.or_else(|| Some(schemas?.into_iter().map(in_schema).collect())),
        };
        let mut selection = Self { copies_unlisted: included.is_none(), entries: Vec::new(), rules: Vec::new() };
        included.into_iter().flatten().for_each(|pattern| _ = selection.entry(&pattern));
        selection.take_keys(connector);

        let skipped = connector.take_list("skipped.operations").unwrap_or_else(|| vec!["t".to_owned()]);
        let skipped: Vec<_> =
            OPERATIONS.iter().filter(|(code, _)| skipped.iter().any(|it| it == code)).map(|it| it.1).collect();
        kafka.extend(skipped.contains(&"truncate").then(|| ("truncates".to_owned(), false.into())));
        if skipped.iter().any(|operation| *operation != "truncate") {
            if selection.copies_unlisted {
                selection.entry("*.*");
            }
            selection.entries.iter_mut().for_each(|(_, entry)| _ = entry.insert("on".into(), skips(&skipped)));
        }
        let schemas = take_patterns(connector, ["schema.exclude.list", "schema.blacklist"], 1).into_iter().flatten();
        let tables = take_patterns(connector, ["table.exclude.list", "table.blacklist"], 2).into_iter().flatten();
        for pattern in tables.chain(schemas.map(in_schema)) {
            // An entry that names a table would hold in place of the pattern.
            selection.entries.retain(|(other, _)| other.starts_with(REWRITE) || !patterns::covers(&pattern, other));
            *selection.entry(&pattern) = table([("optional", true.into()), ("on", skips(&OPERATIONS.map(|it| it.1)))]);
        }
        selection.take_columns(connector);
        selection
    }

    /// The tables that it sends, if it names them all. Otherwise none.
    pub(super) fn named(&self) -> Vec<String> {
        let names =
            self.entries.iter().filter(|(_, entry)| !entry.contains_key("optional")).map(|(name, _)| name.clone());
        Some(names.collect::<Vec<_>>())
            .filter(|names| !self.copies_unlisted && !names.iter().any(|it| it.contains('*')))
            .unwrap_or_default()
    }

    /// Has the mapping refused until its user has seen to a setting that hides data, and is not carried over.
    pub(super) fn hold_for(&mut self, key: &str) {
        let key = key.split(".with.salt.").next().unwrap_or_default();
        self.rules.push(table([
            ("match", format!("do the work of {key} here, and remove this rule").into()),
            ("drop", true.into()),
        ]));
    }

    pub(super) fn into_mapping(self) -> Option<Table> {
        // Debezium ignores case, and so do patterns.
        let entry = |(pattern, mut entry): (String, Table)| {
            let is_name = !pattern.contains(|letter: char| letter == '*' || letter.is_uppercase());
            entry.insert(if is_name { "source" } else { "sources" }.into(), pattern.into());
            entry
        };
        let lists = [("table", self.entries.into_iter().map(entry).collect()), ("column", self.rules)];
        let mut mapping: Table =
            lists.into_iter().filter(|it| !it.1.is_empty()).map(|(key, all)| (key.to_owned(), all.into())).collect();
        let unlisted = if self.copies_unlisted { "copy" } else { "skip" };
        (!mapping.is_empty() || !self.copies_unlisted)
            .then(|| mapping.insert("unlisted".into(), unlisted.into()))
            .map(|_| mapping)
    }

    fn entry(&mut self, pattern: &str) -> &mut Table {
        let at = self.entries.iter().position(|(known, _)| known.eq_ignore_ascii_case(pattern)).unwrap_or_else(|| {
            self.entries.push((pattern.to_owned(), Table::new()));
            self.entries.len() - 1
        });
        &mut self.entries[at].1
    }

    fn take_keys(&mut self, connector: &mut Connector) {
        const KEY: &str = "message.key.columns";
        for item in connector.take(KEY).iter().flat_map(|list| list.split(';')).filter(|item| !item.trim().is_empty()) {
            let (tables, columns) = item.rsplit_once(':').unwrap_or((item, ""));
            let columns: Vec<_> = columns.split(',').map(str::trim).collect();
            let is_name = |name: &&str| !name.is_empty() && name.chars().all(|it| it.is_alphanumeric() || it == '_');
            // An entry for a table that is not sent would send it.
            let named = self.named();
            let is_sent = |it: &String| self.copies_unlisted || named.iter().any(|name| name.eq_ignore_ascii_case(it));
            match patterns::convert(tables.trim(), 2)
                .filter(|all| all.iter().all(is_sent) && columns.iter().all(is_name))
            {
                Some(all) => {
                    all.iter().for_each(|pattern| _ = self.entry(pattern).insert("key".into(), columns.clone().into()))
                }
                None => {
                    connector.note(KEY, "one of its items is not carried over; give that table a `key` in the mapping")
                }
            }
        }
    }

    fn take_columns(&mut self, connector: &mut Connector) {
        let mut add = |patterns: Option<Vec<String>>, key: &str, value: Value| {
            for pattern in patterns.into_iter().flatten() {
                // A star that could reach across a dot gives such a rule beside the one that was most likely meant.
                let optional =
                    (pattern.ends_with(".*") && pattern != "*.*.*").then(|| ("optional".to_owned(), true.into()));
                self.rules.push(
                    table([("match", pattern.into()), (key, value.clone())]).into_iter().chain(optional).collect(),
                );
            }
        };
        add(take_patterns(connector, ["column.exclude.list", "column.blacklist"], 3), "drop", true.into());
        for key in [connector.keys("column.mask."), connector.keys("column.truncate.to.")].concat() {
            let length = key.split('.').nth(3).and_then(|it| it.parse::<u16>().ok());
            let (value, is_hash) = match length {
                Some(length) if key.starts_with("column.mask.with.") => {
                    (format!("'{}'", "*".repeat(length.into())), false)
                }
                Some(length) if key.starts_with("column.truncate.") => (format!("left(value, {length})"), false),
                _ => ("hmac_sha256(value, secret('MASK_KEY'))".to_owned(), true),
            };
            add(take_patterns(connector, [&key], 3), "value", value.into());
            if is_hash {
                connector.note(&key, "its columns get a keyed hash, whose values differ; set the variable MASK_KEY");
            }
        }
        if let Some(included) = take_patterns(connector, ["column.include.list", "column.whitelist"], 3) {
            add(Some(included), "value", "value".into());
            add(Some(vec!["*.*.*".to_owned()]), "drop", true.into());
        }
    }
}

/// Patterns for the tables that both lists match.
fn within(schemas: &[String], tables: &[String], connector: &mut Connector) -> Vec<String> {
    let pairs = tables.iter().flat_map(|table| schemas.iter().map(move |schema| (schema, table)));
    let both = |(schema, table): (&String, &String)| {
        let (its, name) = table.split_once('.').unwrap_or_default();
        match () {
            _ if table.starts_with(REWRITE) || patterns::covers(schema, its) => Some(table.clone()),
            _ if schema.starts_with(REWRITE) || patterns::covers(its, schema) => Some(format!("{schema}.{name}")),
            _ if !schema.contains('*') || !its.contains('*') => None,
            _ => {
                connector.note("schema.include.list", NO_PATTERN);
                Some(format!("{REWRITE}{table} within {schema}"))
            }
        }
    };
    pairs.filter_map(both).collect()
}

fn skips(operations: &[&str]) -> Value {
    operations.iter().map(|operation| ((*operation).to_owned(), "skip".into())).collect::<Table>().into()
}

/// `keys` are a setting's names, the present one first.
fn take_patterns<const N: usize>(connector: &mut Connector, keys: [&str; N], parts: usize) -> Option<Vec<String>> {
    let (key, expressions) = keys.iter().find_map(|key| Some((key, connector.take_list(key)?)))?;
    let convert = |expression: &String| {
        patterns::convert(expression, parts).unwrap_or_else(|| {
            connector.note(key, NO_PATTERN);
            vec![format!("{REWRITE}{expression}")]
        })
    };
    Some(expressions.iter().flat_map(convert).collect())
}
