//! Which of a stream's types fit which of a table's, and in what form their values travel.

use tailrace_model::schema::ColumnType;
use tokio_postgres::types::Type;

/// The type of a table's column. That of a domain is its base type.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Kind {
    Bool,
    Int2,
    Int4,
    Int8,
    Float4,
    Float8,
    /// With its precision and scale, if it has ones that a `decimal` can.
    Numeric(Option<(u8, i8)>),
    /// Or an enum, whose binary form is its label.
    Text,
    Bytea,
    Date,
    /// With or without a zone. One without holds UTC.
    Timestamp,
    Json,
    Jsonb,
    Uuid,
    Array(Box<Kind>),
    Other,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Wire {
    Bool,
    Int2,
    Int4,
    Int8,
    Float4,
    Float8,
    Numeric,
    Text,
    Bytea,
    Date,
    Timestamp,
    Jsonb,
    Uuid,
    /// Text that the server must parse, which binary `COPY` cannot have it do.
    Parsed,
    /// The same, for a list written as an array's literal.
    Literal,
}

impl Kind {
    pub fn of(oid: u32, modifier: i32) -> Self {
        match Type::from_oid(oid) {
            Some(Type::BOOL) => Self::Bool,
            Some(Type::INT2) => Self::Int2,
            Some(Type::INT4) => Self::Int4,
            Some(Type::INT8) => Self::Int8,
            Some(Type::FLOAT4) => Self::Float4,
            Some(Type::FLOAT8) => Self::Float8,
            Some(Type::NUMERIC) => {
                let (precision, scale) = ((modifier - 4) >> 16, (modifier - 4) & 0xffff);
                let fits = (1..=38).contains(&precision) && scale <= precision;
                Self::Numeric(fits.then_some((precision as u8, scale as i8)))
            }
            Some(Type::TEXT | Type::VARCHAR | Type::BPCHAR) => Self::Text,
            Some(Type::BYTEA) => Self::Bytea,
            Some(Type::DATE) => Self::Date,
            Some(Type::TIMESTAMP | Type::TIMESTAMPTZ) => Self::Timestamp,
            Some(Type::JSON) => Self::Json,
            Some(Type::JSONB) => Self::Jsonb,
            Some(Type::UUID) => Self::Uuid,
            _ => Self::Other,
        }
    }

    /// What a record's field is decoded as, to fill such a column with no loss.
    pub fn column_type(&self) -> ColumnType {
        match self {
            Self::Bool => ColumnType::Bool,
            Self::Int2 | Self::Int4 => ColumnType::Int32,
            Self::Int8 => ColumnType::Int64,
            Self::Float4 | Self::Float8 => ColumnType::Float64,
            &Self::Numeric(Some((precision, scale))) => ColumnType::Decimal { precision, scale },
            Self::Numeric(None) | Self::Text | Self::Uuid | Self::Other => ColumnType::String,
            Self::Bytea => ColumnType::Bytes,
            Self::Date => ColumnType::Date,
            Self::Timestamp => ColumnType::Timestamp,
            Self::Json | Self::Jsonb => ColumnType::Json,
            Self::Array(item) => ColumnType::List(Box::new(item.column_type())),
        }
    }
}

impl Wire {
    /// Nothing if values of `ty` do not belong in such a column.
    pub fn between(ty: &ColumnType, kind: &Kind) -> Option<Self> {
        use ColumnType::{
            Bool, Bytes, Date, Decimal, Float64, Int32, Int64, Json, List, String, Struct,
            Timestamp, UInt64,
        };
        Some(match (ty, kind) {
            (Bool, Kind::Bool) => Self::Bool,
            (Int32 | Int64 | UInt64, Kind::Int2) => Self::Int2,
            (Int32 | Int64 | UInt64, Kind::Int4) => Self::Int4,
            (Int32 | Int64 | UInt64, Kind::Int8) => Self::Int8,
            (Int32 | Int64 | UInt64 | Float64, Kind::Float4) => Self::Float4,
            (Int32 | Int64 | UInt64 | Float64, Kind::Float8) => Self::Float8,
            (Int32 | Int64 | UInt64 | Decimal { scale: 0.., .. }, Kind::Numeric(_)) => {
                Self::Numeric
            }
            (Bytes | String, Kind::Bytea) => Self::Bytea,
            (Bytes, _) => return None,
            (Date, Kind::Date) => Self::Date,
            (Timestamp, Kind::Timestamp) => Self::Timestamp,
            (_, Kind::Text) | (String | Json | List(_) | Struct(_), Kind::Json) => Self::Text,
            (String | Json | List(_) | Struct(_), Kind::Jsonb) => Self::Jsonb,
            (String, Kind::Uuid) => Self::Uuid,
            (List(item), Kind::Array(kind)) => {
                Self::between(item, kind).and(Some(Self::Literal))?
            }
            (String, _)
            | (Date, Kind::Timestamp)
            | (Float64 | Decimal { .. }, Kind::Numeric(_) | Kind::Float4 | Kind::Float8)
            | (Decimal { scale: 0, .. }, Kind::Int2 | Kind::Int4 | Kind::Int8) => Self::Parsed,
            _ => return None,
        })
    }

    pub fn is_parsed(self) -> bool {
        matches!(self, Self::Parsed | Self::Literal)
    }

    /// The type of a value, and of an array of them.
    pub fn types(self) -> (Type, Type) {
        match self {
            Self::Bool => (Type::BOOL, Type::BOOL_ARRAY),
            Self::Int2 => (Type::INT2, Type::INT2_ARRAY),
            Self::Int4 => (Type::INT4, Type::INT4_ARRAY),
            Self::Int8 => (Type::INT8, Type::INT8_ARRAY),
            Self::Float4 => (Type::FLOAT4, Type::FLOAT4_ARRAY),
            Self::Float8 => (Type::FLOAT8, Type::FLOAT8_ARRAY),
            Self::Numeric => (Type::NUMERIC, Type::NUMERIC_ARRAY),
            Self::Text | Self::Parsed | Self::Literal => (Type::TEXT, Type::TEXT_ARRAY),
            Self::Bytea => (Type::BYTEA, Type::BYTEA_ARRAY),
            Self::Date => (Type::DATE, Type::DATE_ARRAY),
            Self::Timestamp => (Type::TIMESTAMPTZ, Type::TIMESTAMPTZ_ARRAY),
            Self::Jsonb => (Type::JSONB, Type::JSONB_ARRAY),
            Self::Uuid => (Type::UUID, Type::UUID_ARRAY),
        }
    }
}

/// The type that a created table has for a column of `ty`.
pub fn declaration(ty: &ColumnType) -> String {
    match ty {
        ColumnType::Bool => "boolean".to_owned(),
        ColumnType::Int32 => "integer".to_owned(),
        ColumnType::Int64 => "bigint".to_owned(),
        ColumnType::UInt64 => "numeric(20,0)".to_owned(),
        ColumnType::Float64 => "double precision".to_owned(),
        ColumnType::Decimal { precision, scale } => format!("numeric({precision},{scale})"),
        ColumnType::String => "text".to_owned(),
        ColumnType::Bytes => "bytea".to_owned(),
        ColumnType::Date => "date".to_owned(),
        ColumnType::Timestamp => "timestamptz".to_owned(),
        ColumnType::List(item)
            if !matches!(**item, ColumnType::List(_) | ColumnType::Struct(_)) =>
        {
            format!("{}[]", declaration(item))
        }
        ColumnType::Json | ColumnType::List(_) | ColumnType::Struct(_) => "jsonb".to_owned(),
    }
}
