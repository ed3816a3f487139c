//! How a mapping wants a column store to keep a table.

use serde::{Deserialize, Serialize};

/// Columns go by their names after mapping.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Storage {
    /// What rows are sorted by, before their key.
    pub order_by: Vec<String>,
    pub partition_by: Option<(String, Period)>,
    /// A column of time, and how many seconds later its row expires.
    pub ttl: Option<(String, u64)>,
    /// Every change stays, as a row of its own.
    pub history: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Period {
    Day,
    Month,
    Year,
}

impl Storage {
    /// Those that decide where a row is kept, and for how long. One may come twice.
    pub fn columns(&self) -> impl Iterator<Item = &String> {
        self.order_by.iter().chain(self.time_columns())
    }

    pub fn time_columns(&self) -> impl Iterator<Item = &String> {
        self.partition_by.iter().map(|it| &it.0).chain(self.ttl.iter().map(|it| &it.0))
    }
}
