//! Takes in a call's answer: its states, timers, outputs and bad records.

use tailrace_connectors::format::row_as_json;
use tailrace_connectors::source::BadRecord;
use tailrace_model::fault::Fault;
use tailrace_model::time::{self, END, Micros};
use tailrace_proto::companion::Clock;

use super::{Flight, FunctionTransform};
use crate::function::{Answer, Checked, Fate, Keyed, TimerId};
use crate::job::transformation::Turn;
use crate::messages::gather;

/// After so many calls that fire timers past the end of the input, they may never stop.
const ENDLESS: u32 = 10_000;

impl FunctionTransform {
    pub(super) fn land(
        &mut self,
        flight: Flight,
        answer: Answer,
        turn: &mut Turn,
    ) -> Result<(), Fault> {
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
        if expiries.is_active() {
            let watermark = turn.inbox.watermarks.event;
            for (cause, &time) in times.iter().enumerate() {
                let slot = slot(&self.keyed, cause);
                match self.keyed.state(slot) {
                    [] => expiries.on_emptied(self.keyed.key(slot)),
                    _ => expiries.on_used(self.keyed.key(slot), time.max(watermark)),
                }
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
}
