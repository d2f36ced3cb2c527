//! Workers' scores and classes, and the moves that would even them out.

use std::collections::BTreeMap;

use tailrace_proto::worker_score::Class;

use crate::config::Settings;

/// Below this, usage is mostly noise, and its ratios mean nothing.
const LEAST_USAGE: f64 = 0.05;
/// A move may take two workers past each other, but not so far that noise could send it back.
const MOST_OVERSHOOT: f64 = 1.6;
const LEAST_SHIFT: f64 = 0.001;
/// Each trial of a move scores every worker. So a copy is tried on only this many takers, the
/// emptiest, and a scan ends once it has worked out this many scores.
const MOST_TAKERS: usize = 8;
const MOST_SCORES: usize = 2_000_000;

/// A worker that is staying.
#[derive(Debug, Clone, Default)]
pub struct Standing {
    pub id: String,
    pub zone: String,
    pub cores: f64,
    pub budget: f64,
    pub carried: Weight,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Weight {
    pub cores: f64,
    pub state: f64,
    pub jobs: f64,
}

/// A job and its standbys. Each has its worker's index, and the job is first.
pub type Copies = Vec<(usize, Weight)>;

/// Indexes of the partitions' copies, of the one of those that moves, and of where it goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Proposal {
    pub group: usize,
    pub copy: usize,
    pub to: usize,
}

impl Standing {
    pub fn cpu(&self) -> f64 {
        self.carried.cores / self.cores.max(1.0)
    }

    pub fn memory(&self) -> f64 {
        self.carried.state / self.budget.max(1.0)
    }

    pub fn usage(&self) -> f64 {
        self.cpu().max(self.memory())
    }

    pub fn carry(&mut self, weight: Weight, sign: f64) {
        self.carried.cores += sign * weight.cores;
        self.carried.state += sign * weight.state;
        self.carried.jobs += sign * weight.jobs;
    }
}

pub fn scores(workers: &[Standing], settings: &Settings) -> Vec<f64> {
    let mean =
        |of: &dyn Fn(&Standing) -> f64| workers.iter().map(of).sum::<f64>() / workers.len() as f64;
    let usage = |worker: &Standing| worker.usage().max(LEAST_USAGE);
    let (mean_usage, mean_jobs) = (mean(&usage), mean(&|worker| worker.carried.jobs));
    let score = |worker: &Standing| {
        let c = usage_weight(worker.usage(), settings);
        let jobs = if mean_jobs > 0.0 { worker.carried.jobs / mean_jobs } else { 1.0 };
        c * usage(worker) / mean_usage + (1.0 - c) * jobs
    };
    workers.iter().map(score).collect()
}

/// The fuller a worker is, the less its number of jobs matters.
fn usage_weight(usage: f64, settings: &Settings) -> f64 {
    let Settings { usage_weight, low_water, high_water, .. } = *settings;
    match usage {
        _ if usage >= high_water => 1.0,
        _ if usage <= low_water => usage_weight,
        _ => usage_weight + (1.0 - usage_weight) * (usage - low_water) / (high_water - low_water),
    }
}

pub fn class(score: f64, settings: &Settings) -> Class {
    match score - 1.0 {
        above if above > settings.balance_tolerance => Class::High,
        above if above < -settings.balance_tolerance => Class::Low,
        _ => Class::Mid,
    }
}

/// The sum of the scores' squared distances from their mean.
fn spread(scores: &[f64]) -> f64 {
    let mean = scores.iter().sum::<f64>() / scores.len() as f64;
    scores.iter().map(|score| (score - mean).powi(2)).sum()
}

/// At most `most` moves, and one for each of `groups`. Each assumes that those before it are made.
pub fn propose(
    workers: &mut [Standing],
    groups: &[Copies],
    most: usize,
    settings: &Settings,
) -> Vec<Proposal> {
    let mut proposals: Vec<Proposal> = Vec::new();
    let mut carried = vec![Vec::new(); workers.len()];
    for (group, copies) in groups.iter().enumerate() {
        (0..).zip(copies).for_each(|(copy, &(on, _))| carried[on].push((group, copy)));
    }
    let (mut are_zones_even, mut trials) = (false, MOST_SCORES / workers.len().max(1));
    while proposals.len() < most {
        let is_free = |group: usize| proposals.iter().all(|made| made.group != group);
        let next = if are_zones_even { None } else { spread_zones(workers, groups, is_free) };
        are_zones_even = next.is_none();
        let relief = || relieve(workers, groups, &carried, is_free, &mut trials, settings);
        let Some(next) = next.or_else(relief) else { break };
        shift(workers, &groups[next.group], next, 1.0);
        proposals.push(next);
    }
    proposals
}

/// A move to a worker that has another of the copies swaps the two.
fn shift(
    workers: &mut [Standing],
    copies: &Copies,
    Proposal { copy, to, .. }: Proposal,
    sign: f64,
) {
    let (from, weight) = copies[copy];
    let swapped = copies.iter().find(|(on, _)| *on == to).map(|&(_, weight)| (weight, -sign));
    for (weight, sign) in swapped.into_iter().chain([(weight, sign)]) {
        workers[from].carry(weight, -sign);
        workers[to].carry(weight, sign);
    }
}

/// How many of the other copies are in the zone of the worker `on`.
pub fn crowding(workers: &[Standing], copies: &Copies, copy: usize, on: usize) -> usize {
    let zone = &workers[on].zone;
    let others = copies.iter().enumerate().filter(|(other, _)| *other != copy && !zone.is_empty());
    others.filter(|(_, (other, _))| workers[*other].zone == *zone).count()
}

/// A standby that could be in a zone with fewer of the same partitions' copies.
fn spread_zones(
    workers: &[Standing],
    groups: &[Copies],
    is_free: impl Fn(usize) -> bool,
) -> Option<Proposal> {
    // The best worker of a zone is the emptiest that has no copy yet.
    let most_copies = groups.iter().map(Vec::len).max()?;
    let mut by_zone: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
    (0..).zip(workers).for_each(|(at, worker)| by_zone.entry(&worker.zone).or_default().push(at));
    for members in by_zone.values_mut() {
        members.sort_by_key(|&at| workers[at].carried.jobs as usize);
        members.truncate(most_copies + 1);
    }
    let standbys =
        |(group, copies): (usize, &Copies)| (1..copies.len()).map(move |copy| (group, copy));
    groups.iter().enumerate().flat_map(standbys).find_map(|(group, copy)| {
        let copies = &groups[group];
        let crowding = |on| crowding(workers, copies, copy, on);
        let here = Some(crowding(copies[copy].0)).filter(|&here| here > 0 && is_free(group))?;
        let has_none = |to: &usize| copies.iter().all(|(on, _)| on != to);
        let free = by_zone.values().filter_map(|members| members.iter().copied().find(has_none));
        let to = free.min_by_key(|&to| (crowding(to), workers[to].carried.jobs as usize, to))?;
        (crowding(to) < here).then_some(Proposal { group, copy, to })
    })
}

/// The heaviest copy whose move from a HIGH worker to a LOW one narrows the spread. Failing that, a
/// MID worker stands in at one end: one new worker among many makes none of them HIGH.
fn relieve(
    workers: &mut [Standing],
    groups: &[Copies],
    carried: &[Vec<(usize, usize)>],
    is_free: impl Fn(usize) -> bool,
    trials: &mut usize,
    settings: &Settings,
) -> Option<Proposal> {
    let before = scores(workers, settings);
    let mut order: Vec<usize> = (0..workers.len()).collect();
    order.sort_by(|&a, &b| before[a].total_cmp(&before[b]));
    let of =
        |wanted| order.iter().copied().filter(|&w| class(before[w], settings) == wanted).collect();
    let [low, mid, high]: [Vec<usize>; 3] = [Class::Low, Class::Mid, Class::High].map(of);
    for (givers, takers) in [(&high, &low), (&high, &mid), (&mid, &low)] {
        for &from in givers.iter().rev().filter(|_| !takers.is_empty()) {
            for (group, copy) in heaviest_first(&workers[from], &carried[from], groups, &is_free) {
                let copies = &groups[group];
                let crowds = |on| crowding(workers, copies, copy, on);
                let may_take = |&to: &usize| match copies.iter().any(|(on, _)| *on == to) {
                    true => copy == 0,
                    false => crowds(to) <= crowds(from),
                };
                for to in Vec::from_iter(takers.iter().copied().filter(may_take).take(MOST_TAKERS))
                {
                    *trials = trials.checked_sub(1)?;
                    let proposal = Proposal { group, copy, to };
                    shift(workers, copies, proposal, 1.0);
                    let after = scores(workers, settings);
                    shift(workers, copies, proposal, -1.0);
                    let gap = before[from] - before[to];
                    let closed = gap - (after[from] - after[to]);
                    let helps = (LEAST_SHIFT..=gap * MOST_OVERSHOOT).contains(&closed);
                    if helps && spread(&after) < spread(&before) {
                        return Some(proposal);
                    }
                }
            }
        }
    }
    None
}

/// `carried` has the group and the copy of all that is on `worker`.
fn heaviest_first(
    worker: &Standing,
    carried: &[(usize, usize)],
    groups: &[Copies],
    is_free: impl Fn(usize) -> bool,
) -> Vec<(usize, usize)> {
    let mut own: Vec<_> = carried.iter().copied().filter(|&(group, _)| is_free(group)).collect();
    let usage = |&(group, copy): &(usize, usize)| {
        let Weight { cores, state, .. } = groups[group][copy].1;
        (cores / worker.cores.max(1.0)).max(state / worker.budget.max(1.0))
    };
    own.sort_by(|a, b| usage(b).total_cmp(&usage(a)));
    own
}
