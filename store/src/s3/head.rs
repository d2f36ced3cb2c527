//! A partition's head: its lease, and where each of its records is.
//!
//! The newest records are in the head itself, so most appends are one request. When they outgrow
//! it they move to a segment, and when the list of segments does, that moves to an index. Either
//! is written first, and counts only once a head names it.

use std::collections::HashSet;

use bytes::Bytes;

use super::format::{Kind, Name, stored_as};
use crate::{CompactedCopy, Head, Lease, Result, StoreError};

/// Each append and each poll that finds news carries the whole tail.
const TAIL_BYTES: usize = 64 << 10;
/// What a record takes beside its own bytes.
const RECORD_OVERHEAD: usize = 8;

#[derive(Clone, Default)]
pub struct LogHead {
    pub lease: Lease,
    pub last: u64,
    pub copy: Option<CompactedCopy>,
    /// Counts the table's writes, so that a reader can tell whether its view is the latest.
    pub table_writes: u64,
    /// The records are in these three, oldest first. The first may begin with trimmed ones.
    pub indexes: Vec<Piece>,
    pub segments: Vec<Piece>,
    pub tail: Vec<Bytes>,
}
stored_as!(LogHead: lease, last, copy, table_writes, indexes, segments, tail);

/// A segment or an index.
#[derive(Clone, Copy)]
pub struct Piece {
    pub lease: Lease,
    pub last: u64,
    pub token: u64,
    /// Of its records.
    pub bytes: u64,
}
stored_as!(Piece: lease, last, token, bytes);

impl Piece {
    pub fn name(self, kind: Kind) -> Name {
        Name { kind, lease: self.lease, last: self.last, token: self.token }
    }
}

/// Where an append has put its record.
pub enum Addition {
    Tail(Bytes),
    /// After the tail's records.
    Segment(Piece),
    /// In a segment, which this lists after the head's.
    Index(Piece),
}

pub fn leased(head: Option<&LogHead>, lease: Lease) -> Result<&LogHead> {
    head.filter(|head| head.lease == lease).ok_or(StoreError::Fenced)
}

impl LogHead {
    pub fn public(&self) -> Head {
        Head { lease: self.lease, last: self.last, copy: self.copy }
    }

    pub fn trimmed(&self) -> u64 {
        self.copy.map_or(0, |copy| copy.as_of)
    }

    pub fn ending_before(&self, number: u64) -> Result<&Self> {
        if number == self.last + 1 {
            Ok(self)
        } else {
            Err(StoreError::Conflict { last: self.last })
        }
    }

    pub fn has_room_for(&self, record: &Bytes) -> bool {
        let all = self.tail.iter().chain([record]);
        all.map(|record| record.len() + RECORD_OVERHEAD).sum::<usize>() <= TAIL_BYTES
    }

    pub fn appended(&self, addition: &Addition) -> Self {
        let mut head = Self { last: self.last + 1, ..self.clone() };
        match addition {
            Addition::Tail(record) => head.tail.push(record.clone()),
            Addition::Segment(segment) => {
                head.tail.clear();
                head.segments.push(*segment);
            }
            Addition::Index(index) => {
                head.tail.clear();
                head.segments.clear();
                head.indexes.push(*index);
            }
        }
        head
    }

    pub fn has_copy(&self, copy: CompactedCopy) -> bool {
        self.public().has_copy(copy)
    }

    pub fn published(&self, copy: CompactedCopy) -> Result<Self> {
        let Some(kept) = self.last.checked_sub(copy.as_of) else {
            return Err(StoreError::Conflict { last: self.last });
        };
        if copy.as_of < self.trimmed() {
            return Err(StoreError::Trimmed);
        }
        let mut head = Self { copy: Some(copy), ..self.clone() };
        head.indexes.retain(|index| index.last > copy.as_of);
        head.segments.retain(|segment| segment.last > copy.as_of);
        head.tail.drain(..(head.tail.len() as u64).saturating_sub(kept) as usize);
        Ok(head)
    }

    /// Those of `names` that neither this head nor any later one can need. So it is safe for anyone
    /// to delete them, however late.
    pub fn garbage(&self, names: impl IntoIterator<Item = Name>) -> Vec<Name> {
        let segments = self.segments.iter().map(|segment| segment.name(Kind::Segment));
        let indexes = self.indexes.iter().map(|index| index.name(Kind::Index));
        let named: HashSet<Name> = segments.chain(indexes).collect();
        let indexed = self.trimmed() + 1..=self.indexes.last().map_or(0, |index| index.last);
        let is_needed = |name: &Name| match name.kind {
            Kind::Copy => {
                self.copy.is_some_and(|copy| (copy.lease, copy.as_of) == (name.lease, name.last))
                    || (name.lease >= self.lease && name.last >= self.trimmed())
            }
            Kind::Segment if indexed.contains(&name.last) => true,
            _ => named.contains(name) || (name.lease >= self.lease && name.last > self.last),
        };
        names.into_iter().filter(|name| !is_needed(name)).collect()
    }
}
