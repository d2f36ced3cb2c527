//! Prometheus metrics, worked out from statuses when they are scraped.
//!
//! A label's value is a name from a spec, a worker's id, or one of a fixed set. It is never a job's
//! id, a partition, a key or a message.

mod cluster;
mod page;
mod pipeline;
mod worker;

pub use cluster::of_controller;
use page::{Metric, Page};
use tailrace_proto::{JobState, JobStatus};
pub use worker::{Heartbeats, of_worker};

use crate::wording::job_state_name;

const BUILD: Metric = ("tailrace_build_info", "Always 1, with the version of this process.");
const CPU: Metric = ("process_cpu_seconds_total", "CPU time that this process has used.");
const RESIDENT: Metric = ("process_resident_memory_bytes", "Memory that this process holds.");

/// What every process reports of itself.
fn process() -> Page {
    let mut page = Page::default();
    page.add(BUILD, &[("version", env!("CARGO_PKG_VERSION"))], 1.0);
    let cpu = cpu_time::ProcessTime::try_now().ok();
    page.add(CPU, &[], cpu.map(|time| time.as_duration().as_secs_f64()));
    page.add(RESIDENT, &[], crate::allocator::resident_bytes().map(|bytes| bytes as f64));
    page
}

/// Every state, so that a series does not come and go with its jobs.
fn jobs_by_state<'a>(jobs: impl Iterator<Item = &'a JobStatus> + Clone) -> [(String, f64); 5] {
    use JobState::{Cancelled, NeedSchedule, Paused, Running, Stopped};
    [NeedSchedule, Running, Paused, Cancelled, Stopped].map(|state| {
        (job_state_name(state), jobs.clone().filter(|job| job.state() == state).count() as f64)
    })
}
