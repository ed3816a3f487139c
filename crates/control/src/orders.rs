//! Resume and resync. Each leaves an order in the subscriber, for whichever instance of apply holds the lease.

use walrace_apply::{Subscription, TableStatus};
use walrace_event::{Lsn, Problem, TableId, TableName};
use walrace_plan::ledger::TableState;

use crate::table_name::find_all;
use crate::{Deployment, Error};

pub struct PlacedOrder {
    /// If not, the order waits until apply starts.
    pub is_apply_running: bool,
}

pub struct ResyncPlan {
    pub subscriber: String,
    pub tables: Vec<(TableName, ResyncEffect)>,
    subscription: Subscription,
    /// Empty for all.
    named: Vec<TableId>,
    only_where: Option<String>,
}

#[derive(Clone, Copy)]
pub enum ResyncEffect {
    /// Rows that only the subscriber has are deleted.
    MakeEqual,
    AddAndUpdate,
    /// As `AddAndUpdate`, and another source's row that has one of the table's keys is overwritten.
    OverwriteOtherSources,
    /// Its rows are sent to its topic again, perhaps followed by tombstones for the keys that the publisher lacks.
    Send {
        with_tombstones: bool,
    },
    /// Only the rows that meet the condition are sent, and no tombstones.
    SendSome,
    /// It is an outbox, whose rows are sent again only if it was named.
    Events {
        are_repeated: bool,
    },
}

/// For a subscription to take the place of one of its name that has followed another log, and copy every table again.
pub struct TakeOverPlan {
    pub subscriber: String,
    subscription: Subscription,
}

impl Deployment {
    /// Orders another attempt after a stop. With `skip`, the transaction that it stopped at is recorded, not applied.
    pub async fn resume(&self, name: &str, skip: Option<Lsn>) -> Result<PlacedOrder, Error> {
        let subscription = self.subscription(name)?;
        place(&subscription, subscription.resume(skip)).await
    }

    /// For the tables named, or all. With a condition, only for the rows that meet it.
    pub async fn plan_resync(
        &self,
        name: &str,
        tables: &[String],
        only_where: Option<String>,
    ) -> Result<ResyncPlan, Error> {
        let subscription = self.subscription(name)?;
        let has_tables = subscription.settings.capabilities.has_tables;
        if has_tables && only_where.is_some() {
            return Err(Error::NeedsTopics { subscription: name.to_owned() });
        }
        let known = subscription.inspect().await?.tables;
        let named = find_all(&known, tables)?;
        let affected = if named.is_empty() { known.iter().collect() } else { named.clone() };
        let mapped = affected.into_iter().filter(|table| table.state != TableState::Unmapped);
        let named: Vec<_> = named.iter().map(|table| table.name.id).collect();
        if let Some(condition) = &only_where {
            subscription.check_condition(&named, condition).await?;
        }
        let effect_on = |table: &TableStatus| match table.resync_deletes {
            _ if only_where.is_some() => ResyncEffect::SendSome,
            _ if table.is_outbox => ResyncEffect::Events { are_repeated: !named.is_empty() },
            with_tombstones if !has_tables => ResyncEffect::Send { with_tombstones },
            true => ResyncEffect::MakeEqual,
            false if table.has_other_sources => ResyncEffect::OverwriteOtherSources,
            false => ResyncEffect::AddAndUpdate,
        };
        Ok(ResyncPlan {
            subscriber: subscription.destination.to_string(),
            tables: mapped.map(|table| (table.name.clone(), effect_on(table))).collect(),
            named,
            only_where,
            subscription,
        })
    }

    pub fn plan_take_over(&self, name: &str) -> Result<TakeOverPlan, Error> {
        let subscription = self.subscription(name)?;
        Ok(TakeOverPlan { subscriber: subscription.destination.to_string(), subscription })
    }
}

impl ResyncPlan {
    pub async fn run(self) -> Result<PlacedOrder, Error> {
        place(&self.subscription, self.subscription.resync(self.named, self.only_where)).await
    }
}

impl TakeOverPlan {
    pub async fn run(self) -> Result<(), Error> {
        Ok(self.subscription.take_over().await?)
    }
}

/// Looks first, since apply gives up its lease for a moment when it finds an order.
async fn place(
    subscription: &Subscription,
    order: impl Future<Output = Result<(), Problem>>,
) -> Result<PlacedOrder, Error> {
    let is_apply_running = subscription.status().await?.running;
    order.await?;
    Ok(PlacedOrder { is_apply_running })
}
