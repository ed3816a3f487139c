//! A partition that leaves a published root, or is emptied, costs a copy of the root only where its bounds say too little.

use walrace_tests::{Rig, Service};

const MONTHS: &str = "
    CREATE TABLE m(id int, day date, PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
    CREATE TABLE old PARTITION OF m FOR VALUES FROM (MINVALUE) TO ('2026-01-01');
    CREATE TABLE jan PARTITION OF m FOR VALUES FROM ('2026-01-01') TO ('2026-02-01');
    CREATE TABLE feb PARTITION OF m FOR VALUES FROM ('2026-02-01') TO ('2026-03-01') PARTITION BY HASH (id);
    CREATE TABLE feb0 PARTITION OF feb FOR VALUES WITH (MODULUS 2, REMAINDER 0);
    CREATE TABLE feb1 PARTITION OF feb FOR VALUES WITH (MODULUS 2, REMAINDER 1);
    CREATE TABLE mar PARTITION OF m FOR VALUES FROM ('2026-03-01') TO ('2026-04-01');
    CREATE TABLE apr PARTITION OF m FOR VALUES FROM ('2026-04-01') TO ('2026-05-01');
    CREATE TABLE rest PARTITION OF m DEFAULT;
    INSERT INTO m SELECT n, date '2025-12-01' + n FROM generate_series(0, 140) n;
    CREATE PUBLICATION p FOR TABLE m WITH (publish_via_partition_root);";

fn copied(capture: &Service) -> Option<f64> {
    capture.metric("walrace_capture_snapshot_rows_total")
}

/// Version 14's stream does not follow partitions closely enough.
#[track_caller]
fn assert_follows(rig: &Rig, capture: &Service, change: &str, with_copy: bool) {
    let before = copied(capture);
    rig.publisher.sql(change);
    rig.assert_same();
    assert_eq!(copied(capture) > before, with_copy || rig.publisher.version() < 15, "{change}");
}

#[test]
fn ranges_go_without_a_copy() {
    let rig = Rig::new(MONTHS);
    let capture = rig.start_live().capture;
    rig.publisher.sql("INSERT INTO m VALUES (500, '2026-01-31')");
    rig.wait();
    for change in [
        "DROP TABLE old; CREATE TABLE may PARTITION OF m FOR VALUES FROM ('2026-05-01') TO ('2026-06-01')",
        "ALTER TABLE m DETACH PARTITION jan; INSERT INTO m VALUES (501, '2026-04-01')",
        "DROP TABLE feb",
        "TRUNCATE mar",
    ] {
        assert_follows(&rig, &capture, change, false);
    }
}

#[test]
fn lists_go_without_a_copy_also_while_capture_is_down() {
    let rig = Rig::new(
        "CREATE TABLE m(id int, \"Kind\" text) PARTITION BY LIST (\"Kind\");
         CREATE TABLE a PARTITION OF m FOR VALUES IN ('it''s NULL', 'a');
         CREATE TABLE b PARTITION OF m FOR VALUES IN (NULL, 'b');
         CREATE TABLE c PARTITION OF m FOR VALUES IN ('A');
         INSERT INTO m VALUES (1, 'it''s NULL'), (2, 'a'), (3, NULL), (4, 'b'), (5, 'A');
         CREATE PUBLICATION p FOR TABLE m WITH (publish_via_partition_root);",
    );
    assert_follows(&rig, &rig.start_live().capture, "DROP TABLE a", false);
    rig.kill();
    rig.publisher.sql("DROP TABLE b");
    let capture = rig.start().capture;
    rig.assert_same();
    assert_eq!(copied(&capture) > Some(0.0), rig.publisher.version() < 15);
}

#[test]
fn the_root_is_copied_where_other_rows_could_lie_within_the_bounds_or_lost_ones_outside() {
    let rig = Rig::new(MONTHS);
    let capture = rig.start_live().capture;
    for change in [
        "DROP TABLE old; INSERT INTO m VALUES (500, '2025-01-01')",
        "DROP TABLE rest",
        "DROP TABLE feb0",
        "DROP TABLE jan; CREATE TABLE early PARTITION OF m FOR VALUES FROM ('2026-01-15') TO ('2026-02-01');
         INSERT INTO m VALUES (501, '2026-01-20')",
        "TRUNCATE mar; INSERT INTO m VALUES (502, '2026-03-02')",
        "ALTER TABLE m DETACH PARTITION mar; DELETE FROM mar;
         ALTER TABLE m ATTACH PARTITION mar FOR VALUES FROM ('2027-03-01') TO ('2027-04-01');
         INSERT INTO m VALUES (503, '2027-03-02'); COMMIT; BEGIN; DROP TABLE mar",
    ] {
        assert_follows(&rig, &capture, &format!("BEGIN; {change}; COMMIT"), true);
    }
}
