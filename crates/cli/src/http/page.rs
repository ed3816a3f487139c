//! The monitor's files, which are part of the binary. They hold nothing of the deployment.

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;

use super::Served;
use super::access::Access;

macro_rules! files {
    ($($name:literal),* $(,)?) => { [$(($name, include_str!(concat!("../../monitor/", $name)))),*] };
}

const PAGE: &str = include_str!("../../monitor/index.html");
const FILES: &[(&str, &str)] = &files![
    "actions.js",
    "api.js",
    "chart.js",
    "data.css",
    "diagram.css",
    "dom.js",
    "format.js",
    "health.js",
    "icon.svg",
    "log.js",
    "login.js",
    "main.js",
    "monitor.css",
    "overview.js",
    "problem.js",
    "skipped.js",
    "subscription.js",
    "tables.js",
];

pub(super) fn routes() -> Router<Served> {
    FILES.iter().fold(Router::new().route("/", get(page)), |routes, &(name, text)| {
        let kind = match name.rsplit('.').next() {
            Some("js") => "text/javascript; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            _ => "image/svg+xml",
        };
        routes.route(&format!("/monitor/{name}"), get(async move || ([(header::CONTENT_TYPE, kind)], text)))
    })
}

/// A browser sends no token with the page's own request. It gets the page with the refusal, and the page asks for one.
async fn page(State(served): State<Served>, request: Request) -> Response {
    match Access::of(&served, &request) {
        Ok(_) => Html(PAGE).into_response(),
        Err(refusal) if refusal.0 == StatusCode::UNAUTHORIZED => {
            (refusal.0, [(header::WWW_AUTHENTICATE, "Bearer")], Html(PAGE)).into_response()
        }
        Err(refusal) => refusal.into_response(),
    }
}
