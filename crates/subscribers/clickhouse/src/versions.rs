//! Which of the rows that have been written count.
//!
//! A version's upper half is its *period*, which names a partition of recent changes. A writer enters a new period only by
//! a commit. So one that has lost the lease stays in the last period that it committed, and its successor, which starts
//! in a later one, can declare all between the two void.

use walrace_event::{Code, Problem};

pub(crate) const PERIOD: u64 = 1 << 32;
/// Periods are seconds of the server's clock, since 2025.
pub(crate) const CLOCK: &str = "toUInt64(toUnixTimestamp(now()) - 1735689600)";

/// What one commit makes visible.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Visible {
    /// All up to here that counts is in the bases.
    pub(crate) floor: u64,
    pub(crate) top: u64,
    /// Ranges that were rolled back, or left by a dead writer. Each includes both its ends.
    pub(crate) voids: Vec<(u64, u64)>,
}

/// A transaction's view of its own writes.
#[derive(Default)]
pub(crate) struct Versions {
    pub(crate) visible: Visible,
    /// `top` at the start of the transaction, and at each savepoint.
    marks: Vec<u64>,
}

impl Visible {
    pub(crate) fn raise_floor(&mut self, floor: u64) {
        self.floor = self.floor.max(floor);
        self.voids.retain(|(_, last)| *last > floor);
    }

    /// Passes over all versions before `next`.
    pub(crate) fn skip_to(&mut self, next: u64) {
        let first = self.top + 1;
        self.top = next;
        self.void_from(first);
    }

    fn void_from(&mut self, mut first: u64) {
        if first <= self.top {
            while let Some(earlier) = self.voids.pop_if(|(_, last)| *last + 1 >= first) {
                first = first.min(earlier.0);
            }
            self.voids.push((first, self.top));
        }
    }
}

impl Versions {
    pub(crate) fn after(visible: Visible) -> Self {
        Self { visible, marks: Vec::new() }
    }

    /// Returns the first of `count` new versions.
    pub(crate) fn take(&mut self, count: u64) -> Result<u64, Problem> {
        let first = self.visible.top + 1;
        if first % PERIOD + count >= PERIOD {
            return Err(Problem::new(Code::Rejected, "one transaction can write at most 2 billion rows to ClickHouse"));
        }
        self.visible.top += count;
        Ok(first)
    }

    pub(crate) fn is_open(&self) -> bool {
        !self.marks.is_empty()
    }

    /// Begins the transaction, or a savepoint within it.
    pub(crate) fn mark(&mut self) {
        self.marks.push(self.visible.top);
    }

    pub(crate) fn end_savepoint(&mut self, keep: bool) {
        if let Some(mark) = self.marks.pop().filter(|_| !keep) {
            self.visible.void_from(mark + 1);
        }
    }

    pub(crate) fn roll_back(&mut self) {
        self.marks.truncate(1);
        self.end_savepoint(false);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exactly_what_was_undone_is_void() {
        let (mut random, mut versions) = (fastrand::Rng::with_seed(1), Versions::default());
        let (mut kept, mut marks) = (Vec::new(), Vec::new());
        for _ in 0..2000 {
            let keep = random.bool();
            match random.u8(..4) {
                0 => {
                    marks.push(kept.len());
                    versions.mark();
                }
                1 => kept.push(versions.take(1).unwrap()),
                2 => {
                    marks.pop().filter(|_| !keep).into_iter().for_each(|mark| kept.truncate(mark));
                    versions.end_savepoint(keep);
                }
                _ => {
                    marks.drain(..).take(usize::from(!keep)).for_each(|mark| kept.truncate(mark));
                    if keep { versions = Versions::after(versions.visible) } else { versions.roll_back() }
                }
            }
            let Visible { top, voids, .. } = &versions.visible;
            let counts = |version: &u64| voids.iter().all(|(first, last)| !(first..=last).contains(&version));
            assert_eq!((1..=*top).filter(counts).collect::<Vec<_>>(), kept);
        }
    }

    #[test]
    fn a_writer_cannot_leave_its_period() {
        let mut versions = Versions::after(Visible { top: 5 * PERIOD, ..Visible::default() });
        assert_eq!(versions.take(PERIOD - 2).unwrap(), 5 * PERIOD + 1);
        assert!(versions.take(1).is_err());
    }
}
