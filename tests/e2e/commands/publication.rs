//! `walrace publication`.

use walrace_tests::Rig;

const TABLES: &str = "
    CREATE TABLE keyed(id int PRIMARY KEY, v text);
    CREATE TABLE keyless(id int, v text);
    CREATE TABLE whole(id int, v text); ALTER TABLE whole REPLICA IDENTITY FULL;
    CREATE TABLE computed(id int, twice int GENERATED ALWAYS AS (id * 2) STORED); ALTER TABLE computed REPLICA IDENTITY FULL;
    CREATE TABLE deferred(id int PRIMARY KEY DEFERRABLE, v text);
    CREATE TABLE parent(id int PRIMARY KEY, v text); CREATE TABLE heir() INHERITS (parent);
    CREATE TABLE root(id int, v text) PARTITION BY LIST (id); CREATE TABLE leaf PARTITION OF root DEFAULT;";

#[test]
fn it_refuses_what_would_make_writes_fail_and_nothing_else() {
    let rig = Rig::new(TABLES);
    let mut cases: Vec<(&[&str], &str)> = vec![
        (&["keyless"], "keyless has no replica identity"),
        (&["--all-tables"], "keyless has no replica identity"),
        (&["deferred"], "no replica identity"),
        (&["parent"], "heir has no replica identity"),
        (&["root"], "leaf has no replica identity"),
        (&["absent"], "no table absent"),
        (&["keyless", "--publish", "insert,truncate"], ""),
        (&["keyed", "whole"], ""),
    ];
    if rig.publisher.version() >= 15 {
        cases.extend([
            (&["keyed", "--where", "v = 'x'"][..], "outside its replica identity"),
            (&["keyed", "--columns", "v"], "column list without id"),
            (&["whole", "--columns", "id,v"], "REPLICA IDENTITY FULL"),
            (&["keyed", "--where", "id > 5", "--columns", "id"], ""),
            (&["whole", "--where", "v = 'x'"], ""),
        ]);
    } else {
        cases.extend([
            (&["keyed", "--where", "id > 5"][..], "PostgreSQL 15"),
            (&["keyed", "--columns", "id"], "PostgreSQL 15"),
        ]);
    }
    cases.push((&["computed"], if rig.publisher.version() >= 18 { "generated column" } else { "" }));
    for (arguments, refusal) in cases {
        let output = rig.run(&[&["publication", "create", "p"], arguments].concat());
        output.exits((!refusal.is_empty()).into()).says(&[refusal]);
        assert_eq!(rig.publisher.count("pg_publication"), u64::from(refusal.is_empty()));
        rig.publisher
            .sql("UPDATE keyed SET v = ''; DELETE FROM keyless; DELETE FROM whole; DROP PUBLICATION IF EXISTS p");
    }
}

#[test]
fn a_virtual_column_rules_out_full_identity_whatever_the_publication_sends() {
    let rig = Rig::new(TABLES);
    let (kind, options, refusal) = match rig.publisher.version() {
        18.. => ("VIRTUAL", "WITH (publish_generated_columns = stored)", "virtual generated column"),
        _ => ("STORED", "", ""),
    };
    rig.publisher.sql(&format!(
        "ALTER TABLE whole ADD twice int GENERATED ALWAYS AS (id * 2) {kind}; CREATE PUBLICATION p FOR TABLE keyed {options}"
    ));
    rig.run(&["publication", "add-table", "p", "whole"]).exits((!refusal.is_empty()).into()).says(&[refusal]);
    rig.publisher.sql("UPDATE whole SET id = 2");
}

#[test]
fn it_names_the_lock_that_it_gives_up_on() {
    let rig = Rig::new(&format!("{TABLES} CREATE PUBLICATION p FOR TABLE keyed"));
    let holder = rig.publisher.session();
    let pid = holder.value("BEGIN; LOCK whole IN SHARE MODE; SELECT pg_backend_pid()").unwrap();
    rig.run(&["publication", "add-table", "p", "whole"]).exits(1).says(&[&format!("pid {pid} on public.whole")]);
}

#[test]
fn it_removes_only_with_consent_and_sql_only_prints() {
    let rig = Rig::new(TABLES);
    let run = |arguments: &[&str]| rig.run(&[&["publication"], arguments].concat());
    let sql = run(&["create", "p", "keyed", "--sql"]).exits(0).stdout;
    assert_eq!(rig.publisher.count("pg_publication"), 0);
    rig.publisher.sql(&sql);
    run(&["add-table", "p", "keyless"]).exits(1);
    run(&["add-table", "p", "whole"]).exits(0);
    run(&["remove-table", "p", "keyed"]).exits(1).says(&["--yes"]);
    run(&["drop", "p"]).exits(1).says(&["--yes"]);
    run(&["remove-table", "p", "keyed", "--yes"]).exits(0);
    assert_eq!(run(&["list"]).exits(0).stdout, "p: insert, update, delete, truncate\n  public.whole\n");
    run(&["drop", "p", "--yes"]).exits(0);
    assert_eq!(rig.publisher.count("pg_publication"), 0);
}
