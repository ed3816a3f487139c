//! Views under partitioned tables' names, in an engine that has no partitions.
//!
//! DDL may commit by itself, so the ledger cannot say which views are Walrace's. Each bears a mark instead: an alias that
//! names its subscription and its content. A view with no mark is the user's, and one with the mark of another
//! subscription is that one's for as long as it exists.

use std::collections::HashSet;

use async_trait::async_trait;
use walrace_event::{Code, Problem};
use walrace_plan::{TargetName, View};

use crate::dialect::{Dialect, join, list};
use crate::engine::Database;
use crate::flat::flat_name;

/// How the alias starts.
pub const MARK: &str = "walrace_view_";
/// SQLite allows 500 terms in one compound SELECT.
const MOST_TERMS: usize = 250;

/// Names are flat, and not quoted.
#[async_trait]
pub trait ViewCatalog: Database {
    /// The name and definition of each view that has [`MARK`] in it, or of the `only` one.
    async fn marked_views(&mut self, only: Option<&str>) -> Result<Vec<(String, String)>, Problem>;
    async fn is_taken(&mut self, name: &str) -> Result<bool, Problem>;
    /// Whether a definition that has the right mark still is this query.
    fn is_intact(&self, definition: &str, query: &str) -> bool;
    /// Creates or replaces the view, or with no query drops it.
    async fn put_view(&mut self, name: &str, query: Option<&str>) -> Result<(), Problem>;
}

pub async fn set(db: &mut dyn ViewCatalog, views: &[View], run: bool) -> Result<Vec<Problem>, Problem> {
    let (owner, mut own) = (owner_mark(&db.bookkeeping().subscription), own_views(db, None).await?);
    let (mut problems, mut names) = (Vec::new(), HashSet::new());
    for view in views {
        let name = flat_name(&view.name);
        let content = crc32fast::hash(query(db.dialect(), view, "t").as_bytes());
        let mark = format!("{owner}{content:08x}");
        let query = query(db.dialect(), view, &mark);
        let present = own.iter().position(|(other, _)| other.eq_ignore_ascii_case(&name)).map(|at| own.remove(at).1);
        let outcome = match present {
            Some(definition) if definition.contains(&mark) && db.is_intact(&definition, &query) => Ok(()),
            None if names.contains(&name.to_ascii_lowercase()) || db.is_taken(&name).await? => Err(Problem::setup(
                "something else has its name",
                format!("if you want the view, drop or rename {name} on the subscriber, and restart apply"),
            )),
            _ if run => db.put_view(&name, Some(&query)).await,
            _ => Err(Problem::setup("it is missing or out of date", "see why in apply's log, and restart apply")),
        };
        names.insert(name.to_ascii_lowercase());
        problems.extend(lasting(outcome, format!("no view of Walrace's shows the partitions of {}", view.name))?);
    }
    // A view that an ended subscription left still shows that one's tables.
    for (name, _) in own.iter().filter(|(_, definition)| run && definition.contains(&owner)) {
        problems.extend(lasting(db.put_view(name, None).await, format!("cannot drop the view {name}"))?);
    }
    Ok(problems)
}

pub async fn drop(db: &mut dyn ViewCatalog, name: &TargetName) -> Result<bool, Problem> {
    let Some((name, _)) = own_views(db, Some(&flat_name(name))).await?.pop() else { return Ok(false) };
    db.put_view(&name, None).await.map(|()| true)
}

fn lasting(outcome: Result<(), Problem>, context: String) -> Result<Option<Problem>, Problem> {
    match outcome {
        Err(problem) if problem.is_transient() || problem.code == Code::InUse => Err(problem),
        outcome => Ok(outcome.err().map(|problem| problem.context(context))),
    }
}

/// The marked views that no other subscription has.
async fn own_views(db: &mut dyn ViewCatalog, only: Option<&str>) -> Result<Vec<(String, String)>, Problem> {
    let mut views = db.marked_views(only).await?;
    if !views.is_empty() && db.has_bookkeeping().await? {
        let (ours, sql) = (db.bookkeeping().subscription.clone(), "SELECT name FROM walrace_subscription");
        for other in db.query(sql, &[]).await?.into_iter().flatten().flatten().filter(|name| *name != ours) {
            views.retain(|(_, definition)| !definition.contains(&owner_mark(&other)));
        }
    }
    Ok(views)
}

fn owner_mark(subscription: &str) -> String {
    format!("{MARK}{:08x}_", crc32fast::hash(subscription.as_bytes()))
}

/// Each column is written `alias.column AS column`, which SQLite's `ALTER TABLE` relies on.
fn query(dialect: &Dialect, view: &View, mark: &str) -> String {
    let term = |(at, part): (usize, &TargetName)| {
        let alias = if at == 0 { mark } else { "t" };
        let columns = list(&view.columns, |column| format!("{alias}.{0} AS {0}", (dialect.quote)(column)));
        format!("SELECT {columns} FROM {} AS {alias}", (dialect.quote)(&flat_name(part)))
    };
    let union = |terms: &[String]| join(terms, " UNION ALL ", String::clone);
    let mut terms: Vec<_> = view.parts.iter().enumerate().map(term).collect();
    while terms.len() > MOST_TERMS {
        terms = terms.chunks(MOST_TERMS).map(|some| format!("SELECT * FROM ({}) AS t", union(some))).collect();
    }
    union(&terms)
}
