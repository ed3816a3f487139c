//! Making a subscriber ready to take the application's writes.

mod uncarried;

use std::time::Duration;

use walrace_apply::Subscription;
use walrace_capture::Capture;
use walrace_distribution::{Distribution, Topic};
use walrace_event::{Action, Body, Offset, Problem, Remedy};
use walrace_plan::ledger::TableState;
use walrace_schema::Scope;

use crate::time::read_in_time;
use crate::{Deployment, Error};

#[derive(Clone, Copy)]
pub struct CutoverOptions {
    /// How long the published tables must see no write.
    pub quiet: Duration,
    /// For the subscriber to catch up.
    pub timeout: Duration,
    /// Go on though the subscriber's schema is not the publisher's.
    pub accepts_schema: bool,
}

pub struct Cutover {
    pub subscriber: String,
    /// A line about each of the subscriber's counters.
    pub counters: Vec<String>,
    /// A line about each kind of data that the subscription does not bring along.
    pub uncarried: Vec<String>,
}

impl Deployment {
    pub async fn cutover(&self, name: &str, options: CutoverOptions) -> Result<Cutover, Error> {
        let CutoverOptions { quiet, timeout, accepts_schema } = options;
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
        if let Some((table, doubt)) = tables.iter().find_map(|table| Some((&table.name, table.doubt.as_ref()?))) {
            let resync = Action::resync(name, [table.to_string()]);
            return Err(Problem::setup(format!("{table} may differ from the publisher: {doubt}"), resync).into());
        }
        if let Some(partition) = capture.unpublished_partitions(&live).await?.into_iter().next() {
            return Err(Error::Problem(partition.problem.context(format_args!("{subscriber} may lack rows"))));
        }
        let mut uncarried = uncarried::list(&capture, &live).await?;
        uncarried.extend(compare_schemas(&subscription, &capture, accepts_schema).await?);
        Ok(Cutover { subscriber, uncarried, counters: subscription.advance_counters(sequences).await? })
    }
}

/// Fails if the application would behave differently on the subscriber. Returns lines about what that leaves open.
async fn compare_schemas(subscription: &Subscription, capture: &Capture, accepts: bool) -> Result<Vec<String>, Error> {
    const MOST_SHOWN: usize = 20;
    let found = subscription.compare_schema(&capture.whole_schema().await?, &[]).await?;
    let is_twin = subscription.settings.schema == Scope::All;
    let differences = found.differences.iter().filter(|it| is_twin || !it.is_cosmetic);
    let mut lines: Vec<_> =
        differences.map(|it| format!("{} {}", it.object, it.how).replace(char::is_control, " ")).collect();
    if accepts || lines.is_empty() {
        let accepted = lines.iter().map(|line| format!("accepted: {line}"));
        return Ok(accepted.chain(found.left_out.iter().map(|what| format!("not compared: {what}"))).collect());
    }
    let more = lines.split_off(lines.len().min(MOST_SHOWN)).len();
    lines.extend((more > 0).then(|| format!("and {more} more")));
    let cause =
        format!("the application would behave differently on the subscriber, where:\n    {}", lines.join("\n    "));
    let remedy = if is_twin {
        "make those changes on the subscriber"
    } else {
        "make those changes there; schema = \"all\" does that, as far as Walrace's role may"
    };
    Err(Problem::setup(cause, remedy).with_remedy(Remedy::new("or go on", "add --accept-schema")).into())
}

async fn require_skips_mended(subscription: &Subscription) -> Result<(), Error> {
    let verdicts = subscription.verify(&subscription.tables_with_skips().await?, None, &|_, _| {}).await?;
    let Some(unequal) = verdicts.iter().find(|it| !it.outcome.as_ref().is_ok_and(|found| found.is_empty())) else {
        return Ok(());
    };
    let cause = format!("changes were skipped, and {} does not equal the publisher's table", unequal.target);
    let problem = Problem::setup(cause, Action::resync(subscription.name(), [unequal.source.to_string()]));
    Err(problem
        .with_remedy(Remedy::new("or, to go without them", format!("walrace skipped {} --clear", subscription.name())))
        .into())
}

async fn require_no_writer(capture: &Capture) -> Result<(), Error> {
    capture.table_being_written().await?.map_or(Ok(()), |table| Err(Error::StillWritten { table }))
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
