//! Capture works out a publication's tables from the catalog, and must agree with the server.

use walrace_tests::{Cluster, Rig};

const TABLES: &str = "
    CREATE SCHEMA s; CREATE TABLE s.plain(id int); CREATE UNLOGGED TABLE s.scratch(id int);
    CREATE TABLE parent(id int); CREATE TABLE s.heir() INHERITS (parent);
    CREATE TABLE s.root(id int, v int) PARTITION BY RANGE (id);
    CREATE TABLE s.leaf PARTITION OF s.root FOR VALUES FROM (0) TO (10);
    CREATE UNLOGGED TABLE unlogged_leaf PARTITION OF s.root FOR VALUES FROM (10) TO (20);
    CREATE TABLE branch PARTITION OF s.root FOR VALUES FROM (20) TO (30) PARTITION BY RANGE (id);
    CREATE TABLE twig PARTITION OF branch DEFAULT;
    CREATE TABLE outside(id int) PARTITION BY RANGE (id); CREATE TABLE s.inside PARTITION OF outside DEFAULT;";

#[test]
fn the_tables_are_those_that_the_server_lists() {
    let rig = Rig::new(TABLES);
    let mut scopes = vec!["ALL TABLES", "TABLE parent, branch", "TABLE ONLY parent, s.root, twig"];
    let mut filter = "NULL";
    if rig.publisher.version() >= 15 {
        scopes.extend(["TABLES IN SCHEMA s, TABLE s.plain WHERE (id > 0)", "TABLE s.root, twig WHERE (v > 0)"]);
        filter = "rowfilter";
    }
    for (n, scope) in scopes.iter().enumerate() {
        for via_root in [false, true] {
            rig.publisher.sql(&format!(
                "CREATE PUBLICATION p{n}_{via_root} FOR {scope} WITH (publish = 'insert', publish_via_partition_root = {via_root})"
            ));
        }
    }
    let listed = rig.publisher.sql(&format!(
        r#"SELECT pubname || ': insert' || string_agg(DISTINCT line COLLATE "C", '') FROM pg_publication_tables,
                  concat(E'\n  ', schemaname, '.', tablename, ' WHERE ' || {filter}) line
           GROUP BY pubname ORDER BY pubname"#
    ));
    let ours = rig.run(&["publication", "list"]).exits(0).stdout;
    assert_eq!(ours.replace(" of all tables", "").replace(" (not in the configuration)", "").trim_end(), listed);
}

#[test]
fn a_member_that_came_and_went_is_found_after_a_crash_which_alone_is_no_doubt() {
    let mut cluster = Cluster::start();
    let rig = Rig::on(cluster.servers(), "");
    let filter = if rig.publisher.version() >= 15 { "WHERE (id < 10)" } else { "" };
    rig.publisher.sql(
        "CREATE TABLE m(id int PRIMARY KEY) PARTITION BY RANGE (id); CREATE TABLE m1 PARTITION OF m DEFAULT;
         CREATE PUBLICATION p FOR TABLE m",
    );
    rig.start_live();
    cluster.crash();
    cluster.resume();
    rig.wait();
    assert!(!rig.logs().contains("reconciling"), "{}", rig.logs());

    rig.kill();
    rig.publisher.sql(&format!(
        "ALTER PUBLICATION p ADD TABLE m1 {filter}; INSERT INTO m VALUES (1), (11); ALTER PUBLICATION p DROP TABLE m1;
         CHECKPOINT"
    ));
    cluster.crash();
    cluster.resume();
    rig.start();
    rig.assert_same();
}

#[test]
fn check_names_a_partition_that_is_outside_the_stream() {
    let rig = Rig::new(&format!(
        "{TABLES} CREATE FOREIGN DATA WRAPPER nothing; CREATE SERVER nowhere FOREIGN DATA WRAPPER nothing;
         CREATE FOREIGN TABLE foreign_leaf PARTITION OF s.root FOR VALUES FROM (30) TO (40) SERVER nowhere;"
    ));
    for (scope, status) in [("ALL TABLES", 0), ("TABLE s.root", 1)] {
        rig.publisher
            .sql(&format!("DROP PUBLICATION IF EXISTS p; CREATE PUBLICATION p FOR {scope} WITH (publish = 'insert')"));
        let said = rig.run(&["check"]).exits(status).text();
        assert!(
            said.contains("unlogged_leaf is unlogged") && said.contains("foreign_leaf is a foreign table"),
            "{said}"
        );
    }
}
