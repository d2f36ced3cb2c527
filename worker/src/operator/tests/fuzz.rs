//! Log records that are damaged behind their checksums, as by a faulty writer or an edited snapshot.

use bytes::Bytes;
use prost::Message;
use tailrace_fuzz::{Dice, fuzz};
use tailrace_proto::EpochRecord;

use super::model::{self, Event};
use super::*;
use crate::log::{Epoch, Output, codec};

const WINDOWS: [Option<Window>; 4] = [
    None,
    Some(Window::Tumbling { size: 10 }),
    Some(Window::Hopping { size: 10, every: 5 }),
    Some(Window::Session { gap: 3 }),
];

/// Takes in some events around `now`, and fires what is due.
fn work(operator: &mut dyn Operator, now: Micros) -> Result<Delta, String> {
    let event = |n: i64| Event {
        key: (Some(n % 3), Some("key")),
        number: Some(n),
        text: Some("text"),
        time: now + n * 2,
        watermark: now,
    };
    let events: Vec<_> = (0..8).map(event).collect();
    let event_times = &Vec::from_iter(events.iter().map(|event| event.time));
    let columns = &model::columns(&events);
    operator.process(Rows { columns, event_times, watermarks: None, watermark: now })?;
    while operator.fire(now + 10, 5)?.is_some() {}
    operator.end_epoch()?;
    operator.take_delta()
}

fn log_of(window: Option<Window>) -> Vec<Bytes> {
    let mut operator = operator(window, &model::KEYS, &model::CALLS);
    let mut record = |now| {
        let output = Output {
            lane: String::new(),
            stream: "out".into(),
            first_position: 0,
            system_time: 0,
            rows: batch(vec![ints([1, 2])], 2),
            event_times: vec![1, 2].into(),
        };
        let delta = work(&mut *operator, now).unwrap();
        codec::encode(Epoch { delta, outputs: vec![output], ..Epoch::default() }).unwrap()
    };
    vec![record(0), record(10)]
}

/// Mostly inside the compression, which would otherwise refuse nearly all of it.
fn damaged(dice: &mut Dice, sound: &Bytes) -> Bytes {
    if dice.below(4) == 0 {
        return dice.damage(sound, &[]).into();
    }
    let mut record = EpochRecord::decode(sound.clone()).unwrap();
    let at = dice.below(record.cells.len());
    let columns = record.cells[at].columns.as_mut().unwrap();
    let mut ipc = lz4_flex::block::decompress_size_prepended(&columns.lz4_ipc).unwrap();
    dice.overwrite(&mut ipc);
    columns.lz4_ipc = lz4_flex::block::compress_prepend_size(&ipc).into();
    record.encode_to_vec().into()
}

fn recover_and_finish(window: Option<Window>, log: Vec<Bytes>) -> Result<(), String> {
    let mut operator = operator(window, &model::KEYS, &model::CALLS);
    for record in log {
        operator.restore(codec::decode(record).map_err(|error| error.to_string())?.delta)?;
    }
    work(&mut *operator, 20)?;
    operator.snapshot()?;
    operator.into_results().map(drop)
}

#[test]
fn fuzz_log_records() {
    let logs = WINDOWS.map(|window| (window, log_of(window)));
    fuzz(1500, |dice| {
        let (window, mut log) = dice.pick(&logs).clone();
        let at = dice.below(log.len());
        log[at] = damaged(dice, &log[at]);
        recover_and_finish(window, log).is_ok()
    });
}
