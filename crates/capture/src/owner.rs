//! Whether the topics are this publisher's.
//!
//! A clone of a cluster has its system identifier and its databases, so those alone prove nothing. What gives a clone
//! away is that the log goes on being written although nothing reads the clone's slot.

use std::time::Duration;

use tokio::time::{Instant, sleep};
use tokio_postgres::Client;
use walrace_distribution::control::Message;
use walrace_distribution::{Owner, Source, State, Topic, new_id};
use walrace_event::{Action, Code, Problem, Remedy, Timestamp};

use crate::{Capture, Error, Slot};

/// A running capture writes a heartbeat at least this often.
const LONGEST_SILENCE: Duration = Duration::from_secs(12);
/// And it answers a tracer, or works off a backlog, within this.
const SHORTEST_WATCH: Duration = Duration::from_secs(2);

impl Capture {
    /// Fails with `Code::Foreign` unless the topics, which record `owner`, are the publisher's.
    pub async fn require_owner(&self, owner: &Owner) -> Result<(), Error> {
        let client = self.publisher.connect("walrace").await?;
        let source = read_source(&client).await?;
        self.require_source(owner, &source)?;
        let is_read = async || {
            Ok::<_, Error>(
                Slot::read(&client, self.distribution.slot())
                    .await?
                    .is_some_and(|slot| slot.ours && slot.holder.is_some()),
            )
        };
        if self.has_moved_from(owner) && !is_read().await? && self.is_log_written().await? && !is_read().await? {
            return Err(self.foreign(owner, "a clone of the database"));
        }
        Ok(())
    }

    /// The record that makes this publisher the owner of topics that have had `earlier`.
    pub async fn as_owner(&self, earlier: Option<&Owner>) -> Result<Owner, Error> {
        Ok(self.owner_record(read_source(&*self.publisher.connect("walrace").await?).await?, earlier))
    }

    /// See [`walrace_postgres::Connection::instance`].
    pub async fn instance(&self) -> Result<String, Error> {
        Ok(self.publisher.connect("walrace").await?.instance().await?)
    }

    /// Whether any capture is writing the log. It takes some seconds to be sure that none is.
    pub async fn is_log_written(&self) -> Result<bool, Error> {
        let distribution = &self.distribution;
        let state = distribution.read_state().await?;
        let silent = state.checkpoint.map_or(LONGEST_SILENCE, |checkpoint| Timestamp::now().since(checkpoint.time));
        let deadline = Instant::now() + LONGEST_SILENCE.saturating_sub(silent).max(SHORTEST_WATCH);
        let sender = distribution.control_sender()?;
        sender.post(&Message::Tracer { id: new_id() });
        let reached = |state: &State| state.checkpoint.map(|checkpoint| (checkpoint.generation, checkpoint.sequence));
        while reached(&distribution.read_state().await?) == reached(&state) {
            if Instant::now() > deadline {
                return Ok(false);
            }
            sleep(Duration::from_millis(100)).await;
        }
        Ok(true)
    }

    /// Whether the topics were last written from another address.
    pub fn has_moved_from(&self, owner: &Owner) -> bool {
        !owner.address.is_empty() && owner.address != self.publisher.to_string()
    }

    pub(crate) fn require_source(&self, owner: &Owner, source: &Source) -> Result<(), Error> {
        match source {
            _ if source.is(&owner.source) => Ok(()),
            _ if source.system == owner.source.system => Err(self.foreign(owner, "another database")),
            _ => Err(self.foreign(owner, "another cluster")),
        }
    }

    pub(crate) fn owner_record(&self, source: Source, earlier: Option<&Owner>) -> Owner {
        let log = earlier.map(|earlier| earlier.log).filter(|log| *log != 0).unwrap_or_else(new_id);
        Owner { log, source, address: self.publisher.to_string() }
    }

    fn foreign(&self, owner: &Owner, what: &str) -> Error {
        let cause = format!(
            "the publisher is {what}: the topic {} belongs to {owner}, and this configuration names {}",
            self.distribution.topic(Topic::Log),
            self.publisher,
        );
        let take_over = Action::Reset { publication: self.distribution.publication().to_owned(), take_over: true };
        Problem::new(Code::Foreign, cause)
            .with_remedy(Remedy::mend("correct the publisher's URL, or give this configuration another `name`"))
            .with_remedy(Remedy::new("or, if it has moved for good", take_over))
            .into()
    }
}

pub(crate) async fn read_source(client: &Client) -> Result<Source, Error> {
    const SQL: &str = "SELECT system_identifier, datname::text, oid FROM pg_control_system(), pg_database \
                       WHERE datname = current_database()";
    let row = client.query_one(SQL, &[]).await?;
    Ok(Source { system: row.get::<_, i64>(0).cast_unsigned(), database: row.get(1), database_id: row.get(2) })
}
