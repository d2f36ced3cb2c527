//! The records of pipelines that are being imported. Like the commands, each change has taken
//! effect once [`Leader::is_stored`] says so.

use tailrace_model::time::Micros;
use tailrace_proto::PipelineRecord;

use super::Leader;
use crate::pipeline::Pipeline;
use crate::{Error, record};

impl Leader {
    pub(crate) fn admit_import(&self, name: &str, known_as: u64) -> Result<(), Error> {
        if self.record(name)?.is_some() {
            return Err(Error::Refused(format!(
                "a pipeline named {name} is already there; delete it, or import elsewhere"
            )));
        }
        self.require_deleted(name)?;
        let mut whole = self.pipelines.values().filter(|pipeline| !pipeline.is_importing());
        match whole.find(|pipeline| record::known_as(&pipeline.record) == known_as) {
            None => Ok(()),
            Some(same) if same.expired => {
                Err(Error::Unavailable(format!("{name} is being removed from the trash")))
            }
            Some(same) => Err(Error::Refused(format!(
                "this {name} is already there, with the incarnation {:016x}{}",
                same.record.incarnation,
                match same.is_shadow() || same.record.deleted_at.is_none() {
                    true => ", as a shadow or under another name",
                    false => ", in the trash; `restore` it, or import once it has expired",
                }
            ))),
        }
    }

    /// Removes what unfinished imports have left in this one's way, and returns their keys.
    pub(crate) fn discard_imports(&mut self, name: &str, known_as: u64) -> Vec<String> {
        let mut keys = Vec::new();
        for (key, left) in self.pipelines.iter_mut().filter(|(_, it)| it.is_importing()) {
            if left.name == name || record::known_as(&left.record) == known_as {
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
        self.admit_import(name, record.known_as)?;
        self.put(name, PipelineRecord { importing: snapshot, deleted_at: Some(now), ..record })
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
        self.admit_import(name, record.known_as)?;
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
