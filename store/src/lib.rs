//! The store contract and its back ends.

#[cfg(test)]
mod conformance;
mod contract;
mod embedded;
mod postgres;
mod rows;
mod s3;

use std::sync::Arc;

pub use contract::*;
pub use embedded::EmbeddedStore;
pub use postgres::{PostgresStore, Settings as PostgresSettings, explain as explain_postgres};
pub use rows::Rows;
pub use s3::{Failure as S3Failure, S3Store};

/// Opens the store that `url` names: a directory, `postgres://…` or `s3://…`. Waits for no server.
pub async fn open(url: &str) -> Result<Arc<dyn Store>> {
    let wrong = |why| StoreError::Damaged(format!("the store's URL cannot be used: {why}"));
    match url.split_once("://") {
        Some(("postgres" | "postgresql", _)) => {
            Ok(Arc::new(PostgresStore::new(url).map_err(wrong)?))
        }
        Some(("s3", _)) => Ok(Arc::new(S3Store::new(url).map_err(wrong)?)),
        Some((scheme, _)) => {
            Err(wrong(format!("`{scheme}` is not known; give postgres://… or s3://…")))
        }
        None => {
            let directory = url.to_owned();
            let opened = tokio::task::spawn_blocking(|| EmbeddedStore::open(directory)).await;
            Ok(Arc::new(opened.map_err(|error| StoreError::Unavailable(error.to_string()))??))
        }
    }
}

/// The CRC-32 of a value and its key, so one that turns up under another key is damaged too.
fn checksum(key: &[u8], content: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(key);
    hasher.update(content);
    hasher.finalize()
}
