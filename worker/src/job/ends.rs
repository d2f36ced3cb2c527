//! Where a source's partitions end, as far as their reader has seen.

use tailrace_connectors::source::SourceEvent;
use tailrace_model::time::{BEGINNING, Micros};

#[derive(Debug, Clone, Copy, Default)]
struct End {
    /// The frontier of the last batch from the reader, which the job may not have taken yet.
    received: u64,
    is_reached: bool,
    /// Where it was when the reader first came to it.
    first: Option<u64>,
    /// Where a reader that the job had no room for last saw it.
    seen: u64,
}

#[derive(Debug)]
pub struct Ends {
    partitions: Vec<End>,
    released_at: Micros,
}

impl Ends {
    /// `finished` says of each partition whether an earlier job read all of it.
    pub fn new(finished: impl Iterator<Item = bool>) -> Self {
        let end = |is_reached: bool| End { is_reached, ..End::default() };
        Self { partitions: finished.map(end).collect(), released_at: BEGINNING }
    }

    /// The job's `after` has just been met.
    pub fn on_released(&mut self, now: Micros) {
        self.released_at = now;
    }

    /// Returns whether the event still holds. That a partition was at its end before the job was
    /// released does not, and could make it pass for idle with rows waiting.
    pub fn observe(&mut self, event: &SourceEvent) -> bool {
        match *event {
            SourceEvent::Batch(ref batch) => {
                let end = &mut self.partitions[batch.partition];
                (end.received, end.is_reached) = (batch.frontier, !batch.backlog);
            }
            SourceEvent::CaughtUp { as_of, .. } if as_of < self.released_at => return false,
            SourceEvent::CaughtUp { partition, .. } | SourceEvent::Finished { partition } => {
                let end = &mut self.partitions[partition];
                end.first.get_or_insert(end.received);
                (end.is_reached, end.seen) = (true, 0);
            }
            SourceEvent::Lag { .. } | SourceEvent::Warning(_) => {}
        }
        true
    }

    pub fn on_seen(&mut self, partition: usize, position: u64) {
        self.partitions[partition].seen = position;
    }

    pub fn seen(&self, partition: usize) -> u64 {
        self.partitions[partition].seen
    }

    pub fn are_reached(&self) -> bool {
        self.partitions.iter().all(|end| end.is_reached)
    }

    /// Whether each partition is acknowledged as far as an end that it once had.
    pub fn are_passed(&self, acknowledged: impl Iterator<Item = u64>) -> bool {
        let mut pairs = self.partitions.iter().zip(acknowledged);
        pairs.all(|(end, acknowledged)| end.first.is_some_and(|first| acknowledged >= first))
    }
}
