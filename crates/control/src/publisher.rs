//! Whether a log is that of the configuration's publisher.

use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::Mutex;
use walrace_apply::{Judgement, Publisher};
use walrace_capture::Capture;
use walrace_distribution::{Distribution, Error as LogError, Owner};
use walrace_event::Code;

/// Short, since apply need not be able to reach the publisher: one that has the owner's address is then taken for the owner.
const SAME_ADDRESS_TIMEOUT: Duration = Duration::from_secs(3);
/// Telling a clone from its original takes a while.
const OTHER_ADDRESS_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) struct NamedPublisher {
    capture: Capture,
    approved: Mutex<Option<Owner>>,
}

impl NamedPublisher {
    pub(crate) fn new(capture: Capture) -> Self {
        Self { capture, approved: Mutex::default() }
    }
}

#[async_trait]
impl Publisher for NamedPublisher {
    async fn judge(&self, owner: &Owner) -> Judgement {
        let mut approved = self.approved.lock().await;
        if approved.as_ref() == Some(owner) {
            return Judgement::Ours;
        }
        let limit = if self.capture.has_moved_from(owner) { OTHER_ADDRESS_TIMEOUT } else { SAME_ADDRESS_TIMEOUT };
        let is_same_address = owner.address == self.capture.publisher.to_string();
        match tokio::time::timeout(limit, self.capture.require_owner(owner)).await {
            Ok(Err(error)) if error.code == Code::Foreign => Judgement::Foreign(error.into()),
            Ok(Err(error)) if !is_same_address => Judgement::Unknown(error.to_string()),
            Err(_) if !is_same_address => Judgement::Unknown(format!("the publisher gave no answer in {limit:?}")),
            _ => {
                *approved = Some(owner.clone());
                Judgement::Ours
            }
        }
    }
}

/// `None` if the topics record no owner, or are missing or damaged.
pub(crate) async fn owner_of(distribution: &Distribution) -> Result<Option<Owner>, LogError> {
    match distribution.read_state().await {
        Err(LogError::NoTopic { .. } | LogError::Record { .. } | LogError::Damaged { .. }) => Ok(None),
        state => Ok(state?.owner()),
    }
}
