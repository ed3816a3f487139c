//! The HTTP port of a service: metrics and probes for anyone, and the monitor and its API for those with access.

mod access;
mod answer;
mod api;
mod connections;
mod page;
mod probes;

use std::convert::Infallible;

use axum::Router;
use axum::http::{HeaderName, HeaderValue, header};
use axum::middleware::{from_fn_with_state, map_response};
use axum::response::Response;
use tokio::net::TcpListener;
use tokio::sync::watch;
use walrace_control::Process;

use crate::reload::Outcome;

/// The page runs only its own scripts, talks only to its own origin, and cannot be framed.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";
const HEADERS: [(HeaderName, &str); 6] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::X_FRAME_OPTIONS, "DENY"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::CACHE_CONTROL, "no-store"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
];

#[derive(Clone)]
struct Served {
    process: Process,
    reloads: watch::Receiver<Outcome>,
}

pub(crate) async fn serve(listener: TcpListener, process: Process, reloads: watch::Receiver<Outcome>) -> Infallible {
    let served = Served { process, reloads };
    let routes = Router::new()
        .nest("/api", api::routes().layer(from_fn_with_state(served.clone(), access::guard)))
        .merge(page::routes())
        .merge(probes::routes())
        .layer(map_response(with_headers));
    connections::serve(listener, routes.with_state(served)).await
}

async fn with_headers(mut response: Response) -> Response {
    response.headers_mut().extend(HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
