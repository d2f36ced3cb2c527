//! When a rolling update may go on.

use tailrace_proto::Following;

use super::scene::Scene;
use super::*;

const STANDBY: &str = "dynamic_spec: {computations: {first: {standbys: 1}}}";

fn standby_on(scene: &Scene, worker: &str) -> u64 {
    scene.standbys().iter().find(|standby| standby.worker == worker).unwrap().id
}

fn lacks_its_companion(status: &mut JobStatus) {
    status.set_state(JobState::Running);
    status.following = Some(Following { warm: false, records: 1 });
    status.reason = "waiting for the companion `py`".to_owned();
}

#[test]
fn a_worker_is_ready_with_no_pipeline_and_with_too_few_workers_for_the_standbys() {
    let mut scene = Scene::empty();
    scene.join("a");
    assert_eq!(scene.leader.unready("a"), None);
    assert_eq!(Scene::obliging(&["a"], &[ENDLESS, STANDBY]).leader.unready("a"), None);
}

#[test]
fn a_worker_that_returns_is_ready_once_the_standbys_are_placed_and_warm() {
    let mut scene = Scene::obliging(&["a"], &[ENDLESS, STANDBY]);
    scene.is_obliging = false;
    scene.join("b");
    assert_eq!(scene.leader.unready("b").unwrap(), "p: first: a standby has not been placed yet");
    scene.wait(2);
    for standby in scene.standbys() {
        let why = scene.leader.unready("b").unwrap();
        assert_eq!(why, "p: first: the standby on b is not warm: it is behind");
        scene.reported(standby.id).following = Some(Following { warm: true, records: 1 });
        scene.beat();
    }
    assert_eq!((scene.standbys().len(), scene.leader.unready("b")), (2, None));
}

#[test]
fn no_worker_is_ready_while_one_leaves_or_a_job_reads_its_log() {
    let mut scene = Scene::obliging(&["a", "b"], &[ENDLESS]);
    scene.report("second", |status| status.reason_code = "recovering".to_owned());
    assert_eq!(scene.leader.unready("a").unwrap(), "p: second: a job has not started yet");
    scene.report("second", |status| status.reason_code.clear());
    assert_eq!(scene.leader.unready("a"), None);

    scene.workers[1].leaving = true;
    scene.beat();
    assert_eq!(scene.leader.unready("a").unwrap(), "worker b is handing over its jobs");
}

#[test]
fn a_stuck_standby_holds_up_only_its_own_worker() {
    let mut scene = Scene::obliging(&["a"], &[ENDLESS, STANDBY]);
    scene.join("b");
    scene.wait(2);
    lacks_its_companion(scene.reported(standby_on(&scene, "b")));
    scene.beat();
    assert!(scene.leader.unready("b").unwrap().ends_with("waiting for the companion `py`"));
    assert_eq!(scene.leader.unready("a"), None);
}

#[test]
fn a_pipelines_own_trouble_holds_nothing_up() {
    let mut scene = Scene::obliging(&["a", "b"], &[ENDLESS, STANDBY]);
    scene.report("read", |status| {
        status.set_state(JobState::Paused);
        status.reason_code = "kafka_unreachable".to_owned();
    });
    assert_eq!((scene.status().healthy, scene.leader.unready("a")), (false, None));
    scene.report("first", needs_person);
    assert_eq!(scene.leader.unready("a"), None);
}

#[test]
fn a_new_leader_first_hears_from_the_other_workers() {
    let mut scene = Scene::obliging(&["a", "b"], &[ENDLESS]);
    scene.workers[1].silent = true;
    scene.new_leader();
    assert!(scene.leader.unready("a").is_some());
    scene.workers[1].silent = false;
    scene.beat();
    assert_eq!(scene.leader.unready("a"), None);
}
