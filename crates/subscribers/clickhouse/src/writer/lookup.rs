//! Reading old rows back. They are never decoded, and each is written again as it arrives.

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};
use walrace_event::Problem;
use walrace_sql::list;

use super::{Change, Writer};
use crate::cell;
use crate::kind::Kind;
use crate::layout::{Field, ROW};
use crate::queries::Reading;
use crate::server::{Cursor, Server, unreadable};
use crate::sql::inline_table;

/// Of the locators in one query.
const MOST_BYTES: usize = 4 << 20;
const DIGEST_BYTES: usize = 32;

/// The changes of each row that has to be read, by its locator. Without a key, several rows may have one.
pub(super) type Waiting = HashMap<Vec<u8>, VecDeque<Vec<Change>>>;

/// An answer in RowBinary.
struct Answer {
    cursor: Cursor,
    buffer: Vec<u8>,
    start: usize,
}

impl Writer<'_> {
    /// Writes the changes of the rows that are there, and leaves the others waiting.
    pub(super) async fn put_found(&mut self, waiting: &mut Waiting, wanted: &[bool]) -> Result<(), Problem> {
        let (layout, server) = (self.layout.clone(), self.outbox.server.clone());
        let wanted: Vec<_> = (0..wanted.len()).filter(|field| wanted[*field]).collect();
        let columns: String = wanted.iter().map(|field| format!(", {}", layout.fields[*field].stored)).collect();
        let queries = match layout.is_keyless() {
            true => self.keyless_queries(waiting, &columns)?,
            false => self.keyed_queries(waiting.keys(), &columns),
        };
        for query in queries {
            self.outbox.flush().await?;
            let mut answer = Answer::to(&server, &query)?;
            while let Some(locator) = self.next_locator(&mut answer).await? {
                self.cells.iter_mut().for_each(Vec::clear);
                for field in wanted.iter().copied() {
                    let cell = answer.cell(&server, &layout.fields[field]).await?.ok_or_else(unreadable)?;
                    self.cells[field].extend_from_slice(cell);
                }
                if let Some(chain) = waiting.get_mut(&locator).and_then(VecDeque::pop_front) {
                    self.put_chain(&chain)?;
                    self.outbox.flush_if_full().await?;
                }
            }
        }
        Ok(())
    }

    /// Those of the keys that a row has.
    pub(super) async fn occupied(&mut self, keys: &HashSet<Vec<u8>>) -> Result<HashSet<Vec<u8>>, Problem> {
        let mut found = HashSet::default();
        for query in self.keyed_queries(keys.iter(), "") {
            self.outbox.flush().await?;
            let mut answer = Answer::to(&self.outbox.server, &query)?;
            while let Some(key) = self.next_locator(&mut answer).await? {
                found.insert(key);
            }
        }
        Ok(found)
    }

    fn keyed_queries<'k>(&self, keys: impl Iterator<Item = &'k Vec<u8>>, columns: &str) -> Vec<String> {
        let (key, fields) = (self.layout.key.join(", "), self.locator.iter().map(|field| &self.layout.fields[*field]));
        let structure = list(fields, |field| format!("{} {}", field.stored, field.type_sql()));
        let rows = self.reading().present_where(&format!("({key}) IN (SELECT * FROM sought)"));
        let query = |keys: Vec<u8>| {
            format!(
                "WITH sought AS (SELECT * FROM {}) SELECT {key}{columns} FROM ({rows})",
                inline_table(&structure, &keys)
            )
        };
        portions(keys).into_iter().map(query).collect()
    }

    /// A narrow column spares the server the hashing of most rows.
    fn keyless_queries(&mut self, waiting: &Waiting, columns: &str) -> Result<Vec<String>, Problem> {
        let (layout, mut narrow) = (self.layout.clone(), (0, "1".to_owned()));
        for field in self.locator.clone() {
            let (it, mut values) = (&layout.fields[field], HashSet::default());
            let is_plain = matches!(it.kind, Kind::Int(_) | Kind::Uuid | Kind::Date | Kind::Timestamp);
            for chains in waiting.values().filter(|_| is_plain) {
                self.set(field, &chains[0][0].edit.old)?;
                values.insert(self.cells[field].clone());
            }
            if values.len() > narrow.0 && !values.contains(&[1][..]) {
                let (count, bytes) = (values.len(), Vec::from_iter(values.into_iter().flatten()));
                narrow = (
                    count,
                    format!(
                        "{} IN (SELECT * FROM {})",
                        it.stored,
                        inline_table(&format!("value {}", it.type_sql()), &bytes)
                    ),
                );
            }
        }
        let identity: String = self.locator.iter().map(|field| format!(", {}", layout.fields[*field].stored)).collect();
        let digest = if identity.is_empty() {
            "SHA256('')".to_owned()
        } else {
            format!("SHA256(formatRow('RowBinary'{identity}))")
        };
        let (reading, is_sought) = (self.reading(), format!("{digest} IN (SELECT * FROM sought)"));
        let candidates = reading.every_version(ROW, &format!("{} AND {is_sought}", narrow.1));
        let rows = reading.present_where(&format!("{ROW} IN (SELECT * FROM candidates)"));
        let most = waiting.values().map(VecDeque::len).max().unwrap_or_default();
        let query = |digests: Vec<u8>| {
            format!(
                "WITH sought AS (SELECT * FROM {}), candidates AS ({candidates}) \
                 SELECT {digest} AS locator{columns} FROM ({rows}) WHERE {is_sought} LIMIT {most} BY locator",
                inline_table(&format!("digest FixedString({DIGEST_BYTES})"), &digests)
            )
        };
        Ok(portions(waiting.keys()).into_iter().map(query).collect())
    }

    fn reading(&self) -> Reading<'_> {
        Reading::new(&self.outbox.server, &self.layout, &self.versions.visible)
    }

    async fn next_locator(&self, answer: &mut Answer) -> Result<Option<Vec<u8>>, Problem> {
        let server = &self.outbox.server;
        if self.layout.is_keyless() {
            let digest = answer.take(server, |bytes| Some(DIGEST_BYTES).filter(|size| *size <= bytes.len())).await?;
            return Ok(digest.map(<[u8]>::to_vec));
        }
        let mut locator = Vec::new();
        for field in &self.locator {
            match answer.cell(server, &self.layout.fields[*field]).await? {
                Some(cell) => locator.extend_from_slice(cell),
                None => return if locator.is_empty() { Ok(None) } else { Err(unreadable()) },
            }
        }
        Ok(Some(locator))
    }
}

impl Answer {
    fn to(server: &Server, query: &str) -> Result<Self, Problem> {
        Ok(Self { cursor: server.cursor(query, "RowBinary")?, buffer: Vec::new(), start: 0 })
    }

    async fn cell(&mut self, server: &Server, field: &Field) -> Result<Option<&[u8]>, Problem> {
        self.take(server, |bytes| cell::measure(bytes, &field.kind, field.is_nullable)).await
    }

    /// `None` at the end.
    async fn take(
        &mut self,
        server: &Server,
        measure: impl Fn(&[u8]) -> Option<usize>,
    ) -> Result<Option<&[u8]>, Problem> {
        loop {
            if let Some(size) = measure(&self.buffer[self.start..]) {
                self.start += size;
                return Ok(Some(&self.buffer[self.start - size..self.start]));
            }
            self.buffer.drain(..std::mem::take(&mut self.start));
            match server.next(&mut self.cursor).await? {
                Some(bytes) => self.buffer.extend_from_slice(&bytes),
                None => return if self.buffer.is_empty() { Ok(None) } else { Err(unreadable()) },
            }
        }
    }
}

fn portions<'a>(locators: impl Iterator<Item = &'a Vec<u8>>) -> Vec<Vec<u8>> {
    let mut portions: Vec<Vec<u8>> = Vec::new();
    for locator in locators {
        match portions.last_mut().filter(|last| last.len() < MOST_BYTES) {
            Some(last) => last.extend_from_slice(locator),
            None => portions.push(locator.clone()),
        }
    }
    portions
}
