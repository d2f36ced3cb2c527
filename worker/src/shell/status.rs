//! Tells the worker how a job is, and at once when the controller is waiting to hear.

use tailrace_model::fault::Fault;
use tailrace_model::plan::Logic;
use tailrace_model::time::{self, BEGINNING};
use tailrace_proto::{JobState, JobStatus, LastError};
use tokio::sync::watch;

use super::Shell;
use super::links::Links;
use crate::job::with_fault;

/// The status of a job that has not read its logs yet.
pub fn starting() -> JobStatus {
    JobStatus {
        state: JobState::NeedSchedule.into(),
        reason: "reading its epoch log".into(),
        reason_code: "recovering".into(),
        event_watermark: BEGINNING,
        system_watermark: BEGINNING,
        ..JobStatus::default()
    }
}

impl Shell {
    pub(super) fn fail(&self, fault: &Fault) {
        let status = with_fault(self.account.borrow().status.clone(), fault);
        self.publish(JobStatus { drained: false, following: None, ..status });
    }

    /// Waits for the logs to be read, and says so if the store is why that takes long.
    pub(super) async fn explaining<T>(
        &self,
        reading: impl Future<Output = T>,
        outage: &mut watch::Receiver<Option<Fault>>,
    ) -> T {
        tokio::pin!(reading);
        loop {
            tokio::select! {
                read = &mut reading => return read,
                Ok(()) = outage.changed() => {
                    let following = self.account.borrow().status.following;
                    let status = JobStatus { following, ..starting() };
                    self.publish(outage.borrow().as_ref().map_or(status.clone(), |fault| with_fault(status, fault)));
                }
            }
        }
    }

    /// Adds what discovery has to say.
    pub(super) fn complete(&self, mut status: JobStatus, links: &Links) -> JobStatus {
        if let Logic::Reader { source, .. } = &self.assignment.computation.logic {
            let name = &self.assignment.computation.name;
            let listed = self
                .orders
                .borrow()
                .maps
                .iter()
                .any(|map| map.computation == *name && !map.undiscovered);
            status.completed &= source.is_finite() && listed;
            if self.assignment.partitions.is_empty() && !status.completed {
                (status.event_watermark, status.system_watermark) = (BEGINNING, BEGINNING);
            }
        }
        match links.findings.as_ref().map(|findings| findings.borrow().clone()) {
            Some(Ok(discovery)) => JobStatus { discovery, ..status },
            Some(Err(fault)) if status.state() == JobState::Running => with_fault(status, &fault),
            _ => status,
        }
    }

    pub(super) fn publish(&self, mut status: JobStatus) {
        status.last_error = match status.state() {
            JobState::Paused | JobState::Cancelled => Some(LastError {
                reason: status.reason.clone(),
                reason_code: status.reason_code.clone(),
                time: time::now(),
            }),
            _ => self.account.borrow().status.last_error.clone(),
        };
        let headline = |s: &JobStatus| {
            let read = s.places.values().filter(|_| self.assignment.shadow && !s.drained);
            let read = read.filter(|_| self.assignment.computation.inputs.is_empty());
            let read = read.fold(0, |sum: u64, place| sum.wrapping_add(place.position));
            let is_warm = s.following.is_some_and(|following| following.warm);
            (
                (
                    s.state,
                    s.needs_person,
                    s.drained,
                    s.completed,
                    s.discovery.is_some(),
                    s.caught_up,
                ),
                (s.yielded, s.level, s.settled.map(|s| s.beat), s.independent, is_warm, read),
            )
        };
        let news = headline(&status);
        let before = headline(&self.account.borrow().status);
        self.account.send_modify(|account| account.status = status);
        if before != news {
            self.services.news.notify_one();
        }
    }
}
