//! On the server that `tests/services/s3.sh` starts.

mod log;
mod relay;
mod setup;
mod tables;

use std::time::Duration;

use futures::TryStreamExt;
use object_store::ObjectStoreExt;
use tempfile::TempDir;

use super::*;
use crate::StoreError;
use crate::conformance::{A, Backend, conformance_suite, filled, rows};

fn variable(name: &str) -> String {
    std::env::var(name)
        .unwrap_or_else(|_| panic!("{name} is not set: use scripts/with-services.sh"))
}

fn keys() -> BTreeMap<String, String> {
    let keys = [("AWS_ACCESS_KEY_ID", "tailrace"), ("AWS_SECRET_ACCESS_KEY", "tailrace-secret")];
    keys.map(|(name, value)| (name.into(), value.into())).into()
}

struct Prefix {
    name: String,
    cache: TempDir,
    timing: Timing,
}

impl Prefix {
    fn url(&self, endpoint: &str) -> String {
        let (name, cache) = (&self.name, self.cache.path().display());
        format!("s3://stores/{name}?endpoint={endpoint}&cache_dir={cache}")
    }

    /// Each is like another process.
    fn at(&self, endpoint: &str) -> S3Store {
        S3Store::with(&self.url(endpoint), &keys(), self.timing).unwrap()
    }

    fn store(&self) -> S3Store {
        self.at(&variable("TAILRACE_TEST_S3"))
    }

    /// For doing as an outsider would.
    fn bucket(&self) -> Bucket {
        let settings = Settings::parse(&self.url(&variable("TAILRACE_TEST_S3")), &keys());
        Bucket::new(settings.unwrap()).unwrap()
    }

    async fn keys(&self, folder: &str) -> Vec<String> {
        let key = |object: object_store::ObjectMeta| {
            object.location.as_ref()[self.name.len() + 1..].to_owned()
        };
        let mut keys: Vec<_> =
            self.bucket().objects(folder).map_ok(key).try_collect().await.unwrap();
        keys.sort();
        keys
    }

    async fn delete(&self, key: &str) {
        let bucket = self.bucket();
        bucket.bulk.delete(&bucket.path(key)).await.unwrap();
    }

    async fn bytes(&self, key: &str) -> Vec<u8> {
        let bucket = self.bucket();
        bucket.bulk.get(&bucket.path(key)).await.unwrap().bytes().await.unwrap().into()
    }

    async fn put(&self, key: &str, bytes: Vec<u8>) {
        let bucket = self.bucket();
        bucket.bulk.put(&bucket.path(key), bytes.into()).await.unwrap();
    }

    async fn change_a_byte(&self, key: &str) {
        let mut bytes = self.bytes(key).await;
        bytes[10] ^= 1;
        self.put(key, bytes).await;
    }
}

impl Backend for Prefix {
    fn create() -> Self {
        let new = || {
            let name = format!("test/{:x}", format::random());
            Self { name, cache: TempDir::new().unwrap(), timing: Timing::default() }
        };
        // SeaweedFS holds writes back for its first 15 s.
        static WARM: std::sync::Once = std::sync::Once::new();
        WARM.call_once(|| {
            let wait = || {
                let warm = until("the server", async || new().store().id().await.is_ok());
                tokio::runtime::Runtime::new().unwrap().block_on(warm);
            };
            std::thread::scope(|threads| threads.spawn(wait).join()).unwrap();
        });
        new()
    }

    async fn open(&self) -> Arc<dyn Store> {
        Arc::new(self.store())
    }
}

conformance_suite!(Prefix);

fn message<T: std::fmt::Debug>(outcome: Result<T>) -> String {
    outcome.unwrap_err().to_string()
}

#[track_caller]
fn assert_damaged<T: std::fmt::Debug>(outcome: Result<T>, what: &str) {
    assert!(matches!(&outcome, Err(StoreError::Damaged(why)) if why.contains(what)), "{outcome:?}");
}

async fn until(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    let began = Instant::now();
    while !condition().await {
        assert!(began.elapsed() < Duration::from_secs(120), "waited too long for {what}");
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}
