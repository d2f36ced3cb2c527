//! Keeps parts of the tables' files on a local disk. It may be lost at any time.

use std::fs::{DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use object_store::ObjectStore;

/// What one miss fetches.
const PART_BYTES: usize = 1 << 20;
const OPEN_FILES: usize = 256;

/// Returns the client with a cache before it, and the lock on the cache's folder.
#[expect(deprecated, reason = "its successor keeps whole tables, and has no limit")]
pub async fn cached(
    client: Arc<dyn ObjectStore>,
    root: Option<PathBuf>,
    bytes: u64,
) -> Result<(Arc<dyn ObjectStore>, File), String> {
    let root = root.ok_or("HOME is not set")?;
    let (folder, lock) = claim(&root).map_err(|error| format!("{}: {error}", root.display()))?;
    let cache = slatedb::cached_object_store::CachedObjectStore::builder(folder, client)
        .with_max_cache_size_bytes(usize::try_from(bytes).ok())
        .with_part_size_bytes(PART_BYTES)
        .with_max_open_file_handles(OPEN_FILES)
        .with_cache_on_flush(true)
        .with_cache_on_compaction(true);
    Ok((cache.build().await.map_err(|error| error.to_string())?, lock))
}

/// The first numbered folder that no process holds. So processes can share a root, and one that is
/// restarted finds a warm cache and leaves no other behind.
fn claim(root: &Path) -> io::Result<(PathBuf, File)> {
    let mut number = 0;
    loop {
        let folder = root.join(format!("cache-{number}"));
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let lock = File::create(folder.with_extension("lock"))?;
        match lock.try_lock() {
            Ok(()) => return Ok((folder, lock)),
            Err(TryLockError::WouldBlock) => number += 1,
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
}
