//! How long replication pauses when the active instance ends and a standby takes over.

use std::thread::sleep;
use std::time::{Duration, Instant};

use walrace_tests::{Load, Rig, Signal, eventually};

use crate::race::progress;

pub(crate) const NAME: &str = "handover";

/// The last stands for a machine that is lost, whose connections stay open.
pub(crate) const ENDINGS: [(Signal, &str); 3] =
    [(Signal::Term, "SIGTERM"), (Signal::Kill, "kill -9"), (Signal::Stop, "Frozen")];
/// Each with its label.
pub(crate) const SERVICES: [(&str, &str); 3] =
    [("capture", "Capture"), ("apply s", "Apply to PostgreSQL"), ("apply k", "Apply to Kafka")];

/// For each service and ending, the seconds from the signal until the standby has committed rows.
pub(crate) fn run() -> Vec<[f64; 3]> {
    let mut rig = Rig::with_kafka("CREATE TABLE t (id serial PRIMARY KEY)");
    rig.config.set("subscriptions.k", "publication", "p");
    rig.config.set("subscriptions.k", "url", &format!("kafka://{}", rig.kafka.brokers));
    rig.publish();
    let spawn = |service: &str| rig.spawn(&service.split(' ').collect::<Vec<_>>());
    let first = SERVICES.map(|(service, _)| spawn(service));
    rig.wait();
    let load = Load::start(&rig.publisher, 600, "INSERT INTO t DEFAULT VALUES");
    let each = SERVICES.iter().zip(first).map(|((service, label), mut active)| {
        let rows = format!("walrace_{}_rows_total", service.split(' ').next().unwrap_or_default());
        ENDINGS.map(|(signal, ending)| {
            progress(&format!("{label}: {ending}"));
            let standby = spawn(service);
            eventually("the standby is ready", || standby.get("/readyz").status == 200);
            // Its polls must not be in step with the signal.
            sleep(Duration::from_millis(fastrand::u64(1000..2000)));
            let began = Instant::now();
            active.signal(signal);
            eventually("the standby commits rows", || standby.metric(&rows) > Some(0.0));
            let seconds = began.elapsed().as_secs_f64();
            std::mem::replace(&mut active, standby).kill();
            seconds
        })
    });
    let seconds = each.collect();
    load.stop();
    rig.assert_same();
    seconds
}
