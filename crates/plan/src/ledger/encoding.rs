//! The ledger's keys and values are JSON.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use walrace_event::{Problem, TableId};

use crate::target::TargetName;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Key {
    Table(TableId),
    Target(TargetName),
    Source(TargetName),
    Masked(TableId),
    Object(walrace_schema::Id),
    Journal,
}

pub fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("stored values have only string keys")
}

pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T, Problem> {
    serde_json::from_str(text).map_err(|_| unreadable())
}

pub(super) fn unreadable() -> Problem {
    Problem::setup(
        "the subscriber's bookkeeping was written by a newer Walrace, or edited by hand",
        "run the version that wrote it, or tear the subscription down and copy again",
    )
}
