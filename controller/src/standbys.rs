//! One pipeline's standbys, and what they last reported.

use std::collections::{BTreeMap, BTreeSet};

use tailrace_proto::{HeartbeatRequest, JobStatus, Partition, PipelineRecord, Standby};

use crate::computation_controller::{ComputationController, Group};
use crate::job_manager::JobManager;
use crate::record;

#[derive(Debug, Clone)]
pub struct TrackedStandby {
    pub standby: Standby,
    /// Of its worker.
    pub instance: u64,
    pub status: Option<JobStatus>,
    /// Its partition has just been made. Its worker still has it follow the parents, so it is good
    /// only for the first job.
    pub is_newborn: bool,
}

impl TrackedStandby {
    pub fn group(&self) -> Group {
        self.standby.partitions.iter().map(|partition| partition.id).collect()
    }

    /// Its entry in the index by first partition.
    fn place(&self) -> (u64, u64) {
        (self.standby.partitions.first().map_or(0, |partition| partition.id), self.standby.id)
    }

    /// The partition that it is getting ready to be, if that has yet to be made.
    pub fn child(&self) -> Option<&Partition> {
        self.standby.partitions.first().filter(|partition| partition.id == 0)
    }

    pub fn is_warm(&self) -> bool {
        self.currency().0
    }

    /// It has met a fault that a job on its worker would meet too.
    pub fn has_failed(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.needs_person)
    }

    /// Higher for one that has less left to read.
    pub fn currency(&self) -> (bool, u64) {
        let following = self.status.as_ref().and_then(|status| status.following);
        following.map_or((false, 0), |following| (following.warm, following.records))
    }

    /// Why it is not warm.
    pub fn reason(&self) -> &str {
        match &self.status {
            None => "waiting for its worker to start it",
            Some(status) => &status.reason,
        }
    }
}

#[derive(Debug, Default)]
pub struct Standbys {
    by_id: BTreeMap<u64, TrackedStandby>,
    by_partition: BTreeSet<(u64, u64)>,
    /// Set by any change but a status.
    pub is_touched: bool,
}

impl Standbys {
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &TrackedStandby> {
        self.by_id.values()
    }

    pub fn of<'a>(&'a self, group: &'a [u64]) -> impl Iterator<Item = &'a TrackedStandby> {
        let first = group.first().copied().unwrap_or(0);
        let standbys = self.by_partition.range((first, 0)..=(first, u64::MAX));
        standbys.filter_map(|&(_, id)| self.get(id)).filter(move |tracked| {
            tracked.standby.partitions.iter().map(|partition| &partition.id).eq(group)
        })
    }

    pub fn get(&self, id: u64) -> Option<&TrackedStandby> {
        self.by_id.get(&id)
    }

    pub fn adopt(&mut self, standby: Standby, instance: u64) {
        let tracked = TrackedStandby { standby, instance, status: None, is_newborn: false };
        self.by_partition.insert(tracked.place());
        self.by_id.insert(tracked.standby.id, tracked);
        self.is_touched = true;
    }

    /// Returns its id, if the worker may be given work.
    pub fn add(
        &mut self,
        computation: &ComputationController,
        partitions: Vec<Partition>,
        worker: String,
        manager: &mut JobManager,
    ) -> Option<u64> {
        let (instance, id) = (manager.instance(&worker)?, manager.next_id());
        manager.count(&worker, computation);
        self.adopt(
            Standby { id, computation: computation.name.clone(), worker, partitions },
            instance,
        );
        Some(id)
    }

    pub fn remove(&mut self, id: u64) {
        if let Some(tracked) = self.by_id.remove(&id) {
            self.by_partition.remove(&tracked.place());
            self.is_touched = true;
        }
    }

    pub fn retain(&mut self, keep: impl Fn(&TrackedStandby) -> bool) {
        let gone = self.iter().filter(|tracked| !keep(tracked)).map(|tracked| tracked.standby.id);
        Vec::from_iter(gone).into_iter().for_each(|id| self.remove(id));
    }

    /// Whoever was getting ready to be one of the record's partitions is now its standby.
    pub fn match_children(&mut self, record: &PipelineRecord) {
        for tracked in self.by_id.values_mut() {
            let Some(child) = tracked.child() else { continue };
            let is_it = |p: &&Partition| (&p.kind, &p.parents) == (&child.kind, &child.parents);
            let Some(partition) = record::partitions(record).find(is_it) else { continue };
            self.by_partition.remove(&tracked.place());
            (tracked.standby.partitions, tracked.is_newborn) = (vec![partition.clone()], true);
            self.by_partition.insert(tracked.place());
            self.is_touched = true;
        }
    }

    /// Takes one of the request's statuses, if it is of one of these.
    pub fn observe(&mut self, request: &HeartbeatRequest, status: &JobStatus) {
        if let Some(tracked) = self.by_id.get_mut(&status.id)
            && (tracked.instance, &tracked.standby.worker) == (request.instance, &request.worker)
        {
            tracked.status = Some(status.clone());
        }
    }
}
