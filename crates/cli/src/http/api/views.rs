//! The calls that only read.

use std::collections::BTreeMap;

use axum::Extension;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};
use walrace_control::{Error, Recent, Sample, SubscriptionStatus, TableState, TailFrom, problem_as_json};
use walrace_event::{Event, Lsn, Timestamp};

use super::require_subscription;
use crate::http::Served;
use crate::http::access::Access;
use crate::http::answer::{Answer, Answered};
use crate::records;

const MOST_ROWS: usize = 100;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct LogQuery {
    lsn: Option<Lsn>,
    /// Where in that transaction to look.
    record: Option<i64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SkippedQuery {
    after: Option<i64>,
}

pub(super) async fn status(State(served): State<Served>) -> Answered {
    Ok(Answer(StatusCode::OK, json!(served.process.sample(None).await?.overview)))
}

pub(super) async fn overview(State(served): State<Served>, Extension(access): Extension<Access>) -> Answered {
    let sample = served.process.sample(None).await?;
    let subscriptions = sample.overview.subscriptions.iter().map(|status| {
        let mut summary = summarize(status);
        summary.as_object_mut().map(|fields| fields.shift_remove("tables"));
        summary
    });
    let (about, subscriptions) = (about(&served, access, &sample), subscriptions.collect::<Vec<_>>());
    Ok(Answer(
        StatusCode::OK,
        json!({"about": about, "publications": sample.overview.publications, "subscriptions": subscriptions}),
    ))
}

pub(super) async fn subscription(
    State(served): State<Served>,
    Extension(access): Extension<Access>,
    Path(name): Path<String>,
) -> Answered {
    require_subscription(&served, &name)?;
    let sample = served.process.sample(Some(&name)).await?;
    let overview = &sample.overview;
    let Some(status) = overview.subscriptions.iter().find(|it| it.name == name) else {
        return Err(Answer::failure(StatusCode::NOT_FOUND, "it has just left the configuration"));
    };
    let publication = overview.publications.iter().find(|it| it.name == status.publication);
    let (about, activity) = (about(&served, access, &sample), overview.details.get(&name));
    let body =
        json!({"about": about, "publication": publication, "subscription": summarize(status), "activity": activity});
    Ok(Answer(StatusCode::OK, body))
}

pub(super) async fn log(
    State(served): State<Served>,
    Extension(access): Extension<Access>,
    Path(name): Path<String>,
    query: Result<Query<LogQuery>, QueryRejection>,
) -> Answered {
    access.require_full()?;
    let Query(LogQuery { lsn, record }) = query.map_err(bad_query)?;
    let newest = |recent: &Recent| recent.entries.iter().map(|entry| shown(&entry.event)).collect();
    let records = match lsn {
        Some(lsn) => transaction(&served, &name, lsn, record).await,
        None => served.process.recent(&name, newest).await,
    };
    match records {
        Err(error @ Error::Configuration(_)) => Err(Answer::failure(StatusCode::NOT_FOUND, error)),
        records => Ok(Answer(StatusCode::OK, json!({"records": records?}))),
    }
}

pub(super) async fn skipped(
    State(served): State<Served>,
    Extension(access): Extension<Access>,
    Path(name): Path<String>,
    query: Result<Query<SkippedQuery>, QueryRejection>,
) -> Answered {
    access.require_full().and_then(|()| require_subscription(&served, &name))?;
    let after = query.map_err(bad_query)?.after.unwrap_or(0);
    let mut changes = served.process.deployment().skipped(&name, after, MOST_ROWS + 1).await?;
    let has_more = changes.drain(changes.len().min(MOST_ROWS)..).count() > 0;
    for row in
        changes.iter_mut().flat_map(|it| [&mut it.before, &mut it.after]).flatten().filter_map(Value::as_object_mut)
    {
        row.values_mut().for_each(|value| *value = json!(value.as_str().map(records::shortened)));
    }
    Ok(Answer(StatusCode::OK, json!({"changes": changes, "has_more": has_more})))
}

/// The first records of a transaction, or those round the one named.
async fn transaction(served: &Served, publication: &str, lsn: Lsn, record: Option<i64>) -> Result<Vec<Value>, Error> {
    let first = record.unwrap_or(0).saturating_sub(MOST_ROWS as i64 / 2);
    let (mut tail, mut found) =
        (served.process.deployment().tail(publication, TailFrom::Lsn(lsn), false).await?, Vec::new());
    while found.len() < MOST_ROWS
        && let Some(entries) = tail.next().await?
    {
        let wanted = entries.iter().filter(|entry| entry.event.header.sequence.0 >= first);
        found.extend(wanted.take(MOST_ROWS - found.len()).map(|entry| shown(&entry.event)));
    }
    Ok(found)
}

fn shown(Event { header, body }: &Event) -> Value {
    json!({
        "commit_time": format!("{:#}", header.commit_time),
        "lsn": header.lsn,
        "sequence": header.sequence,
        "kind": records::kind(body),
        "text": records::details(body).unwrap_or_else(|error| format!("cannot be read: {error}")),
    })
}

fn about(served: &Served, access: Access, sample: &Sample) -> Value {
    let reloads = served.reloads.borrow();
    json!({
        "name": reloads.name,
        "version": env!("CARGO_PKG_VERSION"),
        "has_token": access == Access::Full,
        "time": format!("{:#}", sample.time),
        "age_seconds": Timestamp::now().since(sample.time).as_secs_f64(),
        "reload_error": reloads.mistake,
    })
}

/// The status, with what a page would otherwise need all its tables for.
fn summarize(status: &SubscriptionStatus) -> Value {
    let mut counts: BTreeMap<_, usize> = TableState::ALL.map(|state| (state.name(), 0)).into();
    status.tables.iter().for_each(|table| *counts.entry(table.state.name()).or_default() += 1);
    let mut summary = json!(status);
    summary["table_counts"] = json!(counts);
    summary["tables_in_doubt"] = json!(status.tables.iter().filter(|table| table.doubt.is_some()).count());
    summary["table_problem"] = json!(status.tables.iter().find_map(|table| table.error.as_ref()).map(problem_as_json));
    summary["has_login"] = json!(status.is_resolved);
    summary
}

fn bad_query(rejection: QueryRejection) -> Answer {
    Answer::failure(StatusCode::BAD_REQUEST, rejection.body_text())
}
