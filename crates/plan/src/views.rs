//! What stands for a partitioned table on a subscriber that has no partitions: a view of all its parts.

use std::collections::{BTreeMap, BTreeSet};

use crate::ledger::{Ledger, Phase};
use crate::settings::Settings;
use crate::target::TargetName;

#[derive(Clone, Debug, PartialEq)]
pub struct View {
    pub name: TargetName,
    /// Those that all its parts have. They differ while a change has reached only some, or under a mapping.
    pub columns: Vec<String>,
    pub parts: Vec<TargetName>,
}

impl View {
    /// One for each partitioned table that has partitions on the subscriber under their own names.
    pub fn all(ledger: &Ledger, settings: &Settings) -> Vec<Self> {
        let mut views = BTreeMap::<TargetName, Self>::new();
        let mapped = || ledger.tables().filter(|it| !matches!(it.phase, Phase::Unmapped)).map(|it| &it.definition);
        for source in mapped().filter(|source| source.facts.partitioned_ancestors().next().is_some()) {
            let part = TargetName::of(source);
            let feeds = ledger.map_table(settings, source).unwrap_or_default();
            let feed = feeds.iter().find(|feed| feed.target() == part && feed.writes_rows_itself());
            let Some(layout) = feed.and_then(|feed| ledger.claim(&part)?.layout(feed)) else { continue };
            let columns: Vec<_> = layout.carried().map(|column| column.name.clone()).collect();
            for ancestor in source.facts.partitioned_ancestors() {
                let name = TargetName { schema: ancestor.schema.clone(), name: ancestor.name.clone() };
                let first = || Self { name: name.clone(), columns: columns.clone(), parts: Vec::new() };
                let view = views.entry(name.clone()).or_insert_with(first);
                view.columns.retain(|column| columns.contains(column));
                view.parts.push(part.clone());
            }
        }
        if views.is_empty() {
            return Vec::new();
        }
        let targets: BTreeSet<_> = mapped().flat_map(|source| TargetName::fed_by(source, &settings.mapping)).collect();
        views.into_values().filter(|view| !view.columns.is_empty() && !targets.contains(&view.name)).collect()
    }
}
