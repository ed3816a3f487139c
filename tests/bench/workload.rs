//! What the peers are given to replicate.

use crate::peer::{BARE, CAPTURE, DEBEZIUM, DISTANT, EMBEDDED, Entrant, NATIVE, WALRACE};

pub(crate) const ALL: &[Recipe] = &[
    Recipe { name: "pgbench", build: pgbench },
    Recipe { name: "insert", build: insert },
    Recipe { name: "update", build: update },
    Recipe { name: "spread", build: spread },
    Recipe { name: "slow", build: slow },
    Recipe { name: "distant", build: |changes| Workload { entrants: &[DISTANT, WALRACE], ..pgbench(changes) } },
    Recipe { name: "embedded", build: |changes| Workload { entrants: &[EMBEDDED, WALRACE], ..pgbench(changes) } },
    Recipe { name: "fanout", build: fanout },
    Recipe { name: "copy", build: copy },
    Recipe { name: "capture", build: capture },
    Recipe { name: "deep", build: |changes| Workload { entrants: &[WALRACE], ..insert(10 * changes) } },
    Recipe { name: "large", build: one_transaction },
    Recipe { name: "huge", build: |changes| one_transaction(10 * changes) },
];

const ROWS_PER_TRANSACTION: u64 = 1000;

pub(crate) struct Recipe {
    pub(crate) name: &'static str,
    pub(crate) build: fn(changes: u64) -> Workload,
}

/// Indexes are apart from tables so that the publisher can be filled first, which is quicker.
pub(crate) struct Workload {
    pub(crate) summary: String,
    pub(crate) tables: &'static str,
    pub(crate) rows: String,
    pub(crate) indexes: &'static str,
    /// Run on each subscriber before the backlog is written.
    pub(crate) handicap: &'static str,
    pub(crate) timed: Timed,
    /// The report compares the last with each of the others.
    pub(crate) entrants: &'static [Entrant],
    /// How many databases each peer feeds.
    pub(crate) subscribers: usize,
}

pub(crate) enum Timed {
    /// Draining what this script writes while every peer is stopped.
    Backlog { script: String, changes: u64 },
    /// The first copy, which is over once each of these queries in turn has returned true on the subscriber.
    FirstCopy(Vec<String>),
}

impl Workload {
    /// For a peer that cannot create tables.
    pub(crate) fn schema(&self) -> String {
        format!("{} {} {}", self.tables, self.sentinel(), self.indexes)
    }

    /// The table whose one row marks the end of a backlog.
    pub(crate) fn sentinel(&self) -> &'static str {
        if matches!(self.timed, Timed::Backlog { .. }) { "CREATE TABLE sentinel (id int PRIMARY KEY);" } else { "" }
    }
}

/// pgbench's own tables and its TPC-B-like transaction, run inside the server to save the round trips.
pub(crate) fn pgbench(changes: u64) -> Workload {
    let transactions = changes.div_ceil(4);
    // A short trial should not spend its time on a first copy of a million accounts.
    let scale = (changes / 100_000).clamp(1, 10);
    let (tellers, accounts) = (scale * 10, scale * 100_000);
    Workload {
        summary: format!(
            "{} changes in {} transactions, scale {scale}",
            grouped(transactions * 4),
            grouped(transactions)
        ),
        tables: "
            CREATE TABLE pgbench_branches (bid int PRIMARY KEY, bbalance int, filler char(88));
            CREATE TABLE pgbench_tellers (tid int PRIMARY KEY, bid int, tbalance int, filler char(84));
            CREATE TABLE pgbench_accounts (aid int PRIMARY KEY, bid int, abalance int, filler char(84));
            CREATE TABLE pgbench_history (tid int, bid int, aid int, delta int, mtime timestamp, filler char(22));",
        rows: format!(
            "INSERT INTO pgbench_branches SELECT n, 0 FROM generate_series(1, {scale}) n;
             INSERT INTO pgbench_tellers SELECT n, (n - 1) / 10 + 1, 0 FROM generate_series(1, {tellers}) n;
             INSERT INTO pgbench_accounts SELECT n, (n - 1) / 100000 + 1, 0, '' FROM generate_series(1, {accounts}) n;"
        ),
        indexes: "",
        handicap: "",
        entrants: &[NATIVE, WALRACE],
        subscribers: 1,
        timed: Timed::Backlog {
            changes: transactions * 4,
            script: format!(
                "DO $$ DECLARE account int; teller int; branch int; amount int; BEGIN
               PERFORM setseed(0);
               FOR n IN 1..{transactions} LOOP
                 account := 1 + floor(random() * {accounts});
                 teller := 1 + floor(random() * {tellers});
                 branch := 1 + floor(random() * {scale});
                 amount := floor(random() * 10001) - 5000;
                 UPDATE pgbench_accounts SET abalance = abalance + amount WHERE aid = account;
                 UPDATE pgbench_tellers SET tbalance = tbalance + amount WHERE tid = teller;
                 UPDATE pgbench_branches SET bbalance = bbalance + amount WHERE bid = branch;
                 INSERT INTO pgbench_history VALUES (teller, branch, account, amount, now());
                 COMMIT;
               END LOOP;
             END $$;"
            ),
        },
    }
}

/// The same transaction, for pgbench itself.
pub(crate) fn pgbench_script(scale: u64) -> String {
    format!(
        "\\set aid random(1, 100000 * {scale})
         \\set tid random(1, 10 * {scale})
         \\set bid random(1, {scale})
         \\set delta random(-5000, 5000)
         UPDATE pgbench_accounts SET abalance = abalance + :delta WHERE aid = :aid\\;
         UPDATE pgbench_tellers SET tbalance = tbalance + :delta WHERE tid = :tid\\;
         UPDATE pgbench_branches SET bbalance = bbalance + :delta WHERE bid = :bid\\;
         INSERT INTO pgbench_history VALUES (:tid, :bid, :aid, :delta, now());"
    )
}

fn fanout(changes: u64) -> Workload {
    Workload { summary: "the pgbench backlog, to three subscribers".to_owned(), subscribers: 3, ..pgbench(changes) }
}

fn capture(changes: u64) -> Workload {
    let summary = "the pgbench backlog, as far as Kafka".to_owned();
    Workload { summary, entrants: &[BARE, DEBEZIUM, CAPTURE], ..pgbench(changes) }
}

fn one_transaction(rows: u64) -> Workload {
    Workload {
        summary: format!("{} rows inserted in one transaction", grouped(rows)),
        timed: Timed::Backlog { script: insert_orders(&format!("1, {rows}")), changes: rows },
        entrants: &[WALRACE],
        ..insert(rows)
    }
}

fn insert(changes: u64) -> Workload {
    Workload {
        summary: backlog_summary(changes),
        tables: ORDERS,
        rows: String::new(),
        indexes: "",
        handicap: "",
        timed: Timed::Backlog { script: insert_backlog(changes), changes },
        entrants: &[NATIVE, WALRACE],
        subscribers: 1,
    }
}

pub(crate) fn insert_backlog(rows: u64) -> String {
    in_transactions(rows, &insert_orders("low, high"))
}

pub(crate) fn backlog_summary(rows: u64) -> String {
    format!("{} rows in transactions of {}", grouped(rows), grouped(ROWS_PER_TRANSACTION))
}

/// Each row changes once, so that folding a batch to its net effect saves nothing.
pub(crate) fn update_backlog(rows: u64) -> String {
    in_transactions(rows, "UPDATE orders SET total = total + 1, status = 'shipped' WHERE id BETWEEN low AND high;")
}

fn update(changes: u64) -> Workload {
    Workload {
        rows: insert_orders(&format!("1, {changes}")),
        timed: Timed::Backlog { script: update_backlog(changes), changes },
        ..insert(changes)
    }
}

/// A schema for each tenant gives a batch few rows of each table.
fn spread(changes: u64) -> Workload {
    let transactions = changes.div_ceil(10);
    Workload {
        summary: format!("{} transactions of an insert and three updates, over 500 tables", grouped(transactions)),
        tables: "
            CREATE TABLE journal (id int PRIMARY KEY, noted timestamptz, note text);
            DO $$ BEGIN FOR n IN 0..499 LOOP
              EXECUTE format('CREATE TABLE stock_%s (id int PRIMARY KEY, amount int, noted timestamptz, note text)', n);
            END LOOP; END $$;",
        rows: "DO $$ BEGIN FOR n IN 0..499 LOOP
                 EXECUTE format('INSERT INTO stock_%s SELECT n, 0, now(), md5(n::text) FROM generate_series(0, 999) n', n);
               END LOOP; END $$;"
            .to_owned(),
        timed: Timed::Backlog {
            changes: transactions * 4,
            script: format!(
                "DO $$ BEGIN
                   PERFORM setseed(0);
                   FOR n IN 1..{transactions} LOOP
                     FOR turn IN 1..3 LOOP
                       EXECUTE format('UPDATE stock_%s SET amount = amount + 1, noted = now() WHERE id = %s',
                                      floor(random() * 500), floor(random() * 1000));
                     END LOOP;
                     INSERT INTO journal VALUES (n, now(), md5(n::text));
                     COMMIT;
                   END LOOP;
                 END $$;"
            ),
        },
        ..insert(changes)
    }
}

/// The subscriber waits without using a core, as it would for a disk.
fn slow(changes: u64) -> Workload {
    let rows = changes.div_ceil(5);
    Workload {
        summary: format!("{}, on a subscriber that sleeps 1 ms for one row in twenty", backlog_summary(rows)),
        handicap: "ALTER TABLE orders ADD CHECK (id % 20 <> 0 OR pg_sleep(0.001) IS NOT NULL) NOT VALID",
        ..update(rows)
    }
}

fn copy(changes: u64) -> Workload {
    let rows = changes * 3;
    Workload {
        summary: format!("{} rows, a key and two secondary indexes", grouped(rows)),
        rows: insert_orders(&format!("1, {rows}")),
        indexes: "CREATE INDEX ON orders (customer); CREATE INDEX ON orders (placed);",
        // Native commits every row at once, and Walrace builds secondary indexes only after its last row.
        timed: Timed::FirstCopy(vec![
            "SELECT count(*) = 3 FROM pg_index WHERE indrelid = to_regclass('orders') AND indisvalid".to_owned(),
            format!("SELECT true FROM orders WHERE id = {rows}"),
        ]),
        ..insert(rows)
    }
}

pub(crate) const ORDERS: &str = "
    CREATE TABLE orders (
        id bigint PRIMARY KEY, customer int NOT NULL, placed timestamptz NOT NULL,
        total numeric(12, 2) NOT NULL, status text NOT NULL, note text
    );";

/// `placed` rises with the key and `customer` is scattered, as they would be in a shop.
fn insert_orders(bounds: &str) -> String {
    format!(
        "INSERT INTO orders
         SELECT n, abs(hashint8(n) % 100000), timestamptz '2025-01-01 UTC' + n * interval '1 second',
                n % 100000 / 100.0, 'placed', md5(n::text)
         FROM generate_series({bounds}) n;"
    )
}

/// Commits `statement` once for each range of keys from `low` to `high`.
fn in_transactions(rows: u64, statement: &str) -> String {
    format!(
        "DO $$ DECLARE low bigint := 1; high bigint; BEGIN
           WHILE low <= {rows} LOOP
             high := least(low + {ROWS_PER_TRANSACTION} - 1, {rows});
             {statement}
             COMMIT;
             low := high + 1;
           END LOOP;
         END $$;"
    )
}

pub(crate) fn grouped(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}
