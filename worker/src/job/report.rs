//! What a job has to tell the controller.

use std::collections::BTreeMap;

use tailrace_connectors::source::BadRecord;
use tailrace_model::fault::Fault;
use tailrace_model::time::Micros;
use tailrace_proto::{Counts, RowCount};

use crate::sample::{self, Filtered, Samples};
use crate::swift::Flow;

const MAX_WARNINGS: usize = 32;

#[derive(Debug, Default)]
pub struct Report {
    pub counts: Counts,
    pub stream_rows: Rows,
    pub sink_rows: Rows,
    pub warnings: Vec<String>,
    pub written: Samples,
    pub filtered: Samples,
    pub bad: Samples,
    /// The first fault that needs a person. The job takes no more input, but finishes what it can.
    pub pause: Option<Fault>,
}

impl Report {
    pub fn warn(&mut self, warning: String) {
        if self.warnings.len() < MAX_WARNINGS && !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    pub fn pause(&mut self, fault: Fault) {
        self.pause.get_or_insert(fault);
    }

    /// Accounts for a flow of `origin` that has been sent, as far as its halt.
    pub fn on_sent(&mut self, origin: &str, flow: Flow, now: Micros) {
        let end = flow.end();
        self.counts.bad += flow.bad_count();
        flow.row_counts().for_each(|(stream, rows)| self.stream_rows.add(stream, rows));
        flow.filtered.iter().for_each(|filtered| self.on_filtered(origin, filtered, end, now));
        let met = flow.samples.into_iter().filter(|sample| sample.position <= end);
        met.for_each(|sample| self.bad.push(sample, now));
        flow.halt.into_iter().for_each(|halt| self.pause(halt.fault));
    }

    /// Of the rows below the position `end`.
    pub fn on_filtered(&mut self, origin: &str, filtered: &Filtered, end: u64, now: Micros) {
        let count = filtered.count(end);
        self.counts.filtered += count as u64;
        if count > 0 {
            self.filtered.offer(now, || filtered.first(origin));
        }
    }

    pub fn sample_bad(&mut self, owner: &str, origin: &str, bad: &[BadRecord], now: Micros) {
        let first = bad.iter().take(sample::KEPT);
        first.for_each(|record| self.bad.push(sample::of_bad(owner, origin, record), now));
    }
}

/// How many rows there have been, by stream or by sink.
#[derive(Debug, Default)]
pub struct Rows(BTreeMap<String, u64>);

impl Rows {
    pub fn add(&mut self, name: &str, rows: usize) {
        match self.0.get_mut(name) {
            Some(total) => *total += rows as u64,
            None => drop(self.0.insert(name.to_owned(), rows as u64)),
        }
    }

    pub fn report(&self) -> Vec<RowCount> {
        self.0.iter().map(|(name, &rows)| RowCount { name: name.clone(), rows }).collect()
    }
}
