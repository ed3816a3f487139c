//! The subscription's own topics on the subscriber's cluster.
//!
//! `books` is compacted, and only the holder of the transactional id writes it. Commands append to `orders`, and the
//! books say how far it has been read. `skipped` is made when a transaction is first passed over.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use serde_json::json;
use walrace_distribution::{Membership, Outgoing, Transactions};
use walrace_event::{DecodeError, Offset};

use super::records::refusal;
use super::{KafkaSubscriber, blocking};
use crate::Error;
use crate::subscriber::{Books, Skip, Stored};

/// The ledger's own keys are JSON, and so differ from these.
const PROGRESS: &str = "progress";
const NEXT_ORDER: &str = "next order";
/// All of the books are read at each start, and only closed segments are compacted.
const COMPACTED: [(&str, &str); 2] = [("cleanup.policy", "compact"), ("segment.bytes", "4194304")];
const KEPT: [(&str, &str); 3] = [("cleanup.policy", "delete"), ("retention.ms", "-1"), ("retention.bytes", "-1")];

/// A new group waits three seconds for more members, by default, before it assigns anything.
const JOINING: Duration = Duration::from_secs(4);

type Entries = BTreeMap<String, String>;

pub(super) struct Tenure {
    pub(super) transactions: Transactions,
    /// What is committed.
    entries: Entries,
    /// The open transaction has taken the orders before this.
    taken: Option<Offset>,
}

#[async_trait]
impl Books for KafkaSubscriber {
    async fn try_lease(&mut self) -> Result<bool, Error> {
        let books = self.topic("books");
        if self.membership.is_none() {
            self.cluster.provide(&self.topic("orders"), &self.topics.layout(Some(1), &KEPT)).await?;
            self.cluster.provide(&books, &self.topics.layout(Some(1), &COMPACTED)).await?;
            if blocking(|| self.cluster.partitions(&books))? != Some(1) {
                return Err(Error::unfit(format!("topic {books} has several partitions"), "create it again with one"));
            }
            self.membership = Some(Membership::join(&self.cluster, &books)?);
            let began = Instant::now();
            while !self.is_chosen()? && began.elapsed() < JOINING {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        }
        if self.tenure.is_none() && self.is_chosen()? {
            self.tenure = Some(self.fence()?);
        }
        Ok(self.tenure.is_some())
    }

    async fn is_leased(&mut self) -> Result<bool, Error> {
        Ok(blocking(|| self.cluster.group_has_members())?)
    }

    async fn stored(&mut self) -> Result<Stored, Error> {
        let mut entries = self.tenure.as_ref().map_or_else(|| self.read_books(false), |it| Ok(it.entries.clone()))?;
        entries.remove(NEXT_ORDER);
        let progress = entries.remove(PROGRESS);
        Ok(Stored { progress, entries: entries.into_iter().map(|(key, value)| (key, Some(value))).collect() })
    }

    /// The first record begins it.
    async fn begin(&mut self) -> Result<(), Error> {
        Ok(())
    }

    async fn begin_frozen(&mut self) -> Result<(), Error> {
        Err(super::no_tables::refuse())
    }

    async fn commit(&mut self, changes: &Stored, _durable: bool) -> Result<(), Error> {
        let (books, tenure) = (self.topic("books"), self.tenure()?);
        let mut changed = changes.entries.clone();
        changed.push((PROGRESS.to_owned(), changes.progress.clone()));
        changed.extend(tenure.taken.take().map(|next| (NEXT_ORDER.to_owned(), Some(next.to_string()))));
        let committed = blocking(|| {
            for (key, value) in &changed {
                let (key, value) = (Some(key.as_bytes()), value.as_deref().map(str::as_bytes));
                tenure.transactions.send(&books, Outgoing { key, value, header: None })?;
            }
            tenure.transactions.commit()
        });
        committed.map_err(refusal)?;
        changed.into_iter().for_each(|(key, value)| put(&mut tenure.entries, key, value));
        Ok(())
    }

    async fn rollback(&mut self) -> Result<(), Error> {
        let Some(tenure) = &mut self.tenure else { return Ok(()) };
        tenure.taken = None;
        blocking(|| tenure.transactions.abort())?;
        if let Some(spoiled) = self.tenure.take_if(|tenure| tenure.transactions.is_spoiled()) {
            // Another instance may have come and committed in between.
            self.tenure =
                self.is_chosen()?.then(|| self.fence()).transpose()?.filter(|new| new.entries == spoiled.entries);
        }
        self.tenure().map(drop)
    }

    async fn savepoint(&mut self) -> Result<(), Error> {
        Ok(())
    }

    /// A failure after records were sent undoes the whole transaction instead.
    async fn end_savepoint(&mut self, _keep: bool) -> Result<(), Error> {
        Ok(())
    }

    async fn place_order(&mut self, order: &str) -> Result<(), Error> {
        let orders = self.topic("orders");
        if blocking(|| self.cluster.partitions(&orders))?.is_none() {
            return Err(Error::never_ran());
        }
        Ok(blocking(|| self.cluster.append(&orders, "order", order.as_bytes()))?)
    }

    async fn has_orders(&mut self) -> Result<bool, Error> {
        if !self.is_chosen()? {
            return Err(Error::Fenced);
        }
        let (next, extent) = (self.tenure()?.next_order(), blocking(|| self.cluster.extent(&self.topic("orders")))?);
        Ok(extent.end > next.max(extent.start))
    }

    async fn take_orders(&mut self) -> Result<Vec<String>, Error> {
        let (from, mut next, mut orders) = (self.tenure()?.next_order(), None, Vec::new());
        blocking(|| {
            self.cluster.read_to_end(&self.topic("orders"), from, false, |offset, _, value| {
                next = Some(offset.next());
                text(value.unwrap_or_default()).map(|order| orders.push(order))
            })
        })?;
        self.tenure()?.taken = next;
        Ok(orders)
    }

    async fn record_skips(&mut self, skips: &[Skip]) -> Result<(), Error> {
        let topic = self.topic("skipped");
        self.cluster.provide(&topic, &self.topics.layout(Some(1), &KEPT)).await?;
        let transactions = &mut self.tenure()?.transactions;
        for Skip { lsn, commit_time, table, op, before, after, reason } in skips {
            let mut skip = json!({
                "version": 1, "lsn": lsn, "commit_time": format!("{commit_time:#}"), "schema": table.schema,
                "table": table.name, "op": op, "reason": reason, "before": before, "after": after,
            });
            // Its size may be why it is passed over, so its rows stay in the log alone.
            if skip.to_string().len() > 512 << 10 {
                (skip["before"], skip["after"], skip["rows_left_out"]) = (json!(null), json!(null), json!(true));
            }
            let value = skip.to_string();
            blocking(|| transactions.send(&topic, Outgoing { value: Some(value.as_bytes()), ..Outgoing::default() }))?;
        }
        Ok(())
    }

    /// Skipped changes are the user's data, and stay.
    async fn forget(&mut self) -> Result<(), Error> {
        Ok(self.cluster.delete(&[&self.topic("books"), &self.topic("orders")]).await.map(drop)?)
    }
}

impl KafkaSubscriber {
    pub(super) fn tenure(&mut self) -> Result<&mut Tenure, Error> {
        self.tenure.as_mut().ok_or(Error::Fenced)
    }

    fn fence(&self) -> Result<Tenure, Error> {
        let transactions =
            blocking(|| Transactions::for_keyed_topics(&self.cluster, &self.name, &self.topic("books")))?;
        Ok(Tenure { transactions, entries: self.read_books(true)?, taken: None })
    }

    fn is_chosen(&mut self) -> Result<bool, Error> {
        Ok(self.membership.as_mut().map_or(Ok(false), Membership::is_held)?)
    }

    fn topic(&self, suffix: &str) -> String {
        format!("{}.{suffix}", self.name)
    }

    fn read_books(&self, settled: bool) -> Result<Entries, Error> {
        let mut entries = Entries::new();
        let take = |_, key: &[u8], value: Option<&[u8]>| {
            put(&mut entries, text(key)?, value.map(text).transpose()?);
            Ok(())
        };
        match blocking(|| self.cluster.read_to_end(&self.topic("books"), Offset(0), settled, take)) {
            Err(walrace_distribution::Error::NoTopic { .. }) if !settled => Ok(entries),
            read => Ok(read.map(|()| entries)?),
        }
    }
}

impl Tenure {
    fn next_order(&self) -> Offset {
        Offset(self.entries.get(NEXT_ORDER).and_then(|text| text.parse().ok()).unwrap_or_default())
    }
}

fn put(entries: &mut Entries, key: String, value: Option<String>) {
    match value {
        Some(value) => entries.insert(key, value),
        None => entries.remove(&key),
    };
}

fn text(bytes: &[u8]) -> Result<String, DecodeError> {
    String::from_utf8(bytes.to_vec()).map_err(|_| DecodeError::Foreign)
}
