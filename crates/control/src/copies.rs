//! How far each table's copy has got, and how fast it goes.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use walrace_apply::{Loading, Subscription, TableStatus};
use walrace_event::{TableId, TableName};

use crate::time::within;
use crate::{Deployment, Error};

const SUBSCRIBER_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone, Serialize, Deserialize)]
pub struct CopyProgress {
    pub rows: u64,
    /// From the publisher's statistics, which may be missing or stale.
    pub expected_rows: Option<u64>,
    pub rows_per_second: Option<f64>,
    pub seconds_left: Option<f64>,
}

/// Asks subscribers for the progress of their copies, as often as it is read.
pub struct CopyWatcher {
    subscriptions: Vec<Subscription>,
    rates: CopyRates,
}

/// When each table was last seen with no rows. A table may wait long for its turn, which is no part of its rate.
#[derive(Default)]
pub(crate) struct CopyRates(HashMap<(String, TableId), Duration>);

impl Deployment {
    pub fn watch_copies(&self, subscriptions: &[String]) -> Result<CopyWatcher, Error> {
        Ok(CopyWatcher { subscriptions: self.subscriptions(subscriptions)?, rates: CopyRates::default() })
    }
}

impl CopyWatcher {
    /// Each copy, with its subscription and table. A subscriber that does not answer is left out.
    pub async fn read(&mut self) -> Vec<(&str, TableName, CopyProgress)> {
        let statuses = join_all(self.subscriptions.iter().map(|it| within(SUBSCRIBER_TIMEOUT, it.status()))).await;
        let mut copies = Vec::new();
        for (name, status) in self.subscriptions.iter().map(Subscription::name).zip(statuses) {
            for table in status.into_iter().flat_map(|status| status.tables) {
                copies.extend(self.rates.measure(name, &table).map(|progress| (name, table.name, progress)));
            }
        }
        copies
    }
}

impl CopyRates {
    pub(crate) fn measure(&mut self, subscription: &str, table: &TableStatus) -> Option<CopyProgress> {
        let Loading { rows, estimated_rows, elapsed } = table.loading?;
        let waited = self.0.entry((subscription.to_owned(), table.name.id)).or_default();
        if rows == 0 {
            *waited = elapsed;
        }
        Some(CopyProgress::new(rows, estimated_rows, elapsed.checked_sub(*waited).unwrap_or(elapsed)))
    }
}

impl CopyProgress {
    pub fn new(rows: u64, estimated_rows: u64, elapsed: Duration) -> Self {
        let expected_rows = Some(estimated_rows).filter(|expected| *expected > 0 && *expected >= rows);
        let rows_per_second = Some(rows as f64 / elapsed.as_secs_f64()).filter(|rate| rate.is_normal());
        let seconds_left = expected_rows.zip(rows_per_second).map(|(all, rate)| (all - rows) as f64 / rate);
        Self { rows, expected_rows, rows_per_second, seconds_left }
    }
}
