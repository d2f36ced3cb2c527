//! The keys of a state table's rows, and how their values begin. `docs/storage-cells.md` gives the
//! layouts, which must stay readable.

use std::ops::Range;

use sha2::{Digest, Sha256};
use tailrace_model::key::{self, KeyRange};
use tailrace_model::time::Micros;

/// The row that has the number of the record that was last spilled.
pub const AS_OF: [u8; 1] = [0];
const CELLS: u8 = 1;
const FIRST_INDEX: u8 = 2;
/// A longer key is named by its digest, after a byte that starts no key.
const LONGEST_NAME: usize = 200;
const DIGESTED: u8 = 0xff;
const TIME_END: usize = 1 + size_of::<Micros>();
const HASH_END: usize = TIME_END + size_of::<u64>();

/// An order of the table's keys by time. A key is in each once at most, at its earliest time.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Index {
    /// Windows, and timers on event time.
    Event,
    System,
    Wall,
    /// Event timestamps that are earlier than their timers' trigger times.
    Hold,
    Expiry,
}

impl Index {
    pub const ALL: [Self; 5] = [Self::Event, Self::System, Self::Wall, Self::Hold, Self::Expiry];

    pub fn start(self, time: Micros) -> Vec<u8> {
        let ordered = (time ^ Micros::MIN).to_be_bytes();
        [&[FIRST_INDEX + self as u8], &ordered[..]].concat()
    }

    pub fn end(self) -> Vec<u8> {
        vec![FIRST_INDEX + self as u8 + 1]
    }
}

/// The earliest time, if there is one, in each index.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Times(pub [Option<Micros>; Index::ALL.len()]);

impl Times {
    pub fn get(&self, index: Index) -> Option<Micros> {
        self.0[index as usize]
    }

    pub fn lower(&mut self, index: Index, time: Micros) {
        let own = &mut self.0[index as usize];
        *own = Some(own.map_or(time, |own| own.min(time)));
    }

    pub fn min(mut self, other: Self) -> Self {
        other.iter().for_each(|(index, time)| self.lower(index, time));
        self
    }

    pub fn iter(&self) -> impl Iterator<Item = (Index, Micros)> {
        Index::ALL.into_iter().filter_map(|index| Some((index, self.get(index)?)))
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        out.push(self.iter().fold(0, |mask, (index, _)| mask | 1 << index as u8));
        self.iter().for_each(|(_, time)| out.extend_from_slice(&time.to_le_bytes()));
    }

    pub fn read(bytes: &mut &[u8]) -> Option<Self> {
        let ([mask], mut times) = (take(bytes)?, Self::default());
        for index in Index::ALL.into_iter().filter(|&index| mask & 1 << index as u8 != 0) {
            times.lower(index, Micros::from_le_bytes(take(bytes)?));
        }
        (mask >> Index::ALL.len() == 0).then_some(times)
    }
}

/// What comes before a row's cells.
pub struct Header {
    pub times: Times,
    /// Of the operator that the cells left.
    pub fired_through: Option<Micros>,
}

impl Header {
    pub fn write(&self, out: &mut Vec<u8>) {
        self.times.write(out);
        out.push(self.fired_through.is_some().into());
        out.extend(self.fired_through.into_iter().flat_map(Micros::to_le_bytes));
    }

    pub fn read(bytes: &mut &[u8]) -> Option<Self> {
        let times = Times::read(bytes)?;
        let fired_through = match take(bytes)? {
            [0] => None,
            _ => Some(Micros::from_le_bytes(take(bytes)?)),
        };
        Some(Self { times, fired_through })
    }
}

pub fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

/// The hash comes first, so that a key range is a range of rows.
fn push_name(out: &mut Vec<u8>, key: &[u8]) {
    out.extend_from_slice(&key::hash(key).to_be_bytes());
    if key.len() <= LONGEST_NAME {
        out.extend_from_slice(key);
    } else {
        out.push(DIGESTED);
        out.extend_from_slice(&Sha256::digest(key));
    }
}

/// Makes `out` the key of the row that has a key's cells.
pub fn name_cells(out: &mut Vec<u8>, key: &[u8]) {
    out.clear();
    out.push(CELLS);
    push_name(out, key);
}

/// The same, as a value of its own.
pub fn cells_of(key: &[u8]) -> Vec<u8> {
    let mut name = Vec::new();
    name_cells(&mut name, key);
    name
}

pub fn cells_in(KeyRange { first, last }: KeyRange) -> Range<Vec<u8>> {
    let start = |hash: u64| [&[CELLS], &hash.to_be_bytes()[..]].concat();
    start(first)..last.checked_add(1).map_or(vec![FIRST_INDEX], start)
}

pub fn indexes() -> Range<Vec<u8>> {
    vec![FIRST_INDEX]..vec![u8::MAX]
}

/// A key's entry in an index, as a row. Its value is never empty, and has a key that is long.
pub fn entry(index: Index, time: Micros, key: &[u8]) -> (Vec<u8>, Vec<u8>) {
    let mut name = index.start(time);
    push_name(&mut name, key);
    (name, [&[1][..], if key.len() > LONGEST_NAME { key } else { &[] }].concat())
}

pub fn entry_time(name: &[u8]) -> Option<Micros> {
    Some(Micros::from_be_bytes(take(&mut name.get(1..)?)?) ^ Micros::MIN)
}

pub fn entry_key<'a>((name, value): (&'a [u8], &'a [u8])) -> &'a [u8] {
    let short = name.get(HASH_END..).unwrap_or_default();
    value.get(1..).filter(|long| !long.is_empty()).unwrap_or(short)
}

/// The hash of the key that a row of cells, or an entry, is about.
pub fn hash(name: &[u8]) -> Option<u64> {
    let start = if *name.first()? == CELLS { 1 } else { TIME_END };
    take(&mut name.get(start..)?).map(u64::from_be_bytes)
}
