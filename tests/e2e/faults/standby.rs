//! A second instance stands by, and takes over under load.

use std::time::Duration;

use walrace_tests::{Rig, Service, Signal, eventually, throughout};

use crate::bank;

#[test]
fn a_standby_capture_takes_over_after_sigterm_and_after_a_crash() {
    takes_over("capture");
}

#[test]
fn a_standby_apply_takes_over_after_sigterm_and_after_a_crash() {
    takes_over("apply");
}

#[test]
fn a_frozen_capture_that_was_replaced_adds_nothing_when_it_wakes() {
    is_fenced("capture", |rig| {
        let slot = rig.slot();
        rig.publisher.sql(&format!(
            "SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE slot_name = '{slot}'"
        ));
    });
}

#[test]
fn a_frozen_apply_that_was_replaced_adds_nothing_when_it_wakes() {
    is_fenced("apply", |rig| _ = rig.subscriber.terminate_connections());
}

#[test]
fn instances_that_start_together_settle_on_one() {
    let rig = Rig::with_kafka(bank::TABLES);
    rig.publish();
    let instances = [(); 3].map(|()| rig.spawn(&["run"]));
    rig.wait();
    let transfers = bank::start_transfers(&rig);
    let all = |name: &str| instances.each_ref().map(|instance| instance.metric(name).unwrap());
    eventually("all are ready", || instances.iter().all(|instance| instance.get("/readyz").status == 200));
    let state = || ["capture", "apply"].map(|role| (all(&gauge(role)), all(&format!("walrace_{role}_errors_total"))));
    let settled = state();
    assert!(settled.iter().all(|(active, _)| active.iter().sum::<f64>() == 1.0), "{settled:?}");
    throughout(Duration::from_secs(5), "no instance is fenced", || state() == settled);
    transfers.stop();
    rig.assert_same();
}

fn takes_over(role: &str) {
    let rig = Rig::with_kafka(bank::TABLES);
    let mut active = start_live(&rig, role);
    let transfers = bank::start_transfers(&rig);
    for signal in [Signal::Term, Signal::Kill] {
        let standby = rig.spawn(&[role]);
        standby.await_metric(&gauge(role), 0);
        bank::assert_flows(&rig, &rig.subscriber);
        assert_eq!([&active, &standby].map(|service| service.metric(&gauge(role))), [Some(1.0), Some(0.0)]);

        active.end(signal);
        standby.await_metric(&gauge(role), 1);
        bank::assert_flows(&rig, &rig.subscriber);
        active = standby;
    }
    transfers.stop();
    rig.assert_same();
}

/// `disconnect` stands in for the server's timeout on a silent client.
fn is_fenced(role: &str, disconnect: impl Fn(&Rig)) {
    let rig = Rig::with_kafka(bank::TABLES);
    let frozen = start_live(&rig, role);
    let transfers = bank::start_transfers(&rig);
    frozen.signal(Signal::Stop);
    disconnect(&rig);
    rig.spawn(&[role]).await_metric(&gauge(role), 1);
    bank::assert_flows(&rig, &rig.subscriber);

    frozen.signal(Signal::Cont);
    frozen.await_metric(&gauge(role), 0);
    bank::assert_flows(&rig, &rig.subscriber);
    transfers.stop();
    rig.assert_same();
}

fn start_live(rig: &Rig, role: &str) -> Service {
    let services = rig.start_live();
    if role == "capture" { services.capture } else { services.apply }
}

fn gauge(role: &str) -> String {
    format!("walrace_{role}_active")
}
