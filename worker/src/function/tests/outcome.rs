use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use bytes::Bytes;
use prost::Message;
use tailrace_proto::companion::{Clock, Outcome, Rejection, TimerChange};

use super::{binding, output};
use crate::function::outcome::{Flaw, Sent};
use crate::function::{Checked, Fate};

const SENT: Sent = Sent { messages: 4, timers: 0, keys: 2 };

/// Message 1 is rejected, and 3 is left.
fn sound() -> Outcome {
    Outcome {
        messages_done: 3,
        outputs: vec![output(&[20, 1], &[2, 0]), output(&[21, 2], &[2, 0])],
        changed_keys: vec![1],
        states: vec![Bytes::new()],
        timer_changes: vec![TimerChange { clock: Clock::Event.into(), ..Default::default() }],
        rejections: vec![Rejection { cause: 1, error: "é".repeat(20_000), raised: false }],
        ..Outcome::default()
    }
}

#[test]
fn rows_are_put_in_the_order_of_their_causes() {
    let Ok(checked) = Checked::new(sound(), SENT, &binding("c: int64")) else { panic!() };
    assert_eq!(checked.fates, [Fate::Done, Fate::Rejected, Fate::Done, Fate::Left]);
    let [emitted] = &checked.outputs[..] else { panic!() };
    assert_eq!(emitted.lineage, [0, 0, 2, 2]);
    assert_eq!(emitted.rows.column(0).as_primitive::<Int64Type>().values(), &[1, 2, 20, 21]);
    assert!(checked.rejections[0].error.len() < 17_000);
}

#[test]
fn a_flaw_is_laid_to_the_sdk_or_to_the_function() {
    type Spoil = fn(&mut Outcome);
    let binding = binding("c: int32");
    let verdict = |spoil: Spoil| {
        let mut outcome = sound();
        spoil(&mut outcome);
        match Checked::new(outcome, SENT, &binding) {
            Ok(_) => "accepted".to_owned(),
            Err(Flaw::Protocol(what)) => format!("SDK: {what}"),
            Err(Flaw::Misfit(what)) => format!("function: {what}"),
        }
    };
    let cases: [(Spoil, &str); 14] = [
        (|o| o.messages_done = 5, "SDK: `messages_done`"),
        (|o| *o = Outcome::default(), "SDK: nothing was done"),
        (|o| o.timers_done.push(0), "SDK: `timers_done`"),
        (|o| o.rejections[0].cause = 4, "SDK: a rejection"),
        (|o| o.outputs[0].lineage[0] = 1, "SDK: an effect"),
        (|o| o.timer_changes[0].cause = 3, "SDK: an effect"),
        (|o| o.changed_keys[0] = 2, "SDK: `changed_keys`"),
        (|o| o.states.clear(), "SDK: `changed_keys`"),
        (|o| o.timer_changes[0].clock = 9, "SDK: a timer has no clock"),
        (|o| o.outputs[0].lineage.push(0), "SDK: an output's rows and lineage"),
        (|o| o.outputs[0].rows.truncate(40), "SDK: an output is not an Arrow stream"),
        (|o| o.timer_changes[0].at = i64::MAX, "function: set a timer"),
        (|o| o.outputs[0].stream = "other".into(), "function: emitted to `other`"),
        (|o| o.outputs.push(output(&[1 << 40], &[0])), "function: emitted a row that does not fit"),
    ];
    for (spoil, expected) in cases {
        let found = verdict(spoil);
        assert!(found.starts_with(expected), "{found}, not {expected}");
    }
}

#[test]
fn fuzz_companion_replies() {
    let binding = binding("c: int32");
    let rejections = vec![Rejection { cause: 1, error: "no".into(), raised: false }];
    let sound = Outcome { rejections, ..sound() }.encode_to_vec();
    tailrace_fuzz::fuzz(3000, |dice| {
        let Ok(outcome) = Outcome::decode(&*dice.damage(&sound, &[])) else { return false };
        let Ok(checked) = Checked::new(outcome, SENT, &binding) else { return false };
        for emitted in &checked.outputs {
            assert_eq!(emitted.lineage.len(), emitted.rows.num_rows());
            assert!(emitted.lineage.iter().all(|&it| checked.fates[it as usize] == Fate::Done));
            emitted.rows.columns().iter().for_each(|c| c.to_data().validate_full().unwrap());
        }
        true
    });
}
