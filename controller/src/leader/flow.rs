//! Takes the figures in heartbeats to the pipelines' throttlers and alignment, and theirs back.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use tailrace_model::plan::ComputationTuning;
use tailrace_model::time::BEGINNING;
use tailrace_proto::{FlowOrders, FlowReport, HeartbeatRequest, SourceStanding};

use super::Leader;
use crate::alignment::Alignment;
use crate::pipeline::Pipeline;
use crate::throttler::Throttler;

/// One pipeline's. None of it is stored: a new leader learns it from the next heartbeats.
#[derive(Default)]
pub struct Flow {
    throttlers: BTreeMap<String, Throttler>,
    alignment: Alignment,
}

impl Flow {
    fn configure(&mut self, pipeline: &Pipeline, now: Instant) {
        let jobs = |is_chosen: &dyn Fn(&ComputationTuning) -> bool| -> BTreeSet<u64> {
            let chosen = pipeline.plan.computations.values().filter(|c| is_chosen(&c.tuning));
            let jobs = chosen.flat_map(|computation| pipeline.jobs.of(&computation.name));
            jobs.filter(|tracked| !tracked.revoked).map(|tracked| tracked.job.id).collect()
        };
        self.throttlers.retain(|name, _| pipeline.plan.throttlers.contains_key(name));
        for (name, planned) in &pipeline.plan.throttlers {
            let capacity = planned.half_burst();
            let entry = self.throttlers.entry(name.clone());
            let jobs = jobs(&|tuning| tuning.claims(name));
            entry.or_insert_with(|| Throttler::new(capacity, now)).configure(capacity, &jobs, now);
        }
        // A source that waits for another must not hold that one back.
        let held =
            pipeline.jobs.iter().filter(|t| pipeline.awaited_by(&t.job.computation).is_some());
        let held: BTreeSet<u64> = held.map(|tracked| tracked.job.id).collect();
        self.alignment.configure(&(&jobs(&|tuning| tuning.max_drift.is_some()) - &held), now);
    }

    /// `report` is of this pipeline's jobs alone.
    fn observe(&mut self, report: &FlowReport, now: Instant) -> bool {
        report.standings.iter().for_each(|&standing| self.alignment.observe(standing, now));
        let mut is_urgent = !report.standings.is_empty() && self.alignment.is_urgent(now);
        for (name, throttler) in &mut self.throttlers {
            let claims = report.claims.iter().filter(|claim| claim.throttler == *name);
            claims.for_each(|claim| throttler.observe(claim, report.sequence, now));
            is_urgent |= throttler.is_urgent(&claimants(report, name));
        }
        is_urgent
    }

    fn answer(&mut self, report: &FlowReport, orders: &mut FlowOrders, now: Instant) {
        for (name, throttler) in &mut self.throttlers {
            orders.quotas.extend(throttler.answer(&claimants(report, name), report.sequence, now));
        }
        let standings = report.standings.iter();
        orders.floors.extend(standings.map(|standing| self.alignment.answer(standing.job, now)));
    }
}

fn claimants(report: &FlowReport, throttler: &str) -> Vec<u64> {
    report.claims.iter().filter(|claim| claim.throttler == throttler).map(|c| c.job).collect()
}

/// What the heartbeat says of the pipeline's jobs on that worker, if anything.
fn report_of(pipeline: &Pipeline, request: &HeartbeatRequest) -> Option<FlowReport> {
    let FlowReport { sequence, claims, standings } = request.flow.as_ref()?;
    let own = |id| pipeline.jobs.get(id).filter(|it| it.is_on(request) && !it.revoked);
    let claims: Vec<_> = claims.iter().filter(|claim| own(claim.job).is_some()).cloned().collect();
    let standing = |&standing: &SourceStanding| {
        let job = &own(standing.job)?.job;
        let is_starting = job.leases.is_empty() && is_starting(pipeline, &job.computation);
        Some(if is_starting { SourceStanding { slowest: BEGINNING, ..standing } } else { standing })
    };
    let standings: Vec<_> = standings.iter().filter_map(standing).collect();
    let is_empty = claims.is_empty() && standings.is_empty();
    (!is_empty).then_some(FlowReport { sequence: *sequence, claims, standings })
}

/// Whether the source has, or may have, partitions, and no job reads any yet.
fn is_starting(pipeline: &Pipeline, source: &str) -> bool {
    let mut maps = pipeline.record.partition_maps.iter().filter(|map| map.computation == source);
    maps.any(|map| map.undiscovered || !map.partitions.is_empty())
        && pipeline.jobs.of(source).all(|tracked| tracked.job.leases.is_empty())
}

impl Leader {
    /// Returns whether the response should be held only briefly.
    pub fn observe_flow(&mut self, request: &HeartbeatRequest, now: Instant) -> bool {
        self.flows.retain(|key, _| self.pipelines.get(key).is_some_and(|p| !p.jobs.is_empty()));
        let mut is_urgent = false;
        for (key, pipeline) in &self.pipelines {
            let Some(report) = report_of(pipeline, request) else { continue };
            let flow = self.flows.entry(key.clone()).or_default();
            flow.configure(pipeline, now);
            is_urgent |= flow.observe(&report, now);
        }
        is_urgent
    }

    /// Call it just before responding, since a response that is dropped wastes its quota.
    pub fn flow_orders(&mut self, request: &HeartbeatRequest, now: Instant) -> Option<FlowOrders> {
        request.flow.as_ref()?;
        let mut orders = FlowOrders { layout_version: self.last_version, ..FlowOrders::default() };
        for (key, flow) in &mut self.flows {
            if let Some(report) = self.pipelines.get(key).and_then(|p| report_of(p, request)) {
                flow.answer(&report, &mut orders, now);
            }
        }
        Some(orders)
    }
}
