//! A mapping's statements, and the pipeline that they share with ordered changes.

use std::sync::Arc;

use walrace_event::{Code, Op, Problem, Value};
use walrace_plan::{Edit, Feed, Stamp};
use walrace_transform::{Handler, Part, Statement};

use super::{Writer, doing};
use crate::engine::{Argument, Engine, Operation, Replay};

#[derive(Default)]
pub(super) struct Pipeline(Vec<Queued>);

pub(super) enum Queued {
    Edit(Arc<Feed>, Edit),
    /// The feed's statement with this number, for this operation or with none for a truncate.
    Call {
        feed: Arc<Feed>,
        op: Option<Op>,
        number: usize,
        arguments: Vec<Argument>,
    },
}

impl Writer {
    pub(super) async fn call(
        &mut self,
        db: &mut dyn Engine,
        pipeline: &mut Pipeline,
        feed: &Arc<Feed>,
        edit: Edit,
        stamp: Stamp,
    ) -> Result<(), Problem> {
        if self.mode.narrow.is_none() {
            return pipeline.push_calls(feed, Some(&edit), stamp);
        }
        pipeline.flush(db).await?;
        pipeline.push_calls(feed, Some(&edit), stamp)?;
        db.savepoint().await?;
        let failure = match std::mem::take(pipeline).flush(db).await {
            Err(error) if error.is_transient() => return Err(error),
            called => called.err(),
        };
        db.end_savepoint(failure.is_none()).await?;
        failure.map_or(Ok(()), |error| self.skip_or_stop(feed, &[edit], error))
    }
}

impl Pipeline {
    pub(super) fn push(&mut self, queued: Queued) {
        self.0.push(queued);
    }

    /// The statements for an edit, or with none for a truncate.
    pub(super) fn push_calls(&mut self, feed: &Arc<Feed>, edit: Option<&Edit>, stamp: Stamp) -> Result<(), Problem> {
        let op = edit.map(|edit| edit.op);
        for (number, statement) in statements(feed, op).iter().enumerate() {
            let arguments =
                statement.parts.iter().filter_map(|part| argument(feed, statement, part, edit, stamp).transpose());
            self.0.push(Queued::Call {
                feed: feed.clone(),
                op,
                number,
                arguments: arguments.collect::<Result<_, _>>()?,
            });
        }
        Ok(())
    }

    pub(super) async fn flush(&mut self, db: &mut dyn Engine) -> Result<(), Problem> {
        if self.0.is_empty() {
            return Ok(());
        }
        let replays = self.0.iter().map(|queued| match queued {
            Queued::Edit(feed, edit) => Replay::Edit(feed, edit),
            Queued::Call { feed, op, number, arguments } => {
                Replay::Call(feed, &statements(feed, *op)[*number], arguments)
            }
        });
        let replays: Vec<_> = replays.collect();
        let counts = db.replay(&replays).await.map_err(|(at, error)| match replays[at] {
            Replay::Edit(feed, edit) => error.in_table(feed.id.table, doing(feed, Operation::of(edit.op))),
            Replay::Call(feed, statement, _) => error
                .in_table(feed.id.table, format!("the statement at {} failed for {}", statement.origin, feed.source)),
        })?;
        // A trigger that swallows a change also gives no count. Narrowing looks first, and so tells the two apart.
        for (replay, count) in replays.iter().zip(counts) {
            if let Replay::Edit(feed, edit) = replay
                && count == 0
                && edit.op != Op::Insert
                && !feed.expects_missing_rows()
            {
                return Err(super::missing_row(feed, edit));
            }
        }
        self.0.clear();
        Ok(())
    }
}

fn statements(feed: &Feed, op: Option<Op>) -> &[Statement] {
    match (op, feed.truncation()) {
        (Some(op), _) => feed.statements(op).unwrap_or_default(),
        (None, Handler::Statements(statements)) => statements,
        (None, _) => &[],
    }
}

fn argument(
    feed: &Feed,
    statement: &Statement,
    part: &Part,
    edit: Option<&Edit>,
    stamp: Stamp,
) -> Result<Option<Argument>, Problem> {
    let column = |at: usize, value: Option<&Value>| match value {
        Some(value) if value.is_known() => Ok(Argument::Column(at, value.clone())),
        _ => {
            let name = feed.table.carried().nth(at).map_or("", |column| &column.name);
            let problem = format!(
                "the statement at {} needs {name}, which this change of {} does not carry",
                statement.origin, feed.source
            );
            Err(Problem::of_table(feed.id.table, Code::Rejected, problem))
        }
    };
    Ok(Some(match *part {
        Part::Sql(_) => return Ok(None),
        Part::New(at) => column(at, edit.and_then(|edit| edit.new.get(at).or(edit.old.get(at))))?,
        Part::Old(at) => column(at, edit.and_then(|edit| edit.old.get(at)))?,
        Part::Op => Argument::Text(edit.map_or("truncate", |edit| edit.op.name()).to_owned()),
        Part::Lsn => Argument::Text(stamp.lsn.to_string()),
        Part::CommitTime => Argument::Time(stamp.commit_time),
        Part::Changed => {
            let changed = |edit: &Edit, at: usize| {
                edit.new.get(at).is_some_and(|new| new.is_known() && edit.old.get(at) != Some(new))
            };
            let names = feed.table.carried().enumerate().filter(|(at, _)| edit.is_some_and(|edit| changed(edit, *at)));
            Argument::Names(names.map(|(_, column)| column.name.clone()).collect())
        }
    }))
}
