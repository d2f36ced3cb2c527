//! The async shell around a job: gathers its events, and carries out its effects.

mod calls;
mod discovery;
mod patience;
mod reader;
mod standby;
mod writer;

use std::sync::Arc;
use std::time::{Duration, Instant};

use tailrace_connectors::source::{Resume, Source, SourceContext, SourcePartition};
use tailrace_model::fault::Fault;
use tailrace_model::plan::{self, Computation, Logic, Plan};
use tailrace_model::time::{self, BEGINNING, MILLISECOND, Micros, SECOND};
use tailrace_proto::{Bounds, JobState, JobStatus, LastError, PartitionMap};
use tailrace_store::PartitionId;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use self::calls::Calls;
use self::discovery::Findings;
use self::reader::ReaderThread;
use crate::buffer_state_manager::{Grant, Usage};
use crate::distributor::{Mailbox, MessageDistributor};
use crate::flow::FlowControl;
use crate::hosted::Services;
use crate::job::{self, Assignment, Event, Job, Replica, Steering, with_fault};
use crate::load::Effort;
use crate::log::{Commit, EpochLog};
use crate::messages::internal;
use crate::query::Tap;
use crate::step::{SinkCommand, Step};

/// Answers from writers and commits. Each waits for room, so the size only affects batching.
const EVENTS: usize = 256;
const LONGEST_SLEEP: Micros = SECOND;
const POLL: Duration = Duration::from_millis(20);
/// How many groups of envelopes one turn takes.
const ENVELOPES_A_TURN: usize = 256;
/// A backlog that is cut among many partitions comes in small frames, and a turn for each would
/// cost more than its rows. After a turn with so few, the mail is left to gather for this long.
const FEW_ROWS: usize = 2048;
const GATHERING: Duration = Duration::from_millis(20);
/// Under load a status is this old at most. A quiet job's is always current.
const STATUS_INTERVAL: Micros = 20 * MILLISECOND;

/// The task of a job or a standby, which ends with what it leaves. Dropping it ends the task.
pub type Task = JoinSet<Option<Replica>>;

/// What the worker can change while a job runs.
#[derive(Clone)]
pub struct Orders {
    pub plan: Arc<Plan>,
    pub maps: Arc<[PartitionMap]>,
    pub steering: Steering,
    pub grant: Grant,
    pub taps: Vec<Tap>,
    pub beat: u64,
    pub bounds: Option<Bounds>,
    /// End, and leave what is in memory to a successor.
    pub leaves: bool,
}

impl PartialEq for Orders {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.plan, &other.plan)
            && (Arc::ptr_eq(&self.maps, &other.maps) || self.maps == other.maps)
            && (self.steering, self.grant, &self.taps) == (other.steering, other.grant, &other.taps)
            && (self.beat, &self.bounds, self.leaves) == (other.beat, &other.bounds, other.leaves)
    }
}

/// What a job tells its worker.
#[derive(Default)]
pub struct Account {
    pub status: JobStatus,
    pub usage: Usage,
}

pub struct Shell {
    pub assignment: Assignment,
    pub discovers: bool,
    /// The bytes that each of its connectors may queue.
    pub connector_queue: usize,
    pub orders: watch::Receiver<Orders>,
    pub account: watch::Sender<Account>,
    pub flow: FlowControl,
    pub effort: Effort,
    pub services: Services,
}

/// What a running job is connected to. Dropping it ends its threads and tasks.
struct Links {
    mailbox: Mailbox,
    events: mpsc::Receiver<Result<Event, Fault>>,
    answers: mpsc::Sender<Result<Event, Fault>>,
    reader: Option<ReaderThread>,
    findings: Option<watch::Receiver<Findings>>,
    writers: Vec<mpsc::Sender<SinkCommand>>,
    logs: Vec<EpochLog>,
    commits: JoinSet<()>,
    calls: Calls,
}

async fn told_to_leave(mut orders: watch::Receiver<Orders>) {
    drop(orders.wait_for(|orders| orders.leaves).await);
}

/// The status of a job that has not read its logs yet.
pub fn starting() -> JobStatus {
    JobStatus {
        state: JobState::NeedSchedule.into(),
        reason: "reading its epoch log".into(),
        reason_code: "recovering".into(),
        event_watermark: BEGINNING,
        system_watermark: BEGINNING,
        ..JobStatus::default()
    }
}

impl Shell {
    /// Runs until it is dropped or told to leave, or until a fault that it cannot get past.
    pub async fn run(mut self, mut predecessor: Task) -> Option<Replica> {
        let kept = predecessor.join_next().await.and_then(Result::ok).flatten();
        let outcome = self.drive(Replica::of(&self.assignment, kept)).await;
        outcome.inspect_err(|fault| self.fail(fault)).ok()?
    }

    fn fail(&self, fault: &Fault) {
        let status = with_fault(self.account.borrow().status.clone(), fault);
        self.publish(JobStatus { drained: false, following: None, ..status });
    }

    fn logs(&self) -> (Vec<EpochLog>, watch::Receiver<Option<Fault>>) {
        let (outages, outage) = watch::channel(None);
        let Services { store, linger, .. } = &self.services;
        let log = |(partition, lease): &(tailrace_proto::Partition, u64)| {
            let id = PartitionId { pipeline: self.assignment.incarnation, partition: partition.id };
            let log = EpochLog::new(Arc::clone(store), id, *lease, outages.clone());
            EpochLog { linger: *linger, ..log }
        };
        (self.assignment.partitions.iter().map(log).collect(), outage)
    }

    async fn drive(&mut self, mut replica: Replica) -> Result<Option<Replica>, Fault> {
        let (logs, mut outage) = self.logs();
        let prepare = async {
            self.explaining(replica.catch_up(&self.assignment, &logs, None), &mut outage).await?;
            let job = replica.start(&self.assignment, time::now())?;
            let computations = job.bindings().map(|binding| binding.computation.clone()).collect();
            Ok::<_, Fault>((job, self.start_companions(computations).await?))
        };
        let (mut job, calls) = tokio::select! {
            prepared = prepare => prepared?,
            () = told_to_leave(self.orders.clone()) => return Ok(None),
        };
        let mut links = self.connect(&job, logs, calls)?;

        let started = Instant::now();
        let mut events = self.follow_orders(&links, true)?;
        let (mut published, mut slept) = (BEGINNING, 0);
        while !self.orders.borrow().leaves {
            let mut step = Step::new(time::now(), time::micros(started.elapsed()));
            step.slept = slept;
            let now = Instant::now();
            self.flow.limit(&mut step, now);
            events.iter().for_each(|event| links.calls.observe(event));
            let rows: usize = events.iter().map(Event::rows_in_frame).sum();
            events.drain(..).try_for_each(|event| job.handle(event, &mut step))?;
            job.step(&mut step)?;
            self.flow.settle(&job, &mut step, now);
            if step.is_due(published.saturating_add(STATUS_INTERVAL)) {
                published = step.tick;
                self.account.send_modify(|account| account.usage = job.usage());
                let status = job.status(outage.borrow().as_ref(), step.tick);
                let status = self.flow.explain(self.complete(status, &links), now);
                links.calls.use_only(job.companions().collect())?;
                self.publish(links.calls.explain(status, now));
            }
            let wait = (step.wake.saturating_sub(step.tick)).clamp(0, LONGEST_SLEEP);
            let deadline = started + Duration::from_micros((step.tick + wait) as u64);
            links.carry_out(step, &self.services.distributor, self.assignment.incarnation)?;

            // A turn can take milliseconds, so other jobs get theirs even if this one has more.
            tokio::task::yield_now().await;
            let reader = links.reader.as_mut().filter(|_| job.wants_source());
            let idle = Instant::now();
            let gathers = rows < FEW_ROWS && job.is_backlogged();
            let mailbox = &mut links.mailbox;
            let mail = async {
                if gathers {
                    tokio::time::sleep_until((now + GATHERING).into()).await;
                }
                mailbox.recv().await
            };
            tokio::select! {
                Some(event) = links.events.recv() => events.push(event?),
                Some(group) = mail => events.extend(group.into_iter().map(Event::Envelope)),
                Some(read) = async { reader?.events.recv().await } => events.extend(read),
                Some(()) = async { links.findings.as_mut()?.changed().await.ok() } => {}
                Ok(()) = self.orders.changed() => events.extend(self.follow_orders(&links, false)?),
                Ok(()) = outage.changed() => {}
                () = std::future::ready(()), if wait == 0 => {}
                () = tokio::time::sleep_until(deadline.into()), if wait > 0 => {}
            }
            slept = time::micros(idle.elapsed());
            links.gather(&mut events)?;
        }
        Ok(Replica::left_by(job, &self.assignment))
    }

    /// Waits for the logs to be read, and says so if the store is why that takes long.
    async fn explaining<T>(
        &self,
        reading: impl Future<Output = T>,
        outage: &mut watch::Receiver<Option<Fault>>,
    ) -> T {
        tokio::pin!(reading);
        loop {
            tokio::select! {
                read = &mut reading => return read,
                Ok(()) = outage.changed() => {
                    let following = self.account.borrow().status.following;
                    let status = JobStatus { following, ..starting() };
                    self.publish(outage.borrow().as_ref().map_or(status.clone(), |fault| with_fault(status, fault)));
                }
            }
        }
    }

    /// Waits until the function of each of these can be called, in its latest revision.
    async fn start_companions(&self, computations: Vec<String>) -> Result<Calls, Fault> {
        let companions = self.services.companions.clone();
        let mut calls =
            Calls::new(&self.assignment, companions, self.flow.clone(), self.effort.clone());
        'again: loop {
            let plan = Arc::clone(&self.orders.borrow().plan);
            let functions =
                || computations.iter().filter_map(|name| plan.computations.get(name)?.function());
            calls.use_only(functions().map(|function| &function.companion).collect())?;
            for function in functions() {
                let pool = calls.pool(&function.companion);
                let reason = format!("waiting for the companion `{}`", function.companion.name);
                let waiting = JobStatus { reason, reason_code: "starting".into(), ..starting() };
                self.publish(pool.trouble().map_or(waiting, |f| with_fault(starting(), &f)));
                if pool.ready(&function.name, function.swift).await?.is_none() {
                    continue 'again;
                }
            }
            return Ok(calls);
        }
    }

    fn connect(&self, job: &Job, logs: Vec<EpochLog>, calls: Calls) -> Result<Links, Fault> {
        let Assignment { plan, computation, partitions, .. } = &self.assignment;
        let (answers, events) = mpsc::channel(EVENTS);
        let writer = |slot| {
            let resources = self.services.resources.clone();
            let (name, effort) = (plan.name.clone(), self.effort.clone());
            writer::spawn(slot, name, self.connector_queue, resources, effort, answers.clone())
        };
        let writers = (0..job.sink_count()).map(writer).collect();

        let (mut reader, mut findings) = (None, None);
        if let Logic::Reader { source, .. } = &computation.logic {
            let resume = |(index, (partition, _)): (usize, &(tailrace_proto::Partition, u64))| {
                let stored = partition.source()?;
                let partition = SourcePartition {
                    name: stored.name.clone(),
                    start: stored.start,
                    detail: stored.detail.to_vec(),
                };
                job.resume(index)
                    .map(|(position, cursor)| (index, Resume { partition, position, cursor }))
            };
            let resumes = partitions.iter().enumerate().filter_map(resume).collect();
            let (effort, aside) =
                (self.effort.clone(), (!source.is_finite()).then(|| answers.clone()));
            reader = Some(ReaderThread::spawn(self.source(source)?, resumes, effort, aside));
            if !self.assignment.shadow {
                let start = |index| Some((index, job.resume(index)?.0));
                reader
                    .iter()
                    .for_each(|r| r.release((0..partitions.len()).filter_map(start).collect()));
            }
            if self.discovers {
                let finder = self.source(&discovery::starting_at(
                    source,
                    computation,
                    &self.assignment.maps,
                ))?;
                findings = Some(discovery::spawn(
                    finder,
                    computation.name.clone(),
                    source.is_finite(),
                    self.orders.clone(),
                ));
            }
        }
        let ids = logs.iter().map(|log| log.partition);
        let mailbox = self.services.distributor.register(ids, job::channel_schemas(computation));
        Ok(Links {
            mailbox,
            events,
            answers,
            reader,
            findings,
            writers,
            logs,
            commits: JoinSet::new(),
            calls,
        })
    }

    fn source(&self, source: &plan::Source) -> Result<Box<dyn Source>, Fault> {
        let Computation { input_schema, on_error, tuning, replay, .. } =
            &self.assignment.computation;
        let context = SourceContext {
            schema: input_schema.clone(),
            keep_raw: on_error.is_some(),
            max_batch_rows: tuning.max_batch_rows,
            max_batch_size: tuning.max_batch_size,
            max_message_size: tuning.max_message_size,
            buffer_size: self.connector_queue,
            resources: self.services.resources.clone(),
        };
        match replay {
            true => tailrace_connectors::replay(source, context),
            false => tailrace_connectors::source(source, context),
        }
    }

    fn follow_orders(&mut self, links: &Links, first: bool) -> Result<Vec<Event>, Fault> {
        let Orders { plan, maps, steering, grant, taps, beat, bounds, .. } =
            self.orders.borrow_and_update().clone();
        let mut events = vec![Event::Grant(grant), Event::Taps(taps)];
        if !Arc::ptr_eq(&plan, &self.assignment.plan) {
            self.retune(&plan, links)?;
            events.push(Event::Retune(plan));
        }
        let moved =
            !Arc::ptr_eq(&maps, &std::mem::replace(&mut self.assignment.maps, Arc::clone(&maps)));
        let Assignment { plan, computation, partitions, .. } = &self.assignment;
        if let ([(partition, _)], false, true) =
            (&partitions[..], computation.inputs.is_empty(), first || moved)
        {
            events.push(Event::Upstream(job::upstream(plan, &maps, computation, partition.id)));
        }
        events.push(Event::Steer(steering));
        events.extend(steering.shadowed.then_some(Event::Beat(beat)));
        events.extend(bounds.map(Event::Bounds));
        Ok(events)
    }

    fn retune(&mut self, plan: &Arc<Plan>, links: &Links) -> Result<(), Fault> {
        self.assignment.plan = Arc::clone(plan);
        let Some(new) = plan.computations.get(&self.assignment.computation.name) else {
            return Ok(());
        };
        let limits = |Computation { tuning, .. }: &Computation| {
            (tuning.max_batch_rows, tuning.max_batch_size, tuning.max_message_size)
        };
        let old = std::mem::replace(&mut self.assignment.computation, new.clone());
        if let (Some(reader), Logic::Reader { source, .. }, true) =
            (&links.reader, &new.logic, limits(&old) != limits(new))
        {
            reader.retune(self.source(source)?);
        }
        Ok(())
    }

    /// Adds what discovery has to say.
    fn complete(&self, mut status: JobStatus, links: &Links) -> JobStatus {
        if let Logic::Reader { source, .. } = &self.assignment.computation.logic {
            let name = &self.assignment.computation.name;
            let listed = self
                .orders
                .borrow()
                .maps
                .iter()
                .any(|map| map.computation == *name && !map.undiscovered);
            status.completed &= source.is_finite() && listed;
            if self.assignment.partitions.is_empty() && !status.completed {
                (status.event_watermark, status.system_watermark) = (BEGINNING, BEGINNING);
            }
        }
        match links.findings.as_ref().map(|findings| findings.borrow().clone()) {
            Some(Ok(discovery)) => JobStatus { discovery, ..status },
            Some(Err(fault)) if status.state() == JobState::Running => with_fault(status, &fault),
            _ => status,
        }
    }

    fn publish(&self, mut status: JobStatus) {
        status.last_error = match status.state() {
            JobState::Paused | JobState::Cancelled => Some(LastError {
                reason: status.reason.clone(),
                reason_code: status.reason_code.clone(),
                time: time::now(),
            }),
            _ => self.account.borrow().status.last_error.clone(),
        };
        let headline = |s: &JobStatus| {
            let read = s.places.values().filter(|_| self.assignment.shadow && !s.drained);
            let read = read.filter(|_| self.assignment.computation.inputs.is_empty());
            let read = read.fold(0, |sum: u64, place| sum.wrapping_add(place.position));
            let is_warm = s.following.is_some_and(|following| following.warm);
            (
                (
                    s.state,
                    s.needs_person,
                    s.drained,
                    s.completed,
                    s.discovery.is_some(),
                    s.caught_up,
                ),
                (s.yielded, s.level, s.settled.map(|s| s.beat), s.independent, is_warm, read),
            )
        };
        let news = headline(&status);
        let before = headline(&self.account.borrow().status);
        self.account.send_modify(|account| account.status = status);
        if before != news {
            self.services.news.notify_one();
        }
    }
}

impl Links {
    /// Takes whatever else has already arrived, so that one turn serves it all.
    fn gather(&mut self, events: &mut Vec<Event>) -> Result<(), Fault> {
        while let Ok(event) = self.events.try_recv() {
            events.push(event?);
        }
        let groups = std::iter::from_fn(|| self.mailbox.try_recv().ok()).take(ENVELOPES_A_TURN);
        events.extend(groups.flatten().map(Event::Envelope));
        while self.commits.try_join_next().is_some() {}
        Ok(())
    }

    fn carry_out(
        &mut self,
        step: Step,
        distributor: &MessageDistributor,
        pipeline: u64,
    ) -> Result<(), Fault> {
        distributor.send(pipeline, step.envelopes);
        for commit in step.commits {
            self.commits.spawn(write(
                self.logs[commit.partition].clone(),
                commit,
                self.answers.clone(),
            ));
        }
        if let Some(read) = step.table_read {
            let (log, answers) = (self.logs[0].clone(), self.answers.clone());
            self.commits.spawn(async move {
                let _ended = answers.send(read.run(&log).await.map(Event::Found)).await;
            });
        }
        step.calls.into_iter().for_each(|call| self.calls.make(call, self.answers.clone()));
        for (slot, command) in step.sink_commands {
            self.writers[slot]
                .try_send(command)
                .map_err(|_| internal("a sink's thread is not listening"))?;
        }
        if let Some(reader) = self.reader.as_ref().filter(|_| !step.releases.is_empty()) {
            reader.release(step.releases);
        }
        if let Some(reader) = self.reader.as_ref().filter(|_| !step.pauses.is_empty()) {
            reader.pause(step.pauses);
        }
        Ok(())
    }
}

/// Appends an epoch, and then writes its copy while later epochs go on.
async fn write(log: EpochLog, commit: Commit, answers: mpsc::Sender<Result<Event, Fault>>) {
    let Commit { partition, number, epoch, copy, table } = commit;
    let appended = log.append(number, epoch).await;
    let copy = copy.filter(|_| appended.is_ok());
    let heard = answers.send(appended.map(|()| Event::Committed(partition))).await;
    if let (Ok(()), Some(copy)) = (heard, copy) {
        let compacted = log.compact(number, copy, table).await;
        let _ended = answers.send(compacted.map(|()| Event::Compacted(partition))).await;
    }
}

/// Blocks this thread for `duration`, or until `done`.
fn sleep_unless(duration: Duration, done: impl Fn() -> bool) {
    let started = Instant::now();
    while started.elapsed() < duration && !done() {
        std::thread::sleep(POLL);
    }
}
