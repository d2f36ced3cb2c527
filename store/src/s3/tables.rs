//! State tables: which databases are open, and how the lease fences them.
//!
//! A write checks the lease, goes to the database, and is then counted in the head under the lease.
//! So each write that has returned came before the next grant, and a head tells whether a view of
//! the table is the latest. An open writer polls the bucket, so it is closed as soon as it is idle.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use tokio::sync::{OnceCell, Semaphore};
use tokio::time::{Instant, sleep, timeout};

use super::Objects;
use super::database::{self, Database, KEPT, Outcome, classify};
use super::engine::Engine;
use super::format::random;
use super::head::LogHead;
use crate::{Lease, PartitionId, Result, Rows, StoreError};

/// Each takes several times the memory of its rows.
const CONCURRENT_WRITES: usize = 4;
/// For any one call to a database. A write may have to wait for a compaction.
const TIMEOUT: Duration = Duration::from_secs(600);
const SLOW_WRITE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy)]
pub struct Timing {
    /// How long a writer stays open after its last write, unless it is compacting.
    pub writer_idle: Duration,
    /// See [`KEPT`].
    pub kept: Duration,
}

impl Default for Timing {
    fn default() -> Self {
        Self { writer_idle: Duration::from_secs(10), kept: KEPT }
    }
}

pub struct Tables {
    objects: Arc<Objects>,
    timing: Timing,
    engine: OnceCell<Arc<Engine>>,
    tables: Mutex<HashMap<PartitionId, Arc<Table>>>,
    writes: Semaphore,
}

struct Table {
    /// Keeps its blocks apart from other tables' in the cache.
    scope: u64,
    /// Held from a write's check of its lease until it has ended, even if its caller has.
    writing: tokio::sync::Mutex<()>,
    /// So that reads that come together open one reader.
    opening: tokio::sync::Mutex<()>,
    open: Mutex<Open>,
}

struct Open {
    /// With the lease that it was opened under.
    writer: Option<(Lease, Arc<Database>)>,
    /// With the number of writes that it is known to see.
    reader: Option<(u64, Arc<Database>)>,
    written: Instant,
    used: Instant,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Table {
    fn writer(&self, lease: Lease) -> Option<Arc<Database>> {
        let (own, writer) = lock(&self.open).writer.clone()?;
        (own == lease && writer.is_open()).then_some(writer)
    }

    /// One that sees all the writes that `head` counts.
    fn view(&self, head: &LogHead) -> Option<Arc<Database>> {
        let reader = lock(&self.open).reader.clone().filter(|reader| reader.0 >= head.table_writes);
        self.writer(head.lease).or(reader.map(|reader| reader.1))
    }

    fn close(&self, database: &Arc<Database>) {
        let mut open = lock(&self.open);
        open.writer.take_if(|writer| Arc::ptr_eq(&writer.1, database));
        open.reader.take_if(|reader| Arc::ptr_eq(&reader.1, database));
    }
}

impl Tables {
    pub fn new(objects: Arc<Objects>, timing: Timing) -> Arc<Self> {
        let (engine, tables) = (OnceCell::new(), Mutex::default());
        let writes = Semaphore::new(CONCURRENT_WRITES);
        let tables = Arc::new(Self { objects, timing, engine, tables, writes });
        tokio::spawn(Self::close_idle(Arc::downgrade(&tables), timing.writer_idle / 4));
        tables
    }

    fn table(&self, partition: PartitionId) -> Arc<Table> {
        let now = Instant::now();
        let new = || Table {
            scope: random(),
            writing: tokio::sync::Mutex::default(),
            opening: tokio::sync::Mutex::default(),
            open: Mutex::new(Open { writer: None, reader: None, written: now, used: now }),
        };
        let table = lock(&self.tables).entry(partition).or_insert_with(|| Arc::new(new())).clone();
        lock(&table.open).used = now;
        table
    }

    /// Runs a call to a partition's database on the engine's threads.
    async fn call<T, F>(
        &self,
        partition: PartitionId,
        call: impl FnOnce(Arc<Engine>, object_store::path::Path) -> F,
    ) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Outcome<T>> + Send + 'static,
    {
        let (bucket, key) = (&self.objects.bucket, database::key(partition));
        let failed = |why: String| bucket.unavailable("use", &key, why);
        let start = || async { Engine::start(&bucket.settings).await.map(Arc::new) };
        let engine = self.engine.get_or_try_init(start).await.map_err(failed)?;
        let call = call(engine.clone(), bucket.path(&key));
        match engine.threads.spawn(async { timeout(TIMEOUT, call).await }).await {
            Ok(Ok(outcome)) => outcome.map_err(|error| classify(bucket, partition, &error)),
            Ok(Err(elapsed)) => Err(failed(elapsed.to_string())),
            Err(ended) => Err(failed(ended.to_string())),
        }
    }

    pub async fn write(
        self: Arc<Self>,
        id: PartitionId,
        lease: Lease,
        rows: Arc<Rows>,
    ) -> Result<()> {
        let (objects, table) = (self.objects.clone(), self.table(id));
        let write = async move {
            let _turn = table.writing.lock().await;
            let _memory = self.writes.acquire().await;
            let head = self.objects.leased_head(id, lease).await?;
            if rows.is_empty() {
                return Ok(());
            }
            let written = tokio::select! {
                written = self.write_rows(id, &table, &head, rows) => written,
                error = self.outage(id, lease) => Err(error),
            };
            if let Err(error) = written {
                // The next writer fences whatever this one still has under way.
                lock(&table.open).writer = None;
                return self.objects.leased_head(id, lease).await.and(Err(error));
            }
            lock(&table.open).written = Instant::now();
            let count = |head: &LogHead| {
                Ok(LogHead { table_writes: head.table_writes + 1, ..head.clone() })
            };
            self.objects.change_head(id, lease, count).await.map(drop)
        };
        let ended = |error| objects.bucket.unavailable("write", &database::key(id), error);
        tokio::spawn(write).await.map_err(ended)?
    }

    /// SlateDB tries an upload for ever, and the job must be able to say why it waits.
    async fn outage(&self, partition: PartitionId, lease: Lease) -> StoreError {
        loop {
            sleep(SLOW_WRITE).await;
            if let Err(error) = self.objects.leased_head(partition, lease).await {
                return error;
            }
        }
    }

    async fn write_rows(
        &self,
        id: PartitionId,
        table: &Table,
        head: &LogHead,
        rows: Arc<Rows>,
    ) -> Result<()> {
        let writer = match table.writer(head.lease) {
            Some(writer) => writer,
            None => {
                // The last to open wins. In this order, that cannot be a job that has been replaced.
                let epoch = self.call(id, database::writer_epoch).await?;
                self.objects.leased_head(id, head.lease).await?;
                if epoch == 0 && head.table_writes > 0 {
                    return Err(self.objects.bucket.damaged(&database::key(id), "is missing"));
                }
                let (kept, scope) = (self.timing.kept, table.scope);
                let open = |engine, path| Database::writer(engine, path, epoch, kept, scope);
                let writer = Arc::new(self.call(id, open).await?);
                let mut open = lock(&table.open);
                (open.writer, open.reader) = (Some((head.lease, writer.clone())), None);
                writer
            }
        };
        self.call(id, |_, _| writer.write(rows)).await
    }

    pub async fn read(&self, id: PartitionId, lease: Lease, keys: Arc<Rows>) -> Result<Rows> {
        self.reading(id, lease, |database| database.read(keys.clone())).await
    }

    pub async fn scan(
        &self,
        id: PartitionId,
        lease: Lease,
        range: Range<Vec<u8>>,
        max: usize,
    ) -> Result<Rows> {
        self.reading(id, lease, |database| database.scan(range.clone(), max)).await
    }

    async fn reading<F>(
        &self,
        id: PartitionId,
        lease: Lease,
        read: impl Fn(Arc<Database>) -> F,
    ) -> Result<Rows>
    where
        F: Future<Output = Outcome<Rows>> + Send + 'static,
    {
        // Only the holder writes, so it need not ask whether anyone has.
        let mut seen = self.objects.recent_head(id, |head| head.lease == lease).await?;
        let mut is_second = false;
        loop {
            let Some(head) = seen.filter(|head| head.table_writes > 0) else {
                return Ok(Rows::default());
            };
            let table = self.table(id);
            let attempt = async {
                let database = self.view(id, &table, &head).await?;
                let rows = self.call(id, |_, _| read(database.clone())).await;
                rows.inspect_err(|_| table.close(&database))
            };
            match attempt.await {
                // The view may have been fenced, or its files replaced, or the partition removed.
                Err(_) if !is_second => (seen, is_second) = (self.objects.head(id).await?, true),
                outcome => return outcome,
            }
        }
    }

    async fn view(&self, id: PartitionId, table: &Table, head: &LogHead) -> Result<Arc<Database>> {
        let _turn = table.opening.lock().await;
        if let Some(database) = table.view(head) {
            return Ok(database);
        }
        let open = |engine, path| Database::reader(engine, path, table.scope);
        let reader = Arc::new(self.call(id, open).await?);
        lock(&table.open).reader = Some((head.table_writes, reader.clone()));
        Ok(reader)
    }

    async fn close_idle(tables: Weak<Self>, every: Duration) {
        loop {
            sleep(every).await;
            let Some(this) = tables.upgrade() else { return };
            let all: Vec<_> = lock(&this.tables).iter().map(|(id, t)| (*id, t.clone())).collect();
            for (partition, table) in all {
                this.close_if_idle(partition, &table).await;
            }
            lock(&this.tables).retain(|_, table| {
                let open = lock(&table.open);
                Arc::strong_count(table) > 1 || open.writer.is_some() || open.used.elapsed() < KEPT
            });
        }
    }

    async fn close_if_idle(&self, partition: PartitionId, table: &Table) {
        let is_idle = |open: &Open| open.written.elapsed() >= self.timing.writer_idle;
        let writer =
            Some(lock(&table.open)).filter(|open| is_idle(open)).and_then(|o| o.writer.clone());
        let Some((lease, writer)) = writer else { return };
        let is_held = self.objects.leased_head(partition, lease).await.is_ok();
        if is_held
            && writer.is_open()
            && self.call(partition, database::is_compacting).await == Ok(true)
        {
            lock(&table.open).written = Instant::now();
        } else if let Ok(_turn) = table.writing.try_lock() {
            let mut open = lock(&table.open);
            if is_idle(&open) {
                open.writer = None;
            }
        }
    }
}
