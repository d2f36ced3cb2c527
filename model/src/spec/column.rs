//! Schemas, as a spec declares them.

use std::str::FromStr;

use schemars::JsonSchema;
use serde::Deserialize;

use super::diagnostics::{excerpt, unknown};
use super::form::{Named, TextOr, from_text};
use crate::schema::ColumnType;

pub type Columns = Named<TextOr<SimpleType, Column>>;
pub type Type = TextOr<SimpleType, Box<NestedType>>;

const SIMPLE_TYPES: [(&str, ColumnType); 10] = [
    ("bool", ColumnType::Bool),
    ("int64", ColumnType::Int64),
    ("int32", ColumnType::Int32),
    ("uint64", ColumnType::UInt64),
    ("float64", ColumnType::Float64),
    ("string", ColumnType::String),
    ("bytes", ColumnType::Bytes),
    ("date", ColumnType::Date),
    ("timestamp", ColumnType::Timestamp),
    ("json", ColumnType::Json),
];

#[derive(Debug, Clone, PartialEq)]
pub struct SimpleType(pub ColumnType);

from_text!(SimpleType, {
    "anyOf": [
        {"enum": SIMPLE_TYPES.map(|(name, _)| name)},
        {"type": "string", "pattern": "^decimal *\\(|\\$\\{"},
    ],
});

impl FromStr for SimpleType {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Some(arguments) = text.strip_prefix("decimal") {
            return decimal(arguments).map(Self).ok_or_else(|| {
                let rule = "write `decimal(p,s)`, with p from 1 to 38 and s from 0 to p";
                format!("`{}` is not a decimal type; {rule}", excerpt(text))
            });
        }
        let found = SIMPLE_TYPES.into_iter().find(|(name, _)| *name == text);
        found.map(|(_, ty)| Self(ty)).ok_or_else(|| {
            let others = ["decimal(p,s)", "{list: TYPE}", "{struct: {NAME: TYPE}}"];
            unknown("type", text, SIMPLE_TYPES.map(|(name, _)| name).into_iter().chain(others))
        })
    }
}

fn decimal(arguments: &str) -> Option<ColumnType> {
    let (precision, scale) =
        arguments.trim().strip_prefix('(')?.strip_suffix(')')?.split_once(',')?;
    let (precision, scale): (u8, u8) = (precision.trim().parse().ok()?, scale.trim().parse().ok()?);
    ((1..=38).contains(&precision) && scale <= precision)
        .then_some(ColumnType::Decimal { precision, scale: scale.cast_signed() })
}

/// Either a list or a struct.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NestedType {
    pub list: Option<Type>,
    #[serde(rename = "struct")]
    pub fields: Option<Named<Type>>,
}

/// A column with one of `type`, `list` and `struct`, and its options.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Column {
    #[serde(rename = "type")]
    pub ty: Option<Type>,
    pub list: Option<Type>,
    #[serde(rename = "struct")]
    pub fields: Option<Named<Type>>,
    /// Whether a null makes the record a bad one.
    pub required: Option<bool>,
    /// The property of the Kafka record to read, in place of a field of its value.
    pub metadata: Option<Metadata>,
    /// With `metadata: header`, the header's name. The column's name by default.
    pub header: Option<String>,
    /// What a numeric timestamp counts. Milliseconds by default.
    pub unit: Option<Unit>,
    /// The strftime pattern of a textual timestamp or date.
    pub format: Option<String>,
    /// The zone of timestamps that name none, such as Europe/Paris. UTC by default.
    pub timezone: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Metadata {
    Key,
    Headers,
    Header,
    Offset,
    Partition,
    Timestamp,
    Topic,
    Tombstone,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    #[serde(alias = "seconds")]
    S,
    #[serde(alias = "milliseconds")]
    Ms,
    #[serde(alias = "microseconds")]
    Us,
    #[serde(alias = "nanoseconds")]
    Ns,
}
