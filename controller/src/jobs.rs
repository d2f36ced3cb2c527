//! One pipeline's jobs, and what they last reported.

use std::collections::{BTreeMap, BTreeSet};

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

    fn first_partition(&self) -> u64 {
        self.job.leases.first().map_or(0, |lease| lease.partition)
    }

    pub fn reports(&self, test: impl Fn(&JobStatus) -> bool) -> bool {
        !self.revoked && self.status.as_ref().is_some_and(test)
    }

    /// Present if some of its state is in its table.
    pub fn spill(&self) -> Option<tailrace_proto::SpillCounts> {
        self.status.as_ref()?.diagnosis.as_ref()?.spill
    }

    /// A job with no partition has nothing in flight.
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
    /// The ids of `current`, by computation and by first partition.
    by_computation: BTreeMap<String, BTreeSet<u64>>,
    by_partition: BTreeSet<(u64, u64)>,
    /// Set by any change, but a status that a steady pipeline has no use for.
    pub is_touched: bool,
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
        self.by_computation.get(computation).into_iter().flatten().filter_map(|&id| self.get(id))
    }

    /// Those that have exactly these partitions.
    pub fn holding<'a>(&'a self, group: &'a [u64]) -> impl Iterator<Item = &'a TrackedJob> {
        let first = group.first().copied().unwrap_or(0);
        let jobs = self.by_partition.range((first, 0)..=(first, u64::MAX));
        (jobs.filter_map(|&(_, id)| self.get(id)))
            .filter(move |tracked| tracked.job.leases.iter().map(|it| &it.partition).eq(group))
    }

    pub fn get(&self, id: u64) -> Option<&TrackedJob> {
        self.current.get(&id)
    }

    pub fn get_mut(&mut self, id: u64) -> Option<&mut TrackedJob> {
        self.is_touched = true;
        self.current.get_mut(&id)
    }

    /// Of all that a worker may report.
    pub fn ids(&self) -> impl Iterator<Item = u64> {
        self.current.keys().chain(self.ending.keys()).copied()
    }

    pub fn len(&self) -> usize {
        self.current.len()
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
        self.by_computation.entry(job.computation.clone()).or_default().insert(job.id);
        let tracked = TrackedJob { job, instance, status: None, revoked: false, successor: None };
        self.by_partition.insert((tracked.first_partition(), tracked.job.id));
        self.current.insert(tracked.job.id, tracked);
        self.is_touched = true;
    }

    pub fn retire(&mut self, id: u64) {
        let Some(tracked) = self.current.remove(&id) else { return };
        if let Some(ids) = self.by_computation.get_mut(&tracked.job.computation) {
            ids.remove(&id);
        }
        self.by_partition.remove(&(tracked.first_partition(), id));
        self.ending.insert(id, tracked);
        self.is_touched = true;
    }

    pub fn retire_all(&mut self) {
        if !self.is_empty() {
            self.last = self.iter().cloned().collect();
            self.ending.append(&mut self.current);
            (self.by_computation, self.by_partition) = Default::default();
            self.is_touched = true;
        }
    }

    pub fn revoke(&mut self, is_gone: impl Fn(&TrackedJob) -> bool) {
        for tracked in self.current.values_mut().filter(|it| !it.revoked && is_gone(it)) {
            (tracked.revoked, self.is_touched) = (true, true);
        }
        self.forget(is_gone);
    }

    /// Forgets the retired jobs that the worker no longer runs, and says if that was the last.
    pub fn forget_ended(&mut self, request: &HeartbeatRequest) -> bool {
        if self.have_ended() {
            return false;
        }
        let reported = request.jobs.iter().map(|status| &status.id).chain(&request.omitted_jobs);
        let reported: BTreeSet<_> = reported.collect();
        self.forget(|tracked| tracked.is_on(request) && !reported.contains(&tracked.job.id));
        self.have_ended()
    }

    /// Of the retired jobs.
    pub fn forget(&mut self, is_gone: impl Fn(&TrackedJob) -> bool) {
        for (_, gone) in self.ending.extract_if(.., |_, tracked| is_gone(tracked)) {
            self.ended = sum(self.ended, gone.counts());
            self.totals.forget(gone.job.id);
        }
    }

    pub fn tell(&mut self, computation: &str, order: impl Fn(&mut Job)) {
        for id in self.by_computation.get(computation).into_iter().flatten() {
            self.current.entry(*id).and_modify(|tracked| order(&mut tracked.job));
        }
        self.is_touched = true;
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

    /// Takes one of the request's statuses, and returns its job, if that is one of these.
    pub fn observe(&mut self, request: &HeartbeatRequest, status: &JobStatus) -> Option<&Job> {
        let tracked = self.current.get_mut(&status.id).or(self.ending.get_mut(&status.id));
        let tracked = tracked.filter(|tracked| tracked.is_on(request))?;
        let latest = self.last_error.as_ref().map(|error| error.time);
        if let Some(error) = status.last_error.as_ref().filter(|e| Some(e.time) > latest) {
            let reason = attributed(&tracked.job.computation, &error.reason);
            self.last_error = Some(LastError { reason, ..error.clone() });
        }
        self.totals.observe(status);
        let was_completed = tracked.is_completed();
        tracked.status = Some(status.clone());
        self.is_touched |= tracked.is_completed() != was_completed
            || tracked.needs_person()
            || tracked.has_quit()
            || status.discovery.is_some();
        Some(&tracked.job)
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
