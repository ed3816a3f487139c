//! Writing rows: one set-based statement for a step's edits, COPY for many inserts, and a pipeline for ordered changes.

use std::pin::pin;

use async_trait::async_trait;
use bytes::Bytes;
use foldhash::HashMap;
use futures_util::SinkExt;
use futures_util::future::join_all;
use tokio_postgres::error::SqlState;
use walrace_event::{Code, Column, Op, Problem, Value, copy};
use walrace_plan::{Edit, Feed, Found, Place};
use walrace_postgres::quote_ident;
use walrace_sql::{Argument, Operation, Replay, Rows};
use walrace_transform::Part;

use super::client::{problem, sql_state};
use super::input::{Input, Parameter};
use super::statement::{self, Address, Statement};
use super::{DIALECT, PostgresEngine, column_list, rounding, scope};

/// COPY takes two more round trips than an INSERT, and is faster for each row.
const COPY_FROM_ROWS: usize = 100;
const COPY_CHUNK_BYTES: usize = 128 << 10;
const PIPELINE_DEPTH: usize = 1000;
/// Each set of unchanged columns makes another statement, so there is no natural limit.
const MOST_PREPARED: usize = 1000;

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
        let mut statement = self.finding(feed, place, edits).await?;
        let sql = statement.probe(&self.scope(feed, place));
        let mut found = vec![Found::Still; edits.len()];
        for row in self.select(feed, &sql, &statement.input).await? {
            found[ordinal(&row)] = if row.get(1) { Found::Missing } else { Found::Moving };
        }
        Ok(found)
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
        let table = self.table(feed, place);
        self.with_users_path(self.runs_users_code(feed), self.copy(feed, &table, chunks.iter().cloned()))
            .await
            .map(|_| true)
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
            Operation::Insert if edits.len() >= COPY_FROM_ROWS && !feed.written.is_empty() => {
                let chunks = copy_text(feed, edits);
                return self.with_users_path(self.runs_users_code(feed), self.copy(feed, &table, chunks)).await;
            }
            Operation::Insert => Statement::new(feed, edits, Input::of_rows(edits.len())),
            Operation::Move => self.finding(feed, Place::Target, edits).await?,
            Operation::Update | Operation::Delete => self.finding(feed, place, edits).await?,
        };
        let sql = match operation {
            Operation::Insert => statement.insert(&table),
            Operation::Update => statement.update(&scope, place != Place::Target),
            Operation::Delete => statement.delete(&scope),
            Operation::Move => statement.delete_and_insert(&super::scope(&feed.target), &table, place == Place::Parked),
        };
        self.with_users_path(self.runs_users_code(feed), self.client.execute_typed(&sql, &statement.input.typed()))
            .await
    }

    pub(super) async fn prepare(&mut self, sql: &str) -> Result<tokio_postgres::Statement, Problem> {
        if let Some(statement) = self.prepared.get(sql) {
            return Ok(statement.clone());
        }
        if self.prepared.len() >= MOST_PREPARED {
            self.prepared.clear();
        }
        let statement = self.client.prepare(sql).await.map_err(problem)?;
        self.prepared.insert(sql.to_owned(), statement.clone());
        Ok(statement)
    }

    /// Reading a value as a domain runs that domain's checks.
    pub(super) async fn select(
        &self,
        feed: &Feed,
        sql: &str,
        input: &Input,
    ) -> Result<Vec<tokio_postgres::Row>, Problem> {
        self.with_users_path(self.runs_users_code(feed), self.client.query_typed(sql, &input.typed())).await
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
            statement = statement.by_key();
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

    /// A statement that pairs each edit with its old row.
    async fn finding<'a>(&self, feed: &'a Feed, place: Place, edits: &'a [Edit]) -> Result<Statement<'a>, Problem> {
        let statement = Statement::new(feed, edits, Input::of_rows(edits.len()));
        // Parked rows may share a key, with each other and with the target's.
        if feed.key().is_some() && place == Place::Target {
            return Ok(statement.by_key());
        }
        Ok(statement.by_address(&self.locate(feed, place, edits).await?))
    }

    /// The table is a multiset: edits with equal old rows each get a row of their own.
    async fn locate(&self, feed: &Feed, place: Place, edits: &[Edit]) -> Result<Vec<Address>, Problem> {
        let mut group_of: HashMap<Vec<&Value>, usize> = HashMap::default();
        let mut groups: Vec<Vec<usize>> = Vec::new();
        for (at, edit) in edits.iter().enumerate() {
            let group = *group_of
                .entry(feed.identity.iter().map(|&column| &edit.old[column]).collect())
                .or_insert(groups.len());
            groups.resize_with(groups.len().max(group + 1), Vec::new);
            groups[group].push(at);
        }
        let olds: Vec<_> = groups.iter().map(|group| &edits[group[0]]).collect();
        let wanted: Vec<_> = groups.iter().map(|group| Value::Long(group.len() as i64)).collect();
        let (sql, input) = statement::locate(feed, &self.scope(feed, place), &olds, &wanted);
        let mut addresses = vec![[Value::Null, Value::Null]; edits.len()];
        for row in self.select(feed, &sql, &input).await? {
            if let Some(at) = groups[ordinal(&row)].pop() {
                addresses[at] = [1, 2].map(|part| Value::Text(row.get::<_, String>(part).into()));
            }
        }
        Ok(addresses)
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

    async fn copy(&self, feed: &Feed, table: &str, chunks: impl Iterator<Item = Bytes>) -> Result<u64, Problem> {
        let sql = format!("COPY {table}{} FROM STDIN", column_list(&DIALECT.names(feed, &feed.written)));
        let mut sink = pin!(self.client.copy_in(&sql).await.map_err(problem)?);
        for chunk in chunks {
            sink.send(chunk).await.map_err(problem)?;
        }
        sink.finish().await.map_err(problem)
    }
}

fn ordinal(row: &tokio_postgres::Row) -> usize {
    usize::try_from(row.get::<_, i64>(0) - 1).expect("ordinality counts from 1")
}

fn copy_text(feed: &Feed, edits: &[Edit]) -> impl Iterator<Item = Bytes> {
    let mut edits = edits.iter();
    let mut text = Vec::new();
    std::iter::from_fn(move || {
        let mut chunk = Vec::with_capacity(if edits.len() > 0 { COPY_CHUNK_BYTES + (8 << 10) } else { 0 });
        while chunk.len() < COPY_CHUNK_BYTES {
            let Some(edit) = edits.next() else { break };
            for &at in &feed.written {
                match &edit.new[at] {
                    Value::Text(value) => copy::escape(value.as_bytes(), &mut chunk),
                    value @ Value::Long(_) => _ = value.write_text(&mut chunk),
                    value if value.write_text(&mut text) => copy::escape(&text, &mut chunk),
                    _ => chunk.extend_from_slice(b"\\N"),
                }
                text.clear();
                chunk.push(b'\t');
            }
            chunk.pop();
            chunk.push(b'\n');
        }
        (!chunk.is_empty()).then(|| chunk.into())
    })
}
