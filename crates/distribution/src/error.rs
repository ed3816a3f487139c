use std::path::PathBuf;

use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use walrace_event::{Code, DecodeError, Generation, Offset, Problem, Sequence};

type Cause = Box<dyn std::error::Error + Send + Sync>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("Kafka refuses the property {name}: {reason}")]
    Property { name: String, reason: String },
    #[error("cannot {action}: {cause}{}", hint.as_ref().map(|hint| format!(" ({hint})")).unwrap_or_default())]
    Kafka { action: String, cause: Box<KafkaError>, hint: Option<String> },
    #[error("a commit to Kafka was so slow that it may have been sent twice, and a stray copy has to be fenced off")]
    Resent,
    #[error("Kafka did not confirm some records of topic {topic}, as can happen while a partition's leader changes")]
    Unconfirmed { topic: String },
    #[error("Kafka's ACLs do not let this login create topic {topic}\n  mend it:  grant Create and Write on it")]
    Forbidden { topic: String },
    #[error("topic {topic} does not exist yet; `walrace capture` creates it")]
    NoTopic { topic: String },
    #[error("Kafka does not give the settings of topic {topic}\n  mend it:  grant DescribeConfigs on it")]
    Undescribed { topic: String },
    #[error("topic {topic} {problem}\n  mend it:  {remedy}")]
    Unfit { topic: String, problem: String, remedy: String },
    #[error("topic {topic} no longer has offset {offset}: retention has passed it")]
    Expired { topic: String, offset: Offset },
    #[error("topic {topic} ends before offset {offset}, which it once held: it was recreated or lost data")]
    Shrunk { topic: String, offset: Offset },
    #[error("topic {topic} has a gap at offset {offset}: record {found} stands where record {expected} belongs")]
    Gap { topic: String, offset: Offset, expected: Sequence, found: Sequence },
    #[error("topic {topic} holds another history from offset {offset}: generation {found}, not {expected}")]
    OtherGeneration { topic: String, offset: Offset, expected: Generation, found: Generation },
    #[error("cannot read the record at offset {offset} of topic {topic}: {cause}")]
    Record { topic: String, offset: Offset, cause: DecodeError },
    #[error("another instance has taken over the writing of topic {topic}")]
    Fenced { topic: String },
    #[error("cannot use the embedded log {}: {cause}", path.display())]
    File { path: PathBuf, cause: Cause },
    #[error("cannot write to the embedded log {}: its disk is full", path.display())]
    DiskFull { path: PathBuf },
    #[error("cannot write to the embedded log {}: another process keeps it locked", path.display())]
    Locked { path: PathBuf },
    #[error("the embedded log {} is damaged: {cause}\n  start a new one:  walrace reset {publication}", path.display())]
    Damaged { path: PathBuf, publication: String, cause: Cause },
    #[error("{} {problem}\n  mend it:  {remedy}", path.display())]
    UnfitFile { path: PathBuf, problem: &'static str, remedy: &'static str },
}

impl Error {
    /// Whether trying again, unchanged, can succeed.
    pub fn is_transient(&self) -> bool {
        use Error::{DiskFull, Fenced, File, Kafka, Locked, NoTopic, Resent, Unconfirmed, Undescribed};
        matches!(self, Kafka { .. } | Resent | Unconfirmed { .. } | NoTopic { .. } | Undescribed { .. })
            || matches!(self, Fenced { .. } | File { .. } | DiskFull { .. } | Locked { .. })
    }

    pub(crate) fn is_denial(&self) -> bool {
        let denied = Some(RDKafkaErrorCode::TopicAuthorizationFailed);
        matches!(self, Self::Kafka { cause, .. } if cause.rdkafka_error_code() == denied)
    }

    /// Whether Kafka refused a record for what it is: too large, or without the key that a compacted topic wants.
    pub fn is_refused_record(&self) -> bool {
        use RDKafkaErrorCode::{InvalidRecord, MessageSizeTooLarge};
        matches!(self, Self::Kafka { cause, .. } if matches!(cause.rdkafka_error_code(), Some(InvalidRecord | MessageSizeTooLarge)))
    }

    /// Whether Kafka refused a record, or a batch of several, for its size.
    pub fn is_too_large(&self) -> bool {
        let too_large = Some(RDKafkaErrorCode::MessageSizeTooLarge);
        matches!(self, Self::Kafka { cause, .. } if cause.rdkafka_error_code() == too_large)
    }

    /// Whether the topic does not continue from the place where it was last read or written.
    pub fn is_broken_history(&self) -> bool {
        matches!(
            self,
            Self::Expired { .. }
                | Self::Shrunk { .. }
                | Self::Gap { .. }
                | Self::OtherGeneration { .. }
                | Self::Damaged { .. }
        )
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let code = match error {
            Error::NoTopic { .. } => Code::NoLog,
            _ if error.is_transient() => Code::Unavailable,
            _ => Code::BrokenLog,
        };
        Self::from_error(code, error)
    }
}

pub(crate) fn is_unknown_topic(code: Option<RDKafkaErrorCode>) -> bool {
    use RDKafkaErrorCode::{UnknownPartition, UnknownTopic, UnknownTopicId, UnknownTopicOrPartition};
    matches!(code, Some(UnknownTopicOrPartition | UnknownTopic | UnknownPartition | UnknownTopicId))
}
