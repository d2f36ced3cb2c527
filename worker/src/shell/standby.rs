//! The shell around a standby: follows the logs, and keeps clients and companions ready.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tailrace_model::fault::Fault;
use tailrace_model::plan::{Computation, Logic, Plan};
use tailrace_proto::{Following, JobState, JobStatus};

use super::{Shell, starting, told_to_leave};
use crate::companion::Pool;
use crate::job::{Assignment, Replica};

const POLL: Duration = Duration::from_millis(100);
/// A source's log is small, and it may have many.
const SOURCE_POLL: Duration = Duration::from_millis(400);
/// The wait for an idle log's next poll is the time for which it has been idle, divided by this.
const IDLE_POLLS: u32 = 4;
const QUICK: Duration = Duration::from_millis(500);
/// A pass that takes this many times as long as the last is reloading, or waiting for the store.
const LAPSE: u32 = 4;
const RETRY: Duration = Duration::from_secs(5);

/// A hand-over waits for about one pass over the logs. That should be quick, but on a busy worker
/// it is enough that passes have stopped getting shorter.
fn is_caught_up(last_pass: Duration, pass: Duration) -> bool {
    pass <= QUICK || (last_pass / 2..last_pass * LAPSE).contains(&pass)
}

impl Shell {
    /// Runs until it is dropped or told to leave. After a fault it says why, and tries again.
    pub async fn stand_by(self) -> Option<Replica> {
        let mut replica = Replica::of(&self.assignment, None);
        let following = async {
            loop {
                let Err(fault) = self.follow(&mut replica).await;
                self.fail(&fault);
                tokio::time::sleep(RETRY).await;
            }
        };
        tokio::select! {
            biased;
            () = told_to_leave(self.orders.clone()) => {}
            () = following => {}
        }
        Some(replica)
    }

    /// Returns how long the pass took. From `patience` on, the standby says that it is not warm.
    async fn timed(
        &self,
        pass: impl Future<Output = Result<(), Fault>>,
        patience: Duration,
    ) -> Result<Duration, Fault> {
        let began = Instant::now();
        tokio::pin!(pass);
        if let Ok(read) = tokio::time::timeout(patience, &mut pass).await {
            return read.map(|()| began.elapsed());
        }
        let status = self.account.borrow().status.clone();
        let following = status.following.map(|following| Following { warm: false, ..following });
        let is_explained = !status.reason.is_empty();
        self.publish(JobStatus { following, ..if is_explained { status } else { starting() } });
        pass.await.map(|()| began.elapsed())
    }

    async fn follow(&self, replica: &mut Replica) -> Result<Infallible, Fault> {
        let (logs, mut outage) = self.logs();
        let (_client, poll) = match &self.assignment.computation.logic {
            Logic::Reader { source, .. } => {
                let (source, resources) = (source.clone(), self.services.resources.clone());
                let connect = move || resources.keep_ready(&source);
                (Some(tokio::task::spawn_blocking(connect)), SOURCE_POLL)
            }
            _ => (None, POLL),
        };
        let mut plan = Arc::clone(&self.assignment.plan);
        let (mut pools, mut last_pass) = (self.pools(&plan), Duration::ZERO);
        let (mut records, mut last_news) = (0, Instant::now());
        loop {
            let latest = Arc::clone(&self.orders.borrow().plan);
            if !Arc::ptr_eq(&plan, &latest) {
                (pools, plan) = (self.pools(&latest), latest);
            }
            let rate = Some(&self.services.copy_rate);
            let pass =
                self.explaining(replica.catch_up(&self.assignment, &logs, rate), &mut outage);
            let took = self.timed(pass, QUICK.max(last_pass * LAPSE)).await?;
            if !is_caught_up(std::mem::replace(&mut last_pass, took), took) {
                continue;
            }
            pools.iter().find_map(|pool| pool.failure()).map_or(Ok(()), Err)?;
            self.account.send_modify(|account| account.usage.state = replica.memory());
            let mut status = JobStatus { state: JobState::Running.into(), ..JobStatus::default() };
            let mut following = replica.following();
            if let Some(pool) = pools.iter().find(|pool| !pool.is_up()) {
                let waiting = || format!("waiting for the companion `{}`", pool.companion.name);
                status.reason = pool.trouble().map_or_else(waiting, |fault| fault.message);
                following.warm = false;
            }
            if std::mem::replace(&mut records, following.records) != records {
                last_news = Instant::now();
            }
            self.publish(JobStatus { following: Some(following), ..status });
            // Where polls cost money, they slow down for as long as they find nothing.
            let idle = (last_news.elapsed() / IDLE_POLLS).min(self.services.store.idle_poll());
            tokio::time::sleep(poll.max(idle)).await;
        }
    }

    /// Starts those of the functions that its job would call.
    fn pools(&self, plan: &Plan) -> Vec<Arc<Pool>> {
        let Assignment { computation, incarnation, .. } = &self.assignment;
        let is_hosted =
            |c: &&Computation| plan.hosts_of(c).iter().any(|h| h.name == computation.name);
        let functions = plan.computations.values().filter(is_hosted).filter_map(|c| c.function());
        functions
            .map(|f| self.services.companions.get(&plan.name, *incarnation, &f.companion))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_standby_is_warm_once_its_passes_are_quick_or_get_no_quicker() {
        let after =
            |last, pass| is_caught_up(Duration::from_millis(last), Duration::from_millis(pass));
        assert!(after(0, 200) && after(30_000, 400) && after(900, 800) && after(400, 900));
        assert!(!after(0, 30_000) && !after(30_000, 3_000) && !after(100, 5_000));
    }
}
