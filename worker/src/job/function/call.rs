//! Makes the next call: due timers or waiting messages, with their keys' states.

use std::sync::Arc;

use tailrace_model::fault::Fault;
use tailrace_model::key::Keys;
use tailrace_model::time::{BEGINNING, Micros};
use tailrace_proto::companion::Timer;

use super::{Flight, FunctionTransform};
use crate::distributor::{Inbox, Watermarks};
use crate::function::{Call, Caller, TimerId, to_arrow};
use crate::messages::internal;
use crate::step::Step;

/// A call takes no further key once it carries this much state.
const STATE_BYTES: usize = 32 << 20;

impl FunctionTransform {
    /// Makes the next call, if there is one to make, or reads the keys that it needs.
    pub(super) fn call(&mut self, inbox: &mut Inbox, step: &mut Step) -> Result<(), Fault> {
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
        let pace = if fires { &self.timers_pace } else { &self.messages_pace };
        if !pace.is_ready(step) {
            return Ok(());
        }
        let limit = pace.limit(&self.binding);
        let mut call = self.binding.call(Caller::Transform, &self.binding.terms, pace.is_trial());
        let flight = match fires {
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
        let pace = if fires { &mut self.timers_pace } else { &mut self.messages_pace };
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
            let slot = self.keyed.slot(keys.get(places.len()));
            let known = self.keyed.pinned().len();
            places.push(self.keyed.pin(slot));
            if self.keyed.pinned().len() > known {
                bytes += self.keyed.state(slot).len();
            }
        }
        picked.truncate(places.len());
        call.work.batch = Some(backlog.batch(&picked, places.clone())?);
        Ok(Some(Flight::Messages(picked, places)))
    }
}
