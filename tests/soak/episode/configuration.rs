//! An episode's logins, subscribers and `walrace.toml`. Every connection of Walrace's goes through a proxy.

use std::fs;
use std::sync::Arc;

use walrace_tests::{ClickHouse, Database, MariaDb, Rig, Store};

use crate::site::Site;
use crate::subscribers::Subscriber;
use crate::twin::{self, Twin};
use crate::variant::Variant;
use crate::{bank, drawn};

pub(super) fn configure(rig: &mut Rig, site: &Site<'_>, variant: &Variant, twin: &Twin) -> Vec<Subscriber> {
    let (name, brokers) = (rig.name.clone(), site.brokers.addresses(site.number));
    let publisher = login(rig, &rig.publisher, &variant.publisher_settings);
    let subscriber = login(rig, &rig.subscriber, &variant.subscriber_settings);
    if variant.store == Store::Kafka {
        rig.config.set("kafka", "brokers", &brokers);
    }
    rig.config.set("publisher", "url", &site.to_publisher.reroute(publisher.url()));
    rig.config.set("publications.p.snapshot", "max_rate", "1MB/s");

    let subscribers = create_subscribers(rig, site, variant);
    for it in &subscribers {
        let url = match it {
            Subscriber::Postgres(_) => site.way_to(it).reroute(subscriber.url()),
            Subscriber::MariaDb(_) => format!("mysql://{name}:{name}@127.0.0.1:{}/{name}", site.way_to(it).port),
            Subscriber::Sqlite(path) => format!("sqlite:{}", path.display()),
            Subscriber::ClickHouse(database) => site.way_to(it).reroute(&format!("{}?grace=5s", database.url())),
        };
        subscribe(rig, it.name(), &url, &[&bank::TABLES[..], &drawn::TABLES].concat());
        if matches!(it, Subscriber::Postgres(_) | Subscriber::MariaDb(_)) {
            rig.config.append(&format!("subscriptions.{}", it.name()), &format!("writers = {}", variant.writers));
        }
    }
    subscribe(rig, "kafka", &format!("kafka://{brokers}"), &variant.shape.tables());
    variant.shape.configure(&mut rig.config);

    let original = publisher.named(&twin.original.sql("SELECT current_database()"));
    let copy = subscriber.named(&twin.copy.sql("SELECT current_database()"));
    rig.config.set("publishers.second", "url", &site.to_publisher.reroute(original.url()));
    rig.config.set(&format!("publications.{}", twin::PUBLICATION), "publisher", "second");
    let url = site.way_to(&subscribers[0]).reroute(copy.url());
    for (key, value) in [("publication", twin::PUBLICATION), ("url", &url), ("schema", "all"), ("on_drop", "drop")] {
        rig.config.set(&format!("subscriptions.{}", twin::SUBSCRIPTION), key, value);
    }
    subscribers
}

/// Walrace has a role of its own, so that its settings and its locks are not the application's.
fn login(rig: &Rig, database: &Database, settings: &[&str]) -> Database {
    let login = rig.create_role(database, "SUPERUSER");
    database.sql(&settings.iter().map(|setting| format!("ALTER ROLE {} SET {setting};", rig.name)).collect::<String>());
    login
}

/// PostgreSQL comes first.
fn create_subscribers(rig: &Rig, site: &Site<'_>, variant: &Variant) -> Vec<Subscriber> {
    let (name, mut subscribers) = (&rig.name, vec![Subscriber::Postgres(rig.subscriber.clone())]);
    if variant.mariadb {
        let mariadb = MariaDb::create_on(&site.mariadb, name);
        // Root would be let through a read-only server.
        mariadb.sql(&format!("CREATE USER {name} IDENTIFIED BY '{name}'; GRANT ALL ON {name}.* TO {name}"));
        let settings = variant.mysql_settings.iter().map(|(name, value)| format!("SET GLOBAL {name} = {value};"));
        mariadb.sql(&settings.collect::<String>());
        subscribers.push(Subscriber::MariaDb(Arc::new(mariadb)));
    }
    subscribers.extend(variant.sqlite.then(|| Subscriber::Sqlite(rig.folder().join("s.db"))));
    let clickhouse = || Subscriber::ClickHouse(Arc::new(ClickHouse::create_on(&site.clickhouse, name)));
    subscribers.extend(variant.clickhouse.then(clickhouse));
    subscribers
}

fn subscribe(rig: &mut Rig, name: &str, url: &str, tables: &[&str]) {
    let (file, entries) =
        (format!("{name}.toml"), tables.iter().map(|table| format!("[[table]]\nsource = '{table}'\n")));
    fs::write(rig.folder().join(&file), entries.collect::<String>()).unwrap();
    for (key, value) in [("publication", "p"), ("url", url), ("mapping", &file), ("batch_size", "64KiB")] {
        rig.config.set(&format!("subscriptions.{name}"), key, value);
    }
}
