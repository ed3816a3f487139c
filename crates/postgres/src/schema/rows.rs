//! Queries go as one text, so that many cost one round trip. Only numbers are ever put into that text.

use std::str::FromStr;

use serde::Deserialize;
use serde::de::value::{self, StrDeserializer};
use tokio_postgres::{SimpleQueryMessage, SimpleQueryRow};
use walrace_schema::{Id, Kind};

use crate::{Connection, Error};

pub(super) async fn query(client: &Connection, sql: &str) -> Result<Vec<SimpleQueryRow>, Error> {
    let messages = client.simple_query(sql).await?.into_iter();
    Ok(messages
        .filter_map(|message| if let SimpleQueryMessage::Row(row) = message { Some(row) } else { None })
        .collect())
}

pub(super) fn oid_array(oids: impl IntoIterator<Item = u32>) -> String {
    format!("'{{{}}}'::oid[]", oids.into_iter().map(|oid| oid.to_string()).collect::<Vec<_>>().join(","))
}

pub(super) fn text<'a>(row: &'a SimpleQueryRow, column: &str) -> Option<&'a str> {
    row.try_get(row.columns().iter().position(|it| it.name() == column)?).ok()?
}

pub(super) fn number<T: FromStr>(row: &SimpleQueryRow, column: &str) -> Option<T> {
    text(row, column)?.parse().ok()
}

/// From `kind:oid` or `kind:oid:number`.
pub(super) fn id(text: &str) -> Option<Id> {
    let mut fields = text.split(':');
    let kind = Kind::deserialize(StrDeserializer::<value::Error>::new(fields.next()?)).ok()?;
    Some(Id { kind, oid: fields.next()?.parse().ok()?, number: fields.next().map_or(Ok(0), str::parse).ok()? })
}
