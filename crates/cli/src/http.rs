//! `/metrics`, `/healthz` and `/readyz`.

use std::sync::Arc;

use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use prometheus::{Registry, TEXT_FORMAT, TextEncoder};
use tokio::net::TcpListener;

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
    axum::serve(listener, routes).await
}
