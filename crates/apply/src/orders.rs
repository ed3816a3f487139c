//! An operator's orders. A command leaves one in the subscriber, where it waits for whichever instance holds the lease,
//! and is removed in the transaction that carries it out.

use serde::{Deserialize, Serialize};
use walrace_event::{Lsn, TableId};
use walrace_transform::Mapping;

use crate::ledger::{Ledger, Phase};
use crate::subscriber::TargetName;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Order {
    /// `consent` names the doubt that the operator saw, so that the order cannot accept a later one.
    Resume { skip: Option<Lsn>, consent: Option<(TableId, Lsn)>, accepts_mapping: bool },
    /// With no tables, the subscription starts over.
    Resync { tables: Vec<TableId> },
}

impl Order {
    pub(crate) fn carry_out(&self, ledger: &mut Ledger, mapping: &Mapping) {
        match self {
            Self::Resume { skip, consent, accepts_mapping } => {
                for table in ledger.ids_where(|_| *accepts_mapping) {
                    ledger.update(table, |tracked| tracked.mapping = None);
                }
                ledger.progress.skip = skip.or(ledger.progress.skip);
                if let Some((table, lsn)) = *consent {
                    ledger.update(table, |tracked| tracked.consent = lsn);
                }
            }
            Self::Resync { tables } if tables.is_empty() => {
                // The tables are about to be forgotten, so it is their targets that remember the order.
                let sources = ledger.tables().map(|tracked| &tracked.definition);
                let targets = sources.flat_map(|source| mapping.targets(&source.schema, &source.name));
                let targets: Vec<_> =
                    targets.map(|(schema, name)| TargetName { schema, name }).chain(ledger.claimed()).collect();
                targets.iter().for_each(|target| ledger.update_claim(target, |claim| claim.resync = true));
                ledger.start_over();
            }
            Self::Resync { tables } => {
                for table in tables {
                    ledger.update(*table, |tracked| (tracked.phase, tracked.resync) = (Phase::Pending, true));
                }
            }
        }
    }
}
