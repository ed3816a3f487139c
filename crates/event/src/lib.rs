mod position;
pub use position::{Generation, Lsn, Offset, ParseLsnError, Position, Sequence, Timestamp};
