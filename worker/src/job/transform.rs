//! The input of a transform job: fills epochs from its inbox and its timers, and seals them.

use std::collections::{BTreeMap, BTreeSet};

use tailrace_model::fault::Fault;
use tailrace_model::key::KeyRange;
use tailrace_model::plan::{Computation, Plan};
use tailrace_model::time::{self, BEGINNING, END, MILLISECOND, Micros, SECOND};
use tailrace_proto::{InputFrontier, Parent, Watermarks};
use tailrace_store::Lease;

use super::Assignment;
use super::hot_keys::HotKeys;
use super::made::Made;
use super::partition::Partition;
use super::report::Report;
use super::rest::Rest;
use super::stage::Stage;
use super::transformation::{Transformation, Turn};
use crate::distributor::{Idle, Inbox, Marks};
use crate::log::{Commit, Epoch, Spilled, Spills};
use crate::messages::internal;
use crate::spill::Spill;
use crate::step::Step;

/// A backlog that stops for this long is waiting on something, perhaps on this very epoch.
const LULL: Micros = 40 * MILLISECOND;
const SYSTEM_WATERMARK_INTERVAL: Micros = SECOND;

/// A transform's state while its log is replayed.
pub struct Restoring {
    logic: Box<dyn Transformation>,
    inputs: BTreeMap<(u64, String, String), InputFrontier>,
    watermarks: Watermarks,
}

impl Restoring {
    pub fn new(logic: Box<dyn Transformation>) -> Self {
        Self {
            logic,
            inputs: BTreeMap::new(),
            watermarks: Watermarks { event: BEGINNING, system: BEGINNING },
        }
    }

    pub fn apply(&mut self, epoch: Epoch) -> Result<(), String> {
        self.inputs.extend(epoch.inputs.into_iter().map(keyed));
        self.watermarks = epoch.watermarks.unwrap_or(self.watermarks);
        self.logic.replay(epoch.delta, epoch.spilled)
    }

    pub fn on_compacted(&mut self, as_of: u64) {
        self.logic.upkeep_mut().spill.on_compacted(as_of);
    }

    pub fn memory(&self) -> usize {
        self.logic.whole_memory()
    }

    /// `parents` are those that it still depends on.
    pub fn start(
        self,
        assignment: &Assignment,
        range: KeyRange,
        parents: Vec<Parent>,
        lease: Lease,
        now: Micros,
    ) -> TransformInput {
        let Assignment { plan, maps, computation, leases, budget, shadow, .. } = assignment;
        let Self { mut logic, inputs, watermarks } = self;
        logic.begin(*shadow);
        logic.upkeep_mut().spill.begin(range, parents);
        let origins: BTreeSet<_> = maps.iter().flat_map(|m| &m.partitions).map(|p| p.id).collect();
        let inputs = inputs.into_values().filter(|input| origins.contains(&input.partition));
        let inputs: Vec<_> = inputs.collect();
        let mut input = TransformInput {
            range,
            inbox: Inbox::new(
                lease,
                leases.clone(),
                range,
                &inputs,
                watermarks.event,
                watermarks.system,
                *budget,
            ),
            logic,
            hot_keys: HotKeys::new(computation),
            stored: watermarks,
            made: Made::new(computation),
            interval: 0,
            opened_at: None,
            worked_at: 0,
            rest: Rest::BETWEEN_EPOCHS,
            sealed: Marks::NONE,
            committed: Marks::NONE,
            abandoned: false,
            full_since: None,
        };
        input.retune(plan, computation);
        if *shadow {
            input.inbox.watermarks.ceiling = BEGINNING;
        }
        input.sealed = input.output_marks(now);
        input.committed = input.sealed;
        input
    }
}

pub struct TransformInput {
    range: KeyRange,
    pub inbox: Inbox,
    pub logic: Box<dyn Transformation>,
    pub hot_keys: HotKeys,
    /// The input's, in the last record that has any.
    stored: Watermarks,
    made: Made,
    interval: Micros,
    /// When the open epoch first had something to store.
    opened_at: Option<Micros>,
    worked_at: Micros,
    rest: Rest,
    /// The output's watermarks. Only committed ones are sent, so none ever goes back.
    sealed: Marks,
    committed: Marks,
    /// The open epoch met a bad record that may not pass, and will never be committed.
    abandoned: bool,
    /// Since when its state has been waiting to spill.
    pub full_since: Option<Micros>,
}

impl TransformInput {
    /// It must have drained.
    pub fn into_restoring(self) -> Restoring {
        let inputs = self.inbox.snapshot().into_iter().map(keyed).collect();
        Restoring { logic: self.logic, inputs, watermarks: self.stored }
    }

    pub fn retune(&mut self, plan: &Plan, computation: &Computation) {
        self.interval = time::micros(computation.tuning.max_batch_interval);
        self.logic.upkeep_mut().expiries.ttl = computation.tuning.state_ttl.map(time::micros);
        self.logic.retune(plan, computation);
    }

    pub fn spill(&self) -> &Spill {
        &self.logic.upkeep().spill
    }

    pub fn spill_mut(&mut self) -> &mut Spill {
        &mut self.logic.upkeep_mut().spill
    }

    /// Fires timers and takes messages, while the output has `room` bytes left.
    pub fn work(
        &mut self,
        partition: &Partition,
        room: usize,
        report: &mut Report,
        step: &mut Step,
    ) {
        if self.abandoned {
            return;
        }
        let Self { inbox, made, logic, .. } = self;
        let mut turn = Turn { inbox, made, partition, report, step };
        match logic.land(&mut turn).and_then(|()| logic.work(turn, room)) {
            Ok(true) => self.worked_at = step.tick,
            Ok(false) => {}
            Err(fault) => self.abandon(fault, report),
        }
    }

    fn abandon(&mut self, fault: Fault, report: &mut Report) {
        self.abandoned = true;
        self.made.take();
        report.pause(fault);
    }

    /// Seals the open epoch if it is time. `hurry` ends it whatever its size.
    pub fn seal(
        &mut self,
        stage: &Stage,
        partition: &mut Partition,
        hurry: bool,
        report: &mut Report,
        step: &mut Step,
    ) -> Result<(), Fault> {
        let acknowledged = partition.origins[0].acknowledged();
        let is_whole = !self.abandoned && !self.logic.is_mid_position();
        let is_full = self.logic.is_full();
        self.full_since = is_full.then(|| self.full_since.unwrap_or(step.tick));
        let spills = is_full
            && partition.may_spill()
            && !self.logic.needs_keys()
            && !self.spill().is_reading();
        // What an earlier job spilled reaches the table before anything more does.
        let resumes = self.spill().is_writing() && !partition.is_compacting();
        let ends =
            is_whole && (spills || resumes || self.epoch_ends(stage, partition, hurry, step));
        if partition.is_committing() || !(ends || partition.is_due(acknowledged, hurry, step)) {
            return Ok(());
        }
        let Self { inbox, made, logic, .. } = self;
        if is_whole
            && let Err(fault) = logic.end_epoch(Turn { inbox, made, partition, report, step })
        {
            self.abandon(fault, report);
        }
        let mut epoch = Epoch { range: Some(self.range), ..Epoch::default() };
        if self.abandoned || !is_whole {
            step.commits.push(partition.seal(stage, 0, acknowledged, epoch, step.tick));
            return Ok(());
        }

        for (stream, rows, event_times) in self.made.take() {
            partition.origins[0].outputs.push("", &stream, rows, event_times, step.now);
        }
        let watermarks = &self.inbox.watermarks;
        self.stored = Watermarks { event: watermarks.event, system: watermarks.system };
        epoch.watermarks = Some(self.stored);
        epoch.inputs = self.inbox.seal();
        epoch.delta = self.logic.take_changes().map_err(internal)?;
        (self.sealed, self.opened_at) = (self.output_marks(step.now), None);

        let mut commit = partition.seal(stage, 0, acknowledged, epoch, step.tick);
        commit.epoch.spilled = self.spill().record(false);
        if spills || resumes || partition.wants_copy(self.logic.hot_memory()) {
            self.add_copy(partition, &mut commit, spills && !resumes).map_err(internal)?;
        }
        self.rest.on_begun(step.tick);
        step.commits.push(commit);
        Ok(())
    }

    fn add_copy(
        &mut self,
        partition: &mut Partition,
        commit: &mut Commit,
        spills: bool,
    ) -> Result<(), String> {
        let as_of = commit.number;
        if spills {
            self.logic.spill(as_of)?;
        }
        let spills = spills.then_some(Spills::Own { as_of });
        commit.epoch.spilled = self.spill().record(true).map(|it| Spilled { spills, ..it });
        commit.table = self.spill().table();
        let copy = partition.start_copy(commit);
        (copy.inputs, copy.spilled) = (self.inbox.snapshot(), self.spill().record(true));
        copy.delta = self.logic.whole_snapshot()?;
        Ok(())
    }

    /// Epochs size themselves: short when someone is waiting on one, long when nobody is.
    fn epoch_ends(
        &mut self,
        stage: &Stage,
        partition: &Partition,
        hurry: bool,
        step: &mut Step,
    ) -> bool {
        let (marks, watched) = (self.output_marks(step.now), is_watched(stage));
        let closes = marks == Marks::ENDED && self.sealed != Marks::ENDED;
        let moved = watched && marks.event > self.sealed.event;
        if !(closes || moved || self.is_dirty()) {
            let system_moved = watched && marks.system > self.sealed.system;
            return system_moved && step.is_due(partition.sealed_at() + SYSTEM_WATERMARK_INTERVAL);
        }
        let full_at = self.opened_at.get_or_insert(step.tick).saturating_add(self.interval);
        let awaited = moved || self.logic.emits_each_epoch() || self.made.bytes() > 0;
        let deadline = match (self.is_backlogged(), awaited) {
            _ if hurry || closes => return true,
            (true, _) => full_at.min(self.worked_at + LULL),
            (false, true) => return self.rest.is_over(step),
            (false, false) => full_at,
        };
        step.is_due(deadline)
    }

    pub fn on_committed(&mut self, tick: Micros) {
        self.rest.on_finished(tick);
        self.inbox.on_committed();
        self.committed = self.sealed;
    }

    /// What may be promised downstream, once every committed output has been sent.
    pub fn marks(&self, partition: &Partition, now: Micros) -> Marks {
        let still = !self.is_dirty() && !self.has_work() && partition.origins[0].outputs.all_sent();
        let current = still
            && self.output_marks(now).event == self.committed.event
            && self.committed != Marks::ENDED;
        let idle = self.inbox.watermarks.idle().filter(|_| current);
        Marks {
            idle: idle.map(|idle| Idle { hold: idle.hold.min(self.logic.timer_hold()), ..idle }),
            ..self.committed
        }
    }

    fn output_marks(&self, now: Micros) -> Marks {
        match self.logic.output_watermark(&self.inbox.watermarks) {
            END => Marks::ENDED,
            event => Marks { event, system: self.inbox.watermarks.system.min(now), idle: None },
        }
    }

    fn has_work(&self) -> bool {
        self.logic.has_work(&self.inbox.watermarks)
    }

    pub fn is_dirty(&self) -> bool {
        self.inbox.is_dirty() || self.logic.has_changes() || self.made.bytes() > 0
    }

    pub fn is_backlogged(&self) -> bool {
        (self.inbox.backlog() && self.inbox.is_dirty()) || self.logic.is_behind(&self.inbox)
    }

    /// Whether it has nothing left to process or to seal.
    pub fn is_quiet(&self) -> bool {
        !self.abandoned
            && self.opened_at.is_none()
            && !self.is_dirty()
            && !self.inbox.has_messages()
            && !self.has_work()
            && !self.spill().is_writing()
    }

    pub fn made_bytes(&self) -> usize {
        self.made.bytes()
    }
}

fn keyed(input: InputFrontier) -> ((u64, String, String), InputFrontier) {
    ((input.partition, input.lane.clone(), input.stream.clone()), input)
}

/// Whether any transform reads this one's watermarks. If none does, they alone are not stored.
fn is_watched(stage: &Stage) -> bool {
    stage.lanes.iter().any(|lane| !lane.routes.is_empty())
}
