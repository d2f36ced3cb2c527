//! The messages that a transform has made in the open epoch, its bad records among them.

use arrow::array::RecordBatch;
use arrow::buffer::ScalarBuffer;
use tailrace_connectors::source::BadRecord;
use tailrace_model::fault::Fault;
use tailrace_model::plan::Computation;
use tailrace_model::time::Micros;

use super::report::Report;
use crate::messages::batch_bytes;
use crate::swift::{ErrorPolicy, bad_rows};

pub struct Made {
    policy: ErrorPolicy,
    /// Each with its stream and its event times.
    batches: Vec<(String, RecordBatch, ScalarBuffer<Micros>)>,
    bytes: usize,
}

impl Made {
    pub fn new(computation: &Computation) -> Self {
        let policy = ErrorPolicy::new(&computation.name, computation.on_error.clone());
        Self { policy, batches: Vec::new(), bytes: 0 }
    }

    pub fn push(&mut self, stream: &str, rows: RecordBatch, event_times: ScalarBuffer<Micros>) {
        self.bytes += batch_bytes(&rows) + size_of_val(&*event_times);
        self.batches.push((stream.to_owned(), rows, event_times));
    }

    /// Counts the `good` positions of `origin`, and keeps its `bad` records if they may pass.
    pub fn set_aside(
        &mut self,
        origin: &str,
        good: &[u64],
        bad: &[BadRecord],
        report: &mut Report,
        now: Micros,
    ) -> Result<(), Fault> {
        report.sample_bad(self.policy.owner(), origin, bad, now);
        self.policy.admit(origin, good, bad).map_err(|halt| halt.fault)?;
        if let Some(stream) = self.policy.stream().filter(|_| !bad.is_empty()).map(str::to_owned) {
            report.counts.bad += bad.len() as u64;
            self.push(&stream, bad_rows(origin, bad)?, vec![now; bad.len()].into());
        }
        Ok(())
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn take(&mut self) -> Vec<(String, RecordBatch, ScalarBuffer<Micros>)> {
        self.bytes = 0;
        std::mem::take(&mut self.batches)
    }
}
