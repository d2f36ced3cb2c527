//! The pause between a job's commits, to the store or to a sink, while input keeps trickling in.
//!
//! Commits made back to back would keep the other system busy however little they held, and leave
//! it nothing for a failover. A pause in proportion to the last one's time costs a quick system
//! little latency, and gives a loaded one fewer and larger commits.

use tailrace_model::time::{MILLISECOND, Micros};

use crate::step::Step;

const TIMES_AS_LONG: Micros = 4;
/// So much of a commit's time is no sign of load.
const UNLOADED: Micros = 5 * MILLISECOND;

#[derive(Debug, Clone, Copy)]
pub struct Rest {
    shortest: Micros,
    longest: Micros,
    began_at: Option<Micros>,
    until: Micros,
}

impl Rest {
    pub const BETWEEN_EPOCHS: Self = Self::new(4 * MILLISECOND, 50 * MILLISECOND);
    pub const BETWEEN_TRANSACTIONS: Self = Self::new(0, 120 * MILLISECOND);

    const fn new(shortest: Micros, longest: Micros) -> Self {
        Self { shortest, longest, began_at: None, until: 0 }
    }

    pub fn on_begun(&mut self, tick: Micros) {
        self.began_at = Some(tick);
    }

    pub fn on_finished(&mut self, tick: Micros) {
        if let Some(began_at) = self.began_at.take() {
            let took = tick - began_at;
            let rest = ((took - UNLOADED) * TIMES_AS_LONG).max(took);
            self.until = tick + rest.clamp(self.shortest, self.longest);
        }
    }

    pub fn is_over(&self, step: &mut Step) -> bool {
        step.is_due(self.until)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rest_follows_the_last_commits_time_within_its_limits() {
        let after = |millis: Micros| {
            let mut rest = Rest::BETWEEN_EPOCHS;
            rest.on_begun(0);
            rest.on_finished(millis * MILLISECOND);
            rest.until / MILLISECOND - millis
        };
        assert_eq!([0, 1, 6, 10, 1000].map(after), [4, 4, 6, 20, 50]);
    }
}
