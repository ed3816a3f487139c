//! What a subscription would do with the publisher's tables and rows. Nothing here writes.

use std::sync::Arc;

use bytes::Bytes;
use walrace_event::{Row, RowChange, Sequence, Table};

use crate::error::Rejection;
use crate::feed::{Feed, Outlet};
use crate::ledger::Ledger;
use crate::plan::Edit;
use crate::{Error, Initial, Subscription, copy, money, sharing};

pub struct Preview {
    pub target: Arc<Table>,
    /// Each row, and what the mapping makes of it unless it leaves it out.
    pub rows: Vec<(Row, Option<Row>)>,
}

impl Subscription {
    /// What the mapping makes of rows in COPY text format, for each of their targets.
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
            let rows = copy::inserts(source, rows).map(map).collect::<Result<_, Error>>()?;
            Ok(Preview { target: outlet.projection.output.clone(), rows })
        };
        Outlet::all(self, &Ledger::default(), source)?.into_iter().map(preview).collect()
    }

    /// What would keep these published tables from being replicated. Changes nothing. `is_publisher` says that the
    /// subscriber is the database that they are in.
    pub async fn check(&self, tables: &[Arc<Table>], is_publisher: bool) -> Result<Vec<Error>, Error> {
        let mut db = self.connect().await?;
        let mut ledger = self.own_ledger(&mut *db).await?;
        let (mut faults, mut outlets, mut missing) = (Vec::new(), Vec::new(), Vec::new());
        let is_published = |id| tables.iter().any(|table| table.id == id);
        for id in ledger.ids_where(|tracked| !is_published(tracked.definition.id)) {
            ledger.remove(id);
        }
        tables.iter().for_each(|table| ledger.add(ledger.with_former_ancestor(table, &self.mapping)));
        faults.extend(ledger.require_matches(&self.mapping, []).err());
        for table in tables.iter().filter(|table| table.defect.is_none()) {
            let published = if is_publisher { tables } else { &[] };
            let circle = self.refuse_circle(&mut *db, &ledger, table, published).await;
            match circle.and_then(|()| Outlet::all(self, &ledger, table)) {
                Ok(bound) => outlets.extend(bound),
                Err(error) => faults.push(error),
            }
        }
        for outlet in &outlets {
            let name = outlet.target();
            if !outlet.projection.has_target {
                let feed = Feed::bind(outlet, None).ok();
                faults.extend(feed.and_then(|feed| money::require_same_amounts(&feed, db.money_scale()).err()));
                missing.extend(outlet.relayed.then_some(&*outlet.projection.output));
                continue;
            }
            let is_new = ledger.claim(&name).is_none_or(|claim| !claim.is_fed());
            let others = sharing::look(&mut *db, &mut ledger, &name, false).await?;
            if is_new {
                faults.extend(sharing::refuse_doubling(&mut *db, &ledger, outlet, &others).await.err());
            }
            match db.describe(&name).await {
                Ok(Some(target)) => {
                    if is_new
                        && others.is_empty()
                        && ledger.claim(&name).is_none()
                        && (ledger.progress.started || self.initial == Initial::Copy)
                        && db.has_rows(&target).await?
                    {
                        let remedy = match ledger.progress.started {
                            true => format!(
                                "empty it; or once apply has met it, walrace resync {} {}",
                                self.name, outlet.source
                            ),
                            false => {
                                "if those rows can go, set initial = \"truncate\"; if they are a copy already, \"none\""
                                    .to_owned()
                            }
                        };
                        faults.push(Error::unfit(format!("{name} has rows already"), remedy));
                    }
                    // A table that apply feeds may be about to be altered by it.
                    let bound = Feed::bind(outlet, Some(target))
                        .and_then(|feed| money::require_same_amounts(&feed, db.money_scale()));
                    faults.extend(bound.err().filter(|_| {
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
