//! The records of pipelines that are being imported. Like the commands, each change has taken
//! effect once [`Leader::is_stored`] says so.

use std::time::Duration;

use tailrace_model::time::Micros;
use tailrace_proto::PipelineRecord;

use super::Leader;
use crate::Error;
use crate::pipeline::Pipeline;

/// A shared store deletes a removed partition's data in the background, and could take some of an
/// import's with it, since that has the same ids.
const SWEEP: Duration = Duration::from_secs(120);

impl Leader {
    pub(super) fn note_removal(&mut self, incarnation: u64) {
        let awake = self.lease_manager.awake();
        self.removed.retain(|_, at| awake < *at + SWEEP);
        self.removed.insert(incarnation, awake);
    }

    pub(crate) fn require_swept(&self, name: &str, incarnation: u64) -> Result<(), Error> {
        let until = self.removed.get(&incarnation).map_or(Duration::ZERO, |at| *at + SWEEP);
        match until.saturating_sub(self.lease_manager.awake()) {
            Duration::ZERO => Ok(()),
            left => Err(Error::Refused(format!(
                "the store is still clearing away an earlier copy of {name}; import it in {}s",
                left.as_secs() + 1
            ))),
        }
    }

    pub(crate) fn admit_import(&self, name: &str, incarnation: u64) -> Result<(), Error> {
        if self.record(name)?.is_some() {
            return Err(Error::Refused(format!(
                "a pipeline named {name} is already there; delete it, or import elsewhere"
            )));
        }
        self.require_deleted(name)?;
        let mut whole = self.pipelines.values().filter(|pipeline| !pipeline.is_importing());
        match whole.find(|pipeline| pipeline.record.incarnation == incarnation) {
            None => Ok(()),
            Some(same) if same.expired => {
                Err(Error::Unavailable(format!("{name} is being removed from the trash")))
            }
            Some(same) => Err(Error::Refused(format!(
                "this incarnation of {name}, {incarnation:016x}, is already there{}",
                match same.is_shadow() || same.record.deleted_at.is_none() {
                    true => ", as a shadow or under another name",
                    false => ", in the trash; `restore` it, or import once it has expired",
                }
            ))),
        }
    }

    /// Removes what imports of other snapshots have left in this one's way, and returns their keys.
    pub(crate) fn discard_imports(
        &mut self,
        name: &str,
        incarnation: u64,
        snapshot: u64,
    ) -> Vec<String> {
        let mut keys = Vec::new();
        for (key, left) in self.pipelines.iter_mut().filter(|(_, it)| it.is_importing()) {
            let is_same = [left.name == name, left.record.incarnation == incarnation];
            let goes_on = is_same == [true; 2] && left.latest().importing == snapshot;
            if is_same.contains(&true) && (left.expired || !goes_on) {
                left.expired = true;
                keys.push(key.clone());
            }
        }
        keys
    }

    /// Returns its key.
    pub(crate) fn begin_import(
        &mut self,
        name: &str,
        record: PipelineRecord,
        snapshot: u64,
        now: Micros,
    ) -> Result<String, Error> {
        let incarnation = record.incarnation;
        self.admit_import(name, incarnation)?;
        let record = PipelineRecord { importing: snapshot, deleted_at: Some(now), ..record };
        match self.pipelines.iter_mut().find(|(_, it)| it.record.incarnation == incarnation) {
            Some((_, left)) if left.expired => {
                Err(Error::Unavailable(format!("an earlier import of {name} is being removed")))
            }
            Some((key, left)) => {
                left.stage(record);
                Ok(key.clone())
            }
            None => self.put(name, record),
        }
    }

    /// Raises each partition's lease once for each time that it is named.
    pub(crate) fn raise_leases(&mut self, key: &str, partitions: Vec<u64>) {
        if let Some(pipeline) = self.pipelines.get_mut(key).filter(|it| it.is_importing()) {
            pipeline.owed_leases = partitions;
        }
    }

    pub(crate) fn finish_import(&mut self, key: &str, request: u64) -> Result<(), Error> {
        let given_up = || Error::Outdated("the import took too long; run it again".to_owned());
        let pipeline = self.pipelines.get(key).filter(|it| !it.expired).ok_or_else(given_up)?;
        if !pipeline.is_importing() {
            return Ok(());
        }
        let Pipeline { name, record, .. } = pipeline;
        self.admit_import(name, record.incarnation)?;
        let record = PipelineRecord {
            importing: 0,
            deleted_at: None,
            last_request: request,
            ..record.clone()
        };
        self.stage(key.to_owned(), record);
        Ok(())
    }
}
