//! Comparing a target with what it should hold, for `verify`.

use async_trait::async_trait;
use walrace_event::Problem;
use walrace_plan::{Feed, Place, TargetName};

/// None of this needs the lease.
#[async_trait]
pub trait Comparison: Send {
    /// Makes the feed an empty `Place::Scratch`, in place of any that was there.
    async fn open_scratch(&mut self, feed: &Feed) -> Result<(), Problem>;
    /// Gives a loaded scratch table the feed's side index, so that changes can be applied to it. Returns its name.
    async fn adopt_scratch(&mut self, feed: &Feed) -> Result<TargetName, Problem>;
    /// Begins a transaction that sees the bookkeeping and every target as they are at one moment, writes only to scratch
    /// tables, and holds up no writer. It ends with a rollback.
    async fn begin_frozen(&mut self) -> Result<(), Problem>;
    /// The published tables of which the subscription has recorded a skipped change, by their names at that time.
    async fn tables_with_skips(&mut self) -> Result<Vec<TargetName>, Problem>;
    /// How the target differs from the scratch table, with up to `samples` keys of each kind.
    async fn compare(&mut self, feed: &Feed, samples: usize) -> Result<Differences, Problem>;
    /// The target's rows that have the written values of a row in that side table of `whole`, and not its other values.
    async fn compare_computed(
        &mut self,
        feed: &Feed,
        whole: &Feed,
        side: Place,
        samples: usize,
    ) -> Result<Difference, Problem>;
}

/// How a subscriber table differs from what it should hold.
#[derive(Debug, Default)]
pub struct Differences {
    pub missing: Difference,
    pub extra: Difference,
    /// The same key with other values. Without a key, such a row counts as missing and as extra.
    pub different: Difference,
}

#[derive(Debug, Default)]
pub struct Difference {
    pub rows: u64,
    /// Some of the keys, or of the whole rows where there is no key, as text.
    pub samples: Vec<String>,
}

impl Differences {
    /// For queries that number the kinds in the order of the fields.
    pub fn of_kind(&mut self, kind: i32) -> &mut Difference {
        match kind {
            0 => &mut self.missing,
            1 => &mut self.extra,
            _ => &mut self.different,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.missing.rows + self.extra.rows + self.different.rows == 0
    }
}
