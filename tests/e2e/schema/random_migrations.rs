//! Random migrations, under writes and crashes.

use std::collections::BTreeSet;
use std::time::Duration;

use walrace_tests::migrations::{self, KINDS};
use walrace_tests::{Load, Rig};

const ROUNDS: usize = 3;
const PAUSE: Duration = Duration::from_millis(120);
const WRITES: &str = "\\set pick random(1, 100000)\n\\set key random(0, 199)\nSELECT write(:pick, :key);";

#[test]
fn random_migrations_under_writes_and_crashes_end_in_a_twin() {
    let (rng, mut rig) = (&mut crate::seeded(), Rig::new(migrations::SETUP));
    rig.config.append("subscriptions.s", "schema = \"all\"\non_drop = \"drop\"");
    let services = rig.start();
    let mut services = [("capture", services.capture), ("apply", services.apply)];
    let (load, session) = (Load::at_rate(&rig.publisher, 100, 600, WRITES), rig.publisher.session());

    let mut kinds = KINDS.repeat(ROUNDS);
    kinds.chunks_mut(KINDS.len()).for_each(|round| rng.shuffle(round));
    let mut made = BTreeSet::new();
    for (number, kind) in kinds.into_iter().enumerate() {
        if let Some(sql) = migrations::make(&session, kind, number, rng) {
            println!("{sql};");
            made.insert(kind);
        }
        std::thread::sleep(PAUSE);
        // A service stays down for a few migrations.
        for (role, service) in &mut services {
            match (service.is_running(), rng.usize(..20)) {
                (true, 0) => service.kill(),
                (false, 0..6) => *service = rig.spawn(&[role]),
                _ => {}
            }
        }
    }
    load.stop();
    let missed: Vec<_> = KINDS.iter().filter(|kind| !made.contains(*kind)).collect();
    assert!(missed.len() <= KINDS.len() / 10, "the publisher refused too many kinds: {missed:#?}");
    println!("the publisher made {} of {} kinds of migration", made.len(), KINDS.len());

    rig.kill();
    rig.start();
    rig.assert_same_schema();
    rig.assert_same();
    rig.run(&["verify", "s"]).exits(0);
}

#[test]
fn a_resync_takes_in_the_migrations_that_came_before_it() {
    let (rng, mut rig) = (&mut crate::seeded(), Rig::new(migrations::SETUP));
    rig.config.append("subscriptions.s", "schema = \"all\"\non_drop = \"drop\"");
    rig.start_live();
    let session = rig.publisher.session();
    let mut kinds: Vec<_> = KINDS.iter().enumerate().collect();
    rng.shuffle(&mut kinds);
    for batch in kinds.chunks(10) {
        rig.kill();
        for (number, kind) in batch {
            migrations::make(&session, kind, *number, rng).inspect(|sql| println!("{sql};"));
            let pick = rng.u32(..100_000);
            rig.publisher
                .sql(&format!("SELECT write({pick} + n, ({pick} + n * 7) % 200) FROM generate_series(1, 30) n"));
        }
        rig.run(&["resync", "s", "--yes"]).exits(0);
        println!("-- resync");
        rig.start();
        rig.assert_same_schema();
        rig.assert_same();
    }
}
