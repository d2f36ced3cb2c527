//! Conversions between column types.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, ListArray, StructArray, UInt32Array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{CastOptions, cast_with_options, is_null, nullif, take};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float64Type, TimestampMicrosecondType,
};
use arrow::util::display::array_value_to_string;

use super::node::plain;
use super::typed::{MAX_PRECISION, Type, Typed};
use super::{Result, excerpt, json};
use crate::schema::ColumnType::{
    self, Bool, Bytes, Date, Decimal, Float64, Int32, Int64, Json, List, String as Text, Struct,
    Timestamp, UInt64,
};
use crate::time::{DAYS, is_in_range};

/// Fails on a value that does not convert.
pub fn cast(value: Typed, to: &ColumnType) -> Result<Typed> {
    conversion(value, to, false)
}

/// Gives null for a value that does not convert.
pub fn try_cast(value: Typed, to: &ColumnType) -> Result<Typed> {
    conversion(value, to, true)
}

fn conversion(value: Typed, to: &ColumnType, or_null: bool) -> Result<Typed> {
    let from = match value.ty.clone() {
        Type::Of(from) if from == *to => return Ok(value),
        _ if value.is_null() => return Ok(Typed::null_of(to.clone())),
        Type::Of(from) if is_castable(&from, to) => from,
        from if from.is_number() && *to == Timestamp => {
            return Err(format!(
                "cannot cast {from} to timestamp; use to_timestamp or to_timestamp_millis"
            ));
        }
        from => return Err(format!("cannot cast {from} to {to}")),
    };
    let always_fits = matches!((&from, to), (Int32, Int64) | (Int32 | Int64 | UInt64, Float64));
    let target = to.clone();
    let kernel = move |array: &ArrayRef| convert(array, &from, &target, or_null);
    if always_fits {
        return Typed::total_call([value], to.clone(), move |values, _| kernel(&values[0].array));
    }
    value.map(to.clone(), kernel)
}

fn is_castable(from: &ColumnType, to: &ColumnType) -> bool {
    let is_number = |ty: &ColumnType| Type::Of(ty.clone()).is_number();
    match (from, to) {
        _ if from == to => true,
        (List(from), List(to)) => is_castable(from, to),
        (Struct(from), Struct(to)) => to.iter().all(|(name, to)| {
            from.iter().any(|(field, from)| field == name && is_castable(from, to))
        }),
        (_, Json | Text) => true,
        (_, List(_) | Struct(_)) | (Json, Bytes) => false,
        (Text | Json, _) | (Date, Timestamp) | (Timestamp, Date) => true,
        (Bool, Int32 | Int64 | UInt64) | (Int32 | Int64 | UInt64, Bool) => true,
        _ => is_number(from) && is_number(to),
    }
}

fn convert(
    array: &ArrayRef,
    from: &ColumnType,
    to: &ColumnType,
    or_null: bool,
) -> Result<ArrayRef> {
    let converted: ArrayRef = match (from, to) {
        _ if from == to => return Ok(array.clone()),
        (List(from), List(to)) => {
            let lists = compact(array)?;
            let items = convert(lists.values(), from, to, or_null)?;
            let (field, offsets) = (Arc::new(to.field("item")), lists.offsets().clone());
            Arc::new(
                ListArray::try_new(field, offsets, items, lists.nulls().cloned()).map_err(plain)?,
            )
        }
        (Struct(from), Struct(to)) => convert_struct(array.as_struct(), from, to, or_null)?,
        (Json, Text) => array.clone(),
        (Json, _) => return convert(&json::unquote(array)?, &Text, to, or_null),
        (Text, Json) => json::parse_or_null(array),
        (Bytes, Json) => json::parse_or_null(&leniently(array, &DataType::Utf8)?),
        (_, Json) | (List(_) | Struct(_), Text) => json::write(array, from)?,
        (Float64, Int32 | Int64 | UInt64) => {
            let floats = array.as_primitive::<Float64Type>();
            leniently(&floats.unary::<_, Float64Type>(f64::round_ties_even), &to.data_type())?
        }
        (Decimal { .. }, Int32 | Int64 | UInt64) => {
            let whole = leniently(array, &DataType::Decimal128(MAX_PRECISION, 0))?;
            leniently(&whole, &to.data_type())?
        }
        (Decimal { scale, .. }, Float64) => nearest_floats(array, *scale),
        _ => leniently(array, &to.data_type())?,
    };
    let converted = if *from == Text { null_far_times(converted) } else { converted };
    if !or_null && converted.null_count() > array.null_count() {
        let row = (0..array.len()).find(|&row| converted.is_null(row) && array.is_valid(row));
        let value = array_value_to_string(array, row.unwrap_or(0)).map_err(plain)?;
        return Err(format!("cannot cast '{}' to {to}", excerpt(&value)));
    }
    Ok(converted)
}

/// Fields are matched by name.
fn convert_struct(
    structs: &StructArray,
    from: &[(String, ColumnType)],
    to: &[(String, ColumnType)],
    or_null: bool,
) -> Result<ArrayRef> {
    let absent = is_null(structs).map_err(plain)?;
    let mut children = Vec::new();
    for (name, to) in to {
        for (index, (_, from)) in from.iter().enumerate().filter(|(_, field)| field.0 == *name) {
            let child = nullif(structs.column(index), &absent).map_err(plain)?;
            children.push(convert(&child, from, to, or_null)?);
        }
    }
    let fields = to.iter().map(|(name, ty)| ty.field(name)).collect();
    let nulls = structs.nulls().cloned();
    let result = StructArray::try_new_with_length(fields, children, nulls, structs.len());
    Ok(Arc::new(result.map_err(plain)?))
}

/// A slice of a list array keeps the items of the rows around it. This drops them, so that they
/// cannot fail a row that they are no part of.
pub fn compact(lists: &ArrayRef) -> Result<ListArray> {
    let lists = lists.as_list::<i32>();
    let offsets = lists.offsets();
    let range = |row: usize| match lists.is_valid(row) {
        true => offsets[row] as u32..offsets[row + 1] as u32,
        false => 0..0,
    };
    let lengths = || (0..lists.len()).map(|row| range(row).len());
    if lengths().sum::<usize>() == lists.values().len() {
        return Ok(lists.clone());
    }
    let kept = UInt32Array::from_iter_values((0..lists.len()).flat_map(range));
    let items = take(lists.values(), &kept, None).map_err(plain)?;
    let (field, _, _, nulls) = lists.clone().into_parts();
    ListArray::try_new(field, OffsetBuffer::from_lengths(lengths()), items, nulls).map_err(plain)
}

/// Dividing by a power of ten is only right while both numbers are exact as floats.
fn nearest_floats(decimals: &ArrayRef, scale: i8) -> ArrayRef {
    let divisor = 10_i128.pow(scale as u32) as f64;
    let floats: Float64Array = decimals.as_primitive::<Decimal128Type>().unary(|digits| {
        if digits.unsigned_abs() <= 1 << 53 && scale <= 22 {
            return digits as f64 / divisor;
        }
        let mut text = std::io::Cursor::new([0_u8; 48]);
        let written = std::io::Write::write_fmt(&mut text, format_args!("{digits}e-{scale}"));
        let text = str::from_utf8(&text.get_ref()[..text.position() as usize]).ok();
        written.ok().and(text).and_then(|text| text.parse().ok()).unwrap_or(digits as f64 / divisor)
    });
    Arc::new(floats)
}

/// Between `int64` and the days of a date or the microseconds of a timestamp.
pub fn reinterpret(value: Typed, to: ColumnType) -> Result<Typed> {
    let data_type = to.data_type();
    value.map(to, move |array| {
        check_time(strictly(array, &data_type).map_err(|_| time_out_of_range())?)
    })
}

pub fn check_time(array: ArrayRef) -> Result<ArrayRef> {
    let nulls = array.null_count();
    let array = null_far_times(array);
    if array.null_count() > nulls { Err(time_out_of_range()) } else { Ok(array) }
}

pub fn time_out_of_range() -> String {
    "the time is outside the years 1 to 9999".to_owned()
}

fn null_far_times(array: ArrayRef) -> ArrayRef {
    if let Some(dates) = array.as_primitive_opt::<Date32Type>() {
        let near = |days: i32| DAYS.contains(&days.into()).then_some(days);
        return Arc::new(dates.unary_opt::<_, Date32Type>(near));
    }
    let Some(times) = array.as_primitive_opt::<TimestampMicrosecondType>() else { return array };
    let near = |micros: i64| is_in_range(micros).then_some(micros);
    let times = times.unary_opt::<_, TimestampMicrosecondType>(near);
    Arc::new(times.with_data_type(array.data_type().clone()))
}

pub fn strictly(array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })
        .map_err(plain)
}

fn leniently(array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    arrow::compute::cast(array, to).map_err(plain)
}
