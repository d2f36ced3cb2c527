//! HTTP on the gRPC port: the console, the API as JSON, and metrics.

mod api;
mod caller;
mod changes;
mod graph;
mod metrics;
mod origin;
mod pages;
mod query;
mod refusal;

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{self, HeaderName, HeaderValue};
use axum::http::{Method, StatusCode, Uri};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
pub use origin::host_name;
use refusal::Refusal;
use tailrace_controller::Controller;
use tailrace_proto::control_server::Control;
use tailrace_proto::link::Listener;

use crate::console;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'";

/// On every response.
const HEADERS: [(HeaderName, &str); 6] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
    (HeaderName::from_static("cross-origin-opener-policy"), "same-origin"),
];

/// `hosts` are the names, besides `localhost`, by which it expects to be called.
pub fn for_controller(
    listener: Listener,
    hosts: Vec<String>,
    controller: Arc<Controller>,
) -> Listener {
    let routes = Router::new()
        .merge(pages::routes())
        .nest("/api/v1", api::routes())
        .route("/metrics", get(metrics::of_controller));
    console::line(&format!("the console is at {}", url(&listener)));
    attach(listener, hosts, routes.with_state(controller))
}

/// The metrics are read off the heartbeats, so the worker must use the `Control` that is returned.
pub fn for_worker(
    listener: Listener,
    hosts: Vec<String>,
    controllers: Arc<dyn Control>,
) -> (Listener, Arc<dyn Control>) {
    let heartbeats = Arc::new(metrics::Heartbeats::new(controllers));
    let routes = Router::new().route("/metrics", get(metrics::of_worker));
    (attach(listener, hosts, routes.with_state(Arc::clone(&heartbeats))), heartbeats)
}

fn attach(listener: Listener, hosts: Vec<String>, routes: Router) -> Listener {
    let tokens = listener.tokens();
    // A browser never sends a token unasked, so a server that wants one may have any name.
    let hosts = tokens.is_empty().then(|| hosts.into());
    let routes = routes
        .fallback(no_such_path)
        .method_not_allowed_fallback(no_such_method)
        .layer(Extension(tokens))
        .layer(middleware::from_fn_with_state(hosts, guard));
    listener.with_http(routes.into())
}

fn url(listener: &Listener) -> String {
    let mut address = listener.address();
    if address.ip().is_unspecified() {
        address = SocketAddr::from((Ipv4Addr::LOCALHOST, address.port()));
    }
    format!("{}://{address}/", if listener.has_tls() { "https" } else { "http" })
}

async fn guard(
    State(hosts): State<Option<Arc<[String]>>>,
    request: Request,
    next: Next,
) -> Response {
    let mut response = match origin::check(request.uri(), request.headers(), hosts.as_deref()) {
        Ok(()) => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    };
    let headers = HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value)));
    response.headers_mut().extend(headers);
    response
}

async fn no_such_path(uri: Uri) -> Refusal {
    Refusal::new(StatusCode::NOT_FOUND, "not_found", format!("there is no {}", uri.path()))
}

async fn no_such_method(method: Method) -> Refusal {
    let message = format!("this path does not take {method}; the Allow header lists what it takes");
    Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", message)
}
