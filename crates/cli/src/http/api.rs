//! The API. `schemas/openapi.json` documents it.

mod actions;
mod views;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::StatusCode;
use axum::routing::{get, post};
use walrace_control::ServiceName;

use super::Served;
use super::answer::Answer;

/// A plan of 5,000 tables comes back to be confirmed.
const LARGEST_BODY: usize = 2 << 20;

pub(super) fn routes() -> Router<Served> {
    Router::new()
        .route("/status", get(views::status))
        .route("/overview", get(views::overview))
        .route("/publications/{name}/log", get(views::log))
        .route("/subscriptions/{name}", get(views::subscription))
        .route("/subscriptions/{name}/skipped", get(views::skipped))
        .route("/subscriptions/{name}/skipped/retry", post(actions::retry_skipped))
        .route("/subscriptions/{name}/pause", post(actions::pause))
        .route("/subscriptions/{name}/resume", post(actions::resume))
        .route("/subscriptions/{name}/resync", post(actions::resync))
        .route("/subscriptions/{name}/verify", post(actions::verify))
        .fallback(async || Answer::failure(StatusCode::NOT_FOUND, "there is no such route"))
        .layer(DefaultBodyLimit::max(LARGEST_BODY))
}

fn require_subscription(served: &Served, name: &str) -> Result<(), Answer> {
    let missing = || Answer::failure(StatusCode::NOT_FOUND, format!("no subscription is named {name:?}"));
    served.process.has(&ServiceName::Subscription(name.to_owned())).then_some(()).ok_or_else(missing)
}
