//! What a heartbeat does to the leader, and its part of the response. Neither costs more in a large
//! cluster than in a small one with as many pipelines.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tailrace_proto::{HeartbeatRequest, HeartbeatResponse};

use super::Leader;
use crate::notices::Notice;

/// The statuses a second that the leader asks for, when none has news.
const STATUS_RATE: usize = 10_000;
/// Heartbeats come no more often than this anyway.
const SHORTEST_FIGURES_MILLIS: usize = 250;
/// Well within the time in which a drain has to show progress.
const LONGEST_FIGURES_MILLIS: usize = 2000;

impl Leader {
    /// False if the worker is refused, because a newer process has its id.
    pub fn heartbeat(&mut self, request: &HeartbeatRequest, now: Instant) -> bool {
        let revision = self.lease_manager.revision;
        if !self.lease_manager.admit(request, now) {
            let HeartbeatRequest { worker, address, .. } = request;
            self.tell_once(Notice::Warning(format!(
                "two workers have the id {worker}; the older, at {address}, gets no jobs"
            )));
            return false;
        }
        self.has_news |= self.lease_manager.revision != revision;
        for pipeline in self.pipelines.values_mut() {
            self.has_news |= pipeline.jobs.forget_ended(request);
        }
        for status in &request.jobs {
            let home = self.homes.get(&status.id).and_then(|key| self.pipelines.get_mut(&**key));
            let Some(pipeline) = home else { continue };
            let notices = pipeline.observe(request, status, !self.standalone);
            self.has_news |= !pipeline.is_steady() || !pipeline.moving.is_empty();
            notices.into_iter().for_each(|notice| self.tell_once(notice));
        }
        true
    }

    /// Whether a heartbeat since the last call may have given [`Self::step`] something to do.
    pub fn take_news(&mut self) -> bool {
        std::mem::take(&mut self.has_news)
    }

    /// How long to let news gather after a step that had nothing to do. In a large cluster a new
    /// layout takes about as long to make, and so should bring many changes.
    pub fn rest(&self) -> Duration {
        Duration::from_millis((self.homes.len() as u64 / 1000).min(100))
    }

    /// Adds all but the layout and the queries, for a worker that was not refused.
    pub fn answer(
        &mut self,
        request: &HeartbeatRequest,
        response: &mut HeartbeatResponse,
        now: Instant,
    ) {
        response.flow = self.flow_orders(request, now);
        response.tether = self.tether(request);
        if request.joining {
            response.unready = self.unready(&request.worker).unwrap_or_default();
        }
        let millis = (self.homes.len() * 1000 / STATUS_RATE).min(LONGEST_FIGURES_MILLIS);
        response.figures_millis = if millis > SHORTEST_FIGURES_MILLIS { millis as u32 } else { 0 };
    }

    /// The call that the worker keeps open has ended.
    pub fn disconnect(&mut self, worker: &str, instance: u64, now: Instant) {
        self.lease_manager.disconnect(worker, instance, now);
    }

    /// Call it before workers can hear of a new job or standby.
    pub(super) fn find_homes(&mut self) {
        self.homes.clear();
        for (key, pipeline) in &self.pipelines {
            let key: Arc<str> = key.as_str().into();
            let standbys = pipeline.standbys.iter().map(|tracked| tracked.standby.id);
            self.homes.extend(pipeline.jobs.ids().chain(standbys).map(|id| (id, Arc::clone(&key))));
        }
    }
}
