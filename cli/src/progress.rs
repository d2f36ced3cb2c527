//! The progress line of `run`, and its summary.

use std::collections::VecDeque;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use tailrace_proto::{Counts, PipelineState, PipelineStatus};

use crate::console;
use crate::wording::{counts, drain_note, state_name, watermark};

/// How often a line is printed where it cannot be redrawn.
const PLAIN_INTERVAL: Duration = Duration::from_secs(5);
const RATE_WINDOW: Duration = Duration::from_secs(3);

pub struct Progress {
    bar: Option<ProgressBar>,
    /// Times and counts of records read, oldest first.
    samples: VecDeque<(Instant, u64)>,
    printed: Instant,
    state: PipelineState,
}

impl Progress {
    pub fn new(has_stdout_sink: bool) -> Self {
        // Results that reach the terminal, directly or through a pipe, would land in a redrawn line.
        let may_collide = has_stdout_sink && !stdout_is_file();
        let bar = (io::stderr().is_terminal() && !may_collide && !crate::logs::is_json())
            .then(|| ProgressStyle::with_template("{wide_msg}").ok())
            .flatten()
            .map(|style| ProgressBar::no_length().with_style(style))
            .filter(|bar| !bar.is_hidden());
        bar.iter().cloned().for_each(console::keep_below);
        let now = Instant::now();
        Self { bar, samples: [(now, 0)].into(), printed: now, state: PipelineState::Unknown }
    }

    pub fn show(&mut self, status: &PipelineStatus) {
        let now = Instant::now();
        let line = line(status, self.rate(now, status.counts.unwrap_or_default().read));
        let began_to_drain = std::mem::replace(&mut self.state, status.state()) != status.state()
            && status.jobs.iter().any(|job| job.draining);
        if let Some(bar) = &self.bar {
            bar.set_message(line);
        } else if began_to_drain || now - self.printed >= PLAIN_INTERVAL {
            self.printed = now;
            console::line(&line);
        }
    }

    fn rate(&mut self, now: Instant, read: u64) -> u64 {
        while self.samples.get(1).is_some_and(|&(then, _)| now - then >= RATE_WINDOW) {
            self.samples.pop_front();
        }
        let (then, read_then) = self.samples.front().copied().unwrap_or((now, read));
        self.samples.push_back((now, read));
        (read.saturating_sub(read_then) as f64 / (now - then).as_secs_f64().max(0.001)) as u64
    }
}

fn stdout_is_file() -> bool {
    let stdout = io::stdout().as_fd().try_clone_to_owned().map(std::fs::File::from);
    stdout.and_then(|file| file.metadata()).is_ok_and(|metadata| metadata.is_file())
}

fn line(status: &PipelineStatus, rate: u64) -> String {
    let mut line = match status.state() {
        PipelineState::Unknown => "starting".to_owned(),
        state => state_name(state),
    };
    line += &drain_note(status);
    if !status.healthy && status.state() != PipelineState::Unknown {
        line += &format!(" ({})", status.reason_code);
    }
    line += &format!(": {rate}/s");
    if let Some(lag) = status.lag {
        line += &format!(", lag {lag}");
    }
    let counts = counts(status.counts.unwrap_or_default());
    format!("{line}, watermark {}, {counts}", watermark(status.event_watermark))
}

/// The last line of a run.
pub fn summary(state: PipelineState, total: Counts, elapsed: Duration) -> String {
    let mut line =
        format!("{}: {} in {:.1}s", state_name(state), counts(total), elapsed.as_secs_f64());
    if total.ahead > 0 {
        line += &format!("; {} ahead of the clock", total.ahead);
    }
    line
}

#[cfg(test)]
mod tests {
    use tailrace_proto::JobReport;

    use super::*;

    const COUNTS: Counts =
        Counts { read: 1_000_000, written: 10, late: 2, bad: 1, ahead: 0, filtered: 0 };

    #[test]
    fn the_summary_has_plain_digits() {
        let elapsed = Duration::from_millis(1230);
        assert_eq!(
            summary(PipelineState::Completed, COUNTS, elapsed),
            "completed: read 1000000, written 10, late 2, bad 1 in 1.2s"
        );
        assert_eq!(
            summary(PipelineState::Stopped, Counts { ahead: 3, ..COUNTS }, elapsed),
            "stopped: read 1000000, written 10, late 2, bad 1 in 1.2s; 3 ahead of the clock"
        );
    }

    #[test]
    fn a_drain_says_what_it_waits_for() {
        let job = |name: &str, draining| JobReport {
            computation: name.to_owned(),
            draining,
            ..JobReport::default()
        };
        let status = PipelineStatus {
            state: PipelineState::Draining.into(),
            reason_code: "kafka_unavailable".to_owned(),
            counts: Some(COUNTS),
            lag: Some(7),
            event_watermark: 86_400_250_999,
            jobs: vec![job("read", false), job("total", true), job("total", true)],
            ..PipelineStatus::default()
        };
        assert_eq!(
            line(&status, 50),
            "draining, waiting for total (kafka_unavailable): 50/s, lag 7, \
             watermark 1970-01-02T00:00:00.250Z, read 1000000, written 10, late 2, bad 1"
        );
    }
}
