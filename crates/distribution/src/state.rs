//! The state topic, which has one JSON value for each key.

use std::collections::BTreeMap;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use walrace_event::{DecodeError, Generation, Lsn, Offset, Sequence, TableId, Timestamp};

use crate::{Backend, Distribution, Error, Latest, Owner, Source, Topic, blocking, new_id};

pub(crate) const INTENT_KEY: &str = "claim";
pub(crate) const CHECKPOINT_KEY: &str = "checkpoint";
pub(crate) const DATABASE_KEY: &str = "database";
pub(crate) const OWNER_KEY: &str = "owner";
/// The keys that commands append, besides capture.
pub(crate) const SHARED_KEYS: [&str; 2] = [INTENT_KEY, OWNER_KEY];
const TABLE_PREFIX: &str = "table/";
const FORMAT_VERSION: u32 = 1;

/// The latest value of every key. `T` is what capture keeps about a table.
#[derive(Debug)]
pub struct State<T = IgnoredAny> {
    pub intent: Option<GenerationIntent>,
    pub checkpoint: Option<Checkpoint>,
    /// The name of the publisher's database.
    pub database: Option<String>,
    owner: Option<Owner>,
    pub tables: BTreeMap<TableId, T>,
}

/// The generation that the log is meant to have. It is written before the slot is created, so that a slot with no
/// checkpoint can be told from a slot whose topics were lost.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct GenerationIntent {
    pub generation: Generation,
    /// An operator asked for it, so subscribers of an earlier generation may follow.
    pub reset: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Checkpoint {
    pub generation: Generation,
    pub system: u64,
    pub timeline: u32,
    /// Every transaction that committed below this is in the log, whole.
    pub lsn: Lsn,
    /// The number of the log's next record.
    pub sequence: Sequence,
    /// The log ends inside a transaction, which a new writer must abandon.
    pub open: bool,
    /// The log topic reaches at least this far. If it does not, it was recreated.
    pub log_end: Offset,
    /// When the publisher committed the newest transaction, or was last seen to be idle.
    pub time: Timestamp,
    /// The publisher's WAL was once seen to end here, short of `lsn`. That history stays broken even once it has grown past `lsn`.
    pub rewound_to: Option<Lsn>,
    /// The newest transaction that the stream brought, which a publisher with the same history brings again.
    pub last_commit: Option<Commit>,
    /// What is stored of the tables comes from a reading of the catalog that saw every transaction id below this.
    pub catalog_horizon: Option<u32>,
    /// Of the catalogs that list publications' tables and schemas, as of that reading.
    pub catalog_counts: Option<[CatalogCounts; 2]>,
    /// When the log last had every table's definition.
    pub definitions_repeated: Option<Timestamp>,
}

/// The rows of one of the publisher's catalogs, and its statistics of changes to them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CatalogCounts {
    pub rows: i64,
    pub highest_id: u32,
    /// Changes whenever the statistics are reset, as by a crash.
    pub epoch: i64,
    /// Rows inserted, whether or not that committed.
    pub inserted: i64,
    /// Rows deleted, whether or not that committed.
    pub deleted: i64,
    /// Rows inserted or deleted by committed transactions, since the catalog was last analyzed.
    pub committed: i64,
    pub times_analyzed: i64,
    /// The entries of its index. Those of deleted rows stay until a `VACUUM`, and outlast a crash.
    pub index_entries: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Commit {
    pub lsn: Lsn,
    pub time: Timestamp,
}

impl<T> Default for State<T> {
    fn default() -> Self {
        Self { intent: None, checkpoint: None, database: None, owner: None, tables: BTreeMap::new() }
    }
}

impl<T> State<T> {
    /// Topics that have no such record yet belong to the database that their checkpoint came from.
    pub fn owner(&self) -> Option<Owner> {
        self.owner.clone().or_else(|| {
            let source = Source { system: self.checkpoint?.system, database: self.database.clone()?, database_id: 0 };
            Some(Owner { log: 0, source, address: String::new() })
        })
    }

    /// The intent, if capture has yet to begin its generation.
    pub fn pending_intent(&self) -> Option<GenerationIntent> {
        self.intent.filter(|intent| self.checkpoint.is_none_or(|checkpoint| checkpoint.generation != intent.generation))
    }
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    value: T,
}

pub(crate) fn versioned(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(&Versioned { version: FORMAT_VERSION, value }).expect("stored values have only string keys")
}

pub(crate) fn unversioned<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, DecodeError> {
    match serde_json::from_slice(bytes) {
        Ok(Versioned { version: FORMAT_VERSION, value }) => Ok(value),
        _ => Err(DecodeError::Foreign),
    }
}

pub(crate) fn table_key(table: TableId) -> String {
    format!("{TABLE_PREFIX}{table}")
}

impl Distribution {
    /// Reads what is committed. A writer may be ahead of it.
    pub async fn read_state(&self) -> Result<State, Error> {
        let mut latest = self.with_store(|store| store.read_state()).await?;
        State::decode(self.topic(Topic::State), &mut latest)
    }

    /// Asks capture for a new slot and a new generation. With an `owner`, the topics pass to it.
    pub async fn request_reset(&self, owner: Option<Owner>) -> Result<Generation, Error> {
        if let Backend::Embedded(store) = self.backend() {
            let store = store.clone();
            blocking(move || store.set_aside_if_damaged()).await?;
        }
        self.prepare().await?;
        let intent = GenerationIntent { generation: Generation(new_id()), reset: true };
        self.with_store(move |store| {
            owner.iter().try_for_each(|owner| store.put_state(OWNER_KEY, &versioned(owner)))?;
            store.put_state(INTENT_KEY, &versioned(&intent))
        })
        .await?;
        Ok(intent.generation)
    }
}

impl<T: DeserializeOwned> State<T> {
    /// A value that cannot be read is an error, unless a reset was asked for after it. It is then dropped from `latest`.
    pub(crate) fn decode(topic: &str, latest: &mut Latest) -> Result<Self, Error> {
        let (mut state, mut damage, mut reset) = (Self::default(), Vec::new(), Offset(0));
        for (key, offset, value) in latest.iter() {
            match state.take(key, value) {
                Err(cause) => damage.push((key.to_owned(), offset, cause)),
                Ok(()) if key == INTENT_KEY && state.intent.is_some_and(|intent| intent.reset) => reset = offset,
                Ok(()) => {}
            }
        }
        for (key, offset, cause) in damage {
            if offset >= reset {
                return Err(Error::Record { topic: topic.to_owned(), offset, cause });
            }
            latest.forget(&key);
        }
        Ok(state)
    }

    /// An unknown key is ignored, since another program may have written it.
    fn take(&mut self, key: &str, value: &[u8]) -> Result<(), DecodeError> {
        match key {
            INTENT_KEY => self.intent = Some(unversioned(value)?),
            CHECKPOINT_KEY => self.checkpoint = Some(unversioned(value)?),
            OWNER_KEY => self.owner = Some(unversioned(value)?),
            DATABASE_KEY => self.database = Some(unversioned(value)?),
            key => {
                if let Some(table) = key.strip_prefix(TABLE_PREFIX).and_then(|id| id.parse().ok()) {
                    self.tables.insert(table, unversioned(value)?);
                }
            }
        }
        Ok(())
    }
}
