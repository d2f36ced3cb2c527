//! Formats whose records need a schema of their own, and envelopes.

use super::{Format, Secret};

/// The `bool` column that a stream of changes has beside those of its table.
pub const DELETED: &str = "_deleted";
/// What Debezium writes in place of a large value that an update has left alone.
pub const UNCHANGED: &str = "__debezium_unavailable_value";

/// Where the schema that a record was written with is found.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum WriterSchema {
    /// Records are bare. `message_type` is only for Protobuf.
    File { path: String, message_type: Option<String> },
    /// Each record starts with a zero byte and its schema's id.
    Registry(Box<Registry>),
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Registry {
    pub url: String,
    pub login: Option<RegistryLogin>,
    pub ca: Option<Secret>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum RegistryLogin {
    Basic { username: Secret, password: Secret },
    Bearer(Secret),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Debezium {
    /// JSON or Avro.
    pub format: Box<Format>,
    /// Whether a decimal in JSON with no schema is its digits, rather than base64.
    pub decimals_as_text: bool,
}

impl Format {
    /// Whether `other` differs at most in what may be corrected while a job is paused.
    pub fn is_like(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Avro(_), Self::Avro(_)) | (Self::Protobuf(_), Self::Protobuf(_)) => true,
            (Self::Debezium(a), Self::Debezium(b)) => a.format.is_like(&b.format),
            _ => self == other,
        }
    }
}
