//! One entry bound to one table definition: the mapping of rows.

use std::fmt::{self, Display};
use std::mem;
use std::sync::Arc;

use walrace_event::{Op, Row, RowChange, Table, Value};

use crate::{Handler, Handlers, Origin, Program, RowError};

#[derive(Debug)]
pub struct Projection {
    /// The mapped table, as if it had been published.
    pub output: Arc<Table>,
    pub has_target: bool,
    /// The script that makes a missing target.
    pub create: Option<String>,
    pub on: Handlers,
    /// Whether a bounded update may go through the delete and insert statements.
    pub pairs: bool,
    /// The new columns that were skipped.
    pub withheld: Vec<String>,
    /// False if the entry has a `key` that several of the source's rows may share.
    pub has_unique_key: bool,
    /// None if rows pass unchanged.
    pub(crate) shape: Option<Shape>,
}

#[derive(Debug)]
pub(crate) struct Shape {
    /// The number of values in a source row.
    pub(crate) width: usize,
    pub(crate) filter: Option<Formula>,
    pub(crate) outputs: Vec<Output>,
}

#[derive(Debug)]
pub(crate) enum Output {
    /// A place in the source row. No two outputs have the same one.
    Passed(usize),
    Computed(Box<Formula>),
}

pub(crate) struct Formula {
    pub(crate) program: Program,
    /// What messages call it.
    pub(crate) subject: String,
    pub(crate) origin: Origin,
}

impl Projection {
    pub(crate) fn identity(table: &Arc<Table>) -> Self {
        Self {
            output: Arc::clone(table),
            has_target: true,
            create: None,
            on: Handlers::default(),
            pairs: true,
            withheld: Vec::new(),
            has_unique_key: true,
            shape: None,
        }
    }

    /// Whether every row passes, with the same columns under the same names. The table's name may differ.
    pub fn is_identity(&self) -> bool {
        self.shape.is_none()
    }

    pub fn is_filtered(&self) -> bool {
        self.shape.as_ref().is_some_and(|shape| shape.filter.is_some())
    }

    /// The value at this place of a mapped row, if it is the same in every row.
    pub fn constant(&self, at: usize) -> Option<Value> {
        match self.shape.as_ref()?.outputs.get(at)? {
            Output::Computed(formula) if formula.program.inputs().is_empty() => formula.program.evaluate(&[]).ok(),
            _ => None,
        }
    }

    /// Whether an expression makes the value at this place of a mapped row out of the source's values.
    pub fn derives(&self, at: usize) -> bool {
        let output = self.shape.as_ref().and_then(|shape| shape.outputs.get(at));
        matches!(output, Some(Output::Computed(formula)) if !formula.program.inputs().is_empty())
    }

    /// Whether a filter or an expression reads the value at this place of a source row.
    pub fn computes_with(&self, at: usize) -> bool {
        self.shape.iter().any(|shape| {
            let computed = shape.outputs.iter().filter(|output| matches!(output, Output::Computed(_)));
            computed
                .map(Output::inputs)
                .chain(shape.filter.iter().map(|it| it.program.inputs()))
                .any(|it| it.contains(&at))
        })
    }

    /// Gives nothing for a change outside the filter, or one whose operation is skipped. An update that enters the
    /// filter is an insert, and one that leaves it a delete.
    pub fn map(&self, change: RowChange) -> Result<Option<RowChange>, RowError> {
        let Some(shape) = &self.shape else { return Ok((!self.skips(change.op())).then_some(change)) };
        // Binding has not asked for the values of a skipped operation, so nothing may be evaluated over them.
        let change = match change {
            RowChange::Update { old, new } => match (shape.admits(&old)?, shape.admits(&new)?) {
                (true, true) => RowChange::Update { old, new },
                (false, true) => RowChange::Insert { new },
                (true, false) => RowChange::Delete { old },
                (false, false) => return Ok(None),
            },
            RowChange::Insert { new: ref row } | RowChange::Delete { old: ref row } => {
                if self.skips(change.op()) || !shape.admits(row)? {
                    return Ok(None);
                }
                change
            }
        };
        if self.skips(change.op()) {
            return Ok(None);
        }
        Ok(Some(match change {
            RowChange::Insert { new } => RowChange::Insert { new: shape.fill(shape.compute_new(&new)?, new) },
            RowChange::Delete { old } => RowChange::Delete { old: shape.fill(shape.compute_old(&old, None)?, old) },
            RowChange::Update { old, new } => {
                let after = shape.compute_new(&new)?;
                let before = shape.compute_old(&old, Some((&new, &after)))?;
                RowChange::Update { old: shape.fill(before, old), new: shape.fill(after, new) }
            }
        }))
    }

    fn skips(&self, op: Op) -> bool {
        let handler = match op {
            Op::Insert => &self.on.insert,
            Op::Update => &self.on.update,
            Op::Delete => &self.on.delete,
        };
        matches!(handler, Handler::Skip)
    }
}

impl Shape {
    /// Every row comes through here first, so that the rest can index it.
    fn admits(&self, row: &Row) -> Result<bool, RowError> {
        if row.len() != self.width {
            return Err(RowError(format!("a row has {} values, and its table {} columns", row.len(), self.width)));
        }
        self.filter.as_ref().map_or(Ok(true), |filter| Ok(filter.evaluate(row)? == Value::Boolean(true)))
    }

    fn compute_new(&self, row: &Row) -> Result<Row, RowError> {
        self.compute(|_, formula| match formula.program.inputs() {
            inputs @ [_, ..] if inputs.iter().all(|&at| matches!(row[at], Value::Unchanged)) => Ok(Value::Unchanged),
            _ => formula.evaluate(row),
        })
    }

    /// `update` has the new row and what was computed from it, which saves computing most columns twice.
    fn compute_old(&self, row: &Row, update: Option<(&Row, &Row)>) -> Result<Row, RowError> {
        self.compute(|place, formula| {
            let inputs = formula.program.inputs();
            match update {
                _ if !formula.can_read(row) => Ok(Value::Absent),
                Some((new, computed)) if inputs.iter().all(|&at| row[at] == new[at]) => Ok(computed[place].clone()),
                _ => formula.evaluate(row),
            }
        })
    }

    /// A mapped row with holes for the values that pass, which can be moved only once nothing reads them.
    fn compute(&self, value: impl Fn(usize, &Formula) -> Result<Value, RowError>) -> Result<Row, RowError> {
        let mut mapped = Row::with_capacity(self.outputs.len());
        for (place, output) in self.outputs.iter().enumerate() {
            mapped.push(match output {
                Output::Passed(_) => Value::Absent,
                Output::Computed(formula) => value(place, formula)?,
            });
        }
        Ok(mapped)
    }

    fn fill(&self, mut mapped: Row, mut source: Row) -> Row {
        for (value, output) in mapped.iter_mut().zip(&self.outputs) {
            if let Output::Passed(at) = output {
                mem::swap(value, &mut source[*at]);
            }
        }
        mapped
    }
}

impl Output {
    /// Places in the source row.
    pub(crate) fn inputs(&self) -> &[usize] {
        match self {
            Self::Passed(at) => std::slice::from_ref(at),
            Self::Computed(formula) => formula.program.inputs(),
        }
    }
}

impl Formula {
    fn can_read(&self, row: &Row) -> bool {
        self.program.inputs().iter().all(|&at| row[at].is_known())
    }

    fn evaluate(&self, row: &Row) -> Result<Value, RowError> {
        if !self.can_read(row) {
            return Err(self.error("the publisher left out a value that it needs"));
        }
        self.program.evaluate(row).map_err(|error| self.error(error))
    }

    fn error(&self, problem: impl Display) -> RowError {
        RowError(format!("cannot compute {} ({}): {problem}", self.subject, self.origin))
    }
}

/// Leaves out the program, which may hold secrets.
impl fmt::Debug for Formula {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.subject, self.origin)
    }
}
