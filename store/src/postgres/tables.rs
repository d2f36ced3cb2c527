//! State tables. They have connections of their own, so that a spill holds up no log.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use tokio::sync::mpsc;
use tokio_postgres::Row;

use super::pool::Pool;
use super::{checksum, key};
use crate::{Lease, PartitionId, Result, Rows};

pub const CONNECTIONS: usize = 4;
/// One statement takes no further row once it has so many, or so many bytes.
const WRITE_ROWS: usize = 10_000;
const WRITE_BYTES: usize = 2 << 20;
const SWEEP_RETRY: Duration = Duration::from_secs(5);

pub struct Tables {
    pool: Arc<Pool>,
    /// Numbers this process's writes. A lease is only ever one process's.
    serial: AtomicI64,
    sweeps: mpsc::Sender<()>,
}

impl Tables {
    pub fn new(pool: Pool) -> Self {
        let (pool, (sweeps, mut asked)) = (Arc::new(pool), mpsc::channel(1));
        let sweeper = Arc::clone(&pool);
        tokio::spawn(async move {
            while asked.recv().await.is_some() {
                while !asked.is_closed() {
                    match sweeper.query_one("SELECT sweep_tables()", &[]).await {
                        Ok(row) if matches!(row.try_get(0), Ok(true)) => {}
                        Ok(_) => break,
                        Err(_) => tokio::time::sleep(SWEEP_RETRY).await,
                    }
                }
            }
        });
        Self { pool, serial: AtomicI64::new(1), sweeps }
    }

    /// Has the rows of partitions that have gone deleted, in the background.
    pub fn sweep(&self) {
        let _already_asked = self.sweeps.try_send(());
    }

    pub async fn write(&self, id: PartitionId, lease: Lease, rows: &Rows) -> Result<()> {
        let ((pipeline, partition), lease) = (key(id), lease.cast_signed());
        let mut left = rows.iter().peekable();
        loop {
            let (mut keys, mut bodies, mut removed) = (Vec::new(), Vec::new(), Vec::new());
            let (mut checksums, mut bytes) = (Vec::new(), 0);
            while keys.len() + removed.len() < WRITE_ROWS
                && bytes < WRITE_BYTES
                && let Some((key, body)) = left.next()
            {
                bytes += key.len() + body.len();
                if body.is_empty() {
                    removed.push(key);
                } else {
                    keys.push(key);
                    checksums.push(checksum(key, body));
                    bodies.push(body);
                }
            }
            let serial = self.serial.fetch_add(1, Ordering::Relaxed);
            let sql = "SELECT write_table($1, $2, $3, $4, $5, $6, $7, $8)";
            self.pool
                .query(
                    sql,
                    &[&pipeline, &partition, &lease, &serial, &keys, &checksums, &bodies, &removed],
                )
                .await?;
            if left.peek().is_none() {
                return Ok(());
            }
        }
    }

    pub async fn read(&self, id: PartitionId, keys: &Rows) -> Result<Rows> {
        let (pipeline, partition) = key(id);
        let keys: Vec<_> = keys.iter().map(|(key, _)| key).collect();
        let sql = "SELECT key, checksum, body FROM read_table($1, $2, $3)";
        self.checked(id, &self.pool.query(sql, &[&pipeline, &partition, &keys]).await?)
    }

    pub async fn scan(&self, id: PartitionId, range: Range<Vec<u8>>, max: usize) -> Result<Rows> {
        let ((pipeline, partition), max) = (key(id), i64::try_from(max).unwrap_or(i64::MAX));
        let sql = "SELECT key, checksum, body FROM scan_table($1, $2, $3, $4, $5)";
        let found =
            self.pool.query(sql, &[&pipeline, &partition, &range.start, &range.end, &max]).await?;
        self.checked(id, &found)
    }

    fn checked(&self, id: PartitionId, found: &[Row]) -> Result<Rows> {
        fn sound(row: &Row) -> Option<(&[u8], &[u8])> {
            let (key, body) = (row.try_get(0).ok()?, row.try_get(2).ok()?);
            (checksum(key, body) == row.try_get::<_, i32>(1).ok()?).then_some((key, body))
        }
        found.iter().map(sound).collect::<Option<Rows>>().ok_or_else(|| {
            let partition = id.partition;
            self.pool.damaged(format_args!("a row of partition {partition} fails its checksum"))
        })
    }
}
