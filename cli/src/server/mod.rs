//! The commands that serve, and what a controller and a worker do alike when they start.

mod access;
pub mod controller;
mod policy;
mod probes;
pub mod worker;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

pub use access::{AccessArgs, listen_address};
use probes::Probes;
use tailrace_proto::link::{self, Address, Credentials, Listener, ServerSettings, Token};
use tailrace_store::{Store, StoreError};
use tokio::runtime::Runtime;
use tracing::{info, warn};

use crate::console;
use crate::exit::Failure;

const STORE_RETRY: Duration = Duration::from_millis(250);
/// How long connectors get to close. All that matters is durable without that.
const SHUTDOWN_PATIENCE: Duration = Duration::from_millis(1500);

pub fn serve(
    runtime: Runtime,
    server: impl Future<Output = Result<(), Failure>>,
) -> Result<(), Failure> {
    let outcome = runtime.block_on(server);
    runtime.shutdown_timeout(SHUTDOWN_PATIENCE);
    outcome
}

#[derive(clap::Args)]
struct MemberArgs {
    /// The cluster's store: postgres://USER@HOST/DATABASE, or s3://BUCKET/PREFIX with its keys in
    /// AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY
    #[arg(long, value_name = "URL", env = "TAILRACE_STORE", hide_env_values = true)]
    store: String,
    /// Where the others reach this process [default: the address that it listens on]
    #[arg(long, value_name = "ADDR", env = "TAILRACE_ADVERTISE")]
    advertise: Option<Address>,
    /// The name in the others' certificates [default: the host of the address that is called]
    #[arg(long, value_name = "NAME", env = "TAILRACE_TLS_SERVER_NAME", requires = "tls_cert_file")]
    tls_server_name: Option<String>,
    /// Answer /healthz and /readyz on this address, over plain HTTP and with no token
    #[arg(long, value_name = "ADDR", env = "TAILRACE_PROBE_LISTEN", value_parser = listen_address)]
    probe_listen: Option<SocketAddr>,
    #[command(flatten)]
    access: AccessArgs,
}

/// A process of a cluster, with its port bound.
struct Member {
    settings: ServerSettings,
    store: Arc<dyn Store>,
    listener: Listener,
    advertise: String,
    /// The names by which it expects to be called.
    hosts: Vec<String>,
    probes: Probes,
}

impl MemberArgs {
    async fn open(&self, listen: SocketAddr) -> Result<Member, Failure> {
        let settings = self.access.settings(listen)?;
        if !settings.tokens.is_empty() && settings.tokens.worker.is_none() {
            return Err(wrong("a cluster with tokens needs --worker-token-file"));
        }
        if listen.ip().is_unspecified() && self.advertise.is_none() {
            return Err(wrong(format!("nobody can call {listen}: give --advertise HOST:PORT")));
        }
        // The text is not repeated, since a mistyped URL may hold a password.
        if !self.store.contains("://") {
            return Err(wrong(
                "a cluster needs a store that all its processes share, and a directory is not \
                 one: give --store postgres://USER@HOST/DATABASE or s3://BUCKET/PREFIX, or use \
                 `tailrace run`",
            ));
        }
        let store = tailrace_store::open(&self.store).await.map_err(wrong)?;
        let listener = settings.bind(listen).map_err(failed)?;
        let advertise = match &self.advertise {
            Some(address) => address.to_string(),
            None => listener.address().to_string(),
        };
        let mut hosts = self.access.allow_host.clone();
        hosts.extend(self.advertise.iter().map(|address| address.host().to_owned()));
        let probes = Probes::serve(self.probe_listen).await?;
        Ok(Member { settings, store, listener, advertise, hosts, probes })
    }

    /// For calling the cluster's other servers.
    fn credentials(
        &self,
        token: Option<Token>,
        settings: &ServerSettings,
    ) -> Result<Credentials, Failure> {
        let credentials = Credentials::new(token, &settings.tls).map_err(wrong)?;
        let named = credentials.expecting(self.tls_server_name.clone());
        named.map_err(|error| wrong(format!("--tls-server-name: {error}")))
    }
}

/// Tests and scripts read this line, whatever is logged.
pub fn announce(listener: &Listener) {
    console::line(&format!("listening on {}", listener.address()));
}

/// Waits for the store to be up.
async fn store_id(store: &dyn Store) -> Result<u64, Failure> {
    let mut waited = false;
    loop {
        match store.id().await {
            Err(StoreError::Unavailable(cause)) => {
                if !std::mem::replace(&mut waited, true) {
                    warn!("waiting for the store: {cause}");
                }
                tokio::time::sleep(STORE_RETRY).await;
            }
            Ok(id) if waited => {
                info!("reached the store");
                return Ok(id);
            }
            answer => return Ok(answer?),
        }
    }
}

fn wrong(error: impl ToString) -> Failure {
    Failure::Wrong(error.to_string())
}

pub fn failed(error: link::Error) -> Failure {
    Failure::Failed(error.to_string())
}
