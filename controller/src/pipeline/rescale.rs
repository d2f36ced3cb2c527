//! Splits and merges a transform's partitions while its pipeline works.
//!
//! Standbys first load the children from their parents' logs. At a cut, one write of the partition
//! map then retires the parents. Their logs are removed once every child has written its own copy.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use tailrace_model::key::KeyRange;
use tailrace_proto::{self as proto, Load, Parent, Partition, PipelineRecord, PipelineState};

use super::{Pipeline, Purpose, Write};
use crate::computation_controller::Role;
use crate::config::Settings;
use crate::job_manager::JobManager;
use crate::jobs::TrackedJob;
use crate::record;

/// `partitions: auto` aims at jobs that are this busy, and that hold this much state at most.
const TARGET_BUSY: f64 = 0.5;
const TARGET_STATE: f64 = (512 << 20) as f64;
/// It acts when it wants this many times as many partitions as there are, or this many times fewer.
const GROWTH: f64 = 1.4;
const SHRINKAGE: f64 = 4.0;
/// Beyond this many a core, busy jobs are only waiting for each other.
const MOST_A_CORE: u32 = 4;
const MOST_PARTITIONS: u32 = 1024;

#[derive(Debug, Default)]
pub struct Rescaling {
    /// What `partitions: auto` last decided.
    chosen: BTreeMap<String, u32>,
    /// Since when the partition maps have been as they are.
    steady: Option<(u64, Instant)>,
}

impl Pipeline {
    /// The transforms that should have another number of partitions, with those partitions.
    fn children(&self) -> BTreeMap<&str, Vec<Partition>> {
        let pairs = self.computations.iter().zip(&self.record.partition_maps);
        let changed = pairs.filter_map(|(computation, map)| {
            let count = match computation.role {
                Role::Transform { is_auto: true, .. } => {
                    *self.rescaling.chosen.get(&map.computation)?
                }
                Role::Transform { partitions, .. } => partitions,
                Role::Source { .. } => return None,
            };
            let child = |range| child(range, &map.partitions, self.record.incarnation);
            (count as usize != map.partitions.len()).then(|| {
                (&*map.computation, KeyRange::split(count).into_iter().map(child).collect())
            })
        });
        changed.collect()
    }

    /// The transforms whose split or merge has yet to begin, or to finish.
    pub fn rescaling(&self) -> Vec<String> {
        let (children, own) = (self.children(), self.record.incarnation);
        let maps = self.record.partition_maps.iter().filter(|map| {
            children.contains_key(&*map.computation)
                || map.partitions.iter().flat_map(|p| &p.parents).any(|p| p.pipeline == own)
        });
        maps.map(|map| map.computation.clone()).collect()
    }

    pub(super) fn step_rescale(
        &mut self,
        manager: &mut JobManager,
        settings: &Settings,
        now: Instant,
    ) -> Option<Write> {
        if manager.is_awaiting_workers() {
            return None;
        }
        if !record::is_independent(&self.record) {
            return self.without_parents().map(Write::Record);
        }
        self.follow_load(manager.cores(), settings, now);
        let is_working = self.state() == PipelineState::Working;
        let children: Vec<(String, Partition)> = (self
            .children()
            .into_iter()
            .filter(|_| is_working))
        .flat_map(|(name, children)| children.into_iter().map(move |c| (name.to_owned(), c)))
        .collect();
        let are_warm = self.warm_up(&children, manager);
        if children.is_empty() {
            self.cut.take_if(|cut| cut.purpose == Purpose::Rescale);
        } else if self.is_cut(Purpose::Rescale) {
            return Some(Write::Record(self.with_children(children)));
        } else if are_warm && self.hindrance(now).is_none() {
            self.begin_cut(Purpose::Rescale, now);
        }
        None
    }

    /// Gives each of `children` a standby, and returns whether they are all warm.
    fn warm_up(&mut self, children: &[(String, Partition)], manager: &mut JobManager) -> bool {
        let is_wanted = |child: &Partition| children.iter().any(|(_, wanted)| wanted == child);
        self.standbys.retain(|tracked| {
            let is_staying = manager.instance(&tracked.standby.worker).is_some();
            tracked.child().is_none_or(|child| is_staying && is_wanted(child))
        });
        let mut are_warm = true;
        for (name, child) in children {
            let standby = self.standbys.iter().find(|tracked| tracked.child() == Some(child));
            are_warm &= standby.is_some_and(|standby| standby.is_warm());
            if standby.is_none()
                && let Some(computation) = self.computations.iter().find(|c| c.name == *name)
                && let Some(worker) = manager.choose(computation, &[], &BTreeSet::new())
            {
                self.standbys.add(computation, vec![child.clone()], worker, manager);
            }
        }
        are_warm
    }

    fn with_children(&self, children: Vec<(String, Partition)>) -> PipelineRecord {
        let mut record = PipelineRecord { routing: self.record.routing + 1, ..self.record.clone() };
        for map in &mut record.partition_maps {
            let own = children.iter().filter(|(name, _)| *name == map.computation);
            let born = (record.next_partition_id..).zip(own);
            let born: Vec<_> =
                born.map(|(id, (_, child))| Partition { id, ..child.clone() }).collect();
            if !born.is_empty() {
                record.next_partition_id += born.len() as u64;
                map.partitions = born;
            }
        }
        record
    }

    /// The record with no parents, once no partition needs them.
    fn without_parents(&self) -> Option<PipelineRecord> {
        let is_independent = |tracked: &TrackedJob| tracked.reports(|status| status.independent);
        self.jobs.iter().all(is_independent).then(|| {
            let mut record = self.record.clone();
            let partitions = record.partition_maps.iter_mut().flat_map(|map| &mut map.partitions);
            let parents: Vec<_> = partitions.flat_map(|p| std::mem::take(&mut p.parents)).collect();
            record::retire_parents(&mut record, &parents);
            record
        })
    }

    fn follow_load(&mut self, cores: u32, settings: &Settings, now: Instant) {
        let Rescaling { chosen, steady } = &mut self.rescaling;
        if steady.take_if(|(routing, _)| *routing != self.record.routing).is_some() {
            chosen.clear();
        }
        let (_, since) = *steady.get_or_insert((self.record.routing, now));
        if now < since + settings.rescale_interval || !chosen.is_empty() {
            return;
        }
        for computation in &self.computations {
            let Role::Transform { is_auto: true, .. } = computation.role else { continue };
            let load = |tracked: &TrackedJob| tracked.status.as_ref()?.load;
            let loads: Option<Vec<_>> = self.jobs.of(&computation.name).map(load).collect();
            // The load leaves out what is in the tables, all of which a merge would copy.
            let has_spilled =
                self.jobs.of(&computation.name).any(|tracked| tracked.spill().is_some());
            let count = loads.and_then(|loads| {
                count_for(&loads, cores)
                    .filter(|&count| count as usize > loads.len() || !has_spilled)
            });
            chosen.extend(count.map(|count| (computation.name.clone(), count)));
        }
    }

    /// A new spec decides afresh.
    pub(super) fn forget_load(&mut self) {
        self.rescaling.chosen.clear();
    }
}

/// It has no id yet.
fn child(KeyRange { first, last }: KeyRange, old: &[Partition], pipeline: u64) -> Partition {
    let overlaps =
        |old: &&Partition| old.range().is_some_and(|r| r.first <= last && first <= r.last);
    let parent = |old: &Partition| Parent { pipeline, partition: old.id, through: None };
    Partition {
        parents: old.iter().filter(overlaps).map(parent).collect(),
        ..Partition::new(0, proto::partition::Kind::Range(proto::KeyRange { first, last }))
    }
}

/// How many partitions these jobs' load calls for, if that is far from how many there are.
fn count_for(loads: &[Load], cores: u32) -> Option<u32> {
    let by_work = loads.iter().map(|load| load.busy).sum::<f64>() / TARGET_BUSY;
    let by_state = loads.iter().map(|load| load.state_bytes as f64).sum::<f64>() / TARGET_STATE;
    let wanted = by_work.min(f64::from(cores.saturating_mul(MOST_A_CORE))).max(by_state);
    let count = loads.len() as f64;
    let next = match wanted {
        _ if wanted >= count * GROWTH => wanted.ceil(),
        // With room to spare, so that it does not grow again at once.
        _ if wanted * SHRINKAGE <= count => (wanted * 2.0).ceil(),
        _ => count,
    };
    Some((next as u32).clamp(1, MOST_PARTITIONS)).filter(|&next| next as usize != loads.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(busy: &[f64], state_bytes: u64) -> Option<u32> {
        let load = |&busy: &f64| Load { cores: 0.0, busy, state_bytes };
        count_for(&busy.iter().map(load).collect::<Vec<_>>(), 4)
    }

    #[test]
    fn the_count_follows_the_load_and_then_rests() {
        assert_eq!(after(&[0.9; 4], 0), Some(8));
        assert_eq!(after(&[0.45; 8], 0), None);
        assert_eq!(after(&[0.05; 8], 0), Some(2));
        assert_eq!(after(&[0.2; 2], 0), None);
        assert_eq!(after(&[0.0; 4], 0), Some(1));
        assert_eq!(after(&[0.0], 0), None);
    }

    #[test]
    fn neither_one_hot_key_nor_a_lack_of_cores_makes_it_grow() {
        assert_eq!(after(&[1.0, 0.1, 0.1, 0.1], 0), None);
        assert_eq!(after(&[1.0; 16], 0), None);
    }

    #[test]
    fn large_state_is_split_however_quiet_it_is() {
        assert_eq!(after(&[0.0; 4], 1 << 30), Some(8));
    }
}
