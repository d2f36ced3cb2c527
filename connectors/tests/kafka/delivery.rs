//! Sinks that write at least once and at most once.

use std::sync::Arc;

use arrow::array::{Int64Array, StringArray};
use tailrace_connectors::sink::{Outcome, Part};
use tailrace_model::fault::{Fault, FaultKind};
use tailrace_model::plan::{Delivery, KafkaSink};
use tailrace_model::schema::{ColumnType, Schema};

use crate::broker::Topic;
use crate::writing::{Pipeline, numbers, sink};

const PLAIN: [Delivery; 2] = [Delivery::AtLeastOnce, Delivery::AtMostOnce];

fn with(delivery: Delivery, mut pipeline: Pipeline) -> Pipeline {
    pipeline.context.delivery = delivery;
    pipeline
}

#[test]
fn a_crash_after_sending_repeats_only_at_least_once() {
    for (delivery, progress) in PLAIN.into_iter().zip([3, 5]) {
        let (topic, pipeline) = (Topic::new(1), with(delivery, Pipeline::new()));
        let mut job = pipeline.open(&sink(&topic));
        job.write(0, 0..3).unwrap();
        pipeline.edit("a", |origin| origin.committed = 3);
        job.write(0, 3..5).unwrap();

        assert_eq!(pipeline.job(&sink(&topic), &["a"]).open(), Ok(vec![progress]));
        assert_eq!(numbers(&topic), [0, 1, 2, 3, 4]);
        // A transaction's end would take an offset.
        assert_eq!((topic.end(), topic.group_offset(&pipeline.group("a"))), (5, None));
    }
}

#[test]
fn at_most_once_sends_nothing_before_its_note_or_without_its_lease() {
    let (topic, pipeline) = (Topic::new(1), with(Delivery::AtMostOnce, Pipeline::new()));
    let mut crashing = pipeline.open(&sink(&topic));
    crashing.leases.after_note = Box::new(|_| Err(Fault::retry("crash", "crash")));
    crashing.write(0, 0..3).unwrap_err();

    let mut zombie = pipeline.job(&sink(&topic), &["a"]);
    assert_eq!(zombie.open(), Ok(vec![3]));
    pipeline.open(&sink(&topic)).write(0, 3..5).unwrap();
    assert_eq!(zombie.write(0, 3..5).unwrap_err().kind, FaultKind::Fenced);
    assert_eq!(numbers(&topic), [3, 4]);
}

#[test]
fn delivery_changes_both_ways_without_a_repeat() {
    for delivery in PLAIN {
        let (topic, exact) = (Topic::new(1), Pipeline::new());
        let open = |pipeline: &Pipeline, progress: u64| {
            let mut job = pipeline.job(&sink(&topic), &["b", "a"]);
            assert_eq!(job.open(), Ok(vec![0, progress]));
            job
        };
        open(&exact, 0).write(1, 0..3).unwrap();
        // With no drain, only the marker knows of those rows.
        open(&with(delivery, exact.clone()), 3).write(1, 3..5).unwrap();
        exact.edit("a", |a| (a.acknowledged, a.committed, a.drained) = (5, 5, true));
        exact.edit("b", |b| b.drained = true);
        open(&exact, 5).write(1, 5..6).unwrap();
        assert_eq!(numbers(&topic), Vec::from_iter(0..6));
    }
}

/// Offers rows 0 to 199 as a job would, again without those refused, and then 200 to 209. Returns
/// the refused rows.
fn write_with_refusals(
    delivery: Delivery,
    plan: &KafkaSink,
    max_message_size: usize,
    text: impl Fn(i64) -> Option<String>,
) -> Vec<i64> {
    let schema = Schema::of([("n", ColumnType::Int64), ("text", ColumnType::String)]);
    let mut pipeline = with(delivery, Pipeline::of(schema));
    pipeline.context.max_message_size = max_message_size;
    let mut job = pipeline.open(plan);
    let mut commit = |rows: &[i64], frontier| {
        let texts = StringArray::from_iter(rows.iter().map(|&n| text(n)));
        let batch =
            pipeline.batch(vec![Arc::new(Int64Array::from(rows.to_vec())), Arc::new(texts)]);
        job.commit(&[Part { origin: 0, rows: vec![batch], frontier }]).unwrap()
    };
    let Outcome::Refused(refusals) = commit(&Vec::from_iter(0..200), 200) else { return vec![] };
    let refused = Vec::from_iter(refusals.iter().map(|refusal| refusal.row as i64));
    // The job need not cut its next offers where it cut the last.
    for rows in [0..100, 100..210] {
        let rest = Vec::from_iter(rows.clone().filter(|n| !refused.contains(n)));
        assert_eq!(commit(&rest, rows.end as u64), Outcome::Committed);
    }
    refused
}

#[test]
fn refused_rows_are_named_and_the_others_arrive() {
    // A producer's first batch is a special case to a broker.
    const BAD: [i64; 3] = [0, 7, 150];
    let is_bad = |n: i64| BAD.contains(&n);
    let large = |n| Some("x".repeat(if is_bad(n) { 9000 } else { 50 }));
    let keyless = |n| (!is_bad(n)).then(|| n.to_string());
    let expected = Vec::from_iter((0..210).filter(|&n| !is_bad(n)));
    for delivery in PLAIN {
        let ours = Topic::new(1);
        assert_eq!(write_with_refusals(delivery, &sink(&ours), 4000, large), BAD);
        assert_eq!(numbers(&ours), expected);

        let small = Topic::with(1, &[("max.message.bytes", "4000")]);
        assert_eq!(write_with_refusals(delivery, &sink(&small), 1 << 20, large), BAD);
        let compacted = Topic::with(1, &[("cleanup.policy", "compact")]);
        let keyed = KafkaSink { message_key: Some("text".into()), ..sink(&compacted) };
        assert_eq!(write_with_refusals(delivery, &keyed, 1 << 20, keyless), BAD);
        // With one bad row in its batch, the broker does not say which.
        let lone = Topic::with(1, &[("cleanup.policy", "compact")]);
        let keyed = KafkaSink { topic: lone.name.clone(), ..keyed };
        let first_keyless = |n| (n > 0).then(|| format!("{n}"));
        assert_eq!(write_with_refusals(delivery, &keyed, 1 << 20, first_keyless), [0]);
        assert_eq!(numbers(&lone), Vec::from_iter(1..210));

        for topic in [small, compacted] {
            let mut found = numbers(&topic);
            if delivery == Delivery::AtMostOnce {
                found.sort();
            } else {
                // Each row's last copy is in order.
                let mut seen = std::collections::HashSet::new();
                found = found.into_iter().rev().filter(|&n| seen.insert(n)).collect();
                found.reverse();
            }
            assert_eq!(found, expected, "{delivery:?}");
        }
    }
}

#[test]
fn no_row_is_blamed_for_the_clock() {
    let topic = Topic::with(1, &[("message.timestamp.before.max.ms", "0")]);
    let mut job = with(Delivery::AtLeastOnce, Pipeline::new()).open(&sink(&topic));
    // A record can arrive within the millisecond in which it was made.
    let fault = crate::broker::eventually(|| job.write(0, 0..1).err());
    assert!(fault.message.contains("this machine's clock"), "{fault}");
}
