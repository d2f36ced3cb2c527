//! A leader with scripted workers, store and clock. Every layout is checked against the store.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use prost::Message;
use tailrace_model::key;
use tailrace_model::spec::Submission;
use tailrace_proto::{
    ApplyRequest, ApplyResponse, Following, HeartbeatRequest, HeartbeatResponse, Layout, Load,
    LogPlace, PipelineRecord, PipelineState, PipelineStatus, Settled, Standby,
};
use tailrace_store::PartitionId;

use super::*;
use crate::{Effect, Error, Leader, TargetState, Write, config, record};

#[derive(Default)]
pub struct Worker {
    pub id: String,
    pub instance: u64,
    pub zone: String,
    pub silent: bool,
    pub leaving: bool,
    pub admitted: bool,
    pub layout_version: u64,
    was_listed: bool,
    pub statuses: BTreeMap<u64, JobStatus>,
}

pub struct Scene {
    pub leader: Leader,
    pub now: Instant,
    term: u64,
    pub records: BTreeMap<String, Vec<u8>>,
    pub leases: BTreeMap<PartitionId, u64>,
    pub layout: Layout,
    last_version: u64,
    pub workers: Vec<Worker>,
    pub notices: Vec<String>,
    /// Writes land, but their answers are lost.
    pub store_is_down: bool,
    /// Standbys get warm, and jobs do at once whatever they are told.
    pub is_obliging: bool,
    /// The cores that each partition's job uses, give or take a tenth.
    pub cores: BTreeMap<u64, f64>,
    beats: u64,
}

impl Scene {
    pub fn empty() -> Self {
        Self {
            leader: Leader::new(1, Vec::new(), Layout::default(), &BTreeMap::new()),
            now: Instant::now(),
            term: 1,
            records: BTreeMap::new(),
            leases: BTreeMap::new(),
            layout: Layout::default(),
            last_version: 0,
            workers: Vec::new(),
            notices: Vec::new(),
            store_is_down: false,
            is_obliging: false,
            cores: BTreeMap::new(),
            beats: 0,
        }
    }

    /// With two cores a worker, and the pipeline `p`.
    pub fn on(workers: &[&str], overlays: &[&str]) -> Self {
        let mut scene = Self::empty();
        workers.iter().for_each(|id| scene.join(id));
        scene.wait(2);
        scene.apply(overlays, ApplyRequest::default()).unwrap();
        scene
    }

    pub fn new(overlays: &[&str]) -> Self {
        Self::on(&["w"], overlays)
    }

    /// With the source partitions 4, 5 and 6.
    pub fn discovered(overlays: &[&str]) -> Self {
        Self::new(overlays).discover()
    }

    pub fn discover(mut self) -> Self {
        self.report("read", |status| status.discovery = discovery(&["a", "b", "c"]));
        self
    }

    /// An id with a dot starts with the zone.
    pub fn join(&mut self, id: &str) {
        let instance = self.workers.len() as u64 + 1;
        let zone = id.split_once('.').map_or("", |(zone, _)| zone).to_owned();
        self.workers.push(Worker { id: id.to_owned(), zone, instance, ..Worker::default() });
        self.beat();
    }

    pub fn new_leader(&mut self) {
        self.term += 1;
        let records = self.records.iter().map(|(k, v)| (k.clone(), v.clone().into())).collect();
        self.leader = Leader::new(self.term, records, self.layout.clone(), &self.leases);
        self.beat();
    }

    pub fn apply(
        &mut self,
        overlays: &[&str],
        request: ApplyRequest,
    ) -> Result<ApplyResponse, Error> {
        let submission = Submission::parse(&document(overlays).to_yaml())?;
        let current = self.leader.record(&submission.name)?;
        let (record, response) = crate::apply(current, &submission, &request, rand::random())?;
        self.leader.put(&submission.name, record)?;
        self.beat();
        Ok(response)
    }

    /// Two rounds of heartbeats, so that the leader hears what the workers made of its layout.
    pub fn beat(&mut self) {
        for _ in 0..2 {
            for worker in self.workers.iter_mut().filter(|worker| !worker.silent) {
                let request = HeartbeatRequest {
                    worker: worker.id.clone(),
                    instance: worker.instance,
                    cores: 2,
                    zone: worker.zone.clone(),
                    leaving: worker.leaving,
                    layout_version: worker.layout_version,
                    unlisted: !worker.was_listed,
                    jobs: worker.statuses.values().cloned().collect(),
                    ..HeartbeatRequest::default()
                };
                worker.admitted = self.leader.heartbeat(&request, self.now);
            }
            while let Some(effect) = self.leader.step(self.now) {
                let generations = self.carry_out(&effect);
                if self.store_is_down && !matches!(effect, Effect::Publish(_)) {
                    self.leader.unavailable(&effect, "down".to_owned());
                    break;
                }
                self.leader.done(effect, generations);
            }
            self.follow();
        }
        if !self.store_is_down {
            self.leader.wake_all();
            assert_eq!(self.leader.step(self.now), None, "a steady pipeline had something to do");
        }
        self.notices.extend(self.leader.take_notices());
    }

    fn carry_out(&mut self, effect: &Effect) -> Vec<u64> {
        match effect {
            Effect::Write { write: Write::Grant(grant), .. } => {
                let next = |id| *self.leases.entry(id).and_modify(|n| *n += 1).or_insert(1);
                return grant.partitions().into_iter().map(next).collect();
            }
            Effect::Write { key, write: Write::Record(record) } => {
                self.records.insert(key.clone(), record.encode_to_vec());
            }
            Effect::Write { write: Write::RemovePartitions(ids), .. } => {
                self.leases.retain(|id, _| !ids.contains(id));
            }
            Effect::Write { key, write: Write::RemovePipeline(incarnation) } => {
                self.records.remove(key);
                self.leases.retain(|id, _| id.pipeline != *incarnation);
            }
            Effect::Configure(record) => {
                self.records.insert(config::KEY.to_owned(), record.encode_to_vec());
            }
            Effect::Publish(layout) => self.publish(layout),
        }
        Vec::new()
    }

    fn publish(&mut self, layout: &Layout) {
        assert!(layout.version > self.last_version);
        let mut held = BTreeSet::new();
        for pipeline in &layout.pipelines {
            let record = self.stored().find(|r| r.incarnation == pipeline.incarnation).unwrap();
            assert!(!record::is_at_rest(&record), "jobs run while the store says that none does");
            assert_eq!(pipeline.partition_maps, record.partition_maps);
            for lease in pipeline.jobs.iter().flat_map(|job| &job.leases) {
                let id = PartitionId { pipeline: pipeline.incarnation, partition: lease.partition };
                assert_eq!(self.leases[&id], lease.generation);
                assert!(held.insert(id), "two jobs hold {id:?}");
            }
        }
        let differences = vec![layout.difference_from(&self.layout).encode_to_vec().into()];
        self.layout.update(&mut HeartbeatResponse { differences, ..Default::default() });
        let mut expected = layout.clone();
        expected.pipelines.sort_by_key(|pipeline| pipeline.incarnation);
        assert_eq!(self.layout, expected, "the difference is wrong");
        (self.last_version, self.layout) = (layout.version, layout.clone());
    }

    fn follow(&mut self) {
        for worker in self.workers.iter_mut().filter(|worker| !worker.silent) {
            let is_listed = self.layout.workers.iter().any(|w| w.instance == worker.instance);
            let jobs = self.layout.pipelines.iter().flat_map(|pipeline| &pipeline.jobs);
            let mut before = std::mem::take(&mut worker.statuses);
            let beat = self.leader.beat();
            for job in jobs.filter(|job| is_listed && job.worker == worker.id) {
                let mut status = before.remove(&job.id).unwrap_or(running(job));
                if self.is_obliging {
                    self.beats += 1;
                    let noise = 0.9 + (key::hash(&self.beats.to_le_bytes()) % 200) as f64 / 1000.0;
                    let cores =
                        job.leases.iter().filter_map(|lease| self.cores.get(&lease.partition));
                    status = obliging(job, beat, cores.sum::<f64>() * noise, status);
                }
                worker.statuses.insert(job.id, status);
            }
            let standbys = self.layout.pipelines.iter().flat_map(|pipeline| &pipeline.standbys);
            for &Standby { id, .. } in standbys.filter(|it| is_listed && it.worker == worker.id) {
                let warm = self.is_obliging.then_some(Following { warm: true, records: 1 });
                let status = before.remove(&id).unwrap_or_default();
                let (following, load) = (status.following.or(warm), Some(Load::default()));
                worker.statuses.insert(id, JobStatus { id, following, load, ..status });
            }
            worker.layout_version = self.layout.version;
            worker.was_listed |= is_listed;
        }
    }

    pub fn obliging(workers: &[&str], overlays: &[&str]) -> Self {
        let mut scene = Self::on(workers, overlays).discover();
        scene.is_obliging = true;
        scene.wait(1);
        scene
    }

    pub fn standbys(&self) -> Vec<Standby> {
        self.layout.pipelines.iter().flat_map(|pipeline| pipeline.standbys.clone()).collect()
    }

    /// The workers of the job that holds `partition`, and of its standbys.
    pub fn holders(&self, partition: u64) -> Vec<String> {
        let jobs = self.all_jobs().into_iter().filter(|job| job.leases[0].partition == partition);
        let standbys = self.standbys().into_iter().filter(|it| it.partitions[0].id == partition);
        jobs.map(|job| job.worker).chain(standbys.map(|standby| standby.worker)).collect()
    }

    /// The status of a job or a standby, as its worker will report it.
    pub fn reported(&mut self, id: u64) -> &mut JobStatus {
        self.workers.iter_mut().find_map(|worker| worker.statuses.get_mut(&id)).unwrap()
    }

    pub fn configure(&mut self, key: &str, value: &str) {
        self.leader.configure(key, value).unwrap();
        self.beat();
    }

    fn stored(&self) -> impl Iterator<Item = PipelineRecord> {
        let records = self.records.iter().filter(|(key, _)| *key != config::KEY);
        records.filter_map(|(key, bytes)| record::decode(key, bytes).ok())
    }

    pub fn record(&self) -> PipelineRecord {
        record::decode("p", &self.records["p"]).unwrap()
    }

    pub fn lease(&self, partition: u64) -> Option<u64> {
        self.leases.get(&PartitionId { pipeline: self.record().incarnation, partition }).copied()
    }

    pub fn all_jobs(&self) -> Vec<Job> {
        self.layout.pipelines.iter().flat_map(|pipeline| pipeline.jobs.clone()).collect()
    }

    /// Of `p`.
    pub fn jobs(&self, computation: &str) -> Vec<Job> {
        let jobs = self.layout.pipelines.iter().filter(|p| p.name == "p").flat_map(|p| &p.jobs);
        jobs.filter(|job| job.computation == computation).cloned().collect()
    }

    pub fn groups(&self, computation: &str) -> Vec<Vec<u64>> {
        let group = |job: &Job| job.leases.iter().map(|lease| lease.partition).collect();
        self.jobs(computation).iter().map(group).collect()
    }

    pub fn report(&mut self, computation: &str, change: impl Fn(&mut JobStatus)) {
        for job in self.jobs(computation) {
            self.workers.iter_mut().filter_map(|w| w.statuses.get_mut(&job.id)).for_each(&change);
        }
        self.beat();
    }

    pub fn finish_drain(&mut self) {
        for computation in ["read", "first", "second"] {
            assert!(self.jobs(computation).iter().all(|job| job.drain));
            self.report(computation, |status| status.drained = true);
        }
    }

    pub fn wait(&mut self, seconds: u64) {
        for _ in 0..seconds * 2 {
            self.now += Duration::from_millis(500);
            self.beat();
        }
    }

    pub fn aim(&mut self, target: TargetState) {
        self.leader.aim("p", 0, target).unwrap();
        self.beat();
    }

    pub fn status(&self) -> PipelineStatus {
        self.leader.status("p").unwrap()
    }

    pub fn state(&self) -> PipelineState {
        self.status().state()
    }
}

fn obliging(job: &Job, beat: u64, cores: f64, status: JobStatus) -> JobStatus {
    let place = LogPlace { record: 9, position: 70 };
    let is_source = job.computation == "read";
    JobStatus {
        yielded: job.yields,
        level: (job.cut && !is_source).then_some(job.leases[0].partition as i64),
        drained: job.drain && (is_source || !job.cut || job.level.is_some()),
        places: job.leases.iter().map(|lease| (lease.partition, place)).collect(),
        settled: Some(Settled { beat, event_watermark: 0, clock: 0 }),
        independent: true,
        load: Some(Load { cores, busy: cores, state_bytes: 0 }),
        ..status
    }
}
