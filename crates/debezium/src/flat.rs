//! Records that hold the row alone, as Debezium's `ExtractNewRecordState` leaves them.

use crate::Error;
use crate::connect::{Datum, Kind, Schema};
use crate::envelope::Envelope;
use crate::frame::{self, Header};

const DELETED: &str = "__deleted";

#[derive(Clone, Debug, Default)]
pub struct Flat {
    pub deletes: Deletes,
    pub fields: Vec<Added>,
    pub headers: Vec<Added>,
}

/// Debezium's `delete.tombstone.handling.mode`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Deletes {
    #[default]
    Tombstone,
    /// The old row, marked as deleted.
    Rewrite,
    RewriteWithTombstone,
    Drop,
}

/// A field of the envelope, under another name.
#[derive(Clone, Debug)]
pub struct Added {
    name: String,
    schema: Schema,
    /// Its place in the envelope, and then in a struct there.
    path: Vec<usize>,
}

impl Added {
    /// From `op`, `lsn`, `source.ts_ms` or `table:origin`. Its error says what was expected.
    pub fn parse(text: &str, prefix: &str) -> Result<Self, String> {
        let (field, alias) = text.split_once(':').map_or((text, None), |(field, alias)| (field, Some(alias.trim())));
        let envelope = Envelope::schema("any", Schema::of(Kind::Boolean));
        let find = |names: &[&str]| {
            names.iter().try_fold((Vec::new(), &envelope), |(path, within), name| {
                let Kind::Struct(fields) = &within.kind else { return None };
                let at = fields.iter().position(|it| it.0 == *name && !matches!(*name, "before" | "after"))?;
                Some(([path, vec![at]].concat(), &fields[at].1))
            })
        };
        let names: Vec<_> = field.trim().split('.').collect();
        let within = |outer| find(&[&[outer], &names[..]].concat());
        let found = find(&names).or_else(|| within("source")).or_else(|| within("transaction"));
        let (path, schema) = found.filter(|_| alias != Some("")).ok_or(
            "expected a field of the envelope, its source or its transaction, such as op, lsn or source.ts_ms:NAME",
        )?;
        Ok(Self {
            name: format!("{prefix}{}", alias.map_or(names.join("_"), str::to_owned)),
            schema: Schema { default: None, ..schema.clone().optional() },
            path,
        })
    }

    fn of<'a>(&self, envelope: &'a Datum) -> &'a Datum {
        self.path.iter().fold(envelope, |within, at| if let Datum::List(all) = within { &all[*at] } else { within })
    }
}

impl Flat {
    pub(crate) fn has_tombstones(&self) -> bool {
        matches!(self.deletes, Deletes::Tombstone | Deletes::RewriteWithTombstone)
    }

    pub(crate) fn rewrites(&self) -> bool {
        matches!(self.deletes, Deletes::Rewrite | Deletes::RewriteWithTombstone)
    }

    /// The fields that follow a row's `own`.
    pub(crate) fn members(
        &self,
        own: &[(String, Schema)],
        spell: impl Fn(&str) -> String,
    ) -> Result<Vec<(String, Schema)>, Error> {
        let mark = self.rewrites().then(|| (DELETED.to_owned(), Schema::of(Kind::String).optional()));
        let members: Vec<_> =
            mark.into_iter().chain(self.fields.iter().map(|it| (spell(&it.name), it.schema.clone()))).collect();
        let is_taken =
            |(at, (name, _)): &(usize, &(String, Schema))| own.iter().chain(&members[..*at]).any(|it| it.0 == *name);
        match members.iter().enumerate().find(is_taken) {
            Some((_, (name, _))) => Err(Error::new(name, "has the name of an added field", "rename one of the two")),
            None => Ok(members),
        }
    }

    /// `envelope` need not have its rows.
    pub(crate) fn value(&self, row: Datum, is_deleted: bool, envelope: &Datum) -> Datum {
        let Datum::List(mut values) = row else { return row };
        values.extend(self.rewrites().then(|| if is_deleted { "true" } else { "false" }.into()));
        values.extend(self.fields.iter().map(|added| added.of(envelope).clone()));
        Datum::List(values)
    }

    pub(crate) fn headers(&self, envelope: &Datum) -> Vec<Header> {
        self.headers.iter().map(|added| frame::header(added.name.clone(), &added.schema, added.of(envelope))).collect()
    }
}
