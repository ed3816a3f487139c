//! What the books remember of the tables' topics: whose each is, how each table's keys were first described, and
//! which have placeholders.
//!
//! Different names can give one topic, since characters that Kafka refuses become `_`. One table's deletes would then
//! remove the other's rows. Tables share a topic only if it leaves out all that their names differ in.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use walrace_debezium::{Encoder, Format};
use walrace_event::{Problem, Table, TableId};
use walrace_plan::ledger::Ledger;
use walrace_plan::{Feed, TargetName, ledger};

use super::{KafkaSubscriber, Topics};

const OWNERS: &str = "topic ";
const KEY_COLUMNS: &str = "key of ";
const PLACEHOLDERS: &str = "placeholders of ";

/// A mapped table whose records a topic holds.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Owner {
    pub(super) name: TargetName,
    /// The published table and its mapping's entry, by which a renamed table is known.
    pub(super) source: Option<(TableId, usize)>,
}

pub(super) fn is_about_topics(key: &str) -> bool {
    [OWNERS, KEY_COLUMNS, PLACEHOLDERS].iter().any(|start| key.starts_with(start))
}

/// Its entry lists topics, with spaces between them.
pub(super) fn placeholders_key(table: TableId) -> String {
    format!("{PLACEHOLDERS}{table}")
}

pub(super) fn owners_key(topic: &str) -> String {
    format!("{OWNERS}{topic}")
}

pub(super) fn parse_owners(entry: Option<&String>) -> Result<Vec<Owner>, Problem> {
    entry.map_or(Ok(Vec::new()), |text| ledger::parse(text))
}

impl KafkaSubscriber {
    /// A topic that does not exist holds nobody's records, whatever the books say.
    pub(super) fn claim_topic(&mut self, feed: &Feed, topic: &str, exists: bool) -> Result<(), Problem> {
        let ours = Owner { name: TargetName::of(&feed.table), source: Some((feed.id.table, feed.id.entry)) };
        let (topics, key) = (self.topics.clone(), owners_key(topic));
        let owners = parse_owners(self.lease()?.entry(&key).filter(|_| exists))?;
        let is_ours = |owner: &Owner| owner.source == ours.source || topics.may_share(&owner.name, &ours.name);
        if let Some(other) = owners.iter().find(|owner| !is_ours(owner)) {
            return Err(clash(topic, &other.name, &ours.name));
        }
        // One other is enough to show that the topic is shared.
        let is_other = |owner: &Owner| owner.name != ours.name && owner.source != ours.source;
        if owners.iter().all(|owner| owner.source.is_none() || owner.source == ours.source)
            || owners.len() == 1 && is_other(&owners[0])
        {
            let other = owners.into_iter().find(is_other);
            self.lease()?.store(key, ledger::json(&other.into_iter().chain([ours]).collect::<Vec<_>>()));
        }
        Ok(())
    }

    /// A key's bytes choose its partition, and hold its schema or that schema's id. So the schema stays as it was when
    /// only a default or an enum's labels change, for as long as the topic `exists`.
    pub(super) fn keep_key_schema(
        &mut self,
        table: &Table,
        encoder: &mut Encoder,
        exists: bool,
    ) -> Result<(), Problem> {
        let (topics, key) = (self.topics.clone(), key_columns_key(table));
        if topics.format.format == Format::SchemalessJson {
            return Ok(());
        }
        let earlier: Option<Table> =
            self.lease()?.entry(&key).filter(|_| exists).map(|text| ledger::parse(text)).transpose()?;
        if !earlier.is_some_and(|earlier| encoder.describe_key_as(&topics.format, &earlier)) {
            self.lease()?.store(key, ledger::json(&Encoder::key_columns(table)));
        }
        Ok(())
    }

    /// For books that name no owners yet: each table that was copied is taken to have written to its topic.
    pub(super) fn first_owners(&self, ledger: &Ledger) -> Vec<(String, String)> {
        let mut owners = BTreeMap::<_, Vec<_>>::new();
        for name in ledger.claimed() {
            owners.entry(owners_key(&self.topics.name(&name))).or_default().push(Owner { name, source: None });
        }
        // The ledger has the definitions of the published tables, which are those of the topics unless they are mapped.
        let unmapped = ledger.tables().filter(|tracked| tracked.mapping.as_deref() == Some(""));
        let keys =
            unmapped.map(|it| (key_columns_key(&it.definition), ledger::json(&Encoder::key_columns(&it.definition))));
        owners.into_iter().map(|(key, owners)| (key, ledger::json(&owners))).chain(keys).collect()
    }
}

impl Topics {
    pub(super) fn may_share(&self, one: &TargetName, other: &TargetName) -> bool {
        self.parts(one) == self.parts(other)
    }

    /// Those parts of a table's name that go into its topic's.
    pub(super) fn parts<'a>(&self, table: &'a TargetName) -> [Option<&'a str>; 2] {
        [("{schema}", &table.schema), ("{table}", &table.name)]
            .map(|(placeholder, part)| self.template.contains(placeholder).then_some(&**part))
    }
}

pub(super) fn clash(topic: &str, owner: &TargetName, other: &TargetName) -> Problem {
    Problem::setup(
        format!("{other} and {owner} would both be written to topic {topic}"),
        format!("give {other} another `target` in a mapping; or, if nobody needs what {owner} wrote, delete the topic"),
    )
}

/// The columns by which the table's keys were first described.
pub(super) fn earlier_key_columns(books: &BTreeMap<String, String>, table: &Table) -> Result<Option<Table>, Problem> {
    books.get(&key_columns_key(table)).map(|text| ledger::parse(text)).transpose()
}

fn key_columns_key(table: &Table) -> String {
    format!("{KEY_COLUMNS}{}", table.table_name())
}
