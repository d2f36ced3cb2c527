//! A modelled worker process: sends statuses up, and hosts the jobs that the layout gives it.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use tailrace_model::plan::Plan;
use tailrace_model::time::Micros;
use tailrace_proto::{HeartbeatRequest, Job, Layout};
use tailrace_store::PartitionId;
use tailrace_worker::protocol::{Assignment, Envelope, assign, assign_standby};

use crate::control::Response;
use crate::host::{Host, Surroundings};

/// What every job is started with.
pub struct Settings {
    pub plan: Arc<Plan>,
    pub budget: usize,
    pub min_log: usize,
}

#[derive(Default)]
pub struct Worker {
    /// The same for every process that stands in its place.
    pub id: String,
    /// The process's index in the world, which is its address too.
    pub instance: usize,
    pub dead: bool,
    pub leaving: bool,
    /// It routes by this, however old it is.
    layout: Rc<Layout>,
    was_listed: bool,
    /// Each with the time of its next turn.
    pub hosts: BTreeMap<u64, (Micros, Host)>,
    /// Only the latest heartbeat's answer is heard.
    pub heartbeats: u64,
    /// The election of the controller that it calls.
    pub calls: u64,
    pub frozen_until: Micros,
    pub cut_off_until: Micros,
}

impl Worker {
    pub fn new(id: String, instance: usize) -> Self {
        Self { id, instance, ..Self::default() }
    }

    pub fn crash(&mut self) {
        self.dead = true;
        self.hosts.clear();
    }

    pub fn request(&mut self, now: Micros) -> HeartbeatRequest {
        self.heartbeats += 1;
        HeartbeatRequest {
            worker: self.id.clone(),
            instance: self.instance as u64,
            cores: 1,
            leaving: self.leaving,
            layout_version: self.layout.version,
            unlisted: !self.was_listed,
            jobs: self.hosts.values().map(|(_, host)| host.status(now)).collect(),
            ..HeartbeatRequest::default()
        }
    }

    /// Whether it is leaving, and has no jobs or nobody to give them to.
    pub fn may_exit(&self) -> bool {
        let mut staying = self.layout.workers.iter().filter(|worker| !worker.leaving);
        let is_excused = staying.clone().all(|worker| worker.instance != self.instance as u64);
        let is_alone = staying.all(|worker| worker.instance == self.instance as u64);
        self.leaving && (is_alone || (is_excused && self.hosts.is_empty()))
    }

    /// The instance that has `partition`, as far as it knows.
    pub fn route(&self, partition: PartitionId) -> Option<usize> {
        let holds = |job: &&Job| job.leases.iter().any(|l| l.partition == partition.partition);
        let pipeline =
            self.layout.pipelines.iter().find(|p| p.incarnation == partition.pipeline)?;
        let job = pipeline.jobs.iter().find(holds)?;
        let worker = self.layout.workers.iter().find(|worker| worker.id == job.worker)?;
        Some(worker.instance as usize)
    }

    pub fn deliver(&mut self, partition: PartitionId, envelope: Envelope, now: Micros) {
        if let Some((at, host)) = self.hosts.values_mut().find(|(_, h)| h.listens_for(partition)) {
            host.deliver(envelope);
            *at = now;
        }
    }

    pub fn obey(
        &mut self,
        (layout, tether): Response,
        settings: &Settings,
        around: &mut Surroundings,
    ) {
        if let Some(layout) = layout {
            if layout.version < self.layout.version {
                return;
            }
            self.follow(layout, settings, around);
        }
        for (at, host) in self.hosts.values_mut() {
            tether.iter().for_each(|tether| host.tether(tether));
            *at = host.due();
        }
    }

    fn follow(&mut self, layout: Rc<Layout>, settings: &Settings, around: &mut Surroundings) {
        let is_listed = layout.workers.iter().any(|w| w.instance == self.instance as u64);
        self.was_listed |= is_listed;
        let (instance, now) = (self.instance, around.now);
        around.trace.say(now, || format!("instance {instance} has layout {:x}", layout.version));
        let mut before = std::mem::take(&mut self.hosts);
        let mut take = |id| before.remove(&id).map(|(_, host)| host);
        let sized = |assignment: Result<Assignment, _>| {
            let Settings { budget, min_log, .. } = *settings;
            Assignment { budget, min_log, ..assignment.expect("the layout fits the plan") }
        };
        for pipeline in layout.pipelines.iter().filter(|_| is_listed) {
            let (plan, maps) =
                (|| Arc::clone(&settings.plan), pipeline.partition_maps.as_slice().into());
            for job in pipeline.jobs.iter().filter(|job| job.worker == self.id) {
                let mut host = take(job.id).unwrap_or_else(|| {
                    let assignment = sized(assign(plan(), pipeline, &maps, job));
                    Host::job(job.id, assignment, take(job.continues), around)
                });
                host.follow(pipeline, job, &around.topic);
                self.hosts.insert(job.id, (host.due(), host));
            }
            for standby in pipeline.standbys.iter().filter(|standby| standby.worker == self.id) {
                let host = take(standby.id).unwrap_or_else(|| {
                    let assignment = sized(assign_standby(plan(), pipeline, &maps, standby));
                    Host::standby(standby.id, assignment, around)
                });
                self.hosts.insert(standby.id, (host.due(), host));
            }
        }
        self.layout = layout;
    }
}
