//! State tables: a keyspace for each partition, in a fjall database of their own, so that their
//! compactions never hold up a commit. Every call blocks.

use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use fjall::config::{
    BlockSizePolicy, BloomConstructionPolicy, CompressionPolicy, FilterPolicy, FilterPolicyEntry,
    PartitioningPolicy, RestartIntervalPolicy,
};
use fjall::{Database, Keyspace, KeyspaceCreateOptions, PersistMode};

use super::database::classify;
use super::directory::{Directory, TABLES};
use crate::{PartitionId, Result, Rows};

/// A write waits while so many are still to be compacted, since each is one more place to look.
const MOST_RUNS: usize = 12;

pub struct Tables {
    directory: Arc<Directory>,
    cache_bytes: u64,
    /// Opened when first needed, and again after a failure.
    database: Mutex<Option<Database>>,
}

fn name(PartitionId { pipeline, partition }: PartitionId) -> String {
    format!("{pipeline}-{partition}")
}

/// Most reads are of one row, of a block that is not in the cache: so blocks are small and plain.
/// Indexes and filters are cut into blocks too, so that the cache bounds their memory.
fn options() -> KeyspaceCreateOptions {
    let filter = FilterPolicyEntry::Bloom(BloomConstructionPolicy::BitsPerKey(10.0));
    KeyspaceCreateOptions::default()
        .data_block_size_policy(BlockSizePolicy::all(2 << 10))
        .data_block_restart_interval_policy(RestartIntervalPolicy::all(8))
        .data_block_compression_policy(CompressionPolicy::disabled())
        .index_block_partitioning_policy(PartitioningPolicy::all(true))
        .filter_block_partitioning_policy(PartitioningPolicy::all(true))
        .filter_policy(FilterPolicy::all(filter))
        .expect_point_read_hits(true)
}

impl Tables {
    pub fn new(directory: Arc<Directory>, cache_bytes: u64) -> Self {
        Self { directory, cache_bytes, database: Mutex::default() }
    }

    fn lock(&self) -> MutexGuard<'_, Option<Database>> {
        self.database.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Unless it `creates` the database, `call` is made only if there is one.
    fn with<T: Default>(
        &self,
        creates: bool,
        call: impl FnOnce(&Database) -> fjall::Result<T>,
    ) -> Result<T> {
        let (directory, mut held) = (&*self.directory, self.lock());
        let open = |path: &Path| {
            let builder = Database::builder(path).cache_size(self.cache_bytes);
            let opened = builder.worker_threads(1).max_cached_files(Some(256)).open();
            opened.map_err(|error| classify(directory, error))
        };
        let database = match &*held {
            Some(database) => database.clone(),
            None => {
                match (directory.has(TABLES)?, creates) {
                    (true, _) => {}
                    (false, true) => directory.create_folder(TABLES, |at| open(at).map(drop))?,
                    (false, false) => return Ok(T::default()),
                }
                held.insert(open(&directory.folder(TABLES))?).clone()
            }
        };
        drop(held);
        call(&database).map_err(|error| {
            // fjall refuses every write after a failed one, until it is opened again.
            self.lock().take_if(|_| matches!(error, fjall::Error::Poisoned));
            classify(directory, error)
        })
    }

    fn reading(
        &self,
        partition: PartitionId,
        read: impl FnOnce(Keyspace, &mut Rows) -> fjall::Result<()>,
    ) -> Result<Rows> {
        self.with(false, |database| {
            let (name, mut rows) = (name(partition), Rows::default());
            if database.keyspace_exists(&name) {
                read(database.keyspace(&name, options)?, &mut rows)?;
            }
            Ok(rows)
        })
    }

    /// The rows are sorted already, so they become a file with no journal and no memtable.
    pub fn write(&self, partition: PartitionId, rows: &Rows) -> Result<()> {
        self.with(true, |database| {
            let keyspace = database.keyspace(&name(partition), options)?;
            while keyspace.l0_table_count() >= MOST_RUNS && database.active_compactions() > 0 {
                std::thread::sleep(Duration::from_millis(10));
            }
            let mut ingestion = keyspace.start_ingestion()?;
            for (key, value) in rows.iter() {
                match value {
                    [] => ingestion.write_tombstone(key)?,
                    _ => ingestion.write(key, value)?,
                }
            }
            ingestion.finish()?;
            // It makes a new keyspace durable, and fails once a compaction has.
            database.persist(PersistMode::SyncAll)
        })
    }

    pub fn read(&self, partition: PartitionId, keys: &Rows) -> Result<Rows> {
        self.reading(partition, |keyspace, found| {
            for (key, _) in keys.iter() {
                keyspace.get(key)?.inspect(|value| found.push(key, value));
            }
            Ok(())
        })
    }

    pub fn scan(
        &self,
        partition: PartitionId,
        range: Range<Vec<u8>>,
        max_bytes: usize,
    ) -> Result<Rows> {
        self.reading(partition, |keyspace, page| {
            for entry in keyspace.range(range) {
                let (key, value) = entry.into_inner()?;
                page.push(&key, &value);
                if page.size() >= max_bytes {
                    break;
                }
            }
            Ok(())
        })
    }

    pub fn partitions(&self) -> Result<Vec<PartitionId>> {
        let parse = |name: &str| {
            let (pipeline, partition) = name.split_once('-')?;
            Some(PartitionId {
                pipeline: pipeline.parse().ok()?,
                partition: partition.parse().ok()?,
            })
        };
        let names = self.with(false, |database| Ok(database.list_keyspace_names()))?;
        Ok(names.iter().filter_map(|name| parse(name)).collect())
    }

    pub fn remove(&self, partition: PartitionId) -> Result<()> {
        self.with(false, |database| {
            database.delete_keyspace(database.keyspace(&name(partition), options)?)
        })
    }
}
