//! Column types, and how each is held in Arrow.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema as ArrowSchema, SchemaRef, TimeUnit};

const EXTENSION_NAME: &str = "ARROW:extension:name";
const JSON_EXTENSION: &str = "arrow.json";

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ColumnType {
    Bool,
    Int32,
    Int64,
    UInt64,
    Float64,
    Decimal { precision: u8, scale: i8 },
    String,
    Bytes,
    Date,
    Timestamp,
    Json,
    List(Box<ColumnType>),
    Struct(Vec<(String, ColumnType)>),
}

impl ColumnType {
    pub fn data_type(&self) -> DataType {
        match self {
            Self::Bool => DataType::Boolean,
            Self::Int32 => DataType::Int32,
            Self::Int64 => DataType::Int64,
            Self::UInt64 => DataType::UInt64,
            Self::Float64 => DataType::Float64,
            Self::Decimal { precision, scale } => DataType::Decimal128(*precision, *scale),
            Self::String | Self::Json => DataType::Utf8,
            Self::Bytes => DataType::Binary,
            Self::Date => DataType::Date32,
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into())),
            Self::List(item) => DataType::List(Arc::new(item.field("item"))),
            Self::Struct(fields) => {
                DataType::Struct(fields.iter().map(|(name, ty)| ty.field(name)).collect())
            }
        }
    }

    /// Arrow fields are always nullable: `required` is checked by row, so that one null is one
    /// bad record and not a failed batch.
    pub fn field(&self, name: &str) -> Field {
        let field = Field::new(name, self.data_type(), true);
        match self {
            Self::Json => field.with_metadata(HashMap::from([(
                EXTENSION_NAME.to_owned(),
                JSON_EXTENSION.to_owned(),
            )])),
            _ => field,
        }
    }
}

/// The spelling that a spec uses.
impl fmt::Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool => f.write_str("bool"),
            Self::Int32 => f.write_str("int32"),
            Self::Int64 => f.write_str("int64"),
            Self::UInt64 => f.write_str("uint64"),
            Self::Float64 => f.write_str("float64"),
            Self::Decimal { precision, scale } => write!(f, "decimal({precision},{scale})"),
            Self::String => f.write_str("string"),
            Self::Bytes => f.write_str("bytes"),
            Self::Date => f.write_str("date"),
            Self::Timestamp => f.write_str("timestamp"),
            Self::Json => f.write_str("json"),
            Self::List(item) => write!(f, "{{list: {item}}}"),
            Self::Struct(fields) => {
                let fields: Vec<_> = fields.iter().map(|(n, ty)| format!("{n}: {ty}")).collect();
                write!(f, "{{struct: {{{}}}}}", fields.join(", "))
            }
        }
    }
}

/// Whether a text field holds a `json` column.
pub fn is_json(field: &Field) -> bool {
    field.metadata().get(EXTENSION_NAME).is_some_and(|name| name == JSON_EXTENSION)
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Column {
    pub name: String,
    pub ty: ColumnType,
    pub required: bool,
    /// The property of the Kafka record that this column reads, in place of a field of its value.
    pub metadata: Option<Metadata>,
    /// What a numeric timestamp counts. Milliseconds when absent.
    pub unit: Option<TimestampUnit>,
    /// The strftime pattern of a textual timestamp or date.
    pub format: Option<String>,
    /// The zone of timestamps that name none. UTC when absent.
    pub timezone: Option<chrono_tz::Tz>,
}

impl Column {
    pub fn new(name: impl Into<String>, ty: ColumnType) -> Self {
        let name = name.into();
        Self { name, ty, required: false, metadata: None, unit: None, format: None, timezone: None }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Metadata {
    /// `string` or `bytes`.
    Key,
    /// `json`: an object of every header.
    Headers,
    /// `string` or `bytes`: the last header of this name.
    Header(String),
    /// `int64` or `uint64`.
    Offset,
    /// `int32` or `int64`.
    Partition,
    /// `timestamp`.
    Timestamp,
    /// `string`.
    Topic,
    /// `bool`: whether the record has no value.
    Tombstone,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TimestampUnit {
    Seconds,
    Milliseconds,
    Microseconds,
    Nanoseconds,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Schema {
    pub columns: Vec<Column>,
}

impl Schema {
    pub fn of<'a>(columns: impl IntoIterator<Item = (&'a str, ColumnType)>) -> Self {
        Self { columns: columns.into_iter().map(|(name, ty)| Column::new(name, ty)).collect() }
    }

    /// The schema of every stream that an `on_error` writes.
    pub fn bad_records() -> Self {
        use ColumnType::{Bytes, String, UInt64};
        Self::of([("raw", Bytes), ("origin", String), ("position", UInt64), ("error", String)])
    }

    /// The schema of the `generator` source.
    pub fn auction_bids() -> Self {
        use ColumnType::{Int64, String, Timestamp};
        Self::of([
            ("auction", Int64),
            ("bidder", Int64),
            ("price", Int64),
            ("channel", String),
            ("url", String),
            ("ts", Timestamp),
            ("extra", String),
        ])
    }

    pub fn index_of(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.name == name)
    }

    pub fn arrow(&self) -> SchemaRef {
        let fields: Vec<Field> = self.columns.iter().map(|c| c.ty.field(&c.name)).collect();
        Arc::new(ArrowSchema::new(fields))
    }
}
