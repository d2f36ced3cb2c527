//! Converts stored columns to their declared types.
//!
//! A conversion that cannot change a value is one cast. Any other goes value by value through the
//! JSON decoder, so that Parquet accepts and refuses what JSON does, in the same words.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, RecordBatch, RecordBatchOptions, UInt32Array,
};
use arrow::compute::{cast, filter_record_batch, take};
use arrow::datatypes::{DataType, TimeUnit, TimestampMicrosecondType, TimestampNanosecondType};
use arrow::error::ArrowError;
use tailrace_model::fault::Fault;
use tailrace_model::plan::Format;
use tailrace_model::schema::{Column, ColumnType, Schema};

use super::render;
use crate::file::failure::too_large;
use crate::format::Decoder;
use crate::source::{BadRecord, SourceContext};

/// The first error of each bad row.
type Errors = BTreeMap<usize, String>;

/// The good rows with their positions, and the bad ones. `stored` has the declared columns in order.
pub fn rows(
    stored: &RecordBatch,
    first: u64,
    context: &SourceContext,
) -> Result<(RecordBatch, Vec<u64>, Vec<BadRecord>), Fault> {
    let mut errors = Errors::new();
    let mut columns = Vec::new();
    for (array, column) in stored.columns().iter().zip(&context.schema.columns) {
        let array = match cast_exactly(array, column) {
            Some(array) => array,
            None => decode_each(array, column, &mut errors)?,
        };
        if column.required && array.null_count() > 0 {
            for row in (0..array.len()).filter(|&row| array.is_null(row)) {
                let name = &column.name;
                errors
                    .entry(row)
                    .or_insert_with(|| format!("column `{name}` is required, but is null"));
            }
        }
        columns.push(array);
    }
    let count = stored.num_rows();
    let oversized = oversized(&columns, count, context.max_message_size);

    let mut bad = Vec::new();
    for &(row, size) in &oversized {
        errors.insert(row, too_large(size as u64, context.max_message_size));
    }
    let mut good = vec![true; count];
    for (row, error) in errors {
        good[row] = false;
        let mut raw = render::row(stored, row);
        raw.truncate(context.max_message_size);
        bad.push(BadRecord { position: first + row as u64, raw, error });
    }
    let positions = (first..).zip(&good).filter(|(_, good)| **good).map(|(at, _)| at).collect();
    let options = RecordBatchOptions::new().with_row_count(Some(count));
    let mut rows = RecordBatch::try_new_with_options(context.schema.arrow(), columns, &options)
        .map_err(internal)?;
    if !bad.is_empty() {
        rows = filter_record_batch(&rows, &BooleanArray::from(good)).map_err(internal)?;
    }
    Ok((rows, positions, bad))
}

/// The rows whose texts and bytes pass the limit, with their sizes.
fn oversized(columns: &[ArrayRef], count: usize, limit: usize) -> Vec<(usize, usize)> {
    let offsets: Vec<&[i32]> = columns
        .iter()
        .filter_map(|column| {
            let text = column.as_string_opt::<i32>().map(|text| text.value_offsets());
            text.or_else(|| column.as_binary_opt::<i32>().map(|bytes| bytes.value_offsets()))
        })
        .collect();
    let size = |from: usize, to: usize| offsets.iter().map(|o| (o[to] - o[from]) as usize).sum();
    if size(0, count) <= limit {
        return Vec::new();
    }
    (0..count).map(|row| (row, size(row, row + 1))).filter(|&(_, size)| size > limit).collect()
}

fn cast_exactly(array: &ArrayRef, column: &Column) -> Option<ArrayRef> {
    use {ColumnType as To, DataType as From};
    let target = column.ty.data_type();
    let exact = match (array.data_type(), &column.ty) {
        (From::Dictionary(_, values), _) => {
            return cast_exactly(&cast(array, values).ok()?, column);
        }
        (From::Timestamp(_, None), _) if column.timezone.is_some() => false,
        (From::Timestamp(TimeUnit::Nanosecond, _), To::Timestamp) => {
            let nanos = array.as_primitive::<TimestampNanosecondType>();
            let micros = nanos.unary::<_, TimestampMicrosecondType>(|nanos| nanos.div_euclid(1000));
            return Some(Arc::new(micros.with_data_type(target)));
        }
        (From::Timestamp(..), To::Timestamp) => true,
        (from, To::Int32 | To::Int64 | To::UInt64) => from.is_integer(),
        (from, To::Float64) => from.is_floating(),
        (From::Decimal128(_, from), To::Decimal { scale, .. }) => from <= scale,
        (from, To::String | To::Bytes) => render::is_text(from) || render::is_binary(from),
        (from, ty) => *from == target && !holds_json(ty),
    };
    // The cast turns a value that does not fit into a null.
    let converted = cast(exact.then_some(array)?, &target).ok()?;
    (converted.null_count() == array.null_count()).then_some(converted)
}

fn holds_json(ty: &ColumnType) -> bool {
    match ty {
        ColumnType::Json => true,
        ColumnType::List(item) => holds_json(item),
        ColumnType::Struct(fields) => fields.iter().any(|(_, ty)| holds_json(ty)),
        _ => false,
    }
}

/// Leaves a null where a value does not fit.
fn decode_each(array: &ArrayRef, column: &Column, errors: &mut Errors) -> Result<ArrayRef, Fault> {
    let mut column = Column { required: false, ..column.clone() };
    if array.data_type().is_temporal() {
        column.format = None;
    }
    let mut decoder = Decoder::new(&Format::Json, &Schema { columns: vec![column.clone()] })?;
    let mut record = b"{".to_vec();
    render::text(&column.name, &mut record);
    record.push(b':');
    let prefix = record.len();
    let mut decoded = Vec::with_capacity(array.len());
    for row in 0..array.len() {
        record.truncate(prefix);
        let outcome = render::value(array, row, Some(&column.ty), &mut record)
            .map_err(|error| format!("column `{}`: {error}", column.name))
            .and_then(|()| {
                record.push(b'}');
                decoder.push(&record)
            });
        decoded.push(outcome.is_ok().then(|| decoder.len() as u32 - 1));
        if let Err(error) = outcome {
            errors.entry(row).or_insert(error);
        }
    }
    take(decoder.finish().column(0), &UInt32Array::from(decoded), None).map_err(internal)
}

fn internal(error: ArrowError) -> Fault {
    Fault::needs_person("internal", format!("cannot assemble rows read from Parquet: {error}"))
}
