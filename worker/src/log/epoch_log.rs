//! Fenced appends and compacted copies, through any outage of the store.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use tailrace_model::fault::Fault;
use tailrace_proto::Parent;
use tailrace_store::{CompactedCopy, Lease, PartitionId, Store, StoreError};
use tokio::sync::watch;

use super::{Epoch, codec};
use crate::backoff::Backoff;
use crate::messages::internal;
use crate::spill::Table;

#[derive(Clone)]
pub struct EpochLog {
    pub store: Arc<dyn Store>,
    pub partition: PartitionId,
    /// `READ_ONLY` for a reader that holds none.
    pub lease: Lease,
    /// Says why calls are waiting, while the store is unavailable.
    pub outage: watch::Sender<Option<Fault>>,
    /// Waits before a call is tried again.
    pub sleep: fn(Duration) -> BoxFuture<'static, ()>,
    /// How long a trim waits, so that it does not overtake the standbys.
    pub linger: Duration,
}

impl EpochLog {
    pub const READ_ONLY: Lease = 0;

    pub fn new(
        store: Arc<dyn Store>,
        partition: PartitionId,
        lease: Lease,
        outage: watch::Sender<Option<Fault>>,
    ) -> Self {
        let sleep = |duration| tokio::time::sleep(duration).boxed();
        Self { store, partition, lease, outage, sleep, linger: Duration::ZERO }
    }

    pub fn of_parent(&self, &Parent { pipeline, partition, .. }: &Parent) -> Self {
        Self {
            partition: PartitionId { pipeline, partition },
            lease: Self::READ_ONLY,
            ..self.clone()
        }
    }

    /// Returns once the record is durable.
    pub async fn append(&self, number: u64, epoch: Epoch) -> Result<(), Fault> {
        let record = codec::encode(epoch).map_err(internal)?;
        let append = || self.store.append(self.partition, self.lease, number, record.clone());
        match self.patiently(append).await {
            // Only this job appends under its lease, so an attempt that timed out has landed.
            Err(StoreError::Conflict { last }) if last == number => Ok(()),
            outcome => outcome.map_err(|error| self.fault(error)),
        }
    }

    /// Writes `copy`, which stands for the records up to `as_of`, and trims those.
    pub async fn compact(
        &self,
        as_of: u64,
        copy: Epoch,
        table: Option<Table>,
    ) -> Result<(), Fault> {
        if let Some(table) = table {
            table.settle(self).await?;
        }
        let parts = copy.into_parts();
        let copy = CompactedCopy { lease: self.lease, as_of, parts: parts.len() as u32 };
        for (index, part) in (0..).zip(parts) {
            let part = codec::encode(part).map_err(internal)?;
            let write = || self.store.write_copy(self.partition, copy, index, part.clone());
            self.call(write).await?;
        }
        if !self.linger.is_zero() {
            (self.sleep)(self.linger).await;
        }
        self.call(|| self.store.publish_copy(self.partition, copy)).await
    }

    /// Makes a call to the store, again and again while that is unavailable.
    pub(crate) async fn call<T, F>(&self, call: impl Fn() -> F) -> Result<T, Fault>
    where
        F: Future<Output = Result<T, StoreError>>,
    {
        self.patiently(call).await.map_err(|error| self.fault(error))
    }

    pub(super) async fn patiently<T, F>(&self, call: impl Fn() -> F) -> Result<T, StoreError>
    where
        F: Future<Output = Result<T, StoreError>>,
    {
        let mut backoff = Backoff::default();
        loop {
            match call().await {
                Err(error @ StoreError::Unavailable(_)) => {
                    self.outage.send_replace(Some(self.fault(error)));
                    (self.sleep)(backoff.next()).await;
                }
                outcome => {
                    self.outage.send_if_modified(|outage| outage.take().is_some());
                    return outcome;
                }
            }
        }
    }

    pub(crate) fn fault(&self, error: StoreError) -> Fault {
        let partition = self.partition.partition;
        match error {
            StoreError::Fenced | StoreError::Trimmed => {
                Fault::fenced("another job has taken this one's lease")
            }
            StoreError::Unavailable(why) => {
                Fault::retry("store_unavailable", format!("waiting for the store: {why}"))
            }
            StoreError::Conflict { .. } | StoreError::Damaged(_) => Fault::needs_person(
                "store_damaged",
                format!(
                    "the log of partition {partition} is damaged: {error}. Restore the store from a backup"
                ),
            ),
        }
    }
}
