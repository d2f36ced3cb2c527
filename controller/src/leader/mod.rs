//! All that the leading controller knows, and what it does next.

mod commands;
mod flow;
mod heartbeats;
mod imports;
mod readiness;
mod shadows;
mod views;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Instant;

use prost::Message;
use prost::bytes::Bytes;
use tailrace_model::time::{self, Micros};
use tailrace_proto::{ConfigRecord, Job, Layout};
use tailrace_store::{Lease, PartitionId, Term};

pub use self::shadows::Draft;
use crate::balancer::Balancer;
use crate::config::Settings;
use crate::job_manager::JobManager;
use crate::lease_manager::LeaseManager;
use crate::notices::{Notice, Notices};
use crate::pipeline::{Pipeline, Reason, Write};
use crate::{Error, config, record};

/// Layout versions and job ids carry the term above this many bits. So they never go back or
/// repeat, even if etcd loses its data.
const TERM_SHIFT: u32 = 32;
/// What an import has written is removed if it has not finished this long after it began.
const LONGEST_IMPORT: Micros = 7 * 24 * 3600 * time::SECOND;

/// Carry it out, and if that succeeds tell [`Leader::done`], before asking for the next.
#[derive(Debug, Clone, PartialEq)]
pub enum Effect {
    /// `key` is that of the pipeline's record.
    Write {
        key: String,
        write: Write,
    },
    Configure(ConfigRecord),
    /// Store it in the coordinator, and then send it to the workers.
    Publish(Layout),
}

pub struct Leader {
    /// By the key of their records. Of those that are not deleted and not shadows, no two have the
    /// same name.
    pipelines: BTreeMap<String, Pipeline>,
    /// Why these records cannot be used, by key.
    unreadable: BTreeMap<String, String>,
    /// By the same keys as `pipelines`.
    flows: BTreeMap<String, flow::Flow>,
    /// By the key of the live version.
    shadowings: BTreeMap<String, shadows::Shadowing>,
    /// A logical clock, for tethers.
    beat: u64,
    balancer: Balancer,
    config: ConfigRecord,
    /// Of `config`.
    settings: Settings,
    staged_config: Option<ConfigRecord>,
    job_manager: JobManager,
    lease_manager: LeaseManager,
    /// By the id of a job or a standby: the key of its pipeline.
    homes: HashMap<u64, Arc<str>>,
    has_news: bool,
    /// The workers' revision, and whether they were settled and awaited, at the last survey.
    roster: Option<(u64, bool, bool)>,
    /// The JobManager's counts may be wrong. Placing jobs keeps them right.
    is_miscounted: bool,
    reconsidered: u64,
    layout: Layout,
    /// By incarnation: its place among the layout's pipelines.
    listed: BTreeMap<u64, usize>,
    /// The workers' revision, when they were last compared with the layout's.
    listed_workers: u64,
    last_version: u64,
    /// The coordinator holds `layout` for certain, and it is of this term.
    is_published: bool,
    /// Its one worker shares its process, so is neither waited for nor given up on.
    standalone: bool,
    outage: Option<Reason>,
    notices: Notices,
    unheard_notices: Vec<String>,
}

impl Leader {
    /// `records` are the store's, and `layout` is the last that any leader published. A job in it
    /// is adopted if `leases`, the store's, still has all of its own.
    pub fn new(
        term: Term,
        records: Vec<(String, Bytes)>,
        layout: Layout,
        leases: &BTreeMap<PartitionId, Lease>,
    ) -> Self {
        let mut leader = Self {
            pipelines: BTreeMap::new(),
            unreadable: BTreeMap::new(),
            flows: BTreeMap::new(),
            shadowings: BTreeMap::new(),
            beat: term << TERM_SHIFT,
            balancer: Balancer::default(),
            config: ConfigRecord::default(),
            settings: Settings::default(),
            staged_config: None,
            job_manager: JobManager::new(term << TERM_SHIFT),
            lease_manager: LeaseManager::new(&layout.workers),
            homes: HashMap::new(),
            has_news: false,
            roster: None,
            is_miscounted: true,
            reconsidered: 0,
            layout: Layout::default(),
            listed: BTreeMap::new(),
            listed_workers: 0,
            last_version: term << TERM_SHIFT,
            is_published: false,
            standalone: false,
            outage: None,
            notices: Notices::default(),
            unheard_notices: Vec::new(),
        };
        records.into_iter().for_each(|(key, bytes)| leader.load(key, &bytes));
        leader.settle_reigns();
        let instances: BTreeMap<_, _> =
            layout.workers.iter().map(|w| (&w.id, w.instance)).collect();
        let instance = |id: &String| instances.get(id).copied();
        for pipeline in leader.pipelines.values_mut() {
            let incarnation = pipeline.record.incarnation;
            let holds_its_leases = |job: &&Job| {
                job.leases.iter().all(|lease| {
                    let id = PartitionId { pipeline: incarnation, partition: lease.partition };
                    leases.get(&id) == Some(&lease.generation)
                })
            };
            let listed = layout.pipelines.iter().filter(|listed| listed.incarnation == incarnation);
            let jobs = listed.clone().flat_map(|listed| &listed.jobs).filter(holds_its_leases);
            pipeline.adopt(jobs.filter_map(|job| Some((job, instance(&job.worker)?))));
            let standbys = listed.flat_map(|listed| &listed.standbys);
            for standby in standbys.filter(|_| !record::is_at_rest(&pipeline.record)) {
                instance(&standby.worker)
                    .inspect(|&on| pipeline.standbys.adopt(standby.clone(), on));
            }
            pipeline.standbys.match_children(&pipeline.record);
        }
        leader.find_homes();
        leader
    }

    /// With no pipelines, for a worker in the same process.
    pub fn standalone(term: Term) -> Self {
        Self {
            standalone: true,
            ..Self::new(term, Vec::new(), Layout::default(), &BTreeMap::new())
        }
    }

    /// Takes a record that is in the store.
    pub fn load(&mut self, key: String, bytes: &[u8]) {
        if key == config::KEY {
            match ConfigRecord::decode(bytes) {
                Ok(config) => (self.settings, self.config) = (Settings::of(&config), config),
                Err(cause) => self.tell(format!("the settings are unreadable, so unset: {cause}")),
            }
            return;
        }
        let name = record::name_in(&key);
        match record::decode(name, bytes).and_then(|record| Pipeline::stored(name, record)) {
            Ok(pipeline) => drop(self.pipelines.insert(key, pipeline)),
            Err(error) => {
                self.tell(error.to_string());
                self.unreadable.insert(key, error.to_string());
            }
        }
    }

    /// Call it at least every half second. Writes come first, so a layout shows a new partition
    /// together with its job.
    pub fn step(&mut self, now: Instant) -> Option<Effect> {
        self.survey(now);
        self.step_shadows(now);
        let Self { pipelines, lease_manager, job_manager, settings, .. } = self;
        self.balancer.step(pipelines, lease_manager, job_manager, settings, now);
        self.pipelines.values_mut().for_each(|pipeline| pipeline.review(now));
        // Until it has published, a leader has nothing to answer workers with.
        if self.is_published {
            if let Some(config) = &self.staged_config {
                return Some(Effect::Configure(config.clone()));
            }
            for (key, pipeline) in self.pipelines.iter_mut().filter(|(_, it)| !it.is_steady()) {
                self.reconsidered += pipeline.jobs.len() as u64;
                let is_listed = self.listed.contains_key(&pipeline.record.incarnation);
                if let Some(write) =
                    pipeline.step(&mut self.job_manager, &self.settings, is_listed, now)
                {
                    return Some(Effect::Write { key: key.clone(), write });
                }
            }
        }
        let copy_rate = if self.standalone { 0 } else { self.settings.copy_rate };
        let is_current =
            self.is_published && copy_rate == self.layout.copy_rate && self.is_listed();
        self.listed_workers = self.lease_manager.revision;
        self.pipelines.values_mut().for_each(|pipeline| pipeline.is_unlisted = false);
        if is_current {
            self.outage = None;
            return None;
        }
        self.find_homes();
        self.last_version += 1;
        (self.is_published, self.is_miscounted) = (false, true);
        Some(Effect::Publish(Layout {
            version: self.last_version,
            pipelines: self.pipelines.values().filter_map(Pipeline::layout).collect(),
            workers: self.lease_manager.layout(),
            copy_rate,
        }))
    }

    /// Whether the layout has the workers and the pipelines as they are.
    fn is_listed(&self) -> bool {
        let is_listed = |pipeline: &Pipeline| {
            let listed = self.listed.get(&pipeline.record.incarnation);
            pipeline.layout().as_ref() == listed.map(|&at| &self.layout.pipelines[at])
        };
        (self.listed_workers == self.lease_manager.revision
            || self.lease_manager.layout() == self.layout.workers)
            && self.pipelines.values().filter(|pipeline| pipeline.is_unlisted).all(is_listed)
    }

    /// How many jobs its steps have gone through: a measure of its work that needs no clock.
    pub fn reconsidered(&self) -> u64 {
        self.reconsidered
    }

    /// Revokes the jobs of workers that are gone, and counts the rest.
    fn survey(&mut self, now: Instant) {
        if !self.standalone {
            let notices = self.lease_manager.expire(self.settings.worker_timeout, now);
            self.unheard_notices.extend(notices);
        }
        let leases = &self.lease_manager;
        let is_settled = self.standalone || leases.is_settled();
        let roster = (leases.revision, is_settled, leases.is_awaiting_workers());
        if self.roster.replace(roster) != Some(roster) {
            for pipeline in self.pipelines.values_mut() {
                pipeline.jobs.revoke(|it| !leases.is_live(&it.job.worker, it.instance));
                pipeline.standbys.retain(|it| leases.is_live(&it.standby.worker, it.instance));
                pipeline.wake();
            }
        } else if !self.is_miscounted {
            return;
        }
        self.is_miscounted = false;
        self.job_manager.survey(leases, is_settled);
        for pipeline in self.pipelines.values_mut() {
            // A lost worker's jobs are retired after it has gone.
            pipeline.jobs.forget(|it| !leases.is_live(&it.job.worker, it.instance));
            let computations: BTreeMap<_, _> =
                pipeline.computations.iter().map(|it| (&it.name, it)).collect();
            let jobs = pipeline.jobs.iter().filter(|tracked| !tracked.revoked);
            let jobs = jobs.map(|it| (&it.job.worker, &it.job.computation));
            let standbys = pipeline.standbys.iter();
            let standbys = standbys.map(|it| (&it.standby.worker, &it.standby.computation));
            for (worker, name) in jobs.chain(standbys) {
                computations.get(name).inspect(|it| self.job_manager.count(worker, it));
            }
        }
    }

    pub(crate) fn wake_all(&mut self) {
        self.pipelines.values_mut().for_each(Pipeline::wake);
    }

    /// `generations` is the store's answer to a grant, and otherwise empty.
    pub fn done(&mut self, effect: Effect, generations: Vec<Lease>) {
        match effect {
            Effect::Write { key, write: Write::RemovePipeline(_) } => {
                self.pipelines.remove(&key);
            }
            Effect::Write { key, write } => {
                if let Some(pipeline) = self.pipelines.get_mut(&key) {
                    let was_shadow = pipeline.is_shadow();
                    let places = matches!(&write, Write::Grant(grant) if !grant.is_empty());
                    self.is_miscounted |= !places && !pipeline.jobs.is_empty();
                    pipeline.written(write, generations);
                    if was_shadow && !pipeline.is_shadow() {
                        self.settle_reigns();
                    }
                }
            }
            Effect::Configure(config) => {
                self.staged_config.take_if(|staged| *staged == config);
                (self.settings, self.config) = (Settings::of(&config), config);
                self.wake_all();
            }
            Effect::Publish(layout) => {
                self.listed = layout.pipelines.iter().map(|it| it.incarnation).zip(0..).collect();
                (self.layout, self.is_published) = (layout, true);
            }
        }
    }

    /// `effect` may or may not have landed. What comes next is decided anew.
    pub fn unavailable(&mut self, effect: &Effect, cause: String) {
        self.tell_once(Notice::Outage(cause.clone()));
        self.is_miscounted = true;
        let is_etcd = matches!(effect, Effect::Publish(_));
        let code = if is_etcd { "etcd_unavailable" } else { "store_unavailable" };
        self.outage = Some(Reason::new(code, cause));
    }

    /// After an error that trying again cannot cure. With no `key`, it concerns every pipeline.
    pub fn fail(&mut self, key: Option<&str>, error: &Error) {
        let code = if matches!(error, Error::Deposed) { "fenced" } else { "store_damaged" };
        for (_, failed) in self.pipelines.iter_mut().filter(|(k, _)| key.is_none_or(|f| f == *k)) {
            failed.fail(Reason::new(code, error.to_string()));
        }
    }

    /// Lets go of the deleted pipelines whose time is over. `now` is by the wall clock.
    pub fn expire_trash(&mut self, now: Micros) {
        let retention = self.retention();
        for pipeline in self.pipelines.values_mut().filter(|pipeline| pipeline.is_stored()) {
            let retention = match pipeline {
                _ if pipeline.is_shadow() => 0,
                _ if pipeline.is_importing() => LONGEST_IMPORT,
                _ => retention,
            };
            let is_over = |deleted_at: Micros| now >= deleted_at.saturating_add(retention);
            pipeline.expired |= pipeline.record.deleted_at.is_some_and(is_over);
        }
    }

    fn retention(&self) -> Micros {
        time::micros(self.settings.trash_retention)
    }

    /// The warnings that the user has not been given yet.
    pub fn take_notices(&mut self) -> Vec<String> {
        std::mem::take(&mut self.unheard_notices)
    }

    fn tell(&mut self, notice: String) {
        self.unheard_notices.push(notice);
    }

    fn tell_once(&mut self, notice: Notice) {
        self.unheard_notices.extend(self.notices.tell(notice));
    }
}
