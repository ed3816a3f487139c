//! The subscription's own topics on the subscriber's cluster.
//!
//! `books` is compacted, and only the holder of the transactional id writes it. Commands append to `orders`, and the
//! books say how far it has been read.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use walrace_distribution::kafka::{Layout, Membership, Transactions};
use walrace_distribution::{Latest, new_id};
use walrace_event::{DecodeError, Offset, Problem};
use walrace_plan::Skip;
use walrace_plan::ledger::{Ledger, Stored};
use walrace_plan::skipped::Recorded;
use walrace_subscriber::{State, fenced, never_ran};

use super::owners::is_about_topics;
use super::{KafkaSubscriber, blocking};

/// The ledger's own keys are JSON, and so differ from these and from those about topics.
const PROGRESS: &str = "progress";
const NEXT_ORDER: &str = "next order";
/// How many other keys there are. It is written with every commit, so it outlasts any that retention deletes.
const COUNT: &str = "count";

/// A new group waits three seconds for more members, by default, before it assigns anything.
const JOINING: Duration = Duration::from_secs(4);

type Entries = BTreeMap<String, String>;

pub(super) struct Lease {
    pub(super) transactions: Transactions,
    /// What is committed.
    entries: Entries,
    /// Records of topics' owners and keys, for the next commit. They outlast a rollback, as do the topics that they are about.
    pending: Entries,
    /// The open transaction has taken the orders before this.
    taken: Option<Offset>,
}

#[async_trait]
impl State for KafkaSubscriber {
    async fn try_lease(&mut self) -> Result<bool, Problem> {
        let books = self.topic("books");
        if self.membership.is_none() {
            for (topic, layout) in self.own_topics() {
                if !self.cluster.provide(&topic, &layout).await? {
                    self.check_own_topic(&topic, &layout).await?;
                }
            }
            self.membership = Some(Membership::join(&self.cluster, &books)?);
            let began = Instant::now();
            while !self.is_assigned()? && began.elapsed() < JOINING {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        }
        if self.lease.is_none() && self.is_assigned()? {
            // Nothing is awaited after the fence, so that the caller's timeout cannot discard a long first reading.
            self.learn_limit(&books).await?;
            self.lease = Some(self.fence()?);
        }
        Ok(self.lease.is_some())
    }

    async fn is_leased(&mut self) -> Result<bool, Problem> {
        Ok(blocking(|| self.cluster.group_has_members())?)
    }

    async fn stored(&mut self) -> Result<Stored, Problem> {
        Ok(match &self.lease {
            Some(lease) => ledger_of(lease.entries.clone()),
            None => ledger_of(self.read_entries()?),
        })
    }

    /// The first record begins it.
    async fn begin(&mut self) -> Result<(), Problem> {
        Ok(())
    }

    async fn commit(&mut self, changes: &Stored, _durable: bool) -> Result<(), Problem> {
        let lease = self.lease()?;
        let mut changed: BTreeMap<_, _> = changes.entries.iter().cloned().collect();
        changed.extend(lease.pending.iter().map(|(key, value)| (key.clone(), Some(value.clone()))));
        changed.insert(PROGRESS.to_owned(), changes.progress.clone());
        changed.extend(lease.taken.take().map(|next| (NEXT_ORDER.to_owned(), Some(next.to_string()))));
        let known = changed.keys().map(String::as_str).chain([COUNT]).filter(|key| lease.entries.contains_key(*key));
        let count = lease.entries.len() - known.count() + changed.values().flatten().count();
        changed.insert(COUNT.to_owned(), Some(count.to_string()));
        let committed = blocking(|| {
            for (key, value) in &changed {
                lease.transactions.put_state(key, value.as_deref().map(str::as_bytes))?;
            }
            lease.transactions.commit()
        });
        if let Err(error) = committed {
            return Err(self.refusal(error.into()).await);
        }
        lease.pending.clear();
        changed.into_iter().for_each(|(key, value)| put(&mut lease.entries, key, value));
        Ok(())
    }

    async fn rollback(&mut self) -> Result<(), Problem> {
        self.notices.forget_transaction();
        let Some(lease) = &mut self.lease else { return Ok(()) };
        lease.taken = None;
        blocking(|| lease.transactions.abort())?;
        if let Some(spoiled) = self.lease.take_if(|lease| lease.transactions.is_spoiled()) {
            // Another instance may have come and committed in between.
            let new =
                self.is_assigned()?.then(|| self.fence()).transpose()?.filter(|new| new.entries == spoiled.entries);
            self.lease = new.map(|new| Lease { pending: spoiled.pending, ..new });
        }
        self.lease().map(drop)
    }

    async fn place_order(&mut self, order: &str) -> Result<(), Problem> {
        let orders = self.topic("orders");
        if blocking(|| self.cluster.partitions(&orders))?.is_none() {
            return Err(never_ran());
        }
        // With a key of its own, it is safe even if the topic is compacted.
        Ok(blocking(|| self.cluster.append(&orders, &format!("order {}", new_id()), order.as_bytes()))?)
    }

    async fn has_orders(&mut self) -> Result<bool, Problem> {
        if !self.is_assigned()? {
            return Err(fenced());
        }
        let (next, extent) =
            (next_order(&self.lease()?.entries), blocking(|| self.cluster.extent(&self.topic("orders")))?);
        Ok(extent.end > next.max(extent.start))
    }

    async fn pending_orders(&mut self) -> Result<Vec<String>, Problem> {
        let (topic, mut orders) = (self.topic("orders"), Vec::new());
        let exists = blocking(|| self.cluster.partitions(&topic))?.is_some();
        if exists && blocking(|| self.cluster.extent(&topic))?.end != self.next_order {
            let from = next_order(&self.read_entries()?);
            blocking(|| self.cluster.read_to_end(&topic, from, |_, value| text(value).map(|it| orders.push(it))))?;
        }
        Ok(orders)
    }

    async fn take_orders(&mut self) -> Result<Vec<String>, Problem> {
        let (from, mut next, mut orders) = (next_order(&self.lease()?.entries), None, Vec::new());
        let topic = self.topic("orders");
        let extent = blocking(|| {
            self.cluster.read_to_end(&topic, from, |offset, value| {
                next = Some(offset.next());
                text(value).map(|order| orders.push(order))
            })
        })?;
        // The next order, such as the `resume` that ends this stop, moves on.
        if extent.start > from && orders.is_empty() {
            return Err(Problem::setup(
                format!("topic {topic} has deleted a `resync` or `resume` before it was carried out"),
                format!("kafka-configs.sh --alter --topic {topic} --add-config retention.ms=-1, and give it again"),
            ));
        }
        self.lease()?.taken = next;
        Ok(orders)
    }

    async fn record_skips(&mut self, skips: &[Skip]) -> Result<(), Problem> {
        let sent = self.send_skips(skips).await;
        self.unless_refused(sent).await
    }

    async fn read_skips(&mut self, after: i64, most: usize) -> Result<Vec<Recorded>, Problem> {
        blocking(|| self.read_skipped(after, most))
    }

    /// Skipped changes are the user's data, and stay.
    async fn forget(&mut self) -> Result<(), Problem> {
        Ok(self.cluster.delete(&[&self.topic("books"), &self.topic("orders")]).await.map(drop)?)
    }
}

impl KafkaSubscriber {
    pub(super) fn lease(&mut self) -> Result<&mut Lease, Problem> {
        self.lease.as_mut().ok_or_else(fenced)
    }

    /// The orders' topic and the books', with their layouts.
    pub(super) fn own_topics(&self) -> [(String, Layout); 2] {
        let replicas = self.topics.replication_factor;
        [(self.topic("orders"), Layout::expiring(replicas, None)), (self.topic("books"), Layout::compacted(replicas))]
    }

    /// If the login may not read its settings, a loss still shows in the books' count and the orders' offsets.
    pub(super) async fn check_own_topic(&self, topic: &str, layout: &Layout) -> Result<(), Problem> {
        if *topic == self.topic("books") && blocking(|| self.cluster.partitions(topic))?.is_some_and(|count| count > 1)
        {
            return Err(Problem::setup(format!("topic {topic} has several partitions"), "create it again with one"));
        }
        let policy = layout.settings.iter().find(|(name, _)| *name == "cleanup.policy");
        match self.cluster.settings(topic).await?.zip(policy) {
            Some((settings, (_, policy))) => Ok(settings.require_policy(topic, policy)?),
            None => Ok(()),
        }
    }

    /// Needs no lease. Fails if any entry has been lost.
    pub(super) fn read_bookkeeping(&self) -> Result<Entries, Problem> {
        self.read_latest()?.map_or(Ok(Entries::new()), |latest| self.whole_entries(&latest))
    }

    fn fence(&self) -> Result<Lease, Problem> {
        let mut transactions =
            blocking(|| Transactions::for_keyed_topics(&self.cluster, &self.name, &self.topic("books")))?;
        self.apply_limits(&mut transactions);
        let entries = self.whole_entries(transactions.state_at_fence())?;
        let pending = match entries.contains_key(COUNT) {
            true => Entries::new(),
            false => self.first_owners(&Ledger::decode(&ledger_of(entries.clone()))?).into_iter().collect(),
        };
        Ok(Lease { transactions, entries, pending, taken: None })
    }

    /// A table whose entry is lost would be copied again, and the deletes that it still has coming passed over.
    fn whole_entries(&self, latest: &Latest) -> Result<Entries, Problem> {
        let entries = entries_of(latest);
        let is_whole = match entries.get(COUNT).and_then(|count| count.parse::<usize>().ok()) {
            Some(count) => entries.len() > count,
            None => !latest.is_truncated() || entries.keys().any(|key| key != PROGRESS && key != NEXT_ORDER),
        };
        if is_whole {
            return Ok(entries);
        }
        Err(Problem::setup(
            format!("topic {} has lost entries, as it does unless its cleanup.policy is compact", self.topic("books")),
            "stop apply, tear the subscription down and start apply again, which sends every row anew; \
             consumers get no delete for a row that has gone meanwhile",
        ))
    }

    fn is_assigned(&mut self) -> Result<bool, Problem> {
        Ok(self.membership.as_mut().map_or(Ok(false), Membership::is_held)?)
    }

    pub(super) fn topic(&self, suffix: &str) -> String {
        format!("{}.{suffix}", self.name)
    }

    fn read_entries(&mut self) -> Result<Entries, Problem> {
        let entries = self.read_latest()?.as_ref().map(entries_of).unwrap_or_default();
        self.next_order = next_order(&entries);
        Ok(entries)
    }

    fn read_latest(&self) -> Result<Option<Latest>, Problem> {
        match blocking(|| self.cluster.read_latest(&self.topic("books"))) {
            Err(walrace_distribution::Error::NoTopic { .. }) => Ok(None),
            read => Ok(Some(read?)),
        }
    }
}

impl Lease {
    pub(super) fn entry(&self, key: &str) -> Option<&String> {
        self.pending.get(key).or_else(|| self.entries.get(key))
    }

    /// Stores an entry with the next commit.
    pub(super) fn store(&mut self, key: String, value: String) {
        if self.entry(&key) != Some(&value) {
            self.pending.insert(key, value);
        }
    }
}

fn next_order(entries: &Entries) -> Offset {
    Offset(entries.get(NEXT_ORDER).and_then(|text| text.parse().ok()).unwrap_or_default())
}

fn entries_of(latest: &Latest) -> Entries {
    latest.iter().map(|(key, _, value)| (key.to_owned(), String::from_utf8_lossy(value).into_owned())).collect()
}

fn ledger_of(mut entries: Entries) -> Stored {
    let progress = entries.remove(PROGRESS);
    entries.retain(|key, _| key != NEXT_ORDER && key != COUNT && !is_about_topics(key));
    Stored { progress, entries: entries.into_iter().map(|(key, value)| (key, Some(value))).collect() }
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

#[cfg(test)]
mod tests {
    use walrace_event::Table;
    use walrace_plan::ledger::json;

    use super::*;
    use crate::owners::{earlier_key_columns, owners_key, parse_owners, placeholders_key};

    /// As release 0.2 stores them. Every later release must read them, so they never change. The ledger's own values
    /// are left out.
    #[test]
    fn the_golden_books_are_read_whole() {
        let lines = include_str!("state/golden.txt").lines().map(|line| line.split_once('\t').unwrap());
        let books: Entries = lines.map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
        assert_eq!((next_order(&books), &*books[COUNT]), (Offset(3), "6"));
        assert_eq!(books[&placeholders_key(16385)], "shop.t shop.u");
        assert_eq!(json(&parse_owners(books.get(&owners_key("shop.t"))).unwrap()), books["topic shop.t"]);
        let table = Table { schema: "public".into(), name: "t".into(), ..Table::default() };
        assert_eq!(json(&earlier_key_columns(&books, &table).unwrap()), books["key of public.t"]);
        let entries = vec![(r#"{"table":16385}"#.to_owned(), Some("{}".to_owned()))];
        assert_eq!(ledger_of(books), Stored { progress: Some(r#"{"version":1}"#.to_owned()), entries });
    }
}
