//! A running process, as those who watch it see it. However many they are, the servers are read for all of them at once, and
//! only while one of them asks.

use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use prometheus::proto::MetricFamily;
use tokio::sync::{Mutex, watch};
use tokio::time::Instant;
use tracing::Instrument;
use walrace_distribution::joined;
use walrace_event::Timestamp;

use crate::deployment::ServiceName;
use crate::hosted::Hosted;
use crate::status::{Overview, StatusReader};
use crate::tail::Recent;
use crate::{Deployment, Error};

/// A sample serves for this long, or for as long again as it took.
const FRESH: Duration = Duration::from_millis(1500);
/// A subscription is sampled in detail for this long after it was last asked for.
const INTEREST: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub struct Process {
    deployment: watch::Receiver<Arc<Deployment>>,
    hosted: Hosted,
    sampler: Arc<Mutex<Sampler>>,
    tails: Arc<std::sync::Mutex<BTreeMap<String, Arc<Mutex<Recent>>>>>,
}

pub struct Sample {
    pub overview: Overview,
    pub time: Timestamp,
}

#[derive(Default)]
struct Sampler {
    reader: Option<(Arc<Deployment>, StatusReader)>,
    /// With the time until which it serves.
    last: Option<(Arc<Sample>, Instant)>,
    /// When each subscription's detail was last asked for.
    interest: BTreeMap<String, Instant>,
}

impl Process {
    pub(crate) fn new(deployment: watch::Receiver<Arc<Deployment>>, hosted: Hosted) -> Self {
        Self { deployment, hosted, sampler: Arc::default(), tails: Arc::default() }
    }

    /// Under the configuration that runs now.
    pub fn deployment(&self) -> Arc<Deployment> {
        self.deployment.borrow().clone()
    }

    /// The services that have not reached their servers.
    pub fn unready(&self) -> Vec<ServiceName> {
        self.hosted.unready()
    }

    pub fn metrics(&self) -> Vec<MetricFamily> {
        self.hosted.gather()
    }

    pub fn has(&self, service: &ServiceName) -> bool {
        self.deployment().config.services().contains(service)
    }

    /// The status of the whole deployment, with one subscription's detail if that is asked for.
    pub async fn sample(&self, in_detail: Option<&str>) -> Result<Arc<Sample>, Error> {
        let (mut sampler, in_detail) = (self.sampler.clone().lock_owned().await, in_detail.map(str::to_owned));
        let (deployment, hosted) = (self.deployment(), self.hosted.clone());
        // A reading that has begun serves the next to ask, even if this one goes away.
        joined(tokio::spawn(async move { sampler.sample(deployment, hosted, in_detail).await }).await).await
    }

    /// Call after an order, so that the next sample shows it.
    pub async fn forget_sample(&self) {
        self.sampler.lock().await.last = None;
    }

    /// Calls `show` with the newest records of a publication's log.
    pub async fn recent<T>(&self, publication: &str, show: impl FnOnce(&Recent) -> T) -> Result<T, Error> {
        let log = self.deployment().named_distribution(publication)?;
        let tail = self
            .tails
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(publication.to_owned())
            .or_default()
            .clone();
        let mut recent = tail.lock().await;
        recent.refresh(&log, FRESH).await.map(|()| show(&recent))
    }

    /// Begins a verification of every mirror, unless one is under way here. The status shows its outcome.
    pub async fn begin_verifying(&self, subscription: &str) -> Result<(), Error> {
        let (deployment, name) = (self.deployment(), subscription.to_owned());
        let status = deployment.subscription(&name)?.inspect().await?;
        if status.paused.is_some() || !status.running || status.stop.is_some() {
            return Err(Error::NotApplying { subscription: name });
        }
        if let Some(verifying) = self.hosted.begin_verifying(&name) {
            let span = tracing::error_span!("verify", subscription);
            let work = async move {
                let _verifying = verifying;
                deployment.verify_unattended(&name).await.unwrap_or_else(|error| tracing::warn!("{error}"));
            };
            tokio::spawn(work.instrument(span));
        }
        Ok(())
    }
}

impl Sampler {
    async fn sample(
        &mut self,
        deployment: Arc<Deployment>,
        hosted: Hosted,
        in_detail: Option<String>,
    ) -> Result<Arc<Sample>, Error> {
        self.interest.retain(|_, asked| asked.elapsed() < INTEREST);
        self.interest.extend(in_detail.clone().map(|name| (name, Instant::now())));
        let reader = match &mut self.reader {
            Some((known, reader)) if Arc::ptr_eq(known, &deployment) => reader,
            other => {
                let (mut reader, _) = (deployment.status_reader(&[])?, self.last.take());
                reader.hosted = hosted;
                &mut other.insert((deployment, reader)).1
            }
        };
        let has_detail = in_detail.is_none_or(|name| reader.in_detail.contains(&name));
        if let Some((sample, _)) = self.last.as_ref().filter(|(_, until)| has_detail && Instant::now() < *until) {
            return Ok(sample.clone());
        }
        reader.in_detail = self.interest.keys().cloned().collect();
        let (began, time) = (Instant::now(), Timestamp::now());
        let sample = Arc::new(Sample { overview: reader.read(true).await, time });
        self.last = Some((sample.clone(), Instant::now() + began.elapsed().max(FRESH)));
        Ok(sample)
    }
}
