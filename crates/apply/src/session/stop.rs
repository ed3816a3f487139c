//! A stopped subscription: what it says, and what makes it try again.

use std::time::{Duration, Instant};

use walrace_distribution::control::{Message, Outcome};
use walrace_event::{Code, Header, Problem};

use super::sync::TableSync;
use super::{Session, TICK};
use crate::Error;
use crate::error::Rejection;
use crate::feed::Outlet;
use crate::ledger::{Ledger, Phase, Stop};

/// How often it looks for a reset.
const RESET_POLL: Duration = Duration::from_secs(10);

impl Session<'_> {
    /// Stays stopped, holding the lease, until an order, a reset that mends the cause, or shutdown.
    pub(super) async fn halt(&mut self, error: Error) -> Result<(), Error> {
        (self.main, self.sync) = (None, TableSync::default());
        self.db.rollback().await?;
        self.ledger = Ledger::decode(&self.db.stored().await?)?;
        if self.follow_reset().await? {
            return Ok(());
        }
        // A journal that is resynced keeps its place for as long as the log goes on from there.
        let is_all_ordered = self.ledger.tables().any(|tracked| tracked.resync)
            && self.ledger.tables().all(|tracked| tracked.resync || tracked.phase == Phase::Unmapped);
        let has_place = self.subscription.destination.is_journal() && self.ledger.progress.position.is_some();
        if matches!(error, Error::Kafka(_)) && is_all_ordered && has_place {
            tracing::warn!("giving up its place in the log: {error}");
            self.ledger.start_over_by_order(&self.subscription.mapping);
            return self.save().await;
        }
        // A table that was replaced explains whatever else went wrong.
        self.db.begin().await?;
        let error = match self.check_stamps(true).await {
            Err(replaced @ Error::Replaced(_)) => replaced,
            Ok(()) if matches!(error, Error::Replaced(_)) => return Ok(()),
            checked => checked.map(|()| error)?,
        };
        let stop = self.describe_stop(error);
        let cause = stop.cause.clone();
        tracing::error!("{cause}");
        self.meters.hop.errors.inc();
        self.meters.hop.stopped.set(1);
        self.meters.hop.connected.set(1);
        self.ledger.progress.stop = Some(stop);
        self.commit_unchecked(false).await?;

        let mut looked = Instant::now();
        loop {
            let message = tokio::select! {
                () = self.shutdown.cancelled() => return Ok(()),
                message = self.control.listener.next() => Some(message),
                () = tokio::time::sleep(TICK) => None,
            };
            if matches!(message, Some(Message::Reset)) || looked.elapsed() >= RESET_POLL {
                if self.follow_reset().await? {
                    return Ok(());
                }
                looked = Instant::now();
            }
            if self.db.has_orders().await? {
                return Ok(());
            }
            if let Some(Message::Tracer { id }) = message {
                self.control.report(id, Outcome::Stopped(Problem::new(Code::Rejected, &cause)));
            }
        }
    }

    /// Starts over if an operator has reset the publication since this subscription's position.
    async fn follow_reset(&mut self) -> Result<bool, Error> {
        let Some(position) = self.ledger.progress.position else { return Ok(false) };
        let claim = match self.subscription.distribution.read_state().await {
            Ok(state) => state.intent,
            Err(error) if error.is_transient() => return Err(error.into()),
            Err(_) => None,
        };
        if !claim.is_some_and(|claim| claim.reset && claim.generation != position.generation) {
            return Ok(false);
        }
        tracing::warn!("the publication was reset: reconciling every mirror with a new snapshot");
        self.ledger.start_over();
        self.save().await.map(|()| true)
    }

    fn describe_stop(&self, error: Error) -> Stop {
        let name = &self.subscription.name;
        let mut cause = format!("subscription \"{name}\" stopped: {error}");
        let replaced = matches!(error, Error::Replaced(_));
        match error {
            Error::Stop { lsn, awaits_consent, .. } => {
                return Stop { cause, lsn: Some(lsn), awaits_consent, mapping_changed: false, replaced };
            }
            Error::MappingChanged(_) => {
                cause += &format!(
                    "\n  copy them again:                walrace resync {name} TABLE...\n  or leave old rows as they are:  walrace resume {name}"
                );
                return Stop { cause, lsn: None, awaits_consent: None, mapping_changed: true, replaced };
            }
            Error::Replaced(_) => {
                cause += &format!(
                    "\n  once it is over, copy again:  walrace resync {name}\n  or, if all tables and the bookkeeping are from one backup, or no row was changed:  walrace resume {name}"
                )
            }
            Error::Kafka(_) => cause += &format!("\n  changes may be missing\n  copy again:  walrace resync {name}"),
            _ => cause += &format!("\n  then:     walrace resume {name}"),
        }
        Stop { cause, lsn: None, awaits_consent: None, mapping_changed: false, replaced }
    }

    pub(super) fn stop_at(&self, error: &Error, transaction: &Header) -> Error {
        let (name, publication, lsn) =
            (&self.subscription.name, self.subscription.distribution.publication(), transaction.lsn);
        let row = if let Error::Row(error) = error { Some(error) } else { None };
        let table = row.and_then(|row| self.ledger.table(row.table)).map(|tracked| &tracked.definition);
        let record = row.and_then(|row| row.record).map(|record| format!(", record {record}")).unwrap_or_default();
        let resync = format!("walrace resync {name}{}", table.map(|table| format!(" {table}")).unwrap_or_default());
        let mut lines =
            vec![error.to_string(), format!("source transaction {lsn}, committed {}{record}", transaction.commit_time)];
        let awaits_consent =
            table.filter(|_| matches!(error.rejection(), Rejection::Doubt | Rejection::Schema)).map(|table| table.id);
        if error.rejection() == Rejection::Schema {
            lines.push(format!("then: walrace resume {name}"));
        } else if awaits_consent.is_some() {
            lines.push(format!("leave its rows as they are:  walrace resume {name}"));
            lines.push(format!("or copy it again:            {resync}"));
        } else {
            lines.push(format!("see it:      walrace tail {publication} --lsn {lsn}"));
            lines.push(format!("once mended: walrace resume {name}"));
            lines.push(format!("or skip it:  walrace resume {name} --skip {lsn}"));
            // A new copy would overwrite the row that is in the way, which may be another source's.
            let outlets = table.and_then(|table| self.outlets(table.id).ok()).unwrap_or_default();
            if error.rejection() != Rejection::Collision || !outlets.iter().any(Outlet::has_other_sources) {
                lines.push(format!("or recopy:   {resync}"));
            }
        }
        Error::Stop { message: lines.join("\n  "), lsn, awaits_consent }
    }
}
