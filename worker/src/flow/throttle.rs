//! One job's end of a throttler: quota accrues at its share of the rate, with or without a leader.

use std::time::{Duration, Instant};

use tailrace_model::plan::Throttler;
use tailrace_proto::{Quota, QuotaClaim, WHOLE_SHARE};

use super::{Allowance, is_recent};

/// Quota that has run out gathers for this long, so that batches are not cut into single rows.
const PACE: Duration = Duration::from_millis(20);
/// A waiting job looks this often for a larger share.
const LONGEST_WAIT: Duration = Duration::from_millis(100);
/// The leader's bucket does not refill while extra quota is out, so that lapses.
const EXTRA_LIFE: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub struct Throttle {
    pub name: String,
    throttler: Throttler,
    share: u32,
    balance: f64,
    extra: f64,
    extra_until: Instant,
    /// The cost of the position that it last waited for. It may always save up for one.
    position: f64,
    /// What it spends a second, smoothed over about a second.
    used: f64,
    accrued_at: Instant,
    opens_at: Instant,
    waited_at: Option<Instant>,
}

impl Throttle {
    /// With no share, until the leader gives it one.
    pub fn new(name: String, throttler: Throttler, now: Instant) -> Self {
        Self {
            name,
            throttler,
            share: 0,
            balance: 0.0,
            extra: 0.0,
            extra_until: now,
            position: 0.0,
            used: 0.0,
            accrued_at: now,
            opens_at: now,
            waited_at: None,
        }
    }

    pub fn retune(&mut self, throttler: Throttler, now: Instant) {
        self.accrue(now);
        if throttler.unit != self.throttler.unit {
            (self.balance, self.position, self.used) = (0.0, 0.0, 0.0);
        }
        if throttler != self.throttler {
            (self.throttler, self.extra) = (throttler, 0.0);
        }
    }

    pub fn claim(&mut self, job: u64, lag: u64, now: Instant) -> QuotaClaim {
        self.accrue(now);
        QuotaClaim {
            job,
            throttler: self.name.clone(),
            share: self.share,
            used: (self.used / self.throttler.per_second * f64::from(WHOLE_SHARE)) as u32,
            waiting: self.is_waiting(now),
            lag,
            has_extra: self.extra > 0.0,
        }
    }

    pub fn obey(&mut self, quota: &Quota, now: Instant) {
        if quota.throttler != self.name {
            return;
        }
        self.accrue(now);
        self.share = quota.share.min(WHOLE_SHARE);
        if quota.extra > 0 {
            let extra = Duration::from_micros(quota.extra);
            self.extra += extra.as_secs_f64() * self.throttler.per_second;
            self.extra_until = now + EXTRA_LIFE;
        }
    }

    pub fn allow(&mut self, now: Instant) -> Allowance {
        self.accrue(now);
        let given = if now < self.opens_at { 0.0 } else { self.balance + self.extra };
        Allowance::new(self.throttler, given)
    }

    /// Takes back what `allow` gave at `now`. If it fell short, returns how long to wait.
    pub fn settle(&mut self, allowance: Allowance, now: Instant) -> Option<Duration> {
        let from_extra = allowance.spent.min(self.extra);
        self.extra -= from_extra;
        self.balance -= allowance.spent - from_extra;
        self.used += allowance.spent;
        self.position = allowance.wanted?;
        self.waited_at = Some(now);
        if now < self.opens_at {
            return Some(self.opens_at - now);
        }
        self.opens_at = now + PACE;
        let lacking = (self.position - self.balance - self.extra).max(0.0);
        let wait = Duration::try_from_secs_f64(lacking / self.per_second());
        Some(wait.unwrap_or(LONGEST_WAIT).clamp(PACE, LONGEST_WAIT))
    }

    /// The next accrual keeps the balance within the burst.
    pub fn refund(&mut self, amount: f64) {
        self.balance += amount;
        self.used = (self.used - amount).max(0.0);
    }

    pub fn is_waiting(&self, now: Instant) -> bool {
        is_recent(self.waited_at, now)
    }

    fn per_second(&self) -> f64 {
        self.throttler.per_second * f64::from(self.share) / f64::from(WHOLE_SHARE)
    }

    fn accrue(&mut self, now: Instant) {
        let elapsed = now.saturating_duration_since(self.accrued_at).as_secs_f64();
        self.accrued_at = self.accrued_at.max(now);
        let most = self.per_second() * self.throttler.half_burst().as_secs_f64() + self.position;
        self.balance = most.min(self.balance + self.per_second() * elapsed);
        self.used *= (-elapsed).exp();
        if now >= self.extra_until {
            self.extra = 0.0;
        }
    }
}

#[cfg(test)]
mod tests {
    use tailrace_model::plan::Unit;

    use super::*;

    fn rows(per_second: f64) -> Throttler {
        Throttler { unit: Unit::Rows, per_second, burst: Duration::from_secs(1) }
    }

    fn quota(share: u32, extra: u64) -> Quota {
        Quota { job: 1, throttler: "t".into(), share, extra }
    }

    /// The rows that a job with an endless backlog of such batches takes in `seconds`.
    fn run(throttle: &mut Throttle, now: &mut Instant, seconds: u64, batch: &[u64]) -> usize {
        let (end, mut taken) = (*now + Duration::from_secs(seconds), 0);
        while *now <= end {
            let mut allowance = throttle.allow(*now);
            taken += allowance.take(batch, 0);
            *now += throttle.settle(allowance, *now).unwrap_or_default();
        }
        taken
    }

    #[test]
    fn it_goes_on_at_its_last_share_and_follows_the_rate() {
        let (mut now, batch) = (Instant::now(), Vec::from_iter(0..8192));
        let mut throttle = Throttle::new("t".into(), rows(1000.0), now);
        assert_eq!(run(&mut throttle, &mut now, 5, &batch), 0);
        throttle.obey(&quota(WHOLE_SHARE / 4, 0), now);
        assert!((14_990..=15_000).contains(&run(&mut throttle, &mut now, 60, &batch)));
        throttle.retune(rows(40.0), now);
        assert!((595..=606).contains(&run(&mut throttle, &mut now, 60, &batch)));
    }

    #[test]
    fn a_rest_saves_half_a_burst_and_extra_lapses() {
        let (now, batch) = (Instant::now(), Vec::from_iter(0..8192));
        let mut throttle = Throttle::new("t".into(), rows(1000.0), now);
        throttle.obey(&quota(WHOLE_SHARE, 250_000), now);
        assert_eq!(throttle.allow(now).take(&batch, 0), 250);
        assert_eq!(throttle.allow(now + Duration::from_secs(3600)).take(&batch, 0), 500);
    }

    #[test]
    fn a_position_larger_than_the_burst_is_saved_up_for() {
        let mut now = Instant::now();
        let mut throttle = Throttle::new("t".into(), rows(10.0), now);
        throttle.obey(&quota(WHOLE_SHARE, 0), now);
        assert_eq!(run(&mut throttle, &mut now, 35, &[7; 100]), 300);
    }
}
