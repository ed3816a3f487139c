//! What tells a table from another that has taken its name, as in a restore.

use std::fmt;
use std::ops::RangeInclusive;

use super::TargetName;
use super::flat::flat_name;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stamped {
    Bookkeeping(&'static str),
    Target(TargetName),
}

pub(crate) struct Stamp {
    /// To keep, and to give back to the engine the next time.
    pub(crate) value: String,
    /// It is another table than the one that had the earlier stamp.
    pub(crate) replaced: bool,
    /// When it was made, in the engine's own terms. These overlap for tables that were made at one moment.
    pub(crate) made: RangeInclusive<i64>,
}

impl Stamped {
    pub(crate) const BOOKKEEPING: [Self; 2] = [Self::Bookkeeping("subscription"), Self::Bookkeeping("ledger")];

    pub(super) fn flat_name(&self) -> String {
        match self {
            Self::Bookkeeping(name) => format!("walrace_{name}"),
            Self::Target(name) => flat_name(name),
        }
    }
}

impl fmt::Display for Stamped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bookkeeping(name) => write!(f, "Walrace's {name} table"),
            Self::Target(name) => name.fmt(f),
        }
    }
}
