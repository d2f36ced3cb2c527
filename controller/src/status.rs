//! A pipeline as clients see it.

use std::collections::BTreeSet;

use tailrace_model::time::{BEGINNING, END, Micros};
use tailrace_proto::{
    AWAITING_SOURCE, HELD_BACK, JobReport, JobState, JobStatus, PauseRecord, PipelineState,
    PipelineStatus, StandbyReport, StreamStatus, THROTTLED,
};

use crate::jobs::TrackedJob;
use crate::pipeline::{Pipeline, Reason, attributed};
use crate::standbys::TrackedStandby;

/// Without its streams. `outage` is the cluster's own.
pub fn of(pipeline: &Pipeline, outage: Option<&Reason>) -> PipelineStatus {
    let (record, state) = (&pipeline.record, pipeline.state());
    let mut jobs: Vec<_> = (pipeline.computations.iter())
        .flat_map(|computation| shown(pipeline).filter(|t| t.job.computation == computation.name))
        .map(|tracked| report(tracked, pipeline))
        .collect();
    if jobs.is_empty() {
        jobs.extend(record.pause.as_ref().and_then(remembered));
    }
    let pause = record.pause.as_ref().map(|pause| Reason::new(&pause.reason_code, &pause.reason));
    let reason = pipeline.failure.clone().or(pause).or_else(|| wait(state, &jobs, outage));
    let rescaling = pipeline.rescaling();
    let abandoned = pipeline.abandoned.as_ref().filter(|_| !rescaling.is_empty());
    let standby = |tracked: &TrackedStandby| StandbyReport {
        computation: tracked.standby.computation.clone(),
        worker: tracked.standby.worker.clone(),
        warm: tracked.is_warm(),
        reason: tracked.reason().to_owned(),
    };
    PipelineStatus {
        state: state.into(),
        healthy: reason.is_none(),
        reason_code: reason.as_ref().map(|reason| reason.code.clone()).unwrap_or_default(),
        reason: reason.map(|reason| reason.message).unwrap_or_default(),
        counts: Some(pipeline.jobs.counts()),
        jobs,
        version: record.version,
        streams: Vec::new(),
        change_pending: record.pending.is_some(),
        deleted_at: record.deleted_at,
        expires_at: None,
        discovering: record.partition_maps.iter().any(|map| map.undiscovered),
        standbys: pipeline.standbys.iter().map(standby).collect(),
        rescaling,
        shadow: None,
        ready: false,
        warnings: abandoned.map(|(_, why)| why.clone()).into_iter().collect(),
        last_error: pipeline.jobs.last_error.clone(),
        ..sample(pipeline)
    }
}

/// Only its name and the figures that are plotted.
pub fn sample(pipeline: &Pipeline) -> PipelineStatus {
    let lags = shown(pipeline).filter_map(|tracked| tracked.status.as_ref()?.lag);
    PipelineStatus {
        name: pipeline.name.clone(),
        incarnation: pipeline.record.incarnation,
        totals: Some(pipeline.jobs.totals.report(&pipeline.plan)),
        lag: lags.reduce(u64::saturating_add),
        event_watermark: watermark(pipeline, |_| true, |status| status.event_watermark),
        ..PipelineStatus::default()
    }
}

pub fn streams(pipeline: &Pipeline) -> Vec<StreamStatus> {
    let stream = |name: &String| {
        let origins = pipeline.plan.origins_of(name);
        let is_origin = |computation: &str| origins.iter().any(|origin| origin.name == computation);
        StreamStatus {
            name: name.clone(),
            event_watermark: watermark(pipeline, is_origin, |status| status.event_watermark),
            system_watermark: watermark(pipeline, is_origin, |status| status.system_watermark),
        }
    };
    pipeline.plan.streams.keys().map(stream).collect()
}

fn shown(pipeline: &Pipeline) -> impl Iterator<Item = &TrackedJob> {
    let has_ended = pipeline.state().has_ended();
    pipeline.jobs.iter().chain(pipeline.jobs.last.iter().filter(move |_| has_ended))
}

/// What a pipeline that should have jobs is waiting for.
fn wait(state: PipelineState, jobs: &[JobReport], outage: Option<&Reason>) -> Option<Reason> {
    if state.has_ended() {
        return None;
    }
    // An outage holds up the jobs before it too, so it comes before their backpressure. And of
    // the jobs under backpressure, the last is the nearest to its cause.
    let slowed = &slowed_on_purpose(jobs);
    let with_reason = |state: JobState| {
        jobs.iter().filter_map(move |job| {
            let status = job.status.as_ref().filter(|status| status.state() == state)?;
            let is_explained = state != JobState::Running
                || !(status.reason_code.is_empty() || is_slowed(status, slowed));
            is_explained.then(|| {
                Reason::new(&status.reason_code, attributed(&job.computation, &status.reason))
            })
        })
    };
    (outage.cloned())
        .or_else(|| with_reason(JobState::Paused).next())
        .or_else(|| with_reason(JobState::NeedSchedule).next())
        .or_else(|| with_reason(JobState::Stopped).next())
        .or_else(|| with_reason(JobState::Running).next_back())
        .or_else(|| jobs.is_empty().then(starting))
}

/// The computations that a setting holds back, and those that wait only for such a one.
fn slowed_on_purpose(jobs: &[JobReport]) -> BTreeSet<&str> {
    let mut slowed = BTreeSet::new();
    for job in jobs.iter().rev() {
        if job.status.as_ref().is_some_and(|status| is_slowed(status, &slowed)) {
            slowed.insert(job.computation.as_str());
        }
    }
    slowed
}

fn is_slowed(status: &JobStatus, slowed: &BTreeSet<&str>) -> bool {
    [THROTTLED, HELD_BACK, AWAITING_SOURCE].contains(&status.reason_code.as_str())
        || slowed.contains(status.waiting_for.as_str())
}

fn starting() -> Reason {
    Reason::new("starting", "waiting for a worker to start it")
}

/// The lowest `mark` of the chosen computations' jobs that are not idle.
fn watermark(
    pipeline: &Pipeline,
    is_chosen: impl Fn(&str) -> bool,
    mark: impl Fn(&JobStatus) -> Micros,
) -> Micros {
    if pipeline.record.completed {
        return END;
    }
    let marks: Vec<_> = (shown(pipeline).filter(|tracked| is_chosen(&tracked.job.computation)))
        .map(|tracked| tracked.status.as_ref().map_or((BEGINNING, false), |s| (mark(s), s.idle)))
        .collect();
    let open = || marks.iter().filter(|&&(mark, _)| mark != END);
    let holding = open().filter(|(_, idle)| !idle).map(|&(mark, _)| mark).min();
    let furthest = open().map(|&(mark, _)| mark).max();
    holding.or(furthest).unwrap_or(if marks.is_empty() { BEGINNING } else { END })
}

fn unreported(id: u64) -> JobStatus {
    JobStatus { id, event_watermark: BEGINNING, system_watermark: BEGINNING, ..Default::default() }
}

/// The job that paused a pipeline under an earlier leader, as far as the store knows it.
fn remembered(pause: &PauseRecord) -> Option<JobReport> {
    let PauseRecord { reason, reason_code, computation, cancelled, .. } = pause;
    let status = JobStatus {
        state: if *cancelled { JobState::Cancelled } else { JobState::Paused }.into(),
        reason: reason.strip_prefix(&attributed(computation, ""))?.to_owned(),
        reason_code: reason_code.clone(),
        needs_person: true,
        ..unreported(0)
    };
    Some(JobReport { computation: computation.clone(), status: Some(status), ..Default::default() })
}

/// The state of a job whose pipeline has come to rest, through no fault of its own.
fn at_rest(pipeline: &Pipeline) -> (JobState, Reason) {
    match pipeline.record.pause.as_ref().filter(|_| pipeline.record.deleted_at.is_none()) {
        Some(PauseRecord { reason, reason_code, computation, .. }) if computation.is_empty() => {
            (JobState::Paused, Reason::new(reason_code, reason))
        }
        Some(PauseRecord { computation, .. }) => {
            let reason = format!("a job of `{computation}` needs a person");
            (JobState::Paused, Reason::new("pipeline_paused", reason))
        }
        None => {
            (JobState::Stopped, Reason::new("pipeline_ended", "its pipeline is no longer running"))
        }
    }
}

fn report(tracked: &TrackedJob, pipeline: &Pipeline) -> JobReport {
    let has_ended = pipeline.jobs.is_empty();
    let mut status = tracked.status.clone().unwrap_or_else(|| unreported(tracked.job.id));
    let awaited = pipeline.awaited_by(&tracked.job.computation);
    // A connector's own record is of no use to a client, and may be large.
    status.discovery = None;
    status.places.clear();
    let verdict = if has_ended {
        (!tracked.needs_person()).then(|| at_rest(pipeline))
    } else if tracked.revoked {
        let revoked = Reason::new("lease_revoked", "waiting for another worker to take it");
        Some((JobState::NeedSchedule, revoked))
    } else if let Some(awaited) = awaited.filter(|_| status.state() == JobState::Running) {
        let end = if awaited.is_endless() { "catch up" } else { "complete" };
        let reason = format!("waiting for `{}` to {end}, as its `after` says", awaited.name);
        Some((JobState::Running, Reason::new(AWAITING_SOURCE, reason)))
    } else {
        tracked.status.is_none().then(|| (JobState::NeedSchedule, starting()))
    };
    if let Some((state, Reason { code, message })) = verdict {
        status.set_state(state);
        (status.reason, status.reason_code, status.needs_person) = (message, code, false);
    }
    JobReport {
        computation: tracked.job.computation.clone(),
        worker: tracked.job.worker.clone(),
        partitions: u32::try_from(tracked.job.leases.len()).unwrap_or(u32::MAX),
        draining: tracked.job.drain && !tracked.is_drained() && !has_ended,
        status: Some(status),
    }
}
