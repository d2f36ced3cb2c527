//! `/healthz` and `/readyz`, on a port of their own. Anyone may call them, so they say only yes or no.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use tokio::net::TcpListener;
use tracing::info;

use crate::exit::Failure;

#[derive(Clone, Default)]
pub struct Probes(Arc<Milestones>);

/// Each is passed once, so no outage elsewhere makes a server unready.
#[derive(Default)]
struct Milestones {
    ready: OnceLock<()>,
    leaving: OnceLock<()>,
}

impl Probes {
    /// With no `address`, nobody is answered.
    pub async fn serve(address: Option<SocketAddr>) -> Result<Self, Failure> {
        let probes = Self::default();
        let Some(address) = address else { return Ok(probes) };
        let failed = |e| Failure::Failed(format!("cannot answer probes on {address}: {e}"));
        let listener = TcpListener::bind(address).await.map_err(failed)?;
        info!("answering probes on {}", listener.local_addr().map_err(failed)?);
        // That the runtime answers is all of health: a restart cures no outage of another server.
        let routes = Router::new()
            .route("/healthz", get(async || "ok\n"))
            .route("/readyz", get(readyz))
            .with_state(probes.clone());
        tokio::spawn(axum::serve(listener, routes).into_future());
        Ok(probes)
    }

    pub async fn ready_after(&self, condition: impl Future<Output = ()>) -> Infallible {
        condition.await;
        let _ = self.0.ready.set(());
        info!("ready");
        std::future::pending().await
    }

    pub fn leave(&self) {
        let _ = self.0.leaving.set(());
    }
}

async fn readyz(State(Probes(passed)): State<Probes>) -> (StatusCode, &'static str) {
    match (passed.ready.get(), passed.leaving.get()) {
        (Some(()), None) => (StatusCode::OK, "ok\n"),
        _ => (StatusCode::SERVICE_UNAVAILABLE, "not ready\n"),
    }
}
