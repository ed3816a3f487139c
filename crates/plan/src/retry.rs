//! What to do when a batch fails. Each failure makes the next attempt smaller or more careful, so everything before the
//! change at fault commits, and that change meets the subscription's policy alone.

use walrace_event::Code;

use crate::settings::OnConflict;

/// How the next batch is to be tried. `limit` is the most transactions in a batch: a failure halves it, and each success
/// doubles it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retry {
    Plain {
        limit: usize,
    },
    /// The same batch again, overwriting its conflicts.
    Overwriting {
        limit: usize,
    },
    /// One transaction, written with more caution.
    Alone {
        limit: usize,
        mode: WriteMode,
    },
}

/// How to write a batch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct WriteMode {
    /// Fold ordered tables too, and park what collides across a barrier: a deferred constraint may have allowed the
    /// publisher an order that the subscriber refuses.
    pub fold_all: bool,
    /// Insert a row that is missing, and replace one that is in the way.
    pub overwrite: bool,
    /// Narrow a failed statement down to its rows, and follow this policy for each.
    pub narrow: Option<OnConflict>,
}

#[derive(Clone, Copy, Debug)]
pub struct Failure {
    pub code: Code,
    /// How many the batch had. One that was written in parts counts as one.
    pub transactions: usize,
    /// A tracked table has the blame.
    pub has_table: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    TryAgain,
    /// Reconcile the table later if it is a mirror, and then call `explained` or `unexplained`.
    SetTableAside,
    /// Read ahead in the log for DDL that explains the failure, and then call `explained` or `unexplained`.
    LookForDdl,
    Stop,
}

impl Default for Retry {
    fn default() -> Self {
        Self::Plain { limit: usize::MAX }
    }
}

impl Retry {
    pub fn mode(self) -> WriteMode {
        match self {
            Self::Plain { .. } => WriteMode::default(),
            Self::Overwriting { .. } => WriteMode { overwrite: true, ..WriteMode::default() },
            Self::Alone { mode, .. } => mode,
        }
    }

    pub fn most_transactions(self) -> usize {
        if matches!(self, Self::Alone { .. }) { 1 } else { self.limit() }
    }

    pub fn after_success(self) -> Self {
        Self::Plain { limit: self.limit().saturating_mul(2) }
    }

    pub fn failed(&mut self, failure: Failure, policy: OnConflict) -> Next {
        let alone = failure.transactions == 1;
        match failure.code {
            // What was valid on the publisher must apply, so a collision is no conflict until the order is ruled out.
            Code::Collision if !self.mode().fold_all && alone => {
                self.alone(WriteMode { fold_all: true, ..self.mode() })
            }
            Code::Collision if !self.mode().fold_all => self.halve(failure),
            Code::Doubt | Code::SchemaChange if alone => Next::Stop,
            Code::Doubt | Code::SchemaChange | Code::InUse if !alone => self.halve(failure),
            _ if !failure.has_table => self.unexplained(failure, policy),
            Code::InUse => Next::SetTableAside,
            _ => Next::LookForDdl,
        }
    }

    /// The cause has been dealt with, or will be once the transaction at fault stands alone.
    pub fn explained(&mut self, failure: Failure) -> Next {
        self.halve(failure)
    }

    pub fn unexplained(&mut self, failure: Failure, policy: OnConflict) -> Next {
        let overwrites = policy == OnConflict::Overwrite && failure.code.is_conflict();
        match *self {
            Self::Plain { limit } if overwrites => {
                *self = Self::Overwriting { limit };
                Next::TryAgain
            }
            Self::Alone { mode, .. } if overwrites && !mode.overwrite => {
                self.alone(WriteMode { overwrite: true, ..mode })
            }
            Self::Alone { mode, .. } if mode.narrow.is_some() => Next::Stop,
            _ if failure.transactions > 1 => self.halve(failure),
            _ => self.alone(WriteMode { narrow: Some(policy), ..self.mode() }),
        }
    }

    fn halve(&mut self, failure: Failure) -> Next {
        *self = Self::Plain { limit: (failure.transactions / 2).max(1) };
        Next::TryAgain
    }

    fn alone(&mut self, mode: WriteMode) -> Next {
        *self = Self::Alone { limit: self.limit(), mode };
        Next::TryAgain
    }

    fn limit(self) -> usize {
        let (Self::Plain { limit } | Self::Overwriting { limit } | Self::Alone { limit, .. }) = self;
        limit
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each attempt at a backlog whose first transaction always fails, as its size and the letters of its mode.
    fn attempts(code: Code, policy: OnConflict, backlog: usize) -> String {
        let (mut retry, mut attempts) = (Retry::default(), Vec::new());
        loop {
            let (mode, transactions) = (retry.mode(), retry.most_transactions().min(backlog));
            let letters = [(mode.fold_all, "f"), (mode.overwrite, "o"), (mode.narrow.is_some(), "n")];
            let letters: String = letters.iter().filter(|it| it.0).map(|it| it.1).collect();
            attempts.push(format!("{transactions}{letters}"));
            let failure = Failure { code, transactions, has_table: true };
            let next = match retry.failed(failure, policy) {
                Next::LookForDdl | Next::SetTableAside => retry.unexplained(failure, policy),
                next => next,
            };
            if next == Next::Stop {
                return attempts.join(" ");
            }
        }
    }

    #[test]
    fn a_failure_is_narrowed_to_one_change_before_it_stops() {
        assert_eq!(attempts(Code::Conflict, OnConflict::Stop, 9), "9 4 2 1 1n");
        assert_eq!(attempts(Code::Rejected, OnConflict::Overwrite, 2), "2 1 1n");
        assert_eq!(attempts(Code::InUse, OnConflict::Stop, 2), "2 1 1n");
    }

    #[test]
    fn a_collision_meets_the_policy_only_once_the_order_is_ruled_out() {
        assert_eq!(attempts(Code::Collision, OnConflict::Overwrite, 4), "4 2 1 1f 1fo 1fon");
        assert_eq!(attempts(Code::Collision, OnConflict::Skip, 1), "1 1f 1fn");
    }

    #[test]
    fn conflicts_are_overwritten_for_a_whole_batch_at_once() {
        assert_eq!(attempts(Code::Conflict, OnConflict::Overwrite, 2), "2 2o 1 1o 1on");
    }

    #[test]
    fn what_needs_an_operator_stops_as_soon_as_it_stands_alone() {
        assert_eq!(attempts(Code::Doubt, OnConflict::Skip, 4), "4 2 1");
    }

    #[test]
    fn batches_grow_again_after_a_success() {
        let retry = Retry::Alone { limit: 3, mode: WriteMode { fold_all: true, ..WriteMode::default() } };
        assert_eq!(retry.after_success(), Retry::Plain { limit: 6 });
    }
}
