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
}

impl Output {
    pub fn end(&self) -> u64 {
        self.first_position + self.rows.num_rows() as u64
    }

    pub fn bytes(&self) -> usize {
        batch_bytes(&self.rows) + size_of_val(&*self.event_times)
    }
}
