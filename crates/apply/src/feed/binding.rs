//! All the feeds of one published table.

use std::sync::Arc;

use walrace_event::{Operations, Table};
use walrace_transform::{Handler, Projection};

use super::{Feed, FeedId};
use crate::error::Rejection;
use crate::ledger::{Claim, Ledger};
use crate::subscriber::{Subscriber, TargetName};
use crate::{Error, Initial, Subscription, money};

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
    pub(crate) others: Others,
    /// Its target may hold rows that a truncate would have removed.
    pub(crate) outlives_truncates: bool,
    /// Its changes are passed on to a journal, so it has no target.
    pub(crate) relayed: bool,
}

/// Whose rows a target holds besides the subscription's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Others {
    None,
    /// Perhaps some that were there before, or that a source which has gone left behind.
    Unknown,
    /// Another subscription feeds it.
    Subscription,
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
            let feed = Feed::bind(&outlet, target)?;
            money::require_same_amounts(&feed, db.money_scale())?;
            feeds.push(Arc::new(feed));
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
        let source = &ledger.with_former_ancestor(source, mapping);
        if !mapping.lists(&source.schema, &source.name)
            && mapping.targets(source).contains(&(source.schema.clone(), source.name.clone()))
            && mapping.is_target(&source.schema, &source.name)
        {
            return Err(refuse(format!(
                "table {source} is unlisted, and its name is another table's target; give it a [[table]] entry"
            )));
        }
        let projections = mapping
            .bind(source, &ledger.known_columns(source, mapping))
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
            let claim = ledger.claim(&name).filter(|_| projection.has_target);
            let merges_family = mapping.listed_ancestor(source).is_some() && name != TargetName::of(source)
                || claim.is_some_and(|claim| claim.merges_family);
            let began_unknown = |claim: &Claim| claim.is_fed() && subscription.initial == Initial::None;
            Self {
                id: FeedId { table: source.id, entry: index },
                source: source.clone(),
                operations: claim.map_or(now, |claim| claim.operations.and(now)),
                shared: projection.has_target && (merges_family || mapping.shares_target(&name.schema, &name.name)),
                others: match claim {
                    Some(claim) if claim.co_fed => Others::Subscription,
                    Some(claim) if claim.foreign_rows.unwrap_or_else(|| began_unknown(claim)) => Others::Unknown,
                    _ => Others::None,
                },
                outlives_truncates: !source.operations.truncate || claim.is_some_and(|claim| claim.truncate_skipped),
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

    /// A mirror has no row that the publisher lacks, so reconciling it deletes nothing that anyone meant to keep.
    pub(crate) fn is_mirror(&self) -> bool {
        self.should_be_equal() && self.others == Others::None
    }

    pub(crate) fn has_other_sources(&self) -> bool {
        self.shared || self.others == Others::Subscription
    }

    /// Whether it is a mirror, but perhaps for rows that it began with.
    pub(crate) fn should_be_equal(&self) -> bool {
        self.resync_deletes() && self.operations == Operations::ALL
    }

    /// A table that an operator has copied again needs only to be a mirror from now on.
    pub(crate) fn resync_deletes(&self) -> bool {
        let by_default = self.projection.on.all().iter().all(|on| matches!(on, Handler::Default));
        by_default && !self.has_other_sources() && !self.relayed && self.source.operations == Operations::ALL
    }
}

fn needs_sql(Projection { on, has_target, create, .. }: &Projection) -> bool {
    let calls = on.all().iter().any(|on| matches!(on, Handler::Statements(_)));
    calls || create.is_some() || !has_target
}
