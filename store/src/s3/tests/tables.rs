//! State tables, shared by several processes.

use super::relay::{Fate, Relay};
use super::*;
use crate::StoreError::{Fenced, Unavailable};
use crate::conformance::whole_table;

const FILES: &str = "partitions/7-1/table/compacted";

fn hasty() -> Prefix {
    let timing = Timing { writer_idle: Duration::from_secs(2), kept: Duration::from_millis(500) };
    Prefix { timing, ..Prefix::create() }
}

async fn until_quiet(relay: &Relay) {
    until("the end of all requests", async || {
        relay.requests();
        // Longer than an open writer goes without one.
        tokio::time::sleep(Duration::from_millis(2500)).await;
        relay.requests().is_empty()
    })
    .await;
}

#[tokio::test]
async fn a_table_passes_between_processes_and_a_reader_sees_each_write() {
    let prefix = Prefix::create();
    let (old, new, child) = (filled(&prefix).await, prefix.store(), prefix.store());
    let a = rows(&[("a", "")]);
    for value in ["1", "2"] {
        old.write_table(A, 1, rows(&[("", "empty"), ("a", value)])).await.unwrap();
        assert_eq!(child.read_table(A, 0, a.clone()).await.unwrap(), *rows(&[("a", value)]));
    }
    new.grant(1, &[A]).await.unwrap();
    assert_eq!(new.read_table(A, 2, a.clone()).await.unwrap(), *rows(&[("a", "2")]));
    new.write_table(A, 2, rows(&[("a", ""), ("b", "3")])).await.unwrap();
    assert_eq!(old.write_table(A, 1, rows(&[("b", "stale")])).await, Err(Fenced));
    for store in [&*old, &new, &child] {
        assert_eq!(whole_table(store, A).await, rows(&[("", "empty"), ("b", "3")]));
    }
}

#[tokio::test]
async fn a_replaced_job_that_is_slow_to_open_the_table_leaves_it_to_its_successor() {
    let (prefix, relay) = (Prefix::create(), Relay::start().await);
    let (new, old) = (filled(&prefix).await, prefix.at(&relay.endpoint));
    new.write_table(A, 1, rows(&[("a", "1")])).await.unwrap();
    // It has checked its lease for the last time when it first writes.
    let is_claim = |request: &str| request.starts_with("PUT") && request.contains("/table/");
    relay.decide(
        move |r| if is_claim(r) { Fate::Delay(Duration::from_secs(3)) } else { Fate::Pass },
    );
    let take_over = async {
        until("its claim", async || relay.requests().iter().any(|r| is_claim(r))).await;
        new.grant(1, &[A]).await.unwrap();
        until("a write", async || new.write_table(A, 2, rows(&[("a", "2")])).await.is_ok()).await;
    };
    let (stale, ()) = tokio::join!(old.write_table(A, 1, rows(&[("a", "stale")])), take_over);
    assert_eq!(stale, Err(Fenced));
    assert_eq!(whole_table(&prefix.store(), A).await, rows(&[("a", "2")]));
}

#[tokio::test]
async fn a_table_goes_on_after_an_outage() {
    let (prefix, relay) = (Prefix::create(), Relay::start().await);
    filled(&prefix).await;
    let store = prefix.at(&relay.endpoint);
    store.write_table(A, 1, rows(&[("a", "1"), ("b", "1")])).await.unwrap();
    // The WAL takes the rows, so the next writer finds them.
    let mut is_down = false;
    relay.decide(move |request| {
        is_down |= request.contains("/compacted/");
        if is_down { Fate::Fail } else { Fate::Pass }
    });
    let failed = store.write_table(A, 1, rows(&[("a", "2")])).await;
    assert!(matches!(failed, Err(Unavailable(_))), "{failed:?}");
    let failed = store.read_table(A, 1, rows(&[("b", "")])).await;
    assert!(matches!(failed, Err(Unavailable(_))), "{failed:?}");
    relay.decide(|_| Fate::Pass);
    store.write_table(A, 1, rows(&[("a", "3")])).await.unwrap();
    assert_eq!(whole_table(&prefix.store(), A).await, rows(&[("a", "3"), ("b", "1")]));
}

#[tokio::test]
async fn a_table_is_compacted_then_costs_nothing_and_its_old_files_go() {
    let (prefix, relay) = (hasty(), Relay::start().await);
    filled(&prefix).await;
    let (store, child) = (prefix.at(&relay.endpoint), prefix.store());
    let mut model = BTreeMap::new();
    // More than may wait to be compacted.
    for round in 0..30u32 {
        let value =
            |n: u32| if (n + round).is_multiple_of(7) { String::new() } else { round.to_string() };
        let batch = (round * 10..round * 10 + 200).map(|n| (n.to_be_bytes(), value(n)));
        store.write_table(A, 1, Arc::new(batch.clone().collect())).await.unwrap();
        model.extend(batch);
    }
    let keys: Arc<Rows> = Arc::new(model.iter().collect());
    let expected: Rows = model.iter().filter(|(_, value)| !value.is_empty()).collect();
    assert_eq!(child.read_table(A, 0, keys.clone()).await.unwrap(), expected);
    until_quiet(&relay).await;

    let (leader, written) = (prefix.store(), prefix.keys(FILES).await.len());
    assert!(written > 30);
    until("the deleting of old files", async || {
        leader.objects.sweep(1, Some(Duration::ZERO)).await.unwrap();
        prefix.keys(FILES).await.len() < 15
    })
    .await;
    assert!(prefix.keys("partitions/7-1/table/wal").await.len() < 3);
    for (store, lease) in [(&child, 0), (&store, 1)] {
        assert_eq!(store.read_table(A, lease, keys.clone()).await.unwrap(), expected);
        assert_eq!(*whole_table(store, A).await, expected);
    }
    store.write_table(A, 1, keys).await.unwrap();
    assert_eq!(*whole_table(&child, A).await, expected);
}

#[tokio::test]
async fn the_disk_cache_outlives_its_process_and_its_damage_does_no_harm() {
    let (prefix, relay) = (Prefix::create(), Relay::start().await);
    let all: Arc<Rows> = Arc::new((0..1000u32).map(|n| (n.to_be_bytes(), [7; 100])).collect());
    filled(&prefix).await.write_table(A, 1, all.clone()).await.unwrap();
    let fetches = async || {
        let lock = std::fs::File::open(prefix.cache.path().join("cache-0.lock")).unwrap();
        until("the last process's end", async || lock.try_lock().is_ok()).await;
        drop(lock);
        assert!(prefix.at(&relay.endpoint).read_table(A, 1, all.clone()).await.unwrap() == *all);
        relay.requests().iter().filter(|request| request.contains("/compacted/")).count()
    };
    assert_eq!(fetches().await, 0);

    let mut paths = vec![prefix.cache.path().join("cache-0")];
    while let Some(path) = paths.pop() {
        match std::fs::read(&path) {
            Ok(mut part) if part.len() > 50_000 => {
                part[20_000] ^= 1;
                std::fs::write(path, part).unwrap();
            }
            Ok(_) => {}
            Err(_) => paths.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path())),
        }
    }
    assert!(fetches().await > 0);
}

#[tokio::test]
async fn a_damaged_table_is_reported() {
    let prefix = Prefix::create();
    filled(&prefix).await.write_table(A, 1, rows(&[("a", "1")])).await.unwrap();
    let uncached = || {
        let url = format!("{}&disk_cache=0", prefix.url(&variable("TAILRACE_TEST_S3")));
        S3Store::with(&url, &keys(), prefix.timing).unwrap()
    };
    let read = async || uncached().read_table(A, 1, rows(&[("a", "")])).await;
    let [file] = prefix.keys(FILES).await.try_into().unwrap();
    prefix.change_a_byte(&file).await;
    assert_damaged(read().await, "table cannot be read");
    prefix.delete(&file).await;
    assert_damaged(read().await, "table lacks one of its files");
    for key in prefix.keys("partitions/7-1/table").await {
        prefix.delete(&key).await;
    }
    assert_damaged(read().await, "table");
    assert_damaged(uncached().write_table(A, 1, rows(&[("a", "2")])).await, "table is missing");
}
