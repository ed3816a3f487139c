//! Whether the log and the subscriber's bookkeeping are this subscription's.
//!
//! Two configurations may use the same names. So before a subscription takes the lease, leaves an order or removes
//! anything, the bookkeeping must name the log that it reads, and that log must come from the publisher that it names.

use std::time::Duration;

use async_trait::async_trait;
use tokio::time::{Instant, timeout, timeout_at};
use walrace_distribution::control::{Message, Outcome};
use walrace_distribution::{Owner, new_id};
use walrace_event::Position;

use crate::ledger::{Ledger, Progress};
use crate::subscriber::Subscriber;
use crate::{Error, Subscription};

/// Of a second each. A refused capture answers once it has tried again.
const CONTEST_ROUNDS: usize = 5;

/// The publisher that the configuration names. Apply learns nothing of it but this.
#[async_trait]
pub trait Publisher: Send + Sync {
    /// Whether it is the database that the topics belong to.
    async fn judge(&self, owner: &Owner) -> Judgement;
}

pub enum Judgement {
    Ours,
    /// With the problem and its remedy.
    Foreign(String),
    /// With the reason.
    Unknown(String),
}

impl Subscription {
    /// For a service. Returns the log's owner, and fails for the time being if it has none that can be trusted yet.
    pub(crate) async fn admit(&self, progress: &Progress) -> Result<Option<Owner>, Error> {
        self.require_publication(progress)?;
        let has_begun = progress.log.is_some() || progress.position.is_some();
        let owner = match self.distribution.read_state().await {
            // Capture reports damage, and the log itself may be sound.
            Err(walrace_distribution::Error::Record { .. }) => None,
            state => state?.owner(),
        };
        let Some(owner) = owner else {
            return if has_begun { Ok(None) } else { Err(Error::NoLog) };
        };
        let is_followed = self.require_log(progress, &owner)?;
        if self.publisher.is_none() && !is_followed {
            self.require_uncontested(&owner).await?;
        }
        match self.judge(&owner).await? {
            Some(reason) if !is_followed => {
                Err(Error::passing(format!("cannot tell if the log is its publisher's: {reason}")))
            }
            _ => Ok(Some(owner)),
        }
    }

    /// For a command, which works while Kafka or the publisher is down. Returns the stored ledger.
    pub(crate) async fn own_ledger(&self, db: &mut dyn Subscriber) -> Result<Ledger, Error> {
        let mut ledger = Ledger::decode(&db.stored().await?)?;
        self.require_publication(&ledger.progress)?;
        let owner = self.owner().await;
        if let Some(owner) = &owner {
            self.require_log(&ledger.progress, owner)?;
        }
        ledger.progress.log = owner.or(ledger.progress.log);
        if let Some(owner) = &ledger.progress.log {
            self.judge(owner).await?;
        }
        Ok(ledger)
    }

    /// Fails if the log belongs to another publisher than the configuration names.
    pub async fn require_own_log(&self) -> Result<(), Error> {
        let Some(owner) = self.distribution.read_state().await?.owner() else { return Ok(()) };
        self.judge(&owner).await?.map_or(Ok(()), |reason| Err(Error::passing(reason)))
    }

    /// Whether the subscriber itself shows that it has been fed this far.
    pub async fn has_reached(&self, reported: Position) -> Result<bool, Error> {
        let stored = Ledger::decode(&self.connect().await?.stored().await?)?.progress.position;
        Ok(stored
            .is_some_and(|stored| stored.generation == reported.generation && stored.sequence >= reported.sequence))
    }

    /// Makes bookkeeping that has followed another log this subscription's, and has every table copied again.
    pub async fn take_over(&self) -> Result<(), Error> {
        self.require_own_log().await?;
        let mut db = self.connect().await?;
        if !db.try_lease().await? {
            return Err(Error::unfit(
                format!("a subscription called \"{}\" is running on {}", self.name, self.destination),
                "stop its `walrace apply` first",
            ));
        }
        let mut ledger = Ledger::decode(&db.stored().await?)?;
        db.begin().await?;
        db.take_orders().await?;
        ledger.start_over_by_order(&self.mapping);
        ledger.progress.publication = Some(self.distribution.publication().to_owned());
        ledger.progress.log = self.owner().await;
        db.commit(&ledger.take_changes(), true).await
    }

    pub(crate) fn require_publication(&self, progress: &Progress) -> Result<(), Error> {
        let publication = self.distribution.publication();
        match progress.publication.as_deref() {
            Some(followed) if followed != publication => {
                Err(self.foreign(&format!("publication \"{followed}\", not \"{publication}\"")))
            }
            _ => Ok(()),
        }
    }

    /// Returns whether it has been following this very database.
    fn require_log(&self, progress: &Progress, owner: &Owner) -> Result<bool, Error> {
        match &progress.log {
            None => Ok(progress.position.is_some()),
            Some(followed) if followed.source.is(&owner.source) => Ok(true),
            // An operator has given the topics to another publisher.
            Some(followed) if followed.log == owner.log || followed.log == 0 => Ok(false),
            Some(followed) => Err(self.foreign(&format!("the log of {followed}, not that of {owner}"))),
        }
    }

    /// With no publisher to compare, a second capture that is being refused these topics is the only sign that this
    /// configuration may not be their owner's.
    async fn require_uncontested(&self, owner: &Owner) -> Result<(), Error> {
        let (sender, mut listener, id) =
            (self.distribution.control_sender()?, self.distribution.control_listener(), new_id());
        listener.open().await?;
        for _ in 0..CONTEST_ROUNDS {
            sender.post(&Message::Tracer { id });
            let round_ends = Instant::now() + Duration::from_secs(1);
            while let Ok(message) = timeout_at(round_ends, listener.next()).await {
                if let Message::Report {
                    subscription: None, server: Some(server), outcome: Outcome::Stopped(_), ..
                } = message
                    && server != owner.address
                {
                    return Err(Error::unfit(
                        format!(
                            "the log belongs to {owner}, but a capture of {server} wants it too, and either may be this configuration's"
                        ),
                        "give one of the two configurations another `name`, or stop the capture that is refused",
                    ));
                }
            }
        }
        Ok(())
    }

    async fn owner(&self) -> Option<Owner> {
        timeout(Duration::from_secs(10), self.distribution.read_state()).await.ok()?.ok()?.owner()
    }

    /// Returns the reason if it cannot be told.
    async fn judge(&self, owner: &Owner) -> Result<Option<String>, Error> {
        let Some(publisher) = &self.publisher else { return Ok(None) };
        match publisher.judge(owner).await {
            Judgement::Ours => Ok(None),
            Judgement::Foreign(problem) => Err(Error::Foreign(problem)),
            Judgement::Unknown(reason) => Ok(Some(reason)),
        }
    }

    fn foreign(&self, followed: &str) -> Error {
        Error::Foreign(format!(
            "the subscription of that name on {} has followed {followed}\n  \
             mend it:  give this subscription, or this configuration, another name\n  \
             or, to take its place and copy every table again:  walrace resync {} --take-over",
            self.destination, self.name
        ))
    }
}
