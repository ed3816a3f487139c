//! The messages of the pgoutput plug-in: protocol 1, text values. Row values are borrowed from the input.

#[cfg(test)]
mod tests;

use walrace_event::{Cell, Lsn, Timestamp};

use crate::{Error, POSTGRES_EPOCH};

#[derive(Clone, Debug, PartialEq)]
pub enum Message<'a> {
    Begin {
        commit_lsn: Lsn,
        commit_time: Timestamp,
        xid: u32,
    },
    Commit {
        end_lsn: Lsn,
    },
    /// Follows the `Begin` of a transaction that a replicator wrote.
    Origin {
        lsn: Lsn,
        name: &'a [u8],
    },
    Relation(Relation),
    Insert {
        relation: u32,
        new: Tuple<'a>,
    },
    Update {
        relation: u32,
        old: Option<OldTuple<'a>>,
        new: Tuple<'a>,
    },
    Delete {
        relation: u32,
        old: OldTuple<'a>,
    },
    Truncate {
        relations: Vec<u32>,
        restart_identity: bool,
    },
    /// `lsn` is the end of its record in the WAL.
    Logical {
        transactional: bool,
        lsn: Lsn,
        prefix: &'a [u8],
        content: &'a [u8],
    },
    Ignored,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Relation {
    pub id: u32,
    pub schema: String,
    pub name: String,
    /// `pg_class.relreplident`: `d`, `n`, `f` or `i`.
    pub identity: u8,
    pub columns: Vec<RelationColumn>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RelationColumn {
    pub name: String,
    pub type_id: u32,
    pub type_modifier: i32,
    /// Part of the replica identity.
    pub key: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OldTuple<'a> {
    /// If set, columns outside the replica identity are null whatever they held.
    pub key_only: bool,
    pub tuple: Tuple<'a>,
}

/// A row, which [`parse`] has checked to be well formed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tuple<'a> {
    len: u16,
    cells: &'a [u8],
}

pub fn parse(bytes: &[u8]) -> Result<Message<'_>, Error> {
    let mut input = Input(bytes);
    let tag = input.u8().ok_or_else(|| Error::protocol("empty pgoutput message"))?;
    let message = match tag {
        b'B' => input.begin(),
        b'C' => input.commit(),
        b'R' => input.relation(),
        b'I' => input.insert(),
        b'U' => input.update(),
        b'D' => input.delete(),
        b'T' => input.truncate(),
        b'M' => input.logical(),
        b'O' => input.origin(),
        // Type and Stream Abort. Some servers send the last though streaming is off, for changes that they
        // never sent.
        b'Y' | b'A' => return Ok(Message::Ignored),
        _ => return Err(Error::protocol(format!("unknown pgoutput message '{}'", tag.escape_ascii()))),
    };
    message
        .filter(|_| input.0.is_empty())
        .ok_or_else(|| Error::protocol(format!("malformed pgoutput message '{}'", tag.escape_ascii())))
}

impl<'a> Tuple<'a> {
    pub fn len(&self) -> usize {
        self.len.into()
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn cells(&self) -> impl Iterator<Item = Cell<'a>> + use<'a> {
        let mut input = Input(self.cells);
        std::iter::from_fn(move || input.cell())
    }
}

/// The unread rest of a message. Each method gives `None` if that is malformed.
struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    fn begin(&mut self) -> Option<Message<'a>> {
        Some(Message::Begin { commit_lsn: self.lsn()?, commit_time: self.time()?, xid: self.u32()? })
    }

    fn commit(&mut self) -> Option<Message<'a>> {
        let (_flags, _commit_lsn, end_lsn, _commit_time) = (self.u8()?, self.lsn()?, self.lsn()?, self.time()?);
        Some(Message::Commit { end_lsn })
    }

    fn origin(&mut self) -> Option<Message<'a>> {
        Some(Message::Origin { lsn: self.lsn()?, name: self.terminated()? })
    }

    fn relation(&mut self) -> Option<Message<'a>> {
        let id = self.u32()?;
        let schema = self.name()?;
        let schema = if schema.is_empty() { "pg_catalog".to_owned() } else { schema };
        let name = self.name()?;
        let identity = self.u8()?;
        let columns = (0..self.u16()?).map(|_| self.column()).collect::<Option<_>>()?;
        Some(Message::Relation(Relation { id, schema, name, identity, columns }))
    }

    fn column(&mut self) -> Option<RelationColumn> {
        let key = self.u8()? & 1 != 0;
        Some(RelationColumn { key, name: self.name()?, type_id: self.u32()?, type_modifier: self.u32()?.cast_signed() })
    }

    fn insert(&mut self) -> Option<Message<'a>> {
        Some(Message::Insert { relation: self.u32()?, new: self.new_tuple()? })
    }

    fn update(&mut self) -> Option<Message<'a>> {
        let relation = self.u32()?;
        let old = if self.0.starts_with(b"N") { None } else { Some(self.old_tuple()?) };
        Some(Message::Update { relation, old, new: self.new_tuple()? })
    }

    fn delete(&mut self) -> Option<Message<'a>> {
        Some(Message::Delete { relation: self.u32()?, old: self.old_tuple()? })
    }

    fn truncate(&mut self) -> Option<Message<'a>> {
        let (count, options) = (self.u32()?, self.u8()?);
        let relations = (0..count).map(|_| self.u32()).collect::<Option<_>>()?;
        Some(Message::Truncate { relations, restart_identity: options & 2 != 0 })
    }

    fn logical(&mut self) -> Option<Message<'a>> {
        let (flags, lsn) = (self.u8()?, self.lsn()?);
        Some(Message::Logical {
            transactional: flags & 1 != 0,
            lsn,
            prefix: self.terminated()?,
            content: self.counted()?,
        })
    }

    fn new_tuple(&mut self) -> Option<Tuple<'a>> {
        if self.u8()? == b'N' { self.tuple() } else { None }
    }

    fn old_tuple(&mut self) -> Option<OldTuple<'a>> {
        let kind = self.u8().filter(|kind| matches!(kind, b'K' | b'O'))?;
        Some(OldTuple { key_only: kind == b'K', tuple: self.tuple()? })
    }

    fn tuple(&mut self) -> Option<Tuple<'a>> {
        let len = self.u16()?;
        let start = self.0;
        for _ in 0..len {
            self.cell()?;
        }
        Some(Tuple { len, cells: &start[..start.len() - self.0.len()] })
    }

    #[inline]
    fn cell(&mut self) -> Option<Cell<'a>> {
        match self.u8()? {
            b'n' => Some(Cell::Null),
            b'u' => Some(Cell::Unchanged),
            b't' => self.counted().map(Cell::Text),
            _ => None,
        }
    }

    fn name(&mut self) -> Option<String> {
        str::from_utf8(self.terminated()?).ok().map(str::to_owned)
    }

    fn terminated(&mut self) -> Option<&'a [u8]> {
        let text = self.0.split_off(..memchr::memchr(0, self.0)?)?;
        self.u8()?;
        Some(text)
    }

    #[inline]
    fn counted(&mut self) -> Option<&'a [u8]> {
        let len = usize::try_from(self.u32()?).ok()?;
        self.0.split_off(..len)
    }

    fn lsn(&mut self) -> Option<Lsn> {
        self.array().map(u64::from_be_bytes).map(Lsn)
    }

    fn time(&mut self) -> Option<Timestamp> {
        Some(Timestamp(i64::from_be_bytes(self.array()?).saturating_add(POSTGRES_EPOCH)))
    }

    #[inline]
    fn u8(&mut self) -> Option<u8> {
        self.array().map(u8::from_be_bytes)
    }

    fn u16(&mut self) -> Option<u16> {
        self.array().map(u16::from_be_bytes)
    }

    #[inline]
    fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_be_bytes)
    }

    #[inline]
    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (head, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*head)
    }
}
