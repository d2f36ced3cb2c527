//! Where a source's batches wait, between the reader and the job, for quota, for slower
//! partitions, for a Swift function or for a shadow's live version. Nothing here has been sent, so a
//! job that ends just leaves it to be read again.

use std::collections::VecDeque;

use tailrace_connectors::source::{SourceBatch, SourceEvent};
use tailrace_model::fault::Fault;
use tailrace_model::plan::{Computation, Logic, Source};
use tailrace_model::time::{END, Micros};

use super::stage::Stage;
use super::{Input, Job, Phase};
use crate::distributor::Marks;
use crate::flow::Allowance;
use crate::messages::{batch_bytes, internal};
use crate::step::Step;

/// With this much waiting, no more is taken from the reader.
const MAX_BYTES: usize = 8 << 20;
const BATCH_OVERHEAD: usize = 1024;
const ROWS_A_TURN: usize = 32_768;
/// A partition with this many seconds of the rate waiting is paused, until half of that is left.
const DEEP: f64 = 1.0;

#[derive(Default)]
struct Queue {
    /// Each with the memory that it took on arrival, which cutting it does not free.
    batches: VecDeque<(SourceBatch, usize)>,
    records: usize,
    /// In the source.
    size: usize,
    /// The partition ends after these batches.
    finished: bool,
    paused: bool,
    /// In a shadow: only what is below this position may be taken.
    bound: Option<u64>,
}

pub struct Intake {
    queues: Vec<Queue>,
    /// The partitions with batches, next to be served first.
    order: VecDeque<usize>,
    /// Partitions share the quota. Otherwise they are served in the order that they are read.
    takes_turns: bool,
    /// A partition then takes one batch at a time.
    calls_functions: bool,
    bytes: usize,
    paused: usize,
    holding: bool,
    is_bounded: bool,
    /// Every batch is beyond its bound. Their partitions are paused, and must not keep others out.
    is_blocked: bool,
}

impl Intake {
    pub fn new(computation: &Computation, stage: &Stage, partitions: usize) -> Self {
        let in_order = matches!(
            &computation.logic,
            Logic::Reader { source: Source::File(files), .. } if files.finite
        );
        let queue = || Queue { bound: stage.muted.then_some(0), ..Queue::default() };
        Self {
            queues: std::iter::repeat_with(queue).take(partitions).collect(),
            order: VecDeque::new(),
            takes_turns: !in_order && partitions > 1,
            calls_functions: stage.lanes[0].functions().next().is_some(),
            bytes: 0,
            paused: 0,
            holding: false,
            is_bounded: stage.muted,
            is_blocked: false,
        }
    }

    pub fn bound(&mut self, partition: usize, position: u64) {
        let bound = &mut self.queues[partition].bound;
        *bound = bound.map(|bound| bound.max(position));
    }

    pub fn is_full(&self) -> bool {
        self.bytes >= MAX_BYTES && !self.is_blocked
    }

    pub fn is_empty(&self) -> bool {
        self.order.is_empty()
    }

    pub fn records(&self, partition: usize) -> u64 {
        self.queues[partition].records as u64
    }

    /// Returns the event if the job should have it at once.
    pub fn admit(&mut self, event: SourceEvent, step: &Step) -> Option<SourceEvent> {
        let is_limited = self.calls_functions
            || self.is_bounded
            || step.allowance.is_some()
            || step.drift.is_some();
        let waits = |partition: usize| !self.queues[partition].batches.is_empty();
        match event {
            SourceEvent::Batch(batch) if is_limited || !self.order.is_empty() => {
                let queue = &mut self.queues[batch.partition];
                if queue.batches.is_empty() {
                    self.order.push_back(batch.partition);
                }
                let bytes = memory(&batch);
                self.bytes += bytes;
                queue.records += batch.records();
                queue.size += batch.size;
                queue.batches.push_back((batch, bytes));
                None
            }
            // The reader is at the end, but the job is not. It is said again while it stays so.
            SourceEvent::CaughtUp { partition, .. }
                if waits(partition) || self.queues[partition].paused =>
            {
                None
            }
            SourceEvent::Finished { partition } if waits(partition) => {
                self.queues[partition].finished = true;
                None
            }
            event => Some(event),
        }
    }

    /// Joins the partition's first batches, up to about `limit` records. A stretch costs a call and
    /// a commit however small it is, so a trickle taken read by read would fall ever further behind.
    fn gather(&mut self, partition: usize, limit: usize) -> Result<(), Fault> {
        let (batches, mut records) = (&mut self.queues[partition].batches, 0);
        let has_room = |(batch, _): &&(SourceBatch, usize)| {
            let before = records;
            records += batch.records();
            before < limit
        };
        let count = batches.iter().take_while(has_room).count();
        if count > 1 {
            let (later, sizes): (_, Vec<usize>) = batches.drain(1..count).unzip();
            let (first, bytes) = &mut batches[0];
            first.extend(later).map_err(internal)?;
            self.bytes -= std::mem::replace(bytes, memory(first)) + sizes.iter().sum::<usize>();
            self.bytes += *bytes;
        }
        Ok(())
    }

    /// As much of the partition's first batch as `allowance` pays for, and `limit` records at most.
    /// `cursor` gives that of the batch before.
    fn take(
        &mut self,
        partition: usize,
        limit: usize,
        allowance: Option<&mut Allowance>,
        cursor: impl Fn() -> Vec<u8>,
    ) -> Option<SourceBatch> {
        let queue = &mut self.queues[partition];
        let (first, _) = queue.batches.front_mut()?;
        if let Some(bound) = queue.bound.filter(|&bound| bound < first.frontier) {
            let within = first.split_before(bound, cursor());
            queue.batches.push_front((within, 0));
        }
        let (first, bytes) = queue.batches.front_mut()?;
        let mut cut = None;
        if allowance.is_some() || limit < first.records() {
            let positions = first.all_positions();
            let most = limit.min(positions.len());
            let size = first.size * most / positions.len().max(1);
            let paid = allowance.map_or(most, |allowance| allowance.take(&positions[..most], size));
            cut = positions.get(paid).map(|&next| (paid, next));
        }
        let batch = match cut {
            Some((0, _)) => return None,
            Some((_, next)) => first.split_before(next, cursor()),
            None => {
                self.bytes -= *bytes;
                queue.batches.pop_front()?.0
            }
        };
        queue.records -= batch.records();
        queue.size -= batch.size;
        if self.takes_turns || queue.batches.is_empty() {
            self.order.retain(|&other| other != partition);
            self.order.extend((!queue.batches.is_empty()).then_some(partition));
        }
        Some(batch)
    }

    /// Pauses the partitions whose batches would otherwise crowd out those of the rest.
    fn steer(
        &mut self,
        is_ahead: impl Fn(usize) -> bool,
        frontier: impl Fn(usize) -> u64,
        step: &mut Step,
    ) {
        (self.paused, self.holding, self.is_blocked) = (0, false, self.is_bounded);
        for (partition, queue) in self.queues.iter_mut().enumerate() {
            let held = (queue.paused || !queue.batches.is_empty()) && is_ahead(partition);
            // A pause can cost a reader what it has fetched, so a short hold does without one.
            let crowds = queue.paused || queue.batches.len() > 1 || self.bytes > MAX_BYTES / 4;
            let deep = step.allowance.is_some_and(|allowance| {
                let most = if queue.paused { DEEP / 2.0 } else { DEEP };
                allowance.seconds(queue.records, queue.size) > most
            });
            let blocked = !queue.batches.is_empty() && queue.is_at_bound(frontier(partition));
            self.is_blocked &= blocked || queue.batches.is_empty();
            let hoards = blocked && (queue.paused || self.bytes > MAX_BYTES / 2);
            let paused = (held && crowds) || (deep && self.takes_turns) || hoards;
            if std::mem::replace(&mut queue.paused, paused) != paused {
                step.pauses.push((partition, paused));
            }
            self.paused += usize::from(paused);
            self.holding |= held;
        }
    }

    fn resume_all(&mut self, step: &mut Step) {
        (self.paused, self.holding, self.is_blocked) = (0, false, false);
        for (partition, queue) in self.queues.iter_mut().enumerate() {
            step.pauses.extend(std::mem::take(&mut queue.paused).then_some((partition, false)));
        }
    }
}

impl Queue {
    fn is_at_bound(&self, frontier: u64) -> bool {
        self.bound.is_some_and(|bound| frontier >= bound)
    }
}

fn memory(batch: &SourceBatch) -> usize {
    let raw = batch.raw.as_ref().map_or(0, |raw| raw.value_data().len());
    let bad: usize = batch.bad.iter().map(|bad| bad.raw.len() + bad.error.len()).sum();
    batch_bytes(&batch.rows) + batch.records() * 2 * size_of::<u64>() + raw + bad + BATCH_OVERHEAD
}

impl Job {
    /// The rows that it knows to be ahead of it.
    pub fn lag(&self) -> u64 {
        match &self.input {
            Input::Source(_) => {
                let waiting = || self.intake.order.iter().map(|&p| self.intake.records(p)).sum();
                self.source_lag().unwrap_or_else(waiting)
            }
            Input::Transform(input) => input.inbox.rows() as u64,
        }
    }

    /// The lowest watermark of a source's partitions that are neither idle nor finished.
    pub fn slowest(&self) -> Micros {
        let is_active = |&partition: &usize| {
            let origin = &self.partitions[partition].origins[0];
            origin.marks().idle.is_none() && !origin.is_closed()
        };
        let active = (0..self.partitions.len()).filter(is_active);
        active.map(|partition| self.watermark(partition)).min().unwrap_or(END)
    }

    /// Whether a partition is being held back for running ahead.
    pub fn is_holding(&self) -> bool {
        self.intake.holding
    }

    fn watermark(&self, partition: usize) -> Micros {
        match &self.input {
            Input::Source(input) => input.watermark(partition),
            Input::Transform(_) => END,
        }
    }

    /// The watermark above which a partition is held back. The slowest of all never is. A shadow
    /// is aligned by its bounds, and must be able to reach every one of them.
    fn ceiling(&self, step: &Step) -> Micros {
        step.drift
            .filter(|_| !self.stage.muted)
            .map_or(END, |drift| drift.others.min(self.slowest()).saturating_add(drift.max))
    }

    /// Takes the waiting batches that the step's limits let through.
    pub(super) fn take_in(&mut self, step: &mut Step) -> Result<(), Fault> {
        if let (Input::Source(input), true) = (&mut self.input, self.intake.calls_functions) {
            for (index, partition) in self.partitions.iter_mut().enumerate() {
                input.go_on(index, &mut self.stage, partition, &mut self.report, step)?;
                partition.origins[0].follow_terms(&self.stage);
            }
        }
        if self.intake.order.is_empty() && self.intake.paused == 0 {
            self.intake.holding = false;
            return Ok(());
        }
        for &partition in &self.intake.order {
            let origin = &mut self.partitions[partition].origins[0];
            if origin.marks().idle.is_some() {
                origin.promise(Marks { idle: None, ..origin.marks() }, false);
            }
        }
        let mut rows = 0;
        while self.has_room() {
            let Some(partition) = self.next_to_serve(step) else { break };
            if rows >= ROWS_A_TURN {
                step.wake_at(step.tick);
                break;
            }
            let Some(records) = self.serve(partition, step)? else { break };
            rows += records.max(1);
        }
        if self.phase != Phase::Working {
            self.intake.resume_all(step);
            return Ok(());
        }
        let ceiling = self.ceiling(step);
        let Input::Source(input) = &mut self.input else { return Ok(()) };
        let frontier = |partition: usize| self.partitions[partition].origins[0].frontier();
        self.intake.steer(|partition| input.watermark(partition) > ceiling, frontier, step);
        // Nobody should keep a batch open for rows that have to wait.
        input.backlog &= (rows > 0 || self.intake.calls_functions)
            && step.allowance.is_none_or(|left| left.wanted.is_none());
        Ok(())
    }

    fn has_room(&self) -> bool {
        self.reads() && self.waiting() < self.budget
    }

    fn next_to_serve(&self, step: &Step) -> Option<usize> {
        let ceiling = self.ceiling(step);
        let is_due = |&partition: &usize| match self.phase {
            Phase::Working => self.watermark(partition) <= ceiling,
            _ => self.partitions[partition].is_behind(),
        };
        let is_within = |&partition: &usize| {
            let frontier = self.partitions[partition].origins[0].frontier();
            !self.intake.queues[partition].is_at_bound(frontier)
        };
        let waiting = || self.intake.order.iter().copied().filter(is_within);
        let is_open = |&partition: &usize| self.partitions[partition].origins[0].is_open();
        if waiting().any(|partition| is_due(&partition)) {
            return waiting().filter(is_due).find(is_open);
        }
        // Batches that are held must not keep out those of the partition that they wait for.
        let waits_on_own = self.phase != Phase::Working || self.slowest() <= ceiling;
        let lowest = waiting().min_by_key(|&partition| self.watermark(partition));
        lowest.filter(|lowest| self.intake.is_full() && waits_on_own && is_open(lowest))
    }

    /// Returns how many records it took, unless there was no quota for one.
    fn serve(&mut self, partition: usize, step: &mut Step) -> Result<Option<usize>, Fault> {
        let Self { input: Input::Source(input), intake, stage, partitions, report, phase, .. } =
            self
        else {
            return Ok(None);
        };
        // A drain only replays what was paid for before.
        let allowance = step.allowance.as_mut().filter(|_| *phase == Phase::Working);
        let cursor = || input.resume(partition).unwrap_or_default().1;
        let limit = partitions[partition].origins[0].stretches.limit();
        if intake.calls_functions {
            intake.gather(partition, limit)?;
        }
        let Some(batch) = intake.take(partition, limit, allowance, cursor) else { return Ok(None) };
        let (records, queue) = (batch.records(), &intake.queues[partition]);
        input.on_event(SourceEvent::Batch(batch), stage, partitions, report, step)?;
        if queue.finished && queue.batches.is_empty() {
            let finished = SourceEvent::Finished { partition };
            input.on_event(finished, stage, partitions, report, step)?;
        }
        Ok(Some(records))
    }
}
