//! Binding tables to their targets as those are now.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use tokio::time::Instant;
use walrace_event::{Action, Problem, Table, TableId};
use walrace_plan::ledger::Ledger;
use walrace_plan::{Binding, Feed, MappedTable, Settings, Target, money};
use walrace_subscriber::Subscriber;

use crate::tables;

/// How long a description of a subscriber table is trusted. A failure has it read again at once.
const LIFE: Duration = Duration::from_secs(10);

/// The bindings that a session has made.
pub(crate) struct Bindings {
    by_table: HashMap<TableId, Binding>,
    since: Instant,
    revision: u64,
}

impl Bindings {
    pub(crate) fn new() -> Self {
        Self { by_table: HashMap::default(), since: Instant::now(), revision: 0 }
    }

    /// Grows whenever one is forgotten.
    pub(crate) fn revision(&self) -> u64 {
        self.revision
    }

    pub(crate) fn get(&self, table: TableId) -> Option<Binding> {
        self.by_table.get(&table).cloned()
    }

    pub(crate) fn tables(&self) -> impl Iterator<Item = TableId> {
        self.by_table.keys().copied()
    }

    pub(crate) fn insert(&mut self, table: TableId, binding: Binding) {
        self.by_table.insert(table, binding);
    }

    pub(crate) fn forget(&mut self, table: TableId) {
        self.revision += u64::from(self.by_table.remove(&table).is_some());
    }

    pub(crate) fn clear(&mut self) {
        *self = Self { revision: self.revision + 1, ..Self::new() };
    }

    pub(crate) fn expire(&mut self) {
        if self.since.elapsed() > LIFE {
            self.clear();
        }
    }
}

/// Alters nothing.
pub(crate) async fn resolve(
    db: &mut dyn Subscriber,
    ledger: &Ledger,
    settings: &Settings,
    source: &Arc<Table>,
) -> Result<Binding, Problem> {
    let mut feeds = Vec::new();
    for mapped in ledger.map_table(settings, source)? {
        let name = mapped.target();
        let missing = || {
            Problem::setup(
                format!("the subscriber has no table {name}"),
                Action::resync(&settings.name, [source.to_string()]),
            )
        };
        let target = match mapped.projection.has_target {
            true => Some(tables(db)?.describe(&name).await?.ok_or_else(missing)?),
            false => None,
        };
        feeds.push(Arc::new(bind(db, &mapped, target)?));
    }
    Ok(feeds.into())
}

pub(crate) fn bind(db: &mut dyn Subscriber, mapped: &MappedTable, target: Option<Target>) -> Result<Feed, Problem> {
    let feed = Feed::bind(mapped, target)?;
    let scale = db.tables().map_or(money::USUAL_SCALE, |tables| tables.money_scale());
    money::require_same_amounts(&feed, scale).map(|()| feed)
}
