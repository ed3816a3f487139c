//! Updates that are valid as a statement apply with the subscriber's unique constraints on.

use walrace_tests::{Rig, assert_same_query};

use crate::modes::Modes;

#[test]
fn only_updates_that_could_collide_become_pairs() {
    let table = |unique: &str| format!("CREATE TABLE t(pk int PRIMARY KEY, uq int {unique}, rg int);");
    let mut rig = Rig::new(&(table("UNIQUE DEFERRABLE") + "INSERT INTO t VALUES (1, 1, 1), (2, 2, 1)"));
    let audited = rig.add_subscriber("audited", "p");
    rig.subscriber.sql(&table("UNIQUE"));
    audited.sql(&table("UNIQUE"));
    audited.sql(
        "CREATE TABLE audit(n serial, command text, xid xid8 DEFAULT pg_current_xact_id());
         CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS $$
         BEGIN INSERT INTO audit(command) VALUES (left(TG_OP, 1) || coalesce(NEW.pk, OLD.pk)); RETURN NULL; END $$;
         CREATE TRIGGER audit AFTER INSERT OR UPDATE OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION audit();
         ALTER TABLE t ENABLE ALWAYS TRIGGER audit",
    );
    let apply = rig.start_live().apply;

    for (statements, commands, pairs_so_far) in [
        ("UPDATE t SET rg = 2", "U1 U2", 0),
        ("UPDATE t SET uq = uq + 1", "D1 D2 I1 I2", 2),
        ("UPDATE t SET uq = uq + 1 WHERE pk = 2", "U2", 2),
        ("UPDATE t SET uq = uq, rg = 3", "U1 U2", 2),
        ("INSERT INTO t VALUES (3, 9, 0); UPDATE t SET rg = 1 WHERE pk = 3; DELETE FROM t WHERE pk = 3", "I3 U3 D3", 2),
    ] {
        audited.sql("DELETE FROM audit");
        rig.publisher.sql(&format!("BEGIN; {statements}; COMMIT"));
        rig.assert_same();
        assert_same_query(&rig.publisher, &audited, "TABLE t");
        let seen = audited.sql("SELECT string_agg(command, ' ' ORDER BY n) FROM audit GROUP BY xid");
        assert_eq!(seen, commands, "after {statements}");
        for name in ["s", "audited"] {
            apply.await_metric(
                &format!(r#"walrace_apply_bounded_updates_total{{subscription="{name}"}}"#),
                pairs_so_far,
            );
        }
    }
}

#[test]
fn shifts_swaps_and_rotations_pass_every_kind_of_constraint() {
    const TABLES: [&str; 8] = ["keyed", "plain", "composite", "partial", "expression", "computed", "excluded", "split"];
    let mut rig = Rig::new("");
    let create = |table| format!("CREATE TABLE {table}(id int PRIMARY KEY, u int, g int);");
    rig.publisher.sql(&TABLES.map(create).concat());
    rig.publisher
        .sql(&TABLES.map(|table| format!("INSERT INTO {table} SELECT g, g, 1 FROM generate_series(1, 6) g;")).concat());
    rig.publisher
        .sql("ALTER TABLE keyed DROP CONSTRAINT keyed_pkey, ADD PRIMARY KEY (u) DEFERRABLE, REPLICA IDENTITY FULL");
    let constraints = "
        CREATE TABLE keyed(id int, u int PRIMARY KEY, g int);
        CREATE UNIQUE INDEX ON plain(u);
        CREATE UNIQUE INDEX ON composite(g, u);
        CREATE UNIQUE INDEX ON partial(g) WHERE u = 3;
        CREATE UNIQUE INDEX ON expression((u * 2));
        ALTER TABLE computed ADD twice int GENERATED ALWAYS AS (u * 2) STORED UNIQUE;
        ALTER TABLE excluded ADD EXCLUDE USING gist (int4range(u, u + 1) WITH &&);
        CREATE TABLE split(id int, u int UNIQUE, g int) PARTITION BY RANGE (u);
        CREATE TABLE low PARTITION OF split FOR VALUES FROM (MINVALUE) TO (4);
        CREATE TABLE high PARTITION OF split DEFAULT";
    let modes = Modes::all(&mut rig, &(TABLES[1..7].iter().copied().map(create).collect::<String>() + constraints), "");
    rig.start_live();

    let columns = TABLES.map(|table| format!("(SELECT '{table}', id, u, g FROM {table})"));
    for change in ["u = u + 1", "u = u - 1", "u = 5 - u WHERE u IN (2, 3)", "u = u % 6 + 1", "u = 7 - u"] {
        rig.publisher.sql(&TABLES.map(|table| format!("UPDATE {table} SET {change};")).concat());
        modes.assert_same(&rig, &columns.each_ref().map(String::as_str));
    }
}

#[test]
fn pairs_and_parked_rows_keep_what_the_update_does_not_carry() {
    let mut rig = Rig::new(
        "CREATE TABLE seat(id int PRIMARY KEY, place int UNIQUE DEFERRABLE INITIALLY DEFERRED, n int, body text);
         ALTER TABLE seat ALTER body SET STORAGE EXTERNAL;
         INSERT INTO seat SELECT g, g, 0, repeat(g::text, 9000) FROM generate_series(1, 4) g",
    );
    let tables =
        "CREATE TABLE seat(id int PRIMARY KEY, place int UNIQUE, n int, body text, remark text DEFAULT 'none');
                  CREATE TABLE booking(seat int REFERENCES seat ON DELETE CASCADE)";
    let modes = Modes::all(&mut rig, tables, "");
    rig.start_live();
    modes.sql("UPDATE seat SET remark = 'mine' || id; INSERT INTO booking VALUES (1), (2)");
    rig.publisher.sql(
        "BEGIN;
         UPDATE seat SET place = place + 1;
         UPDATE seat SET n = 1;
         INSERT INTO seat VALUES (5, 5, 0, repeat('5', 9000));
         UPDATE seat SET n = 2 WHERE id = 5;
         UPDATE seat SET id = 6 WHERE id = 3;
         DELETE FROM seat WHERE id = 4;
         COMMIT",
    );
    modes.assert_same(&rig, &["(SELECT id, place, n, md5(body) FROM seat)"]);
    let own = "SELECT id, remark, (SELECT count(*) FROM booking WHERE seat = id) FROM seat ORDER BY id";
    modes.assert_rows(&rig, own, "1|mine1|1\n2|mine2|1\n5|none|0\n6|mine3|0");
}

#[test]
fn rows_trade_partitions_that_have_unique_indexes_of_their_own() {
    let mut rig = Rig::new(
        "CREATE TABLE t(id int PRIMARY KEY, region int, u int, UNIQUE (region, u) DEFERRABLE);
         INSERT INTO t VALUES (1, 1, 7), (2, 2, 7)",
    );
    let tables = "CREATE TABLE t(id int, region int, u int) PARTITION BY LIST (region);
                  CREATE TABLE one PARTITION OF t (UNIQUE (u)) FOR VALUES IN (1);
                  CREATE TABLE two PARTITION OF t (UNIQUE (u)) FOR VALUES IN (2)";
    let modes = Modes::all(&mut rig, tables, "");
    rig.start_live();
    rig.publisher.sql("UPDATE t SET region = 3 - region");
    modes.assert_same(&rig, &["t"]);
}

#[test]
fn a_parked_insert_gets_the_default_of_a_column_that_refuses_null() {
    let mut rig = Rig::new(
        "CREATE TABLE t(id int PRIMARY KEY, u int UNIQUE DEFERRABLE INITIALLY DEFERRED); INSERT INTO t VALUES (1, 1)",
    );
    let tables = "CREATE DOMAIN required AS text NOT NULL;
                  CREATE TABLE t(id int PRIMARY KEY, u int UNIQUE, remark required DEFAULT 'none')";
    let modes = Modes::all(&mut rig, tables, "");
    rig.start_live();
    rig.publisher.sql("BEGIN; INSERT INTO t VALUES (2, 1); DELETE FROM t WHERE id = 1; COMMIT");
    modes.assert_rows(&rig, "TABLE t", "2|1|none");
}

#[test]
fn a_shift_of_two_million_rows_fits_in_memory() {
    const ROWS: u64 = 2_000_000;
    const LIMIT: u64 = 150_000_000;
    // On a shared server, so long a transaction would hold up every other test's slots.
    let cluster = walrace_tests::Cluster::start();
    let rig = Rig::on(cluster.servers(), "");
    rig.publisher.sql(&format!(
        "CREATE TABLE t(id int PRIMARY KEY, u int);
         INSERT INTO t SELECT g, g FROM generate_series(1, {ROWS}) g"
    ));
    rig.subscriber.sql("CREATE TABLE t(id int PRIMARY KEY, u int UNIQUE)");
    let services = rig.start_live();
    rig.publisher.sql("UPDATE t SET u = u + 1");
    assert!((0..10).any(|_| rig.try_wait(&[]).status.success()), "the transaction did not arrive");
    assert_same_query(&rig.publisher, &rig.subscriber, "SELECT count(*), sum(hashtext(t::text)) FROM t");
    let (capture, apply) = (services.capture.peak_memory(), services.apply.peak_memory());
    println!("peak bytes: capture {capture}, apply {apply}");
    assert!(capture < LIMIT && apply < LIMIT);
}
