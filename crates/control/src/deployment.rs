//! From a configuration to the captures and subscriptions that it names. Nothing here touches a server.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use walrace_apply::Subscription;
use walrace_capture::{Capture, Contents, SnapshotSettings};
use walrace_distribution::{Budget, Distribution};
use walrace_plan::{Initial, OnConflict, OnDoubt, OnDrop, OnMappingChange, OnSchemaChange, Settings};
use walrace_postgres::Server;
use walrace_schema::Scope;
use walrace_transform::Mapping;

use crate::Error;
use crate::destination::Destination;
use crate::publisher::NamedPublisher;

/// Each part is resolved only when it is asked for, since a host may have the secrets of only some.
pub trait Configuration: Send + Sync {
    fn name(&self) -> &str;
    /// Resolves nothing.
    fn services(&self) -> Vec<ServiceName>;
    fn publishers(&self) -> Result<Vec<Server>, Error>;
    fn has_publisher(&self, publication: &str) -> bool;
    /// The publication's publisher, and its name there.
    fn source(&self, publication: &str) -> Result<(Server, String), Error>;
    fn distribution(&self, publication: &str) -> Result<Distribution, Error>;
    /// Those named, or with no names all. Fails for a name that it does not have.
    fn publications(&self, names: &[String]) -> Result<Vec<PublicationSettings>, Error>;
    /// Chosen as publications are.
    fn subscriptions(&self, names: &[String]) -> Result<Vec<SubscriptionName>, Error>;
    fn subscriber(&self, subscription: &str) -> Result<SubscriberSettings, Error>;
    fn verify_schedule(&self, subscription: &str) -> Result<VerifySchedule, Error>;
    fn has_mapping(&self, subscription: &str) -> Result<bool, Error>;
    fn mapping(&self, subscription: &str) -> Result<Mapping, Error>;
    /// A draft may still lack its masks, so it can be previewed but not run.
    fn refuse_draft_mapping(&self, subscription: &str) -> Result<(), Error>;
    /// Differs between two configurations if the service has to start again. A database's password does not count, since
    /// it is read at each connection.
    fn version(&self, service: &ServiceName) -> u64;
    /// The same for the log's store.
    fn log_version(&self) -> u64;
}

/// The capture of a publication, or the apply of a subscription.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ServiceName {
    Publication(String),
    Subscription(String),
}

#[derive(Clone, Copy, Debug)]
pub struct VerifySchedule {
    pub every: Option<Duration>,
    /// Bytes a second, for a verification that nobody waits for.
    pub max_rate: u64,
}

impl fmt::Display for ServiceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Publication(name) => write!(f, "publication {name}"),
            Self::Subscription(name) => write!(f, "subscription {name}"),
        }
    }
}

#[derive(Clone, Debug)]
pub struct PublicationSettings {
    pub name: String,
    pub snapshot: SnapshotSettings,
    pub contents: Contents,
}

pub struct SubscriptionName {
    pub name: String,
    pub publication: String,
}

pub struct SubscriberSettings {
    pub destination: Destination,
    pub initial: Initial,
    pub on_conflict: OnConflict,
    pub on_schema_change: OnSchemaChange,
    pub schema: Scope,
    pub on_drop: OnDrop,
    pub on_doubt: OnDoubt,
    pub on_mapping_change: OnMappingChange,
    pub batch_size: Option<usize>,
    pub writers: usize,
}

/// All that one configuration names.
pub struct Deployment {
    pub(crate) config: Arc<dyn Configuration>,
    /// By publication, so that all its users share a connection.
    distributions: Mutex<HashMap<String, Distribution>>,
    pub(crate) budget: Budget,
}

impl Deployment {
    pub fn new(config: Arc<dyn Configuration>) -> Self {
        Self { config, distributions: Mutex::default(), budget: Budget::of_this_container() }
    }

    /// The same process under another configuration. With `keeps_log`, both share their connections to the log.
    pub(crate) fn successor(&self, config: Arc<dyn Configuration>, keeps_log: bool) -> Self {
        let distributions = self.distributions.lock().unwrap_or_else(PoisonError::into_inner);
        let distributions = Mutex::new(if keeps_log { distributions.clone() } else { HashMap::new() });
        Self { config, distributions, budget: self.budget.clone() }
    }

    pub fn capture(&self, publication: &str) -> Result<Capture, Error> {
        Ok(self.captures(&[publication.to_owned()])?.remove(0))
    }

    pub fn subscription(&self, name: &str) -> Result<Subscription, Error> {
        Ok(self.subscriptions(&[name.to_owned()])?.remove(0))
    }

    /// Those named, or all.
    pub(crate) fn captures(&self, names: &[String]) -> Result<Vec<Capture>, Error> {
        let capture = |PublicationSettings { name, snapshot, contents }| {
            Ok(Capture { snapshot, contents, ..self.observer(&name)? })
        };
        self.config.publications(names)?.into_iter().map(capture).collect()
    }

    /// A capture that is only asked about its publisher, so the publication needs no section.
    pub(crate) fn observer(&self, publication: &str) -> Result<Capture, Error> {
        let snapshot = SnapshotSettings { workers: 1, max_rate: None };
        let (publisher, source) = self.config.source(publication)?;
        Ok(Capture {
            publisher,
            source,
            distribution: self.distribution(publication)?,
            snapshot,
            contents: Contents::default(),
        })
    }

    /// Those named, or all.
    pub(crate) fn subscriptions(&self, names: &[String]) -> Result<Vec<Subscription>, Error> {
        self.config.subscriptions(names)?.iter().map(|it| self.build(it, self.config.mapping(&it.name)?)).collect()
    }

    /// The same, for a call that touches no rows and so needs neither the mappings nor their secrets.
    pub(crate) fn unmapped_subscriptions(&self, names: &[String]) -> Result<Vec<Subscription>, Error> {
        self.config.subscriptions(names)?.iter().map(|it| self.build(it, Mapping::identity())).collect()
    }

    pub(crate) fn unmapped_subscription(&self, name: &str) -> Result<Subscription, Error> {
        Ok(self.unmapped_subscriptions(&[name.to_owned()])?.remove(0))
    }

    /// For a call that needs the subscriber to hold rows.
    pub(crate) fn database_subscription(&self, name: &str) -> Result<Subscription, Error> {
        let subscription = self.subscription(name)?;
        if !subscription.settings.capabilities.has_tables {
            return Err(Error::NeedsDatabase { subscription: name.to_owned() });
        }
        Ok(subscription)
    }

    pub(crate) fn distributions(&self) -> Result<Vec<Distribution>, Error> {
        self.named_publications()?.iter().map(|name| self.distribution(name)).collect()
    }

    /// Fails unless the configuration names the publication.
    pub(crate) fn named_distribution(&self, publication: &str) -> Result<Distribution, Error> {
        if !self.named_publications()?.iter().any(|name| name == publication) {
            self.config.publications(&[publication.to_owned()])?;
        }
        self.distribution(publication)
    }

    pub(crate) fn distribution(&self, publication: &str) -> Result<Distribution, Error> {
        let mut distributions = self.distributions.lock().unwrap_or_else(PoisonError::into_inner);
        if !distributions.contains_key(publication) {
            distributions
                .insert(publication.to_owned(), self.config.distribution(publication)?.within(self.budget.clone()));
        }
        Ok(distributions[publication].clone())
    }

    /// The publications that have a section of their own, or a subscription.
    fn named_publications(&self) -> Result<Vec<String>, Error> {
        let mut names: Vec<_> = self.config.publications(&[])?.into_iter().map(|section| section.name).collect();
        for subscription in self.config.subscriptions(&[])? {
            names.extend(Some(subscription.publication).filter(|name| !names.contains(name)));
        }
        Ok(names)
    }

    fn build(&self, named: &SubscriptionName, mapping: Mapping) -> Result<Subscription, Error> {
        let SubscriberSettings {
            destination,
            initial,
            on_conflict,
            on_schema_change,
            schema,
            on_drop,
            on_doubt,
            on_mapping_change,
            batch_size,
            writers,
        } = self.config.subscriber(&named.name)?;
        let (log, start_lsn) = (self.distribution(&named.publication)?, destination.start_lsn());
        let relay = destination.relay();
        let destination = destination.connector(&log);
        let settings = Settings {
            name: named.name.clone(),
            publication: named.publication.clone(),
            mapping,
            initial: if start_lsn.is_some() { Initial::None } else { initial },
            on_conflict,
            on_schema_change,
            schema,
            on_drop,
            on_doubt,
            on_mapping_change,
            relay,
            batch_size,
            writers,
            start_lsn,
            capabilities: destination.capabilities(),
        };
        let publisher =
            self.observer(&named.publication).ok().map(|capture| Box::new(NamedPublisher::new(capture)) as _);
        Ok(Subscription {
            deployment: self.config.name().to_owned(),
            settings,
            log: Arc::new(log),
            publisher,
            destination,
        })
    }
}
