//! Calls to a store or a coordinator that may be down.

use std::time::Duration;

use tailrace_store::StoreError;
use tracing::warn;

use crate::Error;
use crate::notices::{Notice, Notices};

pub const RETRY_INTERVAL: Duration = Duration::from_millis(500);
const STORE_TIMEOUT: Duration = Duration::from_secs(30);

pub async fn in_time<T>(call: impl Future<Output = Result<T, StoreError>>) -> Result<T, Error> {
    match tokio::time::timeout(STORE_TIMEOUT, call).await {
        Ok(answer) => Ok(answer?),
        Err(_) => Err(Error::Unavailable("the store does not answer".to_owned())),
    }
}

/// Tries again for as long as an outage lasts, and says so.
pub async fn patiently<T, F: Future<Output = Result<T, Error>>>(
    mut attempt: impl FnMut() -> F,
) -> Result<T, Error> {
    let mut notices = Notices::default();
    loop {
        match attempt().await {
            Err(Error::Unavailable(cause)) => {
                notices.tell(Notice::Outage(cause)).iter().for_each(|notice| warn!("{notice}"));
            }
            outcome => return outcome,
        }
        tokio::time::sleep(RETRY_INTERVAL).await;
    }
}
