//! The state topic: compacted, with one JSON value for each key.

use std::collections::BTreeMap;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use walrace_event::{DecodeError, Generation, Lsn, Offset, Sequence, TableId, Timestamp};

use crate::{Distribution, Error, Owner, Source, Topic, blocking, new_id};

pub(crate) const CLAIM_KEY: &str = "claim";
pub(crate) const CHECKPOINT_KEY: &str = "checkpoint";
pub(crate) const DATABASE_KEY: &str = "database";
pub(crate) const OWNER_KEY: &str = "owner";
const TABLE_PREFIX: &str = "table/";
const FORMAT_VERSION: u32 = 1;

/// The latest value of every key. `T` is what capture keeps about a table.
#[derive(Debug)]
pub struct State<T = IgnoredAny> {
    pub claim: Option<Claim>,
    pub checkpoint: Option<Checkpoint>,
    /// The name of the publisher's database.
    pub database: Option<String>,
    owner: Option<Owner>,
    pub tables: BTreeMap<TableId, T>,
}

/// The generation that the log is meant to have. It is written before the slot is created, so that a slot with no
/// checkpoint can be told from a slot whose topics were lost.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Claim {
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
    /// The publisher's WAL was once seen to end here, short of `lsn`. Its growing past `lsn` again mends nothing.
    pub rewound_to: Option<Lsn>,
    /// The newest transaction that the stream brought, which a publisher with the same history brings again.
    pub last_commit: Option<Commit>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Commit {
    pub lsn: Lsn,
    pub time: Timestamp,
}

impl<T> Default for State<T> {
    fn default() -> Self {
        Self { claim: None, checkpoint: None, database: None, owner: None, tables: BTreeMap::new() }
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

    /// The claim, if capture has yet to begin its generation.
    pub fn pending_claim(&self) -> Option<Claim> {
        self.claim.filter(|claim| self.checkpoint.is_none_or(|checkpoint| checkpoint.generation != claim.generation))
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
        let this = self.clone();
        blocking(move || this.read_state_blocking(false)).await
    }

    /// Reads the state once no transaction is open on it: after a fence, that is the whole truth.
    pub async fn read_settled_state<T: DeserializeOwned + Send + 'static>(&self) -> Result<State<T>, Error> {
        let this = self.clone();
        blocking(move || this.read_state_blocking(true)).await
    }

    /// Asks capture for a new slot and a new generation. With an `owner`, the topics pass to it.
    pub async fn request_reset(&self, owner: Option<Owner>) -> Result<Generation, Error> {
        self.prepare().await?;
        let (this, claim) = (self.clone(), Claim { generation: Generation(new_id()), reset: true });
        blocking(move || {
            let append = |key, value: Vec<u8>| this.cluster().append(this.topic(Topic::State), key, &value);
            owner.iter().try_for_each(|owner| append(OWNER_KEY, versioned(owner)))?;
            append(CLAIM_KEY, versioned(&claim))
        })
        .await?;
        Ok(claim.generation)
    }

    fn read_state_blocking<T: DeserializeOwned>(&self, settled: bool) -> Result<State<T>, Error> {
        let mut state = State::default();
        let (topic, mut damage) = (self.topic(Topic::State), BTreeMap::new());
        // A damaged value matters only until its key has another, or a reset makes it history.
        self.cluster().read_to_end(topic, Offset(0), settled, |offset, key, value| {
            match state.take(key, value) {
                Err(cause) => _ = damage.insert(key.to_vec(), Error::Record { topic: topic.to_owned(), offset, cause }),
                Ok(()) if key == CLAIM_KEY.as_bytes() && state.claim.is_some_and(|claim| claim.reset) => damage.clear(),
                Ok(()) => _ = damage.remove(key),
            }
            Ok(())
        })?;
        damage.into_values().next().map_or(Ok(state), Err)
    }
}

impl<T: DeserializeOwned> State<T> {
    /// A key that is not ours says nothing about our history, and is passed over.
    fn take(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), DecodeError> {
        match str::from_utf8(key).unwrap_or_default() {
            CLAIM_KEY => self.claim = value.map(unversioned).transpose()?,
            CHECKPOINT_KEY => self.checkpoint = value.map(unversioned).transpose()?,
            OWNER_KEY => self.owner = value.map(unversioned).transpose()?,
            DATABASE_KEY => self.database = value.map(unversioned).transpose()?,
            key => match (key.strip_prefix(TABLE_PREFIX).and_then(|id| id.parse().ok()), value) {
                (Some(table), Some(value)) => _ = self.tables.insert(table, unversioned(value)?),
                (Some(table), None) => _ = self.tables.remove(&table),
                (None, _) => {}
            },
        }
        Ok(())
    }
}
