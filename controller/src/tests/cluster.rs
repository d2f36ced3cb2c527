//! Workers and leaders that come and go.

use std::collections::BTreeSet;
use std::time::Duration;

use tailrace_proto::{ApplyRequest, Layout, PipelineState};

use super::scene::Scene;
use super::*;

/// Three sources and three transforms, two on each worker.
fn three_workers() -> Scene {
    Scene::on(&["a", "b", "c"], &[ENDLESS]).discover()
}

fn load(scene: &Scene) -> Vec<u32> {
    scene.leader.workers().iter().map(|worker| worker.jobs).collect()
}

fn off(worker: &str, jobs: Vec<Job>) -> Vec<Job> {
    jobs.into_iter().filter(|job| job.worker != worker).collect()
}

fn ids(scene: &Scene) -> BTreeSet<u64> {
    scene.all_jobs().iter().map(|job| job.id).collect()
}

#[test]
fn jobs_are_not_piled_on_the_first_worker_to_register() {
    let mut scene = Scene::empty();
    scene.apply(&[ENDLESS], ApplyRequest::default()).unwrap();
    assert_eq!(
        (scene.state(), &*scene.status().reason_code),
        (PipelineState::Unknown, "no_workers")
    );
    for id in ["a", "b", "c", "d"] {
        scene.join(id);
        scene.now += Duration::from_millis(400);
    }
    scene.wait(1);
    assert_eq!(load(&scene), [1, 1, 1, 1]);
}

#[test]
fn a_silent_worker_loses_its_jobs_and_no_other_job_moves() {
    let mut scene = three_workers();
    assert_eq!(load(&scene), [2, 2, 2]);
    let before = scene.all_jobs();
    scene.workers[0].silent = true;
    scene.wait(4);
    assert_eq!(scene.all_jobs(), before);
    scene.wait(1);
    assert_eq!(load(&scene), [3, 3]);
    let after = scene.all_jobs();
    assert!(off("a", before).iter().all(|job| after.contains(job)));

    scene.workers[0].silent = false;
    scene.wait(2);
    assert_eq!(scene.all_jobs(), after);
    assert!(scene.workers[0].statuses.is_empty());
}

#[test]
fn the_time_out_is_a_setting_that_outlives_the_leader() {
    let mut scene = three_workers();
    assert!(scene.leader.configure("worker_timeout", "1ms").is_err());
    scene.leader.configure("worker_timeout", "20s").unwrap();
    scene.beat();
    scene.new_leader();
    scene.workers[0].silent = true;
    scene.wait(19);
    assert_eq!(load(&scene), [2, 2, 2]);
    scene.wait(1);
    assert_eq!(load(&scene), [3, 3]);
}

#[test]
fn the_leaders_own_freeze_is_not_held_against_the_workers() {
    let mut scene = three_workers();
    scene.now += Duration::from_secs(60);
    assert_eq!(scene.leader.step(scene.now), None);
}

#[test]
fn with_every_worker_gone_the_jobs_wait_and_say_why() {
    let mut scene = Scene::discovered(&[ENDLESS]);
    scene.workers[0].silent = true;
    scene.wait(6);
    let status = scene.status();
    assert_eq!((status.state(), &*status.reason_code), (PipelineState::Working, "no_workers"));
    assert!(
        status.jobs.iter().all(|job| job.status.as_ref().unwrap().reason_code == "lease_revoked")
    );
    scene.workers[0].silent = false;
    scene.wait(2);
    assert!(scene.status().healthy);
    assert_eq!(scene.lease(1), Some(2));
}

#[test]
fn a_new_instance_takes_over_at_once_and_the_older_never_does_again() {
    let mut scene = three_workers();
    let before = scene.all_jobs();
    scene.join("a");
    let after = scene.all_jobs();
    assert_eq!(load(&scene), [2, 2, 2]);
    assert_eq!(off("a", after.clone()), off("a", before.clone()));
    assert!(
        before.iter().filter(|job| job.worker == "a").all(|job| !ids(&scene).contains(&job.id))
    );

    scene.wait(10);
    scene.new_leader();
    scene.wait(10);
    assert_eq!(scene.all_jobs(), after);
    assert!(!scene.workers[0].admitted && scene.workers[0].statuses.is_empty());
}

#[test]
fn a_new_instance_takes_over_though_a_lost_leader_gave_it_its_predecessors_layout() {
    let mut scene = three_workers();
    scene.workers[0].silent = true;
    let mut restarted = scene::Worker::default();
    (restarted.id, restarted.instance) = ("a".to_owned(), 9);
    restarted.layout_version = scene.layout.version;
    scene.workers.push(restarted);
    scene.new_leader();
    scene.wait(10);
    assert!(scene.workers[3].admitted);
    assert_eq!(scene.workers[3].statuses.len(), 2);
}

#[test]
fn a_partition_goes_back_to_the_worker_that_ran_it() {
    let mut scene = three_workers();
    let places = |scene: &Scene| -> BTreeSet<_> {
        scene.all_jobs().into_iter().map(|job| (job.leases[0].partition, job.worker)).collect()
    };
    let before = places(&scene);
    scene.aim(crate::TargetState::Paused);
    scene.aim(crate::TargetState::Working);
    assert_eq!(places(&scene), before);
}

#[test]
fn a_new_leader_adopts_the_jobs_and_waits_for_their_workers() {
    let mut scene = three_workers();
    let before = scene.all_jobs();
    scene.workers.iter_mut().for_each(|worker| worker.silent = true);
    scene.new_leader();
    scene.wait(7);
    scene.workers.iter_mut().for_each(|worker| worker.silent = false);
    scene.wait(10);
    assert_eq!(scene.all_jobs(), before);
    assert!(scene.status().healthy);
}

#[test]
fn a_new_leader_replaces_a_job_whose_lease_was_superseded() {
    let mut scene = three_workers();
    let (before, superseded) = (ids(&scene), scene.jobs("second")[0].id);
    *scene.leases.iter_mut().find(|(id, _)| id.partition == 3).unwrap().1 += 1;
    scene.new_leader();
    scene.wait(2);
    assert_eq!(Vec::from_iter(&before - &ids(&scene)), [superseded]);
    assert_eq!(scene.jobs("second")[0].leases[0].generation, 3);
}

#[test]
fn losing_the_layout_restarts_the_jobs_under_higher_ids() {
    let mut scene = three_workers();
    let (before, record) = (ids(&scene), scene.record());
    scene.layout = Layout::default();
    scene.new_leader();
    scene.wait(2);
    assert_eq!((load(&scene), scene.record()), (vec![2, 2, 2], record));
    assert!(ids(&scene).first() > before.last());
}

#[test]
fn one_pipelines_trouble_leaves_the_others_alone() {
    let mut scene = three_workers();
    scene.apply(&[ENDLESS, "name: other"], ApplyRequest::default()).unwrap();
    let other = scene.layout.pipelines[0].clone();
    scene.report("first", needs_person);
    scene.wait(6);
    assert_eq!(scene.state(), PipelineState::Paused);
    scene.records.insert("p".to_owned(), b"damaged".to_vec());
    scene.new_leader();
    assert_eq!(scene.layout.pipelines, [other]);
    assert_eq!(scene.leader.list(false)[1].reason_code, "store_damaged");
    assert!(scene.apply(&[], ApplyRequest::default()).is_err());
}

#[test]
fn a_pause_does_not_wait_for_a_worker_that_was_lost_before() {
    let mut scene = Scene::obliging(&["a", "b"], &[ENDLESS]);
    scene.workers[0].silent = true;
    scene.wait(7);
    scene.aim(crate::TargetState::Paused);
    scene.beat();
    assert_eq!(scene.state(), PipelineState::Paused);
}
