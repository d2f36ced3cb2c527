//! The keys that have been looked up since the last spill. Memory and the log speak for them.
//!
//! One that had a row gets a marker in the log. That hides the row after a restart, even if the
//! key's cells have all gone since, and tells the next spill which entries to take out of the indexes.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BooleanArray, Int64Array, RecordBatch};
use arrow::buffer::BooleanBuffer;

use crate::operator::{Arena, Cells, KeyIndex};

pub const MARKERS: u32 = 7;
const BATCH_ROWS: usize = 1 << 16;

#[derive(Default)]
pub struct Resident {
    keys: KeyIndex,
    /// By slot: the times that its row has, as they are stored, or nothing if it has no row. Later
    /// slots are being read.
    times: Arena,
}

impl Resident {
    pub fn contains(&self, key: &[u8]) -> bool {
        self.keys.find(key).is_some_and(|slot| (slot as usize) < self.times.len())
    }

    /// Those that are new to it are then `wanted`.
    pub fn want<'a>(&mut self, rows: impl Iterator<Item = u32>, key: impl Fn(u32) -> &'a [u8]) {
        self.keys.insert_all(rows, key);
    }

    pub fn wanted(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        (self.times.len()..self.keys.len()).map(|slot| self.keys.key(slot as u32))
    }

    /// Takes the times of each key that was wanted, and returns the markers to log.
    pub fn settle(&mut self, times: &Arena) -> Result<Vec<Cells>, String> {
        let first = self.times.len();
        times.iter().for_each(|times| self.times.push(times));
        self.markers_from(first)
    }

    pub fn snapshot(&self) -> Result<Vec<Cells>, String> {
        self.markers_from(0)
    }

    fn markers_from(&self, first: usize) -> Result<Vec<Cells>, String> {
        let found = (first..self.times.len()).filter(|&slot| !self.times.get(slot).is_empty());
        let found: Vec<u32> = found.map(|slot| slot as u32).collect();
        let batch = |slots: &[u32]| {
            let (mut keys, mut times) = (Arena::default(), Arena::default());
            for &slot in slots {
                keys.push(self.keys.key(slot));
                times.push(self.times.get(slot as usize));
            }
            let columns: [(_, ArrayRef); 5] = [
                ("key", Arc::new(keys.into_array()?)),
                ("sub_key", Arc::new(Int64Array::from_value(0, slots.len()))),
                ("trigger", Arc::new(Int64Array::new_null(slots.len()))),
                ("deleted", Arc::new(BooleanArray::from(BooleanBuffer::new_unset(slots.len())))),
                ("times", Arc::new(times.into_array()?)),
            ];
            let cells = RecordBatch::try_from_iter(columns).map_err(|error| error.to_string())?;
            Ok(Cells { space: MARKERS, cells })
        };
        found.chunks(BATCH_ROWS).map(batch).collect()
    }

    pub fn restore(&mut self, markers: &Cells) -> Result<(), String> {
        let (keys, times) = (markers.keys()?, marked_times(markers)?);
        for row in 0..keys.len() {
            if self.keys.insert(keys.value(row)) as usize == self.times.len() {
                self.times.push(times.value(row));
            }
        }
        Ok(())
    }

    pub fn memory(&self) -> usize {
        self.keys.memory() + self.times.memory()
    }
}

pub fn marked_times(markers: &Cells) -> Result<&BinaryArray, String> {
    let times = markers.cells.column_by_name("times").and_then(|times| times.as_binary_opt());
    times.ok_or_else(|| "the stored state is damaged: its markers have no times".into())
}
