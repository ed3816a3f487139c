//! What commands ask of a subscription. They go to the subscriber itself, so they work whether or not apply is running.

use std::time::Duration;

use walrace_event::{Lsn, Offset, TableId, TableName, Timestamp};

use crate::feed::{Outlet, is_mirror};
use crate::ledger::{self, Ledger, Phase, TableState, Tracked};
use crate::orders::Order;
use crate::{Error, Subscription};

#[derive(Debug)]
pub struct Status {
    /// An instance of apply holds the lease.
    pub running: bool,
    /// The next record of the log, once the first snapshot is loaded.
    pub offset: Option<Offset>,
    pub lsn: Lsn,
    /// Why it is stopped, or was when it last ran.
    pub stop: Option<String>,
    pub tables: Vec<TableStatus>,
}

#[derive(Debug)]
pub struct TableStatus {
    pub name: TableName,
    pub state: TableState,
    /// It has no row that the publisher lacks, unless something else has written to it.
    pub mirror: bool,
    /// It is a mirror, or would be after a resync, which therefore deletes the rows that the publisher lacks.
    pub resync_deletes: bool,
    /// New columns that the mapping keeps from the subscriber.
    pub withheld: Vec<String>,
    pub loading: Option<Loading>,
    pub error: Option<String>,
}

#[derive(Clone, Copy, Debug)]
pub struct Loading {
    pub rows: u64,
    pub estimated_rows: u64,
    pub elapsed: Duration,
}

impl Subscription {
    pub async fn status(&self) -> Result<Status, Error> {
        let mut db = self.connect().await?;
        let ledger = Ledger::decode(&db.stored().await?)?;
        let progress = &ledger.progress;
        Ok(Status {
            running: db.is_leased().await?,
            offset: progress.position.map(|position| position.offset),
            lsn: progress.lsn,
            stop: progress.stop.as_ref().map(|stop| stop.cause.clone()),
            tables: ledger.tables().map(|tracked| self.table_status(&ledger, tracked)).collect(),
        })
    }

    fn table_status(&self, ledger: &Ledger, tracked: &Tracked) -> TableStatus {
        let outlets = Outlet::all(self, ledger, &tracked.definition).unwrap_or_default();
        let every = |is: fn(&Outlet) -> bool| !outlets.is_empty() && outlets.iter().all(is);
        TableStatus {
            name: tracked.definition.table_name(),
            state: ledger.state(tracked),
            mirror: every(Outlet::is_mirror),
            resync_deletes: every(|it| !it.relayed && is_mirror(&it.projection, it.source.operations, it.shared)),
            withheld: outlets.iter().flat_map(|outlet| outlet.projection.withheld.clone()).collect(),
            loading: match tracked.phase {
                Phase::Loading { rows, estimated_rows, began, .. } => {
                    Some(Loading { rows, estimated_rows, elapsed: Timestamp::now().since(began) })
                }
                _ => None,
            },
            error: if let Phase::Failed { cause } = &tracked.phase { Some(cause.clone()) } else { None },
        }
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
        let accepts_mapping = stop.as_ref().is_some_and(|stop| stop.mapping_changed);
        let consent = stop.and_then(|stop| stop.awaits_consent).zip(stopped_at);
        db.place_order(&ledger::json(&Order::Resume { skip, consent, accepts_mapping })).await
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
        db.forget().await?;
        if let Err(error) = self.distribution.delete_bookmark(&self.name).await {
            tracing::warn!("{error}; Kafka forgets it after offsets.retention.minutes");
        }
        Ok(())
    }
}
