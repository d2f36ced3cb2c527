//! Which workers may hold leases, and the grants that give them.
//!
//! A [`Job`] is made only here, from the store's answer, so none is published before its leases
//! are durable and its predecessors fenced. Time-outs only decide when to move a job: safety rests
//! on the store's check of the lease.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use tailrace_proto::{HeartbeatRequest, Job, Lease, MemoryUse, WorkerLayout, WorkerReport};
use tailrace_store::PartitionId;

use crate::job_manager::Placement;

/// A longer gap between two looks at the clock means that the leader itself was not running, and
/// is not held against the workers.
const LONGEST_TICK: Duration = Duration::from_millis(500);
/// How long a new leader waits, beyond the time-out, for the workers to find it.
const GRACE: Duration = Duration::from_secs(3);
/// A worker whose connection has closed has this long to show that its process has not ended.
const RECONNECT: Duration = Duration::from_millis(400);
/// A heartbeat that comes this soon after the closing may have been sent before it.
const IN_FLIGHT: Duration = Duration::from_millis(100);
/// A pipeline starts once no worker has joined for this long, so that the first does not get all.
const SETTLE: Duration = Duration::from_secs(1);
const LONGEST_SETTLE: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub struct Worker {
    pub instance: u64,
    /// Absent until this leader has heard from it.
    pub cores: Option<u32>,
    pub zone: String,
    pub leaving: bool,
    pub memory: Option<MemoryUse>,
    address: String,
    heard_at: Duration,
    closed_at: Option<Duration>,
    predecessor: Option<u64>,
}

#[derive(Debug, Default)]
pub struct LeaseManager {
    workers: BTreeMap<String, Worker>,
    /// How long this leader has been running. The other times here are by this clock.
    awake: Duration,
    last_tick: Option<Instant>,
    /// The first and the last of the latest run of joins.
    joins: Option<(Duration, Duration)>,
    /// When a worker last joined, or began or finished leaving.
    changed_at: Duration,
    /// Counts the changes of who the workers are, and of what they say of themselves.
    pub revision: u64,
}

impl LeaseManager {
    /// With the workers that the last leader knew.
    pub fn new(workers: &[WorkerLayout]) -> Self {
        let known = |worker: &WorkerLayout| Worker {
            instance: worker.instance,
            cores: None,
            zone: String::new(),
            leaving: worker.leaving,
            address: worker.address.clone(),
            memory: None,
            heard_at: GRACE,
            closed_at: None,
            predecessor: None,
        };
        let workers = workers.iter().map(|worker| (worker.id.clone(), known(worker))).collect();
        Self { workers, ..Self::default() }
    }

    fn tick(&mut self, now: Instant) {
        let last = self.last_tick.unwrap_or(now);
        self.awake += now.saturating_duration_since(last).min(LONGEST_TICK);
        self.last_tick = Some(now.max(last));
    }

    /// False if another process has the id.
    pub fn admit(&mut self, request: &HeartbeatRequest, now: Instant) -> bool {
        self.tick(now);
        let known = self.workers.get(&request.worker);
        let predecessor = match known {
            Some(known) if known.instance == request.instance => known.predecessor,
            // A process that has been in a layout is the older of the two.
            Some(_) if request.layout_version != 0 && !request.unlisted => return false,
            Some(known) if known.predecessor == Some(request.instance) => return false,
            known => known.map(|known| known.instance),
        };
        if known.is_none_or(|known| known.cores.is_none()) {
            let first = self.joins.filter(|&(_, last)| self.awake - last < SETTLE);
            self.joins = Some((first.map_or(self.awake, |(first, _)| first), self.awake));
        }
        let same =
            known.filter(|known| known.instance == request.instance && known.cores.is_some());
        if same.is_none_or(|known| known.leaving != request.leaving) {
            self.changed_at = self.awake;
        }
        let is_as_known = same.is_some_and(|known| {
            (known.leaving, known.cores, &known.zone, &known.address)
                == (request.leaving, Some(request.cores), &request.zone, &request.address)
        });
        self.revision += u64::from(!is_as_known);
        let worker = Worker {
            instance: request.instance,
            zone: request.zone.clone(),
            leaving: request.leaving,
            closed_at: same
                .and_then(|known| known.closed_at)
                .filter(|&at| self.awake < at + IN_FLIGHT),
            cores: Some(request.cores),
            address: request.address.clone(),
            memory: request.memory,
            heard_at: self.awake,
            predecessor,
        };
        self.workers.insert(request.worker.clone(), worker);
        true
    }

    /// The worker's connection has closed.
    pub fn disconnect(&mut self, worker: &str, instance: u64, now: Instant) {
        self.tick(now);
        if let Some(worker) = self.workers.get_mut(worker).filter(|w| w.instance == instance) {
            worker.closed_at = Some(self.awake);
        }
    }

    /// Forgets the workers that have ended, or been silent for `timeout`. Returns what to say of
    /// those that had not asked to leave.
    pub fn expire(&mut self, timeout: Duration, now: Instant) -> Vec<String> {
        self.tick(now);
        let awake = self.awake;
        let has_ended =
            |worker: &Worker| worker.closed_at.is_some_and(|at| awake >= at + RECONNECT);
        let is_gone = |_: &String, worker: &mut Worker| {
            has_ended(worker) || awake.saturating_sub(worker.heard_at) >= timeout
        };
        let mut notices = Vec::new();
        for (id, worker) in self.workers.extract_if(.., is_gone) {
            (self.changed_at, self.revision) = (awake, self.revision + 1);
            notices.extend((!worker.leaving).then(|| match has_ended(&worker) {
                true => format!("worker {id} has ended; its jobs move"),
                false => format!("worker {id} has been silent for {timeout:?}; its jobs move"),
            }));
        }
        notices
    }

    /// How long the same workers have been there.
    pub fn steady_for(&self) -> Duration {
        self.awake - self.changed_at
    }

    pub fn is_empty(&self) -> bool {
        self.workers.is_empty()
    }

    pub fn is_live(&self, worker: &str, instance: u64) -> bool {
        self.workers.get(worker).is_some_and(|worker| worker.instance == instance)
    }

    /// Whether workers have stopped arriving.
    pub fn is_settled(&self) -> bool {
        self.joins.is_none_or(|(first, last)| {
            self.awake - last >= SETTLE || self.awake - first >= LONGEST_SETTLE
        })
    }

    /// Whether this leader is new, and some of the last one's workers may be about to call.
    pub fn is_awaiting_workers(&self) -> bool {
        self.awake < SETTLE && self.workers.values().any(|worker| worker.cores.is_none())
    }

    /// Those that this leader has heard from, which can be given jobs.
    pub fn heard(&self) -> impl Iterator<Item = (&String, &Worker)> {
        self.workers.iter().filter(|(_, worker)| worker.cores.is_some())
    }

    /// The one that was heard from last.
    pub fn liveliest(&self) -> Option<&String> {
        self.heard().max_by_key(|(_, worker)| worker.heard_at).map(|(id, _)| id)
    }

    pub fn layout(&self) -> Vec<WorkerLayout> {
        let listed = |(id, worker): (&String, &Worker)| WorkerLayout {
            id: id.clone(),
            instance: worker.instance,
            address: worker.address.clone(),
            leaving: worker.leaving,
        };
        self.workers.iter().map(listed).collect()
    }

    /// Without their jobs.
    pub fn reports(&self) -> impl Iterator<Item = WorkerReport> {
        self.workers.iter().map(|(id, worker)| {
            let heard_at = if worker.cores.is_some() { worker.heard_at } else { Duration::ZERO };
            WorkerReport {
                id: id.clone(),
                address: worker.address.clone(),
                cores: worker.cores.unwrap_or(0),
                jobs: 0,
                standbys: 0,
                zone: worker.zone.clone(),
                leaving: worker.leaving,
                memory: worker.memory,
                silent_millis: (self.awake - heard_at).as_millis() as u64,
            }
        })
    }
}

/// A change of one pipeline's jobs, which takes one write to the store.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Grant {
    pub incarnation: u64,
    pub routing: u64,
    pub shadow: bool,
    pub placements: Vec<Placement>,
    /// The jobs that end with it.
    pub replaces: Vec<u64>,
    /// Partitions whose next lease goes to nobody.
    pub fences: Vec<u64>,
}

impl Grant {
    pub fn is_empty(&self) -> bool {
        self.placements.is_empty() && self.replaces.is_empty()
    }

    pub fn partitions(&self) -> Vec<PartitionId> {
        let placed = self.placements.iter().flat_map(|placement| &placement.partitions);
        let id = |&partition| PartitionId { pipeline: self.incarnation, partition };
        placed.chain(&self.fences).map(id).collect()
    }

    /// Each job, with its worker's instance. `generations` has one lease for each of
    /// [`Self::partitions`].
    pub(crate) fn into_jobs(self, generations: Vec<tailrace_store::Lease>) -> Vec<(Job, u64)> {
        let mut generations = generations.into_iter();
        let Self { routing, shadow, .. } = self;
        let job = |placement: Placement| {
            let job = Job {
                id: placement.id,
                computation: placement.computation,
                worker: placement.worker,
                leases: (placement.partitions.into_iter().zip(&mut generations))
                    .map(|(partition, generation)| Lease { partition, generation })
                    .collect(),
                discovers: placement.discovers,
                continues: placement.continues,
                routing,
                shadow,
                ..Job::default()
            };
            (job, placement.instance)
        };
        self.placements.into_iter().map(job).collect()
    }
}
