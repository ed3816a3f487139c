//! Binds an entry to a table's definition.

mod columns;
mod describe;
mod key;
mod needs;
mod storage;

use std::sync::Arc;

use walrace_event::{Column, Encoding, Identity, Table};

pub use self::columns::is_same_column;
use crate::action::Operation;
use crate::projection::{Formula, Output, Shape};
use crate::{Entry, Handler, Handlers, MappingError, Projection, Rule, Secrets, Written, rule};

struct Binder<'a> {
    entry: &'a Entry,
    /// For each of `carried`.
    rules: &'a [Option<&'a Rule>],
    table: &'a Table,
    carried: Vec<&'a Column>,
    known: &'a [(i32, String)],
    unruled: &'a [String],
    secrets: &'a Secrets,
}

/// A column of the output.
struct Mapped<'a> {
    name: &'a str,
    /// The source column that it passes on or replaces.
    source: Option<&'a Column>,
    output: Output,
}

pub(crate) fn bind(
    entry: &Entry,
    rules: &[Option<&Rule>],
    table: &Table,
    known: &[(i32, String)],
    unruled: &[String],
    secrets: &Secrets,
) -> Result<Projection, MappingError> {
    let binder = Binder { entry, rules, table, carried: table.carried().collect(), known, unruled, secrets };
    binder.check_names()?;
    let (mapped, withheld) = binder.map_columns()?;
    let filter = entry.filter.as_ref().map(|filter| binder.filter(filter)).transpose()?;
    let names: Vec<&str> = mapped.iter().map(|column| column.name).collect();
    let on = Handlers {
        insert: Handler::bind(&entry.on.insert, Operation::Insert, &names)?,
        update: Handler::bind(&entry.on.update, Operation::Update, &names)?,
        delete: Handler::bind(&entry.on.delete, Operation::Delete, &names)?,
        truncate: Handler::bind(&entry.on.truncate, Operation::Truncate, &names)?,
    };
    binder.check_needs(&mapped, filter.as_ref(), &on)?;

    let unchanged = entry.selection.admits_all()
        && entry.rename.is_empty()
        && entry.expressions().next().is_none()
        && entry.key.is_empty()
        && rules.iter().all(Option::is_none)
        && withheld.is_empty();
    let key = binder.key(&mapped)?;
    let mut output = if unchanged { table.clone() } else { binder.describe(&mapped) };
    if let Some(target) = entry.target() {
        (output.schema, output.name) = target.clone();
    }
    key::set_key(&mut output, &key);
    output.facts.storage = entry.storage.as_ref().map(|it| storage::check(it, &output).map(Box::new)).transpose()?;
    let has_unique_key = binder.is_unique(&mapped, &key);
    let outputs = mapped.into_iter().map(|column| column.output).collect();
    Ok(Projection {
        output: Arc::new(output),
        has_target: entry.target().is_some(),
        create: entry.create.as_ref().map(|script| script.value.clone()),
        on,
        pairs: entry.pairs,
        withheld,
        has_unique_key,
        shape: (!unchanged).then_some(Shape { width: binder.carried.len(), filter, outputs }),
    })
}

impl Binder<'_> {
    fn compile(&self, written: &Written, subject: String) -> Result<Formula, MappingError> {
        self.compile_over(&self.carried, written, subject)
    }

    /// For a rule, which knows only the column at this place, and under another name.
    fn compile_rule(&self, at: usize, written: &Written, subject: String) -> Result<Formula, MappingError> {
        let (value, hidden) = (Column { name: rule::VALUE.to_owned(), ..self.carried[at].clone() }, Column::default());
        let mut columns = vec![&hidden; self.carried.len()];
        columns[at] = &value;
        let context = format!("for column {:?} of {}", self.carried[at].name, self.table);
        self.compile_over(&columns, written, subject).map_err(|error| error.context(context))
    }

    fn compile_over(&self, columns: &[&Column], written: &Written, subject: String) -> Result<Formula, MappingError> {
        let origin = written.origin.clone();
        let program = written
            .expression()?
            .for_source(self.table)
            .compile(columns, &self.table.types, self.secrets)
            .map_err(|error| origin.expression_error(error))?;
        Ok(Formula { program, subject, origin })
    }

    fn filter(&self, written: &Written) -> Result<Formula, MappingError> {
        let filter = self.compile(written, "the filter".to_owned())?;
        if filter.program.encoding() == Encoding::Boolean {
            return Ok(filter);
        }
        let error = written.origin.error(format!("a filter must be a boolean, not {}", filter.program.type_name()));
        Err(error.help("compare it with something, or add IS NOT NULL"))
    }

    /// Whether an old row is sure to hold the value at this place.
    fn has_old(&self, at: usize) -> bool {
        match self.table.identity {
            Identity::Key => self.carried[at].key,
            Identity::Full => true,
            Identity::Nothing => false,
        }
    }

    fn is_key(&self, column: &Mapped<'_>) -> bool {
        self.table.identity != Identity::Nothing && column.output.inputs().iter().all(|&at| self.has_old(at))
    }
}
