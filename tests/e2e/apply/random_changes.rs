//! Random schemas and transactions, applied in batches of every size.
//!
//! The publisher defers the constraints that the subscribers check at once, so a transaction may hold duplicates until
//! its last statements give them fresh values.

use fastrand::Rng;
use walrace_tests::Rig;

use crate::modes::Modes;

const TABLES: usize = 6;
const ROUNDS: usize = 4;
const TRANSACTIONS: usize = 15;
const BATCH_SIZES: [(&str, &str); 4] = [("row", "1"), ("few", "900"), ("some", "6000"), ("many", "40000")];

const PUBLISHER: &str = "
    CREATE SEQUENCE fresh START 1000 INCREMENT 1000;
    CREATE PROCEDURE attempt(statement text) LANGUAGE plpgsql AS
        'BEGIN EXECUTE statement; EXCEPTION WHEN unique_violation THEN NULL; END';";
const SUBSCRIBER: &str = "CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';";

#[test]
fn random_transactions_arrive_in_batches_of_any_size() {
    let rng = &mut crate::seeded();
    let tables: Vec<_> = (0..TABLES).map(|at| Table::random(format!("t{at}"), rng)).collect();
    let ours: String = tables.iter().map(|table| table.publisher.as_str()).collect();
    let theirs: String = tables.iter().map(|table| table.subscriber.as_str()).collect();
    println!("publisher:\n{ours}\nsubscribers:\n{theirs}");

    let mut rig = Rig::new(&format!("{PUBLISHER}{ours}"));
    let mut modes = Modes(vec![("s", rig.subscriber.clone())]);
    for (name, size) in BATCH_SIZES {
        modes.0.push((name, rig.add_subscriber(name, "p")));
        rig.config.append(&format!("subscriptions.{name}"), &format!("batch_size = {size}"));
    }
    modes.sql(&format!("{SUBSCRIBER}{theirs}"));
    rig.start_live();

    let rows: Vec<_> = tables
        .iter()
        .map(|Table { name, .. }| format!("(SELECT '{name}', id, k, u, n, serial, md5(body) FROM {name})"))
        .collect();
    for _ in 0..ROUNDS {
        rig.publisher.sql(&(0..TRANSACTIONS).map(|_| transaction(&tables, rng)).collect::<String>());
        modes.assert_same(&rig, &rows.iter().map(String::as_str).collect::<Vec<_>>());
        // Once space is used again, a scan no longer meets rows in the order of their writing.
        modes.sql(&tables.iter().map(|table| format!("VACUUM {};", table.name)).collect::<String>());
    }
}

struct Table {
    name: String,
    publisher: String,
    subscriber: String,
    /// The columns in which duplicates must be gone by the commit.
    deferred: Vec<&'static str>,
}

impl Table {
    fn random(name: String, rng: &mut Rng) -> Self {
        let serial = pick(rng, &["serial", "int GENERATED ALWAYS AS IDENTITY"]);
        let create =
            format!("CREATE TABLE @(id int NOT NULL, k int NOT NULL, u int, n int, serial {serial}, body text);");
        let (ours, theirs, key_deferred) = pick(
            rng,
            &[
                ("ADD PRIMARY KEY (id)", "ADD PRIMARY KEY (id)", false),
                ("ADD PRIMARY KEY (id, k)", "ADD PRIMARY KEY (k, id)", false),
                ("ADD PRIMARY KEY (id, k)", "ADD PRIMARY KEY (id)", true),
                ("ADD PRIMARY KEY (id)", "ADD own int", false),
                (
                    "ADD CONSTRAINT @_id UNIQUE (id); ALTER TABLE @ REPLICA IDENTITY USING INDEX @_id",
                    "ADD UNIQUE (id)",
                    false,
                ),
                ("ADD PRIMARY KEY (id), REPLICA IDENTITY FULL", "ADD PRIMARY KEY (id)", false),
                ("ADD PRIMARY KEY (id) DEFERRABLE, REPLICA IDENTITY FULL", "ADD PRIMARY KEY (id)", true),
                ("ADD PRIMARY KEY (id) DEFERRABLE, REPLICA IDENTITY FULL", "ADD PRIMARY KEY (id) DEFERRABLE", true),
                ("REPLICA IDENTITY FULL", "ADD own int", false),
            ],
        );
        let mut publisher = format!(
            "{create} ALTER TABLE @ {ours}; ALTER TABLE @ ALTER body SET STORAGE EXTERNAL;
             INSERT INTO @(id, k, u, n, body) SELECT g, g % 2, g, g, repeat(g::text, g % 2 * 2500) FROM generate_series(0, 9) g;"
        );
        let mut subscriber = format!("{create} ALTER TABLE @ {theirs};");
        let mut deferred = if key_deferred { vec!["id"] } else { Vec::new() };
        if rng.u8(..5) > 0 {
            publisher += &format!("ALTER TABLE @ ADD UNIQUE (u) {};", pick(rng, &["DEFERRABLE", "DEFERRABLE", ""]));
            subscriber += pick(
                rng,
                &[
                    "CREATE UNIQUE INDEX ON @(u);",
                    "CREATE UNIQUE INDEX ON @(k, u);",
                    "CREATE UNIQUE INDEX ON @(u) WHERE n % 2 = 0;",
                    "CREATE UNIQUE INDEX ON @((-u));",
                    "ALTER TABLE @ ADD twice int GENERATED ALWAYS AS (u * 2) STORED UNIQUE;",
                    "ALTER TABLE @ ADD EXCLUDE (u WITH =);",
                ],
            );
            deferred.push("u");
        }
        if rng.u8(..3) == 0 {
            subscriber +=
                "CREATE TRIGGER pass AFTER INSERT OR UPDATE OR DELETE ON @ FOR EACH ROW EXECUTE FUNCTION pass();
                           ALTER TABLE @ ENABLE REPLICA TRIGGER pass;";
        }
        let [publisher, subscriber] = [publisher, subscriber].map(|script| script.replace('@', &name) + "\n");
        Self { name, publisher, subscriber, deferred }
    }
}

fn transaction(tables: &[Table], rng: &mut Rng) -> String {
    let touched = [(); 2].map(|()| &tables[rng.usize(..tables.len())]);
    let mut script = String::from("BEGIN;\n");
    for _ in 0..rng.usize(1..8) {
        let statement = statement(rng).replace('@', &pick(rng, &touched).name);
        script += &format!("SET CONSTRAINTS ALL DEFERRED; CALL attempt($${statement}$$);\n");
    }
    for Table { name, deferred, .. } in touched {
        for column in deferred {
            let spared = pick(rng, &["<", ">"]);
            script += &format!(
                "UPDATE {name} a SET {column} = nextval('fresh')
                 WHERE EXISTS (SELECT FROM {name} b WHERE b.{column} = a.{column} AND b.serial {spared} a.serial);\n"
            );
        }
    }
    // TRUNCATE is refused while a table has deferred checks pending, so it has a transaction to itself.
    let truncate = if rng.u8(..25) == 0 { format!("TRUNCATE {};\n", touched[0].name) } else { String::new() };
    format!("{script}COMMIT;\n{truncate}")
}

fn statement(rng: &mut Rng) -> String {
    let (a, b, length) = (rng.u8(..13), rng.u8(1..13), pick(rng, &[1, 2500]));
    let some = [String::from("true"), format!("id % 3 = {}", a % 3), format!("id % 13 = {a}"), format!("u < {b}")];
    let some = &some[rng.usize(..some.len())];
    let column = pick(rng, &["id", "u", "u"]);
    match rng.u8(..13) {
        0..3 => format!(
            "INSERT INTO @(id, k, u, n, body) SELECT ({a} + g) % 17, g % 2, nullif({b} + g, 7), 0, repeat('{}', {length})
             FROM generate_series(0, {}) g",
            rng.alphabetic(),
            rng.u8(..3)
        ),
        3 => format!("DELETE FROM @ WHERE {some} AND serial % 2 = {}", b % 2),
        4 => format!("UPDATE @ SET n = n + 1 WHERE {some}"),
        5 => format!("UPDATE @ SET body = repeat('{}', {length}) WHERE {some}", rng.alphabetic()),
        6 => format!("UPDATE @ SET {column} = {column} {} 1 WHERE {some}", pick(rng, &["+", "-"])),
        7 => format!("UPDATE @ SET {column} = ({column} * {b} + {a}) % 13"),
        8 => format!("UPDATE @ SET {column} = {a} + {b} - {column} WHERE {column} IN ({a}, {b})"),
        9 => format!("UPDATE @ SET id = -1 - id WHERE {some}; UPDATE @ SET id = -id WHERE id < 0"),
        10 => format!("UPDATE @ SET k = 1 - k, u = nullif(u, {a}) WHERE {some}"),
        11 => format!("UPDATE @ SET serial = DEFAULT WHERE {some}"),
        _ => format!("UPDATE @ SET u = {a} WHERE {some}"),
    }
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}
