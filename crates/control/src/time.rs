//! Time limits, and durations in messages.

use std::time::Duration;

use walrace_distribution::{Delivery, Reader};
use walrace_event::Problem;

use crate::Error;

/// A server's answer, or why there is none.
pub(crate) async fn within<T>(
    limit: Duration,
    question: impl Future<Output = Result<T, impl Into<Problem>>>,
) -> Result<T, Problem> {
    match tokio::time::timeout(limit, question).await {
        Ok(answer) => answer.map_err(Into::into),
        Err(_) => Err(Problem::unavailable(format!("no answer in {limit:?}"))),
    }
}

/// A reader by itself would wait for ever for brokers that have gone.
pub(crate) async fn read_in_time<T: Send + 'static>(reader: &mut Reader<T>) -> Result<Delivery<T>, Error> {
    let delivery = within(Duration::from_secs(30), reader.next()).await;
    delivery.map_err(|problem| Error::Problem(problem.context("cannot read the log")))
}

/// In its two largest units.
pub fn short_duration(time: Duration) -> String {
    match time.as_secs() {
        0..10 => format!("{:.1}s", time.as_secs_f64()),
        seconds @ 10..60 => format!("{seconds}s"),
        seconds @ 60..3600 => format!("{}m {}s", seconds / 60, seconds % 60),
        seconds @ 3600..86_400 => format!("{}h {}m", seconds / 3600, seconds % 3600 / 60),
        seconds => format!("{}d {}h", seconds / 86_400, seconds % 86_400 / 3600),
    }
}
