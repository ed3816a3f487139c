//! `/metrics`, `/healthz` and `/readyz`.
//!
//! Connections take the file descriptors that replication needs, so they are few and short: each serves one request, and
//! at the limit a new one replaces the oldest that has sent no request.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use prometheus::{Registry, TEXT_FORMAT, TextEncoder};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, sleep_until, timeout};

const MOST_CONNECTIONS: usize = 32;
/// For a client to send its request and to read the answer.
const LONGEST_CONNECTION: Duration = Duration::from_secs(10);
/// Even in a flood, a client has this long to send its request.
const GRACE: Duration = Duration::from_millis(50);
const LARGEST_HEAD: usize = 64 << 10;

/// Names the parts of the process that have not reached their servers.
pub(crate) type Unready = Arc<dyn Fn() -> Vec<String> + Send + Sync>;

pub(crate) async fn serve(listener: TcpListener, registry: Registry, unready: Unready) -> std::io::Result<()> {
    let metrics = async move || match TextEncoder::new().encode_to_string(&registry.gather()) {
        Ok(text) => Ok(([(header::CONTENT_TYPE, TEXT_FORMAT)], text)),
        Err(error) => Err((StatusCode::INTERNAL_SERVER_ERROR, error.to_string())),
    };
    let ready = async move || match unready() {
        parts if parts.is_empty() => (StatusCode::OK, "ready\n".to_owned()),
        parts => (StatusCode::SERVICE_UNAVAILABLE, format!("not connected: {}\n", parts.join(", "))),
    };
    // Every fault is retried in place, so a process that answers has no need of a restart.
    let routes = Router::new()
        .route("/metrics", get(metrics))
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready));
    let mut open = VecDeque::new();
    loop {
        match listener.accept().await {
            Ok((socket, _)) => {
                make_room(&mut open).await;
                open.push_back(Connection::serve(socket, routes.clone()));
            }
            // The client has gone, or the process has no descriptor left for the moment.
            Err(_) => sleep(GRACE).await,
        }
    }
}

/// `open` has the oldest first.
async fn make_room(open: &mut VecDeque<Connection>) {
    loop {
        open.retain(|connection| !connection.task.is_finished());
        if open.len() < MOST_CONNECTIONS {
            return;
        }
        let at = open.iter().position(|connection| !connection.has_asked.load(Ordering::Relaxed)).unwrap_or(0);
        let due = open[at].since + GRACE;
        if Instant::now() < due {
            sleep_until(due).await;
        } else if let Some(Connection { task, .. }) = open.remove(at) {
            task.abort();
            _ = task.await;
        }
    }
}

struct Connection {
    since: Instant,
    has_asked: Arc<AtomicBool>,
    task: JoinHandle<()>,
}

impl Connection {
    fn serve(socket: TcpStream, routes: Router) -> Self {
        let has_asked = Arc::new(AtomicBool::new(false));
        let (asked, routes) = (has_asked.clone(), TowerToHyperService::new(routes));
        let service = service_fn(move |request| {
            asked.store(true, Ordering::Relaxed);
            routes.call(request)
        });
        let mut protocol = http1::Builder::new();
        let serving =
            protocol.keep_alive(false).max_buf_size(LARGEST_HEAD).serve_connection(TokioIo::new(socket), service);
        let task = tokio::spawn(async { _ = timeout(LONGEST_CONNECTION, serving).await });
        Self { since: Instant::now(), has_asked, task }
    }
}
