//! The tables that the stream has announced, and their changes.
//!
//! A change enters the log only after a definition of its table that has the columns of its rows. The baseline says what
//! the log has defined so far, and the catalog is asked whenever a relation message disagrees with it, or may.
//!
//! A transaction that is left out for its origin has changed the tables all the same. So the baseline sees all of it, and
//! only its changes, truncates and messages are kept from the log.

use std::sync::Arc;

use foldhash::HashMap;
use tokio::runtime::Handle;
use walrace_event::{
    Action, Body, Cell, ChangeEncoder, Header, Lsn, Op, Problem, Remedy, TableId, TableName, ValueError,
};
use walrace_postgres::pgoutput::{OldTuple, Relation, Tuple};

use super::lookups::Lookups;
use super::output::Output;
use crate::baseline::{Baseline, LabelWatch, Update, doubt};
use crate::catalog::{self, Reading};
use crate::error::with_timeout;
use crate::poller::Poller;
use crate::probe::{Probes, row_digest};
use crate::{Capture, Error, Origin};

pub(super) struct StreamedTables {
    pub(super) baseline: Baseline,
    tables: HashMap<TableId, StreamedTable>,
    /// The table of the last relation message, until a change follows.
    announced: Option<TableId>,
    lookups: Lookups,
    poller: Arc<Poller>,
    runtime: Handle,
    origin: Origin,
}

/// An insert, update or delete, as pgoutput sends it.
pub(super) struct StreamedChange<'a> {
    pub(super) lsn: Lsn,
    pub(super) table: TableId,
    pub(super) op: Op,
    pub(super) old: Option<OldTuple<'a>>,
    pub(super) new: Option<Tuple<'a>>,
}

struct StreamedTable {
    relation: Relation,
    /// No change has come under this message yet.
    is_news: bool,
    /// Made when the first row comes, since a relation seen in a repeated transaction may be out of date by then.
    encoder: Option<ChangeEncoder>,
    /// The last transaction that changed its rows.
    writer: Option<u32>,
    /// The table has a new partition, whose first row the baseline is following.
    watches_rows: bool,
    /// The table has an inheritance parent. That parent can gain an ancestor with no relation message for this table.
    inherits: bool,
    /// Made when the first row after a reading comes.
    labels: Option<LabelWatch>,
    /// The last transaction that put the table in doubt with a label's former name.
    doubted_for: Option<u32>,
}

impl StreamedTable {
    fn new(relation: Relation) -> Self {
        Self {
            relation,
            is_news: true,
            encoder: None,
            writer: None,
            watches_rows: false,
            inherits: false,
            labels: None,
            doubted_for: None,
        }
    }
}

impl StreamedTables {
    pub(super) fn new(baseline: Baseline, poller: Arc<Poller>, capture: &Capture) -> Self {
        Self {
            baseline,
            tables: HashMap::default(),
            announced: None,
            lookups: Lookups::new(capture),
            poller,
            runtime: Handle::current(),
            origin: capture.contents.origin,
        }
    }

    /// `is_repeated` says that the message comes in a transaction which the log has already.
    pub(super) fn observe_relation(&mut self, relation: Relation, is_repeated: bool) {
        let id = relation.id;
        self.announced = Some(id);
        self.baseline.observe_name(id);
        self.tables.insert(id, StreamedTable::new(relation));
        if is_repeated {
            self.follow_schema(id);
        }
    }

    /// Call in place of `write_change` for a change that is passed over.
    pub(super) fn forget_announcement(&mut self) {
        self.announced = None;
    }

    /// Returns whether the change entered the log. Definitions and doubts may enter it either way.
    pub(super) fn write_change(
        &mut self,
        output: &mut Output,
        header: Header,
        change: StreamedChange<'_>,
        is_left_out: bool,
    ) -> Result<bool, Error> {
        let (StreamedChange { lsn: change_lsn, table, op, old, new }, announced) = (change, self.announced.take());
        if !self.ensure_defined(output, header, table)? {
            return Ok(false);
        }
        let Some(StreamedTable { relation, encoder: Some(encoder), writer, watches_rows, labels, doubted_for, .. }) =
            self.tables.get_mut(&table)
        else {
            unreachable!("it was defined")
        };
        let relation = &*relation;
        if old.iter().map(|old| old.tuple).chain(new).any(|tuple| tuple.len() != relation.columns.len()) {
            return Err(Error::protocol("a row has other columns than its table"));
        }
        if writer.replace(header.xid) != Some(header.xid) {
            self.baseline.observe_write(table, header.xid);
            *watches_rows = self.baseline.watches_rows_of(table);
        }
        let digest = |tuple: Tuple<'_>| row_digest(relation, tuple.cells());
        if *watches_rows {
            // An update has no old tuple if its key is the same.
            let before = old.map(|old| old.tuple).or(new.filter(|_| op == Op::Update));
            self.baseline.observe_row(table, header.xid, before.map(digest), new.map(digest));
        }
        // Before the first change that a partition makes under its root's name, pgoutput announces the partition.
        if let Some(leaf) = announced.filter(|leaf| *leaf != table) {
            if self.baseline.observe_leaf(table, leaf, header.xid, new.map(digest)) {
                let links = self.runtime.block_on(with_timeout(self.lookups.first_links(leaf)))?;
                self.baseline.observe_first_links(leaf, links);
            }
            *watches_rows = self.baseline.watches_rows_of(table);
        }
        if is_left_out {
            return Ok(false);
        }
        let (watch, mut new_names) = (labels.get_or_insert_with(|| self.baseline.label_watch(table)), Vec::new());
        let mut rows = old.iter().map(|old| old.tuple).chain(new);
        let has_former_name = rows.any(|row| watch.look(row, header.xid, &mut new_names));
        new_names.into_iter().for_each(|(of, name)| self.baseline.observe_label(table, of, name, header.xid));
        if has_former_name && doubted_for.replace(header.xid) != Some(header.xid) {
            let reason = "an enum label in its columns changed while a transaction that wrote it was open";
            output.write(header, &doubt(self.baseline.table(table), reason))?;
        }
        let header = Header { change_lsn, ..header };
        // A key tuple says NULL for the columns outside the key, which is not their value.
        let before = old.map(|OldTuple { key_only, tuple }| {
            tuple.cells().zip(&relation.columns).map(move |(value, column)| match value {
                _ if key_only && !column.key => Cell::Absent,
                Cell::Unchanged => Cell::Absent,
                known => known,
            })
        });
        let after = new.map(|tuple| tuple.cells());
        let invalid = |error| invalid_value(error, relation, header, self.poller.publication());
        output.write_change(header, op, |out| encoder.encode(out, op, before, after).map_err(invalid))?;
        Ok(true)
    }

    /// Defines the truncated tables in the log, and returns those that are not Walrace's own bookkeeping.
    pub(super) fn observe_truncate(
        &mut self,
        output: &mut Output,
        header: Header,
        relations: &[TableId],
    ) -> Result<Vec<TableName>, Error> {
        self.announced = None;
        let mut tables = Vec::new();
        for &id in relations {
            if self.ensure_defined(output, header, id)? {
                self.baseline.observe_truncate(id, header.xid);
                // The baseline must hear of a write that follows in the same transaction.
                self.tables.entry(id).and_modify(|table| table.writer = None);
                let Relation { schema, name, .. } = &self.tables[&id].relation;
                tables.push(TableName { id, schema: schema.clone(), name: name.clone() });
            }
        }
        Ok(tables)
    }

    /// Defines again each table for which a subscription into this database has announced a new source of rows.
    pub(super) fn write_upstream(&mut self, output: &mut Output, header: Header) -> Result<(), Error> {
        for (table, upstream) in self.runtime.block_on(with_timeout(self.lookups.upstream(header.xid)))? {
            if let Some(definition) = self.baseline.observe_upstream(table, upstream, header.xid) {
                output.write(header, &definition)?;
            }
        }
        Ok(())
    }

    /// Takes in a reading of the catalog. The caller must write the update's records before any further change.
    pub(super) fn compare(&mut self, reading: &Reading, probes: &Probes, marker: u32) -> Update {
        let update = self.baseline.compare(reading, probes, marker);
        for record in &update.records {
            if let Body::Definition(table) = record {
                self.follow_schema(table.id);
            }
        }
        self.tables.values_mut().for_each(|streamed| streamed.labels = None);
        if !update.records.is_empty() {
            self.tables.values_mut().for_each(|streamed| streamed.encoder = None);
            self.lookups.forget();
        }
        update
    }

    /// Gives the table's last relation message the schema name that the log has. Version 14 sends no new message when a
    /// schema is renamed, and the old one would seem to rename it back.
    fn follow_schema(&mut self, table: TableId) {
        if let Some((streamed, schema)) = self.tables.get_mut(&table).zip(self.baseline.schema_of(table)) {
            schema.clone_into(&mut streamed.relation.schema);
        }
    }

    fn has_replacement(&mut self, table: TableId, xid: u32) -> Result<bool, Error> {
        self.runtime.block_on(with_timeout(self.lookups.has_replacement(table, xid, self.baseline.horizon())))
    }

    /// Makes sure that the log's definition of the table is the one that its rows have. False for a table to leave out.
    fn ensure_defined(&mut self, output: &mut Output, header: Header, table: TableId) -> Result<bool, Error> {
        let streamed = self.tables.get(&table).ok_or_else(|| Error::protocol("a change came before its table"))?;
        if streamed.encoder.is_some() && (!streamed.inherits || streamed.writer == Some(header.xid)) {
            return Ok(true);
        }
        if catalog::is_bookkeeping(&streamed.relation.schema) {
            return Ok(false);
        }
        let (relation, is_news) = (streamed.relation.clone(), streamed.is_news);
        let ancestors = self.lookups.ancestors(table, header.xid, self.baseline.horizon());
        let ancestors = self.runtime.block_on(with_timeout(ancestors))?;
        let mut records = Vec::from_iter(self.baseline.observe_ancestors(table, ancestors.as_deref(), header.xid));
        // DDL brings a new message, which reads as before if a column has been replaced by one of its name and type.
        if !self.baseline.describes(&relation) || is_news && self.has_replacement(table, header.xid)? {
            let new_names = self.baseline.new_column_names(&relation);
            let present = self.runtime.block_on(with_timeout(self.lookups.table(table, &new_names, header.xid)))?;
            records.extend(self.baseline.observe(&relation, &present, header.xid));
        }
        // If `origin` was "none" before, rows that were left out enter the log now. Their sources must become
        // `upstream` first, or the rows could go round in a circle.
        if self.origin == Origin::Any {
            let left_out = self.baseline.table(table).facts.left_out.iter().cloned().collect();
            records.extend(self.baseline.observe_upstream(table, left_out, header.xid));
        }
        records.iter().try_for_each(|record| output.write(header, record))?;
        if !records.is_empty() {
            self.poller.request_poll();
        }
        let definition = self.baseline.table(table);
        let inherits = definition.facts.ancestors.iter().any(|ancestor| ancestor.columns.is_some());
        let encoder = Some(ChangeEncoder::new(definition));
        self.tables.insert(table, StreamedTable { encoder, inherits, is_news: false, ..StreamedTable::new(relation) });
        Ok(true)
    }
}

fn invalid_value(error: ValueError, relation: &Relation, header: Header, publication: &str) -> Error {
    let table = TableName { id: relation.id, schema: relation.schema.clone(), name: relation.name.clone() };
    let reset = Action::Reset { publication: publication.to_owned(), take_over: false };
    let mut problem = Problem::setup(format!("in {table}, {error}"), "correct the row on the publisher");
    (problem.table, problem.lsn, problem.commit_time) =
        (Some(table.to_string()), Some(header.lsn), Some(header.commit_time));
    problem.with_source(error).with_remedy(Remedy::new("then", reset)).into()
}
