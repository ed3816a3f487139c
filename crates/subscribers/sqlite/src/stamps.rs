//! A table's stamp is its place in `sqlite_schema`, before or after a marker table of the subscription's.
//!
//! A table that is dropped and made again goes to the end of that list, while VACUUM, ALTER TABLE and a restore of the
//! whole file keep the order. To accept a table, the marker is made again. Its rows have each table's place, which shows
//! one that has taken another's name, or no place for a table that it passed without accepting it.

use std::collections::HashMap;

use walrace_plan::ledger::{Stamped, TableStamp};
use walrace_sql::stamped_name;

use super::SqliteEngine;
use super::error::Error;

impl SqliteEngine {
    pub(super) fn read_stamps(&self, tables: &[(Stamped, Option<String>)]) -> Result<Vec<Option<TableStamp>>, Error> {
        let name = |table: &Stamped| stamped_name(table).to_ascii_lowercase();
        let marker = marker(self.bookkeeping.id);
        let mut statement =
            self.db.prepare_cached("SELECT lower(name), rowid FROM main.sqlite_schema WHERE type = 'table'")?;
        let places: HashMap<String, i64> =
            statement.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?.collect::<Result<_, _>>()?;
        let marked = places.get(&marker);
        let noted: HashMap<String, Option<i64>> = match marked {
            Some(_) => {
                let mut statement = self.db.prepare(&format!("SELECT name, place FROM main.{marker}"))?;
                statement.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?.collect::<Result<_, _>>()?
            }
            None => HashMap::new(),
        };
        // VACUUM cannot move a table that is before the marker without moving the marker.
        let places_hold = marked.is_some() && noted.get(&marker).and_then(Option::as_ref) == marked;
        let is_newer = |name: &str, place: &i64| {
            marked.is_some_and(|marked| place > marked)
                || noted.get(name).is_some_and(|noted| noted.is_none_or(|noted| places_hold && noted != *place))
        };
        let mut newer: Vec<_> = places.iter().filter(|it| is_newer(it.0, it.1)).map(|it| it.0.clone()).collect();

        let accepted: Vec<_> = tables.iter().filter(|(_, known)| known.is_none()).map(|it| name(&it.0)).collect();
        if !places_hold || accepted.iter().any(|name| newer.contains(name) || !noted.contains_key(name)) {
            newer.retain(|name| !accepted.contains(name));
            self.run(&format!("DROP TABLE IF EXISTS main.{marker}"))?;
            self.run(&format!("CREATE TABLE main.{marker} (name TEXT, place INTEGER)"))?;
            let sql = format!(
                "INSERT INTO main.{marker} \
                 SELECT lower(name), iif(lower(name) IN (SELECT value FROM json_each(?1)), NULL, rowid) \
                 FROM main.sqlite_schema WHERE type = 'table'"
            );
            self.db.execute(&sql, [serde_json::json!(newer).to_string()])?;
        }
        let stamp = |name: String| {
            let replaced = newer.contains(&name);
            let made = i64::from(replaced);
            places.contains_key(&name).then_some(TableStamp { value: String::new(), replaced, made: made..=made })
        };
        Ok(tables.iter().map(|(table, _)| stamp(name(table))).collect())
    }
}

pub(super) fn marker(subscription: i32) -> String {
    format!("walrace_marker_{subscription}")
}
