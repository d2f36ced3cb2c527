//! Some servers take a write's condition and ignore it. Every fence would then be open.

use super::bucket::Bucket;
use super::format::{PROBES, random, seal};
use crate::Result;

pub async fn check_conditional_writes(bucket: &Bucket) -> Result<()> {
    let key = format!("{PROBES}/{}", random());
    let delete = || bucket.delete(&key, vec![bucket.path(&key)]);
    // Each has other bytes, and so another ETag.
    let write = async |tag: Option<&str>| bucket.swap(&key, tag, seal(&key, &random())).await;
    let taken = |tag: Option<String>| {
        tag.ok_or_else(|| bucket.unavailable("write", &key, "a condition that holds was refused"))
    };
    let refused = |tag: Option<String>| match tag {
        Some(_) => Err(bucket.unfit("ignores conditional writes")),
        None => Ok(()),
    };

    let first = taken(write(None).await?)?;
    let overwrites = async {
        refused(write(None).await?)?;
        let second = taken(write(Some(&first)).await?)?;
        refused(write(Some(&first)).await?).map(|()| second)
    };
    let (second, deleted) = (overwrites.await, delete().await);
    let second = second.and_then(|second| deleted.map(|()| second))?;
    // This is what fences the job of a partition that has been removed.
    refused(write(Some(&second)).await?)
}
