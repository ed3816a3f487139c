//! Whose topics these are. Whoever is about to fence, read, reset or delete them compares this with its own publisher.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A publisher's database.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Source {
    /// The cluster's system identifier.
    pub system: u64,
    pub database: String,
    /// The database's OID, which a rename keeps. Zero if it is not known.
    pub database_id: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owner {
    /// Names these topics for as long as they exist, through every reset. Zero until a capture has recorded it.
    pub log: i64,
    pub source: Source,
    /// How the last capture reached the database, without its password.
    pub address: String,
}

impl Source {
    /// A database may be renamed, or dropped and created again, and stay the same publisher.
    pub fn is(&self, other: &Self) -> bool {
        let same_id = self.database_id != 0 && self.database_id == other.database_id;
        self.system == other.system && (self.database == other.database || same_id)
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "database \"{}\" of the cluster with system identifier {}", self.database, self.system)
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.address.as_str() {
            "" => self.source.fmt(f),
            address => write!(f, "{} ({address})", self.source),
        }
    }
}
