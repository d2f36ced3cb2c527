//! Where files are, and the folders that a sink sorts them into.

use super::Secret;
pub use crate::spec::partition_by::Period;

pub const S3_SCHEME: &str = "s3://";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct S3Resource {
    pub endpoint: String,
    pub region: String,
    /// Requests are not signed when absent.
    pub keys: Option<S3Keys>,
    pub ca: Option<Secret>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct S3Keys {
    pub access_key_id: Secret,
    pub secret_access_key: Secret,
    pub session_token: Option<Secret>,
}

/// One level of folders, each named `NAME=VALUE`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PartitionBy {
    pub name: String,
    pub column: String,
    /// For a `timestamp` or `date` column.
    pub period: Option<Period>,
}

/// The bucket and the key of `s3://BUCKET/KEY`.
pub fn split_s3_path(path: &str) -> Option<(&str, &str)> {
    let rest = path.strip_prefix(S3_SCHEME)?;
    Some(rest.split_once('/').unwrap_or((rest, "")))
}
