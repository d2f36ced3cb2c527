//! Checksummed keys and values in fjall, and commits that are witnessed.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use fjall::{CompressionType, Keyspace, KeyspaceCreateOptions, KvSeparationOptions};
use fjall::{LsmError, PersistMode, Slice};

use super::directory::{DATABASE, Directory, Witness};
use super::format::{self, Key};
use crate::{Result, StoreError};

/// Sealed values to write, or `None` to remove.
pub type Changes = BTreeMap<Key, Option<Slice>>;

const CACHE_BYTES: u64 = 4 << 20;
/// A memtable is flushed at this size. Writes wait if it gets twice as large during a flush.
const MEMTABLE_BYTES: u64 = 16 << 20;
/// What a memtable spends on an entry, beside its key and value.
const ENTRY_BYTES: usize = 96;

pub struct Database {
    keyspace: Keyspace,
    fjall: fjall::Database,
    directory: Arc<Directory>,
    witness: Witness,
    commit: u64,
    memtable_bytes: u64,
}

fn open_fjall(path: &Path) -> fjall::Result<(Keyspace, fjall::Database)> {
    let fjall = fjall::Database::builder(path)
        .cache_size(CACHE_BYTES)
        .worker_threads(1)
        .max_cached_files(Some(64))
        .journal_compression(CompressionType::None)
        .open()?;
    // Records are compressed already and die young, so they are written once to blob files, which
    // are rewritten only when little in them is still alive.
    let separation = KvSeparationOptions::default()
        .compression(CompressionType::None)
        .staleness_threshold(0.8)
        .age_cutoff(1.0);
    let options = KeyspaceCreateOptions::default()
        .with_kv_separation(Some(separation))
        .max_memtable_size(u64::MAX); // See `make_room`.
    Ok((fjall.keyspace("store", || options)?, fjall))
}

pub fn classify(directory: &Directory, error: fjall::Error) -> StoreError {
    match error {
        fjall::Error::Io(e) | fjall::Error::Storage(LsmError::Io(e)) => match e.kind() {
            ErrorKind::NotFound | ErrorKind::UnexpectedEof | ErrorKind::InvalidData => {
                directory.damaged(format_args!("a file is missing or cut short ({e})"))
            }
            _ => directory.unavailable(e),
        },
        fjall::Error::Poisoned => directory.unavailable("a write failed; is the disk full?"),
        fjall::Error::Locked => directory.unavailable("its database is still open"),
        other => directory.damaged(format_args!("its database is unreadable ({other:?})")),
    }
}

impl Database {
    pub fn open(directory: Arc<Directory>) -> Result<Self> {
        let failed = |error| classify(&directory, error);
        let (witness, witnessed) = directory.witness()?;
        if !directory.has(DATABASE)? {
            if witnessed > 0 {
                return Err(directory.damaged("its database is missing"));
            }
            directory.create_folder(DATABASE, |path| open_fjall(path).map(drop).map_err(failed))?;
        }
        let (keyspace, fjall) = open_fjall(&directory.folder(DATABASE)).map_err(failed)?;
        let memtable_bytes = fjall.write_buffer_size();
        let mut database = Self { keyspace, fjall, directory, witness, commit: 0, memtable_bytes };
        database.commit = database.number(&Changes::new(), format::COMMIT)?;
        if database.commit < witnessed {
            return Err(database.damaged(format_args!(
                "it ends at commit {}, but commit {witnessed} had been made",
                database.commit
            )));
        }
        Ok(database)
    }

    pub fn damaged(&self, cause: impl std::fmt::Display) -> StoreError {
        self.directory.damaged(cause)
    }

    fn failed(&self, error: fjall::Error) -> StoreError {
        classify(&self.directory, error)
    }

    /// The content under `key`, as it will be after `changes`.
    pub fn get(&self, changes: &Changes, key: &[u8]) -> Result<Option<Bytes>> {
        let value = match changes.get(key) {
            Some(changed) => changed.clone(),
            None => self.keyspace.get(key).map_err(|e| self.failed(e))?,
        };
        let Some(value) = value.map(Bytes::from_owner) else { return Ok(None) };
        match format::unseal(key, &value) {
            Some(content) => Ok(Some(value.slice(..content.len()))),
            None => Err(self.damaged(format_args!("{} fails its checksum", key.escape_ascii()))),
        }
    }

    /// A counter, which starts at 0.
    pub fn number(&self, changes: &Changes, key: &[u8]) -> Result<u64> {
        let Some(bytes) = self.get(changes, key)? else { return Ok(0) };
        format::decode_number(&bytes)
            .ok_or_else(|| self.damaged(format_args!("{} is no number", key.escape_ascii())))
    }

    /// The keys that start with `prefix`, in order, as they will be after `changes`.
    pub fn keys(&self, changes: &Changes, prefix: &[u8]) -> Result<Vec<Key>> {
        let mut keys = Vec::new();
        for entry in self.keyspace.prefix(prefix) {
            let key = entry.key().map_err(|e| self.failed(e))?;
            if !changes.contains_key(&*key) {
                keys.push(key.to_vec());
            }
        }
        let changed = changes.range(prefix.to_vec()..).take_while(|(k, _)| k.starts_with(prefix));
        keys.extend(changed.filter(|(_, value)| value.is_some()).map(|(key, _)| key.clone()));
        keys.sort_unstable();
        Ok(keys)
    }

    /// Makes all of `changes` durable, or none. After an error, open the database again.
    pub fn commit(&mut self, changes: Changes) -> Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        self.make_room().map_err(|e| self.failed(e))?;
        self.commit += 1;
        let mut batch = self.fjall.batch().durability(Some(PersistMode::SyncData));
        let number = format::seal(format::COMMIT, &self.commit.to_be_bytes());
        for (key, value) in
            changes.into_iter().chain([(format::COMMIT.into(), Some(number.into()))])
        {
            let bytes = ENTRY_BYTES + key.len() + value.as_ref().map_or(0, |value| value.len());
            self.memtable_bytes += bytes as u64;
            match value {
                Some(value) => batch.insert(&self.keyspace, key, value),
                None => batch.remove(&self.keyspace, key),
            }
        }
        batch.commit().map_err(|e| self.failed(e))?;
        self.witness.record(self.commit).map_err(|e| self.directory.unavailable(e))
    }

    /// Flushes are started here, and not left to fjall, which can hang in two ways: it waits for a
    /// flush for ever if that fails, and its worker blocks on its own queue once commits have
    /// filled that with requests for one.
    fn make_room(&mut self) -> fjall::Result<()> {
        while self.memtable_bytes >= MEMTABLE_BYTES {
            if self.keyspace.sealed_memtable_count() == 0 {
                self.keyspace.rotate_memtable()?;
                self.memtable_bytes = 0;
            } else if self.memtable_bytes < 2 * MEMTABLE_BYTES {
                break;
            } else {
                // Fails once the flush has.
                self.fjall.persist(PersistMode::Buffer)?;
                std::thread::sleep(Duration::from_millis(2));
            }
        }
        Ok(())
    }
}
