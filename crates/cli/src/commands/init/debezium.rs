//! A configuration and a mapping that do what a Debezium connector does. No I/O.
//!
//! Each part takes the settings that it carries over out of the connector. Whatever is left at the end is listed, so none
//! is dropped in silence. A list never shows a value, since that may be a password.

mod connector;
mod patterns;
mod records;
mod tables;
#[cfg(test)]
mod tests;
mod transforms;

use toml::{Table, Value};

pub(super) use self::connector::Connector;

/// The starts of the names of settings that only Connect's or Debezium's own workings need.
const NOT_NEEDED: [&str; 17] = [
    "name",
    "tasks.max",
    "plugin.name",
    "slot.",
    "publication.autocreate.mode",
    "max.batch.size",
    "max.queue.size",
    "poll.interval.ms",
    "offset.",
    "status.update.interval.ms",
    "database.history",
    "schema.history.",
    "include.schema.changes",
    "heartbeat.action.query",
    "topic.creation.enable",
    "exactly.once.support",
    "snapshot.fetch.size",
];
/// In the names of settings, and of transforms, that keep rows or values from the topics.
const HIDING: [&str; 5] = ["clude.list", "whitelist", "blacklist", "column.mask", "column.truncate"];
const HIDING_TRANSFORMS: [&str; 4] = ["MaskField", "ReplaceField", "Filter", "ExtractField$Value"];
const SSL: [&str; 4] = ["sslmode", "sslrootcert", "sslcert", "sslkey"];

pub(super) struct Choices<'a> {
    pub(super) subscription: &'a str,
    pub(super) publication: Option<&'a str>,
    /// For the log. With none, it is embedded.
    pub(super) brokers: Option<&'a str>,
    pub(super) url: Option<&'a str>,
}

pub(super) struct Translation {
    pub(super) config: Table,
    pub(super) mapping: Option<Table>,
    /// Each setting that is not carried over as it was, and why.
    pub(super) notes: Vec<String>,
}

pub(super) fn translate(mut connector: Connector, choices: &Choices<'_>) -> Result<Translation, String> {
    let class = connector.take("connector.class").ok_or("it has no connector.class")?;
    if !class.contains("PostgresConnector") {
        return Err("its connector.class is not Debezium's connector for PostgreSQL".to_owned());
    }
    let publisher = publisher_url(&mut connector)?;
    let source = connector.take_resolved("publication.name").unwrap_or_else(|| "dbz_publication".to_owned());
    let name = choices.publication.unwrap_or(if source.contains("${") { "debezium" } else { &source });
    let mut publication = Table::from_iter((name != source).then(|| ("source".to_owned(), source.clone().into())));

    let mut subscription = table([
        ("publication", name.replace("${", "$${").into()),
        ("url", subscriber_url(&mut connector, choices).into()),
    ]);
    match connector.take("snapshot.mode").as_deref() {
        None | Some("initial") => {}
        Some("never" | "no_data") => _ = subscription.insert("initial".into(), "none".into()),
        Some("when_needed") => _ = subscription.insert("on_doubt".into(), "resync".into()),
        Some(_) => connector.note("snapshot.mode", "the tables are copied once, and then followed"),
    }
    let mut kafka = records::settings(&mut connector)?;
    if let Some(prefixes) = records::messages(&mut connector) {
        publication.insert("messages".into(), prefixes.into());
        kafka.insert("messages".into(), true.into());
    }
    let mut selection = tables::Selection::take(&mut connector, &mut kafka);
    for key in connector.keys("") {
        let class =
            connector.peek(&key).filter(|_| key.ends_with(".type") && key.contains("transforms.")).unwrap_or_default();
        let is_list = key.contains("column.") || key.contains("table.") || key.contains("schema.");
        if HIDING_TRANSFORMS.iter().any(|it| class.contains(it)) || is_list && HIDING.iter().any(|it| key.contains(it))
        {
            selection.hold_for(&key);
            connector.note(&format!("{key} hides data"), "the mapping is refused until you have given it that work");
        }
    }
    transforms::take(&mut connector, &mut kafka, &selection.named());
    records::converters(&mut connector, &mut kafka);
    let mapping = selection.into_mapping();
    subscription
        .extend(mapping.iter().map(|_| ("mapping".to_owned(), format!("{}.toml", choices.subscription).into())));
    subscription.insert("kafka".into(), kafka.into());

    let mut config = table([
        ("publisher", table([("url", publisher.into())]).into()),
        ("publications", table([(name, publication.into())]).into()),
        ("subscriptions", table([(choices.subscription, subscription.into())]).into()),
    ]);
    config.extend(choices.brokers.map(|brokers| ("kafka".to_owned(), table([("brokers", brokers.into())]).into())));
    for key in connector.keys("") {
        let is_idle = NOT_NEEDED.iter().any(|start| key == *start || start.contains('.') && key.starts_with(start));
        connector.note(&key, if is_idle { "not needed" } else { "Walrace has no such setting" });
    }
    Ok(Translation { config, mapping, notes: connector.into_notes() })
}

fn publisher_url(connector: &mut Connector) -> Result<String, String> {
    let [host, port, user, database] =
        ["hostname", "port", "user", "dbname"].map(|it| connector.take_resolved(&format!("database.{it}")));
    let (host, database) = host.zip(database).ok_or("it has no database.hostname or no database.dbname")?;
    if connector.take("database.password").is_some() {
        connector.note("database.password", "no password is written; supply it as said below");
    }
    let parameters =
        SSL.iter().filter_map(|name| Some(format!("{name}={}", connector.take_resolved(&format!("database.{name}"))?)));
    let query =
        parameters.reduce(|all, next| format!("{all}&{next}")).map(|query| format!("?{query}")).unwrap_or_default();
    let host = if host.parse::<std::net::Ipv6Addr>().is_ok() { format!("[{host}]") } else { host };
    let user = user.map(|user| format!("{}@", in_url(&user))).unwrap_or_default();
    Ok(format!("postgres://{user}{host}:{}/{}{query}", port.as_deref().unwrap_or("5432"), in_url(&database)))
}

fn subscriber_url(connector: &mut Connector, choices: &Choices<'_>) -> String {
    let given = choices.url.map(str::to_owned).or_else(|| Some(format!("kafka://{}", choices.brokers?)));
    given.unwrap_or_else(|| {
        connector
            .note("bootstrap.servers", "that is the worker's; correct the subscription's `url`, or give --brokers");
        "kafka://localhost:9092".to_owned()
    })
}

fn in_url(text: &str) -> String {
    let encoded = || percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC).to_string();
    let is_plain =
        text.contains("${") || text.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-.".contains(letter));
    if is_plain { text.to_owned() } else { encoded() }
}

fn table<const N: usize>(entries: [(&str, Value); N]) -> Table {
    entries.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
}
