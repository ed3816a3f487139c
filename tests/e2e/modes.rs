//! One publication applied in every way at once: net and ordered, whole and in parts.

use walrace_tests::{Database, Rig};

/// Gives every table a trigger that fires on a replica, which is what selects ordered mode.
const ORDER_ALL_TABLES: &str = "
    CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
    SELECT format('CREATE TRIGGER pass AFTER INSERT OR UPDATE OR DELETE ON %s FOR EACH ROW EXECUTE FUNCTION pass()', oid::regclass),
           format('ALTER TABLE %s ENABLE REPLICA TRIGGER pass', oid::regclass)
    FROM pg_class WHERE relnamespace = 'public'::regnamespace AND relkind = 'r' \\gexec
";

/// Subscriptions of publication `p`, by name.
pub(crate) struct Modes(pub(crate) Vec<(&'static str, Database)>);

impl Modes {
    /// Subscription `s` is net and whole. `tables` runs on each subscriber, and `settings` go to each subscription.
    pub(crate) fn all(rig: &mut Rig, tables: &str, settings: &str) -> Self {
        let mut modes = vec![("s", rig.subscriber.clone())];
        modes.extend(["parts", "ordered", "ordered_parts"].map(|name| (name, rig.add_subscriber(name, "p"))));
        for (name, subscriber) in &modes {
            let triggers = if name.starts_with("ordered") { ORDER_ALL_TABLES } else { "" };
            subscriber.sql(&format!("{tables};\n{triggers}"));
            let size = if name.ends_with("parts") { "batch_size = 1" } else { "" };
            rig.config.append(&format!("subscriptions.{name}"), &format!("{size}\n{settings}"));
        }
        Self(modes)
    }

    pub(crate) fn sql(&self, script: &str) {
        self.0.iter().for_each(|(_, subscriber)| _ = subscriber.sql(script));
    }

    /// Waits, then compares these tables or subqueries with the publisher's.
    #[track_caller]
    pub(crate) fn assert_same(&self, rig: &Rig, tables: &[&str]) {
        let rows: Vec<_> =
            tables.iter().map(|table| format!("SELECT $${table:.12}$$, r::text FROM {table} r")).collect();
        let query = format!("{} ORDER BY 1, 2", rows.join(" UNION ALL "));
        self.assert_rows(rig, &query, &rig.publisher.sql(&query));
    }

    /// Waits, then checks what the query returns. Names every subscription that stopped or differs.
    #[track_caller]
    pub(crate) fn assert_rows(&self, rig: &Rig, query: &str, wanted: &str) {
        let all_arrived = rig.try_wait(&[]).status.success();
        let fault = |(name, subscriber): &(&str, Database)| {
            let stop = (!all_arrived).then(|| rig.try_wait(&[name])).filter(|waited| !waited.status.success());
            if let Some(stop) = stop {
                return Some(format!("{name}: {}", stop.stderr));
            }
            let found = subscriber.sql(query);
            let only = |these: &str, those: &str| -> Vec<_> {
                let lacking = these.lines().filter(|line| those.lines().all(|other| other != *line));
                lacking.take(5).map(|line| format!("{line:.100}")).collect()
            };
            (found != wanted)
                .then(|| format!("{name} lacks {:?} and has {:?}", only(wanted, &found), only(&found, wanted)))
        };
        let faults: Vec<_> = self.0.iter().filter_map(fault).collect();
        assert!(faults.is_empty(), "{}", faults.join("\n"));
    }
}
