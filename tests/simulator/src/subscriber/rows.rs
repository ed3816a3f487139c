//! Writing steps and snapshots to the tables, or passing them on to a stream.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use walrace_event::{Code, Problem, Row, Table, Value};
use walrace_plan::{Edit, Feed, Net, OnConflict, Place, Skip, Stamp, Step, WriteMode, snapshot};
use walrace_subscriber::{Part, Savepoints, State, Subscriber, Tables, Written};

use super::Connection;
use crate::capture::has_key;
use crate::model::{Contents, Rows};

#[async_trait]
impl Subscriber for Connection {
    fn state(&mut self) -> &mut dyn State {
        self
    }

    async fn write(&mut self, part: Part) -> Result<Written, Problem> {
        self.mode = part.opening.map_or(self.mode, |opening| opening.mode);
        let (mode, mut written, view) = (self.mode, Written::default(), self.view().await?);
        for step in part.steps {
            match step {
                Step::Net(feed, net) => {
                    let rows = view.tables.entry(feed.id.table).or_default();
                    let mut writer = Writer { feed: &feed, rows, mode, stamp: part.stamp, written: &mut written };
                    if let Err(conflict) = writer.net(net) {
                        self.note_conflict();
                        return Err(conflict);
                    }
                }
                Step::Truncate(feeds, stamp, _) => {
                    for feed in feeds {
                        view.tables.entry(feed.id.table).and_modify(Rows::clear);
                        view.streams.entry(feed.id.table).and_modify(|(_, sent)| sent.push(stamp.record));
                    }
                }
                Step::Ordered { feed, stamp, .. } => {
                    view.streams.entry(feed.id.table).or_default().1.push(stamp.record)
                }
                Step::Run(..) | Step::Message { .. } => {}
            }
        }
        Ok(written)
    }

    async fn load(&mut self, feed: &Arc<Feed>, place: Place, chunks: &[Bytes], stamp: Stamp) -> Result<(), Problem> {
        let view = self.view().await?;
        if !feed.projection.has_target {
            view.streams.entry(feed.id.table).or_insert((stamp.lsn, Vec::new()));
            return Ok(());
        }
        let rows =
            if place == Place::Stage { &mut view.stages } else { &mut view.tables }.entry(feed.id.table).or_default();
        for chunk in chunks {
            rows.extend(snapshot::mapped(feed, chunk)?.iter().map(|insert| numbers(&insert.new)));
        }
        rows.sort_unstable();
        Ok(())
    }

    async fn obstacles(&mut self, _new: &[&Table]) -> Result<Vec<Problem>, Problem> {
        Ok(Vec::new())
    }

    async fn extra_writer(&mut self, _number: usize) -> Result<Option<Box<dyn Subscriber>>, Problem> {
        self.step(1).await?;
        let (subscriber, lease, base) = (self.subscriber.clone(), self.lease.clone(), Some(Contents::default()));
        let extra = Self { subscriber, lease, base, views: Vec::new(), orders_taken: 0, ..*self };
        Ok((self.subscriber.world.capabilities.has_tables && fastrand::u32(..8) > 0).then(|| Box::new(extra) as _))
    }

    fn tables(&mut self) -> Option<&mut dyn Tables> {
        self.subscriber.world.capabilities.has_tables.then_some(self)
    }

    fn savepoints(&mut self) -> Option<&mut dyn Savepoints> {
        self.subscriber.world.capabilities.has_tables.then_some(self)
    }
}

struct Writer<'a> {
    feed: &'a Feed,
    rows: &'a mut Rows,
    mode: WriteMode,
    stamp: Stamp,
    written: &'a mut Written,
}

impl Writer<'_> {
    /// Every old row goes before any new one comes.
    fn net(&mut self, net: Net) -> Result<(), Problem> {
        let mut coming = net.inserts;
        for edit in net.deletes.into_iter().chain(net.updates) {
            let found = self.find(&edit.old).map(|at| self.rows.remove(at));
            if (found.is_some() || self.overwrites(&edit, Code::Conflict)?) && !edit.new.is_empty() {
                coming.push(edit);
            }
        }
        for edit in coming {
            match self.find(&edit.new).filter(|_| has_key(self.feed.id.table)) {
                None => self.rows.push(numbers(&edit.new)),
                Some(at) if self.overwrites(&edit, Code::Collision)? => self.rows[at] = numbers(&edit.new),
                Some(_) => {}
            }
        }
        self.rows.sort_unstable();
        Ok(())
    }

    fn find(&self, row: &Row) -> Option<usize> {
        self.rows.iter().position(|ours| self.feed.identity.iter().all(|&at| row[at] == Value::Long(ours[at])))
    }

    /// False if the conflict is skipped.
    fn overwrites(&mut self, edit: &Edit, code: Code) -> Result<bool, Problem> {
        if !self.mode.overwrite && self.mode.narrow != Some(OnConflict::Skip) {
            return Err(Problem::of_table(self.feed.id.table, code, format!("{code:?} in {}", self.feed.source)));
        }
        let skip = || Skip::new(&self.feed.table, Some(edit), self.stamp, format!("{code:?}"));
        self.written.skips.extend((!self.mode.overwrite).then(skip));
        Ok(self.mode.overwrite)
    }
}

fn numbers(row: &Row) -> [i64; 2] {
    match row[..] {
        [Value::Long(key), Value::Long(value)] => [key, value],
        _ => panic!("a new row has two numbers, not {row:?}"),
    }
}
