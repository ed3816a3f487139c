//! Tombstones for the keys that a topic has and its table lacks, after a truncate or a new copy.
//!
//! The topic itself says which those are. Every row of a new copy has just been sent under its snapshot's mark, so a key
//! of that table whose last record lacks the mark is gone.

use std::collections::BTreeMap;
use std::error::Error as _;
use std::sync::Arc;

use async_trait::async_trait;
use foldhash::HashMap;
use walrace_debezium::{Encoder, Format, Record};
use walrace_event::{Lsn, Problem, Sequence, Table, TableId};
use walrace_plan::keys::KeySpace;
use walrace_plan::{Feed, TargetName};
use walrace_subscriber::{Differences, Stream};

use super::compaction;
use super::keys::Keys;
use super::owners::{owners_key, parse_owners};
use super::provenance::{self, Sources, Writer};
use super::records::send;
use super::tables::Output;
use super::{KafkaSubscriber, blocking};

/// A feed, and the snapshot whose rows stay.
type Emptied = (Arc<Feed>, Option<Lsn>);

#[async_trait]
impl Stream for KafkaSubscriber {
    fn key_space(&self, table: &Table) -> Option<KeySpace> {
        let (places, carried): (_, Vec<_>) = (Encoder::key_of(table), table.carried().collect());
        let names: Vec<_> = places.iter().map(|at| &carried[*at].name).collect();
        // A key's schema is named after its table.
        let schema = (self.topics.format.format != Format::SchemalessJson).then(|| table.to_string());
        // Tables that may not share the topic at all are refused when they claim it.
        let name = TargetName::of(table);
        let (topic, shape) = (self.topics.name(&name), format!("{:?} {schema:?} {names:?}", self.topics.parts(&name)));
        (!places.is_empty() && !self.topics.disjoint_keys).then_some(KeySpace { topic, shape, places })
    }

    fn has_tombstones(&self, table: &Table) -> bool {
        self.topics.format.has_tombstones() && !Encoder::key_of(table).is_empty()
    }

    fn awaits_heartbeat(&self) -> bool {
        self.is_heartbeat_due()
    }

    async fn refusal(&mut self, feed: &Feed) -> Result<Option<Problem>, Problem> {
        self.repeated_keys(feed).await
    }

    async fn hazard(&mut self, feed: &Feed) -> Result<Option<Problem>, Problem> {
        let is_likely = feed.source.operations.update && feed.source.carried().any(|it| it.toastable && !it.key);
        Ok((is_likely && self.needs_whole_rows(feed).await?).then(|| compaction::may_lack_value(feed)))
    }

    async fn loss(&mut self, source: &Table) -> Result<Option<Problem>, Problem> {
        self.compacted_placeholders(source).await
    }

    async fn sweep(&mut self, loads: &[(Arc<Feed>, Lsn)]) -> Result<Vec<(TableId, String)>, Problem> {
        loads.iter().try_for_each(|(feed, _)| self.forget_placeholders(feed.id.table))?;
        let mirrors = loads.iter().filter(|(feed, _)| feed.sends_state() && self.has_tombstones(&feed.table));
        let mirrors: Vec<_> = mirrors.map(|(feed, lsn)| (feed.clone(), Some(*lsn))).collect();
        let swept = self.send_tombstones(&mirrors).await;
        self.unless_refused(swept).await
    }

    async fn open_scratch(&mut self, feed: &Feed) -> Result<(), Problem> {
        self.add_to_comparison(feed).await
    }

    async fn read_back(&mut self, settled: Sequence) -> Result<(), Problem> {
        let Some(comparison) = &mut self.comparison else { return Ok(()) };
        blocking(|| comparison.read_back(&self.cluster, self.topics.registry.as_ref(), settled))
    }

    async fn compare(&mut self, feed: &Feed, samples: usize) -> Result<(Differences, Vec<String>), Problem> {
        let comparison = self.comparison.as_mut().ok_or_else(|| Problem::unavailable("its topic has not been read"))?;
        blocking(|| comparison.compare(feed, samples))
    }
}

impl KafkaSubscriber {
    /// Reads each topic once. Returns the tables whose topics the login may not read, each with that reason.
    pub(super) async fn send_tombstones(&mut self, emptied: &[Emptied]) -> Result<Vec<(TableId, String)>, Problem> {
        let (mut topics, mut denied) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for entry @ (feed, _) in emptied {
            self.open(feed).await?;
            topics.entry(self.topics.name(&TargetName::of(&feed.table))).or_default().push(entry);
        }
        for (topic, emptied) in topics {
            match blocking(|| self.sweep_topic(&topic, &emptied)) {
                Err(problem) if is_denial(&problem) => {
                    let reason = format!(
                        "no tombstones were sent for rows that are gone, as the login may not read topic {topic}"
                    );
                    denied.extend(emptied.iter().map(|(feed, _)| (feed.id.table, reason.clone())));
                }
                swept => swept?,
            }
        }
        Ok(denied)
    }

    /// Whether no other table is known to write to the feed's topic. `owners` is what the books say of that.
    pub(super) fn is_alone(&self, feed: &Feed, owners: Option<&String>) -> Result<bool, Problem> {
        Ok(!feed.is_merged && !self.topics.disjoint_keys && parse_owners(owners)?.len() < 2)
    }

    fn sweep_topic(&mut self, topic: &str, emptied: &[&Emptied]) -> Result<(), Problem> {
        let (mut sources, owners) = (Sources::new(&self.name), self.lease()?.entry(&owners_key(topic)).cloned());
        for (feed, _) in emptied {
            if let Output::Rows { encoder, .. } = &self.open_tables[&feed.id].output {
                sources.add(feed, self.is_alone(feed, owners.as_ref())?.then(|| encoder.key_opening()));
            }
        }
        let snapshots: HashMap<_, _> =
            emptied.iter().filter_map(|(feed, lsn)| Some((feed.id.table, (*lsn)?))).collect();
        let (mut keys, own) = (Keys::new()?, self.lease()?.transactions.open_from(topic)?);
        self.cluster.read_keyed(topic, &own, |record| {
            let (Some(key), writer) = (record.key(), sources.writer(&record)) else { return Ok(()) };
            let snapshot = if let Writer::Table(id) = writer { snapshots.get(&id) } else { None };
            let stays = snapshot.is_some_and(|lsn| provenance::is_of_snapshot(&record, *lsn));
            keys.hold((0, key), record.partition(), writer, record.value().map(|_| stays.into()))
        })?;
        keys.assign_unmarked(0, sources.of_unmarked())?;
        let mut tombstones = 0_u64;
        keys.each_stale(|key, partition| {
            tombstones += 1;
            send(
                &mut self.lease,
                topic,
                &Record { key: Some(key.to_vec()), partition: Some(partition), ..Record::default() },
            )
        })?;
        tracing::info!(topic, tombstones, "sent tombstones for the rows that are gone");
        Ok(())
    }
}

pub(super) fn is_denial(problem: &Problem) -> bool {
    problem.source().and_then(|it| it.downcast_ref::<walrace_distribution::Error>()).is_some_and(|it| it.is_denial())
}
