//! Messages of one stream that wait for a function, and what has become of each.

use std::collections::{BTreeMap, VecDeque};

use arrow::buffer::ScalarBuffer;
use tailrace_model::fault::Fault;
use tailrace_model::time::Micros;
use tailrace_proto::companion::{Batch, Rejection};

use super::binding::to_arrow;
use super::{Checked, Fate};
use crate::messages::Messages;

pub struct Backlog {
    pub stream: String,
    /// Those of several origins may follow one another.
    pub messages: Messages,
    pub indexes: Vec<u32>,
    prefixes: Vec<String>,
    prefix_of: Vec<u32>,
    /// The stream's, from its alignment timestamps toward event time.
    bias: Option<Micros>,
    /// Rows, ascending.
    todo: VecDeque<u32>,
    /// By row, until they are taken.
    rejected: BTreeMap<u32, Rejection>,
}

/// The messages of one call.
pub struct Picked {
    pub messages: Messages,
    rows: Vec<u32>,
}

impl Picked {
    pub fn truncate(&mut self, len: usize) {
        self.rows.truncate(len);
        self.messages = self.messages.slice(0, self.rows.len());
    }
}

impl Backlog {
    /// Each part has its messages, their indexes, and the start of their ids.
    pub fn new(
        stream: &str,
        parts: Vec<(Messages, ScalarBuffer<u32>, String)>,
        bias: Option<Micros>,
    ) -> Result<Self, Fault> {
        let (mut all, mut indexes, mut prefixes) = (Vec::new(), Vec::new(), Vec::new());
        let mut prefix_of = Vec::new();
        for (messages, own, prefix) in parts {
            indexes.extend_from_slice(&own);
            prefix_of.resize(indexes.len(), prefixes.len() as u32);
            prefixes.push(prefix);
            all.push(messages);
        }
        Ok(Self {
            stream: stream.to_owned(),
            messages: Messages::concat(all)?,
            todo: (0..indexes.len() as u32).collect(),
            indexes,
            prefixes,
            prefix_of,
            bias,
            rejected: BTreeMap::new(),
        })
    }

    pub fn is_done(&self) -> bool {
        self.todo.is_empty()
    }

    /// Every row before this one is done or rejected.
    pub fn settled(&self) -> usize {
        self.todo.front().map_or(self.messages.len(), |&row| row as usize)
    }

    /// The next messages to send.
    pub fn pick(&self, most: usize, max_bytes: usize) -> Result<Picked, Fault> {
        let each = (self.messages.bytes() / self.messages.len().max(1)).max(1);
        let most = most.min(max_bytes / each).max(1);
        let rows: Vec<u32> = self.todo.iter().copied().take(most).collect();
        let messages = match (rows.first(), rows.last()) {
            (Some(&first), Some(&last)) if (last - first) as usize + 1 == rows.len() => {
                self.messages.slice(first as usize, rows.len())
            }
            _ => self.messages.take(&rows)?,
        };
        Ok(Picked { messages, rows })
    }

    /// `keys` has the place of each one's key.
    pub fn batch(
        &self,
        Picked { messages, rows }: &Picked,
        keys: Vec<u32>,
    ) -> Result<Batch, Fault> {
        let of_rows = |values: &[u32]| rows.iter().map(|&row| values[row as usize]).collect();
        let biased = |bias| messages.system_times.iter().map(|t| t.saturating_add(bias)).collect();
        Ok(Batch {
            stream: self.stream.clone(),
            rows: to_arrow(&messages.rows)?,
            keys,
            event_times: messages.event_times.to_vec(),
            system_times: messages.system_times.to_vec(),
            alignment_times: messages.system_times.to_vec(),
            stabilized_event_times: self.bias.map_or_else(|| messages.event_times.to_vec(), biased),
            origins: self.prefixes.clone(),
            origin_of: of_rows(&self.prefix_of),
            positions: messages.positions.to_vec(),
            indexes: of_rows(&self.indexes),
        })
    }

    /// `picked` must be the last that it gave.
    pub fn settle(&mut self, picked: &Picked, checked: &mut Checked) {
        self.todo.drain(..picked.rows.len());
        for (&row, _) in picked.rows.iter().zip(&checked.fates).rev().filter(|x| *x.1 == Fate::Left)
        {
            self.todo.push_front(row);
        }
        let rejections = checked.rejections.drain(..);
        self.rejected.extend(rejections.map(|r| (picked.rows[r.cause as usize], r)));
    }

    /// Sets a row aside with no call.
    pub fn reject(&mut self, row: u32, error: String) {
        self.todo.retain(|&other| other != row);
        self.rejected.insert(row, Rejection { cause: row, error, raised: true });
    }

    /// Those before the row `end`.
    pub fn take_rejected(&mut self, end: usize) -> BTreeMap<u32, Rejection> {
        let later = self.rejected.split_off(&(end as u32));
        std::mem::replace(&mut self.rejected, later)
    }
}
