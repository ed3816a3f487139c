//! The servers and proxies that one episode at a time has to itself.

use walrace_tests::{Cluster, Database, PrivateStack, Proxy, Stack, eventually};

use crate::brokers::Brokers;
use crate::subscribers::Subscriber;
use crate::variant::Variant;

pub(crate) struct Site<'a> {
    pub(crate) number: usize,
    pub(crate) brokers: &'a Brokers,
    pub(crate) publisher: Cluster,
    pub(crate) subscriber: Cluster,
    pub(crate) mariadb: PrivateStack,
    /// It runs only for the episodes that have it, since it is busy even when idle.
    pub(crate) clickhouse: PrivateStack,
    pub(crate) to_publisher: Proxy,
    /// PostgreSQL, MariaDB and ClickHouse.
    to_subscribers: [Proxy; 3],
    /// The application's way to the publisher. It follows a failover, and has no faults.
    to_primary: Proxy,
    standby: Option<Cluster>,
}

impl<'a> Site<'a> {
    pub(crate) fn start(number: usize, brokers: &'a Brokers) -> Self {
        let (publisher, subscriber) = (Cluster::start(), Cluster::start());
        let [mariadb, clickhouse] = ["mysql", "clickhouse"].map(PrivateStack::of);
        for proxy in &brokers.proxies[number] {
            proxy.stall(false);
            proxy.set_trap(None);
        }
        Self {
            number,
            brokers,
            to_publisher: Proxy::start(publisher.port),
            to_primary: Proxy::start(publisher.port),
            to_subscribers: [
                subscriber.server().url(),
                &mariadb.setting("MYSQL_URL"),
                &clickhouse.setting("CLICKHOUSE_URL"),
            ]
            .map(Proxy::before),
            publisher,
            subscriber,
            mariadb,
            clickhouse,
            standby: None,
        }
    }

    pub(crate) fn servers(&self) -> Stack {
        let publisher = Database::new(self.to_primary.reroute(self.publisher.server().url()));
        Stack { publisher, subscriber: self.subscriber.server(), kafka: self.brokers.direct.clone() }
    }

    /// Ends what the last episode left: connections that fell silent, and origins, of which a server has few.
    pub(crate) fn make_ready_for(&self, variant: &Variant) {
        if variant.clickhouse {
            self.clickhouse.resume()
        } else {
            self.clickhouse.crash_clickhouse()
        }
        self.to_subscribers.iter().chain([&self.to_publisher]).for_each(Proxy::cut);
        for server in [&self.publisher, &self.subscriber].map(Cluster::server) {
            let drop = "SELECT pg_replication_origin_drop(roname) FROM pg_replication_origin";
            eventually("the origins are free", || server.try_sql(drop).is_ok());
        }
    }

    /// SQLite has none.
    pub(crate) fn way_to(&self, subscriber: &Subscriber) -> &Proxy {
        match subscriber {
            Subscriber::Postgres(_) => &self.to_subscribers[0],
            Subscriber::MariaDb(_) => &self.to_subscribers[1],
            Subscriber::ClickHouse(_) => &self.to_subscribers[2],
            Subscriber::Sqlite(_) => unreachable!("it is a file"),
        }
    }

    pub(crate) fn to_brokers(&self) -> &'a [Proxy; 3] {
        &self.brokers.proxies[self.number]
    }

    /// Returns once the standby has its own copies of an episode's two slots, set up as docs/recovery.md says.
    pub(crate) fn add_standby(&mut self, name: &str) {
        let (primary, standby) = (self.publisher.server(), self.publisher.start_standby("standby"));
        primary.sql("ALTER SYSTEM SET synchronized_standby_slots = standby; SELECT pg_reload_conf()");
        let synced = format!(
            "SELECT count(*) = 2 FROM pg_replication_slots WHERE synced AND NOT temporary AND slot_name ^@ '{name}'"
        );
        eventually("the standby has the slots", || {
            primary.sql("SELECT pg_log_standby_snapshot(), pg_sleep(0.2)");
            // Its worker would nap for longer and longer.
            standby.server().holds(&format!("SELECT pg_reload_conf() \\gset\n{synced}"))
        });
        self.standby = Some(standby);
    }

    pub(crate) fn fail_over(&mut self) {
        self.publisher.crash();
        self.publisher = self.standby.take().expect("a standby was added");
        self.publisher.server().sql("SELECT pg_promote()");
        [&self.to_publisher, &self.to_primary].iter().for_each(|proxy| proxy.point_at(self.publisher.port));
    }
}
