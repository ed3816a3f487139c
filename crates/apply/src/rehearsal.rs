//! What a subscription would do with the publisher's tables and rows. Nothing here writes.

use std::sync::Arc;

use bytes::Bytes;
use walrace_event::{Row, RowChange, Sequence, Table};

use crate::error::Rejection;
use crate::feed::{Feed, Outlet};
use crate::ledger::Ledger;
use crate::plan::Edit;
use crate::{Error, Initial, Subscription, copy};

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
