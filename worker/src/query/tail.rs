//! Live samples of streams. A stream that nobody is watching costs nothing.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use tailrace_connectors::format::row_as_json;
use tailrace_proto::{Answer, TailQuery};

use crate::swift::Flow;

/// How long a stream is sampled after the last query.
const LINGER: Duration = Duration::from_secs(5);
/// From one query to the next, and so the most that a tail costs a job.
const MAX_ROWS: usize = 200;
const MAX_BYTES: usize = 1 << 20;

#[derive(Debug, Default)]
struct Samples {
    rows: VecDeque<String>,
    /// Of the first of `rows`. It starts at 1, since a cursor of 0 means "from now".
    first: u64,
    /// What may still be sampled before the next query.
    rows_left: usize,
    bytes_left: usize,
}

/// One stream's samples, which jobs add to.
#[derive(Debug, Clone)]
pub struct Tap {
    stream: String,
    samples: Arc<Mutex<Samples>>,
}

impl PartialEq for Tap {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.samples, &other.samples)
    }
}

impl Tap {
    pub fn sample(&self, flow: &Flow) {
        let Some(messages) = flow.get(&self.stream) else { return };
        let mut samples = self.samples.lock().unwrap_or_else(PoisonError::into_inner);
        for row in 0..messages.len().min(samples.rows_left) {
            let json = shown(&row_as_json(&messages.rows, row));
            let Some(bytes) = samples.bytes_left.checked_sub(json.len()) else {
                samples.rows_left = 0;
                break;
            };
            samples.rows_left -= 1;
            samples.bytes_left = bytes;
            samples.rows.push_back(json);
        }
    }
}

fn shown(json: &[u8]) -> String {
    match json.len() {
        ..=MAX_BYTES => String::from_utf8_lossy(json).into_owned(),
        bytes => format!(r#"{{"not_shown":"a row of {bytes} bytes; a tail's limit is 1 MiB"}}"#),
    }
}

/// The taps on a worker, by pipeline and stream, each with when it was last asked for.
#[derive(Debug, Default)]
pub struct Taps(BTreeMap<(String, String), (Tap, Instant)>);

impl Taps {
    pub fn answer(&mut self, query: TailQuery, now: Instant) -> Answer {
        let TailQuery { pipeline, stream, cursor } = query;
        let new = || {
            let samples = Arc::new(Mutex::new(Samples { first: 1, ..Samples::default() }));
            (Tap { stream: stream.clone(), samples }, now)
        };
        let (tap, asked_at) = self.0.entry((pipeline, stream.clone())).or_insert_with(new);
        *asked_at = now;
        let mut samples = tap.samples.lock().unwrap_or_else(PoisonError::into_inner);
        let end = samples.first + samples.rows.len() as u64;
        let seen = if cursor == 0 { end } else { cursor }.saturating_sub(samples.first);
        let rows = samples.rows.iter().skip(seen as usize).cloned().collect();
        // What is kept serves a second client, whose cursor may be further back.
        let mut kept: usize = samples.rows.iter().map(String::len).sum();
        while samples.rows.len() > MAX_ROWS || kept > MAX_BYTES {
            kept -= samples.rows.pop_front().map_or(kept, |row| row.len());
            samples.first += 1;
        }
        (samples.rows_left, samples.bytes_left) = (MAX_ROWS, MAX_BYTES);
        Answer { rows, cursor: end, ..Answer::default() }
    }

    pub fn expire(&mut self, now: Instant) {
        self.0.retain(|_, (_, asked_at)| now.duration_since(*asked_at) < LINGER);
    }

    pub fn of(&self, pipeline: &str) -> Vec<Tap> {
        self.0
            .iter()
            .filter(|((name, _), _)| name == pipeline)
            .map(|(_, (tap, _))| tap.clone())
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_that_could_never_fit_is_named() {
        assert_eq!(shown(&[b'1'; MAX_BYTES]).len(), MAX_BYTES);
        assert!(shown(&[b'1'; MAX_BYTES + 1]).contains("a row of 1048577 bytes"));
    }
}
