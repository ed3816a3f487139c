//! What commands ask of a subscription. They go to the subscriber itself, so they work whether or not apply is running.

use std::time::Duration;

use walrace_event::{Lsn, Offset, Table, TableId, TableName, Timestamp};

use crate::feed::Feed;
use crate::ledger::{self, Ledger, Phase};
use crate::orders::Order;
use crate::subscriber::TargetName;
use crate::{Error, Initial, Subscription};

#[derive(Debug)]
pub struct Status {
    /// An instance of apply holds the lease.
    pub running: bool,
    /// The next record of the log, once the first snapshot is loaded.
    pub offset: Option<Offset>,
    pub lsn: Lsn,
    pub commit_time: Timestamp,
    /// Why it is stopped, or was when it last ran.
    pub stop: Option<String>,
    pub tables: Vec<TableStatus>,
}

#[derive(Debug)]
pub struct TableStatus {
    pub name: TableName,
    /// `pending`, `loading`, `catching-up`, `live` or `failed`.
    pub state: &'static str,
    /// A resync deletes the rows that the publisher lacks.
    pub mirror: bool,
    /// While loading: the rows so far, the rows expected, and the time taken.
    pub progress: Option<(u64, u64, Duration)>,
    pub error: Option<String>,
}

impl Subscription {
    pub async fn status(&self) -> Result<Status, Error> {
        let mut db = self.connect().await?;
        let ledger = Ledger::decode(&db.stored().await?)?;
        let table = |tracked: &ledger::Tracked| TableStatus {
            name: tracked.definition.table_name(),
            state: ledger.state(tracked).name(),
            mirror: tracked.definition.operations == walrace_event::Operations::ALL,
            progress: match tracked.phase {
                Phase::Loading { rows, estimated_rows, began, .. } => {
                    Some((rows, estimated_rows, Timestamp::now().since(began)))
                }
                _ => None,
            },
            error: if let Phase::Failed { cause } = &tracked.phase { Some(cause.clone()) } else { None },
        };
        let progress = &ledger.progress;
        Ok(Status {
            running: db.is_leased().await?,
            offset: progress.position.map(|position| position.offset),
            lsn: progress.lsn,
            commit_time: progress.commit_time,
            stop: progress.stop.as_ref().map(|stop| stop.cause.clone()),
            tables: ledger.tables().map(table).collect(),
        })
    }

    /// Orders another attempt after a stop. With `skip`, the transaction that it stopped at is recorded, not applied.
    pub async fn resume(&self, skip: Option<Lsn>) -> Result<(), Error> {
        let mut db = self.connect().await?;
        let stop = Ledger::decode(&db.stored().await?)?.progress.stop;
        let stopped_at = stop.as_ref().and_then(|stop| stop.lsn);
        if let Some(skip) = skip.filter(|skip| stopped_at != Some(*skip)) {
            let at = stopped_at
                .map_or("it is not stopped at any transaction".to_owned(), |lsn| format!("it is stopped at {lsn}"));
            return Err(Error::unfit(
                format!("subscription \"{}\" cannot skip {skip}: {at}", self.name),
                "take the LSN from `walrace status`",
            ));
        }
        let consent = stop.and_then(|stop| stop.awaits_consent).zip(stopped_at);
        db.place_order(&ledger::json(&Order::Resume { skip, consent })).await
    }

    /// Orders a new copy of these tables, or with none of every table.
    pub async fn resync(&self, tables: Vec<TableId>) -> Result<(), Error> {
        self.connect().await?.place_order(&ledger::json(&Order::Resync { tables })).await
    }

    /// Removes the subscription's bookkeeping from the subscriber. Its tables stay.
    pub async fn teardown(&self) -> Result<(), Error> {
        let mut db = self.connect().await?;
        if db.is_leased().await? {
            return Err(Error::unfit(
                format!("subscription \"{}\" is running", self.name),
                "stop `walrace apply` first",
            ));
        }
        db.forget().await
    }

    /// What would keep these published tables from being replicated. Changes nothing.
    pub async fn check(&self, tables: &[std::sync::Arc<Table>]) -> Result<Vec<Error>, Error> {
        let mut db = self.connect().await?;
        let ledger = Ledger::decode(&db.stored().await?)?;
        let mut faults = Vec::new();
        let mut missing = Vec::new();
        for table in tables {
            let name = TargetName::of(table);
            let target = match db.describe(&name).await {
                Ok(Some(target)) => target,
                Ok(None) => {
                    missing.push(&**table);
                    continue;
                }
                Err(error) if error.is_transient() => return Err(error),
                Err(error) => {
                    faults.push(error);
                    continue;
                }
            };
            let copies = ledger.claim(&name).is_none() && (ledger.progress.started || self.initial == Initial::Copy);
            if copies && db.has_rows(&target).await? {
                let remedy = "empty it; or, before the first start, set initial = \"truncate\" or \"none\"";
                faults.push(Error::unfit(format!("{name} has rows already"), remedy));
            }
            faults.extend(Feed::bind(table.clone(), target, table.operations).err().filter(|_| table.defect.is_none()));
        }
        faults.extend(db.obstacles(&missing).await?);
        Ok(faults)
    }
}
