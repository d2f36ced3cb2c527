//! What a transform's job asks of its logic, which is an aggregate or a function.

use tailrace_model::fault::Fault;
use tailrace_model::plan::{Computation, Plan};
use tailrace_model::time::Micros;

use super::made::Made;
use super::partition::Partition;
use super::report::Report;
use super::upkeep::Upkeep;
use crate::distributor::{Inbox, Watermarks};
use crate::function::{Answer, Binding};
use crate::operator::{Cells, Delta};
use crate::step::Step;

/// What one turn's work may read and change.
pub struct Turn<'a> {
    pub inbox: &'a mut Inbox,
    pub made: &'a mut Made,
    pub partition: &'a Partition,
    pub report: &'a mut Report,
    pub step: &'a mut Step,
}

pub trait Transformation: Send {
    fn retune(&mut self, plan: &Plan, computation: &Computation);

    /// Fires timers and takes messages, until it has made `room` bytes. Returns whether it did any.
    fn work(&mut self, turn: Turn, room: usize) -> Result<bool, Fault>;

    /// Called just before `take_delta`.
    fn end_epoch(&mut self, _turn: Turn) -> Result<(), Fault> {
        Ok(())
    }

    fn on_answer(&mut self, _answer: Answer) {}

    /// A job begins with it, which may not be its first. Ticks start again from 0.
    fn begin(&mut self, _is_shadow: bool) {}

    fn set_draining(&mut self, _draining: bool) {}

    /// In a shadow: how far timers on system time and the wall clock may fire.
    fn bound_clocks(&mut self, _limit: Micros) {}

    /// The trigger time of its earliest timer on either of those.
    fn next_clock_timer(&self) -> Option<Micros> {
        None
    }

    /// Whether a call to its function is out.
    fn is_calling(&self) -> bool {
        false
    }

    fn binding(&self) -> Option<&Binding> {
        None
    }

    /// Whether it is in the middle of something that needs its keys where they are.
    fn needs_keys(&self) -> bool {
        false
    }

    /// Whether every epoch that changes its state has output.
    fn emits_each_epoch(&self) -> bool {
        false
    }

    /// Its state has some of a position's messages, and so must not be committed yet.
    fn is_mid_position(&self) -> bool {
        false
    }

    /// The trigger time of its earliest timer on event time.
    fn next_event_timer(&self) -> Option<Micros>;

    /// Where its timers hold the output watermark.
    fn timer_hold(&self) -> Micros;

    fn output_watermark(&self, input: &Watermarks) -> Micros {
        input.event.min(self.timer_hold())
    }

    /// Whether it has more to do with no more messages.
    fn has_work(&self, input: &Watermarks) -> bool;

    /// Whether so much waits that a larger epoch costs no latency.
    fn is_behind(&self, inbox: &Inbox) -> bool {
        inbox.has_messages() || self.has_work(&inbox.watermarks)
    }

    fn is_dirty(&self) -> bool;

    fn take_delta(&mut self) -> Result<Delta, String>;

    /// Called only just after `take_delta`.
    fn snapshot(&self) -> Result<Delta, String>;

    fn restore(&mut self, delta: Delta) -> Result<(), String>;

    /// Gives up all its keys. Called only just after `take_delta`.
    fn evict(&mut self) -> Result<Delta, String>;

    /// Gets ready for cells that it evicted, and returns them as they are to be restored.
    fn adopt(&mut self, spilled: Delta, _turn: &mut Turn) -> Result<Vec<Cells>, Fault> {
        Ok(spilled.cells)
    }

    fn memory(&self) -> usize;

    fn upkeep(&self) -> &Upkeep;

    fn upkeep_mut(&mut self) -> &mut Upkeep;
}
