//! The commands. Each makes the call that the command line makes.

use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use walrace_control::Skipping;
use walrace_event::{Lsn, Sequence};

use super::require_subscription;
use crate::http::Served;
use crate::http::answer::{Answer, Answered};

/// How long a call waits for apply before it answers that the order has been placed.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Nothing {}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Resume {
    skip: Option<Lsn>,
    record: Option<Sequence>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Resync {
    tables: Vec<String>,
    #[serde(rename = "where")]
    only_where: Option<String>,
    dry_run: bool,
    /// The plan that a person has confirmed.
    plan: Option<Vec<String>>,
}

pub(super) async fn pause(State(served): State<Served>, Path(name): Path<String>, body: Bytes) -> Answered {
    let Nothing {} = read(&served, &name, &body)?;
    let is_paused = served.process.deployment().pause(&name, PATIENCE).await?;
    done(&served, if is_paused { StatusCode::OK } else { StatusCode::ACCEPTED }, json!({"done": is_paused})).await
}

pub(super) async fn resume(State(served): State<Served>, Path(name): Path<String>, body: Bytes) -> Answered {
    let Resume { skip, record } = read(&served, &name, &body)?;
    if record.is_some() && skip.is_none() {
        return Err(Answer::failure(StatusCode::BAD_REQUEST, "`record` needs `skip`, with the transaction's LSN"));
    }
    let order = served.process.deployment().resume(&name, skip.map(|lsn| Skipping { lsn, record })).await?;
    done(&served, StatusCode::ACCEPTED, json!({"apply_is_running": order.is_apply_running})).await
}

pub(super) async fn resync(State(served): State<Served>, Path(name): Path<String>, body: Bytes) -> Answered {
    let Resync { tables, only_where, dry_run, plan: confirmed } = read(&served, &name, &body)?;
    if only_where.is_some() && tables.is_empty() {
        return Err(Answer::failure(StatusCode::BAD_REQUEST, "`where` needs `tables`"));
    }
    let plan = served.process.deployment().plan_resync(&name, &tables, only_where).await?;
    let steps = plan.steps();
    if dry_run {
        return Ok(Answer(StatusCode::OK, json!({"plan": steps})));
    } else if confirmed.is_some_and(|confirmed| confirmed != steps) {
        return Err(Answer::failure(
            StatusCode::CONFLICT,
            "nothing was changed, as the plan is another by now; ask for it again",
        ));
    }
    let order = plan.run().await?;
    done(&served, StatusCode::ACCEPTED, json!({"plan": steps, "apply_is_running": order.is_apply_running})).await
}

pub(super) async fn verify(State(served): State<Served>, Path(name): Path<String>, body: Bytes) -> Answered {
    let Nothing {} = read(&served, &name, &body)?;
    served.process.begin_verifying(&name).await?;
    done(&served, StatusCode::ACCEPTED, json!({"done": false})).await
}

pub(super) async fn retry_skipped(State(served): State<Served>, Path(name): Path<String>, body: Bytes) -> Answered {
    let Nothing {} = read(&served, &name, &body)?;
    let is_done = served.process.deployment().retry_skipped(&name, PATIENCE).await?;
    done(&served, if is_done { StatusCode::OK } else { StatusCode::ACCEPTED }, json!({"done": is_done})).await
}

/// An empty body asks for the defaults.
fn read<T: Default + DeserializeOwned>(served: &Served, subscription: &str, body: &[u8]) -> Result<T, Answer> {
    require_subscription(served, subscription)?;
    if body.trim_ascii().is_empty() {
        return Ok(T::default());
    }
    let fields = serde_json::from_slice::<serde_json::Map<_, _>>(body).and_then(|it| serde_json::from_value(it.into()));
    fields.map_err(|error| Answer::failure(StatusCode::BAD_REQUEST, format!("cannot read the body: {error}")))
}

async fn done(served: &Served, status: StatusCode, body: Value) -> Answered {
    served.process.forget_sample().await;
    Ok(Answer(status, body))
}
