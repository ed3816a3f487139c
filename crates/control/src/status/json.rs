//! The parts of the status whose JSON is not what their types would give.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Value, json};
use walrace_event::{Problem, Remedy};
use walrace_plan::ledger::TableState;

/// Two fields: `error` has the problem as text, and `problem` as data.
pub(super) mod error {
    use super::*;

    pub(crate) fn serialize<S: Serializer>(error: &Option<Problem>, serializer: S) -> Result<S::Ok, S::Error> {
        json!({"error": error.as_ref().map(Problem::to_string), "problem": error.as_ref().map(problem)})
            .serialize(serializer)
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Problem>, D::Error> {
        #[derive(Deserialize)]
        struct Fields {
            problem: Option<Problem>,
        }
        Ok(Fields::deserialize(deserializer)?.problem)
    }
}

pub(super) mod table_state {
    use super::*;

    pub(crate) fn serialize<S: Serializer>(state: &TableState, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(state.name())
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<TableState, D::Error> {
        let name = String::deserialize(deserializer)?;
        TableState::ALL
            .into_iter()
            .find(|it| it.name() == name)
            .ok_or_else(|| serde::de::Error::custom("no such state"))
    }
}

pub fn problem(problem: &Problem) -> Value {
    let remedy =
        |Remedy { purpose, action }: &Remedy| json!({"purpose": purpose, "text": action.to_string(), "action": action});
    json!({
        "code": problem.code,
        "cause": problem.cause,
        "table": problem.table,
        "lsn": problem.lsn,
        "commit_time": problem.commit_time,
        "record": problem.record,
        "remedies": problem.remedies.iter().map(remedy).collect::<Vec<_>>(),
    })
}
