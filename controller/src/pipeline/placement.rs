//! Which jobs and standbys a pipeline should have, and on which workers.

use std::collections::BTreeSet;

use tailrace_proto::Partition;

use super::Pipeline;
use crate::computation_controller::{ComputationController, Group};
use crate::job_manager::{JobManager, Placement};
use crate::jobs::TrackedJob;
use crate::lease_manager::Grant;
use crate::standbys::TrackedStandby;

impl Pipeline {
    /// Takes up the cluster's `max_source_concurrency`, and regroups the sources that it affects.
    pub(super) fn follow_cap(&mut self, cap: usize, cores: u32) {
        let before = std::mem::replace(&mut self.cap, cap);
        if before == cap || before == 0 {
            return;
        }
        for (source, map) in self.computations.iter().zip(&self.record.partition_maps) {
            let jobs = |cap| source.concurrency(map, cores, cap);
            if source.is_source() && jobs(before) != jobs(cap) {
                self.regroup.insert(source.name.clone());
            }
        }
    }

    /// What separates the jobs that run from those that should. `None` while there is no worker,
    /// or while one that may hold their state has yet to find a new leader.
    pub(super) fn reconcile(&self, manager: &mut JobManager, is_draining: bool) -> Option<Grant> {
        let (incarnation, routing) = (self.record.incarnation, self.record.routing);
        let mut grant =
            Grant { incarnation, routing, shadow: self.is_shadow(), ..Grant::default() };
        let mut missing = Vec::new();
        for (computation, map) in self.computations.iter().zip(&self.record.partition_maps) {
            let jobs = || self.jobs.of(&computation.name);
            let stays = !self.regroup.contains(&computation.name);
            let running = jobs()
                .filter(|_| stays && computation.is_source())
                .map(TrackedJob::group)
                .collect();
            let mut wanted: BTreeSet<Group> =
                computation.groups(map, running, manager.cores(), self.cap).into_iter().collect();
            let mut lacks_discoverer = computation.is_source();
            let mut kept = Vec::new();
            for tracked in jobs() {
                if self.is_fit(tracked, is_draining) && wanted.remove(&tracked.group()) {
                    lacks_discoverer &= !tracked.job.discovers;
                    kept.push(tracked);
                } else {
                    grant.replaces.push(tracked.job.id);
                    let is_retired = |id: &u64| map.partitions.iter().all(|p| p.id != *id);
                    grant.fences.extend(tracked.group().into_iter().filter(is_retired));
                }
            }
            if let Some(last) = kept.last().filter(|_| lacks_discoverer && wanted.is_empty()) {
                grant.replaces.push(last.job.id);
                wanted.insert(last.group());
            }
            for group in wanted {
                missing.push((computation, group, std::mem::take(&mut lacks_discoverer)));
            }
        }
        if manager.is_awaiting_workers() && !missing.is_empty() {
            return None;
        }
        let replaced = grant.replaces.iter().filter_map(|&id| self.jobs.get(id));
        let replaced = replaced.filter(|tracked| !tracked.revoked);
        replaced.for_each(|tracked| manager.discount(&tracked.job.worker));
        for (computation, group, discovers) in missing {
            grant.placements.push(self.place(computation, group, discovers, manager)?);
        }
        Some(grant)
    }

    fn is_fit(&self, tracked: &TrackedJob, is_draining: bool) -> bool {
        let job = &tracked.job;
        // A job cannot be told to stop draining.
        let drains_as_wanted = if job.cut { self.cut.is_some() } else { is_draining || !job.drain };
        !(tracked.revoked || tracked.has_quit() || tracked.successor.is_some())
            && drains_as_wanted
            && (job.routing, job.shadow) == (self.record.routing, self.is_shadow())
    }

    /// Where the partitions' state is already in memory, if it is anywhere: in the standby that a
    /// move has chosen, in their drained job, or in the most current of their standbys.
    fn place(
        &self,
        computation: &ComputationController,
        partitions: Group,
        discovers: bool,
        manager: &mut JobManager,
    ) -> Option<Placement> {
        let last = self.jobs.holding(&partitions).find(|it| it.job.computation == computation.name);
        let is_open = |worker: &str| manager.instance(worker).is_some();
        let chosen = last.and_then(|last| self.standbys.get(last.successor?));
        let drained = last.filter(|last| !last.revoked && last.is_drained() && chosen.is_none());
        let drained = drained.map(|last| &last.job).filter(|job| is_open(&job.worker));
        let is_usable = |s: &&TrackedStandby| is_open(&s.standby.worker) && !s.has_failed();
        let standby = (self.standbys.of(&partitions).filter(is_usable))
            .max_by_key(|s| (chosen.is_some_and(|c| c.standby.id == s.standby.id), s.currency()));
        let (worker, continues) = match (drained, standby.map(|tracked| &tracked.standby)) {
            (Some(job), _) => (job.worker.clone(), job.id),
            (None, Some(standby)) => {
                manager.discount(&standby.worker);
                (standby.worker.clone(), standby.id)
            }
            (None, None) => {
                let ran = partitions.iter().filter_map(|id| self.jobs.history.get(id)).collect();
                (manager.choose(computation, &[], &ran)?, 0)
            }
        };
        manager.count(&worker, computation);
        let (id, instance) = (manager.next_id(), manager.instance(&worker)?);
        let computation = computation.name.clone();
        Some(Placement { id, computation, worker, instance, partitions, discovers, continues })
    }

    /// Gives each job as many standbys as it should have, as far as there are other workers.
    pub(super) fn reconcile_standbys(&mut self, manager: &mut JobManager) {
        let has_job = |s: &TrackedStandby| self.jobs.holding(&s.group()).next().is_some();
        self.standbys.retain(|s| s.child().is_some() || (has_job(s) && !s.is_newborn));
        let has_any = self.standbys.iter().len() > 0;
        for computation in self.computations.iter().filter(|it| has_any || it.standbys > 0) {
            for tracked in self.jobs.of(&computation.name) {
                let group = tracked.group();
                if group.is_empty() || self.moving.contains(&group) {
                    continue;
                }
                let is_beside = |s: &TrackedStandby| s.standby.worker == tracked.job.worker;
                let mut kept: Vec<_> = self.standbys.of(&group).filter(|s| !is_beside(s)).collect();
                kept.sort_by_key(|standby| !standby.is_warm());
                let kept: Vec<u64> =
                    kept.iter().take(computation.standbys).map(|s| s.standby.id).collect();
                let all = self.standbys.of(&group).map(|s| s.standby.id);
                for surplus in Vec::from_iter(all.filter(|id| !kept.contains(id))) {
                    self.standbys.remove(surplus);
                }
                let wanted = if manager.can_place() { computation.standbys } else { 0 };
                for _ in kept.len()..wanted {
                    let ran = BTreeSet::new();
                    if let Some(worker) = manager.choose(computation, &self.holders(&group), &ran) {
                        let partitions = self.partitions(&computation.name, &group);
                        self.standbys.add(computation, partitions, worker, manager);
                    }
                }
            }
        }
    }

    /// The workers that have a copy of these partitions: their job's, and their standbys'.
    pub fn holders<'a>(&'a self, group: &'a [u64]) -> Vec<&'a str> {
        let jobs = self.jobs.holding(group).filter(|tracked| !tracked.revoked);
        let standbys = self.standbys.of(group).map(|tracked| tracked.standby.worker.as_str());
        jobs.map(|tracked| tracked.job.worker.as_str()).chain(standbys).collect()
    }

    pub fn partitions(&self, computation: &str, group: &[u64]) -> Vec<Partition> {
        let maps = self.record.partition_maps.iter().filter(|map| map.computation == computation);
        let all = maps.flat_map(|map| &map.partitions);
        let mut partitions: Vec<_> = all.filter(|p| group.contains(&p.id)).cloned().collect();
        partitions.sort_by_key(|partition| group.iter().position(|id| *id == partition.id));
        partitions
    }

    /// The computations that have fewer standbys than their spec asks for.
    pub fn standby_warnings(&self) -> Vec<String> {
        let short = self.computations.iter().filter(|computation| {
            let groups = self.jobs.of(&computation.name).map(TrackedJob::group);
            let mut groups = groups.filter(|group| !group.is_empty());
            groups.any(|group| self.standbys.of(&group).count() < computation.standbys)
        });
        let warning = |ComputationController { name, standbys, .. }: &ComputationController| {
            format!("{name} has fewer than its {standbys} standbys: each needs a worker of its own")
        };
        short.map(warning).collect()
    }
}
