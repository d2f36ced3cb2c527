//! The leader deletes, in the background, what crashes, fenced jobs and removals have left.
//!
//! What it deletes can never be needed again, so it does not matter if it has been deposed.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};
use tracing::{debug, warn};

use super::Objects;
use super::database::{self, KEPT};
use super::format::{PARTITIONS, PROBES, folder, partition_of};
use crate::{PartitionId, Result, StoreError, Term};

/// Between sweeps of every partition. Removed ones are swept at once.
const INTERVAL: Duration = Duration::from_secs(3600);
const RETRY: Duration = Duration::from_secs(60);
const CONCURRENCY: usize = 4;
const DELETED_AT_ONCE: usize = 1000;

/// `asked` holds this process's latest term, and changes when there is something to sweep.
pub async fn run(objects: Arc<Objects>, mut asked: watch::Receiver<Term>) {
    let (mut due, mut leads) = (Instant::now() + INTERVAL, false);
    loop {
        let is_thorough = tokio::select! {
            open = asked.changed() => if open.is_ok() { false } else { return },
            () = sleep_until(due), if leads => true,
        };
        if is_thorough || !leads {
            due = Instant::now() + INTERVAL;
        }
        let term = *asked.borrow_and_update();
        let swept = objects.sweep(term, is_thorough.then_some(KEPT)).await;
        leads = swept != Err(StoreError::Fenced);
        if let (Err(error), true) = (swept, leads) {
            warn!("cannot delete the objects that nothing needs: {error}");
            sleep(RETRY).await;
            asked.mark_changed();
        }
    }
}

impl Objects {
    /// Deletes the partitions that have been removed. Given how long to keep what a table or a probe
    /// has just written, it also tidies the others.
    pub async fn sweep(&self, term: Term, kept: Option<Duration>) -> Result<()> {
        // In this order: a partition is in the catalog before it has any object.
        let folders = self.bucket.folders(PARTITIONS).await?;
        let catalog = self.catalog().await?;
        if catalog.term != term {
            return Err(StoreError::Fenced);
        }
        let partitions = folders.iter().filter_map(|name| partition_of(name));
        let (removed, others): (Vec<_>, Vec<_>) =
            partitions.partition(|&id| catalog.lease(id) == 0);
        let removals = stream::iter(removed).map(|id| self.empty(folder(id), None));
        removals.buffer_unordered(CONCURRENCY).try_collect::<()>().await?;
        let Some(kept) = kept else { return Ok(()) };
        let tidy = |partition| async move {
            if let Err(error) = self.tidy(partition, kept).await {
                debug!("leaving a partition to the next sweep: {error}");
            }
        };
        stream::iter(others).for_each_concurrent(CONCURRENCY, tidy).await;
        self.empty(PROBES.to_owned(), SystemTime::now().checked_sub(kept)).await
    }

    /// Deletes the objects in a folder, or only those from before a time.
    async fn empty(&self, folder: String, before: Option<SystemTime>) -> Result<()> {
        let mut pages = self.bucket.objects(&folder).try_chunks(DELETED_AT_ONCE);
        while let Some(mut page) = pages.try_next().await.map_err(|error| error.1)? {
            page.retain(|object| {
                before.is_none_or(|time| SystemTime::from(object.last_modified) < time)
            });
            self.bucket.delete(&folder, page.into_iter().map(|o| o.location).collect()).await?;
        }
        Ok(())
    }

    async fn tidy(&self, partition: PartitionId, kept: Duration) -> Result<()> {
        let Some(head) = self.head(partition).await? else { return Ok(()) };
        self.delete_garbage(partition, &head, self.names(partition).await?).await?;
        match head.table_writes {
            0 => Ok(()),
            _ => database::collect_garbage(&self.bucket, partition, kept).await,
        }
    }
}
