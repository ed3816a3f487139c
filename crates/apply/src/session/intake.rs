//! From a change in the log to an edit in a plan. No I/O.

use walrace_event::{Change, DecodeError, Header, Identity, Op, Table, Value};

use crate::Error;
use crate::feed::Binding;
use crate::plan::{Edit, Planner};

/// Why a change cannot be applied.
pub(super) enum Flaw {
    /// A new snapshot of the table would mend it.
    Doubt(String),
    Refused(String),
}

/// What a batch holds, for the metrics.
#[derive(Default)]
pub(super) struct Tally {
    pub(super) rows: [u64; 3],
    pub(super) transactions: u64,
    pub(super) has_rows: bool,
}

pub(super) fn read(source: &Table, header: &Header, change: &Change) -> Result<Edit, Flaw> {
    match change.rows(source) {
        Ok(rows) => Ok(Edit::new(rows, header.sequence)),
        Err(DecodeError::OtherColumns) => Err(Flaw::Doubt("its columns changed unseen".to_owned())),
        Err(error) => Err(Flaw::Refused(format!("a change cannot be read, because {error}"))),
    }
}

/// Whether the edit tells enough to be applied.
pub(super) fn check(source: &Table, edit: &Edit) -> Result<(), Flaw> {
    if edit.op == Op::Insert {
        if !edit.new.contains(&Value::Unchanged) {
            return Ok(());
        }
        let advice = if source.column_list { "" } else { "; REPLICA IDENTITY FULL prevents this" };
        return Err(Flaw::Doubt(format!(
            "a row entered its row filter without a large value that did not change{advice}"
        )));
    }
    if source.identity != Identity::Nothing
        && source.carried().zip(&edit.old).all(|(column, old)| !column.key || old.is_known())
    {
        return Ok(());
    }
    let advice = "give the table, and each partition, one replica identity";
    Err(Flaw::Refused(format!("the publisher did not say which row changed; {advice}")))
}

pub(super) fn plan(planner: &mut Planner, binding: &Binding, header: &Header, edit: Edit) -> Result<(), Error> {
    let Some((last, others)) = binding.feeds.split_last() else { return Ok(()) };
    others.iter().try_for_each(|feed| planner.change(feed, header, edit.clone()))?;
    planner.change(last, header, edit)
}

impl Tally {
    pub(super) fn count(&mut self, op: Op) {
        self.rows[op as usize] += 1;
        self.has_rows = true;
    }

    /// Call after each record.
    pub(super) fn pass(&mut self, header: &Header) {
        if header.last {
            self.transactions += u64::from(std::mem::take(&mut self.has_rows));
        }
    }
}

#[cfg(test)]
mod tests {
    use walrace_event::{Column, Sequence};

    use super::*;

    #[test]
    fn an_update_whose_key_is_in_neither_row_is_refused() {
        let columns = vec![Column { key: true, ..Column::default() }];
        let table = Table { identity: Identity::Key, columns, ..Table::default() };
        let update = |old| Edit { op: Op::Update, old: vec![old], new: vec![Value::Unchanged], record: Sequence(0) };
        assert!(check(&table, &update(Value::Long(1))).is_ok());
        for unknown in [Value::Absent, Value::Unchanged] {
            assert!(matches!(check(&table, &update(unknown)), Err(Flaw::Refused(_))));
        }
    }
}
