//! The few rows and records that a job keeps to show in its status.

use std::collections::VecDeque;

use arrow::array::RecordBatch;
use tailrace_connectors::format::row_as_json;
use tailrace_connectors::source::BadRecord;
use tailrace_model::time::{Micros, SECOND};
use tailrace_proto::Sample;

use crate::messages::Messages;

pub const KEPT: usize = 5;
/// Of a record, and of an error.
const MAX_BYTES: usize = 512;

#[derive(Debug, Default)]
pub struct Samples(VecDeque<Sample>);

impl Samples {
    pub fn push(&mut self, sample: Sample, now: Micros) {
        if self.0.len() == KEPT {
            self.0.pop_front();
        }
        self.0.push_back(Sample { time: now, ..sample });
    }

    /// Keeps one a second at most, since there may be millions.
    pub fn offer(&mut self, now: Micros, sample: impl FnOnce() -> Option<Sample>) {
        if self.0.back().is_none_or(|last| now.abs_diff(last.time) >= SECOND as u64) {
            sample().into_iter().for_each(|sample| self.push(sample, now));
        }
    }

    pub fn to_vec(&self) -> Vec<Sample> {
        self.0.iter().cloned().collect()
    }
}

pub fn of_bad(owner: &str, origin: &str, record: &BadRecord) -> Sample {
    let error = excerpt(record.error.as_bytes());
    Sample { error, ..of_bytes(owner, origin, record.position, &record.raw) }
}

pub fn of_row(owner: &str, origin: &str, position: u64, rows: &RecordBatch, row: usize) -> Sample {
    of_bytes(owner, origin, position, &row_as_json(rows, row))
}

fn of_bytes(owner: &str, origin: &str, position: u64, record: &[u8]) -> Sample {
    let (owner, origin) = (owner.to_owned(), origin.to_owned());
    Sample { owner, origin, position, record: excerpt(record), ..Sample::default() }
}

fn excerpt(bytes: &[u8]) -> String {
    // A character more, so that one which straddles the limit is left out and not mangled.
    let text = String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_BYTES + 4)]);
    match text.len() > MAX_BYTES {
        true => format!("{}…", &text[..text.floor_char_boundary(MAX_BYTES)]),
        false => text.into_owned(),
    }
}

/// One batch, and which of its rows got past a `where`.
#[derive(Debug)]
pub struct Filtered {
    owner: String,
    input: Messages,
    /// Both ascend. A row that is in neither was filtered out.
    kept: Vec<u32>,
    failed: Vec<u32>,
}

impl Filtered {
    /// `kept` is absent if every row came through.
    pub fn of(
        owner: &str,
        input: &Messages,
        kept: Option<Vec<u32>>,
        failed: &[(u32, String)],
    ) -> Option<Self> {
        let (mut kept, failed) = (kept?, failed.iter().map(|(row, _)| *row).collect());
        kept.dedup();
        Some(Self { owner: owner.to_owned(), input: input.clone(), kept, failed })
    }

    /// Of the rows below the position `end`.
    pub fn count(&self, end: u64) -> usize {
        let rows = self.input.count_before(end);
        let among = |others: &[u32]| others.partition_point(|&row| (row as usize) < rows);
        rows.saturating_sub(among(&self.kept) + among(&self.failed))
    }

    pub fn first(&self, origin: &str) -> Option<Sample> {
        let is_among = |others: &[u32], row: usize| others.binary_search(&(row as u32)).is_ok();
        let mut rows = 0..self.input.len();
        let row = rows.find(|&row| !is_among(&self.kept, row) && !is_among(&self.failed, row))?;
        Some(of_row(&self.owner, origin, self.input.positions[row], &self.input.rows, row))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_record_is_cut_between_characters() {
        let long = format!("a{}", "€".repeat(1000));
        assert_eq!(excerpt(long.as_bytes()), format!("a{}…", "€".repeat(170)));
        assert_eq!(excerpt(b"a\xffb"), "a\u{fffd}b");
        assert!(excerpt(&[0xff; 9000]).len() <= MAX_BYTES + "…".len());
    }
}
