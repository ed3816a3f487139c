//! Finding what would fail later. Nothing here changes anything.

mod embedded;
mod fold;
mod kafka;
mod report;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use walrace_apply::Subscription;
use walrace_capture::{Capture, Findings};
use walrace_distribution::{Backend, Distribution};
use walrace_event::{Code, Problem, Table};
use walrace_postgres::Server;
use walrace_schema::Schema;

pub use self::kafka::Needs;
pub use self::report::{Finding, Folded, Section, Severity};
use crate::time::within;
use crate::{Deployment, Destination, Error};

/// For each part. Long enough for thousands of tables.
const TIMEOUT: Duration = Duration::from_secs(60);

pub struct CheckReport {
    pub sections: Vec<Section>,
    pub needs: Vec<Needs>,
}

impl Deployment {
    /// If `offline`, it checks only the configuration.
    pub async fn check(&self, offline: bool) -> Result<CheckReport, Error> {
        let (mut publishers, mut seen) = (self.config.publishers()?, HashSet::new());
        publishers.retain(|publisher| seen.insert(publisher.to_string()));
        let captures = if publishers.is_empty() { Vec::new() } else { self.captures(&[])? };
        let (subscriptions, distributions) = (self.subscriptions(&[])?, self.distributions()?);
        subscriptions.iter().try_for_each(|it| self.config.refuse_draft_mapping(it.name()))?;

        let with_destination = |it: Subscription| Ok((self.config.subscriber(it.name())?.destination, it));
        let subscriptions = subscriptions.into_iter().map(with_destination).collect::<Result<Vec<_>, Error>>()?;

        let mut configuration = Section::new("configuration".to_owned());
        if captures.is_empty() && subscriptions.is_empty() {
            let remedy = "add [publisher] and [publications.NAME], or [subscriptions.NAME]";
            configuration.error(Problem::setup("there is nothing to do", remedy));
        } else if publishers.is_empty() {
            configuration.note("there is no [publisher], so neither it nor its tables are checked");
        }
        let mut sections = vec![configuration];
        if !offline {
            let ((publishing, subscribing), topics) = tokio::join!(
                check_databases(&publishers, captures, &subscriptions),
                join_all(distributions.iter().map(check_topics))
            );
            sections.extend(publishing.into_iter().chain(topics).chain(subscribing));
        }
        sections.iter_mut().for_each(|section| section.findings = fold::fold(std::mem::take(&mut section.findings)));
        let needs = distributions.iter().filter_map(|log| Some(Needs::of(log, log.kafka()?))).collect();
        Ok(CheckReport { sections, needs })
    }
}

impl CheckReport {
    pub fn count(&self, severity: Severity) -> usize {
        let findings = self.sections.iter().flat_map(|section| &section.findings).filter(|it| it.severity == severity);
        findings.map(|it| it.folded.as_ref().map_or(1, |folded| folded.count)).sum()
    }
}

/// What a publisher says of itself and of its publications.
#[derive(Default)]
struct Published {
    sections: Vec<Section>,
    /// By publication.
    tables: HashMap<String, Vec<Arc<Table>>>,
    instance: Option<String>,
    schema: Option<Result<Schema, Problem>>,
}

/// Returns the sections about the publishers, and those about the subscribers.
async fn check_databases(
    publishers: &[Server],
    mut captures: Vec<Capture>,
    subscriptions: &[(Destination, Subscription)],
) -> (Vec<Section>, Vec<Section>) {
    let needs_schema = subscriptions.iter().any(|(destination, _)| matches!(destination, Destination::Postgres(_)));
    let check = |publisher| {
        let own = captures.extract_if(.., |capture| capture.publisher.to_string() == Server::to_string(publisher));
        check_publisher(publisher, own.collect(), needs_schema)
    };
    let published = join_all(publishers.iter().map(check).collect::<Vec<_>>()).await;
    let check = async |it: &(Destination, Subscription)| {
        let name = &it.1.settings.publication;
        let source = published.iter().find(|source| source.tables.contains_key(name));
        let (tables, instance) =
            (source.map(|source| &source.tables[name][..]), source.and_then(|it| it.instance.as_ref()));
        let mut section = check_subscription(it, tables, instance).await;
        if let (Destination::Postgres(_), Some(tables), Some(schema)) =
            (&it.0, tables, source.and_then(|it| it.schema.as_ref()))
        {
            list_never_copied(&mut section, &it.1, schema, tables).await;
        }
        section
    };
    let subscribing = join_all(subscriptions.iter().map(check)).await;
    (published.into_iter().flat_map(|source| source.sections).collect(), subscribing)
}

async fn check_publisher(publisher: &Server, captures: Vec<Capture>, needs_schema: bool) -> Published {
    let (found, mut published) =
        (within(TIMEOUT, Capture::check_publisher(publisher, &captures)).await, Published::default());
    let reachable = found.is_ok();
    published.sections.push(section(format!("publisher {publisher}"), found));
    for capture in captures.iter().filter(|_| reachable) {
        let name = capture.distribution.publication();
        published.sections.push(section(format!("publication {name}"), within(TIMEOUT, capture.check()).await));
        published.tables.extend(within(TIMEOUT, capture.tables()).await.map(|found| (name.to_owned(), found)));
    }
    if let Some(capture) = captures.first().filter(|_| !published.tables.is_empty()) {
        published.instance = within(TIMEOUT, capture.instance()).await.ok();
        if needs_schema {
            published.schema = Some(within(TIMEOUT, capture.whole_schema()).await);
        }
    }
    published
}

async fn list_never_copied(
    section: &mut Section,
    subscription: &Subscription,
    schema: &Result<Schema, Problem>,
    tables: &[Arc<Table>],
) {
    let found = match schema {
        Ok(schema) => within(TIMEOUT, subscription.never_copied(schema, tables)).await,
        Err(problem) => Err(problem.clone()),
    };
    match found {
        Ok(found) => {
            found.iter().for_each(|(object, reason)| section.note(format!("{object} is not copied: {reason}")))
        }
        Err(problem) => section.note(format!("the schemas were not compared: {}", problem.cause)),
    }
}

async fn check_topics(distribution: &Distribution) -> Section {
    match distribution.backend() {
        Backend::Kafka(store) => kafka::check(distribution, store).await,
        Backend::Embedded(store) => embedded::check(distribution, store).await,
    }
}

fn section(subject: String, found: Result<Findings, Problem>) -> Section {
    let mut section = Section::new(subject);
    match found {
        Ok(Findings { errors, warnings }) => {
            errors.into_iter().for_each(|error| section.error(error));
            warnings.into_iter().for_each(|warning| section.warning(warning));
        }
        Err(error) => section.error(error),
    }
    section
}

async fn check_subscription(
    (destination, subscription): &(Destination, Subscription),
    tables: Option<&[Arc<Table>]>,
    publisher: Option<&String>,
) -> Section {
    let mut section =
        Section::new(format!("subscription {} on {}", subscription.settings.name, subscription.destination));
    let is_publisher = match (destination, publisher) {
        (Destination::Postgres(server), Some(publisher)) => {
            let instance = async { server.connect("walrace check").await?.instance().await };
            within(TIMEOUT, instance).await.is_ok_and(|instance| instance == *publisher)
        }
        _ => false,
    };
    match within(TIMEOUT, subscription.check(tables.unwrap_or_default(), is_publisher)).await {
        Ok(faults) => faults.into_iter().for_each(|fault| section.error(fault)),
        Err(error) => {
            section.error(error);
            return section;
        }
    }
    match within(TIMEOUT, subscription.warnings(tables.unwrap_or_default())).await {
        Ok(warnings) => warnings.into_iter().for_each(|warning| section.warning(warning)),
        Err(error) => section.warning(error),
    }
    if tables.is_none() {
        section.note("its tables were not compared with the publisher's");
    }
    for table in tables.unwrap_or_default().iter().filter(|table| !subscription.settings.mapping.covers(table)) {
        section.note(format!("the mapping leaves out {table}"));
    }
    let published: Option<Vec<&Table>> = tables.map(|tables| tables.iter().map(|table| &**table).collect());
    for (schema, name) in published.iter().flat_map(|tables| subscription.settings.mapping.unmatched(tables)) {
        let cause = format!("the mapping names {schema}.{name}, which is not in the publication");
        section.warning(Problem::new(Code::Setup, cause));
    }
    // A warning, since the cause may have been mended, and a restart tries again.
    if let Ok(status) = within(TIMEOUT, subscription.status()).await {
        let stops = status.stop.into_iter().chain(status.tables.into_iter().filter_map(|table| table.error));
        stops.for_each(|stop| section.warning(stop.context("when it last ran")));
    }
    section
}
