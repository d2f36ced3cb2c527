//! One pipeline's life.
//!
//! ```text
//! unknown ─ working ─┬─ completed            every source ended, every job completed
//!                    ├─ draining ─ stopped   asked to stop, or to restart with a new Spec
//!                    └─ pausing ─ paused     asked to pause, or a job needs a person
//! ```
//!
//! The state follows from the stored record, so a new leader finds it as it was. Every change is
//! staged, written, and only then acted on.
//!
//! A pause for a fault is a drain too, so that everything before a bad record is written. But it
//! may be given up, since a paused job takes nothing more from those upstream of it.

mod after;
mod cut;
mod placement;
mod rescale;
mod steady;
mod step;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use tailrace_model::plan::Plan;
use tailrace_proto::{
    HeartbeatRequest, Job, JobState, JobStatus, PipelineLayout, PipelineRecord, PipelineState,
};
use tailrace_store::PartitionId;

pub use self::cut::{Cut, Purpose};
use self::rescale::Rescaling;
use crate::computation_controller::{ComputationController, Group};
use crate::jobs::Jobs;
use crate::lease_manager::Grant;
use crate::notices::Notice;
use crate::standbys::Standbys;
use crate::{Error, record};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reason {
    pub code: String,
    pub message: String,
}

impl Reason {
    pub fn new(code: &str, message: impl Into<String>) -> Self {
        Self { code: code.to_owned(), message: message.into() }
    }
}

pub fn attributed(computation: &str, message: &str) -> String {
    format!("{computation}: {message}")
}

/// A write to the store.
#[derive(Debug, Clone, PartialEq)]
pub enum Write {
    Record(PipelineRecord),
    Grant(Grant),
    RemovePartitions(Vec<PartitionId>),
    /// Of the record, and of all this incarnation's partitions.
    RemovePipeline(u64),
}

/// Its part in a pair of a live version and a shadow.
#[derive(Debug, Clone, Copy, Default)]
pub struct Pairing {
    pub shadowed: bool,
    /// The shadow has yet to copy its logs.
    pub pinned: bool,
    /// A promotion may be in the store, or may yet land there, so it must not go on as it was.
    pub frozen: bool,
}

#[derive(Debug)]
pub struct Pipeline {
    pub name: String,
    /// Never ahead of the store.
    pub record: PipelineRecord,
    /// Of `record`'s document.
    pub plan: Arc<Plan>,
    /// One for each of the record's partition maps, in the same order.
    pub computations: Vec<ComputationController>,
    pub jobs: Jobs,
    pub standbys: Standbys,
    /// The balancer is moving a copy of these, and sees to their standbys meanwhile.
    pub moving: BTreeSet<Group>,
    pub pairing: Pairing,
    /// It is a shadow only because the other version's record says so.
    pub is_newly_demoted: bool,
    pub cut: Option<Cut>,
    /// The last cut was given up: when the next may begin, and why.
    pub abandoned: Option<(Instant, String)>,
    rescaling: Rescaling,
    /// Why nothing can be written for it. It holds until a user's next command.
    pub failure: Option<Reason>,
    /// Its time in the trash is over.
    pub expired: bool,
    /// While it is being imported: the partitions whose leases are to be raised.
    pub owed_leases: Vec<u64>,
    /// Its part of the layout may differ from the one that was last published.
    pub is_unlisted: bool,
    steady_until: Option<Instant>,
    /// Written until that succeeds, since an attempt that failed may have landed.
    staged: Option<PipelineRecord>,
    /// The sources whose concurrency has changed since their jobs were made.
    regroup: BTreeSet<String>,
    /// The cluster's `max_source_concurrency`, or 0 until it has first run.
    cap: usize,
    /// It is halting, and its partitions have been fenced.
    fenced: bool,
    last_progress: Option<(u64, Instant)>,
    retry_at: Option<Instant>,
}

impl Pipeline {
    /// `record` must be durable.
    pub fn stored(name: &str, record: PipelineRecord) -> Result<Self, Error> {
        let plan = record::plan(name, &record.document)?;
        Ok(Self {
            name: name.to_owned(),
            record,
            computations: ComputationController::of(&plan),
            plan: Arc::new(plan),
            jobs: Jobs::default(),
            standbys: Standbys::default(),
            moving: BTreeSet::new(),
            pairing: Pairing::default(),
            is_newly_demoted: false,
            cut: None,
            abandoned: None,
            rescaling: Rescaling::default(),
            failure: None,
            expired: false,
            owed_leases: Vec::new(),
            is_unlisted: true,
            steady_until: None,
            staged: None,
            regroup: BTreeSet::new(),
            cap: 0,
            fenced: false,
            last_progress: None,
            retry_at: None,
        })
    }

    /// Takes over jobs of an earlier leader, whose leases are still the store's. Each comes with
    /// its worker's instance.
    pub fn adopt<'a>(&mut self, jobs: impl Iterator<Item = (&'a Job, u64)>) {
        let maps = self.record.partition_maps.iter();
        let ids: BTreeMap<&String, BTreeSet<u64>> = maps
            .map(|map| (&map.computation, map.partitions.iter().map(|p| p.id).collect()))
            .collect();
        for (job, instance) in jobs.filter(|_| !record::is_at_rest(&self.record)) {
            let own = ids.get(&job.computation);
            if own.is_some_and(|own| job.leases.iter().all(|it| own.contains(&it.partition))) {
                self.jobs.totals.inherit(job.id);
                self.jobs.add(Job { yields: false, ..job.clone() }, instance);
            }
        }
    }

    pub fn is_shadow(&self) -> bool {
        self.record.shadow_of != 0
    }

    pub fn is_importing(&self) -> bool {
        self.latest().importing != 0
    }

    /// The record that it will have once its writes are done.
    pub fn latest(&self) -> &PipelineRecord {
        self.staged.as_ref().unwrap_or(&self.record)
    }

    pub fn stage(&mut self, record: PipelineRecord) {
        (self.staged, self.failure) = (Some(record), None);
        self.wake();
    }

    pub fn is_stored(&self) -> bool {
        self.staged.is_none() && self.owed_leases.is_empty()
    }

    pub fn state(&self) -> PipelineState {
        match record::state(&self.record) {
            state if self.failure.is_some() && !state.has_ended() => PipelineState::Paused,
            PipelineState::Working if self.jobs.is_empty() => PipelineState::Unknown,
            state => state,
        }
    }

    /// After an error that trying again cannot cure.
    pub fn fail(&mut self, reason: Reason) {
        self.failure = Some(reason);
        self.end_jobs();
    }

    fn end_jobs(&mut self) {
        self.jobs.retire_all();
        (self.standbys, self.cut) = (Standbys::default(), None);
    }

    /// A promotion of the version `live` has made this one its shadow. The store says so already.
    pub fn demote(&mut self, live: u64, counterparts: BTreeMap<String, String>) {
        let mut record = self.latest().clone();
        (record.shadow_of, record.stop) = (live, false);
        record.counterparts = counterparts.into_iter().collect();
        (self.record.shadow_of, self.cut, self.staged) = (live, None, Some(record));
        (self.is_newly_demoted, self.failure) = (true, None);
    }

    /// Takes one of the request's statuses. Returns its job's warnings and outage, after the
    /// pipeline's name if `is_named`.
    pub fn observe(
        &mut self,
        request: &HeartbeatRequest,
        status: &JobStatus,
        is_named: bool,
    ) -> Vec<Notice> {
        self.standbys.observe(request, status);
        let is_shadow = self.is_shadow();
        let job = self.jobs.observe(request, status);
        let Some(job) = job.filter(|_| !record::is_at_rest(&self.record)) else {
            return Vec::new();
        };
        let text = |message: &String| {
            let message = attributed(&job.computation, message);
            match (is_named, is_shadow) {
                (false, _) => message,
                (true, true) => format!("{}'s shadow: {message}", self.name),
                (true, false) => format!("{}: {message}", self.name),
            }
        };
        let is_out = status.state() == JobState::Paused && !status.needs_person;
        let outage = is_out.then(|| Notice::Outage(text(&status.reason)));
        status.warnings.iter().map(text).map(Notice::Warning).chain(outage).collect()
    }

    /// `generations` is the store's answer to a grant.
    pub fn written(&mut self, write: Write, generations: Vec<tailrace_store::Lease>) {
        self.wake();
        match write {
            Write::Record(record) => self.recorded(record),
            Write::Grant(_) if self.record.importing != 0 => self.owed_leases.clear(),
            Write::Grant(grant) => {
                self.fenced = grant.is_empty();
                if self.fenced {
                    self.end_jobs();
                }
                self.regroup.retain(|name| grant.placements.iter().all(|p| p.computation != *name));
                grant.replaces.iter().for_each(|&id| self.jobs.retire(id));
                for (job, instance) in grant.into_jobs(generations) {
                    self.standbys.remove(job.continues);
                    self.jobs.add(job, instance);
                }
            }
            Write::RemovePartitions(removed) => {
                let removed: BTreeSet<u64> = removed.iter().map(|id| id.partition).collect();
                let mut record = self.latest().clone();
                record.retired.retain(|id| !removed.contains(id));
                self.jobs.history.retain(|id, _| !removed.contains(id));
                self.staged = Some(record);
            }
            Write::RemovePipeline(_) => {}
        }
    }

    fn recorded(&mut self, record: PipelineRecord) {
        self.staged.take_if(|staged| *staged == record);
        self.is_newly_demoted = false;
        let before = std::mem::replace(&mut self.record, record);
        if record::is_at_rest(&self.record) {
            self.end_jobs();
            self.fenced = false;
        } else if before.pause.is_some() && self.record.pause.is_none() {
            self.jobs.revoke(|_| true);
        }
        if (before.routing, before.shadow_of) != (self.record.routing, self.record.shadow_of) {
            self.cut = None;
            self.standbys.match_children(&self.record);
        }
        if before.pause != self.record.pause {
            self.last_progress = None;
        }
        if before.document != self.record.document {
            self.replan();
        }
    }

    fn replan(&mut self) {
        let plan = match record::plan(&self.name, &self.record.document) {
            Ok(plan) => plan,
            Err(error) => return self.fail(Reason::new("store_damaged", error.to_string())),
        };
        let before = std::mem::replace(&mut self.computations, ComputationController::of(&plan));
        let changed = (before.iter().zip(&self.computations))
            .filter(|(old, new)| old.desired_concurrency() != new.desired_concurrency());
        self.regroup.extend(changed.map(|(_, new)| new.name.clone()));
        self.plan = Arc::new(plan);
        self.abandoned = None;
        self.forget_load();
    }

    /// Without its jobs.
    pub fn description(&self) -> PipelineLayout {
        PipelineLayout {
            name: self.name.clone(),
            incarnation: self.record.incarnation,
            document: self.record.document.clone(),
            partition_maps: self.record.partition_maps.clone(),
            shadowed: self.pairing.shadowed,
            pinned: self.pairing.pinned,
            known_as: self.record.known_as,
            ..PipelineLayout::default()
        }
    }

    /// Absent while it has no job to run.
    pub fn layout(&self) -> Option<PipelineLayout> {
        let jobs = self.jobs.iter().filter(|tracked| !tracked.revoked);
        let order =
            |job: &Job| Job { held: self.awaited_by(&job.computation).is_some(), ..job.clone() };
        let jobs: Vec<_> = jobs.map(|tracked| order(&tracked.job)).collect();
        let standbys: Vec<_> = self.standbys.iter().map(|s| s.standby.clone()).collect();
        let is_empty = jobs.is_empty() && standbys.is_empty();
        (!is_empty).then(|| PipelineLayout { jobs, standbys, ..self.description() })
    }
}
