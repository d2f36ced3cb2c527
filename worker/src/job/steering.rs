//! The ways in which the layout brings a job to a halt: a drain, a cut, and a yield.

use tailrace_model::time::{Micros, SECOND};
use tailrace_proto::{Bounds, PipelineLayout};

use super::origin::Origin;
use super::{Input, Job, Phase};
use crate::step::Step;

/// A job that has yielded goes on after this long, in case the leader has gone.
const LONGEST_YIELD: Micros = SECOND;

/// What the layout tells a running job.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Steering {
    pub drain: bool,
    cut: bool,
    level: Option<Micros>,
    yields: bool,
    pub shadowed: bool,
    pinned: bool,
    /// Its source's `after` is not met yet.
    pub held: bool,
}

impl Steering {
    pub fn of(pipeline: &PipelineLayout, job: &tailrace_proto::Job) -> Self {
        let tailrace_proto::Job { drain, cut, level, yields, held, .. } = *job;
        let PipelineLayout { shadowed, pinned, .. } = *pipeline;
        Self { drain, cut, level, yields, shadowed, pinned, held }
    }
}

/// Yielding only saves the successor some work. The lease is what makes the switch safe.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Yield {
    Finishing,
    Finished { at: Micros },
    Lapsed,
}

impl Job {
    pub(super) fn steer(&mut self, steering: Steering, now: Micros) {
        if self.steering.held && !steering.held {
            self.ends.on_released(now);
        }
        self.steering = steering;
        self.yielding = steering.yields.then(|| self.yielding.unwrap_or(Yield::Finishing));
        let is_pinned = steering.pinned || self.phase == Phase::Drained;
        self.partitions.iter_mut().for_each(|partition| partition.is_pinned = is_pinned);
        if steering.drain && self.phase == Phase::Working {
            self.phase = Phase::Draining;
        }
        if let Input::Transform(input) = &mut self.input {
            input.logic.set_draining(self.phase != Phase::Working);
            if let Some(level) = steering.level.filter(|_| self.level.is_some()) {
                input.inbox.watermarks.event = input.inbox.watermarks.event.max(level);
            }
        }
    }

    pub(super) fn bound(&mut self, bounds: &Bounds) {
        match &mut self.input {
            Input::Source(_) => {
                for (id, &position) in &bounds.positions {
                    self.indices.get(id).inspect(|&&index| self.intake.bound(index, position));
                }
            }
            Input::Transform(input) if self.level.is_none() => {
                let ceiling = &mut input.inbox.watermarks.ceiling;
                *ceiling = bounds.event_watermark.max(*ceiling);
                input.logic.bound_clocks(bounds.clock);
            }
            Input::Transform(_) => {}
        }
    }

    /// Whether it takes no input, to finish its epoch.
    pub(super) fn is_yielding(&self) -> bool {
        self.yielding.is_some_and(|yielding| yielding != Yield::Lapsed)
    }

    pub(super) fn finish_yield(&mut self, step: &mut Step) {
        if self.yielding == Some(Yield::Finishing) && self.unfinished().is_none() {
            self.yielding = Some(Yield::Finished { at: step.tick });
        }
        if let Some(Yield::Finished { at }) = self.yielding
            && step.is_due(at + LONGEST_YIELD)
        {
            self.yielding = Some(Yield::Lapsed);
            step.wake_at(step.tick);
        }
    }

    /// The epoch in flight, and what it is waiting for.
    pub(super) fn unfinished(&self) -> Option<String> {
        let (is_calling, is_reading, is_open) = match &self.input {
            Input::Source(_) => (false, false, false),
            Input::Transform(input) => {
                (input.logic.is_calling(), input.spill().is_reading(), input.is_dirty())
            }
        };
        let writing = self.sinks.iter().position(|s| s.has_work(&self.stage, &self.partitions));
        self.partitions.iter().filter(|_| self.report.pause.is_none()).find_map(|partition| {
            let (name, sealed) = (&partition.name, partition.sealed());
            let (epoch, cause) = if partition.is_committing() {
                (sealed, "the store".to_owned())
            } else if is_reading {
                (sealed + 1, "its state table".to_owned())
            } else if is_calling || partition.origins.iter().any(|o| o.stretches.current.is_some())
            {
                (sealed + 1, "a function".to_owned())
            } else if is_open {
                (sealed + 1, "its end".to_owned())
            } else {
                (sealed, format!("the sink `{}`", self.stage.slots[writing?].sink.name))
            };
            Some(format!("epoch {epoch} of {name} is waiting for {cause}"))
        })
    }

    pub(super) fn finish_drain(&mut self, step: &mut Step) {
        if self.phase != Phase::Draining || !self.has_last_watermark(step) || !self.is_settled() {
            return;
        }
        step.wake_at(step.tick);
        self.phase = Phase::Drained;
        for partition in &mut self.partitions {
            partition.is_pinned = true;
            partition.origins.iter_mut().for_each(Origin::on_drained);
            let mut changed = false;
            for queue in partition.origins.iter_mut().flat_map(|origin| &mut origin.sinks) {
                changed |= !std::mem::replace(&mut queue.drained, true);
            }
            if changed {
                partition.await_record();
            }
        }
    }

    /// With a watermark still to come, a successor could fire timers for consumers that have
    /// drained, and take no more. Idleness leaves each partition's a little different, so at a cut
    /// they all go on to the highest.
    fn has_last_watermark(&mut self, step: &Step) -> bool {
        let Input::Transform(input) = &mut self.input else { return true };
        let inbox = &mut input.inbox;
        let has_last_marks = inbox.await_last_marks();
        if !self.steering.cut {
            return has_last_marks;
        }
        if has_last_marks && !inbox.has_messages() && self.level.is_none() {
            inbox.advance_watermarks(step.now);
            inbox.watermarks.ceiling = inbox.watermarks.event;
            self.level = Some(inbox.watermarks.event);
            return false;
        }
        self.level.is_some() && self.steering.level.is_some_and(|at| inbox.watermarks.event >= at)
    }

    pub fn is_drained(&self) -> bool {
        self.phase == Phase::Drained && self.partitions.iter().all(|p| p.is_stored())
    }
}
