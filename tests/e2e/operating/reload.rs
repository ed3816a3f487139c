//! A configuration, a mapping or a secret that changes under a running process.

use std::fs;

use walrace_tests::{Database, Rig, Service, Signal, Store, assert_same_tables, eventually};

use crate::ONE_ROW;

fn start(rig: &Rig) -> Service {
    rig.publish();
    let service = rig.spawn_reloading(&["run"]);
    rig.wait();
    service
}

/// It rises with each session.
fn epoch(subscriber: &Database) -> String {
    subscriber.sql("SELECT epoch FROM walrace.subscription")
}

fn await_reloads(service: &Service, count: usize) {
    eventually("it has reloaded", || service.stderr().matches("reloaded the configuration").count() >= count);
}

#[test]
fn only_the_subscriptions_that_changed_start_or_end() {
    for store in [Store::Embedded, Store::Kafka] {
        let mut rig = Rig::new(ONE_ROW).storing_in(store);
        let (changed, gone) = (rig.add_subscriber("changed", "p"), rig.add_subscriber("gone", "p"));
        let service = start(&rig);
        let walsender = format!("SELECT active_pid FROM pg_replication_slots WHERE slot_name = '{}'", rig.slot());
        let before = (epoch(&rig.subscriber), rig.publisher.sql(&walsender), epoch(&changed));

        let added = rig.add_subscriber("added", "p");
        rig.config.set("subscriptions.changed", "writers", "1");
        rig.config.remove("subscriptions.gone");
        rig.config.append("subscriptions.s", "# a comment");
        rig.save_config();
        service
            .await_log(&[r#"started="subscription added" restarted="subscription changed" ended="subscription gone""#]);
        rig.wait();
        rig.publisher.sql("INSERT INTO t VALUES (2)");
        rig.assert_same();
        [&added, &changed].into_iter().for_each(|subscriber| assert_same_tables(&rig.publisher, "p", subscriber));
        assert_eq!((epoch(&rig.subscriber), rig.publisher.sql(&walsender)), (before.0, before.1));
        assert_ne!(epoch(&changed), before.2);
        assert_eq!((gone.count("t"), service.metric(r#"walrace_apply_active{subscription="gone"}"#)), (1, None));
        assert_eq!(service.metric("walrace_apply_active"), Some(3.0));
    }
}

#[test]
fn a_mistake_leaves_the_last_configuration_running_and_is_reported_until_it_is_mended() {
    let rig = Rig::new(ONE_ROW);
    let service = start(&rig);
    let (path, good, before) = (rig.folder().join("walrace.toml"), rig.config.to_string(), epoch(&rig.subscriber));
    let lacking_mapping = good.replace("[subscriptions.s]", "[subscriptions.s]\nmapping = 'missing.toml'");
    for (count, (text, words)) in [
        ("[kafka\n".to_owned(), "walrace.toml:1"),
        (String::new(), "has changed"),
        (good.replacen(&rig.name, "other", 1), "`name` has changed"),
        (good.clone() + "\n[kafka]\nbrokers = '127.0.0.1:1'", "the place of the log has changed"),
        (good.replace("[http]", "[http]\ntoken = 'private value'"), "a token has only"),
        (lacking_mapping, "missing.toml"),
    ]
    .into_iter()
    .enumerate()
    {
        fs::write(&path, text).unwrap();
        service.signal(Signal::Hup);
        eventually(words, || service.get("/api/overview").json()["about"]["reload_error"].to_string().contains(words));
        rig.publisher.sql(&format!("INSERT INTO t VALUES ({})", count + 2));
        eventually("rows still flow", || rig.subscriber.count("t") == count as u64 + 2);
        assert_eq!((service.metric("walrace_reload_failed"), epoch(&rig.subscriber)), (Some(1.0), before.clone()));
    }
    assert!(!rig.logs().contains("private value"));
    fs::write(rig.folder().join("missing.toml"), "unlisted = 'copy'").unwrap();
    service.await_metric("walrace_reload_failed", 0);
}

#[test]
fn a_changed_mapping_or_its_secret_is_a_stop_as_it_is_after_a_restart() {
    let mut rig = Rig::new(ONE_ROW);
    let key = rig.folder().join("key");
    fs::write(&key, "first").unwrap();
    rig.environment.push(("KEY_FILE", key.display().to_string()));
    rig.set_mapping("[[table]]\nsource = 't'\ncolumns = { v = \"hmac_sha256(v, secret('KEY'))\" }");
    let service = start(&rig);
    fs::write(&key, "second").unwrap();
    await_reloads(&service, 1);
    rig.assert_stops(&["mapping"]);

    rig.set_mapping("[[table]]\nsource = 't'");
    await_reloads(&service, 2);
    rig.run(&["resync", "s", "--yes"]).exits(0);
    rig.assert_same();
}

#[test]
fn saving_does_not_start_a_subscription_that_may_still_lack_its_masks() {
    let mut rig = Rig::new(ONE_ROW);
    rig.set_mapping("[[table]]\nsource = 't'\ndrop = ['v']");
    let service = start(&rig);
    let (masked, path) = (rig.add_subscriber("masked", "p"), rig.folder().join("masked.toml"));
    rig.save_config();
    service.await_log(&[r#""masked" has no mapping, and would get all that "s" masks"#]);

    rig.config.set("subscriptions.masked", "mapping", "masked.toml");
    rig.run(&["mapping", "generate", "masked"]).exits(0);
    service.await_log(&["masked.toml", "this mapping is a draft"]);
    for command in [&["apply", "masked", "--listen", "127.0.0.1:0"][..], &["check", "--offline"]] {
        rig.run(command).exits(2).says(&["masked.toml", "this mapping is a draft"]);
    }
    rig.run(&["mapping", "preview", "masked"]).exits(0);
    let finished = fs::read_to_string(&path).unwrap().replace("draft = true", "") + "drop = ['v']";
    fs::write(path, finished).unwrap();
    rig.wait();
    assert_eq!(masked.sql("TABLE t"), "1");

    let whole = rig.add_subscriber("whole", "p");
    rig.save_config();
    service.await_metric("walrace_reload_failed", 1);
    service.signal(Signal::Hup);
    rig.wait();
    assert_same_tables(&rig.publisher, "p", &whole);
}

#[test]
fn a_rotated_password_is_used_at_the_next_connection_and_restarts_nothing() {
    let mut rig = Rig::new(ONE_ROW);
    let (role, file) = (rig.name.clone(), rig.folder().join("password"));
    let sides = [("publisher", rig.publisher.clone()), ("subscriptions.s", rig.subscriber.clone())];
    for (section, database) in &sides {
        rig.create_role(database, "SUPERUSER");
        rig.config.set(section, "url", database.as_role(&role, "${file:password}").url());
    }
    let rotate = |password: &str| {
        sides.iter().for_each(|(_, database)| _ = database.sql(&format!("ALTER ROLE {role} PASSWORD '{password}'")));
        fs::write(&file, password).unwrap();
    };
    rotate("first");
    assert!(rig.subscriber.as_role(&role, "wrong").try_sql("SELECT 1").is_err(), "the server checks passwords");
    let (service, before) = (start(&rig), epoch(&rig.subscriber));
    rotate("second");
    await_reloads(&service, 1);
    assert_eq!(epoch(&rig.subscriber), before);
    assert!(!service.stderr().contains("restarted="));

    // Even while the configuration cannot be reloaded.
    fs::write(rig.folder().join("walrace.toml"), "[").unwrap();
    rotate("third");
    sides.iter().for_each(|(_, database)| assert!(database.terminate_connections() > 0));
    rig.publisher.sql("INSERT INTO t VALUES (2)");
    eventually("both have logged in again", || rig.subscriber.count("t") == 2);
}

#[test]
fn a_process_runs_only_what_it_was_started_for() {
    let mut rig = Rig::new(ONE_ROW);
    let second = rig.add_subscriber("second", "p");
    rig.publish();
    rig.spawn(&["capture"]);
    let apply = rig.spawn_reloading(&["apply", "s", "second"]);
    rig.wait();
    rig.add_subscriber("third", "p");
    rig.config.remove("subscriptions.second");
    rig.save_config();
    apply.await_log(&[r#"configuration ended="subscription second""#]);
    let connections =
        "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name ~ 'walrace'";
    eventually("its connections have closed", || second.sql(connections) == "0");
    assert_eq!(apply.metric("walrace_apply_connected"), Some(1.0));
    rig.config.remove("subscriptions.s");
    rig.save_config();
    apply.await_log(&[r#"ended="subscription s""#]);
}
