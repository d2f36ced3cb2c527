//! The listening end of a link.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;
use tonic::body::Body;
use tonic::codegen::{BoxFuture, Service, http};
use tonic::service::Routes;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;

use super::{
    CONNECTION_WINDOW, Error, HANDSHAKE_TIMEOUT, HTTP2_FRAME, PING_INTERVAL, PING_TIMEOUT, Role,
    STREAM_WINDOW, TlsFiles, Tokens, root_cause,
};

const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("descriptors");
const MAX_STREAMS: u32 = 1024;
/// After a failure to accept, which is mostly a lack of file descriptors.
const ACCEPT_RETRY: Duration = Duration::from_millis(50);

#[derive(Debug, Clone, Default)]
pub struct ServerSettings {
    pub tokens: Tokens,
    pub tls: TlsFiles,
    pub require_client_cert: bool,
    /// Listen beyond loopback even without both tokens and TLS.
    pub insecure: bool,
}

impl ServerSettings {
    /// Refuses what `bind` would, short of binding.
    pub fn check(&self, address: SocketAddr) -> Result<(), Error> {
        self.server(address).map(drop)
    }

    /// Needs a Tokio runtime.
    pub fn bind(&self, address: SocketAddr) -> Result<Listener, Error> {
        let (server, tls) = self.server(address)?;
        let failed = |e| Error(format!("cannot listen on {address}: {e}"));
        let incoming = TcpIncoming::bind(address).map_err(failed)?.with_nodelay(Some(true));
        let address = incoming.local_addr().map_err(failed)?;
        let tokens = Arc::new(self.tokens.clone());
        Ok(Listener { server, tls, incoming, address, tokens, http: None })
    }

    fn server(&self, address: SocketAddr) -> Result<(Server, Option<TlsAcceptor>), Error> {
        self.tokens.check_distinct()?;
        let tls = self.tls.server(self.require_client_cert)?;
        let lacks = match (self.tokens.is_empty(), tls.is_none()) {
            (true, true) => Some("tokens and TLS"),
            (true, false) => Some("tokens"),
            (false, true) => Some("TLS"),
            (false, false) => None,
        };
        let exposed = !address.ip().to_canonical().is_loopback();
        if let Some(lacks) = lacks.filter(|_| exposed && !self.insecure) {
            return Err(Error(format!(
                "{address} is not a loopback address, and other machines could call it: \
                 set up {lacks}, or pass --insecure"
            )));
        }
        let server = Server::builder()
            .http2_keepalive_interval(Some(PING_INTERVAL))
            .http2_keepalive_timeout(Some(PING_TIMEOUT))
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_frame_size(HTTP2_FRAME)
            .max_concurrent_streams(MAX_STREAMS)
            // A worker with news drops its heartbeat, so resets are ordinary.
            .http2_max_pending_accept_reset_streams(Some(MAX_STREAMS as usize));
        Ok((server, tls))
    }
}

pub struct Listener {
    server: Server,
    tls: Option<TlsAcceptor>,
    incoming: TcpIncoming,
    address: SocketAddr,
    tokens: Arc<Tokens>,
    http: Option<Routes>,
}

impl Listener {
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn has_tls(&self) -> bool {
        self.tls.is_some()
    }

    pub fn tokens(&self) -> Arc<Tokens> {
        Arc::clone(&self.tokens)
    }

    /// Sends every request that is not gRPC to `routes`, which must check the tokens themselves.
    pub fn with_http(self, routes: Routes) -> Self {
        Self { server: self.server.accept_http1(true), http: Some(routes.prepare()), ..self }
    }

    /// Serves `routes`, health and reflection, all behind the tokens. Returns only if it fails.
    pub async fn serve(self, routes: Routes) -> Error {
        let Self { server, tls, incoming, address, tokens, http } = self;
        let failed = |cause| Error(format!("no longer listening on {address}: {cause}"));
        let reflection = || {
            tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(DESCRIPTORS)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        };
        let routes = match (reflection().build_v1(), reflection().build_v1alpha()) {
            (Ok(v1), Ok(v1alpha)) => routes.add_service(v1).add_service(v1alpha),
            (Err(e), _) | (_, Err(e)) => return failed(root_cause(&e)),
        };
        let (_reporter, health) = tonic_health::server::health_reporter();
        let guard = Guard { routes: routes.add_service(health).prepare(), http, tokens };
        let ended = match tls {
            None => server.serve_with_incoming(guard, incoming).await,
            Some(tls) => {
                let (sender, secured) = mpsc::channel(1);
                let secured = ReceiverStream::new(secured).map(Ok::<_, Infallible>);
                tokio::select! {
                    ended = server.serve_with_incoming(guard, secured) => ended,
                    () = shake_hands(incoming, tls, sender) => Ok(()),
                }
            }
        };
        failed(ended.map_or_else(|e| root_cause(&e), |()| "the socket closed".to_owned()))
    }
}

/// Each in a task of its own, so that a silent caller holds up no other.
async fn shake_hands(
    mut incoming: TcpIncoming,
    tls: TlsAcceptor,
    secured: mpsc::Sender<TlsStream<TcpStream>>,
) {
    while let Some(accepted) = incoming.next().await {
        let Ok(stream) = accepted else {
            tokio::time::sleep(ACCEPT_RETRY).await;
            continue;
        };
        let (handshake, secured) = (tls.accept(stream), secured.clone());
        tokio::spawn(async move {
            if let Ok(Ok(stream)) = tokio::time::timeout(HANDSHAKE_TIMEOUT, handshake).await {
                drop(secured.send(stream).await);
            }
        });
    }
}

/// tonic would take any POST, which any web page can send. A browser sends this type only to a
/// page's own origin, and speaks HTTP/2 only to a server whose certificate has that origin's name.
fn is_grpc(request: &http::Request<Body>) -> bool {
    let kind = request.headers().get(http::header::CONTENT_TYPE);
    request.version() == http::Version::HTTP_2
        && kind.is_some_and(|kind| kind.as_bytes().starts_with(b"application/grpc"))
}

/// Checks the token before any service sees the call, or its body is read.
#[derive(Clone)]
struct Guard {
    routes: Routes,
    http: Option<Routes>,
    tokens: Arc<Tokens>,
}

impl Guard {
    fn admit(&self, request: &mut http::Request<Body>) -> Result<(), Status> {
        let needed = Role::for_path(request.uri().path());
        if let Some(role) = self.tokens.admit(request.headers(), needed)? {
            request.extensions_mut().insert(role);
        }
        Ok(())
    }
}

impl Service<http::Request<Body>> for Guard {
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<Self::Response, Infallible>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Service::<http::Request<Body>>::poll_ready(&mut self.routes, context)
    }

    fn call(&mut self, mut request: http::Request<Body>) -> Self::Future {
        if let Some(http) = self.http.as_mut().filter(|_| !is_grpc(&request)) {
            return Box::pin(http.call(request));
        }
        match self.admit(&mut request) {
            Ok(()) => Box::pin(self.routes.call(request)),
            Err(refusal) => Box::pin(std::future::ready(Ok(refusal.into_http()))),
        }
    }
}
