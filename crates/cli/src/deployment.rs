//! From the configuration's text to the things that it names. Nothing here touches a server.

mod publisher;

use std::collections::HashMap;

use walrace_apply::{Destination, Initial, Subscription};
use walrace_capture::{Capture, SnapshotSettings};
use walrace_distribution::Distribution;
use walrace_postgres::Server;
use walrace_transform::Mapping;

use self::publisher::NamedPublisher;
use crate::config::{self, Config, ConfigError};
use crate::failure::Failure;

pub(crate) struct Deployment {
    pub(crate) config: Config,
    distributions: HashMap<String, Distribution>,
}

impl Deployment {
    pub(crate) fn new(config: Config) -> Self {
        Self { config, distributions: HashMap::new() }
    }

    pub(crate) fn publisher(&self) -> Result<Server, ConfigError> {
        let url = self.config.publisher_url()?;
        Ok(Server::parse(&url.value).map_err(|error| url.error(error))?.relative_to(self.config.folder()))
    }

    /// The publications that the file names, in a section of their own or in a subscription.
    fn named_publications(&self) -> Result<Vec<String>, ConfigError> {
        let mut names: Vec<_> = self.config.publications(&[])?.into_iter().map(|section| section.name).collect();
        for subscription in self.config.subscriptions(&[])? {
            names.extend(Some(subscription.publication).filter(|name| !names.contains(name)));
        }
        Ok(names)
    }

    pub(crate) fn distributions(&mut self) -> Result<Vec<Distribution>, ConfigError> {
        self.named_publications()?.iter().map(|name| self.distribution(name)).collect()
    }

    /// Fails unless the file names the publication.
    pub(crate) fn named_distribution(&mut self, publication: &str) -> Result<Distribution, ConfigError> {
        if !self.named_publications()?.iter().any(|name| name == publication) {
            self.config.publications(&[publication.to_owned()])?;
        }
        self.distribution(publication)
    }

    pub(crate) fn distribution(&mut self, publication: &str) -> Result<Distribution, ConfigError> {
        if let Some(distribution) = self.distributions.get(publication) {
            return Ok(distribution.clone());
        }
        let section = self.config.kafka()?;
        let (kafka, config::Kafka { brokers, topics, .. }) = (section.client()?, section);
        let distribution = Distribution::on_kafka(&kafka, self.config.name(), publication, topics)
            .map_err(|error| brokers.error(error))?;
        self.distributions.insert(publication.to_owned(), distribution.clone());
        Ok(distribution)
    }

    /// Those named, or all.
    pub(crate) fn captures(&mut self, names: &[String]) -> Result<Vec<Capture>, ConfigError> {
        let publications = self.config.publications(names)?;
        let capture = |config::Publication { name, snapshot }| {
            Ok(Capture { publisher: self.publisher()?, distribution: self.distribution(&name)?, snapshot })
        };
        publications.into_iter().map(capture).collect()
    }

    /// Those named, or all.
    pub(crate) fn subscriptions(&mut self, names: &[String]) -> Result<Vec<Subscription>, ConfigError> {
        let sections = self.config.subscriptions(names)?;
        let build = |section| {
            self.refuse_twin(&section)?;
            let mapping = self.config.mapping(&section)?;
            self.build(section, mapping)
        };
        sections.into_iter().map(build).collect()
    }

    /// The same, for a command that touches no rows and so needs neither the mappings nor their secrets.
    pub(crate) fn unmapped_subscriptions(&mut self, names: &[String]) -> Result<Vec<Subscription>, ConfigError> {
        self.config.subscriptions(names)?.into_iter().map(|section| self.build(section, Mapping::identity())).collect()
    }

    /// The publisher's side of a subscription.
    pub(crate) fn capture_of(&mut self, subscription: &Subscription) -> Result<Capture, ConfigError> {
        self.capture_named(subscription.distribution.publication())
    }

    pub(crate) fn capture_named(&mut self, publication: &str) -> Result<Capture, ConfigError> {
        Ok(self.captures(&[publication.to_owned()])?.remove(0))
    }

    /// A capture that is only asked about its publisher, so the publication needs no section.
    pub(crate) fn observer(&mut self, publication: &str) -> Result<Capture, ConfigError> {
        let snapshot = SnapshotSettings { workers: 1, max_rate: None };
        Ok(Capture { publisher: self.publisher()?, distribution: self.distribution(publication)?, snapshot })
    }

    /// For a command that needs the subscriber to hold rows.
    pub(crate) fn database_subscription(&mut self, name: &str) -> Result<Subscription, Failure> {
        let subscription = self.subscription(name)?;
        if subscription.destination.is_journal() {
            return Err(Failure::Usage(format!(
                "subscription \"{name}\" writes to Kafka, and this command needs a database"
            )));
        }
        Ok(subscription)
    }

    pub(crate) fn subscription(&mut self, name: &str) -> Result<Subscription, ConfigError> {
        Ok(self.subscriptions(&[name.to_owned()])?.remove(0))
    }

    /// Two subscriptions that send the same rows to the same topics would double every record.
    fn refuse_twin(&self, section: &config::Subscription) -> Result<(), ConfigError> {
        let config = &self.config;
        let (Some(topics), mapping) = (config.subscriber_topics(section)?, config.mapping_path(section)?) else {
            return Ok(());
        };
        // A section that cannot be read here is another process's.
        let is_twin = |other: &config::Subscription| {
            other.name != section.name
                && other.publication == section.publication
                && config.mapping_path(other).is_ok_and(|theirs| theirs == mapping)
                && config.subscriber_topics(other).is_ok_and(|theirs| theirs.is_some_and(|it| it.are_the_same(&topics)))
        };
        let Some(twin) = config.subscriptions(&[]).unwrap_or_default().into_iter().find(is_twin) else { return Ok(()) };
        let error = config
            .subscriber_url(section)?
            .error(format!("subscription \"{}\" writes the same records to the same topics", twin.name));
        Err(error.help("give one of them another server_name or topic"))
    }

    fn build(&mut self, section: config::Subscription, mapping: Mapping) -> Result<Subscription, ConfigError> {
        let (url, topics) = (self.config.subscriber_url(&section)?, self.config.subscriber_topics(&section)?);
        let takes_over = topics.as_ref().is_some_and(|topics| topics.start_lsn.is_some());
        let destination = match topics {
            Some(topics) => Destination::kafka(topics),
            None => Destination::parse(&url.value, self.config.folder()).map_err(|error| url.error(error))?,
        };
        let publisher = self.observer(&section.publication).ok();
        Ok(Subscription {
            publisher: publisher.map(|capture| Box::new(NamedPublisher::new(capture)) as _),
            deployment: self.config.name().to_owned(),
            destination,
            distribution: self.distribution(&section.publication)?,
            mapping,
            initial: if takes_over { Initial::None } else { section.initial },
            on_schema_change: section.on_schema_change,
            on_conflict: section.on_conflict,
            batch_size: usize::try_from(section.batch_size).unwrap_or(usize::MAX),
            name: section.name,
        })
    }
}
