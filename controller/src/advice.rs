//! Which setting to raise, for a source whose lag grows.
//!
//! It starts at the source's job that is losing the most ground, and follows what each job waits
//! for, until it comes to a sink, a limit, or a job that waits for nobody.

use std::collections::BTreeMap;

use tailrace_proto::{
    Advice, Batch, BatchEnd, Diagnosis, HELD_BACK, JobState, JobStatus, THROTTLED, Waits,
};

use crate::computation_controller::ComputationController;
use crate::config::Settings;
use crate::pipeline::Pipeline;

/// A job that waits downstream for this share of its time is held up there.
const HELD_UP: f64 = 0.3;
/// Batches of this size gain little from being larger.
const LARGE_BATCH: u64 = 8 << 20;

/// The setting, and what to say of it.
type Remedy = (String, String);

pub fn of(pipeline: &Pipeline, settings: &Settings) -> Vec<Advice> {
    let adviser = Adviser { pipeline, settings };
    let advise = |source: &ComputationController| {
        let growth = |(_, diagnosis): &(&JobStatus, &Diagnosis)| diagnosis.lag_growth;
        let jobs = || adviser.jobs(&source.name).filter(|job| growth(job) > 0.0);
        let worst = jobs().max_by(|a, b| growth(a).total_cmp(&growth(b)))?;
        let (setting, remedy) = adviser.remedy(source, worst)?;
        let (name, rate) = (&source.name, jobs().map(|job| growth(&job)).sum::<f64>().ceil());
        let message = format!("the lag of `{name}` grows by {rate}/s: {remedy}");
        Some(Advice { computation: name.clone(), setting, message })
    };
    let reading = pipeline.computations.iter().filter(|c| pipeline.awaited_by(&c.name).is_none());
    reading.filter_map(advise).collect()
}

struct Adviser<'a> {
    pipeline: &'a Pipeline,
    settings: &'a Settings,
}

impl<'a> Adviser<'a> {
    fn jobs(&self, computation: &'a str) -> impl Iterator<Item = (&'a JobStatus, &'a Diagnosis)> {
        let statuses = self.pipeline.jobs.of(computation).filter_map(|job| job.status.as_ref());
        statuses.filter_map(|status| Some((status, status.diagnosis.as_ref()?)))
    }

    /// Nothing if a job on the way is not running, since its reason says more.
    fn remedy(
        &self,
        of: &ComputationController,
        (status, diagnosis): (&JobStatus, &Diagnosis),
    ) -> Option<Remedy> {
        if status.state() != JobState::Running {
            return None;
        }
        let (name, slowest) = (&of.name, &diagnosis.slowest);
        let waits = diagnosis.recent_waits.unwrap_or_default();
        let downstream = share(waits.sink_micros.saturating_add(waits.transform_micros), waits);
        if downstream >= HELD_UP {
            let mut consumers = self.pipeline.computations.iter();
            let is_it =
                |c: &&ComputationController| c.name == *slowest && c.upstream().contains(name);
            let Some(consumer) = consumers.find(is_it) else {
                return Some(self.for_sink(of, diagnosis));
            };
            let starved = |(_, diagnosis): &(&JobStatus, &Diagnosis)| {
                let waits = diagnosis.recent_waits.unwrap_or_default();
                share(waits.source_micros, waits)
            };
            let busiest =
                self.jobs(&consumer.name).min_by(|a, b| starved(a).total_cmp(&starved(b)));
            return self.remedy(consumer, busiest?);
        }
        let throttler = &self.pipeline.plan.computations.get(name)?.tuning.throttler;
        Some(match (status.reason_code.as_str(), throttler) {
            (THROTTLED, Some(throttler)) => raise(
                &format!("`{name}` is throttled"),
                format!("dynamic_spec.throttlers.{throttler}.rate"),
            ),
            (THROTTLED, None) => return None,
            (HELD_BACK, _) => raise(
                "its partitions wait for a slower one",
                format!("dynamic_spec.computations.{name}.max_drift"),
            ),
            _ => self.more_jobs(of, &format!("the jobs of `{name}` cannot keep up")),
        })
    }

    fn for_sink(&self, of: &ComputationController, diagnosis: &Diagnosis) -> Remedy {
        let sink = &diagnosis.slowest;
        let own = diagnosis.sinks.iter().filter(|batches| batches.sink == *sink);
        let batches: Vec<&Batch> = own.flat_map(|own| &own.batches).collect();
        let mut ends = BTreeMap::<BatchEnd, usize>::new();
        batches.iter().for_each(|batch| *ends.entry(batch.end()).or_default() += 1);
        let end = ends.into_iter().max_by_key(|&(_, count)| count).map(|(end, _)| end);
        let are_small = batches.iter().all(|batch| batch.bytes < LARGE_BATCH);
        let why = format!("it waits for the sink `{sink}`");
        let limit = |limit: &str| {
            let why = format!("{why}, whose batches end at `{limit}`");
            raise(&why, format!("dynamic_spec.sinks.{sink}.{limit}"))
        };
        match end.filter(|_| are_small) {
            Some(BatchEnd::MaxBatchRows) => limit("max_batch_rows"),
            Some(BatchEnd::MaxBatchSize) => limit("max_batch_size"),
            Some(BatchEnd::Memory) => {
                raise(&format!("{why}, whose batches end for lack of memory"), "--memory".into())
            }
            _ => self.more_jobs(of, &format!("{why}, and each job has one writer")),
        }
    }

    fn more_jobs(&self, of: &ComputationController, why: &str) -> Remedy {
        let (name, jobs) = (&of.name, || self.pipeline.jobs.of(&of.name));
        let own = |key: &str| format!("dynamic_spec.computations.{name}.{key}");
        let has_key = |name| self.pipeline.plan.computations.get(name).map(|c| c.key().columns);
        if !of.is_source() {
            return match has_key(name).is_some_and(|key| !key.is_empty()) {
                true => raise(why, own("partitions")),
                false => (String::new(), format!("{why}; with no `group_by` it has one job")),
            };
        }
        if jobs().all(|tracked| tracked.job.leases.len() <= 1) {
            let remedy = "every partition has a job, so add partitions to the source, or cores";
            (String::new(), format!("{why}; {remedy}"))
        } else if jobs().count() >= self.settings.max_source_concurrency {
            raise(why, "max_source_concurrency".into())
        } else {
            raise(why, own("desired_concurrency"))
        }
    }
}

fn raise(why: &str, setting: String) -> Remedy {
    let message = format!("{why}; raise `{setting}`");
    (setting, message)
}

fn share(micros: u64, of: Waits) -> f64 {
    micros as f64 / of.elapsed_micros.max(1) as f64
}
