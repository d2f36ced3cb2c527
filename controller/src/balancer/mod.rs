//! The balancer: decides which jobs and standbys move, and takes each move through its queues.

mod moves;
mod score;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Instant;

use tailrace_proto::r#move::{Cause, State};
use tailrace_proto::{self as proto, Balance, JobStatus, PipelineState, WorkerScore};

use self::moves::{Move, Outcome};
use self::score::{Copies, Proposal, Standing, Weight};
use crate::computation_controller::Group;
use crate::config::Settings;
use crate::job_manager::JobManager;
use crate::lease_manager::LeaseManager;
use crate::pipeline::Pipeline;

/// By the key of their records.
type Pipelines = BTreeMap<String, Pipeline>;

#[derive(Debug, Default)]
pub struct Balancer {
    pending: VecDeque<Move>,
    running: Vec<Move>,
    history: VecDeque<proto::Move>,
    /// When it last scanned, or had moves under way.
    busy_at: Option<Instant>,
}

/// A job or a standby.
struct Member<'a> {
    key: &'a str,
    pipeline: &'a Pipeline,
    id: u64,
    computation: &'a str,
    group: Group,
    worker: &'a str,
    standby: bool,
    status: Option<&'a JobStatus>,
}

/// Those on the workers that are chosen. A pipeline's jobs come before its standbys.
fn members_on<'a>(
    pipelines: &'a Pipelines,
    is_chosen: impl Fn(&str) -> bool + Copy,
) -> impl Iterator<Item = Member<'a>> {
    pipelines.iter().flat_map(move |(key, pipeline)| {
        let jobs = pipeline.jobs.iter().map(|tracked| (tracked.job.id, &tracked.job.worker));
        let standbys = pipeline.standbys.iter().map(|it| (it.standby.id, &it.standby.worker));
        let chosen = jobs.chain(standbys).filter(move |(_, worker)| is_chosen(worker));
        chosen.filter_map(move |(id, _)| Member::of(key, pipeline, id))
    })
}

fn members(pipelines: &Pipelines) -> impl Iterator<Item = Member<'_>> {
    members_on(pipelines, |_| true)
}

impl<'a> Member<'a> {
    fn of(key: &'a str, pipeline: &'a Pipeline, id: u64) -> Option<Self> {
        let (computation, group, worker, standby, status) = match pipeline.jobs.get(id) {
            Some(it) if it.revoked => return None,
            Some(it) => (&it.job.computation, it.group(), &it.job.worker, false, &it.status),
            None => {
                let it = pipeline.standbys.get(id)?;
                (&it.standby.computation, it.group(), &it.standby.worker, true, &it.status)
            }
        };
        Some(Self {
            key,
            pipeline,
            id,
            computation,
            group,
            worker,
            standby,
            status: status.as_ref(),
        })
    }

    fn weight(&self) -> Weight {
        let load = self.status.and_then(|status| status.load).unwrap_or_default();
        Weight { cores: load.cores, state: load.state_bytes as f64, jobs: 1.0 }
    }

    /// Neither a job that only discovers nor a partition that has yet to be made has state to move.
    fn has_state(&self) -> bool {
        self.group.first().is_some_and(|&partition| partition != 0)
    }

    fn move_to(&self, to: &str, cause: Cause) -> Move {
        let report = proto::Move {
            pipeline: self.pipeline.name.clone(),
            computation: self.computation.to_owned(),
            partitions: self.group.clone(),
            standby: self.standby,
            from: self.worker.to_owned(),
            to: to.to_owned(),
            cause: cause.into(),
            ..proto::Move::default()
        };
        Move::new(self.key, self.id, report)
    }
}

/// In order of their ids.
fn standings(pipelines: &Pipelines, leases: &LeaseManager) -> Vec<Standing> {
    let mut standings: BTreeMap<&str, Standing> = BTreeMap::new();
    for (id, worker) in leases.heard().filter(|(_, worker)| !worker.leaving) {
        let standing = Standing {
            id: id.clone(),
            zone: worker.zone.clone(),
            cores: worker.cores.unwrap_or(1).into(),
            budget: worker.memory.map_or(f64::MAX, |memory| memory.budget as f64),
            carried: Weight::default(),
        };
        standings.insert(id, standing);
    }
    for member in members(pipelines) {
        standings.entry(member.worker).and_modify(|standing| standing.carry(member.weight(), 1.0));
    }
    standings.into_values().collect()
}

impl Balancer {
    pub fn step(
        &mut self,
        pipelines: &mut Pipelines,
        leases: &LeaseManager,
        manager: &mut JobManager,
        settings: &Settings,
        now: Instant,
    ) {
        let is_calm = leases.steady_for() >= settings.rebalance_delay;
        for stale in std::mem::take(&mut self.pending) {
            match is_calm {
                true => self.pending.push_back(stale),
                false => self.close(stale, (State::Cancelled, "the workers have changed".into())),
            }
        }
        self.advance(pipelines, manager, settings, now);
        if leases.heard().any(|(_, worker)| worker.leaving) {
            self.evacuate(pipelines, leases, manager, settings, now);
        }
        let is_idle = self.pending.is_empty() && self.running.is_empty();
        let busy_at = self.busy_at.get_or_insert(now);
        if !is_idle || (is_calm && now >= *busy_at + settings.balance_interval) {
            *busy_at = now;
            if is_idle {
                self.scan(pipelines, leases, settings);
            }
        }
        for waiting in std::mem::take(&mut self.pending) {
            let has_room = |worker: &String| {
                let running = self.running.iter().filter(|running| running.involves(worker));
                running.count() < settings.moves_per_worker
            };
            match has_room(&waiting.report.from) && has_room(&waiting.report.to) {
                true => self.start(waiting, pipelines, manager, settings, now),
                false => self.pending.push_back(waiting),
            }
        }
        self.advance(pipelines, manager, settings, now);
        self.history.drain(..self.history.len().saturating_sub(settings.move_history));
    }

    fn advance(
        &mut self,
        pipelines: &mut Pipelines,
        manager: &mut JobManager,
        settings: &Settings,
        now: Instant,
    ) {
        for mut running in std::mem::take(&mut self.running) {
            let outcome = match pipelines.get_mut(&running.key) {
                Some(pipeline) => running.advance(pipeline, manager, settings, now),
                None => Some(gone()),
            };
            match outcome {
                Some(outcome) => self.close(running, outcome),
                None => self.running.push(running),
            }
        }
    }

    fn start(
        &mut self,
        mut next: Move,
        pipelines: &mut Pipelines,
        manager: &mut JobManager,
        settings: &Settings,
        now: Instant,
    ) {
        let pipeline = pipelines.get_mut(&next.key).ok_or_else(gone);
        match pipeline
            .and_then(|pipeline| next.start(pipeline, manager, now + settings.move_timeout))
        {
            Ok(()) => self.running.push(next),
            Err(outcome) => self.close(next, outcome),
        }
    }

    fn close(&mut self, Move { report, .. }: Move, (state, reason): Outcome) {
        self.history.push_back(proto::Move { state: state.into(), reason, ..report });
    }

    /// Moves everything off the workers that are leaving, all at once: their time is short.
    fn evacuate(
        &mut self,
        pipelines: &mut Pipelines,
        leases: &LeaseManager,
        manager: &mut JobManager,
        settings: &Settings,
        now: Instant,
    ) {
        let leaving = leases.heard().filter(|(_, worker)| worker.leaving);
        let leaving: BTreeSet<&str> = leaving.map(|(id, _)| id.as_str()).collect();
        let on_leaving = members_on(pipelines, |worker| leaving.contains(worker));
        let on_leaving: Vec<_> = on_leaving.map(|it| (it.key.to_owned(), it.id)).collect();
        for (key, id) in on_leaving {
            let is_due = |Member { pipeline, group, .. }: &Member| {
                !pipeline.moving.contains(group)
                    && pipeline.jobs.get(id).is_none_or(|tracked| tracked.successor.is_none())
            };
            let member = pipelines.get(&key).and_then(|pipeline| Member::of(&key, pipeline, id));
            let Some(member) = member.filter(is_due) else { continue };
            match refuge(&member, manager).filter(|_| member.has_state()) {
                Some(to) => {
                    let next = member.move_to(&to, Cause::Leaving);
                    self.start(next, pipelines, manager, settings, now);
                }
                None => {
                    let is_replaceable = !member.has_state() && manager.cores() > 0;
                    let Some(pipeline) = pipelines.get_mut(&key) else { continue };
                    pipeline.standbys.remove(id);
                    pipeline.jobs.revoke(|tracked| is_replaceable && tracked.job.id == id);
                }
            }
        }
    }

    fn scan(&mut self, pipelines: &Pipelines, leases: &LeaseManager, settings: &Settings) {
        let mut workers = standings(pipelines, leases);
        let mut groups: BTreeMap<(&str, Group), Vec<Member>> = BTreeMap::new();
        for member in members(pipelines).filter(Member::has_state) {
            groups.entry((member.key, member.group.clone())).or_default().push(member);
        }
        let steady = (pipelines.iter())
            .filter(|(_, it)| it.state() == PipelineState::Working && it.rescaling().is_empty());
        let steady: BTreeSet<&str> = steady.map(|(key, _)| key.as_str()).collect();
        let copies = |members: &Vec<Member>| -> Option<Copies> {
            let Member { key, standby: false, .. } = members.first()? else { return None };
            let copy = |member: &Member| {
                // One that has just started has no load to be judged by.
                member.status?.load.filter(|_| steady.contains(key))?;
                let on = workers.binary_search_by(|worker| worker.id.as_str().cmp(member.worker));
                Some((on.ok()?, member.weight()))
            };
            members.iter().map(copy).collect()
        };
        let (groups, members): (Vec<_>, Vec<_>) =
            groups.into_values().filter_map(|members| Some((copies(&members)?, members))).unzip();
        let proposals = score::propose(&mut workers, &groups, settings.moves_per_scan, settings);
        for Proposal { group, copy, to } in proposals {
            let crowding = |on| score::crowding(&workers, &groups[group], copy, on);
            let is_zoned = copy > 0 && crowding(to) < crowding(groups[group][copy].0);
            let cause = if is_zoned { Cause::Zone } else { Cause::Balance };
            self.pending.push_back(members[group][copy].move_to(&workers[to].id, cause));
        }
    }

    pub fn report(
        &self,
        pipelines: &Pipelines,
        leases: &LeaseManager,
        settings: &Settings,
    ) -> Balance {
        let standings = standings(pipelines, leases);
        let scores = score::scores(&standings, settings);
        let staying = standings.into_iter().zip(scores).map(|(worker, score)| WorkerScore {
            leaving: false,
            score,
            class: score::class(score, settings).into(),
            usage: worker.usage(),
            cpu: worker.cpu(),
            memory: worker.memory(),
            jobs: worker.carried.jobs as u32,
            id: worker.id,
            zone: worker.zone,
        });
        let leaving = leases.heard().filter(|(_, worker)| worker.leaving).map(|(id, worker)| {
            let jobs = members_on(pipelines, |worker| worker == id).count() as u32;
            let (id, zone) = (id.clone(), worker.zone.clone());
            WorkerScore { id, zone, leaving: true, jobs, ..WorkerScore::default() }
        });
        Balance {
            workers: staying.chain(leaving).collect(),
            pending: self.pending.iter().map(|pending| pending.report.clone()).collect(),
            running: self.running.iter().map(|running| running.report.clone()).collect(),
            history: self.history.iter().cloned().collect(),
        }
    }
}

fn gone() -> Outcome {
    (State::Cancelled, "its pipeline has gone".to_owned())
}

/// Where it goes when its worker leaves: a job to its most current standby, if it has one.
fn refuge(member: &Member, manager: &JobManager) -> Option<String> {
    let Member { pipeline, group, .. } = member;
    let standbys = pipeline.standbys.of(group).filter(|it| !member.standby && !it.has_failed());
    let standbys = standbys.filter(|tracked| manager.instance(&tracked.standby.worker).is_some());
    match standbys.max_by_key(|tracked| tracked.currency()) {
        Some(best) => Some(best.standby.worker.clone()),
        None => {
            let computation =
                pipeline.computations.iter().find(|c| c.name == member.computation)?;
            manager.choose(computation, &pipeline.holders(group), &BTreeSet::new())
        }
    }
}
