//! Values on their way into a statement. Most are bound as text, which the column's own input function reads.

mod array;

use std::error::Error;

use bytes::{Bytes, BytesMut};
use tokio_postgres::types::{Format, IsNull, ToSql, Type, to_sql_checked};
use walrace_event::Value;
use walrace_plan::{Edit, Feed};
use walrace_sql::Argument;

/// Where a huge input is, in place of the statement's parameters.
pub(super) const HUGE_TABLE: &str = "pg_temp.walrace_input";
const HUGE_VALUE: usize = 8 << 20;

/// The rows of a statement, as the relation `s` with columns `c0`, `c1` and so on.
pub(super) struct Input {
    /// A single row needs no arrays.
    single: bool,
    /// It has a huge value, and so goes by way of `HUGE_TABLE`.
    pub(super) is_huge: bool,
    rows: usize,
    parameters: Vec<Parameter>,
}

#[derive(Debug)]
pub(super) enum Parameter {
    /// One value of any type, as text.
    Text(Option<Vec<u8>>),
    /// An array of this type, in binary format and in pieces. Every second piece is one large value.
    Array(Type, Vec<Bytes>),
}

impl Input {
    pub(super) fn of_rows(rows: usize) -> Self {
        Self { single: false, is_huge: false, rows, parameters: Vec::new() }
    }

    pub(super) fn single() -> Self {
        Self { single: true, ..Self::of_rows(1) }
    }

    /// Adds a column of text, and returns its name. What is not known goes as NULL.
    pub(super) fn add<'a>(&mut self, mut values: impl Iterator<Item = &'a Value>) -> String {
        self.push(match self.single {
            true => Parameter::Text(values.next().and_then(Value::to_text).map(String::into_bytes)),
            false => Parameter::Array(Type::TEXT_ARRAY, array::of_text(self.rows, values)),
        })
    }

    /// The same for the values of a feed's column, in a type that is cast to the column's as their text would be.
    pub(super) fn add_for<'a>(
        &mut self,
        feed: &Feed,
        at: usize,
        values: impl Iterator<Item = &'a Value> + Clone,
    ) -> String {
        let typed = (!self.single).then(|| array::typed(feed, at, self.rows, values.clone())).flatten();
        match typed {
            Some((kind, pieces)) => self.push(Parameter::Array(kind, pieces)),
            None => self.add(values),
        }
    }

    /// Adds a column of `int8`.
    pub(super) fn add_numbers(&mut self, numbers: impl Iterator<Item = i64>) -> String {
        self.push(Parameter::Array(Type::INT8_ARRAY, array::of_numbers(self.rows, numbers)))
    }

    /// Adds each row's place, from 0.
    pub(super) fn add_places(&mut self) -> String {
        self.add_numbers(0..self.rows as i64)
    }

    pub(super) fn relation(&self) -> String {
        let is_huge = self.is_huge;
        let column = |(at, parameter): (usize, &Parameter)| match parameter {
            Parameter::Text(_) => format!("${}::text AS c{at}", at + 1),
            Parameter::Array(..) if is_huge => format!("pg_catalog.unnest((SELECT c{at} FROM {HUGE_TABLE})) AS c{at}"),
            // In FROM, each array would first be copied into a store of its own.
            Parameter::Array(kind, _) => format!("pg_catalog.unnest(${}::pg_catalog.{}) AS c{at}", at + 1, kind.name()),
        };
        match self.parameters.len() {
            0 => format!("pg_catalog.generate_series(1, {}::int8) AS s", self.rows),
            _ => format!(
                "(SELECT {}) AS s",
                self.parameters.iter().enumerate().map(column).collect::<Vec<_>>().join(", ")
            ),
        }
    }

    pub(super) fn parameters(&self) -> &[Parameter] {
        &self.parameters
    }

    pub(super) fn arrays(&self) -> impl Iterator<Item = (&Type, &Vec<Bytes>)> {
        self.parameters
            .iter()
            .filter_map(|it| if let Parameter::Array(kind, pieces) = it { Some((kind, pieces)) } else { None })
    }

    pub(super) fn into_parameters(self) -> Vec<Parameter> {
        self.parameters
    }

    pub(super) fn typed(&self) -> Vec<(&(dyn ToSql + Sync), Type)> {
        let kind =
            |parameter: &Parameter| if let Parameter::Array(kind, _) = parameter { kind.clone() } else { Type::TEXT };
        self.parameters.iter().filter(|_| !self.is_huge).map(|parameter| (parameter as _, kind(parameter))).collect()
    }

    fn push(&mut self, parameter: Parameter) -> String {
        self.is_huge |= matches!(parameter, Parameter::Array(_, ref pieces) if pieces.iter().skip(1).step_by(2).any(|it| it.len() > HUGE_VALUE));
        self.parameters.push(parameter);
        format!("s.c{}", self.parameters.len() - 1)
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
        match self {
            Self::Text(None) => return Ok(IsNull::Yes),
            Self::Text(Some(text)) => out.extend_from_slice(text),
            Self::Array(_, pieces) => {
                // With room for the rest of the message, so that a large value is not moved again.
                out.reserve(pieces.iter().map(Bytes::len).sum::<usize>() + (64 << 10));
                pieces.iter().for_each(|piece| out.extend_from_slice(piece));
            }
        }
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    fn encode_format(&self, _: &Type) -> Format {
        if matches!(self, Self::Array(..)) { Format::Binary } else { Format::Text }
    }

    to_sql_checked!();
}

/// For a row whose first column is from `add_places`.
pub(super) fn place_of(row: &tokio_postgres::Row) -> usize {
    usize::try_from(row.get::<_, i64>(0)).expect("places count from 0")
}

/// True of all edits whose input could be.
pub(super) fn is_huge(edits: &[Edit]) -> bool {
    edits.iter().flat_map(|edit| edit.old.iter().chain(&edit.new)).any(|value| value.contents().len() > HUGE_VALUE)
}
