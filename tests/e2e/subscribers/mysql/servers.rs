//! Servers whose settings are not the defaults, as managed ones often are. Each test has a server of its own.

use walrace_tests::{MariaDb, PrivateStack, Rig};

/// Sets those of the variables that this server has.
fn subscribe(rig: &mut Rig, stack: &PrivateStack, variables: &[(&str, &str)]) -> MariaDb {
    let db = MariaDb::create_on(stack, &rig.name);
    for (name, value) in
        variables.iter().filter(|(name, _)| !db.sql(&format!("SHOW VARIABLES LIKE '{name}'")).is_empty())
    {
        db.sql(&format!("SET GLOBAL {name} = {value}"));
    }
    rig.config.set("subscriptions.s", "url", &db.url());
    db
}

#[test]
fn limits_on_reads_and_demands_for_keys_change_nothing() {
    let stack = PrivateStack::of("mysql");
    let mut rig = Rig::new(
        "CREATE TABLE t(id int PRIMARY KEY, u int UNIQUE DEFERRABLE, v int);
         INSERT INTO t SELECT g, g, 0 FROM generate_series(1, 300) g;
         CREATE TABLE bag AS TABLE t; ALTER TABLE bag REPLICA IDENTITY FULL;",
    );
    rig.config.set("subscriptions.s", "batch_size", "64KiB");
    let db = subscribe(
        &mut rig,
        &stack,
        &[
            ("sql_select_limit", "1"),
            ("completion_type", "'RELEASE'"),
            ("innodb_default_row_format", "'compact'"),
            ("innodb_force_primary_key", "ON"),
            ("sql_require_primary_key", "ON"),
            ("sql_generate_invisible_primary_key", "ON"),
        ],
    );
    rig.start_live();
    let totals =
        "SELECT count(*), sum(id * u), sum(v) FROM (SELECT id, u, v FROM t UNION ALL SELECT id, u, v FROM bag) every";
    for change in [
        "UPDATE t SET u = u + 1; UPDATE t SET u = u - 1 WHERE id < 20; UPDATE bag SET v = 1; DELETE FROM bag WHERE id < 20",
        "ALTER TABLE t DROP CONSTRAINT t_pkey, REPLICA IDENTITY FULL",
        "INSERT INTO t VALUES (1, 0, 0); UPDATE t SET v = 3 WHERE id < 30",
        "ALTER TABLE bag ADD PRIMARY KEY (id), REPLICA IDENTITY DEFAULT; UPDATE bag SET v = 2",
    ] {
        rig.publisher.sql(change);
        rig.wait();
        assert_eq!(db.sql(totals).trim(), rig.publisher.sql(totals));
    }
    db.sql("UPDATE t SET v = 9 WHERE id < 99; UPDATE bag SET v = 9, u = -u WHERE id < 99");
    rig.run(&["verify", "s", "--repair"]).exits(0);
    assert_eq!(db.sql(totals).trim(), rig.publisher.sql(totals));
}

#[test]
fn names_that_the_server_takes_for_the_same_are_refused() {
    let stack = PrivateStack::mysql_with("--lower-case-table-names=1");
    let mut rig = Rig::new(r#"CREATE TABLE "Orders"(id int PRIMARY KEY)"#);
    let db = subscribe(&mut rig, &stack, &[]);
    // The session that meets the second table has not written to the first.
    rig.start_live().apply.kill();
    rig.publisher.sql("CREATE TABLE orders(id int PRIMARY KEY); INSERT INTO orders VALUES (1)");
    rig.spawn(&["apply"]);
    rig.assert_stops(&["public.orders", "lower_case_table_names", "another `target`"]);
    assert!(rig.run(&["check"]).exits(1).text().contains("lower_case_table_names"));
    assert_eq!(db.sql("SELECT count(*) FROM orders"), "0\n");
}

#[test]
fn a_change_that_is_larger_than_a_packet_can_be_skipped() {
    let stack = PrivateStack::of("mysql");
    let mut rig = Rig::new("CREATE TABLE t(id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a')");
    rig.config.set("subscriptions.s", "on_conflict", "skip");
    let db = subscribe(&mut rig, &stack, &[("max_allowed_packet", "65536")]);
    rig.start_live();
    db.sql("DELETE FROM t");
    let large = r#"repeat(E'🦭"\\\x01', 20000)"#;
    rig.publisher
        .sql(&format!("UPDATE t SET v = {large}; INSERT INTO t VALUES (2, {large}); INSERT INTO t VALUES (3, 'c')"));
    let stop = rig.try_wait(&[]).exits(1).says(&["max_allowed_packet"]).stderr;
    let lsn = stop.split_once("--skip ").unwrap().1.split_whitespace().next().unwrap();
    rig.run(&["resume", "s", "--skip", lsn]).exits(0);
    rig.wait();
    assert_eq!(
        db.sql("SELECT id FROM t; SELECT op FROM walrace_skipped WHERE op <> 'more' ORDER BY id"),
        "3\nupdate\ninsert\n"
    );

    // The client escapes backslashes.
    let pieces = db.sql(&format!("SELECT `after` FROM walrace_skipped WHERE lsn = '{lsn}' ORDER BY id"));
    let row: serde_json::Value = pieces.replace('\n', "").replace(r"\\", r"\").parse().unwrap();
    assert!(row["v"] == "🦭\"\\\x01".repeat(20000).as_str());
}
