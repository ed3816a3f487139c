//! Running capture and apply.

use prometheus::Registry;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;
use walrace_apply::Subscription;
use walrace_capture::Capture;
use walrace_metrics::ServiceMetrics;

use crate::{Deployment, Error};

/// The captures and subscriptions of one process.
pub struct Services {
    captures: Vec<(Capture, ServiceMetrics)>,
    subscriptions: Vec<(Subscription, ServiceMetrics)>,
}

impl Deployment {
    /// `None` leaves a service out, and an empty list takes all that the configuration has for it.
    pub fn services(
        &self,
        publications: Option<&[String]>,
        subscriptions: Option<&[String]>,
        registry: &Registry,
    ) -> Result<Services, Error> {
        let mut services = Services { captures: Vec::new(), subscriptions: Vec::new() };
        for capture in publications.map_or(Ok(Vec::new()), |names| self.captures(names))? {
            let metrics = ServiceMetrics::of_publication(registry, capture.distribution.publication());
            services.captures.push((capture, metrics));
        }
        for subscription in subscriptions.map_or(Ok(Vec::new()), |names| self.subscriptions(names))? {
            let metrics = ServiceMetrics::of_subscription(registry, &subscription.settings.name);
            services.subscriptions.push((subscription, metrics));
        }
        self.budget.share_among(services.subscriptions.len());
        if services.captures.is_empty() && services.subscriptions.is_empty() {
            let section = if publications.is_some() { "publications" } else { "subscriptions" };
            return Err(Error::NothingToRun { section });
        }
        Ok(services)
    }
}

impl Services {
    /// A function that names the services which have not reached their servers at the time.
    pub fn unready(&self) -> impl Fn() -> Vec<String> + Send + Sync + use<> {
        let captures = self
            .captures
            .iter()
            .map(|(it, metrics)| (format!("publication {}", it.distribution.publication()), metrics.clone()));
        let subscriptions =
            self.subscriptions.iter().map(|(it, metrics)| (format!("subscription {}", it.name()), metrics.clone()));
        let all: Vec<_> = captures.chain(subscriptions).collect();
        move || all.iter().filter(|(_, metrics)| !metrics.is_ready()).map(|(name, _)| name.clone()).collect()
    }

    /// Ends once `shutdown` is cancelled and every service has finished its batch.
    pub async fn run(self, shutdown: &CancellationToken) -> Result<(), Error> {
        let mut tasks: JoinSet<Result<(), Error>> = JoinSet::new();
        for (capture, metrics) in self.captures {
            let span = tracing::error_span!("capture", publication = capture.distribution.publication());
            let shutdown = shutdown.clone();
            tasks.spawn(async move { Ok(capture.run(&metrics, &shutdown).await?) }.instrument(span));
        }
        for (subscription, metrics) in self.subscriptions {
            let (span, shutdown) =
                (tracing::error_span!("apply", subscription = subscription.settings.name), shutdown.clone());
            tasks.spawn(async move { Ok(subscription.run(&metrics, &shutdown).await?) }.instrument(span));
        }
        while let Some(joined) = tasks.join_next().await {
            joined.map_err(Error::Panicked)??;
        }
        Ok(())
    }
}
