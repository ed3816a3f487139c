//! An operator's orders. A command leaves one in the subscriber, where it waits for whichever instance holds the lease,
//! and is removed in the transaction that carries it out.

use serde::{Deserialize, Serialize};
use walrace_event::{Lsn, TableId};

use crate::ledger::{Ledger, Phase};
use crate::subscriber::TargetName;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Order {
    /// `consent` names the doubt that the operator saw, so that the order cannot accept a later one.
    Resume { skip: Option<Lsn>, consent: Option<(TableId, Lsn)> },
    /// With no tables, the subscription starts over.
    Resync { tables: Vec<TableId> },
}

impl Order {
    pub(crate) fn carry_out(&self, ledger: &mut Ledger) {
        match self {
            Self::Resume { skip, consent } => {
                ledger.progress.skip = skip.or(ledger.progress.skip);
                if let Some((table, lsn)) = *consent {
                    ledger.update(table, |tracked| tracked.consent = lsn);
                }
            }
            Self::Resync { tables } => {
                let named =
                    ledger.tables().filter(|tracked| tables.is_empty() || tables.contains(&tracked.definition.id));
                let mut targets: Vec<_> = named.map(|tracked| TargetName::of(&tracked.definition)).collect();
                if tables.is_empty() {
                    targets.extend(ledger.claimed());
                    ledger.start_over();
                }
                targets.iter().for_each(|target| ledger.update_claim(target, |claim| claim.resync = true));
                tables.iter().for_each(|table| ledger.set_phase(*table, Phase::Pending));
            }
        }
    }
}
