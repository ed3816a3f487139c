//! What is compared. Each peer follows publication `p`, into subscriber databases of its own or only as far as Kafka.

mod apart;
mod bare;
mod capture;
mod debezium;
mod native;
mod walrace;

use std::time::Instant;

use walrace_tests::{Database, Process, Rig, eventually};

use crate::command::Cost;
use crate::workload::Workload;

pub(crate) const NATIVE: Entrant = Entrant { name: "Native", join: native::join };
pub(crate) const WALRACE: Entrant = Entrant { name: "Walrace", join: walrace::join };
pub(crate) const EMBEDDED: Entrant = Entrant { name: "Embedded log", join: apart::join_embedded };
pub(crate) const DISTANT: Entrant = Entrant { name: "10 ms away", join: apart::join_distant };
pub(crate) const BARE: Entrant = Entrant { name: "Bare reader", join: bare::join };
pub(crate) const DEBEZIUM: Entrant = Entrant { name: "Debezium", join: debezium::join };
pub(crate) const CAPTURE: Entrant = Entrant { name: "Walrace", join: capture::join };

pub(crate) struct Entrant {
    pub(crate) name: &'static str,
    /// Returns a stopped peer that has copied nothing. The databases are those of the rig's subscriptions.
    pub(crate) join: for<'a> fn(&'a Rig, &[Database], &Workload) -> Box<dyn Peer + 'a>,
}

pub(crate) trait Peer {
    /// None for a peer that stops at Kafka.
    fn subscribers(&self) -> &[Database] {
        &[]
    }

    /// For a peer with no subscribers, the row changes that it has passed on since it started.
    fn changes(&self) -> Option<u64> {
        None
    }

    /// Returns the moment from which the peer is timed.
    fn start(&mut self) -> Instant;

    /// Returns once the first copy is over and every table follows the publisher.
    fn await_live(&self) {}

    /// Ends a run at once that would otherwise wait out its deadline.
    fn assert_running(&self) {
        for (name, process) in self.processes() {
            assert!(process.is_running(), "{name} has ended: {}", process.finish());
        }
    }

    /// What runs outside the servers, by name.
    fn processes(&self) -> Vec<(&'static str, &Process)> {
        Vec::new()
    }

    /// Returns once the peer has let go of its slot, so that the next has the servers to itself.
    fn stop(&mut self);

    /// Has a stopped peer compare both sides by its own means, if it has any, and leaves it stopped.
    fn verify(&mut self) -> Option<Cost> {
        None
    }
}

fn await_free_slots(rig: &Rig, prefix: &str) {
    let busy = format!("SELECT bool_or(active) FROM pg_replication_slots WHERE starts_with(slot_name, '{prefix}')");
    eventually("the peer lets go of its slots", || !rig.publisher.holds(&busy));
}
