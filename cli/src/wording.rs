//! The parts of a status that `run`, the client commands and HTTP all spell alike.

use tailrace_model::time::{self, BEGINNING, END, MILLISECOND, Micros};
use tailrace_proto::{Counts, JobState, PipelineState, PipelineStatus};

pub fn state_name(state: PipelineState) -> String {
    state.as_str_name().trim_start_matches("PIPELINE_STATE_").to_lowercase()
}

pub fn job_state_name(state: JobState) -> String {
    state.as_str_name().trim_start_matches("JOB_STATE_").to_lowercase()
}

/// Follows the state, with the computations that a drain is waiting for, if any.
pub fn drain_note(status: &PipelineStatus) -> String {
    let mut draining: Vec<&str> =
        status.jobs.iter().filter(|job| job.draining).map(|job| &*job.computation).collect();
    draining.dedup();
    if draining.is_empty() {
        String::new()
    } else {
        format!(", waiting for {}", draining.join(", "))
    }
}

pub fn counts(Counts { read, written, late, bad, .. }: Counts) -> String {
    format!("read {read}, written {written}, late {late}, bad {bad}")
}

pub fn watermark(watermark: Micros) -> String {
    match watermark {
        BEGINNING => "none".to_owned(),
        END => "end".to_owned(),
        micros => time::display(micros.saturating_sub(micros.rem_euclid(MILLISECOND))),
    }
}
