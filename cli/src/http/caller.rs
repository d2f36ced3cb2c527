//! Who is calling. The controller is reached only through a [`Caller`], so no handler can forget
//! the token.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, header};
use tailrace_controller::Controller;
use tailrace_proto::link::{Role, Tokens};
use tonic::metadata::MetadataMap;
use tonic::{Request, Status};

use super::refusal::Refusal;

/// Makes one of the API's calls for a [`Caller`]. The controller checks the caller's role, and
/// passes the call on if it does not lead.
macro_rules! call {
    ($caller:expr, $call:ident, $message:expr) => {
        tailrace_proto::api_server::Api::$call(&**$caller.server(), $caller.request($message))
            .await
            .map(tonic::Response::into_inner)
    };
}
pub(super) use call;

/// Somebody who may at least read what `S` serves.
pub struct Caller<S = Arc<Controller>> {
    server: S,
    /// Absent if the server has no tokens.
    pub role: Option<Role>,
    authorization: HeaderMap,
}

impl<S> Caller<S> {
    pub fn server(&self) -> &S {
        &self.server
    }

    pub fn request<T>(&self, message: T) -> Request<T> {
        let mut request = Request::new(message);
        *request.metadata_mut() = MetadataMap::from_headers(self.authorization.clone());
        if let Some(role) = self.role {
            request.extensions_mut().insert(role);
        }
        request
    }
}

impl<S: Clone + Send + Sync> FromRequestParts<S> for Caller<S> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, server: &S) -> Result<Self, Refusal> {
        let tokens = parts.extensions.get::<Arc<Tokens>>();
        let tokens = tokens.ok_or_else(|| Status::internal("this route has no tokens to check"))?;
        let role = tokens.admit(&parts.headers, Role::Read)?;
        let token = parts.headers.get(header::AUTHORIZATION).cloned();
        let authorization = token.map(|token| (header::AUTHORIZATION, token)).into_iter().collect();
        Ok(Self { server: server.clone(), role, authorization })
    }
}
