//! What every back end promises.
//!
//! Each partition has an epoch log: records numbered from 1, behind a head that holds the lease.
//! A job reads the compacted copy, if there is one, and then the records after it. Every write is
//! durable when it returns, and is checked against the lease in the same store-side step.
//!
//! Each partition also has a sorted state table, for what does not fit in its job's memory.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;

use crate::Rows;

/// A leader's right to write leases and pipeline records.
pub type Term = u64;
/// The generation of a job's right to commit. The first is 1.
pub type Lease = u64;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PartitionId {
    /// The pipeline's incarnation.
    pub pipeline: u64,
    pub partition: u64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Head {
    pub lease: Lease,
    /// The number of the last record, or 0.
    pub last: u64,
    pub copy: Option<CompactedCopy>,
}

impl Head {
    /// Leaves `copy.parts` out, since a writer may not know it until the last part.
    pub(crate) fn has_copy(&self, copy: CompactedCopy) -> bool {
        self.copy.is_some_and(|own| (own.lease, own.as_of) == (copy.lease, copy.as_of))
    }
}

/// Stands for every record up to and including `as_of`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct CompactedCopy {
    /// The lease that wrote it.
    pub lease: Lease,
    pub as_of: u64,
    pub parts: u32,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    /// Stop: a newer lease or term exists.
    #[error("a newer lease or term has been granted")]
    Fenced,
    /// The lease holds, but the log does not end where the caller thought. After `Unavailable`,
    /// `last` tells whether that write landed.
    #[error("the log ends at record {last}")]
    Conflict { last: u64 },
    /// A newer compacted copy has replaced what was asked for. Read the head again.
    #[error("the log has been trimmed")]
    Trimmed,
    /// Try again. A write may or may not have landed.
    #[error("{0}")]
    Unavailable(String),
    /// Needs a person: stored data is damaged, or of a format that this version cannot read.
    #[error("{0}")]
    Damaged(String),
}

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

#[async_trait]
pub trait Store: Send + Sync {
    /// Tells shared stores apart, so that processes can check that they use the same one. It is 0
    /// for a store that only one process can open.
    async fn id(&self) -> Result<u64> {
        Ok(0)
    }

    /// How far a reader that finds nothing new should slow its polls, where each costs money.
    fn idle_poll(&self) -> Duration {
        Duration::ZERO
    }

    /// Returns a term higher than every earlier one, which are fenced from now on.
    async fn take_term(&self) -> Result<Term>;

    /// Every pipeline's name and record.
    async fn pipelines(&self) -> Result<Vec<(String, Bytes)>>;

    async fn write_pipeline(&self, term: Term, name: &str, record: Bytes) -> Result<()>;

    /// Removes the record and all the partitions of `incarnation`, fencing their jobs.
    async fn remove_pipeline(&self, term: Term, name: &str, incarnation: u64) -> Result<()>;

    /// Removes these partitions' logs and tables, fencing their jobs. Their ids must never be used again.
    async fn remove_partitions(&self, term: Term, partitions: &[PartitionId]) -> Result<()>;

    /// Gives each partition its next lease, creating those that are new.
    async fn grant(&self, term: Term, partitions: &[PartitionId]) -> Result<Vec<Lease>>;

    /// The default head, for a partition that was never granted.
    async fn head(&self, partition: PartitionId) -> Result<Head>;

    /// Appends if the head has this lease and its last record is `number - 1`.
    async fn append(
        &self,
        partition: PartitionId,
        lease: Lease,
        number: u64,
        record: Bytes,
    ) -> Result<()>;

    /// Consecutive records from `from`: at least one if there is any, then up to `max_bytes`.
    async fn read(&self, partition: PartitionId, from: u64, max_bytes: usize)
    -> Result<Vec<Bytes>>;

    /// Writes part `index` of `copy`, under `copy.lease`. Readers do not see it yet.
    async fn write_copy(
        &self,
        partition: PartitionId,
        copy: CompactedCopy,
        index: u32,
        part: Bytes,
    ) -> Result<()>;

    /// Makes `copy` the partition's, under `copy.lease`, and drops the records that it stands for
    /// and every other copy. `Conflict` if `as_of` is past the last record. Safe to repeat.
    async fn publish_copy(&self, partition: PartitionId, copy: CompactedCopy) -> Result<()>;

    async fn read_copy(
        &self,
        partition: PartitionId,
        copy: CompactedCopy,
        index: u32,
    ) -> Result<Bytes>;

    /// Writes rows in order, but not as one. An empty value removes its row. A write that has begun
    /// may go on after a time-out or a new lease, but never once a later write has begun.
    async fn write_table(
        &self,
        partition: PartitionId,
        lease: Lease,
        rows: Arc<Rows>,
    ) -> Result<()>;

    /// The rows that have these rows' keys. `lease` is 0 for a reader that holds none, which sees
    /// every write that has returned. A holder sees that much until it is replaced.
    async fn read_table(
        &self,
        partition: PartitionId,
        lease: Lease,
        keys: Arc<Rows>,
    ) -> Result<Rows>;

    /// The first rows in `range`, until their size reaches `max_bytes`. `lease` is as above.
    async fn scan_table(
        &self,
        partition: PartitionId,
        lease: Lease,
        range: Range<Vec<u8>>,
        max_bytes: usize,
    ) -> Result<Rows>;
}
