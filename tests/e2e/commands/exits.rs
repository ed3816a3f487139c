//! Exit statuses, `run`, `wait`, and stopping.

use serde_json::Value;
use walrace_tests::{Rig, Signal};

use crate::{ONE_ROW, bank};

#[test]
fn help_and_version_go_to_standard_output() {
    let rig = Rig::new("");
    let help = rig.run(&["--help"]).exits(0).stdout;
    for command in ["capture", "apply", "run", "wait", "tail", "teardown"] {
        assert!(help.contains(command), "{help}");
    }
    assert!(rig.run(&["--version"]).exits(0).stdout.contains(env!("CARGO_PKG_VERSION")));
}

#[test]
fn wrong_usage_exits_with_2() {
    let rig = Rig::new("");
    rig.run(&["replicate"]).exits(2).says(&["replicate"]);
    rig.run(&["wait", "--timeout", "soon"]).exits(2).says(&["soon"]);
    rig.run(&["teardown", "--yes"]).exits(2);
    for command in ["capture", "apply", "wait", "tail"] {
        rig.run(&[command, "unheard_of"]).exits(2).says(&["unheard_of"]);
    }
}

#[test]
fn wrong_configuration_exits_with_2_and_points_at_the_line() {
    let mut rig = Rig::new("");
    rig.run(&["run", "--config", "absent.toml"]).exits(2).says(&["absent.toml"]);

    rig.config.set("subscriptions.s", "initail", "none");
    let line = 1 + rig.config.to_string().lines().position(|line| line.starts_with("initail")).unwrap();
    rig.run(&["run"]).exits(2).says(&[&format!("walrace.toml:{line}:"), "initail", "initial"]);
}

#[test]
fn apply_needs_no_publisher_section() {
    let mut rig = Rig::new(ONE_ROW);
    rig.publish();
    rig.spawn(&["capture"]).await_metric("walrace_capture_active", 1);
    rig.config.remove("publisher");
    rig.spawn(&["apply"]);
    rig.assert_same();
}

#[test]
fn wait_fails_at_its_timeout_while_apply_is_down() {
    let rig = Rig::new(ONE_ROW);
    rig.start_live().apply.end(Signal::Term).exits(0);
    rig.run(&["wait", "--timeout", "1s"]).exits(1);
}

#[test]
fn wait_may_be_called_before_the_services_start() {
    let rig = Rig::new(ONE_ROW);
    let wait = rig.spawn(&["wait", "--timeout", "1h"]);
    rig.start();
    wait.finish().exits(0);
    assert_eq!(rig.subscriber.count("t"), 1);
}

#[test]
fn wait_reports_the_latency_of_each_hop() {
    let rig = Rig::new(ONE_ROW);
    rig.start();
    let report: Value = serde_json::from_str(&rig.try_wait(&["--json"]).exits(0).stdout).unwrap();
    let [subscription] = &report["subscriptions"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!(subscription["name"], "s");
    for hop in ["total_ms", "capture_ms", "apply_ms"] {
        assert!(subscription[hop].as_f64().is_some_and(|time| time >= 0.0), "{report}");
    }
}

#[test]
fn sigterm_under_load_exits_with_0_and_warns_that_the_slot_holds_wal() {
    let rig = Rig::new(bank::TABLES);
    let services = rig.start_live();
    let transfers = bank::start_transfers(&rig);
    services.apply.end(Signal::Term).exits(0);
    services.capture.end(Signal::Term).exits(0).says(&[&rig.slot(), "walrace teardown"]);

    let both = rig.spawn(&["run"]);
    bank::assert_flows(&rig, &rig.subscriber);
    both.end(Signal::Term).exits(0).says(&[&rig.slot(), "walrace teardown"]);

    transfers.stop();
    rig.spawn(&["run"]);
    rig.assert_same();
}
