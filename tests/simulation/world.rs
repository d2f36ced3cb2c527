//! One run: workers, controllers, a user and the mishaps that befall them, in order of time.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use prost::Message;
use tailrace_controller::TargetState;
use tailrace_model::time::{END, MILLISECOND, Micros, SECOND};
use tailrace_proto::{HeartbeatRequest, Job, JobStatus, Layout, PipelineRecord};
use tailrace_store::PartitionId;
use tailrace_worker::protocol::Envelope;

use crate::audit::{Checked, ensure};
use crate::control::{Controller, Etcd, Response};
use crate::errand::Errands;
use crate::host::Surroundings;
use crate::network::Network;
use crate::oracle;
use crate::scenario::{FOUNDED, Mishap, Odds, Pipeline, START, Sabotage, Scenario};
use crate::source::OUT_OF_ORDERNESS;
use crate::store::SimulatedStore;
use crate::target::Target;
use crate::trace::{Seen, Trace};
use crate::worker::{Settings, Worker};

const TRANSIT: Micros = 300;
/// How long the pipeline has to complete, once no more faults start.
const PATIENCE: Micros = 40 * SECOND;
/// A run that takes more turns than this is spinning.
const MOST_TURNS: usize = 500_000;

enum Happening {
    /// A worker sends a heartbeat, a controller gets it, and the worker gets the answer.
    Heartbeat(usize),
    Request(u64, HeartbeatRequest),
    Response(usize, u64, Response),
    Arrival(usize, PartitionId, Envelope),
    /// The user looks at the pipeline, and perhaps gives a command.
    Look,
    Mishap(Mishap),
    /// A controller finds that it has lost its leadership.
    Deposed(u64),
    StoreReturns,
    EtcdReturns,
    Calm,
}

pub struct World {
    pipeline: Pipeline,
    settings: Settings,
    calm_at: Micros,
    /// By time, and then in the order in which they were planned.
    agenda: BTreeMap<(Micros, u64), Happening>,
    planned: u64,
    /// By instance.
    workers: Vec<Worker>,
    /// By election.
    controllers: BTreeMap<u64, Controller>,
    etcd: Rc<RefCell<Etcd>>,
    /// What the user wants the pipeline to be doing.
    wish: TargetState,
    errands: Errands,
    /// What the last call about one was answered.
    waiting_for: String,
    /// What each job last said, whether or not a controller heard it.
    statuses: BTreeMap<u64, JobStatus>,
    completed: bool,
    network: Network,
    around: Surroundings,
}

impl World {
    pub fn new(scenario: Scenario, trace: Trace) -> Self {
        let Scenario {
            pipeline,
            specs,
            topic,
            budget,
            min_log,
            for_state,
            odds,
            sabotage,
            mut dice,
            ..
        } = scenario;
        let plan = specs.plan.clone();
        trace.say(START, || {
            format!(
                "{pipeline:?}, budget {budget}, min_log {min_log}, for_state {for_state}, {odds:?}"
            )
        });
        topic.records().for_each(|record| trace.say(START, || format!("{record:?}")));
        let fenced = sabotage != Some(Sabotage::NoFence);
        let store = Arc::new(SimulatedStore::new(fenced, dice.fork(), trace.clone()));
        let record = tailrace_controller::create(&specs.document, &plan, 1);
        store.disk().pipelines.insert(plan.name.clone(), record.encode_to_vec().into());
        store.disk().error_odds = odds.store_error;
        let mut world = Self {
            pipeline,
            calm_at: scenario.calm_at,
            agenda: BTreeMap::new(),
            planned: 0,
            workers: Vec::new(),
            controllers: BTreeMap::new(),
            etcd: Rc::default(),
            wish: TargetState::Working,
            errands: Errands::new(specs),
            waiting_for: String::new(),
            statuses: BTreeMap::new(),
            completed: false,
            network: Network { dice: dice.fork(), sabotage, trace: trace.clone() },
            around: Surroundings {
                now: FOUNDED,
                odds,
                for_state,
                store,
                topic,
                targets: plan.sinks.keys().map(|name| (name.clone(), Target::default())).collect(),
                targets_down_until: FOUNDED,
                audits: BTreeMap::new(),
                sent: Vec::new(),
                dice,
                trace,
            },
            settings: Settings { plan: Arc::new(plan), budget, min_log },
        };
        world.elect(FOUNDED);
        (0..scenario.workers).for_each(|id| world.start_worker(format!("w{id}"), FOUNDED));
        scenario.mishaps.into_iter().for_each(|(at, it)| world.plan(at, Happening::Mishap(it)));
        world.plan(START, Happening::Look);
        world.plan(scenario.calm_at, Happening::Calm);
        world
    }

    fn plan(&mut self, at: Micros, happening: Happening) {
        self.planned += 1;
        self.agenda.insert((at, self.planned), happening);
    }

    fn elect(&mut self, at: Micros) {
        let controller = Controller::elect(&self.etcd, &self.around.store, at);
        self.controllers.insert(controller.election(), controller);
    }

    fn start_worker(&mut self, id: String, at: Micros) {
        self.plan(at, Happening::Heartbeat(self.workers.len()));
        self.workers.push(Worker::new(id, self.workers.len()));
    }

    pub fn run(mut self) -> Checked {
        let mut turns = 0;
        while !self.completed {
            turns += 1;
            ensure!(
                self.around.now < self.calm_at + PATIENCE && turns < MOST_TURNS,
                Progress,
                "it is stuck after {turns} turns, wanted {:?} and {:?} ({}):{}",
                self.wish,
                self.errands.next(),
                self.waiting_for,
                self.describe_jobs()
            );
            self.advance()?;
        }
        let Surroundings { topic, targets, trace, .. } = &self.around;
        if targets.get("late_out").is_some_and(|late| !late.rows.is_empty()) {
            trace.saw(Seen::LateRow);
        }
        oracle::check(self.pipeline, topic, targets, self.records().0.reign > 0)
    }

    /// Does the next thing: what is first on the agenda, a controller's turn, or a job's.
    fn advance(&mut self) -> Checked {
        let hosts = self.workers.iter().flat_map(|worker| {
            let Worker { instance, frozen_until, hosts, .. } = worker;
            hosts.iter().map(|(&id, (at, _))| (*frozen_until.max(at), Some(*instance), id))
        });
        let controllers = self.controllers.iter();
        let controllers = controllers.map(|(&id, c)| (c.due.max(c.frozen_until), None, id));
        let (turn_at, worker, id) = hosts.chain(controllers).min().unwrap_or((END, None, 0));
        if let Some(first) = self.agenda.first_entry().filter(|first| first.key().0 <= turn_at) {
            self.around.now = self.around.now.max(first.key().0);
            let happening = first.remove();
            return self.happen(happening);
        }
        let now = self.around.now.max(turn_at);
        self.around.now = now;
        let Some(worker) = worker else {
            if self.controllers.get_mut(&id).is_some_and(|c| !c.turn(&mut self.around)) {
                self.depose(id);
            }
            return self.check_store();
        };
        if let Some((at, host)) = self.workers[worker].hosts.get_mut(&id) {
            host.turn(&mut self.around)?;
            *at = host.due();
        }
        for (pipeline, envelope) in std::mem::take(&mut self.around.sent) {
            let partition = PartitionId { pipeline, partition: envelope.destination() };
            let Some(to) = self.workers[worker].route(partition) else { continue };
            let Some(envelope) = self.network.tamper(envelope, &self.around.odds) else { continue };
            for (delay, envelope) in self.network.carry(envelope, &self.around.odds) {
                self.plan(now + TRANSIT + delay, Happening::Arrival(to, partition, envelope));
            }
        }
        Ok(())
    }

    fn depose(&mut self, election: u64) {
        self.controllers.remove(&election);
        if election == self.etcd.borrow().election {
            let at = self.around.now + self.around.dice.within(500);
            self.elect(at);
        }
    }

    fn happen(&mut self, happening: Happening) -> Checked {
        let now = self.around.now;
        match happening {
            Happening::Heartbeat(worker) => self.heartbeat(worker)?,
            Happening::Request(election, request) => {
                let awake = self.controllers.get_mut(&election).filter(|c| c.frozen_until <= now);
                let worker = request.instance as usize;
                if let Some(response) = awake.and_then(|c| c.heartbeat(&request, now)) {
                    let heartbeat = self.workers[worker].heartbeats;
                    for (delay, response) in self.network.carry(response, &self.around.odds) {
                        self.plan(now + delay, Happening::Response(worker, heartbeat, response));
                    }
                }
            }
            Happening::Response(worker, heartbeat, response) => {
                let worker = &mut self.workers[worker];
                let hears = !worker.dead && worker.frozen_until.max(worker.cut_off_until) <= now;
                if hears && worker.heartbeats == heartbeat {
                    worker.obey(response, &self.settings, &mut self.around);
                }
            }
            Happening::Arrival(worker, to, envelope) => {
                self.workers[worker].deliver(to, envelope, now)
            }
            Happening::Look => self.look()?,
            Happening::Mishap(mishap) => self.befall(mishap),
            Happening::Deposed(election) => self.depose(election),
            Happening::StoreReturns => self.around.store.disk().down = false,
            Happening::EtcdReturns => self.etcd.borrow_mut().down = false,
            Happening::Calm => {
                self.around.odds = Odds::default();
                self.around.store.disk().error_odds = 0.0;
            }
        }
        Ok(())
    }

    fn befall(&mut self, mishap: Mishap) {
        let Surroundings { now, dice, trace, .. } = &mut self.around;
        let (now, until) = (*now, *now + dice.within(2000));
        let live = self.workers.iter().filter(|worker| !worker.dead).map(|worker| worker.instance);
        let instance = dice.pick(&live.collect::<Vec<_>>());
        let (worker, election) = (&mut self.workers[instance], self.etcd.borrow().election);
        trace.say(now, || format!("{mishap:?} (instance {instance}, for {} µs)", until - now));
        match mishap {
            Mishap::Crash => {
                trace.saw(Seen::Crash);
                self.restart(instance);
            }
            Mishap::Leave => worker.leaving = true,
            Mishap::Freeze => {
                trace.saw(Seen::Freeze);
                worker.frozen_until = until;
            }
            Mishap::CutOff => worker.cut_off_until = until + SECOND / 2,
            Mishap::Twin => {
                worker.cut_off_until = until;
                let id = worker.id.clone();
                self.start_worker(id, now);
            }
            Mishap::LeaderCrash => {
                trace.saw(Seen::NewLeader);
                self.depose(election);
            }
            Mishap::LeaderFreeze => {
                self.controllers.values_mut().for_each(|old| old.frozen_until = until);
                let noticed_at = until + dice.within(500);
                self.plan(noticed_at, Happening::Deposed(election));
                self.elect(now);
            }
            Mishap::EtcdOutage => {
                self.etcd.borrow_mut().down = true;
                self.plan(until, Happening::EtcdReturns);
            }
            Mishap::EtcdLoss => {
                self.etcd.borrow_mut().layout = Layout::default();
                self.depose(election);
            }
            Mishap::StoreOutage => {
                trace.saw(Seen::StoreOutage);
                self.around.store.disk().down = true;
                self.plan(until, Happening::StoreReturns);
            }
            Mishap::SinkOutage => self.around.targets_down_until = until,
            Mishap::Regrant => {
                for (at, host) in worker.hosts.values_mut() {
                    host.regrant(dice);
                    *at = host.due();
                }
            }
            Mishap::Stop => self.wish = TargetState::Stopped,
            Mishap::Pause => self.wish = TargetState::Paused,
            Mishap::Resume => self.wish = TargetState::Working,
            Mishap::Errand(errand) => self.errands.add(errand),
        }
    }

    /// The leader may see its connection close, or its machine may have gone with it.
    fn restart(&mut self, instance: usize) {
        let Surroundings { now, dice, .. } = &mut self.around;
        let (id, until) = (self.workers[instance].id.clone(), *now + dice.within(2000));
        self.workers[instance].crash();
        for controller in self.controllers.values_mut().filter(|_| dice.chance(0.5)) {
            let clock = controller.clock(*now);
            controller.leader.iter_mut().for_each(|it| it.disconnect(&id, instance as u64, clock));
        }
        let at = dice.pick(&[*now, *now, until]);
        self.start_worker(id, at);
    }

    fn heartbeat(&mut self, instance: usize) -> Checked {
        let now = self.around.now;
        if self.workers[instance].dead {
            return Ok(());
        }
        let has_twin =
            |id: &String| self.workers[instance + 1..].iter().any(|other| other.id == *id);
        let worker = &self.workers[instance];
        if worker.may_exit() && !has_twin(&worker.id) {
            self.restart(instance);
            return Ok(());
        }
        let worker = &mut self.workers[instance];
        if worker.frozen_until.max(worker.cut_off_until) <= now {
            // It stays with a controller for as long as that answers, deposed or not.
            if self.controllers.get(&worker.calls).is_none_or(|c| now < c.frozen_until) {
                worker.calls =
                    self.around.dice.pick(&Vec::from_iter(self.controllers.keys().copied()));
            }
            let (election, request) = (worker.calls, worker.request(now));
            for status in &request.jobs {
                ensure!(!status.needs_person, Progress, "job {:x}: {}", status.id, status.reason);
                let before = self.statuses.insert(status.id, status.clone());
                if status.yielded && before.as_ref().is_some_and(|before| !before.yielded) {
                    self.around.trace.saw(Seen::HandOver);
                }
                let has_drained = status.drained && before.is_none_or(|before| !before.drained);
                if has_drained && self.around.dice.chance(self.around.odds.drained_crash) {
                    self.plan(now + TRANSIT, Happening::Mishap(Mishap::Crash));
                }
            }
            for (delay, request) in self.network.carry(request, &self.around.odds) {
                self.plan(now + TRANSIT + delay, Happening::Request(election, request));
            }
        }
        let next = now + 10 * MILLISECOND + self.around.dice.within(100);
        self.plan(next, Happening::Heartbeat(instance));
        Ok(())
    }

    /// The live version's, and its shadow's.
    fn records(&self) -> (PipelineRecord, Option<PipelineRecord>) {
        let mut records: Vec<_> = self.around.store.disk().records().collect();
        records.sort_by_key(|record| (record.shadow_of == 0, record.reign, record.incarnation));
        (records.pop().expect("the pipeline has a record"), records.pop())
    }

    /// For as long as the store says that the pipeline has drained, a spec could be changed.
    fn check_store(&mut self) -> Checked {
        self.around.audit_appends()?;
        let (PipelineRecord { incarnation, completed, drained, .. }, _) = self.records();
        self.completed = completed;
        let audit = self.around.audits.get(&incarnation).filter(|_| drained);
        audit.map_or(Ok(()), |audit| audit.on_stopped(incarnation, &self.around.targets))
    }

    /// The user repeats a command until it has had its effect, and then starts the pipeline again.
    fn look(&mut self) -> Checked {
        self.plan(self.around.now + 100 * MILLISECOND, Happening::Look);
        self.check_store()?;
        let (stored, shadow) = self.records();
        let reached = match self.wish {
            TargetState::Stopped => (stored.stop && stored.drained).then_some(Seen::Drain),
            TargetState::Paused => (stored.halted || stored.drained).then_some(Seen::Pause),
            TargetState::Working => None,
        };
        if let Some(seen) = reached {
            self.around.trace.saw(seen);
            self.wish = TargetState::Working;
        }
        let name = &self.settings.plan.name;
        let Surroundings { now, topic, dice, trace, .. } = &mut self.around;
        self.errands.look(&stored, shadow.as_ref(), dice, trace);
        topic.held_for_errands &= self.errands.next().is_some() || *now < self.calm_at;
        for controller in self.controllers.values_mut().filter(|c| c.frozen_until <= *now) {
            let clock = controller.clock(*now);
            let Some(leader) = &mut controller.leader else { continue };
            if self.errands.next().is_some() {
                self.waiting_for =
                    self.errands.call(leader, clock).unwrap_or_else(|e| e.to_string());
                trace.say(*now, || {
                    format!("{:?} waits for {}", self.errands.next(), self.waiting_for)
                });
            }
            let aimed = leader.record(name).ok().flatten().map(|record| match record {
                PipelineRecord { pause: Some(_), .. } => TargetState::Paused,
                PipelineRecord { stop: true, .. } => TargetState::Stopped,
                _ => TargetState::Working,
            });
            if aimed != Some(self.wish) {
                let _refused_if_completed = leader.aim(name, 0, self.wish);
            }
        }
        self.end_topic_when_passed();
        Ok(())
    }

    fn jobs(&self) -> Vec<(Job, Option<&JobStatus>)> {
        let etcd = self.etcd.borrow();
        let jobs = etcd.layout.pipelines.iter().flat_map(|pipeline| &pipeline.jobs);
        jobs.map(|job| (job.clone(), self.statuses.get(&job.id))).collect()
    }

    fn describe_jobs(&self) -> String {
        let describe = |(job, status): (Job, Option<&JobStatus>)| {
            let Job { id, computation, drain, .. } = job;
            let status = status.map(|s| (s.state(), s.drained, s.completed, &s.reason));
            format!("\n  job {id:x} of {computation}, drain {drain}: {status:?}")
        };
        self.jobs().into_iter().map(describe).collect()
    }

    /// A topic that is held open ends only once idleness has let watermarks reach its last event.
    fn end_topic_when_passed(&mut self) {
        let (topic, plan) = (&self.around.topic, &self.settings.plan);
        if !topic.held_open {
            return;
        }
        let latest = topic.records().filter(|record| !record.bad).map(|record| record.ts).max();
        let is_first_stage = |job: &Job| {
            let inputs = plan.computations[&job.computation].inputs.iter();
            let mut origins = inputs.flat_map(|input| plan.origins_of(&input.stream));
            job.computation != "read" && origins.all(|origin| origin.name == "read")
        };
        let has_passed = |status: &JobStatus| {
            latest.is_none_or(|ts| status.event_watermark >= ts - OUT_OF_ORDERNESS)
        };
        let jobs = self.jobs();
        let holds = |(job, status): &(Job, Option<_>)| {
            !job.shadow && is_first_stage(job) && !status.is_some_and(has_passed)
        };
        self.around.topic.held_open = jobs.is_empty() || jobs.iter().any(holds);
    }
}
