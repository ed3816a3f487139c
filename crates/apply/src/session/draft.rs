//! Planning the next batch on another thread while the subscriber writes this one.
//!
//! A draft is only a guess. Its batch stays in the cursor, and its steps are used only if that very batch is taken next
//! and the tables are still served as they were. Anything but plain row changes is left to the ordinary path.

use std::sync::Arc;

use foldhash::HashMap;
use walrace_distribution::{Entry, blocking};
use walrace_event::{Body, Lsn, Position, TableId};

use super::Session;
use super::intake::{self, Tally};
use crate::cursor::{Batch, Cursor};
use crate::feed::Binding;
use crate::ledger::Phase;
use crate::plan::{Planner, Step};

pub(super) struct Draft {
    routes: Routes,
    /// What follows the first record of its batch, and the last.
    span: (Position, Position),
    steps: Vec<Step>,
    tally: Tally,
}

/// What the main cursor does with the changes to each table that is known and, if it is served, bound.
#[derive(PartialEq)]
pub(super) struct Routes {
    tables: HashMap<TableId, Option<Route>>,
    skip: Option<Lsn>,
}

struct Route {
    binding: Binding,
    from: Lsn,
}

impl Session<'_> {
    pub(super) fn routes(&self) -> Routes {
        let tables = self.ledger.tables().filter_map(|tracked| {
            let id = tracked.definition.id;
            if tracked.phase != Phase::Following {
                return Some((id, None));
            }
            Some((id, Some(Route { binding: self.bindings.get(&id)?.clone(), from: tracked.snapshot_lsn })))
        });
        Routes { tables: tables.collect(), skip: self.ledger.progress.skip }
    }
}

impl Draft {
    /// Plans a batch of whole transactions, and returns it to its cursor. Not safe to cancel.
    pub(super) async fn make(cursor: &mut Cursor, batch: Batch, routes: Routes) -> Option<Self> {
        let (batch, draft) = blocking(move || {
            let draft = routes.plan(&batch).map(|(steps, tally)| Self { routes, span: span(&batch), steps, tally });
            (batch, draft)
        })
        .await;
        cursor.put_back(batch);
        draft
    }

    pub(super) fn redeem(self, batch: &Batch, routes: &Routes) -> Option<(Vec<Step>, Tally)> {
        (self.span == span(batch) && self.routes == *routes).then_some((self.steps, self.tally))
    }
}

impl Routes {
    fn plan(&self, batch: &Batch) -> Option<(Vec<Step>, Tally)> {
        let (mut planner, mut tally) = (Planner::default(), Tally::default());
        for Entry { event, .. } in &batch.entries {
            let header = &event.header;
            match &event.body {
                Body::Change(change) if self.skip != Some(header.lsn) => {
                    if let Some(route) = self.tables.get(&change.table)?.as_ref().filter(|it| header.lsn >= it.from) {
                        let edit = intake::read(&route.binding.source, header, change).ok()?;
                        intake::check(&route.binding.source, &edit).ok()?;
                        tally.count(edit.op);
                        intake::plan(&mut planner, &route.binding, header, edit).ok()?;
                    }
                }
                Body::Heartbeat => {}
                _ => return None,
            }
            tally.pass(header);
        }
        Some((planner.finish().ok()?, tally))
    }
}

/// A table that is bound again gets new feeds.
impl PartialEq for Route {
    fn eq(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.binding, &other.binding);
        self.from == other.from
            && Arc::ptr_eq(&ours.source, &theirs.source)
            && ours.feeds.iter().map(Arc::as_ptr).eq(theirs.feeds.iter().map(Arc::as_ptr))
    }
}

fn span(batch: &Batch) -> (Position, Position) {
    (batch.entries[0].next, batch.last().next)
}
