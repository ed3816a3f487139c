//! What `check`, `verify` and `cutover` say of more than a table's written rows.

use serde_json::Value;
use walrace_tests::{Load, Rig};

const MANY: &str = "SELECT format('CREATE TABLE t%s(id int PRIMARY KEY)', g) FROM generate_series(1, 40) g \\gexec\n";

#[test]
fn generated_columns_are_compared_under_writes_with_no_false_alarm() {
    const TABLES: &str = "
        CREATE TABLE t(twice int GENERATED ALWAYS AS (n * 2) STORED, id int PRIMARY KEY, n int, note text);
        CREATE TABLE bag(n int, size int GENERATED ALWAYS AS (abs(n)) STORED);";
    let rig = Rig::new(TABLES);
    rig.subscriber.sql(&TABLES.replace("abs(n)", "n"));
    rig.publisher
        .sql("INSERT INTO t(id, n, note) SELECT g, g, E'a\\tb' FROM generate_series(1, 200) g; INSERT INTO bag VALUES (1), (1)");
    rig.start_live();
    let load =
        Load::at_rate(&rig.publisher, 200, 600, "\\set id random(1, 200)\nUPDATE t SET n = n + 1 WHERE id = :id;");
    let report = rig.run(&["verify", "s"]).exits(0).stdout;
    assert!(!report.contains("left out"), "{report}");
    rig.publisher.sql("INSERT INTO bag VALUES (-3), (-3), (NULL)");
    let report = rig.run(&["verify", "s"]).exits(3).stdout;
    assert!(report.contains("public.t: equal") && report.contains("2 different, such as (-3)"), "{report}");
    load.stop();
}

#[test]
fn a_parent_must_show_its_partitions_and_no_other_rows() {
    const TABLES: &str = "
        CREATE TABLE sale(id int PRIMARY KEY) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF sale FOR VALUES FROM (0) TO (10);
        CREATE TABLE high PARTITION OF sale FOR VALUES FROM (10) TO (20) PARTITION BY LIST (id);
        CREATE TABLE eleven PARTITION OF high FOR VALUES IN (11);";
    let rig = Rig::new(&format!("{TABLES} INSERT INTO sale VALUES (1), (11)"));
    rig.subscriber.sql(&format!("{TABLES} CREATE TABLE own PARTITION OF high FOR VALUES IN (12)"));
    rig.start_live();
    rig.run(&["verify", "s"]).exits(0);

    rig.subscriber.sql("INSERT INTO own VALUES (12)");
    let report = rig.run(&["verify", "s"]).exits(3).stdout;
    assert!(report.contains("public.sale: on the subscriber it shows the rows of public.own"), "{report}");

    rig.subscriber.sql("DROP TABLE own; ALTER TABLE sale DETACH PARTITION high");
    let report: Value = rig.run(&["verify", "s", "--json"]).exits(3).stdout.parse().unwrap();
    let detached = "public.sale: its partition public.eleven is not attached on the subscriber";
    assert_eq!((&report["equal"], &report["parents"]["differences"]), (&false.into(), &vec![detached].into()));
    rig.run(&["verify", "s", "public.low"]).exits(0);
}

#[test]
fn like_findings_are_folded_and_one_grant_serves_later_tables_too() {
    let mut rig = Rig::new(&format!("{MANY} CREATE SCHEMA s; CREATE TABLE s.\"Odd one\"(id int PRIMARY KEY)"));
    rig.publish();
    let role = rig.create_role(&rig.publisher, "REPLICATION");
    rig.config.set("publisher", "url", role.url());
    let text = rig.run(&["check"]).exits(1).stdout;
    assert!(text.contains("and 40 more like it") && text.contains("42 errors") && text.lines().count() < 40, "{text}");
    let finding = folded(&rig, "may not read");
    assert_eq!((&finding["count"], &finding["tables"][40]), (&41.into(), &"s.\"Odd one\"".into()));
    rig.publisher.sql(finding["remedy"].as_str().unwrap());
    rig.publisher.sql("CREATE SCHEMA later; CREATE TABLE later.t(id int PRIMARY KEY)");
    rig.run(&["check"]).exits(0);
}

#[test]
fn check_finds_the_tables_that_the_role_could_not_write_or_alter() {
    let mut rig = Rig::new(MANY);
    rig.publish();
    let role = rig.create_role(&rig.subscriber, "");
    rig.subscriber.sql(&format!("{MANY} GRANT CREATE ON DATABASE :\"DBNAME\" TO {}", rig.name));
    rig.config.set("subscriptions.s", "url", role.url());
    let mend = |words| {
        let finding = folded(&rig, words);
        rig.subscriber.sql(&finding["remedy"].as_str().unwrap().replace("on the subscriber, ", ""));
    };
    mend("lacks rights");
    let later = "CREATE TABLE later(id int PRIMARY KEY)";
    _ = (rig.publisher.sql(later), rig.subscriber.sql(later));
    let text = rig.run(&["check"]).exits(0).stdout;
    assert!(text.contains("may not alter public.later") && text.contains("38 more remedies"), "{text}");
    mend("may not alter");
    assert!(!rig.run(&["check"]).exits(0).stdout.contains("may not alter"));
}

#[test]
fn cutover_names_what_was_not_carried() {
    let rig = Rig::new(
        "CREATE TABLE sale(id int PRIMARY KEY) PARTITION BY LIST (id); CREATE TABLE part PARTITION OF sale DEFAULT;
         CREATE TABLE apart(id int); CREATE UNLOGGED TABLE cache(id int); SELECT lo_from_bytea(0, 'x');
         CREATE MATERIALIZED VIEW total AS SELECT 1; CREATE MATERIALIZED VIEW unused AS SELECT 1 WITH NO DATA;
         CREATE PUBLICATION p FOR TABLE sale WITH (publish_via_partition_root)",
    );
    rig.subscriber.sql(
        "CREATE TABLE sale(id int PRIMARY KEY) PARTITION BY LIST (id); CREATE TABLE part PARTITION OF sale DEFAULT",
    );
    rig.start_live();
    let said = rig.run(&["cutover", "s", "--quiet", "100ms"]).exits(0).stdout;
    for line in
        ["the publisher has 1\n", "not replicated: public.cache\n", "out: public.apart\n", "primary: public.total\n"]
    {
        assert!(said.contains(line), "{said}");
    }
}

fn folded(rig: &Rig, words: &str) -> Value {
    let report: Value = rig.run(&["check", "--json"]).stdout.parse().unwrap();
    let all = report["findings"].as_array().unwrap().iter();
    let like: Vec<_> = all.filter(|finding| finding["problem"].as_str().unwrap().contains(words)).collect();
    assert_eq!(like.len(), 1, "{report}");
    like[0].clone()
}
