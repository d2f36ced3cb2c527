//! Reads and changes the catalog, and carries its leases to the heads.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};

use super::Objects;
use super::catalog::Catalog;
use super::format::{CATALOG, PARTITIONS, random};
use super::head::LogHead;
use super::probe::check_conditional_writes;
use super::register::Version;
use crate::{Lease, PartitionId, Result, StoreError, Term};

const CONCURRENCY: usize = 32;
/// Progress is noted after so many heads, so that a caller that times out does not begin again.
const SETTLED_AT_ONCE: usize = 1024;

impl Objects {
    /// Checks the server and makes the store, the first time that it can.
    pub async fn id(&self) -> Result<u64> {
        self.id.get_or_try_init(|| self.open()).await.copied()
    }

    async fn open(&self) -> Result<u64> {
        let bucket = &self.bucket;
        // Before the probe, which writes: some servers would make a bucket whose name is mistyped.
        let found = self.catalog.read(bucket).await?;
        check_conditional_writes(bucket).await?;
        if let Some(catalog) = found {
            return Ok(catalog.id);
        }
        // Under a new catalog, the partitions of one that was lost would be swept away.
        let is_used = bucket.objects(PARTITIONS).try_next().await?.is_some();
        let create = |catalog: Option<&Catalog>| match catalog {
            None if is_used => Err(self.lost_catalog()),
            None => Ok(Some(Catalog { id: random().max(1), ..Catalog::default() })),
            Some(_) => Ok(None),
        };
        let catalog = self.catalog.change(bucket, create).await?;
        catalog.map(|catalog| catalog.id).ok_or_else(|| self.lost_catalog())
    }

    fn lost_catalog(&self) -> StoreError {
        self.bucket.damaged(CATALOG, "is missing or has been replaced")
    }

    pub async fn catalog(&self) -> Result<Arc<Version<Catalog>>> {
        let id = self.id().await?;
        let catalog = self.catalog.read(&self.bucket).await?;
        catalog.filter(|catalog| catalog.id == id).ok_or_else(|| self.lost_catalog())
    }

    async fn change_catalog(
        &self,
        decide: impl Fn(&Catalog) -> Result<Catalog>,
    ) -> Result<Arc<Version<Catalog>>> {
        let id = self.id().await?;
        let decide = |catalog: Option<&Catalog>| {
            decide(catalog.filter(|c| c.id == id).ok_or_else(|| self.lost_catalog())?).map(Some)
        };
        self.catalog.change(&self.bucket, decide).await?.ok_or_else(|| self.lost_catalog())
    }

    pub async fn under_term(
        &self,
        term: Term,
        change: impl Fn(&mut Catalog),
    ) -> Result<Arc<Version<Catalog>>> {
        self.change_catalog(|catalog| {
            let mut catalog = catalog.under(term)?;
            change(&mut catalog);
            Ok(catalog)
        })
        .await
    }

    pub async fn take_term(&self) -> Result<Term> {
        let next = |catalog: &Catalog| Ok(Catalog { term: catalog.term + 1, ..catalog.clone() });
        let catalog = self.change_catalog(next).await?;
        match self.settle(&catalog).await {
            // Damage is for that partition's pipeline alone, and a later term shows at the first write.
            Ok(_) | Err(StoreError::Fenced) => Ok(catalog.term),
            Err(error) => Err(error),
        }
    }

    pub async fn grant(&self, term: Term, partitions: &[PartitionId]) -> Result<Vec<Lease>> {
        let catalog = self.under_term(term, |catalog| catalog.grant(partitions)).await?;
        let damaged = self.settle(&catalog).await?;
        match damaged.into_iter().find(|(partition, _)| partitions.contains(partition)) {
            Some((_, damage)) => Err(damage),
            None => Ok(partitions.iter().map(|&partition| catalog.lease(partition)).collect()),
        }
    }

    /// Makes the heads agree with `catalog`. Returns those that are damaged, and so fence every job.
    pub async fn settle(&self, catalog: &Catalog) -> Result<Vec<(PartitionId, StoreError)>> {
        let leases = catalog.unsettled.keys().map(|&id| (id, catalog.lease(id)));
        let mut damaged = Vec::new();
        for some in leases.collect::<Vec<_>>().chunks(SETTLED_AT_ONCE) {
            let carry = |(id, _)| async move { (id, self.carry(catalog, id).await) };
            let mut outcomes = stream::iter(some.to_vec()).map(carry).buffer_unordered(CONCURRENCY);
            while let Some((partition, outcome)) = outcomes.next().await {
                match outcome {
                    Err(damage @ StoreError::Damaged(_)) => damaged.push((partition, damage)),
                    other => other?,
                }
            }
            self.under_term(catalog.term, |catalog| catalog.settle(some)).await?;
        }
        Ok(damaged)
    }

    async fn carry(&self, catalog: &Catalog, partition: PartitionId) -> Result<()> {
        let (bucket, head, lease) =
            (&self.bucket, self.heads.get(partition), catalog.lease(partition));
        if lease == 0 {
            bucket.delete(&head.key, vec![bucket.path(&head.key)]).await?;
            return head.read(bucket).await.map(drop);
        }
        let raise = |old: Option<&LogHead>| match old {
            None if catalog.has_head(partition) => Err(bucket.damaged(&head.key, "is missing")),
            Some(old) if old.lease >= lease => Ok(None),
            _ => Ok(Some(LogHead { lease, ..old.cloned().unwrap_or_default() })),
        };
        head.change(bucket, raise).await.map(drop)
    }
}
