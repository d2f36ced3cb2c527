//! Where a source finds its records' schemas, and what is wrapped around its rows.

use schemars::JsonSchema;
use serde::Deserialize;

use super::connector::Secret;

/// A server with the API of Confluent's Schema Registry.
#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RegistryResource {
    /// Such as https://registry.example.com:8081.
    pub url: String,
    pub username: Option<Secret>,
    pub password: Option<Secret>,
    /// A bearer token, in place of a username and a password.
    pub token: Option<Secret>,
    /// The PEM certificates to trust in place of the system's.
    pub ca: Option<Secret>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Envelope {
    Debezium,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DecimalHandling {
    Precise,
    String,
}

/// The fields that only a source has beside its `format`.
#[derive(Default)]
pub struct EncodingOptions<'a> {
    pub schema_registry: Option<&'a str>,
    pub schema_file: Option<&'a str>,
    pub message_type: Option<&'a str>,
    pub envelope: Option<Envelope>,
    pub decimal_handling: Option<DecimalHandling>,
}
