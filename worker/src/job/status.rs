//! A job's status. One that is not making progress says why.

use tailrace_model::fault::{Fault, FaultKind};
use tailrace_model::time::{END, Micros, SECOND};
use tailrace_proto::{JobState, JobStatus, LogPlace};

use super::partition::Partition;
use super::{Input, Job, Yield};

/// Backpressure is how a backlog is read, so it is worth a word only when it never lets up.
const STALLED: Micros = 5 * SECOND;

impl Job {
    /// `store_outage` is why its commits are waiting, if they are.
    pub fn status(&self, store_outage: Option<&Fault>, tick: Micros) -> JobStatus {
        let own = || self.partitions.iter().map(|partition| partition.origins[0].marks());
        let mut status = JobStatus {
            state: JobState::Running.into(),
            drained: self.is_drained(),
            completed: self.origins().all(|origin| origin.is_closed()) && self.is_settled(),
            counts: Some(self.report.counts),
            stream_rows: self.report.stream_rows.report(),
            sink_rows: self.report.sink_rows.report(),
            warnings: self.report.warnings.clone(),
            yielded: self.yielding.is_some_and(|yielding| yielding != Yield::Finishing),
            level: self.level,
            settled: self.settling.settled,
            independent: !self.partitions.iter().any(Partition::is_dependent),
            diagnosis: Some(self.diagnosis()),
            ..JobStatus::default()
        };
        if self.yielding == Some(Yield::Finishing) {
            status.unfinished = self.unfinished().unwrap_or_default();
        }
        if status.drained || self.steering.shadowed || self.stage.muted {
            status.places = self.partitions.iter().map(|p| (p.id, self.place(p))).collect();
        }
        match &self.input {
            Input::Source(_) => {
                let active = own().filter(|marks| marks.idle.is_none() && marks.event != END);
                let idle =
                    own().filter(|marks| marks.idle.is_some()).map(|marks| marks.event).max();
                let active = active.map(|marks| marks.event).min();
                status.idle = active.is_none() && idle.is_some();
                status.event_watermark = active.or(idle).unwrap_or(END);
                status.system_watermark = own().map(|marks| marks.system).min().unwrap_or(END);
                status.lag = self.source_lag();
                let acknowledged = self.partitions.iter().map(|p| p.origins[0].acknowledged());
                status.caught_up = self.ends.are_passed(acknowledged);
            }
            Input::Transform(input) => {
                let watermarks = &input.inbox.watermarks;
                (status.event_watermark, status.system_watermark) =
                    (watermarks.event, watermarks.system);
                status.idle = watermarks.idle().is_some();
                status.hot_keys.clone_from(&input.hot_keys.hot);
                status.taken = input.inbox.taken();
            }
        }

        let sink_outage = self.sinks.iter().find_map(|sink| sink.outage.as_ref());
        if let Some(fault) = self
            .report
            .pause
            .as_ref()
            .or(store_outage)
            .or(self.source_outage.as_ref())
            .or(sink_outage)
        {
            return with_fault(status, fault);
        }
        let stalled = self.full_since.is_some_and(|since| tick - since >= STALLED);
        if stalled
            && let Some((_, slowest)) =
                self.origins().filter_map(|origin| origin.slowest(&self.stage)).max()
        {
            status.reason_code = "backpressure".into();
            status.waiting_for = slowest.into();
            status.reason = format!("its buffers are full, waiting for `{slowest}`");
        } else if let Input::Transform(input) = &self.input
            && input.full_since.is_some_and(|since| tick - since >= STALLED)
        {
            let awaited = match &self.partitions[0] {
                partition if partition.is_pinned => "a shadow has copied it",
                partition if partition.is_dependent() => "it has copied its parents' tables",
                _ => "the store has taken the last spill",
            };
            status.reason_code = "spilling".into();
            status.reason =
                format!("its state has filled its share of memory, and waits until {awaited}");
        }
        status
    }

    fn place(&self, partition: &Partition) -> LogPlace {
        let origin = &partition.origins[0];
        // A position that is still being committed could yet be read again.
        let position = if self.stage.muted { origin.frontier() } else { partition.durable() };
        LogPlace { record: partition.sealed(), position }
    }
}

pub fn with_fault(status: JobStatus, fault: &Fault) -> JobStatus {
    let (state, needs_person) = match fault.kind {
        FaultKind::Retry => (JobState::Paused, false),
        FaultKind::NeedsPerson => (JobState::Paused, true),
        FaultKind::TargetGone => (JobState::Cancelled, true),
        FaultKind::Fenced => (JobState::Stopped, false),
    };
    JobStatus {
        state: state.into(),
        reason: fault.message.clone(),
        reason_code: fault.code.into(),
        needs_person,
        completed: false,
        ..status
    }
}
