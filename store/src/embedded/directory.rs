//! The store's files. All are in one folder of the data directory, which may hold anything else.
//!
//! ```text
//! tailrace-store/lock      locked by the process that uses the store
//! tailrace-store/format    the format's version, as text
//! tailrace-store/witness   the number of a commit that is known to have been durable
//! tailrace-store/database  fjall's, for all but the state tables
//! tailrace-store/tables    fjall's, once state has been spilled
//! ```

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::format;
use crate::{Result, StoreError};

const FOLDER: &str = "tailrace-store";
pub const DATABASE: &str = "database";
pub const TABLES: &str = "tables";
const WITNESS: &str = "witness";
/// A process that has just been killed keeps its lock until the kernel has freed its memory.
const LOCK_PATIENCE: Duration = Duration::from_millis(300);

pub struct Directory {
    path: PathBuf,
    _lock: File,
}

impl Directory {
    pub fn lock(data_directory: &Path) -> Result<Self> {
        let shown = data_directory.display();
        let unusable = |e: io::Error| {
            StoreError::Unavailable(format!("cannot use {shown} as the data directory: {e}"))
        };
        let path = data_directory.join(FOLDER);
        create_folders(&std::path::absolute(&path).map_err(unusable)?).map_err(unusable)?;
        let lock = File::options().create(true).append(true).open(path.join("lock"));
        let lock = lock.map_err(unusable)?;
        let start = Instant::now();
        while let Err(error) = lock.try_lock() {
            match error {
                TryLockError::Error(error) => return Err(unusable(error)),
                TryLockError::WouldBlock if start.elapsed() < LOCK_PATIENCE => {
                    std::thread::sleep(Duration::from_millis(20));
                }
                TryLockError::WouldBlock => {
                    return Err(StoreError::Unavailable(format!(
                        "the data directory {shown} is in use by another process; \
                         stop that one, or choose another directory"
                    )));
                }
            }
        }
        let directory = Self { path, _lock: lock };
        directory.check_format()?;
        Ok(directory)
    }

    fn check_format(&self) -> Result<()> {
        let expected = format!("{}\n", format::VERSION);
        match self.read("format")? {
            Some(found) if found == expected.as_bytes() => Ok(()),
            Some(found) => match String::from_utf8_lossy(&found).trim().parse::<u32>() {
                Ok(version) if version > format::VERSION => Err(StoreError::Damaged(format!(
                    "the store in {} has format {version}, and this version of Tailrace reads \
                     format {}; use the newer version that wrote it",
                    self.path.display(),
                    format::VERSION
                ))),
                _ => Err(self.damaged("its format file is unreadable")),
            },
            None if self.has(DATABASE)? => Err(self.damaged("its format file is missing")),
            None => self.create("format", expected.as_bytes()),
        }
    }

    pub fn folder(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    pub fn has(&self, folder: &str) -> Result<bool> {
        self.folder(folder).try_exists().map_err(|e| self.unavailable(e))
    }

    /// Has `build` make the folder under another name, so that a crash leaves all or nothing.
    pub fn create_folder(&self, name: &str, build: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        let unfinished = self.path.join(format!("{name}.new"));
        match fs::remove_dir_all(&unfinished) {
            Err(e) if e.kind() != ErrorKind::NotFound => return Err(self.unavailable(e)),
            _ => build(&unfinished)?,
        }
        self.rename(&unfinished, &self.folder(name)).map_err(|e| self.unavailable(e))
    }

    /// The witness, and the commit that it vouches for.
    pub fn witness(&self) -> Result<(Witness, u64)> {
        let commit = match self.read(WITNESS)? {
            Some(bytes) => format::unseal(WITNESS.as_bytes(), &bytes)
                .and_then(format::decode_number)
                .ok_or_else(|| self.damaged("its witness file is unreadable"))?,
            None => self.create(WITNESS, &Witness::encode(0)).map(|()| 0)?,
        };
        let file = File::options().write(true).open(self.path.join(WITNESS));
        Ok((Witness(file.map_err(|e| self.unavailable(e))?), commit))
    }

    fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        match fs::read(self.path.join(name)) {
            Ok(bytes) => Ok(Some(bytes)),
            Err(e) if e.kind() == ErrorKind::NotFound => Ok(None),
            Err(e) => Err(self.unavailable(e)),
        }
    }

    fn create(&self, name: &str, content: &[u8]) -> Result<()> {
        let unfinished = self.path.join(format!("{name}.new"));
        let write = || {
            let mut file = File::create(&unfinished)?;
            file.write_all(content)?;
            file.sync_all()?;
            self.rename(&unfinished, &self.path.join(name))
        };
        write().map_err(|e| self.unavailable(e))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)?;
        File::open(&self.path)?.sync_all()
    }

    pub fn unavailable(&self, cause: impl std::fmt::Display) -> StoreError {
        StoreError::Unavailable(format!("cannot use the store in {}: {cause}", self.path.display()))
    }

    pub fn damaged(&self, cause: impl std::fmt::Display) -> StoreError {
        StoreError::Damaged(format!(
            "the store in {} is damaged: {cause}; restore that folder from a backup, or move it \
             away to start its pipelines from the beginning",
            self.path.display()
        ))
    }
}

/// Like `create_dir_all`, but the new folders survive a loss of power.
fn create_folders(path: &Path) -> io::Result<()> {
    let Some(parent) = path.parent().filter(|_| !path.is_dir()) else { return Ok(()) };
    create_folders(parent)?;
    match fs::create_dir(path) {
        Ok(()) => File::open(parent)?.sync_all(),
        Err(e) if e.kind() != ErrorKind::AlreadyExists => Err(e),
        Err(_) if path.is_dir() => Ok(()),
        Err(_) => Err(ErrorKind::NotADirectory.into()),
    }
}

/// fjall takes a damaged journal for one that a crash cut short, and drops the rest silently.
/// A database that is behind its witness has lost commits that way.
pub struct Witness(File);

impl Witness {
    fn encode(commit: u64) -> Vec<u8> {
        format::seal(WITNESS.as_bytes(), &commit.to_be_bytes())
    }

    /// Call once `commit` is durable. This is not synced: a witness that lags accuses nobody.
    pub fn record(&self, commit: u64) -> io::Result<()> {
        self.0.write_all_at(&Self::encode(commit), 0)
    }
}
