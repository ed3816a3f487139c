//! Skipping one row, and trying skipped changes again.

use serde_json::Value;
use walrace_tests::{Rig, Signal};

use crate::ONE_ROW;
use crate::engines::{Engine, Subscriber};
use crate::subscribers::kafka_subscriber::{assert_events, into_kafka};

const ROWS: &str = "SELECT id, v FROM t ORDER BY id";

/// Runs the remedy of the stop that has this purpose.
fn follow_remedy(rig: &Rig, purpose: &str) {
    rig.assert_stops(&[purpose]);
    let remedies = rig.status_of("s")["problem"]["remedies"].take();
    let remedy = remedies.as_array().unwrap().iter().find(|remedy| remedy["purpose"] == purpose).unwrap();
    rig.run(&remedy["text"].as_str().unwrap().split(' ').skip(1).collect::<Vec<_>>()).exits(0);
}

fn skipped(rig: &Rig) -> Vec<Value> {
    rig.run(&["skipped", "s", "--json"]).exits(0).stdout.lines().map(|line| line.parse().unwrap()).collect()
}

#[test]
fn one_row_is_skipped_and_applied_later_on_every_engine() {
    for engine in [Engine::Postgres, Engine::Sqlite, Engine::MariaDb] {
        let mut rig = Rig::new(ONE_ROW);
        let subscriber = Subscriber::of(engine, &mut rig, "SELECT 1");
        rig.start_live();
        subscriber.sql("INSERT INTO t VALUES (3, 'local'), (5, 'local')");
        rig.publisher.sql("INSERT INTO t VALUES (2, 'a'), (3, E'b \\\\ \"é\"'), (4, 'c'), (5, NULL)");
        rig.assert_stops(&["--record"]);
        let lsn = rig.status_of("s")["problem"]["lsn"].take();
        rig.run(&["resume", "s", "--skip", lsn.as_str().unwrap(), "--record", "0"])
            .exits(1)
            .says(&["stopped at record"]);
        (0..2).for_each(|_| follow_remedy(&rig, "or skip row"));
        rig.wait();
        assert_eq!(subscriber.sql(ROWS), "1|copied 2|a 3|local 4|c 5|local");
        rig.run(&["skipped", "s"]).exits(0).prints(&["insert public.t", "id=3", "v=NULL"]);

        rig.run(&["status"]).exits(0).prints(&["skipped    2 not applied"]);

        subscriber.sql("DELETE FROM t WHERE id = 5");
        rig.run(&["skipped", "s", "--retry"]).exits(1).says(&["1 left"]).prints(&["id=3", "when tried again"]);
        subscriber.sql("DELETE FROM t WHERE id = 3");
        rig.run(&["skipped", "s", "--retry"]).exits(0).prints(&["no skipped change is left"]);
        rig.run(&["verify", "s"]).exits(0);

        subscriber.sql("INSERT INTO t VALUES (6, 'local')");
        rig.publisher.sql("INSERT INTO t VALUES (6, 'd')");
        follow_remedy(&rig, "or skip it");
        rig.wait();
        rig.run(&["skipped", "s", "--clear"]).exits(1).says(&["nothing was changed"]);
        rig.run(&["skipped", "s", "--clear", "--yes"]).exits(0).prints(&["id=6"]);
        assert_eq!(rig.status_of("s")["skipped_changes"], 0);
    }
}

#[test]
fn a_skipped_change_never_undoes_a_later_one() {
    let mut rig = Rig::with_kafka(
        "CREATE TABLE t(id int PRIMARY KEY, v text); INSERT INTO t SELECT n, 'old' FROM generate_series(1, 5) n;
         CREATE TABLE emptied(id int PRIMARY KEY CHECK (id > 0)); CREATE TABLE copied(id int PRIMARY KEY)",
    );
    rig.config.set("subscriptions.s", "on_conflict", "skip");
    rig.start_live();
    rig.subscriber.sql(
        "ALTER TABLE t ADD CONSTRAINT picky CHECK (v NOT LIKE 'bad%');
         ALTER TABLE emptied ADD CONSTRAINT picky CHECK (false); ALTER TABLE copied ADD CONSTRAINT picky CHECK (false)",
    );
    for statement in [
        "UPDATE t SET v = 'bad'; INSERT INTO emptied VALUES (1); INSERT INTO copied VALUES (1)",
        "UPDATE t SET v = 'newer' WHERE id = 1",
        "DELETE FROM t WHERE id = 2",
        "UPDATE t SET v = 'bad again' WHERE id = 3",
        "UPDATE t SET id = 40, v = 'moved' WHERE id = 4; INSERT INTO t VALUES (4, 'another')",
        "TRUNCATE emptied; DELETE FROM copied",
    ] {
        rig.publisher.sql(statement);
    }
    rig.wait();
    rig.subscriber
        .sql(&["t", "emptied", "copied"].map(|it| format!("ALTER TABLE {it} DROP CONSTRAINT picky;")).concat());
    rig.run(&["resync", "s", "copied", "--yes"]).exits(0);
    rig.wait();

    rig.run(&["skipped", "s", "--retry"]).exits(1);
    rig.assert_same();
    let outcome = |change: &Value| {
        let reason = change["reason"].as_str().unwrap().split("again: ").last().unwrap();
        format!("{} {}: {reason}", change["table"].as_str().unwrap(), change["op"].as_str().unwrap())
    };
    let mut left: Vec<_> = skipped(&rig).iter().map(outcome).collect();
    left.sort();
    let overtaken = "public.t update: its row has changed since, or is mapped otherwise now";
    assert_eq!(
        left,
        [
            "public.copied delete: its table has been copied since",
            "public.copied insert: its table has been copied since",
            "public.emptied insert: its table has been altered or truncated since, or no longer fits the mapping",
            overtaken,
            overtaken,
            overtaken,
        ]
    );
}

#[test]
fn a_skipped_transaction_goes_through_the_mapping_with_its_swap_and_its_untouched_value() {
    let mut rig = Rig::new(
        "CREATE TABLE t(id int PRIMARY KEY, seat int UNIQUE DEFERRABLE, v text, big text, raw bytea, f float8);
         ALTER TABLE t ALTER big SET STORAGE EXTERNAL;
         INSERT INTO t SELECT n, n, 'old', repeat('x', 9000) FROM generate_series(1, 2) n",
    );
    rig.set_mapping("[[table]]\nsource = 't'\ntarget = 'mapped'\ncolumns = { v = 'upper(v)' }");
    rig.start_live();
    rig.subscriber.sql("ALTER TABLE mapped ADD CONSTRAINT picky CHECK (v = 'OLD'), ADD UNIQUE (seat)");
    rig.publisher.sql("UPDATE t SET seat = 3 - seat, v = 'new', raw = '\\x00ff', f = 0.1 + 1e-16");
    follow_remedy(&rig, "or skip it");
    rig.wait();
    assert_eq!(skipped(&rig).iter().map(|change| &change["after"]["v"]).collect::<Vec<_>>(), ["NEW"; 2]);
    rig.subscriber.sql("ALTER TABLE mapped DROP CONSTRAINT picky");
    rig.run(&["skipped", "s", "--retry"]).exits(0);
    let query = |v, table| format!("SELECT id, seat, {v}, md5(big), raw, f FROM {table} ORDER BY id");
    assert_eq!(rig.subscriber.sql(&query("v", "mapped")), rig.publisher.sql(&query("upper(v)", "t")));
}

#[test]
fn nothing_is_tried_while_apply_is_paused_or_down() {
    let rig = Rig::new(ONE_ROW);
    let apply = rig.start_live().apply;
    rig.run(&["skipped", "s"]).exits(0).prints(&["no skipped change"]);
    rig.run(&["pause", "s"]).exits(0);
    rig.run(&["skipped", "s", "--retry"]).exits(1).says(&["is paused"]);
    apply.end(Signal::Term).exits(0);
    rig.run(&["resume", "s"]).exits(0);
    rig.run(&["skipped", "s", "--retry"]).exits(1).says(&["not running"]);
}

#[test]
fn a_topic_skips_one_row_and_lists_it() {
    let rig = into_kafka("CREATE TABLE t(id int PRIMARY KEY, n numeric(9, 2))", "json-schemaless");
    rig.start_live();
    rig.publisher.sql("INSERT INTO t VALUES (1, 1), (2, 'NaN'), (3, 3)");
    follow_remedy(&rig, "or skip row");
    assert_events(&rig, "c1 c3");
    assert_eq!(skipped(&rig).iter().map(|change| &change["after"]["n"]).collect::<Vec<_>>(), ["NaN"]);
    rig.run(&["skipped", "s", "--retry"]).exits(1).says(&["walrace resync s"]);
}

#[test]
fn a_row_with_no_key_does_not_come_back_after_its_delete() {
    let mut rig = Rig::new("CREATE TABLE t(id int, v text); ALTER TABLE t REPLICA IDENTITY FULL");
    rig.config.set("subscriptions.s", "on_conflict", "overwrite");
    rig.start_live();
    rig.subscriber.sql("ALTER TABLE t ADD CONSTRAINT picky CHECK (false)");
    rig.publisher.sql("INSERT INTO t VALUES (1, 'deleted'), (2, 'twice'), (2, 'twice')");
    follow_remedy(&rig, "or skip it");
    rig.publisher.sql("DELETE FROM t WHERE id = 1");
    rig.wait();
    rig.subscriber.sql("ALTER TABLE t DROP CONSTRAINT picky");
    rig.run(&["skipped", "s", "--retry"]).exits(1).says(&["1 left"]).prints(&["has changed since"]);
    rig.assert_same();
}

#[test]
fn a_retry_that_fails_at_its_commit_stops_nothing() {
    let rig = Rig::new(ONE_ROW);
    rig.start_live();
    rig.subscriber.sql("INSERT INTO t VALUES (9, 'taken'); ALTER TABLE t ADD UNIQUE (v) DEFERRABLE INITIALLY DEFERRED");
    rig.publisher.sql("INSERT INTO t VALUES (2, 'taken')");
    follow_remedy(&rig, "or skip it");
    rig.wait();
    rig.run(&["skipped", "s", "--retry"]).exits(1).says(&["1 left"]).prints(&["when tried again"]);
    rig.publisher.sql("INSERT INTO t VALUES (3, 'later')");
    rig.wait();
    assert_eq!(rig.subscriber.count("t"), 3);
}

#[test]
fn what_a_mapping_hides_is_not_stored_with_a_skipped_change() {
    let mut rig = Rig::new(
        "CREATE TABLE t(id int PRIMARY KEY, email text, ssn text, n text); ALTER TABLE t REPLICA IDENTITY FULL",
    );
    rig.set_mapping(
        "[[table]]\nsource = 't'\ndrop = ['ssn']\nwhere = 'id < 9'\ncolumns = { email = 'md5(email)', n = 'n::int' }",
    );
    rig.start_live();
    rig.publisher.sql(
        "INSERT INTO t SELECT id, 'private', 'private', n FROM (VALUES (1, '1'), (2, 'private'), (9, '9')) AS rows(id, n)",
    );
    follow_remedy(&rig, "or skip it");
    rig.wait();
    assert_eq!(rig.subscriber.count("walrace.skipped"), 2);
    assert!(!rig.subscriber.sql("TABLE walrace.skipped").contains("private"));
    rig.run(&["skipped", "s", "--retry"]).exits(1).says(&["1 left"]).prints(&["it has no row"]);
    assert_eq!(rig.subscriber.sql("SELECT id, email = md5('private') FROM t"), "1|t");
}

#[test]
fn a_skipped_delete_takes_no_row_that_came_later() {
    let mut rig = Rig::new(
        "CREATE TABLE keyless(id int); ALTER TABLE keyless REPLICA IDENTITY FULL; CREATE TABLE loose(id numeric PRIMARY KEY);
         CREATE TABLE ours(id int PRIMARY KEY); CREATE TABLE theirs(id int PRIMARY KEY);
         INSERT INTO keyless VALUES (1); INSERT INTO loose VALUES (1.0); INSERT INTO ours VALUES (1)",
    );
    rig.config.set("subscriptions.s", "on_conflict", "skip");
    rig.set_mapping("[[table]]\nsource = 'keyless'\n[[table]]\nsource = 'loose'\n[[table]]\nsource = 'ours'");
    rig.start_live();
    std::fs::write(rig.folder().join("other.toml"), "[[table]]\nsource = 'theirs'\ntarget = 'ours'").unwrap();
    rig.config.add_subscription("other", "p", &rig.subscriber.clone());
    rig.config.append("subscriptions.other", "mapping = 'other.toml'\ninitial = 'none'");
    rig.spawn(&["apply", "other"]);
    rig.wait();
    let deletes = "DELETE FROM keyless; DELETE FROM loose; DELETE FROM ours";
    rig.subscriber.sql(deletes);
    rig.publisher.sql(deletes);
    rig.wait();
    rig.publisher.sql("INSERT INTO keyless VALUES (1); INSERT INTO loose VALUES (1.00); INSERT INTO theirs VALUES (1)");
    rig.wait();
    let reasons = ["has changed since", "written otherwise", "another subscription"];
    rig.run(&["skipped", "s", "--retry"]).exits(1).says(&["3 left"]).prints(&reasons);
    assert_eq!(["keyless", "loose", "ours"].map(|table| rig.subscriber.count(table)), [1; 3]);
}

#[test]
fn a_statement_gets_the_time_of_the_skipped_commit_however_many_changes_are_stuck_before_it() {
    let mut rig = Rig::new("CREATE TABLE stuck(id int PRIMARY KEY); CREATE TABLE t(id int PRIMARY KEY)");
    rig.subscriber.sql("CREATE TABLE history(id int CONSTRAINT picky CHECK (false), at timestamptz)");
    rig.set_mapping(
        "[[table]]\nsource = 'stuck'\n[[table]]\nsource = 't'\ntarget = false\n\
         on = { insert = 'INSERT INTO history VALUES (:id, :meta.commit_time)', update = 'skip', delete = 'skip', truncate = 'skip' }",
    );
    rig.start_live();
    rig.publisher.sql("BEGIN; INSERT INTO stuck SELECT generate_series(1, 10001); INSERT INTO t VALUES (1); COMMIT");
    follow_remedy(&rig, "or skip it");
    rig.publisher.sql("TRUNCATE stuck");
    rig.wait();
    let committed =
        rig.subscriber.sql("ALTER TABLE history DROP CONSTRAINT picky; SELECT max(commit_time) FROM walrace.skipped");
    rig.run(&["skipped", "s", "--retry"]).exits(1).says(&["10001 left"]);
    assert_eq!(rig.subscriber.sql("SELECT at FROM history"), committed);
}
