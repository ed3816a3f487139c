//! A condition on a table's rows, outside any mapping.

use walrace_event::{Encoding, Table, Value};

use crate::{EvaluationError, Expression, ExpressionError, Program, Secrets};

pub struct Filter(Program);

impl Filter {
    pub fn new(text: &str, table: &Table) -> Result<Self, ExpressionError> {
        let columns: Vec<_> = table.carried().collect();
        let program = Expression::parse(text)?.for_source(table).compile(&columns, &table.types, &Secrets::new())?;
        if program.encoding() != Encoding::Boolean {
            return Err(ExpressionError {
                message: format!("it must be a boolean, not {}", program.type_name()),
                help: None,
            });
        }
        Ok(Self(program))
    }

    /// Every value of the row must be known.
    pub fn admits(&self, row: &[Value]) -> Result<bool, EvaluationError> {
        Ok(self.0.evaluate(row)? == Value::Boolean(true))
    }
}
