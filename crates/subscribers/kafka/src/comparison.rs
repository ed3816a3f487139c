//! Comparing each key's last record with the one that its row would be sent as now.
//!
//! Only the row counts, in the columns that the table has now. A column that a record lacks counts as null.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::quality::RandomState;
use walrace_debezium::{Encoder, Fields, Format, Part, RowReader};
use walrace_distribution::kafka::{Cluster, OpenFrom};
use walrace_event::{Code, Problem, Sequence, TableId};
use walrace_plan::{Feed, FeedId, Step, TargetName};
use walrace_subscriber::{Difference, Differences, Stream};

use super::keys::{Finding, Keys};
use super::owners::{earlier_key_columns, owners_key};
use super::provenance::{Sources, Writer};
use super::records::origin;
use super::tables::unencodable;
use super::tombstones::is_denial;
use super::{KafkaSubscriber, Registry, blocking};

pub(super) struct Comparison {
    books: BTreeMap<String, String>,
    keys: Keys,
    reader: RowReader,
    hasher: RandomState,
    is_avro: bool,
    topics: Vec<Topic>,
    feeds: HashMap<FeedId, Scratch>,
    /// How many of each table's rows have the key of an earlier one.
    hidden_rows: HashMap<TableId, u64>,
    /// The topics may or may not have the changes from this record on.
    settled: Sequence,
}

struct Topic {
    name: String,
    sources: Sources,
    /// The fields of each table's rows.
    fields: BTreeMap<TableId, BTreeSet<String>>,
    /// Retention deletes its records, whether or not they are a key's last.
    expires: bool,
    is_cut: bool,
    is_denied: bool,
}

struct Scratch {
    /// A place among the topics.
    topic: u32,
    encoder: Encoder,
}

impl KafkaSubscriber {
    pub(super) async fn add_to_comparison(&mut self, feed: &Feed) -> Result<(), Problem> {
        let refusal = match () {
            _ if feed.is_outbox => Some("it is an outbox, whose events outlast its rows"),
            _ if !self.has_tombstones(&feed.table) => {
                Some("its records have no key, or its deletes leave no tombstone")
            }
            _ if !feed.projection.has_unique_key => Some("several of its rows may have one key"),
            _ => None,
        };
        refusal.map_or(Ok(()), |reason| Err(Problem::new(Code::Setup, reason)))?;
        let (topics, mut encoder) = (self.topics.clone(), self.encoder(feed).await?);
        let name = topics.name(&TargetName::of(&feed.table));
        let expires = self.cluster.settings(&name).await?.is_none_or(|it| it.get("cleanup.policy") != Some("compact"));
        let mut comparison = self.comparison.take().map_or_else(|| self.new_comparison(), Ok)?;
        let added = (|| {
            if let Some(earlier) = earlier_key_columns(&comparison.books, &feed.table)? {
                encoder.describe_key_as(&topics.format, &earlier);
            }
            // A value's schema is not registered, since apply may never need it. Any id that no registry gives will do.
            let unused_id = u32::MAX - comparison.feeds.len() as u32;
            let mut id = |part, schema: &str| match (part, &topics.registry) {
                (Part::Key, Some(registry)) => registry.register(&name, part, schema),
                _ => {
                    comparison.reader.learn(unused_id, schema);
                    Ok(unused_id)
                }
            };
            blocking(|| encoder.frames.register(&mut id))?;
            let opening = self.is_alone(feed, comparison.books.get(&owners_key(&name)))?.then(|| encoder.key_opening());
            let at = comparison.topics.iter().position(|topic| topic.name == name).unwrap_or_else(|| {
                let (sources, fields) = (Sources::new(&self.name), BTreeMap::new());
                comparison.topics.push(Topic { name, sources, fields, expires, is_cut: false, is_denied: false });
                comparison.topics.len() - 1
            });
            let topic = &mut comparison.topics[at];
            topic.sources.add(feed, opening);
            topic
                .fields
                .entry(feed.id.table)
                .or_default()
                .extend(feed.table.carried().map(|it| topics.format.spell(&it.name)));
            comparison.feeds.insert(feed.id, Scratch { topic: at as u32, encoder });
            Ok(())
        })();
        self.comparison = Some(comparison);
        added
    }

    fn new_comparison(&self) -> Result<Box<Comparison>, Problem> {
        Ok(Box::new(Comparison {
            books: self.read_bookkeeping()?,
            keys: Keys::new()?,
            reader: RowReader::new(&self.topics.format),
            hasher: RandomState::default(),
            is_avro: self.topics.format.format == Format::Avro,
            topics: Vec::new(),
            feeds: HashMap::default(),
            hidden_rows: HashMap::default(),
            settled: Sequence(i64::MAX),
        }))
    }
}

impl Comparison {
    pub(super) fn expect(&mut self, steps: &[Step]) -> Result<(), Problem> {
        for step in steps {
            match step {
                Step::Ordered { feed, edit, stamp, .. } => {
                    let (Scratch { topic, encoder }, table) = (&self.feeds[&feed.id], feed.id.table);
                    let records = encoder.change(edit.op, [&edit.old, &edit.new], &origin(*stamp), None);
                    for record in records.map_err(|error| unencodable(feed, &error))? {
                        let row = record
                            .value
                            .map(|value| self.reader.read(&value, |_| Ok::<_, Problem>(None)))
                            .transpose()?;
                        let digest = row
                            .flatten()
                            .map(|row| digest(&self.hasher, row, &self.topics[*topic as usize].fields[&table]));
                        let key = (*topic, &*record.key.unwrap_or_default());
                        if stamp.xid == 0 && self.keys.is_expected(key)? {
                            *self.hidden_rows.entry(table).or_default() += 1;
                        }
                        self.keys.expect(key, table, digest, stamp.record < self.settled)?;
                    }
                }
                Step::Truncate(feeds, stamp, _) => {
                    for feed in feeds.iter().filter(|feed| !feed.skips_truncates()) {
                        self.keys.expect_none(
                            self.feeds[&feed.id].topic,
                            feed.id.table,
                            stamp.record < self.settled,
                        )?;
                    }
                }
                Step::Message { .. } | Step::Net(..) | Step::Run(..) => {}
            }
        }
        Ok(())
    }

    pub(super) fn read_back(
        &mut self,
        cluster: &Cluster,
        registry: Option<&Registry>,
        settled: Sequence,
    ) -> Result<(), Problem> {
        self.settled = settled;
        for (at, topic) in (0..).zip(&mut self.topics) {
            let read = cluster.read_keyed(&topic.name, &OpenFrom::new(), |record| {
                let (Some(key), writer) = (record.key(), topic.sources.writer(&record)) else { return Ok(()) };
                let look_up = |id| registry.map_or(Ok(None), |registry| registry.schema(id));
                let row = record.value().map(|value| self.reader.read(value, look_up)).transpose()?;
                let own = if let Writer::Table(id) = writer { topic.fields.get(&id) } else { None };
                let fields = own.or(topic.fields.values().next());
                // A value that holds no row is still a record of its key, and equals none.
                let digest =
                    row.map(|row| row.zip(fields).map_or(0, |(row, fields)| digest(&self.hasher, row, fields)));
                self.keys.hold((at, key), record.partition(), writer, digest)
            });
            match read {
                Err(problem) if is_denial(&problem) => topic.is_denied = true,
                read => topic.is_cut = read?,
            }
            self.keys.assign_unmarked(at, topic.sources.of_unmarked())?;
        }
        Ok(())
    }

    pub(super) fn compare(&mut self, feed: &Feed, samples: usize) -> Result<(Differences, Vec<String>), Problem> {
        let Scratch { topic: at, encoder } = &self.feeds[&feed.id];
        let Topic { name, expires, is_cut, is_denied, .. } = &self.topics[*at as usize];
        if *is_denied {
            return Err(Problem::setup(format!("the login may not read topic {name}"), "grant Read on it"));
        }
        if let Some(rows) = self.hidden_rows.get(&feed.id.table) {
            let cause = format!("{rows} of its rows would have the key of another row in topic {name}");
            return Err(Problem::setup(cause, "in a mapping, give it a `key` that tells them apart, and resync it"));
        }
        let show = |key: Vec<u8>| match self.is_avro {
            true => format!("\\x{}", hex::encode(key)),
            false => encoder.show_key(&key),
        };
        let mut find = |finding| {
            let (rows, keys) = self.keys.find(*at, feed.id.table, finding, samples)?;
            Ok::<_, Problem>(Difference { rows, samples: keys.into_iter().map(show).collect() })
        };
        let (missing, foreign) = (find(Finding::Missing)?, find(Finding::Foreign)?.rows);
        if missing.rows > 0 && *expires && *is_cut {
            let cause = format!("retention has deleted records of topic {name}, so it does not hold every row");
            return Err(Problem::setup(cause, "set its cleanup.policy to compact, and resync the table"));
        }
        let left_out = (foreign > 0).then(|| format!("{foreign} of the keys in topic {name}, not known to be its own"));
        Ok((
            Differences { missing, extra: find(Finding::Extra)?, different: find(Finding::Different)? },
            left_out.into_iter().collect(),
        ))
    }
}

fn digest(hasher: &RandomState, mut row: Fields, fields: &BTreeSet<String>) -> i64 {
    row.retain(|(name, _)| fields.contains(name));
    row.sort();
    hasher.hash_one(row).cast_signed()
}
