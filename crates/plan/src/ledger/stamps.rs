//! What tells a subscriber's table from another that has taken its name, as in a restore.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::RangeInclusive;

use walrace_transform::Mapping;

use super::{Ledger, Phase, Tracked};
use crate::target::TargetName;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stamped {
    Bookkeeping(&'static str),
    Target(TargetName),
}

pub struct TableStamp {
    /// To keep, and to give back to the engine the next time.
    pub value: String,
    /// It is another table than the one that had the earlier stamp.
    pub replaced: bool,
    /// When it was made, in the engine's own terms. These overlap for tables that were made at one moment.
    pub made: RangeInclusive<i64>,
}

impl Ledger {
    pub fn stamp(&self, table: &Stamped) -> Option<&str> {
        match table {
            Stamped::Bookkeeping(name) => self.progress.stamps.get(*name).map(String::as_str),
            Stamped::Target(name) => self.claim(name)?.stamp.as_deref(),
        }
    }

    pub fn set_stamp(&mut self, table: &Stamped, stamp: Option<String>) {
        match (table, stamp) {
            (_, stamp) if self.stamp(table) == stamp.as_deref() => {}
            (Stamped::Bookkeeping(name), Some(stamp)) => _ = self.progress.stamps.insert((*name).to_owned(), stamp),
            (Stamped::Bookkeeping(name), None) => _ = self.progress.stamps.remove(*name),
            (Stamped::Target(name), stamp) => self.update_claim(name, |claim| claim.stamp = stamp),
        }
    }

    /// Accepts every table as it is.
    pub(crate) fn forget_stamps(&mut self) {
        self.progress.stamps.clear();
        self.claimed().into_iter().for_each(|name| self.set_stamp(&Stamped::Target(name), None));
    }

    /// The targets of these tables that hold rows which the position accounts for.
    pub fn filled_targets<'a>(
        &self,
        mapping: &Mapping,
        tables: impl Iterator<Item = &'a Tracked>,
    ) -> BTreeSet<TargetName> {
        tables
            .filter(|it| matches!(it.phase, Phase::Loading { into: Some(_), .. } | Phase::Loaded | Phase::Following))
            .flat_map(|tracked| TargetName::fed_by(&tracked.definition, mapping))
            .filter(|target| self.claim(target).is_some())
            .collect()
    }
}

/// A process that was running cannot tell when a restore is over, so for it the tables must have come `at_once`.
pub fn is_whole_restore(found: &[(Stamped, Option<TableStamp>)], at_once: bool) -> bool {
    let Some(stamps) = found.iter().map(|(_, stamp)| stamp.as_ref()).collect::<Option<Vec<_>>>() else { return false };
    let is_bookkeeping = |table: &Stamped| matches!(table, Stamped::Bookkeeping(_));
    let own: Vec<_> =
        found.iter().filter(|it| is_bookkeeping(&it.0)).flat_map(|it| &it.1).filter(|it| it.replaced).collect();
    // Where stamps are coarse times, a table that is replaced as soon as it was made keeps its stamp.
    let is_restored = |stamp: &&TableStamp| stamp.replaced || own.iter().any(|it| it.made == stamp.made);
    let is_one_moment = stamps.iter().map(|it| it.made.start()).max() <= stamps.iter().map(|it| it.made.end()).min();
    !own.is_empty() && stamps.iter().all(is_restored) && (is_one_moment || !at_once)
}

impl Stamped {
    pub const BOOKKEEPING: [Self; 2] = [Self::Bookkeeping("subscription"), Self::Bookkeeping("ledger")];
}

impl fmt::Display for Stamped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bookkeeping(name) => write!(f, "Walrace's {name} table"),
            Self::Target(name) => name.fmt(f),
        }
    }
}
