//! The steps of docs/replacing-debezium.md, under load, with flat records.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use walrace_tests::{Debezium, Process, Rig, Signal, binary, code_blocks, eventually};

use crate::bank;

const GUIDE: &str = "replacing-debezium.md";

#[test]
fn the_guide_loses_no_change() {
    let rig = Rig::with_kafka(&format!("{} ALTER TABLE ledger ADD id serial PRIMARY KEY", bank::TABLES));
    rig.publish();
    let settings = format!(
        "key.converter=org.apache.kafka.connect.json.JsonConverter
         key.converter.schemas.enable=false
         value.converter=org.apache.kafka.connect.json.JsonConverter
         value.converter.schemas.enable=false
         topic.creation.default.partitions=3
         transforms=unwrap
         transforms.unwrap.type=io.debezium.transforms.ExtractNewRecordState
         transforms.unwrap.delete.tombstone.handling.mode=delete-to-tombstone
         {}",
        code_blocks(GUIDE, "properties").concat()
    );
    let debezium = Debezium::configure(&rig, "dbz", &settings);
    let connect = debezium.start();
    eventually("Debezium streams", || connect.stderr().contains("Processing messages"));
    let transfers = bank::start_transfers(&rig);

    let folder = rig.folder().join("guide");
    fs::create_dir(&folder).unwrap();
    fs::copy(debezium.file(), folder.join("connector.json")).unwrap();
    let commands: Vec<_> = code_blocks(GUIDE, "sh").concat().lines().map(str::to_owned).collect();
    let [init, check, capture, apply, wait, verify] = commands.try_into().unwrap();
    let password = rig.publisher.url().split([':', '@']).nth(2).unwrap().to_owned();
    let start = |line: &str| {
        let mut command = Command::new(binary());
        command.args(line.replace("kafka:9092", &rig.kafka.brokers).split_whitespace().skip(1)).current_dir(&folder);
        Process::spawn(command.env("PGPASSWORD", &password).env("WALRACE_LISTEN", "127.0.0.1:0"), "")
    };
    let edit = |change: &dyn Fn(String) -> String| {
        let path = folder.join("walrace.toml");
        fs::write(&path, change(fs::read_to_string(&path).unwrap())).unwrap();
    };
    let [stopped_at, drop_slot] = code_blocks(GUIDE, "sql").try_into().unwrap();
    let run_sql = |sql: &str| rig.publisher.sql(&sql.replace("debezium", &debezium.name)).trim().to_owned();

    start(&init).finish().exits(0);
    edit(&|text| format!("name = '{}'\n{text}", rig.name));
    start(&check).finish().exits(0);
    let _capture = start(&capture);
    eventually("the log has begun", || rig.kafka.topics(&rig.topic()).len() == 4);
    rig.kafka.read_log(&rig.topic()).read_through("Change");
    let begun = rig.publisher.lsn();
    eventually("Debezium has passed that", || {
        rig.publisher.holds(&format!("SELECT '{}'::pg_lsn > '{begun}'", run_sql(&stopped_at)))
    });
    connect.signal(Signal::Term);
    connect.finish();
    let taken_at = rig.publisher.count("ledger");
    edit(&|text| {
        text.replace(
            "[subscriptions.events.kafka]",
            &format!("[subscriptions.events.kafka]\nstart_lsn = '{}'", run_sql(&stopped_at)),
        )
    });
    let _apply = start(&apply);
    start(&wait).finish().exits(0);
    run_sql(&drop_slot);
    start(&verify).finish().exits(0);
    transfers.stop();
    start(&wait).finish().exits(0);

    let mut times_seen = BTreeMap::<_, usize>::new();
    let rows = rig.publisher.count("ledger");
    eventually("every transfer is in the topic", || {
        times_seen.clear();
        let ledger = rig.kafka.read(&format!("{}.public.ledger", debezium.name));
        ledger.iter().for_each(|record| *times_seen.entry(record.json()["id"].as_u64().unwrap()).or_default() += 1);
        times_seen.len() as u64 == rows
    });
    assert!(rows > taken_at && times_seen.range(taken_at + 10..).all(|(_, times)| *times == 1));
    assert_eq!(rig.kafka.topics(&format!("{}.message", debezium.name)), [""; 0]);
}
