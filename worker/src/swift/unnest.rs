//! `unnest`: a row for each item of a list. They all keep their message's position, so they are
//! committed together, and a replay gives each the same index.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, AsArray, Int64Array, RecordBatch, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{DataType, SchemaRef};
use tailrace_model::fault::Fault;
use tailrace_model::plan;

use super::projection::{Projected, Projection};
use crate::messages::{batch, internal, take_rows};

/// The most that repeating its other columns may add to one message, and to a batch.
const MAX_MESSAGE_GROWTH: usize = 256 << 20;
const MAX_BATCH_GROWTH: usize = 1 << 30;

#[derive(Debug, Clone)]
pub struct Unnest {
    column: usize,
    indexed: bool,
    keep_empty: bool,
    schema: SchemaRef,
}

/// Where each row comes from.
#[derive(Default)]
struct Lineage {
    messages: Vec<u32>,
    /// Among the values of the whole list column. Absent for an empty list's row.
    items: Vec<Option<u32>>,
    bad: Vec<(u32, String)>,
}

impl Unnest {
    pub fn new(plan: &plan::Unnest) -> Self {
        let &plan::Unnest { column, indexed, keep_empty, ref schema } = plan;
        Self { column, indexed, keep_empty, schema: schema.arrow() }
    }

    /// Applies `then` to the rows. If one fails, its message is bad and gives none.
    pub fn apply(&self, input: &RecordBatch, then: &Projection) -> Result<Projected, Fault> {
        let list = input.column(self.column).as_list::<i32>();
        let Lineage { messages, items, mut bad } = self.lineage(input)?;
        let index = |row: usize| {
            let first = list.value_offsets()[messages[row] as usize];
            items[row].map(|item| i64::from(item) - i64::from(first) + 1)
        };

        let repeated = UInt32Array::from(messages.clone());
        let mut columns = Vec::new();
        for (at, column) in input.columns().iter().enumerate() {
            let taken = match at == self.column {
                true => take(list.values(), &items.iter().collect::<UInt32Array>(), None),
                false => take(column, &repeated, None),
            };
            columns.push(taken.map_err(internal)?);
        }
        if self.indexed {
            columns.push(Arc::new((0..messages.len()).map(index).collect::<Int64Array>()));
        }
        let projected = then.apply(&batch(&self.schema, columns, messages.len())?)?;

        let name = input.schema_ref().field(self.column).name();
        bad.extend(projected.bad.into_iter().map(|(row, error)| {
            let item = index(row as usize).map(|index| format!("item {index} of `{name}`: "));
            (messages[row as usize], item.unwrap_or_default() + &error)
        }));
        bad.sort_by_key(|(message, _)| *message);
        bad.dedup_by_key(|(message, _)| *message);

        let mut rows = projected.rows;
        let mut lineage = match projected.lineage {
            Some(kept) => kept.into_iter().map(|row| messages[row as usize]).collect(),
            None => messages,
        };
        if !bad.is_empty() {
            let is_good = |message: &u32| bad.binary_search_by_key(message, |bad| bad.0).is_err();
            let kept = (0..lineage.len() as u32).filter(|&row| is_good(&lineage[row as usize]));
            rows = take_rows(&rows, &kept.collect::<Vec<_>>())?;
            lineage.retain(is_good);
        }
        Ok(Projected { rows, lineage: Some(lineage), bad })
    }

    fn lineage(&self, input: &RecordBatch) -> Result<Lineage, Fault> {
        let list = input.column(self.column).as_list::<i32>();
        let name = input.schema_ref().field(self.column).name();
        let others = || input.columns().iter().enumerate().filter(|(at, _)| *at != self.column);
        let (mut lineage, mut total) = (Lineage::default(), 0);
        for (row, ends) in list.value_offsets().windows(2).enumerate() {
            let items = if list.is_null(row) { 0..0 } else { ends[0] as u32..ends[1] as u32 };
            let size = || others().map(|(_, column)| size(column, row..row + 1)).sum::<usize>();
            let growth = if items.len() > 1 { size().saturating_mul(items.len() - 1) } else { 0 };
            if growth > MAX_MESSAGE_GROWTH {
                let error = format!(
                    "repeating the other columns for the {} items of `{name}` would take over {} \
                     MiB; leave the large ones out with a `select` before the `unnest`",
                    items.len(),
                    MAX_MESSAGE_GROWTH >> 20
                );
                lineage.bad.push((row as u32, error));
                continue;
            }
            total += growth;
            if items.is_empty() && self.keep_empty {
                lineage.items.push(None);
            }
            lineage.items.extend(items.map(Some));
            lineage.messages.resize(lineage.items.len(), row as u32);
        }
        if total > MAX_BATCH_GROWTH {
            let message = format!(
                "unnesting `{name}` would make a batch of over 1 GiB; lower `max_batch_rows` on the \
                 source or transform upstream"
            );
            return Err(Fault::needs_person("batch_too_large", message));
        }
        Ok(lineage)
    }
}

/// About what these rows take. It depends on their values alone, not on their batch.
fn size(column: &dyn Array, rows: Range<usize>) -> usize {
    let span = |offsets: &[i32]| offsets[rows.start] as usize..offsets[rows.end] as usize;
    let varying = match column.data_type() {
        DataType::Utf8 => span(column.as_string::<i32>().value_offsets()).len(),
        DataType::Binary => span(column.as_binary::<i32>().value_offsets()).len(),
        DataType::List(_) => {
            let list = column.as_list::<i32>();
            size(list.values(), span(list.value_offsets()))
        }
        DataType::Struct(_) => {
            column.as_struct().columns().iter().map(|field| size(field, rows.clone())).sum()
        }
        _ => 0,
    };
    varying + rows.len() * size_of::<u64>()
}
