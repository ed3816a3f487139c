//! Writing rows: one set-based statement for a step's edits, COPY for many inserts, and a pipeline for ordered changes.

use async_trait::async_trait;
use bytes::Bytes;
use foldhash::HashMap;
use futures_util::future::join_all;
use tokio_postgres::error::SqlState;
use walrace_event::{Code, Column, Op, Problem};
use walrace_plan::{Edit, Feed, Found, Place};
use walrace_postgres::quote_ident;
use walrace_sql::{Argument, Operation, Replay, Rows, Set};
use walrace_transform::Part;

use super::client::{problem, sql_state};
use super::input::{Input, Parameter, is_huge};
use super::statement::{Statement, findings};
use super::{PostgresEngine, copy, rounding, runs_users_code, scope};

const PIPELINE_DEPTH: usize = 1000;

type Prepared = (tokio_postgres::Statement, Vec<Parameter>);

#[async_trait]
impl Rows for PostgresEngine {
    async fn write_edits(
        &mut self,
        feed: &Feed,
        place: Place,
        operation: Operation,
        edits: &[Edit],
    ) -> Result<u64, Problem> {
        let count = self.send_edits(feed, place, operation, edits).await?;
        if place == Place::Target && operation != Operation::Delete && !self.unenforced(feed).is_empty() {
            self.note_duplicates(feed, Some(&edits.iter().collect::<Vec<_>>())).await?;
        }
        Ok(count)
    }

    async fn probe(&mut self, feed: &Feed, place: Place, edits: &[Edit]) -> Result<Vec<Found>, Problem> {
        if place == Place::Parked && self.unanalyzed.contains(&feed.id) {
            self.unanalyzed.retain(|table| *table != feed.id);
            self.run(&format!("ANALYZE {}", self.table(feed, place))).await?;
        }
        let mut statement = self.finding(feed, place, edits, false).await?;
        let sql = statement.probe(&self.scope(feed, place));
        Ok(findings(edits.len(), &self.select(feed, &sql, &statement.input).await?))
    }

    async fn write_sets(&mut self, sets: &[Set<'_>]) -> Result<Vec<u64>, (usize, Problem)> {
        let mut counts = Vec::new();
        while let rest @ [first, ..] = &sets[counts.len()..] {
            let at = counts.len();
            match rest.iter().take(PIPELINE_DEPTH).take_while(|set| self.needs_no_checks(set)).count() {
                0 => {
                    let count = self.write_edits(first.feed, Place::Target, first.operation, first.edits).await;
                    counts.push(count.map_err(|error| (at, error))?);
                }
                plain => counts.extend(self.write_together(&rest[..plain]).await.map_err(|it| (at + it.0, it.1))?),
            }
        }
        Ok(counts)
    }

    async fn probe_sets(&mut self, sets: &[Set<'_>]) -> Result<Vec<Vec<Found>>, (usize, Problem)> {
        match sets.iter().any(|set| is_huge(set.edits)) {
            true => self.probe_each(sets).await,
            false => self.probe_together(sets).await,
        }
    }

    async fn replay(&mut self, statements: &[Replay<'_>]) -> Result<Vec<u64>, (usize, Problem)> {
        let mut counts = Vec::with_capacity(statements.len());
        for window in statements.chunks(PIPELINE_DEPTH) {
            let first = counts.len();
            self.loosen_path().await.map_err(|error| (first, error))?;
            let mut calls = Vec::new();
            for (at, replay) in (first..).zip(window) {
                let prepared = match *replay {
                    Replay::Edit(feed, edit) => self.prepare_edit(feed, edit).await,
                    Replay::Call(_, statement, arguments) => self.prepare_call(statement, arguments).await,
                };
                calls.push((at, prepared.map_err(|error| (at, error))?));
            }
            // Each statement is sent when its future is first polled, and they are polled in order. After the first
            // failure the others only say that the transaction is aborted, so all are awaited.
            let client = &self.client;
            let sent = join_all(calls.iter().map(|(at, (statement, parameters))| async move {
                client.execute_raw(statement, parameters).await.map_err(|error| (*at, problem(error)))
            }));
            counts.extend(sent.await.into_iter().collect::<Result<Vec<_>, _>>()?);
            self.pin_path().await.map_err(|error| (first, error))?;
            let mut unchecked: HashMap<_, (&Feed, Vec<&Edit>)> = HashMap::default();
            for replay in window {
                if let Replay::Edit(feed, edit) = *replay
                    && edit.op != Op::Delete
                    && !self.unenforced(feed).is_empty()
                {
                    unchecked.entry(feed.id).or_insert((feed, Vec::new())).1.push(edit);
                }
            }
            for (feed, edits) in unchecked.into_values() {
                self.note_duplicates(feed, Some(&edits)).await.map_err(|error| (first, error))?;
            }
        }
        Ok(counts)
    }

    async fn load_text(&mut self, feed: &Feed, place: Place, chunks: &[Bytes]) -> Result<bool, Problem> {
        // Text that the same types wrote needs no second look.
        let same = |(at, column): (usize, &Column)| {
            feed.written.contains(&at) && feed.column(at).base_type == column.base_type
        };
        let needs_check = place == Place::Target && !self.unenforced(feed).is_empty();
        if needs_check
            || feed.written.is_empty()
            || !feed.table.carried().enumerate().all(same)
            || rounding::checks(feed).next().is_some()
        {
            return Ok(false);
        }
        self.copy(feed, place, chunks.iter().cloned()).await.map(|_| true)
    }
}

impl PostgresEngine {
    async fn send_edits(
        &mut self,
        feed: &Feed,
        place: Place,
        operation: Operation,
        edits: &[Edit],
    ) -> Result<u64, Problem> {
        if operation != Operation::Delete {
            self.check_fit(feed, edits).await?;
        }
        if operation == Operation::Move && !self.is_replica && feed.target.name.schema != "pg_temp" {
            // A foreign key that was added since the table was described would make these deletes cascade.
            self.read_target(&feed.target.name).await?;
        }
        let (table, scope) = (self.table(feed, place), self.scope(feed, place));
        let mut statement = match operation {
            Operation::Insert if copy::suits(feed, edits, 0) => {
                return self.copy(feed, place, copy::text(feed, edits)).await;
            }
            Operation::Insert => Statement::of_set(feed, edits),
            Operation::Move => self.finding(feed, Place::Target, edits, true).await?,
            Operation::Update | Operation::Delete => self.finding(feed, place, edits, true).await?,
        };
        let sql = match operation {
            Operation::Insert => statement.insert(&table),
            Operation::Update => statement.update(&scope, place != Place::Target),
            Operation::Delete => statement.delete(&scope),
            Operation::Move => statement.delete_and_insert(&super::scope(&feed.target), &table, place == Place::Parked),
        };
        self.execute_for(feed, &sql, &statement.input).await
    }

    pub(super) async fn prepare(&mut self, sql: &str) -> Result<tokio_postgres::Statement, Problem> {
        self.prepared.get(&self.client, sql).await
    }

    async fn prepare_edit(&mut self, feed: &Feed, edit: &Edit) -> Result<Prepared, Problem> {
        let edits = std::slice::from_ref(edit);
        if edit.op != Op::Delete {
            self.check_fit(feed, edits).await?;
        }
        let mut statement = Statement::new(feed, edits, Input::single());
        let sql = if edit.op == Op::Insert {
            statement.insert(&self.table(feed, Place::Target))
        } else {
            statement.by_key();
            if edit.op == Op::Update {
                statement.update(&scope(&feed.target), false)
            } else {
                statement.delete(&scope(&feed.target))
            }
        };
        Ok((self.prepare(&sql).await?, statement.input.into_parameters()))
    }

    /// The server gives each parameter the type that its place calls for, and reads its text as that type.
    async fn prepare_call(
        &mut self,
        statement: &walrace_transform::Statement,
        arguments: &[Argument],
    ) -> Result<Prepared, Problem> {
        let (mut sql, mut count) = (String::new(), 0);
        for part in &statement.parts {
            if let Part::Sql(text) = part {
                sql += text;
            } else {
                count += 1;
                sql += &format!("${count}");
            }
        }
        let prepared = self.prepare(&sql).await.map_err(|error| match sql_state(&error) {
            Some(&SqlState::INDETERMINATE_DATATYPE) => {
                Problem::setup(&error.cause, "give that parameter a type, as in :name::text")
            }
            _ => error,
        })?;
        Ok((prepared, arguments.iter().map(Parameter::of).collect()))
    }

    /// A statement that pairs each edit with its old row, which it `takes` if it changes that.
    async fn finding<'a>(
        &mut self,
        feed: &'a Feed,
        place: Place,
        edits: &'a [Edit],
        takes: bool,
    ) -> Result<Statement<'a>, Problem> {
        let mut statement = Statement::of_set(feed, edits);
        // Parked rows may share a key, with each other and with the target's.
        if feed.key().is_some() && place == Place::Target {
            statement.by_key();
        } else {
            statement.by_address(&self.locate(feed, place, edits, takes).await?);
        }
        Ok(statement)
    }

    async fn check_fit(&self, feed: &Feed, edits: &[Edit]) -> Result<(), Problem> {
        let mut checks = Vec::new();
        for (at, misfit) in rounding::checks(feed) {
            let mut input = Input::of_rows(edits.len());
            let value = input.add(edits.iter().map(|edit| &edit.new[at]));
            checks.push((at, format!("SELECT FROM {} WHERE {} LIMIT 1", input.relation(), misfit(&value)), input));
        }
        for (at, sql, input) in checks {
            let column = feed.column(at);
            let misfit = format!(
                "a value does not fit column {} ({}) of {}",
                quote_ident(&column.name),
                column.type_name,
                feed.target.name
            );
            let found = self.select(feed, &sql, &input).await;
            if !found.map_err(|error| error.in_table(feed.id.table, &misfit))?.is_empty() {
                return Err(Problem::of_table(
                    feed.id.table,
                    Code::Rejected,
                    format!("{misfit}: it would be rounded or cut; widen the column"),
                ));
            }
        }
        Ok(())
    }

    async fn copy(&mut self, feed: &Feed, place: Place, chunks: impl Iterator<Item = Bytes>) -> Result<u64, Problem> {
        let statement = self.prepare(&copy::sql(feed, &self.table(feed, place))).await?;
        self.with_users_path(runs_users_code(feed), copy::send(&self.client, &statement, chunks)).await
    }
}
