//! Starting a publication's log afresh.

use walrace_capture::Capture;
use walrace_distribution::control::Message;
use walrace_distribution::{Distribution, Owner};
use walrace_event::Generation;

use crate::publisher::owner_of;
use crate::{Deployment, Error};

pub struct ResetPlan {
    /// The slot that is replaced.
    pub slot: String,
    pub owner: Option<Owner>,
    /// Only if the topics are taken over.
    pub new_owner: Option<Owner>,
    distribution: Distribution,
}

impl Deployment {
    /// Without `take_over`, refuses topics that belong to another publisher.
    pub async fn plan_reset(&self, publication: &str, take_over: bool) -> Result<ResetPlan, Error> {
        let distribution = self.named_distribution(publication)?;
        let (owner, mut new_owner) = (owner_of(&distribution).await?, None);
        if take_over {
            new_owner = Some(successor(&self.observer(publication)?, owner.as_ref()).await?);
        } else if let Some(owner) = owner.as_ref().filter(|_| self.config.has_publisher(publication)) {
            require_owner(&self.observer(publication)?, owner).await?;
        }
        Ok(ResetPlan { slot: distribution.slot().to_owned(), owner, new_owner, distribution })
    }
}

impl ResetPlan {
    /// Returns the generation that capture will begin, at once or when it next starts.
    pub async fn run(self) -> Result<Generation, Error> {
        let generation = self.distribution.request_reset(self.new_owner).await?;
        let sender = self.distribution.control_sender()?;
        sender.post(&Message::Reset);
        sender.flush().await?;
        Ok(generation)
    }
}

/// A publisher that cannot be reached passes if it has the owner's address, since capture checks again before it acts.
async fn require_owner(capture: &Capture, owner: &Owner) -> Result<(), Error> {
    match capture.require_owner(owner).await {
        Err(error) if error.of_publisher().is_some() && owner.address == capture.publisher.to_string() => Ok(()),
        required => Ok(required?),
    }
}

/// The record that makes this capture's publisher the owner. Refused while another owner's capture runs.
async fn successor(capture: &Capture, owner: Option<&Owner>) -> Result<Owner, Error> {
    if let Some(owner) = owner
        && capture.require_owner(owner).await.is_err()
        && capture.is_log_written().await?
    {
        return Err(Error::OwnerRunning(Box::new(owner.clone())));
    }
    Ok(capture.as_owner(owner).await?)
}
