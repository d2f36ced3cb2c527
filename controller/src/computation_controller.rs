//! The partitions of one source or transform, and how they are grouped into jobs.

use std::collections::{BTreeMap, BTreeSet};

use tailrace_model::key::KeyRange;
use tailrace_model::plan::{Logic, Plan, Source, Target};
use tailrace_proto::{self as proto, Partition, PartitionMap, SourcePartition, partition};

#[derive(Debug, Clone)]
pub struct ComputationController {
    pub name: String,
    pub role: Role,
    pub standbys: usize,
    /// The external systems that its jobs have clients for, its sinks' too.
    pub resources: BTreeSet<String>,
}

#[derive(Debug, Clone)]
pub enum Role {
    Source {
        finite: bool,
        desired_concurrency: Option<u32>,
    },
    /// `upstream` names the sources and transforms whose jobs send to it.
    Transform {
        partitions: u32,
        is_auto: bool,
        upstream: Vec<String>,
    },
}

/// The ids of one job's partitions, ascending.
pub type Group = Vec<u64>;

impl ComputationController {
    /// One for each source and transform, in topological order.
    pub fn of(plan: &Plan) -> Vec<Self> {
        let origins = plan.computations.values().filter(|computation| computation.is_origin());
        let mut resources = resources(plan);
        origins
            .map(|computation| {
                let role = match &computation.logic {
                    Logic::Reader { source, .. } => Role::Source {
                        finite: source.is_finite(),
                        desired_concurrency: computation.tuning.desired_concurrency,
                    },
                    _ => Role::Transform {
                        partitions: computation.tuning.partitions,
                        is_auto: computation.tuning.auto_partitions,
                        upstream: (computation.inputs.iter())
                            .flat_map(|input| plan.origins_of(&input.stream))
                            .map(|origin| origin.name.clone())
                            .collect(),
                    },
                };
                let resources = resources.remove(computation.name.as_str()).unwrap_or_default();
                let standbys = computation.tuning.standbys as usize;
                Self { name: computation.name.clone(), role, standbys, resources }
            })
            .collect()
    }

    pub fn is_source(&self) -> bool {
        matches!(self.role, Role::Source { .. })
    }

    pub fn is_endless(&self) -> bool {
        matches!(self.role, Role::Source { finite: false, .. })
    }

    pub fn desired_concurrency(&self) -> Option<u32> {
        match self.role {
            Role::Source { desired_concurrency, .. } => desired_concurrency,
            Role::Transform { .. } => None,
        }
    }

    pub fn upstream(&self) -> &[String] {
        match &self.role {
            Role::Source { .. } => &[],
            Role::Transform { upstream, .. } => upstream,
        }
    }

    pub fn first_map(&self, next_id: &mut u64) -> PartitionMap {
        let mut map = PartitionMap { computation: self.name.clone(), ..Default::default() };
        match self.role {
            Role::Source { .. } => map.undiscovered = true,
            Role::Transform { partitions, .. } => {
                for KeyRange { first, last } in KeyRange::split(partitions) {
                    add(&mut map, partition::Kind::Range(proto::KeyRange { first, last }), next_id);
                }
            }
        }
        map
    }

    /// How many jobs a source should have. `cap` is the cluster's.
    pub fn concurrency(&self, map: &PartitionMap, cores: u32, cap: usize) -> usize {
        let desired = self.desired_concurrency().unwrap_or(cores) as usize;
        map.partitions.len().min(desired.min(cap).max(1))
    }

    /// The jobs that should run. Those of `running` stay as they are wherever they can.
    pub fn groups(
        &self,
        map: &PartitionMap,
        running: Vec<Group>,
        cores: u32,
        cap: usize,
    ) -> Vec<Group> {
        let ids = map.partitions.iter().map(|partition| partition.id);
        let Role::Source { finite, desired_concurrency } = self.role else {
            return ids.map(|id| vec![id]).collect();
        };
        if map.partitions.is_empty() {
            let more_may_come = map.undiscovered || !finite;
            return if more_may_come { vec![Group::new()] } else { Vec::new() };
        }
        let wanted = self.concurrency(map, cores, cap);
        // With no stated concurrency, a change in the number of cores is no reason to move.
        let is_binding = desired_concurrency.is_some() || running.len() > cap;
        let (kept, mut groups) = (running.len(), running);
        groups.resize(groups.len().max(wanted), Group::new());
        let placed: BTreeSet<u64> = groups.iter().flatten().copied().collect();
        for id in ids.filter(|id| !placed.contains(id)) {
            let smallest = (0..).zip(&mut groups).min_by_key(|(at, g)| (g.len(), *at < kept));
            if let Some((_, smallest)) = smallest {
                smallest.push(id);
            }
        }
        groups.retain(|group| !group.is_empty());
        if is_binding && groups.len() != wanted {
            return self.groups(map, Vec::new(), cores, cap);
        }
        groups
    }
}

/// By source or transform.
fn resources(plan: &Plan) -> BTreeMap<&str, BTreeSet<String>> {
    let mut resources: BTreeMap<&str, BTreeSet<String>> = BTreeMap::new();
    for computation in plan.computations.values() {
        if let Logic::Reader { source: Source::Kafka(kafka), .. } = &computation.logic {
            let servers = kafka.resource.bootstrap_servers.clone();
            resources.entry(&computation.name).or_default().insert(servers);
        }
    }
    for sink in plan.sinks.values() {
        let Target::Kafka(kafka) = &sink.target else { continue };
        for origin in sink.inputs.iter().flat_map(|input| plan.origins_of(&input.stream)) {
            let servers = kafka.resource.bootstrap_servers.clone();
            resources.entry(&origin.name).or_default().insert(servers);
        }
    }
    resources
}

/// Adds those of `found` that `map` lacks. Returns whether it changed.
pub fn discover(map: &mut PartitionMap, found: &[SourcePartition], next_id: &mut u64) -> bool {
    let sources = map.partitions.iter().filter_map(Partition::source);
    let mut known: BTreeSet<String> = sources.map(|source| source.name.clone()).collect();
    let mut changed = std::mem::take(&mut map.undiscovered);
    map.start_at = None;
    for source in found.iter().filter(|source| known.insert(source.name.clone())) {
        add(map, partition::Kind::Source(source.clone()), next_id);
        changed = true;
    }
    changed
}

pub fn add(map: &mut PartitionMap, kind: partition::Kind, next_id: &mut u64) {
    map.partitions.push(Partition::new(*next_id, kind));
    *next_id += 1;
}
