//! A small object that is changed only by compare-and-set, and the last that was seen of it.
//!
//! A write names the ETag that it replaces. So one that timed out can never land after a later one,
//! and a change may be decided on what was last seen, with no read before it.

use std::ops::Deref;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

use super::bucket::{Bucket, Fetched};
use super::format::{Stored, random, seal, stored_as};
use crate::Result;

/// How long a change goes on losing races before it gives up.
const PATIENCE: Duration = Duration::from_secs(20);

pub struct Register<T> {
    pub key: String,
    seen: Mutex<Seen<T>>,
    /// So that this process's changes do not race each other.
    turn: tokio::sync::Mutex<()>,
}

/// `None` if the object is missing.
pub type Seen<T> = Option<Arc<Version<T>>>;

pub struct Version<T> {
    content: Content<T>,
    tag: String,
    pub bytes: usize,
}

struct Content<T> {
    /// Counts the writes.
    serial: u64,
    /// Random: it tells a writer whether this is its own write, and no ETag ever comes back.
    stamp: u64,
    value: T,
}
stored_as!(Content<T>: serial, stamp, value);

impl<T> Deref for Version<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.content.value
    }
}

impl<T: Stored> Register<T> {
    pub fn new(key: String) -> Self {
        Self { key, seen: Mutex::new(None), turn: tokio::sync::Mutex::new(()) }
    }

    /// At least as new as every read and change of this process that has returned.
    pub fn seen(&self) -> Seen<T> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// `before` is what had been seen when the request began. Answers arrive in any order.
    fn remember(&self, before: &Seen<T>, now: Seen<T>) -> Seen<T> {
        let serial = |seen: &Seen<T>| seen.as_ref().map(|version| version.content.serial);
        let mut seen = self.seen.lock().unwrap_or_else(PoisonError::into_inner);
        if serial(&seen) == serial(before) || serial(&seen) < serial(&now) {
            seen.clone_from(&now);
        }
        now
    }

    pub async fn read(&self, bucket: &Bucket) -> Result<Seen<T>> {
        let before = self.seen();
        let now = match bucket.poll(&self.key, before.as_ref().map(|v| v.tag.as_str())).await? {
            Fetched::Unchanged => return Ok(before),
            Fetched::Missing => None,
            Fetched::Found(bytes, tag) => Some(Arc::new(Version {
                tag: tag.ok_or_else(|| bucket.unfit("gives no ETags"))?,
                bytes: bytes.len(),
                content: bucket.unseal(&self.key, bytes)?,
            })),
        };
        Ok(self.remember(&before, now))
    }

    /// `decide` gives the new value, or none if there is nothing to change. Only a write checks
    /// what was last seen, so any other decision is made again on a fresh read.
    pub async fn change(
        &self,
        bucket: &Bucket,
        decide: impl Fn(Option<&T>) -> Result<Option<T>>,
    ) -> Result<Seen<T>> {
        let _turn = self.turn.lock().await;
        let (mut old, mut is_fresh, began) = (self.seen(), false, Instant::now());
        while began.elapsed() < PATIENCE {
            let value = match decide(old.as_deref().map(Deref::deref)) {
                Ok(Some(value)) => value,
                other if is_fresh => return other.map(|_| old),
                _ => {
                    (old, is_fresh) = (self.read(bucket).await?, true);
                    continue;
                }
            };
            let (serial, stamp) = (old.as_ref().map_or(0, |old| old.content.serial) + 1, random());
            let content = Content { serial, stamp, value };
            let sealed = seal(&self.key, &content);
            let (bytes, old_tag) = (sealed.len(), old.as_ref().map(|old| old.tag.as_str()));
            let failure = match bucket.swap(&self.key, old_tag, sealed).await {
                Ok(Some(tag)) => {
                    return Ok(self.remember(&old, Some(Arc::new(Version { content, tag, bytes }))));
                }
                other => other.err(),
            };
            match (self.read(bucket).await, failure) {
                (Ok(Some(now)), _) if now.content.stamp == stamp => return Ok(Some(now)),
                (_, Some(error)) | (Err(error), _) => return Err(error),
                (Ok(now), None) => (old, is_fresh) = (now, true),
            }
        }
        Err(bucket.unavailable("write", &self.key, "others keep changing it"))
    }
}
