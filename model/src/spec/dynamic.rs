//! The settings that may change at any time, as a spec writes them.

use std::str::FromStr;

use schemars::JsonSchema;
use serde::Deserialize;

use super::diagnostics::excerpt;
use super::form::{Named, from_text};
use super::function::ResourceSettings;
use super::parameter::Parameter;
use super::quantity::{Amount, Duration, Size, Throughput};

/// Settings that may change at any time.
#[derive(Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DynamicSpec {
    /// Rate limits, each shared by all the jobs that name it.
    pub throttlers: Named<Throttler>,
    pub resources: Named<ResourceSettings>,
    pub computations: Named<ComputationSettings>,
    pub sinks: Named<SinkSettings>,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Throttler {
    pub rate: Throughput,
    /// How far the rate may be exceeded after a rest. One second of the rate by default.
    pub burst: Option<Amount>,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ComputationSettings {
    /// The key ranges of a transform, or `auto` to follow the load. 4 by default.
    pub partitions: Option<Partitions>,
    /// The jobs of a source. One a core by default, and never more than it has partitions.
    pub desired_concurrency: Option<u32>,
    /// Warm copies of each job on other workers, ready to take over. None by default.
    pub standbys: Option<u32>,
    /// The throttler that limits what a source or a transform takes in.
    pub throttler: Option<String>,
    /// How far a source partition may run ahead of the slowest, in event time. No limit by default.
    pub max_drift: Option<Duration>,
    pub max_batch_rows: Option<u64>,
    pub max_batch_size: Option<Size>,
    /// The longest that an epoch stays open under backlog.
    pub max_batch_interval: Option<Duration>,
    /// How long a source partition must be at its end and quiet to count as idle.
    pub idle_timeout: Option<Duration>,
    pub max_message_size: Option<Size>,
    /// How long a running aggregate or a function keeps a key that is not used, in event time.
    /// For ever by default.
    pub state_ttl: Option<Duration>,
    /// Values for a function, which override those in the Spec by name.
    #[serde(default)]
    pub parameters: Named<Parameter>,
    /// How long one call of a function may take. 60s by default.
    pub timeout: Option<Duration>,
    /// How often a function may fail on a message before that is a bad record. 3 by default.
    pub tries: Option<u32>,
    /// The wait before a function's second try, which doubles for each one after. 100ms by default.
    pub retry_delay: Option<Duration>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Partitions {
    Count(u32),
    Auto,
}

from_text!(Partitions, {"anyOf": [
    {"type": "integer", "minimum": 1},
    {"type": "string", "pattern": "^auto$|^[0-9]+$|\\$\\{"},
]});

impl FromStr for Partitions {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match (text.trim(), text.trim().replace('_', "").parse()) {
            ("auto", _) => Ok(Self::Auto),
            (_, Ok(count)) => Ok(Self::Count(count)),
            _ => Err(format!("expected a whole number or `auto`, not `{}`", excerpt(text))),
        }
    }
}

impl Partitions {
    pub fn count(self) -> Option<u32> {
        match self {
            Self::Count(count) => Some(count),
            Self::Auto => None,
        }
    }
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SinkSettings {
    /// Checked, but without effect in this version.
    pub throttler: Option<String>,
    pub max_batch_rows: Option<u64>,
    pub max_batch_size: Option<Size>,
    /// The longest that a batch waits for more rows, and the time between the batches of a trickle.
    pub max_batch_interval: Option<Duration>,
    pub max_message_size: Option<Size>,
    /// A Kafka sink's codec. lz4 by default.
    pub compression: Option<Compression>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Compression {
    None,
    Gzip,
    Snappy,
    #[default]
    Lz4,
    Zstd,
}

impl Compression {
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Gzip => "gzip",
            Self::Snappy => "snappy",
            Self::Lz4 => "lz4",
            Self::Zstd => "zstd",
        }
    }
}
