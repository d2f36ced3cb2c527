//! Which statuses a worker's heartbeat may leave out.
//!
//! Whatever the leader decides by goes at once. Every status goes again after the leader's
//! interval, which also repairs what an old heartbeat did by overtaking a new one.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use crate::{Following, HeartbeatRequest, HeartbeatResponse, JobStatus, Update};

/// By job: a status without its figures, and when it was sent.
type Sent = HashMap<u64, (JobStatus, Instant)>;

#[derive(Debug, Default)]
pub struct Reporter {
    interval: Duration,
    /// What the leader has for certain.
    heard: Sent,
    /// In the last request.
    unanswered: Sent,
}

impl Reporter {
    /// Moves what the leader can do without from `jobs` to `omitted_jobs`.
    pub fn abridge(&mut self, request: &mut HeartbeatRequest, now: Instant) {
        let mut heard = std::mem::take(&mut self.heard);
        self.unanswered.clear();
        if self.interval.is_zero() {
            return;
        }
        request.jobs.retain(|status| {
            let bare = without_figures(status);
            let is_current = |(old, at): &(_, Instant)| *old == bare && now < *at + self.interval;
            let Some(known) = heard.remove(&status.id).filter(is_current) else {
                self.unanswered.insert(status.id, (bare, now));
                return true;
            };
            self.heard.insert(status.id, known);
            request.omitted_jobs.push(status.id);
            false
        });
    }

    /// `response` is to the last request, and `update` is what it did to the layout.
    pub fn on_response(&mut self, response: &HeartbeatResponse, update: Update) {
        self.interval = Duration::from_millis(response.figures_millis.into());
        self.heard.extend(self.unanswered.drain());
        if !matches!(update, Update::Same | Update::Changed) {
            self.heard.clear();
        }
    }
}

fn without_figures(status: &JobStatus) -> JobStatus {
    JobStatus {
        counts: None,
        stream_rows: Vec::new(),
        sink_rows: Vec::new(),
        lag: None,
        event_watermark: 0,
        system_watermark: 0,
        following: status.following.map(|following| Following { records: 0, ..following }),
        load: None,
        hot_keys: Vec::new(),
        taken: 0,
        diagnosis: None,
        ..status.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_status_is_left_out_only_while_the_leader_surely_has_all_but_its_figures() {
        let (start, mut reporter) = (Instant::now(), Reporter::default());
        let response = HeartbeatResponse { figures_millis: 1000, ..Default::default() };
        let mut is_sent = |millis, drained, update: Option<Update>| {
            let jobs = vec![JobStatus { id: 1, drained, taken: millis, ..JobStatus::default() }];
            let mut request = HeartbeatRequest { jobs, ..HeartbeatRequest::default() };
            reporter.abridge(&mut request, start + Duration::from_millis(millis));
            update.inspect(|&update| reporter.on_response(&response, update));
            assert_eq!(request.jobs.len() + request.omitted_jobs.len(), 1);
            request.omitted_jobs.is_empty()
        };
        let answered = Some(Update::Same);
        assert!(is_sent(0, false, answered) && is_sent(1, false, answered));
        assert!(!is_sent(900, false, answered));
        assert!(is_sent(1001, false, answered), "the interval is over");
        assert!(is_sent(1002, true, None), "it has news");
        assert!(is_sent(1003, false, answered), "that news may have arrived");
        assert!(!is_sent(1004, false, Some(Update::Replaced)));
        assert!(is_sent(1005, false, answered), "the leader is new");
    }
}
