//! Calling user code, as decisions with no I/O.
//!
//! Messages wait in a `backlog`. A `binding` makes some of them into a [`Call`], whose size the
//! `pace` chooses, and the shell takes that to a companion. The `outcome` is checked, and its rows
//! made to `fit`, before anything is changed, so an exchange has all of its effects or none.
//! A transform's function also has `keyed` state and `timers`.

mod backlog;
mod binding;
mod cells;
mod fit;
mod ids;
mod keyed;
mod outcome;
mod pace;
#[cfg(test)]
mod tests;
mod timers;
pub mod value;

use std::sync::Arc;
use std::time::Duration;

pub use backlog::{Backlog, Picked};
pub use binding::{Binding, Terms, to_arrow};
pub use cells::TIMERS;
pub use ids::{id_prefix, indexed, indexed_schema, indexes};
pub use keyed::Keyed;
pub use outcome::{Checked, Fate};
pub use pace::{BatchSize, Pace};
use tailrace_model::fault::Fault;
use tailrace_model::plan::Companion;
use tailrace_proto::companion::{Outcome, Work};
pub use timers::TimerId;

/// Who in a job waits for an answer. Each has one call out at most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Caller {
    Transform,
    Swift { partition: usize, lane: usize },
}

pub struct Call {
    pub caller: Caller,
    pub companion: Arc<Companion>,
    pub work: Work,
    pub timeout: Duration,
    /// It must have a process to itself, so that a death or a time-out is its own doing.
    pub trial: bool,
}

#[derive(Debug)]
pub enum Answer {
    Done(Box<Outcome>),
    Raised(String),
    Died(String),
    TimedOut,
    /// Through no fault of its own.
    Interrupted,
    Refused(Fault),
}
