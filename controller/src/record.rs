//! The stored record of a pipeline: all that must outlive a leader, and etcd.

use std::collections::BTreeSet;

use prost::Message;
use tailrace_model::plan::Plan;
use tailrace_model::spec::Document;
use tailrace_proto::{Parent, Partition, PauseRecord, PipelineRecord, PipelineState};

use crate::Error;

const FORMAT: u32 = 1;

pub fn decode(name: &str, bytes: &[u8]) -> Result<PipelineRecord, Error> {
    let record = PipelineRecord::decode(bytes).map_err(|cause| unreadable(name, cause))?;
    match record.format {
        FORMAT => Ok(record),
        other => Err(Error::Damaged(format!(
            "pipeline {name} is stored in format {other}, and this version of Tailrace reads \
             format {FORMAT}; use the version that wrote it"
        ))),
    }
}

fn unreadable(name: &str, cause: impl std::fmt::Display) -> Error {
    Error::Damaged(format!("the stored record of pipeline {name} is unreadable: {cause}"))
}

pub fn document(name: &str, json: &str) -> Result<Document, Error> {
    Document::from_json(json).map_err(|cause| unreadable(name, cause))
}

pub fn plan(name: &str, json: &str) -> Result<Plan, Error> {
    Plan::new(&document(name, json)?).map_err(|cause| unreadable(name, cause))
}

/// The last document that was accepted, which may be waiting for a drain.
pub fn accepted(record: &PipelineRecord) -> &str {
    record.pending.as_ref().map_or(&record.document, |change| &change.document)
}

/// The pipeline whose record is stored under `key`.
pub fn name_in(key: &str) -> &str {
    key.split_once('/').map_or(key, |(name, _)| name)
}

/// A record with no partitions and no document yet.
pub fn blank(incarnation: u64) -> PipelineRecord {
    PipelineRecord {
        format: FORMAT,
        incarnation,
        next_partition_id: 1,
        drained: true,
        ..Default::default()
    }
}

/// What it is called outside the store, which an import does not change.
pub fn known_as(record: &PipelineRecord) -> u64 {
    if record.known_as == 0 { record.incarnation } else { record.known_as }
}

/// The same pipeline, with partitions that no store has had. It must have no other's as parents.
pub fn reincarnated(mut record: PipelineRecord, incarnation: u64) -> PipelineRecord {
    let partitions = record.partition_maps.iter_mut().flat_map(|map| &mut map.partitions);
    for parent in partitions.flat_map(|partition| &mut partition.parents) {
        parent.pipeline = incarnation;
    }
    PipelineRecord { known_as: known_as(&record), incarnation, ..record }
}

pub fn partitions(record: &PipelineRecord) -> impl Iterator<Item = &Partition> {
    record.partition_maps.iter().flat_map(|map| &map.partitions)
}

/// Every partition that the store may hold for it.
pub fn stored_partitions(record: &PipelineRecord) -> BTreeSet<u64> {
    let parents = partitions(record).flat_map(|partition| &partition.parents);
    let parents = parents.filter(|parent| parent.pipeline == record.incarnation);
    (partitions(record).map(|partition| partition.id))
        .chain(parents.map(|parent| parent.partition))
        .chain(record.retired.iter().copied())
        .collect()
}

/// Whether every partition's state is in its own log.
pub fn is_independent(record: &PipelineRecord) -> bool {
    partitions(record).all(|partition| partition.parents.is_empty())
}

/// Those of another pipeline are still in use there.
pub fn retire_parents(record: &mut PipelineRecord, parents: &[Parent]) {
    for parent in parents.iter().filter(|parent| parent.pipeline == record.incarnation) {
        if !record.retired.contains(&parent.partition) {
            record.retired.push(parent.partition);
        }
    }
}

/// No job runs, and none will until a later record says so.
pub fn is_at_rest(record: &PipelineRecord) -> bool {
    record.drained || record.halted || record.completed
}

/// `Working` stands for any pipeline that should have jobs reading.
pub fn state(record: &PipelineRecord) -> PipelineState {
    let is_stopped = record.stop && record.drained && record.pending.is_none();
    if record.completed {
        PipelineState::Completed
    } else if record.pause.is_some() || (record.deleted_at.is_some() && !is_stopped) {
        if is_at_rest(record) { PipelineState::Paused } else { PipelineState::Pausing }
    } else if is_stopped {
        PipelineState::Stopped
    } else if record.stop || record.pending.is_some() {
        PipelineState::Draining
    } else {
        PipelineState::Working
    }
}

/// What a user wants a pipeline to be doing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TargetState {
    Working,
    Stopped,
    Paused,
}

pub fn aim(name: &str, record: &mut PipelineRecord, target: TargetState) -> Result<(), Error> {
    match (target, state(record)) {
        (TargetState::Working, PipelineState::Completed) => return Err(completed(name)),
        (_, PipelineState::Completed) | (TargetState::Paused, PipelineState::Stopped) => {}
        (TargetState::Paused, _) => {
            let by_user = || PauseRecord {
                reason: "paused by a user; `resume` sets it working".to_owned(),
                reason_code: "paused_by_user".to_owned(),
                ..PauseRecord::default()
            };
            record.pause.get_or_insert_with(by_user).drains = false;
        }
        (_, _) => (record.stop, record.pause) = (target == TargetState::Stopped, None),
    }
    Ok(())
}

pub fn completed(name: &str) -> Error {
    Error::Refused(format!(
        "{name} has completed, which is final; delete it and apply it again to run it anew"
    ))
}
