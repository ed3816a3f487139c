//! `capture`, `apply` and `run`.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use prometheus::{IntGauge, Opts, Registry};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use walrace_control::Deployment;

use crate::config::{Config, parse_listen};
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
    config: Arc<Config>,
    arguments: Arguments,
    publications: Option<&[String]>,
    subscriptions: Option<&[String]>,
) -> Result<(), Failure> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let registry = Registry::new();
    let services = Deployment::new(config.clone()).services(publications, subscriptions, &registry)?;
    let listen = arguments.listen.map_or_else(|| config.listen(), Ok)?;
    let listener = TcpListener::bind(&listen).await.map_err(|error| {
        let advice = if error.kind() == ErrorKind::AddrInUse { "give each process its own" } else { "choose another" };
        Failure::Failed(format!("cannot listen on {listen}: {error}; {advice} --listen, or port 0"))
    })?;
    tracing::info!(version = env!("CARGO_PKG_VERSION"), address = %listener.local_addr()?, "serving /metrics, /healthz and /readyz");

    let build = Opts::new("walrace_build_info", "Always 1.").const_label("version", env!("CARGO_PKG_VERSION"));
    let build = IntGauge::with_opts(build)?;
    build.set(1);
    registry.register(Box::new(build))?;
    let shutdown = CancellationToken::new();
    let serving = http::serve(listener, registry, Arc::new(services.unready()));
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
        ended = services.run(&shutdown) => Ok(ended?),
    }
}
