mod kafka;
mod report;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use walrace_apply::Subscription;
use walrace_capture::{Capture, Findings};
use walrace_distribution::{Backend, Distribution};
use walrace_event::Table;

use self::report::{Report, Section};
use super::within;
use crate::deployment::Deployment;
use crate::failure::Failure;

/// For each part. Long enough for thousands of tables.
const PATIENCE: Duration = Duration::from_secs(60);

/// Find what would fail later, and print how to mend it
///
/// Tests the publisher's settings, the roles' rights, the tables' identities, the slot, the topics and each
/// subscriber. It changes nothing. Errors make it exit with 1; warnings do not.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  walrace check\n  walrace check --offline\n  walrace check --json | jq .findings")]
pub(crate) struct Arguments {
    /// Check only the configuration, and contact no server
    #[arg(long)]
    offline: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub(super) async fn run(mut deployment: Deployment, arguments: Arguments) -> Result<(), Failure> {
    deployment.config.listen()?;
    deployment.config.kafka()?;
    let publisher = deployment.config.has_publisher().then(|| deployment.publisher()).transpose()?;
    let captures = if publisher.is_some() { deployment.captures(&[])? } else { Vec::new() };
    let subscriptions = deployment.subscriptions(&[])?;
    let distributions = deployment.distributions()?;

    let mut configuration = Section::new("configuration".to_owned());
    if captures.is_empty() && subscriptions.is_empty() {
        configuration.error(
            "there is nothing to do\n  mend it:  add [publisher] and [publications.NAME], or [subscriptions.NAME]",
        );
    } else if publisher.is_none() {
        configuration.note("there is no [publisher], so neither it nor its tables are checked");
    }
    let mut sections = vec![configuration];
    if !arguments.offline {
        let databases = async {
            let (mut sections, mut tables) = (Vec::new(), HashMap::new());
            if let Some(publisher) = &publisher {
                let found = within(PATIENCE, Capture::check_publisher(publisher, &captures)).await;
                let reachable = found.is_ok();
                sections.push(section(format!("publisher {publisher}"), found));
                for capture in captures.iter().filter(|_| reachable) {
                    let name = capture.distribution.publication();
                    sections.push(section(format!("publication {name}"), within(PATIENCE, capture.check()).await));
                    tables.extend(within(PATIENCE, capture.tables()).await.map(|found| (name, found)));
                }
            }
            let instance = match captures.first().filter(|_| !tables.is_empty()) {
                Some(capture) => within(PATIENCE, capture.instance()).await.ok(),
                None => None,
            };
            let tables_of = |s: &Subscription| tables.get(s.distribution.publication()).map(Vec::as_slice);
            (
                sections,
                join_all(subscriptions.iter().map(|s| check_subscription(s, tables_of(s), instance.as_ref()))).await,
            )
        };
        let topics = join_all(distributions.iter().map(check_topics));
        let ((publishing, subscribing), topics) = tokio::join!(databases, topics);
        sections.extend(publishing.into_iter().chain(topics).chain(subscribing));
    }
    Report {
        sections,
        needs: distributions.iter().filter_map(|log| Some(kafka::Needs::of(log, log.kafka()?))).collect(),
    }
    .print(arguments.json)
}

async fn check_topics(distribution: &Distribution) -> Section {
    match distribution.backend() {
        Backend::Kafka(store) => kafka::check(distribution, store).await,
    }
}

fn section(subject: String, found: Result<Findings, String>) -> Section {
    let mut section = Section::new(subject);
    match found {
        Ok(Findings { errors, warnings }) => {
            errors.iter().for_each(|error| section.error(error));
            warnings.iter().for_each(|warning| section.warning(warning));
        }
        Err(error) => section.error(error),
    }
    section
}

async fn check_subscription(
    subscription: &Subscription,
    tables: Option<&[Arc<Table>]>,
    publisher: Option<&String>,
) -> Section {
    let mut section = Section::new(format!("subscription {} on {}", subscription.name, subscription.destination));
    let is_publisher = match subscription.destination.postgres().zip(publisher) {
        Some((server, publisher)) => {
            let instance = async { server.connect("walrace check").await?.instance().await };
            within(PATIENCE, instance).await.as_ref() == Ok(publisher)
        }
        None => false,
    };
    match within(PATIENCE, subscription.check(tables.unwrap_or_default(), is_publisher)).await {
        Ok(faults) => faults.iter().for_each(|fault| section.error(fault)),
        Err(error) => {
            section.error(error);
            return section;
        }
    }
    if tables.is_none() {
        section.note("its tables were not compared with the publisher's");
    }
    for table in tables.unwrap_or_default().iter().filter(|table| !subscription.mapping.covers(table)) {
        section.note(format!("the mapping leaves out {table}"));
    }
    for (schema, name) in subscription.mapping.sources() {
        let is_meant = |table: &Arc<Table>| {
            let ancestors = table.facts.ancestors.iter().map(|ancestor| (&ancestor.schema, &ancestor.name));
            ancestors.chain([(&table.schema, &table.name)]).any(|named| named == (&schema, &name))
        };
        if tables.is_some_and(|tables| !tables.iter().any(is_meant)) {
            section.warning(format!("the mapping names {schema}.{name}, which is not in the publication"));
        }
    }
    // A warning, since the cause may have been mended, and a restart tries again.
    if let Ok(status) = within(PATIENCE, subscription.status()).await {
        let stops = status.stop.into_iter().chain(status.tables.into_iter().filter_map(|table| table.error));
        stops.for_each(|stop| section.warning(format!("when it last ran: {stop}")));
    }
    section
}
