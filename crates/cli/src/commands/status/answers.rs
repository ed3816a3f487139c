//! Asking the services themselves. One that is stopped, retrying or held up may keep the reason in memory only, and gives
//! it in answer to a tracer.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::{Instant, timeout_at};
use walrace_distribution::control::{Message, Outcome};
use walrace_distribution::{Distribution, new_id};

use super::PATIENCE;
use crate::commands::tracer::witness::Witness;

/// How long services that seem well are given to say otherwise.
const BRIEFLY: Duration = Duration::from_millis(1500);

/// A service that keeps failing answers only between its attempts.
const RESEND: Duration = Duration::from_millis(700);

#[derive(Default)]
pub(super) struct Answers {
    pub(super) capture: Option<Outcome>,
    pub(super) subscriptions: HashMap<String, Outcome>,
}

/// Listens until every one of the `subscriptions` has answered, and capture too unless it `seems_well`.
pub(super) async fn ask(
    distribution: &Distribution,
    witness: &Witness,
    subscriptions: &[&str],
    seems_well: bool,
) -> Answers {
    let (mut answers, id) = (Answers::default(), new_id());
    let deadline = Instant::now() + if seems_well { BRIEFLY } else { PATIENCE };
    let (Ok(sender), mut listener) = (distribution.control_sender(), distribution.control_listener()) else {
        return answers;
    };
    if !matches!(timeout_at(deadline, listener.open()).await, Ok(Ok(()))) {
        return answers;
    }
    let mut resend = Instant::now();
    while !answers.are_complete(subscriptions, seems_well) && Instant::now() < deadline {
        if Instant::now() >= resend {
            sender.post(&Message::Tracer { id });
            resend = Instant::now() + RESEND;
        }
        if let Ok(Message::Report { tracer, subscription, server, outcome }) =
            timeout_at(deadline.min(resend), listener.next()).await
            && tracer == id
            && witness.is_same_server(subscription.as_deref(), server.as_deref())
        {
            if matches!(outcome, Outcome::Applied { .. }) {
                answers.capture = Some(outcome.clone());
            }
            match subscription {
                Some(name) => _ = answers.subscriptions.insert(name, outcome),
                None => answers.capture = Some(outcome),
            }
        }
    }
    answers
}

impl Answers {
    fn are_complete(&self, subscriptions: &[&str], seems_well: bool) -> bool {
        // A capture that is stopped lets no tracer through to them.
        let have_answered = subscriptions.iter().all(|name| self.subscriptions.contains_key(*name));
        matches!(self.capture, Some(Outcome::Stopped(_)))
            || have_answered && (self.capture.is_some() || seems_well && subscriptions.is_empty())
    }
}
