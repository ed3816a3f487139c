//! Values on their way into a statement. They are bound as text, and the column's own input function reads them.

use std::error::Error;

use bytes::BytesMut;
use tokio_postgres::types::{IsNull, ToSql, Type, to_sql_checked};
use walrace_event::Value;

/// The rows of a statement, as the relation `s` with columns `c0`, `c1` and so on, and their number `n` from 1.
pub(super) struct Input {
    /// A single row needs no arrays, and suits a prepared statement.
    single: bool,
    rows: usize,
    parameters: Vec<Parameter>,
}

/// A `text` or `text[]` in binary format, or NULL.
#[derive(Debug)]
pub(super) struct Parameter(Option<Vec<u8>>);

impl Input {
    pub(super) fn of_rows(rows: usize) -> Self {
        Self { single: false, rows, parameters: Vec::new() }
    }

    pub(super) fn single() -> Self {
        Self { single: true, ..Self::of_rows(1) }
    }

    /// Adds a column, and returns its name. What is not known goes as NULL.
    pub(super) fn add<'a>(&mut self, values: impl Iterator<Item = &'a Value>) -> String {
        let mut out = Vec::new();
        let mut present = true;
        if self.single {
            values.for_each(|value| present = value.write_text(&mut out));
        } else {
            // Dimensions, whether it may hold NULL, element type, length, lower bound.
            out.extend([1, 1, Type::TEXT.oid(), self.rows as u32, 1].into_iter().flat_map(u32::to_be_bytes));
            for value in values {
                let start = out.len() + 4;
                out.extend((-1_i32).to_be_bytes());
                if value.write_text(&mut out) {
                    let length = (out.len() - start) as u32;
                    out[start - 4..start].copy_from_slice(&length.to_be_bytes());
                }
            }
        }
        self.parameters.push(Parameter(present.then_some(out)));
        format!("s.c{}", self.parameters.len() - 1)
    }

    pub(super) fn relation(&self) -> String {
        let count = self.parameters.len();
        let names: String = (0..count).map(|at| format!("c{at}, ")).collect();
        let list = |cast: &str| (1..=count).map(|number| format!("${number}::{cast}")).collect::<Vec<_>>().join(", ");
        match count {
            0 => format!("pg_catalog.generate_series(1, {}::int8) AS s(n)", self.rows),
            _ if self.single => format!("(SELECT {}, 1) AS s({names}n)", list("text")),
            _ => format!("unnest({}) WITH ORDINALITY AS s({names}n)", list("text[]")),
        }
    }

    pub(super) fn parameters(&self) -> &[Parameter] {
        &self.parameters
    }

    pub(super) fn typed(&self) -> Vec<(&(dyn ToSql + Sync), Type)> {
        let kind = if self.single { Type::TEXT } else { Type::TEXT_ARRAY };
        self.parameters.iter().map(|parameter| (parameter as _, kind.clone())).collect()
    }
}

impl ToSql for Parameter {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Result<IsNull, Box<dyn Error + Sync + Send>> {
        out.extend_from_slice(self.0.as_deref().unwrap_or_default());
        Ok(if self.0.is_some() { IsNull::No } else { IsNull::Yes })
    }

    fn accepts(kind: &Type) -> bool {
        [Type::TEXT, Type::TEXT_ARRAY].contains(kind)
    }

    to_sql_checked!();
}
