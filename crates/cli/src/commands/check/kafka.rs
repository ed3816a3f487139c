//! The topics' settings, and what Kafka's administrator must provide.

use std::time::Duration;

use futures_util::future::join_all;
use serde::Serialize;
use walrace_distribution::{Distribution, Error, Topic, TopicSettings};

use super::report::Section;
use crate::terminal::duration;

/// The commands that give one publication its topics and rights.
#[derive(Serialize)]
pub(super) struct Needs {
    pub(super) publication: String,
    topics: Vec<String>,
    pub(super) create: Vec<String>,
    pub(super) acls: Vec<String>,
}

impl Needs {
    pub(super) fn of(distribution: &Distribution) -> Self {
        let topics = Topic::ALL.map(|topic| distribution.topic(topic).to_owned());
        let all = format!("--topic {}", topics.join(" --topic "));
        let allow = |user: &str, operations: &[&str], resources: &str| {
            let operations = operations.join(" --operation ");
            format!("kafka-acls.sh --add --allow-principal User:{user} --operation {operations} {resources}")
        };
        let mut capturing = vec!["Read", "Write", "DescribeConfigs"];
        capturing.extend(distribution.creates_topics().then_some("Create"));
        let group = format!("--group {}", distribution.group());
        let acls = vec![
            allow("CAPTURE", &capturing, &all),
            allow("CAPTURE", &["Write"], &format!("--transactional-id {}", distribution.transactional_id())),
            allow("CAPTURE", &["Read"], &group),
            allow("APPLY", &["Read", "DescribeConfigs"], &all),
            allow("APPLY", &["Write"], &format!("--topic {}", distribution.topic(Topic::Control))),
            allow("APPLY", &["Read"], &group),
            allow("APPLY", &["Read"], &format!("{group}. --resource-pattern-type prefixed")),
        ];
        let create = Topic::ALL.map(|topic| distribution.create_command(topic)).into();
        Self { publication: distribution.publication().to_owned(), topics: topics.into(), create, acls }
    }
}

pub(super) async fn check(distribution: &Distribution, wanted: &TopicSettings) -> Section {
    let mut section = Section::new(format!("topics of {}", distribution.publication()));
    let (mut missing, mut present) = (Vec::new(), Vec::new());
    for topic in Topic::ALL {
        let name = distribution.topic(topic);
        match distribution.check(topic).await {
            Ok(()) => present.push(topic),
            Err(Error::NoTopic { .. }) if wanted.create => missing.push(name),
            Err(Error::NoTopic { .. }) => section.error(format!(
                "topic {name} does not exist, and kafka.topics.create is off\n  mend it:  {}",
                distribution.create_command(topic)
            )),
            Err(error @ Error::Unfit { .. }) => {
                section.error(error);
                present.push(topic);
            }
            // The other topics would only take as long to say the same.
            Err(error) => {
                section.error(format!("{error}\n  mend it:  see to kafka.brokers, [kafka.properties] and the ACLs"));
                return section;
            }
        }
    }
    if !missing.is_empty() {
        section.note(format!("capture will create {}", missing.join(", ")));
    }
    // Control messages are repeated until they are answered, so losing some does no harm.
    for topic in present.into_iter().filter(|topic| *topic != Topic::Control) {
        if let Err(error) = check_settings(distribution, topic, wanted, &mut section).await {
            section.error(error);
        }
    }
    section
}

async fn check_settings(
    distribution: &Distribution,
    topic: Topic,
    wanted: &TopicSettings,
    section: &mut Section,
) -> Result<(), Error> {
    let names = ["min.insync.replicas", "unclean.leader.election.enable", "retention.ms", "retention.bytes"];
    let values = join_all(names.map(|name| distribution.setting(topic, name))).await;
    let retention = if topic == Topic::Log { wanted.retention } else { Some(wanted.snapshot_retention) };
    let name = distribution.topic(topic);
    for (setting, value) in names.into_iter().zip(values) {
        let Some(value) = value? else { continue };
        let finding = |effect: &str, better: &str| {
            format!(
                "topic {name} has {setting}={value}: {effect}\n  \
                 mend it:  kafka-configs.sh --alter --topic {name} --add-config {setting}={better}"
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
                let kept = duration(Duration::from_millis(ms));
                let better = retention.map_or("-1".to_owned(), |wanted| wanted.as_millis().to_string());
                section.warning(finding(&format!("it keeps records for {kept}, less than is configured"), &better))
            }
            _ => {}
        }
    }
    Ok(())
}
