//! Changing a column's type, for which SQLite has no statement: the table is made again from its own text.

use walrace_event::{Code, Column, Encoding, Problem};
use walrace_sql::{base_encoding, list};

use super::SqliteEngine;
use super::cell::Affinity;
use super::describe::StoredTable;
use super::error::Error;
use super::syntax::{definition, literal, quote, tokens};

const REBUILT: &str = "walrace_rebuilt";

impl SqliteEngine {
    /// The column's type is one word. With `discard`, a value that does not convert becomes NULL.
    pub(super) fn rebuild_sql(
        &self,
        layout: &StoredTable,
        place: usize,
        from: &Column,
        kind: &str,
        discard: bool,
    ) -> Result<Vec<String>, Error> {
        const DEPENDENTS: &str = "SELECT sql FROM main.sqlite_schema \
                                  WHERE tbl_name = ?1 COLLATE NOCASE AND type IN ('index', 'trigger') AND sql IS NOT NULL ORDER BY rowid";
        let (theirs, tokens) = (&layout.columns[place], tokens(&layout.sql));
        let (table, column) = (quote(&layout.name), quote(&theirs.name));
        let (Some(body), [_, old_kind, ..]) = (tokens.iter().find(|token| token.is("(")), definition(&tokens, place))
        else {
            return Err(Problem::new(
                Code::Rejected,
                format!("cannot find the type of column {column}; change it by hand"),
            )
            .into());
        };
        let (converted, is_exact) = conversion(&column, from, &theirs.type_name, kind);
        let loses = self.db.prepare(&format!("SELECT 1 FROM {table} WHERE NOT ({is_exact})"))?.exists([])?;
        if loses && !discard {
            return Err(
                Problem::new(Code::InUse, format!("column {column} has values that do not convert to {kind}")).into()
            );
        }

        let (before, after) = (&layout.sql[body.span.start..old_kind.span.start], &layout.sql[old_kind.span.end..]);
        let mut ddl = vec![format!("CREATE TABLE {REBUILT} {before}{kind}{after}")];
        if loses && theirs.not_null {
            ddl.push(format!("ALTER TABLE {REBUILT} ALTER COLUMN {column} DROP NOT NULL"));
        }
        // The counter goes with the old table, and the new one would start from its largest row.
        if tokens.iter().any(|token| token.is("AUTOINCREMENT")) {
            ddl.push(format!("UPDATE sqlite_sequence SET name = '{REBUILT}' WHERE name = {}", literal(&layout.name)));
        }
        let stored: Vec<_> =
            layout.columns.iter().filter(|column| !column.generated).map(|column| quote(&column.name)).collect();
        let value = if loses { format!("CASE WHEN {is_exact} THEN {converted} END") } else { converted };
        let values = list(&stored, |name| if *name == column { value.clone() } else { name.clone() });
        ddl.extend([
            format!("INSERT OR ABORT INTO {REBUILT} ({}) SELECT {values} FROM {table}", stored.join(", ")),
            format!("DROP TABLE {table}"),
            // Otherwise the rename fails on any view of the table, which is missing just now.
            "PRAGMA legacy_alter_table = ON".to_owned(),
            format!("ALTER TABLE {REBUILT} RENAME TO {table}"),
            "PRAGMA legacy_alter_table = OFF".to_owned(),
        ]);
        ddl.extend(self.strings(DEPENDENTS, [&layout.name])?);
        Ok(ddl)
    }
}

/// A column's value in the new type, and the condition under which that loses nothing.
fn conversion(column: &str, from: &Column, old_kind: &str, kind: &str) -> (String, String) {
    let cast = format!("CAST({column} AS {kind})");
    match (Affinity::of(old_kind, true), Affinity::of(kind, true)) {
        // Rows are matched by what a value is stored as, so each must become what it would be written as now.
        (_, Affinity::Any) => {
            let (whole, number) = (format!("CAST({column} AS INTEGER)"), format!("CAST({column} AS NUMERIC)"));
            let converted = format!(
                "CASE WHEN typeof({column}) = 'real' AND {column} = {whole} THEN {whole} \
                 WHEN typeof({column}) = 'text' AND CAST({number} AS TEXT) = {column} THEN {number} ELSE {column} END"
            );
            (converted, "1".to_owned())
        }
        (Affinity::Any, _) => {
            let is_exact = format!("(+{cast} IS {column} OR +CAST({cast} AS NUMERIC) IS {column})");
            (cast, is_exact)
        }
        (Affinity::Text, Affinity::None) if base_encoding(from) == Encoding::Bytes => {
            (format!("unhex(substr({column}, 3))"), "1".to_owned())
        }
        _ => {
            let is_exact = format!("CAST({cast} AS {old_kind}) IS {column} COLLATE BINARY");
            (cast, is_exact)
        }
    }
}
