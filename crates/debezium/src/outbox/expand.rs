//! A schema for a JSON payload, in the formats that need one. It is Debezium's where that keeps every value.

use bigdecimal::BigDecimal;
use serde_json::Value;

use crate::Settings;
use crate::connect::{Datum, Kind, Schema};

const MIXED: &str = "has an array whose items differ in type, which no schema describes";

pub(super) fn infer(text: &str, settings: &Settings) -> Result<(Schema, Datum), &'static str> {
    let value =
        serde_json::from_str(text).map_err(|_| "has JSON that is nested too deeply, or a number that is too large")?;
    if !numbers(text).all(is_exact) {
        return Err("has a number that neither a long nor a double holds exactly");
    }
    let schema = describe("payload", &[&value], settings)?;
    let datum = convert(&schema, &value, settings);
    Ok((schema, datum))
}

/// One schema for all the `values`, which stand in the same place of an array's items.
fn describe(name: &str, values: &[&Value], settings: &Settings) -> Result<Schema, &'static str> {
    let known: Vec<_> = values.iter().copied().filter(|value| !value.is_null()).collect();
    let all = |is: fn(&Value) -> bool| known.iter().copied().all(is);
    let schema = match known.first() {
        None => Schema::of(Kind::Bytes),
        _ if all(Value::is_string) => Schema::of(Kind::String),
        _ if all(Value::is_boolean) => Schema::of(Kind::Boolean),
        _ if all(|it| it.as_i64().is_some_and(|number| i32::try_from(number).is_ok())) => Schema::of(Kind::Int32),
        _ if all(Value::is_i64) => Schema::of(Kind::Int64),
        _ if all(|it| it.is_f64() || it.as_i64().is_some_and(|number| number.unsigned_abs() < 1 << 53)) => {
            Schema::of(Kind::Float64)
        }
        _ if all(Value::is_array) => {
            let items: Vec<_> = known.iter().filter_map(|it| it.as_array()).flatten().collect();
            let item =
                if items.is_empty() { Schema::of(Kind::String).optional() } else { describe(name, &items, settings)? };
            Schema::of(Kind::Array(item.into()))
        }
        _ if all(Value::is_object) => {
            let mut members: Vec<(&String, Vec<&Value>)> = Vec::new();
            let mut places = std::collections::HashMap::new();
            for (member, value) in known.iter().filter_map(|it| it.as_object()).flatten() {
                let at = *places.entry(settings.spell(member)).or_insert(members.len());
                match members.get_mut(at) {
                    Some((first, values)) if *first == member => values.push(value),
                    Some(_) => return Err("has two members of one name, as Avro spells them"),
                    None => members.push((member, vec![value])),
                }
            }
            let field = |(member, values): (&String, Vec<&Value>)| {
                let member = settings.spell(member);
                describe(&format!("{name}.{member}"), &values, settings).map(|schema| (member, schema))
            };
            Schema::record(name, members.into_iter().map(field).collect::<Result<Vec<_>, _>>()?)
        }
        _ => return Err(MIXED),
    };
    Ok(schema.optional())
}

fn convert(schema: &Schema, value: &Value, settings: &Settings) -> Datum {
    match (value, &schema.kind) {
        (Value::String(text), _) => text.clone().into(),
        (Value::Bool(truth), _) => Datum::Boolean(*truth),
        (Value::Number(number), Kind::Float64) => number.as_f64().map_or(Datum::Null, Datum::Float),
        (Value::Number(number), _) => number.as_i64().map_or(Datum::Null, Datum::Integer),
        (Value::Array(items), Kind::Array(item)) => {
            Datum::List(items.iter().map(|it| convert(item, it, settings)).collect())
        }
        (Value::Object(members), Kind::Struct(fields)) => {
            let members: std::collections::HashMap<_, _> =
                members.iter().map(|(name, it)| (settings.spell(name), it)).collect();
            let field = |(name, schema): &(String, Schema)| {
                members.get(name).map_or(Datum::Null, |it| convert(schema, it, settings))
            };
            Datum::List(fields.iter().map(field).collect())
        }
        _ => Datum::Null,
    }
}

/// The numbers of valid JSON, as they are written.
fn numbers(text: &str) -> impl Iterator<Item = &str> {
    let (mut quoted, mut escaped) = (false, false);
    let is_other = move |letter: char| {
        let was_quoted = quoted;
        (quoted, escaped) = (quoted != (letter == '"' && !escaped), letter == '\\' && !escaped);
        was_quoted || !matches!(letter, '0'..='9' | '-' | '+' | '.' | 'e' | 'E')
    };
    text.split(is_other).filter(|word| word.starts_with(|first: char| first == '-' || first.is_ascii_digit()))
}

/// Whether it is the same number once it has been parsed and written again.
fn is_exact(number: &str) -> bool {
    let Ok(read) = serde_json::from_str::<serde_json::Number>(number) else { return false };
    let decimal = |text: &str| text.parse::<BigDecimal>().ok();
    read.is_i64() || read.is_f64() && decimal(number) == decimal(&read.to_string())
}
