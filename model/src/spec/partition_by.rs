//! The folders that a file sink sorts its rows into, as a spec writes them.

use schemars::JsonSchema;
use serde::Deserialize;

use super::form::{Text, TextOr};

/// A column's name, or a period of a time column.
pub type PartitionBy = TextOr<Text, TimePartition>;

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TimePartition {
    /// A timestamp or date column.
    pub column: String,
    /// In UTC.
    pub every: Period,
    /// What stands before the `=` in a folder's name. COLUMN_PERIOD by default.
    #[serde(rename = "as")]
    pub name: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Period {
    Year,
    Month,
    Day,
    Hour,
}
