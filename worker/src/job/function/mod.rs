//! A transform whose logic is a function: one call at a time, of messages or of due timers.
//!
//! State changes only when a call is answered, and the inbox's frontiers move with it. An epoch can
//! therefore be sealed while a call is out.

mod borrowed;

use std::sync::Arc;

use arrow::array::RecordBatch;
use tailrace_connectors::format::row_as_json;
use tailrace_connectors::source::BadRecord;
use tailrace_model::fault::Fault;
use tailrace_model::key::{self, Keys};
use tailrace_model::plan::{Computation, Function, Plan};
use tailrace_model::schema::Schema;
use tailrace_model::time::{self, BEGINNING, END, Micros};
use tailrace_proto::companion::{Clock, Timer};

use self::borrowed::Borrowed;
use super::transformation::{Transformation, Turn};
use super::upkeep::Upkeep;
use crate::distributor::{Inbox, Watermarks};
use crate::function::{
    Answer, Binding, Call, Caller, Checked, Fate, Keyed, Pace, Picked, TimerId, to_arrow,
};
use crate::messages::{batch, gather, internal};
use crate::operator::Delta;
use crate::spill::Index;
use crate::step::Step;

/// After so many calls that fire timers past the end of the input, they may never stop.
const ENDLESS: u32 = 10_000;
/// A call takes no further key once it carries this much state.
const STATE_BYTES: usize = 32 << 20;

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

    /// Makes the next call, if there is one to make, or reads the keys that it needs.
    fn call(&mut self, inbox: &mut Inbox, step: &mut Step) -> Result<(), Fault> {
        let yields = self.fired_last && inbox.has_messages() && !self.timers_pace.is_isolating();
        let wall = if self.draining || yields { BEGINNING } else { step.now };
        let messages_first = !self.borrowed.is_empty()
            && (self.messages_pace.is_isolating() || self.borrowed.is_mid_position());
        let fires = !messages_first && self.due(&inbox.watermarks, wall).next().is_some();
        let clocks = self.clocks(&inbox.watermarks, wall);
        if !fires && !messages_first && self.upkeep.spill.read_due(&clocks, step) {
            return Ok(());
        }
        let fired_before = std::mem::replace(&mut self.fired_last, fires);
        let pace = if self.fired_last { &self.timers_pace } else { &self.messages_pace };
        if !pace.is_ready(step) {
            return Ok(());
        }
        let limit = pace.limit(&self.binding);
        let mut call = self.binding.call(Caller::Transform, &self.binding.terms, pace.is_trial());
        let flight = match self.fired_last {
            true => self.add_timers(&mut call, &inbox.watermarks, wall, limit),
            false => {
                self.borrowed.refill(
                    inbox,
                    step.allowance.as_mut(),
                    limit,
                    self.binding.max_bytes,
                )?;
                let limit = limit.min(self.upkeep.spill.batch());
                let Some(flight) = self.add_messages(&mut call, limit, step)? else {
                    // It is still the messages' turn once their keys are here.
                    self.fired_last = fired_before && self.upkeep.spill.is_reading();
                    return Ok(());
                };
                flight
            }
        };
        let work = &mut call.work;
        (work.event_watermark, work.system_watermark) =
            (inbox.watermarks.event, inbox.watermarks.system);
        work.states = self.keyed.pinned_states();
        if !self.key.columns.is_empty() {
            work.keys = to_arrow(&self.key_rows(self.keyed.pinned())?)?;
        }
        let causes = work.timers.len() + work.batch.as_ref().map_or(0, |batch| batch.keys.len());
        self.was_full = causes >= self.binding.max_rows;
        let pace = if self.fired_last { &mut self.timers_pace } else { &mut self.messages_pace };
        pace.send(call, step);
        self.flight = Some(flight);
        Ok(())
    }

    fn add_timers(
        &mut self,
        call: &mut Call,
        input: &Watermarks,
        wall: Micros,
        limit: usize,
    ) -> Flight {
        let (mut timers, mut bytes) = (Vec::new(), 0);
        for (id, event_time) in self.due(input, wall).take(limit) {
            timers.push((id.clone(), self.stamp(id, event_time)));
            bytes += self.keyed.state(id.slot).len();
            if bytes > STATE_BYTES {
                break;
            }
        }
        let timer = |(id, event_time): &(TimerId, Micros)| Timer {
            key: self.keyed.pin(id.slot),
            clock: id.clock.into(),
            at: id.at,
            tag: id.tag.to_string(),
            event_time: *event_time,
        };
        call.work.timers = timers.iter().map(timer).collect();
        Flight::Timers(timers)
    }

    fn add_messages(
        &mut self,
        call: &mut Call,
        limit: usize,
        step: &mut Step,
    ) -> Result<Option<Flight>, Fault> {
        let Some((input, backlog)) = self.borrowed.first() else { return Ok(None) };
        let mut picked = backlog.pick(limit, self.binding.max_bytes)?;
        let group_by = &self.binding.function.inputs[input].group_by;
        let rows = &picked.messages.rows;
        let columns: Vec<_> = group_by.iter().map(|&c| Arc::clone(rows.column(c))).collect();
        let keys = Keys::encode(&columns, rows.num_rows()).map_err(internal)?;
        if self.upkeep.spill.is_used() && self.upkeep.spill.read_missing([&keys].into_iter(), step)
        {
            return Ok(None);
        }
        let (mut places, mut bytes) = (Vec::with_capacity(keys.len()), 0);
        while places.len() < keys.len() && bytes <= STATE_BYTES {
            let (slot, known) =
                (self.keyed.slot(keys.get(places.len())), self.keyed.pinned().len());
            places.push(self.keyed.pin(slot));
            bytes +=
                if self.keyed.pinned().len() > known { self.keyed.state(slot).len() } else { 0 };
        }
        picked.truncate(places.len());
        call.work.batch = Some(backlog.batch(&picked, places.clone())?);
        Ok(Some(Flight::Messages(picked, places)))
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

    fn land(&mut self, flight: Flight, answer: Answer, turn: &mut Turn) -> Result<(), Fault> {
        let tick = turn.step.tick;
        match flight {
            Flight::Messages(picked, places) => {
                if let Some(mut checked) = self.messages_pace.judge(answer, &self.binding, tick)? {
                    let slot = |keyed: &Keyed, cause: usize| keyed.pinned()[places[cause] as usize];
                    self.apply(&mut checked, &picked.messages.event_times, slot, turn);
                    self.borrowed.settle(&picked, &mut checked, turn)?;
                }
            }
            Flight::Timers(timers) => {
                if let Some(mut checked) = self.timers_pace.judge(answer, &self.binding, tick)? {
                    self.retire(&timers, &checked, turn)?;
                    let times: Vec<_> = timers.iter().map(|(id, t)| self.stamp(id, *t)).collect();
                    self.apply(&mut checked, &times, |_, cause| timers[cause].0.slot, turn);
                }
            }
        }
        self.keyed.unpin_all();
        self.upkeep.spill.on_worked();
        Ok(())
    }

    /// Deletes the timers that are done. Those that failed are bad records.
    fn retire(
        &mut self,
        timers: &[(TimerId, Micros)],
        checked: &Checked,
        turn: &mut Turn,
    ) -> Result<(), Fault> {
        let position = turn.partition.origins[0].outputs.next_position();
        let mut bad = Vec::new();
        for rejection in &checked.rejections {
            let TimerId { at, slot, tag, .. } = &timers[rejection.cause as usize].0;
            let raw = row_as_json(&self.key_rows(&[*slot])?, 0);
            let (key, at) = (String::from_utf8_lossy(&raw), time::display(*at));
            let error = format!("for the timer {tag:?} of key {key} at {at}, {}", rejection.error);
            bad.push(BadRecord { position, raw, error });
        }
        turn.made.set_aside(&turn.partition.name, &[], &bad, turn.report, turn.step.now)?;
        for ((id, _), _) in timers.iter().zip(&checked.fates).filter(|x| *x.1 != Fate::Left) {
            self.keyed.set_timer(id.clone(), None);
        }
        let sets_more = turn.inbox.watermarks.event == END && !checked.timer_changes.is_empty();
        self.calls_past_end = self.calls_past_end.saturating_add(sets_more.into());
        if self.calls_past_end == ENDLESS {
            turn.report.warn(format!(
                "the input of `{}` has ended, but its timers keep setting more. To complete, it \
                 must stop once the watermark is at the end",
                self.binding.computation
            ));
        }
        Ok(())
    }

    /// `times` and `slot` give each cause's event time and key.
    fn apply(
        &mut self,
        checked: &mut Checked,
        times: &[Micros],
        slot: impl Fn(&Keyed, usize) -> u32,
        turn: &mut Turn,
    ) {
        for (place, state) in checked.states.drain(..) {
            self.keyed.set_state(self.keyed.pinned()[place as usize], &state);
        }
        let expiries = &mut self.upkeep.expiries;
        for (cause, &time) in
            times.iter().enumerate().take(if expiries.is_active() { usize::MAX } else { 0 })
        {
            let slot = slot(&self.keyed, cause);
            match self.keyed.state(slot) {
                [] => expiries.on_emptied(self.keyed.key(slot)),
                _ => expiries.on_used(self.keyed.key(slot), time.max(turn.inbox.watermarks.event)),
            }
        }
        for change in checked.timer_changes.drain(..) {
            let (clock, at, cause) = (change.clock(), change.at, change.cause as usize);
            let usual = if clock == Clock::Event { at } else { times[cause] };
            let id = TimerId { clock, at, slot: slot(&self.keyed, cause), tag: change.tag.into() };
            self.keyed.set_timer(id, (!change.cancel).then(|| change.event_time.unwrap_or(usual)));
        }
        for emitted in checked.outputs.drain(..) {
            let stream = &self.binding.outputs[emitted.output].0;
            turn.made.push(stream, emitted.rows, gather(times, &emitted.lineage));
        }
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
