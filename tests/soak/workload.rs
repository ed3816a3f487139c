//! What the application does. A torn transaction shows in the sums, and a lost or doubled one in the keyless ledger.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle, sleep};
use std::time::Duration;

use walrace_tests::Database;

pub(crate) const STOCK: u64 = 10_000;

/// Nothing writes to `stock`, which gives copies their length. No subscriber takes `ballast`.
pub(crate) fn tables() -> String {
    format!(
        "CREATE TABLE account(id int PRIMARY KEY, balance int NOT NULL);
         INSERT INTO account SELECT generate_series(1, 200), 0;
         CREATE TABLE ledger(payer int, payee int, amount int);
         ALTER TABLE ledger REPLICA IDENTITY FULL;
         CREATE TABLE seat(id int PRIMARY KEY, place int UNIQUE DEFERRABLE);
         INSERT INTO seat SELECT g, g FROM generate_series(1, 20) g;
         CREATE TABLE doc(id int PRIMARY KEY, n int, body text);
         ALTER TABLE doc ALTER body SET STORAGE EXTERNAL;
         INSERT INTO doc SELECT g, 0, repeat(md5(g::text), 1000) FROM generate_series(1, 5) g;
         CREATE TABLE stock(id int PRIMARY KEY, label text);
         INSERT INTO stock SELECT g, repeat(md5(g::text), 6) FROM generate_series(1, {STOCK}) g;
         CREATE TABLE badge(id int PRIMARY KEY, code int UNIQUE);
         INSERT INTO badge SELECT g, g FROM generate_series(1, 500) g;
         CREATE TABLE ballast(filler text);
         CREATE TABLE mark(name text PRIMARY KEY);
         CREATE FUNCTION transfer(payer int, payee int, amount int) RETURNS void LANGUAGE sql AS '
             UPDATE account SET balance = balance - amount WHERE id = payer;
             INSERT INTO ledger VALUES (payer, payee, amount);
             UPDATE account SET balance = balance + amount WHERE id = payee';"
    )
}

/// The steady load leaves accounts 100 and 200 to these. Each badge takes the code that the one before it gave up, so
/// unique values move between the batches that several writers have.
pub(crate) const BACKLOG: &str = "
    SET synchronous_commit = off;
    DO $$ DECLARE free int := (SELECT max(code) + 1 FROM badge); BEGIN FOR n IN 1..1500 LOOP
        PERFORM transfer(100, 200, n);
        UPDATE badge SET code = free FROM badge was WHERE was.id = badge.id AND badge.id = 1 + n * 37 % 500
            RETURNING was.code INTO free;
        COMMIT;
    END LOOP; END $$;
    RESET synchronous_commit;
    INSERT INTO mark VALUES ('backlog');";

/// Larger than a batch of apply, and than a Kafka transaction of capture. The ballast is small until it is decoded.
pub(crate) const HUGE: &str = "
    BEGIN;
    UPDATE account SET balance = balance - 2000 WHERE id = 100;
    INSERT INTO ledger SELECT 100, 200, 1 FROM generate_series(1, 1000);
    INSERT INTO ballast SELECT repeat('x', 1100000) FROM generate_series(1, 70);
    INSERT INTO ledger SELECT 100, 200, 1 FROM generate_series(1, 1000);
    UPDATE account SET balance = balance + 2000 WHERE id = 200;
    INSERT INTO mark VALUES ('huge');
    COMMIT;";

const PAUSE: Duration = Duration::from_millis(400);

/// A thread that repeats something until it is dropped.
pub(crate) struct Repeating {
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Repeating {
    pub(crate) fn start(pause: Duration, mut step: impl FnMut() + Send + 'static) -> Self {
        let stop = Arc::new(AtomicBool::new(false));
        let stopped = stop.clone();
        let thread = thread::spawn(move || {
            while !stopped.load(Ordering::Relaxed) {
                step();
                sleep(pause);
            }
        });
        Self { stop, thread: Some(thread) }
    }
}

impl Drop for Repeating {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
        _ = self.thread.take().map(JoinHandle::join);
    }
}

/// A statement that meets a crash may or may not have committed. Either is fine, as the publisher is the oracle.
pub(crate) fn start(publisher: Database, seed: u64) -> Repeating {
    let (mut random, mut session) = (fastrand::Rng::with_seed(seed), None);
    Repeating::start(PAUSE, move || {
        let statement = statement(&mut random);
        session = session.take().or_else(|| publisher.try_session().ok()).filter(|it| it.try_value(&statement).is_ok());
    })
}

fn statement(random: &mut fastrand::Rng) -> String {
    let doc = random.u32(1..=5);
    // A copy holds its tables' locks.
    let alter = "SET LOCAL lock_timeout = '100ms'; ALTER TABLE doc";
    match random.u32(..100) {
        0 => format!("{alter} ADD IF NOT EXISTS extra{doc} int DEFAULT {}", random.u8(..)),
        1 => format!("{alter} DROP IF EXISTS extra{doc}"),
        2 if doc == 1 => format!("{alter} ALTER n TYPE bigint USING n + 1"),
        3..6 => format!(
            "UPDATE doc SET body = repeat(md5('{}'), {}) WHERE id = {doc}",
            random.u32(..),
            random.u32(100..40_000)
        ),
        6..20 => format!("UPDATE doc SET n = n + 1 WHERE id = {doc}"),
        20..35 => "UPDATE seat SET place = place + 1".to_owned(),
        _ => format!("SELECT transfer({}, {}, {})", random.u32(1..100), random.u32(101..200), random.u32(1..1000)),
    }
}
