//! PostgreSQL as people have it: behind a pooler, and under another currency.

use std::fs;
use std::process::Command;

use walrace_tests::{Cluster, Database, Process, Rig, Stack, eventually, free_port, repository};

use crate::ONE_ROW;

/// PgBouncer in front of the rig's subscriber, and the way in.
fn pool(rig: &Rig, mode: &str) -> (Process, Database) {
    let server: tokio_postgres::Config = rig.subscriber.url().parse().unwrap();
    let (port, password) = (free_port(), str::from_utf8(server.get_password().unwrap()).unwrap());
    let settings = format!(
        "[databases]\npool = host=127.0.0.1 port={} dbname={} user={} password={password}\n\
         [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n\
         ignore_startup_parameters = options\npool_mode = {mode}\n",
        server.get_ports()[0],
        server.get_dbname().unwrap(),
        server.get_user().unwrap(),
    );
    let file = rig.folder().join("pool.ini");
    fs::write(&file, settings).unwrap();
    let process = Process::spawn(Command::new(repository().join("deploy/local/pgbouncer")).arg(file), "");
    let pool = Database::new(format!("postgres://any@127.0.0.1:{port}/pool"));
    eventually("the pooler takes connections", || {
        assert!(process.is_running(), "{}", process.stderr());
        pool.try_sql("SELECT").is_ok()
    });
    (process, pool)
}

#[test]
fn a_pooler_in_transaction_mode_is_refused_before_anything_is_set() {
    const SETTINGS: &str = "SHOW search_path; SHOW session_replication_role";
    let mut rig = Rig::new(ONE_ROW);
    let (_process, pool) = pool(&rig, "transaction");
    let before = pool.sql(SETTINGS);
    rig.config.set("subscriptions.s", "url", pool.url());
    rig.start();
    rig.assert_stops(&["pooler in transaction mode"]);
    assert!(rig.run(&["check"]).exits(1).text().contains("pooler in transaction mode"));
    assert_eq!(pool.sql(SETTINGS), before);
}

#[test]
fn a_pooler_in_session_mode_works() {
    let mut rig = Rig::new(ONE_ROW);
    let (_process, pool) = pool(&rig, "session");
    rig.config.set("subscriptions.s", "url", pool.url());
    rig.start_live();
    rig.publisher.sql("UPDATE t SET v = 'changed'");
    rig.assert_same();
}

#[test]
fn money_is_copied_only_between_currencies_with_the_same_decimal_places() {
    const YEN: &str = "SELECT format('ALTER DATABASE %I SET lc_monetary = yen', current_database()) \\gexec";
    let cluster = Cluster::start_with_locale_without_cents("yen");
    let mut rig = Rig::on(Stack { publisher: cluster.server(), ..Stack::shared() }, "");
    rig.publisher.sql(YEN);
    rig.publisher.sql("CREATE TABLE t(id int PRIMARY KEY, price money); INSERT INTO t VALUES (1, 1500)");
    let alike = rig.create_database(&cluster.server(), "alike", "");
    alike.sql(YEN);
    rig.config.add_subscription("alike", "p", &alike);
    rig.start();
    rig.try_wait(&["s"]).exits(1).says(&["price", "lc_monetary"]);
    rig.publisher.sql("INSERT INTO t VALUES (2, 2500)");
    rig.try_wait(&["alike"]).exits(0);
    assert_eq!(alike.sql("SELECT price::numeric FROM t ORDER BY id"), "1500\n2500");
    assert_eq!(rig.subscriber.count("t"), 0);
}
