//! One turn of a job's state machine: the time goes in, and effects come out.

use tailrace_connectors::sink::{Part, SinkOrigin};
use tailrace_model::plan::Sink;
use tailrace_model::time::{END, Micros};

use crate::distributor::Envelope;
use crate::flow::{Allowance, Drift};
use crate::function::Call;
use crate::log::Commit;
use crate::spill::TableRead;

pub struct Step {
    /// The wall clock, for timestamps.
    pub now: Micros,
    /// A clock that never jumps, for deadlines.
    pub tick: Micros,
    /// How long the job had nothing to do before this turn.
    pub slept: Micros,
    /// Present if the job is throttled.
    pub allowance: Option<Allowance>,
    /// Present if it is an aligned source's.
    pub drift: Option<Drift>,
    /// The tick at which the job wants its next turn, if no event comes first.
    pub wake: Micros,
    pub envelopes: Vec<Envelope>,
    pub commits: Vec<Commit>,
    pub table_read: Option<TableRead>,
    pub calls: Vec<Call>,
    /// By sink slot.
    pub sink_commands: Vec<(usize, SinkCommand)>,
    /// Source positions that may be let go, by partition.
    pub releases: Vec<(usize, u64)>,
    /// Source partitions that the reader is to pause, or to go on with.
    pub pauses: Vec<(usize, bool)>,
}

#[derive(Debug)]
pub enum SinkCommand {
    /// Make a new writer.
    Open(Box<Sink>, Vec<SinkOrigin>),
    Commit(Vec<Part>),
    /// The notes that the writer is waiting on are durable.
    Noted,
    KeepAlive,
}

impl Step {
    pub fn new(now: Micros, tick: Micros) -> Self {
        Self {
            now,
            tick,
            slept: 0,
            allowance: None,
            drift: None,
            wake: END,
            envelopes: Vec::new(),
            commits: Vec::new(),
            table_read: None,
            calls: Vec::new(),
            sink_commands: Vec::new(),
            releases: Vec::new(),
            pauses: Vec::new(),
        }
    }

    pub fn wake_at(&mut self, tick: Micros) {
        self.wake = self.wake.min(tick);
    }

    /// Whether `deadline` has come. If not, the job is woken when it does.
    pub fn is_due(&mut self, deadline: Micros) -> bool {
        if deadline > self.tick {
            self.wake_at(deadline);
        }
        deadline <= self.tick
    }
}
