//! Enum labels are held as text, so renaming one changes rows. No I/O.

use walrace_event::{Column, Table, UserType};

use crate::evolve::renamed_labels;
use crate::subscriber::mysql::layout::is_type;
use crate::subscriber::mysql::sql::{list, literal, quote};

/// The UPDATE that renames the labels in columns of an enum, and of an array of one.
pub(super) fn rename(name: &str, table: &Table, before: &[UserType]) -> Option<String> {
    let renamed = renamed_labels(before, &table.types);
    let assignment = |column: &Column| {
        let element = column.base_type.trim_end_matches("[]");
        let labels = renamed.iter().filter(|(of, ..)| is_type(element, of)).map(|(_, from, to)| (*from, *to));
        let labels: Vec<_> = labels.collect();
        let name = quote(&column.name);
        let value = if element == column.base_type { of_label(&name, &labels) } else { of_array(&name, &labels) };
        (!labels.is_empty()).then(|| format!("{name} = {value}"))
    };
    let assignments = list(table.carried().filter_map(assignment), |assignment| assignment);
    (!assignments.is_empty()).then(|| format!("UPDATE {} SET {assignments}", quote(name)))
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
        let escaped: String = element(from).chars().map(|letter| format!("\\x{{{:x}}}", u32::from(letter))).collect();
        // The lookahead counts the quotes that follow, to pass over what is inside another element.
        let pattern = format!(r#"(?<=[{{,]){escaped}(?=[,}}](?:[^"]|"(?:[^"\\]|\\.)*")*$)"#);
        value = format!("REGEXP_REPLACE({value}, {}, {})", text(&pattern), place(at));
    }
    labels
        .iter()
        .enumerate()
        .fold(value, |value, (at, (_, to))| format!("REPLACE({value}, {}, {})", place(at), text(&element(to))))
}

/// A label as PostgreSQL writes it in an array.
fn element(label: &str) -> String {
    let is_special = |letter: char| "{},\"\\ \t\n\r\x0B\x0C".contains(letter);
    match label.is_empty() || label.eq_ignore_ascii_case("null") || label.contains(is_special) {
        true => format!("\"{}\"", label.replace('\\', "\\\\").replace('"', "\\\"")),
        false => label.to_owned(),
    }
}

fn text(value: &str) -> String {
    literal(&value.into(), true)
}
