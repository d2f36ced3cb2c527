//! `+ - * / %`, which fail rather than wrap, round or give infinity.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array, IntervalMonthDayNanoArray};
use arrow::compute::kernels::numeric;
use arrow::compute::try_binary;
use arrow::datatypes::{
    DataType, Decimal128Type, Float64Type, Int64Type, IntervalMonthDayNano,
    IntervalMonthDayNanoType, TimestampMicrosecondType, i256,
};
use arrow::error::ArrowError;

use super::Result;
use super::cast::{cast, check_time, reinterpret};
use super::node::{Values, plain};
use super::term::Arithmetic::{self, Add, Divide, Multiply, Remainder, Subtract};
use super::typed::{MAX_PRECISION, Type, Typed, adapt, common_digits, common_type};
use crate::schema::ColumnType::{self, Date, Decimal, Float64, Int64, Timestamp, UInt64};
use crate::time::DAY;

/// The fewest decimal places that a quotient of decimals has.
const QUOTIENT_SCALE: i8 = 12;

pub fn apply(operator: Arithmetic, left: Typed, right: Typed) -> Result<Typed> {
    use Type::{Interval, Null, Of};
    let (left, right) = adapt(left, right)?;
    match (left.ty.clone(), operator, right.ty.clone()) {
        (Null, _, Null) => Ok(left),
        (Of(a), _, Of(b)) if left.ty.is_number() && right.ty.is_number() => {
            match (common_type(&a, &b), left.ty.digits(), right.ty.digits()) {
                (Some(Decimal { .. }), Some(a), Some(b)) => decimals(operator, left, a, right, b),
                (ty, ..) => alike(operator, left, right, ty.unwrap_or(Float64)),
            }
        }
        (Of(Date), Add | Subtract, count) if count.is_integer() => {
            let days = apply(operator, reinterpret(left, Int64)?, cast(right, &Int64)?)?;
            reinterpret(days, Date)
        }
        (Of(Date), Subtract, Of(Date)) => {
            apply(Subtract, reinterpret(left, Int64)?, reinterpret(right, Int64)?)
        }
        (Of(Date | Timestamp), Subtract, Of(Date | Timestamp)) => {
            Typed::call([cast(left, &Timestamp)?, cast(right, &Timestamp)?], Interval, elapsed)
        }
        (Of(Date | Timestamp), Add | Subtract, Interval) => {
            Typed::call([cast(left, &Timestamp)?, right], Timestamp, move |values, _| {
                check_time(checked(operator, values)?)
            })
        }
        (Interval, Add | Subtract, Interval) => {
            Typed::call([left, right], Interval, move |values, _| checked(operator, values))
        }
        (Interval, Multiply, count) if count.is_integer() => {
            Typed::call([left, cast(right, &Int64)?], Interval, scale_interval)
        }
        (Interval, Add, Of(Date | Timestamp)) => apply(operator, right, left),
        (count, Add, Of(Date)) | (count, Multiply, Interval) if count.is_integer() => {
            apply(operator, right, left)
        }
        (a, _, b) => Err(format!("cannot apply {} to {a} and {b}", operator.symbol())),
    }
}

pub fn negate(value: Typed) -> Result<Typed> {
    match value.ty.clone() {
        Type::Null => Ok(value),
        Type::Of(UInt64) => negate(cast(value, &Decimal { precision: 20, scale: 0 })?),
        ty if ty.is_number() || ty == Type::Interval => {
            value.map(ty, |array| numeric::neg(array).map_err(plain))
        }
        other => Err(format!("cannot negate {other}")),
    }
}

fn checked(operator: Arithmetic, values: &[Values]) -> Result<ArrayRef> {
    let kernel = match operator {
        Add => numeric::add,
        Subtract => numeric::sub,
        Multiply => numeric::mul,
        Divide => numeric::div,
        Remainder => numeric::rem,
    };
    kernel(&values[0], &values[1]).map_err(plain)
}

/// Integers or floats, both converted to `ty`.
fn alike(operator: Arithmetic, left: Typed, right: Typed, ty: ColumnType) -> Result<Typed> {
    Typed::call([cast(left, &ty)?, cast(right, &ty)?], ty, move |values, rows| {
        let result = checked(operator, values)?;
        if let Some(divisors) = values[1].array.as_primitive_opt::<Float64Type>()
            && matches!(operator, Divide | Remainder)
            && (0..rows)
                .any(|row| divisors.value(values[1].index(row)) == 0.0 && result.is_valid(row))
        {
            return Err("division by zero".to_owned());
        }
        check_finite(result, values)
    })
}

/// Refuses an infinity or a NaN that was not among the arguments already.
pub fn check_finite(result: ArrayRef, arguments: &[Values]) -> Result<ArrayRef> {
    let Some(floats) = result.as_primitive_opt::<Float64Type>() else { return Ok(result) };
    let was_given = |row: usize| {
        arguments.iter().any(|argument| {
            let given = argument.array.as_primitive_opt::<Float64Type>();
            given.is_some_and(|given| !given.value(argument.index(row)).is_finite())
        })
    };
    for (row, value) in floats.values().iter().enumerate() {
        if !value.is_finite() && floats.is_valid(row) && !was_given(row) {
            return Err("the result is not a finite number".to_owned());
        }
    }
    Ok(result)
}

fn decimals(
    operator: Arithmetic,
    left: Typed,
    (p1, s1): (u8, i8),
    right: Typed,
    (p2, s2): (u8, i8),
) -> Result<Typed> {
    let (common, common_scale) = common_digits((p1, s1), (p2, s2));
    let whole_numbers = left.ty.is_integer() && right.ty.is_integer();
    let (precision, scale) = match operator {
        Add | Subtract => (common + 1, common_scale),
        Remainder => (common, common_scale),
        Multiply => (p1 + p2, s1 + s2),
        Divide if whole_numbers => (common, 0),
        Divide => (MAX_PRECISION, s1.max(QUOTIENT_SCALE)),
    };
    if scale > MAX_PRECISION as i8 {
        return Err("the product has more than 38 decimal places; round a factor".to_owned());
    }
    let precision = precision.min(MAX_PRECISION);
    let ty = Decimal { precision, scale };
    let shifts = match operator {
        Add | Subtract | Remainder => [scale - s1, scale - s2],
        Multiply => [0, 0],
        Divide => [scale - s1 + s2, 0],
    };
    let [lift_a, lift_b] = shifts.map(|shift| i256::from_i128(10).wrapping_pow(shift as u32));
    let limit = 10_u128.pow(precision.into());
    let overflow = format!("the result of {} does not fit {ty}", operator.symbol());
    // In 256 bits, so that only a result that does not fit is an overflow.
    let compute = move |a: i128, b: i128| {
        if b == 0 && matches!(operator, Divide | Remainder) {
            return Err(ArrowError::DivideByZero);
        }
        let a = i256::from_i128(a).checked_mul(lift_a);
        let b = i256::from_i128(b).wrapping_mul(lift_b);
        let result = a.and_then(|a| match operator {
            Add => a.checked_add(b),
            Subtract => a.checked_sub(b),
            Multiply => a.checked_mul(b),
            Divide => a.checked_div(b),
            Remainder => a.checked_rem(b),
        });
        let result = result.and_then(i256::to_i128).filter(|value| value.unsigned_abs() < limit);
        result.ok_or_else(|| ArrowError::ArithmeticOverflow(overflow.clone()))
    };
    let left = cast(left, &Decimal { precision: p1, scale: s1 })?;
    let right = cast(right, &Decimal { precision: p2, scale: s2 })?;
    Typed::call([left, right], ty, move |values, rows| {
        let (a, b) = (values[0].spread(rows)?, values[1].spread(rows)?);
        let (a, b) = (a.as_primitive::<Decimal128Type>(), b.as_primitive::<Decimal128Type>());
        let result: Decimal128Array = try_binary(a, b, &compute).map_err(plain)?;
        Ok(Arc::new(result.with_data_type(DataType::Decimal128(precision, scale))))
    })
}

fn elapsed(values: &[Values], rows: usize) -> Result<ArrayRef> {
    let (end, start) = (values[0].spread(rows)?, values[1].spread(rows)?);
    let [end, start] = [&end, &start].map(|array| array.as_primitive::<TimestampMicrosecondType>());
    let result: IntervalMonthDayNanoArray = try_binary(end, start, |end, start| {
        let micros = end.checked_sub(start).ok_or_else(interval_overflow)?;
        let (days, rest) = (micros / DAY, micros % DAY);
        Ok(IntervalMonthDayNano::new(0, days as i32, rest * 1000))
    })
    .map_err(plain)?;
    Ok(Arc::new(result))
}

fn scale_interval(values: &[Values], rows: usize) -> Result<ArrayRef> {
    let (intervals, counts) = (values[0].spread(rows)?, values[1].spread(rows)?);
    let scale = |interval: IntervalMonthDayNano, count: i64| {
        let times = |part: i32| i32::try_from(i64::from(part).checked_mul(count)?).ok();
        let nanoseconds = interval.nanoseconds.checked_mul(count)?;
        Some(IntervalMonthDayNano::new(times(interval.months)?, times(interval.days)?, nanoseconds))
    };
    let result: IntervalMonthDayNanoArray = try_binary(
        intervals.as_primitive::<IntervalMonthDayNanoType>(),
        counts.as_primitive::<Int64Type>(),
        |interval, count| scale(interval, count).ok_or_else(interval_overflow),
    )
    .map_err(plain)?;
    Ok(Arc::new(result))
}

fn interval_overflow() -> ArrowError {
    ArrowError::ArithmeticOverflow("the interval is too long".to_owned())
}
