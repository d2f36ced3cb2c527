//! Logs and leases: what they cost, and what faults and damage do to them.

use super::relay::{Fate, Relay};
use super::*;
use crate::StoreError::{Conflict, Fenced, Trimmed, Unavailable};
use crate::s3::format::{Kind, Name, seal};
use crate::s3::log::INDEX_SEGMENTS;

const HEAD: &str = "partitions/7-1/head";
const LOG: &str = "partitions/7-1/log";

/// Too large for a head.
fn large(number: u64) -> Bytes {
    number.to_be_bytes().repeat(9 << 10).into()
}

fn is_head_write(request: &str) -> bool {
    request.starts_with("PUT") && request.ends_with("/head")
}

async fn read_all(store: &S3Store, from: u64, max_bytes: usize) -> Vec<Bytes> {
    let mut all = Vec::new();
    loop {
        match store.read(A, from + all.len() as u64, max_bytes).await.unwrap() {
            page if page.is_empty() => return all,
            page => all.extend(page),
        }
    }
}

#[tokio::test]
async fn an_append_and_a_standbys_poll_are_one_request_each() {
    let (prefix, relay) = (Prefix::create(), Relay::start().await);
    filled(&prefix).await;
    let (job, standby) = (prefix.at(&relay.endpoint), prefix.at(&relay.endpoint));
    job.head(A).await.and(standby.head(A).await).unwrap();
    let methods = || -> Vec<String> {
        let own = relay.requests().into_iter().filter(|request| request.contains("/partitions/"));
        own.map(|request| request[..3].to_owned()).collect()
    };
    methods();
    job.append(A, 1, 5, "r5".into()).await.unwrap();
    assert_eq!(methods(), ["PUT"]);
    assert_eq!(standby.head(A).await.unwrap().last, 5);
    assert_eq!(standby.read(A, 5, 100).await.unwrap(), ["r5"]);
    assert_eq!(methods(), ["GET"]);
    job.append(A, 1, 6, large(6)).await.unwrap();
    assert_eq!(methods(), ["PUT", "PUT"]);
    assert_eq!(standby.read(A, 6, 100).await.unwrap(), [large(6)]);
    assert_eq!(methods(), ["GET", "GET"]);
    assert_eq!(job.read_table(A, 1, rows(&[("a", "")])).await, Ok(Rows::default()));
    assert!(methods().is_empty());
}

#[tokio::test]
async fn a_long_log_is_read_from_anywhere_and_a_trim_deletes_only_what_it_replaces() {
    let prefix = Prefix::create();
    let (job, standby) = (prefix.store(), prefix.store());
    job.grant(job.take_term().await.unwrap(), &[A]).await.unwrap();
    // Each segment takes one small record and one large. One small record is left in the head.
    let last = 2 * (INDEX_SEGMENTS as u64 + 3) + 1;
    let record = |n: u64| if n.is_multiple_of(2) { large(n) } else { n.to_string().into() };
    let expected = |from| (from..=last).map(record).collect::<Vec<_>>();
    for number in 1..=last {
        job.append(A, 1, number, record(number)).await.unwrap();
    }
    assert!(prefix.bytes(HEAD).await.len() < 300);
    for (from, max_bytes) in [(1, usize::MAX), (200, 300 << 10), (last - 9, 0)] {
        assert!(read_all(&standby, from, max_bytes).await == expected(from));
    }

    for (as_of, objects) in [(101, INDEX_SEGMENTS + 3 - 50 + 2), (last - 4, 3), (last, 1)] {
        let copy = CompactedCopy { lease: 1, as_of, parts: 1 };
        job.write_copy(A, copy, 0, "copy".into()).await.unwrap();
        job.publish_copy(A, copy).await.unwrap();
        assert_eq!(prefix.keys(LOG).await.len(), objects);
        // What the standby last saw names a segment that has gone.
        assert_eq!(standby.read(A, as_of - 1, 0).await, Err(Trimmed));
        assert!(read_all(&standby, as_of + 1, 1 << 20).await == expected(as_of + 1));
    }
}

#[tokio::test]
async fn a_write_whose_answer_is_lost_counts_once() {
    let (prefix, relay) = (Prefix::create(), Relay::start().await);
    filled(&prefix).await;
    let store = prefix.at(&relay.endpoint);
    store.id().await.unwrap();
    relay.decide(|request| if request.starts_with("PUT") { Fate::LoseAnswer } else { Fate::Pass });
    assert_eq!(store.append(A, 1, 5, "r5".into()).await, Ok(()));
    assert_eq!(store.take_term().await, Ok(2));
    assert_eq!(store.grant(2, &[A]).await, Ok(vec![2]));

    // With no way to read it back, the caller learns the outcome from its next attempt.
    relay.decide(|request| if is_head_write(request) { Fate::LoseAnswer } else { Fate::Fail });
    assert!(matches!(store.append(A, 2, 6, "r6".into()).await, Err(Unavailable(_))));
    relay.decide(|_| Fate::Pass);
    assert_eq!(store.append(A, 2, 6, "r6".into()).await, Err(Conflict { last: 6 }));
    assert_eq!(store.read(A, 4, 100).await.unwrap(), ["r4", "r5", "r6"]);
}

#[tokio::test]
async fn a_new_term_finishes_the_grant_that_the_last_one_began() {
    let (prefix, relay) = (Prefix::create(), Relay::start().await);
    let job = filled(&prefix).await;
    let (old, new) = (prefix.at(&relay.endpoint), prefix.store());
    let fresh = PartitionId { pipeline: 7, partition: 3 };
    relay.decide(|request| if is_head_write(request) { Fate::Fail } else { Fate::Pass });
    assert!(matches!(old.grant(1, &[A, fresh]).await, Err(Unavailable(_))));
    assert_eq!(new.head(fresh).await, Ok(Head::default()));
    let begun = old.objects.catalog.seen().unwrap();

    assert_eq!(new.take_term().await, Ok(2));
    assert_eq!((new.head(A).await.unwrap().lease, new.head(fresh).await.unwrap().lease), (2, 1));
    assert_eq!(job.append(A, 1, 5, "x".into()).await, Err(Fenced));
    assert_eq!(new.grant(2, &[A]).await, Ok(vec![3]));
    relay.decide(|_| Fate::Pass);
    assert_eq!(old.objects.settle(&begun).await, Err(Fenced));
    job.append(A, 3, 5, "r5".into()).await.unwrap();
}

#[tokio::test]
async fn a_job_that_never_pauses_gives_way_to_a_slow_grant() {
    let (prefix, relay) = (Prefix::create(), Relay::start().await);
    let (job, leader) = (filled(&prefix).await, prefix.at(&relay.endpoint));
    let slow = Duration::from_millis(500);
    relay
        .decide(move |request| if is_head_write(request) { Fate::Delay(slow) } else { Fate::Pass });
    let appends = async {
        let mut number = 5;
        loop {
            match job.append(A, 1, number, "r".into()).await {
                Ok(()) => number += 1,
                Err(error) => return (error, number - 1),
            }
        }
    };
    let grant = async {
        let granted = leader.grant(1, &[A]).await;
        assert_eq!(granted, Ok(vec![2]));
    };
    let ((refusal, last), ()) = tokio::join!(appends, grant);
    assert_eq!(refusal, Fenced);
    assert_eq!(leader.head(A).await, Ok(Head { lease: 2, last, copy: None }));
}

#[tokio::test]
async fn one_of_several_processes_wins_each_append() {
    let prefix = Prefix::create();
    filled(&prefix).await;
    let stores = [(); 4].map(|()| prefix.store());
    for number in 5..25 {
        let record = |writer: usize| match number % 2 {
            0 => large(writer as u64),
            _ => writer.to_string().into(),
        };
        let appends = stores.iter().enumerate().map(|(n, s)| s.append(A, 1, number, record(n)));
        let mut outcomes = futures::future::join_all(appends).await;
        let winner = outcomes.iter().position(Result::is_ok).unwrap();
        assert_eq!(outcomes.remove(winner), Ok(()));
        assert_eq!(outcomes, vec![Err(Conflict { last: number }); 3]);
        assert!(stores[0].read(A, number, 0).await.unwrap() == [record(winner)]);
    }
}

#[tokio::test]
async fn damage_is_reported_and_never_skipped() {
    let prefix = Prefix::create();
    let store = filled(&prefix).await;
    for number in 5..=7 {
        store.append(A, 1, number, large(number)).await.unwrap();
    }
    let copy = CompactedCopy { lease: 1, as_of: 1, parts: 1 };
    store.write_copy(A, copy, 0, "copy".into()).await.unwrap();
    store.publish_copy(A, copy).await.unwrap();
    let [part, fifth, sixth, seventh] = prefix.keys(LOG).await.try_into().unwrap();
    prefix.put(&seventh, prefix.bytes(&sixth).await).await;
    prefix.change_a_byte(&fifth).await;
    prefix.delete(&sixth).await;
    prefix.delete(&part).await;
    assert_damaged(store.read(A, 2, 0).await, &format!("{fifth} fails its checksum"));
    assert_damaged(store.read(A, 6, 0).await, &format!("{sixth} is missing"));
    assert_damaged(store.read(A, 7, 0).await, &format!("{seventh} fails its checksum"));
    assert_damaged(store.read_copy(A, copy, 0).await, &format!("{part} is missing"));

    prefix.change_a_byte(HEAD).await;
    assert_damaged(store.head(A).await, "head fails its checksum");
    prefix.delete(HEAD).await;
    assert_damaged(store.head(A).await, "head is missing");
    assert_damaged(store.grant(1, &[A]).await, "head is missing");
    // Other partitions go on.
    assert_eq!(store.take_term().await, Ok(2));
    assert_eq!(store.grant(2, &[PartitionId { pipeline: 8, partition: 1 }]).await, Ok(vec![2]));
}

#[tokio::test]
async fn a_sweep_deletes_what_nothing_needs_and_spares_what_is_under_way() {
    let prefix = Prefix::create();
    filled(&prefix).await;
    let store = prefix.store();
    store.append(A, 1, 5, large(5)).await.unwrap();
    store
        .write_copy(A, CompactedCopy { lease: 1, as_of: 5, parts: 2 }, 0, "".into())
        .await
        .unwrap();
    store.grant(1, &[A]).await.unwrap();
    let mut needed = prefix.keys(LOG).await.split_off(1);
    for (kind, lease, last, is_needed) in [
        (Kind::Segment, 1, 6, false),
        (Kind::Segment, 2, 5, false),
        (Kind::Index, 1, 5, false),
        (Kind::Segment, 2, 6, true),
        (Kind::Segment, 3, 9, true),
        (Kind::Copy, 2, 5, true),
    ] {
        let key = Name { kind, lease, last, token: 0 }.key(A);
        prefix.put(&key, seal(&key, &0u64).into()).await;
        needed.extend(is_needed.then_some(key));
    }
    needed.sort();
    prefix.put("probes/1", vec![]).await;
    prefix.put("partitions/9-9/log/segment-1-1-1", vec![]).await;

    assert_eq!(store.objects.sweep(2, Some(Duration::ZERO)).await, Err(Fenced));
    store.objects.sweep(1, Some(Duration::ZERO)).await.unwrap();
    assert_eq!(prefix.keys(LOG).await, needed);
    assert!(
        prefix.keys("probes").await.is_empty() && prefix.keys("partitions/9-9").await.is_empty()
    );
    assert_eq!(store.read(A, 4, usize::MAX).await.unwrap(), ["r4".into(), large(5)]);

    store.write_table(A, 2, rows(&[("a", "1")])).await.unwrap();
    drop(store);
    let leader = prefix.store();
    leader.remove_pipeline(1, "p", 7).await.unwrap();
    until("the sweep", async || prefix.keys("partitions").await == ["partitions/8-1/head"]).await;
}
