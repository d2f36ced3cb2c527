//! Operators against a naive model, and against worked examples.

mod away;
mod calls;
mod fuzz;
mod layout;
mod model;
mod random;
mod windows;

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatchOptions};
use arrow::datatypes::{DataType, Field, Schema as ArrowSchema};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use tailrace_model::plan::AggregateFunction::{self, Avg, Count, CountDistinct, Max, Min, Sum};
use tailrace_model::schema::{Column, ColumnType, Schema};
use tailrace_model::time::{BEGINNING, END};

use super::shape::Call;
use super::*;

type CallSpec = (&'static str, AggregateFunction, Option<ColumnType>);

fn operator(window: Option<Window>, keys: &[ColumnType], calls: &[CallSpec]) -> Box<dyn Operator> {
    let mut columns: Vec<Column> = keys.iter().map(|ty| Column::new("key", ty.clone())).collect();
    let bounds =
        ["window_start", "window_end"].map(|name| Column::new(name, ColumnType::Timestamp));
    columns.extend(bounds.into_iter().filter(|_| window.is_some()));
    columns.extend(calls.iter().map(|(name, function, argument)| {
        let result = match (function, argument.clone()) {
            (Avg, _) => ColumnType::Float64,
            (Sum, Some(ColumnType::Decimal { scale, .. })) => {
                ColumnType::Decimal { precision: 38, scale }
            }
            (Sum | Min | Max, Some(ty)) => ty,
            _ => ColumnType::Int64,
        };
        Column::new(*name, result)
    }));
    let calls = calls.iter().cloned();
    let calls =
        calls.map(|(name, function, argument)| Call { name: name.into(), function, argument });
    for_shape(Shape::new(keys.len(), calls.collect(), &Schema { columns }), window)
}

fn batch(columns: Vec<ArrayRef>, rows: usize) -> RecordBatch {
    let fields: Vec<_> =
        columns.iter().map(|c| Field::new("", c.data_type().clone(), true)).collect();
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    RecordBatch::try_new_with_options(Arc::new(ArrowSchema::new(fields)), columns, &options)
        .unwrap()
}

fn ints(values: impl IntoIterator<Item = i64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values))
}

/// Returns the late rows.
fn feed(
    operator: &mut dyn Operator,
    columns: Vec<ArrayRef>,
    times: &[Micros],
    watermark: Micros,
) -> Vec<u32> {
    let columns = &batch(columns, times.len());
    operator.process(Rows { columns, event_times: times, watermarks: None, watermark }).unwrap()
}

/// Each row's values, with timestamps as numbers.
fn table(batch: &RecordBatch) -> Vec<Vec<String>> {
    let columns = batch.columns().iter().map(|column| match column.data_type() {
        DataType::Timestamp(..) => arrow::compute::cast(column, &DataType::Int64).unwrap(),
        _ => column.clone(),
    });
    let (columns, options): (Vec<_>, _) =
        (columns.collect(), FormatOptions::new().with_null("null"));
    let formatters: Vec<_> =
        columns.iter().map(|c| ArrayFormatter::try_new(c, &options).unwrap()).collect();
    (0..batch.num_rows())
        .map(|row| formatters.iter().map(|f| f.value(row).to_string()).collect())
        .collect()
}

fn lines(batch: &RecordBatch) -> Vec<String> {
    table(batch).iter().map(|row| row.join(" ")).collect()
}

fn fire_all(operator: &mut dyn Operator, watermark: Micros) -> Vec<String> {
    let results = std::iter::from_fn(|| operator.fire(watermark, 1000).unwrap());
    results.flat_map(|results| lines(&results.rows)).collect()
}

fn cells_in(delta: &Delta) -> usize {
    delta.cells.iter().map(|cells| cells.cells.num_rows()).sum()
}
