//! A publisher under a random workload, and a capture that logs it, answers requests and sometimes crashes.

use std::sync::Arc;
use std::time::Duration;

use walrace_distribution::Entry;
use walrace_distribution::control::{Message, SnapshotRequest};
use walrace_event::snapshot::{self, Begin, SnapshotTable};
use walrace_event::{
    Body, Cell, ChangeEncoder, Column, Encoding, Event, Generation, Header, Identity, Lsn, Offset, Op, Position,
    Sequence, Table, TableId, Timestamp,
};

use crate::model::Publisher;
use crate::world::{World, pause};

const GENERATION: Generation = Generation(1);
const MOST_TABLES: usize = 3;

pub(crate) struct Capture {
    world: Arc<World>,
    publisher: Publisher,
    /// Of the last commit.
    lsn: Lsn,
    /// Each new key and value is one more than the last.
    counter: i64,
}

/// What a record holds, before it has a place in the log.
enum Record {
    Change(TableId, Op, Option<[i64; 2]>, Option<[i64; 2]>),
    Other(Body),
}

/// Tables with odd ids have a key. The others hide a change that is applied twice from all but the model.
pub(crate) fn has_key(id: TableId) -> bool {
    id % 2 == 1
}

fn definition(id: TableId) -> Arc<Table> {
    let column = |(number, name): (i32, &str)| Column {
        number,
        name: name.to_owned(),
        encoding: Encoding::Long,
        key: number == 1 || !has_key(id),
        not_null: true,
        ..Column::default()
    };
    let identity = if has_key(id) { Identity::Key } else { Identity::Full };
    let columns = [(1, "k"), (2, "v")].map(column).into();
    Arc::new(Table { id, schema: "s".to_owned(), name: id.to_string(), identity, columns, ..Table::default() })
}

fn position(record: usize) -> Position {
    Position { generation: GENERATION, offset: Offset(record as i64), sequence: Sequence(record as i64) }
}

impl Capture {
    /// Begins the log, with some tables that have rows already.
    pub(crate) async fn start(world: Arc<World>) -> Self {
        let mut capture = Self { world, publisher: Publisher::default(), lsn: Lsn(0), counter: 0 };
        (0..fastrand::usize(1..MOST_TABLES)).for_each(|_| _ = capture.create_table());
        capture.commit(vec![Record::Other(Body::Heartbeat)]).await;
        capture
    }

    pub(crate) fn any_table(&self) -> TableId {
        fastrand::u32(1..=self.publisher.tables.len() as u32)
    }

    /// One thing that an application does.
    pub(crate) async fn work(&mut self) {
        let id = self.any_table();
        match fastrand::u32(..24) {
            0 | 1 if self.publisher.tables.len() < MOST_TABLES => {
                let table = self.create_table();
                self.commit(vec![Record::Other(Body::Definition(table))]).await;
            }
            // As when a partition is attached: the rows change, and the stream says nothing.
            2 => {
                _ = self.change(id);
                self.publisher.unnoticed.insert(id);
                self.world.state().model.may_stop = true;
            }
            roll => {
                let changes = if roll < 7 { fastrand::usize(5..20) } else { fastrand::usize(1..4) };
                let records = (0..changes).map(|_| self.change(self.any_table())).collect();
                self.commit(records).await;
            }
        }
    }

    /// Answers the requests that have come.
    pub(crate) async fn serve(&mut self) {
        while let Some(request) = self.next_request() {
            while let Some(id) = self.publisher.unnoticed.pop_first() {
                let (table, reason) = (Box::new(definition(id).table_name()), "it changed unseen".to_owned());
                self.commit(vec![Record::Other(Body::Doubt { table, reason })]).await;
            }
            match request {
                Message::Tracer { id } => {
                    self.commit(vec![Record::Other(Body::Tracer { id, captured: Timestamp(0) })]).await
                }
                Message::Snapshot(request) => self.snapshot(request).await,
                _ => {}
            }
        }
    }

    fn next_request(&self) -> Option<Message> {
        self.world.state().requests.pop_front()
    }

    /// The workload goes on between the noted position and the snapshot, and while that is copied.
    async fn snapshot(&mut self, request: SnapshotRequest) {
        let log = position(self.world.state().log.len());
        let is_busy = self.world.state().fault_rate > 0;
        if is_busy && fastrand::bool() {
            let change = self.change(self.any_table());
            self.commit(vec![change]).await;
        }
        let mut tables = self.publisher.tables.clone();
        tables.retain(|id, _| request.tables.as_ref().is_none_or(|wanted| wanted.contains(id)));
        let described = tables.keys().map(|id| SnapshotTable { definition: definition(*id), estimated_rows: 0 });
        let begin = Begin { requests: vec![request.id], lsn: Lsn(self.lsn.0 + 1), log, tables: described.collect() };
        let mut records = vec![snapshot::Body::Begin(begin)];
        for (&table, rows) in &tables {
            for chunk in rows.chunks(2) {
                let data: String = chunk.iter().map(|[key, value]| format!("{key}\t{value}\n")).collect();
                records.push(snapshot::Body::Rows { table, data: data.into() });
            }
            records.push(match self.world.strikes(3) {
                true => snapshot::Body::TableFailed { table, reason: "it was altered".to_owned(), retry: true },
                false => snapshot::Body::TableEnd { table, rows: rows.len() as u64 },
            });
        }
        if self.world.strikes(5) {
            records.truncate(fastrand::usize(..records.len()));
            records.push(snapshot::Body::Interrupted { reason: "capture restarted".to_owned() });
        }
        let id = walrace_distribution::new_id();
        for record in records {
            self.world.state().snapshots.push((request.id, id, record));
            self.world.changed.notify_waiters();
            pause(4).await;
            if is_busy && fastrand::u32(..4) == 0 {
                let change = self.change(self.any_table());
                self.commit(vec![change]).await;
            }
        }
    }

    fn create_table(&mut self) -> Arc<Table> {
        let (id, rows) =
            (self.publisher.tables.len() as u32 + 1, (0..fastrand::usize(..5)).map(|_| self.new_row()).collect());
        self.publisher.tables.insert(id, rows);
        definition(id)
    }

    fn new_row(&mut self) -> [i64; 2] {
        self.counter += 1;
        [self.counter; 2]
    }

    fn change(&mut self, id: TableId) -> Record {
        let (fresh, rows) = (self.new_row(), self.publisher.tables.entry(id).or_default());
        let roll = if rows.is_empty() { 0 } else { fastrand::u32(..30) };
        let old = (roll >= 10).then(|| rows.remove(fastrand::usize(..rows.len())));
        let (op, new) = match (roll, old) {
            (0..8, _) => (Op::Insert, Some(fresh)),
            // The same row twice, or where a key forbids that, the key of a row that may have been deleted.
            (8..10, _) if !has_key(id) => (Op::Insert, Some(rows[0])),
            (8..10, _) => {
                (Op::Insert, (1..).find(|key| rows.iter().all(|row| row[0] != *key)).map(|key| [key, fresh[1]]))
            }
            (10..19, Some([key, _])) => (Op::Update, Some([key, fresh[1]])),
            (19..22, _) => (Op::Update, Some(fresh)),
            (22..29, _) => (Op::Delete, None),
            _ => {
                rows.clear();
                return Record::Other(Body::Truncate {
                    tables: vec![definition(id).table_name()],
                    restart_identity: false,
                });
            }
        };
        rows.extend(new);
        rows.sort_unstable();
        Record::Change(id, op, old, new)
    }

    /// Logs a transaction. A crash may cut it short, and it is then abandoned and sent again.
    async fn commit(&mut self, records: Vec<Record>) {
        self.lsn.0 += 10;
        if records.len() > 1 && self.world.strikes(6) {
            records[..fastrand::usize(1..records.len())].iter().for_each(|record| _ = self.append(record, false));
            // Now and then for longer than apply keeps a transaction open.
            tokio::time::sleep(Duration::from_millis(if fastrand::u32(..12) == 0 { 31_000 } else { 20 })).await;
            self.append(&Record::Other(Body::Abandon), true);
        }
        for (at, record) in records.iter().enumerate() {
            let sequence = self.append(record, at + 1 == records.len());
            self.note_in_model(record, sequence);
            if at + 1 < records.len() && fastrand::u32(..4) == 0 {
                pause(6).await;
            }
        }
    }

    fn note_in_model(&self, record: &Record, sequence: Sequence) {
        let mut state = self.world.state();
        match record {
            Record::Change(id, ..) => state.model.changes.entry(*id).or_default().push((self.lsn, sequence)),
            Record::Other(Body::Truncate { tables, .. }) => {
                state.model.changes.entry(tables[0].id).or_default().push((self.lsn, sequence))
            }
            Record::Other(Body::Tracer { id, .. }) => _ = state.model.tracers.entry(*id).or_insert(sequence),
            Record::Other(_) => {}
        }
    }

    fn append(&self, record: &Record, last: bool) -> Sequence {
        let mut state = self.world.state();
        let (sequence, next) = (position(state.log.len()).sequence, position(state.log.len() + 1));
        let header = Header { last, generation: GENERATION, sequence, ..Header::of_commit(self.lsn, 1, Timestamp(1)) };
        let event = match record {
            Record::Other(body) => Event { header, body: body.clone() },
            Record::Change(id, op, old, new) => encode(header, *id, *op, [*old, *new]),
        };
        if last {
            // After an abandoned transaction the publisher is as it was before.
            let before = state.model.history.last_key_value().filter(|_| event.body == Body::Abandon);
            let publisher = before.map_or(&self.publisher, |(_, before)| before).clone();
            state.model.history.insert(next.sequence, publisher);
        }
        state.log.push(Entry { event, next, size: 100 });
        self.world.changed.notify_waiters();
        sequence
    }
}

fn encode(header: Header, id: TableId, op: Op, rows: [Option<[i64; 2]>; 2]) -> Event {
    let [old, new] = rows.map(|row| row.map(|row| row.map(|value| value.to_string())));
    let mut bytes = Vec::new();
    header.encode(&mut bytes);
    let encoder = ChangeEncoder::new(&definition(id));
    encoder.encode(&mut bytes, op, old.as_ref().map(cells), new.as_ref().map(cells)).expect("the values are numbers");
    Event::decode(&bytes.into()).expect("it was just encoded")
}

fn cells(row: &[String; 2]) -> impl Iterator<Item = Cell<'_>> {
    row.iter().map(|text| Cell::Text(text.as_bytes()))
}
