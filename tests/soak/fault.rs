//! The faults. Each is over when `inject` returns, except for a lost leader, and connections that stay silent for good.

use std::thread::sleep;
use std::time::Duration;

use walrace_tests::{Proxy, Service, Signal, Store, Trap, eventually};

use crate::brokers::Turn;
use crate::episode::Episode;
use crate::subscribers::Subscriber;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fault {
    KillCapture,
    KillApply,
    /// Until a standby has taken over, or on the embedded log for some seconds. Then it wakes.
    FreezeCapture,
    FreezeApply,
    CrashPublisher,
    /// All their servers at once.
    CrashSubscribers,
    /// Any of the three, which starts again at once.
    CrashBroker,
    /// The leader of the log, or else of the Kafka subscriber's bookkeeping, which stays down until all have caught up without it.
    LoseLeader,
    CutConnections,
    StallConnections,
    HalfOpenConnections,
    LoseCommitReply,
    /// It reaches the server after its sender has given up on it, and gone on.
    DelayCommit,
    Failover,
    RefuseWrites,
}

#[derive(Clone, Copy, Debug)]
enum Peer {
    Publisher,
    Subscribers,
    Kafka,
}

impl Fault {
    pub(crate) const ALL: [Self; 15] = [
        Self::KillCapture,
        Self::KillApply,
        Self::FreezeCapture,
        Self::FreezeApply,
        Self::CrashPublisher,
        Self::CrashSubscribers,
        Self::CrashBroker,
        Self::LoseLeader,
        Self::CutConnections,
        Self::StallConnections,
        Self::HalfOpenConnections,
        Self::LoseCommitReply,
        Self::DelayCommit,
        Self::Failover,
        Self::RefuseWrites,
    ];

    pub(crate) fn strikes_every_site(self) -> bool {
        matches!(self, Self::CrashBroker | Self::LoseLeader)
    }

    /// Does what would otherwise outlast the phase.
    pub(crate) fn prepare<'b>(self, episode: &mut Episode<'_, 'b>) -> Option<Turn<'b>> {
        if self == Self::Failover {
            episode.site.add_standby(&episode.rig.name);
        }
        self.strikes_every_site().then(|| episode.site.brokers.take_turn())
    }

    /// Returns what the seed chose about it. A broker stays down while `turn` lasts.
    pub(crate) fn inject(self, episode: &mut Episode<'_, '_>, turn: &mut Option<Turn<'_>>) -> String {
        let Episode { rig, site, capture, apply, random, variant, .. } = episode;
        let apply = apply.as_mut().expect("the first copy has begun");
        let replace = |service: &mut Service, role, signal| {
            service.signal(signal);
            std::mem::replace(service, rig.spawn_reloading(&[role]))
        };
        match self {
            Self::KillCapture => replace(capture, "capture", Signal::Kill).kill(),
            Self::KillApply => replace(apply, "apply", Signal::Kill).kill(),
            Self::FreezeCapture => wake(&replace(capture, "capture", Signal::Stop), episode, true),
            Self::FreezeApply => wake(&replace(apply, "apply", Signal::Stop), episode, false),
            Self::CrashPublisher => {
                site.publisher.crash();
                site.publisher.resume();
            }
            Self::CrashSubscribers => {
                site.subscriber.crash();
                variant.mariadb.then(|| site.mariadb.crash_mysql());
                variant.clickhouse.then(|| site.clickhouse.crash_clickhouse());
                site.subscriber.resume();
                variant.mariadb.then(|| site.mariadb.resume());
                variant.clickhouse.then(|| site.clickhouse.resume());
            }
            Self::CrashBroker => turn.take().expect("it was taken").kill(random.usize(..3)),
            Self::LoseLeader => {
                let topic =
                    if variant.store == Store::Kafka { rig.topic() } else { format!("{}.kafka.apply.books", rig.name) };
                let turn = turn.as_mut().expect("it was taken");
                eventually("the topic has a leader", || rig.kafka.leader(&topic).map(|node| turn.kill(node)).is_some());
            }
            Self::Failover => site.fail_over(),
            Self::RefuseWrites => refuse_writes(episode),
            Self::CutConnections
            | Self::StallConnections
            | Self::HalfOpenConnections
            | Self::LoseCommitReply
            | Self::DelayCommit => {
                return self.break_connections(episode);
            }
        }
        String::new()
    }

    fn break_connections(self, Episode { site, subscribers, random, .. }: &mut Episode<'_, '_>) -> String {
        // Capture commits nothing that matters on the publisher.
        let peers = [Peer::Subscribers, Peer::Kafka, Peer::Publisher];
        let peer = peers[random.usize(..if matches!(self, Self::LoseCommitReply | Self::DelayCommit) { 2 } else { 3 })];
        let servers = subscribers.iter().filter(|it| !matches!(it, Subscriber::Sqlite(_)));
        let (proxies, trap): (Vec<&Proxy>, Trap) = match peer {
            Peer::Publisher => (vec![&site.to_publisher], is_sql_commit),
            Peer::Subscribers => (servers.map(|it| site.way_to(it)).collect(), is_sql_commit),
            Peer::Kafka => (site.to_brokers().iter().collect(), is_kafka_commit),
        };
        match self {
            Self::CutConnections => proxies.iter().for_each(|proxy| proxy.cut()),
            Self::StallConnections => {
                proxies.iter().for_each(|proxy| proxy.stall(true));
                sleep(Duration::from_millis(random.u64(1000..12_000)));
                proxies.iter().for_each(|proxy| proxy.stall(false));
            }
            Self::HalfOpenConnections => {
                let (told, name) = [(Some(0), "Walrace"), (Some(1), "the server"), (None, "nobody")][random.usize(..3)];
                proxies.iter().for_each(|proxy| proxy.half_open(told));
                return format!("to {peer:?}, telling {name},");
            }
            _ => {
                // Only one of the brokers may be a coordinator.
                let left = if matches!(peer, Peer::Kafka) { 2 } else { 0 };
                let delay = Duration::from_millis(if self == Self::DelayCommit { random.u64(200..3000) } else { 0 });
                for proxy in &proxies {
                    proxy.delay_trapped(delay);
                    proxy.set_trap(Some(trap));
                }
                eventually("a commit comes by", || proxies.iter().filter(|proxy| proxy.has_trap()).count() <= left);
                proxies.iter().for_each(|proxy| proxy.set_trap(None));
                sleep(delay);
            }
        }
        format!("to {peer:?}")
    }
}

/// SQLite's locks are the process's own, so nobody can take them from it: neither a subscriber's nor the embedded log's.
fn wake(frozen: &Service, episode: &mut Episode<'_, '_>, is_capture: bool) {
    if episode.variant.store == Store::Embedded {
        sleep(Duration::from_millis(episode.random.u64(1000..25_000)));
    } else {
        episode.settle(&Vec::from_iter(
            episode.subscriptions().into_iter().filter(|name| is_capture || *name != "sqlite"),
        ));
    }
    frozen.signal(Signal::Cont);
    episode.settle(&[]);
    sleep(Duration::from_secs(1));
    frozen.end(Signal::Term).exits(0);
}

fn refuse_writes(Episode { site, subscribers, random, .. }: &mut Episode<'_, '_>) {
    let set = |state: &str| {
        let setting = format!("ALTER SYSTEM SET default_transaction_read_only = {state}; SELECT pg_reload_conf()");
        site.subscriber.server().sql(&setting);
        for mariadb in subscribers.iter().filter(|it| matches!(it, Subscriber::MariaDb(_))) {
            mariadb.try_sql(&format!("SET GLOBAL read_only = {state}")).unwrap();
        }
    };
    set("on");
    let files = subscribers.iter().filter_map(|it| if let Subscriber::Sqlite(path) = it { Some(path) } else { None });
    let writers: Vec<_> = files.map(|path| rusqlite::Connection::open(path).unwrap()).collect();
    for writer in &writers {
        eventually("SQLite's write lock is taken", || writer.execute_batch("BEGIN IMMEDIATE").is_ok());
    }
    sleep(Duration::from_millis(random.u64(1000..8000)));
    set("off");
}

fn is_sql_commit(request: &[u8]) -> bool {
    let has = |wanted: &[u8]| request.windows(wanted.len()).any(|word| word == wanted);
    has(b"COMMIT") && !has(b"COMMITTED") || has(b"commit */ INSERT")
}

/// A length, then the number of EndTxn.
fn is_kafka_commit(request: &[u8]) -> bool {
    request.get(4..6) == Some(&[0, 26]) && request.starts_with(&[0, 0, 0])
}
