//! A topic has no rows to look up or alter. Its feeds have no target, so replication asks for none of that, and a
//! command that does is refused.

use async_trait::async_trait;
use walrace_event::{Counter, Table, TableId};

use super::KafkaSubscriber;
use crate::evolve::Alteration;
use crate::feed::Feed;
use crate::plan::Edit;
use crate::subscriber::{Action, Found, Journal, Place, Replay, Rows, Tables, Target, TargetName};
use crate::{Differences, Error};

pub(super) fn refuse() -> Error {
    Error::unfit("a Kafka subscriber has no tables or sequences", "run this for a subscription into a database")
}

#[async_trait]
impl Tables for KafkaSubscriber {
    async fn describe(&mut self, _: &TargetName) -> Result<Option<Target>, Error> {
        Ok(None)
    }

    async fn obstacles(&mut self, tables: &[&Table]) -> Result<Vec<Error>, Error> {
        self.find_obstacles(tables).await
    }

    async fn exists(&mut self, _: &TargetName) -> Result<bool, Error> {
        Ok(false)
    }

    async fn drop_stages(&mut self, _: TableId) -> Result<(), Error> {
        Ok(())
    }

    async fn has_rows(&mut self, _: &Target) -> Result<bool, Error> {
        Err(refuse())
    }

    async fn create(&mut self, _: &Table) -> Result<(), Error> {
        Err(refuse())
    }

    async fn create_indexes(&mut self, _: &Table) -> Result<(), Error> {
        Err(refuse())
    }

    async fn run_script(&mut self, _: &str) -> Result<(), Error> {
        Err(refuse())
    }

    async fn alter(&mut self, _: &Target, _: &Table, _: &[Alteration], _: bool) -> Result<Vec<String>, Error> {
        Err(refuse())
    }

    async fn analyze(&mut self, _: &TargetName) -> Result<(), Error> {
        Err(refuse())
    }

    async fn open_side(&mut self, _: &Feed, _: Place) -> Result<(), Error> {
        Err(refuse())
    }

    async fn adopt_scratch(&mut self, _: &Feed) -> Result<TargetName, Error> {
        Err(refuse())
    }

    async fn advance(&mut self, _: &[Counter]) -> Result<Vec<String>, Error> {
        Err(refuse())
    }
}

#[async_trait]
impl Rows for KafkaSubscriber {
    fn journal(&mut self) -> Option<&mut dyn Journal> {
        Some(self)
    }

    async fn write(&mut self, _: &Feed, _: Place, _: Action, _: &[Edit]) -> Result<u64, Error> {
        Err(refuse())
    }

    async fn probe(&mut self, _: &Feed, _: Place, _: &[Edit]) -> Result<Vec<Found>, Error> {
        Err(refuse())
    }

    async fn replay(&mut self, _: &[Replay<'_>]) -> Result<Vec<u64>, (usize, Error)> {
        Err((0, refuse()))
    }

    async fn truncate(&mut self, _: &[&Target]) -> Result<(), Error> {
        Err(refuse())
    }

    async fn unpark(&mut self, _: &Feed) -> Result<(), Error> {
        Err(refuse())
    }

    async fn reconcile(&mut self, _: &Feed, _: bool) -> Result<Differences, Error> {
        Err(refuse())
    }

    async fn compare(&mut self, _: &Feed, _: usize) -> Result<Differences, Error> {
        Err(refuse())
    }
}
