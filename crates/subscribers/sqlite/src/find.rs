//! Finding the old rows of edits.
//!
//! A row matches only if it has the same bytes. Under a collation such as NOCASE, another of the publisher's rows would.

use foldhash::HashMap;
use rusqlite::{Row, params_from_iter};
use walrace_plan::{Edit, Feed, Lookup, Place, Strength};
use walrace_sql::{join, list};

use super::cell::{Cell, Cells};
use super::describe::BINARY;
use super::error::Error;
use super::syntax::quote;
use super::{DIALECT, SqliteEngine};

/// An index that is not unique may hardly narrow the search, so more old rows than this share one scan.
const MOST_LOOSE_LOOKUPS: usize = 64;

/// A condition on the table, and for each edit the values of its parameters, or none if its row is known to be missing.
pub(super) struct Finder<'a> {
    pub(super) condition: String,
    pub(super) parameters: Vec<Option<Vec<Cell<'a>>>>,
    /// How many parameters the condition has.
    pub(super) width: usize,
    /// The columns that are known to hold the old row's values.
    pub(super) matched: Vec<usize>,
}

impl SqliteEngine {
    pub(super) fn find<'a>(&mut self, feed: &Feed, place: Place, edits: &'a [Edit]) -> Result<Finder<'a>, Error> {
        // Parked rows may share a key, with each other and with the target's.
        if let Some(key) = feed.key().filter(|_| place == Place::Target) {
            let (cells, matched) = (Cells::of(feed), key.columns.iter().map(|column| column.0).collect::<Vec<_>>());
            let parameters = edits.iter().map(|edit| cells.pick(&edit.old, &matched).map(Some));
            let parts = DIALECT.names(feed, &matched).into_iter().zip(&key.columns).enumerate();
            let condition = join(parts, " AND ", |(n, (name, part))| same(&name, &format!("?{}", n + 1), &part.1));
            return Ok(Finder {
                condition,
                parameters: parameters.collect::<Result<_, _>>()?,
                width: matched.len(),
                matched,
            });
        }
        let access = self.access(feed, place)?;
        let matched: Vec<_> = feed.identity.iter().copied().filter(|at| feed.written.contains(at)).collect();
        let address = list(&access.address, |(name, _)| name.clone());
        let parameters = self.locate(feed, place, edits, &matched, (&address, access.address.len()))?;
        let parts = access.address.iter().enumerate();
        let condition = join(parts, " AND ", |(n, (name, collation))| same(name, &format!("?{}", n + 1), collation));
        Ok(Finder { condition, parameters, width: access.address.len(), matched })
    }

    /// The table is a multiset: edits with equal old rows each get the address of a row of their own.
    fn locate(
        &mut self,
        feed: &Feed,
        place: Place,
        edits: &[Edit],
        columns: &[usize],
        (address, width): (&str, usize),
    ) -> Result<Vec<Option<Vec<Cell<'static>>>>, Error> {
        let (cells, mut group_of, mut groups) = (Cells::of(feed), HashMap::default(), Vec::<Vec<usize>>::new());
        for (at, edit) in edits.iter().enumerate() {
            let group = *group_of.entry(cells.pick(&edit.old, columns)?).or_insert(groups.len());
            groups.resize_with(groups.len().max(group + 1), Vec::new);
            groups[group].push(at);
        }
        let (table, names, mut addresses) =
            (self.table(feed, place), DIALECT.names(feed, columns), vec![None; edits.len()]);
        let read = |row: &Row<'_>| -> Result<Vec<_>, Error> {
            (0..width).map(|at| Ok(Cell::from(row.get_ref(at)?).into_owned())).collect()
        };

        let is_selective = |index: &Lookup| {
            let has_null =
                |edit: &Edit| index.columns.iter().any(|part| edit.old[part.0] == walrace_event::Value::Null);
            let loose = edits.iter().filter(|edit| index.strength == Strength::Plain || has_null(edit));
            loose.count() <= MOST_LOOSE_LOOKUPS && index.columns.iter().all(|part| columns.contains(&part.0))
        };
        if let Some(index) = feed.index.as_ref().filter(|index| is_selective(index)) {
            let served = join(&index.columns, " AND ", |(at, collation)| {
                let n = columns.iter().position(|column| column == at).unwrap_or_default();
                let collation = if place == Place::Target { collation } else { BINARY };
                format!("{} IS ?{} COLLATE {}", names[n], n + 1, quote(collation))
            });
            let (ours, theirs) = (list(1..=names.len(), |n| format!("?{n}")), exactly(&names));
            // As a whole, so that the planner leaves it out of its choice of index.
            let sql = format!("SELECT {address} FROM {table} WHERE {served} AND NOT (({theirs}) IS NOT ({ours}))");
            let mut statement = self.db.prepare_cached(&sql)?;
            for (old, group) in &group_of {
                let mut rows = statement.query(params_from_iter(old))?;
                for &at in &groups[*group] {
                    let Some(row) = rows.next()? else { break };
                    addresses[at] = Some(read(row)?);
                }
            }
            return Ok(addresses);
        }

        // A bulk change goes through the table in order, so each of its parts looks first from where the last one began.
        let sql = format!("SELECT {address}{} FROM {table}", join(&names, "", |name| format!(", {name}")));
        let last = self.search_from.remove(&feed.id).filter(|_| width == 1);
        let stretches = match last {
            Some(_) => vec![format!("{sql} WHERE {address} > ?1"), format!("{sql} WHERE {address} <= ?1")],
            None => vec![sql],
        };
        let (mut wanted, mut start) = (edits.len(), None);
        for sql in stretches {
            let mut statement = self.db.prepare_cached(&sql)?;
            let mut rows = statement.query(params_from_iter(&last))?;
            while wanted > 0
                && let Some(row) = rows.next()?
            {
                let stored = (width..width + names.len()).map(|at| row.get_ref(at).map(Cell::from));
                if let Some(at) =
                    group_of.get(&stored.collect::<Result<Vec<_>, _>>()?).and_then(|group| groups[*group].pop())
                {
                    (addresses[at], wanted) = (Some(read(row)?), wanted - 1);
                    start = start.or(row.get::<_, i64>(0).ok().map(|first| first.saturating_sub(1)));
                }
            }
        }
        self.search_from.extend(start.map(|row| (feed.id, row)));
        Ok(addresses)
    }
}

/// Two values are the same, said so that an index with this collation serves.
pub(super) fn same(left: &str, right: &str, collation: &str) -> String {
    let exact = format!("{left} = {right} COLLATE {BINARY}");
    if collation == BINARY { exact } else { format!("{left} = {right} COLLATE {} AND {exact}", quote(collation)) }
}

/// A list of columns that compare byte by byte.
pub(super) fn exactly(columns: &[String]) -> String {
    list(columns, |column| format!("{column} COLLATE {BINARY}"))
}
