//! What a pipeline does next, and the write that it needs for that.

use std::time::{Duration, Instant};

use tailrace_proto::{JobState, PauseRecord, PipelineRecord, PipelineState};
use tailrace_store::PartitionId;

use super::{Pipeline, Reason, Write, attributed};
use crate::computation_controller::{ComputationController, discover};
use crate::config::Settings;
use crate::job_manager::JobManager;
use crate::jobs::TrackedJob;
use crate::lease_manager::Grant;
use crate::{apply, record};

/// How long a pausing pipeline may make no progress while a paused job could be what blocks it.
const PATIENCE_IF_BLOCKED: Duration = Duration::from_secs(5);
/// The same once the paused jobs have drained, when the rest are only slow or in an outage.
const PATIENCE: Duration = Duration::from_secs(30);
/// Between replacements of jobs that quit, in case their successors do too.
const RETRY_INTERVAL: Duration = Duration::from_millis(500);

impl Pipeline {
    /// Moves on as far as it can without the store, and returns the write that it then needs.
    /// `is_published` says that the last layout lists it.
    pub fn step(
        &mut self,
        manager: &mut JobManager,
        settings: &Settings,
        is_published: bool,
        now: Instant,
    ) -> Option<Write> {
        if self.failure.is_some() || self.pairing.frozen {
            return None;
        }
        let write = match &self.staged {
            Some(staged) => Write::Record(staged.clone()),
            // Its old jobs leave the layout first, or a new leader could adopt them into a new run.
            None if record::is_at_rest(&self.record) && is_published => return None,
            None if record::is_at_rest(&self.record) => self.step_at_rest(manager)?,
            None => self.step_running(manager, settings, now)?,
        };
        if let Write::Record(record) = &write {
            self.staged = Some(record.clone());
        }
        Some(write)
    }

    fn step_at_rest(&mut self, manager: &JobManager) -> Option<Write> {
        if self.expired {
            return Some(Write::RemovePipeline(self.record.incarnation));
        }
        if self.is_importing() {
            let (incarnation, fences) = (self.record.incarnation, self.owed_leases.clone());
            return (!fences.is_empty())
                .then(|| Write::Grant(Grant { incarnation, fences, ..Grant::default() }));
        }
        if let Some(removal) = self.removal() {
            return Some(removal);
        }
        if self.record.drained
            && let Some(change) = self.record.pending.clone()
        {
            let plan = record::plan(&self.name, &change.document);
            let plan =
                plan.map_err(|e| self.fail(Reason::new("store_damaged", e.to_string()))).ok()?;
            let mut record = self.record.clone();
            apply::make(&mut record, change, &plan);
            return Some(Write::Record(record));
        }
        // With no worker it stays drained, and so open to any change.
        (!record::state(&self.record).has_ended() && manager.can_place()).then(|| {
            Write::Record(PipelineRecord { drained: false, halted: false, ..self.record.clone() })
        })
    }

    fn removal(&self) -> Option<Write> {
        let pipeline = self.record.incarnation;
        let ids = self.record.retired.iter().map(|&partition| PartitionId { pipeline, partition });
        (!self.record.retired.is_empty()).then(|| Write::RemovePartitions(ids.collect()))
    }

    fn step_running(
        &mut self,
        manager: &mut JobManager,
        settings: &Settings,
        now: Instant,
    ) -> Option<Write> {
        self.follow_cap(settings.max_source_concurrency, manager.cores());
        self.check_cut(settings, now);
        if self.record.deleted_at.is_some() || self.has_to_halt(now) {
            return self.halt();
        }
        if let Some(pause) = self.new_pause() {
            return Some(Write::Record(PipelineRecord {
                pause: Some(pause),
                ..self.record.clone()
            }));
        }
        let is_draining = record::state(&self.record) != PipelineState::Working;
        if !is_draining
            && self.cut.is_none()
            && let Some(record) = self.with_discoveries()
        {
            return Some(Write::Record(record));
        }
        if self.jobs.iter().any(TrackedJob::has_quit) {
            if self.retry_at.is_some_and(|retry_at| now < retry_at) {
                return None;
            }
            self.retry_at = Some(now + RETRY_INTERVAL);
        }
        if self.jobs.is_empty() && !manager.can_place() {
            return None;
        }
        let grant = self.reconcile(manager, is_draining)?;
        if !grant.is_empty() {
            return Some(Write::Grant(grant));
        }
        self.regroup.clear();
        if !is_draining
            && self.cut.is_none()
            && let Some(record) = self.with_release()
        {
            return Some(Write::Record(record));
        }
        self.reconcile_standbys(manager);
        if let Some(write) = self.step_rescale(manager, settings, now).or_else(|| self.removal()) {
            return Some(write);
        }
        if is_draining || self.cut.is_some() {
            self.advance_drain();
            self.advance_cut();
        }
        // A change that was accepted is made, and may give a finished pipeline more to do.
        let is_complete = self.is_complete();
        let completed = is_complete && self.record.pending.is_none();
        let drained = is_draining && self.jobs.iter().all(TrackedJob::is_drained);
        if !is_complete {
            self.settle(now);
        }
        let pause = || self.record.pause.clone().filter(|_| !completed);
        (is_complete || drained).then(|| {
            let record = self.record.clone();
            Write::Record(PipelineRecord { completed, drained: true, pause: pause(), ..record })
        })
    }

    fn has_to_halt(&mut self, now: Instant) -> bool {
        match &self.record.pause {
            Some(pause) => !pause.drains || self.fenced || self.is_stuck(now),
            None => false,
        }
    }

    /// Fences every partition, and waits for the live workers to end their jobs.
    fn halt(&self) -> Option<Write> {
        if self.fenced {
            let halted = || Write::Record(PipelineRecord { halted: true, ..self.record.clone() });
            return self.jobs.have_ended().then(halted);
        }
        Some(Write::Grant(Grant {
            incarnation: self.record.incarnation,
            fences: record::partitions(&self.record).map(|partition| partition.id).collect(),
            ..Grant::default()
        }))
    }

    fn new_pause(&self) -> Option<PauseRecord> {
        let paused = self.jobs.iter().find(|tracked| tracked.needs_person());
        let paused = paused.filter(|_| self.record.pause.is_none())?;
        let status = paused.status.as_ref()?;
        Some(PauseRecord {
            reason: attributed(&paused.job.computation, &status.reason),
            reason_code: status.reason_code.clone(),
            drains: true,
            computation: paused.job.computation.clone(),
            cancelled: status.state() == JobState::Cancelled,
        })
    }

    /// The record with the partitions that jobs have found, if any is new.
    fn with_discoveries(&self) -> Option<PipelineRecord> {
        let mut found = (self.jobs.iter().filter(|tracked| tracked.job.discovers))
            .filter_map(|t| Some((&t.job.computation, t.status.as_ref()?.discovery.as_ref()?)))
            .peekable();
        found.peek()?;
        let (mut record, mut changed) = (self.record.clone(), false);
        for (source, discovery) in found {
            let map = record.partition_maps.iter_mut().find(|map| map.computation == *source)?;
            changed |= discover(map, &discovery.partitions, &mut record.next_partition_id);
        }
        changed.then_some(record)
    }

    fn advance_drain(&mut self) {
        let cut = self.cut.is_some();
        for computation in &self.computations {
            let mut upstream = computation.upstream().iter().flat_map(|name| self.jobs.of(name));
            if upstream.all(TrackedJob::is_drained) {
                drop(upstream);
                self.jobs.tell(&computation.name, |job| (job.drain, job.cut) = (true, cut));
            }
        }
    }

    fn is_complete(&self) -> bool {
        !self.computations.iter().any(ComputationController::is_endless)
            && self.record.partition_maps.iter().all(|map| !map.undiscovered)
            && self.jobs.iter().all(|tracked| tracked.is_completed() && !tracked.needs_person())
    }

    fn is_stuck(&mut self, now: Instant) -> bool {
        let progress = self.jobs.progress();
        self.last_progress.take_if(|(last, _)| *last != progress);
        let (_, since) = *self.last_progress.get_or_insert((progress, now));
        let blocked =
            self.jobs.iter().any(|tracked| tracked.needs_person() && !tracked.is_drained());
        now.duration_since(since) >= if blocked { PATIENCE_IF_BLOCKED } else { PATIENCE }
    }
}
