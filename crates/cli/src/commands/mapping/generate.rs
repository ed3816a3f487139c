//! Writing and refreshing a mapping file. Only lines that start with `#:` are ever replaced, so every edit and comment
//! of the user's stays as it is, which a TOML editor could not promise.

use std::sync::Arc;

use walrace_event::Table;

use crate::config::{parse_table_name, unquoted};

const OURS: &str = "#:";

const HEAD: &str = "\
# A Walrace mapping. `walrace mapping generate` rewrites the lines that start with #: and nothing else.

draft = true  # no service takes up this file until you delete this line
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
    let text = text.replace("\r\n", "\n").trim_end_matches('\n').to_owned() + "\n";
    let line_ends: Vec<_> = unquoted(&text).filter(|(_, letter)| *letter == '\n').map(|(at, _)| at + 1).collect();
    if line_ends.last() != Some(&text.len()) {
        return Err("a string does not end".to_owned());
    }
    // A string of several lines stays in one piece with the line that it begins on.
    for (start, end) in [0].iter().chain(&line_ends).zip(&line_ends) {
        let line = &text[*start..*end];
        if line.trim_start().starts_with(OURS) {
            continue;
        }
        out += line;
        if let Some(source) = source_of(line) {
            let name = parse_table_name(&source).unwrap_or_default();
            let table = tables.iter().find(|table| (&table.schema, &table.name) == (&name.0, &name.1));
            listed.extend(table.map(|table| table.id));
            out += &table.map_or(format!("{OURS} this table is not in the publication\n"), |table| columns(table));
        }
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
    let line = line.trim_start_matches(['#', ' ', '\t']);
    let entry: toml::Table = line.starts_with("source").then(|| line.parse().ok())??;
    Some(entry.get("source")?.as_str()?.trim().to_owned())
}

fn columns(table: &Table) -> String {
    let line = |column: &walrace_event::Column| {
        let text =
            format!("{OURS}   {} {}{}", column.name, column.type_name, if column.key { ", identity" } else { "" });
        text.replace(char::is_control, " ") + "\n"
    };
    table.carried().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_are_read_as_the_loader_reads_them() {
        let table = |id, schema: &str, name: &str| {
            Arc::new(Table { id, schema: schema.into(), name: name.into(), ..Table::default() })
        };
        let text = r#"[[table]]
source = 'Crm."Order Lines"'
where = "replace(name, '''', '') <> ''"
create = """
#: not ours
source = "inside"
"""
[[table]]
source = "Ärzte"
"#;
        assert_eq!(refresh(text, &[table(1, "crm", "Order Lines"), table(2, "public", "Ärzte")]).as_deref(), Ok(text));
    }
}
