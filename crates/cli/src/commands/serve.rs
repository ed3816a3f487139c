//! `capture`, `apply` and `run`.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use prometheus::{IntGauge, Opts, Registry};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;
use walrace_metrics::ServiceMetrics;

use crate::config::parse_listen;
use crate::deployment::Deployment;
use crate::failure::Failure;
use crate::http;

/// How long the current batches may take after a signal. Giving up on one loses nothing, since it is done again.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(20);

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Where to serve /metrics, /healthz and /readyz [default: http.listen in the configuration]
    #[arg(long, env = "WALRACE_LISTEN", value_name = "HOST:PORT", value_parser = parse_listen)]
    listen: Option<String>,
}

/// `None` leaves a service out, and an empty list runs all that the configuration has for it.
pub(super) async fn run(
    mut deployment: Deployment,
    arguments: Arguments,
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
    let listen = arguments.listen.map_or_else(|| deployment.config.listen(), Ok)?;
    let listener = TcpListener::bind(&listen).await.map_err(|error| {
        let advice = if error.kind() == ErrorKind::AddrInUse { "give each process its own" } else { "choose another" };
        Failure::Failed(format!("cannot listen on {listen}: {error}; {advice} --listen, or port 0"))
    })?;
    tracing::info!(version = env!("CARGO_PKG_VERSION"), address = %listener.local_addr()?, "serving /metrics, /healthz and /readyz");

    let registry = Registry::new();
    let build = Opts::new("walrace_build_info", "Always 1.").const_label("version", env!("CARGO_PKG_VERSION"));
    let build = IntGauge::with_opts(build)?;
    build.set(1);
    registry.register(Box::new(build))?;
    let shutdown = CancellationToken::new();
    let mut services: JoinSet<Result<(), Failure>> = JoinSet::new();
    let mut hops = Vec::new();
    for capture in captures {
        let name = capture.distribution.publication();
        let (hop, shutdown) = (ServiceMetrics::of_publication(&registry, name), shutdown.clone());
        hops.push((format!("publication {name}"), hop.clone()));
        let span = tracing::error_span!("capture", publication = name);
        services.spawn(async move { Ok(capture.run(&hop, &shutdown).await?) }.instrument(span));
    }
    for subscription in subscriptions {
        let (hop, shutdown) = (ServiceMetrics::of_subscription(&registry, &subscription.name), shutdown.clone());
        hops.push((format!("subscription {}", subscription.name), hop.clone()));
        let span = tracing::error_span!("apply", subscription = subscription.name);
        services.spawn(async move { Ok(subscription.run(&hop, &shutdown).await?) }.instrument(span));
    }
    let unready =
        Arc::new(move || hops.iter().filter(|(_, hop)| !hop.is_ready()).map(|(name, _)| name.clone()).collect());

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
