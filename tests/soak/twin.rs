//! A second database on the publisher's server, whose whole schema is migrated at random, and its twin on the subscriber's.

use std::time::Duration;

use fastrand::Rng;
use walrace_tests::migrations::{self, KINDS};
use walrace_tests::{Database, Rig, assert_same_schema, assert_same_tables, eventually};

use crate::repeating::{Client, Pace, Repeating};

pub(crate) const PUBLICATION: &str = "app";
pub(crate) const SUBSCRIPTION: &str = "twin";

/// Values whose text depends on a session's settings.
const SETUP: &str = "
    CREATE TABLE moment(
        id int PRIMARY KEY, v int, at timestamptz DEFAULT now(), day date DEFAULT '2001-02-03',
        span interval DEFAULT '-1 day +2 hours', raw bytea DEFAULT '\\x5c00ff', ratio float8 DEFAULT random(),
        words text[] DEFAULT ARRAY[NULL, 'NULL', 'é\\']);
    CREATE PUBLICATION app FOR ALL TABLES;";

/// A partition that is altered apart from its family.
const WHILE_AWAY: &str = "
    ALTER TABLE {parent} DETACH PARTITION {partition}; ALTER TABLE {parent} ADD c{n} int DEFAULT 1;
    ALTER TABLE {partition} ADD c{n} int DEFAULT 2; ALTER TABLE {parent} ATTACH PARTITION {partition} {bound}";

const WAY_BACK: [&str; 2] = ["--config", "walrace.reverse.toml"];

#[derive(Clone)]
pub(crate) struct Twin {
    pub(crate) original: Database,
    pub(crate) copy: Database,
}

impl Twin {
    pub(crate) fn create(rig: &Rig) -> Self {
        let original = rig.create_database(&rig.publisher, PUBLICATION, "");
        original.sql(&format!("{}{SETUP}", migrations::SETUP));
        Self { original, copy: rig.create_database(&rig.subscriber, SUBSCRIPTION, "") }
    }

    pub(crate) fn assert_same_schema(&self) {
        assert_same_schema(&self.original, &self.copy);
    }

    pub(crate) fn assert_same(&self) {
        self.assert_same_schema();
        assert_same_tables(&self.original, PUBLICATION, &self.copy);
    }

    /// Moves the application to the twin, where it writes and migrates while the way back crashes, and then moves it back.
    /// Returns the migrations.
    pub(crate) fn cut_over_and_back(&self, rig: &Rig, first_number: usize, random: &mut Rng) -> Vec<String> {
        // Another site's fault may have taken a broker away.
        let run = |arguments: &[&str]| {
            let succeeds = || {
                let output = rig.run(arguments);
                output.status.success() || {
                    eprintln!("{}: {arguments:?}: {output}", rig.name);
                    false
                }
            };
            assert!((0..4).any(|_| succeeds()), "{arguments:?} keeps failing");
        };
        run(&["cutover", SUBSCRIPTION, "--reverse", "--quiet", "100ms", "--timeout", "1m"]);
        let (load, start) =
            (write(&self.copy, random.fork(), &Pace::brisk()), || rig.spawn(&[&["run"][..], &WAY_BACK].concat()));
        let (mut service, mut made) = (start(), Vec::new());
        for number in first_number..first_number + 10 {
            made.extend(migrate(&self.copy, number, random));
            std::thread::sleep(Duration::from_millis(random.u64(..400)));
            if random.u8(..5) == 0 {
                service.kill();
                service = start();
            }
        }
        drop(load);
        eprintln!("{}: on the twin: {}", rig.name, made.join("; "));
        run(&[&["cutover", "twin_reverse", "--quiet", "100ms", "--timeout", "1m"][..], &WAY_BACK].concat());
        self.assert_same();
        service.kill();
        eventually("the slot is free", || self.copy.sql("SELECT 1 FROM pg_replication_slots WHERE active").is_empty());
        made
    }
}

/// Writes until it is dropped.
pub(crate) fn write(database: &Database, mut random: Rng, pace: &Pace) -> Repeating {
    let mut client = Client::of(database);
    Repeating::start(pace.pauses(1), move || {
        let calls = [(); 6].map(|()| format!("write({}, {})", random.u32(1..100_000), random.u8(..200)));
        _ = client.run(&format!("SELECT {}", calls.join(", ")));
    })
}

/// Makes a migration, and returns its SQL. `None` if the publisher refused it, or is down.
pub(crate) fn migrate(database: &Database, number: usize, random: &mut Rng) -> Option<String> {
    let kind = KINDS.get(random.usize(..=KINDS.len())).unwrap_or(&WHILE_AWAY);
    migrations::make(&database.try_session().ok()?, kind, number, random)
}
