use serde::{Deserialize, Serialize};

/// Narrows the doubt that is the log's next record: all that the stream omitted is that these rows have gone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LostRows {
    pub table: u32,
    /// SQL that is true of those rows, and of none that the table still has.
    pub condition: String,
    /// The columns that it reads.
    pub columns: Vec<String>,
}

impl LostRows {
    pub const FACT: &str = "lost_rows";

    pub fn from_json(json: &[u8]) -> Option<Self> {
        serde_json::from_slice(json).ok()
    }
}
