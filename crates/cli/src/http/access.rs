//! Who may read, and who may act.
//!
//! The token travels only in a header, which no browser adds by itself, so another site has nothing to ride on. Without a
//! token, the name in the request keeps out a site whose own name has been pointed at this machine.

use std::net::IpAddr;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use ring::digest::{SHA256, digest};

use super::Served;
use super::answer::Answer;
use super::connections::{LONGEST_CALL, Peer};

/// A proxy on this machine makes every request come over loopback.
const PROXY_HEADERS: [&str; 5] = ["forwarded", "via", "x-forwarded-for", "x-forwarded-host", "x-real-ip"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    /// To all but row values.
    Read,
    Full,
}

impl Access {
    pub(super) fn of(served: &Served, request: &Request) -> Result<Self, Answer> {
        let Some(token) = served.reloads.borrow().token.clone() else {
            let refusal =
                "without http.token in the configuration, this answers only on the machine itself, as localhost";
            return is_local(request)
                .then_some(Self::Read)
                .ok_or_else(|| Answer::failure(StatusCode::FORBIDDEN, refusal));
        };
        let given = request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        // The time that it takes to compare two digests tells nothing of the token.
        let matches =
            |given: &str| digest(&SHA256, given.as_bytes()).as_ref() == digest(&SHA256, token.as_bytes()).as_ref();
        match given {
            Some((scheme, given)) if scheme.eq_ignore_ascii_case("bearer") && matches(given.trim()) => Ok(Self::Full),
            _ => Err(Answer::failure(StatusCode::UNAUTHORIZED, "send the token as `Authorization: Bearer TOKEN`")),
        }
    }

    pub(super) fn require_full(self) -> Result<(), Answer> {
        let refusal = "to act, or to see row values, set http.token in the configuration";
        (self == Self::Full).then_some(()).ok_or_else(|| Answer::failure(StatusCode::FORBIDDEN, refusal))
    }
}

/// Gives the request its `Access`, and a time limit.
pub(super) async fn guard(State(served): State<Served>, mut request: Request, next: Next) -> Result<Response, Answer> {
    let access = Access::of(&served, &request)?;
    if request.headers().get("sec-fetch-site").is_some_and(|site| site != "same-origin" && site != "none") {
        return Err(Answer::failure(StatusCode::FORBIDDEN, "another site may not call this"));
    }
    if !request.method().is_safe() {
        access.require_full()?;
    }
    if let Some(peer) = request.extensions().get::<Peer>() {
        peer.allow_call();
        if !request.method().is_safe() {
            tracing::info!(from = %peer.address.ip(), "called over HTTP: {} {}", request.method(), request.uri().path());
        }
    }
    request.extensions_mut().insert(access);
    let late = "a server has not answered in time; if this was an order, see in the status whether it was placed";
    let answered = tokio::time::timeout(LONGEST_CALL, next.run(request)).await;
    answered.map_err(|_| Answer::failure(StatusCode::SERVICE_UNAVAILABLE, late))
}

fn is_local(request: &Request) -> bool {
    let is_loopback = |address: IpAddr| address.to_canonical().is_loopback();
    let host = request.headers().get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let names_loopback = host.is_some_and(|host| {
        host.host().eq_ignore_ascii_case("localhost")
            || host.host().trim_matches(['[', ']']).parse().is_ok_and(is_loopback)
    });
    names_loopback
        && request.extensions().get::<Peer>().is_some_and(|peer| is_loopback(peer.address.ip()))
        && PROXY_HEADERS.iter().all(|name| !request.headers().contains_key(*name))
}
