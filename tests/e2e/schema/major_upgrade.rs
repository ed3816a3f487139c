//! The guide to upgrading PostgreSQL, as it is written. `make test-major-upgrade` runs it from 14 to 18 and back.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::process::Command;

use tokio_postgres::Config;
use walrace_tests::{Load, Process, Rig, code_blocks};

const SHOP: &str = "
    CREATE TABLE customer(id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, name text NOT NULL, seen int DEFAULT 0);
    CREATE TABLE sale(id serial, day int, customer int REFERENCES customer, PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
    CREATE TABLE sale_1 PARTITION OF sale FOR VALUES FROM (0) TO (10);
    CREATE FUNCTION count_sale() RETURNS trigger LANGUAGE plpgsql AS
        'BEGIN UPDATE customer SET seen = seen + 1 WHERE id = NEW.customer; RETURN NEW; END';
    CREATE TRIGGER counted AFTER INSERT ON sale FOR EACH ROW EXECUTE FUNCTION count_sale();
    CREATE VIEW regulars AS SELECT name FROM customer WHERE seen > 1;
    GRANT SELECT ON regulars TO pg_monitor;
    INSERT INTO customer(name) VALUES ('Ann');";
const SELL: &str = "INSERT INTO sale(day, customer) VALUES (1, 1);";
const IS_COUNTED: &str = "SELECT (SELECT sum(seen) FROM customer) = (SELECT count(*) FROM sale)";

#[test]
fn the_guide_moves_a_database_under_load_and_migrations_and_moves_it_back() {
    let rig = Rig::new(SHOP);
    let (old, new) = (&rig.publisher, &rig.subscriber);
    let passwords = rig.folder().join(".pgpass");
    let mut file = File::options().create_new(true).write(true).mode(0o600).open(&passwords).unwrap();
    for server in [old, new].map(|server| server.url().parse::<Config>().unwrap()) {
        writeln!(file, "*:{}:*:*:{}", server.get_ports()[0], str::from_utf8(server.get_password().unwrap()).unwrap())
            .unwrap();
    }
    let start = |block: &str| {
        let path = format!("{}:{}", rig.binary.parent().unwrap().display(), std::env::var("PATH").unwrap());
        let mut shell = Command::new("bash");
        shell.args(["-ec", block]).current_dir(rig.folder()).env_remove("WALRACE_CONFIG").env("PGPASSFILE", &passwords);
        Process::spawn(shell.env("PATH", path).env("OLD", old.url()).env("NEW", new.url()), "")
    };
    let run = |block: &str| _ = start(block).finish().exits(0);
    let [prepare, forth, compare, cut_over, back, go_back, clean_up] =
        code_blocks("upgrading-postgresql.md", "sh").try_into().unwrap();

    run(&prepare);
    let (service, load) = (start(&format!("exec {forth}")), Load::at_rate(old, 50, 600, SELL));
    old.sql("ALTER TABLE customer ADD plan text NOT NULL DEFAULT 'free'; CREATE INDEX ON sale(customer)");
    run(&compare);
    old.sql("CREATE TABLE sale_2 PARTITION OF sale FOR VALUES FROM (10) TO (20); INSERT INTO sale VALUES (0, 11, 1)");
    load.stop();
    run(&cut_over);
    drop(service);

    new.sql(&format!("{SELL} INSERT INTO customer(name) VALUES ('Bo'); ALTER TABLE customer ADD CHECK (seen >= 0)"));
    let service = start(&format!("exec {back}"));
    new.sql("CREATE VIEW plans AS SELECT plan FROM customer; UPDATE customer SET plan = 'paid'");
    run(&go_back);
    for rows in ["TABLE customer ORDER BY id", "TABLE sale ORDER BY id"] {
        assert_eq!(old.sql(rows), new.sql(rows));
    }
    old.sql(&format!("{SELL} INSERT INTO customer(name) VALUES ('Cy')"));
    assert!(old.holds(IS_COUNTED) && new.holds(IS_COUNTED));
    assert_eq!(old.sql("TABLE plans ORDER BY 1"), "free\npaid\npaid");
    drop(service);
    run(&clean_up);
    for server in [old, new] {
        assert_eq!(server.sql("SELECT slot_name FROM pg_replication_slots WHERE database = current_database()"), "");
    }
}
