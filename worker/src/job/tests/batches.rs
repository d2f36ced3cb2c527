//! Each way for a batch to end.

use tailrace_connectors::sink::Refusal;
use tailrace_proto::BatchEnd::*;

use super::*;

#[test]
fn the_interval_ends_a_batch_under_backlog() {
    let mut rig = Rig::plain();
    for _ in 0..25 {
        rig.read(0, 10, true);
        rig.wait(100);
    }
    assert_eq!(rig.offered, [(1000, 100), (2000, 100)]);
    assert_eq!(rig.batches(), [(MaxBatchInterval, 100); 2]);
}

#[test]
fn a_batch_has_exactly_its_most_rows_whatever_was_read() {
    let mut rig = Rig::tuned("max_batch_rows: 40");
    rig.read(0, 30, true);
    rig.read(1, 100, true);
    assert_eq!(rig.batches(), [(MaxBatchRows, 40); 3]);
    (0..2).for_each(|partition| rig.caught_up(partition, 0));
    assert_eq!(rig.batches()[3..], [(EndOfPartition, 10)]);
    assert_eq!(Vec::from_iter(rig.diagnosis().partitions.iter().map(|p| p.committed)), [30, 100]);
}

#[test]
fn a_batch_ends_with_the_row_that_reaches_its_size() {
    // A row is 8 bytes, and its position and times 24.
    let mut rig = Rig::tuned("max_batch_size: 1000");
    rig.read(0, 100, true);
    assert_eq!(rig.batches(), [(MaxBatchSize, 32); 3]);
    assert_eq!(rig.diagnosis().sinks[0].batches[0].bytes, 1024);
}

#[test]
fn a_batch_ends_once_every_partition_is_at_its_end() {
    let mut rig = Rig::plain();
    rig.read(0, 5, true);
    rig.read(1, 5, false);
    assert_eq!(rig.batches(), []);
    rig.read(0, 5, false);
    assert_eq!((rig.batches(), rig.now), (vec![(EndOfPartition, 15)], 0));
}

#[test]
fn a_trickle_makes_one_batch_an_interval_and_a_lone_row_does_not_wait() {
    let mut rig = Rig::plain();
    for _ in 0..30 {
        rig.read(0, 1, false);
        rig.wait(100);
    }
    rig.wait(5000);
    rig.read(1, 1, false);
    assert_eq!(rig.offered, [(0, 1), (1000, 9), (2000, 10), (3000, 10), (8000, 1)]);
    assert!(rig.batches().iter().all(|(end, _)| *end == EndOfPartition));
}

#[test]
fn with_no_interval_no_row_of_a_trickle_waits() {
    let mut rig = Rig::tuned("max_batch_interval: null");
    (0..3).for_each(|_| rig.read(0, 1, false));
    assert_eq!(rig.offered, [(0, 1); 3]);
}

/// With 7 rows that are waiting out the interval.
fn resting() -> Rig {
    let mut rig = Rig::plain();
    rig.read(0, 1, false);
    rig.read(0, 7, false);
    assert_eq!(rig.batches().len(), 1);
    rig
}

#[test]
fn the_end_of_a_finite_partition_does_not_wait() {
    let mut rig = resting();
    rig.tell(Event::Source(SourceEvent::Finished { partition: 0 }));
    assert_eq!(rig.batches()[1..], [(EndOfPartition, 7)]);
}

#[test]
fn memory_pressure_ends_a_batch() {
    let mut rig = resting();
    rig.tell(Event::Grant(Grant { input: 0, output: 300, ..Grant::FIRST }));
    assert_eq!(rig.batches()[1..], [(Memory, 7)]);
}

#[test]
fn a_drain_ends_a_batch() {
    let mut rig = resting();
    rig.steer(tailrace_proto::Job { drain: true, ..Default::default() });
    assert_eq!(rig.batches()[1..], [(Drain, 7)]);
    assert!(rig.status().drained);
}

#[test]
fn a_hand_over_ends_a_batch() {
    let mut rig = resting();
    rig.steer(tailrace_proto::Job { yields: true, ..Default::default() });
    assert_eq!(rig.batches()[1..], [(HandOver, 7)]);
    assert!(rig.status().yielded);
}

#[test]
fn the_rest_of_a_refused_batch_does_not_wait_again() {
    let mut rig = Rig::new("spec: {sinks: {out: {on_error: {to: bad}}}}");
    let refusal = Refusal { part: 0, row: 2, error: "too large".into() };
    rig.answers.push_back(SinkEvent::Finished(Outcome::Refused(vec![refusal])));
    rig.read(0, 5, true);
    rig.wait(1000);
    assert_eq!(rig.offered, [(1000, 5), (1000, 4)]);
    let [bad] = &rig.diagnosis().bad[..] else { panic!("one is bad") };
    assert_eq!((&*bad.owner, &*bad.record, &*bad.error), ("out", r#"{"n":2}"#, "too large"));
}
