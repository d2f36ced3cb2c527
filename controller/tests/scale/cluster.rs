//! The real `Leader`, driven as a session drives it, with maps for the store and etcd.
//!
//! The controller is charged for all that it does between a socket and those: decoding heartbeats,
//! deciding, keeping its history, and encoding records, etcd's values and responses.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use cpu_time::ThreadTime;
use prost::Message;
use prost::bytes::Bytes;
use tailrace_controller::entries::{self, Entries};
use tailrace_controller::{Effect, History, Layouts, Leader, Write};
use tailrace_model::spec::Submission;
use tailrace_proto::{
    ApplyRequest, HeartbeatRequest, HeartbeatResponse, JobState, Layout, Protocol, Update,
};
use tailrace_store::PartitionId;

use crate::worker::{Duties, Worker};

/// In which every worker sends one heartbeat.
pub const ROUND: Duration = Duration::from_millis(250);
/// The longest between two steps.
const LOOK: Duration = Duration::from_millis(100);

#[derive(Debug, Clone, Copy)]
pub struct Shape {
    pub workers: u64,
    pub pipelines: u64,
    /// In each pipeline, after its source.
    pub transforms: usize,
    /// Of each transform.
    pub partitions: usize,
    pub standbys: usize,
}

#[derive(Debug, Default)]
pub struct Cost {
    pub cpu: Duration,
    pub rounds: u32,
    pub statuses: usize,
    pub request_bytes: usize,
    pub largest_response: usize,
    pub leases: usize,
    pub layouts: usize,
    pub etcd_values: usize,
    pub etcd_bytes: usize,
    pub reconsidered: u64,
}

pub struct Cluster {
    pub leader: Leader,
    pub layouts: Option<Layouts>,
    pub workers: Vec<Worker>,
    pub now: Instant,
    began: Instant,
    stepped_at: Instant,
    history: History,
    term: u64,
    records: BTreeMap<String, Bytes>,
    leases: BTreeMap<PartitionId, u64>,
    etcd: Entries,
    /// As a worker builds it from its responses. All share one, to save memory.
    pub layout: Layout,
    duties: BTreeMap<String, Duties>,
    cost: Cost,
}

impl Cluster {
    /// With every job running.
    pub fn start(shape: Shape) -> Self {
        let now = Instant::now();
        let mut cluster = Self {
            leader: Leader::new(1, Vec::new(), Layout::default(), &BTreeMap::new()),
            layouts: None,
            workers: (1..=shape.workers).map(Worker::new).collect(),
            now,
            began: now,
            stepped_at: now,
            history: History::default(),
            term: 1,
            records: BTreeMap::new(),
            leases: BTreeMap::new(),
            etcd: Entries::new(),
            layout: Layout::default(),
            duties: BTreeMap::new(),
            cost: Cost::default(),
        };
        cluster.wait(Duration::from_secs(2));
        for incarnation in 1..=shape.pipelines {
            let submission = Submission::parse(&spec(incarnation, shape)).unwrap();
            let request = ApplyRequest::default();
            let (record, _) =
                tailrace_controller::apply(None, &submission, &request, incarnation).unwrap();
            cluster.leader.put(&submission.name, record).unwrap();
        }
        cluster.until(Self::is_whole);
        cluster.wait(4 * ROUND);
        cluster
    }

    /// Whether every worker has the layout, and every job and standby has been heard to run.
    pub fn is_whole(&self) -> bool {
        let is_whole = |listed: &tailrace_proto::PipelineStatus| {
            let status = self.leader.status(&listed.name).unwrap();
            let mut jobs = status.jobs.iter().filter_map(|job| job.status.as_ref());
            status.healthy
                && !status.discovering
                && status.warnings.is_empty()
                && jobs.all(|job| job.state() == JobState::Running)
                && status.standbys.iter().all(|standby| standby.warm)
        };
        let version = self.layouts.as_ref().map(|layouts| layouts.latest().version);
        self.layout.workers.len() == self.workers.len()
            && self.workers.iter().all(|worker| Some(worker.layout_version) == version)
            && self.leader.samples().iter().all(is_whole)
    }

    /// As `kill -9` does it.
    pub fn kill(&mut self, worker: usize) -> Worker {
        let worker = self.workers.remove(worker);
        self.leader.disconnect(&worker.id, worker.instance, self.now);
        worker
    }

    /// Returns the CPU time that the new leader took to load.
    pub fn change_leader(&mut self) -> Duration {
        self.term += 1;
        let (records, began) = (self.records.clone().into_iter().collect(), ThreadTime::now());
        let leader = Leader::new(self.term, records, entries::join(&self.etcd), &self.leases);
        let loading = began.elapsed();
        (self.leader, self.layouts) = (leader, None);
        loading
    }

    pub fn wait(&mut self, duration: Duration) -> Cost {
        let end = self.now + duration;
        self.until(|cluster| cluster.now >= end)
    }

    pub fn until(&mut self, is_done: impl Fn(&Self) -> bool) -> Cost {
        let reconsidered = self.leader.reconsidered();
        while self.cost.rounds == 0 || !is_done(self) {
            assert!(self.cost.rounds < 400, "the cluster is stuck");
            self.cost.rounds += 1;
            let (began, count) = (self.now, self.workers.len() as u32);
            for worker in 0..count {
                self.now = began + ROUND * (worker + 1) / count;
                self.heartbeat(worker as usize);
            }
        }
        let reconsidered = self.leader.reconsidered() - reconsidered;
        Cost { reconsidered, ..std::mem::take(&mut self.cost) }
    }

    fn heartbeat(&mut self, worker: usize) {
        let sent = self.workers[worker].request(self.now).encode_to_vec();
        let began = ThreadTime::now();
        let answer = self.serve(&sent);
        self.cost.cpu += began.elapsed();
        self.cost.request_bytes += sent.len();
        self.cost.largest_response = self.cost.largest_response.max(answer.len());

        let mut response = HeartbeatResponse::decode(answer).unwrap();
        let update = self.update(self.workers[worker].layout_version, &mut response);
        let worker = &mut self.workers[worker];
        worker.reporter.on_response(&response, update);
        if update != Update::Same {
            worker.layout_version = self.layout.version;
            worker.duties = self.duties.get(&worker.id).cloned().unwrap_or_default();
        }
    }

    fn serve(&mut self, request: &[u8]) -> Bytes {
        let request = HeartbeatRequest::decode(request).unwrap();
        self.cost.statuses += request.jobs.len();
        assert!(self.leader.heartbeat(&request, self.now));
        self.leader.observe_flow(&request, self.now);
        let has_rested = self.now >= self.stepped_at + self.leader.rest();
        if has_rested && (self.leader.take_news() || self.now >= self.stepped_at + LOOK) {
            self.stepped_at = self.now;
            let clock = (self.now - self.began).as_micros() as i64;
            self.leader.expire_trash(clock);
            self.history.record(clock, || self.leader.samples());
            while let Some(effect) = self.leader.step(self.now) {
                let generations = self.carry_out(&effect);
                self.leader.done(effect, generations);
            }
        }
        let mut response =
            HeartbeatResponse { protocol: Some(Protocol::OWN), ..Default::default() };
        self.layouts.iter().for_each(|layouts| layouts.answer(&request, &mut response));
        self.leader.answer(&request, &mut response, self.now);
        response.encode_to_vec().into()
    }

    fn carry_out(&mut self, effect: &Effect) -> Vec<u64> {
        match effect {
            Effect::Write { write: Write::Grant(grant), .. } => {
                self.cost.leases += grant.partitions().len();
                let next = |id| *self.leases.entry(id).and_modify(|n| *n += 1).or_insert(1);
                return grant.partitions().into_iter().map(next).collect();
            }
            Effect::Write { key, write: Write::Record(record) } => {
                self.records.insert(key.clone(), record.encode_to_vec().into());
            }
            Effect::Publish(layout) => {
                let new = entries::split(layout);
                for (_, value) in entries::transactions(&self.etcd, &new).iter().flatten() {
                    self.cost.etcd_values += 1;
                    self.cost.etcd_bytes += value.as_ref().map_or(0, Vec::len);
                }
                self.etcd = new;
                self.layouts = Some(Layouts::after(self.layouts.as_ref(), layout.clone()));
                self.cost.layouts += 1;
            }
            Effect::Configure(_) => {}
            other => panic!("nothing calls for {other:?}"),
        }
        Vec::new()
    }

    /// What `response` does to a worker at `version`. The first to get each layout checks it.
    fn update(&mut self, version: u64, response: &mut HeartbeatResponse) -> Update {
        let Some(layouts) = &self.layouts else { return Update::Same };
        assert_eq!(response.differences.is_empty(), version == layouts.latest().version);
        if self.layout.version != layouts.latest().version {
            let layout_version = self.layout.version;
            let request =
                HeartbeatRequest { layout_version, takes_differences: true, ..Default::default() };
            let mut own = HeartbeatResponse::default();
            layouts.answer(&request, &mut own);
            self.layout.update(&mut own);
            assert!(self.layout == *layouts.latest(), "the differences are wrong");
            self.duties.clear();
            for pipeline in &self.layout.pipelines {
                for job in &pipeline.jobs {
                    self.duties.entry(job.worker.clone()).or_default().jobs.push(job.clone());
                }
                for standby in &pipeline.standbys {
                    self.duties
                        .entry(standby.worker.clone())
                        .or_default()
                        .standbys
                        .push(standby.id);
                }
            }
        }
        match response.differences.is_empty() {
            true => Update::Same,
            false if version >> 32 == self.term => Update::Changed,
            false => Update::Replaced,
        }
    }

    /// Checks that each partition has exactly one job, on a live worker and under the store's
    /// lease. Returns each one's worker and lease.
    pub fn holders(&self) -> BTreeMap<PartitionId, (String, u64)> {
        let mut holders = BTreeMap::new();
        for pipeline in &self.layout.pipelines {
            for job in &pipeline.jobs {
                assert!(self.workers.binary_search_by(|worker| worker.id.cmp(&job.worker)).is_ok());
                for lease in &job.leases {
                    let id =
                        PartitionId { pipeline: pipeline.incarnation, partition: lease.partition };
                    assert_eq!(self.leases[&id], lease.generation);
                    assert!(holders.insert(id, (job.worker.clone(), lease.generation)).is_none());
                }
            }
        }
        assert_eq!(holders.len(), self.leases.len());
        holders
    }
}

/// A source, and a chain of aggregates.
fn spec(incarnation: u64, Shape { transforms, partitions, standbys, .. }: Shape) -> String {
    let (mut computations, mut tuning) = (String::new(), String::new());
    for at in 1..=transforms {
        let flow = format!("input: s{}, output: s{at}, group_by: [auction]", at - 1);
        let logic = "window: {size: 1s}, aggregate: {n: count(*)}";
        computations += &format!("    t{at}: {{{flow}, {logic}}}\n");
        tuning += &format!("    t{at}: {{partitions: {partitions}, standbys: {standbys}}}\n");
    }
    format!(
        "version: 1
name: p{incarnation:04}
spec:
  computations:
    read: {{source: {{type: generator}}, output: s0}}
{computations}  sinks:
    out: {{type: stdout, input: s{transforms}, format: json}}
dynamic_spec:
  computations:
{tuning}"
    )
}
