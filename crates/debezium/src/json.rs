//! As Connect's `JsonConverter` writes. A key's bytes choose its partition, so even the order of members is the same.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Map, Value, json};

use crate::connect::{Datum, Kind, Schema};

/// What stands before the payload in a record that holds its schema.
pub(crate) fn prefix(schema: &Schema) -> Vec<u8> {
    let mut out = b"{\"schema\":".to_vec();
    write_value(&describe(schema), &mut out);
    out.extend(b",\"payload\":");
    out
}

fn describe(schema: &Schema) -> Value {
    let name = match schema.kind {
        Kind::Boolean => "boolean",
        Kind::Int16 => "int16",
        Kind::Int32 => "int32",
        Kind::Int64 => "int64",
        Kind::Float32 => "float",
        Kind::Float64 => "double",
        Kind::String => "string",
        Kind::Bytes => "bytes",
        Kind::Array(_) => "array",
        Kind::Struct(_) => "struct",
    };
    let mut object = json!({"type": name});
    match &schema.kind {
        Kind::Array(item) => object["items"] = describe(item),
        Kind::Struct(fields) => {
            let field = |(name, schema): &(String, Schema)| {
                let mut field = describe(schema);
                field["field"] = json!(name);
                field
            };
            object["fields"] = fields.iter().map(field).collect();
        }
        _ => {}
    }
    object["optional"] = json!(schema.optional);
    let members = [
        ("name", json!(schema.name)),
        ("version", json!(schema.version)),
        ("doc", json!(schema.doc)),
        ("parameters", parameters(schema)),
        ("default", schema.default.as_ref().map_or(Value::Null, |default| value(schema, default))),
    ];
    extend(&mut object, members);
    object
}

/// Null if there are none.
pub(crate) fn parameters(schema: &Schema) -> Value {
    let parameters: Map<_, _> = schema.parameters.iter().map(|(name, value)| ((*name).into(), json!(value))).collect();
    if parameters.is_empty() { Value::Null } else { parameters.into() }
}

/// Adds the members that are not null.
pub(crate) fn extend<const N: usize>(object: &mut Value, members: [(&str, Value); N]) {
    members.into_iter().filter(|(_, value)| !value.is_null()).for_each(|(name, value)| object[name] = value);
}

pub(crate) fn value(schema: &Schema, datum: &Datum) -> Value {
    let mut text = Vec::new();
    write(schema, datum, &mut text);
    serde_json::from_slice(&text).expect("what is written is JSON")
}

pub(crate) fn write(schema: &Schema, datum: &Datum, out: &mut Vec<u8>) {
    match (datum, &schema.kind) {
        (Datum::Null, _) => out.extend(b"null"),
        (Datum::Boolean(value), _) => out.extend(if *value { "true" } else { "false" }.bytes()),
        (Datum::Integer(value), _) => out.extend(itoa::Buffer::new().format(*value).bytes()),
        (Datum::Float(value), _) if value.is_nan() => write_text("NaN", out),
        (Datum::Float(value), _) if value.is_infinite() => {
            write_text(if *value < 0.0 { "-Infinity" } else { "Infinity" }, out)
        }
        (Datum::Float(value), Kind::Float32) => write_float(&format!("{:e}", *value as f32), out),
        (Datum::Float(value), _) => write_float(&format!("{value:e}"), out),
        (Datum::Text(text), _) => write_text(text, out),
        (Datum::Json(text), _) => out.extend(text.as_bytes()),
        (Datum::Bytes(bytes), _) => write_text(&STANDARD.encode(bytes), out),
        (Datum::List(values), Kind::Struct(fields)) => {
            enclose(*b"{}", fields.iter().zip(values), out, |((name, schema), value), out| {
                write_text(name, out);
                out.push(b':');
                write(schema, value, out);
            })
        }
        (Datum::List(values), Kind::Array(item)) => enclose(*b"[]", values, out, |value, out| write(item, value, out)),
        (Datum::List(_), _) => unreachable!("a list is made only for a struct or an array"),
    }
}

fn enclose<T>(ends: [u8; 2], items: impl IntoIterator<Item = T>, out: &mut Vec<u8>, each: impl Fn(T, &mut Vec<u8>)) {
    out.push(ends[0]);
    for (at, item) in items.into_iter().enumerate() {
        out.extend((at > 0).then_some(b','));
        each(item, out);
    }
    out.push(ends[1]);
}

fn write_value(value: &Value, out: &mut Vec<u8>) {
    match value {
        Value::String(text) => write_text(text, out),
        Value::Array(items) => enclose(*b"[]", items, out, write_value),
        Value::Object(members) => enclose(*b"{}", members, out, |(name, value), out| {
            write_text(name, out);
            out.push(b':');
            write_value(value, out);
        }),
        _ => match value.as_f64().filter(|_| value.is_f64()) {
            Some(number) => write_float(&format!("{number:e}"), out),
            None => out.extend(value.to_string().bytes()),
        },
    }
}

/// Jackson writes hex digits in upper case, and a character outside the Basic Multilingual Plane as two escapes.
pub(crate) fn write_text(text: &str, out: &mut Vec<u8>) {
    out.push(b'"');
    let mut rest = text;
    while let Some(at) = rest.bytes().position(|byte| matches!(byte, ..0x20 | b'"' | b'\\' | 0xF0..)) {
        out.extend(&rest.as_bytes()[..at]);
        let mut letters = rest[at..].chars();
        match letters.next().expect("a character starts there") {
            letter @ ('"' | '\\') => out.extend([b'\\', letter as u8]),
            '\u{8}' => out.extend(b"\\b"),
            '\t' => out.extend(b"\\t"),
            '\n' => out.extend(b"\\n"),
            '\u{c}' => out.extend(b"\\f"),
            '\r' => out.extend(b"\\r"),
            letter => letter.encode_utf16(&mut [0; 2]).iter().for_each(|it| out.extend(format!("\\u{it:04X}").bytes())),
        }
        rest = letters.as_str();
    }
    out.extend(rest.as_bytes());
    out.push(b'"');
}

/// Lays the shortest digits out as Java does: `0.001`, `1234567.0`, `1.0E7`.
fn write_float(scientific: &str, out: &mut Vec<u8>) {
    let (digits, exponent) = scientific.split_once('e').expect("scientific notation has an exponent");
    let (digits, exponent) = match exponent.parse() {
        Ok(-3..7) => (scientific.parse::<f64>().expect("it was printed from a float").to_string(), String::new()),
        _ => (digits.to_owned(), format!("E{exponent}")),
    };
    out.extend([digits.as_str(), if digits.contains('.') { "" } else { ".0" }, &exponent].concat().bytes());
}
