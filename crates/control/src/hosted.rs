//! The services that this process runs, and what only it knows of them: their rates, and their last hour.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use prometheus::Registry;
use prometheus::proto::MetricFamily;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use walrace_event::Timestamp;
use walrace_metrics::ServiceMetrics;

use crate::deployment::ServiceName;

pub(crate) const MEASURE_EVERY: Duration = Duration::from_secs(5);
const MOST_POINTS: usize = 720;
/// A rate is measured since the oldest of this many counts.
const MOST_COUNTS: usize = 3;
/// In seconds. Heartbeats keep the newest record younger than this, unless the subscriber is stalled or behind.
const LONGEST_SILENCE: f64 = 15.0;

#[derive(Clone, Default)]
pub(crate) struct Hosted(Arc<Mutex<Shared>>);

#[derive(Default)]
struct Shared {
    services: BTreeMap<ServiceName, Service>,
    verifying: BTreeSet<String>,
}

struct Service {
    /// Its publisher's or subscriber's address.
    server: String,
    registry: Registry,
    metrics: ServiceMetrics,
    counts: VecDeque<Count>,
    history: VecDeque<Point>,
}

#[derive(Clone, Copy)]
struct Count {
    at: Instant,
    changes: u64,
    copied: u64,
    next_record: i64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Activity {
    pub(crate) server: String,
    pub(crate) changes_per_second: f64,
    pub(crate) copied_per_second: f64,
    /// How fast apply moves through the log.
    pub(crate) records_per_second: f64,
    pub(crate) is_verifying: bool,
    pub(crate) detail: Option<Detail>,
}

/// What a service has done since it became the active one.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Detail {
    pub history: Vec<Point>,
    /// By name, the rows a second and the Unix time of the last change.
    pub tables: BTreeMap<String, (f64, i64)>,
}

/// A Unix time, the lag in seconds, and the rows a second.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Point(pub i64, pub Option<f64>, pub f64);

/// Marks a subscription as being verified, until it is dropped.
pub(crate) struct Verifying(Hosted, String);

impl Hosted {
    /// Takes the place of any service of that name, and keeps its history.
    pub(crate) fn add(&self, name: &ServiceName, server: String) -> ServiceMetrics {
        let registry = Registry::new();
        let metrics = match name {
            ServiceName::Publication(name) => ServiceMetrics::of_publication(&registry, name),
            ServiceName::Subscription(name) => ServiceMetrics::of_subscription(&registry, name),
        };
        let services = &mut self.shared().services;
        let history = services.remove(name).map(|earlier| earlier.history).unwrap_or_default();
        let counts = [Count::of(&metrics)].into();
        services.insert(name.clone(), Service { server, registry, metrics: metrics.clone(), counts, history });
        metrics
    }

    pub(crate) fn remove(&self, name: &ServiceName) {
        self.shared().services.remove(name);
    }

    /// Call every `MEASURE_EVERY`.
    pub(crate) fn measure(&self) {
        for service in self.shared().services.values_mut() {
            let (now, metrics) = (Count::of(&service.metrics), &service.metrics);
            if let Some(last) = service.counts.back().filter(|_| !metrics.is_standing_by()) {
                let delay = metrics.take_longest_delay();
                let lag = if metrics.age() > LONGEST_SILENCE { metrics.age().max(delay) } else { delay };
                let [changes, copied, _] = now.rates_since(last);
                let lag = lag.is_finite().then(|| rounded(lag));
                service.history.push_back(Point(unix_time(Timestamp::now()), lag, rounded(changes + copied)));
            }
            service.counts.push_back(now);
            service.counts.drain(..service.counts.len().saturating_sub(MOST_COUNTS));
            service.history.drain(..service.history.len().saturating_sub(MOST_POINTS));
        }
    }

    /// `None` unless the service runs here, and is no standby.
    pub(crate) fn activity(&self, name: &ServiceName, in_detail: bool) -> Option<Activity> {
        let shared = self.shared();
        let service = shared.services.get(name).filter(|service| !service.metrics.is_standing_by())?;
        let [changes_per_second, copied_per_second, records_per_second] =
            Count::of(&service.metrics).rates_since(service.counts.front()?);
        let detail = || {
            let tables = service.metrics.tables.activity().into_iter();
            let tables = tables.map(|it| (it.name, (rounded(it.rows_per_second), unix_time(it.last_change))));
            Detail { history: service.history.iter().copied().collect(), tables: tables.collect() }
        };
        Some(Activity {
            server: service.server.clone(),
            changes_per_second,
            copied_per_second,
            records_per_second,
            is_verifying: matches!(name, ServiceName::Subscription(name) if shared.verifying.contains(name)),
            detail: in_detail.then(detail),
        })
    }

    /// `None` if this process is verifying it already.
    pub(crate) fn begin_verifying(&self, subscription: &str) -> Option<Verifying> {
        let is_new = self.shared().verifying.insert(subscription.to_owned());
        is_new.then(|| Verifying(self.clone(), subscription.to_owned()))
    }

    pub(crate) fn is_verifying(&self, subscription: &str) -> bool {
        self.shared().verifying.contains(subscription)
    }

    pub(crate) fn unready(&self) -> Vec<ServiceName> {
        self.shared().services.iter().filter(|(_, it)| !it.metrics.is_ready()).map(|(name, _)| name.clone()).collect()
    }

    pub(crate) fn gather(&self) -> Vec<MetricFamily> {
        let registries: Vec<_> = self.shared().services.values().map(|service| service.registry.clone()).collect();
        let mut families = BTreeMap::<String, MetricFamily>::new();
        for mut family in registries.iter().flat_map(Registry::gather) {
            match families.get_mut(family.name()) {
                Some(known) => known.mut_metric().extend(family.take_metric()),
                None => _ = families.insert(family.name().to_owned(), family),
            }
        }
        families.into_values().collect()
    }

    fn shared(&self) -> MutexGuard<'_, Shared> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Count {
    fn of(metrics: &ServiceMetrics) -> Self {
        let (changes, copied) = (metrics.row_changes(), metrics.snapshot_rows.get());
        Self { at: Instant::now(), changes, copied, next_record: metrics.next_record.load(Relaxed) }
    }

    fn rates_since(&self, earlier: &Self) -> [f64; 3] {
        let records = if earlier.next_record > 0 { (self.next_record - earlier.next_record).max(0) } else { 0 };
        let seconds = (self.at - earlier.at).as_secs_f64().max(1.0);
        [self.changes - earlier.changes, self.copied - earlier.copied, records as u64].map(|it| it as f64 / seconds)
    }
}

impl Drop for Verifying {
    fn drop(&mut self) {
        self.0.shared().verifying.remove(&self.1);
    }
}

fn unix_time(Timestamp(microseconds): Timestamp) -> i64 {
    microseconds / 1_000_000
}

fn rounded(figure: f64) -> f64 {
    (figure * 1000.0).round() / 1000.0
}
