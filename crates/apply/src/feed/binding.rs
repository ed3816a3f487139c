//! All the feeds of one published table.

use std::sync::Arc;

use walrace_event::{Operations, Table};
use walrace_transform::{Handler, Projection};

use super::{Feed, FeedId};
use crate::error::Rejection;
use crate::ledger::Ledger;
use crate::subscriber::{Subscriber, TargetName};
use crate::{Error, Subscription};

#[derive(Clone, Debug)]
pub(crate) struct Binding {
    pub(crate) source: Arc<Table>,
    pub(crate) feeds: Vec<Arc<Feed>>,
}

/// One entry of the mapping, applied to a table's definition: a feed before it has met its target.
#[derive(Clone, Debug)]
pub(crate) struct Outlet {
    pub(crate) id: FeedId,
    pub(crate) source: Arc<Table>,
    pub(crate) projection: Arc<Projection>,
    pub(crate) operations: Operations,
    pub(crate) shared: bool,
    /// Its changes are passed on to a journal, so it has no target.
    pub(crate) relayed: bool,
}

impl Binding {
    /// Binds to the targets as they are, and alters nothing.
    pub(crate) async fn resolve(
        subscription: &Subscription,
        db: &mut dyn Subscriber,
        ledger: &Ledger,
        source: &Arc<Table>,
    ) -> Result<Self, Error> {
        let mut feeds = Vec::new();
        for outlet in Outlet::all(subscription, ledger, source)? {
            let name = outlet.target();
            let target = match outlet.projection.has_target {
                false => None,
                true => Some(db.describe(&name).await?.ok_or_else(|| {
                    Error::unfit(
                        format!("the subscriber has no table {name}"),
                        format!("walrace resync {} {source}", subscription.name),
                    )
                })?),
            };
            feeds.push(Arc::new(Feed::bind(&outlet, target)?));
        }
        Ok(Self { source: source.clone(), feeds })
    }
}

impl Outlet {
    pub(crate) fn all(subscription: &Subscription, ledger: &Ledger, source: &Arc<Table>) -> Result<Vec<Self>, Error> {
        let refuse = |problem| Error::row(source.id, Rejection::Other, problem);
        if let Some(defect) = &source.defect {
            return Err(refuse(format!("table {source}: {defect}")));
        }
        let mapping = &subscription.mapping;
        let feeds_it = |(schema, name): &(String, String)| {
            mapping.targets(schema, name).contains(&(source.schema.clone(), source.name.clone()))
        };
        if !mapping.lists(&source.schema, &source.name)
            && mapping.covers(&source.schema, &source.name)
            && mapping.sources().iter().any(feeds_it)
        {
            return Err(refuse(format!(
                "table {source} is unlisted, and its name is another table's target; give it a [[table]] entry"
            )));
        }
        let projections = mapping
            .bind(source, &ledger.known_columns(source, &mapping.fingerprint(&source.schema, &source.name)))
            .map_err(|error| refuse(format!("table {source}: {error}")))?;
        let relayed = subscription.destination.is_journal();
        if relayed && projections.iter().any(needs_sql) {
            let problem = "its mapping has statements or a `create` script, which a Kafka subscriber cannot run";
            return Err(refuse(format!("table {source}: {problem}")));
        }
        let outlet = |(index, mut projection): (usize, Projection)| {
            projection.has_target &= !relayed;
            let (name, on) = (TargetName::of(&projection.output), &projection.on);
            let [insert, update, delete, truncate] = on.all().map(|on| !matches!(on, Handler::Skip));
            let now = source.operations.and(Operations { insert, update, delete, truncate });
            Self {
                id: FeedId { table: source.id, entry: index },
                source: source.clone(),
                operations: ledger
                    .claim(&name)
                    .filter(|_| projection.has_target)
                    .map_or(now, |claim| claim.operations.and(now)),
                shared: projection.has_target && mapping.shares_target(&name.schema, &name.name),
                projection: Arc::new(projection),
                relayed,
            }
        };
        Ok(projections.into_iter().enumerate().map(outlet).collect())
    }

    pub(crate) fn target(&self) -> TargetName {
        TargetName::of(&self.projection.output)
    }

    /// The table to create, or to alter the target to.
    pub(crate) fn layout(&self) -> Arc<Table> {
        let (output, on) = (&self.projection.output, &self.projection.on);
        // Whatever a statement does about a delete, it may leave the row.
        let operations =
            Operations { delete: self.operations.delete && matches!(on.delete, Handler::Default), ..self.operations };
        if operations == output.operations {
            output.clone()
        } else {
            Arc::new(Table { operations, ..Table::clone(output) })
        }
    }

    pub(crate) fn is_mirror(&self) -> bool {
        !self.relayed && is_mirror(&self.projection, self.operations, self.shared)
    }
}

fn needs_sql(Projection { on, has_target, create, .. }: &Projection) -> bool {
    let calls = on.all().iter().any(|on| matches!(on, Handler::Statements(_)));
    calls || create.is_some() || !has_target
}

pub(crate) fn is_mirror(projection: &Projection, operations: Operations, shared: bool) -> bool {
    let on = &projection.on;
    let by_default = on.all().iter().all(|on| matches!(on, Handler::Default));
    by_default && operations == Operations::ALL && !shared
}
