//! A source's jobs: how many there are, when they resume, what they wait for, and why they lag.

use tailrace_proto::PipelineState::{Paused, Stopped, Working};
use tailrace_proto::{
    ApplyRequest, Batch, BatchEnd, Diagnosis, LastError, SinkBatches, THROTTLED, Waits,
};

use super::scene::Scene;
use super::*;
use crate::TargetState;

impl Scene {
    fn states(&self, computation: &str) -> Vec<(JobState, String)> {
        let jobs = self.status().jobs.into_iter().filter(|job| job.computation == computation);
        jobs.filter_map(|job| job.status).map(|s| (s.state(), s.reason_code)).collect()
    }

    fn is_held(&self, computation: &str) -> bool {
        self.jobs(computation)[0].held
    }
}

fn concurrency(desired: u32) -> String {
    format!("dynamic_spec: {{computations: {{read: {{desired_concurrency: {desired}}}}}}}")
}

#[test]
fn a_source_has_the_fewest_of_partitions_desire_and_cap_whichever_changes() {
    let mut scene = Scene::discovered(&[ENDLESS, &concurrency(5)]);
    let transforms = scene.jobs("first");
    assert_eq!(scene.jobs("read").len(), 3);
    scene.configure("max_source_concurrency", "2");
    assert_eq!(scene.groups("read"), [vec![5], vec![4, 6]], "the job that has 5 stays");
    scene.report("read", |status| status.discovery = discovery(&["d", "e", "f"]));
    assert_eq!(scene.jobs("read").len(), 2);
    scene.configure("max_source_concurrency", "4");
    assert_eq!(scene.jobs("read").len(), 4);
    scene.configure("max_source_concurrency", "100");
    assert_eq!(scene.jobs("read").len(), 5);
    scene.apply(&[ENDLESS, &concurrency(1)], ApplyRequest::default()).unwrap();
    assert_eq!(scene.groups("read"), [[4, 5, 6, 7, 8, 9]]);
    assert_eq!(scene.jobs("first"), transforms);
    assert!(scene.leader.configure("max_source_concurrency", "0").is_err());
}

#[test]
fn the_cap_binds_a_source_that_states_nothing_and_restarts_none_that_it_does_not_bind() {
    let mut scene = Scene::discovered(&[ENDLESS]);
    for (cap, jobs) in [("1", 1), ("8", 2)] {
        scene.configure("max_source_concurrency", cap);
        assert_eq!(scene.jobs("read").len(), jobs);
    }
    let before = scene.all_jobs();
    scene.configure("max_source_concurrency", "2");
    scene.new_leader();
    scene.wait(2);
    assert_eq!(scene.all_jobs(), before);
}

#[test]
fn a_job_in_an_outage_is_left_to_resume_by_a_new_leader_and_its_error_outlasts_it() {
    let mut scene = Scene::discovered(&[ENDLESS]);
    let before = scene.all_jobs();
    let error = LastError { reason: "no answer".into(), reason_code: "down".into(), time: 7 };
    scene.report("read", |status| {
        status.set_state(JobState::Paused);
        status.last_error = Some(error.clone());
    });
    scene.new_leader();
    scene.wait(60);
    assert_eq!((scene.state(), scene.status().healthy), (Working, false));
    scene.report("read", |status| status.set_state(JobState::Running));
    assert!(scene.status().healthy && scene.all_jobs() == before);
    scene.configure("max_source_concurrency", "1");
    assert_eq!(scene.status().last_error.unwrap().reason, "read: no answer");
}

#[test]
fn a_manual_pause_shows_on_each_job_and_a_stop_ends_it() {
    let mut scene = Scene::discovered(&[ENDLESS]);
    scene.aim(TargetState::Paused);
    scene.wait(60);
    assert_eq!(scene.states("second"), [(JobState::Paused, "paused_by_user".into())]);
    scene.aim(TargetState::Stopped);
    scene.finish_drain();
    assert_eq!(scene.states("second"), [(JobState::Stopped, "pipeline_ended".into())]);
}

#[test]
fn only_a_resume_retries_a_job_that_needs_a_person_under_whichever_leader() {
    for (state, code) in [
        (JobState::Paused, "too_many_bad_records"),
        (JobState::Paused, "offsets_lost"),
        (JobState::Cancelled, "table_missing"),
    ] {
        let mut scene = Scene::discovered(&[ENDLESS]);
        let maps = scene.record().partition_maps;
        scene.report("second", |status| {
            status.set_state(state);
            (status.needs_person, status.reason_code) = (true, code.into());
        });
        scene.wait(10);
        assert_eq!(scene.states("first")[0], (JobState::Paused, "pipeline_paused".into()));
        for _ in 0..2 {
            assert_eq!((scene.state(), scene.all_jobs().len()), (Paused, 0));
            assert_eq!(scene.states("second"), [(state, code.into())]);
            scene.new_leader();
            scene.wait(60);
        }
        scene.aim(TargetState::Working);
        assert!(scene.status().healthy && scene.record().partition_maps == maps);
    }
}

const LIVE: &str = "spec: {computations: {
    live: {source: {type: generator}, after: read, output: news},
    keep: {input: null, inputs: [bids, news]}}}";

fn backfilling(overlays: &[&str]) -> Scene {
    let mut scene = Scene::new(overlays);
    scene.report("live", |status| status.discovery = discovery(&["x"]));
    assert!(scene.is_held("live"), "`read` has yet to list its partitions");
    scene.discover()
}

#[test]
fn a_source_is_held_until_every_job_of_a_finite_one_has_completed() {
    let mut scene = backfilling(&[LIVE]);
    let (jobs, one) = (scene.jobs("live"), scene.jobs("read")[0].id);
    scene.report("read", |status| (status.caught_up, status.completed) = (true, status.id == one));
    scene.new_leader();
    scene.wait(2);
    assert!(scene.is_held("live") && !scene.is_held("read") && scene.status().healthy);
    assert_eq!(scene.states("live"), [(JobState::Running, "awaiting_source".into())]);
    scene.report("read", |status| status.completed = true);
    assert_eq!(scene.jobs("live"), [Job { held: false, ..jobs[0].clone() }]);
}

#[test]
fn a_release_is_for_good_unless_the_awaited_source_is_reset() {
    let mut scene = backfilling(&[ENDLESS, LIVE]);
    scene.report("read", |status| status.caught_up = true);
    scene.aim(TargetState::Stopped);
    scene.report("live", |status| status.drained = true);
    scene.finish_drain();
    assert_eq!(scene.state(), Stopped);
    scene.new_leader();
    scene.wait(2);
    scene.aim(TargetState::Working);
    assert!(!scene.is_held("live"));

    let reset = ApplyRequest { reset: vec!["read".into()], restart: true, ..Default::default() };
    scene.apply(&[ENDLESS, LIVE], reset).unwrap();
    scene.report("live", |status| status.drained = true);
    scene.finish_drain();
    assert!(scene.is_held("live"));
}

/// It has lately waited for `slowest`, unless that is empty.
fn behind(slowest: &str, end: BatchEnd, bytes: u64) -> impl Fn(&mut JobStatus) {
    let waited = if slowest.is_empty() { 0 } else { 9 };
    let batches = vec![Batch { end: end.into(), bytes, ..Batch::default() }];
    let diagnosis = Diagnosis {
        lag_growth: 50.0,
        slowest: slowest.into(),
        recent_waits: Some(Waits { elapsed_micros: 10, sink_micros: waited, ..Waits::default() }),
        sinks: vec![SinkBatches { sink: slowest.into(), batches }],
        ..Diagnosis::default()
    };
    move |status| status.diagnosis = Some(diagnosis.clone())
}

fn advised(scene: &Scene) -> Vec<String> {
    let advice = scene.status().advice.into_iter().filter(|advice| advice.computation == "read");
    advice.map(|advice| advice.setting).collect()
}

#[test]
fn advice_follows_the_waits_to_the_setting_that_binds() {
    use BatchEnd::{MaxBatchRows, MaxBatchSize, Memory};
    let mut scene = Scene::discovered(&[ENDLESS]);
    assert_eq!(advised(&scene), [""; 0]);
    for (computation, slowest, end, bytes, setting) in [
        ("read", "", Memory, 1, "dynamic_spec.computations.read.desired_concurrency"),
        ("first", "", Memory, 1, "dynamic_spec.computations.read.desired_concurrency"),
        ("read", "first", Memory, 1, "dynamic_spec.computations.first.partitions"),
        ("second", "out", MaxBatchRows, 1, "dynamic_spec.computations.first.partitions"),
        ("first", "second", Memory, 1, "dynamic_spec.sinks.out.max_batch_rows"),
        ("second", "out", MaxBatchSize, 1, "dynamic_spec.sinks.out.max_batch_size"),
        ("second", "out", Memory, 1, "--memory"),
        ("second", "out", MaxBatchSize, 32 << 20, "dynamic_spec.computations.second.partitions"),
    ] {
        scene.report(computation, behind(slowest, end, bytes));
        assert_eq!(advised(&scene), [setting]);
    }
    scene.report("second", |status| status.set_state(JobState::Paused));
    assert_eq!(advised(&scene), [""; 0], "an outage is not for a setting to cure");
}

#[test]
fn advice_names_the_cap_the_throttler_or_the_partitions() {
    let throttled =
        "dynamic_spec: {throttlers: {slow: {rate: 1/s}}, computations: {read: {throttler: slow}}}";
    let mut scene = Scene::discovered(&[ENDLESS, throttled, &concurrency(3)]);
    for (cap, setting) in [("3", ""), ("2", "max_source_concurrency")] {
        scene.configure("max_source_concurrency", cap);
        scene.report("read", behind("", BatchEnd::Memory, 1));
        assert_eq!(advised(&scene), [setting]);
    }
    scene.report("read", |status| status.reason_code = THROTTLED.into());
    assert_eq!(
        scene.status().advice[0].message,
        "the lag of `read` grows by 100/s: `read` is throttled; raise `dynamic_spec.throttlers.slow.rate`"
    );
}
