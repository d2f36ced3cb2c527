//! Holds a source until the one that its `after` names has completed or caught up.
//!
//! A held source has its jobs, which read nothing. So its start is fixed when the pipeline starts,
//! a drain finds it like any other, and it holds its consumers' watermarks until it has been read.

use tailrace_proto::{PartitionMap, PipelineRecord};

use super::Pipeline;
use crate::computation_controller::ComputationController;

impl Pipeline {
    /// The source that `computation` is still waiting for.
    pub fn awaited_by(&self, computation: &str) -> Option<&ComputationController> {
        let after = self.plan.computations.get(computation)?.after.as_ref()?;
        let mut pairs = self.computations.iter().zip(&self.record.partition_maps);
        pairs.find(|(source, map)| source.name == *after && !map.caught_up).map(|(s, _)| s)
    }

    /// The record with an awaited source marked as caught up, if one now is. Every partition must
    /// have its job.
    pub(super) fn with_release(&self) -> Option<PipelineRecord> {
        let mut awaited = self.computations.iter().filter_map(|c| self.awaited_by(&c.name));
        let source = awaited.find(|source| self.has_caught_up(source))?;
        let mut record = self.record.clone();
        let mut maps = record.partition_maps.iter_mut();
        maps.find(|map| map.computation == source.name)?.caught_up = true;
        Some(record)
    }

    fn has_caught_up(&self, source: &ComputationController) -> bool {
        let is_listed = |map: &PartitionMap| map.computation == source.name && !map.undiscovered;
        self.record.partition_maps.iter().any(is_listed)
            && self.awaited_by(&source.name).is_none()
            && self.jobs.of(&source.name).all(|tracked| match source.is_endless() {
                true => tracked.reports(|status| status.caught_up),
                false => tracked.is_completed(),
            })
    }
}
