//! As Confluent's `AvroConverter` writes. `apache-avro` would need each record built again in its own terms, and its
//! schemas drop the order of Connect's properties, so it serves as the tests' oracle instead.

use std::collections::HashSet;

use serde_json::{Value, json};
use walrace_event::{put_bytes, put_long};

use crate::connect::{Datum, Kind, Schema};
use crate::json;

/// Debezium's name adjustment mode `avro`.
pub(crate) fn legal_name(name: &str) -> String {
    let legal = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    if !legal.starts_with(|c: char| !c.is_ascii_digit()) { format!("_{legal}") } else { legal }
}

pub(crate) fn describe(schema: &Schema) -> Value {
    describe_within(schema, "", &mut HashSet::new())
}

fn describe_within(schema: &Schema, namespace: &str, defined: &mut HashSet<String>) -> Value {
    let bare = describe_bare(schema, namespace, defined);
    match (schema.optional, &schema.default) {
        (false, _) => bare,
        (true, None) => json!(["null", bare]),
        // A default has the type of a union's first branch.
        (true, Some(_)) => json!([bare, "null"]),
    }
}

fn describe_bare(schema: &Schema, outer: &str, defined: &mut HashSet<String>) -> Value {
    let mut object = match &schema.kind {
        Kind::Boolean => json!({"type": "boolean"}),
        Kind::Int16 | Kind::Int32 => json!({"type": "int"}),
        Kind::Int64 => json!({"type": "long"}),
        Kind::Float32 => json!({"type": "float"}),
        Kind::Float64 => json!({"type": "double"}),
        Kind::String => json!({"type": "string"}),
        Kind::Bytes => json!({"type": "bytes"}),
        Kind::Array(item) => json!({"type": "array", "items": describe_within(item, outer, defined)}),
        Kind::Struct(fields) => {
            let full = schema.name.as_deref().expect("every struct is named");
            let (namespace, name) = full.rsplit_once('.').unwrap_or(("", full));
            if !defined.insert(full.to_owned()) {
                return json!(if namespace == outer { name } else { full });
            }
            let mut record = json!({"type": "record", "name": name});
            json::extend(&mut record, [("namespace", json!((namespace != outer).then_some(namespace)))]);
            let field = |(name, schema): &(String, Schema)| {
                let mut field = json!({"name": name, "type": describe_within(schema, namespace, defined)});
                if schema.optional || schema.default.is_some() {
                    field["default"] = default(schema);
                }
                field
            };
            record["fields"] = fields.iter().map(field).collect();
            record
        }
    };
    let parameter = |name| schema.parameters.iter().find(|it| it.0 == name).and_then(|it| it.1.parse::<i32>().ok());
    let logical = match schema.name.as_deref().and_then(|name| name.strip_prefix("org.apache.kafka.connect.data.")) {
        Some("Decimal") => Some("decimal"),
        Some("Date") => Some("date"),
        Some("Time") => Some("time-millis"),
        Some("Timestamp") => Some("timestamp-millis"),
        _ => None,
    };
    let precision = parameter("scale").map(|_| parameter("connect.decimal.precision").unwrap_or(64));
    let members = [
        ("scale", json!(parameter("scale"))),
        ("precision", json!(precision)),
        ("connect.doc", json!(schema.doc)),
        ("connect.version", json!(schema.version)),
        ("connect.parameters", json::parameters(schema)),
        ("connect.default", default(schema)),
        ("connect.name", json!(schema.name)),
        ("connect.type", json!(matches!(schema.kind, Kind::Int16).then_some("int16"))),
        ("logicalType", json!(logical)),
    ];
    json::extend(&mut object, members);
    if object.as_object().is_some_and(|members| members.len() == 1) { object["type"].take() } else { object }
}

/// Avro spells bytes as the characters with those numbers.
fn default(schema: &Schema) -> Value {
    match &schema.default {
        None => Value::Null,
        Some(Datum::Bytes(bytes)) => json!(bytes.iter().copied().map(char::from).collect::<String>()),
        Some(default) => json::value(schema, default),
    }
}

pub(crate) fn write(schema: &Schema, datum: &Datum, out: &mut Vec<u8>) {
    if schema.optional {
        // The union's branch: null comes first, unless there is a default.
        put_long(out, ((*datum == Datum::Null) == schema.default.is_some()).into());
    }
    match (datum, &schema.kind) {
        (Datum::Null, _) => {}
        (Datum::Boolean(value), _) => out.push((*value).into()),
        (Datum::Integer(value), _) => put_long(out, *value),
        (Datum::Float(value), Kind::Float32) => out.extend((*value as f32).to_le_bytes()),
        (Datum::Float(value), _) => out.extend(value.to_le_bytes()),
        (Datum::Text(text) | Datum::Json(text), _) => put_bytes(out, text.as_bytes()),
        (Datum::Bytes(bytes), _) => put_bytes(out, bytes),
        (Datum::List(values), Kind::Struct(fields)) => {
            fields.iter().zip(values).for_each(|((_, schema), value)| write(schema, value, out))
        }
        (Datum::List(values), Kind::Array(item)) => {
            if !values.is_empty() {
                put_long(out, values.len() as i64);
            }
            values.iter().for_each(|value| write(item, value, out));
            out.push(0);
        }
        (Datum::List(_), _) => unreachable!("a list is made only for a struct or an array"),
    }
}
