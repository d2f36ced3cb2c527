//! A partition's epoch log and compacted copies.

use std::collections::HashSet;
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::time::Instant;
use tracing::debug;

use super::Objects;
use super::format::{Kind, Name, Stored, log_folder, random};
use super::head::{Addition, LogHead, Piece, leased};
use super::register::{Seen, Version};
use crate::{CompactedCopy, Lease, PartitionId, Result, StoreError};

/// How many segments an index lists.
pub const INDEX_SEGMENTS: usize = 128;
const CONCURRENT_READS: usize = 16;
const LOOK_AT_CATALOG: Duration = Duration::from_secs(1);

impl Objects {
    /// `None` for a partition that was never granted, or has been removed.
    pub async fn head(&self, partition: PartitionId) -> Result<Seen<LogHead>> {
        self.id().await?;
        let head = self.heads.get(partition);
        // Twice, since it may be made or removed between the two requests.
        for _ in 0..2 {
            let seen = head.read(&self.bucket).await?;
            if seen.is_some() || !self.catalog().await?.has_head(partition) {
                return Ok(seen);
            }
        }
        Err(self.bucket.damaged(&head.key, "is missing"))
    }

    /// What was last seen of the head, if that will do.
    pub async fn recent_head(
        &self,
        partition: PartitionId,
        will_do: impl Fn(&LogHead) -> bool,
    ) -> Result<Seen<LogHead>> {
        match self.heads.get(partition).seen() {
            Some(head) if will_do(&head) => Ok(Some(head)),
            _ => self.head(partition).await,
        }
    }

    pub async fn leased_head(
        &self,
        id: PartitionId,
        lease: Lease,
    ) -> Result<Arc<Version<LogHead>>> {
        self.head(id).await?.filter(|head| head.lease == lease).ok_or(StoreError::Fenced)
    }

    pub async fn change_head(
        &self,
        partition: PartitionId,
        lease: Lease,
        decide: impl Fn(&LogHead) -> Result<LogHead>,
    ) -> Result<Arc<Version<LogHead>>> {
        let decide = |head: Option<&LogHead>| decide(leased(head, lease)?).map(Some);
        self.heads.get(partition).change(&self.bucket, decide).await?.ok_or(StoreError::Fenced)
    }

    /// A grant needs a read and a write of the head with no append between them, which a busy job
    /// may never allow. So a process that appends looks at the catalog now and then, and gives way.
    fn give_way(self: &Arc<Self>, partition: PartitionId, lease: Lease) -> Result<()> {
        let mut looked = self.looked_at_catalog.lock().unwrap_or_else(PoisonError::into_inner);
        if looked.elapsed() >= LOOK_AT_CATALOG {
            *looked = Instant::now();
            let objects = self.clone();
            tokio::spawn(async move { objects.catalog().await.map(drop) });
        }
        match self.catalog.seen() {
            Some(catalog) if catalog.lease(partition) > lease => Err(StoreError::Fenced),
            _ => Ok(()),
        }
    }

    pub async fn append(
        self: &Arc<Self>,
        partition: PartitionId,
        lease: Lease,
        number: u64,
        record: Bytes,
    ) -> Result<()> {
        self.give_way(partition, lease)?;
        let is_next = |head: &LogHead| head.lease == lease && head.last + 1 == number;
        let seen = self.recent_head(partition, is_next).await?;
        let head = leased(seen.as_deref().map(|head| &**head), lease)?.ending_before(number)?;
        // While the log ends here, its head can only lose records. So the addition stays right.
        let addition = if head.has_room_for(&record) {
            // A copy, since the head is kept and the record may be part of a large buffer.
            Addition::Tail(Bytes::copy_from_slice(&record))
        } else {
            let records: Vec<_> = head.tail.iter().cloned().chain([record]).collect();
            let bytes = records.iter().map(|record| record.len() as u64).sum();
            let segment = Piece { lease, last: number, token: random(), bytes };
            self.bucket.put(&segment.name(Kind::Segment).key(partition), &records).await?;
            if head.segments.len() + 1 < INDEX_SEGMENTS {
                Addition::Segment(segment)
            } else {
                let segments: Vec<_> = head.segments.iter().copied().chain([segment]).collect();
                let index = Piece { bytes: segments.iter().map(|s| s.bytes).sum(), ..segment };
                self.bucket.put(&index.name(Kind::Index).key(partition), &segments).await?;
                Addition::Index(index)
            }
        };
        let append = |head: &LogHead| Ok(head.ending_before(number)?.appended(&addition));
        self.change_head(partition, lease, append).await.map(drop)
    }

    pub async fn read(
        &self,
        partition: PartitionId,
        from: u64,
        max_bytes: usize,
    ) -> Result<Vec<Bytes>> {
        let from = from.max(1);
        // Records never change, so the head that a standby has just polled will do.
        let seen = self.recent_head(partition, |head| from <= head.last).await?;
        let Some(head) = seen.filter(|head| from <= head.last) else { return Ok(Vec::new()) };
        if from <= head.trimmed() {
            return Err(StoreError::Trimmed);
        }
        match self.gather(partition, &head, from, max_bytes).await {
            // Objects are deleted once they have been trimmed or removed.
            Err(damage @ StoreError::Damaged(_)) => match self.head(partition).await? {
                None => Ok(Vec::new()),
                Some(head) if from <= head.trimmed() => Err(StoreError::Trimmed),
                Some(_) => Err(damage),
            },
            other => other,
        }
    }

    async fn gather(
        &self,
        partition: PartitionId,
        head: &LogHead,
        from: u64,
        max_bytes: usize,
    ) -> Result<Vec<Bytes>> {
        let index = head.indexes.iter().find(|index| index.last >= from);
        let mut segments: Vec<Piece> = match index {
            Some(index) => self.object(partition, index.name(Kind::Index)).await?,
            None => head.segments.clone(),
        };
        segments.retain(|segment| segment.last >= from);
        let wanted = fitting(segments.iter().map(|segment| segment.bytes as usize), max_bytes);
        let has_tail = index.is_none() && wanted == segments.len();
        segments.truncate(wanted);

        let fetch = |segment: Piece| async move {
            self.object(partition, segment.name(Kind::Segment)).await.map(|run| (segment.last, run))
        };
        let fetched = stream::iter(segments).map(fetch).buffered(CONCURRENT_READS);
        let mut runs: Vec<(u64, Vec<Bytes>)> = fetched.try_collect().await?;
        runs.extend(has_tail.then(|| (head.last, head.tail.clone())));

        let mut records = Vec::new();
        for (last, run) in runs {
            let next = from + records.len() as u64;
            let Some(skipped) = (next + run.len() as u64).checked_sub(last + 1) else {
                return Err(self
                    .bucket
                    .damaged(&log_folder(partition), format!("lacks record {next}")));
            };
            records.extend(run.into_iter().skip(skipped as usize));
        }
        records.truncate(fitting(records.iter().map(Bytes::len), max_bytes));
        Ok(records)
    }

    async fn object<T: Stored>(&self, partition: PartitionId, name: Name) -> Result<T> {
        let key = name.key(partition);
        self.bucket.get(&key).await?.ok_or_else(|| self.bucket.damaged(&key, "is missing"))
    }

    /// A part counts only once a head names its copy, so that is where it is fenced.
    pub async fn write_copy(
        &self,
        id: PartitionId,
        copy: CompactedCopy,
        index: u32,
        part: Bytes,
    ) -> Result<()> {
        // A published copy never changes under its readers.
        if self.leased_head(id, copy.lease).await?.has_copy(copy) {
            return Ok(());
        }
        self.bucket.put(&Name::part(copy, index).key(id), &part).await
    }

    pub async fn publish_copy(&self, partition: PartitionId, copy: CompactedCopy) -> Result<()> {
        self.id().await?;
        let names = self.names(partition).await?;
        let missing =
            (0..copy.parts).map(|i| Name::part(copy, i)).find(|part| !names.contains(part));
        let publish = |head: &LogHead| match (head.published(copy)?, missing) {
            (head, None) => Ok(head),
            (_, Some(part)) => Err(self.bucket.damaged(&part.key(partition), "is missing")),
        };
        let head = self.change_head(partition, copy.lease, publish).await?;
        if let Err(error) = self.delete_garbage(partition, &head, names).await {
            debug!("leaving trimmed records to the next sweep: {error}");
        }
        Ok(())
    }

    pub async fn read_copy(
        &self,
        id: PartitionId,
        copy: CompactedCopy,
        index: u32,
    ) -> Result<Bytes> {
        let is_current = |head: Seen<LogHead>| head.is_some_and(|head| head.has_copy(copy));
        if !is_current(self.recent_head(id, |head| head.has_copy(copy)).await?) {
            return Err(StoreError::Trimmed);
        }
        let part = self.object(id, Name::part(copy, index)).await;
        if matches!(part, Err(StoreError::Damaged(_))) && !is_current(self.head(id).await?) {
            return Err(StoreError::Trimmed);
        }
        part
    }

    pub async fn names(&self, partition: PartitionId) -> Result<HashSet<Name>> {
        let objects = self.bucket.objects(&log_folder(partition));
        let name =
            |object: object_store::ObjectMeta| object.location.filename().and_then(Name::parse);
        objects.try_filter_map(|object| std::future::ready(Ok(name(object)))).try_collect().await
    }

    pub async fn delete_garbage(
        &self,
        id: PartitionId,
        head: &LogHead,
        names: HashSet<Name>,
    ) -> Result<()> {
        let paths = head.garbage(names).into_iter().map(|name| self.bucket.path(&name.key(id)));
        self.bucket.delete(&log_folder(id), paths.collect()).await
    }
}

/// How many of these fit in `max_bytes`. The first always does.
fn fitting(sizes: impl Iterator<Item = usize>, max_bytes: usize) -> usize {
    let mut total = 0;
    let fits = |&(place, size): &(usize, usize)| {
        total += size;
        place == 0 || total <= max_bytes
    };
    sizes.enumerate().take_while(fits).count()
}
