//! What a process's tables share: threads, connections and caches. Made when the first is used.

use std::fs::File;
use std::sync::Arc;

use object_store::ObjectStore;
use slatedb::db_cache::moka::{MokaCache, MokaCacheOptions};
use slatedb::db_cache::{DbCache, SplitCache};
use tokio::runtime::{Builder, Handle, Runtime};
use tracing::warn;

use super::bucket::BULK_TIMEOUT;
use super::disk_cache;
use super::settings::Settings;

pub struct Engine {
    pub client: Arc<dyn ObjectStore>,
    pub blocks: Arc<dyn DbCache>,
    pub threads: Handle,
    _runtime: Background,
    _cache_lock: Option<File>,
}

/// A runtime of their own, so that a compaction never holds up a commit or a heartbeat.
struct Background(Option<Runtime>);

impl Drop for Background {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

impl Engine {
    pub async fn start(settings: &Settings) -> Result<Self, String> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let runtime = Builder::new_multi_thread()
            .worker_threads(cores.clamp(2, 8))
            .max_blocking_threads(32)
            .thread_name("tables")
            .enable_all()
            .build()
            .map_err(|error| error.to_string())?;
        let (threads, runtime) = (runtime.handle().clone(), Background(Some(runtime)));

        let (mut client, mut cache_lock) = (settings.client(BULK_TIMEOUT)?, None);
        if settings.disk_cache > 0 {
            let cached =
                disk_cache::cached(client.clone(), settings.cache_dir.clone(), settings.disk_cache);
            match threads.spawn(cached).await.map_err(|error| error.to_string())? {
                Ok((cached, lock)) => (client, cache_lock) = (cached, Some(lock)),
                Err(why) => warn!(
                    "state tables have no disk cache, so each miss is a request ({why}); give the \
                     store's URL a cache_dir"
                ),
            }
        }

        // Every read needs the filters and indexes, so rows must not push them out.
        let cache = |max_capacity| -> Option<Arc<dyn DbCache>> {
            let options = MokaCacheOptions { max_capacity, ..MokaCacheOptions::default() };
            Some(Arc::new(MokaCache::new_with_opts(options)))
        };
        let rows = settings.memory_cache / 4;
        let blocks = SplitCache::new()
            .with_block_cache(cache(rows))
            .with_meta_cache(cache(settings.memory_cache - rows));
        let blocks = Arc::new(blocks.build());
        Ok(Self { client, blocks, threads, _runtime: runtime, _cache_lock: cache_lock })
    }
}
