//! Connections take the file descriptors that replication needs, so they are few and short: each serves one request, and
//! at the limit a new one replaces the oldest that has sent no request.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, sleep_until, timeout};

const MOST_CONNECTIONS: usize = 32;
/// For a client to send its request and to read the answer.
const LONGEST_CONNECTION: Duration = Duration::from_secs(10);
/// A call of the API may wait for servers.
pub(super) const LONGEST_CALL: Duration = Duration::from_secs(50);
/// Even in a flood, a client has this long to send its request.
const GRACE: Duration = Duration::from_millis(50);
const LARGEST_HEAD: usize = 64 << 10;

/// Comes with each request.
#[derive(Clone)]
pub(super) struct Peer {
    pub(super) address: SocketAddr,
    is_calling: Arc<AtomicBool>,
}

impl Peer {
    /// Keeps the connection open for `LONGEST_CALL` more.
    pub(super) fn allow_call(&self) {
        self.is_calling.store(true, Ordering::Relaxed);
    }
}

pub(super) async fn serve(listener: TcpListener, routes: Router) -> Infallible {
    let mut open = VecDeque::new();
    loop {
        match listener.accept().await {
            Ok((socket, address)) => {
                make_room(&mut open).await;
                open.push_back(Connection::serve(socket, address, routes.clone()));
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
    fn serve(socket: TcpStream, address: SocketAddr, routes: Router) -> Self {
        let has_asked = Arc::new(AtomicBool::new(false));
        let (asked, routes) = (has_asked.clone(), TowerToHyperService::new(routes));
        let peer = Peer { address, is_calling: Arc::default() };
        let is_calling = peer.is_calling.clone();
        let service = service_fn(move |mut request: hyper::Request<_>| {
            request.extensions_mut().insert(peer.clone());
            asked.store(true, Ordering::Relaxed);
            routes.call(request)
        });
        let mut protocol = http1::Builder::new();
        let serving =
            protocol.keep_alive(false).max_buf_size(LARGEST_HEAD).serve_connection(TokioIo::new(socket), service);
        let task = tokio::spawn(async move {
            let mut serving = std::pin::pin!(serving);
            if timeout(LONGEST_CONNECTION, &mut serving).await.is_err() && is_calling.load(Ordering::Relaxed) {
                _ = timeout(LONGEST_CALL, serving).await;
            }
        });
        Self { since: Instant::now(), has_asked, task }
    }
}
