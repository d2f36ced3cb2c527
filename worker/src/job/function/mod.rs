//! A transform whose logic is a function: one call at a time, of messages or of due timers.
//!
//! State changes only when a call is answered, and the inbox's frontiers move with it. An epoch can
//! therefore be sealed while a call is out.

mod answer;
mod borrowed;
mod call;

use arrow::array::RecordBatch;
use tailrace_model::fault::Fault;
use tailrace_model::key;
use tailrace_model::plan::{Computation, Function, Plan};
use tailrace_model::schema::Schema;
use tailrace_model::time::{self, BEGINNING, END, Micros};
use tailrace_proto::companion::Clock;

use self::borrowed::Borrowed;
use super::transformation::{Transformation, Turn};
use super::upkeep::Upkeep;
use crate::distributor::{Inbox, Watermarks};
use crate::function::{Answer, Binding, Keyed, Pace, Picked, TimerId};
use crate::messages::{batch, internal};
use crate::operator::Delta;
use crate::spill::Index;

/// The call that is out.
enum Flight {
    /// With the place of each one's key.
    Messages(Picked, Vec<u32>),
    /// Each with its event timestamp.
    Timers(Vec<(TimerId, Micros)>),
}

pub struct FunctionTransform {
    binding: Binding,
    key: Schema,
    keyed: Keyed,
    upkeep: Upkeep,
    borrowed: Borrowed,
    messages_pace: Pace,
    timers_pace: Pace,
    flight: Option<Flight>,
    answer: Option<Answer>,
    /// The highest that the output watermark has been, short of the end.
    floor: Micros,
    /// So that timers on the wall clock cannot starve messages, they take turns.
    fired_last: bool,
    /// The last call had as many messages or timers as any may.
    was_full: bool,
    draining: bool,
    clock_limit: Micros,
    calls_past_end: u32,
}

impl FunctionTransform {
    pub fn new(plan: &Plan, known_as: u64, computation: &Computation, function: &Function) -> Self {
        Self {
            binding: Binding::new(&plan.name, computation, function),
            key: computation.key(),
            keyed: Keyed::default(),
            upkeep: Upkeep::default(),
            borrowed: Borrowed::new(known_as),
            messages_pace: Pace::default(),
            timers_pace: Pace::default(),
            flight: None,
            answer: None,
            floor: BEGINNING,
            fired_last: false,
            was_full: false,
            draining: false,
            clock_limit: END,
            calls_past_end: 0,
        }
    }

    /// At the end of the input, every timer is due. `wall` is the time on that clock.
    fn clocks(&self, input: &Watermarks, wall: Micros) -> [(Index, Micros); 4] {
        let bounded =
            |now: Micros| if input.event == END { END } else { now.min(self.clock_limit) };
        [
            (Index::Event, input.event),
            (Index::System, bounded(input.system)),
            (Index::Wall, bounded(wall)),
            (Index::Expiry, self.upkeep.expiries.horizon(self.expiry_time(input))),
        ]
    }

    /// Those that are in memory.
    fn due(&self, input: &Watermarks, wall: Micros) -> impl Iterator<Item = (&TimerId, Micros)> {
        let clocks =
            [Clock::Event, Clock::System, Clock::Wall].into_iter().zip(self.clocks(input, wall));
        clocks.flat_map(|(clock, (_, now))| self.keyed.timers().due(clock, now))
    }

    fn next_timer(&self, clock: Clock, index: Index) -> Option<Micros> {
        self.keyed.timers().next(clock).into_iter().chain(self.upkeep.spill.next(index)).min()
    }

    /// A timer that is due is a use of its key, and so comes before any later expiry.
    fn expiry_time(&self, input: &Watermarks) -> Micros {
        self.next_event_timer()
            .filter(|_| input.event != END)
            .map_or(input.event, |at| at.min(input.event))
    }

    fn expire(&mut self, input: &Watermarks) {
        for key in self.upkeep.expiries.expire(self.expiry_time(input)).iter() {
            let slot = self.keyed.slot(key);
            self.keyed.set_state(slot, &[]);
            self.upkeep.spill.on_worked();
        }
    }

    fn key_rows(&self, slots: &[u32]) -> Result<RecordBatch, Fault> {
        let types: Vec<_> = self.key.columns.iter().map(|column| column.ty.clone()).collect();
        let columns = key::decode(slots.iter().map(|&slot| self.keyed.key(slot)), &types);
        batch(&self.key.arrow(), columns.map_err(internal)?, slots.len())
    }

    /// A timer that does not hold the watermark must not make late messages either.
    fn stamp(&self, id: &TimerId, event_time: Micros) -> Micros {
        if id.clock == Clock::Event { event_time } else { event_time.max(self.floor) }
    }

    fn raise_floor(&mut self, input: &Watermarks) {
        self.floor = Some(self.output_watermark(input)).filter(|&w| w != END).unwrap_or(self.floor);
    }
}

impl Transformation for FunctionTransform {
    fn retune(&mut self, plan: &Plan, computation: &Computation) {
        if let Some(function) = computation.function() {
            self.binding = Binding::new(&plan.name, computation, function);
        }
    }

    fn work(&mut self, mut turn: Turn, room: usize) -> Result<bool, Fault> {
        let landed = self.answer.take().and_then(|answer| Some((self.flight.take()?, answer)));
        let worked = landed.is_some();
        if let Some((flight, answer)) = landed {
            self.land(flight, answer, &mut turn)?;
        }
        let Turn { inbox, made, step, .. } = turn;
        inbox.advance_watermarks(step.now);
        self.raise_floor(&inbox.watermarks);
        if self.flight.is_some() || self.upkeep.spill.is_reading() {
            return Ok(worked);
        }
        self.expire(&inbox.watermarks);
        let may_grow = self.needs_keys() || !self.upkeep.is_full(self.memory());
        // Only sealing makes room, and that must wait for the end of the position.
        if may_grow && (made.bytes() < room || self.borrowed.is_mid_position()) {
            self.call(inbox, step)?;
            let next =
                self.next_timer(Clock::Wall, Index::Wall).filter(|&at| at <= self.clock_limit);
            let is_waiting = self.flight.is_some() || self.upkeep.spill.is_reading();
            if let Some(at) = next.filter(|_| !is_waiting && !self.draining) {
                // It may be due already, behind a retry's wait.
                step.wake_at(step.tick.saturating_add((at - step.now).max(time::MILLISECOND)));
            }
        }
        Ok(worked)
    }

    fn on_answer(&mut self, answer: Answer) {
        self.answer = Some(answer);
    }

    fn begin(&mut self, is_shadow: bool) {
        (self.messages_pace, self.timers_pace) = (Pace::default(), Pace::default());
        self.draining = false;
        self.clock_limit = if is_shadow { BEGINNING } else { END };
    }

    fn bound_clocks(&mut self, limit: Micros) {
        self.clock_limit = limit;
    }

    fn next_clock_timer(&self) -> Option<Micros> {
        let system = self.next_timer(Clock::System, Index::System);
        system.into_iter().chain(self.next_timer(Clock::Wall, Index::Wall)).min()
    }

    /// Timers on the wall clock could keep a drain from ever ending, so they wait for the next job.
    fn set_draining(&mut self, draining: bool) {
        self.draining = draining;
    }

    fn is_calling(&self) -> bool {
        self.flight.is_some()
    }

    fn next_event_timer(&self) -> Option<Micros> {
        self.next_timer(Clock::Event, Index::Event)
    }

    fn needs_keys(&self) -> bool {
        self.flight.is_some()
            || self.is_mid_position()
            || (self.fired_last && self.timers_pace.is_isolating())
    }

    fn binding(&self) -> Option<&Binding> {
        Some(&self.binding)
    }

    fn is_mid_position(&self) -> bool {
        self.borrowed.is_mid_position()
    }

    fn timer_hold(&self) -> Micros {
        let spilled = [Index::Event, Index::Hold].map(|index| self.upkeep.spill.next(index));
        spilled.into_iter().flatten().fold(self.keyed.timers().hold(), Micros::min)
    }

    fn output_watermark(&self, input: &Watermarks) -> Micros {
        match input.event == END && self.next_clock_timer().is_some() {
            true => self.floor,
            false => input.event.min(self.timer_hold()).max(self.floor),
        }
    }

    fn has_work(&self, input: &Watermarks) -> bool {
        self.flight.is_some()
            || self.due(input, BEGINNING).next().is_some()
            || self.upkeep.spill.has_work(&self.clocks(input, BEGINNING))
    }

    fn is_behind(&self, _: &Inbox) -> bool {
        self.was_full && (self.flight.is_some() || self.upkeep.spill.is_reading())
    }

    fn is_dirty(&self) -> bool {
        self.keyed.is_dirty()
    }

    fn take_delta(&mut self) -> Result<Delta, String> {
        Ok(Delta { cells: self.keyed.take_delta()?, fired_through: Some(self.floor) })
    }

    fn snapshot(&self) -> Result<Delta, String> {
        Ok(Delta { cells: self.keyed.snapshot()?, fired_through: Some(self.floor) })
    }

    fn restore(&mut self, delta: Delta) -> Result<(), String> {
        self.floor = delta.fired_through.unwrap_or(self.floor);
        delta.cells.iter().try_for_each(|cells| self.keyed.restore(cells))
    }

    fn evict(&mut self) -> Result<Delta, String> {
        Ok(Delta { cells: std::mem::take(&mut self.keyed).snapshot()?, fired_through: None })
    }

    fn memory(&self) -> usize {
        self.keyed.memory()
    }

    fn upkeep(&self) -> &Upkeep {
        &self.upkeep
    }

    fn upkeep_mut(&mut self) -> &mut Upkeep {
        &mut self.upkeep
    }
}
