//! The store of `tailrace run`: a directory, used by one process.
//!
//! One thread owns the database. It takes whatever requests are waiting, decides each against the
//! effects of those before it, and makes them all durable with one sync before it answers any.

mod database;
mod directory;
mod format;
mod group;
mod tables;
#[cfg(test)]
mod tests;
mod writer;

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::thread::JoinHandle;

use async_trait::async_trait;
use bytes::Bytes;
use tokio::sync::{Mutex, mpsc, oneshot};

use crate::{CompactedCopy, Head, Lease, PartitionId, Result, Rows, Store, StoreError, Term};
use directory::Directory;
use group::Group;
use tables::Tables;
use writer::{Request, Writer};

/// Requests that may wait for the writer before callers do.
const QUEUE: usize = 256;
const DEFAULT_CACHE_BYTES: u64 = 16 << 20;

pub struct EmbeddedStore {
    tables: Arc<Tables>,
    /// Held from a table write's check of its lease until it has ended, even if its caller has.
    table_writes: Arc<Mutex<()>>,
    // Dropped in this order: closing the queue is what ends the thread.
    requests: mpsc::Sender<Request>,
    _writer: JoinOnDrop,
}

/// Makes sure that the directory is free once the store has been dropped.
struct JoinOnDrop(Option<JoinHandle<()>>);

impl Drop for JoinOnDrop {
    fn drop(&mut self) {
        if let Some(thread) = self.0.take() {
            // A panic there has been reported already.
            let _ = thread.join();
        }
    }
}

impl EmbeddedStore {
    /// Opens the store in `directory`, making it if need be. Blocks while it recovers.
    pub fn open(directory: impl AsRef<Path>) -> Result<Self> {
        Self::with_cache(directory, DEFAULT_CACHE_BYTES)
    }

    /// The cache is for state tables, and takes no memory until one is read.
    pub fn with_cache(directory: impl AsRef<Path>, cache_bytes: u64) -> Result<Self> {
        let directory = Arc::new(Directory::lock(directory.as_ref())?);
        let writer = Writer::open(directory.clone())?;
        let (requests, queue) = mpsc::channel(QUEUE);
        let thread = std::thread::Builder::new()
            .name("store".to_owned())
            .spawn(move || writer.run(queue))
            .map_err(|e| StoreError::Unavailable(format!("cannot start the store: {e}")))?;
        Ok(Self {
            tables: Arc::new(Tables::new(directory, cache_bytes)),
            table_writes: Arc::default(),
            requests,
            _writer: JoinOnDrop(Some(thread)),
        })
    }

    async fn on_tables<T: Send + 'static>(
        &self,
        call: impl FnOnce(&Tables) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let tables = self.tables.clone();
        let called = tokio::task::spawn_blocking(move || call(&tables)).await;
        called.map_err(|error| StoreError::Unavailable(error.to_string()))?
    }

    /// Removes the tables of partitions that have gone, and any that a crash left of such.
    async fn sweep_tables(&self) -> Result<()> {
        for partition in self.on_tables(Tables::partitions).await? {
            if self.head(partition).await?.lease == 0 {
                let turn = self.table_writes.clone().lock_owned().await;
                self.on_tables(move |tables| (tables.remove(partition), turn).0).await?;
            }
        }
        Ok(())
    }

    async fn call<T: Send + 'static>(
        &self,
        operation: impl FnOnce(&mut Group) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let closed = || StoreError::Unavailable("the store has closed".to_owned());
        let (reply, answer) = oneshot::channel();
        self.requests.send(writer::request(operation, reply)).await.map_err(|_| closed())?;
        answer.await.map_err(|_| closed())?
    }
}

#[async_trait]
impl Store for EmbeddedStore {
    async fn take_term(&self) -> Result<Term> {
        self.call(|group| group.take_term()).await
    }

    async fn pipelines(&self) -> Result<Vec<(String, Bytes)>> {
        self.call(|group| group.pipelines()).await
    }

    async fn write_pipeline(&self, term: Term, name: &str, record: Bytes) -> Result<()> {
        let name = name.to_owned();
        self.call(move |group| group.write_pipeline(term, &name, &record)).await
    }

    async fn remove_pipeline(&self, term: Term, name: &str, incarnation: u64) -> Result<()> {
        let name = name.to_owned();
        self.call(move |group| group.remove_pipeline(term, &name, incarnation)).await?;
        self.sweep_tables().await
    }

    async fn remove_partitions(&self, term: Term, partitions: &[PartitionId]) -> Result<()> {
        let partitions = partitions.to_vec();
        self.call(move |group| group.remove_partitions(term, &partitions)).await?;
        self.sweep_tables().await
    }

    async fn grant(&self, term: Term, partitions: &[PartitionId]) -> Result<Vec<Lease>> {
        let partitions = partitions.to_vec();
        self.call(move |group| group.grant(term, &partitions)).await
    }

    async fn head(&self, partition: PartitionId) -> Result<Head> {
        self.call(move |group| group.head(partition)).await
    }

    async fn append(
        &self,
        partition: PartitionId,
        lease: Lease,
        number: u64,
        record: Bytes,
    ) -> Result<()> {
        self.call(move |group| group.append(partition, lease, number, &record)).await
    }

    async fn read(
        &self,
        partition: PartitionId,
        from: u64,
        max_bytes: usize,
    ) -> Result<Vec<Bytes>> {
        self.call(move |group| group.read(partition, from, max_bytes)).await
    }

    async fn write_copy(
        &self,
        partition: PartitionId,
        copy: CompactedCopy,
        index: u32,
        part: Bytes,
    ) -> Result<()> {
        self.call(move |group| group.write_copy(partition, copy, index, &part)).await
    }

    async fn publish_copy(&self, partition: PartitionId, copy: CompactedCopy) -> Result<()> {
        self.call(move |group| group.publish_copy(partition, copy)).await
    }

    async fn read_copy(
        &self,
        partition: PartitionId,
        copy: CompactedCopy,
        index: u32,
    ) -> Result<Bytes> {
        self.call(move |group| group.read_copy(partition, copy, index)).await
    }

    async fn write_table(
        &self,
        partition: PartitionId,
        lease: Lease,
        rows: Arc<Rows>,
    ) -> Result<()> {
        let turn = self.table_writes.clone().lock_owned().await;
        self.call(move |group| group.leased_head(partition, lease)).await?;
        self.on_tables(move |tables| (tables.write(partition, &rows), turn).0).await
    }

    async fn read_table(&self, partition: PartitionId, _: Lease, keys: Arc<Rows>) -> Result<Rows> {
        self.on_tables(move |tables| tables.read(partition, &keys)).await
    }

    async fn scan_table(
        &self,
        partition: PartitionId,
        _: Lease,
        range: Range<Vec<u8>>,
        max_bytes: usize,
    ) -> Result<Rows> {
        self.on_tables(move |tables| tables.scan(partition, range, max_bytes)).await
    }
}
