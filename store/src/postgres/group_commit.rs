//! Appends that arrive while one transaction commits go together in the next.

use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::{mpsc, oneshot};

use super::pool::Pool;
use super::{key, record_checksum};
use crate::{Lease, PartitionId, Result, StoreError};

/// A group takes no further append once it is this large, which bounds each one's wait.
const GROUP_BYTES: usize = 8 << 20;
const GROUP_APPENDS: usize = 512;
const WRITTEN: i64 = -1;
const FENCED: i64 = -2;

pub struct Append {
    pub partition: PartitionId,
    pub lease: Lease,
    pub number: u64,
    pub record: Bytes,
    pub reply: oneshot::Sender<Result<()>>,
}

/// Runs until the sender is dropped.
pub fn spawn(pool: Arc<Pool>) -> mpsc::Sender<Append> {
    let (sender, mut queue) = mpsc::channel::<Append>(GROUP_APPENDS);
    tokio::spawn(async move {
        while let Some(first) = queue.recv().await {
            let mut bytes = first.record.len();
            let mut group = vec![first];
            while bytes < GROUP_BYTES
                && group.len() < GROUP_APPENDS
                && let Ok(next) = queue.try_recv()
            {
                bytes += next.record.len();
                group.push(next);
            }
            group.sort_by_key(|append| key(append.partition));
            let outcomes = commit(&pool, &group).await;
            for (index, append) in group.into_iter().enumerate() {
                let outcome = outcomes.as_ref().map_err(Clone::clone).and_then(|outcomes| {
                    match outcomes[index] {
                        WRITTEN => Ok(()),
                        FENCED => Err(StoreError::Fenced),
                        last => Err(StoreError::Conflict { last: last.cast_unsigned() }),
                    }
                });
                // A job that has ended no longer wants to know.
                drop(append.reply.send(outcome));
            }
        }
    });
    sender
}

async fn commit(pool: &Pool, group: &[Append]) -> Result<Vec<i64>> {
    let column = |value: fn(&Append) -> u64| {
        group.iter().map(|a| value(a).cast_signed()).collect::<Vec<_>>()
    };
    let (pipelines, partitions) =
        (column(|a| a.partition.pipeline), column(|a| a.partition.partition));
    let (leases, numbers) = (column(|a| a.lease), column(|a| a.number));
    let checksums: Vec<i32> =
        group.iter().map(|a| record_checksum(a.partition, a.number, &a.record)).collect();
    let bodies: Vec<&[u8]> = group.iter().map(|append| &*append.record).collect();
    let sql = "SELECT append_records($1, $2, $3, $4, $5, $6)";
    let row = pool
        .query_one(sql, &[&pipelines, &partitions, &leases, &numbers, &checksums, &bodies])
        .await?;
    let outcomes: Vec<i64> = row.try_get(0).map_err(|error| pool.failure(&error))?;
    if outcomes.len() == group.len() {
        Ok(outcomes)
    } else {
        Err(pool.damaged("`append_records` has been changed"))
    }
}
