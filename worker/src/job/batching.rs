//! When a sink's batch ends, and what ended the recent ones.
//!
//! A batch that reaches the end of its input goes at once. The next then waits out the interval, so
//! a lone row is written promptly, and a trickle costs one transaction an interval.

use std::collections::VecDeque;

use tailrace_model::plan::SinkTuning;
use tailrace_model::time::{self, MILLISECOND, Micros};
use tailrace_proto::{Batch, BatchEnd};

use super::rest::Rest;
use crate::step::Step;

/// Under backlog nobody is waiting on the latest row, and fewer transactions cost less.
const BACKLOG_INTERVAL: Micros = 100 * MILLISECOND;
const REMEMBERED: usize = 20;

/// Why a batch should or need not wait for more rows.
#[derive(Clone, Copy)]
pub struct Pace {
    /// Why no batch may wait.
    pub forced: Option<BatchEnd>,
    /// The last rows had more close behind them.
    pub backlog: bool,
    /// All the input that there is for now has been taken.
    pub at_end: bool,
}

/// What is waiting for a sink, in all of a job's partitions.
#[derive(Default)]
pub struct Waiting {
    pub rows: usize,
    pub bytes: usize,
    /// Some of it is from an origin that will send no more.
    pub is_last: bool,
}

#[derive(Clone, Copy)]
struct Ended {
    end: BatchEnd,
    /// When it was last offered to the target.
    at: Micros,
    at_end: bool,
    bytes_a_row: f64,
}

pub struct Batching {
    waiting_since: Option<Micros>,
    /// When the last batch ended, if that had come to the end of the input.
    quiet_since: Option<Micros>,
    /// It stays until it is committed, so that a refusal or an outage costs no second wait.
    ended: Option<Ended>,
    recent: VecDeque<Batch>,
    pub rest: Rest,
}

impl Default for Batching {
    fn default() -> Self {
        Self {
            waiting_since: None,
            quiet_since: None,
            ended: None,
            recent: VecDeque::new(),
            rest: Rest::BETWEEN_TRANSACTIONS,
        }
    }
}

impl Batching {
    pub fn has_ended(
        &mut self,
        waiting: &Waiting,
        tuning: &SinkTuning,
        pace: Pace,
        step: &mut Step,
    ) -> bool {
        if waiting.rows == 0 {
            (self.waiting_since, self.ended) = (None, None);
            return false;
        }
        let earlier = self.ended.map(|ended| ended.end);
        let end = limit(waiting, tuning).or(earlier).or(pace.forced);
        let end = end.or_else(|| self.due(waiting, tuning, pace, step));
        let bytes_a_row = waiting.bytes as f64 / waiting.rows as f64;
        self.ended = end.map(|end| Ended { end, at: step.tick, at_end: pace.at_end, bytes_a_row });
        self.ended.is_some()
    }

    fn due(
        &mut self,
        waiting: &Waiting,
        tuning: &SinkTuning,
        pace: Pace,
        step: &mut Step,
    ) -> Option<BatchEnd> {
        if waiting.is_last {
            return Some(BatchEnd::EndOfPartition);
        }
        let since = *self.waiting_since.get_or_insert(step.tick);
        if !self.rest.is_over(step) {
            return None;
        }
        let interval = time::micros(tuning.max_batch_interval);
        let mut has_passed = |since: Micros, wait| step.is_due(since.saturating_add(wait));
        if pace.at_end && self.quiet_since.is_none_or(|since| has_passed(since, interval)) {
            return Some(BatchEnd::EndOfPartition);
        }
        let interval = if pace.backlog { interval.max(BACKLOG_INTERVAL) } else { interval };
        has_passed(since, interval).then_some(BatchEnd::MaxBatchInterval)
    }

    pub fn on_committed(&mut self, rows: usize, tick: Micros) {
        let Some(Ended { end, at, at_end, bytes_a_row }) = self.ended.take() else { return };
        // A full batch may have left rows behind, and so has not come to the end.
        let is_full = matches!(end, BatchEnd::MaxBatchRows | BatchEnd::MaxBatchSize);
        self.waiting_since = is_full.then_some(at);
        self.quiet_since = (at_end && !is_full).then_some(at);
        if self.recent.len() == REMEMBERED {
            self.recent.pop_front();
        }
        self.recent.push_back(Batch {
            end: end.into(),
            rows: rows as u64,
            bytes: (rows as f64 * bytes_a_row).round() as u64,
            write_micros: (tick - at).max(0) as u64,
        });
    }

    pub fn recent(&self) -> Vec<Batch> {
        self.recent.iter().copied().collect()
    }
}

/// The limit that the rows come to first.
fn limit(waiting: &Waiting, tuning: &SinkTuning) -> Option<BatchEnd> {
    let of_rows = waiting.rows as f64 / tuning.max_batch_rows.max(1) as f64;
    let of_size = waiting.bytes as f64 / tuning.max_batch_size.max(1) as f64;
    let end = if of_rows >= of_size { BatchEnd::MaxBatchRows } else { BatchEnd::MaxBatchSize };
    (of_rows.max(of_size) >= 1.0).then_some(end)
}
