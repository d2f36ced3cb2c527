//! One pipeline's jobs, and what they last reported.

use std::collections::BTreeMap;

use tailrace_proto::{Counts, HeartbeatRequest, Job, JobState, JobStatus, LastError};

use crate::computation_controller::Group;
use crate::pipeline::attributed;
use crate::totals::Totals;

#[derive(Debug, Clone)]
pub struct TrackedJob {
    pub job: Job,
    /// Of its worker. No other process may take up its leases.
    pub instance: u64,
    /// Absent until its worker has started it.
    pub status: Option<JobStatus>,
    /// It is out of the layout, and stands here for its partitions until they have another job.
    pub revoked: bool,
    /// The standby that is to take over from it now.
    pub successor: Option<u64>,
}

impl TrackedJob {
    pub fn group(&self) -> Group {
        self.job.leases.iter().map(|lease| lease.partition).collect()
    }

    pub fn reports(&self, test: impl Fn(&JobStatus) -> bool) -> bool {
        !self.revoked && self.status.as_ref().is_some_and(test)
    }

    /// A job with no partition has nothing in flight.
    /// Present if some of its state is in its table.
    pub fn spill(&self) -> Option<tailrace_proto::SpillCounts> {
        self.status.as_ref()?.diagnosis.as_ref()?.spill
    }

    pub fn is_drained(&self) -> bool {
        self.job.drain && (self.job.leases.is_empty() || self.reports(|status| status.drained))
    }

    pub fn is_completed(&self) -> bool {
        self.reports(|status| status.completed)
    }

    pub fn needs_person(&self) -> bool {
        self.reports(|status| status.needs_person || status.state() == JobState::Cancelled)
    }

    /// It ended with work left to do, so its partitions need another job.
    pub fn has_quit(&self) -> bool {
        self.reports(|status| status.state() == JobState::Stopped)
            && !(self.is_drained() || self.is_completed() || self.needs_person())
    }

    pub fn is_on(&self, request: &HeartbeatRequest) -> bool {
        self.instance == request.instance && self.job.worker == request.worker
    }

    fn counts(&self) -> Counts {
        self.status.as_ref().and_then(|status| status.counts).unwrap_or_default()
    }
}

#[derive(Debug, Default)]
pub struct Jobs {
    current: BTreeMap<u64, TrackedJob>,
    /// Replaced, but their workers may still be running them.
    ending: BTreeMap<u64, TrackedJob>,
    ended: Counts,
    pub totals: Totals,
    /// The jobs as they were when the pipeline came to rest.
    pub last: Vec<TrackedJob>,
    /// The worker that each partition was last on.
    pub history: BTreeMap<u64, String>,
    /// Of any job, replaced ones too.
    pub last_error: Option<LastError>,
}

impl Jobs {
    pub fn iter(&self) -> impl Iterator<Item = &TrackedJob> {
        self.current.values()
    }

    pub fn of<'a>(&'a self, computation: &'a str) -> impl Iterator<Item = &'a TrackedJob> {
        self.iter().filter(move |tracked| tracked.job.computation == computation)
    }

    pub fn get_mut(&mut self, id: u64) -> Option<&mut TrackedJob> {
        self.current.get_mut(&id)
    }

    pub fn is_empty(&self) -> bool {
        self.current.is_empty()
    }

    /// Whether every live worker has let go of the jobs that were retired.
    pub fn have_ended(&self) -> bool {
        self.ending.is_empty()
    }

    pub fn add(&mut self, job: Job, instance: u64) {
        self.last.clear();
        self.history.extend(job.leases.iter().map(|lease| (lease.partition, job.worker.clone())));
        self.current.insert(
            job.id,
            TrackedJob { job, instance, status: None, revoked: false, successor: None },
        );
    }

    pub fn retire(&mut self, id: u64) {
        self.ending.extend(self.current.remove_entry(&id));
    }

    pub fn retire_all(&mut self) {
        if !self.is_empty() {
            self.last = self.iter().cloned().collect();
            self.ending.append(&mut self.current);
        }
    }

    pub fn revoke(&mut self, is_gone: impl Fn(&TrackedJob) -> bool) {
        self.current.values_mut().for_each(|tracked| tracked.revoked |= is_gone(tracked));
        self.forget(is_gone);
    }

    fn forget(&mut self, is_gone: impl Fn(&TrackedJob) -> bool) {
        for (_, gone) in self.ending.extract_if(.., |_, tracked| is_gone(tracked)) {
            self.ended = sum(self.ended, gone.counts());
            self.totals.forget(gone.job.id);
        }
    }

    pub fn tell(&mut self, computation: &str, order: impl Fn(&mut Job)) {
        let jobs = self.current.values_mut().map(|tracked| &mut tracked.job);
        jobs.filter(|job| job.computation == computation).for_each(order);
    }

    /// What changes for as long as any job is getting somewhere.
    pub fn progress(&self) -> u64 {
        let Counts { read, written, late, bad, .. } = self.counts();
        let own = |tracked: &TrackedJob| {
            let taken = tracked.status.as_ref().map_or(0, |status| status.taken);
            let writing = tracked.spill().map_or(0, |spill| spill.writing_micros);
            taken.wrapping_add(writing).wrapping_add(tracked.is_drained().into())
        };
        self.iter().map(own).chain([read, written, late, bad]).fold(0, u64::wrapping_add)
    }

    /// Takes the statuses that are of this pipeline's jobs, and returns those jobs.
    pub fn observe(&mut self, request: &HeartbeatRequest) -> Vec<&TrackedJob> {
        let reported: BTreeMap<u64, &JobStatus> = request.jobs.iter().map(|s| (s.id, s)).collect();
        self.forget(|tracked| tracked.is_on(request) && !reported.contains_key(&tracked.job.id));
        let mut observed = Vec::new();
        for (id, tracked) in self.current.iter_mut().chain(&mut self.ending) {
            if let Some(&status) = reported.get(id).filter(|_| tracked.is_on(request)) {
                let latest = self.last_error.as_ref().map(|error| error.time);
                if let Some(error) = status.last_error.as_ref().filter(|e| Some(e.time) > latest) {
                    let reason = attributed(&tracked.job.computation, &error.reason);
                    self.last_error = Some(LastError { reason, ..error.clone() });
                }
                self.totals.observe(status);
                tracked.status = Some(status.clone());
                observed.push(&*tracked);
            }
        }
        observed
    }

    pub fn counts(&self) -> Counts {
        self.iter().chain(self.ending.values()).map(TrackedJob::counts).fold(self.ended, sum)
    }
}

fn sum(a: Counts, b: Counts) -> Counts {
    Counts {
        read: a.read.saturating_add(b.read),
        written: a.written.saturating_add(b.written),
        late: a.late.saturating_add(b.late),
        bad: a.bad.saturating_add(b.bad),
        ahead: a.ahead.saturating_add(b.ahead),
        filtered: a.filtered.saturating_add(b.filtered),
    }
}
