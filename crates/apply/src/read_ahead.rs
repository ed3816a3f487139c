//! Reading the log beyond a cursor, up to a reading of the catalog that is asked for now.

use std::time::Duration;
use std::vec::IntoIter;

use tokio::time::{Instant, timeout_at};
use walrace_distribution::control::Message;
use walrace_distribution::{Entry, Reader};
use walrace_event::{Body, Position};
use walrace_schema::Scope;

use crate::context::Context;

/// How long to wait at the end of the log for the reading, should capture be down.
const PATIENCE: Duration = Duration::from_secs(5);

pub(crate) struct ReadAhead<'a> {
    cx: &'a Context<'a>,
    tracer: i64,
    reader: Reader<Entry>,
    delivered: IntoIter<Entry>,
    deadline: Option<Instant>,
    /// The reading has come.
    pub(crate) is_complete: bool,
    /// The log cannot be read any further, now or later.
    pub(crate) is_broken: bool,
}

impl<'a> ReadAhead<'a> {
    pub(crate) fn open(cx: &'a Context<'a>, position: Position) -> Self {
        // A capture that has just started would read less, which is of no use to the subscription.
        if cx.subscription.settings.schema == Scope::All {
            (cx.post)(&Message::Schema { scope: Scope::All, whole: false });
        }
        let (tracer, reader) = (cx.send_tracer(), cx.subscription.log.read(position));
        Self {
            cx,
            tracer,
            reader,
            delivered: IntoIter::default(),
            deadline: None,
            is_complete: false,
            is_broken: false,
        }
    }

    pub(crate) async fn next(&mut self) -> Option<Entry> {
        while !self.is_complete {
            if let Some(entry) = self.delivered.next() {
                self.is_complete = matches!(entry.event.body, Body::Tracer { id, .. } if id == self.tracer);
                return Some(entry);
            }
            let patience = self.deadline.unwrap_or_else(|| Instant::now() + PATIENCE);
            let delivery = self.cx.shutdown.run_until_cancelled(timeout_at(patience, self.reader.next())).await;
            // A fault further on is met when the cursor gets there.
            let delivery = delivery?.ok()?.inspect_err(|error| self.is_broken = !error.is_transient()).ok()?;
            self.deadline = self.deadline.or(delivery.at_end.then_some(patience));
            self.delivered = delivery.items.into_iter();
        }
        None
    }
}
