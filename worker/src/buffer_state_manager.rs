//! Shares a worker's memory budget among its jobs' input and output buffers, by measured demand, and
//! among their hot state.

use std::collections::BTreeMap;
use std::time::Duration;

use tailrace_proto::MemoryUse;

/// How often demand is measured.
pub const INTERVAL: Duration = Duration::from_millis(250);
/// A buffer wants what passes through it in this many intervals, which covers the epochs in
/// flight, and lets one that is held back by its own size grow.
const INTERVALS_HELD: usize = 4;
/// What a buffer has before anything is known of it, and keeps when it is still.
pub const MIN_BUFFER: usize = 256 << 10;
/// Beyond this, a larger buffer buys no speed.
const MAX_BUFFER: usize = 64 << 20;
const MIN_CONNECTOR_QUEUE: usize = 1 << 20;
/// A longer one only falls out of the processor's cache.
const MAX_CONNECTOR_QUEUE: usize = 12 << 20;
/// Below this, spills would be too small to pay for themselves.
const MIN_STATE: usize = 1 << 20;

/// One buffer, as its job last saw it.
#[derive(Debug, Clone, Copy, Default)]
pub struct Meter {
    pub held: usize,
    /// All the bytes that have ever passed through.
    pub moved: u64,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Usage {
    /// Absent for a source, whose input is its connector's.
    pub input: Option<Meter>,
    pub output: Meter,
    pub state: usize,
    /// The part of `state` that a spill would free.
    pub hot: usize,
}

/// In bytes. A job hands its input's on to its channels, as credits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Grant {
    pub input: usize,
    pub output: usize,
    /// Hot state that passes this spills.
    pub state: usize,
}

impl Grant {
    pub const FIRST: Self = Self { input: MIN_BUFFER, output: MIN_BUFFER, state: usize::MAX };
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Side {
    Input,
    Output,
}

#[derive(Debug, Clone, Copy, Default)]
struct Demand {
    moved: u64,
    /// It rises at once and falls slowly, so that a burst finds its buffer still there.
    bytes: usize,
}

#[derive(Debug)]
pub struct BufferStateManager {
    budget: usize,
    demands: BTreeMap<(u64, Side), Demand>,
    /// Each job's hot state, as last seen.
    hot: BTreeMap<u64, usize>,
    used: MemoryUse,
}

impl BufferStateManager {
    pub fn new(budget: u64) -> Self {
        let used = MemoryUse { budget, ..MemoryUse::default() };
        Self {
            budget: usize::try_from(budget).unwrap_or(usize::MAX),
            demands: BTreeMap::new(),
            hot: BTreeMap::new(),
            used,
        }
    }

    pub fn used(&self) -> MemoryUse {
        self.used
    }

    /// What one connector may queue, on a worker with this many jobs. It is fixed when the
    /// connector is made, so together they get only an eighth of the budget.
    pub fn connector_queue(&self, jobs: usize) -> usize {
        (self.budget / 8 / jobs.max(1)).clamp(MIN_CONNECTOR_QUEUE, MAX_CONNECTOR_QUEUE)
    }

    /// Takes every job's usage, once an `INTERVAL`, and returns every job's grant.
    pub fn share(&mut self, jobs: &[(u64, Usage)]) -> BTreeMap<u64, Grant> {
        let meters = jobs.iter().flat_map(|&(job, usage)| {
            let input = usage.input.map(|meter| ((job, Side::Input), meter));
            input.into_iter().chain([((job, Side::Output), usage.output)])
        });
        let meters: BTreeMap<(u64, Side), Meter> = meters.collect();
        let demand = |(buffer, meter): (&(u64, Side), &Meter)| {
            let last = self.demands.get(buffer).copied().unwrap_or_default();
            let moved =
                usize::try_from(meter.moved.saturating_sub(last.moved)).unwrap_or(usize::MAX);
            let bytes =
                moved.saturating_mul(INTERVALS_HELD).max(last.bytes / 8 * 7).min(MAX_BUFFER);
            (*buffer, Demand { moved: meter.moved, bytes })
        };
        self.demands = meters.iter().map(demand).collect();
        let state: usize = jobs.iter().map(|(_, usage)| usage.state).sum();
        let held: usize = meters.values().map(|meter| meter.held).sum();
        (self.used.buffers, self.used.state) = (held as u64, state as u64);

        // A stalled buffer wants nothing, but what it holds is not there for the others.
        let stuck = |(buffer, meter): (&(u64, Side), &Meter)| {
            meter.held.saturating_sub(self.demands[buffer].bytes.max(MIN_BUFFER))
        };
        let reserved = meters.iter().map(stuck).sum::<usize>() + meters.len() * MIN_BUFFER;
        let spare = self.for_buffers(state).saturating_sub(reserved);
        let wanted: usize = self.demands.values().map(|demand| demand.bytes).sum();
        let met = (spare as f64 / wanted.max(1) as f64).min(1.0);
        let surplus = spare.saturating_sub(wanted) / meters.len().max(1);
        let for_state = self.share_state(jobs);
        let size = |job, side| {
            let share = self
                .demands
                .get(&(job, side))
                .map(|demand| (demand.bytes as f64 * met) as usize + surplus);
            (MIN_BUFFER + share.unwrap_or(0)).min(MAX_BUFFER)
        };
        jobs.iter()
            .map(|&(job, usage)| {
                let (input, output) = (size(job, Side::Input), size(job, Side::Output));
                (job, Grant { input, output, state: for_state(usage) })
            })
            .collect()
    }

    /// Hot state gets a third of the budget, since a spill or a compaction makes a copy of it. Jobs
    /// that are growing share what is spare. With none, those that are over an equal share spill.
    fn share_state(&mut self, jobs: &[(u64, Usage)]) -> impl Fn(Usage) -> usize + use<> {
        let transforms = || jobs.iter().filter(|(_, usage)| usage.input.is_some());
        let standbys: usize =
            jobs.iter().filter(|(_, u)| u.input.is_none()).map(|(_, u)| u.state).sum();
        let limit = (self.budget.saturating_sub(standbys) / 3).max(self.budget / 12);
        let growing =
            transforms().filter(|(job, usage)| self.hot.get(job) < Some(&usage.hot)).count();
        self.hot = transforms().map(|&(job, usage)| (job, usage.hot)).collect();
        let spare = limit.checked_sub(self.hot.values().sum()).map(|all| all / growing.max(1));
        let equal = (limit / self.hot.len().max(1)).max(MIN_STATE);
        move |usage| match usage.input {
            Some(_) => spare.map_or(equal, |spare| equal.max(usage.hot + spare)),
            None => Grant::FIRST.state,
        }
    }

    /// A quarter of the budget: rows are copied on their way to the store, the network and sinks,
    /// so buffers cost about twice what they hold. Growing state squeezes them to a sixteenth.
    fn for_buffers(&self, state: usize) -> usize {
        (self.budget.saturating_sub(state) / 4).max(self.budget / 16)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    fn source(held: usize, moved: usize) -> Usage {
        Usage { output: Meter { held, moved: moved as u64 }, ..Usage::default() }
    }

    fn outputs(manager: &mut BufferStateManager, jobs: &[Usage]) -> Vec<usize> {
        let jobs: Vec<_> = (0..).zip(jobs.iter().copied()).collect();
        manager.share(&jobs).values().map(|grant| grant.output).collect()
    }

    #[test]
    fn a_busy_buffer_gets_what_still_ones_do_not_need() {
        let grants = outputs(
            &mut BufferStateManager::new(128 << 20),
            &[source(0, 12 * MIB), source(0, 4 * MIB), source(0, 0)],
        );
        assert_eq!(grants[2], MIN_BUFFER);
        assert_eq!(grants[0] - MIN_BUFFER, 3 * (grants[1] - MIN_BUFFER));
        assert_eq!(grants.iter().sum::<usize>(), 32 * MIB);
    }

    #[test]
    fn a_stalled_buffer_loses_its_grant_and_what_it_holds_is_not_granted_again() {
        let mut manager = BufferStateManager::new(128 << 20);
        let mut grants = Vec::new();
        for turn in 1..200_usize {
            let jobs = [source(20 * MIB, 20 * MIB), source(0, turn * 20 * MIB)];
            grants = outputs(&mut manager, &jobs);
        }
        assert_eq!(grants[0], MIN_BUFFER);
        assert!((11 * MIB..=12 * MIB).contains(&grants[1]), "{grants:?}");
    }

    #[test]
    fn state_grows_into_what_is_spare_and_then_the_largest_spills() {
        let mut manager = BufferStateManager::new(300 << 20);
        let mut grants = |hot: [usize; 4]| {
            let usage =
                |hot| Usage { input: Some(Meter::default()), hot: hot * MIB, ..Usage::default() };
            let jobs: Vec<_> = (0..).zip(hot.map(usage)).collect();
            manager.share(&jobs).values().map(|grant| grant.state / MIB).collect::<Vec<_>>()
        };
        assert_eq!(grants([5, 5, 5, 5]), [25; 4]);
        assert_eq!(grants([40, 5, 5, 5])[0], 85);
        assert_eq!(grants([60, 10, 5, 5])[0], 70);
        assert_eq!(grants([80, 20, 5, 5]), [25; 4]);
    }

    #[test]
    fn state_squeezes_buffers_but_never_to_nothing() {
        let with_state = |state| {
            outputs(
                &mut BufferStateManager::new(128 << 20),
                &[Usage { state, ..source(0, 64 * MIB) }],
            )[0]
        };
        assert_eq!([0, 64 * MIB, 500 * MIB].map(with_state), [32 * MIB, 16 * MIB, 8 * MIB]);
    }
}
