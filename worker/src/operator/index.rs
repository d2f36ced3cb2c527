//! From encoded keys to dense slots.

use std::hint::black_box;

use arrow::array::BinaryArray;
use arrow::buffer::OffsetBuffer;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use tailrace_model::key;

/// A key's place in the columns that hold its state.
pub type Slot = u32;

/// Ends a chain of slots.
pub const NO_SLOT: Slot = Slot::MAX;

/// How many rows have their memory fetched together.
pub const READ_AHEAD: usize = 64;

/// A row or a slot, and the slot that it goes into.
#[derive(Clone, Copy)]
pub struct Move {
    pub from: u32,
    pub to: Slot,
}

/// The slot that follows `count` others.
#[inline]
pub fn next_slot(count: usize) -> Slot {
    // So many cells would take hundreds of gigabytes, but they must not wrap around unnoticed.
    assert!(count < NO_SLOT as usize, "a partition holds too many cells");
    count as Slot
}

/// Byte strings, end to end in one allocation.
#[derive(Default)]
pub struct Arena {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Arena {
    #[inline]
    pub fn push(&mut self, value: &[u8]) {
        self.bytes.extend_from_slice(value);
        self.ends.push(self.bytes.len());
    }

    #[inline]
    pub fn get(&self, index: usize) -> &[u8] {
        let start = if index == 0 { 0 } else { self.ends[index - 1] };
        &self.bytes[start..self.ends[index]]
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.len()).map(|index| self.get(index))
    }

    pub fn into_array(self) -> Result<BinaryArray, String> {
        if i32::try_from(self.bytes.len()).is_err() {
            return Err("one batch of keys or values is over 2 GiB: lower the batch limits".into());
        }
        let offsets = std::iter::once(0).chain(self.ends.iter().map(|&end| end as i32));
        Ok(BinaryArray::new(OffsetBuffer::new(offsets.collect()), self.bytes.into(), None))
    }

    pub fn memory(&self) -> usize {
        self.bytes.capacity() + self.ends.capacity() * size_of::<usize>()
    }
}

/// A whole key of up to 11 bytes, so that finding a number never reads the arena; or a longer
/// key's hash.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C, packed(4))]
struct Digest {
    head: u64,
    tail: u32,
}

impl Digest {
    const LONG: u32 = u32::MAX;

    #[inline]
    fn of(key: &[u8]) -> Self {
        let length = (key.len() as u32) << 24;
        match (key.first_chunk(), key.last_chunk()) {
            _ if key.len() > 11 => Self { head: key::hash(key), tail: Self::LONG },
            (Some(&first), Some(&last)) => Self {
                head: u64::from_le_bytes(first),
                tail: length | u32::from_le_bytes(last) >> 8,
            },
            _ => Self { head: key.iter().fold(0, |n, &b| n << 8 | u64::from(b)), tail: length },
        }
    }

    /// A partition's keys share the top bits of their hash, which the table tells entries apart
    /// by, so the bits are mixed again.
    #[inline]
    fn mixed(self) -> u64 {
        let fold = |n: u64| {
            let product = u128::from(n) * 0x9e37_79b9_7f4a_7c15;
            product as u64 ^ (product >> 64) as u64
        };
        fold(fold(self.head) ^ u64::from(self.tail))
    }

    #[inline]
    fn finds(self, key: &[u8], keys: &Arena, &(digest, slot): &(Digest, Slot)) -> bool {
        digest == self && (self.tail != Self::LONG || keys.get(slot as usize) == key)
    }
}

/// Slots are handed out in order and never twice. The owner gives memory back by dropping the
/// index, or by copying what is left into a new one.
#[derive(Default)]
pub struct KeyIndex {
    table: HashTable<(Digest, Slot)>,
    keys: Arena,
}

impl KeyIndex {
    /// The key's slot: the next one, if the key is new.
    #[inline]
    pub fn insert(&mut self, key: &[u8]) -> Slot {
        let digest = Digest::of(key);
        self.insert_digested(key, digest, digest.mixed())
    }

    /// Inserts the key of each source, in order. A large table misses the cache on every key, so
    /// the buckets of several are read first, in a loop tight enough for the misses to overlap.
    pub fn insert_all<'a>(
        &mut self,
        mut sources: impl Iterator<Item = u32>,
        key_of: impl Fn(u32) -> &'a [u8],
    ) -> Vec<Move> {
        let mut moves = Vec::with_capacity(sources.size_hint().0);
        let mut ahead = [(0, &[][..], Digest::of(&[]), 0); READ_AHEAD];
        loop {
            let mut count = 0;
            for (next, source) in ahead.iter_mut().zip(&mut sources) {
                let key = key_of(source);
                let digest = Digest::of(key);
                *next = (source, key, digest, digest.mixed());
                count += 1;
            }
            // Where the table looks first. Were that to change, only speed would suffer.
            let mask = self.table.num_buckets().wrapping_sub(1);
            let mut entries = [None; READ_AHEAD];
            for (entry, next) in entries.iter_mut().zip(&ahead[..count]) {
                *entry = self.table.get_bucket(next.3 as usize & mask);
            }
            black_box(black_box(&entries).iter().flatten().fold(0, |n, entry| n ^ entry.1));
            for &(from, key, digest, hash) in &ahead[..count] {
                moves.push(Move { from, to: self.insert_digested(key, digest, hash) });
            }
            if count < READ_AHEAD {
                return moves;
            }
        }
    }

    #[inline(always)]
    fn insert_digested(&mut self, key: &[u8], digest: Digest, hash: u64) -> Slot {
        let same = |entry: &_| digest.finds(key, &self.keys, entry);
        match self.table.entry(hash, same, |(digest, _)| digest.mixed()) {
            Entry::Occupied(entry) => entry.get().1,
            Entry::Vacant(entry) => {
                let slot = next_slot(self.keys.len());
                entry.insert((digest, slot));
                self.keys.push(key);
                slot
            }
        }
    }

    pub fn find(&self, key: &[u8]) -> Option<Slot> {
        let digest = Digest::of(key);
        let entry = self.table.find(digest.mixed(), |entry| digest.finds(key, &self.keys, entry));
        entry.map(|&(_, slot)| slot)
    }

    /// Makes the slot's key new again.
    pub fn forget(&mut self, slot: Slot) {
        let hash = Digest::of(self.key(slot)).mixed();
        if let Ok(entry) = self.table.find_entry(hash, |entry| entry.1 == slot) {
            entry.remove();
        }
    }

    #[inline]
    pub fn key(&self, slot: Slot) -> &[u8] {
        self.keys.get(slot as usize)
    }

    /// How many slots have been handed out.
    pub fn len(&self) -> usize {
        self.keys.len()
    }

    pub fn memory(&self) -> usize {
        self.table.allocation_size() + self.keys.memory()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_that_differ_in_one_byte_or_in_length_get_their_own_slots() {
        let mut keys = Vec::new();
        for length in 0..20 {
            keys.push(vec![0; length]);
            keys.extend((0..length).map(|at| (0..length).map(|i| u8::from(i == at)).collect()));
        }
        let mut index = KeyIndex::default();
        for _ in 0..2 {
            for (slot, key) in (0..).zip(&keys) {
                assert_eq!(index.insert(key), slot);
                assert_eq!((index.find(key), index.key(slot)), (Some(slot), &key[..]));
            }
        }
        index.forget(3);
        assert_eq!(index.find(&keys[3]), None);
        assert_eq!(index.insert(&keys[3]) as usize, keys.len());
    }
}
