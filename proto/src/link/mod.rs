//! The links between Tailrace's processes: who may call, TLS, and the transport's settings.

mod access;
mod client;
mod server;
#[cfg(test)]
mod tests;
mod tls;

use std::path::Path;
use std::time::Duration;

pub use access::{Role, Token, Tokens, forward, require};
pub use client::{Address, Channel, Credentials};
pub use server::{Listener, ServerSettings};
pub use tls::TlsFiles;

/// The metadata in which a controller that does not lead gives the leader's address.
pub const LEADER_KEY: &str = "tailrace-leader";
/// The metadata in which a worker gives the id of its store.
pub const STORE_KEY: &str = "tailrace-store";
/// For `max_decoding_message_size`, on every generated client and server: tonic's own limit is
/// below one large row or layout.
pub const MAX_MESSAGE_BYTES: usize = 256 << 20;

/// A quarter of the connection's, so a stream that nobody reads leaves room for the others.
const STREAM_WINDOW: u32 = 4 << 20;
const CONNECTION_WINDOW: u32 = 4 * STREAM_WINDOW;
const HTTP2_FRAME: u32 = 256 << 10;
/// A frozen process's kernel keeps its connections open, so only a ping finds it out.
const PING_INTERVAL: Duration = Duration::from_secs(2);
const PING_TIMEOUT: Duration = Duration::from_secs(5);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);

/// A setting that cannot be used. Never holds a secret.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error(String);

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

/// Whether a call failed in its connection, and not by the server's answer.
pub fn is_transport(status: &tonic::Status) -> bool {
    std::error::Error::source(status).is_some()
}

/// A failed call in one line. The cause of a transport error is only in its sources.
pub fn describe(status: &tonic::Status) -> String {
    match std::error::Error::source(status) {
        Some(source) => root_cause(source),
        None if status.message().is_empty() => status.code().description().to_owned(),
        None => status.message().to_owned(),
    }
}

fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}

/// Reads a token or PEM file, which a device or a wrong path could make endless.
fn read_small(path: &Path) -> Result<Vec<u8>, Error> {
    use std::io::Read;
    const MAX_BYTES: u64 = 4 << 20;
    let mut bytes = Vec::new();
    match std::fs::File::open(path).and_then(|f| f.take(MAX_BYTES + 1).read_to_end(&mut bytes)) {
        Ok(read) if read as u64 <= MAX_BYTES => Ok(bytes),
        Ok(_) => Err(Error(format!("{} is larger than {} MiB", path.display(), MAX_BYTES >> 20))),
        Err(e) => Err(Error(format!("cannot read {}: {e}", path.display()))),
    }
}
