//! `/metrics`, `/healthz` and `/readyz`.

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use prometheus::core::Collector;
use prometheus::{IntGauge, Opts, TEXT_FORMAT, TextEncoder};

use super::Served;

pub(super) fn routes() -> Router<Served> {
    // Every fault is retried in place, so a process that answers has no need of a restart.
    Router::new().route("/metrics", get(metrics)).route("/healthz", get(async || "ok\n")).route("/readyz", get(ready))
}

async fn metrics(State(served): State<Served>) -> impl IntoResponse {
    match encode(&served) {
        Ok(text) => Ok(([(header::CONTENT_TYPE, TEXT_FORMAT)], text)),
        Err(error) => Err((StatusCode::INTERNAL_SERVER_ERROR, error.to_string())),
    }
}

fn encode(Served { process, reloads }: &Served) -> prometheus::Result<String> {
    let build = Opts::new("walrace_build_info", "Always 1.").const_label("version", env!("CARGO_PKG_VERSION"));
    let failed = Opts::new("walrace_reload_failed", "1 while the configuration that runs is not the file's.");
    let mut families = process.metrics();
    for (options, is_set) in [(build, true), (failed, reloads.borrow().mistake.is_some())] {
        let gauge = IntGauge::with_opts(options)?;
        gauge.set(is_set.into());
        families.extend(gauge.collect());
    }
    TextEncoder::new().encode_to_string(&families)
}

async fn ready(State(served): State<Served>) -> (StatusCode, String) {
    match served.process.unready().iter().map(ToString::to_string).collect::<Vec<_>>() {
        parts if parts.is_empty() => (StatusCode::OK, "ready\n".to_owned()),
        parts => (StatusCode::SERVICE_UNAVAILABLE, format!("not connected: {}\n", parts.join(", "))),
    }
}
