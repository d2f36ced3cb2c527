//! One job's end of source alignment: how far it is, and how far the others are.

use std::time::{Duration, Instant};

use tailrace_model::time::{self, BEGINNING, END, Micros};

use super::is_recent;

/// Other jobs' watermarks hold nothing back once they are this old.
const STALE: Duration = Duration::from_secs(3);

/// How far a source's partitions may run ahead in one turn.
#[derive(Debug, Clone, Copy)]
pub struct Drift {
    pub max: Micros,
    /// The slowest watermark in other jobs, or `END`.
    pub others: Micros,
}

#[derive(Debug)]
pub struct Alignment {
    pub max_drift: Duration,
    pub others: Micros,
    pub heard_at: Instant,
    pub slowest: Micros,
    pub held_at: Option<Instant>,
}

impl Alignment {
    /// It waits for the first figures as long as it would trust any.
    pub fn new(max_drift: Duration, now: Instant) -> Self {
        Self { max_drift, others: BEGINNING, heard_at: now, slowest: BEGINNING, held_at: None }
    }

    pub fn drift(&self, now: Instant) -> Drift {
        let is_fresh = now.saturating_duration_since(self.heard_at) < STALE;
        Drift {
            max: time::micros(self.max_drift),
            others: if is_fresh { self.others } else { END },
        }
    }

    pub fn is_holding(&self, now: Instant) -> bool {
        is_recent(self.held_at, now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stale_figures_hold_nothing_back() {
        let now = Instant::now();
        let alignment = Alignment { others: 7, ..Alignment::new(Duration::from_secs(60), now) };
        assert_eq!(alignment.drift(now + Duration::from_secs(2)).others, 7);
        assert_eq!(alignment.drift(now + Duration::from_secs(4)).others, END);
    }
}
