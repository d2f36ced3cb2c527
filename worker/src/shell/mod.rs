//! The async shell around a job: gathers its events, and carries out its effects.

mod calls;
mod discovery;
mod links;
mod patience;
mod reader;
mod standby;
mod status;
mod writer;

use std::sync::Arc;
use std::time::{Duration, Instant};

use tailrace_model::fault::Fault;
use tailrace_model::plan::{Computation, Logic, Plan};
use tailrace_model::time::{self, BEGINNING, MILLISECOND, Micros, SECOND};
use tailrace_proto::{Bounds, JobStatus, PartitionMap};
use tailrace_store::PartitionId;
use tokio::sync::watch;
use tokio::task::JoinSet;

use self::calls::Calls;
use self::links::Links;
pub use self::status::starting;
use crate::buffer_state_manager::{Grant, Usage};
use crate::flow::FlowControl;
use crate::hosted::Services;
use crate::job::{self, Assignment, Event, Replica, Steering, with_fault};
use crate::load::Effort;
use crate::log::EpochLog;
use crate::query::Tap;
use crate::step::Step;

const LONGEST_SLEEP: Micros = SECOND;
const POLL: Duration = Duration::from_millis(20);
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

async fn told_to_leave(mut orders: watch::Receiver<Orders>) {
    drop(orders.wait_for(|orders| orders.leaves).await);
}

impl Shell {
    /// Runs until it is dropped or told to leave, or until a fault that it cannot get past.
    pub async fn run(mut self, mut predecessor: Task) -> Option<Replica> {
        let kept = predecessor.join_next().await.and_then(Result::ok).flatten();
        let outcome = self.drive(Replica::of(&self.assignment, kept)).await;
        outcome.inspect_err(|fault| self.fail(fault)).ok()?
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
}

/// Blocks this thread for `duration`, or until `done`.
fn sleep_unless(duration: Duration, done: impl Fn() -> bool) {
    let started = Instant::now();
    while started.elapsed() < duration && !done() {
        std::thread::sleep(POLL);
    }
}
