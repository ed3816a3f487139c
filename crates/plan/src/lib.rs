//! What apply decides. Nothing here does I/O or reads a clock, so every decision can be tested by itself.
//!
//! A *table* is published. Each entry of the mapping makes a *mapped table* of it, and a mapped table that is bound to a
//! *target* on the subscriber is a *feed*. A table's feeds are its *binding*. The *ledger* is what a subscription stores
//! about itself, and a *claim* is the ledger's record of one target.

pub mod computed;
pub mod diff;
mod edit;
pub mod family;
mod feed;
pub mod indexes;
pub mod keys;
pub mod ledger;
mod lookahead;
mod mapped;
pub mod money;
mod order;
mod overlap;
mod placement;
mod planner;
mod retry;
mod route;
mod settings;
pub mod skipped;
pub mod snapshot;
mod stop;
pub mod sync;
mod target;
mod views;

pub use edit::{Edit, Skip, Skipping, Stamp};
pub use feed::{Binding, Feed, Lookup, Strength};
pub use lookahead::Lookahead;
pub use mapped::{FeedId, MappedTable, Others};
pub use order::Order;
pub use overlap::{Division, Footprint};
pub use placement::{Placement, place};
pub use planner::{Fold, Net, Planner, Step};
pub use retry::{Failure, Next, Retry, WriteMode};
pub use route::{Barrier, Counts, Plan, Routes};
pub use settings::{
    Capabilities, Initial, OnConflict, OnDoubt, OnDrop, OnMappingChange, OnSchemaChange, Relay, Settings,
};
pub use stop::stop_for;
pub use target::{Found, Place, Target, TargetColumn, TargetIndex, TargetName};
pub use views::View;
