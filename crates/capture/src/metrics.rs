use prometheus::{Gauge, GaugeVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry};
use walrace_event::Op;

/// Capture's metrics, for all the publications of a process.
pub struct Metrics {
    rows: IntCounterVec,
    transactions: IntCounterVec,
    snapshot_rows: IntCounterVec,
    errors: IntCounterVec,
    connected: IntGaugeVec,
    active: IntGaugeVec,
    stopped: IntGaugeVec,
    lag: GaugeVec,
}

/// One publication's series, with their labels resolved.
#[derive(Clone)]
pub(crate) struct Meters {
    pub(crate) rows: [IntCounter; 3],
    pub(crate) transactions: IntCounter,
    pub(crate) snapshot_rows: IntCounter,
    pub(crate) errors: IntCounter,
    pub(crate) connected: IntGauge,
    pub(crate) active: IntGauge,
    pub(crate) stopped: IntGauge,
    pub(crate) lag: Gauge,
}

impl Metrics {
    pub fn register(registry: &Registry) -> prometheus::Result<Self> {
        macro_rules! metric {
            ($kind:ty, $name:literal, $help:literal $(, $label:literal)?) => {{
                let metric = <$kind>::new(Opts::new(concat!("walrace_capture_", $name), $help), &["publication" $(, $label)?])?;
                registry.register(Box::new(metric.clone()))?;
                metric
            }};
        }
        Ok(Self {
            rows: metric!(IntCounterVec, "rows_total", "Row changes committed to the log.", "op"),
            transactions: metric!(IntCounterVec, "transactions_total", "Source transactions committed to the log."),
            snapshot_rows: metric!(IntCounterVec, "snapshot_rows_total", "Rows copied into the snapshots topic."),
            errors: metric!(IntCounterVec, "errors_total", "Sessions and snapshots that ended in an error."),
            connected: metric!(
                IntGaugeVec,
                "connected",
                "1 while active, standing by or stopped; 0 while starting or retrying."
            ),
            active: metric!(IntGaugeVec, "active", "1 while this instance holds the slot and writes the log."),
            stopped: metric!(IntGaugeVec, "stopped", "1 while capture is stopped on an error that needs an operator."),
            lag: metric!(
                GaugeVec,
                "lag_seconds",
                "Time from the publisher's commit to Kafka's, for the newest record."
            ),
        })
    }

    /// Whether it has reached its servers. A standby has, and so has one that is stopped and waits for an operator.
    pub fn is_ready(&self, publication: &str) -> bool {
        self.connected.with_label_values(&[publication]).get() == 1
    }

    pub(crate) fn of(&self, publication: &str) -> Meters {
        Meters {
            rows: Op::ALL.map(|op| self.rows.with_label_values(&[publication, op.name()])),
            transactions: self.transactions.with_label_values(&[publication]),
            snapshot_rows: self.snapshot_rows.with_label_values(&[publication]),
            errors: self.errors.with_label_values(&[publication]),
            connected: self.connected.with_label_values(&[publication]),
            active: self.active.with_label_values(&[publication]),
            stopped: self.stopped.with_label_values(&[publication]),
            lag: self.lag.with_label_values(&[publication]),
        }
    }
}
