//! Keeps a copy of partitions from their logs, and makes a job of it.

use std::collections::HashMap;
use std::sync::Arc;

use tailrace_model::fault::Fault;
use tailrace_model::plan::{Computation, Logic, Plan};
use tailrace_model::time::Micros;
use tailrace_proto::{Following, PartitionMap};
use tailrace_store::Lease;

use super::aggregation::Aggregation;
use super::ends::Ends;
use super::function::FunctionTransform;
use super::intake::Intake;
use super::partition::{Partition, Recovered};
use super::pulse::Pulse;
use super::report::Report;
use super::settling::Settling;
use super::sink::SinkDriver;
use super::source::SourceInput;
use super::stage::{Stage, key_range, partition_name};
use super::transform::Restoring;
use super::transformation::Transformation;
use super::{Input, Job, Phase, Steering};
use crate::log::{CopyRate, Epoch, EpochLog, Follower, Lost};
use crate::messages::internal;

/// What the layout says that a job is.
#[derive(Clone)]
pub struct Assignment {
    pub plan: Arc<Plan>,
    pub incarnation: u64,
    /// The incarnation that sinks and functions are told, which an import does not change.
    pub known_as: u64,
    pub maps: Arc<[PartitionMap]>,
    pub computation: Computation,
    /// A standby's leases are `EpochLog::READ_ONLY`.
    pub partitions: Vec<(tailrace_proto::Partition, Lease)>,
    /// It is a shadow's, so its sinks are muted and it keeps within its bounds.
    pub shadow: bool,
    /// Of all the pipeline's partitions, by id. Frames sent under earlier ones are dropped.
    pub leases: HashMap<u64, Lease>,
    /// The bytes that its input may hold, and as many again its output, until it gets a grant.
    pub budget: usize,
    /// A log of fewer bytes than this is not worth compacting.
    pub min_log: usize,
}

/// Partitions' committed state, in memory: a standby's, or a job's before it starts.
pub struct Replica {
    followers: Vec<Follower>,
    partitions: Vec<Recovered>,
    transform: Option<Restoring>,
    is_warm: bool,
}

impl Replica {
    /// `kept`, if that is of the same partitions, and otherwise an empty one.
    pub fn of(assignment: &Assignment, kept: Option<Self>) -> Self {
        let fits = |kept: &Self| {
            let mut pairs = kept.followers.iter().zip(&assignment.partitions);
            kept.followers.len() == assignment.partitions.len()
                && pairs.all(|(follower, (partition, _))| follower.follows(partition))
        };
        kept.filter(fits).unwrap_or_else(|| Self::empty(assignment))
    }

    fn empty(assignment: &Assignment) -> Self {
        let Assignment { plan, known_as, computation, maps, .. } = assignment;
        let logic: Option<Box<dyn Transformation>> = match &computation.logic {
            Logic::Aggregate(aggregate) => {
                let map = maps.iter().find(|map| map.computation == computation.name);
                let aggregate = aggregate.stored_after(map.map_or(&[], |map| &map.removed_calls));
                Some(Box::new(Aggregation::new(computation, aggregate)))
            }
            Logic::Function(function) => {
                Some(Box::new(FunctionTransform::new(plan, *known_as, computation, function)))
            }
            Logic::Reader { .. } | Logic::Map { .. } => None,
        };
        let partitions = assignment.partitions.iter();
        Self {
            followers: partitions.clone().map(|(partition, _)| Follower::new(partition)).collect(),
            partitions: partitions.map(|_| Recovered::default()).collect(),
            transform: logic.map(Restoring::new),
            is_warm: false,
        }
    }

    /// What a job that has drained leaves: the same as its logs hold.
    pub fn left_by(job: Job, assignment: &Assignment) -> Option<Self> {
        if !job.is_drained() {
            return None;
        }
        let Job { stage, mut input, partitions: drained, .. } = job;
        let (mut followers, mut partitions) = (Vec::new(), Vec::new());
        for (index, partition) in drained.into_iter().enumerate() {
            let (mut recovered, end) = partition.into_recovered(&stage);
            if let Input::Source(input) = &mut input {
                input.leave(index, recovered.own_origin());
            }
            followers.push(Follower::after(&assignment.partitions[index].0, end));
            partitions.push(recovered);
        }
        let transform = match input {
            Input::Source(_) => None,
            Input::Transform(input) => Some(input.into_restoring()),
        };
        Some(Self { followers, partitions, transform, is_warm: true })
    }

    /// Reads each log to its end. It may be cancelled, and `rate` holds only while it is cold.
    pub async fn catch_up(
        &mut self,
        assignment: &Assignment,
        logs: &[EpochLog],
        rate: Option<&CopyRate>,
    ) -> Result<(), Fault> {
        loop {
            match self.read(logs, rate.filter(|_| !self.is_warm)).await {
                Ok(()) => return Ok(()),
                Err(Lost::Overtaken) => *self = Self::empty(assignment),
                Err(Lost::Fault(fault)) => {
                    *self = Self::empty(assignment);
                    return Err(fault);
                }
            }
        }
    }

    async fn read(&mut self, logs: &[EpochLog], rate: Option<&CopyRate>) -> Result<(), Lost> {
        let Self { followers, partitions, transform, .. } = self;
        for ((follower, recovered), log) in followers.iter_mut().zip(partitions).zip(logs) {
            let compacted = follower.compacted;
            let mut apply = |mut epoch: Epoch, is_copy| {
                recovered.apply(&mut epoch, is_copy);
                transform.as_mut().map_or(Ok(()), |transform| transform.apply(epoch))
            };
            follower.catch_up(log, rate, &mut apply).await?;
            if self.is_warm && follower.compacted != compacted {
                recovered.on_trimmed();
            }
            transform.iter_mut().for_each(|transform| transform.on_compacted(follower.compacted));
        }
        self.is_warm = true;
        Ok(())
    }

    pub fn following(&self) -> Following {
        let records = self.followers.iter().map(|follower| follower.end().last).sum();
        Following { warm: self.is_warm, records }
    }

    pub fn memory(&self) -> usize {
        self.transform.as_ref().map_or(0, Restoring::memory)
    }

    /// It must have caught up under the assignment's leases.
    pub fn start(mut self, assignment: &Assignment, now: Micros) -> Result<Job, Fault> {
        let Assignment {
            plan,
            known_as,
            maps,
            computation,
            partitions,
            budget,
            min_log,
            shadow,
            ..
        } = assignment;
        let input = match (&computation.logic, self.transform, partitions.as_slice()) {
            (Logic::Reader { event_time, columns, .. }, ..) => {
                let mut input = SourceInput::new(computation, *event_time, columns);
                for ((partition, _), recovered) in partitions.iter().zip(&mut self.partitions) {
                    let Some(source) = partition.source() else {
                        return Err(internal("a source was given a key range"));
                    };
                    input.add(source.start, recovered);
                }
                Input::Source(Box::new(input))
            }
            (_, Some(transform), [(partition, lease)]) => {
                let range = key_range(partition)
                    .ok_or_else(|| internal("a transform was given no key range"))?;
                let is_dependent = self.followers[0].end().is_dependent;
                let parents = if is_dependent { partition.parents.clone() } else { Vec::new() };
                Input::Transform(Box::new(transform.start(assignment, range, parents, *lease, now)))
            }
            _ => return Err(internal("a job must be a source's, or one partition of a transform")),
        };
        let stage = Stage { muted: *shadow, ..Stage::new(plan, *known_as, computation, maps) };
        let partition =
            |(((partition, lease), recovered), follower): ((&(_, Lease), Recovered), &Follower)| {
                let name = partition_name(&computation.name, partition);
                Partition::new(
                    &stage,
                    partition.id,
                    name,
                    *lease,
                    follower.end(),
                    *min_log,
                    recovered,
                )
            };
        let partitions: Vec<Partition> = partitions
            .iter()
            .zip(self.partitions)
            .zip(&self.followers)
            .map(partition)
            .collect::<Result<_, _>>()?;
        Ok(Job {
            computation: computation.name.clone(),
            ends: match &input {
                Input::Source(input) => Ends::new(input.finished()),
                Input::Transform(_) => Ends::new(std::iter::empty()),
            },
            input,
            intake: Intake::new(computation, &stage, partitions.len()),
            indices: partitions
                .iter()
                .enumerate()
                .map(|(index, partition)| (partition.id, index))
                .collect(),
            partitions,
            sinks: (0..stage.slots.len())
                .map(|slot| SinkDriver::new(&stage, slot, *known_as))
                .collect(),
            stage,
            phase: Phase::Working,
            steering: Steering::default(),
            yielding: None,
            level: None,
            settling: Settling::default(),
            budget: *budget,
            batch_rows: computation.tuning.max_batch_rows,
            full_since: None,
            source_outage: None,
            report: Report::default(),
            pulse: Pulse::default(),
        })
    }
}
