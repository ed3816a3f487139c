//! A MySQL or MariaDB subscriber.
//!
//! Rows and the position commit together, in an XA transaction: inside one, the server refuses every statement that
//! would commit, whoever wrote it. DDL therefore runs on a second connection and commits by itself. A crash can leave
//! a table that is ahead of the position, but never rows that are.

mod alter;
mod books;
mod calls;
mod connection;
mod describe;
mod fault;
mod fit;
mod kind;
mod layout;
mod lease;
mod matching;
mod reconcile;
mod rows;
mod sql;
mod tables;

use std::collections::BTreeSet;

use self::connection::Connection;
pub(super) use self::connection::Server;
use self::lease::Lease;
use self::sql::quote;
use super::Place;
use super::flat::{Owners, flat_name};
use crate::Error;
use crate::error::Rejection;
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
        Ok(Self {
            server: server.clone(),
            writer: server.connect().await?,
            aside: server.connect().await?,
            subscription: subscription.to_owned(),
            lease: Lease::default(),
            transaction: None,
            owners: Owners::default(),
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

    async fn run_ddl(&mut self, table: &str, sql: &str) -> Result<(), Error> {
        let in_use = || Error::rejected(Rejection::InUse, format!("the open transaction has used table {table}"));
        self.require_lease().await?;
        if self.has_touched(table) {
            return Err(in_use());
        }
        let may_block_itself = self.transaction.as_ref().is_some_and(|transaction| transaction.ran_users_code);
        match self.aside.try_run(sql).await {
            Ok(_) => Ok(()),
            Err(error) if may_block_itself && fault::code(&error) == Some(fault::LOCK_TIMEOUT) => Err(in_use()),
            Err(error) if fault::is_about_rows(&error) => Err(Error::rejected(Rejection::InUse, fault::words(&error))),
            Err(error) => Err(error.into()),
        }
    }

    /// Runs DDL after the commit, or now if no transaction is open. A crash may lose it.
    async fn run_ddl_soon(&mut self, table: &str, sql: String) -> Result<(), Error> {
        match &mut self.transaction {
            Some(transaction) => transaction.afterwards.push((table.to_owned(), sql)),
            None => self.run_ddl(table, &sql).await?,
        }
        Ok(())
    }
}
