//! Capture's answers to tracers that it cannot put in the log.

use walrace_distribution::control::{Message, Outcome, Sender};
use walrace_event::Problem;

use crate::{Capture, Error};

pub(crate) struct Reporter {
    sender: Sender,
    publisher: String,
}

impl Reporter {
    pub(crate) fn new(capture: &Capture) -> Result<Self, Error> {
        Ok(Self { sender: capture.distribution.control_sender()?, publisher: capture.publisher.to_string() })
    }

    pub(crate) fn waiting(&self, tracer: i64, reason: Problem) {
        self.post(tracer, Outcome::Waiting(reason));
    }

    pub(crate) fn stopped(&self, tracer: i64, cause: Problem) {
        self.post(tracer, Outcome::Stopped(cause));
    }

    fn post(&self, tracer: i64, outcome: Outcome) {
        self.sender.post(&Message::Report {
            tracer,
            subscription: None,
            server: Some(self.publisher.clone()),
            outcome,
        });
    }
}
