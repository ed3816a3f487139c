//! Apply does not make the subscriber's readers queue, and `wait` and `status` say what is being waited for.

use walrace_tests::{Cluster, Rig, eventually};

use crate::ONE_ROW;

#[track_caller]
fn await_status(rig: &Rig, words: &[&str]) {
    eventually(&format!("status says {words:?}"), || {
        let status = rig.run(&["status"]).exits(0).stdout;
        words.iter().all(|word| status.contains(word))
    });
}

#[test]
fn ddl_and_a_truncate_behind_a_report_let_other_readers_through() {
    let rig = Rig::new(ONE_ROW);
    rig.start_live();
    let report = rig.subscriber.session();
    let holder = format!("held by pid {}", report.value("SELECT pg_backend_pid()").unwrap());
    report.execute("BEGIN; TABLE t");
    rig.publisher.sql("TRUNCATE t; INSERT INTO t VALUES (2, 'streamed')");
    rig.assert_same();

    rig.publisher.sql("ALTER TABLE t ADD note text; INSERT INTO t VALUES (3, 'streamed', 'new')");
    rig.assert_times_out(&["waiting for a lock", "public.t", &holder]);
    await_status(&rig, &["waiting for a lock", &holder]);
    eventually("apply asks for the lock again", || {
        rig.subscriber.holds("SELECT count(*) > 0 FROM pg_locks WHERE relation = 't'::regclass AND NOT granted")
    });
    assert_eq!(rig.subscriber.count("t"), 1);
    report.execute("COMMIT");
    rig.assert_same();
}

#[test]
fn a_lock_that_holds_up_rows_is_named() {
    let rig = Rig::new(ONE_ROW);
    rig.start_live();
    let holder = rig.subscriber.session();
    let named = format!("held by pid {}", holder.value("SELECT pg_backend_pid()").unwrap());
    holder.execute("BEGIN; LOCK t IN SHARE MODE");
    rig.publisher.sql("INSERT INTO t VALUES (2, 'streamed')");
    rig.assert_times_out(&["waiting for a lock", &named]);
    await_status(&rig, &["apply running", &named]);
}

#[test]
fn a_transaction_that_holds_up_the_slot_is_named() {
    let cluster = Cluster::start();
    let rig = Rig::on(cluster.servers(), "");
    rig.publisher.sql(ONE_ROW);
    rig.publish();
    let writer = rig.publisher.session();
    let named = format!("pid {}", writer.value("SELECT pg_backend_pid()").unwrap());
    writer.execute("BEGIN; SELECT txid_current()");
    rig.start();
    rig.assert_times_out(&["open transaction", &named]);
    await_status(&rig, &["open transaction", &named]);
    let status: serde_json::Value = rig.run(&["status", "--json"]).stdout.parse().unwrap();
    assert!(status["publications"][0]["lag_bytes"].is_null(), "{status}");
    writer.execute("COMMIT");
    rig.assert_same();
}

#[test]
fn an_apply_that_keeps_failing_is_retrying() {
    let rig = Rig::new(ONE_ROW);
    rig.start_live();
    rig.subscriber.sql(
        "CREATE FUNCTION full_disk() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full; END $$;
         CREATE TRIGGER full_disk BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION full_disk();
         ALTER TABLE t ENABLE ALWAYS TRIGGER full_disk",
    );
    rig.publisher.sql("INSERT INTO t VALUES (2, 'streamed')");
    await_status(&rig, &["apply retrying", "53100"]);
    rig.subscriber.sql("DROP TRIGGER full_disk ON t");
    rig.assert_same();
}
