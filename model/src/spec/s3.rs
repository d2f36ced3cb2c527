//! An S3 resource, as a spec writes it.

use schemars::JsonSchema;
use serde::Deserialize;

use super::connector::Secret;

/// Amazon S3, or a server that speaks its protocol.
#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct S3Resource {
    /// Such as https://s3.example.com. Amazon's, for the region, by default.
    pub endpoint: Option<String>,
    /// us-east-1 by default.
    pub region: Option<String>,
    pub access_key_id: Option<Secret>,
    pub secret_access_key: Option<Secret>,
    /// For temporary keys.
    pub session_token: Option<Secret>,
    /// Whether to go without keys, as a public bucket allows.
    pub anonymous: Option<bool>,
    /// The PEM certificates to trust in place of the system's.
    pub ca: Option<Secret>,
}
