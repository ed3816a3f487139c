//! Writing and refreshing a mapping file. Only lines that start with `#:` are ever replaced, so every edit and comment
//! of the user's stays as it is, which a TOML editor could not promise.

use std::sync::Arc;

use walrace_event::Table;

const OURS: &str = "#:";

const HEAD: &str = "\
# A Walrace mapping. `walrace mapping generate` rewrites the lines that start with #: and nothing else.

unlisted = \"skip\"  # tables not named below: skip | copy
";

const OPTIONS: &str = "\
# target = \"schema.name\"
# where = \"condition\"
# drop = [\"column\"]  # or keep = [...]
# rename = { column = \"new_name\" }
# [table.columns]
# name = \"expression\"
";

/// `text`, with each entry's list of columns brought up to date. A table that it lacks is added: as an entry if the
/// file is new, and otherwise commented out, since the user may have left it out on purpose.
pub(super) fn refresh(text: &str, tables: &[Arc<Table>]) -> Result<String, String> {
    let is_new = text.trim().is_empty();
    let text = if is_new { HEAD } else { text };
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let (mut out, mut listed) = (String::new(), Vec::new());
    let mut in_string = false;
    for line in text.lines() {
        if !in_string && line.trim_start().starts_with(OURS) {
            continue;
        }
        out.extend([line, "\n"]);
        if let Some(source) = source_of(line).filter(|_| !in_string) {
            let table = tables.iter().find(|table| is_named(table, &source));
            listed.extend(table.map(|table| table.id));
            out += &table.map_or(format!("{OURS} this table is not in the publication\n"), |table| columns(table));
        }
        in_string ^= (line.matches("\"\"\"").count() + line.matches("'''").count()) % 2 == 1;
    }
    if in_string {
        return Err("a string of several lines does not end".to_owned());
    }
    for table in tables.iter().filter(|table| !listed.contains(&table.id)) {
        let (source, off) = (serde_json::Value::from(table.to_string()), if is_new { "" } else { "# " });
        out += &format!(
            "\n{off}[[table]]\n{off}source = {source}\n{}{}",
            columns(table),
            if is_new { OPTIONS } else { "" }
        );
    }
    Ok(out.replace('\n', newline))
}

/// The value of a `source = "..."` line, also of one that is commented out.
fn source_of(line: &str) -> Option<String> {
    let line = line.trim_start_matches(['#', ' ', '\t', '\u{feff}']);
    let entry: toml::Table = line.starts_with("source").then(|| line.parse().ok())??;
    Some(entry.get("source")?.as_str()?.trim().to_owned())
}

fn is_named(table: &Table, source: &str) -> bool {
    let source = if source.contains('"') { source.to_owned() } else { source.to_lowercase() };
    let quote = walrace_postgres::quote_ident;
    let names = [table.name.clone(), quote(&table.name)];
    let prefixes = [format!("{}.", table.schema), format!("{}.", quote(&table.schema))].into_iter();
    prefixes
        .chain((table.schema == "public").then(String::new))
        .any(|prefix| names.iter().any(|name| prefix.clone() + name == source))
}

fn columns(table: &Table) -> String {
    let line = |column: &walrace_event::Column| {
        let text =
            format!("{OURS}   {} {}{}", column.name, column.type_name, if column.key { ", identity" } else { "" });
        text.replace(char::is_control, " ") + "\n"
    };
    table.carried().map(line).collect()
}
