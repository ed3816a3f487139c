//! Values on their way into a statement. They are bound as text, and the column's own input function reads them.

use std::error::Error;

use bytes::BytesMut;
use tokio_postgres::types::{Format, IsNull, ToSql, Type, to_sql_checked};
use walrace_event::Value;
use walrace_sql::Argument;

/// The rows of a statement, as the relation `s` with columns `c0`, `c1` and so on, and their number `n` from 1.
pub(super) struct Input {
    /// A single row needs no arrays, and suits a prepared statement.
    single: bool,
    rows: usize,
    parameters: Vec<Parameter>,
}

#[derive(Debug)]
pub(super) enum Parameter {
    /// One value of any type, as text.
    Text(Option<Vec<u8>>),
    /// A `text[]`, in binary format.
    Array(Vec<u8>),
}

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
        self.parameters.push(if self.single { Parameter::Text(present.then_some(out)) } else { Parameter::Array(out) });
        format!("s.c{}", self.parameters.len() - 1)
    }

    pub(super) fn relation(&self) -> String {
        let count = self.parameters.len();
        let names: String = (0..count).map(|at| format!("c{at}, ")).collect();
        let list = |each: fn(usize) -> String| (1..=count).map(each).collect::<Vec<_>>().join(", ");
        let numbers = format!("pg_catalog.generate_series(1, {}::int8)", self.rows);
        match count {
            0 => format!("{numbers} AS s(n)"),
            _ if self.single => format!("(SELECT {}, 1) AS s({names}n)", list(|at| format!("${at}::text"))),
            // In FROM, each array would first be copied into a store of its own.
            _ => {
                format!("(SELECT {}, {numbers}) AS s({names}n)", list(|at| format!("pg_catalog.unnest(${at}::text[])")))
            }
        }
    }

    pub(super) fn into_parameters(self) -> Vec<Parameter> {
        self.parameters
    }

    pub(super) fn typed(&self) -> Vec<(&(dyn ToSql + Sync), Type)> {
        let kind = if self.single { Type::TEXT } else { Type::TEXT_ARRAY };
        self.parameters.iter().map(|parameter| (parameter as _, kind.clone())).collect()
    }
}

impl Parameter {
    pub(super) fn of(argument: &Argument) -> Self {
        let text = match argument {
            Argument::Column(_, value) => value.to_text(),
            Argument::Text(text) => Some(text.clone()),
            Argument::Time(time) => Some(format!("{time:#}")),
            Argument::Names(names) => {
                let quoted =
                    names.iter().map(|name| format!("\"{}\"", name.replace('\\', "\\\\").replace('"', "\\\"")));
                Some(format!("{{{}}}", quoted.collect::<Vec<_>>().join(",")))
            }
        };
        Self::Text(text.map(String::into_bytes))
    }
}

impl ToSql for Parameter {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Result<IsNull, Box<dyn Error + Sync + Send>> {
        let (Self::Text(Some(bytes)) | Self::Array(bytes)) = self else { return Ok(IsNull::Yes) };
        out.extend_from_slice(bytes);
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    fn encode_format(&self, _: &Type) -> Format {
        if matches!(self, Self::Array(_)) { Format::Binary } else { Format::Text }
    }

    to_sql_checked!();
}
