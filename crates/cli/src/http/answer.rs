//! The API's answers, and how a call that failed becomes one.

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use walrace_control::{Error, problem_as_json};

pub(super) struct Answer(pub(super) StatusCode, pub(super) Value);

pub(super) type Answered = Result<Answer, Answer>;

impl Answer {
    pub(super) fn failure(status: StatusCode, error: impl ToString) -> Self {
        Self(status, json!({"error": error.to_string(), "problem": null}))
    }
}

impl From<Error> for Answer {
    fn from(error: Error) -> Self {
        let (status, problem) = match &error {
            Error::Problem(problem) if problem.is_transient() => (StatusCode::SERVICE_UNAVAILABLE, Some(problem)),
            Error::Problem(problem) => (StatusCode::CONFLICT, Some(problem)),
            // The request is sound, and this process lacks a secret.
            Error::Configuration(_) => (StatusCode::CONFLICT, None),
            error => (if error.is_usage() { StatusCode::BAD_REQUEST } else { StatusCode::CONFLICT }, None),
        };
        Self(status, json!({"error": error.to_string(), "problem": problem.map(problem_as_json)}))
    }
}

impl IntoResponse for Answer {
    fn into_response(self) -> Response {
        let mut response =
            (self.0, [(header::CONTENT_TYPE, "application/json")], format!("{}\n", self.1)).into_response();
        if self.0 == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}
