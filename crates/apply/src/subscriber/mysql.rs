//! A MySQL or MariaDB subscriber.
//!
//! Rows and the position commit together, in an XA transaction: inside one, the server refuses every statement that
//! would commit, whoever wrote it. DDL therefore runs on a second connection and commits by itself. A crash can leave
//! a table that is ahead of the position, but never rows that are.

mod alter;
mod books;
mod calls;
mod connection;
mod ddl;
mod describe;
mod fault;
mod fit;
mod kind;
mod layout;
mod lease;
mod matching;
mod reconcile;
mod rows;
mod settings;
mod sql;
mod stamps;
mod tables;
mod trial;

use std::collections::BTreeSet;

use self::connection::Connection;
pub(super) use self::connection::Server;
use self::lease::Lease;
use self::sql::quote;
use super::Place;
use super::flat::{Owners, flat_name};
use crate::Error;
use crate::feed::Feed;

pub(super) struct Mysql {
    server: Server,
    writer: Connection,
    /// For DDL, and for reads that would leave the writer's transaction with a lock that DDL waits for.
    aside: Connection,
    subscription: String,
    lease: Lease,
    transaction: Option<Transaction>,
    owners: Owners,
}

#[derive(Default)]
struct Transaction {
    /// It only reads real tables, and is no XA transaction.
    frozen: bool,
    savepoints: usize,
    /// The tables that it is known to hold a metadata lock on.
    touched: BTreeSet<String>,
    /// Triggers or a mapping's statements have run, and may have locked others.
    ran_users_code: bool,
    /// A rollback leaves temporary tables in place.
    parked: BTreeSet<String>,
    /// The named locks on keys of the ledger, which do not end with a transaction by themselves.
    locked_entries: BTreeSet<u32>,
    /// DDL that has to wait for the commit, and its table.
    afterwards: Vec<(String, String)>,
}

impl Mysql {
    pub(super) async fn connect(server: &Server, subscription: &str) -> Result<Self, Error> {
        let mut writer = server.connect().await?;
        writer.refuse_galera().await?;
        let owners = Owners::new(writer.folds_table_names().await?);
        Ok(Self {
            server: server.clone(),
            writer,
            aside: server.connect().await?,
            subscription: subscription.to_owned(),
            lease: Lease::default(),
            transaction: None,
            owners,
        })
    }

    /// Not quoted.
    fn name(&self, feed: &Feed, place: Place) -> String {
        match place {
            Place::Target => flat_name(&feed.target.name),
            Place::Parked => format!("walrace_parked_{}", feed.suffix()),
            Place::Scratch => format!("walrace_scratch_{}", feed.suffix()),
            Place::Stage => format!("walrace_stage_{}_{}", self.lease.id(), feed.suffix()),
        }
    }

    /// The quoted name of a table that the writer is about to use.
    fn table(&mut self, feed: &Feed, place: Place) -> String {
        self.touch(self.name(feed, place), feed.target.triggered)
    }

    fn touch(&mut self, name: String, triggered: bool) -> String {
        let quoted = quote(&name);
        if let Some(transaction) = &mut self.transaction {
            transaction.touched.insert(name);
            transaction.ran_users_code |= triggered;
        }
        quoted
    }

    fn has_touched(&self, table: &str) -> bool {
        self.transaction.as_ref().is_some_and(|transaction| transaction.touched.contains(table))
    }
}
