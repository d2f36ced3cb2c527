//! What a job says about itself.

use tailrace_model::time::SECOND;
use tailrace_proto::Counts;

use super::*;

#[test]
fn every_record_is_counted_as_one_kind_and_few_are_kept() {
    let mut rig =
        Rig::new("spec: {computations: {read: {where: 100 / (n % 10) > 20, on_error: {to: bad}}}}");
    for _ in 0..10 {
        rig.read(0, 100, false);
        rig.wait(1000);
    }
    let counts = Counts { read: 1000, written: 400, filtered: 500, bad: 100, late: 0, ahead: 0 };
    assert_eq!(rig.status().counts, Some(counts));
    let Diagnosis { written, filtered, bad, .. } = rig.diagnosis();
    assert_eq!([written.len(), filtered.len(), bad.len()], [5; 3]);
    let latest = [&written[4], &filtered[4], &bad[0]];
    assert_eq!(latest.map(|s| &*s.record), [r#"{"n":901}"#, r#"{"n":905}"#, r#"{"n":900}"#]);
    assert_eq!((&*bad[0].origin, bad[0].position), ("t/0", 900));
}

#[test]
fn its_time_goes_to_the_source_or_to_the_sink_and_lag_grows_behind_a_stalled_one() {
    let mut rig = Rig::plain();
    rig.wait(2000);
    rig.is_stalled = true;
    rig.read(1, 40_000, false);
    for second in 1..=12 {
        rig.tell(Event::SourceEnd(1, 40_000 + second * 500));
        rig.wait(1000);
    }
    let diagnosis = rig.diagnosis();
    let seconds = |waits: Option<tailrace_proto::Waits>| {
        waits.map(|waits| [waits.source_micros, waits.sink_micros].map(|m| m / SECOND as u64))
    };
    assert_eq!(seconds(diagnosis.waits), Some([2, 12]));
    assert_eq!(seconds(diagnosis.recent_waits), Some([0, 10]));
    assert_eq!((&*diagnosis.slowest, diagnosis.lag_growth), ("out", 500.0));
    let stalled = &diagnosis.partitions[1];
    assert_eq!((stalled.read, stalled.committed, stalled.lag), (40_000, 0, Some(6000)));
}
