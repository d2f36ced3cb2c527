//! What the connectors that speak HTTP share: a runtime for their requests, and TLS.

use std::error::Error;
use std::sync::LazyLock;
use std::time::Duration;

use tailrace_model::fault::Fault;
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinHandle;

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Apart from the worker's, so that a connector may block on it from any thread.
static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
    Builder::new_multi_thread().worker_threads(2).thread_name("http").enable_all().build()
});

/// A request that is under way. Dropping it gives the request up.
pub struct Pending<T>(JoinHandle<T>);

impl<T> Pending<T> {
    pub fn wait(mut self) -> Result<T, Fault> {
        futures::executor::block_on(&mut self.0)
            .map_err(|error| Fault::retry("internal", format!("a request was lost: {error}")))
    }
}

impl<T> Drop for Pending<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}

pub fn start<T: Send + 'static>(
    request: impl Future<Output = T> + Send + 'static,
) -> Result<Pending<T>, Fault> {
    match &*RUNTIME {
        Ok(runtime) => Ok(Pending(runtime.spawn(request))),
        Err(error) => {
            Err(Fault::needs_person("internal", format!("cannot start threads: {error}")))
        }
    }
}

pub fn run<T: Send + 'static>(
    request: impl Future<Output = T> + Send + 'static,
) -> Result<T, Fault> {
    start(request)?.wait()
}

/// Must come before a client is built, which otherwise panics.
pub fn prepare_tls() {
    // It fails only if one is installed already.
    #[expect(deprecated, reason = "every other link uses ring too")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// An error and those behind it, outermost first.
pub fn causes<'a>(
    error: &'a (dyn Error + 'static),
) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

/// The outer errors of a failed request only repeat its address.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    causes(error).last().unwrap_or(error).to_string()
}
