//! What the last release's manual shows still works.

use std::fs;
use std::sync::LazyLock;

use walrace_tests::{Rig, binary, repository, setting};

use super::RELEASED;

/// The tables that the examples speak of.
const SHOP: &str = "
    CREATE TABLE customers(id int PRIMARY KEY, first_name text, last_name text, email text, street text, city text, country text);
    CREATE TABLE orders(id bigint PRIMARY KEY, total numeric);
    CREATE TABLE stock(id int PRIMARY KEY, quantity int);
    CREATE TABLE seats(id int PRIMARY KEY, position int);
    CREATE TABLE invoices(id int PRIMARY KEY, total numeric);
    CREATE TABLE events(id int PRIMARY KEY);
    ALTER TABLE customers REPLICA IDENTITY FULL;
    INSERT INTO customers SELECT g, 'a', 'b', 'a@example.com', 's', 'c', 'DE' FROM generate_series(1, 3) g;
    INSERT INTO orders SELECT g, g FROM generate_series(1, 3) g;
    INSERT INTO stock TABLE orders; INSERT INTO seats TABLE orders;";

#[test]
fn its_configurations_are_accepted() {
    const NEEDED: [(&str, &str); 4] = [
        ("[kafka]", "[kafka]\nbrokers = '127.0.0.1:9092'"),
        ("[publisher]", "[publisher]\nurl = 'postgres://127.0.0.1/shop'"),
        ("[publications.", "[publications.shop]"),
        ("[subscriptions.", "[subscriptions.reporting]\npublication = 'shop'\nurl = 'sqlite:reporting.db'"),
    ];
    let mut rig = Rig::with_kafka("");
    let url = rig.publisher.url().to_owned();
    for file in ["reporting.password", "publisher-url", "reporting-url"] {
        fs::write(rig.folder().join(file), if file.ends_with("url") { &url } else { "secret" }).unwrap();
    }
    fs::copy(setting("STACK_CA"), rig.folder().join("ca.pem")).unwrap();
    rig.environment = vec![("PUBLISHER_URL", url), ("PASSWORD", "secret".into()), ("KAFKA_PASSWORD", "secret".into())];
    let examples: Vec<_> = blocks("toml").into_iter().filter(|block| !is_mapping(block)).collect();
    assert!(examples.len() >= 7, "{examples:?}");
    for example in examples {
        let missing = NEEDED.iter().filter(|(heading, _)| !example.contains(heading));
        let text = missing.fold(example.clone(), |text, (_, section)| format!("{text}\n{section}\n"));
        fs::write(rig.folder().join("example.toml"), text).unwrap();
        let output = rig.run(&["check", "--offline", "--config", "example.toml"]);
        assert!(output.status.success(), "{example}\n{output}");
    }
}

/// The release starts each subscription, so a mapping whose fingerprint changed would stop it.
#[test]
fn its_mappings_give_the_same_rows() {
    const OWN_OBJECTS: &str = "
        CREATE SCHEMA audit; CREATE TABLE audit.stock(at timestamptz, op text, id int, quantity int);
        CREATE PROCEDURE add_seat(n int, p int) LANGUAGE plpgsql AS 'BEGIN INSERT INTO public.seats VALUES (n, p); END';
        CREATE PROCEDURE move_seat(o int, n int, p int) LANGUAGE plpgsql
            AS 'BEGIN UPDATE public.seats SET id = n, position = p WHERE id = o; END';
        CREATE PROCEDURE release_seat(o int) LANGUAGE plpgsql AS 'BEGIN END';
        CREATE PROCEDURE remove_seat(o int) LANGUAGE plpgsql AS 'BEGIN DELETE FROM public.seats WHERE id = o; END';";
    const ALL_ROWS: &str = r"
        SELECT format('SELECT %L, t FROM %I.%I t ORDER BY t::text', tablename, schemaname, tablename) FROM pg_tables
        WHERE schemaname IN ('public', 'crm', 'billing', 'audit') ORDER BY 1 \gexec";
    let mut rig = Rig::with_kafka(SHOP);
    rig.binary.clone_from(&RELEASED);
    rig.environment.push(("MASK_KEY", "secret".into()));
    rig.config.remove("subscriptions.s");
    let mappings: Vec<_> = blocks("toml").into_iter().filter(|block| is_mapping(block)).collect();
    assert!(mappings.len() >= 6, "{mappings:?}");
    let mut subscribe = |name: String, mapping: &str| {
        let database = rig.add_subscriber(&name, "p");
        database.sql(OWN_OBJECTS);
        fs::write(rig.folder().join(format!("{name}.toml")), mapping).unwrap();
        rig.config.set(&format!("subscriptions.{name}"), "mapping", &format!("{name}.toml"));
        (name, database)
    };
    let pairs =
        mappings.iter().enumerate().map(|(n, it)| ["stays", "moves"].map(|to| subscribe(format!("{to}{n}"), it)));
    let pairs: Vec<_> = pairs.collect();
    let apply = |rig: &Rig, side: usize| {
        rig.spawn(&["apply"].into_iter().chain(pairs.iter().map(|pair| &*pair[side].0)).collect::<Vec<_>>())
    };
    rig.publish();
    rig.spawn(&["capture"]);
    let [_, moving] = [0, 1].map(|side| apply(&rig, side));
    rig.wait();
    moving.kill();
    rig.binary = binary();
    apply(&rig, 1);

    let tables = ["customers", "orders", "stock", "seats"];
    let changes = "UPDATE % SET id = 4 WHERE id = 1; DELETE FROM % WHERE id = 2; INSERT INTO % (id) VALUES (5);";
    rig.publisher.sql(&tables.map(|table| changes.replace('%', table)).concat());
    rig.publisher.sql("UPDATE customers SET country = 'FR' WHERE id = 3; TRUNCATE orders");
    rig.wait();
    for ([(_, released), (_, present)], mapping) in pairs.iter().zip(&mappings) {
        // The rows of a first copy bear the time at which it began.
        let [released, present] =
            [released, present].map(|db| db.sql(&format!("UPDATE audit.stock SET at = NULL; {ALL_ROWS}")));
        assert!(!present.is_empty(), "{mapping}");
        assert_eq!(present, released, "{mapping}");
    }
}

/// Each command has to succeed, or else to fail as it does in the release, as `resume` does when nothing has stopped.
#[test]
fn its_commands_run() {
    let mut rig = Rig::with_kafka(SHOP);
    rig.config.remove("subscriptions.s");
    let reporting = rig.add_subscriber("reporting", "p");
    rig.publish();
    let mut ran = Vec::new();
    for command in commands() {
        let words: Vec<_> = command.iter().map(|word| for_rig(&rig, reporting.url(), &command[0], word)).collect();
        if ran.contains(&words) {
            continue;
        }
        let mut arguments: Vec<_> = words.iter().map(String::as_str).collect();
        match arguments[..] {
            ["run"] => {
                rig.spawn(&["run"]);
                rig.wait();
            }
            ["init", ..] => arguments.extend(["--config", "first.toml"]),
            ["reset" | "resync", ..] | ["publication", "drop" | "remove-table", ..] => arguments.push("--yes"),
            ["publication", "create", name, ..] => _ = rig.publisher.sql(&format!("DROP PUBLICATION IF EXISTS {name}")),
            _ => {}
        }
        if arguments != ["run"] {
            let output = rig.run(&arguments);
            if !output.status.success() {
                rig.binary.clone_from(&RELEASED);
                assert!(output.status.code() == Some(1), "walrace {arguments:?}: {output}");
                assert!(rig.run(&arguments).status.code() == Some(1), "walrace {arguments:?}: {output}");
                rig.binary = binary();
            } else if matches!(arguments[0], "reset" | "resync") {
                rig.wait();
            }
        }
        ran.push(words);
    }
    assert!(ran.len() >= 25, "{ran:?}");
    rig.run(&["verify", "reporting"]).exits(0);
}

/// Puts the rig's own servers and names for those of an example.
fn for_rig(rig: &Rig, subscriber: &str, command: &str, word: &str) -> String {
    match word {
        "SUBSCRIPTION" => "reporting",
        "PUBLICATION" => "p",
        "TABLE" => "public.orders",
        "LSN" => "0/1A2B3C8",
        "10s" | "1h" if command == "wait" => "180s",
        "kafka.example.com:9092" => &rig.kafka.brokers,
        _ if word.contains("@db.example.com") => rig.publisher.url(),
        _ if word.contains("@reports.example.com") => subscriber,
        _ => word,
    }
    .to_owned()
}

/// The arguments of each `walrace` line, as a shell would split them, up to any pipe or comment.
fn commands() -> Vec<Vec<String>> {
    let words = |line: &str| {
        let pieces = line.split(['#', '|']).next().unwrap().split('\'').enumerate();
        let words =
            pieces.flat_map(|(n, piece)| if n % 2 == 1 { vec![piece] } else { piece.split_whitespace().collect() });
        words.map(str::to_owned).collect()
    };
    blocks("sh")
        .concat()
        .replace("\\\n", " ")
        .lines()
        .filter_map(|line| line.strip_prefix("walrace "))
        .map(words)
        .collect()
}

fn is_mapping(block: &str) -> bool {
    block.contains("[[table]]")
}

/// The fenced blocks in one language, of the README and then of each page.
fn blocks(language: &str) -> Vec<String> {
    LazyLock::force(&RELEASED);
    let source = repository().join("target/released/source");
    let mut pages: Vec<_> = fs::read_dir(source.join("docs")).unwrap().map(|entry| entry.unwrap().path()).collect();
    pages.retain(|page| page.extension().is_some_and(|extension| extension == "md"));
    pages.sort();
    let text: String =
        [source.join("README.md")].iter().chain(&pages).map(|page| fs::read_to_string(page).unwrap()).collect();
    let blocks = text.split("```").skip(1).step_by(2);
    blocks.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).map(str::to_owned).collect()
}
