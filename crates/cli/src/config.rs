//! `walrace.toml`.
//!
//! Loading checks every key, and every value that is written out. A value with a `${...}` in it is resolved by the
//! accessor of its section, so that apply can share a file with capture and not be given the publisher's password.

mod auth;
mod embedded;
mod files;
mod http;
mod interpolate;
mod kafka;
mod kafka_subscriber;
mod mapping;
mod properties;
mod publication;
mod publishers;
mod reverse;
mod setting;
mod subscription;
#[cfg(test)]
mod tests;
mod toml_file;
mod unfinished;
mod units;
mod version;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::ErrorKind;
use std::path::Path;

use walrace_distribution::embedded::EmbeddedSettings;
use walrace_transform::Mapping;

pub(crate) use self::files::{Contents, Files, can_be_read_again};
pub(crate) use self::http::parse_listen;
use self::interpolate::{Piece, Resolver};
pub(crate) use self::kafka::Kafka;
pub(crate) use self::mapping::parse_table_name;
pub(crate) use self::publication::Publication;
use self::publishers::Publishers;
use self::setting::{Located, Setting};
pub(crate) use self::subscription::Subscription;
pub(crate) use self::toml_file::{ConfigError, read_text, unquoted};
use self::toml_file::{Place, Table};
pub(crate) use self::units::parse_timeout;

pub(crate) const DEFAULT_PATH: &str = "walrace.toml";
const DEFAULT_NAME: &str = "walrace";
const MAX_NAME_LENGTH: usize = 40;

#[derive(Debug)]
pub(crate) struct Config {
    file: Place,
    resolver: Resolver,
    name: String,
    kafka: Option<kafka::Section>,
    embedded: embedded::Section,
    http: http::Section,
    values: version::Values,
    publishers: Publishers,
    publications: Vec<publication::Section>,
    subscriptions: Vec<subscription::Section>,
}

impl Config {
    /// Reads `path`, or `walrace.toml` in the working directory.
    pub(crate) fn load(path: Option<&Path>) -> Result<Config, ConfigError> {
        Config::load_noting(path.unwrap_or(Path::new(DEFAULT_PATH)), &Files::default())
    }

    /// `files` gets each file that is read, now or later.
    pub(crate) fn load_noting(path: &Path, files: &Files) -> Result<Config, ConfigError> {
        Config::load_with(path, |name| std::env::var_os(name), files)
    }

    fn load_with(path: &Path, environment: interpolate::Environment, files: &Files) -> Result<Config, ConfigError> {
        let absolute = std::path::absolute(path).map_err(|error| unreadable(path, &error))?;
        let bytes = files.read(&absolute).map_err(|error| unreadable(&absolute, &error))?;
        let resolver = Resolver::new(absolute.parent().unwrap_or(&absolute), environment, files.clone());
        toml_file::parse(path, &bytes, |root| Config::read(root, resolver))
    }

    fn read(root: &Table, resolver: Resolver) -> Result<Config, ConfigError> {
        root.allow(&["name", "kafka", "embedded", "http", "publisher", "publishers", "publications", "subscriptions"])?;
        let name = Setting::optional(root, "name", |text| parse_name(text, MAX_NAME_LENGTH))?;
        let http = http::Section::read(root)?;
        let publishers = Publishers::read(root)?;
        let publications = publication::Section::read_all(root, &publishers)?;
        Ok(Config {
            file: root.place().clone(),
            name: resolver.get(&name)?.unwrap_or_else(|| DEFAULT_NAME.to_owned()),
            embedded: embedded::Section::read(root)?,
            kafka: kafka::Section::read(root)?,
            http,
            publishers,
            subscriptions: subscription::Section::read_all(root, &publications)?,
            publications,
            values: version::Values::read(root),
            resolver,
        })
    }

    /// The absolute path of the folder that holds the file.
    pub(crate) fn folder(&self) -> &Path {
        self.resolver.folder()
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// `None` if the log is embedded.
    pub(crate) fn kafka(&self) -> Result<Option<Kafka>, ConfigError> {
        self.kafka.as_ref().map(|section| section.resolve(&self.resolver)).transpose()
    }

    pub(crate) fn embedded(&self) -> Result<EmbeddedSettings, ConfigError> {
        self.embedded.resolve(&self.resolver, &self.name)
    }

    pub(crate) fn listen(&self) -> Result<String, ConfigError> {
        self.http.listen(&self.resolver)
    }

    /// That of `file`, or else `http.token`. `files` gets what is read for it.
    pub(crate) fn token(&self, file: Option<&Path>, files: &Files) -> Result<Option<String>, ConfigError> {
        let resolver = self.resolver.noting(files);
        let Some(file) = file else { return self.http.token(&resolver) };
        let path = std::path::absolute(file).map_err(ConfigError::new)?;
        let text = resolver.expand(&[Piece::File(path)]).map_err(ConfigError::new)?;
        http::parse_token(&text).map(Some).map_err(|problem| ConfigError::new(format!("{}: {problem}", file.display())))
    }

    pub(crate) fn publication_names(&self) -> impl Iterator<Item = &str> {
        self.publications.iter().map(publication::Section::name)
    }

    pub(crate) fn subscription_names(&self) -> impl Iterator<Item = &str> {
        self.subscriptions.iter().map(subscription::Section::name)
    }

    /// Two configurations with the same version have the same settings for the log.
    pub(crate) fn log_version(&self) -> u64 {
        self.values.version(&[&["name"], &["kafka"], &["embedded"]], &self.resolver)
    }

    pub(crate) fn capture_version(&self, publication: &str) -> u64 {
        self.version_of(publication, &[&["publications", publication]], 0)
    }

    pub(crate) fn apply_version(&self, name: &str) -> u64 {
        let Ok(section) = self.subscription(name) else { return 0 };
        let mapping = self.resolver.trace(|resolver| _ = section.mapping(resolver));
        let source = ["publications", &section.publication, "source"];
        self.version_of(&section.publication, &[&["subscriptions", name], &source], mapping)
    }

    fn version_of(&self, publication: &str, sections: &[&[&str]], more: u64) -> u64 {
        let publisher = self.publisher_of(publication).map_or(vec!["publisher"], |name| vec!["publishers", name]);
        let own = self.values.version(&[sections, &[&publisher]].concat(), &self.resolver);
        BuildHasherDefault::<DefaultHasher>::default().hash_one([self.log_version(), own, more])
    }

    /// Gives the publisher's URL as it resolves at the time.
    pub(crate) fn publisher_url_reader(&self, name: Option<&str>) -> impl Fn() -> Option<String> + use<> {
        self.url_reader(self.publishers.text(name).cloned())
    }

    pub(crate) fn subscriber_url_reader(&self, subscription: &Subscription) -> impl Fn() -> Option<String> + use<> {
        self.url_reader(Some(subscription.url.clone()))
    }

    fn url_reader(&self, url: Option<setting::Text>) -> impl Fn() -> Option<String> + use<> {
        let resolver = self.resolver.clone();
        move || Some(url.as_ref()?.resolve_filled(&resolver).ok()?.value)
    }

    /// The name of the publication's publisher, which is `None` for `[publisher]`.
    pub(crate) fn publisher_of(&self, publication: &str) -> Option<&str> {
        self.publications.iter().find(|section| section.name() == publication)?.publisher()
    }

    pub(crate) fn publisher_names(&self) -> impl Iterator<Item = Option<&str>> {
        self.publishers.names()
    }

    pub(crate) fn publisher_url(&self, name: Option<&str>) -> Result<Located<String>, ConfigError> {
        let section = name.map_or("publisher".to_owned(), |name| format!("publishers.{name}"));
        let missing = || Err(self.missing(&section, "url = \"postgres://USER@HOST/DATABASE\""));
        self.publishers.url(name, &self.resolver).unwrap_or_else(missing)
    }

    /// What the publisher calls the publication.
    pub(crate) fn source_name(&self, publication: &str) -> Result<String, ConfigError> {
        let section = self.publications.iter().find(|section| section.name() == publication);
        section.map_or(Ok(publication.to_owned()), |section| section.source(&self.resolver))
    }

    /// The publications named in `wanted`, or all of them if it is empty, in the file's order.
    pub(crate) fn publications(&self, wanted: &[String]) -> Result<Vec<Publication>, ConfigError> {
        let chosen = self.select("publication", &self.publications, publication::Section::name, wanted)?;
        chosen.into_iter().map(|section| section.resolve(&self.resolver)).collect()
    }

    /// Chooses as [`Config::publications`] does, and resolves no URL.
    pub(crate) fn subscriptions(&self, wanted: &[String]) -> Result<Vec<Subscription>, ConfigError> {
        let chosen = self.select("subscription", &self.subscriptions, subscription::Section::name, wanted)?;
        chosen.into_iter().map(|section| section.resolve(&self.resolver, &self.publications)).collect()
    }

    pub(crate) fn subscription(&self, name: &str) -> Result<Subscription, ConfigError> {
        Ok(self.subscriptions(&[name.to_owned()])?.remove(0))
    }

    pub(crate) fn subscriber_url(&self, subscription: &Subscription) -> Result<Located<String>, ConfigError> {
        subscription.url(&self.resolver)
    }

    /// `None` unless its subscriber is Kafka.
    pub(crate) fn subscriber_topics(
        &self,
        subscription: &Subscription,
    ) -> Result<Option<walrace_control::Topics>, ConfigError> {
        kafka_subscriber::resolve(
            self,
            &subscription.publication,
            &self.subscriber_url(subscription)?,
            subscription.kafka.as_deref(),
        )
    }

    pub(crate) fn mapping_path(&self, subscription: &Subscription) -> Result<Option<std::path::PathBuf>, ConfigError> {
        Ok(subscription.mapping_name(&self.resolver)?.map(|name| self.folder().join(name)))
    }

    /// Reads the subscription's mapping file, and the secrets that it uses.
    pub(crate) fn mapping(&self, subscription: &Subscription) -> Result<Mapping, ConfigError> {
        subscription.mapping(&self.resolver)
    }

    fn select<'a, T>(
        &self,
        kind: &str,
        sections: &'a [T],
        name: fn(&T) -> &str,
        wanted: &[String],
    ) -> Result<Vec<&'a T>, ConfigError> {
        let known: Vec<&str> = sections.iter().map(name).collect();
        if let Some(unknown) = wanted.iter().find(|word| !known.contains(&word.as_str())) {
            let help = match known.as_slice() {
                [] => format!("add a [{kind}s.NAME] section"),
                known => toml_file::suggest(unknown, known),
            };
            return Err(self.file.error(format!("no {kind} is named {}", toml_file::quote(unknown))).help(help));
        }
        Ok(sections.iter().filter(|section| wanted.is_empty() || wanted.iter().any(|w| w == name(section))).collect())
    }

    fn missing(&self, section: &str, example: &str) -> ConfigError {
        self.file.error(format!("this command needs a [{section}] section")).help(format!("add one, with {example}"))
    }
}

fn unreadable(path: &Path, error: &std::io::Error) -> ConfigError {
    match error.kind() {
        ErrorKind::NotFound => ConfigError::new(format!("no configuration file at {}", path.display()))
            .help("write one with `walrace init`, or name another with --config FILE"),
        _ => ConfigError::new(format!("cannot read {}: {error}", path.display())),
    }
}

/// Names go into topics, slots and group ids, so they keep to ASCII.
fn parse_name(text: &str, max_length: usize) -> Result<String, String> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-');
    if (1..=max_length).contains(&text.len()) && text.bytes().all(allowed) {
        Ok(text.to_owned())
    } else {
        Err(format!("expected 1 to {max_length} ASCII letters, digits, _ or -"))
    }
}
