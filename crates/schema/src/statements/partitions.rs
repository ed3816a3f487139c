//! Statements that make room for a new partition.

use walrace_event::{quote_ident, quote_literal};

use super::Writer;
use crate::object::numbered;
use crate::{Kind, Object};

impl Writer<'_> {
    /// Moves the rows that belong in the table of an `attachment`, which is yet to be made, out of the parent's default
    /// partition, whose quoted name is given. Only a partition can tell its bound as a condition, so one is made to ask.
    pub(crate) fn take_from_default(&self, attachment: &Object, default: &str) -> Option<Vec<String>> {
        let (table, parent) = (self.parent(attachment)?, self.schema.get(&attachment.attached_to()?)?);
        let stored = numbered(self.schema, Kind::Column, table.id.oid).filter(|it| it.detail("generated").is_none());
        let columns = stored.map(|column| quote_ident(&column.name)).collect::<Vec<_>>().join(", ");
        let (key, table, parent) = (parent.detail("partition_by")?, self.qualified(table), self.qualified(parent));
        let block = format!(
            "BEGIN EXECUTE {} || pg_get_partition_constraintdef('pg_temp.walrace_bound'::regclass) || {}; END",
            quote_literal(&format!("WITH moved AS (DELETE FROM {default} WHERE ")),
            quote_literal(&format!(
                " RETURNING {columns}) INSERT INTO {table} ({columns}) OVERRIDING SYSTEM VALUE TABLE moved"
            )),
        );
        Some(vec![
            format!("CREATE TEMPORARY TABLE walrace_parent (LIKE {parent}) PARTITION BY {key}"),
            format!("CREATE TEMPORARY TABLE walrace_bound PARTITION OF pg_temp.walrace_parent {}", attachment.sql),
            format!("DO {}", quote_literal(&block)),
            "DROP TABLE pg_temp.walrace_parent".to_owned(),
        ])
    }
}
