//! The migrations of Django's own applications, as Django runs them.

use walrace_tests::{Rig, python};

#[test]
fn a_django_history_is_followed_forwards_and_backwards() {
    let mut rig = Rig::new("");
    rig.config.append("subscriptions.s", "schema = \"all\"\non_drop = \"drop\"");
    rig.start_live();
    for direction in ["forwards", "backwards"] {
        let mut steps = 0;
        while migrate(&rig, direction) {
            rig.assert_same_schema();
            rig.assert_same();
            steps += 1;
        }
        assert!(steps > 20, "only {steps} migrations ran {direction}");
    }
    assert_eq!(rig.subscriber.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'"), "django_migrations");
}

/// False if no migration was left.
fn migrate(rig: &Rig, direction: &str) -> bool {
    let migration = python("tests/django/history.py", &[rig.publisher.url(), direction]).finish().exits(0).stdout;
    print!("{direction}: {migration}");
    !migration.is_empty()
}
