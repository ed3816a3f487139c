//! The names of librdkafka's properties. Most have several spellings, and a client is given its settings in no
//! particular order, so each is known here by one.

/// Settings on which a promise rests, whether Walrace sets them or relies on the default.
const RESERVED: [&str; 14] = [
    "request.required.acks",
    "allow.auto.create.topics",
    "auto.offset.reset",
    "delivery.report.only.error",
    "enable.auto.commit",
    "enable.idempotence",
    "enable.partition.eof",
    "group.id",
    "isolation.level",
    "log_level",
    "message.max.bytes",
    "partitioner",
    "test.mock.num.brokers",
    "transactional.id",
];

/// Each other name, and the one that it stands for.
const ALIASES: [(&str, &str); 12] = [
    ("acks", "request.required.acks"),
    ("auto.commit.enable", "enable.auto.commit"),
    ("bootstrap.servers", "metadata.broker.list"),
    ("compression.type", "compression.codec"),
    ("delivery.timeout.ms", "message.timeout.ms"),
    ("linger.ms", "queue.buffering.max.ms"),
    ("max.in.flight", "max.in.flight.requests.per.connection"),
    ("max.partition.fetch.bytes", "fetch.message.max.bytes"),
    ("retries", "message.send.max.retries"),
    ("sasl.mechanism", "sasl.mechanisms"),
    ("sasl.oauthbearer.client.credentials.client.id", "sasl.oauthbearer.client.id"),
    ("sasl.oauthbearer.client.credentials.client.secret", "sasl.oauthbearer.client.secret"),
];

pub(super) fn canonical(name: &str) -> &str {
    // librdkafka drops this prefix from any name but those that really begin with it.
    let is_whole = name.starts_with("topic.metadata.") || name == "topic.blacklist";
    let name = name.strip_prefix("topic.").filter(|_| !is_whole).unwrap_or(name);
    ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, real)| real)
}

pub(super) fn is_reserved(name: &str) -> bool {
    RESERVED.contains(&canonical(name))
}

#[cfg(test)]
mod tests {
    use crate::kafka::Kafka;

    #[test]
    fn a_reserved_property_is_refused_under_every_spelling() {
        let spellings = [
            ("acks", "1"),
            ("topic.acks", "1"),
            ("topic.request.required.acks", "0"),
            ("topic.auto.offset.reset", "latest"),
            ("auto.commit.enable", "true"),
            ("topic.enable.auto.commit", "true"),
            ("topic.partitioner", "random"),
        ];
        for (name, value) in spellings {
            let refusal = Kafka::new("").set(name, value).unwrap_err().to_string();
            assert!(refusal.contains(name) && refusal.contains("guarantees"), "{refusal}");
        }
    }

    #[test]
    fn the_last_spelling_of_a_property_wins() {
        let mut kafka = Kafka::new("");
        for (name, value) in [("message.timeout.ms", "1"), ("topic.delivery.timeout.ms", "2")] {
            kafka.set(name, value).unwrap();
        }
        kafka.set("topic.metadata.refresh.interval.ms", "3").unwrap();
        assert_eq!(kafka.property("message.timeout.ms"), Some("2"));
        assert_eq!(kafka.property("topic.metadata.refresh.interval.ms"), Some("3"));
    }
}
