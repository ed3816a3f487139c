//! The log's events, as a person or a script reads them.

use serde_json::{Map, Value as Json, json};
use walrace_event::{Body, DecodeError, Event, NamedRow, TableName, Value};

/// Text lines cut longer values short. JSON never does.
const LONGEST_SHOWN: usize = 60;

pub(crate) fn text(Event { header, body }: &Event) -> Result<String, DecodeError> {
    let line =
        format!("{}  {}  #{}  {:<6} {}", header.commit_time, header.lsn, header.sequence, kind(body), details(body)?);
    Ok(printable(line.trim_end()))
}

pub(crate) fn details(body: &Body) -> Result<String, DecodeError> {
    Ok(match body {
        Body::Change(change) => {
            let change = change.named()?;
            let unchanged = change.unchanged.iter().map(|name| format!(" {name}=(unchanged)"));
            let rows = [&change.before, &change.after].into_iter().flatten().map(|row| {
                row.iter().map(|(name, value)| format!("{name}={}", shown(value))).collect::<Vec<_>>().join(" ")
            });
            format!("{}  {}{}", change.table, rows.collect::<Vec<_>>().join("  ->  "), unchanged.collect::<String>())
        }
        Body::Truncate { tables, restart_identity } => {
            let tables = tables.iter().map(TableName::to_string).collect::<Vec<_>>().join(", ");
            if *restart_identity { tables + "  restart identity" } else { tables }
        }
        Body::Definition(table) | Body::RepeatedDefinition(table) => {
            let columns = table.carried().map(|column| format!("{} {}", column.name, column.type_name));
            format!("{table} ({})", columns.collect::<Vec<_>>().join(", "))
        }
        Body::Removed(table) => table.to_string(),
        Body::Doubt { table, reason } => format!("{table}: {reason}"),
        Body::Origin { name, .. } | Body::Fact { name, .. } => name.clone(),
        Body::Message { prefix, content, .. } => format!("{prefix}  {}", shown(&readable(content))),
        Body::Abandon => "the unfinished transaction above is sent again".to_owned(),
        Body::Tracer { .. } | Body::Heartbeat | Body::Fragment(_) => String::new(),
    })
}

/// Names and values are users' text, and their control characters must not reach the terminal.
pub(crate) fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() }).collect()
}

pub(crate) fn json(event: &Event) -> Result<String, DecodeError> {
    let named = |table: &TableName| json!({"schema": table.schema, "table": table.name});
    let parts = match &event.body {
        Body::Change(change) => {
            let change = change.named()?;
            let rows = json!({"before": change.before.map(object), "after": change.after.map(object), "unchanged": change.unchanged});
            vec![named(&change.table), rows]
        }
        Body::Truncate { tables, restart_identity } => {
            vec![json!({"tables": tables.iter().map(named).collect::<Vec<_>>(), "restart_identity": restart_identity})]
        }
        Body::Definition(table) | Body::RepeatedDefinition(table) => {
            vec![named(&table.table_name()), json!({"definition": table})]
        }
        Body::Removed(table) => vec![named(table)],
        Body::Doubt { table, reason } => vec![named(table), json!({"reason": reason})],
        Body::Origin { name, lsn } => vec![json!({"name": name, "origin_lsn": lsn})],
        Body::Message { prefix, content, transactional } => {
            vec![json!({"prefix": prefix, "content": readable(content).to_text(), "transactional": transactional})]
        }
        Body::Fact { name, json } => vec![json!({"name": name, "value": serde_json::from_slice::<Json>(json).ok()})],
        Body::Tracer { .. } | Body::Abandon | Body::Heartbeat | Body::Fragment(_) => Vec::new(),
    };
    let header = &event.header;
    let head = json!({
        "kind": kind(&event.body), "lsn": header.lsn, "xid": header.xid, "commit_time": format!("{:#}", header.commit_time),
        "sequence": header.sequence, "first": header.first, "last": header.last, "change_lsn": header.change_lsn,
    });
    let fields = std::iter::once(head)
        .chain(parts)
        .filter_map(|part| if let Json::Object(fields) = part { Some(fields) } else { None });
    Ok(Json::Object(fields.flatten().collect()).to_string())
}

pub(crate) fn kind(body: &Body) -> &'static str {
    match body {
        Body::Change(change) => change.op.name(),
        Body::Truncate { .. } => "truncate",
        Body::Definition(_) | Body::RepeatedDefinition(_) => "table",
        Body::Removed(_) => "removed",
        Body::Doubt { .. } => "doubt",
        Body::Heartbeat => "heartbeat",
        Body::Tracer { .. } => "tracer",
        Body::Abandon => "abandon",
        Body::Fragment(_) => "fragment",
        Body::Origin { .. } => "origin",
        Body::Message { .. } => "message",
        Body::Fact { .. } => "fact",
    }
}

/// A message's content is text, if it can be.
fn readable(content: &[u8]) -> Value {
    str::from_utf8(content).map_or_else(|_| Value::Bytes(content.to_vec().into()), |text| Value::Text(text.into()))
}

/// What JSON has no form for, such as NaN or bytes, is PostgreSQL's text.
fn object(row: NamedRow) -> Map<String, Json> {
    let convert = |value: Value| match value {
        Value::Boolean(value) => value.into(),
        Value::Long(value) => value.into(),
        Value::Double(value) if value.get().is_finite() => value.get().into(),
        other => other.to_text().into(),
    };
    row.into_iter().map(|(name, value)| (name, convert(value))).collect()
}

fn shown(value: &Value) -> String {
    let Some(text) = value.to_text().as_deref().map(shortened) else { return "NULL".to_owned() };
    if matches!(value, Value::Text(_)) { format!("'{}'", text.replace('\'', "''")) } else { text }
}

pub(crate) fn shortened(text: &str) -> String {
    text.char_indices().nth(LONGEST_SHOWN).map_or(text.to_owned(), |(end, _)| format!("{}...", &text[..end]))
}
