//! The changes that users ask for. Each stages a record and returns its key, and has taken effect
//! once [`Leader::is_stored`] says so.

use tailrace_model::plan::Plan;
use tailrace_model::time::Micros;
use tailrace_proto::{PipelineRecord, RestoreRequest};

use super::Leader;
use crate::pipeline::Pipeline;
use crate::record::{self, TargetState};
use crate::{Error, config};

impl Leader {
    /// The pipeline of this name that is not in the trash, and its key.
    pub(crate) fn find(&self, name: &str) -> Result<(&String, &Pipeline), Error> {
        let live = self.named(name).find(|(_, pipeline)| pipeline.latest().deleted_at.is_none());
        live.ok_or_else(|| {
            match self.unreadable.iter().find(|(key, _)| record::name_in(key) == name) {
                Some((_, why)) => Error::Damaged(why.clone()),
                None if self.named(name).next().is_some() => Error::NotFound(format!(
                    "pipeline {name} has been deleted; `restore` brings it back"
                )),
                None => Error::no_pipeline(name),
            }
        })
    }

    /// The same, unless which version is live is about to change.
    pub(super) fn find_to_change(&self, name: &str) -> Result<(&String, &Pipeline), Error> {
        match self.is_changing_roles(name) {
            true => Err(Error::Unavailable(format!("{name} is being promoted"))),
            false => self.find(name),
        }
    }

    fn named(&self, name: &str) -> impl Iterator<Item = (&String, &Pipeline)> {
        self.pipelines.iter().filter(move |(_, pipeline)| {
            pipeline.name == name
                && !(pipeline.expired || pipeline.is_shadow() || pipeline.is_importing())
        })
    }

    /// The record that a change of `name` would start from.
    pub fn record(&self, name: &str) -> Result<Option<&PipelineRecord>, Error> {
        match self.find(name) {
            Ok((_, pipeline)) => Ok(Some(pipeline.latest())),
            Err(Error::NotFound(_)) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// The key of the pipeline that `request` has already changed.
    pub fn repeated(&self, name: &str, request: u64) -> Option<String> {
        let mut named = self.named(name).filter(|_| request != 0);
        named
            .find(|(_, pipeline)| pipeline.latest().last_request == request)
            .map(|(k, _)| k.clone())
    }

    /// Makes `record` the next of `name`, which it creates if there is none.
    pub fn put(&mut self, name: &str, record: PipelineRecord) -> Result<String, Error> {
        let key = match self.find_to_change(name) {
            Ok((key, _)) => {
                self.check_shadow(key, &record)?;
                key.clone()
            }
            Err(Error::NotFound(_)) => {
                self.require_deleted(name)?;
                let is_taken = self.pipelines.contains_key(name);
                let suffix =
                    if is_taken { format!("/{:016x}", record.incarnation) } else { String::new() };
                let key = format!("{name}{suffix}");
                // A new record is at rest, so nothing is done on its word before it is stored.
                self.pipelines.insert(key.clone(), Pipeline::stored(name, record.clone())?);
                key
            }
            Err(error) => return Err(error),
        };
        Ok(self.stage(key, record))
    }

    /// A shadow follows its live version's sources and transforms by name, and their partitions.
    fn check_shadow(&self, key: &str, next: &PipelineRecord) -> Result<(), Error> {
        let live = &self.pipelines[key];
        let has = |name: &str| next.partition_maps.iter().any(|map| map.computation == name);
        let is_kept = live.latest().partition_maps.iter().all(|map| has(&map.computation))
            && next.retired.iter().all(|id| live.latest().retired.contains(id))
            && next.pending.as_ref().is_none_or(|c| c.renamed.is_empty() && c.dropped.is_empty());
        match is_kept || self.shadow_of(key).is_none() {
            true => Ok(()),
            false => Err(Error::Refused(format!(
                "the shadow of {0} could not follow that change; first run `shadow --remove {0}`",
                live.name
            ))),
        }
    }

    /// Until a deletion is stored, a crash could leave two of one name outside the trash.
    pub(super) fn require_deleted(&self, name: &str) -> Result<(), Error> {
        if self.named(name).any(|(_, pipeline)| pipeline.record.deleted_at.is_none()) {
            return Err(Error::Unavailable(format!("{name} is still being deleted")));
        }
        Ok(())
    }

    pub(super) fn stage(&mut self, key: String, record: PipelineRecord) -> String {
        if let Some(pipeline) = self.pipelines.get_mut(&key) {
            pipeline.stage(record);
        }
        key
    }

    /// `request` is the caller's id for the call, or 0.
    pub fn change(
        &mut self,
        name: &str,
        request: u64,
        edit: impl FnOnce(&mut PipelineRecord, &Plan) -> Result<(), Error>,
    ) -> Result<String, Error> {
        if let Some(key) = self.repeated(name, request) {
            return Ok(key);
        }
        let (key, pipeline) = self.find_to_change(name)?;
        let mut record = PipelineRecord { last_request: request, ..pipeline.latest().clone() };
        edit(&mut record, &pipeline.plan)?;
        self.check_shadow(key, &record)?;
        Ok(self.stage(key.clone(), record))
    }

    pub fn aim(&mut self, name: &str, request: u64, target: TargetState) -> Result<String, Error> {
        let key = self.change(name, request, |record, _| record::aim(name, record, target))?;
        // A shadow stops by itself when its live version does, but may have paused for a fault.
        if let Some(shadow) = self.shadow_of(&key).filter(|_| target == TargetState::Working) {
            let record = self.pipelines[&shadow].latest().clone();
            self.stage(shadow, PipelineRecord { pause: None, ..record });
        }
        Ok(key)
    }

    pub fn delete(&mut self, name: &str, request: u64, now: Micros) -> Result<String, Error> {
        self.change(name, request, |record, _| {
            record.deleted_at = Some(now);
            Ok(())
        })
    }

    pub fn restore(&mut self, request: &RestoreRequest) -> Result<String, Error> {
        let RestoreRequest { name, request_id, incarnation } = request;
        if let Some(key) = self.repeated(name, *request_id) {
            return Ok(key);
        }
        if self.record(name)?.is_some() {
            return Err(Error::Refused(format!(
                "a pipeline named {name} exists; delete it before restoring another"
            )));
        }
        self.require_deleted(name)?;
        let (key, pipeline) = (self.named(name))
            .filter(|(_, pipeline)| incarnation.is_none_or(|i| i == pipeline.record.incarnation))
            .max_by_key(|(_, pipeline)| pipeline.record.deleted_at)
            .ok_or_else(|| {
                Error::NotFound(format!("the trash holds no such pipeline as {name}"))
            })?;
        let record = PipelineRecord {
            deleted_at: None,
            last_request: *request_id,
            ..pipeline.record.clone()
        };
        Ok(self.stage(key.clone(), record))
    }

    pub fn configure(&mut self, key: &str, value: &str) -> Result<String, Error> {
        let mut record = self.staged_config.as_ref().unwrap_or(&self.config).clone();
        config::set(&mut record, key, value)?;
        self.staged_config = Some(record);
        Ok(config::KEY.to_owned())
    }

    pub fn is_stored(&self, key: &str) -> Result<bool, Error> {
        match self.pipelines.get(key) {
            Some(Pipeline { failure: Some(why), .. }) => Err(Error::Damaged(why.message.clone())),
            Some(pipeline) if pipeline.is_importing() && pipeline.expired => Ok(false),
            Some(pipeline) => Ok(pipeline.is_stored()),
            None => Ok(key != config::KEY || self.staged_config.is_none()),
        }
    }
}
