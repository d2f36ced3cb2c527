//! One move, from its start to its outcome.
//!
//! ```text
//! pending ─ copying ─┬─ yielding ─ switching ─ done      a job
//!                    └─ done                             a standby
//! ```

use std::time::Instant;

use tailrace_proto::r#move::{Cause, State};
use tailrace_proto::{self as proto, JobState};

use crate::config::Settings;
use crate::job_manager::JobManager;
use crate::pipeline::Pipeline;

/// How it ended, and why.
pub type Outcome = (State, String);

#[derive(Debug)]
pub struct Move {
    pub report: proto::Move,
    /// Of the pipeline's record.
    pub key: String,
    /// The job or the standby that moves.
    pub subject: u64,
    /// The standby that takes its place.
    copy: u64,
    /// The job goes to a standby that it already had, which then goes the other way.
    is_swap: bool,
    deadline: Option<Instant>,
}

fn cancelled(why: &str) -> Outcome {
    (State::Cancelled, why.to_owned())
}

impl Move {
    pub fn new(key: &str, subject: u64, report: proto::Move) -> Self {
        Self { report, key: key.to_owned(), subject, copy: 0, is_swap: false, deadline: None }
    }

    pub fn involves(&self, worker: &str) -> bool {
        self.report.from == worker || self.report.to == worker
    }

    fn is_in_place(&self, pipeline: &Pipeline) -> bool {
        pipeline.jobs.get(self.subject).is_some_and(|tracked| !tracked.revoked)
            || pipeline.standbys.get(self.subject).is_some()
    }

    pub fn start(
        &mut self,
        pipeline: &mut Pipeline,
        manager: &mut JobManager,
        deadline: Instant,
    ) -> Result<(), Outcome> {
        let proto::Move { partitions: group, to, .. } = &self.report;
        if !self.is_in_place(pipeline) || pipeline.moving.contains(group) {
            return Err(cancelled("it was moved or replaced meanwhile"));
        }
        let there = pipeline.standbys.of(group).find(|tracked| tracked.standby.worker == *to);
        self.copy = match there.map(|tracked| tracked.standby.id) {
            Some(id) if !self.report.standby => {
                self.is_swap = true;
                id
            }
            _ if pipeline.holders(group).contains(&to.as_str()) => {
                return Err(cancelled("that worker has a copy already"));
            }
            _ => self
                .add_standby(to.clone(), pipeline, manager)
                .ok_or_else(|| cancelled("that worker has gone"))?,
        };
        pipeline.moving.insert(group.clone());
        self.report.set_state(State::Copying);
        self.deadline = Some(deadline);
        Ok(())
    }

    fn add_standby(
        &self,
        worker: String,
        pipeline: &mut Pipeline,
        manager: &mut JobManager,
    ) -> Option<u64> {
        let partitions = pipeline.partitions(&self.report.computation, &self.report.partitions);
        let computation =
            pipeline.computations.iter().find(|c| c.name == self.report.computation)?;
        pipeline.standbys.add(computation, partitions, worker, manager)
    }

    /// Returns its outcome, once it has one.
    pub fn advance(
        &mut self,
        pipeline: &mut Pipeline,
        manager: &mut JobManager,
        settings: &Settings,
        now: Instant,
    ) -> Option<Outcome> {
        let is_late = self.deadline.is_some_and(|deadline| now >= deadline);
        let outcome = match self.wait(pipeline, manager) {
            Ok(waiting) if is_late => {
                (State::TimedOut, format!("after {:?}, {waiting}", settings.move_timeout))
            }
            Ok(waiting) => {
                self.report.reason = waiting;
                return None;
            }
            Err(outcome) => outcome,
        };
        self.finish(outcome.0, pipeline, manager);
        Some(outcome)
    }

    /// Goes on as far as it can, and returns what it is then waiting for.
    fn wait(&mut self, pipeline: &mut Pipeline, manager: &JobManager) -> Result<String, Outcome> {
        let done = || (State::Done, String::new());
        let new = (pipeline.jobs.holding(&self.report.partitions))
            .find(|tracked| tracked.job.continues == self.copy)
            .and_then(|tracked| pipeline.jobs.get(tracked.job.id));
        if let Some(new) = new {
            let reason = match &new.status {
                _ if self.report.standby => {
                    return Err(cancelled("its copy took over from the job"));
                }
                Some(status) if status.state() != JobState::NeedSchedule => return Err(done()),
                Some(status) => &status.reason,
                None => "waiting for its worker",
            };
            self.report.set_state(State::Switching);
            return Ok(format!("the new job has not started: {reason}"));
        }
        if !self.is_in_place(pipeline) {
            return Err(cancelled("it was moved or replaced meanwhile"));
        }
        let copy = pipeline
            .standbys
            .get(self.copy)
            .filter(|_| manager.instance(&self.report.to).is_some());
        let copy = copy.ok_or_else(|| cancelled("that worker has gone, or is leaving"))?;
        if self.report.state() == State::Copying && !copy.is_warm() {
            return Ok(format!("the copy has not caught up: {}", copy.reason()));
        }
        let is_cutting = pipeline.cut.is_some();
        let Some(old) = pipeline.jobs.get_mut(self.subject) else { return Err(done()) };
        if is_cutting {
            return Ok("the pipeline is at a cut".to_owned());
        }
        old.job.yields = true;
        // One that has failed has no epoch to finish.
        if old.reports(|status| status.yielded || status.needs_person) {
            old.successor = Some(self.copy);
            self.report.set_state(State::Switching);
            return Ok("the lease has not been switched".to_owned());
        }
        self.report.set_state(State::Yielding);
        let unfinished = old.status.as_ref().map(|status| status.unfinished.as_str());
        Ok(unfinished
            .filter(|text| !text.is_empty())
            .unwrap_or("the job has not answered")
            .to_owned())
    }

    fn finish(&self, state: State, pipeline: &mut Pipeline, manager: &mut JobManager) {
        pipeline.moving.remove(&self.report.partitions);
        pipeline.wake();
        let is_leaving = self.report.cause() == Cause::Leaving;
        if state == State::Done {
            pipeline.standbys.remove(self.subject);
            if self.is_swap && !is_leaving {
                self.add_standby(self.report.from.clone(), pipeline, manager);
            }
            return;
        }
        match pipeline.jobs.get_mut(self.subject) {
            // Its worker will go in any case, and the lease makes that as safe as a crash.
            Some(old) if is_leaving && state == State::TimedOut => old.successor = Some(self.copy),
            old => {
                old.into_iter().for_each(|old| (old.job.yields, old.successor) = (false, None));
                if !self.is_swap {
                    pipeline.standbys.remove(self.copy);
                }
            }
        }
    }
}
