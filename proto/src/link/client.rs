//! The calling end of a link.

use std::str::FromStr;
use std::time::Duration;

use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{ClientTlsConfig, Endpoint, Uri};
use tonic::{Request, Status};

use super::access::{AUTHORIZATION, Forwarded};
use super::{
    CONNECTION_WINDOW, Error, HANDSHAKE_TIMEOUT, HTTP2_FRAME, PING_INTERVAL, PING_TIMEOUT,
    STREAM_WINDOW, TlsFiles, Token, root_cause,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// For any generated client. Its clones share one connection, which is made again when it breaks.
pub type Channel = InterceptedService<tonic::transport::Channel, Bearer>;

/// `HOST:PORT`. After `https://` it is reached with TLS even if no TLS file is set.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Address {
    host: String,
    port: u16,
    https: bool,
}

impl Address {
    pub fn host(&self) -> &str {
        &self.host
    }
}

impl FromStr for Address {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let https = text.strip_prefix("https://");
        let rest = https.or(text.strip_prefix("http://")).unwrap_or(text);
        let parse = || {
            let uri: Uri = format!("http://{rest}").parse().ok()?;
            let (host, port) = (uri.host().filter(|host| !host.is_empty())?, uri.port_u16()?);
            (rest.strip_suffix('/').unwrap_or(rest) == format!("{host}:{port}")).then(|| Self {
                host: host.to_owned(),
                port,
                https: https.is_some(),
            })
        };
        parse().ok_or_else(|| Error("expected a host and a port, such as 127.0.0.1:7400".into()))
    }
}

impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{}:{}", if self.https { "https://" } else { "" }, self.host, self.port)
    }
}

/// What a caller presents, and whom it trusts. The default is no token and no TLS.
#[derive(Clone, Default)]
pub struct Credentials {
    token: Option<Token>,
    tls: Option<ClientTlsConfig>,
    server_name: Option<String>,
}

impl std::fmt::Debug for Credentials {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Credentials(..)")
    }
}

impl Credentials {
    /// Reads the files now.
    pub fn new(token: Option<Token>, tls: &TlsFiles) -> Result<Self, Error> {
        Self { token, tls: tls.client()?, server_name: None }.checked()
    }

    /// Servers' certificates must have this name, if there is one, rather than their addresses'.
    pub fn expecting(self, server_name: Option<String>) -> Result<Self, Error> {
        Self { server_name, ..self }.checked()
    }

    /// Builds the TLS settings without connecting, so that a bad key is refused at the start.
    fn checked(self) -> Result<Self, Error> {
        self.endpoint(&Address { host: "localhost".into(), port: 0, https: false })?;
        Ok(self)
    }

    /// Connects at the first call. Needs a Tokio runtime.
    pub fn connect(&self, address: &str) -> Result<Channel, Error> {
        let channel = self.endpoint(&address.parse()?)?.connect_lazy();
        Ok(InterceptedService::new(channel, Bearer(self.token.clone())))
    }

    fn endpoint(&self, Address { host, port, https }: &Address) -> Result<Endpoint, Error> {
        let system = || https.then(|| ClientTlsConfig::new().with_native_roots());
        let tls = self.tls.clone().or_else(system);
        let scheme = if tls.is_some() { "https" } else { "http" };
        let endpoint = Endpoint::from_shared(format!("{scheme}://{host}:{port}"))
            .map_err(|e| Error(root_cause(&e)))?
            .tcp_nodelay(true)
            .connect_timeout(CONNECT_TIMEOUT)
            .http2_keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PING_TIMEOUT)
            .keep_alive_while_idle(true)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_frame_size(HTTP2_FRAME);
        let Some(tls) = tls else { return Ok(endpoint) };
        let name = self.server_name.as_deref().unwrap_or(host.trim_matches(['[', ']']));
        let tls = tls.domain_name(name).timeout(HANDSHAKE_TIMEOUT);
        endpoint.tls_config(tls).map_err(|e| Error(format!("cannot use TLS: {}", root_cause(&e))))
    }
}

/// Adds the token to each call.
#[derive(Debug, Clone)]
pub struct Bearer(Option<Token>);

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if let (Some(Token(header)), None) = (&self.0, request.extensions().get::<Forwarded>()) {
            request.metadata_mut().insert(AUTHORIZATION, header.clone());
        }
        Ok(request)
    }
}
