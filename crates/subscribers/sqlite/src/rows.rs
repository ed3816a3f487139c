//! Writing rows, one prepared statement for each.

use async_trait::async_trait;
use rusqlite::{CachedStatement, params_from_iter};
use walrace_event::{Code, Problem, Value};
use walrace_plan::{Edit, Feed, Found, Place};
use walrace_sql::{Argument, MOVED, Operation, Replay, Rows, join, list};
use walrace_transform::{Part, Statement};

use super::cell::{Affinity, Cell, Cells};
use super::error::Error;
use super::find::Finder;
use super::syntax::quote;
use super::{DIALECT, SqliteEngine, blocking};

#[async_trait]
impl Rows for SqliteEngine {
    async fn write_edits(
        &mut self,
        feed: &Feed,
        place: Place,
        operation: Operation,
        edits: &[Edit],
    ) -> Result<u64, Problem> {
        blocking(|| {
            if place != Place::Scratch {
                return self.write_rows(feed, place, operation, edits);
            }
            // There is no transaction, and each row would be one. This one locks only the temporary database.
            self.db.execute_batch("SAVEPOINT scratch")?;
            let written = self.write_rows(feed, place, operation, edits);
            let released = self.db.execute_batch("RELEASE scratch");
            written.and_then(|count| Ok(released.map(|()| count)?))
        })
    }

    async fn probe(&mut self, feed: &Feed, place: Place, edits: &[Edit]) -> Result<Vec<Found>, Problem> {
        blocking(|| {
            let (finder, cells, table) = (self.find(feed, place, edits)?, Cells::of(feed), self.table(feed, place));
            let guarded = join(DIALECT.names(feed, &feed.guarded), "", |name| format!("{name}, "));
            let mut statement =
                self.db.prepare_cached(&format!("SELECT {guarded}1 FROM {table} WHERE {}", finder.condition))?;
            let look = |(edit, parameters): (&Edit, &Option<Vec<Cell<'_>>>)| {
                let Some(parameters) = parameters else { return Ok(Found::Missing) };
                let mut rows = statement.query(params_from_iter(parameters))?;
                let Some(row) = rows.next()? else { return Ok(Found::Missing) };
                for (n, &at) in feed.guarded.iter().enumerate() {
                    if edit.new.get(at).is_some_and(Value::is_known)
                        && cells.get(&edit.new, at)? != row.get_ref(n)?.into()
                    {
                        return Ok(Found::Moving);
                    }
                }
                Ok(Found::Still)
            };
            edits.iter().zip(&finder.parameters).map(look).collect()
        })
    }

    async fn replay(&mut self, statements: &[Replay<'_>]) -> Result<Vec<u64>, (usize, Problem)> {
        let mut run = |replay: &Replay<'_>| match *replay {
            Replay::Edit(feed, edit) => {
                self.write_rows(feed, Place::Target, Operation::of(edit.op), std::slice::from_ref(edit))
            }
            Replay::Call(feed, statement, arguments) => self.call(feed, statement, arguments),
        };
        tokio::task::block_in_place(|| {
            statements.iter().enumerate().map(|(at, replay)| run(replay).map_err(|error| (at, error.into()))).collect()
        })
    }
}

impl SqliteEngine {
    fn write_rows(&mut self, feed: &Feed, place: Place, operation: Operation, edits: &[Edit]) -> Result<u64, Error> {
        let (table, or_abort) = (self.table(feed, place), self.access(feed, place)?.or_abort);
        match operation {
            Operation::Insert => self.insert(feed, &format!("INSERT{or_abort} INTO {table}"), edits),
            Operation::Delete => {
                let finder = self.find(feed, place, edits)?;
                self.delete(&table, &finder)
            }
            Operation::Update => {
                let finder = self.find(feed, place, edits)?;
                self.with_new_values(feed, edits, &finder, |changed| {
                    let assignments = match changed {
                        // Triggers fire, and the row counts.
                        [] => join(DIALECT.stored_columns(feed).first(), "", |name| format!("{name} = {name}")),
                        _ => list(changed, |(name, value)| format!("{name} = {value}")),
                    };
                    format!("UPDATE{or_abort} {table} SET {assignments} WHERE {}", finder.condition)
                })
            }
            Operation::Move => self.move_rows(feed, place, edits),
        }
    }

    fn insert(&self, feed: &Feed, into: &str, edits: &[Edit]) -> Result<u64, Error> {
        let columns = DIALECT.names(feed, &feed.written);
        let sql = match columns.len() {
            0 => format!("{into} DEFAULT VALUES"),
            count => format!("{into} ({}) VALUES ({})", columns.join(", "), vec!["?"; count].join(", ")),
        };
        let (mut statement, cells, mut count) = (self.db.prepare_cached(&sql)?, Cells::of(feed), 0);
        for edit in edits {
            for (n, &at) in feed.written.iter().enumerate() {
                statement.raw_bind_parameter(n + 1, cells.get(&edit.new, at)?)?;
            }
            count += statement.raw_execute()? as u64;
        }
        Ok(count)
    }

    fn delete(&self, table: &str, finder: &Finder<'_>) -> Result<u64, Error> {
        let mut statement = self.db.prepare_cached(&format!("DELETE FROM {table} WHERE {}", finder.condition))?;
        finder.parameters.iter().flatten().map(|row| Ok(statement.execute(params_from_iter(row))? as u64)).sum()
    }

    /// Each new row is built on the old one, which has the unchanged values and the subscriber's own columns.
    fn move_rows(&mut self, feed: &Feed, into: Place, edits: &[Edit]) -> Result<u64, Error> {
        let (finder, stored) = (self.find(feed, Place::Target, edits)?, DIALECT.stored_columns(feed));
        let target = self.table(feed, Place::Target);
        let (side, mark) = match into {
            Place::Parked => (format!("{} ({}, {})", self.table(feed, into), stored.join(", "), quote(MOVED)), ", 1"),
            _ => (self.open_transit(stored.len())?, ""),
        };
        let count = self.with_new_values(feed, edits, &finder, |changed| {
            let value = |name: &String| changed.iter().find(|new| new.0 == *name).map_or(name, |new| &new.1).clone();
            format!("INSERT INTO {side} SELECT {}{mark} FROM {target} WHERE {}", list(&stored, value), finder.condition)
        })?;
        self.delete(&target, &finder)?;
        if into != Place::Parked {
            self.land_transit(feed, &side)?;
        }
        Ok(count)
    }

    /// An empty table for rows between their delete and their insert. Their unchanged values may not fit in memory.
    fn open_transit(&self, width: usize) -> Result<String, Error> {
        let table = format!("temp.walrace_transit_{width}");
        self.run(&format!("CREATE TABLE IF NOT EXISTS {table} ({})", list(0..width, |n| format!("v{n}"))))?;
        Ok(table)
    }

    fn land_transit(&mut self, feed: &Feed, transit: &str) -> Result<(), Error> {
        let (target, or_abort) = (self.table(feed, Place::Target), self.access(feed, Place::Target)?.or_abort);
        let columns = DIALECT.stored_columns(feed).join(", ");
        self.run(&format!("INSERT{or_abort} INTO {target} ({columns}) SELECT * FROM {transit} ORDER BY rowid"))?;
        self.run(&format!("DELETE FROM {transit}")).map(drop)
    }

    /// Runs a statement on each edit's row. `sql_of` is given the name and parameter of each column that may change.
    fn with_new_values(
        &self,
        feed: &Feed,
        edits: &[Edit],
        finder: &Finder<'_>,
        sql_of: impl Fn(&[(String, String)]) -> String,
    ) -> Result<u64, Error> {
        let (cells, mut count, mut changed) = (Cells::of(feed), 0, Vec::new());
        let mut last: Option<(Vec<usize>, CachedStatement<'_>)> = None;
        for (edit, found) in edits.iter().zip(&finder.parameters) {
            let Some(found) = found else { continue };
            // Setting a column to the value that it has would still rewrite its indexes.
            let stays =
                |at: usize| !edit.new[at].is_known() || edit.new[at] == edit.old[at] && finder.matched.contains(&at);
            changed.clear();
            changed.extend(feed.written.iter().copied().filter(|&at| !stays(at)));
            let (_, statement) = match &mut last {
                Some(last) if last.0 == changed => last,
                last => {
                    let parameters = (finder.width + 1..).map(|n| format!("?{n}"));
                    let sql = sql_of(&DIALECT.names(feed, &changed).into_iter().zip(parameters).collect::<Vec<_>>());
                    last.insert((changed.clone(), self.db.prepare_cached(&sql)?))
                }
            };
            for (n, cell) in (1..).zip(found) {
                statement.raw_bind_parameter::<usize, _>(n, cell)?;
            }
            for (n, &at) in (finder.width + 1..).zip(&changed) {
                statement.raw_bind_parameter(n, cells.get(&edit.new, at)?)?;
            }
            count += statement.raw_execute()? as u64;
        }
        Ok(count)
    }

    fn call(&self, feed: &Feed, statement: &Statement, arguments: &[Argument]) -> Result<u64, Error> {
        let sql: String =
            statement.parts.iter().map(|part| if let Part::Sql(text) = part { text } else { " ? " }).collect();
        let cells = arguments.iter().map(|argument| match argument {
            Argument::Column(at, value) => match feed.table.carried().nth(*at) {
                Some(column) => Cell::new(value, column, Affinity::of_parameter(feed, column)),
                None => Err(Problem::new(Code::Rejected, "a parameter names no column")),
            },
            Argument::Text(text) => Ok(Cell::text(text.clone())),
            Argument::Time(time) => Ok(Cell::text(DIALECT.time_text(*time))),
            Argument::Names(names) => Ok(Cell::text(serde_json::Value::from(names.clone()).to_string())),
        });
        let cells = cells.collect::<Result<Vec<_>, _>>()?;
        self.restricted(|db| {
            let mut statement = db.prepare_cached(&sql)?;
            let mut rows = statement.query(params_from_iter(cells))?;
            while rows.next()?.is_some() {}
            Ok(db.changes())
        })
    }
}
