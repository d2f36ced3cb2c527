//! `start`, `resume`, `pause`, `stop`, `delete` and `restore`, and the wait for their outcome.

use std::time::{Duration, Instant};

use tailrace_proto::{
    DeleteRequest, JobState, ListPipelinesRequest, PauseRequest, PipelineState, PipelineStatus,
    RestoreRequest, StartRequest, StopRequest,
};
use tracing::info;

use super::connection::{Connection, call};
use super::{request_id, status};
use crate::exit::Failure;
use crate::wording::{drain_note, state_name, watermark};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// A wait is mentioned once it has lasted this long, and then whenever its cause changes.
const QUIET: Duration = Duration::from_secs(1);

pub async fn start(to: &Connection, name: String) -> Result<(), Failure> {
    let status = call!(to, start, StartRequest { name, request_id: request_id() })?;
    let status = wait(to, status).await?;
    conclude(to, &status, &[PipelineState::Working, PipelineState::Completed])
}

pub async fn pause(to: &Connection, name: String) -> Result<(), Failure> {
    let status = call!(to, pause, PauseRequest { name, request_id: request_id() })?;
    let status = wait(to, status).await?;
    conclude(
        to,
        &status,
        &[PipelineState::Paused, PipelineState::Stopped, PipelineState::Completed],
    )
}

pub async fn stop(to: &Connection, name: String) -> Result<(), Failure> {
    let status = call!(to, stop, StopRequest { name, request_id: request_id() })?;
    let status = wait(to, status).await?;
    conclude(to, &status, &[PipelineState::Stopped, PipelineState::Completed])
}

pub async fn delete(to: &Connection, name: String) -> Result<(), Failure> {
    let mut status = call!(to, delete, DeleteRequest { name, request_id: request_id() })?;
    let mut waiting = Waiting::new();
    while !status.state().has_ended() {
        waiting.pause(to, &status).await?;
        let trash = call!(to, list_pipelines, ListPipelinesRequest { trash: true })?.pipelines;
        match trash.into_iter().find(|deleted| deleted.incarnation == status.incarnation) {
            Some(deleted) => status = deleted,
            None => break,
        }
    }
    let expiry = watermark(status.expires_at.unwrap_or_default());
    let text = format!("{}: deleted; `restore` brings it back until {expiry}", status.name);
    to.print(&status::json(&status), &text)
}

pub async fn restore(
    to: &Connection,
    name: String,
    incarnation: Option<u64>,
) -> Result<(), Failure> {
    let status =
        call!(to, restore, RestoreRequest { name, request_id: request_id(), incarnation })?;
    let status = wait(to, status).await?;
    to.print(&status::json(&status), &status::headline(&status))
}

/// It has ended, or all its jobs have begun. One that waits out an outage has begun.
fn is_settled(status: &PipelineStatus) -> bool {
    let jobs = || status.jobs.iter().filter_map(|job| job.status.as_ref());
    let is_under_way = || {
        jobs().any(|job| job.state() == JobState::Paused)
            || (!status.discovering && jobs().all(|job| job.state() == JobState::Running))
    };
    match status.state() {
        PipelineState::Working => is_under_way() && jobs().all(|job| !job.needs_person),
        state => state.has_ended(),
    }
}

pub async fn wait(to: &Connection, mut status: PipelineStatus) -> Result<PipelineStatus, Failure> {
    let mut waiting = Waiting::new();
    while !is_settled(&status) {
        waiting.pause(to, &status).await?;
        status = to.status(&status.name).await?;
    }
    Ok(status)
}

fn conclude(
    to: &Connection,
    status: &PipelineStatus,
    wanted: &[PipelineState],
) -> Result<(), Failure> {
    to.print(&status::json(status), &status::headline(status))?;
    expect(status, wanted)
}

pub fn expect(status: &PipelineStatus, wanted: &[PipelineState]) -> Result<(), Failure> {
    let (PipelineStatus { name, reason, reason_code, .. }, state) = (status, status.state());
    match state {
        _ if wanted.contains(&state) => Ok(()),
        PipelineState::Paused => {
            Err(Failure::Failed(format!("{name} has paused: {reason} [{reason_code}]")))
        }
        _ => Err(Failure::Failed(format!(
            "{name} is {}: it has been given another command meanwhile",
            state_name(state)
        ))),
    }
}

struct Waiting {
    last_told: Instant,
    told: String,
}

impl Waiting {
    fn new() -> Self {
        Self { last_told: Instant::now(), told: String::new() }
    }

    async fn pause(&mut self, to: &Connection, status: &PipelineStatus) -> Result<(), Failure> {
        let line = waiting_for(status);
        if to.is_overdue() {
            return Err(Failure::Failed(format!(
                "{} is still {line}; the cluster goes on with it, and `status` shows how far it is",
                status.name
            )));
        }
        if line != self.told && self.last_told.elapsed() >= QUIET {
            info!("{}: {line}", status.name);
            (self.last_told, self.told) = (Instant::now(), line);
        }
        tokio::time::sleep(POLL_INTERVAL).await;
        Ok(())
    }
}

fn waiting_for(status: &PipelineStatus) -> String {
    let mut line = match status.state() {
        PipelineState::Unknown | PipelineState::Working => "starting".to_owned(),
        state => state_name(state),
    };
    line += &drain_note(status);
    if !status.healthy {
        line += &format!(" ({})", status.reason);
    }
    line
}
