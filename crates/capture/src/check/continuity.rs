//! Whether a capture that started now could go on from its slot and its log.

use std::time::Duration;

use walrace_distribution::{Distribution, State, Topic};
use walrace_event::{Action, Offset, Problem, Remedy};
use walrace_postgres::{Connection, replication};

use super::Findings;
use crate::history::{self, HistoryBreak, Observed};
use crate::{Capture, Error, Slot};

const LOG_TIMEOUT: Duration = Duration::from_secs(8);

pub(super) async fn check(capture: &Capture, client: &Connection, findings: &mut Findings) -> Result<(), Error> {
    let distribution = &capture.distribution;
    let name = distribution.slot();
    // Read before the log, since the slot follows the log and would otherwise seem to be ahead of it.
    let slot = Slot::read_ours(client, name).await?;
    // A running capture made these checks when it started.
    if slot.as_ref().is_some_and(|slot| slot.holder.is_some() && !slot.lost) {
        return Ok(());
    }
    if let Some(cause) = find_break(capture, slot.as_ref()).await? {
        return Err(cause.into_error(distribution.publication()));
    }
    if let Some(slot) = slot {
        let cause = format!("nothing reads the slot {name}, which holds {} MiB of WAL", slot.wal_held >> 20);
        let teardown = Action::Teardown { publication: distribution.publication().to_owned() };
        let unwanted = Remedy::new("or, if it is not wanted", teardown);
        findings.warnings.push(Problem::setup(cause, "start capture").with_remedy(unwanted).into());
    }
    Ok(())
}

async fn find_break(capture: &Capture, slot: Option<&Slot>) -> Result<Option<HistoryBreak>, Error> {
    let slot_name = capture.distribution.slot();
    let lost = slot.filter(|slot| slot.lost).map(|_| HistoryBreak::SlotLost { slot: slot_name.to_owned() });
    // The checks of the topics and of the role report a Kafka or a replication connection that fails.
    let Ok(Ok((state, log_end))) = tokio::time::timeout(LOG_TIMEOUT, read_log(&capture.distribution)).await else {
        return Ok(lost);
    };
    if let Some(owner) = state.owner() {
        capture.require_owner(&owner).await?;
    }
    let checkpoint = match state.checkpoint {
        _ if state.pending_intent().is_some() => return Ok(None),
        Some(checkpoint) => checkpoint,
        None => return Ok(history::check_unused(slot_name, slot, log_end).err()),
    };
    let Ok(mut connection) = replication::Client::connect(&capture.publisher, "walrace check").await else {
        return Ok(lost);
    };
    let system = connection.identify().await?;
    let ancestors = connection.timeline_history(system.timeline).await?;
    Ok(history::check(&checkpoint, &Observed { system: &system, ancestors: &ancestors, slot_name, slot, log_end })
        .err())
}

/// A missing topic counts as an empty one, which is what capture would make of it.
async fn read_log(distribution: &Distribution) -> Result<(State, Offset), walrace_distribution::Error> {
    use walrace_distribution::Error::NoTopic;
    let state = match distribution.read_state().await {
        Err(NoTopic { .. }) => State::default(),
        state => state?,
    };
    match distribution.extent(Topic::Log).await {
        Err(NoTopic { .. }) => Ok((state, Offset(0))),
        extent => Ok((state, extent?.end)),
    }
}
