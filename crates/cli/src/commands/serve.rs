//! `capture`, `apply` and `run`.

use std::sync::Arc;
use std::time::Duration;

use prometheus::Registry;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::deployment::Deployment;
use crate::failure::Failure;
use crate::http;

/// How long the current batches may take after a signal. Giving up on one loses nothing, since it is done again.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(20);

/// `None` leaves a service out, and an empty list runs all that the configuration has for it.
pub(super) async fn run(
    mut deployment: Deployment,
    publications: Option<&[String]>,
    subscriptions: Option<&[String]>,
) -> Result<(), Failure> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let captures = publications.map(|names| deployment.captures(names)).transpose()?.unwrap_or_default();
    let subscriptions = subscriptions.map(|names| deployment.subscriptions(names)).transpose()?.unwrap_or_default();
    if captures.is_empty() && subscriptions.is_empty() {
        let section = if publications.is_some() { "publications" } else { "subscriptions" };
        return Err(Failure::Usage(format!(
            "there is nothing to do: the configuration has no [{section}.NAME] section"
        )));
    }
    let listen = deployment.config.listen()?;
    let listener = TcpListener::bind(&listen.value).await.map_err(|error| {
        Failure::Failed(format!(
            "cannot listen on {}: {error}; give each process its own [http] listen, or port 0",
            listen.value
        ))
    })?;
    tracing::info!(version = env!("CARGO_PKG_VERSION"), address = %listener.local_addr()?, "serving /metrics, /healthz and /readyz");

    let registry = Registry::new();
    let capture_metrics = Arc::new(walrace_capture::Metrics::register(&registry)?);
    let apply_metrics = Arc::new(walrace_apply::Metrics::register(&registry)?);
    let shutdown = CancellationToken::new();
    let mut services: JoinSet<Result<(), Failure>> = JoinSet::new();
    let publications: Vec<_> = captures.iter().map(|capture| capture.distribution.publication().to_owned()).collect();
    let names: Vec<_> = subscriptions.iter().map(|subscription| subscription.name.clone()).collect();
    for capture in captures {
        let (metrics, shutdown) = (capture_metrics.clone(), shutdown.clone());
        let span = tracing::error_span!("capture", publication = capture.distribution.publication());
        services.spawn(async move { Ok(capture.run(&metrics, &shutdown).await?) }.instrument(span));
    }
    for subscription in subscriptions {
        let (metrics, shutdown) = (apply_metrics.clone(), shutdown.clone());
        let span = tracing::error_span!("apply", subscription = subscription.name);
        services.spawn(async move { Ok(subscription.run(&metrics, &shutdown).await?) }.instrument(span));
    }
    let unready = Arc::new(move || {
        let captures = publications
            .iter()
            .filter(|name| !capture_metrics.is_ready(name))
            .map(|name| format!("publication {name}"));
        let applies =
            names.iter().filter(|name| !apply_metrics.is_ready(name)).map(|name| format!("subscription {name}"));
        captures.chain(applies).collect()
    });

    let serving = http::serve(listener, registry, unready);
    let signalled = async {
        let mut next_signal = async || tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} };
        next_signal().await;
        tracing::info!("finishing the current batches");
        shutdown.cancel();
        _ = tokio::time::timeout(SHUTDOWN_GRACE, next_signal()).await;
        tracing::warn!("not waiting any longer; what was unfinished is done again at the next start");
    };
    tokio::select! {
        served = serving => Ok(served?),
        () = signalled => Ok(()),
        joined = join(&mut services) => joined,
    }
}

async fn join(services: &mut JoinSet<Result<(), Failure>>) -> Result<(), Failure> {
    while let Some(joined) = services.join_next().await {
        joined.map_err(|error| {
            Failure::Failed(format!("a service ended on a broken invariant, which is a bug: {error}"))
        })??;
    }
    Ok(())
}
