//! Export and import between real stores, with made-up logs and tables.

use std::sync::Arc;

use prost::Message;
use prost::bytes::Bytes;
use tailrace_model::plan::Plan;
use tailrace_proto::snapshot_entry::Kind;
use tailrace_proto::{
    ExportCursor, ExportRequest, ImportRequest, Parent, PipelineRecord, SnapshotEnd, SnapshotEntry,
};
use tailrace_store::{CompactedCopy, EmbeddedStore, PartitionId, Rows, Store};
use tempfile::TempDir;

use super::*;
use crate::{Discard, Error, Offline, Standalone};

const INCARNATION: u64 = 77;
/// Compacted; never compacted; a parent that has left the map.
const PARTITIONS: [u64; 3] = [1, 2, 9];

fn id(partition: u64) -> PartitionId {
    PartitionId { pipeline: INCARNATION, partition }
}

fn embedded() -> (Arc<dyn Store>, TempDir) {
    let directory = tempfile::tempdir().unwrap();
    (Arc::new(EmbeddedStore::open(&directory).unwrap()), directory)
}

async fn postgres() -> Arc<dyn Store> {
    let url = std::env::var("TAILRACE_TEST_POSTGRES").expect("use scripts/with-services.sh");
    tailrace_store::open(&format!("{url}?schema=test_{:x}", rand::random::<u64>())).await.unwrap()
}

/// `rows` of 1 KiB in each table.
async fn fill(store: &dyn Store, rows: u32) {
    let document = document(&[]);
    let record = crate::create(&document, &Plan::new(&document).unwrap(), INCARNATION);
    let mut record = PipelineRecord { stop: true, next_partition_id: 10, ..record };
    let parent = Parent { pipeline: INCARNATION, partition: 9, through: None };
    record.partition_maps[1].partitions[1].parents.push(parent);
    let term = store.take_term().await.unwrap();
    store.write_pipeline(term, "p", record.encode_to_vec().into()).await.unwrap();
    for (partition, lease) in PARTITIONS.into_iter().zip([1500, 1, 3]) {
        store.grant(term, &vec![id(partition); lease as usize]).await.unwrap();
        for number in 1..=6 {
            let record = format!("record {partition}.{number}").into();
            store.append(id(partition), lease, number, record).await.unwrap();
        }
        let row = |n: u32| ([&[1][..], &n.to_be_bytes()].concat(), vec![n as u8; 1024]);
        let ends = [(vec![0], vec![1]), (vec![u8::MAX; Rows::MAX_KEY], vec![2])];
        let mut table: Vec<_> = (0..rows).map(row).chain(ends).collect();
        table.sort();
        let table = Arc::new(table.into_iter().collect());
        store.write_table(id(partition), lease, table).await.unwrap();
    }
    let copy = CompactedCopy { lease: 1500, as_of: 4, parts: 2 };
    for index in 0..2 {
        store.write_copy(id(1), copy, index, format!("part {index}").into()).await.unwrap();
    }
    store.publish_copy(id(1), copy).await.unwrap();
}

/// Its copy's parts and its records, its table, and its lease.
async fn content(store: &dyn Store, partition: u64) -> (Vec<Bytes>, Rows, u64) {
    let records = store.pipelines().await.unwrap();
    let record = crate::record::decode("p", &records[0].1).unwrap();
    assert_eq!((records.len(), crate::known_as(&record)), (1, INCARNATION));
    assert!(crate::record::stored_partitions(&record).contains(&partition));
    let (id, mut log) = (PartitionId { pipeline: record.incarnation, partition }, Vec::new());
    let head = store.head(id).await.unwrap();
    for index in 0..head.copy.map_or(0, |copy| copy.parts) {
        log.push(store.read_copy(id, head.copy.unwrap(), index).await.unwrap());
    }
    let first = head.copy.map_or(0, |copy| copy.as_of) + 1;
    log.extend(store.read(id, first, usize::MAX).await.unwrap());
    let table = store.scan_table(id, 0, Vec::new()..vec![u8::MAX; 300], usize::MAX).await.unwrap();
    (log, table, head.lease)
}

async fn assert_copied(from: &dyn Store, to: &dyn Store) {
    for partition in PARTITIONS {
        let (old, new) = (content(from, partition).await, content(to, partition).await);
        assert_eq!(new.0, old.0);
        let is_renumbered = partition == 1;
        assert!(new.1.iter().eq(old.1.iter().skip(is_renumbered.into())), "table {partition}");
        assert!(new.2 >= old.2, "the lease of {partition} has gone back");
    }
}

async fn export(store: &Arc<dyn Store>) -> Result<Vec<Kind>, Error> {
    let offline = Offline::for_export(store.clone(), "p").await?;
    let ask = |cursor| offline.export(ExportRequest { name: "p".to_owned(), cursor });
    let manifest = ask(None).await?.manifest.unwrap();
    let mut entries = vec![Kind::Manifest(manifest.clone())];
    let incarnation = crate::describe_snapshot(&manifest)?.1.incarnation;
    for head in manifest.heads.into_iter().map(Some) {
        let mut cursor = Some(ExportCursor { incarnation, head, ..Default::default() });
        while cursor.is_some() {
            let response = ask(cursor).await?;
            entries.extend(response.piece.map(Kind::Piece));
            cursor = response.next;
        }
    }
    entries.push(Kind::End(SnapshotEnd {}));
    Ok(entries)
}

/// Under a new leader. Each call is made twice, as after a lost answer.
async fn import(store: &Arc<dyn Store>, entries: &[Kind]) -> Result<(), Error> {
    let offline = Offline::for_import(store.clone(), "p", INCARNATION).await?;
    let request_id = rand::random_range(1..u64::MAX);
    for kind in entries.iter().flat_map(|kind| [kind, kind]) {
        let entry = Some(SnapshotEntry { kind: Some(kind.clone()) });
        let request = ImportRequest { request_id, name: "p".to_owned(), entry };
        while !offline.import(request.clone()).await?.done {}
    }
    Ok(())
}

#[tokio::test]
async fn logs_copies_and_tables_arrive_whole_and_only_once() {
    let ((from, _from), to) = (embedded(), postgres().await);
    fill(&*from, 2500).await;
    let entries = export(&from).await.unwrap();
    import(&to, &entries).await.unwrap();
    assert_copied(&*from, &*to).await;
    assert!(matches!(import(&to, &entries).await, Err(Error::Refused(_))));

    let (back, _back) = embedded();
    import(&back, &export(&to).await.unwrap()).await.unwrap();
    assert_copied(&*from, &*back).await;
}

#[tokio::test]
async fn an_import_that_was_cut_short_shows_nothing_and_can_be_repeated() {
    let (from, _from) = embedded();
    fill(&*from, 3).await;
    let entries = export(&from).await.unwrap();
    for cut in [1, 2, 4, entries.len() - 1] {
        let (to, _to) = embedded();
        import(&to, &entries[..cut]).await.unwrap();
        assert!(matches!(export(&to).await, Err(Error::NotFound(_))));
        let run = Standalone::start(to.clone(), &document(&[]), &Discard::default()).await;
        assert!(matches!(run, Err(Error::Refused(_))));
        import(&to, &entries).await.unwrap();
        assert_copied(&*from, &*to).await;
    }
}

#[tokio::test]
async fn another_snapshot_replaces_what_a_failed_import_left() {
    let ((larger, _larger), (smaller, _smaller), (own, _own)) =
        (embedded(), embedded(), embedded());
    fill(&*larger, 50).await;
    fill(&*smaller, 3).await;
    larger.append(id(2), 1, 7, "one more".into()).await.unwrap();
    let (mut gapped, whole) = (export(&larger).await.unwrap(), export(&smaller).await.unwrap());
    gapped.remove(3);
    assert!(matches!(import(&own, &gapped).await, Err(Error::Invalid(_))));
    import(&own, &whole).await.unwrap();
    assert_copied(&*smaller, &*own).await;

    let shared = postgres().await;
    assert!(matches!(import(&shared, &gapped).await, Err(Error::Invalid(_))));
    import(&shared, &whole).await.unwrap();
    assert_copied(&*smaller, &*shared).await;
}

#[tokio::test]
async fn a_log_that_moves_during_the_export_is_noticed() {
    let (store, _store) = embedded();
    fill(&*store, 3).await;
    let offline = Offline::for_export(store.clone(), "p").await.unwrap();
    let ask = |cursor| offline.export(ExportRequest { name: "p".to_owned(), cursor });
    let head = ask(None).await.unwrap().manifest.unwrap().heads.pop();
    let cursor = Some(ExportCursor { incarnation: INCARNATION, head, ..Default::default() });
    assert!(ask(cursor.clone()).await.is_ok());
    store.append(id(9), 3, 7, "late".into()).await.unwrap();
    assert!(matches!(ask(cursor).await, Err(Error::Outdated(_))));
}
