//! The store of a cluster: tables in one PostgreSQL schema.
//!
//! Each operation is a single statement, so it sees one snapshot and commits or fails whole.

mod group_commit;
mod migrate;
mod pool;
mod settings;
mod tables;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use async_trait::async_trait;
use bytes::Bytes;
use tokio::sync::{mpsc, oneshot};
use tokio_postgres::Row;
use tokio_postgres::types::FromSql;

use self::group_commit::Append;
use self::pool::{Parameters, Pool};
pub use self::settings::Settings;
use self::tables::Tables;
use crate::{CompactedCopy, Head, Lease, PartitionId, Result, Rows, Store, StoreError, Term};

/// For everything but appends and state tables, which have their own and so never queue here.
const CONNECTIONS: usize = 3;

pub struct PostgresStore {
    pool: Pool,
    appends: mpsc::Sender<Append>,
    tables: Tables,
    /// Numbers this process's writes under a term.
    serial: AtomicI64,
}

impl PostgresStore {
    /// Connects only when first used, so a process may start before its server. Without a
    /// password in the URL, `PGPASSWORD` is used. The error says what is wrong with the URL.
    pub fn new(url: &str) -> Result<Self, String> {
        let pool = |connections| {
            Settings::parse(url, std::env::var("PGPASSWORD").ok())
                .map(|settings| Pool::new(settings, connections))
        };
        Ok(Self {
            pool: pool(CONNECTIONS)?,
            appends: group_commit::spawn(Arc::new(pool(1)?)),
            tables: Tables::new(pool(tables::CONNECTIONS)?),
            serial: AtomicI64::new(1),
        })
    }

    /// Calls a function whose first two parameters are the term and the serial number.
    async fn under_term(
        &self,
        sql: &'static str,
        term: Term,
        parameters: &Parameters<'_>,
    ) -> Result<Row> {
        let (term, serial) = (term.cast_signed(), self.serial.fetch_add(1, Ordering::Relaxed));
        let fence: &Parameters = &[&term, &serial];
        self.pool.query_one(sql, &[fence, parameters].concat()).await
    }

    fn get<'a, T: FromSql<'a>>(&self, row: &'a Row, column: &str) -> Result<T> {
        row.try_get(column).map_err(|error| self.pool.damaged(explain(&error)))
    }

    fn head_of(&self, row: &Row) -> Result<Head> {
        let number =
            |column| Ok(self.get::<Option<i64>>(row, column)?.unwrap_or(0).cast_unsigned());
        let copy = CompactedCopy {
            lease: number("copy_lease")?,
            as_of: number("copy_as_of")?,
            parts: number("copy_parts")? as u32,
        };
        Ok(Head {
            lease: number("lease")?,
            last: number("last")?,
            copy: (copy.lease > 0).then_some(copy),
        })
    }

    /// The row's body, if it is there and its checksum is what `expected` gives.
    fn body(&self, row: &Row, what: &str, expected: impl FnOnce(&[u8]) -> i32) -> Result<Bytes> {
        match self.get::<Option<&[u8]>>(row, "body")? {
            Some(body) if expected(body) == self.get::<i32>(row, "checksum")? => {
                Ok(Bytes::copy_from_slice(body))
            }
            Some(_) => Err(self.pool.damaged(format_args!("{what} fails its checksum"))),
            None => Err(self.pool.damaged(format_args!("{what} is missing"))),
        }
    }
}

#[async_trait]
impl Store for PostgresStore {
    async fn id(&self) -> Result<u64> {
        self.get(&self.pool.query_one("SELECT id FROM store", &[]).await?, "id")
            .map(i64::cast_unsigned)
    }

    async fn take_term(&self) -> Result<Term> {
        let row = self
            .pool
            .query_one("UPDATE store SET term = term + 1, serial = 0 RETURNING term", &[])
            .await?;
        self.tables.sweep();
        self.get(&row, "term").map(i64::cast_unsigned)
    }

    async fn pipelines(&self) -> Result<Vec<(String, Bytes)>> {
        let pipeline = |row: &Row| {
            let name: String = self.get(row, "name")?;
            let what = format!("the record of pipeline {name}");
            self.body(row, &what, |body| checksum(name.as_bytes(), body)).map(|body| (name, body))
        };
        self.pool
            .query("SELECT * FROM pipelines ORDER BY name", &[])
            .await?
            .iter()
            .map(pipeline)
            .collect()
    }

    async fn write_pipeline(&self, term: Term, name: &str, record: Bytes) -> Result<()> {
        let (checksum, body) = (checksum(name.as_bytes(), &record), &*record);
        self.under_term(
            "SELECT write_pipeline($1, $2, $3, $4, $5)",
            term,
            &[&name, &checksum, &body],
        )
        .await
        .map(drop)
    }

    async fn remove_pipeline(&self, term: Term, name: &str, incarnation: u64) -> Result<()> {
        let sql = "SELECT remove_pipeline($1, $2, $3, $4)";
        self.under_term(sql, term, &[&name, &incarnation.cast_signed()])
            .await
            .map(|_| self.tables.sweep())
    }

    async fn remove_partitions(&self, term: Term, partitions: &[PartitionId]) -> Result<()> {
        let (pipelines, partitions): (Vec<_>, Vec<_>) = partitions.iter().copied().map(key).unzip();
        self.under_term(
            "SELECT remove_partitions($1, $2, $3, $4)",
            term,
            &[&pipelines, &partitions],
        )
        .await
        .map(|_| self.tables.sweep())
    }

    async fn grant(&self, term: Term, partitions: &[PartitionId]) -> Result<Vec<Lease>> {
        let (pipelines, partitions): (Vec<_>, Vec<_>) = partitions.iter().copied().map(key).unzip();
        let row = self
            .under_term(
                "SELECT grant_leases($1, $2, $3, $4) AS leases",
                term,
                &[&pipelines, &partitions],
            )
            .await?;
        Ok(self.get::<Vec<i64>>(&row, "leases")?.into_iter().map(i64::cast_unsigned).collect())
    }

    async fn head(&self, partition: PartitionId) -> Result<Head> {
        let (pipeline, partition) = key(partition);
        let rows = self
            .pool
            .query(
                "SELECT * FROM heads WHERE pipeline = $1 AND partition = $2",
                &[&pipeline, &partition],
            )
            .await?;
        rows.first().map_or(Ok(Head::default()), |row| self.head_of(row))
    }

    async fn append(
        &self,
        partition: PartitionId,
        lease: Lease,
        number: u64,
        record: Bytes,
    ) -> Result<()> {
        let closed = || self.pool.unavailable("the store has closed");
        let (reply, answer) = oneshot::channel();
        self.appends
            .send(Append { partition, lease, number, record, reply })
            .await
            .map_err(|_| closed())?;
        answer.await.map_err(|_| closed())?
    }

    async fn read(&self, id: PartitionId, from: u64, max_bytes: usize) -> Result<Vec<Bytes>> {
        let sql = "
            SELECT heads.*, page.checksum, page.body
            FROM heads LEFT JOIN (
                SELECT *, sum(octet_length(body)) OVER (ORDER BY number) AS bytes FROM records
                WHERE pipeline = $1 AND partition = $2 AND number >= $3 AND number - 1024 < $3
            ) AS page ON page.bytes <= $4 OR page.number = $3
            WHERE heads.pipeline = $1 AND heads.partition = $2
            ORDER BY page.number";
        let ((pipeline, partition), from) = (key(id), from.max(1));
        let max_bytes = i64::try_from(max_bytes).unwrap_or(i64::MAX);
        let rows =
            self.pool.query(sql, &[&pipeline, &partition, &from.cast_signed(), &max_bytes]).await?;
        let head = rows.first().map_or(Ok(Head::default()), |row| self.head_of(row))?;
        if head.copy.is_some_and(|copy| from <= copy.as_of) {
            return Err(StoreError::Trimmed);
        }
        // The checksum covers the number, so a gap shows as a wrong one.
        let record = |(number, row)| {
            let what = format!("record {number} of partition {partition}");
            self.body(row, &what, |body| record_checksum(id, number, body))
        };
        (from..=head.last).zip(&rows).map(record).collect()
    }

    async fn write_copy(
        &self,
        id: PartitionId,
        copy: CompactedCopy,
        index: u32,
        part: Bytes,
    ) -> Result<()> {
        let ((pipeline, partition), (lease, as_of)) = (key(id), copy_key(copy));
        let (checksum, body, index) =
            (part_checksum(id, copy, index, &part), &*part, i64::from(index));
        let sql = "SELECT write_copy($1, $2, $3, $4, $5, $6, $7)";
        self.pool
            .query(sql, &[&pipeline, &partition, &lease, &as_of, &index, &checksum, &body])
            .await
            .map(drop)
    }

    async fn publish_copy(&self, id: PartitionId, copy: CompactedCopy) -> Result<()> {
        let ((pipeline, partition), (lease, as_of)) = (key(id), copy_key(copy));
        let sql = "SELECT publish_copy($1, $2, $3, $4, $5)";
        self.pool
            .query(sql, &[&pipeline, &partition, &lease, &as_of, &i64::from(copy.parts)])
            .await
            .map(drop)
    }

    async fn read_copy(&self, id: PartitionId, copy: CompactedCopy, index: u32) -> Result<Bytes> {
        let sql = "
            SELECT part.checksum, part.body
            FROM heads LEFT JOIN copy_parts AS part
            ON (part.pipeline, part.partition, part.lease, part.as_of, part.index) = ($1, $2, $3, $4, $5)
            WHERE (heads.pipeline, heads.partition, copy_lease, copy_as_of) = ($1, $2, $3, $4)";
        let ((pipeline, partition), (lease, as_of)) = (key(id), copy_key(copy));
        let rows = self
            .pool
            .query(sql, &[&pipeline, &partition, &lease, &as_of, &i64::from(index)])
            .await?;
        let what = format!("part {index} of the copy of partition {partition}");
        self.body(rows.first().ok_or(StoreError::Trimmed)?, &what, |body| {
            part_checksum(id, copy, index, body)
        })
    }

    async fn write_table(&self, id: PartitionId, lease: Lease, rows: Arc<Rows>) -> Result<()> {
        self.tables.write(id, lease, &rows).await
    }

    async fn read_table(&self, id: PartitionId, _: Lease, keys: Arc<Rows>) -> Result<Rows> {
        self.tables.read(id, &keys).await
    }

    async fn scan_table(
        &self,
        id: PartitionId,
        _: Lease,
        range: Range<Vec<u8>>,
        max_bytes: usize,
    ) -> Result<Rows> {
        self.tables.scan(id, range, max_bytes).await
    }
}

fn key(partition: PartitionId) -> (i64, i64) {
    (partition.pipeline.cast_signed(), partition.partition.cast_signed())
}

fn copy_key(copy: CompactedCopy) -> (i64, i64) {
    (copy.lease.cast_signed(), copy.as_of.cast_signed())
}

fn checksum(key: &[u8], body: &[u8]) -> i32 {
    crate::checksum(key, body).cast_signed()
}

fn record_checksum(id: PartitionId, number: u64, body: &[u8]) -> i32 {
    checksum([id.pipeline, id.partition, number].map(u64::to_be_bytes).as_flattened(), body)
}

fn part_checksum(id: PartitionId, copy: CompactedCopy, index: u32, body: &[u8]) -> i32 {
    let key = [id.pipeline, id.partition, copy.lease, copy.as_of, index.into()];
    checksum(key.map(u64::to_be_bytes).as_flattened(), body)
}

/// The client's own message names only the kind of error.
pub fn explain(error: &tokio_postgres::Error) -> String {
    let cause =
        std::error::Error::source(error).map_or(String::new(), |cause| format!(": {cause}"));
    error
        .as_db_error()
        .map_or_else(|| format!("{error}{cause}"), |refusal| refusal.message().to_owned())
}
