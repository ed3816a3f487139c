//! The slot holds no more WAL than it must.

use walrace_tests::{Rig, Signal, eventually};

use crate::ONE_ROW;

#[test]
fn an_idle_publication_releases_wal_and_restarts_cleanly() {
    let rig = Rig::new(ONE_ROW);
    let capture = rig.start_live().capture;
    let neighbour = rig.create_database(&rig.publisher, "neighbour", "");
    neighbour.sql("CREATE TABLE noise AS SELECT generate_series(1, 100000) AS n");
    let lsn = neighbour.lsn();

    eventually("the slot passes the noise", || rig.slot_is(&format!("confirmed_flush_lsn >= '{lsn}'")));
    eventually("the slot releases its WAL", || {
        // The restart position moves only to a record of the running transactions, which a checkpoint writes.
        neighbour.sql("INSERT INTO noise VALUES (0); CHECKPOINT");
        rig.slot_is(&format!("restart_lsn >= '{lsn}'"))
    });

    // Had the slot moved before Kafka knew, it would now look as if someone else had advanced it.
    capture.kill();
    rig.publisher.sql("INSERT INTO t VALUES (2, 'streamed')");
    rig.spawn(&["capture"]);
    rig.assert_same();
}

#[test]
fn an_absent_subscriber_holds_no_wal() {
    let rig = Rig::new(ONE_ROW);
    rig.start_live().apply.end(Signal::Term).exits(0);
    rig.publisher.sql("INSERT INTO t SELECT generate_series(2, 1000)");
    let lsn = rig.publisher.lsn();
    eventually("the slot passes the rows", || rig.slot_is(&format!("confirmed_flush_lsn >= '{lsn}'")));

    rig.spawn(&["apply"]);
    rig.assert_same();
}
