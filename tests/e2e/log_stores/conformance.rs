//! What every store must do, tried through `distribution`'s own interface with no service running.

use std::time::Duration;

use tempfile::TempDir;
use walrace_distribution::control::Message;
use walrace_distribution::embedded::EmbeddedSettings;
use walrace_distribution::kafka::{Kafka, TopicSettings};
use walrace_distribution::{Checkpoint, Distribution, Error, LogWriter, Reader, SnapshotWriter, State, Topic};
use walrace_event::snapshot::{self, Begin};
use walrace_event::{Body, Generation, Header, Lsn, Offset, Position, Sequence, TableId, TableName, Timestamp};
use walrace_tests::{Stack, Store, eventually, patience};

macro_rules! on_each_store {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
            async fn kafka() {
                super::$test(super::Site::new(super::Store::Kafka)).await
            }

            #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
            async fn embedded() {
                super::$test(super::Site::new(super::Store::Embedded)).await
            }
        }
    )*};
}

on_each_store!(
    topics_exist_only_between_prepare_and_delete,
    records_and_state_show_only_once_committed,
    a_fence_shuts_out_the_last_writer_and_drops_what_it_left_open,
    reading_resumes_at_any_record_whatever_its_size,
    a_place_that_the_log_never_had_is_broken_history,
    a_reset_is_stored_beside_a_running_writer,
    a_snapshot_reaches_its_request_and_resumes,
    a_listener_hears_what_is_sent_after_it_opens,
);

const START: Position = Position { generation: Generation(1), offset: Offset(0), sequence: Sequence(0) };
const TABLE: TableId = 7;

async fn topics_exist_only_between_prepare_and_delete(site: Site) {
    let (log, neighbour) = (site.open("p"), site.open("q"));
    assert!(matches!(log.extent(Topic::Log).await, Err(Error::NoTopic { .. })));
    assert!(matches!(log.read_state().await, Err(Error::NoTopic { .. })));
    Capture::fence(&log).await.commit(&["ours"]).unwrap();
    Capture::fence(&neighbour).await.commit(&["theirs"]).unwrap();
    log.prepare().await.unwrap();
    assert_eq!(names(&mut log.read_log(START), 1).await, ["ours"]);

    assert_eq!(log.delete().await.unwrap().len(), 4);
    while !matches!(log.extent(Topic::Log).await, Err(Error::NoTopic { .. })) {
        site.pause().await;
    }
    assert!(log.delete().await.unwrap().is_empty());
    assert_eq!(names(&mut neighbour.read_log(START), 1).await, ["theirs"]);
}

async fn records_and_state_show_only_once_committed(site: Site) {
    let (mut capture, log) = (Capture::fence(&site.open("p")).await, site.open("p"));
    // More than either store keeps in memory.
    let large = "x".repeat(600_000);
    capture.append(&[&large, &large]).unwrap();
    capture.writer.put_table(TABLE, Some(&"known")).unwrap();
    let mut reader = log.read_log(START);
    let first = tokio::time::timeout(patience(), reader.next()).await.unwrap().unwrap();
    assert!(first.items.is_empty() && first.at_end);
    let state = log.read_state().await.unwrap();
    assert!(state.checkpoint.is_none() && state.tables.is_empty());

    capture.commit(&["last"]).unwrap();
    assert!(names(&mut reader, 3).await == [&large, &large, "last"]);
    assert_eq!(Capture::fence(&log).await.tables, ["known"]);

    let mut capture = Capture::fence(&log).await;
    capture.writer.put_table(TABLE, None::<&()>).unwrap();
    capture.commit(&[]).unwrap();
    assert!(Capture::fence(&log).await.tables.is_empty());
}

async fn a_fence_shuts_out_the_last_writer_and_drops_what_it_left_open(site: Site) {
    let mut stale = Capture::fence(&site.open("p")).await;
    stale.commit(&["first"]).unwrap();
    stale.append(&[&"x".repeat(600_000), "dropped"]).unwrap();

    let log = site.open("p");
    let mut present = Capture::fence(&log).await;
    assert_eq!(present.checkpoint.sequence, Sequence(1));
    stale.writer.put_table(TABLE, Some(&"stale")).and_then(|()| stale.commit(&["stale"])).unwrap_err();
    present.commit(&["second"]).unwrap();
    assert_eq!(names(&mut log.read_log(START), 2).await, ["first", "second"]);
    assert!(Capture::fence(&log).await.tables.is_empty());
}

async fn reading_resumes_at_any_record_whatever_its_size(site: Site) {
    let (log, huge) = (site.open("p"), "x".repeat(2_500_000));
    let written = ["a", "b", &huge, "c", "d", "e"];
    let mut capture = Capture::fence(&log).await;
    capture.commit(&written[..5]).unwrap();
    let end = capture.commit(&written[5..]).unwrap();

    let mut position = START;
    for name in written {
        let entry = take(&mut log.read_log(position), 1).await.unwrap().remove(0);
        assert!(entry.event.body == record(name));
        position = entry.next;
    }
    assert_eq!(Some(position), end);
}

async fn a_place_that_the_log_never_had_is_broken_history(site: Site) {
    let log = site.open("p");
    let end = Capture::fence(&log).await.commit(&["only"]).unwrap().unwrap();
    let failure = async |position| take(&mut log.read_log(position), 1).await.unwrap_err();
    assert!(matches!(failure(Position { offset: Offset(end.offset.0 + 10), ..end }).await, Error::Shrunk { .. }));
    assert!(matches!(failure(Position { sequence: Sequence(5), ..START }).await, Error::Gap { .. }));
    assert!(matches!(failure(Position { generation: Generation(2), ..START }).await, Error::OtherGeneration { .. }));

    let mut capture = Capture::fence(&log).await;
    capture.writer.resume(&Checkpoint { log_end: Offset(1 << 20), ..capture.checkpoint });
    assert!(matches!(capture.commit(&["early"]), Err(Error::Shrunk { .. })));
}

async fn a_reset_is_stored_beside_a_running_writer(site: Site) {
    let (mut capture, log) = (Capture::fence(&site.open("p")).await, site.open("p"));
    capture.commit(&["before"]).unwrap();
    let generation = log.request_reset(None).await.unwrap();
    let end = capture.commit(&["after"]).unwrap().unwrap();
    log.set_bookmark("s", end.offset).await.unwrap();
    log.delete_bookmark("s").await.unwrap();

    let intent = Capture::fence(&log).await.state.pending_intent().unwrap();
    assert_eq!((intent.generation, intent.reset), (generation, true));
}

async fn a_snapshot_reaches_its_request_and_resumes(site: Site) {
    let log = site.open("p");
    let (largest, cursor) = (log.prepare().await.unwrap(), log.new_snapshot_cursor().await.unwrap());
    let rows = |data: Vec<u8>| snapshot::Body::Rows { table: TABLE, data: data.into() };
    let snapshot = |request| {
        let begin = Begin { requests: vec![request], lsn: Lsn(1), log: START, tables: Vec::new() };
        let end = snapshot::Body::TableEnd { table: TABLE, rows: 2 };
        [snapshot::Body::Begin(begin), rows(vec![request as u8]), rows(vec![b'x'; 2_500_000]), end]
    };
    for request in [cursor.request ^ 1, cursor.request] {
        let mut writer = SnapshotWriter::new(&site.open("p"), largest).unwrap();
        snapshot(request).into_iter().try_for_each(|body| writer.write(body)).and_then(|()| writer.flush()).unwrap();
    }

    let entries = take(&mut log.read_snapshot(cursor), 4).await.unwrap();
    assert!(entries.iter().map(|entry| &entry.body).eq(&snapshot(cursor.request)));
    let rest = take(&mut log.read_snapshot(entries[1].next), 2).await.unwrap();
    assert!(rest.iter().map(|entry| &entry.body).eq(&snapshot(cursor.request)[2..]));
}

async fn a_listener_hears_what_is_sent_after_it_opens(site: Site) {
    let log = site.open("p");
    log.prepare().await.unwrap();
    let (sender, mut listener) = (site.open("p").control_sender().unwrap(), log.control_listener());
    sender.post(&Message::Tracer { id: 1 });
    sender.flush().await.unwrap();
    listener.open().await.unwrap();
    (2..5).for_each(|id| sender.post(&Message::Tracer { id }));
    for wanted in 2..5 {
        let heard = tokio::time::timeout(patience(), listener.next()).await.unwrap();
        assert!(matches!(heard, Message::Tracer { id } if id == wanted), "{heard:?}");
    }
}

/// A name that no other test has.
struct Site {
    store: Store,
    name: String,
    folder: TempDir,
    began: std::time::Instant,
}

impl Site {
    fn new(store: Store) -> Self {
        let name = format!("e2e_{:010x}", fastrand::u64(..1 << 40));
        Self { store, name, folder: TempDir::new().unwrap(), began: std::time::Instant::now() }
    }

    /// Each call shares as little with the others as another process would.
    fn open(&self, publication: &str) -> Distribution {
        match self.store {
            Store::Kafka => {
                let (kafka, snapshot_retention) = (Kafka::new(&Stack::shared().kafka.brokers), Duration::from_hours(1));
                let settings =
                    TopicSettings { create: true, replication_factor: None, retention: None, snapshot_retention };
                Distribution::on_kafka(&kafka, &self.name, publication, settings).unwrap()
            }
            Store::Embedded => {
                let settings = EmbeddedSettings { path: self.folder.path().join("log.data"), max_size: 1 << 30 };
                Distribution::embedded(&self.name, publication, settings)
            }
        }
    }

    async fn pause(&self) {
        assert!(self.began.elapsed() < patience(), "timed out");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        if self.store == Store::Kafka {
            // The rig's client runs a runtime of its own.
            let name = self.name.clone();
            let delete = move || eventually("the topics go", || Stack::shared().kafka.delete_topics(&name).is_ok());
            _ = std::thread::spawn(delete).join();
        }
    }
}

/// A writer that goes on from the stored checkpoint.
struct Capture {
    writer: LogWriter,
    checkpoint: Checkpoint,
    state: State<String>,
    tables: Vec<String>,
}

impl Capture {
    async fn fence(log: &Distribution) -> Self {
        let mut writer = LogWriter::fence(log, log.prepare().await.unwrap()).unwrap();
        let state: State<String> = writer.state_at_fence().unwrap();
        let first = serde_json::json!({
            "generation": 1, "system": 1, "timeline": 1, "lsn": "0/1", "sequence": 0, "open": false, "log_end": 0, "time": 0
        });
        let checkpoint = state.checkpoint.unwrap_or(serde_json::from_value(first).unwrap());
        writer.resume(&checkpoint);
        Self { writer, checkpoint, tables: state.tables.values().cloned().collect(), state }
    }

    /// Each record is a transaction of the publisher.
    fn append(&mut self, names: &[&str]) -> Result<(), Error> {
        let header = Header::of_commit(Lsn(1), 1, Timestamp(0));
        for name in names {
            self.writer.append(header, |out| {
                record(name).encode(out);
                Ok::<_, Error>(())
            })?;
            self.writer.end_transaction()?;
        }
        Ok(())
    }

    fn commit(&mut self, names: &[&str]) -> Result<Option<Position>, Error> {
        self.append(names)?;
        self.writer.commit(&mut self.checkpoint)
    }
}

fn record(name: &str) -> Body {
    let tables = vec![TableName { id: TABLE, schema: String::new(), name: name.to_owned() }];
    Body::Truncate { tables, restart_identity: false }
}

/// At least `count` items.
async fn take<T: Send + 'static>(reader: &mut Reader<T>, count: usize) -> Result<Vec<T>, Error> {
    let mut items = Vec::new();
    while items.len() < count {
        items.extend(tokio::time::timeout(patience(), reader.next()).await.expect("records come")?.items);
    }
    Ok(items)
}

async fn names(reader: &mut Reader<walrace_distribution::Entry>, count: usize) -> Vec<String> {
    let name = |entry: walrace_distribution::Entry| match entry.event.body {
        Body::Truncate { mut tables, .. } => tables.remove(0).name,
        other => panic!("{other:?}"),
    };
    take(reader, count).await.unwrap().into_iter().map(name).collect()
}
