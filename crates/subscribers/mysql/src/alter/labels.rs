//! Enum labels are held as text, so renaming one changes rows. No I/O.

use walrace_event::{Column, Table, UserType};
use walrace_plan::diff::{in_array_form, renamed_labels};
use walrace_sql::list;

use crate::layout::is_type;
use crate::quote;
use crate::sql::{all, literal};

pub(super) struct Relabelling {
    pub(super) update: String,
    /// Gives a row if the update would change any.
    pub(super) any_stale: String,
}

/// Renames the labels in columns of an enum, and of an array of one.
pub(super) fn rename(name: &str, table: &Table, before: &[UserType]) -> Option<Relabelling> {
    let renamed = renamed_labels(before, &table.types);
    let assignment = |column: &Column| {
        let element = column.base_type.trim_end_matches("[]");
        let labels = renamed.iter().filter(|(of, ..)| is_type(element, of)).map(|(_, from, to)| (*from, *to));
        let labels: Vec<_> = labels.collect();
        let name = quote(&column.name);
        let value = if element == column.base_type { of_label(&name, &labels) } else { of_array(&name, &labels) };
        (!labels.is_empty()).then_some((name, value))
    };
    let (assignments, name): (Vec<_>, _) = (table.carried().filter_map(assignment).collect(), quote(name));
    let same = |(column, value): &(String, String)| {
        format!("CAST(CONVERT({column} USING utf8mb4) AS BINARY) <=> CAST({value} AS BINARY)")
    };
    (!assignments.is_empty()).then(|| Relabelling {
        update: format!("UPDATE {name} SET {}", list(&assignments, |(column, value)| format!("{column} = {value}"))),
        any_stale: format!("SELECT 1 FROM {name} WHERE NOT ({}) LIMIT 1", all(assignments.iter().map(same))),
    })
}

fn of_label(column: &str, labels: &[(&str, &str)]) -> String {
    let case = |(from, to): &(&str, &str)| format!("WHEN CAST({} AS BINARY) THEN {} ", text(from), text(to));
    let value = format!("CONVERT({column} USING utf8mb4) COLLATE utf8mb4_bin");
    format!("CASE CAST({value} AS BINARY) {}ELSE {value} END", labels.iter().map(case).collect::<String>())
}

/// In two rounds, since labels may have exchanged their names. PostgreSQL's text has no NUL, so that marks the places.
fn of_array(column: &str, labels: &[(&str, &str)]) -> String {
    let (mut value, place) =
        (format!("CONVERT({column} USING utf8mb4) COLLATE utf8mb4_bin"), |at: usize| text(&format!("\0{at}\0")));
    for (at, (from, _)) in labels.iter().enumerate() {
        let escaped: String =
            in_array_form(from).chars().map(|letter| format!("\\x{{{:x}}}", u32::from(letter))).collect();
        // The lookahead counts the quotes that follow, to pass over what is inside another element.
        let pattern = format!(r#"(?<=[{{,]){escaped}(?=[,}}](?:[^"]|"(?:[^"\\]|\\.)*")*$)"#);
        value = format!("REGEXP_REPLACE({value}, {}, {})", text(&pattern), place(at));
    }
    labels
        .iter()
        .enumerate()
        .fold(value, |value, (at, (_, to))| format!("REPLACE({value}, {}, {})", place(at), text(&in_array_form(to))))
}

fn text(value: &str) -> String {
    literal(&value.into(), true)
}
