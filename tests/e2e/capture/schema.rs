//! What capture tells the log of the schema and the sequences. Only capture runs, and the tests ask as apply would.

use std::collections::BTreeMap;

use serde_json::Value;
use tokio::runtime::Runtime;
use walrace_distribution::control::{Message, SnapshotRequest};
use walrace_distribution::embedded::EmbeddedSettings;
use walrace_distribution::{Distribution, Entry, Topic, new_id};
use walrace_event::snapshot::Body;
use walrace_schema::{Kind, Object, Schema, SchemaUpdate, Scope, SequenceValues};
use walrace_tests::{Rig, Store, eventually, patience};

const SHOP: &str = "
    CREATE TYPE mood AS ENUM ('good'); CREATE TYPE unused_type AS ENUM ('x');
    CREATE FUNCTION tidy(text) RETURNS text IMMUTABLE LANGUAGE sql AS $$ SELECT 'function_body' $$;
    CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RETURN new; END $$;
    CREATE TABLE private_table(id int PRIMARY KEY, serial_number serial);
    CREATE TABLE t(id serial PRIMARY KEY, m mood, v text DEFAULT 'plain_default', other int REFERENCES private_table);
    CREATE INDEX t_plain ON t(m); CREATE INDEX t_tidy ON t(tidy(v || 'index_text'));
    CREATE TRIGGER t_stamp BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION stamp('trigger_argument');
    CREATE POLICY t_policy ON t USING (v = 'policy_text');
    CREATE VIEW private_view AS SELECT id FROM t;
    GRANT SELECT ON t TO PUBLIC;
    CREATE PUBLICATION p FOR TABLE t;";

#[test]
fn by_default_the_log_has_the_published_tables_own_and_only_the_names_of_code() {
    let log = Log::start(SHOP);
    let schema = log.schema();
    let text = log.text();
    for wanted in ["mood", "plain_default", "t_plain", "t_id_seq", "t_pkey"] {
        assert!(text.contains(wanted), "no {wanted} in {text}");
    }
    let unwanted =
        "unused_type function_body private_table private_view serial_number index_text trigger_argument policy_text";
    for unwanted in unwanted.split(' ') {
        assert!(!text.contains(unwanted), "{unwanted} in {text}");
    }
    for name in ["tidy", "t_tidy", "t_stamp", "t_policy", "t_other_fkey"] {
        let object = named(&schema, name).expect(name);
        assert!(object.code.is_some() && object.sql.is_empty(), "{object:?}");
    }
    assert!(schema.values().all(|object| object.owner.is_none() && object.grants.is_none()));
    assert_eq!(log.updates()[0].unpublished, [log.oid("private_table")]);
}

#[test]
fn a_change_is_sent_unasked_first_in_its_transaction_and_only_if_there_is_one() {
    let log = Log::start(SHOP);
    log.rig
        .publisher
        .sql("INSERT INTO t DEFAULT VALUES; TRUNCATE t; CREATE TABLE another(); ANALYZE; CREATE TEMP TABLE x()");
    log.trace();
    assert_eq!(log.updates().len(), 1);

    log.rig.publisher.sql("COMMENT ON TABLE t IS 'changed'");
    eventually("the comment is in the log", || log.updates().len() == 2);
    let [whole, change] = &log.updates()[..] else { unreachable!() };
    assert!(change.after == Some(whole.read_at) && change.read_at > whole.read_at);
    assert_eq!(change.objects.iter().map(|it| it.comment.as_deref()).collect::<Vec<_>>(), [Some("changed")]);

    log.rig.publisher.sql("ALTER PUBLICATION p SET TABLE another");
    log.trace();
    assert_eq!(log.updates().last().unwrap().unpublished, [log.oid("t")]);
    assert!(named(&log.schema(), "t_plain").is_none() && named(&log.schema(), "another").is_some());
    let events = log.rig.tail(&[]);
    assert!(events.iter().filter(|event| event["name"] == "schema").all(|event| event["first"] == true));
}

#[test]
fn every_kind_of_ddl_changes_the_digest() {
    let log = Log::start(SHOP);
    log.ask(Scope::All, false);
    for ddl in [
        "ALTER TYPE mood ADD VALUE 'bad'",
        "ALTER TABLE t ALTER v SET DEFAULT 'x'",
        "ALTER TABLE t ALTER v SET STATISTICS 7",
        "ALTER INDEX t_plain SET (fillfactor = 50)",
        "ALTER TABLE t RENAME CONSTRAINT t_other_fkey TO renamed",
        "ALTER SEQUENCE t_id_seq OWNED BY NONE",
        "ALTER SEQUENCE t_id_seq CACHE 5",
        "ALTER TABLE t DISABLE TRIGGER t_stamp",
        "ALTER POLICY t_policy ON t USING (true)",
        "CREATE OR REPLACE VIEW private_view AS SELECT id FROM t WHERE id > 0",
        "ALTER FUNCTION tidy STRICT",
        "COMMENT ON SCHEMA public IS 'x'",
        "GRANT UPDATE (v) ON t TO PUBLIC",
        "CREATE STATISTICS s ON id, m FROM t",
        "CREATE SCHEMA fresh",
    ] {
        let before = log.updates().len();
        log.rig.publisher.sql(ddl);
        log.trace();
        assert_eq!(log.updates().len(), before + 1, "{ddl}");
    }
}

#[test]
fn everything_is_sent_on_request_and_a_snapshot_has_the_schema_that_the_log_changes() {
    let log = Log::start(SHOP);
    log.ask(Scope::Tables, true);
    let [first, again] = &log.updates()[..] else { panic!("{:?}", log.updates()) };
    assert_eq!(first, again);

    let snapshot = log.runtime.block_on(async {
        let cursor = log.distribution.new_snapshot_cursor().await.unwrap();
        let request = SnapshotRequest {
            max_rate: None,
            id: cursor.request,
            tables: None,
            rows_of: None,
            schema: Some(Scope::All),
            generated: false,
            partitions: Vec::new(),
        };
        log.post(&Message::Snapshot(request)).await;
        let (mut reader, mut bodies) = (log.distribution.read_snapshot(cursor), Vec::new());
        while bodies.len() < 2 {
            let delivery = tokio::time::timeout(patience(), reader.next()).await.unwrap().unwrap();
            bodies.extend(delivery.items.into_iter().map(|entry| entry.body));
        }
        let [Body::Begin(_), Body::Fact { json, .. }, ..] = &bodies[..] else { panic!("{bodies:?}") };
        serde_json::from_slice::<SchemaUpdate>(json).unwrap()
    });
    log.trace();
    assert_eq!((snapshot.scope, snapshot.after), (Scope::All, None));
    assert_eq!(log.updates().last(), Some(&snapshot));
    for wanted in ["function_body", "private_view", "serial_number", "trigger_argument", "policy_text"] {
        assert!(log.text().contains(wanted), "no {wanted}");
    }
    assert!(named(&log.schema(), "t").unwrap().owner.is_some());
}

#[test]
fn columns_that_a_list_keeps_back_stay_out_in_either_scope() {
    let log = Log::start(
        "CREATE TABLE m(id int PRIMARY KEY, shown text, secret_a serial, secret_b text DEFAULT 'secret_c' CHECK (secret_b <> ''))
             PARTITION BY RANGE (id);
         CREATE TABLE m1 PARTITION OF m DEFAULT;
         CREATE INDEX ON m(shown, secret_b); COMMENT ON COLUMN m1.secret_b IS 'secret_d';
         CREATE VIEW v AS SELECT secret_b FROM m1; CREATE VIEW w AS SELECT * FROM v;
         CREATE PUBLICATION p WITH (publish_via_partition_root);",
    );
    // Version 14 has no column lists.
    let has_lists = log.rig.publisher.version() >= 15;
    log.rig.publisher.sql(&format!("ALTER PUBLICATION p ADD TABLE m {}", if has_lists { "(id, shown)" } else { "" }));
    for scope in [Scope::Tables, Scope::All] {
        log.ask(scope, false);
        assert!(named(&log.schema(), "m1").is_some() && named(&log.schema(), "shown").is_some());
        assert_eq!(log.text().contains("secret"), !has_lists, "{}", log.text());
    }
}

#[test]
fn a_table_whose_partition_key_is_kept_back_is_told_as_a_plain_one() {
    let log = Log::start(
        "CREATE TABLE m(id int, secret_a text) PARTITION BY LIST (secret_a);
         CREATE TABLE m1 PARTITION OF m FOR VALUES IN ('secret_b'); CREATE INDEX ON m(id);
         CREATE PUBLICATION p WITH (publish_via_partition_root);",
    );
    let has_lists = log.rig.publisher.version() >= 15;
    log.rig.publisher.sql(&format!("ALTER PUBLICATION p ADD TABLE m {}", if has_lists { "(id)" } else { "" }));
    for scope in [Scope::Tables, Scope::All] {
        log.ask(scope, false);
        assert!(named(&log.schema(), "m_id_idx").is_some());
        assert_eq!(log.text().contains("secret"), !has_lists, "{}", log.text());
    }
}

#[test]
fn a_locked_relation_keeps_its_objects_or_is_unread_until_it_is_free() {
    let log = Log::start(SHOP);
    let holder = log.rig.publisher.session();
    holder.execute("BEGIN; LOCK TABLE t, private_table");
    log.ask(Scope::All, false);
    assert!(named(&log.schema(), "t_plain").is_some());
    let unread = log.updates().pop().unwrap().unread;
    assert!(unread.contains(&log.oid("private_table")) && !unread.contains(&log.oid("t")), "{unread:?}");
    holder.execute("ROLLBACK");
    eventually("it is read", || log.updates().pop().unwrap().unread.is_empty());
    assert!(named(&log.schema(), "private_table_pkey").is_some());
}

#[test]
fn more_tables_are_read_than_are_locked_at_once() {
    let log = Log::start(
        "DO $$ BEGIN FOR n IN 1..260 LOOP EXECUTE format('CREATE TABLE t%s(id int CHECK (id > 0))', n); END LOOP; END $$;
         CREATE VIEW v AS SELECT 1; CREATE SEQUENCE alone",
    );
    for (scope, others) in [(Scope::Tables, 0), (Scope::All, 1)] {
        log.ask(scope, false);
        let schema = log.schema();
        let count = |kind| schema.keys().filter(|id| id.kind == kind).count();
        assert_eq!([Kind::Check, Kind::View, Kind::Sequence].map(count), [260, others, others]);
    }
}

#[test]
fn sequences_are_sent_as_they_move_and_all_with_a_tracer() {
    let log =
        Log::start("CREATE TABLE t(a serial, b int GENERATED ALWAYS AS IDENTITY (START 10)); CREATE SEQUENCE alone");
    let (a, b) = (log.oid("t_a_seq"), log.oid("t_b_seq"));
    let last = || {
        BTreeMap::from_iter(serde_json::from_value::<SequenceValues>(log.facts("sequences").pop().unwrap()).unwrap().0)
    };
    assert_eq!(last(), [(a, Some(0)), (b, Some(9))].into());
    log.rig.publisher.sql("SELECT setval('t_a_seq', 41), nextval('alone')");
    eventually("the value is in the log", || last() == [(a, Some(41))].into());

    let holder = log.rig.publisher.session();
    log.rig.publisher.sql("SELECT setval('t_b_seq', 100, false)");
    holder.execute("BEGIN; ALTER SEQUENCE t_a_seq RESTART WITH 7");
    log.trace();
    assert_eq!(last(), [(a, Some(41)), (b, Some(99))].into());
    holder.execute("COMMIT");
    log.trace();
    assert_eq!(last(), [(a, Some(6)), (b, Some(99))].into());
}

#[test]
fn a_sequence_that_the_role_may_not_read_has_no_value() {
    let mut rig = Rig::new("CREATE TABLE t(a serial)").storing_in(Store::Embedded);
    let role = rig.create_role(&rig.publisher, "REPLICATION");
    rig.config.set("publisher", "url", role.url());
    let log = Log::of(rig);
    assert_eq!(log.facts("sequences").pop(), Some(serde_json::json!([[log.oid("t_a_seq"), null]])));
}

fn named<'a>(schema: &'a Schema, name: &str) -> Option<&'a Object> {
    schema.values().find(|object| object.name == name)
}

struct Log {
    distribution: Distribution,
    runtime: Runtime,
    rig: Rig,
}

impl Log {
    fn start(setup: &str) -> Self {
        Self::of(Rig::new(setup).storing_in(Store::Embedded))
    }

    fn of(rig: Rig) -> Self {
        rig.publish();
        rig.spawn(&["capture"]).await_log(&["capturing"]);
        let settings = EmbeddedSettings { path: rig.log_file(), max_size: 1 << 30 };
        let distribution = Distribution::embedded(&rig.name, "p", settings);
        let log = Self { distribution, runtime: Runtime::new().unwrap(), rig };
        log.trace();
        log
    }

    async fn post(&self, message: &Message) {
        let sender = self.distribution.control_sender().unwrap();
        sender.try_post(message).unwrap();
        sender.flush().await.unwrap();
    }

    fn trace(&self) {
        let id = new_id();
        let is_ours =
            |entry: &Entry| matches!(entry.event.body, walrace_event::Body::Tracer { id: its, .. } if its == id);
        self.runtime.block_on(async {
            self.post(&Message::Tracer { id }).await;
            let mut reader = self.distribution.browse_log(self.distribution.extent(Topic::Log).await.unwrap().start);
            let arrival = async { while !reader.next().await.unwrap().items.iter().any(is_ours) {} };
            tokio::time::timeout(patience(), arrival).await.expect("the tracer comes through");
        });
    }

    fn ask(&self, scope: Scope, whole: bool) {
        self.runtime.block_on(self.post(&Message::Schema { scope, whole }));
        self.trace();
    }

    fn facts(&self, name: &str) -> Vec<Value> {
        let events = self.rig.tail(&[]).into_iter();
        events
            .filter(|event| event["kind"] == "fact" && event["name"] == name)
            .map(|mut it| it["value"].take())
            .collect()
    }

    fn text(&self) -> String {
        Value::from(self.facts("schema")).to_string()
    }

    fn updates(&self) -> Vec<SchemaUpdate> {
        serde_json::from_value(self.facts("schema").into()).unwrap()
    }

    /// As the updates add up.
    fn schema(&self) -> Schema {
        let (mut schema, mut read_at) = (Schema::new(), None);
        for update in self.updates() {
            match update.after {
                Some(_) => assert_eq!(update.after, read_at),
                None => schema.clear(),
            }
            update.removed.iter().for_each(|id| assert!(schema.remove(id).is_some()));
            schema.extend(update.objects.into_iter().map(|object| (object.id, object)));
            read_at = Some(update.read_at);
        }
        schema
    }

    fn oid(&self, relation: &str) -> u32 {
        self.rig.publisher.sql(&format!("SELECT '{relation}'::regclass::oid")).trim().parse().unwrap()
    }
}
