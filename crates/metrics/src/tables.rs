//! How busy each table is. All are counted, and only the busiest become series.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use prometheus::core::{Collector, Desc};
use prometheus::proto::MetricFamily;
use prometheus::{IntCounterVec, Opts};
use walrace_event::{Table, TableId, Timestamp};

const MOST_SERIES: usize = 20;
/// In seconds, how long a change counts towards a table's rate, and towards its rank.
const MEMORIES: [f64; 2] = [10.0, 300.0];

#[derive(Clone)]
pub struct TableMeters {
    options: Opts,
    /// It stays empty, and is there for its description.
    template: IntCounterVec,
    meters: Arc<Mutex<HashMap<TableId, Meter>>>,
}

pub struct TableActivity {
    pub name: String,
    pub rows_per_second: f64,
    pub last_change: Timestamp,
}

struct Meter {
    table: Arc<Table>,
    rows: u64,
    last_change: Timestamp,
    /// For each of `MEMORIES`, as of the last change.
    weights: [f64; 2],
}

impl TableMeters {
    pub(crate) fn new(options: Opts) -> prometheus::Result<Self> {
        Ok(Self { template: IntCounterVec::new(options.clone(), &["table"])?, options, meters: Arc::default() })
    }

    /// Takes the row changes of one commit.
    pub fn count<'a>(&self, changes: impl Iterator<Item = (&'a Arc<Table>, u64)>) {
        let (mut meters, now) = (self.meters(), Timestamp::now());
        for (table, rows) in changes {
            let new = || Meter { table: table.clone(), rows: 0, last_change: now, weights: [0.0; 2] };
            let meter = meters.entry(table.id).or_insert_with(new);
            let weights = meter.weights_at(now).map(|weight| weight + rows as f64);
            *meter = Meter { table: table.clone(), rows: meter.rows + rows, last_change: now, weights };
        }
    }

    pub fn retain(&self, is_tracked: impl Fn(TableId) -> bool) {
        self.meters().retain(|id, _| is_tracked(*id));
    }

    /// Of each table that this instance has changed.
    pub fn activity(&self) -> Vec<TableActivity> {
        let now = Timestamp::now();
        let activity = |meter: &Meter| TableActivity {
            name: meter.table.to_string(),
            rows_per_second: meter.weights_at(now)[0] / MEMORIES[0],
            last_change: meter.last_change,
        };
        self.meters().values().map(activity).collect()
    }

    fn meters(&self) -> MutexGuard<'_, HashMap<TableId, Meter>> {
        self.meters.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Meter {
    fn weights_at(&self, now: Timestamp) -> [f64; 2] {
        let age = now.since(self.last_change).as_secs_f64();
        [0, 1].map(|at| self.weights[at] * (-age / MEMORIES[at]).exp())
    }
}

impl Collector for TableMeters {
    fn desc(&self) -> Vec<&Desc> {
        self.template.desc()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        let (meters, now) = (self.meters(), Timestamp::now());
        let mut ranked: Vec<_> = meters.values().map(|meter| (meter.weights_at(now)[1], meter)).collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        let series = IntCounterVec::new(self.options.clone(), &["table"]).expect("the template has the same options");
        for (_, meter) in ranked.into_iter().take(MOST_SERIES) {
            series.with_label_values(&[meter.table.to_string()]).inc_by(meter.rows);
        }
        series.collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_busiest_tables_have_series() {
        let meters = TableMeters::new(Opts::new("rows", "Rows.")).unwrap();
        let tables: Vec<_> =
            (1..=50).map(|id| Arc::new(Table { id, name: id.to_string(), ..Table::default() })).collect();
        meters.count(tables.iter().map(|table| (table, table.id.into())));
        let counts: Vec<_> = meters.collect()[0].get_metric().iter().map(|it| it.get_counter().get_value()).collect();
        assert_eq!((counts.len(), counts.into_iter().fold(f64::MAX, f64::min)), (MOST_SERIES, 31.0));
        assert_eq!(meters.activity().len(), 50);
    }
}
