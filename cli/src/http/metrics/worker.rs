//! A worker's own metrics, which it has even when no controller leads.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use tailrace_proto::control_server::Control;
use tailrace_proto::{
    AttendRequest, AttendResponse, HeartbeatRequest, HeartbeatResponse, MemoryUse,
};
use tonic::{Request, Response, Status};

use super::page::{Metric, Page};
use super::{jobs_by_state, process};
use crate::http::caller::Caller;

const JOBS: Metric = ("tailrace_worker_jobs", "This worker's jobs, by state.");
const BUDGET: Metric = ("tailrace_worker_budget_bytes", "This worker's memory budget.");
const BUFFERS: Metric = ("tailrace_worker_buffer_bytes", "What this worker's buffers hold.");
const STATE: Metric = ("tailrace_worker_state_bytes", "State in this worker's memory.");
const SILENCE: Metric = (
    "tailrace_worker_leader_silence_seconds",
    "Since the leader last answered this worker, or since it started.",
);

/// Passes a worker's calls on, and remembers what its last heartbeat said.
pub struct Heartbeats {
    controllers: Arc<dyn Control>,
    last: Mutex<Last>,
}

struct Last {
    jobs: [(String, f64); 5],
    memory: MemoryUse,
    answered_at: Instant,
}

impl Heartbeats {
    pub fn new(controllers: Arc<dyn Control>) -> Self {
        let (jobs, memory) = (jobs_by_state([].iter()), MemoryUse::default());
        Self { controllers, last: Mutex::new(Last { jobs, memory, answered_at: Instant::now() }) }
    }

    fn last(&self) -> MutexGuard<'_, Last> {
        self.last.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn note(&self, HeartbeatRequest { jobs, memory, .. }: &HeartbeatRequest) {
        let mut last = self.last();
        last.jobs = jobs_by_state(jobs.iter().filter(|job| job.following.is_none()));
        last.memory = memory.unwrap_or_default();
    }
}

#[tonic::async_trait]
impl Control for Heartbeats {
    async fn heartbeat(
        &self,
        request: Request<HeartbeatRequest>,
    ) -> Result<Response<HeartbeatResponse>, Status> {
        self.note(request.get_ref());
        let response = self.controllers.heartbeat(request).await?;
        self.last().answered_at = Instant::now();
        Ok(response)
    }

    async fn attend(
        &self,
        request: Request<AttendRequest>,
    ) -> Result<Response<AttendResponse>, Status> {
        self.controllers.attend(request).await
    }
}

pub async fn of_worker(caller: Caller<Arc<Heartbeats>>) -> Page {
    let (mut page, last) = (process(), caller.server().last());
    for (state, count) in &last.jobs {
        page.add(JOBS, &[("state", state)], *count);
    }
    page.add(BUDGET, &[], last.memory.budget as f64);
    page.add(BUFFERS, &[], last.memory.buffers as f64);
    page.add(STATE, &[], last.memory.state as f64);
    page.add(SILENCE, &[], last.answered_at.elapsed().as_secs_f64());
    page
}
