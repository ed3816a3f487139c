//! Tells which objects are code, which would run with the rights of Walrace's role on a subscriber.

use std::collections::{BTreeMap, BTreeSet};

use tokio_postgres::SimpleQueryRow;
use walrace_schema::{Kind, Object};

use super::draft::Draft;
use super::rows::{number, oid_array, query, text};
use crate::{Connection, Error};

/// Built-in functions that are not immutable, but only tell the time, draw a number, or convert a value.
const HARMLESS: &str = "\
    now transaction_timestamp statement_timestamp clock_timestamp timeofday age timezone extract make_timestamptz \
    nextval random random_normal gen_random_uuid uuidv4 uuidv7 txid_current pg_current_xact_id \
    current_database current_schema current_user session_user \
    date time timetz timestamp timestamptz money numeric text to_char to_date to_number to_timestamp \
    concat concat_ws format textanycat anytextcat quote_literal quote_nullable length convert_from convert_to \
    array_to_string array_to_json row_to_json to_json to_jsonb json_build_array json_build_object jsonb_build_array \
    jsonb_build_object to_tsvector to_tsquery plainto_tsquery phraseto_tsquery websearch_to_tsquery";

/// The arithmetic and the comparisons that depend on the time zone.
const HARMLESS_PREFIXES: [&str; 4] = ["date_", "timestamp_", "timestamptz_", "interval_pl_"];

pub(super) struct Code {
    /// The names of the functions that make their callers code.
    unsafe_functions: BTreeMap<u32, String>,
    trusted_extensions: BTreeSet<u32>,
}

impl Code {
    pub(super) async fn read(client: &Connection, drafts: &[Draft]) -> Result<Self, Error> {
        let calls: BTreeSet<u32> = drafts.iter().flat_map(|draft| &draft.calls).copied().collect();
        let rows = query(client, &include_str!("code.sql").replace("$calls", &oid_array(calls))).await?;
        let trusted_extensions: BTreeSet<u32> = rows.iter().filter_map(|row| number(row, "trusted")).collect();
        let is_trusted = |row| number(row, "extension").is_some_and(|oid| trusted_extensions.contains(&oid));
        let unsafe_functions = (rows.iter().filter(|row| !is_harmless(row) && !is_trusted(row)))
            .filter_map(|row| Some((number(row, "oid")?, text(row, "signature")?.to_owned())))
            .collect();
        Ok(Self { unsafe_functions, trusted_extensions })
    }

    pub(super) fn reason(&self, object: &Object, calls: &[u32]) -> Option<String> {
        let reason = match object.id.kind {
            Kind::Function => "it is a function",
            Kind::Aggregate => "it is an aggregate",
            Kind::Operator => "it is an operator",
            Kind::Cast => "it is a cast",
            Kind::View | Kind::MaterializedView => "it is a view",
            Kind::Trigger => "it is a trigger",
            Kind::Policy => "it is a policy",
            Kind::Rule => "it is a rule",
            Kind::ForeignKey => "it is a foreign key",
            Kind::Statistics => "it is a statistics object",
            Kind::Setting if object.name.ends_with("row security") => "it is row-level security",
            Kind::Extension if !self.trusted_extensions.contains(&object.id.oid) => "it is not a trusted extension",
            Kind::Other => "Walrace cannot make an object of its kind",
            _ => match calls.iter().find_map(|oid| self.unsafe_functions.get(oid)) {
                Some(function) => return Some(format!("it calls the function {function}")),
                None if object.needs.iter().any(|need| matches!(need.kind, Kind::Function | Kind::Operator)) => {
                    "it uses a function or an operator that is not built in"
                }
                None => return None,
            },
        };
        Some(reason.to_owned())
    }
}

fn is_harmless(function: &SimpleQueryRow) -> bool {
    text(function, "built_in").is_some_and(|name| {
        text(function, "provolatile") == Some("i")
            || HARMLESS.split(' ').any(|harmless| harmless == name)
            || HARMLESS_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
    })
}
