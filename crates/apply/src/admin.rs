//! What commands ask of a subscription. They go to the subscriber itself, so they work whether or not apply is running.

use std::time::Duration;

use walrace_event::{Code, Lsn, Offset, Problem, TableId, TableName, Timestamp};

use crate::feed::Outlet;
use crate::ledger::{self, Ledger, Phase, TableState, Tracked};
use crate::orders::Order;
use crate::subscriber::Subscriber;
use crate::{Error, Subscription, sharing};

#[derive(Debug)]
pub struct Status {
    /// An instance of apply holds the lease.
    pub running: bool,
    /// The next record of the log, once the first snapshot is loaded.
    pub offset: Option<Offset>,
    pub lsn: Lsn,
    /// Why it is stopped, or was when it last ran.
    pub stop: Option<Problem>,
    /// What it waits for on the subscriber.
    pub obstacle: Option<String>,
    pub tables: Vec<TableStatus>,
}

#[derive(Debug)]
pub struct TableStatus {
    pub name: TableName,
    pub state: TableState,
    /// It has no row that the publisher lacks, unless something else has written to it.
    pub mirror: bool,
    /// It is a mirror, but perhaps for rows that it began with.
    pub should_be_equal: bool,
    /// It is a mirror, or would be after a resync, which therefore deletes the rows that the publisher lacks.
    pub resync_deletes: bool,
    pub has_other_sources: bool,
    /// New columns that the mapping keeps from the subscriber.
    pub withheld: Vec<String>,
    pub loading: Option<Loading>,
    pub error: Option<Problem>,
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
        self.require_publication(&ledger.progress)?;
        self.status_of(&mut *db, &ledger).await
    }

    /// The status, for a command that will act on it. It takes longer, to learn who else has a say.
    pub async fn inspect(&self) -> Result<Status, Error> {
        let mut db = self.connect().await?;
        let mut ledger = self.own_ledger(&mut *db).await?;
        for target in ledger.claimed() {
            sharing::look(&mut *db, &mut ledger, &target, false).await?;
        }
        self.status_of(&mut *db, &ledger).await
    }

    async fn status_of(&self, db: &mut dyn Subscriber, ledger: &Ledger) -> Result<Status, Error> {
        let progress = &ledger.progress;
        Ok(Status {
            obstacle: db.obstacle().await?,
            running: db.is_leased().await?,
            offset: progress.position.map(|position| position.offset),
            lsn: progress.lsn,
            stop: progress.stop.as_ref().map(|stop| Problem::new(Code::Rejected, &stop.cause)),
            tables: ledger.tables().map(|tracked| self.table_status(ledger, tracked)).collect(),
        })
    }

    fn table_status(&self, ledger: &Ledger, tracked: &Tracked) -> TableStatus {
        let outlets = Outlet::all(self, ledger, &tracked.definition).unwrap_or_default();
        let every = |is: fn(&Outlet) -> bool| !outlets.is_empty() && outlets.iter().all(is);
        TableStatus {
            name: tracked.definition.table_name(),
            state: ledger.state(tracked),
            mirror: every(Outlet::is_mirror),
            should_be_equal: every(Outlet::should_be_equal),
            resync_deletes: every(Outlet::resync_deletes),
            has_other_sources: outlets.iter().any(Outlet::has_other_sources),
            withheld: outlets.iter().flat_map(|outlet| outlet.projection.withheld.clone()).collect(),
            loading: match tracked.phase {
                Phase::Loading { rows, estimated_rows, began, .. } => {
                    Some(Loading { rows, estimated_rows, elapsed: Timestamp::now().since(began) })
                }
                _ => None,
            },
            error: if let Phase::Failed { cause } = &tracked.phase {
                Some(Problem::new(Code::Rejected, cause))
            } else {
                None
            },
        }
    }

    /// Orders another attempt after a stop. With `skip`, the transaction that it stopped at is recorded, not applied.
    pub async fn resume(&self, skip: Option<Lsn>) -> Result<(), Error> {
        let mut db = self.connect().await?;
        let stop = self.own_ledger(&mut *db).await?.progress.stop;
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
        let accepts_tables = stop.as_ref().is_some_and(|stop| stop.replaced);
        let consent = stop.and_then(|stop| stop.awaits_consent).zip(stopped_at);
        db.place_order(&ledger::json(&Order::Resume { skip, consent, accepts_mapping, accepts_tables })).await
    }

    /// Orders a new copy of these tables, or with none of every table. Call `inspect` first.
    pub async fn resync(&self, tables: Vec<TableId>) -> Result<(), Error> {
        self.connect().await?.place_order(&ledger::json(&Order::Resync { tables })).await
    }

    /// Removes the subscription's bookkeeping from the subscriber. Its tables stay. Call `inspect` first.
    pub async fn teardown(&self) -> Result<(), Error> {
        let mut db = self.connect().await?;
        if db.is_leased().await? {
            return Err(Error::unfit(
                format!("subscription \"{}\" is running", self.name),
                "stop `walrace apply` first",
            ));
        }
        // Bookkeeping that cannot be read must still be removable.
        let ledger = Ledger::decode(&db.stored().await?).unwrap_or_default();
        let has_read_log = ledger.progress.position.is_some();
        self.take_leave(&mut *db, ledger).await?;
        db.forget().await?;
        if has_read_log && let Err(error) = self.distribution.delete_bookmark(&self.name).await {
            tracing::warn!("{error}; Kafka forgets it after offsets.retention.minutes");
        }
        Ok(())
    }
}
