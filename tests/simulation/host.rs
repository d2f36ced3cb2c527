//! Stands in for the shell around one job or standby: gathers its events, and carries out its effects.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use futures::lock::Mutex;
use tailrace_model::fault::{Fault, FaultKind};
use tailrace_model::plan::Logic;
use tailrace_model::time::{BEGINNING, END, MILLISECOND, Micros, SECOND};
use tailrace_proto::{
    Discovery, Following, JobState, JobStatus, Load, PipelineLayout, Tether, partition,
};
use tailrace_store::PartitionId;
use tailrace_worker::protocol::{
    Assignment, Commit, Envelope, EpochLog, Event, Grant, Job, Replica, SinkCommand, Steering,
    Step, upstream, with_fault,
};

use crate::audit::{Audit, Checked, ensure};
use crate::dice::Dice;
use crate::network;
use crate::scenario::{MAX_BATCH_ROWS, Odds};
use crate::source::{Reader, Topic};
use crate::store::{Append, SimulatedStore, pause};
use crate::target::{Target, Writer};
use crate::trace::{Seen, Trace};

const LONGEST_SLEEP: Micros = SECOND;
const POLL: Micros = 200 * MILLISECOND;
/// A job may pass its budget by one batch, on each of the ways that a row can take.
const OVERSHOOT: usize = MAX_BATCH_ROWS * 250;

/// What every job can reach.
pub struct Surroundings {
    pub now: Micros,
    pub odds: Odds,
    /// The bytes of state beyond which a job spills.
    pub for_state: usize,
    pub store: Arc<SimulatedStore>,
    pub topic: Topic,
    pub targets: BTreeMap<String, Target>,
    pub targets_down_until: Micros,
    /// By incarnation.
    pub audits: BTreeMap<u64, Audit>,
    /// Envelopes for the network to take, each with its pipeline's incarnation.
    pub sent: Vec<(u64, Envelope)>,
    pub dice: Dice,
    pub trace: Trace,
}

impl Surroundings {
    pub fn audit(&mut self, incarnation: u64) -> &mut Audit {
        self.audits.entry(incarnation).or_default()
    }

    pub fn audit_appends(&mut self) -> Checked {
        let landed = std::mem::take(&mut self.store.disk().landed);
        landed.iter().try_for_each(|append| {
            let Append { partition: PartitionId { pipeline, partition }, lease, number, record } = append;
            self.trace.say(self.now, || {
                let hash = tailrace_model::key::hash(record);
                format!("store: partition {pipeline}/{partition} lease {lease} record {number} ({hash:x})")
            });
            self.audit(*pipeline).on_append(append)
        })
    }

    /// When something that starts now gets its answer.
    pub fn after_latency(&mut self) -> Micros {
        let slow = self.dice.chance(self.odds.slow / 4.0) || self.store.disk().down;
        let most = if slow { self.dice.pick(&[50, 200, 600]) } else { 4 };
        self.now + self.dice.within(most)
    }
}

enum Done {
    Recovered(Box<Job>),
    CaughtUp(Following),
    Appended { partition: usize, copy: Option<Task> },
    Told(Event),
}

type Task = LocalBoxFuture<'static, Result<Done, Fault>>;

pub struct Host {
    id: u64,
    assignment: Assignment,
    logs: Vec<EpochLog>,
    started: Micros,
    for_state: usize,
    /// Absent while it recovers, and after a fault.
    job: Option<Job>,
    /// A standby's. Its task may be dropped at any point, as the shell's may.
    replica: Option<Rc<Mutex<Replica>>>,
    following: Option<Following>,
    fault: Option<Fault>,
    /// Each with the time of its next step.
    tasks: Vec<(Micros, Task)>,
    writers: Vec<(Micros, Writer)>,
    readers: Vec<(Micros, Reader)>,
    events: Vec<Event>,
    wake: Micros,
    /// It is a source's, whose partitions the layout does not have yet.
    undiscovered: bool,
    /// It drains for a stop, with no bound on its watermark.
    drains: bool,
    is_shadowed: bool,
    discovery: Option<Discovery>,
}

impl Host {
    pub fn job(
        id: u64,
        assignment: Assignment,
        before: Option<Self>,
        around: &mut Surroundings,
    ) -> Self {
        for (partition, _) in &assignment.partitions {
            let parents = partition.parents.iter();
            let inherited = parents.map(|p| around.audit(p.pipeline).watermark(p.partition)).max();
            around
                .audit(assignment.incarnation)
                .inherited
                .extend(inherited.map(|w| (partition.id, w)));
        }
        let kept = before.and_then(|before| before.leave(&around.trace));
        let (replica, mut host) =
            (Replica::of(&assignment, kept), Self::new(id, assignment, around));
        let recovery = recover(replica, host.assignment.clone(), host.logs.clone(), around.now);
        host.tasks.push((around.now, recovery.boxed_local()));
        host
    }

    pub fn standby(id: u64, assignment: Assignment, around: &Surroundings) -> Self {
        let replica = Some(Rc::new(Mutex::new(Replica::of(&assignment, None))));
        let mut host = Self { replica, ..Self::new(id, assignment, around) };
        host.catch_up(around.now);
        host
    }

    fn catch_up(&mut self, at: Micros) {
        let Some(replica) = self.replica.clone() else { return };
        let (assignment, logs) = (self.assignment.clone(), self.logs.clone());
        let task = async move {
            let mut replica = replica.lock().await;
            replica.catch_up(&assignment, &logs, None).await?;
            Ok(Done::CaughtUp(replica.following()))
        };
        self.tasks.push((at, task.boxed_local()));
    }

    fn leave(mut self, trace: &Trace) -> Option<Replica> {
        self.tasks.clear();
        match (self.replica, self.job) {
            (Some(replica), _) => {
                trace.saw(Seen::Takeover);
                Rc::into_inner(replica).map(Mutex::into_inner)
            }
            (None, job) => Replica::left_by(job?, &self.assignment),
        }
    }

    fn new(id: u64, assignment: Assignment, around: &Surroundings) -> Self {
        let log = |(partition, lease): &(tailrace_proto::Partition, u64)| EpochLog {
            store: around.store.clone(),
            partition: PartitionId { pipeline: assignment.incarnation, partition: partition.id },
            lease: *lease,
            outage: tokio::sync::watch::Sender::new(None),
            sleep: |_| pause().boxed(),
            linger: std::time::Duration::ZERO,
        };
        let logs: Vec<_> = assignment.partitions.iter().map(log).collect();
        Self {
            id,
            assignment,
            logs,
            started: around.now,
            for_state: around.for_state,
            job: None,
            replica: None,
            following: None,
            fault: None,
            tasks: Vec::new(),
            writers: Vec::new(),
            readers: Vec::new(),
            events: Vec::new(),
            wake: END,
            undiscovered: false,
            drains: false,
            is_shadowed: false,
            discovery: None,
        }
    }

    /// Passes on what a layout says to this job.
    pub fn follow(&mut self, pipeline: &PipelineLayout, job: &tailrace_proto::Job, topic: &Topic) {
        let mut maps = pipeline.partition_maps.iter();
        self.undiscovered = maps.any(|map| map.computation == job.computation && map.undiscovered);
        self.discovery = (self.undiscovered && job.discovers).then(|| topic.discovery());
        let Assignment { plan, computation, partitions, .. } = &self.assignment;
        if computation.is_transform() {
            let upstream =
                upstream(plan, &pipeline.partition_maps, computation, partitions[0].0.id);
            self.events.push(Event::Upstream(upstream));
        }
        (self.drains, self.is_shadowed) = (job.drain && !job.cut && !job.shadow, pipeline.shadowed);
        self.events.push(Event::Steer(Steering::of(pipeline, job)));
    }

    pub fn tether(&mut self, tether: &Tether) {
        let bounds = tether.bounds.iter().find(|bounds| bounds.job == self.id);
        self.events.extend(bounds.cloned().map(Event::Bounds));
        self.events.extend(self.is_shadowed.then_some(Event::Beat(tether.beat)));
    }

    pub fn regrant(&mut self, dice: &mut Dice) {
        let mut share = || self.assignment.budget / dice.pick(&[1, 8]);
        let (input, output) = (share(), share());
        let state = dice.pick(&[self.for_state, 0, usize::MAX]);
        self.events.push(Event::Grant(Grant { input, output, state }));
    }

    pub fn listens_for(&self, partition: PartitionId) -> bool {
        self.job.is_some() && self.logs.iter().any(|log| log.partition == partition)
    }

    pub fn deliver(&mut self, envelope: Envelope) {
        self.events.push(Event::Envelope(envelope));
    }

    pub fn status(&self, now: Micros) -> JobStatus {
        let starting = JobStatus {
            state: JobState::NeedSchedule.into(),
            event_watermark: BEGINNING,
            ..JobStatus::default()
        };
        let status = match (&self.job, &self.fault) {
            (Some(job), _) => job.status(None, now - self.started),
            (None, Some(fault)) => with_fault(starting, fault),
            (None, None) => starting,
        };
        let completed = status.completed && !self.undiscovered;
        let (discovery, following) = (self.discovery.clone(), self.following);
        JobStatus {
            id: self.id,
            completed,
            discovery,
            following,
            load: Some(Load::default()),
            ..status
        }
    }

    /// When it next has something to do.
    pub fn due(&self) -> Micros {
        let tasks = self.tasks.iter().map(|(at, _)| *at);
        let writers = self.writers.iter().filter(|(_, writer)| writer.is_busy()).map(|(at, _)| *at);
        let reads = self.job.as_ref().is_some_and(Job::wants_source);
        let readers = self.readers.iter().filter(|_| reads).map(|(at, _)| *at);
        let events = (self.job.is_some() && !self.events.is_empty()).then_some(BEGINNING);
        tasks.chain(writers).chain(readers).chain(events).fold(self.wake, Micros::min)
    }

    fn is_zombie(&self, around: &Surroundings) -> bool {
        self.logs.iter().any(|log| around.store.disk().lease(log.partition) != log.lease)
    }

    pub fn turn(&mut self, around: &mut Surroundings) -> Checked {
        let polled = self.poll_tasks(around);
        around.audit_appends()?;
        match polled.and_then(|()| self.step(around)) {
            Ok(None) => Ok(()),
            Ok(Some(step)) => self.carry_out(step, around),
            Err(fault) => {
                around.trace.say(around.now, || format!("job {:x} ends: {fault}", self.id));
                // What a shadow or a child follows may be gone before it hears that it is not wanted.
                let is_unwanted = !around.store.disk().is_wanted(&self.assignment);
                let is_excused = is_unwanted || (self.replica.is_none() && self.is_zombie(around));
                ensure!(is_excused, Progress, "job {:x} failed: {fault}", self.id);
                (self.job, self.replica, self.following, self.wake) = (None, None, None, END);
                self.fault = Some(Fault { kind: FaultKind::Fenced, ..fault });
                self.tasks.clear();
                self.writers.clear();
                Ok(())
            }
        }
    }

    fn poll_tasks(&mut self, around: &mut Surroundings) -> Result<(), Fault> {
        let now = around.now;
        let due: Vec<_> = self.tasks.extract_if(.., |(at, _)| *at <= now).collect();
        for (_, mut task) in due {
            let Poll::Ready(done) = task.poll_unpin(&mut Context::from_waker(Waker::noop())) else {
                self.tasks.push((around.after_latency(), task));
                continue;
            };
            match done? {
                Done::Recovered(job) => self.connect(*job, now),
                Done::CaughtUp(following) => {
                    self.following = Some(following);
                    self.catch_up(now + POLL);
                }
                Done::Appended { partition, copy } => {
                    self.events.push(Event::Committed(partition));
                    self.tasks.extend(copy.map(|copy| (now, copy)));
                }
                Done::Told(event) => self.events.push(event),
            }
        }
        Ok(())
    }

    fn connect(&mut self, job: Job, now: Micros) {
        self.writers = (0..job.sink_count()).map(|_| (now, Writer::default())).collect();
        for (index, (partition, _)) in self.assignment.partitions.iter().enumerate() {
            if let (Some(partition::Kind::Source(source)), Some((position, _))) =
                (&partition.kind, job.resume(index))
            {
                let number = source.name.parse().expect("a partition is named by its number");
                // The job's first turn, which may tell it to drain, comes before any read.
                self.readers.push((now + 1, Reader::new(index, number, position)));
            }
        }
        let Assignment { budget, .. } = self.assignment;
        self.events.insert(
            0,
            Event::Grant(Grant { input: budget, output: budget, state: self.for_state }),
        );
        (self.job, self.wake) = (Some(job), now);
    }

    fn step(&mut self, around: &mut Surroundings) -> Result<Option<Step>, Fault> {
        let (now, id) = (around.now, self.id);
        let Some(job) = &mut self.job else { return Ok(None) };
        for (slot, (at, writer)) in self.writers.iter_mut().enumerate() {
            if writer.is_busy() && *at <= now {
                *at = around.after_latency();
                let Surroundings { targets, dice, odds, trace, .. } = around;
                let fails = now < around.targets_down_until || dice.chance(odds.sink_error / 3.0);
                let target = targets.get_mut(&writer.sink).expect("every sink has a target");
                if let Some(event) = writer.advance(target, fails, dice, trace) {
                    trace
                        .say(now, || format!("job {id:x} hears from `{}`: {event:?}", writer.sink));
                    self.events.push(Event::Sink(slot, event));
                }
            }
        }
        let due = self.readers.iter_mut().filter(|(at, _)| *at <= now).min_by_key(|(at, _)| *at);
        if let Some((at, reader)) = due.filter(|_| job.wants_source()) {
            let schema = self.assignment.computation.input_schema.arrow();
            let event = reader.read(&around.topic, &schema, now, &mut around.dice);
            self.events.push(Event::Source(event));
            *at = around.after_latency().max(reader.due(&around.topic));
            self.readers.retain(|(_, reader)| !reader.finished);
        }
        if self.events.is_empty() && now < self.wake {
            return Ok(None);
        }
        let mut step = Step::new(now, now - self.started);
        self.events.drain(..).try_for_each(|event| job.handle(event, &mut step))?;
        job.step(&mut step)?;
        self.wake = now + step.wake.saturating_sub(step.tick).clamp(1, LONGEST_SLEEP);
        Ok(Some(step))
    }

    fn carry_out(&mut self, step: Step, around: &mut Surroundings) -> Checked {
        let (now, id) = (around.now, self.id);
        let Assignment { budget, incarnation, shadow, .. } = self.assignment;
        ensure!(!shadow || step.sink_commands.is_empty(), ExactlyOnce, "shadow job {id:x} writes");
        let held = self.job.as_ref().map_or(0, |job| job.usage().output.held);
        ensure!(held <= budget + OVERSHOOT, BoundedBuffers, "job {id:x} holds {held} of {budget}");
        if held >= budget {
            around.trace.saw(Seen::FullBuffer);
        }
        if !step.envelopes.is_empty() && self.is_zombie(around) {
            around.trace.saw(Seen::ZombieEnvelope);
        }
        let is_source = matches!(self.assignment.computation.logic, Logic::Reader { .. });
        let status =
            (self.drains && !is_source && !self.is_zombie(around)).then(|| self.status(now));
        if let Some(status) = status.filter(|status| status.drained) {
            around
                .audit(incarnation)
                .on_drained(self.logs[0].partition.partition, status.event_watermark)?;
        }
        for envelope in step.envelopes {
            around.trace.say(now, || format!("job {id:x} sends {}", network::describe(&envelope)));
            if let Envelope::Frame(frame) = &envelope {
                around.audit(incarnation).on_frame(frame, is_source)?;
                if frame.marks.idle.is_some() {
                    around.trace.saw(Seen::IdleFrame);
                }
            }
            around.sent.push((incarnation, envelope));
        }
        if let Some(read) = step.table_read {
            around.trace.saw(Seen::TableRead);
            let log = self.logs[0].clone();
            let task = async move { Ok(Done::Told(Event::Found(read.run(&log).await?))) };
            self.tasks.push((now, task.boxed_local()));
        }
        for commit in step.commits {
            let partition = &self.assignment.partitions[commit.partition].0;
            if commit.table.is_some() {
                around.trace.saw(if partition.parents.is_empty() {
                    Seen::Spill
                } else {
                    Seen::ChildTable
                });
            }
            self.tasks
                .push((now, write(self.logs[commit.partition].clone(), commit).boxed_local()));
        }
        for (slot, command) in step.sink_commands {
            let (at, writer) = &mut self.writers[slot];
            if let SinkCommand::Commit(parts) = &command {
                for part in parts {
                    let (origin, frontier) = (&writer.origins[part.origin].id, part.frontier);
                    let line =
                        || format!("job {id:x} gives `{}` {origin} to {frontier}", writer.sink);
                    around.trace.say(now, line);
                    around.audit(incarnation).on_transaction(origin, frontier)?;
                }
            }
            writer.obey(command);
            *at = around.after_latency();
        }
        Ok(())
    }
}

async fn recover(
    mut replica: Replica,
    assignment: Assignment,
    logs: Vec<EpochLog>,
    now: Micros,
) -> Result<Done, Fault> {
    replica.catch_up(&assignment, &logs, None).await?;
    Ok(Done::Recovered(Box::new(replica.start(&assignment, now)?)))
}

async fn write(log: EpochLog, commit: Commit) -> Result<Done, Fault> {
    let Commit { partition, number, epoch, copy, table } = commit;
    log.append(number, epoch).await?;
    let compact = |copy| -> Task {
        Box::pin(async move {
            log.compact(number, copy, table).await.map(|()| Done::Told(Event::Compacted(partition)))
        })
    };
    Ok(Done::Appended { partition, copy: copy.map(compact) })
}
