//! What a log takes of the stream, beyond what the publication decides.

/// Of the logical messages that Walrace itself writes.
pub(crate) const MESSAGE_PREFIX: &str = "walrace";

#[derive(Clone, Debug, Default)]
pub struct Contents {
    /// The prefixes of logical messages, or `*` for all.
    pub messages: Vec<String>,
    pub origin: Origin,
}

/// Whose transactions it takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Origin {
    #[default]
    Any,
    /// Only those with no replication origin, which no replicator wrote.
    None,
}

impl Contents {
    pub fn is_own_prefix(prefix: &[u8]) -> bool {
        prefix == MESSAGE_PREFIX.as_bytes()
    }

    pub(crate) fn takes_message(&self, prefix: &[u8]) -> bool {
        !Self::is_own_prefix(prefix) && self.messages.iter().any(|listed| listed == "*" || listed.as_bytes() == prefix)
    }
}
