//! The controller on a real store, with a worker that only reports.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use async_trait::async_trait;
use prost::Message;
use prost::bytes::Bytes;
use tailrace_proto::PipelineState::{Completed, Paused, Stopped};
use tailrace_proto::control_server::Control;
use tailrace_proto::{HeartbeatRequest, Layout, PipelineRecord, PipelineStatus, Protocol};
use tailrace_store::{CompactedCopy, EmbeddedStore, Head, PartitionId, Rows, Store, StoreError};
use tempfile::TempDir;

use super::*;
use crate::{Discard, Error, Standalone};

type Answer<T> = Result<T, StoreError>;

/// While it is down, the controller's writes land but their answers are lost.
struct Flaky {
    inner: EmbeddedStore,
    down: AtomicBool,
    _directory: TempDir,
}

impl Flaky {
    fn new() -> Arc<Self> {
        let directory = tempfile::tempdir().unwrap();
        let inner = EmbeddedStore::open(&directory).unwrap();
        Arc::new(Self { inner, down: AtomicBool::new(false), _directory: directory })
    }

    fn answer<T>(&self, answer: Answer<T>) -> Answer<T> {
        if self.down.load(SeqCst) {
            Err(StoreError::Unavailable("down".to_owned()))
        } else {
            answer
        }
    }

    async fn record(&self) -> PipelineRecord {
        let pipelines = self.pipelines().await.unwrap();
        PipelineRecord::decode(&*pipelines.iter().find(|(name, _)| name == "p").unwrap().1).unwrap()
    }
}

#[async_trait]
impl Store for Flaky {
    async fn take_term(&self) -> Answer<u64> {
        self.answer(self.inner.take_term().await)
    }
    async fn pipelines(&self) -> Answer<Vec<(String, Bytes)>> {
        self.inner.pipelines().await
    }
    async fn write_pipeline(&self, term: u64, name: &str, record: Bytes) -> Answer<()> {
        self.answer(self.inner.write_pipeline(term, name, record).await)
    }
    async fn remove_pipeline(&self, term: u64, name: &str, incarnation: u64) -> Answer<()> {
        self.answer(self.inner.remove_pipeline(term, name, incarnation).await)
    }
    async fn remove_partitions(&self, term: u64, partitions: &[PartitionId]) -> Answer<()> {
        self.answer(self.inner.remove_partitions(term, partitions).await)
    }
    async fn grant(&self, term: u64, partitions: &[PartitionId]) -> Answer<Vec<u64>> {
        self.answer(self.inner.grant(term, partitions).await)
    }
    async fn head(&self, partition: PartitionId) -> Answer<Head> {
        self.inner.head(partition).await
    }
    async fn append(&self, _: PartitionId, _: u64, _: u64, _: Bytes) -> Answer<()> {
        unreachable!("only workers use logs")
    }
    async fn read(&self, _: PartitionId, _: u64, _: usize) -> Answer<Vec<Bytes>> {
        unreachable!("only workers use logs")
    }
    async fn write_copy(&self, _: PartitionId, _: CompactedCopy, _: u32, _: Bytes) -> Answer<()> {
        unreachable!("only workers use logs")
    }
    async fn publish_copy(&self, _: PartitionId, _: CompactedCopy) -> Answer<()> {
        unreachable!("only workers use logs")
    }
    async fn read_copy(&self, _: PartitionId, _: CompactedCopy, _: u32) -> Answer<Bytes> {
        unreachable!("only workers use logs")
    }
    async fn write_table(&self, _: PartitionId, _: u64, _: Arc<Rows>) -> Answer<()> {
        unreachable!("only workers use tables")
    }
    async fn read_table(&self, _: PartitionId, _: u64, _: Arc<Rows>) -> Answer<Rows> {
        unreachable!("only workers use tables")
    }
    async fn scan_table(
        &self,
        _: PartitionId,
        _: u64,
        _: Range<Vec<u8>>,
        _: usize,
    ) -> Answer<Rows> {
        unreachable!("only workers use tables")
    }
}

async fn start(store: &Arc<Flaky>, overlays: &[&str]) -> Result<Standalone, Error> {
    Standalone::start(store.clone(), &document(overlays), &Discard::default()).await
}

/// Discovers one partition, drains when told, and checks each layout against the store.
async fn work(controller: &Standalone, store: &Flaky, completes: bool) {
    let mut layout = Layout::default();
    loop {
        let report = |job: &Job| JobStatus {
            discovery: discovery(&["a"]),
            drained: job.drain,
            completed: completes,
            ..running(job)
        };
        let jobs = layout.pipelines.iter().flat_map(|p| &p.jobs).map(report).collect();
        let request = HeartbeatRequest {
            worker: "w".into(),
            cores: 1,
            layout_version: layout.version,
            protocol: Some(Protocol::OWN),
            jobs,
            ..Default::default()
        };
        let response = controller.controller().heartbeat(tonic::Request::new(request)).await;
        let Some(next) = response.unwrap().into_inner().layout else { continue };
        layout = next;
        for pipeline in &layout.pipelines {
            for lease in pipeline.jobs.iter().flat_map(|job| &job.leases) {
                let id = PartitionId { pipeline: pipeline.incarnation, partition: lease.partition };
                assert_eq!(store.head(id).await.unwrap().lease, lease.generation);
            }
        }
    }
}

/// Runs the controller and a worker until `script` ends.
async fn during<T>(
    controller: &Standalone,
    store: &Flaky,
    completes: bool,
    script: impl Future<Output = T>,
) -> T {
    let both = async { tokio::join!(controller.run(), work(controller, store, completes)) };
    tokio::select! {
        outcome = script => outcome,
        _ = tokio::time::timeout(Duration::from_secs(60), both) => panic!("timed out"),
    }
}

async fn until(controller: &Standalone, condition: impl Fn(&PipelineStatus) -> bool) {
    while !condition(&controller.status().unwrap()) {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

fn is_reading(status: &PipelineStatus) -> bool {
    status.healthy && status.jobs.iter().all(|job| job.partitions == 1)
}

/// A store with a pipeline that has run, and has been stopped or else abandoned.
async fn after_a_run(drain: bool) -> Arc<Flaky> {
    let store = Flaky::new();
    let controller = start(&store, &[]).await.unwrap();
    during(&controller, &store, false, async {
        until(&controller, is_reading).await;
        if drain {
            controller.stop().unwrap();
            assert_eq!(controller.ended().await.unwrap().state(), Stopped);
        }
    })
    .await;
    store
}

#[tokio::test]
async fn a_spec_that_does_not_fit_changes_nothing() {
    let store = after_a_run(false).await;
    let before = store.record().await;
    for (overlay, field) in [(NEW_KEY, "first.group_by"), (NEW_FILTER, "keep.where")] {
        let refusal = start(&store, &[overlay]).await.err().unwrap();
        assert!(matches!(&refusal, Error::Spec(d) if d.to_string().contains(field)), "{refusal}");
        assert_eq!(store.record().await, before);
    }
}

#[tokio::test]
async fn a_drained_pipeline_takes_new_swift_code_and_keeps_its_partitions() {
    let store = after_a_run(true).await;
    let before = store.record().await;
    assert!(before.drained);
    let changes = [NEW_FILTER, "dynamic_spec: {computations: {first: {partitions: 9}}}"];
    start(&store, &changes).await.unwrap();
    let after = store.record().await;
    assert_eq!(after.document, document(&changes).to_json());
    assert_eq!(
        (after.incarnation, after.partition_maps),
        (before.incarnation, before.partition_maps)
    );
}

#[tokio::test]
async fn any_spec_fits_a_pipeline_that_never_found_its_input() {
    let store = Flaky::new();
    start(&store, &[]).await.unwrap();
    start(&store, &[NEW_KEY]).await.unwrap();
    assert!(store.record().await.document.contains("bidder"));
}

#[tokio::test]
async fn a_fresh_start_discards_one_pipeline_only() {
    let store = after_a_run(false).await;
    start(&store, &["name: other"]).await.unwrap();
    let old = PartitionId { pipeline: store.record().await.incarnation, partition: 1 };
    let fresh = Discard { everything: true, ..Discard::default() };
    Standalone::start(store.clone(), &document(&[NEW_KEY]), &fresh).await.unwrap();
    assert_ne!(store.record().await.incarnation, old.pipeline);
    assert_eq!(store.head(old).await.unwrap(), Head::default());
    assert_eq!(store.pipelines().await.unwrap().len(), 2);
}

#[tokio::test]
async fn completion_is_final() {
    let store = Flaky::new();
    let controller = start(&store, &[]).await.unwrap();
    let ended = during(&controller, &store, true, controller.ended()).await;
    assert_eq!(ended.unwrap().state(), Completed);
    let before = store.record().await;

    let controller = start(&store, &[NEW_FILTER]).await.unwrap();
    assert_eq!(controller.status().unwrap().state(), Completed);
    assert_eq!(store.record().await, before);
}

#[tokio::test]
async fn a_store_outage_is_shown_and_outlasted() {
    let store = Flaky::new();
    let controller = start(&store, &[]).await.unwrap();
    store.down.store(true, SeqCst);
    during(&controller, &store, false, async {
        until(&controller, |status| status.reason_code == "store_unavailable").await;
        assert_eq!(controller.status().unwrap().jobs, []);
        store.down.store(false, SeqCst);
        until(&controller, is_reading).await;
        let straggler = store.write_pipeline(1, "p", Bytes::new()).await;
        assert_eq!(straggler, Err(StoreError::Fenced), "a write from before the outage landed");
    })
    .await;
}

#[tokio::test]
async fn a_new_leader_takes_the_pipeline_up_and_the_old_one_changes_nothing() {
    let store = Flaky::new();
    let old = start(&store, &[]).await.unwrap();
    let new = start(&store, &[]).await.unwrap();

    let ended = during(&old, &store, false, old.ended()).await.unwrap();
    assert_eq!((ended.state(), &*ended.reason_code), (Paused, "fenced"));
    let partition = PartitionId { pipeline: store.record().await.incarnation, partition: 1 };
    assert_eq!(store.head(partition).await.unwrap().lease, 0);
    during(&new, &store, false, until(&new, is_reading)).await;
}

#[tokio::test]
async fn a_record_of_a_newer_format_is_left_alone() {
    let store = Flaky::new();
    let newer = PipelineRecord { format: 2, ..PipelineRecord::default() };
    let term = store.take_term().await.unwrap();
    store.write_pipeline(term, "p", newer.encode_to_vec().into()).await.unwrap();
    let refusal = start(&store, &[]).await.err().unwrap();
    assert!(refusal.to_string().contains("stored in format 2"), "{refusal}");
    assert_eq!(store.record().await, newer);
}
