//! A partition's epoch log: its records, and the calls that write and read them.

pub mod codec;
mod copy_rate;
mod cursor;
mod epoch_log;
mod follower;

pub use copy_rate::CopyRate;
pub use cursor::Lost;
pub use epoch_log::EpochLog;
pub use follower::{End, Follower, only_keys, outdated_shadow};

use std::mem;

use arrow::array::RecordBatch;
use arrow::buffer::ScalarBuffer;
use tailrace_model::key::KeyRange;
use tailrace_model::time::Micros;
use tailrace_proto::{InputFrontier, OriginRecord, Watermarks};

use crate::messages::batch_bytes;
use crate::operator::Delta;
use crate::spill::{Layout, Table, Times};

/// What every record costs to keep and to replay, however little it holds.
const RECORD_WEIGHT: usize = 4 << 10;
/// About how much of a compacted copy is written in one call, before compression.
const PART_BYTES: usize = 4 << 20;

/// What one record holds, or a whole compacted copy.
#[derive(Default)]
pub struct Epoch {
    pub range: Option<KeyRange>,
    pub inputs: Vec<InputFrontier>,
    pub watermarks: Option<Watermarks>,
    pub delta: Delta,
    pub origins: Vec<OriginRecord>,
    pub outputs: Vec<Output>,
    pub spilled: Option<Spilled>,
}

/// What a record says of the state that is in the table.
pub struct Spilled {
    /// No key that is only there has an earlier time.
    pub due: Times,
    pub layouts: Vec<Layout>,
    pub key_bytes: usize,
    pub spills: Option<Spills>,
}

/// State leaves memory once the record has been applied.
#[derive(Clone, Copy)]
pub enum Spills {
    Own {
        as_of: u64,
    },
    /// A parent's, whose table will have it.
    Parent(KeyRange),
}

/// Stored messages at consecutive positions.
#[derive(Debug, Clone)]
pub struct Output {
    pub lane: String,
    pub stream: String,
    pub first_position: u64,
    pub system_time: Micros,
    pub rows: RecordBatch,
    pub event_times: ScalarBuffer<Micros>,
}

/// An epoch to append, and perhaps a copy to write once it is durable.
pub struct Commit {
    /// An index into the job's partitions.
    pub partition: usize,
    pub number: u64,
    pub epoch: Epoch,
    /// The whole partition as of this epoch.
    pub copy: Option<Epoch>,
    /// Is settled before the copy is written.
    pub table: Option<Table>,
}

impl Epoch {
    /// About how much work it is to replay.
    pub fn weight(&self) -> usize {
        let cells: usize = self.delta.cells.iter().map(|cells| batch_bytes(&cells.cells)).sum();
        RECORD_WEIGHT + cells + self.outputs.iter().map(Output::bytes).sum::<usize>()
    }

    /// A compacted copy as records: what is not a batch, then the cells, then the outputs.
    fn into_parts(mut self) -> Vec<Self> {
        let (cells, outputs) = (mem::take(&mut self.delta.cells), mem::take(&mut self.outputs));
        let mut parts = Parts { range: self.range, parts: vec![self], room: 0 };
        for cells in cells {
            parts.with_room(batch_bytes(&cells.cells)).delta.cells.push(cells);
        }
        for output in outputs {
            parts.with_room(output.bytes()).outputs.push(output);
        }
        parts.parts
    }
}

/// The records of a compacted copy, as they are filled.
struct Parts {
    range: Option<KeyRange>,
    parts: Vec<Epoch>,
    /// In the last.
    room: usize,
}

impl Parts {
    fn with_room(&mut self, bytes: usize) -> &mut Epoch {
        if bytes >= self.room {
            self.parts.push(Epoch { range: self.range, ..Epoch::default() });
            self.room = PART_BYTES;
        }
        self.room = self.room.saturating_sub(bytes);
        let last = self.parts.len() - 1;
        &mut self.parts[last]
    }
}

impl Output {
    pub fn end(&self) -> u64 {
        self.first_position + self.rows.num_rows() as u64
    }

    pub fn bytes(&self) -> usize {
        batch_bytes(&self.rows) + size_of_val(&*self.event_times)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, Int64Array};

    use super::*;
    use crate::operator::Cells;

    fn batch(bytes: usize) -> RecordBatch {
        let column: ArrayRef = Arc::new(Int64Array::from(vec![0; bytes / 8]));
        RecordBatch::try_from_iter([("n", column)]).unwrap()
    }

    #[test]
    fn a_copy_fills_each_part_in_order_and_gives_a_large_batch_its_own() {
        let third = PART_BYTES * 3 / 10;
        let sizes = [third, third, third, third, 2 * PART_BYTES, third];
        let mut copy = Epoch { origins: vec![OriginRecord::default()], ..Epoch::default() };
        copy.delta.cells =
            (0..).zip(sizes).map(|(space, bytes)| Cells { space, cells: batch(bytes) }).collect();
        copy.outputs.extend((0..100).map(|first_position| Output {
            lane: String::new(),
            stream: "out".into(),
            first_position,
            system_time: 0,
            rows: batch(8),
            event_times: vec![0].into(),
        }));

        let parts = copy.into_parts();
        let spaces: Vec<Vec<u32>> =
            parts.iter().map(|part| part.delta.cells.iter().map(|c| c.space).collect()).collect();
        assert_eq!(spaces, [vec![], vec![0, 1, 2], vec![3], vec![4], vec![5]]);
        assert!(parts[4].outputs.iter().map(|output| output.first_position).eq(0..100));
        assert_eq!(
            parts.iter().map(|part| part.origins.len()).collect::<Vec<_>>(),
            [1, 0, 0, 0, 0]
        );
    }
}
