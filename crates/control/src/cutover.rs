//! Making a subscriber ready to take the application's writes.

mod uncarried;

use std::time::Duration;

use walrace_apply::Subscription;
use walrace_capture::Capture;
use walrace_distribution::{Distribution, Topic};
use walrace_event::{Action, Body, Offset, Problem, Remedy};
use walrace_plan::ledger::TableState;

use crate::time::read_in_time;
use crate::{Deployment, Error};

pub struct Cutover {
    pub subscriber: String,
    /// A line about each of the subscriber's counters.
    pub counters: Vec<String>,
    /// A line about each kind of data that the subscription does not bring along.
    pub uncarried: Vec<String>,
}

impl Deployment {
    /// Fails unless the published tables see no write for `quiet`. `timeout` is for the subscriber to catch up.
    pub async fn cutover(&self, name: &str, quiet: Duration, timeout: Duration) -> Result<Cutover, Error> {
        let (subscription, names) = (self.database_subscription(name)?, [name.to_owned()]);
        let distribution = &self.distribution(&subscription.settings.publication)?;
        let capture = self.capture(distribution.publication())?;
        // Refuses another configuration's subscriber before any time is spent waiting for it.
        subscription.inspect().await?;

        require_no_writer(&capture).await?;
        self.wait(&names, timeout).await?;
        require_skips_mended(&subscription).await?;
        let quiet_since = distribution.extent(Topic::Log).await?.end;
        tokio::time::sleep(quiet).await;
        let sequences = capture.sequences().await?;
        // A writer that is open now shows here, and one that has committed shows in the log before the next tracer.
        require_no_writer(&capture).await?;
        self.wait(&names, timeout).await?;
        require_no_change(distribution, quiet_since).await?;
        let subscriber = subscription.destination.to_string();
        let tables = subscription.status().await?.tables;
        let live: Vec<_> = tables.iter().filter(|it| it.state == TableState::Live).map(|it| it.name.id).collect();
        if live.is_empty() {
            return Err(Error::NothingFed { subscription: name.to_owned(), subscriber });
        }
        if let Some(partition) = capture.unpublished_partitions(&live).await?.into_iter().next() {
            return Err(Error::Problem(partition.problem.context(format_args!("{subscriber} may lack rows"))));
        }
        let uncarried = uncarried::list(&capture, &live).await?;
        Ok(Cutover { subscriber, uncarried, counters: subscription.advance_counters(sequences).await? })
    }
}

async fn require_skips_mended(subscription: &Subscription) -> Result<(), Error> {
    let verdicts = subscription.verify(&subscription.tables_with_skips().await?, &|_, _| {}).await?;
    let Some(unequal) = verdicts.iter().find(|it| !it.outcome.as_ref().is_ok_and(|found| found.is_empty())) else {
        return Ok(());
    };
    let cause = format!("changes were skipped, and {} does not equal the publisher's table", unequal.target);
    let problem = Problem::setup(cause, Action::resync(subscription.name(), [unequal.source.to_string()]));
    Err(problem
        .with_remedy(Remedy::new("or, to go without them", "empty the subscriber's table of skipped changes"))
        .into())
}

async fn require_no_writer(capture: &Capture) -> Result<(), Error> {
    capture
        .tables_being_written()
        .await?
        .first()
        .map_or(Ok(()), |table| Err(Error::StillWritten { table: table.to_string() }))
}

async fn require_no_change(distribution: &Distribution, since: Offset) -> Result<(), Error> {
    let mut reader = distribution.browse_log(since);
    loop {
        let delivery = read_in_time(&mut reader).await?;
        for entry in delivery.items {
            let table = match entry.event.body {
                Body::Change(change) => change.table_name().ok(),
                Body::Truncate { tables, .. } => tables.into_iter().next(),
                _ => continue,
            };
            let table = table.map_or("a published table".to_owned(), |table| table.to_string());
            return Err(Error::StillWritten { table });
        }
        if delivery.at_end {
            return Ok(());
        }
    }
}
