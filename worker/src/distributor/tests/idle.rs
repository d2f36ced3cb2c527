//! What channels and connections with nothing to carry cost.

use tailrace_model::time::{END, MILLISECOND, Micros, SECOND};
use tailrace_proto::{Job, PipelineLayout, WorkerLayout};

use super::*;
use crate::step::Step;

/// The frames that one of `partitions` channels sends in a minute, and the longest silence.
fn minute(partitions: u32, marks: impl Fn(Micros) -> Marks) -> (usize, Micros) {
    let (id, range) = (channel(1, 2), KeyRange::split(partitions)[0]);
    let mut outbox = Outbox::new((*id).clone(), 1, range, false, 3);
    let Envelope::Ack(ack) = ack(id) else { unreachable!() };
    outbox.on_ack(&Ack { received: 3, ..ack });
    let mut sent_at = Vec::new();
    for tick in (0..60 * SECOND).step_by(100 * MILLISECOND as usize) {
        let mut step = Step::new(tick, tick);
        outbox.push(None, 3, marks(tick), false);
        outbox.send(&mut step);
        sent_at.extend(step.envelopes.iter().map(|_| tick));
    }
    (sent_at.len(), sent_at.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap())
}

#[test]
fn an_idle_origin_sends_no_more_for_having_more_channels() {
    let idle = |as_of| Marks { event: 7, system: as_of, idle: Some(Idle { as_of, hold: END }) };
    let quiet = |system| Marks { event: 7, system, idle: None };
    assert_eq!(minute(8, quiet), (600, 100 * MILLISECOND));
    assert_eq!(minute(8, idle), (200, 300 * MILLISECOND));
    assert_eq!(minute(100, idle), (30, 2 * SECOND));
    assert_eq!(minute(1000, idle), (8, 8 * SECOND));
    assert_eq!(minute(8, |_| idle(0)), (30, 2 * SECOND));
    assert_eq!(minute(1000, |_| idle(0)), (2, 32 * SECOND));
    let moving = |event| Marks { event, system: 0, idle: None };
    assert_eq!(minute(1000, moving).1, 300 * MILLISECOND);
}

#[tokio::test]
async fn in_a_large_cluster_only_workers_that_share_a_pipeline_connect() {
    let held = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let worker = |instance| WorkerLayout {
        id: format!("w{instance:03}"),
        instance,
        address: held.local_addr().unwrap().to_string(),
        leaving: false,
    };
    let dialled = |workers: u64, pipelines: &[&[u64]]| {
        let job = |&on: &u64| Job { worker: worker(on).id, ..Job::default() };
        let pipeline = |on: &&[u64]| PipelineLayout {
            jobs: on.iter().map(job).collect(),
            ..Default::default()
        };
        let layout = Layout {
            workers: (0..workers).map(worker).collect(),
            pipelines: pipelines.iter().map(pipeline).collect(),
            ..Layout::default()
        };
        let distributor = MessageDistributor::default();
        distributor.follow(&layout, "w000", 0);
        distributor.read().peers.values().filter(|(_, dialer)| !dialer.is_empty()).count()
    };
    assert_eq!(dialled(10, &[]), 9);
    assert_eq!(dialled(100, &[&[0, 1, 2], &[2, 3], &[0, 4]]), 3);
}
