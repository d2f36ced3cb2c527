mod idle;
mod loopback;
mod packets;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use tailrace_model::key::KeyRange;

use super::*;
use crate::messages::Messages;

const PIPELINE: u64 = 77;

fn channel(origin: u64, consumer: u64) -> Arc<ChannelId> {
    let origin = OriginId { partition: origin, lane: "refused".into() };
    Arc::new(ChannelId { origin, stream: "bids".into(), consumer })
}

fn texts(values: &[&str]) -> RecordBatch {
    let column: ArrayRef = Arc::new(StringArray::from(values.to_vec()));
    RecordBatch::try_from_iter([("text", column)]).unwrap()
}

/// Its positions count from 10.
fn frame(channel: Arc<ChannelId>, rows: RecordBatch) -> Frame {
    let count = rows.num_rows() as i64;
    Frame {
        channel,
        leases: Leases { origin: 3, consumer: 4 },
        range: KeyRange { first: 5, last: u64::MAX },
        after: 9,
        frontier: 10 + count as u64,
        messages: Some(Messages {
            rows,
            positions: (10..10 + count as u64).collect(),
            event_times: (0..count).map(|row| -row).collect(),
            system_times: (100..100 + count).collect(),
            watermarks: None,
        }),
        marks: Marks { event: -6, system: 7, idle: None },
        clocked: false,
        backlog: true,
        probe: false,
        drained: false,
    }
}

fn ack(channel: Arc<ChannelId>) -> Envelope {
    Envelope::Ack(Ack {
        channel,
        leases: Leases { origin: 1, consumer: 2 },
        persisted: 3,
        consumed: 4,
        received: 5,
        credit: 6,
        resend_from: Some(0),
    })
}

fn rows(envelope: &Envelope) -> Option<&RecordBatch> {
    let Envelope::Frame(frame) = envelope else { return None };
    Some(&frame.messages.as_ref()?.rows)
}
