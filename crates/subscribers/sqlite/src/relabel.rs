//! Following renamed enum labels. The publisher's rows hold a label's id and so change at once; these hold its text.

use walrace_event::{Table, UserType};
use walrace_plan::diff::{in_array_form, renamed_labels};
use walrace_sql::join;

use super::SqliteEngine;
use super::describe::StoredTable;
use super::error::Error;
use super::syntax::{literal, quote, tokens};

impl SqliteEngine {
    pub(super) fn labels_sql(
        &self,
        layout: &StoredTable,
        table: &Table,
        before: &[UserType],
    ) -> Result<Vec<String>, Error> {
        let (renamed, mut ddl) = (renamed_labels(before, &table.types), Vec::new());
        for column in table.carried().filter(|column| layout.place(&column.name).is_some()) {
            let element = column.base_type.strip_suffix("[]");
            let ours = renamed.iter().filter(|(kind, ..)| is_named(kind, element.unwrap_or(&column.base_type)));
            let (pairs, name): (Vec<_>, _) = (ours.map(|(_, from, to)| (*from, *to)).collect(), quote(&column.name));
            if pairs.is_empty() {
                continue;
            }
            let value = if element.is_some() { in_array(&name, &pairs) } else { alone(&name, &pairs) };
            ddl.extend(self.update_sql(layout, &name, &value, &format!("{name} COLLATE BINARY <> {value}"))?);
        }
        Ok(ddl)
    }
}

fn is_named(kind: &UserType, spelled: &str) -> bool {
    matches!(&tokens(spelled)[..], [schema, _, name] if schema.names(&kind.schema) && name.names(&kind.name))
}

fn alone(column: &str, pairs: &[(&str, &str)]) -> String {
    let cases = join(pairs, " ", |(from, to)| format!("WHEN {} THEN {}", literal(from), literal(to)));
    format!("CASE {column} COLLATE BINARY {cases} ELSE {column} END")
}

/// Every element is first fenced by two control characters, so that neighbours share no delimiter. A new label loses its
/// fence, so that labels may trade places.
fn in_array(column: &str, pairs: &[(&str, &str)]) -> String {
    let replace = |text: String, from: &str, to: &str| format!("replace({text}, {from}, {to})");
    let fence = |text: String| {
        let text = replace(replace(text, "'{'", "'{' || char(1)"), "'}'", "char(2) || '}'");
        replace(text, "','", "char(2) || ',' || char(1)")
    };
    let mut text = fence(column.to_owned());
    for (from, to) in pairs {
        text = replace(
            text,
            &format!("char(1) || {} || char(2)", fence(literal(&in_array_form(from)))),
            &literal(&in_array_form(to)),
        );
    }
    replace(replace(text, "char(1)", "''"), "char(2)", "''")
}
