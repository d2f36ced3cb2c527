//! What each job costs its worker, for the balancer and for `partitions: auto`.
//!
//! A job's own threads are timed. Client libraries, the network and companions work for all jobs, so
//! the CPU time of the whole process is shared out in proportion.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use cpu_time::{ProcessTime, ThreadTime};
use tailrace_proto::Load;

const INTERVAL: Duration = Duration::from_secs(1);
const SAMPLES: usize = 10;
const FEWEST_SAMPLES: usize = 3;
/// Linux's unit of CPU time in `/proc`.
const CLOCK_TICK: Duration = Duration::from_millis(10);

/// One job's, in nanoseconds since they were last taken.
#[derive(Debug, Clone, Default)]
pub struct Effort(Arc<Times>);

#[derive(Debug, Default)]
struct Times {
    turns: AtomicU64,
    connectors: AtomicU64,
    /// On the wall clock.
    calls: AtomicU64,
}

impl Effort {
    pub async fn in_turns<T>(self, task: impl Future<Output = T>) -> T {
        let mut task = std::pin::pin!(task);
        std::future::poll_fn(|context| timed(&self.0.turns, || task.as_mut().poll(context))).await
    }

    pub fn in_connector<T>(&self, work: impl FnOnce() -> T) -> T {
        timed(&self.0.connectors, work)
    }

    pub fn add_call(&self, took: Duration) {
        add(&self.0.calls, took);
    }

    fn take(&self) -> Spent {
        let seconds = |total: &AtomicU64| total.swap(0, Ordering::Relaxed) as f64 / 1e9;
        let Times { turns, connectors, calls } = &*self.0;
        Spent { turns: seconds(turns), connectors: seconds(connectors), calls: seconds(calls) }
    }
}

fn timed<T>(total: &AtomicU64, work: impl FnOnce() -> T) -> T {
    let start = ThreadTime::try_now();
    let outcome = work();
    add(total, start.and_then(|start| start.try_elapsed()).unwrap_or_default());
    outcome
}

fn add(total: &AtomicU64, time: Duration) {
    total.fetch_add(time.as_nanos() as u64, Ordering::Relaxed);
}

/// In seconds.
#[derive(Debug, Clone, Copy, Default)]
struct Spent {
    turns: f64,
    connectors: f64,
    calls: f64,
}

#[derive(Debug, Default)]
pub struct LoadMeter {
    /// When it last looked, and the CPU time of the process and of the companions then.
    last: Option<(Instant, Duration, Duration)>,
    samples: HashMap<u64, VecDeque<Load>>,
}

impl LoadMeter {
    /// To be called at least once a second.
    pub fn sample<'a>(&mut self, jobs: impl Iterator<Item = (u64, &'a Effort)>, now: Instant) {
        if self.last.is_some_and(|(at, ..)| now < at + INTERVAL) {
            return;
        }
        let spent: Vec<_> = jobs.map(|(id, effort)| (id, effort.take())).collect();
        let own = ProcessTime::try_now().map(|time| time.as_duration()).unwrap_or_default();
        // Asking takes a read for each thread, and only calls are charged with the answer.
        let companions = match self.last {
            Some((.., before)) if spent.iter().all(|(_, spent)| spent.calls == 0.0) => before,
            _ => children_time().unwrap_or_default(),
        };
        if let Some((at, own_before, before)) = self.last.replace((now, own, companions)) {
            let used = [own.saturating_sub(own_before), companions.saturating_sub(before)];
            self.share(&spent, used, now - at);
        }
    }

    fn share(&mut self, jobs: &[(u64, Spent)], [own, companions]: [Duration; 2], over: Duration) {
        let timed: f64 = jobs.iter().map(|(_, spent)| spent.turns + spent.connectors).sum();
        let calls: f64 = jobs.iter().map(|(_, spent)| spent.calls).sum();
        let part = |part: f64, whole: f64| if whole > 0.0 { part / whole } else { 0.0 };
        let mut before = std::mem::take(&mut self.samples);
        for (id, spent) in jobs {
            let seconds = own.as_secs_f64() * part(spent.turns + spent.connectors, timed)
                + companions.as_secs_f64() * part(spent.calls, calls);
            let busy = (spent.turns + spent.calls) / over.as_secs_f64();
            let mut samples = before.remove(id).unwrap_or_default();
            samples.truncate(SAMPLES - 1);
            samples.push_front(Load { cores: seconds / over.as_secs_f64(), busy, state_bytes: 0 });
            self.samples.insert(*id, samples);
        }
    }

    pub fn load(&self, job: u64, state_bytes: usize) -> Option<Load> {
        let samples = self.samples.get(&job).filter(|samples| samples.len() >= FEWEST_SAMPLES)?;
        let mean =
            |of: fn(&Load) -> f64| samples.iter().map(of).sum::<f64>() / samples.len() as f64;
        let (cores, busy) = (mean(|load| load.cores), mean(|load| load.busy).min(1.0));
        Some(Load { cores, busy, state_bytes: state_bytes as u64 })
    }
}

/// Of the processes that this one has started and that are running. Only Linux tells.
fn children_time() -> Option<Duration> {
    let mut ticks = 0;
    for thread in std::fs::read_dir("/proc/self/task").ok()?.flatten() {
        let children = std::fs::read_to_string(thread.path().join("children")).unwrap_or_default();
        for child in children.split_whitespace() {
            let stat = std::fs::read_to_string(format!("/proc/{child}/stat")).unwrap_or_default();
            // After the name: its own user and system time, then that of its finished children.
            let fields = stat.rsplit(')').next()?.split_whitespace().skip(11).take(4);
            ticks += fields.filter_map(|field| field.parse::<u64>().ok()).sum::<u64>();
        }
    }
    Some(CLOCK_TICK.mul_f64(ticks as f64))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_process_is_shared_by_own_time_and_companions_by_calls() {
        let mut meter = LoadMeter::default();
        let jobs = [
            (1, Spent { turns: 0.25, connectors: 0.5, calls: 0.0 }),
            (2, Spent { turns: 0.25, connectors: 0.0, calls: 1.0 }),
        ];
        for _ in 0..FEWEST_SAMPLES {
            assert_eq!(meter.load(1, 0), None);
            meter.share(&jobs, [2, 1].map(Duration::from_secs), Duration::from_secs(2));
        }
        assert_eq!(meter.load(1, 7), Some(Load { cores: 0.75, busy: 0.125, state_bytes: 7 }));
        assert_eq!(meter.load(2, 0), Some(Load { cores: 0.75, busy: 0.625, state_bytes: 0 }));
    }
}
