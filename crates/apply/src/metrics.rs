use prometheus::{Gauge, GaugeVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry};
use walrace_event::Op;

use crate::ledger::TableState;

/// Apply's metrics, for all the subscriptions of a process.
pub struct Metrics {
    rows: IntCounterVec,
    transactions: IntCounterVec,
    snapshot_rows: IntCounterVec,
    bounded_updates: IntCounterVec,
    conflicts: IntCounterVec,
    errors: IntCounterVec,
    connected: IntGaugeVec,
    active: IntGaugeVec,
    stopped: IntGaugeVec,
    tables: IntGaugeVec,
    lag: GaugeVec,
}

/// One subscription's series, with their labels resolved.
pub(crate) struct Meters {
    pub(crate) rows: [IntCounter; 3],
    pub(crate) transactions: IntCounter,
    pub(crate) snapshot_rows: IntCounter,
    pub(crate) bounded_updates: IntCounter,
    pub(crate) conflicts: IntCounter,
    pub(crate) errors: IntCounter,
    pub(crate) connected: IntGauge,
    pub(crate) active: IntGauge,
    pub(crate) stopped: IntGauge,
    pub(crate) tables: [IntGauge; TableState::ALL.len()],
    pub(crate) lag: Gauge,
}

impl Metrics {
    pub fn register(registry: &Registry) -> prometheus::Result<Self> {
        macro_rules! metric {
            ($kind:ty, $name:literal, $help:literal $(, $label:literal)?) => {{
                let metric = <$kind>::new(Opts::new(concat!("walrace_apply_", $name), $help), &["subscription" $(, $label)?])?;
                registry.register(Box::new(metric.clone()))?;
                metric
            }};
        }
        Ok(Self {
            rows: metric!(
                IntCounterVec,
                "rows_total",
                "Row changes committed on the subscriber, before folding.",
                "op"
            ),
            transactions: metric!(
                IntCounterVec,
                "transactions_total",
                "Source transactions committed on the subscriber."
            ),
            snapshot_rows: metric!(IntCounterVec, "snapshot_rows_total", "Rows loaded from snapshots."),
            bounded_updates: metric!(
                IntCounterVec,
                "bounded_updates_total",
                "Updates applied as a delete and an insert."
            ),
            conflicts: metric!(
                IntCounterVec,
                "conflicts_total",
                "Changes that were overwritten, skipped or stopped on."
            ),
            errors: metric!(IntCounterVec, "errors_total", "Sessions that ended in an error."),
            connected: metric!(
                IntGaugeVec,
                "connected",
                "1 while active, standing by or stopped; 0 while starting or retrying."
            ),
            active: metric!(IntGaugeVec, "active", "1 while this instance holds the lease."),
            stopped: metric!(IntGaugeVec, "stopped", "1 while the subscription is stopped and needs an operator."),
            tables: metric!(IntGaugeVec, "tables", "Tables in each state.", "state"),
            lag: metric!(
                GaugeVec,
                "lag_seconds",
                "Time from the publisher's commit to the subscriber's, for the newest record."
            ),
        })
    }

    /// Whether it has reached its servers. A standby has, and so has one that is stopped and waits for an operator.
    pub fn is_ready(&self, subscription: &str) -> bool {
        self.connected.with_label_values(&[subscription]).get() == 1
    }

    pub(crate) fn of(&self, subscription: &str) -> Meters {
        Meters {
            rows: Op::ALL.map(|op| self.rows.with_label_values(&[subscription, op.name()])),
            transactions: self.transactions.with_label_values(&[subscription]),
            snapshot_rows: self.snapshot_rows.with_label_values(&[subscription]),
            bounded_updates: self.bounded_updates.with_label_values(&[subscription]),
            conflicts: self.conflicts.with_label_values(&[subscription]),
            errors: self.errors.with_label_values(&[subscription]),
            connected: self.connected.with_label_values(&[subscription]),
            active: self.active.with_label_values(&[subscription]),
            stopped: self.stopped.with_label_values(&[subscription]),
            tables: TableState::ALL.map(|state| self.tables.with_label_values(&[subscription, state.name()])),
            lag: self.lag.with_label_values(&[subscription]),
        }
    }
}
