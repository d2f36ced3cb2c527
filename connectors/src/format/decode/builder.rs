//! One column under construction. Arrow's own builders cannot take a value back, which a bad
//! record and a repeated key both need.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, BooleanArray, ListArray, NullBufferBuilder, PrimitiveArray, StringArray,
    StructArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, FieldRef, Float64Type, Int32Type,
    Int64Type, TimestampMicrosecondType, UInt64Type,
};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD_PAD_INDIFFERENT, URL_SAFE_PAD_INDIFFERENT};
use tailrace_model::schema::{Column, ColumnType};

use super::fields::Fields;
use super::number;
use super::problem::Problem;
use super::time::TimeReader;

pub struct Builder {
    data_type: DataType,
    /// A value that fails half way is in `values`, but is not counted here.
    /// `nulls` knows it too, but asking that is a call for every value.
    len: usize,
    nulls: NullBufferBuilder,
    pub values: Values,
}

pub enum Values {
    Bool(Vec<bool>),
    Int32(Vec<i32>),
    Int64(Vec<i64>),
    UInt64(Vec<u64>),
    Float64(Vec<f64>),
    Decimal { values: Vec<i128>, precision: u8, scale: i8 },
    Date(Vec<i32>, TimeReader),
    Timestamp(Vec<i64>, TimeReader),
    String(Offsets, Vec<u8>),
    Bytes(Offsets, Vec<u8>),
    Json(Offsets, Vec<u8>),
    List(Offsets, Box<Builder>, FieldRef),
    Struct(Box<Fields>, arrow::datatypes::Fields),
}

impl Builder {
    /// Times nested in a list or struct are read by the settings of the column that holds them.
    pub fn new(column: &Column) -> Result<Self, String> {
        let part = |name: &str, ty: &ColumnType| Column {
            name: name.to_owned(),
            ty: ty.clone(),
            required: false,
            ..column.clone()
        };
        let values = match &column.ty {
            ColumnType::Bool => Values::Bool(Vec::new()),
            ColumnType::Int32 => Values::Int32(Vec::new()),
            ColumnType::Int64 => Values::Int64(Vec::new()),
            ColumnType::UInt64 => Values::UInt64(Vec::new()),
            ColumnType::Float64 => Values::Float64(Vec::new()),
            &ColumnType::Decimal { precision, scale } => {
                Values::Decimal { values: Vec::new(), precision, scale }
            }
            ColumnType::Date => Values::Date(Vec::new(), TimeReader::new(column)?),
            ColumnType::Timestamp => Values::Timestamp(Vec::new(), TimeReader::new(column)?),
            ColumnType::String => Values::String(Offsets::new(), Vec::new()),
            ColumnType::Bytes => Values::Bytes(Offsets::new(), Vec::new()),
            ColumnType::Json => Values::Json(Offsets::new(), Vec::new()),
            ColumnType::List(item) => {
                let items = Box::new(Self::new(&part(&column.name, item))?);
                Values::List(Offsets::new(), items, Arc::new(item.field("item")))
            }
            ColumnType::Struct(fields) => {
                let parts: Vec<Column> = fields.iter().map(|(name, ty)| part(name, ty)).collect();
                let types = fields.iter().map(|(name, ty)| ty.field(name)).collect();
                Values::Struct(Box::new(Fields::new(&parts)?), types)
            }
        };
        Ok(Self {
            data_type: column.ty.data_type(),
            len: 0,
            nulls: NullBufferBuilder::new(0),
            values,
        })
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_null(&self, row: usize) -> bool {
        !self.nulls.is_valid(row)
    }

    /// Counts the value that has just been added to `values`.
    #[inline]
    pub fn end_value(&mut self) {
        self.nulls.append_non_null();
        self.len += 1;
    }

    pub fn is_string(&self) -> bool {
        matches!(self.values, Values::String(..))
    }

    /// Whether the column's values are spelled as JSON even outside a JSON record.
    #[inline]
    pub fn holds_json(&self) -> bool {
        matches!(self.values, Values::Json(..) | Values::List(..) | Values::Struct(..))
    }

    /// As `push_literal`, where `text` is known to be `number`.
    #[inline]
    pub fn push_whole(&mut self, number: i64, text: &[u8]) -> Result<(), Problem> {
        match &mut self.values {
            Values::Int64(values) => values.push(number),
            Values::Timestamp(values, reader) => {
                values.push(reader.timestamp_of_whole(number, text)?)
            }
            _ => return self.push_literal(text),
        }
        self.end_value();
        Ok(())
    }

    /// Adds a JSON number, or `true` or `false`.
    #[inline]
    pub fn push_literal(&mut self, text: &[u8]) -> Result<(), Problem> {
        match &mut self.values {
            Values::Int64(values) => values.push(number::integer(text, "int64")?),
            Values::Timestamp(values, reader) => values.push(reader.timestamp_of_number(text)?),
            Values::Bytes(..) => return Err(self.wrong_kind(text)),
            _ => return self.push_text(text),
        }
        self.end_value();
        Ok(())
    }

    /// Adds the contents of a JSON string or a CSV field, which are valid UTF-8.
    pub fn push_text(&mut self, text: &[u8]) -> Result<(), Problem> {
        let bare = text.trim_ascii();
        match &mut self.values {
            Values::Bool(values) => values.push(number::boolean(bare)?),
            Values::Int32(values) => values.push(number::integer(bare, "int32")?),
            Values::Int64(values) => values.push(number::integer(bare, "int64")?),
            Values::UInt64(values) => values.push(number::integer(bare, "uint64")?),
            Values::Float64(values) => values.push(number::float(bare)?),
            Values::Decimal { values, precision, scale } => {
                values.push(number::decimal(bare, *precision, *scale)?);
            }
            Values::Date(values, reader) => values.push(reader.date(bare)?),
            Values::Timestamp(values, reader) => values.push(reader.timestamp(bare)?),
            Values::String(..) => return self.push_verbatim(text),
            Values::Bytes(offsets, data) => {
                decode_base64(bare, data)?;
                offsets.push(data.len())?;
            }
            Values::Json(..) | Values::List(..) | Values::Struct(..) => {
                return Err(self.wrong_kind(text));
            }
        }
        self.end_value();
        Ok(())
    }

    /// Adds a `bytes` value, or a `string` known to be UTF-8, as it is.
    #[inline]
    pub fn push_verbatim(&mut self, value: &[u8]) -> Result<(), Problem> {
        let (Values::String(offsets, data) | Values::Bytes(offsets, data)) = &mut self.values
        else {
            return Err(self.wrong_kind(value));
        };
        offsets.push(data.len() + value.len())?;
        data.extend_from_slice(value);
        self.end_value();
        Ok(())
    }

    pub fn push_null(&mut self) {
        match &mut self.values {
            Values::Bool(values) => values.push(false),
            Values::Int32(values) | Values::Date(values, _) => values.push(0),
            Values::Int64(values) | Values::Timestamp(values, _) => values.push(0),
            Values::UInt64(values) => values.push(0),
            Values::Float64(values) => values.push(0.0),
            Values::Decimal { values, .. } => values.push(0),
            Values::String(offsets, _)
            | Values::Bytes(offsets, _)
            | Values::Json(offsets, _)
            | Values::List(offsets, ..) => offsets.push_empty(),
            Values::Struct(fields, _) => fields.builders.iter_mut().for_each(Self::push_null),
        }
        self.nulls.append_null();
        self.len += 1;
    }

    #[cold]
    pub fn wrong_kind(&self, text: &[u8]) -> Problem {
        let expected = match self.values {
            Values::Bool(_) => "a bool",
            Values::Date(..) => "a date",
            Values::Timestamp(..) => "a timestamp",
            Values::String(..) => "a string",
            Values::Bytes(..) => "a base64 string",
            Values::List(..) => "an array",
            Values::Struct(..) => "an object",
            _ => "a number",
        };
        Problem::value(text, &format!("is not {expected}: to take any value, declare it as json"))
    }

    /// Keeps the first `rows` values, and drops any part of a later one.
    pub fn truncate(&mut self, rows: usize) {
        self.nulls.truncate(rows);
        self.len = self.len.min(rows);
        match &mut self.values {
            Values::Bool(values) => values.truncate(rows),
            Values::Int32(values) | Values::Date(values, _) => values.truncate(rows),
            Values::Int64(values) | Values::Timestamp(values, _) => values.truncate(rows),
            Values::UInt64(values) => values.truncate(rows),
            Values::Float64(values) => values.truncate(rows),
            Values::Decimal { values, .. } => values.truncate(rows),
            Values::String(offsets, data)
            | Values::Bytes(offsets, data)
            | Values::Json(offsets, data) => data.truncate(offsets.truncate(rows)),
            Values::List(offsets, items, _) => items.truncate(offsets.truncate(rows)),
            Values::Struct(fields, _) => fields.truncate(rows),
        }
    }

    pub fn finish(&mut self) -> ArrayRef {
        let (rows, ty) = (std::mem::take(&mut self.len), &self.data_type);
        let nulls = self.nulls.finish().filter(|nulls| nulls.null_count() > 0);
        match &mut self.values {
            Values::Bool(values) => Arc::new(BooleanArray::new(take(values).into(), nulls)),
            Values::Int32(values) => primitive::<Int32Type>(values, nulls, ty),
            Values::Int64(values) => primitive::<Int64Type>(values, nulls, ty),
            Values::UInt64(values) => primitive::<UInt64Type>(values, nulls, ty),
            Values::Float64(values) => primitive::<Float64Type>(values, nulls, ty),
            Values::Decimal { values, .. } => primitive::<Decimal128Type>(values, nulls, ty),
            Values::Date(values, _) => primitive::<Date32Type>(values, nulls, ty),
            Values::Timestamp(values, _) => {
                primitive::<TimestampMicrosecondType>(values, nulls, ty)
            }
            Values::String(offsets, data) | Values::Json(offsets, data) => {
                Arc::new(StringArray::new(offsets.finish(), take(data).into(), nulls))
            }
            Values::Bytes(offsets, data) => {
                Arc::new(BinaryArray::new(offsets.finish(), take(data).into(), nulls))
            }
            Values::List(offsets, items, item) => {
                Arc::new(ListArray::new(item.clone(), offsets.finish(), items.finish(), nulls))
            }
            Values::Struct(_, types) if types.is_empty() => {
                Arc::new(StructArray::new_empty_fields(rows, nulls))
            }
            Values::Struct(fields, types) => {
                Arc::new(StructArray::new(types.clone(), fields.finish(), nulls))
            }
        }
    }
}

/// Where each value of varying length ends, after a leading zero.
pub struct Offsets(Vec<i32>);

impl Offsets {
    fn new() -> Self {
        Self(vec![0])
    }

    #[inline]
    pub fn push(&mut self, end: usize) -> Result<(), Problem> {
        let end = i32::try_from(end).map_err(|_| {
            Problem::unsuitable(
                "a batch cannot hold over 2 GiB of one column: lower its size limit",
            )
        })?;
        self.0.push(end);
        Ok(())
    }

    fn push_empty(&mut self) {
        self.0.push(self.0[self.0.len() - 1]);
    }

    /// Returns where the kept values end.
    fn truncate(&mut self, rows: usize) -> usize {
        self.0.truncate(rows + 1);
        self.0[self.0.len() - 1] as usize
    }

    fn finish(&mut self) -> OffsetBuffer<i32> {
        let offsets = take(&mut self.0);
        self.0.push(0);
        OffsetBuffer::new(offsets.into())
    }
}

/// Leaves room for a batch of the same size. Spare room is not handed on, since buffers are
/// budgeted by what they hold.
fn take<T>(values: &mut Vec<T>) -> Vec<T> {
    let mut taken = std::mem::replace(values, Vec::with_capacity(values.len()));
    taken.shrink_to(taken.len() + taken.len() / 4);
    taken
}

fn primitive<T: ArrowPrimitiveType>(
    values: &mut Vec<T::Native>,
    nulls: Option<NullBuffer>,
    data_type: &DataType,
) -> ArrayRef {
    Arc::new(PrimitiveArray::<T>::new(take(values).into(), nulls).with_data_type(data_type.clone()))
}

fn decode_base64(text: &[u8], data: &mut Vec<u8>) -> Result<(), Problem> {
    let url_safe = memchr::memchr2(b'-', b'_', text).is_some();
    let engine = if url_safe { &URL_SAFE_PAD_INDIFFERENT } else { &STANDARD_PAD_INDIFFERENT };
    engine
        .decode_vec(text, data)
        .map_err(|_| Problem::value(text, "is not base64: for plain text, declare it as string"))
}
