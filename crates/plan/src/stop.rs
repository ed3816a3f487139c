//! What a subscription that stops tells its operator.

use std::sync::Arc;

use walrace_event::{Action, Code, Problem, Remedy, Table};

use crate::ledger::{Ledger, Phase, Stop};
use crate::mapped::MappedTable;
use crate::settings::Settings;

/// Adds the name of the table at fault, and the ways to go on.
pub fn stop_for(problem: Problem, ledger: &Ledger, settings: &Settings) -> Stop {
    let (name, code) = (&settings.name, problem.code);
    let mut problem = problem.context(format_args!("subscription \"{name}\" stopped"));
    let table = problem.table_id.and_then(|id| ledger.table(id)).map(|tracked| &tracked.definition);
    problem.table = table.map(ToString::to_string);
    let (resume, resync) = (Action::resume(name), Action::resync(name, problem.table.clone()));
    let needs_consent = problem.lsn.is_some() && matches!(code, Code::Doubt | Code::SchemaChange);
    let is_newcomer = |table: &Arc<Table>| ledger.table(table.id).is_some_and(|it| it.newcomer.is_some());
    let remedies = match (code, problem.lsn) {
        _ if ledger.progress.ended.is_some() => Vec::new(),
        (Code::MappingChange, _) => vec![("or leave old rows as they are", resume)],
        (Code::Replaced, _) => {
            vec![("once it is over, copy again", resync), ("or, if all is from one backup or no row changed", resume)]
        }
        (Code::BrokenLog, _) => {
            problem.cause += "\n  changes may be missing";
            vec![("copy again", resync)]
        }
        (Code::SchemaChange, _) | (_, None) => vec![("then", resume)],
        (Code::Doubt, _) if table.is_some_and(is_newcomer) => vec![("go on without them", resume)],
        (Code::Doubt, _) => vec![("leave its rows as they are", resume), ("or copy it again", resync)],
        (_, Some(lsn)) => {
            let tail = Action::Tail { publication: settings.publication.clone(), lsn };
            let skip = |record| Action::Resume { subscription: name.clone(), skip: Some(lsn), record };
            let skip_row = problem.record.map(|record| ("or skip row", skip(Some(record))));
            // A new copy would overwrite the row that is in the way, which may be another source's.
            let mapped = table.and_then(|table| ledger.map_table(settings, table).ok()).unwrap_or_default();
            let is_safe = code != Code::Collision || !mapped.iter().any(MappedTable::has_other_sources);
            // Where the changes before a new copy are applied first, it gets past nothing but a conflict.
            let helps = table.is_none_or(|table| {
                !ledger.needs_every_change(settings, table.id)
                    || code.is_conflict() && !ledger.is_in(table.id, Phase::is_requested)
            });
            let recopy = (is_safe && helps).then_some(("or recopy", resync));
            let skips = skip_row.into_iter().chain([("or skip it", skip(None))]);
            [("see it", tail), ("once mended", resume)].into_iter().chain(skips).chain(recopy).collect()
        }
    };
    problem.remedies.extend(remedies.into_iter().map(|(purpose, action)| Remedy::new(purpose, action)));
    let awaits_consent = table.filter(|_| needs_consent).map(|table| table.id);
    Stop { problem, awaits_consent, mapping_changed: code == Code::MappingChange }
}
