//! What clients read.

use std::collections::{BTreeMap, BTreeSet};

use tailrace_proto::{Balance, Config, PipelineState, PipelineStatus, WorkerReport};

use super::Leader;
use crate::pipeline::{Pipeline, Reason};
use crate::{Error, advice, config, record, status};

impl Leader {
    pub fn status(&self, name: &str) -> Result<PipelineStatus, Error> {
        self.status_at(self.find(name)?.0)
    }

    /// By key, so also of a deleted pipeline.
    pub fn status_at(&self, key: &str) -> Result<PipelineStatus, Error> {
        let pipeline = self.pipelines.get(key);
        let pipeline = pipeline.ok_or_else(|| Error::no_pipeline(record::name_in(key)))?;
        let shadow = self.shadow_of(key).map(|key| &self.pipelines[&key]).map(|shadow| {
            let keeps_up = self.shadowings.get(key).is_some_and(|it| it.tether.keeps_up);
            let ready = keeps_up && record::is_independent(&shadow.record);
            Box::new(PipelineStatus { ready, ..self.whole(shadow) })
        });
        Ok(PipelineStatus { shadow, ..self.whole(pipeline) })
    }

    fn whole(&self, pipeline: &Pipeline) -> PipelineStatus {
        let mut status = self.summary(pipeline);
        // `run` has one worker, so a spec that is meant for a cluster is not at fault there.
        status
            .warnings
            .extend(pipeline.standby_warnings().into_iter().filter(|_| !self.standalone));
        let advice = advice::of(pipeline, &self.settings);
        PipelineStatus { streams: status::streams(pipeline), advice, ..status }
    }

    fn summary(&self, pipeline: &Pipeline) -> PipelineStatus {
        let no_worker = (!self.standalone && self.lease_manager.is_empty())
            .then(|| Reason::new("no_workers", "no worker is connected; start `tailrace worker`"));
        let status = status::of(pipeline, self.outage.as_ref().or(no_worker.as_ref()));
        let expires_at = status.deleted_at.map(|at| at.saturating_add(self.retention()));
        PipelineStatus { expires_at, ..status }
    }

    pub fn list(&self, trash: bool) -> Vec<PipelineStatus> {
        let live = self.pipelines.values().filter(|it| !it.is_shadow() && it.record.importing == 0);
        let listed = live.filter(|pipeline| pipeline.record.deleted_at.is_some() == trash);
        let unreadable =
            self.unreadable.iter().filter(|_| !trash).map(|(key, why)| PipelineStatus {
                name: record::name_in(key).to_owned(),
                state: PipelineState::Paused.into(),
                reason: why.clone(),
                reason_code: "store_damaged".to_owned(),
                ..PipelineStatus::default()
            });
        let mut list: Vec<_> = listed
            .map(|pipeline| PipelineStatus {
                jobs: Vec::new(),
                standbys: Vec::new(),
                ..self.summary(pipeline)
            })
            .chain(unreadable)
            .collect();
        list.sort_by(|a, b| (&a.name, a.deleted_at).cmp(&(&b.name, b.deleted_at)));
        list
    }

    pub fn workers(&self) -> Vec<WorkerReport> {
        let mut reports: BTreeMap<_, _> =
            self.lease_manager.reports().map(|report| (report.id.clone(), report)).collect();
        for pipeline in self.pipelines.values() {
            for tracked in pipeline.jobs.iter().filter(|tracked| !tracked.revoked) {
                reports.get_mut(&tracked.job.worker).into_iter().for_each(|it| it.jobs += 1);
            }
            for tracked in pipeline.standbys.iter() {
                reports
                    .get_mut(&tracked.standby.worker)
                    .into_iter()
                    .for_each(|it| it.standbys += 1);
            }
        }
        reports.into_values().collect()
    }

    /// What the history keeps of each pipeline that [`Self::list`] shows.
    pub fn samples(&self) -> Vec<PipelineStatus> {
        let is_live = |it: &&Pipeline| !it.is_shadow() && it.record.deleted_at.is_none();
        self.pipelines.values().filter(is_live).map(status::sample).collect()
    }

    pub fn balance(&self) -> Balance {
        self.balancer.report(&self.pipelines, &self.lease_manager, &self.settings)
    }

    pub fn config(&self) -> Config {
        config::show(&self.config)
    }

    /// The workers whose jobs produce `stream`.
    pub(crate) fn producers(&self, name: &str, stream: &str) -> Result<BTreeSet<String>, Error> {
        let (_, pipeline) = self.find(name)?;
        if !pipeline.plan.streams.contains_key(stream) {
            let streams: Vec<&str> = pipeline.plan.streams.keys().map(String::as_str).collect();
            let streams = streams.join(", ");
            return Err(Error::Invalid(format!(
                "{name} has no stream `{stream}`; it has {streams}"
            )));
        }
        let origins = pipeline.plan.origins_of(stream);
        let jobs = origins.iter().flat_map(|origin| pipeline.jobs.of(&origin.name));
        Ok(jobs.filter(|job| !job.revoked).map(|tracked| tracked.job.worker.clone()).collect())
    }

    pub(crate) fn any_worker(&self) -> Option<String> {
        self.lease_manager.liveliest().cloned()
    }
}
