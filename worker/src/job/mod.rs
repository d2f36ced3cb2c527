//! A job, as a state machine: events and the time go in, and a [`Step`]'s effects come out.
//!
//! Its input, a source's reader or a transform's inbox, feeds one origin a partition. A source's
//! messages are sent at once, since they can be read again. A transform's are sealed into an epoch
//! with its state and frontiers, and sent only when that is durable, while the next epoch fills.
//! Either way the origin keeps them until every consumer and sink has acknowledged them.

mod aggregation;
mod batching;
mod diagnosis;
mod ends;
mod function;
mod hot_keys;
mod intake;
mod made;
mod origin;
mod outputs;
mod partition;
mod pulse;
mod recovery;
mod report;
mod rest;
mod settling;
mod sink;
mod sink_queue;
mod source;
mod source_clock;
mod stage;
mod status;
mod steering;
mod stretch;
#[cfg(test)]
mod tests;
mod transform;
mod transformation;
mod upkeep;

use std::collections::HashMap;
use std::sync::Arc;

pub use recovery::{Assignment, Replica};
pub use sink::SinkEvent;
pub use stage::{channel_schemas, key_range, upstream};
pub use status::with_fault;
pub use steering::Steering;
use tailrace_connectors::source::SourceEvent;
use tailrace_model::fault::{Fault, FaultKind};
use tailrace_model::plan::{Companion, Plan};
use tailrace_model::time::Micros;
use tailrace_proto::{BatchEnd, Bounds};

use self::batching::Pace;
use self::ends::Ends;
use self::intake::Intake;
use self::partition::Partition;
use self::pulse::Pulse;
use self::report::Report;
use self::settling::Settling;
use self::sink::SinkDriver;
use self::source::SourceInput;
use self::stage::Stage;
use self::steering::Yield;
use self::transform::TransformInput;
use crate::buffer_state_manager::{Grant, Meter, Usage};
use crate::distributor::{Envelope, Marks, Upstream};
use crate::function::{Answer, Binding, Caller};
use crate::query::Tap;
use crate::spill::Found;
use crate::step::Step;

pub enum Event {
    Envelope(Envelope),
    /// The commit in flight for this partition is durable.
    Committed(usize),
    Compacted(usize),
    /// The answer to a read of the state table.
    Found(Found),
    Source(SourceEvent),
    /// Where a partition ends, from a reader that the job has no room for.
    SourceEnd(usize, u64),
    /// Why the source cannot be read, or that it can again.
    SourceFault(Option<Fault>),
    Sink(usize, SinkEvent),
    Answered(Caller, Answer),
    Upstream(Upstream),
    /// The same Spec, under a new DynamicSpec.
    Retune(Arc<Plan>),
    Grant(Grant),
    Taps(Vec<Tap>),
    Steer(Steering),
    /// The leader's logical clock, for a job whose pipeline has a shadow.
    Beat(u64),
    /// How far a shadow's job may go.
    Bounds(Bounds),
}

impl Event {
    pub fn rows_in_frame(&self) -> usize {
        match self {
            Self::Envelope(Envelope::Frame(frame)) => {
                frame.messages.as_ref().map_or(0, |it| it.len())
            }
            _ => 0,
        }
    }
}

enum Input {
    Source(Box<SourceInput>),
    Transform(Box<TransformInput>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Working,
    Draining,
    /// All that it took in is acknowledged, and it takes no more.
    Drained,
}

pub struct Job {
    computation: String,
    stage: Stage,
    input: Input,
    intake: Intake,
    ends: Ends,
    partitions: Vec<Partition>,
    /// Each partition's index, by id.
    indices: HashMap<u64, usize>,
    sinks: Vec<SinkDriver>,
    phase: Phase,
    steering: Steering,
    yielding: Option<Yield>,
    /// The event watermark that it had come to at a cut.
    level: Option<Micros>,
    settling: Settling,
    /// The bytes that may wait for acknowledgement.
    budget: usize,
    batch_rows: usize,
    /// Since when the budget has been used up.
    full_since: Option<Micros>,
    source_outage: Option<Fault>,
    report: Report,
    pulse: Pulse,
}

impl Job {
    pub fn sink_count(&self) -> usize {
        self.sinks.len()
    }

    fn origins(&self) -> impl Iterator<Item = &origin::Origin> {
        self.partitions.iter().flat_map(|partition| &partition.origins)
    }

    /// The functions that it calls.
    pub fn bindings(&self) -> impl Iterator<Item = &Binding> {
        let own = match &self.input {
            Input::Source(_) => None,
            Input::Transform(input) => input.logic.binding(),
        };
        let swift = self.stage.lanes.iter().flat_map(stage::Lane::functions);
        own.into_iter().chain(swift.map(|function| &function.binding))
    }

    /// Theirs, and the earlier revisions that it has yet to move on from.
    pub fn companions(&self) -> impl Iterator<Item = &Arc<Companion>> {
        let earlier = self.origins().flat_map(|origin| origin.stretches.companions());
        self.bindings().map(|binding| &binding.terms.companion).chain(earlier)
    }

    pub fn usage(&self) -> Usage {
        let output = Meter {
            held: self.waiting(),
            moved: self.origins().map(origin::Origin::emitted).sum(),
        };
        match &self.input {
            Input::Source(_) => Usage { input: None, output, ..Usage::default() },
            Input::Transform(input) => {
                let (held, moved) = input.inbox.usage();
                let (hot, state) = (input.logic.hot_memory(), input.logic.whole_memory());
                Usage { input: Some(Meter { held, moved }), output, state, hot }
            }
        }
    }

    /// The bytes that wait for acknowledgement.
    fn waiting(&self) -> usize {
        self.origins().map(origin::Origin::bytes).sum()
    }

    fn retune(&mut self, plan: &Plan) {
        if let Some(computation) = plan.computations.get(&self.computation) {
            self.batch_rows = computation.tuning.max_batch_rows;
            match &mut self.input {
                Input::Source(input) => input.retune(&computation.tuning),
                Input::Transform(input) => input.retune(plan, computation),
            }
        }
        self.stage.lanes.iter_mut().for_each(|lane| lane.retune(plan));
        for (slot, driver) in self.stage.slots.iter_mut().zip(&mut self.sinks) {
            let Some(sink) = plan.sinks.get(&slot.sink.name) else { continue };
            driver.outdated |= sink.target != slot.sink.target
                || sink.tuning.max_message_size != slot.sink.tuning.max_message_size;
            slot.sink = sink.clone();
        }
    }

    /// For a source: where a partition's reader goes on, and its cursor, unless it is finished.
    pub fn resume(&self, partition: usize) -> Option<(u64, Vec<u8>)> {
        match &self.input {
            Input::Source(source) => source.resume(partition),
            Input::Transform(_) => None,
        }
    }

    /// Whether to take more from the source.
    pub fn wants_source(&self) -> bool {
        self.reads() && self.full_since.is_none() && !self.intake.is_full()
    }

    /// A drain first replays all that a consumer or a sink already has, so that every one of them
    /// stops at the same position.
    fn reads(&self) -> bool {
        let behind = || self.partitions.iter().any(Partition::is_behind);
        let reads = match self.phase {
            Phase::Working => !self.steering.held,
            Phase::Draining => behind(),
            Phase::Drained => false,
        };
        reads && self.report.pause.is_none() && !self.is_yielding()
    }

    /// After an error, from here or from `step`, the job must not be driven again.
    pub fn handle(&mut self, event: Event, step: &mut Step) -> Result<(), Fault> {
        let Self { stage, partitions, report, .. } = self;
        match (event, &mut self.input) {
            (Event::Envelope(Envelope::Ack(ack)), _) => {
                let origin = &ack.channel.origin;
                let lane = stage.lanes.iter().position(|lane| lane.name == origin.lane);
                if let (Some(&partition), Some(lane)) = (self.indices.get(&origin.partition), lane)
                {
                    partitions[partition].origins[lane].on_ack(stage, &ack);
                }
            }
            (Event::Envelope(Envelope::Frame(frame)), Input::Transform(input)) => {
                input.hot_keys.observe(&frame);
                input.inbox.on_frame(frame)
            }
            (Event::Upstream(upstream), Input::Transform(input)) => {
                input.inbox.set_upstream(upstream)
            }
            (Event::Source(event), Input::Source(input)) => {
                if self.ends.observe(&event)
                    && let Some(event) = self.intake.admit(event, step)
                {
                    input.on_event(event, stage, partitions, report, step)?
                }
            }
            (Event::Answered(Caller::Swift { partition, lane }, answer), _) => {
                partitions[partition].origins[lane].stretches.on_answer(answer)
            }
            (Event::Answered(_, answer), Input::Transform(input)) => input.logic.on_answer(answer),
            (Event::Found(found), Input::Transform(input)) => input.spill_mut().on_found(found),
            (
                Event::Envelope(_)
                | Event::Upstream(_)
                | Event::Source(_)
                | Event::Answered(..)
                | Event::Found(_),
                _,
            ) => {}
            (Event::SourceEnd(partition, end), _) => self.ends.on_seen(partition, end),
            (Event::SourceFault(Some(fault)), _) if fault.kind != FaultKind::Retry => {
                report.pause(fault)
            }
            (Event::SourceFault(outage), _) => self.source_outage = outage,
            (Event::Committed(partition), input) => {
                partitions[partition].on_committed();
                match input {
                    // The live version's positions are those that lag tools should show.
                    Input::Source(_) if stage.muted => {}
                    Input::Source(_) => {
                        step.releases.push((partition, partitions[partition].origins[0].stored()))
                    }
                    Input::Transform(input) => input.on_committed(step.tick),
                }
            }
            (Event::Compacted(partition), input) => {
                partitions[partition].on_compacted();
                if let Input::Transform(input) = input {
                    input.spill_mut().on_compacted(u64::MAX);
                }
            }
            (Event::Sink(slot, event), input) => {
                if let (SinkEvent::Opened(progress), false) = (&event, self.sinks[slot].has_opened)
                {
                    check_opening(&stage.slots[slot], input, partitions, progress)?;
                }
                self.sinks[slot].on_event(event, stage, partitions, report, step)?
            }
            (Event::Retune(plan), _) => self.retune(&plan),
            (Event::Grant(grant), input) => {
                self.budget = grant.output;
                if let Input::Transform(input) = input {
                    input.inbox.set_budget(grant.input);
                    input.spill_mut().set_grant(grant.state);
                }
            }
            (Event::Taps(taps), _) => stage.taps = taps,
            (Event::Steer(steering), _) => self.steer(steering, step.now),
            (Event::Beat(beat), _) => self.settling.beat = beat,
            (Event::Bounds(bounds), _) => self.bound(&bounds),
        }
        Ok(())
    }

    pub fn step(&mut self, step: &mut Step) -> Result<(), Fault> {
        self.take_in(step)?;
        self.send_outputs(step)?;
        let room = self.budget.saturating_sub(self.waiting());
        let changes_terms = self.origins().any(|origin| origin.stretches.is_draining);
        let is_yielding = self.is_yielding();
        let is_halting = self.phase != Phase::Working || self.report.pause.is_some() || is_yielding;
        let ending = is_halting || changes_terms;

        let forced = match ending {
            true if is_yielding => Some(BatchEnd::HandOver),
            true => Some(BatchEnd::Drain),
            false => (room < self.budget / 2).then_some(BatchEnd::Memory),
        };
        let pace = Pace { forced, backlog: self.is_backlogged(), at_end: self.is_at_end() };
        for sink in &mut self.sinks {
            sink.step(&self.stage, &mut self.partitions, pace, step)?;
        }
        let Self { stage, partitions, report, .. } = self;
        match &mut self.input {
            Input::Source(input) => input.step(stage, partitions, ending, step),
            Input::Transform(input) => {
                // A quarter of the budget an epoch lets one fill while others commit and are sent.
                let room = if is_yielding { 0 } else { room.min(self.budget / 4) };
                if self.phase != Phase::Drained && report.pause.is_none() {
                    input.work(&partitions[0], room, report, step);
                }
                input.seal(
                    stage,
                    &mut partitions[0],
                    ending || input.made_bytes() >= room,
                    report,
                    step,
                )?;
                input.inbox.acknowledge(step);
                input.hot_keys.step(step.tick);
                input.spill_mut().step(step.tick);
            }
        }
        self.promise(step);
        self.full_since = (room == 0).then(|| self.full_since.unwrap_or(step.tick));
        self.finish_drain(step);
        self.finish_yield(step);
        self.settling.step(&self.input, &self.partitions, step.now);
        self.take_pulse(step.tick, step.slept);
        Ok(())
    }

    /// Takes committed outputs through the Swift computations, to the outboxes and sink queues.
    fn send_outputs(&mut self, step: &mut Step) -> Result<(), Fault> {
        let backlog = self.is_backlogged();
        let first_stored = usize::from(matches!(self.input, Input::Source(_)));
        for (index, partition) in self.partitions.iter_mut().enumerate() {
            for lane in first_stored..partition.origins.len() {
                let origin = &partition.origins[lane];
                if origin.furthest() > origin.outputs.next_position() {
                    return Err(store_behind(&partition.name));
                }
                loop {
                    let origin = &mut partition.origins[lane];
                    origin.follow_terms(&self.stage);
                    origin.begin_stored(self.batch_rows, self.budget, step.tick)?;
                    let computed = partition.compute(&mut self.stage, index, lane, step)?;
                    let Some((flow, frontier)) = computed else { break };
                    let origin = &mut partition.origins[lane];
                    let marks = Marks { idle: None, ..origin.marks() };
                    origin.emit(&self.stage, &flow, frontier, marks, backlog)?;
                    self.report.on_sent(&partition.name, flow, step.now);
                }
                let origin = &mut partition.origins[lane];
                origin.outputs.release(origin.acknowledged());
            }
        }
        Ok(())
    }

    /// Brings the watermarks of origins with stored outputs up to date, and sends what is due.
    fn promise(&mut self, step: &mut Step) {
        let backlog = self.is_backlogged();
        for partition in &mut self.partitions {
            if let (Input::Transform(input), false) = (&self.input, self.phase == Phase::Drained) {
                let marks = input.marks(partition, step.now);
                partition.origins[0].promise(marks, backlog);
            }
            for (index, lane) in self.stage.lanes.iter().enumerate() {
                let Some(slot) = lane.parent.map(|slot| &self.stage.slots[slot]) else { continue };
                let parent = &partition.origins[slot.lane];
                // Refusals can come until the sink has taken the last row.
                if parent.sinks[slot.index].rows() == 0
                    && partition.origins[index].outputs.all_sent()
                {
                    let marks = parent.marks();
                    partition.origins[index].promise(Marks { event: marks.system, ..marks }, false);
                }
            }
            partition.origins.iter_mut().for_each(|origin| origin.send(step));
        }
    }

    pub fn is_backlogged(&self) -> bool {
        match &self.input {
            Input::Source(input) => input.backlog,
            Input::Transform(input) => input.is_backlogged(),
        }
    }

    /// Whether it has taken all the input that there is for now.
    fn is_at_end(&self) -> bool {
        match &self.input {
            Input::Source(input) => {
                self.ends.are_reached() && self.intake.is_empty() && !input.is_reading()
            }
            Input::Transform(input) => !input.is_backlogged(),
        }
    }

    /// Whether all that it has taken in is acknowledged, and the log says so.
    fn is_settled(&self) -> bool {
        let quiet = match &self.input {
            Input::Source(_) => true,
            Input::Transform(input) => input.is_quiet(),
        };
        quiet
            && self.partitions.iter().all(|partition| {
                partition.origins.iter().all(origin::Origin::is_settled) && partition.is_stored()
            })
    }
}

/// A target that this job has not written to yet cannot have more than the log had. Comparing with
/// the present outputs would miss that, once a replay has made as many again.
fn check_opening(
    slot: &stage::Slot,
    input: &Input,
    partitions: &[Partition],
    progress: &[u64],
) -> Result<(), Fault> {
    let is_stored = slot.lane > 0 || matches!(input, Input::Transform(_));
    for (partition, &progress) in partitions.iter().zip(progress).filter(|_| is_stored) {
        if progress > partition.origins[slot.lane].outputs.restored_position() {
            return Err(store_behind(&partition.name));
        }
    }
    Ok(())
}

fn store_behind(partition: &str) -> Fault {
    let message = format!(
        "a consumer or a sink has more of {partition}'s output than the store has: the store has \
         gone back, or been restored from an old backup. Restore its latest state, or start afresh"
    );
    Fault::needs_person("store_behind", message)
}
