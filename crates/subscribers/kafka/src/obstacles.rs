//! What `check` can tell beforehand. Nothing here changes the cluster.

use foldhash::{HashMap, HashSet};
use walrace_debezium::Outbox;
use walrace_distribution::kafka::collision_name;
use walrace_event::{Code, Problem, Table};
use walrace_plan::TargetName;

use super::owners::{Owner, clash, owners_key, parse_owners};
use super::{KafkaSubscriber, Registry, blocking};

impl KafkaSubscriber {
    /// `tables` are mapped.
    pub(super) async fn find_obstacles(&mut self, tables: &[&Table]) -> Result<Vec<Problem>, Problem> {
        let mut found: Vec<_> =
            blocking(|| self.topics.registry.iter().map(Registry::check).filter_map(Result::err).collect());
        let present: HashSet<_> = blocking(|| self.cluster.topics())?.into_iter().collect();
        for (topic, layout) in self.own_topics() {
            match present.contains(&topic) {
                true => found.extend(self.check_own_topic(&topic, &layout).await.err()),
                false => found.extend(self.cluster.refusals(&[&topic], &layout).await?.into_iter().map(Problem::from)),
            }
        }
        let books = self.read_bookkeeping().unwrap_or_else(|error| {
            found.push(error);
            Default::default()
        });

        // Saves asking the broker about each of thousands of topics.
        let may_be_a_publications = |topic: &str| {
            let stems = [topic, topic.rsplit_once('.').unwrap_or_default().0];
            stems.iter().any(|log| present.contains(&format!("{log}.control")))
        };
        let (mut taken, mut missing) = (HashMap::<String, (String, TargetName)>::default(), Vec::new());
        for table in tables {
            if let Some(outbox) = self.topics.outbox.as_ref().filter(|_| self.topics.relay().names_outbox(table)) {
                let refusal = Outbox::new(&self.topics.format, &outbox.settings, table).err();
                found.extend(refusal.map(|error| Problem::new(Code::Setup, format!("the outbox {table}: {error}"))));
                continue;
            }
            let name = TargetName::of(table);
            let topic = self.topics.name(&name);
            let is_stranger = |owner: &Owner| {
                !self.topics.may_share(&owner.name, &name) && owner.source.is_none_or(|source| source.0 != table.id)
            };
            let owners = parse_owners(books.get(&owners_key(&topic)).filter(|_| present.contains(&topic)))?;
            match (taken.get(&collision_name(&topic)), owners.into_iter().find(is_stranger)) {
                (_, Some(owner)) => found.push(clash(&topic, &owner.name, &name)),
                (Some((other, owner)), _) if *other != topic => found.push(Problem::setup(
                    format!(
                        "{name} needs topic {topic}, and {owner} topic {other}, but Kafka takes . and _ for the same"
                    ),
                    "give one of them another `target` in a mapping",
                )),
                (Some((_, owner)), _) if !self.topics.may_share(owner, &name) => {
                    found.push(clash(&topic, owner, &name))
                }
                (Some(_), _) => {}
                (None, _) => {
                    found.extend(self.topics.require_no_notices(&topic).err());
                    if may_be_a_publications(&topic) || self.is_named_as_own(&topic) {
                        found.extend(self.require_foreign(&topic).err());
                    }
                    if !present.contains(&topic) {
                        missing.push(topic.clone());
                    }
                    taken.insert(collision_name(&topic), (topic, name));
                }
            }
        }
        let notices = self.topics.notice_topics().into_iter().filter(|topic| !present.contains(topic)).collect();
        for (missing, holds_rows) in [(missing, true), (notices, false)] {
            let missing: Vec<_> = missing.iter().map(String::as_str).collect();
            found.extend(
                self.cluster.refusals(&missing, &self.topics.layout(holds_rows)).await?.into_iter().map(Problem::from),
            );
        }
        Ok(found)
    }
}
