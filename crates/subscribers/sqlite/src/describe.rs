//! Reading a subscriber table from the catalog, and refusing one that Walrace could not keep exact.

use std::sync::Arc;

use rusqlite::OptionalExtension;
use walrace_event::Problem;
use walrace_plan::{Feed, Place, Target, TargetColumn, TargetIndex, TargetName};
use walrace_sql::{BOOKKEEPING, flat_name, name_clash};

use super::cell::Affinity;
use super::error::Error;
use super::syntax::{Token, definition, quote, tokens};
use super::{ROW, SqliteEngine, TEMPORARY};

/// The collation under which only the same bytes are equal.
pub(super) const BINARY: &str = "BINARY";

/// A table as the catalog has it.
pub(super) struct StoredTable {
    pub(super) name: String,
    pub(super) sql: String,
    pub(super) columns: Vec<TargetColumn>,
    pub(super) indexes: Vec<StoredIndex>,
    /// The column that is the INTEGER PRIMARY KEY.
    pub(super) row_id: Option<String>,
    pub(super) strict: bool,
    without_row_id: bool,
}

pub(super) struct StoredIndex {
    pub(super) name: String,
    /// One that belongs to a constraint has none, and cannot be dropped.
    pub(super) sql: Option<String>,
    pub(super) unique: bool,
    primary: bool,
    /// Each column and its collation, unless it has an expression or a predicate.
    pub(super) columns: Option<Vec<(String, String)>>,
}

/// What statements on a table need to know beyond its `Target`.
pub(super) struct Access {
    /// The quoted columns that tell any two rows apart, each with its collation.
    pub(super) address: Vec<(String, String)>,
    /// Follows INSERT and UPDATE. It overrides a constraint's own ON CONFLICT, under which rows would go missing. As it
    /// overrides the statements in triggers too, it is left out where it is not needed.
    pub(super) or_abort: &'static str,
}

impl SqliteEngine {
    pub(super) fn read_target(&mut self, name: &TargetName) -> Result<Option<Target>, Error> {
        const TRIGGERS: &str =
            "SELECT 1 FROM main.sqlite_schema WHERE type = 'trigger' AND tbl_name = ?1 COLLATE NOCASE";
        if !self.has_table(name)? {
            return Ok(None);
        }
        let layout = self.layout(name)?;
        self.access.insert(name.clone(), Arc::new(layout.access()?));
        let index = |columns, primary, unique| TargetIndex { columns, primary, unique, ..TargetIndex::default() };
        let row_id = layout.row_id.iter().map(|column| index(vec![(column.clone(), BINARY.to_owned())], true, true));
        let plain = layout.indexes.iter().filter_map(|at| Some(index(at.columns.clone()?, at.primary, at.unique)));
        let (indexes, triggered) = (row_id.chain(plain).collect(), self.finds(TRIGGERS, [&layout.name])?);
        Ok(Some(Target { name: name.clone(), columns: layout.columns, indexes, triggered, ..Target::default() }))
    }

    /// Fails if the name, once flattened, is not this target's alone.
    pub(super) fn has_table(&mut self, name: &TargetName) -> Result<bool, Error> {
        const SQL: &str = "SELECT name FROM main.sqlite_schema WHERE name = ?1 COLLATE NOCASE AND type <> 'trigger'";
        let flat = flat_name(name);
        let (folded, found) = (flat.to_ascii_lowercase(), self.strings(SQL, [&flat])?.pop());
        let is_reserved = ["sqlite_", "walrace_stage_"].iter().any(|start| folded.starts_with(start));
        let clash = match &found {
            _ if is_reserved || BOOKKEEPING.contains(&folded.as_str()) => "which is reserved".to_owned(),
            Some(other) if *other != flat => format!("which differs only in case from {}", quote(other)),
            _ => return Ok(self.owners.claim(name, found.is_some()).map(|()| found.is_some())?),
        };
        Err(name_clash(name, &clash).into())
    }

    pub(super) fn access(&mut self, feed: &Feed, place: Place) -> Result<Arc<Access>, Error> {
        let name = &feed.target.name;
        if place != Place::Target || name.schema == TEMPORARY {
            return Ok(Arc::new(Access { address: vec![(ROW.to_owned(), BINARY.to_owned())], or_abort: "" }));
        }
        if let Some(access) = self.access.get(name) {
            return Ok(access.clone());
        }
        let access = Arc::new(self.layout(name)?.access()?);
        Ok(self.access.entry(name.clone()).or_insert(access).clone())
    }

    pub(super) fn layout(&self, target: &TargetName) -> Result<StoredTable, Error> {
        // CROSS JOIN fixes the order. In the other, the pragma would run once for each table of the file.
        const TABLE: &str = "SELECT s.sql, t.wr, t.strict FROM pragma_table_list(?1) t CROSS JOIN main.sqlite_schema s \
                             WHERE t.schema = 'main' AND t.type = 'table' AND s.type = 'table' AND s.name = t.name";
        const COLUMNS: &str = r#"SELECT name, type, "notnull", dflt_value IS NOT NULL, hidden > 1, pk > 0
                                 FROM pragma_table_xinfo(?1, 'main') ORDER BY cid"#;
        let name = flat_name(target);
        let found = self.db.query_row(TABLE, [&name], |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?))).optional()?;
        let Some((sql, without_row_id, strict)) = found else {
            return Err(Problem::setup(
                format!("{target} is not an ordinary table on the subscriber"),
                "drop or rename it",
            )
            .into());
        };
        let indexes = self.read_indexes(&name)?;
        let mut layout = StoredTable { name, sql, columns: Vec::new(), indexes, row_id: None, strict, without_row_id };
        let mut statement = self.db.prepare_cached(COLUMNS)?;
        let mut rows = statement.query([&layout.name])?;
        while let Some(row) = rows.next()? {
            let (name, declared, generated): (String, String, bool) = (row.get(0)?, row.get(1)?, row.get(4)?);
            // Any other primary key has an index.
            let is_row_id = row.get(5)? && !layout.indexes.iter().any(|index| index.primary);
            layout.row_id = layout.row_id.or_else(|| is_row_id.then(|| name.clone()));
            layout.columns.push(TargetColumn {
                name,
                base_type: if is_row_id { Affinity::RowId } else { Affinity::of(&declared, strict) }.name().to_owned(),
                bare_type: declared.clone(),
                type_name: declared,
                not_null: row.get(2)? || is_row_id,
                has_default: row.get(3)? || is_row_id || generated,
                generated,
                fixed: false,
                guarded: is_row_id,
                exact: is_row_id,
            });
        }
        layout.guard_columns();
        Ok(layout)
    }

    fn read_indexes(&self, table: &str) -> Result<Vec<StoredIndex>, Error> {
        const INDEXES: &str = r#"
            WITH s AS MATERIALIZED (SELECT * FROM main.sqlite_schema WHERE tbl_name = ?1 COLLATE NOCASE)
            SELECT i.name, (SELECT sql FROM s WHERE s.type = 'index' AND s.name = i.name),
                   i."unique", i.origin = 'pk', i.partial
            FROM pragma_index_list(?1, 'main') i ORDER BY i.origin <> 'pk', i.name"#;
        const PARTS: &str = "SELECT name, coll FROM pragma_index_xinfo(?1, 'main') WHERE key ORDER BY seqno";
        let (mut statement, mut parts) = (self.db.prepare_cached(INDEXES)?, self.db.prepare_cached(PARTS)?);
        let indexes = statement.query_map([table], |row| {
            let (name, partial): (String, bool) = (row.get(0)?, row.get(4)?);
            let columns = parts.query_map([&name], |part| Ok(Option::zip(part.get(0)?, part.get(1)?)))?;
            let columns = columns.collect::<Result<Option<Vec<_>>, _>>()?.filter(|_| !partial);
            Ok(StoredIndex { name, sql: row.get(1)?, unique: row.get(2)?, primary: row.get(3)?, columns })
        })?;
        Ok(indexes.collect::<Result<_, _>>()?)
    }
}

impl StoredTable {
    pub(super) fn place(&self, column: &str) -> Option<usize> {
        self.columns.iter().position(|theirs| theirs.name == column)
    }

    /// Guarding a column that needs no guard costs only time, so any word that could name it counts.
    fn guard_columns(&mut self) {
        for column in &mut self.columns {
            column.guarded |= self.indexes.iter().any(|index| index.unique && index.may_use(&column.name));
        }
        let tokens = tokens(&self.sql);
        let mut followed = vec![false; self.columns.len()];
        let is_computed_key = |column: &TargetColumn| column.generated && column.guarded;
        while let Some(at) = (0..followed.len()).find(|&at| !followed[at] && is_computed_key(&self.columns[at])) {
            followed[at] = true;
            let definition = definition(&tokens, at);
            self.columns.iter_mut().for_each(|input| input.guarded |= mentions(definition, &input.name));
        }
    }

    fn access(&self) -> Result<Access, Error> {
        let is_free = |name: &&str| !self.columns.iter().any(|column| column.name.eq_ignore_ascii_case(name));
        let address = match self.without_row_id {
            true => self.indexes.iter().find(|index| index.primary).and_then(|index| index.columns.clone()),
            false => {
                let name = self.row_id.as_deref().or_else(|| ["rowid", "_rowid_", "oid"].into_iter().find(is_free));
                name.map(|name| vec![(name.to_owned(), BINARY.to_owned())])
            }
        };
        let Some(address) = address else {
            let problem = format!("the columns of {} hide all three names of its rowid", quote(&self.name));
            return Err(Problem::setup(problem, "rename one of them in a mapping").into());
        };
        let resolves_conflicts = tokens(&self.sql).iter().any(|token| token.is("CONFLICT"));
        Ok(Access {
            address: address.into_iter().map(|(name, collation)| (quote(&name), collation)).collect(),
            or_abort: if resolves_conflicts { " OR ABORT" } else { "" },
        })
    }
}

impl StoredIndex {
    pub(super) fn may_use(&self, column: &str) -> bool {
        match &self.columns {
            Some(columns) => columns.iter().any(|(name, _)| name == column),
            None => {
                let tokens = tokens(self.sql.as_deref().unwrap_or_default());
                mentions(&tokens[tokens.iter().position(|token| token.is("(")).unwrap_or(0)..], column)
            }
        }
    }
}

fn mentions(tokens: &[Token<'_>], name: &str) -> bool {
    tokens.iter().any(|token| token.names(name))
}
