//! The graph, as a spec writes it. Doc comments here are the JSON Schema's descriptions.

use schemars::JsonSchema;
use serde::Deserialize;

use super::column::Columns;
use super::connector::{Resource, Sink, Source};
use super::dynamic::DynamicSpec;
use super::form::{Name, Named, Text, TextOr};
use super::function::Function;
use super::quantity::Duration;

/// A Tailrace pipeline.
#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Pipeline {
    /// The version of the spec language: 1, which is also the default.
    pub version: Option<u32>,
    pub name: Name,
    #[serde(default)]
    pub spec: Spec,
    #[serde(default)]
    pub dynamic_spec: DynamicSpec,
}

/// The graph. It changes only while the pipeline is not running.
#[derive(Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Spec {
    pub resources: Named<Resource>,
    /// Streams whose schema is declared rather than derived.
    pub streams: Named<Stream>,
    pub computations: Named<Computation>,
    pub sinks: Named<Sink>,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Stream {
    pub schema: Columns,
}

/// A reader (with `source`), a transform (with `aggregate` or `function`), a map, or a passthrough.
#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Computation {
    /// The name that this had before, so that it keeps its state. It may stay in the spec.
    pub renamed_from: Option<Name>,
    pub source: Option<Source>,
    /// Another source. This one reads nothing until that has completed or caught up.
    pub after: Option<Name>,
    /// The source holds bad records, as a sink wrote them in JSON. Each one's `raw` is read.
    pub replay: Option<bool>,
    pub input: Option<Name>,
    /// Streams with the same columns, unless a function reads them.
    pub inputs: Option<Vec<Name>>,
    pub event_time: Option<EventTime>,
    /// A list column to turn into a row for each item, before `where` and `select`.
    pub unnest: Option<TextOr<Text, Unnest>>,
    /// A SQL condition. Rows for which it is not true are dropped.
    #[serde(rename = "where")]
    pub filter: Option<Text>,
    /// Every output column, as a SQL expression.
    pub select: Option<Named<Text>>,
    /// Columns to add or replace, as SQL expressions.
    pub derive: Option<Named<Text>>,
    /// The columns of a transform's key. With none, there is one key.
    pub group_by: Option<Vec<String>>,
    pub window: Option<Window>,
    /// Result columns, as SQL aggregates such as sum(price).
    pub aggregate: Option<Named<Text>>,
    /// User code in a companion.
    pub function: Option<Function>,
    /// The function is deterministic and has no state, so its output need not be stored.
    pub swift: Option<bool>,
    /// The stream for messages whose window has closed.
    pub late: Option<Name>,
    pub on_error: Option<OnError>,
    pub output: Option<Name>,
    /// Streams that each get every row, or that a function chooses among.
    pub outputs: Option<Vec<Name>>,
}

impl Computation {
    pub fn is_transform(&self) -> bool {
        self.aggregate.is_some() || (self.function.is_some() && self.swift != Some(true))
    }
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EventTime {
    /// A timestamp or date column of the source.
    pub column: String,
    /// How far the watermark trails the latest event. An endless source must state it.
    pub out_of_orderness: Option<Duration>,
    /// An event further ahead of the clock does not move the watermark. 10m by default.
    pub max_skew: Option<Duration>,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Unnest {
    /// A list. The item takes its place.
    pub column: String,
    /// The item's name. The list's by default.
    #[serde(rename = "as")]
    pub name: Option<String>,
    /// A column to add, for the item's place in its list, counted from 1.
    pub index: Option<String>,
    /// Whether a null or empty list gives one row with a null item, rather than none.
    pub keep_empty: Option<bool>,
}

/// Tumbling (`size`), hopping (`size` and `every`) or session (`gap`).
#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Window {
    pub size: Option<Duration>,
    pub every: Option<Duration>,
    pub gap: Option<Duration>,
}

/// Where bad records go. Without it, the first one pauses the job.
#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OnError {
    pub to: Name,
    /// The most bad records in one window of rows.
    pub max_count: Option<u64>,
    /// The largest share of bad records in one window of rows, from 0 to 1.
    pub max_ratio: Option<f64>,
    /// Rows. 1,000,000 by default, or 10,000 with `max_ratio`.
    pub window: Option<u64>,
}
