//! A controller's metrics. Every controller reports the whole cluster, as its leader sees it.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use tailrace_proto::{
    GetStatusRequest, ListPipelinesRequest, ListWorkersRequest, PipelineStatus, WorkerReport,
};
use tonic::{Code, Status};

use super::page::{Metric, Page};
use super::{pipeline, process};
use crate::http::caller::{Caller, call};
use crate::http::refusal::Refusal;

/// Below the 10 s that Prometheus waits, so that a frozen leader is reported and not timed out on.
const PATIENCE: Duration = Duration::from_secs(4);
const CONCURRENT_CALLS: usize = 16;

const IS_LEADER: Metric = ("tailrace_controller_is_leader", "1 if this controller leads.");
const HAS_LEADER: Metric =
    ("tailrace_controller_has_leader", "1 if this controller leads, or the leader answers it.");
const WORKERS: Metric = ("tailrace_cluster_workers", "Workers that are connected to the leader.");
const JOBS: Metric = ("tailrace_cluster_worker_jobs", "Jobs that are placed on a worker.");
const STANDBYS: Metric = ("tailrace_cluster_worker_standbys", "Standbys on a worker.");
const BUDGET: Metric = ("tailrace_cluster_worker_budget_bytes", "A worker's memory budget.");
const BUFFERS: Metric = ("tailrace_cluster_worker_buffer_bytes", "What a worker's buffers hold.");
const STATE: Metric = ("tailrace_cluster_worker_state_bytes", "State in a worker's memory.");

pub async fn of_controller(caller: Caller) -> Result<Page, Refusal> {
    let cluster = match tokio::time::timeout(PATIENCE, look(&caller)).await {
        Ok(Ok(cluster)) => Some(cluster),
        // A leader that refuses the token is not a missing leader.
        Ok(Err(status)) if !matches!(status.code(), Code::Unavailable | Code::Cancelled) => {
            return Err(status.into());
        }
        _ => None,
    };
    let mut page = process();
    page.add(IS_LEADER, &[], f64::from(caller.server().is_leader()));
    page.add(HAS_LEADER, &[], f64::from(cluster.is_some()));
    if let Some((pipelines, workers)) = cluster {
        pipelines.iter().for_each(|status| pipeline::add(&mut page, status));
        page.add(WORKERS, &[], workers.len() as f64);
        workers.iter().for_each(|worker| add_worker(&mut page, worker));
    }
    Ok(page)
}

async fn look(caller: &Caller) -> Result<(Vec<PipelineStatus>, Vec<WorkerReport>), Status> {
    let listed = call!(caller, list_pipelines, ListPipelinesRequest { trash: false })?.pipelines;
    let whole = |listed: PipelineStatus| async move {
        match call!(caller, get_status, GetStatusRequest { name: listed.name.clone() }) {
            // It has just been deleted, or cannot be read, and the list says all that is known.
            Err(status) if matches!(status.code(), Code::NotFound | Code::DataLoss) => Ok(listed),
            answer => answer,
        }
    };
    let pipelines =
        stream::iter(listed).map(whole).buffered(CONCURRENT_CALLS).try_collect().await?;
    Ok((pipelines, call!(caller, list_workers, ListWorkersRequest {})?.workers))
}

fn add_worker(page: &mut Page, worker: &WorkerReport) {
    let (labels, memory) = (&[("worker", &*worker.id)], worker.memory.unwrap_or_default());
    page.add(JOBS, labels, f64::from(worker.jobs));
    page.add(STANDBYS, labels, f64::from(worker.standbys));
    page.add(BUDGET, labels, memory.budget as f64);
    page.add(BUFFERS, labels, memory.buffers as f64);
    page.add(STATE, labels, memory.state as f64);
}
