//! What commands ask of a subscription. They go to the subscriber itself, so they work whether or not apply is running.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use walrace_event::{Lsn, Offset, Row, RowChange, Sequence, Table, TableId, TableName, Timestamp};

use crate::feed::{Feed, Outlet, is_mirror};
use crate::ledger::{self, Ledger, Phase};
use crate::orders::Order;

use crate::error::Rejection;
use crate::plan::Edit;
use crate::{Error, Initial, Subscription, copy};

/// A target, with each row and what the mapping makes of it unless it leaves it out.
type Preview = (Arc<Table>, Vec<(Row, Option<Row>)>);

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
    /// `pending`, `loading`, `catching-up`, `live`, `failed`, or `unmapped` if the mapping leaves it out.
    pub state: &'static str,
    /// A resync deletes the rows that the publisher lacks.
    pub mirror: bool,
    /// New columns that the mapping keeps from the subscriber.
    pub withheld: Vec<String>,
    /// While loading: the rows so far, the rows expected, and the time taken.
    pub progress: Option<(u64, u64, Duration)>,
    pub error: Option<String>,
}

impl Subscription {
    pub async fn status(&self) -> Result<Status, Error> {
        let mut db = self.connect().await?;
        let ledger = Ledger::decode(&db.stored().await?)?;
        let outlets = |tracked: &ledger::Tracked| Outlet::all(self, &ledger, &tracked.definition).into_iter().flatten();
        let table = |tracked: &ledger::Tracked| TableStatus {
            name: tracked.definition.table_name(),
            state: ledger.state(tracked).name(),
            mirror: outlets(tracked).all(|outlet| {
                !outlet.relayed && is_mirror(&outlet.projection, outlet.source.operations, outlet.shared)
            }),
            withheld: outlets(tracked).flat_map(|outlet| outlet.projection.withheld.clone()).collect(),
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

    /// What the mapping makes of rows in COPY text format: for each target, each row before and after.
    pub fn preview(&self, source: &Arc<Table>, rows: &Bytes) -> Result<Vec<Preview>, Error> {
        let preview = |outlet: Outlet| {
            let map = |insert: Result<Edit, Error>| {
                let before = insert?.new;
                let after = outlet.projection.map(RowChange::Insert { new: before.clone() });
                let after = after.map_err(|error| {
                    Error::row(source.id, Rejection::Other, format!("cannot map a row of {source}: {error}"))
                })?;
                Ok((before, after.map(|change| Edit::new(change, Sequence::default()).new)))
            };
            Ok((outlet.projection.output.clone(), copy::inserts(source, rows).map(map).collect::<Result<_, Error>>()?))
        };
        Outlet::all(self, &Ledger::default(), source)?.into_iter().map(preview).collect()
    }

    /// What would keep these published tables from being replicated. Changes nothing.
    pub async fn check(&self, tables: &[Arc<Table>]) -> Result<Vec<Error>, Error> {
        let mut db = self.connect().await?;
        let ledger = Ledger::decode(&db.stored().await?)?;
        let (mut faults, mut outlets, mut missing) = (Vec::new(), Vec::new(), Vec::new());
        for table in tables.iter().filter(|table| table.defect.is_none()) {
            match Outlet::all(self, &ledger, table) {
                Ok(bound) => outlets.extend(bound.into_iter().filter(|outlet| outlet.projection.has_target)),
                Err(error) => faults.push(error),
            }
        }
        for outlet in &outlets {
            let name = outlet.target();
            match db.describe(&name).await {
                Ok(Some(target)) => {
                    let is_new = ledger.claim(&name).is_none();
                    if is_new
                        && (ledger.progress.started || self.initial == Initial::Copy)
                        && db.has_rows(&target).await?
                    {
                        let remedy =
                            "if those rows can go, set initial = \"truncate\"; if they are a copy already, \"none\"";
                        faults.push(Error::unfit(format!("{name} has rows already"), remedy));
                    }
                    // A table that apply feeds may be about to be altered by it.
                    faults.extend(Feed::bind(outlet, Some(target)).err().filter(|_| {
                        is_new || ledger.claim(&name).and_then(|claim| claim.layout(outlet)) == Some(&outlet.layout())
                    }));
                }
                Ok(None) if outlet.projection.create.is_some() => {}
                Ok(None) => missing.push(&*outlet.projection.output),
                Err(error) if error.is_transient() => return Err(error),
                Err(error) => faults.push(error),
            }
        }
        faults.extend(db.obstacles(&missing).await?);
        Ok(faults)
    }
}
