//! An operator's orders. A command leaves one in the subscriber, where it waits for whichever instance holds the lease,
//! and is removed in the transaction that carries it out.

use serde::{Deserialize, Serialize};
use walrace_event::{Lsn, TableId};

use crate::ledger::{Ledger, Phase};
use crate::settings::Settings;
use crate::target::TargetName;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    /// `consent` names the doubt that the operator saw, so that the order cannot accept a later one.
    Resume {
        skip: Option<Lsn>,
        consent: Option<(TableId, Lsn)>,
        accepts_mapping: bool,
        #[serde(default)]
        accepts_tables: bool,
    },
    /// With no tables, all of them.
    Resync { tables: Vec<TableId> },
    /// From a subscription that is being removed, and leaves its rows in these tables.
    Left { targets: Vec<TargetName> },
}

impl Order {
    pub fn carry_out(&self, ledger: &mut Ledger, settings: &Settings) {
        let keeps_history = settings.capabilities.keeps_history;
        match self {
            Self::Resume { skip, consent, accepts_mapping, accepts_tables } => {
                if *accepts_tables {
                    ledger.forget_stamps();
                }
                for table in ledger.ids_where(|_| *accepts_mapping) {
                    ledger.update(table, |tracked| tracked.mapping = None);
                }
                ledger.progress.skip = skip.or(ledger.progress.skip);
                if let Some((table, lsn)) = *consent {
                    ledger.update(table, |tracked| tracked.consent = lsn);
                }
            }
            // A subscriber that keeps history must get every change since the first rows that it was sent.
            Self::Resync { tables } if tables.is_empty() && !(keeps_history && ledger.has_begun()) => {
                ledger.start_over_by_order(&settings.mapping)
            }
            Self::Resync { tables } => {
                let is_meant = |id: TableId| tables.is_empty() || tables.contains(&id);
                for table in ledger.ids_where(|tracked| is_meant(tracked.definition.id)) {
                    if keeps_history {
                        ledger.note_unsent(table, None);
                    }
                    ledger.update(table, |tracked| (tracked.phase, tracked.resync) = (Phase::Pending, true));
                }
            }
            Self::Left { targets } => {
                for target in targets {
                    ledger.update_claim(target, |claim| claim.foreign_rows = Some(true));
                }
            }
        }
    }
}
