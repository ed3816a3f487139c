//! The memory that a process may fill with changes, shared among its subscriptions.
//!
//! Each is sure of room for three batches: one that is written, one that is planned, and what is read ahead. The rest is
//! lent to whichever is behind. Nobody waits for a loan, so one subscription cannot hold up another.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// Of control groups version 2, and of version 1.
const LIMIT_FILES: [&str; 2] = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];
/// Version 1 has a number far above this for no limit.
const NO_LIMIT: usize = 1 << 50;
const ASSUMED_LIMIT: usize = 512 << 20;
/// The program, its libraries' buffers, and batches of the least size.
const OVERHEAD: usize = 64 << 20;
const SMALLEST_BATCH: usize = 256 << 10;
const LARGEST_BATCH: usize = 8 << 20;
const BATCHES_EACH: usize = 3;

#[derive(Clone, Default)]
pub struct Budget(Arc<Shared>);

#[derive(Default)]
struct Shared {
    limit: Option<usize>,
    subscriptions: AtomicUsize,
    lent: AtomicUsize,
}

/// Repaid when it is dropped.
pub struct Loan {
    budget: Budget,
    bytes: usize,
}

impl Budget {
    pub fn of_this_container() -> Self {
        let limit = LIMIT_FILES.iter().find_map(|file| std::fs::read_to_string(file).ok()?.trim().parse().ok());
        Self::under(limit.filter(|limit| *limit < NO_LIMIT))
    }

    pub fn under(limit: Option<usize>) -> Self {
        Self(Arc::new(Shared { limit, ..Shared::default() }))
    }

    pub fn share_among(&self, subscriptions: usize) {
        self.0.subscriptions.store(subscriptions, Relaxed);
    }

    /// The size of the batches that each subscription is sure of.
    pub fn batch(&self) -> usize {
        (self.bytes() / 2 / self.batches()).clamp(SMALLEST_BATCH, LARGEST_BATCH)
    }

    pub fn borrow(&self, bytes: usize) -> Option<Loan> {
        let spare = self.bytes().saturating_sub(self.batches() * self.batch());
        let lend = |lent: usize| lent.checked_add(bytes).filter(|lent| *lent <= spare);
        self.0.lent.fetch_update(Relaxed, Relaxed, lend).ok().map(|_| Loan { budget: self.clone(), bytes })
    }

    /// A row passes through in up to three copies. Without a limit, only PostgreSQL's own bounds it.
    pub fn largest_row(&self) -> usize {
        self.0.limit.map_or(usize::MAX, |limit| (limit.saturating_sub(OVERHEAD) / 3).max(LARGEST_BATCH))
    }

    /// For each queue between the store and a batch.
    pub(crate) fn read_ahead(&self) -> usize {
        self.batch() / 2
    }

    /// For the records that one subscription has read and another has yet to.
    pub(crate) fn shared_reading(&self) -> usize {
        (self.bytes() / 4).min(4 * LARGEST_BATCH)
    }

    /// Statements, and the allocator's spare pages, take as much again as the changes do.
    fn bytes(&self) -> usize {
        self.0.limit.unwrap_or(ASSUMED_LIMIT) / 4
    }

    fn batches(&self) -> usize {
        BATCHES_EACH * self.0.subscriptions.load(Relaxed).max(1)
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.budget.0.lent.fetch_sub(self.bytes, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn batches_shrink_with_the_limit_and_with_company() {
        let batch = |limit: usize, subscriptions| {
            let budget = Budget::under(Some(limit << 20));
            budget.share_among(subscriptions);
            budget.batch() >> 10
        };
        assert_eq!(
            [batch(512, 1), batch(512, 20), batch(96, 1), batch(8192, 20), batch(64, 99)],
            [8192, 1092, 4096, 8192, 256]
        );
    }

    #[test]
    fn loans_come_from_what_nobody_is_sure_of_and_are_repaid() {
        let budget = Budget::under(Some(512 << 20));
        let loan = budget.borrow(104 << 20);
        assert!(loan.is_some() && budget.borrow(1).is_none());
        drop(loan);
        assert!(budget.borrow(usize::MAX).is_none() && budget.borrow(1).is_some());
    }
}
