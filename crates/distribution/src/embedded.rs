//! The embedded log: the topics of any number of publications in one SQLite file, for one machine.
//!
//! Records are kept in packs, each a row with a checksum and the offsets that it covers. A topic's packs cover its
//! extent with no gap, so a reader can tell a row that is missing or altered, and stops at it.
//!
//! SQLite has one writer at a time, so no transaction here is longer than the writing of one pack. A long commit of the
//! log adds its packs beyond the topic's end, where nobody reads. Its last transaction moves the end and stores the
//! state, and is on disk before anyone sees it. After a crash, the next fence deletes the packs beyond the end.

mod appenders;
mod consumer;
mod file;
mod pack;
mod retention;
mod signal;
mod state;
mod topic;
mod writer;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use walrace_event::Offset;

use self::appenders::{ControlAppender, SnapshotAppender};
use self::consumer::PackReader;
use self::file::{Durability, Fault, Location, LogFile};
use self::signal::Signal;
use self::topic::TopicRow;
use self::writer::PackWriter;
use crate::blocking;
use crate::error::Error;
use crate::names::{Topic, Topics};
use crate::store::{Appender, Consumer, Extent, Hold, LARGEST_MESSAGE, Latest, Store, Writer};

#[derive(Clone, Debug)]
pub struct EmbeddedSettings {
    pub path: PathBuf,
    /// In bytes, for all the publications in the file.
    pub max_size: u64,
}

/// One publication's topics in the file.
#[derive(Clone)]
pub struct EmbeddedStore(Arc<Shared>);

struct Shared {
    settings: EmbeddedSettings,
    location: Location,
    topics: Topics,
    /// In the order of `Topic::ALL`.
    signals: [Signal; 4],
}

/// In bytes.
pub struct DiskUsage {
    /// `None` if there is no file yet.
    pub file: Option<u64>,
    pub free: u64,
}

impl EmbeddedStore {
    pub(crate) fn new(settings: EmbeddedSettings, publication: &str, topics: Topics) -> Self {
        let location = Location { path: settings.path.clone(), publication: publication.to_owned() };
        Self(Arc::new(Shared { settings, location, topics, signals: Default::default() }))
    }

    pub fn settings(&self) -> &EmbeddedSettings {
        &self.0.settings
    }

    /// Fails if the file can be neither used nor created, or any record in it is damaged. Reads it all, and changes
    /// nothing.
    pub async fn check(&self) -> Result<DiskUsage, Error> {
        let this = self.clone();
        blocking(move || {
            let usage = file::disk_usage(this.location())?;
            if let Some(mut file) = LogFile::open(this.location())? {
                file.check_structure()?;
                this.check_log(file)?;
            }
            Ok(usage)
        })
        .await
    }

    /// About how many more bytes of changes fit before the size limit deletes the record at `needed`.
    pub async fn room_left(&self, needed: Offset) -> Result<u64, Error> {
        let (this, limit) = (self.clone(), retention::Limit::new(self.settings().max_size));
        blocking(move || this.open(Topic::Log)?.read(|db| limit.room_left(db, &this.row(db, Topic::Log)?, needed)))
            .await
    }

    /// If SQLite's own structure is damaged, nothing in the file can be trusted, and a reset needs a new one.
    pub(crate) fn set_aside_if_damaged(&self) -> Result<(), Error> {
        match LogFile::open(self.location()).and_then(|file| file.map_or(Ok(()), |mut file| file.check_structure())) {
            Err(Error::Damaged { .. }) => file::set_aside(self.location()),
            checked => checked,
        }
    }

    /// Damage that every subscription has passed, or that a reset has left behind, does no harm.
    fn check_log(&self, mut file: LogFile) -> Result<(), Error> {
        let Some(log) = file.read(|db| TopicRow::find(db, self.name(Topic::Log)))? else { return Ok(()) };
        let mut next = file.read(|db| retention::needed_from(db, &log))?.max(log.start);
        while next < log.end {
            match file.read(|db| pack::read(db, &self.row(db, Topic::Log)?, next)) {
                Ok(Some(records)) => next = records.end,
                // The size limit has overtaken this reading.
                Ok(None) | Err(Error::Expired { .. }) => break,
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn delete_topics(&self) -> Result<Vec<String>, Error> {
        let Some(mut file) = LogFile::open(self.location())? else { return Ok(Vec::new()) };
        let all = file.read(TopicRow::all)?;
        let is_ours = |row: &TopicRow| Topic::ALL.iter().any(|topic| self.name(*topic) == row.name);
        let names: Vec<_> = all.into_iter().filter(is_ours).map(|row| row.name).collect();
        if !file.remove_if(|db| Ok(TopicRow::all(db)?.iter().all(is_ours)))? {
            for name in &names {
                // In steps, so that the other publications are not kept waiting.
                while !file.write(Durability::Synced, |db| topic::delete_some(db, name))? {}
            }
        }
        Ok(names)
    }

    fn location(&self) -> &Location {
        &self.0.location
    }

    fn name(&self, topic: Topic) -> &str {
        &self.0.topics[topic]
    }

    fn signal(&self, topic: Topic) -> &Signal {
        &self.0.signals[topic as usize]
    }

    /// Only `prepare` creates the file.
    fn open(&self, topic: Topic) -> Result<LogFile, Error> {
        LogFile::open(self.location())?.ok_or_else(|| Error::NoTopic { topic: self.name(topic).to_owned() })
    }

    fn row(&self, db: &rusqlite::Connection, topic: Topic) -> Result<TopicRow, Fault> {
        let missing = || Error::NoTopic { topic: self.name(topic).to_owned() }.into();
        TopicRow::find(db, self.name(topic))?.ok_or_else(missing)
    }
}

#[async_trait]
impl Store for EmbeddedStore {
    async fn prepare(&self) -> Result<usize, Error> {
        let this = self.clone();
        let create = move || {
            LogFile::open_or_create(this.location())?.write(Durability::Synced, |db| {
                Topic::ALL.into_iter().try_for_each(|topic| topic::create(db, this.name(topic), topic))
            })
        };
        blocking(create).await.map(|()| LARGEST_MESSAGE)
    }

    async fn delete(&self) -> Result<Vec<String>, Error> {
        let this = self.clone();
        blocking(move || match this.delete_topics() {
            Err(Error::Damaged { .. }) => file::set_aside(this.location()).map(|()| Vec::new()),
            deleted => deleted,
        })
        .await
    }

    async fn retention(&self) -> Result<Option<Duration>, Error> {
        Ok(None)
    }

    fn extent(&self, topic: Topic) -> Result<Extent, Error> {
        self.open(topic)?.read(|db| Ok(self.row(db, topic)?.extent()))
    }

    fn consumer(&self, topic: Topic, from: Offset, hold: Option<Hold>, _: usize) -> Result<Box<dyn Consumer>, Error> {
        Ok(Box::new(PackReader::open(self.clone(), topic, from, hold)?))
    }

    fn appender(&self, topic: Topic, _: usize) -> Result<Box<dyn Appender>, Error> {
        Ok(match topic {
            Topic::Control => Box::new(ControlAppender::start(self.clone())),
            _ => Box::new(SnapshotAppender::new(self.clone())),
        })
    }

    fn fence(&self, _: usize, _: &'static [&'static str]) -> Result<Box<dyn Writer>, Error> {
        Ok(Box::new(PackWriter::fence(self.clone())?))
    }

    fn read_state(&self) -> Result<Latest, Error> {
        self.open(Topic::State)?.read(|db| state::read(db, &self.row(db, Topic::State)?))
    }

    fn put_state(&self, key: &str, value: &[u8]) -> Result<(), Error> {
        let put = |db: &_| state::put(db, self.row(db, Topic::State)?, [(key, Some(value))]);
        self.open(Topic::State)?.write(Durability::Synced, put)
    }

    fn set_bookmark(&self, subscription: &str, needed: Offset) -> Result<(), Error> {
        let set = |db: &_| retention::set_bookmark(db, &self.row(db, Topic::Log)?, subscription, Some(needed));
        self.open(Topic::Log)?.write(Durability::Unsynced, set)
    }

    async fn delete_bookmark(&self, subscription: &str) -> Result<(), Error> {
        let (this, subscription) = (self.clone(), subscription.to_owned());
        let deleted = blocking(move || {
            let delete = |db: &_| retention::set_bookmark(db, &this.row(db, Topic::Log)?, &subscription, None);
            this.open(Topic::Log)?.write(Durability::Synced, delete)
        });
        match deleted.await {
            Err(Error::NoTopic { .. }) => Ok(()),
            deleted => deleted,
        }
    }
}
