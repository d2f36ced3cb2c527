//! The controller's decisions for a large cluster, with simulated workers, store, etcd and clock.
//!
//! The test counts work and bytes, at a small size. `make simulate-scale` measures CPU time at the
//! full size.

#![allow(clippy::unwrap_used, reason = "it is all a test")]

mod cluster;
mod worker;

use std::time::Duration;

use prost::Message;
use tailrace_proto::{HeartbeatRequest, HeartbeatResponse};

use cluster::{Cluster, Cost, ROUND, Shape};
use worker::{SOURCE_PARTITIONS, Worker};

/// Kills a worker, and checks that its partitions moved and no others. Returns how many they were.
fn lose_a_worker(cluster: &mut Cluster) -> (usize, Cost) {
    let before = cluster.holders();
    let lost = cluster.kill(cluster.workers.len() / 2);
    let cost = cluster.until(Cluster::is_whole);
    let after = cluster.holders();
    for (partition, holder) in &before {
        assert_eq!(after[partition] != *holder, holder.0 == lost.id);
    }
    let moved = before.values().filter(|(worker, _)| *worker == lost.id).count();
    assert!(moved > 0 && cost.leases == moved, "{moved} partitions, and {cost:?}");
    (moved, cost)
}

#[test]
fn work_and_bytes_follow_the_change_and_not_the_size() {
    let shape = Shape { workers: 150, pipelines: 3, transforms: 1, partitions: 1000, standbys: 1 };
    let mut cluster = Cluster::start(shape);
    let jobs = 3 * (1000 + SOURCE_PARTITIONS);
    assert_eq!(cluster.holders().len(), jobs);

    // The leader asks for 10,000 statuses a second, of the 24,000 that there would be.
    let steady = cluster.wait(Duration::from_secs(3));
    assert_eq!((steady.layouts, steady.leases, steady.reconsidered), (0, 0, 0), "{steady:?}");
    assert!((20_000..=30_000).contains(&steady.statuses), "{steady:?}");
    assert!(steady.largest_response <= 16, "{steady:?}");

    let (moved, failover) = lose_a_worker(&mut cluster);
    assert_eq!(failover.layouts, 1, "{failover:?}");
    assert!(failover.largest_response <= 300 * moved, "{failover:?}");
    assert!(failover.largest_response * 50 < cluster.layout.encoded_len(), "{failover:?}");
    // Workers take over its jobs, replace the standbys that those use up, and replace its own.
    assert!(failover.etcd_values <= 3 * moved + 2, "{failover:?}");
    assert!(failover.reconsidered <= 4 * jobs as u64, "{failover:?}");

    // A released worker, which knows no differences, is one layout behind.
    let layout_version = cluster.layout.version - 1;
    let (request, mut response) =
        (HeartbeatRequest { layout_version, ..Default::default() }, HeartbeatResponse::default());
    cluster.layouts.as_ref().unwrap().answer(&request, &mut response);
    assert!(response.differences.is_empty() && response.layout.as_ref() == Some(&cluster.layout));
}

#[test]
fn a_new_leader_adopts_every_job_from_etcd() {
    let shape = Shape { workers: 10, pipelines: 3, transforms: 2, partitions: 20, standbys: 0 };
    let mut cluster = Cluster::start(shape);
    lose_a_worker(&mut cluster);
    let before = cluster.holders();
    cluster.change_leader();
    cluster.wait(Duration::from_secs(2));
    assert!(cluster.is_whole() && cluster.holders() == before);
}

#[test]
#[ignore = "a measurement: make simulate-scale"]
fn a_thousand_workers_and_fifty_thousand_partitions() {
    let usual =
        Shape { workers: 1000, pipelines: 50, transforms: 1, partitions: 1000, standbys: 0 };
    measure(usual);
    measure(Shape { standbys: 1, ..usual });
    measure(Shape { pipelines: 1, transforms: 50, ..usual });
    measure(Shape { pipelines: 500, partitions: 100, ..usual });
}

fn measure(shape: Shape) {
    let mut cluster = Cluster::start(shape);
    let (partitions, bytes) = (cluster.holders().len(), cluster.layout.encoded_len());
    println!("\n{shape:?}: {partitions} partitions, a layout of {bytes} bytes");
    println!("  event           seconds  CPU ms  statuses  bytes in  largest response  etcd bytes");
    cluster.leader.configure("rebalance_delay", "2s").unwrap();
    // Long enough for the balancer to scan.
    show("steady", &cluster.wait(Duration::from_secs(10)));

    for _ in 0..3 {
        show("worker lost", &lose_a_worker(&mut cluster).1);
    }

    cluster.workers[0].leaving = true;
    let has_left = |it: &Cluster| {
        it.workers[0].duties.jobs.is_empty()
            && it.workers[0].duties.standbys.is_empty()
            && it.is_whole()
    };
    show("worker leaves", &cluster.until(has_left));
    cluster.kill(0);
    cluster.until(Cluster::is_whole);

    cluster.workers.push(Worker::new(shape.workers + 1));
    cluster.wait(ROUND);
    let has_jobs = |it: &Cluster| it.workers.last().unwrap().duties.jobs.len() >= 5;
    show("worker joins", &cluster.until(has_jobs));

    let loading = cluster.change_leader();
    let takeover = cluster.until(Cluster::is_whole);
    show("new leader", &Cost { cpu: takeover.cpu + loading, ..takeover });
    cluster.holders();
}

fn show(event: &str, cost: &Cost) {
    let Cost { cpu, rounds, statuses, request_bytes, largest_response, etcd_bytes, .. } = cost;
    println!(
        "  {event:<15} {:>7.2} {:>7} {statuses:>9} {request_bytes:>9} {largest_response:>17} \
         {etcd_bytes:>11}",
        (ROUND * *rounds).as_secs_f64(),
        cpu.as_millis(),
    );
}
