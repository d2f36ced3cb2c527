//! What controllers share apart from the store: who leads, and the layout.
//!
//! Specs and target states are in the store's pipeline records alone, so that each change is one
//! write. Losing the coordinator's data costs a restart of the jobs, and nothing else.

pub mod entries;
mod etcd;

use async_trait::async_trait;
use tailrace_proto::Layout;
use tokio::sync::Mutex;

pub use etcd::{EtcdConfig, EtcdCoordinator};

use crate::Error;

/// Every write is conditional on leadership, and fails with [`Error::Deposed`] without it.
#[async_trait]
pub trait Coordinator: Send + Sync {
    /// Returns once this controller leads.
    async fn campaign(&self) -> Result<(), Error>;

    /// Renews the leadership, and returns when it cannot.
    async fn hold(&self);

    /// Whether the last renewal still holds, by this machine's clock.
    fn is_leading(&self) -> bool;

    /// Checks with the others that it still leads.
    async fn confirm_leadership(&self) -> Result<(), Error>;

    /// Lets another lead at once, if they can be told.
    async fn resign(&self);

    /// The address of the other controller that led when this one last campaigned.
    fn leader(&self) -> Option<String>;

    /// Ties the cluster to a store, or fails if it is tied to another.
    async fn bind_store(&self, id: u64) -> Result<(), Error>;

    /// The workers, the jobs and the standbys of the last layout. The rest of it may be missing.
    async fn layout(&self) -> Result<Layout, Error>;

    async fn write_layout(&self, layout: &Layout) -> Result<(), Error>;
}

/// Stands in for etcd when there is one controller, which therefore always leads.
#[derive(Default)]
pub struct InProcessCoordinator {
    layout: Mutex<Layout>,
}

#[async_trait]
impl Coordinator for InProcessCoordinator {
    async fn campaign(&self) -> Result<(), Error> {
        Ok(())
    }

    async fn hold(&self) {
        std::future::pending().await
    }

    fn is_leading(&self) -> bool {
        true
    }

    async fn confirm_leadership(&self) -> Result<(), Error> {
        Ok(())
    }

    async fn resign(&self) {}

    fn leader(&self) -> Option<String> {
        None
    }

    async fn bind_store(&self, _: u64) -> Result<(), Error> {
        Ok(())
    }

    async fn layout(&self) -> Result<Layout, Error> {
        Ok(self.layout.lock().await.clone())
    }

    async fn write_layout(&self, layout: &Layout) -> Result<(), Error> {
        self.layout.lock().await.clone_from(layout);
        Ok(())
    }
}
