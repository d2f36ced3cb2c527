//! Companions and their functions, as a spec writes them.

use schemars::JsonSchema;
use serde::Deserialize;

use super::connector::Secret;
use super::form::{Named, Text};
use super::parameter::Parameter;

/// A process beside the worker that runs user code. Give either `command` or `address`.
#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CompanionResource {
    /// The program and its arguments. No shell reads them.
    pub command: Option<Vec<Text>>,
    /// HOST:PORT on loopback, of a sidecar that someone else starts.
    pub address: Option<String>,
    /// How many to start on each worker. 1 by default.
    pub processes: Option<u32>,
    /// Its variables. It gets none of the worker's but PATH, HOME and a few like them.
    #[serde(default)]
    pub env: Named<Secret>,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Function {
    /// A companion.
    pub resource: String,
    pub name: String,
    /// Values for the function. Those in the DynamicSpec override them by name.
    #[serde(default)]
    pub parameters: Named<Parameter>,
    /// The throttlers that the function takes quota from.
    #[serde(default)]
    pub throttlers: Vec<String>,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ResourceSettings {
    /// Any text. Changing it restarts a companion.
    pub revision: Option<Text>,
}
