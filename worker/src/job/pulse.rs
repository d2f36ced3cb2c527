//! What a job spends its time waiting for, and whether its lag grows.

use std::collections::VecDeque;

use tailrace_model::time::{Micros, SECOND};
use tailrace_proto::Waits;

/// One reading a second.
const READINGS: usize = 11;
/// Fewer show no trend.
const TREND_READINGS: usize = 5;
/// A lag below this many seconds of reading is only the source's own unevenness.
const NOTICEABLE: f64 = 1.0;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Awaited {
    Source,
    Sink,
    Transform,
}

#[derive(Debug, Clone, Copy)]
pub struct Reading {
    pub lag: u64,
    /// The records that it has taken.
    pub read: u64,
}

#[derive(Debug, Default)]
pub struct Pulse {
    pub waits: Waits,
    /// From the end of its last turn.
    pub awaited: Option<Awaited>,
    /// The sink or the transform that last filled its buffers.
    pub slowest: String,
    readings: VecDeque<(Waits, Reading)>,
}

impl Pulse {
    /// A turn begins at `tick`, and the job has had nothing to do for `slept`.
    pub fn on_turn(&mut self, tick: Micros, slept: Micros) {
        let waits = &mut self.waits;
        waits.elapsed_micros = tick.max(0) as u64;
        *match self.awaited {
            Some(Awaited::Source) => &mut waits.source_micros,
            Some(Awaited::Sink) => &mut waits.sink_micros,
            Some(Awaited::Transform) => &mut waits.transform_micros,
            None => return,
        } += slept.max(0) as u64;
    }

    pub fn wants_reading(&self) -> bool {
        let is_old =
            |last: &Waits| self.waits.elapsed_micros >= last.elapsed_micros + SECOND as u64;
        self.readings.back().is_none_or(|(last, _)| is_old(last))
    }

    pub fn record(&mut self, reading: Reading) {
        if self.readings.len() == READINGS {
            self.readings.pop_front();
        }
        self.readings.push_back((self.waits, reading));
    }

    pub fn recent_waits(&self) -> Waits {
        let (now, then) = (self.waits, self.readings.front().map(|r| r.0).unwrap_or_default());
        Waits {
            elapsed_micros: now.elapsed_micros.saturating_sub(then.elapsed_micros),
            source_micros: now.source_micros - then.source_micros,
            sink_micros: now.sink_micros - then.sink_micros,
            transform_micros: now.transform_micros - then.transform_micros,
        }
    }

    /// Positions a second. It must have grown in both halves of the readings, so that one burst, or
    /// a backlog that has only just been measured, does not count.
    pub fn lag_growth(&self) -> f64 {
        let count = self.readings.len();
        if count < TREND_READINGS {
            return 0.0;
        }
        let [(then, first), (_, middle), (now, last)] =
            [0, count / 2, count - 1].map(|at| self.readings[at]);
        let seconds = (now.elapsed_micros - then.elapsed_micros) as f64 / SECOND as f64;
        let rate = (last.read - first.read) as f64 / seconds;
        match first.lag < middle.lag && middle.lag < last.lag {
            true if last.lag as f64 > rate * NOTICEABLE => (last.lag - first.lag) as f64 / seconds,
            _ => 0.0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// At 100 records a second.
    fn growth(lags: &[u64]) -> f64 {
        let mut pulse = Pulse::default();
        for (second, &lag) in (0..).zip(lags) {
            pulse.on_turn(second * SECOND, 0);
            assert!(pulse.wants_reading());
            pulse.record(Reading { lag, read: second as u64 * 100 });
        }
        pulse.lag_growth()
    }

    #[test]
    fn lag_grows_only_if_it_goes_on_rising_and_is_worth_a_second() {
        assert_eq!(growth(&[0, 50, 100, 150, 200]), 50.0);
        assert_eq!(growth(&[0, 50, 100, 150]), 0.0, "too short");
        assert_eq!(growth(&[0, 5, 10, 15, 20]), 0.0, "too small");
        assert_eq!(growth(&[0, 9000, 8900, 8800, 8700]), 0.0, "a backlog being read");
        assert_eq!(growth(&[0, 0, 0, 0, 9000]), 0.0, "one burst");
    }

    #[test]
    fn recent_waits_forget_what_is_older_than_ten_seconds() {
        let mut pulse = Pulse::default();
        for second in 0..=30 {
            pulse.on_turn(second * SECOND, SECOND / 2);
            pulse.record(Reading { lag: 0, read: 0 });
            pulse.awaited = Some(if second < 20 { Awaited::Source } else { Awaited::Sink });
        }
        let Waits { elapsed_micros, source_micros, sink_micros, .. } = pulse.recent_waits();
        assert_eq!([elapsed_micros, source_micros, sink_micros], [10_000_000, 0, 5_000_000]);
        assert_eq!(pulse.waits.source_micros, 10_000_000);
    }
}
