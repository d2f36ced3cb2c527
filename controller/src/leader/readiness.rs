//! When a rolling update may go on from a worker that has just joined to the next.
//!
//! It may once the cluster has made up for the last restart: every job has its state in memory
//! again, and every standby is warm. A pipeline's own trouble holds nothing up, since the update may
//! be its cure. A standby that fails on the new worker does, since the update may be its cause.

use tailrace_proto::{JobState, PipelineState};

use super::Leader;
use crate::computation_controller::ComputationController;
use crate::jobs::TrackedJob;
use crate::pipeline::Pipeline;
use crate::standbys::TrackedStandby;

/// The reason code of a job that is reading its logs.
const RECOVERING: &str = "recovering";

impl Leader {
    /// Why `worker` is not ready.
    pub fn unready(&self, worker: &str) -> Option<String> {
        let workers = self.lease_manager.layout();
        if let Some(leaving) = workers.iter().find(|worker| worker.leaving) {
            return Some(format!("worker {} is handing over its jobs", leaving.id));
        }
        let others = workers.len().saturating_sub(1);
        let working = self.pipelines.values().filter(|it| it.state() == PipelineState::Working);
        let mut computations =
            working.flat_map(|pipeline| pipeline.computations.iter().map(move |it| (pipeline, it)));
        computations.find_map(|(pipeline, ComputationController { name, standbys, .. })| {
            let mut jobs = pipeline.jobs.of(name);
            let why = jobs.find_map(|job| lack(pipeline, job, others.min(*standbys), worker))?;
            Some(format!("{}: {name}: {why}", pipeline.name))
        })
    }
}

/// What `job` is waiting for, with the `standbys` that it should have.
fn lack(pipeline: &Pipeline, job: &TrackedJob, standbys: usize, worker: &str) -> Option<String> {
    if !job.reports(|status| status.reason_code != RECOVERING) {
        return Some("a job has not started yet".to_owned());
    }
    let group = job.group();
    if group.is_empty() {
        return None;
    }
    let is_waited_for =
        |it: &&TrackedStandby| !it.is_warm() && (it.standby.worker == worker || !is_stuck(it));
    // A move's copy is one more than is wanted, so a long rebalancing holds nothing up.
    let (cold, rest): (Vec<_>, Vec<_>) = pipeline.standbys.of(&group).partition(is_waited_for);
    (rest.len() < standbys).then(|| match cold.first() {
        Some(cold) => {
            let why = Some(cold.reason()).filter(|why| !why.is_empty()).unwrap_or("it is behind");
            format!("the standby on {} is not warm: {why}", cold.standby.worker)
        }
        None => "a standby has not been placed yet".to_owned(),
    })
}

/// It has failed, or has read its logs and lacks a companion. Time alone may not cure either.
fn is_stuck(standby: &TrackedStandby) -> bool {
    standby.status.as_ref().is_some_and(|status| {
        status.needs_person || (status.state() == JobState::Running && !status.reason.is_empty())
    })
}
