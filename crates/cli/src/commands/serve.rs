//! `capture`, `apply` and `run`.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::timeout;
use walrace_control::{SHUTDOWN_GRACE, Selection, Services};

use crate::config::{DEFAULT_PATH, parse_listen};
use crate::failure::Failure;
use crate::http;
use crate::reload::{Occasion, Reloader};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Where to serve the monitor, the API, metrics and probes [default: http.listen in the configuration]
    #[arg(long, env = "WALRACE_LISTEN", value_name = "HOST:PORT", value_parser = parse_listen)]
    listen: Option<String>,
    /// A file with the token of the monitor and the API [default: http.token in the configuration]
    #[arg(long, env = "WALRACE_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<PathBuf>,
}

/// `None` leaves a service out, and an empty list runs all that the configuration has for it.
pub(super) async fn run(
    path: Option<&Path>,
    Arguments { listen, token_file }: Arguments,
    publications: Option<Vec<String>>,
    subscriptions: Option<Vec<String>>,
) -> Result<(), Failure> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut hangup = signal(SignalKind::hangup())?;
    let (mut reloader, config) = Reloader::start(path.unwrap_or(Path::new(DEFAULT_PATH)), listen, token_file)?;
    let (mut services, prepared) = Services::new(config, Selection { publications, subscriptions })?;
    let listen = reloader.listen();
    let listener = TcpListener::bind(listen).await.map_err(|error| {
        let advice = if error.kind() == ErrorKind::AddrInUse { "give each process its own" } else { "choose another" };
        Failure::Failed(format!("cannot listen on {listen}: {error}; {advice} --listen, or port 0"))
    })?;
    let address = listener.local_addr()?;
    tracing::info!(version = env!("CARGO_PKG_VERSION"), %address, "serving the monitor, /metrics, /healthz and /readyz");

    services.adopt(prepared);
    let (serving, measuring) = (http::serve(listener, services.process(), reloader.outcome()), services.measuring());
    let mut next_signal = async || tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} };
    let running = async {
        loop {
            tokio::select! {
                () = next_signal() => break,
                error = services.failure() => return Err(error),
                _ = hangup.recv() => reloader.reload(&mut services, Occasion::Signal),
                () = reloader.changed() => reloader.reload(&mut services, Occasion::ChangedFile),
            }
        }
        tracing::info!("finishing the current batches");
        tokio::select! {
            ended = services.shut_down() => return ended,
            // A call into Kafka's client cannot be given up from inside.
            _ = timeout(SHUTDOWN_GRACE, next_signal()) => tracing::warn!("not waiting any longer; what was unfinished is done again at the next start"),
        }
        Ok(())
    };
    tokio::select! {
        never = serving => match never {},
        never = measuring => match never {},
        ended = running => Ok(ended?),
    }
}
