//! A bucket on Amazon S3, or on a server that speaks its protocol. The file connectors use it.

mod failure;
mod keys;
mod object;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::path::Path;
use object_store::{
    Certificate, ClientOptions, Error, ObjectMeta, ObjectStore, ObjectStoreExt, RetryConfig,
};
use tailrace_model::fault::Fault;
use tailrace_model::plan::{S3_SCHEME, S3Resource, split_s3_path};

use self::keys::Keys;
pub use self::object::Object;
use crate::http::{self, Pending};
use crate::{ResourceManager, secret};

/// How many requests one connector has under way.
pub const CONCURRENCY: usize = 8;
/// Long enough to send the largest batch at a megabyte a second or so.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(600);
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(60);
/// Few, since the job retries too, and says why while it does.
const RETRIES: usize = 2;

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Read,
    Write,
}

#[derive(Clone)]
pub struct Bucket {
    store: Arc<AmazonS3>,
    name: Arc<str>,
    endpoint: Arc<str>,
}

/// An object, as a listing or a `HEAD` shows it.
pub struct Entry {
    pub key: String,
    pub size: u64,
    pub tag: Option<String>,
}

impl From<ObjectMeta> for Entry {
    fn from(ObjectMeta { location, size, e_tag, .. }: ObjectMeta) -> Self {
        Self { key: location.into(), size, tag: e_tag }
    }
}

impl Bucket {
    /// The bucket of an `s3://` path. Asks the server nothing.
    pub fn new(
        resource: &S3Resource,
        path: &str,
        access: Access,
        resources: &ResourceManager,
    ) -> Result<Self, Fault> {
        let unusable = |why: &str| {
            let message = format!("cannot use {path} at {}: {why}", resource.endpoint);
            Fault::needs_person("s3_settings", message)
        };
        let (name, _) = split_s3_path(path).ok_or_else(|| unusable("it is not an S3 path"))?;
        let endpoint =
            reqwest::Url::parse(&resource.endpoint).map_err(|e| unusable(&e.to_string()))?;
        let is_plain = endpoint.scheme() == "http";
        let mut options = ClientOptions::new()
            .with_allow_http(is_plain)
            .with_no_system_certificates(is_plain || resource.ca.is_some())
            .with_connect_timeout(http::CONNECT_TIMEOUT)
            .with_timeout(if access == Access::Read { DOWNLOAD_TIMEOUT } else { REQUEST_TIMEOUT });
        if let Some(ca) = &resource.ca {
            let pem = secret::resolve(ca, "ca", resources.policy())?;
            let roots = Certificate::from_pem_bundle(pem.as_bytes()).ok().filter(|r| !r.is_empty());
            let roots = roots.ok_or_else(|| unusable("`ca` holds no PEM certificate"))?;
            options = roots.into_iter().fold(options, ClientOptions::with_root_certificate);
        }
        http::prepare_tls();
        // With no keys of ours, the library would look for the machine's own.
        let keys = Keys { keys: resource.keys.clone(), resources: resources.clone() };
        keys.resolve()?;
        let store = AmazonS3Builder::new()
            .with_client_options(options)
            .with_credentials(Arc::new(keys))
            .with_skip_signature(resource.keys.is_none())
            .with_endpoint(endpoint)
            .with_region(&resource.region)
            .with_bucket_name(name)
            .with_disable_bulk_delete(true)
            .with_retry(RetryConfig { max_retries: RETRIES, ..RetryConfig::default() })
            .build()
            .map_err(|error| unusable(&http::root_cause(&error)))?;
        Ok(Self {
            store: Arc::new(store),
            name: name.into(),
            endpoint: resource.endpoint.as_str().into(),
        })
    }

    pub fn path(&self, key: &str) -> String {
        format!("{S3_SCHEME}{}/{key}", self.name)
    }

    /// Starts `request` on `key`. `verb` says what it does, for a message.
    fn start<T: Send + 'static, F: Future<Output = Result<T, Error>> + Send + 'static>(
        &self,
        verb: &'static str,
        key: &str,
        request: impl FnOnce(Arc<AmazonS3>, Path) -> F,
    ) -> Result<Pending<Result<T, Fault>>, Fault> {
        let (bucket, key) = (self.clone(), key.to_owned());
        let path = Path::parse(&key).map_err(|e| failure::fault(self, verb, &key, &e.into()))?;
        let request = request(Arc::clone(&self.store), path);
        http::start(
            async move { request.await.map_err(|e| failure::fault(&bucket, verb, &key, &e)) },
        )
    }

    pub fn head(&self, key: &str) -> Result<Option<Entry>, Fault> {
        self.start("read", key, |store, path| async move { head(&store, &path).await })?.wait()?
    }

    /// The objects in a folder, or at any depth below it, for which `wanted` is true.
    pub fn list(
        &self,
        folder: &str,
        deep: bool,
        wanted: impl Fn(&Entry) -> bool + Send + Sync + 'static,
    ) -> Result<Vec<Entry>, Fault> {
        let list = move |store: Arc<AmazonS3>, path: Path| async move {
            let objects = match deep {
                true => store.list(Some(&path)),
                false => {
                    let objects = store.list_with_delimiter(Some(&path)).await?.objects;
                    futures::stream::iter(objects.into_iter().map(Ok)).boxed()
                }
            };
            let entries = objects.map_ok(Entry::from);
            entries.try_filter(|entry| std::future::ready(wanted(entry))).try_collect().await
        };
        self.start("list", folder, list)?.wait()?
    }

    pub fn put(&self, key: &str, content: Vec<u8>) -> Result<Pending<Result<(), Fault>>, Fault> {
        self.start("write", key, |store, path| async move {
            store.put(&path, content.into()).await.map(drop)
        })
    }

    /// Copies, then deletes, so it may be repeated until it has ended. False if neither object is
    /// there.
    pub fn rename(&self, from: &str, to: &str) -> Result<Pending<Result<bool, Fault>>, Fault> {
        let from = Path::parse(from);
        self.start("write", to, |store, to| async move {
            let from = from?;
            match store.copy(&from, &to).await {
                // Amazon can put an error in an answer whose status is 200, and the library
                // notices only `InternalError` and `SlowDown` there.
                Ok(()) if head(&store, &to).await?.is_none() => {
                    Err(Error::Generic { store: "S3", source: "the copy left no object".into() })
                }
                Ok(()) => delete(&store, &from).await.map(|()| true),
                // Servers differ in how they say that the source is gone.
                Err(error) => match head(&store, &from).await {
                    Ok(None) => Ok(head(&store, &to).await?.is_some()),
                    _ => Err(error),
                },
            }
        })
    }

    pub fn delete(&self, key: &str) -> Result<(), Fault> {
        self.start("delete", key, |store, path| async move { delete(&store, &path).await })?
            .wait()?
    }
}

async fn head(store: &AmazonS3, path: &Path) -> Result<Option<Entry>, Error> {
    match store.head(path).await {
        Err(Error::NotFound { .. }) => Ok(None),
        other => other.map(|found| Some(found.into())),
    }
}

async fn delete(store: &AmazonS3, path: &Path) -> Result<(), Error> {
    match store.delete(path).await {
        Err(Error::NotFound { .. }) => Ok(()),
        other => other,
    }
}
