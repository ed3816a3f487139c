//! An error as data: what kind it is, where it arose, and what can be done about it. It is stored and sent in this form,
//! and becomes text only where it is shown.

mod render;

use std::error::Error;
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Lsn, Sequence, TableId, Timestamp};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Problem(Box<Details>);

/// 0.1.0 stored only `cause`, with its remedies as part of the text.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Details {
    pub code: Code,
    /// What went wrong. It holds no row value or secret.
    pub cause: String,
    /// The published table at fault, as `schema.name`.
    pub table: Option<String>,
    #[serde(skip)]
    pub table_id: Option<TableId>,
    /// The subscriber's column at fault, if its server named one.
    #[serde(skip)]
    pub column: Option<String>,
    /// Of the source transaction at fault.
    pub lsn: Option<Lsn>,
    pub commit_time: Option<Timestamp>,
    /// The number of the change in the log.
    pub record: Option<Sequence>,
    pub remedies: Vec<Remedy>,
    /// What mends this and the same for every other table, present and future. `check` gives it when there are many.
    #[serde(skip)]
    pub remedy_for_all: Option<String>,
    #[serde(skip)]
    source: Option<Arc<dyn Error + Send + Sync>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    /// A server cannot be reached or is busy, or another instance has taken over.
    Unavailable,
    /// Capture has not begun the log yet.
    NoLog,
    /// The log cannot be read or written from where it was left.
    BrokenLog,
    /// The log, a slot or the bookkeeping belongs to another configuration.
    Foreign,
    /// A setting, a right or a table has to be changed first.
    Setup,
    /// Another row has the same value under a unique index or exclusion constraint.
    Collision,
    /// The row is missing, or breaks another constraint.
    Conflict,
    /// A table may have changed with no change records.
    Doubt,
    /// DDL cannot run while the open transaction has rows of the table, or cannot convert those that it has.
    InUse,
    /// A schema changed, and the subscription is not to follow by itself.
    SchemaChange,
    MappingChange,
    /// A restore or the like has replaced some of the subscriber's tables.
    Replaced,
    /// An operator holds the subscription.
    Paused,
    /// Anything else, such as a value that does not fit. No conflict policy passes over it.
    #[default]
    #[serde(other)]
    Rejected,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Remedy {
    /// What it is for, such as "or skip it".
    pub purpose: String,
    pub action: Action,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// Something to do outside Walrace, in words or SQL.
    Advice(String),
    Resume {
        subscription: String,
        skip: Option<Lsn>,
        /// Of that transaction, only this change is passed over.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        record: Option<Sequence>,
    },
    /// With no tables, all of them.
    Resync {
        subscription: String,
        tables: Vec<String>,
        take_over: bool,
    },
    Reset {
        publication: String,
        take_over: bool,
    },
    Teardown {
        publication: String,
    },
    Tail {
        publication: String,
        lsn: Lsn,
    },
    Status,
    Check,
}

impl Problem {
    pub fn new(code: Code, cause: impl Into<String>) -> Self {
        Self(Box::new(Details { code, cause: cause.into(), ..Details::default() }))
    }

    /// Keeps the error as its source.
    pub fn from_error(code: Code, error: impl Error + Send + Sync + 'static) -> Self {
        Self::new(code, error.to_string()).with_source(error)
    }

    pub fn setup(cause: impl Into<String>, remedy: impl Into<Action>) -> Self {
        Self::new(Code::Setup, cause).with_remedy(Remedy::mend(remedy))
    }

    pub fn unavailable(cause: impl Into<String>) -> Self {
        Self::new(Code::Unavailable, cause)
    }

    /// A problem with the rows or the definition of one published table.
    pub fn of_table(table: TableId, code: Code, cause: impl Into<String>) -> Self {
        Self::new(code, cause).for_table(table)
    }

    /// The one rule for whether to try again unchanged, or to stop and wait for an operator.
    pub fn is_transient(&self) -> bool {
        matches!(self.code, Code::Unavailable | Code::NoLog)
    }

    /// The snapshot that is being loaded does not fit the table `beside`, which is of another time. A new snapshot may.
    pub fn outdated_snapshot(beside: TableId, cause: String) -> Self {
        Self::of_table(beside, Code::Unavailable, cause)
    }

    /// No other transient problem has a table.
    pub fn is_outdated_snapshot(&self) -> bool {
        self.is_transient() && self.table_id.is_some()
    }

    pub fn with_source(mut self, error: impl Error + Send + Sync + 'static) -> Self {
        self.0.source = Some(Arc::new(error));
        self
    }

    pub fn with_remedy(mut self, remedy: Remedy) -> Self {
        self.remedies.push(remedy);
        self
    }

    pub fn for_table(mut self, table: TableId) -> Self {
        self.table_id.get_or_insert(table);
        self
    }

    pub fn at_record(mut self, record: Sequence) -> Self {
        self.record = Some(record);
        self
    }

    /// Puts what was being done before the cause.
    pub fn context(mut self, doing: impl fmt::Display) -> Self {
        self.cause = format!("{doing}: {}", self.cause);
        self
    }

    /// Blames a lasting problem on a table, unless one has the blame already. `doing` reads like "cannot update crm.people".
    pub fn in_table(mut self, table: TableId, doing: impl fmt::Display) -> Self {
        if self.is_transient() || self.table_id.is_some() {
            return self;
        }
        if self.code == Code::BrokenLog {
            self.code = Code::Rejected;
        }
        match self.column.clone() {
            Some(column) => self.context(format_args!("{doing}, column {column}")).for_table(table),
            None => self.context(doing).for_table(table),
        }
    }
}

impl Code {
    /// Whether `on_conflict` has a say in it.
    pub fn is_conflict(self) -> bool {
        matches!(self, Self::Collision | Self::Conflict)
    }
}

impl Remedy {
    pub fn new(purpose: &str, action: impl Into<Action>) -> Self {
        Self { purpose: purpose.to_owned(), action: action.into() }
    }

    pub fn mend(action: impl Into<Action>) -> Self {
        Self::new("mend it", action)
    }
}

impl Action {
    pub fn resume(subscription: &str) -> Self {
        Self::Resume { subscription: subscription.to_owned(), skip: None, record: None }
    }

    pub fn resync(subscription: &str, tables: impl IntoIterator<Item = String>) -> Self {
        Self::Resync { subscription: subscription.to_owned(), tables: tables.into_iter().collect(), take_over: false }
    }
}

impl From<String> for Action {
    fn from(advice: String) -> Self {
        Self::Advice(advice)
    }
}

impl From<&str> for Action {
    fn from(advice: &str) -> Self {
        Self::Advice(advice.to_owned())
    }
}

impl Deref for Problem {
    type Target = Details;

    fn deref(&self) -> &Details {
        &self.0
    }
}

impl DerefMut for Problem {
    fn deref_mut(&mut self) -> &mut Details {
        &mut self.0
    }
}

impl Error for Problem {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}
