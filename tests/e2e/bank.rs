//! A workload that shows every fault: a lost or repeated transaction in its keyless ledger, and a torn one in its sums.

use walrace_tests::{Database, Load, Rig, eventually};

pub(crate) const TABLES: &str = "
    CREATE TABLE account(id int PRIMARY KEY, balance int NOT NULL, filler text);
    INSERT INTO account SELECT g, 0, repeat('x', 100) FROM generate_series(1, 10000) g;
    CREATE TABLE ledger(payer int, payee int, amount int);
    ALTER TABLE ledger REPLICA IDENTITY FULL;";

/// Payers come before payees, so transfers cannot deadlock.
const TRANSFER: &str = r"
\set payer random(1, 5000)
\set payee random(5001, 10000)
\set amount random(1, 100)
BEGIN;
UPDATE account SET balance = balance - :amount WHERE id = :payer;
UPDATE account SET balance = balance + :amount WHERE id = :payee;
INSERT INTO ledger VALUES (:payer, :payee, :amount);
END;
";

pub(crate) const BALANCED: &str = "
    SELECT sum(balance) = 0 AND sum(abs(balance)) = (SELECT 2 * coalesce(sum(amount), 0) FROM ledger) FROM account";

/// Returns once transfers are under way.
pub(crate) fn start_transfers(rig: &Rig) -> Load {
    let before = rig.publisher.count("ledger");
    let load = Load::start(&rig.publisher, 300, TRANSFER);
    eventually("transfers begin", || rig.publisher.count("ledger") > before);
    load
}

/// Waits until a live subscriber has transfers that are yet to be made, checking its sums at every look.
#[track_caller]
pub(crate) fn assert_flows(rig: &Rig, subscriber: &Database) {
    let target = rig.publisher.count("ledger") + 50;
    eventually("new transfers arrive", || {
        assert!(subscriber.holds(BALANCED), "the subscriber showed a state that the publisher never had");
        subscriber.count("ledger") >= target
    });
}
