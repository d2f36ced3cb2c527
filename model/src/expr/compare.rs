//! Comparisons, which are exact between integers, decimals and floats of any size.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, Decimal128Array, Int64Array, RecordBatch};
use arrow::compute::kernels::cmp;
use arrow::compute::{binary, is_not_null};
use arrow::datatypes::{
    DataType, Decimal128Type, Float64Type, IntervalMonthDayNanoType, Schema as ArrowSchema,
};
use datafusion_common::ScalarValue;
use datafusion_physical_expr::expressions::{Column, in_list, lit};

use super::Result;
use super::cast::{cast, strictly};
use super::node::{Choice, Values, plain};
use super::term::Comparison;
use super::typed::{MAX_PRECISION, Type, Typed, adapt, common_digits, common_type, unify};
use crate::key;
use crate::schema::ColumnType::{self, Bool, Decimal, Float64, Json, List, Struct};
use crate::time::DAY;

pub fn compare(operator: Comparison, left: Typed, right: Typed) -> Result<Typed> {
    if left.is(&Json) || right.is(&Json) {
        return Err("cannot compare json; take its text with ->>, or CAST it".to_owned());
    }
    let (left, right) = adapt(left, right)?;
    let refusal = || format!("cannot compare {} with {}; CAST one of them", left.ty, right.ty);
    let sides = match (&left.ty, &right.ty) {
        (Type::Null, Type::Null) => [Typed::null_of(Bool), Typed::null_of(Bool)],
        (Type::Interval, Type::Interval) => [length(left)?, length(right)?],
        (Type::Of(Float64), _) if may_exceed_float(&right) => {
            return mixed(operator, right, left, -1);
        }
        (_, Type::Of(Float64)) if may_exceed_float(&left) => {
            return mixed(operator, left, right, 1);
        }
        (Type::Of(a), Type::Of(b)) => {
            let digits = left.ty.digits().zip(right.ty.digits());
            match (common_type(a, b), digits.map(|(a, b)| common_digits(a, b))) {
                (None, _) => return Err(refusal()),
                (Some(ty @ (List(_) | Struct(_))), _) => {
                    return Err(format!("cannot compare {ty}"));
                }
                (_, Some((precision, scale))) if precision > MAX_PRECISION => {
                    let wide = DataType::Decimal256(76, scale);
                    return Typed::total_call([left, right], Bool, move |values, _| {
                        let widen = |side: &Values| -> Result<Values> {
                            Ok(Values { array: strictly(&side.array, &wide)?, ..side.clone() })
                        };
                        test(operator, &widen(&values[0])?, &widen(&values[1])?)
                    });
                }
                (Some(ty), _) => [canonical(cast(left, &ty)?)?, canonical(cast(right, &ty)?)?],
            }
        }
        _ => return Err(refusal()),
    };
    Typed::total_call(sides, Bool, move |values, _| test(operator, &values[0], &values[1]))
}

fn test(operator: Comparison, left: &Values, right: &Values) -> Result<ArrayRef> {
    let kernel = match operator {
        Comparison::Equal => cmp::eq,
        Comparison::NotEqual => cmp::neq,
        Comparison::Less => cmp::lt,
        Comparison::LessOrEqual => cmp::lt_eq,
        Comparison::Greater => cmp::gt,
        Comparison::GreaterOrEqual => cmp::gt_eq,
        Comparison::Distinct => cmp::distinct,
    };
    Ok(Arc::new(kernel(left, right).map_err(plain)?))
}

/// Arrow orders floats by their bits. In SQL the two zeros are equal, and so are all NaNs.
pub fn canonical(value: Typed) -> Result<Typed> {
    if !value.is(&Float64) {
        return Ok(value);
    }
    Typed::total_call([value], Float64, |values, _| {
        let floats = values[0].array.as_primitive::<Float64Type>();
        Ok(Arc::new(floats.unary::<_, Float64Type>(key::canonical)))
    })
}

fn may_exceed_float(value: &Typed) -> bool {
    (value.is(&ColumnType::Int64) || value.is(&ColumnType::UInt64))
        && value.as_integer().is_none_or(|constant| constant.unsigned_abs() > 1 << 53)
}

/// A 64-bit integer against a float, though neither type holds all of the other. `sign` is -1
/// if the float was on the left.
fn mixed(operator: Comparison, integer: Typed, float: Typed, sign: i64) -> Result<Typed> {
    let integer = cast(integer, &Decimal { precision: 20, scale: 0 })?;
    Typed::total_call([integer, float], Bool, move |values, rows| {
        let (integers, floats) = (values[0].spread(rows)?, values[1].spread(rows)?);
        let order = |integer: i128, float: f64| match (integer as f64).partial_cmp(&float) {
            Some(std::cmp::Ordering::Equal) => integer.cmp(&(float as i128)) as i64,
            Some(order) => order as i64,
            None => -1,
        };
        let orders: Int64Array = binary(
            integers.as_primitive::<Decimal128Type>(),
            floats.as_primitive::<Float64Type>(),
            |integer, float| sign * order(integer, float),
        )
        .map_err(plain)?;
        if operator == Comparison::Distinct {
            let [a, b] = [&integers, &floats].map(|side| is_not_null(side).map_err(plain));
            let (a, b) = (a?, b?);
            let differ = orders.iter().enumerate().map(|(row, order)| {
                Some(order.map_or(a.value(row) != b.value(row), |order| order != 0))
            });
            return Ok(Arc::new(differ.collect::<BooleanArray>()));
        }
        let zero = Values { array: Arc::new(Int64Array::from(vec![0])), is_constant: true };
        test(operator, &Values { array: Arc::new(orders), is_constant: false }, &zero)
    })
}

/// An interval in nanoseconds, with months of 30 days.
fn length(interval: Typed) -> Result<Typed> {
    let ty = Decimal { precision: MAX_PRECISION, scale: 0 };
    let data_type = ty.data_type();
    Typed::total_call([interval], ty, move |values, _| {
        let intervals = values[0].array.as_primitive::<IntervalMonthDayNanoType>();
        let lengths: Decimal128Array = intervals.unary(|interval| {
            let days = i128::from(interval.months) * 30 + i128::from(interval.days);
            days * i128::from(DAY) * 1000 + i128::from(interval.nanoseconds)
        });
        Ok(Arc::new(lengths.with_data_type(data_type.clone())))
    })
}

pub fn is_in(value: Typed, candidates: Vec<Typed>) -> Result<Typed> {
    /// Below this, comparing with each is as fast as hashing.
    const MIN_SET: usize = 4;
    let tests = candidates.iter().map(|c| compare(Comparison::Equal, value.clone(), c.clone()));
    let tests: Vec<Typed> = tests.collect::<Result<_>>()?;
    if candidates.len() >= MIN_SET
        && candidates.iter().all(|candidate| candidate.as_constant().is_some())
        && let Ok((mut all, Type::Of(ty))) = unify([vec![value], candidates].concat())
        // In these types, converting the value could round it or overflow.
        && !matches!(ty, Float64 | Decimal { precision: MAX_PRECISION, .. })
    {
        return is_in_set(all.remove(0), &all, &ty);
    }
    Typed::lazy(Choice::Or, tests, Bool)
}

fn is_in_set(value: Typed, constants: &[Typed], ty: &ColumnType) -> Result<Typed> {
    let schema = Arc::new(ArrowSchema::new(vec![ty.field("value")]));
    let members = constants.iter().filter_map(Typed::as_constant);
    let members = members.map(|member| ScalarValue::try_from_array(member, 0).map(lit));
    let members = members.collect::<Result<_, _>>().map_err(plain)?;
    let set =
        in_list(Arc::new(Column::new("value", 0)), members, &false, &schema).map_err(plain)?;
    Typed::total_call([value], Bool, move |values, rows| {
        let batch = RecordBatch::try_new(schema.clone(), vec![values[0].array.clone()]);
        set.evaluate(&batch.map_err(plain)?).and_then(|found| found.into_array(rows)).map_err(plain)
    })
}
