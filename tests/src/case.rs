//! Scenarios written as SQL files. A `-- @step arguments` line starts a step, and the lines after it are its body.
//!
//! | Step | Does |
//! |---|---|
//! | `@database OPTIONS` | Only as the first step: options of the publisher's `CREATE DATABASE`. |
//! | `@publisher`, `@subscriber`, `@both` | Runs the body there. |
//! | `@subscription` | Adds the body to the subscription's configuration. |
//! | `@publication` | Adds the body to the publication's configuration. |
//! | `@topics` | Makes the subscriber Kafka, with the body as its settings. |
//! | `@records TOPIC`, `@latest TOPIC` | Waits; then the topic has the body's `-- > ` lines, in all or as its keys' last. |
//! | `@file NAME` | Writes the body beside the configuration. |
//! | `@mapping` | Makes the body the subscription's mapping. |
//! | `@kafka` | Keeps the log in Kafka, where it would be embedded. |
//! | `@start`, `@kill` | Starts both services, or kills them. Publication `p` is for all tables unless the case made it. |
//! | `@wait`, `@sleep SECONDS` | Waits for replication, or for the clock. |
//! | `@background`, `@load SECONDS` | Starts the body on the publisher, as a psql or a pgbench script. |
//! | `@always` | The query is true on the subscriber at every look, while that work lasts. |
//! | `@join` | Waits for that work. |
//! | `@same` | Waits, then compares every published table; or the body's query; or two queries around `-- =`. |
//! | `@schema` | Waits, then compares what `pg_dump --schema-only` prints, but for owners and rights. |
//! | `@expect` | Waits; then the query on the subscriber returns the body's `-- > ` lines. |
//! | `@stops WORDS` | `walrace wait` fails with these words. |
//! | `@from MAJOR`, `@before MAJOR`, `@any` | The steps that follow are for those versions of the publisher. |
//! | `@cli STATUS ARGUMENTS` | The command exits with this status, and prints the body's `-- > ` lines. Arguments are split at spaces. |

mod topics;

use std::fs;
use std::path::Path;
use std::time::Duration;

use crate::compare::assert_same_lines;
use crate::{Load, Process, Rig, Stack, Store};

pub fn run_case(path: &Path) {
    let steps = parse(&fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display())));
    let first = steps.first().expect("a case has steps");
    let (options, steps) = if first.name == "database" { (&*first.arguments, &steps[1..]) } else { ("", &steps[..]) };
    let mut case = Case { background: Vec::new(), rig: Rig::on(Stack::shared(), options) };
    let mut applies = true;
    for step in steps {
        // The test runner shows this only after a failure, when the last line names the failed step.
        println!("{}:{}: @{} {}", path.display(), step.line, step.name, step.arguments);
        match step.name.as_str() {
            "from" => applies = case.rig.publisher.version() >= step.arguments.parse().unwrap(),
            "before" => applies = case.rig.publisher.version() < step.arguments.parse().unwrap(),
            "any" => applies = true,
            _ if applies => case.run(step),
            _ => {}
        }
    }
}

struct Step {
    line: usize,
    name: String,
    arguments: String,
    body: String,
}

fn parse(text: &str) -> Vec<Step> {
    let mut steps: Vec<Step> = Vec::new();
    for (line, text) in (1..).zip(text.lines()) {
        if let Some(heading) = text.strip_prefix("-- @") {
            let (name, arguments) = heading.split_once(' ').unwrap_or((heading, ""));
            steps.push(Step { line, name: name.into(), arguments: arguments.trim().into(), body: String::new() });
        } else if let Some(step) = steps.last_mut() {
            step.body.extend([text, "\n"]);
        }
    }
    steps
}

fn marked(body: &str) -> Vec<&str> {
    body.lines().filter_map(|line| line.strip_prefix("-- > ")).collect()
}

struct Case {
    background: Vec<Process>,
    rig: Rig,
}

impl Case {
    fn run(&mut self, Step { name, arguments, body, .. }: &Step) {
        let rig = &mut self.rig;
        let words: Vec<_> = arguments.split_whitespace().collect();
        match name.as_str() {
            "publisher" => _ = rig.publisher.sql(body),
            "subscriber" => _ = rig.subscriber.sql(body),
            "both" => _ = (rig.publisher.sql(body), rig.subscriber.sql(body)),
            "subscription" => rig.config.append("subscriptions.s", body),
            "publication" => rig.config.append("publications.p", body),
            "topics" => topics::subscribe(rig, body),
            "records" | "latest" => topics::assert_records(rig, arguments, name == "latest", &marked(body).join("\n")),
            "file" => fs::write(rig.folder().join(arguments), body).unwrap(),
            "mapping" => rig.set_mapping(body),
            "kafka" => rig.set_store(Store::Kafka),
            "start" => _ = rig.start(),
            "kill" => rig.kill(),
            "wait" => rig.wait(),
            "sleep" => std::thread::sleep(Duration::from_secs_f64(arguments.parse().unwrap())),
            "background" => self.background.push(rig.publisher.background(body)),
            "load" => {
                self.background.push(Load::start(&rig.publisher, arguments.parse().unwrap(), body).into_process())
            }
            "always" => self.always(body),
            "join" => self.background.drain(..).for_each(|work| _ = work.finish().exits(0)),
            "same" if body.trim().is_empty() => rig.assert_same(),
            "same" => self.same(body),
            "schema" => rig.assert_same_schema(),
            "expect" => self.expect(body),
            "stops" => rig.assert_stops(&words),
            "cli" => {
                let text = rig.run(&words[1..]).exits(words[0].parse().unwrap()).text();
                marked(body).iter().for_each(|line| assert!(text.contains(line), "it did not say {line}:\n{text}"));
            }
            _ => panic!("there is no step @{name}"),
        }
    }

    fn always(&self, query: &str) {
        while self.background.iter().any(Process::is_running) {
            assert!(self.rig.subscriber.holds(query), "the subscriber showed a state that the publisher never had");
        }
    }

    fn same(&self, queries: &str) {
        self.rig.wait();
        let (ours, theirs) = queries.split_once("\n-- =\n").unwrap_or((queries, queries));
        assert_same_lines(queries, &self.rig.publisher.sql(ours), &self.rig.subscriber.sql(theirs));
    }

    fn expect(&self, query: &str) {
        self.rig.wait();
        let wanted: Vec<_> = query.lines().filter_map(|line| line.strip_prefix("-- > ")).collect();
        assert_same_lines(query, &wanted.join("\n"), &self.rig.subscriber.sql(query));
    }
}
