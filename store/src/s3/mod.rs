//! The store on S3, or on any server that speaks its protocol and has conditional writes.
//!
//! Two kinds of object change, both only by compare-and-set: the catalog, under a term, and each
//! partition's head, under a lease. All else is written once, and counts when one of those names it.

mod bucket;
mod catalog;
mod control;
mod database;
mod disk_cache;
mod engine;
mod failure;
mod format;
mod head;
mod heads;
mod log;
mod probe;
mod register;
mod settings;
mod sweep;
mod tables;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use tokio::sync::{OnceCell, watch};
use tokio::time::Instant;

use self::bucket::Bucket;
use self::catalog::Catalog;
pub use self::failure::Failure;
use self::heads::Heads;
use self::register::Register;
use self::settings::Settings;
use self::tables::{Tables, Timing};
use crate::{CompactedCopy, Head, Lease, PartitionId, Result, Rows, Store, Term};

const IDLE_POLL: Duration = Duration::from_secs(5);

pub struct S3Store {
    objects: Arc<Objects>,
    tables: Arc<Tables>,
    sweeps: watch::Sender<Term>,
}

/// The catalog and the logs.
struct Objects {
    bucket: Bucket,
    /// Set once the server has passed the probe.
    id: OnceCell<u64>,
    catalog: Register<Catalog>,
    looked_at_catalog: Mutex<Instant>,
    heads: Heads,
}

impl S3Store {
    /// Asks the server nothing until it is first used, so a process may start before it. The keys
    /// come from the `AWS_*` variables. The error says what is wrong with those or with the URL.
    pub fn new(url: &str) -> Result<Self, String> {
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        };
        Self::with(url, &std::env::vars_os().filter_map(text).collect(), Timing::default())
    }

    fn with(
        url: &str,
        variables: &BTreeMap<String, String>,
        timing: Timing,
    ) -> Result<Self, String> {
        let objects = Arc::new(Objects {
            bucket: Bucket::new(Settings::parse(url, variables)?)?,
            id: OnceCell::new(),
            catalog: Register::new(format::CATALOG.to_owned()),
            looked_at_catalog: Mutex::new(Instant::now()),
            heads: Heads::default(),
        });
        let (sweeps, asked) = watch::channel(0);
        tokio::spawn(sweep::run(objects.clone(), asked));
        Ok(Self { tables: Tables::new(objects.clone(), timing), objects, sweeps })
    }

    async fn remove(&self, term: Term, remove: impl Fn(&mut Catalog)) -> Result<()> {
        let catalog = self.objects.under_term(term, remove).await?;
        self.objects.settle(&catalog).await?;
        self.sweeps.send_replace(term);
        Ok(())
    }
}

#[async_trait]
impl Store for S3Store {
    async fn id(&self) -> Result<u64> {
        self.objects.id().await
    }

    fn idle_poll(&self) -> Duration {
        IDLE_POLL
    }

    async fn take_term(&self) -> Result<Term> {
        let term = self.objects.take_term().await?;
        self.sweeps.send_replace(term);
        Ok(term)
    }

    async fn pipelines(&self) -> Result<Vec<(String, Bytes)>> {
        Ok(self.objects.catalog().await?.pipelines.clone().into_iter().collect())
    }

    async fn write_pipeline(&self, term: Term, name: &str, record: Bytes) -> Result<()> {
        let write =
            |catalog: &mut Catalog| drop(catalog.pipelines.insert(name.into(), record.clone()));
        self.objects.under_term(term, write).await.map(drop)
    }

    async fn remove_pipeline(&self, term: Term, name: &str, incarnation: u64) -> Result<()> {
        self.remove(term, |catalog| catalog.remove_pipeline(name, incarnation)).await
    }

    async fn remove_partitions(&self, term: Term, partitions: &[PartitionId]) -> Result<()> {
        self.remove(term, |catalog| catalog.remove(partitions)).await
    }

    async fn grant(&self, term: Term, partitions: &[PartitionId]) -> Result<Vec<Lease>> {
        self.objects.grant(term, partitions).await
    }

    async fn head(&self, partition: PartitionId) -> Result<Head> {
        Ok(self.objects.head(partition).await?.map(|head| head.public()).unwrap_or_default())
    }

    async fn append(
        &self,
        id: PartitionId,
        lease: Lease,
        number: u64,
        record: Bytes,
    ) -> Result<()> {
        self.objects.append(id, lease, number, record).await
    }

    async fn read(&self, id: PartitionId, from: u64, max_bytes: usize) -> Result<Vec<Bytes>> {
        self.objects.read(id, from, max_bytes).await
    }

    async fn write_copy(
        &self,
        id: PartitionId,
        copy: CompactedCopy,
        index: u32,
        part: Bytes,
    ) -> Result<()> {
        self.objects.write_copy(id, copy, index, part).await
    }

    async fn publish_copy(&self, id: PartitionId, copy: CompactedCopy) -> Result<()> {
        self.objects.publish_copy(id, copy).await
    }

    async fn read_copy(&self, id: PartitionId, copy: CompactedCopy, index: u32) -> Result<Bytes> {
        self.objects.read_copy(id, copy, index).await
    }

    async fn write_table(&self, id: PartitionId, lease: Lease, rows: Arc<Rows>) -> Result<()> {
        self.tables.clone().write(id, lease, rows).await
    }

    async fn read_table(&self, id: PartitionId, lease: Lease, keys: Arc<Rows>) -> Result<Rows> {
        self.tables.read(id, lease, keys).await
    }

    async fn scan_table(
        &self,
        id: PartitionId,
        lease: Lease,
        range: Range<Vec<u8>>,
        max_bytes: usize,
    ) -> Result<Rows> {
        self.tables.scan(id, lease, range, max_bytes).await
    }
}
