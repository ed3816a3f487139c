//! The transforms that a Kafka subscriber has settings for.

use regex::Regex;
use toml::{Table, Value};

use super::Connector;

const COLUMNS: [(&str, &str); 5] = [
    ("table.field.event.id", "id"),
    ("table.field.event.key", "key"),
    ("table.field.event.payload", "payload"),
    ("table.field.event.timestamp", "timestamp"),
    ("route.by.field", "route"),
];

/// The settings of one transform.
struct Transform<'a> {
    connector: &'a mut Connector,
    prefix: String,
}

/// `tables` are those that the connector sends, if it names them all.
pub(super) fn take(connector: &mut Connector, kafka: &mut Table, tables: &[String]) {
    for name in connector.take_list("transforms").unwrap_or_default() {
        let mut transform = Transform { connector, prefix: format!("transforms.{name}.") };
        let class = transform.take("type").unwrap_or_default();
        let kind = class.rsplit('.').next().unwrap_or_default();
        let is_for_all = transform.connector.peek(&format!("{}predicate", transform.prefix)).is_none();
        let is_carried = match kind {
            "EventRouter" if !kafka.contains_key("outbox") => transform.outbox(kafka, tables),
            "ExtractNewRecordState" | "UnwrapFromEnvelope" if is_for_all => transform.flat(kafka),
            "RegexRouter" if is_for_all => transform.router(kafka, tables, ["regex", "replacement"]),
            "ByLogicalTableRouter" | "ToLogicalTopicRouter" if is_for_all => {
                transform.note(
                    "type",
                    "keys and schemas keep their tables' names, and gain no field; see `key` in a mapping",
                );
                transform.router(kafka, tables, ["topic.regex", "topic.replacement"])
            }
            _ => false,
        };
        if !is_carried {
            let which = if is_for_all { "" } else { " with a predicate" };
            transform.note(
                "type",
                &format!("this {kind}{which} is not carried over, so the records differ; a mapping may do its work"),
            );
        }
    }
}

impl Transform<'_> {
    fn flat(&mut self, kafka: &mut Table) -> bool {
        let has_tombstones = kafka.remove("tombstones").is_none();
        let keeps_tombstones = self.take_boolean("drop.tombstones") == Some(false) && has_tombstones;
        let (mode, earlier) = (self.take("delete.tombstone.handling.mode"), self.take("delete.handling.mode"));
        let deletes = match (mode.as_deref(), earlier.as_deref()) {
            (Some("rewrite-with-tombstone"), _) if has_tombstones => "rewrite-with-tombstone",
            (None, Some("rewrite")) if keeps_tombstones => "rewrite-with-tombstone",
            (Some("rewrite" | "rewrite-with-tombstone"), _) | (None, Some("rewrite")) => "rewrite",
            (Some("drop"), _) => "drop",
            (None, Some("drop")) if !keeps_tombstones => "drop",
            (None, None) if !keeps_tombstones => {
                self.note(
                    "delete.tombstone.handling.mode",
                    "a delete is a tombstone; before 3.2, Debezium dropped it by default",
                );
                "tombstone"
            }
            _ => "tombstone",
        };
        kafka.extend(super::table([("shape", "flat".into()), ("deletes", deletes.into())]));
        for (theirs, ours) in [("add.fields", "add_fields"), ("add.headers", "add_headers")] {
            let names = self.connector.take_list(&format!("{}{theirs}", self.prefix));
            let (known, unknown): (Vec<_>, Vec<_>) =
                names.into_iter().flatten().partition(|name| walrace_debezium::Added::parse(name, "").is_ok());
            if !unknown.is_empty() {
                self.note(theirs, "it names a field that is not the envelope's, the source's or the transaction's");
            }
            kafka.extend((!known.is_empty()).then(|| (ours.to_owned(), known.into())));
            let prefix = self.connector.take_even_empty(&format!("{}{theirs}.prefix", self.prefix));
            kafka.extend(prefix.map(|prefix| (format!("{ours}_prefix"), prefix.into())));
        }
        true
    }

    fn outbox(&mut self, kafka: &mut Table, tables: &[String]) -> bool {
        let likely: Vec<_> =
            tables.iter().filter(|name| tables.len() == 1 || name.to_lowercase().contains("outbox")).collect();
        let table = if let [only] = likely[..] { only } else { "public.outbox" };
        if likely.len() != 1 {
            self.note("type", "it does not say which table is the outbox; correct the outbox's `table`");
        }
        let mut outbox = super::table([("table", table.into())]);
        outbox
            .extend(COLUMNS.iter().filter_map(|(theirs, ours)| Some(((*ours).to_owned(), self.take(theirs)?.into()))));
        for (theirs, ours) in
            [("table.expand.json.payload", "expand_json"), ("route.tombstone.on.empty.payload", "tombstone_on_empty")]
        {
            outbox.extend(self.take_boolean(theirs).map(|on| (ours.to_owned(), on.into())));
        }
        if outbox.get("expand_json") == Some(&true.into()) {
            let keeps_nulls = self.take("table.json.payload.null.behavior").is_some_and(|it| it == "optional_bytes");
            (!keeps_nulls)
                .then(|| self.note("table.json.payload.null.behavior", "a payload keeps its nulls and empty arrays"));
        }
        let additional = self.connector.take_list(&format!("{}table.fields.additional.placement", self.prefix));
        outbox.extend(additional.map(|columns| ("additional".to_owned(), columns.into())));
        if let Some(replacement) = self.take("route.topic.replacement") {
            let topic = replacement.replace("${routedByValue}", "{route}");
            match walrace_control::OutboxTopics::parse_template(&topic) {
                Ok(topic) => _ = outbox.insert("topic".into(), topic.into()),
                Err(_) => self
                    .note("route.topic.replacement", "a topic has only {route} and {server}; set the outbox's `topic`"),
            }
        }
        kafka.insert("outbox".into(), outbox.into());
        true
    }

    /// Finds a `topic` by trying the expression on names. False unless that gives every table the topic that it had.
    fn router(&mut self, kafka: &mut Table, tables: &[String], keys: [&str; 2]) -> bool {
        const PROBES: [(&str, &str); 3] = [("{server}", "zserverz"), ("{schema}", "zschemaz"), ("{table}", "ztablez")];
        let [Some(expression), Some(replacement)] = keys.map(|key| self.take(key)) else { return false };
        let Ok(expression) = Regex::new(&format!("^(?:{expression})$")) else { return false };
        let replacement = Regex::new(r"\$(\d)").expect("it is valid").replace_all(&replacement, "$${$1}");
        let server =
            kafka.get("server_name").and_then(Value::as_str).filter(|it| !it.contains("${")).unwrap_or(PROBES[0].1);
        let route = |table: &str| expression.replace(&format!("{server}.{table}"), &*replacement).into_owned();

        let any = [format!("{}.{}", PROBES[1].1, PROBES[2].1)];
        let tables = if tables.is_empty() { &any[..] } else { tables };
        let in_schema = tables[0].split_once('.').map(|(schema, _)| format!("{schema}.{}", PROBES[2].1));
        let fits = |template: &String| {
            let is_routed = |table: &String| {
                table.split_once('.').is_some_and(|(schema, name)| {
                    template.replace(PROBES[1].1, schema).replace(PROBES[2].1, name) == route(table)
                })
            };
            tables.iter().all(is_routed)
        };
        let mut candidates =
            any.iter().chain(&in_schema).chain(tables).filter(|it| expression.is_match(&format!("{server}.{it}")));
        let template = candidates.find_map(|table| Some(route(table)).filter(fits));
        let template =
            template.map(|it| PROBES.iter().fold(it, |it, (placeholder, probe)| it.replace(probe, placeholder)));
        let template = template.and_then(|it| walrace_control::Topics::parse_template(&it).ok());
        let is_first = !kafka.contains_key("topic") && !kafka.contains_key("outbox");
        template.filter(|_| is_first).map(|template| kafka.insert("topic".into(), template.into())).is_some()
    }

    fn take(&mut self, key: &str) -> Option<String> {
        self.connector.take(&format!("{}{key}", self.prefix))
    }

    fn take_boolean(&mut self, key: &str) -> Option<bool> {
        self.connector.take_boolean(&format!("{}{key}", self.prefix))
    }

    fn note(&mut self, key: &str, reason: &str) {
        self.connector.note(&format!("{}{key}", self.prefix), reason)
    }
}
