//! Bad records: whether they may pass, and what their stream holds.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, BinaryArray, RecordBatch, StringArray, UInt64Array};
use arrow::datatypes::SchemaRef;
use tailrace_connectors::format::row_as_json;
use tailrace_connectors::source::BadRecord;
use tailrace_model::fault::Fault;
use tailrace_model::plan::OnError;
use tailrace_model::schema::Schema;

use crate::messages::{Messages, batch};

/// A bad record that may not pass. Its origin stops just before it.
#[derive(Debug, Clone)]
pub struct Halt {
    pub position: u64,
    pub fault: Fault,
}

/// The `on_error` of one computation or sink, with what it has let through in one job.
#[derive(Debug, Clone)]
pub struct ErrorPolicy {
    owner: String,
    on_error: Option<OnError>,
    /// In the current window.
    rows: u64,
    bad: u64,
}

impl ErrorPolicy {
    pub fn new(owner: &str, on_error: Option<OnError>) -> Self {
        Self { owner: owner.to_owned(), on_error, rows: 0, bad: 0 }
    }

    pub fn owner(&self) -> &str {
        &self.owner
    }

    pub fn stream(&self) -> Option<&str> {
        self.on_error.as_ref().map(|on_error| on_error.to.as_str())
    }

    /// Counts a batch of `origin`: its good rows' `positions`, and its `bad` records.
    pub fn admit(
        &mut self,
        origin: &str,
        positions: &[u64],
        bad: &[BadRecord],
    ) -> Result<(), Halt> {
        let owner = &self.owner;
        let halt = |record: &BadRecord, code, remedy: String| {
            let BadRecord { position, error, .. } = record;
            let message = format!(
                "`{owner}` met a bad record in {origin} at position {position}: {error}. {remedy}"
            );
            Err(Halt { position: *position, fault: Fault::needs_person(code, message) })
        };
        let Some(on_error) = &self.on_error else {
            let remedy = || {
                format!(
                    "To set such records aside and go on, give `{owner}` an `on_error: {{to: STREAM}}`"
                )
            };
            return bad.first().map_or(Ok(()), |record| halt(record, "bad_record", remedy()));
        };
        let window = on_error.window.max(1);
        let by_ratio = on_error.max_ratio.map(|ratio| (ratio * window as f64 + 1e-9) as u64);
        let limit = on_error.max_count.into_iter().chain(by_ratio).min().unwrap_or(u64::MAX);
        let mut current = 0;
        for (earlier, record) in bad.iter().enumerate() {
            let row =
                self.rows + (earlier + positions.partition_point(|&p| p < record.position)) as u64;
            if row / window > current {
                (current, self.bad) = (row / window, 0);
            }
            self.bad += 1;
            if self.bad > limit {
                let remedy = format!(
                    "That makes more than {limit} in {window} rows: fix the input, or raise the limit in `on_error`"
                );
                return halt(record, "too_many_bad_records", remedy);
            }
        }
        let rows = self.rows + (positions.len() + bad.len()) as u64;
        self.rows = rows % window;
        if rows / window > current {
            self.bad = 0;
        }
        Ok(())
    }

    /// Counts what a sink refused among the rows at `positions`. The others will be offered again,
    /// so they only place the bad ones in their windows.
    pub fn admit_refused(
        &mut self,
        origin: &str,
        positions: &[u64],
        bad: &[BadRecord],
    ) -> Result<(), Halt> {
        self.clone().admit(origin, positions, bad)?;
        self.bad += bad.len() as u64;
        Ok(())
    }

    pub fn count_good(&mut self, rows: usize) {
        let window = self.on_error.as_ref().map_or(1, |on_error| on_error.window.max(1));
        self.rows += rows as u64;
        if self.rows >= window {
            (self.rows, self.bad) = (self.rows % window, 0);
        }
    }
}

/// The failed rows of `messages` as bad records: their `raw` bytes, or else the row as JSON.
pub fn bad_records(
    messages: &Messages,
    raw: Option<&BinaryArray>,
    failed: Vec<(u32, String)>,
) -> Vec<BadRecord> {
    let record = |(row, error): (u32, String)| {
        let row = row as usize;
        let raw =
            raw.map_or_else(|| row_as_json(&messages.rows, row), |raw| raw.value(row).to_vec());
        BadRecord { position: messages.positions[row], raw, error }
    };
    failed.into_iter().map(record).collect()
}

/// The positions of the rows that did not fail.
pub fn without<'a>(positions: &'a [u64], failed: &[(u32, String)]) -> Cow<'a, [u64]> {
    if failed.is_empty() {
        return positions.into();
    }
    let passed = |row: &usize| failed.binary_search_by_key(row, |(bad, _)| *bad as usize).is_err();
    (0..positions.len()).filter(passed).map(|row| positions[row]).collect()
}

/// Rows of the bad-record stream.
pub fn bad_rows(origin: &str, bad: &[BadRecord]) -> Result<RecordBatch, Fault> {
    static SCHEMA: LazyLock<SchemaRef> = LazyLock::new(|| Schema::bad_records().arrow());
    let columns: Vec<ArrayRef> = vec![
        Arc::new(BinaryArray::from_iter_values(bad.iter().map(|record| &record.raw))),
        Arc::new(StringArray::new_repeated(origin, bad.len())),
        Arc::new(UInt64Array::from_iter_values(bad.iter().map(|record| record.position))),
        Arc::new(StringArray::from_iter_values(bad.iter().map(|record| &record.error))),
    ];
    batch(&SCHEMA, columns, bad.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Feeds positions 0..100 in batches of `size`, and returns where the policy halts.
    fn halts_at(on_error: Option<OnError>, bad: &[u64], size: usize) -> Option<u64> {
        let mut policy = ErrorPolicy::new("read", on_error);
        let record = |position| BadRecord { position, raw: Vec::new(), error: "no".into() };
        (0..100).collect::<Vec<u64>>().chunks(size).find_map(|positions| {
            let (bad, good): (Vec<u64>, Vec<u64>) = positions.iter().partition(|p| bad.contains(p));
            let bad: Vec<_> = bad.into_iter().map(record).collect();
            policy.admit("in", &good, &bad).err().map(|halt| halt.position)
        })
    }

    #[test]
    fn limits_apply_to_each_window_whatever_the_batches() {
        let limited = |max_count, max_ratio| {
            Some(OnError { to: "bad".into(), max_count, max_ratio, window: 10 })
        };
        let bad = [8, 9, 10, 19, 41, 45, 49];
        for size in [1, 3, 10, 100] {
            assert_eq!(halts_at(None, &bad, size), Some(8));
            assert_eq!(halts_at(limited(None, None), &bad, size), None);
            assert_eq!(halts_at(limited(Some(2), None), &bad, size), Some(49));
            assert_eq!(halts_at(limited(None, Some(0.3)), &bad, size), None);
            assert_eq!(halts_at(limited(Some(5), Some(0.1)), &bad, size), Some(9));
        }
    }
}
