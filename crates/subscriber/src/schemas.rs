//! A subscriber that speaks the publisher's SQL, and so can have its whole schema.

use std::pin::Pin;

use async_trait::async_trait;
use walrace_event::Problem;
use walrace_plan::Feed;
use walrace_schema::{ConcurrentIndex, Schema};

/// Work on a connection of its own, which ends if it is dropped.
pub type Background = Pin<Box<dyn Future<Output = Result<(), Problem>> + Send>>;

/// All of this is for use in a transaction. A lock that does not come soon is a transient problem, and after any problem
/// the transaction goes on as if the call had not been made.
#[async_trait]
pub trait Schemas: Send {
    /// The server's major version.
    fn version(&self) -> u32;
    /// These relations, by schema and name, with those that they hang together with, and all that is no relation. With
    /// `None`, everything.
    async fn read(&mut self, relations: Option<&[(String, String)]>) -> Result<Schema, Problem>;
    /// Each of these roles that exists, with each role whose rights it has.
    async fn memberships(&mut self, roles: &[&str]) -> Result<Vec<(String, String)>, Problem>;
    async fn run_together(&mut self, statements: &[String]) -> Result<(), Problem>;
    /// `None` if the table is so small that the index is better built at once.
    async fn index_builder(&mut self, index: &ConcurrentIndex) -> Result<Option<Background>, Problem>;
    /// Computes the generated columns again where that changes them, in the target's rows that the stage of `whole` has.
    async fn generate_again(&mut self, feed: &Feed, whole: &Feed) -> Result<(), Problem>;
    /// Brings each sequence, by schema and name, up to a value. It lowers none. Returns those that it could not set.
    async fn keep_up(&mut self, sequences: &[(String, String, i64)]) -> Result<Vec<usize>, Problem>;
}
