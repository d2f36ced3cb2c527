//! The jobs and standbys on a worker: started, steered and ended as the layout says.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tailrace_connectors::ResourceManager;
use tailrace_model::fault::Fault;
use tailrace_model::plan::Plan;
use tailrace_model::spec::Document;
use tailrace_proto::{
    FlowOrders, FlowReport, JobStatus, Layout, MemoryUse, PartitionMap, PipelineLayout, Standby,
    Tether,
};
use tailrace_store::Store;
use tokio::sync::{Notify, watch};

use crate::buffer_state_manager::{BufferStateManager, Grant, MIN_BUFFER};
use crate::companion::Companions;
use crate::distributor::MessageDistributor;
use crate::flow::FlowControl;
use crate::job::{Assignment, Replica, Steering, with_fault};
use crate::load::{Effort, LoadMeter};
use crate::log::{CopyRate, EpochLog};
use crate::messages::internal;
use crate::query::Taps;
use crate::shell::{self, Account, Orders, Shell, Task};

const MIN_LOG: usize = 4 << 20;

/// What every job on a worker uses.
#[derive(Clone)]
pub struct Services {
    pub store: Arc<dyn Store>,
    pub distributor: MessageDistributor,
    pub resources: ResourceManager,
    pub companions: Companions,
    pub copy_rate: CopyRate,
    /// How long a trim of a log waits for the standbys.
    pub linger: Duration,
    /// Rung when there is something that the controller should hear at once.
    pub news: Arc<Notify>,
}

pub struct HostedJobs {
    services: Services,
    buffers: BufferStateManager,
    meter: LoadMeter,
    jobs: HashMap<u64, Hosted>,
    /// By pipeline incarnation: the last document, and its plan.
    plans: HashMap<u64, (String, Result<Arc<Plan>, Fault>)>,
}

/// A job or a standby. Dropping it ends it.
struct Hosted {
    pipeline: String,
    is_standby: bool,
    is_shadow: bool,
    account: watch::Receiver<Account>,
    flow: FlowControl,
    effort: Effort,
    /// Absent if it could not be started.
    orders: Option<watch::Sender<Orders>>,
    task: Task,
}

impl Hosted {
    fn order(&self, change: impl FnOnce(&mut Orders)) {
        let Some(orders) = &self.orders else { return };
        orders.send_if_modified(|orders| {
            let before = orders.clone();
            change(orders);
            *orders != before
        });
    }

    fn leave(self) -> Task {
        self.order(|orders| orders.leaves = true);
        self.task
    }
}

impl HostedJobs {
    pub fn new(services: Services, memory: u64) -> Self {
        Self {
            services,
            buffers: BufferStateManager::new(memory),
            meter: LoadMeter::default(),
            jobs: HashMap::new(),
            plans: HashMap::new(),
        }
    }

    pub fn statuses(&self) -> Vec<JobStatus> {
        let status = |(&id, job): (&u64, &Hosted)| {
            let Account { status, usage } = &*job.account.borrow();
            JobStatus { id, load: self.meter.load(id, usage.state), ..status.clone() }
        };
        self.jobs.iter().map(status).collect()
    }

    /// Absent unless a job is throttled or aligned.
    pub fn flow_report(&self, sequence: u64) -> Option<FlowReport> {
        let (mut report, now) = (FlowReport { sequence, ..FlowReport::default() }, Instant::now());
        self.jobs.iter().for_each(|(&id, job)| job.flow.report(id, &mut report, now));
        (!report.claims.is_empty() || !report.standings.is_empty()).then_some(report)
    }

    pub fn obey_flow(&self, orders: &FlowOrders) {
        let now = Instant::now();
        self.jobs.iter().for_each(|(&id, job)| job.flow.obey(id, orders, now));
    }

    pub fn memory(&self) -> MemoryUse {
        self.buffers.used()
    }

    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty()
    }

    /// `worker` is absent if the layout is meant for another instance of this worker.
    pub fn follow(&mut self, layout: &Layout, worker: Option<&str>) {
        let is_mine = |on: &String| Some(on.as_str()) == worker;
        let jobs = layout.pipelines.iter().flat_map(|pipeline| &pipeline.jobs);
        let queue = self.buffers.connector_queue(jobs.filter(|job| is_mine(&job.worker)).count());
        self.services.copy_rate.set(layout.copy_rate);
        let (mut before, mut plans) =
            (std::mem::take(&mut self.jobs), std::mem::take(&mut self.plans));

        for pipeline in &layout.pipelines {
            let jobs = || pipeline.jobs.iter().filter(|job| is_mine(&job.worker));
            let standbys = || pipeline.standbys.iter().filter(|standby| is_mine(&standby.worker));
            if jobs().next().is_none() && standbys().next().is_none() {
                continue;
            }
            let known = plans
                .remove(&pipeline.incarnation)
                .filter(|(document, _)| *document == pipeline.document);
            let (document, plan) =
                known.unwrap_or_else(|| (pipeline.document.clone(), plan(pipeline)));
            let maps: Arc<[PartitionMap]> = pipeline.partition_maps.as_slice().into();
            let update = |hosted: &Hosted, steering| {
                hosted.order(|orders| {
                    (orders.maps, orders.steering) = (Arc::clone(&maps), steering);
                    plan.iter().for_each(|plan| orders.plan = Arc::clone(plan));
                });
            };
            // A cut is no reason to exceed a rate: the pipeline goes on after it.
            let draining = pipeline.jobs.iter().any(|job| job.drain && !job.cut);
            for job in jobs() {
                let (known, steering) = (before.remove(&job.id), Steering::of(pipeline, job));
                let flow = known.as_ref().map(|job| job.flow.clone()).unwrap_or_default();
                if let Ok(plan) = &plan {
                    flow.configure(plan, &job.computation, draining, Instant::now());
                }
                let hosted = known.inspect(|known| update(known, steering)).unwrap_or_else(|| {
                    let assignment = plan.clone().and_then(|p| assign(p, pipeline, &maps, job));
                    let predecessor = before.remove(&job.continues).map(Hosted::leave);
                    self.start(&pipeline.name, assignment, steering, flow, |shell| {
                        let shell =
                            Shell { discovers: job.discovers, connector_queue: queue, ..shell };
                        shell.run(predecessor.unwrap_or_default())
                    })
                });
                self.jobs.insert(job.id, hosted);
            }
            for standby in standbys() {
                let (known, steering) = (before.remove(&standby.id), Steering::default());
                let hosted = known.inspect(|known| update(known, steering)).unwrap_or_else(|| {
                    let assignment =
                        plan.clone().and_then(|p| assign_standby(p, pipeline, &maps, standby));
                    let flow = FlowControl::default();
                    self.start(&pipeline.name, assignment, steering, flow, Shell::stand_by)
                });
                self.jobs.insert(standby.id, Hosted { is_standby: true, ..hosted });
            }
            self.plans.insert(pipeline.incarnation, (document, plan));
        }
        self.services.companions.retain(|incarnation, companion| {
            let plan = self.plans.get(&incarnation).and_then(|(_, plan)| plan.as_ref().ok());
            let computations = plan.into_iter().flat_map(|plan| plan.computations.values());
            computations.filter_map(|c| c.function()).any(|f| *f.companion == *companion)
        });
    }

    fn start<F: Future<Output = Option<Replica>> + Send + 'static>(
        &self,
        pipeline: &str,
        assignment: Result<Assignment, Fault>,
        steering: Steering,
        flow: FlowControl,
        run: impl FnOnce(Shell) -> F,
    ) -> Hosted {
        let status = assignment
            .as_ref()
            .map_or_else(|fault| with_fault(shell::starting(), fault), |_| shell::starting());
        let (sender, account) = watch::channel(Account { status, ..Account::default() });
        let is_shadow = assignment.as_ref().is_ok_and(|assignment| assignment.shadow);
        let (effort, mut task) = (Effort::default(), Task::new());
        let orders = assignment.ok().map(|assignment| {
            let (orders, receiver) = watch::channel(Orders {
                plan: Arc::clone(&assignment.plan),
                maps: Arc::clone(&assignment.maps),
                steering,
                grant: Grant::FIRST,
                taps: Vec::new(),
                beat: 0,
                bounds: None,
                leaves: false,
            });
            task.spawn(effort.clone().in_turns(run(Shell {
                assignment,
                discovers: false,
                connector_queue: 0,
                orders: receiver,
                account: sender,
                flow: flow.clone(),
                effort: effort.clone(),
                services: self.services.clone(),
            })));
            orders
        });
        let pipeline = pipeline.to_owned();
        Hosted { pipeline, is_standby: false, is_shadow, account, flow, effort, orders, task }
    }

    pub fn tether(&self, Tether { beat, bounds }: Tether) {
        let mut bounds: HashMap<u64, _> = bounds.into_iter().map(|b| (b.job, b)).collect();
        for (id, job) in self.jobs.iter().filter(|(_, job)| !job.is_standby) {
            job.order(|orders| {
                orders.beat = if orders.steering.shadowed { beat } else { 0 };
                orders.bounds = bounds.remove(id);
            });
        }
    }

    pub fn measure(&mut self, now: Instant) {
        self.meter.sample(self.jobs.iter().map(|(&id, job)| (id, &job.effort)), now);
    }

    pub fn share_buffers(&mut self) {
        let usages: Vec<_> =
            self.jobs.iter().map(|(&id, job)| (id, job.account.borrow().usage)).collect();
        for (id, grant) in self.buffers.share(&usages) {
            // Waking an idle job for a change that it would not notice costs more than it gives.
            let differs = |new: usize, old: usize| new.abs_diff(old) > old / 8;
            let Some(job) = self.jobs.get(&id).filter(|job| !job.is_standby) else { continue };
            job.order(|orders| {
                if differs(grant.input, orders.grant.input)
                    || differs(grant.output, orders.grant.output)
                    || differs(grant.state, orders.grant.state)
                {
                    orders.grant = grant;
                }
            });
        }
    }

    pub fn set_taps(&self, taps: &Taps) {
        for job in self.jobs.values().filter(|job| !job.is_standby) {
            job.order(|orders| {
                orders.taps = if job.is_shadow { Vec::new() } else { taps.of(&job.pipeline) };
            });
        }
    }
}

pub fn plan(pipeline: &PipelineLayout) -> Result<Arc<Plan>, Fault> {
    let plan = Document::from_json(&pipeline.document).and_then(|document| Plan::new(&document));
    plan.map(Arc::new).map_err(|error| {
        Fault::needs_person("invalid_spec", format!("this worker cannot run the spec: {error}"))
    })
}

pub fn assign(
    plan: Arc<Plan>,
    pipeline: &PipelineLayout,
    maps: &Arc<[PartitionMap]>,
    job: &tailrace_proto::Job,
) -> Result<Assignment, Fault> {
    let own = maps.iter().filter(|map| map.computation == job.computation);
    let by_id: HashMap<u64, _> = own.flat_map(|map| &map.partitions).map(|p| (p.id, p)).collect();
    let leased = |lease: &tailrace_proto::Lease| {
        Some(((*by_id.get(&lease.partition)?).clone(), lease.generation))
    };
    let partitions = job.leases.iter().map(leased).collect::<Option<_>>().ok_or_else(unknown)?;
    let bare = bare_assignment(plan, pipeline, maps, &job.computation)?;
    Ok(Assignment { partitions, shadow: job.shadow, ..bare })
}

pub fn assign_standby(
    plan: Arc<Plan>,
    pipeline: &PipelineLayout,
    maps: &Arc<[PartitionMap]>,
    standby: &Standby,
) -> Result<Assignment, Fault> {
    let partitions = standby.partitions.iter().map(|p| (p.clone(), EpochLog::READ_ONLY)).collect();
    Ok(Assignment { partitions, ..bare_assignment(plan, pipeline, maps, &standby.computation)? })
}

/// With no partitions yet.
fn bare_assignment(
    plan: Arc<Plan>,
    pipeline: &PipelineLayout,
    maps: &Arc<[PartitionMap]>,
    computation: &str,
) -> Result<Assignment, Fault> {
    let leases = pipeline.jobs.iter().flat_map(|job| &job.leases);
    Ok(Assignment {
        computation: plan.computations.get(computation).ok_or_else(unknown)?.clone(),
        plan,
        incarnation: pipeline.incarnation,
        known_as: if pipeline.known_as == 0 { pipeline.incarnation } else { pipeline.known_as },
        maps: Arc::clone(maps),
        partitions: Vec::new(),
        shadow: false,
        leases: leases.map(|lease| (lease.partition, lease.generation)).collect(),
        budget: MIN_BUFFER,
        min_log: MIN_LOG,
    })
}

fn unknown() -> Fault {
    internal("the layout names a computation or a partition that the pipeline lacks")
}
