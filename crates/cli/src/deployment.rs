//! The configuration file, as `control` asks for its parts.

use walrace_control::{Configuration, Error, PublicationSettings, SubscriberSettings, SubscriptionName};
use walrace_control::{Destination, OnDrop, Scope, ServiceName, VerifySchedule};
use walrace_distribution::Distribution;
use walrace_postgres::Server;
use walrace_transform::Mapping;

use crate::config::{self, Config, ConfigError};

impl Configuration for Config {
    fn name(&self) -> &str {
        Config::name(self)
    }

    fn services(&self) -> Vec<ServiceName> {
        let captures = self.publication_names().map(|name| ServiceName::Publication(name.to_owned()));
        captures.chain(self.subscription_names().map(|name| ServiceName::Subscription(name.to_owned()))).collect()
    }

    fn version(&self, service: &ServiceName) -> u64 {
        match service {
            ServiceName::Publication(name) => self.capture_version(name),
            ServiceName::Subscription(name) => self.apply_version(name),
        }
    }

    fn log_version(&self) -> u64 {
        Config::log_version(self)
    }

    fn verify_schedule(&self, subscription: &str) -> Result<VerifySchedule, Error> {
        Ok(self.subscription(subscription)?.verify)
    }

    fn publishers(&self) -> Result<Vec<Server>, Error> {
        self.publisher_names().map(|name| Ok(self.publisher(name)?)).collect()
    }

    fn has_publisher(&self, publication: &str) -> bool {
        self.publisher_names().any(|name| name == self.publisher_of(publication))
    }

    fn source(&self, publication: &str) -> Result<(Server, String), Error> {
        Ok((self.publisher(self.publisher_of(publication))?, self.source_name(publication)?))
    }

    fn distribution(&self, publication: &str) -> Result<Distribution, Error> {
        let Some(kafka) = self.kafka()? else {
            return Ok(Distribution::embedded(self.name(), publication, self.embedded()?));
        };
        let distribution = Distribution::on_kafka(&kafka.client, self.name(), publication, kafka.topics);
        Ok(distribution.map_err(|error| kafka.brokers.error(error))?)
    }

    fn publications(&self, names: &[String]) -> Result<Vec<PublicationSettings>, Error> {
        let settings =
            |config::Publication { name, snapshot, contents }| PublicationSettings { name, snapshot, contents };
        Ok(Config::publications(self, names)?.into_iter().map(settings).collect())
    }

    fn subscriptions(&self, names: &[String]) -> Result<Vec<SubscriptionName>, Error> {
        let named = |config::Subscription { name, publication, .. }| SubscriptionName { name, publication };
        Ok(Config::subscriptions(self, names)?.into_iter().map(named).collect())
    }

    fn subscriber(&self, subscription: &str) -> Result<SubscriberSettings, Error> {
        let section = self.subscription(subscription)?;
        let (url, topics) = (self.subscriber_url(&section)?, self.subscriber_topics(&section)?);
        let destination = match topics {
            Some(topics) => Destination::Kafka(topics.into()),
            None => Destination::parse(&url.value, self.folder())
                .map_err(|error| url.error(error))?
                .renewed_by(self.folder(), self.subscriber_url_reader(&section)),
        };
        if section.schema == Scope::All && !matches!(destination, Destination::Postgres(_)) {
            return Err(url.error("schema = \"all\" needs a PostgreSQL subscriber").help("remove that line").into());
        }
        if section.on_drop == OnDrop::Drop && !matches!(destination, Destination::Postgres(_)) {
            return Err(url.error("on_drop = \"drop\" needs a PostgreSQL subscriber").help("remove that line").into());
        }
        Ok(SubscriberSettings {
            destination,
            initial: section.initial,
            on_conflict: section.on_conflict,
            on_schema_change: section.on_schema_change,
            schema: section.schema,
            on_drop: section.on_drop,
            on_doubt: section.on_doubt,
            on_mapping_change: section.on_mapping_change,
            batch_size: section.batch_size.map(|size| usize::try_from(size).unwrap_or(usize::MAX)),
            writers: section.writers.into(),
        })
    }

    fn has_mapping(&self, subscription: &str) -> Result<bool, Error> {
        Ok(self.mapping_path(&self.subscription(subscription)?)?.is_some())
    }

    fn mapping(&self, subscription: &str) -> Result<Mapping, Error> {
        let section = self.subscription(subscription)?;
        refuse_duplicate(self, &section)?;
        Ok(Config::mapping(self, &section)?)
    }

    fn refuse_draft_mapping(&self, subscription: &str) -> Result<(), Error> {
        Ok(self.refuse_draft(subscription)?)
    }
}

impl Config {
    /// With no name, `[publisher]`.
    pub(crate) fn publisher(&self, name: Option<&str>) -> Result<Server, ConfigError> {
        let url = self.publisher_url(name)?;
        Ok(Server::parse(&url.value)
            .map_err(|error| url.error(error))?
            .relative_to(self.folder())
            .renewed_by(self.publisher_url_reader(name)))
    }
}

impl From<ConfigError> for Error {
    fn from(error: ConfigError) -> Self {
        Self::Configuration(Box::new(error))
    }
}

/// Two subscriptions that send the same rows to the same topics would double every record. Two publishers' rows may have
/// the same keys, and then one's tombstone would remove the other's.
fn refuse_duplicate(config: &Config, section: &config::Subscription) -> Result<(), ConfigError> {
    let (Some(topics), mapping) = (config.subscriber_topics(section)?, config.mapping_path(section)?) else {
        return Ok(());
    };
    // A section whose variables are not set here is run by another process, and is not compared.
    let is_beside = |other: &&config::Subscription| {
        other.name != section.name
            && config.subscriber_topics(other).is_ok_and(|theirs| theirs.is_some_and(|it| it.are_the_same(&topics)))
    };
    for other in config.subscriptions(&[]).unwrap_or_default().iter().filter(is_beside) {
        let (what, or) =
            if other.publication == section.publication && config.mapping_path(other).is_ok_and(|it| it == mapping) {
                ("the same records", "")
            } else if config.publisher_of(&other.publication) != config.publisher_of(&section.publication)
                && !topics.disjoint_keys
            {
                ("another publisher's rows", "; or, if no key is ever in both, set disjoint_keys = true for each")
            } else {
                continue;
            };
        let error = config
            .subscriber_url(section)?
            .error(format!("subscription \"{}\" writes {what} to the same topics", other.name));
        return Err(error.help(format!("give one of them another server_name or topic{or}")));
    }
    Ok(())
}
