//! One partition's SlateDB database, open for writing or for reading.

use std::error::Error as _;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::try_join_all;
use object_store::path::Path;
use slatedb::admin::Admin;
use slatedb::config::{
    CloseOptions, CompactionWorkerOptions, CompactorOptions, DbReaderOptions, FlushOptions,
    FlushType, GarbageCollectorDirectoryOptions, GarbageCollectorOptions, ScanOptions,
    SizeTieredCompactionSchedulerOptions,
};
use slatedb::{Db, DbReader, DbReaderMode, ErrorKind, WriteBatch};
use tokio::runtime::Handle;

use super::bucket::Bucket;
use super::engine::Engine;
use super::failure::is_missing;
use super::format::{folder, random};
use crate::{PartitionId, Result, Rows, StoreError};

/// A file is kept for this long after it is written, and twice as long after it is replaced.
/// Readers look for a newer list of files this often.
pub const KEPT: Duration = Duration::from_secs(300);
/// How often a writer's parts look for each other's news, which they pass through the bucket.
const POLL: Duration = Duration::from_secs(1);
const FILE_BYTES: usize = 16 << 20;
/// A write waits while so many are still to be compacted, since each is one more place to look.
const MOST_RUNS: usize = 24;
/// A read's keys are cut into so many stretches, whose misses overlap.
const STRETCHES: usize = 16;
/// On top of the client's own.
const RETRIES: Option<u32> = Some(1);

pub type Outcome<T> = Result<T, slatedb::Error>;

pub fn key(partition: PartitionId) -> String {
    format!("{}/table", folder(partition))
}

/// SlateDB takes no empty key.
fn marked(key: &[u8]) -> Bytes {
    [&[0], key].concat().into()
}

/// Closes when it is dropped.
pub struct Database {
    side: Side,
    threads: Handle,
}

#[derive(Clone)]
enum Side {
    Writer(Db),
    Reader(Arc<DbReader>),
}

impl Drop for Database {
    fn drop(&mut self) {
        let side = self.side.clone();
        self.threads.spawn(async move {
            match side {
                Side::Writer(db) => db.close_with_options(CloseOptions { flush_type: None }).await,
                Side::Reader(reader) => reader.close().await,
            }
        });
    }
}

/// Counts the writers that there have been.
pub async fn writer_epoch(engine: Arc<Engine>, path: Path) -> Outcome<u64> {
    let manifest = Admin::builder(path, engine.client.clone()).build().read_manifest(None).await?;
    Ok(manifest.map_or(0, |manifest| manifest.writer_epoch()))
}

pub async fn is_compacting(engine: Arc<Engine>, path: Path) -> Outcome<bool> {
    let all = Admin::builder(path, engine.client.clone()).build().read_compactions(None).await?;
    Ok(all.is_some_and(|all| all.recent_compactions().any(|compaction| compaction.active())))
}

pub async fn collect_garbage(
    bucket: &Bucket,
    partition: PartitionId,
    kept: Duration,
) -> Result<()> {
    let admin = Admin::builder(bucket.path(&key(partition)), bucket.bulk.clone()).build();
    admin.run_gc_once(garbage(kept)).await.map_err(|error| classify(bucket, partition, &error))
}

fn garbage(kept: Duration) -> GarbageCollectorOptions {
    let each =
        GarbageCollectorDirectoryOptions { interval: Some(KEPT), min_age: kept, dry_run: false };
    GarbageCollectorOptions {
        manifest_options: Some(each),
        wal_options: Some(each),
        // Nothing rests on the WAL's fences: a write returns only once the manifest has its rows.
        wal_fence_options: Some(each),
        compacted_options: Some(each),
        compactions_options: Some(each),
        detach_options: None,
        object_store_max_retries: RETRIES,
        ..GarbageCollectorOptions::default()
    }
}

fn settings(kept: Duration) -> slatedb::Settings {
    let worker = CompactionWorkerOptions {
        max_concurrent_compactions: 2,
        compactions_poll_interval: POLL,
        max_sst_size: FILE_BYTES,
        max_fetch_tasks: 1,
        bytes_to_fetch: 1 << 20,
        max_subcompactions: 1,
        min_filter_keys: 0,
        ..CompactionWorkerOptions::default()
    };
    let scheduler = SizeTieredCompactionSchedulerOptions {
        max_compaction_sources: 16,
        ..SizeTieredCompactionSchedulerOptions::default()
    };
    let compactor = CompactorOptions {
        poll_interval: POLL,
        commit_compacted_interval: POLL,
        max_concurrent_compactions: worker.max_concurrent_compactions,
        scheduler_options: scheduler.into(),
        worker: Some(worker),
        checkpoint_lifetime: 2 * kept,
        object_store_max_retries: RETRIES,
        ..CompactorOptions::default()
    };
    slatedb::Settings {
        flush_interval: None,
        manifest_poll_interval: POLL,
        min_filter_keys: 0,
        l0_sst_size_bytes: FILE_BYTES,
        l0_max_ssts: MOST_RUNS,
        l0_max_ssts_per_key: MOST_RUNS,
        compactor_options: Some(compactor),
        garbage_collector_options: Some(garbage(KEPT)),
        object_store_max_retries: RETRIES,
        ..slatedb::Settings::default()
    }
}

impl Database {
    /// Fences the earlier writers. Fails if there has been another since `epoch` was read.
    pub async fn writer(
        engine: Arc<Engine>,
        path: Path,
        epoch: u64,
        kept: Duration,
        scope: u64,
    ) -> Outcome<Self> {
        let db = Db::builder(path, engine.client.clone())
            .with_settings(settings(kept))
            .with_expected_epoch(epoch)
            .with_db_cache(engine.blocks.clone(), scope)
            .with_seed(random());
        Ok(Self { side: Side::Writer(db.build().await?), threads: engine.threads.clone() })
    }

    /// Sees the writes that have returned by now. It writes nothing.
    pub async fn reader(engine: Arc<Engine>, path: Path, scope: u64) -> Outcome<Self> {
        let options = DbReaderOptions {
            manifest_poll_interval: KEPT,
            checkpoint_lifetime: 4 * KEPT,
            skip_wal_replay: true,
            object_store_max_retries: RETRIES,
            ..DbReaderOptions::default()
        };
        let reader = DbReader::builder(path, engine.client.clone())
            .with_reader_mode(DbReaderMode::FollowLatest)
            .with_options(options)
            .with_db_cache(engine.blocks.clone(), scope);
        let side = Side::Reader(Arc::new(reader.build().await?));
        Ok(Self { side, threads: engine.threads.clone() })
    }

    /// A writer closes by itself when it is fenced, or when a compaction fails.
    pub fn is_open(&self) -> bool {
        !matches!(&self.side, Side::Writer(db) if db.status().close_reason.is_some())
    }

    /// The rows become a file at once, so no table holds memory between writes and no reader needs
    /// the WAL.
    pub async fn write(self: Arc<Self>, rows: Arc<Rows>) -> Outcome<()> {
        let Side::Writer(db) = &self.side else {
            return Err(slatedb::Error::invalid("the table is open for reading".into()));
        };
        let mut batch = WriteBatch::new();
        for (key, value) in rows.iter() {
            match value {
                [] => batch.delete(marked(key)),
                _ => batch.put_bytes(marked(key), Bytes::copy_from_slice(value)),
            }
        }
        db.write(batch).await?;
        db.flush_with_options(FlushOptions { flush_type: FlushType::MemTable }).await
    }

    pub async fn read(self: Arc<Self>, keys: Arc<Rows>) -> Outcome<Rows> {
        let (side, keys, length) = (&self.side, &*keys, keys.len().div_ceil(STRETCHES).max(1));
        let stretch = |start: usize| async move {
            let mut found = Rows::default();
            for row in start..keys.len().min(start + length) {
                let key = keys.get(row).0;
                let value = match side {
                    Side::Writer(db) => db.get(marked(key)).await?,
                    Side::Reader(reader) => reader.get(marked(key)).await?,
                };
                value.inspect(|value| found.push(key, value));
            }
            Outcome::Ok(found)
        };
        let found = try_join_all((0..keys.len()).step_by(length).map(stretch)).await?;
        Ok(found.iter().flat_map(Rows::iter).collect())
    }

    pub async fn scan(self: Arc<Self>, range: Range<Vec<u8>>, max_bytes: usize) -> Outcome<Rows> {
        let mut page = Rows::default();
        if range.is_empty() {
            return Ok(page);
        }
        let range = marked(&range.start)..marked(&range.end);
        // Each of the table's runs reads this far ahead.
        let read_ahead_bytes = (max_bytes / 8).clamp(1, 256 << 10);
        let options = ScanOptions { read_ahead_bytes, ..ScanOptions::default() };
        let mut rows = match &self.side {
            Side::Writer(db) => db.scan_with_options(range, &options).await?,
            Side::Reader(reader) => reader.scan_with_options(range, &options).await?,
        };
        while let Some(row) = rows.next().await? {
            page.push(row.key.get(1..).unwrap_or_default(), &row.value);
            if page.size() >= max_bytes {
                break;
            }
        }
        Ok(page)
    }
}

pub fn classify(bucket: &Bucket, partition: PartitionId, error: &slatedb::Error) -> StoreError {
    let request =
        std::iter::successors(error.source(), |&cause| cause.source()).find_map(|cause| {
            let shared = cause.downcast_ref::<Arc<object_store::Error>>().map(|shared| &**shared);
            shared.or(cause.downcast_ref())
        });
    let key = key(partition);
    match (request, error.kind()) {
        (Some(request), _) if !is_missing(request) => bucket.failed("use", &key, request),
        (Some(_), ErrorKind::Data) => bucket.damaged(&key, "lacks one of its files"),
        (None, ErrorKind::Data) => bucket.damaged(&key, format_args!("cannot be read: {error}")),
        _ => bucket.unavailable("use", &key, format_args!("{:.200}", error.to_string())),
    }
}
