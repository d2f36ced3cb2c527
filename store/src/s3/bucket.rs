//! Requests for the objects under the store's prefix, and their failures as the store's errors.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{
    Error, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, UpdateVersion,
};

use super::failure::{Failure, is_missing, root_cause};
use super::format::{Stored, seal, unseal};
use super::settings::Settings;
use crate::{Result, StoreError};

/// For the catalog and the heads. Commits wait behind a request that hangs.
const QUICK_TIMEOUT: Duration = Duration::from_secs(10);
pub const BULK_TIMEOUT: Duration = Duration::from_secs(120);

pub struct Bucket {
    pub settings: Settings,
    quick: Arc<dyn ObjectStore>,
    pub bulk: Arc<dyn ObjectStore>,
}

pub enum Fetched {
    Missing,
    Unchanged,
    /// With its ETag.
    Found(Bytes, Option<String>),
}

impl Bucket {
    pub fn new(settings: Settings) -> Result<Self, String> {
        let (quick, bulk) = (settings.client(QUICK_TIMEOUT)?, settings.client(BULK_TIMEOUT)?);
        Ok(Self { settings, quick, bulk })
    }

    pub fn path(&self, key: &str) -> Path {
        self.settings.prefix.parts().chain(key.split('/').map(Into::into)).collect()
    }

    async fn fetch(
        &self,
        client: &dyn ObjectStore,
        key: &str,
        unless: Option<&str>,
    ) -> Result<Fetched> {
        let options = GetOptions { if_none_match: unless.map(Into::into), ..GetOptions::default() };
        let get = async {
            let found = client.get_opts(&self.path(key), options).await?;
            let tag = found.meta.e_tag.clone();
            Ok(Fetched::Found(found.bytes().await?, tag))
        };
        match get.await {
            Err(Error::NotModified { .. }) => Ok(Fetched::Unchanged),
            Err(error) if is_missing(&error) => Ok(Fetched::Missing),
            other => other.map_err(|error| self.failed("read", key, &error)),
        }
    }

    /// A small object, unless it still has this ETag.
    pub async fn poll(&self, key: &str, unless: Option<&str>) -> Result<Fetched> {
        self.fetch(&*self.quick, key, unless).await
    }

    /// Writes a small object if it has this ETag or, given none, if it is missing. Returns its new
    /// ETag, or `None` if that was not so. An attempt that was repeated may have landed even then.
    pub async fn swap(&self, key: &str, tag: Option<&str>, bytes: Bytes) -> Result<Option<String>> {
        let update =
            |tag: &str| PutMode::Update(UpdateVersion { e_tag: Some(tag.into()), version: None });
        let mode = tag.map_or(PutMode::Create, update);
        match self.quick.put_opts(&self.path(key), bytes.into(), mode.into()).await {
            Ok(written) => written.e_tag.map(Some).ok_or_else(|| self.unfit("gives no ETags")),
            Err(Error::Precondition { .. } | Error::AlreadyExists { .. }) => Ok(None),
            Err(error) if root_cause(&error).contains("501 Not Implemented") => {
                Err(self.unfit("has no conditional writes"))
            }
            Err(error) => Err(self.failed("write", key, &error)),
        }
    }

    pub async fn get<T: Stored>(&self, key: &str) -> Result<Option<T>> {
        match self.fetch(&*self.bulk, key, None).await? {
            Fetched::Found(bytes, _) => self.unseal(key, bytes).map(Some),
            Fetched::Missing | Fetched::Unchanged => Ok(None),
        }
    }

    pub fn unseal<T: Stored>(&self, key: &str, bytes: Bytes) -> Result<T> {
        unseal(key, bytes).map_err(|why| self.damaged(key, why))
    }

    pub async fn put(&self, key: &str, value: &impl Stored) -> Result<()> {
        let written = self.bulk.put(&self.path(key), seal(key, value).into()).await;
        written.map(drop).map_err(|error| self.failed("write", key, &error))
    }

    /// The objects at any depth in a folder.
    pub fn objects(&self, folder: &str) -> BoxStream<'_, Result<ObjectMeta>> {
        let (objects, folder) = (self.bulk.list(Some(&self.path(folder))), folder.to_owned());
        objects.map_err(move |error| self.failed("list", &folder, &error)).boxed()
    }

    /// The names of the folders in a folder. Some servers also show those that have been emptied.
    pub async fn folders(&self, folder: &str) -> Result<Vec<String>> {
        let listed = self.bulk.list_with_delimiter(Some(&self.path(folder))).await;
        let listed = listed.map_err(|error| self.failed("list", folder, &error))?;
        Ok(listed.common_prefixes.iter().filter_map(Path::filename).map(Into::into).collect())
    }

    /// `what` names them in a message.
    pub async fn delete(&self, what: &str, paths: Vec<Path>) -> Result<()> {
        let mut outcomes = self.bulk.delete_stream(stream::iter(paths).map(Ok).boxed());
        while let Some(outcome) = outcomes.next().await {
            match outcome {
                Err(error) if !is_missing(&error) => {
                    return Err(self.failed("delete", what, &error));
                }
                _ => {}
            }
        }
        Ok(())
    }

    pub fn damaged(&self, key: &str, why: impl Display) -> StoreError {
        StoreError::Damaged(format!("{}/{key} {why}", self.settings.name))
    }

    /// For a server that can never be a store.
    pub fn unfit(&self, why: &str) -> StoreError {
        StoreError::Damaged(format!(
            "the server of {} {why}, so it cannot fence a replaced job; use one that honours \
             If-Match and If-None-Match on PUT",
            self.settings.name
        ))
    }

    pub fn unavailable(&self, verb: &str, key: &str, why: impl Display) -> StoreError {
        StoreError::Unavailable(format!("cannot {verb} {}/{key}: {why}", self.settings.name))
    }

    /// Every failure is an outage: keys, rights and buckets are all put right from outside.
    pub fn failed(&self, verb: &str, key: &str, error: &Error) -> StoreError {
        let failure = Failure::of(error);
        let said = failure.said.as_str();
        let remedy = match said {
            "NoSuchBucket" => "; make the bucket",
            "RequestTimeTooSkewed" => "; correct this machine's clock",
            _ if failure.is_forbidden() => "; check the keys, and what they are allowed",
            _ if failure.is_wrong_region() => "; check the region",
            _ => "",
        };
        self.unavailable(verb, key, format_args!("{said:.200}{remedy}"))
    }
}
