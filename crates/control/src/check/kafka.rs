//! The topics' settings, and what Kafka's administrator must provide.

use std::time::Duration;

use serde::Serialize;
use walrace_distribution::kafka::{KafkaStore, Settings, TopicSettings};
use walrace_distribution::{Distribution, Error, Topic};
use walrace_event::{Problem, Remedy};

use super::report::{Section, Severity};
use crate::time::short_duration;

/// The commands that give one publication its topics and rights.
#[derive(Serialize)]
pub struct Needs {
    pub publication: String,
    topics: Vec<String>,
    pub create: Vec<String>,
    pub acls: Vec<String>,
}

impl Needs {
    pub(super) fn of(distribution: &Distribution, store: &KafkaStore) -> Self {
        let topics = Topic::ALL.map(|topic| distribution.topic(topic).to_owned());
        let all = format!("--topic {}", topics.join(" --topic "));
        let allow = |user: &str, operations: &[&str], resources: &str| {
            let operations = operations.join(" --operation ");
            format!("kafka-acls.sh --add --allow-principal User:{user} --operation {operations} {resources}")
        };
        let mut capturing = vec!["Read", "Write", "DescribeConfigs"];
        capturing.extend(distribution.creates_topics().then_some("Create"));
        let group = format!("--group {}", store.group());
        let acls = vec![
            allow("CAPTURE", &capturing, &all),
            allow("CAPTURE", &["Write"], &format!("--transactional-id {}", store.transactional_id())),
            allow("CAPTURE", &["Read"], &group),
            allow("APPLY", &["Read", "DescribeConfigs"], &all),
            allow("APPLY", &["Write"], &format!("--topic {}", distribution.topic(Topic::Control))),
            allow("APPLY", &["Read"], &group),
            allow("APPLY", &["Read"], &format!("{group}. --resource-pattern-type prefixed")),
        ];
        let create = Topic::ALL.map(|topic| store.create_command(topic)).into();
        Self { publication: distribution.publication().to_owned(), topics: topics.into(), create, acls }
    }
}

pub(super) async fn check(distribution: &Distribution, store: &KafkaStore) -> Section {
    let wanted = store.settings();
    let mut section = Section::new(format!("topics of {}", distribution.publication()));
    let (mut missing, mut present) = (Vec::new(), Vec::new());
    for topic in Topic::ALL {
        let name = distribution.topic(topic);
        match store.check(topic).await {
            Ok(settings) => present.push((topic, settings)),
            Err(Error::NoTopic { .. }) if wanted.create => match store.refusal(topic).await {
                // Capture may have another login than this command.
                Ok(None | Some(Error::Forbidden { .. })) => missing.push(name),
                Ok(Some(error)) | Err(error) => section.error(error),
            },
            Err(Error::NoTopic { .. }) => section.error(Problem::setup(
                format!("topic {name} does not exist, and kafka.topics.create is off"),
                store.create_command(topic),
            )),
            Err(error @ Error::Unfit { .. }) => section.error(error),
            // The other topics would only take as long to say the same.
            Err(error) => {
                let remedy = Remedy::mend("see to kafka.brokers, [kafka.properties] and the ACLs");
                section.error(Problem::from(error).with_remedy(remedy));
                return section;
            }
        }
    }
    if !missing.is_empty() {
        section.note(format!("capture will create {}", missing.join(", ")));
    }
    // Control messages are repeated until they are answered, so losing some does no harm.
    for (topic, settings) in present.iter().filter(|(topic, _)| *topic != Topic::Control) {
        check_settings(distribution.topic(*topic), *topic, settings, wanted, &mut section);
    }
    section
}

fn check_settings(name: &str, topic: Topic, settings: &Settings, wanted: &TopicSettings, section: &mut Section) {
    let names =
        ["min.insync.replicas", "unclean.leader.election.enable", "retention.ms", "retention.bytes", "segment.ms"];
    let retention = if topic == Topic::Log { wanted.retention } else { Some(wanted.snapshot_retention) };
    for setting in names {
        let Some(value) = settings.get(setting) else { continue };
        let finding = |effect: &str, better: &str| {
            Problem::setup(
                format!("topic {name} has {setting}={value}: {effect}"),
                format!("kafka-configs.sh --alter --topic {name} --add-config {setting}={better}"),
            )
        };
        // Negative numbers, which mean no limit, do not parse.
        match (setting, value.parse::<u64>().ok()) {
            ("min.insync.replicas", Some(least)) => match wanted.replication_factor.map(u64::from) {
                Some(replicas) if least > replicas => section.error(finding(
                    &format!("with a replication factor of {replicas}, no write succeeds"),
                    &replicas.to_string(),
                )),
                // Copies can be made again.
                _ if least < 2 && topic != Topic::Snapshots => section.warning(finding(
                    "losing one broker can lose what the slot has let go",
                    "2  # only once the topic has 3 replicas",
                )),
                _ => {}
            },
            ("unclean.leader.election.enable", _) if value == "true" => {
                section.warning(finding("an election can discard committed records", "false"))
            }
            _ if topic == Topic::State => {}
            ("retention.bytes", Some(_)) => {
                section.warning(finding("a burst can push out records that are not yet applied", "-1"))
            }
            ("retention.ms", Some(ms)) if retention.is_none_or(|wanted| Duration::from_millis(ms) < wanted) => {
                let kept = short_duration(Duration::from_millis(ms));
                let better = retention.map_or("-1".to_owned(), |wanted| wanted.as_millis().to_string());
                section.warning(finding(&format!("it keeps records for {kept}, less than is configured"), &better))
            }
            ("retention.ms", ms)
                if retention.is_some_and(|wanted| ms.is_none_or(|ms| Duration::from_millis(ms) > wanted)) =>
            {
                let better = retention.unwrap_or_default().as_millis().to_string();
                section.add(Severity::Note, finding("it keeps records for longer than is configured", &better))
            }
            ("segment.ms", Some(ms)) => {
                if let Some(better) = settings.better_segment_time() {
                    let late = short_duration(Duration::from_millis(ms));
                    let effect = format!("records can stay for {late} after their retention has ended");
                    section.warning(finding(&effect, &better.to_string()))
                }
            }
            _ => {}
        }
    }
}
