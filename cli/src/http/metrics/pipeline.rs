//! One pipeline's metrics.

use std::collections::BTreeMap;

use tailrace_model::time::{BEGINNING, END, Micros, SECOND};
use tailrace_proto::{JobStatus, PipelineState, PipelineStatus, RowCount, Waits};

use super::jobs_by_state;
use super::page::{Metric, Page};
use crate::wording::state_name;

const STATE: Metric =
    ("tailrace_pipeline_state", "1 for the state that it is in, 0 for the others.");
const HEALTHY: Metric = ("tailrace_pipeline_healthy", "1 unless it is paused or held up.");
const REASON: Metric = ("tailrace_pipeline_reason", "1, with the reason why it is not healthy.");
const VERSION: Metric = ("tailrace_pipeline_version", "The version of its spec.");
const READ: Metric = ("tailrace_pipeline_records_read_total", "Records taken from sources.");
const WRITTEN: Metric = ("tailrace_pipeline_rows_written_total", "Rows that sinks have committed.");
const LATE: Metric = ("tailrace_pipeline_records_late_total", "Messages whose window had closed.");
const BAD: Metric = ("tailrace_pipeline_records_bad_total", "Bad records that were set aside.");
const FILTERED: Metric =
    ("tailrace_pipeline_rows_filtered_total", "Rows that a `where` has dropped.");
const AHEAD: Metric =
    ("tailrace_pipeline_records_ahead_total", "Events stamped too far ahead of the clock.");
const LAG: Metric = ("tailrace_pipeline_lag_records", "Source positions not yet read.");
const WATERMARK: Metric =
    ("tailrace_pipeline_watermark_timestamp_seconds", "Its lowest event watermark.");
const STREAM_ROWS: Metric = ("tailrace_stream_rows_total", "Rows put on a stream.");
const STREAM_WATERMARK: Metric =
    ("tailrace_stream_watermark_timestamp_seconds", "A stream's event watermark.");
const SINK_ROWS: Metric = ("tailrace_sink_rows_total", "Rows that a sink has committed.");
const JOBS: Metric = ("tailrace_computation_jobs", "Its jobs, by state.");
const STANDBYS: Metric = ("tailrace_computation_standbys", "Its standbys, by state.");
const SOURCE_LAG: Metric =
    ("tailrace_computation_lag_records", "A source's positions not yet read.");
const BUSY: Metric =
    ("tailrace_computation_busy_ratio", "The share of the time in which its busiest job computed.");
const WAITING: Metric =
    ("tailrace_computation_wait_ratio", "The share of the time in which its jobs waited.");
const CORES: Metric = ("tailrace_computation_cpu_cores", "The CPU that its jobs use.");
const STATE_SIZE: Metric = ("tailrace_computation_state_bytes", "The state in its jobs' memory.");

pub fn add(page: &mut Page, status: &PipelineStatus) {
    use PipelineState::{Completed, Draining, Paused, Pausing, Stopped, Unknown, Working};
    let pipeline = ("pipeline", &*status.name);
    for state in [Unknown, Working, Draining, Stopped, Pausing, Paused, Completed] {
        let labels = [pipeline, ("state", &state_name(state))];
        page.add(STATE, &labels, f64::from(state == status.state()));
    }
    page.add(HEALTHY, &[pipeline], f64::from(status.healthy));
    if !status.healthy {
        page.add(REASON, &[pipeline, ("reason_code", &status.reason_code)], 1.0);
    }
    page.add(VERSION, &[pipeline], status.version as f64);
    page.add(LAG, &[pipeline], status.lag.map(|lag| lag as f64));
    page.add(WATERMARK, &[pipeline], seconds(status.event_watermark));
    for stream in &status.streams {
        let labels = [pipeline, ("stream", &stream.name)];
        page.add(STREAM_WATERMARK, &labels, seconds(stream.event_watermark));
    }
    add_totals(page, status);
    add_computations(page, status);
}

fn seconds(watermark: Micros) -> Option<f64> {
    (watermark != BEGINNING && watermark != END).then(|| watermark as f64 / SECOND as f64)
}

fn add_totals(page: &mut Page, status: &PipelineStatus) {
    let Some(totals) = &status.totals else { return };
    let (pipeline, counts) = (("pipeline", &*status.name), totals.counts.unwrap_or_default());
    for (metric, count) in [
        (READ, counts.read),
        (WRITTEN, counts.written),
        (LATE, counts.late),
        (BAD, counts.bad),
        (AHEAD, counts.ahead),
        (FILTERED, counts.filtered),
    ] {
        page.add(metric, &[pipeline], count as f64);
    }
    for (metric, label, counts) in
        [(STREAM_ROWS, "stream", &totals.streams), (SINK_ROWS, "sink", &totals.sinks)]
    {
        for RowCount { name, rows } in counts {
            page.add(metric, &[pipeline, (label, name)], *rows as f64);
        }
    }
}

fn add_computations(page: &mut Page, status: &PipelineStatus) {
    let mut computations: BTreeMap<&str, Vec<&JobStatus>> = BTreeMap::new();
    for job in &status.jobs {
        computations.entry(&job.computation).or_default().extend(&job.status);
    }
    for (name, jobs) in computations {
        let labels @ [pipeline, computation] = [("pipeline", &*status.name), ("computation", name)];
        for (state, count) in jobs_by_state(jobs.iter().copied()) {
            page.add(JOBS, &[pipeline, computation, ("state", &state)], count);
        }
        for (state, warm) in [("warm", true), ("cold", false)] {
            let count = status.standbys.iter().filter(|s| s.computation == name && s.warm == warm);
            page.add(STANDBYS, &[pipeline, computation, ("state", state)], count.count() as f64);
        }
        let sum = |a: f64, b: f64| a + b;
        let lags = jobs.iter().filter_map(|job| Some(job.lag? as f64));
        page.add(SOURCE_LAG, &labels, lags.reduce(sum));
        // The jobs of a pipeline that has ended are shown as they last were.
        if status.state().has_ended() {
            continue;
        }
        let loads = || jobs.iter().filter_map(|job| job.load);
        page.add(BUSY, &labels, loads().map(|load| load.busy).reduce(f64::max));
        page.add(CORES, &labels, loads().map(|load| load.cores).reduce(sum));
        page.add(STATE_SIZE, &labels, loads().map(|load| load.state_bytes as f64).reduce(sum));
        let waited = |part: fn(Waits) -> u64| -> f64 {
            let waits = jobs.iter().filter_map(|job| job.diagnosis.as_ref()?.recent_waits);
            waits.map(|waits| part(waits) as f64).sum()
        };
        let elapsed = waited(|waits| waits.elapsed_micros);
        for (what, micros) in [
            ("source", waited(|waits| waits.source_micros)),
            ("sink", waited(|waits| waits.sink_micros)),
            ("transform", waited(|waits| waits.transform_micros)),
        ] {
            let share = (elapsed > 0.0).then(|| micros / elapsed);
            page.add(WAITING, &[pipeline, computation, ("waits_for", what)], share);
        }
    }
}
