//! The replicators that are compared. Each follows publication `p` into a subscriber database of its own.

mod native;
mod walrace;

use std::time::Instant;

use walrace_tests::{Database, Process, Rig};

use crate::command::Cost;

/// The report compares the last with each of the others.
pub(crate) const ALL: &[Entrant] =
    &[Entrant { name: "Native", join: native::join }, Entrant { name: "Walrace", join: walrace::join }];

pub(crate) struct Entrant {
    pub(crate) name: &'static str,
    /// Returns a stopped peer that has copied nothing. The schema is for those that cannot create tables.
    pub(crate) join: for<'a> fn(rig: &'a Rig, schema: &str) -> Box<dyn Peer + 'a>,
}

pub(crate) trait Peer {
    fn subscriber(&self) -> &Database;

    /// Returns the moment from which the peer is timed.
    fn start(&mut self) -> Instant;

    /// Returns once the first copy is over and every table follows the publisher.
    fn await_live(&self);

    /// Ends a run at once that would otherwise wait out its deadline.
    fn assert_running(&self);

    /// What runs outside the servers, by name.
    fn processes(&self) -> Vec<(&'static str, &Process)>;

    /// Returns once the peer has let go of its slot, so that the next has the servers to itself.
    fn stop(&mut self);

    /// Times a stopped peer's own comparison of both sides, if it has one, and leaves the peer stopped.
    fn verify(&mut self) -> Option<Cost> {
        None
    }
}
