//! The contract as tests. A back end runs them all with `conformance_suite!`.

use std::sync::Arc;

use bytes::Bytes;

use crate::StoreError::{Conflict, Fenced, Trimmed};
use crate::{CompactedCopy, Head, PartitionId, Rows, Store};

/// A place that starts empty and keeps one store's data.
pub trait Backend {
    fn create() -> Self;
    /// Called again only when the last store has been dropped.
    async fn open(&self) -> Arc<dyn Store>;
}

macro_rules! conformance_suite {
    ($backend:ty) => {
        $crate::conformance::conformance_suite!($backend:
            a_new_term_fences_the_last
            an_append_needs_the_lease_and_the_next_number
            a_read_gives_one_record_and_then_keeps_to_its_limit
            a_published_copy_replaces_what_it_stands_for
            a_fenced_job_cannot_trim_the_log
            removing_a_pipeline_fences_its_jobs_and_spares_others
            removing_a_partition_fences_its_job_and_spares_others
            one_of_several_racing_appends_wins_and_fails_no_other_partition
            a_table_is_written_under_the_lease_and_read_by_key_and_range
            a_large_table_is_read_whole_in_pages
            a_table_goes_with_its_partition
            everything_survives_reopening
        );
    };
    ($backend:ty: $($case:ident)*) => {$(
        #[tokio::test]
        async fn $case() {
            let backend = <$backend as $crate::conformance::Backend>::create();
            $crate::conformance::$case(&backend).await;
        }
    )*};
}
pub(crate) use conformance_suite;

pub const A: PartitionId = PartitionId { pipeline: 7, partition: 1 };
const B: PartitionId = PartitionId { pipeline: 7, partition: 2 };
const ELSEWHERE: PartitionId = PartitionId { pipeline: 8, partition: 1 };
const ALL: usize = usize::MAX;

/// In term 1, with lease 1 on every partition, and the records `r1` to `r4` in `A`.
pub async fn filled(backend: &impl Backend) -> Arc<dyn Store> {
    let store = backend.open().await;
    let term = store.take_term().await.unwrap();
    assert_eq!(store.grant(term, &[A, B, ELSEWHERE]).await, Ok(vec![1, 1, 1]));
    for number in 1..=4 {
        store.append(A, 1, number, format!("r{number}").into()).await.unwrap();
    }
    store
}

pub async fn a_new_term_fences_the_last(backend: &impl Backend) {
    let store = backend.open().await;
    let old = store.take_term().await.unwrap();
    store.write_pipeline(old, "p", "first".into()).await.unwrap();
    let new = store.take_term().await.unwrap();
    assert!(new > old);
    assert_eq!(store.write_pipeline(old, "p", "stale".into()).await, Err(Fenced));
    assert_eq!(store.remove_pipeline(old, "p", 7).await, Err(Fenced));
    assert_eq!(store.grant(old, &[A]).await, Err(Fenced));
    assert_eq!(store.head(A).await, Ok(Head::default()));
    assert_eq!(store.pipelines().await, Ok(vec![("p".into(), "first".into())]));
    store.write_pipeline(new, "p", "second".into()).await.unwrap();
    assert_eq!(store.pipelines().await, Ok(vec![("p".into(), "second".into())]));
}

pub async fn an_append_needs_the_lease_and_the_next_number(backend: &impl Backend) {
    let store = filled(backend).await;
    let never_granted = PartitionId { pipeline: 7, partition: 9 };
    for lease in [0, 1] {
        assert_eq!(store.append(never_granted, lease, 1, "x".into()).await, Err(Fenced));
    }
    for number in [0, 4, 6, u64::MAX] {
        assert_eq!(store.append(A, 1, number, "x".into()).await, Err(Conflict { last: 4 }));
    }
    assert_eq!(store.grant(1, &[A]).await, Ok(vec![2]));
    for lease in [1, 3] {
        assert_eq!(store.append(A, lease, 5, "x".into()).await, Err(Fenced));
    }
    store.append(A, 2, 5, Bytes::new()).await.unwrap();
    assert_eq!(store.head(A).await, Ok(Head { lease: 2, last: 5, copy: None }));
    assert_eq!(store.read(A, 4, ALL).await.unwrap(), ["r4", ""]);
}

pub async fn a_read_gives_one_record_and_then_keeps_to_its_limit(backend: &impl Backend) {
    let store = filled(backend).await;
    assert_eq!(store.read(A, 2, 0).await.unwrap(), ["r2"]);
    assert_eq!(store.read(A, 1, 5).await.unwrap(), ["r1", "r2"]);
    assert_eq!(store.read(A, 1, 6).await.unwrap(), ["r1", "r2", "r3"]);
    assert_eq!(store.read(A, 5, ALL).await, Ok(vec![]));
    assert_eq!(store.read(B, 1, ALL).await, Ok(vec![]));
}

pub async fn a_published_copy_replaces_what_it_stands_for(backend: &impl Backend) {
    let store = filled(backend).await;
    let first = CompactedCopy { lease: 1, as_of: 2, parts: 2 };
    store.write_copy(A, first, 0, "a".into()).await.unwrap();
    assert!(store.publish_copy(A, first).await.is_err(), "a part is missing");
    store.write_copy(A, first, 1, "b".into()).await.unwrap();
    assert_eq!(store.head(A).await.unwrap().copy, None);
    assert_eq!(store.read(A, 1, 0).await.unwrap(), ["r1"]);

    store.publish_copy(A, first).await.unwrap();
    assert_eq!(store.head(A).await, Ok(Head { lease: 1, last: 4, copy: Some(first) }));
    assert_eq!(store.read(A, 2, ALL).await, Err(Trimmed));
    assert_eq!(store.read(A, 3, ALL).await.unwrap(), ["r3", "r4"]);
    assert_eq!(store.read_copy(A, first, 1).await.unwrap(), "b");

    let early = CompactedCopy { lease: 1, as_of: 5, parts: 0 };
    assert_eq!(store.publish_copy(A, early).await, Err(Conflict { last: 4 }));

    // A late repeat harms neither the copy that is being written nor the one that came after.
    let second = CompactedCopy { lease: 1, as_of: 4, parts: 1 };
    store.write_copy(A, second, 0, "c".into()).await.unwrap();
    store.publish_copy(A, first).await.unwrap();
    store.publish_copy(A, second).await.unwrap();
    assert_eq!(store.publish_copy(A, first).await, Err(Trimmed));
    assert_eq!(store.read_copy(A, first, 0).await, Err(Trimmed));
    assert_eq!(store.read_copy(A, second, 0).await.unwrap(), "c");
    assert_eq!(store.read(A, 5, ALL).await, Ok(vec![]));
}

pub async fn a_fenced_job_cannot_trim_the_log(backend: &impl Backend) {
    let store = filled(backend).await;
    let copy = CompactedCopy { lease: 1, as_of: 4, parts: 1 };
    store.write_copy(A, copy, 0, "a".into()).await.unwrap();
    store.grant(1, &[A]).await.unwrap();
    assert_eq!(store.write_copy(A, copy, 0, "b".into()).await, Err(Fenced));
    assert_eq!(store.publish_copy(A, copy).await, Err(Fenced));
    assert_eq!(store.read(A, 1, ALL).await.unwrap().len(), 4);
}

pub async fn removing_a_pipeline_fences_its_jobs_and_spares_others(backend: &impl Backend) {
    let store = filled(backend).await;
    store.write_pipeline(1, "p", "7".into()).await.unwrap();
    store.write_pipeline(1, "p2", "8".into()).await.unwrap();
    store.append(ELSEWHERE, 1, 1, "kept".into()).await.unwrap();
    store.remove_pipeline(1, "p", 7).await.unwrap();
    assert_eq!(store.pipelines().await, Ok(vec![("p2".into(), "8".into())]));
    assert_eq!(store.append(A, 1, 5, "x".into()).await, Err(Fenced));
    assert_eq!(store.head(B).await, Ok(Head::default()));
    assert_eq!(store.read(A, 1, ALL).await, Ok(vec![]));
    assert_eq!(store.read(ELSEWHERE, 1, ALL).await.unwrap(), ["kept"]);
}

pub async fn removing_a_partition_fences_its_job_and_spares_others(backend: &impl Backend) {
    let store = filled(backend).await;
    assert_eq!(store.remove_partitions(2, &[A]).await, Err(Fenced));
    assert_eq!(store.grant(1, &[]).await, Ok(vec![]));
    store.remove_partitions(1, &[A]).await.unwrap();
    assert_eq!(store.append(A, 1, 5, "x".into()).await, Err(Fenced));
    assert_eq!(store.read(A, 1, ALL).await, Ok(vec![]));
    assert_eq!(store.grant(1, &[ELSEWHERE, B]).await, Ok(vec![2, 2]));
}

pub async fn one_of_several_racing_appends_wins_and_fails_no_other_partition(
    backend: &impl Backend,
) {
    let store = filled(backend).await;
    for number in 1..=20 {
        let (left, stale, right, other) = tokio::join!(
            store.append(B, 1, number, "left".into()),
            store.append(A, 9, 5, "stale".into()),
            store.append(B, 1, number, "right".into()),
            store.append(ELSEWHERE, 1, number, "other".into()),
        );
        assert_eq!((stale, other), (Err(Fenced), Ok(())));
        let (winner, loser) = if left.is_ok() { ("left", right) } else { ("right", left) };
        assert_eq!(loser, Err(Conflict { last: number }));
        assert_eq!(store.read(B, number, ALL).await.unwrap(), [winner]);
    }
}

pub fn rows(rows: &[(&str, &str)]) -> Arc<Rows> {
    Arc::new(rows.iter().copied().collect())
}

pub async fn whole_table(store: &dyn Store, partition: PartitionId) -> Arc<Rows> {
    Arc::new(store.scan_table(partition, 0, vec![]..vec![0xff], ALL).await.unwrap())
}

pub async fn a_table_is_written_under_the_lease_and_read_by_key_and_range(backend: &impl Backend) {
    let store = filled(backend).await;
    let keys = rows(&[("a", ""), ("b", ""), ("c", ""), ("x", "")]);
    assert_eq!(store.read_table(A, 1, keys.clone()).await, Ok(Rows::default()));
    assert_eq!(whole_table(&*store, A).await, rows(&[]));
    store.write_table(A, 1, rows(&[("a", "1"), ("b", "2"), ("c", "3"), ("d", "4")])).await.unwrap();
    store.write_table(B, 1, rows(&[("x", "other")])).await.unwrap();
    assert_eq!(whole_table(&*store, A).await.len(), 4);

    store.grant(1, &[A]).await.unwrap();
    assert_eq!(store.write_table(A, 1, rows(&[("a", "stale")])).await, Err(Fenced));
    store.write_table(A, 2, rows(&[("b", ""), ("c", "33"), ("never", "")])).await.unwrap();
    store.write_table(A, 2, rows(&[])).await.unwrap();
    for lease in [0, 2] {
        let found = store.read_table(A, lease, keys.clone()).await.unwrap();
        assert_eq!(found, *rows(&[("a", "1"), ("c", "33")]));
        let scan = async |from: &str, to: &str, max_bytes| {
            store.scan_table(A, lease, from.into()..to.into(), max_bytes).await.unwrap()
        };
        assert_eq!(scan("a", "d", ALL).await, found);
        assert_eq!(scan("a", "z", 3).await, found);
        assert_eq!(scan("a\0", "z", 0).await, *rows(&[("c", "33")]));
        assert_eq!(scan("e", "z", ALL).await, Rows::default());
    }
    let never_granted = PartitionId { pipeline: 7, partition: 9 };
    assert_eq!(store.write_table(never_granted, 1, rows(&[("a", "1")])).await, Err(Fenced));
}

pub async fn a_large_table_is_read_whole_in_pages(backend: &impl Backend) {
    let store = filled(backend).await;
    let row = |n: u32| {
        let mut key = n.to_be_bytes().to_vec();
        key.resize(if n == 7 { Rows::MAX_KEY } else { 4 }, 0xff);
        (key, vec![n as u8; if n == 9 { 3 << 20 } else { 300 }])
    };
    let all: Arc<Rows> = Arc::new((0..10_000).map(row).collect());
    store.write_table(A, 1, all.clone()).await.unwrap();
    assert!(store.read_table(A, 1, all.clone()).await.unwrap() == *all);
    let (mut read, mut from) = (Rows::default(), Some(Vec::new()));
    while let Some(start) = from {
        let page = store.scan_table(A, 1, start..vec![0xff], 1 << 20).await.unwrap();
        page.iter().for_each(|(key, value)| read.push(key, value));
        from = page.resume(1 << 20);
    }
    assert!(read == *all);
}

pub async fn a_table_goes_with_its_partition(backend: &impl Backend) {
    let store = filled(backend).await;
    let one = rows(&[("a", "1")]);
    for partition in [A, B, ELSEWHERE] {
        store.write_table(partition, 1, one.clone()).await.unwrap();
    }
    store.remove_partitions(1, &[A]).await.unwrap();
    assert_eq!(store.write_table(A, 1, one.clone()).await, Err(Fenced));
    assert_eq!(store.read_table(A, 0, one.clone()).await, Ok(Rows::default()));
    assert_eq!(whole_table(&*store, B).await, one);
    store.remove_pipeline(1, "p", 7).await.unwrap();
    assert_eq!(whole_table(&*store, B).await, rows(&[]));
    assert_eq!(whole_table(&*store, ELSEWHERE).await, one);
}

pub async fn everything_survives_reopening(backend: &impl Backend) {
    let store = filled(backend).await;
    let large: Bytes = (0..3u32 << 18).map(|n| (n % 251) as u8).collect();
    let copy = CompactedCopy { lease: 1, as_of: 3, parts: 1 };
    store.write_pipeline(1, "p", "record".into()).await.unwrap();
    store.write_copy(A, copy, 0, large.clone()).await.unwrap();
    store.publish_copy(A, copy).await.unwrap();
    store.write_table(A, 1, rows(&[("a", "1"), ("b", "2")])).await.unwrap();
    drop(store);

    let store = backend.open().await;
    assert_eq!(store.pipelines().await, Ok(vec![("p".into(), "record".into())]));
    assert_eq!(store.head(A).await, Ok(Head { lease: 1, last: 4, copy: Some(copy) }));
    assert!(store.read_copy(A, copy, 0).await.unwrap() == large);
    assert_eq!(store.read(A, 4, ALL).await.unwrap(), ["r4"]);
    assert_eq!(store.take_term().await, Ok(2));
    assert_eq!(store.grant(2, &[A]).await, Ok(vec![2]));
    store.write_table(A, 2, rows(&[("b", "22")])).await.unwrap();
    assert_eq!(whole_table(&*store, A).await, rows(&[("a", "1"), ("b", "22")]));
}
