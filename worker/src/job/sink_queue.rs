//! One origin's rows on their way to one sink.

use std::collections::{BTreeSet, VecDeque};

use arrow::array::RecordBatch;
use tailrace_model::fault::Fault;
use tailrace_proto::{MessageId, SinkRecord};

use crate::messages::{Messages, take_rows};

#[derive(Debug)]
struct Chunk {
    messages: Messages,
    bytes: usize,
    frontier: u64,
}

/// The rows of one chunk that are offered to the target.
#[derive(Debug)]
pub struct Offer {
    pub rows: RecordBatch,
    /// The whole chunk, and which of its rows those are if not all.
    messages: Messages,
    kept: Option<Vec<u32>>,
}

impl Offer {
    pub fn positions(&self) -> impl Iterator<Item = u64> {
        (0..self.rows.num_rows()).map(|row| self.id(row).0)
    }

    /// The position of an offered row, and its index among that position's.
    pub fn id(&self, row: usize) -> (u64, u32) {
        message_id(&self.messages, self.kept.as_ref().map_or(row, |kept| kept[row] as usize))
    }
}

fn message_id(messages: &Messages, row: usize) -> (u64, u32) {
    let position = messages.positions[row];
    let index = row - messages.count_before(position);
    (position, index as u32)
}

#[derive(Debug, Default)]
pub struct SinkQueue {
    chunks: VecDeque<Chunk>,
    rows: usize,
    bytes: usize,
    /// The target has every row below this. Unknown until a writer has opened.
    progress: Option<u64>,
    refused: BTreeSet<(u64, u32)>,
    pub note: Vec<u8>,
    pub committed: u64,
    pub drained: bool,
}

impl SinkQueue {
    pub fn restore(&mut self, record: &SinkRecord) {
        self.note = record.note.to_vec();
        (self.committed, self.drained) = (record.committed, record.drained);
        self.refused = record.refused.iter().map(|id| (id.position, id.index)).collect();
    }

    pub fn record(&mut self, name: &str, acknowledged: u64) -> SinkRecord {
        self.refused = self.refused.split_off(&(acknowledged, 0));
        SinkRecord {
            name: name.to_owned(),
            note: self.note.clone().into(),
            committed: self.committed,
            drained: self.drained,
            refused: self
                .refused
                .iter()
                .map(|&(position, index)| MessageId { position, index })
                .collect(),
        }
    }

    pub fn push(&mut self, messages: Messages, frontier: u64) {
        // Deduplication: a replay offers the target nothing that it already has.
        let messages = messages.starting_at(self.progress.unwrap_or(0));
        if !messages.is_empty() {
            let bytes = messages.bytes();
            self.rows += messages.len();
            self.bytes += bytes;
            self.chunks.push_back(Chunk { messages, bytes, frontier });
        }
    }

    /// A writer has read the target's progress.
    pub fn on_opened(&mut self, progress: u64) {
        self.progress = Some(self.progress.unwrap_or(0).max(progress));
        (self.rows, self.bytes) = (0, 0);
        for chunk in std::mem::take(&mut self.chunks) {
            self.push(chunk.messages, chunk.frontier);
        }
    }

    /// The rows below `frontier` are in the target, or are stored as bad records.
    pub fn pass(&mut self, frontier: u64) {
        self.progress = Some(frontier);
        while let Some(chunk) = self.chunks.pop_front_if(|chunk| chunk.frontier <= frontier) {
            self.rows -= chunk.messages.len();
            self.bytes -= chunk.bytes;
        }
    }

    pub fn refuse(&mut self, id: (u64, u32)) {
        self.refused.insert(id);
    }

    /// Splits the chunk in which `room` (rows, bytes) runs out, after a whole position.
    pub fn cut(&mut self, (mut rows, mut bytes): (usize, usize)) {
        for (index, chunk) in self.chunks.iter_mut().enumerate() {
            let (Chunk { messages, .. }, len) = (&*chunk, chunk.messages.len());
            if len <= rows && chunk.bytes <= bytes {
                (rows, bytes) = (rows - len, bytes - chunk.bytes);
                continue;
            }
            let paid = (len as f64 * bytes as f64 / chunk.bytes as f64).ceil() as usize;
            let Some(last) = rows.min(paid).min(len).checked_sub(1) else { return };
            let kept = messages.count_before(messages.positions[last] + 1);
            let Some(&frontier) = messages.positions.get(kept) else { return };
            let bytes = (chunk.bytes as u64 * kept as u64).div_ceil(len as u64) as usize;
            let first = Chunk { messages: messages.slice(0, kept), bytes, frontier };
            (chunk.messages, chunk.bytes) = (messages.slice(kept, len - kept), chunk.bytes - bytes);
            return self.chunks.insert(index, first);
        }
    }

    /// Whole chunks up to `limit`, while `room` (rows, bytes) lasts, and the progress that they make.
    pub fn offer(&self, room: &mut (usize, usize), limit: u64) -> Result<(Vec<Offer>, u64), Fault> {
        let (mut offers, mut frontier) = (Vec::new(), 0);
        for Chunk { messages, bytes, frontier: end } in &self.chunks {
            if room.0 == 0 || room.1 == 0 || *end > limit {
                break;
            }
            *room = (room.0.saturating_sub(messages.len()), room.1.saturating_sub(*bytes));
            frontier = *end;
            let kept =
                self.refused.range((messages.positions[0], 0)..(frontier, 0)).next().map(|_| {
                    let accepted =
                        |&row: &u32| !self.refused.contains(&message_id(messages, row as usize));
                    (0..messages.len() as u32).filter(accepted).collect::<Vec<_>>()
                });
            let rows = kept
                .as_ref()
                .map_or(Ok(messages.rows.clone()), |kept| take_rows(&messages.rows, kept))?;
            if rows.num_rows() > 0 {
                offers.push(Offer { rows, messages: messages.clone(), kept });
            }
        }
        Ok((offers, frontier))
    }

    /// The first position that the target may lack, if any row is waiting.
    pub fn first_waiting(&self) -> Option<u64> {
        self.chunks.front().map(|chunk| chunk.messages.positions[0])
    }

    /// How far the target is, if that is known. One that no writer has touched has nothing.
    pub fn progress(&self) -> Option<u64> {
        let untouched = self.note.is_empty() && self.committed == 0;
        self.progress.or((self.drained || untouched).then_some(0))
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }
}
