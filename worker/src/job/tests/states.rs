//! What a job goes on from by itself, and what it does not.

use tailrace_proto::JobState::{self, Cancelled, Paused, Running};

use super::*;

fn state(rig: &Rig) -> (JobState, bool, String) {
    let status = rig.status();
    (status.state(), status.needs_person, status.reason_code)
}

#[test]
fn an_outage_is_tried_again_ever_less_often_until_it_is_over() {
    let mut rig = Rig::plain();
    rig.answers.extend((0..7).map(|_| SinkEvent::Failed(Fault::retry("down", "no answer"))));
    rig.read(0, 3, false);
    rig.wait(9000);
    assert_eq!(state(&rig), (Paused, false, "down".into()));
    rig.wait(200);
    let waits: Vec<i64> = rig.opened.windows(2).map(|pair| pair[1] - pair[0]).collect();
    assert_eq!(waits, [100, 200, 400, 800, 1600, 3000, 3000]);
    assert_eq!(state(&rig), (Running, false, String::new()));
    assert_eq!(rig.batches(), [(BatchEnd::EndOfPartition, 3)]);
}

#[test]
fn a_target_that_is_gone_cancels_the_job_and_its_progress_stays() {
    let mut rig = Rig::plain();
    rig.read(0, 3, false);
    rig.answers.push_back(SinkEvent::Failed(Fault::target_gone("table_missing", "it is gone")));
    rig.read(0, 4, false);
    rig.wait(10_000);
    assert_eq!(state(&rig), (Cancelled, true, "table_missing".into()));
    assert_eq!((rig.opened.len(), rig.job.wants_source()), (1, false));
    assert_eq!(rig.job.partitions[0].durable(), 3);
}

#[test]
fn too_many_bad_records_pause_it_for_good() {
    let mut rig = Rig::new(
        "spec: {computations: {read: {select: {n: 12 / (n % 3)}, on_error: {to: bad, max_count: 1}}}}",
    );
    rig.read(0, 9, false);
    rig.wait(10_000);
    assert_eq!(state(&rig), (Paused, true, "too_many_bad_records".into()));
    assert_eq!((rig.job.partitions[0].durable(), rig.job.wants_source()), (3, false));
    assert_eq!(Vec::from_iter(rig.diagnosis().bad.iter().map(|bad| bad.position)), [0, 3]);
}

#[test]
fn lost_offsets_pause_it_for_good_and_a_source_outage_does_not() {
    let faults = [Fault::retry("down", "?"), Fault::needs_person("offsets_lost", "?")];
    for (fault, after) in faults.into_iter().zip([Running, Paused]) {
        let mut rig = Rig::plain();
        rig.tell(Event::SourceFault(Some(fault)));
        assert_eq!(rig.status().state(), Paused);
        rig.tell(Event::SourceFault(None));
        assert_eq!((rig.status().state(), rig.job.wants_source()), (after, after == Running));
    }
}

#[test]
fn a_held_job_reads_nothing_and_can_drain() {
    let mut rig = Rig::plain();
    rig.steer(tailrace_proto::Job { held: true, ..Default::default() });
    assert!(!rig.job.wants_source());
    rig.steer(tailrace_proto::Job { held: true, drain: true, ..Default::default() });
    assert!(rig.status().drained);
}

#[test]
fn what_its_reader_saw_while_it_was_held_does_not_make_it_idle() {
    let mut rig = Rig::plain();
    rig.steer(tailrace_proto::Job { held: true, ..Default::default() });
    rig.now = 30_000;
    rig.steer(tailrace_proto::Job::default());
    for (as_of, is_idle) in [(20_000, false), (30_000, true)] {
        (0..2).for_each(|partition| rig.caught_up(partition, as_of));
        assert_eq!(rig.status().idle, is_idle);
    }
}

#[test]
fn it_has_caught_up_only_once_the_rows_before_each_end_are_written() {
    let mut rig = Rig::plain();
    rig.job.ends = Ends::new([false; 2].into_iter());
    rig.is_stalled = true;
    rig.read(0, 5, false);
    (0..2).for_each(|partition| rig.caught_up(partition, 0));
    rig.read(0, 5, false);
    assert!(!rig.status().caught_up);
    rig.tell(Event::Sink(0, SinkEvent::Finished(Outcome::Committed)));
    assert!(rig.status().caught_up, "later rows do not move the goal");
}
