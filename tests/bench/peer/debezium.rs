//! Debezium on Kafka Connect, writing JSON to one topic for each table.

use std::time::{Duration, Instant};

use walrace_tests::{Database, Debezium, Process, Rig, Session, Signal, TopicEnds, eventually};

use super::Peer;
use crate::workload::Workload;

/// Larger batches and queues, compression, and no schema in each record. It copies nothing, since only streaming is timed.
const TUNED: &str = "
    snapshot.mode=no_data
    max.batch.size=8192
    max.queue.size=32768
    poll.interval.ms=50
    producer.override.compression.type=lz4
    producer.override.batch.size=1000000
    producer.override.linger.ms=50
    key.converter=org.apache.kafka.connect.json.JsonConverter
    key.converter.schemas.enable=false
    value.converter=org.apache.kafka.connect.json.JsonConverter
    value.converter.schemas.enable=false";

pub(super) fn join<'a>(rig: &'a Rig, _: &[Database], _: &Workload) -> Box<dyn Peer + 'a> {
    let connector = Debezium::configure(rig, "debezium", TUNED);
    let tables = rig.publisher.sql("SELECT schemaname || '.' || tablename FROM pg_publication_tables");
    let topics: Vec<_> = tables.lines().map(|table| format!("{}.{table}", connector.name)).collect();
    topics.iter().for_each(|topic| rig.kafka.create_topic(topic, 1, &[]));
    let (ends, session) = (rig.kafka.watch_ends(topics), rig.publisher.session());
    Box::new(Connector { rig, connector, ends, session, worker: None })
}

struct Connector<'a> {
    rig: &'a Rig,
    connector: Debezium,
    ends: TopicEnds,
    session: Session,
    worker: Option<Process>,
}

impl Peer for Connector<'_> {
    fn changes(&self) -> Option<u64> {
        Some(self.ends.sum())
    }

    /// Java takes seconds to start, so the clock starts only once the connector holds its slot.
    fn start(&mut self) -> Instant {
        self.worker = Some(self.connector.start());
        let streaming = format!(
            "SELECT extract(epoch FROM clock_timestamp() - query_start) FROM pg_replication_slots
             JOIN pg_stat_activity ON pid = active_pid WHERE slot_name = '{}' AND query ILIKE 'START_REPLICATION%'",
            self.connector.name
        );
        let mut age = None;
        eventually("Debezium streams", || {
            self.assert_running();
            age = self.session.value(&streaming);
            age.is_some()
        });
        Instant::now() - Duration::from_secs_f64(age.expect("it streams").parse().unwrap())
    }

    fn processes(&self) -> Vec<(&'static str, &Process)> {
        self.worker.iter().map(|worker| ("Connect", worker)).collect()
    }

    fn stop(&mut self) {
        self.worker.take().expect("it was started").end(Signal::Term);
        super::await_free_slots(self.rig, &self.connector.name);
    }
}
