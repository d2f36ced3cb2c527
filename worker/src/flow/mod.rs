//! What holds one job back: its throttler, and the alignment of its source.
//!
//! The worker exchanges figures with the leader in its heartbeats. The job's shell turns them into
//! the limits of each [`Step`], and the job keeps to those.

mod alignment;
mod allowance;
mod throttle;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

pub use alignment::Drift;
pub use allowance::Allowance;
use tailrace_model::plan::Plan;
use tailrace_model::time;
use tailrace_proto::{
    FlowOrders, FlowReport, HELD_BACK, JobState, JobStatus, SourceStanding, THROTTLED,
};

use self::alignment::Alignment;
use self::throttle::Throttle;
use crate::job::Job;
use crate::step::Step;

/// How often a job that holds a partition back looks for new figures.
const POLL: Duration = Duration::from_millis(20);
/// How long a job that had to wait counts as waiting.
const LATELY: Duration = Duration::from_millis(500);

#[derive(Debug, Default)]
struct Limits {
    throttles: Vec<Throttle>,
    /// Which of them limits its input. Functions take from any by hand.
    input: Option<usize>,
    /// A drain waits for all that was sent to a transform, which at a low rate could take days.
    lifted: bool,
    lag: u64,
    alignment: Option<Alignment>,
}

/// Shared by a job and its worker, so that a share which the worker reports is already in force.
#[derive(Debug, Clone, Default)]
pub struct FlowControl(Arc<Mutex<Limits>>);

impl FlowControl {
    fn lock(&self) -> MutexGuard<'_, Limits> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `draining` says that some job of the pipeline has been told to drain.
    pub fn configure(&self, plan: &Plan, computation: &str, draining: bool, now: Instant) {
        let Some(computation) = plan.computations.get(computation) else { return };
        let (tuning, mut limits) = (&computation.tuning, self.lock());
        limits.lifted = draining && !computation.inputs.is_empty();
        let mut before = std::mem::take(&mut limits.throttles);
        for (name, &throttler) in plan.throttlers.iter().filter(|(name, _)| tuning.claims(name)) {
            let kept = before.extract_if(.., |throttle| throttle.name == *name).next();
            let mut throttle = kept.unwrap_or_else(|| Throttle::new(name.clone(), throttler, now));
            throttle.retune(throttler, now);
            limits.throttles.push(throttle);
        }
        limits.input =
            limits.throttles.iter().position(|t| tuning.throttler.as_ref() == Some(&t.name));
        limits.alignment = tuning.max_drift.map(|max_drift| {
            let kept = limits.alignment.take();
            Alignment { max_drift, ..kept.unwrap_or_else(|| Alignment::new(max_drift, now)) }
        });
    }

    pub fn report(&self, job: u64, report: &mut FlowReport, now: Instant) {
        let Limits { throttles, lag, alignment, .. } = &mut *self.lock();
        report.claims.extend(throttles.iter_mut().map(|throttle| throttle.claim(job, *lag, now)));
        report.standings.extend(alignment.as_ref().map(|alignment| SourceStanding {
            job,
            slowest: alignment.slowest,
            holding: alignment.is_holding(now),
        }));
    }

    pub fn obey(&self, job: u64, orders: &FlowOrders, now: Instant) {
        let Limits { throttles, alignment, .. } = &mut *self.lock();
        for quota in orders.quotas.iter().filter(|quota| quota.job == job) {
            throttles.iter_mut().for_each(|throttle| throttle.obey(quota, now));
        }
        if let Some(alignment) = alignment
            && let Some(floor) = orders.floors.iter().find(|floor| floor.job == job)
        {
            (alignment.others, alignment.heard_at) = (floor.others, now);
        }
    }

    /// Before a turn.
    pub fn limit(&self, step: &mut Step, now: Instant) {
        let Limits { throttles, input, lifted, alignment, .. } = &mut *self.lock();
        step.allowance = input.filter(|_| !*lifted).map(|input| throttles[input].allow(now));
        step.drift = alignment.as_ref().map(|alignment| alignment.drift(now));
    }

    /// After the turn that began at `now`.
    pub fn settle(&self, job: &Job, step: &mut Step, now: Instant) {
        let Limits { throttles, input, lag, alignment, .. } = &mut *self.lock();
        if !throttles.is_empty() {
            *lag = job.lag();
        }
        if let Some(allowance) = step.allowance {
            let wait = input.and_then(|input| throttles[input].settle(allowance, now));
            if allowance.wanted.is_some() {
                step.wake_at(step.tick + time::micros(wait.unwrap_or_default()));
            }
        }
        if let Some(alignment) = alignment {
            alignment.slowest = job.slowest();
            alignment.held_at = job.is_holding().then_some(now).or(alignment.held_at);
        }
        if job.is_holding() {
            step.wake_at(step.tick + time::micros(POLL));
        }
    }

    /// Quota for a function: from `least` to `most`, or how long to wait before asking again.
    /// Nothing, if the job has no share of that throttler.
    pub fn acquire(
        &self,
        throttler: &str,
        least: u64,
        most: u64,
        now: Instant,
    ) -> Option<Result<u64, Duration>> {
        let mut limits = self.lock();
        let throttle = limits.throttles.iter_mut().find(|throttle| throttle.name == throttler)?;
        let mut allowance = throttle.allow(now);
        let amount = allowance.take_amount(least, most);
        Some(throttle.settle(allowance, now).map_or(Ok(amount), Err))
    }

    pub fn refund(&self, throttler: &str, amount: u64) {
        let mut limits = self.lock();
        let throttles = limits.throttles.iter_mut().filter(|throttle| throttle.name == throttler);
        throttles.for_each(|throttle| throttle.refund(amount as f64));
    }

    /// Says why a job that has no other trouble is not going faster.
    pub fn explain(&self, mut status: JobStatus, now: Instant) -> JobStatus {
        if status.state() != JobState::Running || !status.reason_code.is_empty() {
            return status;
        }
        let limits = self.lock();
        if let Some(throttle) = limits.throttles.iter().find(|t| t.is_waiting(now)) {
            status.reason_code = THROTTLED.into();
            status.reason = format!("throttled by `{}`", throttle.name);
        } else if limits.alignment.as_ref().is_some_and(|alignment| alignment.is_holding(now)) {
            status.reason_code = HELD_BACK.into();
            status.reason = "a partition is more than `max_drift` ahead of the slowest".into();
        }
        status
    }
}

fn is_recent(at: Option<Instant>, now: Instant) -> bool {
    at.is_some_and(|at| now.saturating_duration_since(at) < LATELY)
}
