//! Which publications a process captures, and what happens when they change. `tests/cases` has more.

mod lost_partitions;
mod members;
mod moved_files;
mod open_transactions;
mod replayed_ddl;

use walrace_tests::{Cluster, Database, Rig, Session, Stack, assert_same_query, assert_same_tables, eventually};

use crate::ONE_ROW;

#[test]
fn one_process_serves_several_publications() {
    let mut rig = Rig::new(
        "CREATE TABLE a(id int PRIMARY KEY); CREATE TABLE b(LIKE a INCLUDING ALL); CREATE TABLE c(LIKE a INCLUDING ALL);
         INSERT INTO a VALUES (1); INSERT INTO b VALUES (1); INSERT INTO c VALUES (1);
         CREATE PUBLICATION p FOR TABLE a, c;
         CREATE PUBLICATION q FOR TABLE b, c;",
    );
    rig.config.add_publication("q");
    let other = rig.add_subscriber("other", "q");
    rig.spawn(&["run"]);
    rig.wait();

    rig.publisher.sql("BEGIN; INSERT INTO a VALUES (2); INSERT INTO b VALUES (3); UPDATE c SET id = 4; COMMIT");
    rig.assert_same();
    assert_same_tables(&rig.publisher, "q", &other);
    assert!(rig.subscriber.holds("SELECT to_regclass('b') IS NULL"));
    assert!(other.holds("SELECT to_regclass('a') IS NULL"));
}

#[test]
fn odd_publication_names_work_and_do_not_collide() {
    let mut rig = Rig::new("");
    rig.config.remove("publications.p");
    rig.config.remove("subscriptions.s");
    let names = ["My Pub", "my_pub", r#"it's, "größe".state"#];
    let mut subscribers = Vec::new();
    for (n, name) in names.iter().enumerate() {
        rig.publisher.sql(&format!(
            r#"CREATE TABLE t{n}(id int PRIMARY KEY); INSERT INTO t{n} VALUES (1);
               CREATE PUBLICATION "{}" FOR TABLE t{n};"#,
            name.replace('"', r#""""#)
        ));
        rig.config.add_publication(name);
        subscribers.push(rig.add_subscriber(&format!("s{n}"), name));
    }
    rig.spawn(&["run"]);
    rig.wait();

    rig.publisher.sql("INSERT INTO t0 VALUES (10); INSERT INTO t1 VALUES (11); INSERT INTO t2 VALUES (12)");
    rig.wait();
    for (name, subscriber) in names.iter().zip(&subscribers) {
        assert_same_tables(&rig.publisher, name, subscriber);
    }
}

#[test]
fn a_missing_publication_is_named_and_gets_no_slot() {
    let mut rig = Rig::new(ONE_ROW);
    rig.config.remove("publications.p");
    rig.config.add_publication("never_made");
    rig.config.set("subscriptions.s", "publication", "never_made");
    let service = rig.spawn(&["run"]);
    rig.assert_stops(&["publication", "never_made"]);
    assert!(service.is_running());
    // A slot older than its publication could never be decoded.
    assert_eq!(rig.publisher.sql("SELECT count(*) FROM pg_replication_slots WHERE database = current_database()"), "0");
}

#[test]
fn a_table_in_two_publications_has_the_filter_columns_and_operations_of_each() {
    let mut rig =
        Rig::new("CREATE TABLE t(id int PRIMARY KEY, v int, w int); INSERT INTO t VALUES (1, 1, 1), (11, 11, 11)");
    // Before version 15, only their operations can differ.
    let [of_p, of_q, in_p, in_q] = match rig.publisher.version() {
        15.. => ["(id, v) WHERE (id < 10)", "(id, w) WHERE (id > 10)", "2|3", "11|11\n12|14"],
        _ => ["", "", "2|3|4\n12|13|14", "1|1|1\n2|3|4\n11|11|11\n12|13|14"],
    };
    rig.publisher.sql(&format!(
        "CREATE PUBLICATION p FOR TABLE t {of_p}; CREATE PUBLICATION q FOR TABLE t {of_q} WITH (publish = 'insert')"
    ));
    rig.config.add_publication("q");
    let archive = rig.add_subscriber("archive", "q");
    rig.start_live();

    rig.publisher.sql("INSERT INTO t VALUES (2, 3, 4), (12, 13, 14); DELETE FROM t WHERE id IN (1, 11)");
    rig.wait();
    assert_eq!(rig.subscriber.sql("TABLE t ORDER BY id"), in_p);
    assert_eq!(archive.sql("TABLE t ORDER BY id"), in_q);
}

#[test]
fn a_root_is_copied_again_only_when_its_partitions_bring_or_take_rows() {
    let rig = Rig::new(
        "CREATE TABLE m(id int PRIMARY KEY, v int) PARTITION BY RANGE (id);
         CREATE TABLE m1 PARTITION OF m FOR VALUES FROM (0) TO (100);
         CREATE TABLE filled(v int, id int PRIMARY KEY);
         INSERT INTO m VALUES (1, 1), (2, 2); INSERT INTO filled VALUES (3, 201);
         CREATE PUBLICATION p FOR TABLE m WITH (publish_via_partition_root);",
    );
    let capture = rig.start_live().capture;
    rig.publisher.sql("CREATE TABLE m2 PARTITION OF m FOR VALUES FROM (100) TO (200); INSERT INTO m VALUES (101, 4)");
    rig.assert_same();
    assert_eq!(capture.metric("walrace_capture_snapshot_rows_total"), Some(2.0));

    for change in [
        "ALTER TABLE m ATTACH PARTITION filled FOR VALUES FROM (200) TO (300); UPDATE m SET v = v + 1",
        "TRUNCATE m1; INSERT INTO m VALUES (1, 9)",
        "ALTER TABLE m DETACH PARTITION m2",
    ] {
        rig.publisher.sql(change);
        rig.assert_same();
    }
}

#[test]
fn an_added_table_waits_for_its_open_writer_while_the_others_flow() {
    let cluster = Cluster::start();
    let rig = with_a_table_to_add(&cluster);
    let writer = open_transaction(&rig.publisher, "INSERT INTO added VALUES (2, 2)");
    rig.publisher.sql("ALTER PUBLICATION p ADD TABLE added");
    await_waiter(&rig.publisher, "transactionid");

    rig.publisher.sql("INSERT INTO t VALUES (2, 'streamed')");
    eventually("the other table flows", || rig.subscriber.count("t") == 2);
    writer.execute("INSERT INTO added VALUES (3, 3); COMMIT");
    rig.assert_same();
}

#[test]
fn a_rewrite_between_a_snapshot_and_its_lock_does_not_empty_the_copy() {
    let cluster = Cluster::start();
    let rig = with_a_table_to_add(&cluster);
    // A new slot waits twice for the transactions that are open. One that begins later is invisible to its snapshot.
    let first = open_transaction(&rig.publisher, "SELECT pg_current_xact_id()");
    rig.publisher.sql("ALTER PUBLICATION p ADD TABLE added");
    await_waiter(&rig.publisher, "transactionid");
    let second = open_transaction(&rig.publisher, "SELECT pg_current_xact_id()");
    first.execute("COMMIT");
    await_waiter(&rig.publisher, "transactionid");
    let rewrite = open_transaction(&rig.publisher, "ALTER TABLE added ALTER v TYPE int USING v + 100");
    second.execute("COMMIT");
    rig.assert_times_out(&["a snapshot is waiting for an exclusive lock on public.added"]);
    rewrite.execute("COMMIT");

    rig.assert_same();
    assert!(rig.logs().contains("it will be copied from another snapshot"));
}

#[test]
fn a_dropped_publication_stops_capture_and_the_changes_it_missed_need_a_reset() {
    let rig = Rig::new(ONE_ROW);
    rig.start_live();
    rig.publisher.sql("DROP PUBLICATION p");
    rig.assert_stops(&["publication", "does not exist", "CREATE PUBLICATION"]);

    rig.publisher.sql("UPDATE t SET v = 'unpublished'; CREATE PUBLICATION p FOR ALL TABLES");
    // From version 18, pgoutput passes over such changes, and capture sees only that the table joined again.
    if rig.publisher.version() < 18 {
        rig.assert_stops(&["the publication did not exist", "walrace reset p"]);
        rig.run(&["reset", "p", "--yes"]).exits(0);
    }
    rig.assert_same();
}

#[test]
fn row_level_security_fails_the_copy_of_its_table_alone() {
    let mut rig = Rig::new(&format!(
        "{ONE_ROW} CREATE TABLE guarded(id int PRIMARY KEY); INSERT INTO guarded VALUES (1), (2);
         ALTER TABLE guarded ENABLE ROW LEVEL SECURITY; CREATE POLICY one ON guarded USING (id = 1);"
    ));
    let reader = rig.create_role(&rig.publisher, "REPLICATION IN ROLE pg_read_all_data");
    rig.config.set("publisher", "url", reader.url());
    rig.start();
    rig.assert_stops(&["guarded", "row-level security", "BYPASSRLS"]);
    rig.publisher.sql("INSERT INTO t VALUES (2, 'streamed')");
    eventually("the other table flows", || rig.subscriber.count("t") == 2);
    assert_eq!(rig.subscriber.count("guarded"), 0);

    rig.publisher.sql(&format!("ALTER ROLE {} BYPASSRLS", rig.name));
    rig.run(&["resume", "s"]).exits(0);
    rig.assert_same();
}

#[test]
fn row_level_security_on_the_subscriber_is_refused() {
    let mut rig = Rig::new(ONE_ROW);
    rig.subscriber.sql("CREATE TABLE t(id int PRIMARY KEY, v text); ALTER TABLE t ENABLE ROW LEVEL SECURITY");
    let writer = rig.create_role(&rig.subscriber, "IN ROLE pg_read_all_data, pg_write_all_data");
    rig.subscriber.sql(&format!(r#"GRANT CREATE ON DATABASE :"DBNAME" TO {}"#, rig.name));
    rig.config.set("subscriptions.s", "url", writer.url());
    rig.start();
    rig.assert_stops(&["row-level security"]);
    assert_eq!(rig.subscriber.count("t"), 0);
}

#[test]
fn a_thousand_tables_start_and_follow_over_a_few_connections() {
    const CONNECTIONS: &str = "
        SELECT count(*) FROM pg_stat_activity
        WHERE datname = current_database() AND pid <> pg_backend_pid()
          AND backend_type IN ('client backend', 'walsender')";
    let for_each_table = |sql: &str| format!("SELECT format('{sql}', g) FROM generate_series(1, 1000) g \\gexec\n");
    let mut rig = Rig::new(&for_each_table("CREATE TABLE t%s(id int PRIMARY KEY); INSERT INTO t%1$s VALUES (%1$s)"));
    rig.config.append("publications.p.snapshot", "workers = 2");
    rig.start();
    let wait_and_count = || {
        let wait = rig.spawn(&["wait", "--timeout", "5m"]);
        while wait.is_running() {
            for (side, database, most) in [("publisher", &rig.publisher, 8), ("subscriber", &rig.subscriber, 4)] {
                let open: u32 = database.sql(CONNECTIONS).parse().unwrap();
                assert!(open <= most, "the {side} has {open} connections");
            }
            std::thread::sleep(std::time::Duration::from_millis(100));
        }
        wait.finish().exits(0);
    };
    wait_and_count();
    rig.publisher.sql(&for_each_table("INSERT INTO t%s VALUES (-%1$s)"));
    wait_and_count();
    assert_same_query(&rig.publisher, &rig.subscriber, &for_each_table("TABLE t%s"));
}

/// On a cluster of its own, since an open transaction holds back every new slot of a server.
fn with_a_table_to_add(cluster: &Cluster) -> Rig {
    let rig = Rig::on(Stack { publisher: cluster.server(), ..Stack::shared() }, "");
    rig.publisher.sql(&format!(
        "{ONE_ROW} CREATE TABLE added(id int PRIMARY KEY, v int); INSERT INTO added VALUES (1, 1);
         CREATE PUBLICATION p FOR TABLE t;"
    ));
    rig.start_live();
    rig
}

fn open_transaction(database: &Database, statement: &str) -> Session {
    let session = database.session();
    session.execute(&format!("BEGIN; {statement}"));
    session
}

#[track_caller]
fn await_waiter(database: &Database, lock_type: &str) {
    eventually(&format!("the snapshot waits for a {lock_type} lock"), || {
        database.holds(&format!(
            "SELECT count(*) > 0 FROM pg_locks JOIN pg_stat_activity USING (pid)
             WHERE NOT granted AND locktype = '{lock_type}' AND application_name = 'walrace snapshot'"
        ))
    });
}
