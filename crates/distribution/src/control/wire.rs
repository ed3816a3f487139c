//! An outcome as a report carries it. The format has a problem as text, and its data in an optional field beside that.

use serde::{Deserialize, Serialize};
use walrace_event::{Code, Position, Problem, Timestamp};

use super::Outcome;

#[derive(Serialize, Deserialize)]
pub(super) struct WireOutcome {
    outcome: Kind,
    #[serde(skip_serializing_if = "Option::is_none")]
    problem: Option<Problem>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Applied { captured: Timestamp, applied: Timestamp, position: Option<Position>, publisher: Option<String> },
    Waiting(String),
    Stopped(String),
}

impl From<Outcome> for WireOutcome {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Applied { captured, applied, position, publisher } => {
                Self { outcome: Kind::Applied { captured, applied, position, publisher }, problem: None }
            }
            Outcome::Waiting(problem) => Self { outcome: Kind::Waiting(problem.to_string()), problem: Some(problem) },
            Outcome::Stopped(problem) => Self { outcome: Kind::Stopped(problem.to_string()), problem: Some(problem) },
        }
    }
}

impl From<WireOutcome> for Outcome {
    fn from(WireOutcome { outcome, problem }: WireOutcome) -> Self {
        match outcome {
            Kind::Applied { captured, applied, position, publisher } => {
                Self::Applied { captured, applied, position, publisher }
            }
            Kind::Waiting(text) => Self::Waiting(problem.unwrap_or_else(|| Problem::unavailable(text))),
            Kind::Stopped(text) => Self::Stopped(problem.unwrap_or_else(|| Problem::new(Code::Rejected, text))),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use walrace_event::{Code, Problem};

    use crate::control::{Message, Outcome};

    #[test]
    fn a_stop_is_sent_as_text_and_as_data_and_is_read_from_either() {
        let outcome = Outcome::Stopped(Problem::setup("no room", "make some"));
        let mut sent = json!(Message::Report { tracer: 1, subscription: None, server: None, outcome });
        assert_eq!(sent["report"]["outcome"], json!({"stopped": "no room\n  mend it:  make some"}));
        for code in [Code::Setup, Code::Rejected] {
            let Ok(Message::Report { outcome: Outcome::Stopped(problem), .. }) = serde_json::from_value(sent.clone())
            else {
                panic!("cannot read {sent}")
            };
            assert_eq!((problem.code, problem.to_string().as_str()), (code, "no room\n  mend it:  make some"));
            sent["report"].as_object_mut().unwrap().remove("problem");
        }
    }
}
