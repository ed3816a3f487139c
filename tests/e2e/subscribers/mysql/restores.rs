//! A backup that is restored while apply runs.

use walrace_tests::Rig;

use crate::engines::{Engine, Subscriber};

#[test]
fn what_a_backup_lacks_is_applied_again() {
    let mut rig = Rig::new("CREATE TABLE t(n int); INSERT INTO t VALUES (0)");
    let db = Subscriber::of(Engine::MariaDb, &mut rig, "");
    rig.start_live();
    let each = |sql: &str| ["t", "walrace_ledger", "walrace_subscription"].map(|table| sql.replace('%', table));
    db.sql(&each("CREATE TABLE old_% LIKE %; INSERT INTO old_% SELECT * FROM %;").concat());
    rig.publisher.sql("INSERT INTO t SELECT generate_series(1, 100)");
    rig.wait();
    db.sql(&format!("RENAME TABLE {}", each("% TO lost_%, old_% TO %").join(", ")));
    rig.publisher.sql("INSERT INTO t VALUES (101)");
    db.assert_same(&rig, "SELECT count(*), sum(n) FROM t");
}

#[test]
fn a_backup_from_before_the_first_copy_is_filled_again() {
    let mut rig = Rig::new(crate::ONE_ROW);
    let db = Subscriber::of(Engine::MariaDb, &mut rig, "");
    rig.start_live();
    db.sql("DROP TABLE t, walrace_ledger, walrace_orders, walrace_skipped, walrace_subscription");
    rig.publisher.sql("INSERT INTO t VALUES (2, 'later')");
    db.assert_same(&rig, "SELECT id, v FROM t ORDER BY id");
}
