//! Tokens, and what each lets its holder call.

use std::path::Path;

use subtle::ConstantTimeEq;
use tonic::codegen::http::{HeaderMap, HeaderValue};
use tonic::metadata::AsciiMetadataValue;
use tonic::{Request, Status};

use super::{Error, read_small};

pub(super) const AUTHORIZATION: &str = "authorization";
const SCHEME: &str = "Bearer ";
const MAX_TOKEN_BYTES: usize = 4096;
/// Any other service is for workers.
const CLIENT_SERVICES: [&str; 3] = ["/tailrace.v1.Api/", "/grpc.health.", "/grpc.reflection."];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Reads and changes pipelines.
    Admin,
    /// Reads pipelines, health and reflection.
    Read,
    /// Calls `Control` and `Data`, and nothing else.
    Worker,
}

impl Role {
    /// The least that a call needs. A handler may [`require`] more.
    pub(super) fn for_path(path: &str) -> Self {
        let for_clients = CLIENT_SERVICES.iter().any(|service| path.starts_with(service));
        if for_clients { Self::Read } else { Self::Worker }
    }

    pub(super) fn permit(self, needed: Self) -> Result<(), Status> {
        if self == needed || (self, needed) == (Self::Admin, Self::Read) {
            return Ok(());
        }
        let (held, needed) = (self.name(), needed.name());
        Err(Status::permission_denied(format!(
            "this call needs the {needed} token, and was made with the {held} token"
        )))
    }

    fn name(self) -> &'static str {
        match self {
            Self::Admin => "admin",
            Self::Read => "read-only",
            Self::Worker => "worker",
        }
    }
}

/// A secret, held as the header that carries it.
#[derive(Clone)]
pub struct Token(pub(super) AsciiMetadataValue);

impl std::fmt::Debug for Token {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Token(..)")
    }
}

impl Token {
    /// White space around it is not part of it.
    pub fn new(text: &str) -> Result<Self, Error> {
        let text = text.trim();
        let fits = (1..=MAX_TOKEN_BYTES).contains(&text.len())
            && text.bytes().all(|byte| byte.is_ascii_graphic());
        let header = AsciiMetadataValue::try_from(format!("{SCHEME}{text}")).ok().filter(|_| fits);
        let mut header = header.ok_or_else(|| {
            Error(format!("a token is 1 to {MAX_TOKEN_BYTES} ASCII characters with no spaces"))
        })?;
        header.set_sensitive(true);
        Ok(Self(header))
    }

    pub fn read(path: &Path) -> Result<Self, Error> {
        Self::new(&String::from_utf8_lossy(&read_small(path)?))
            .map_err(|e| Error(format!("{}: {e}", path.display())))
    }

    fn secret(&self) -> &[u8] {
        &self.0.as_bytes()[SCHEME.len()..]
    }
}

/// Those that a server accepts. With none, it accepts every call.
#[derive(Debug, Clone, Default)]
pub struct Tokens {
    pub admin: Option<Token>,
    pub read: Option<Token>,
    pub worker: Option<Token>,
}

impl Tokens {
    pub fn is_empty(&self) -> bool {
        self.roles().next().is_none()
    }

    fn roles(&self) -> impl Iterator<Item = (Role, &Token)> {
        [(Role::Admin, &self.admin), (Role::Read, &self.read), (Role::Worker, &self.worker)]
            .into_iter()
            .filter_map(|(role, token)| Some((role, token.as_ref()?)))
    }

    pub(super) fn check_distinct(&self) -> Result<(), Error> {
        for (index, (role, token)) in self.roles().enumerate() {
            let same = self.roles().take(index).find(|(_, t)| t.secret() == token.secret());
            if let Some((other, _)) = same {
                let (other, role) = (other.name(), role.name());
                return Err(Error(format!("the {other} and {role} tokens must differ")));
            }
        }
        Ok(())
    }

    /// The role of a caller who may do what needs `needed`. There is none without tokens.
    pub fn admit(&self, headers: &HeaderMap, needed: Role) -> Result<Option<Role>, Status> {
        if self.is_empty() {
            return Ok(None);
        }
        let role = self.identify(headers.get(AUTHORIZATION).map(HeaderValue::as_bytes))?;
        role.permit(needed).map(|()| Some(role))
    }

    /// The role of a caller who sent this `authorization` header.
    fn identify(&self, header: Option<&[u8]>) -> Result<Role, Status> {
        let (_, secret) = header
            .and_then(|header| header.split_at_checked(SCHEME.len()))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case(SCHEME.as_bytes()))
            .ok_or_else(|| Status::unauthenticated("this server needs a token, and got none"))?;
        self.roles()
            .find(|(_, token)| token.secret().ct_eq(secret).into())
            .map(|(role, _)| role)
            .ok_or_else(|| Status::unauthenticated("this server does not know that token"))
    }
}

/// Passes a call made inside the process, or to a server that has no tokens.
pub fn require<T>(request: &Request<T>, role: Role) -> Result<(), Status> {
    request.extensions().get::<Role>().map_or(Ok(()), |held| held.permit(role))
}

/// Marks a call that must not gain the token of the channel that it goes through.
#[derive(Clone)]
pub(super) struct Forwarded;

/// A call on behalf of `request`'s caller, with that caller's token and deadline.
pub fn forward<T, U>(request: &Request<T>, message: U) -> Request<U> {
    let mut forwarded = Request::new(message);
    for key in [AUTHORIZATION, "grpc-timeout"] {
        if let Some(mut value) = request.metadata().get(key).cloned() {
            value.set_sensitive(key == AUTHORIZATION);
            forwarded.metadata_mut().insert(key, value);
        }
    }
    forwarded.extensions_mut().insert(Forwarded);
    forwarded
}
