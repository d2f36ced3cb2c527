//! `where`, then one expression a column. A row that fails is bad alone.

use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use tailrace_model::expr::Expression;
use tailrace_model::fault::Fault;
use tailrace_model::plan::DELETED;
use tailrace_model::schema::Schema;

use crate::messages::{batch, internal, take_rows};

#[derive(Debug, Clone)]
pub struct Projection {
    filter: Option<Expression>,
    columns: Vec<Expression>,
    required: Vec<usize>,
    /// The column that marks deletes, which may hold nothing but their key.
    deleted: Option<usize>,
    schema: SchemaRef,
}

pub struct Projected {
    pub rows: RecordBatch,
    /// The input row of each output row; absent when every row came through.
    pub lineage: Option<Vec<u32>>,
    /// Input rows that failed, ascending, each with its error.
    pub bad: Vec<(u32, String)>,
}

impl Projection {
    pub fn new(filter: Option<Expression>, columns: Vec<Expression>, output: &Schema) -> Self {
        let required = (0..output.columns.len()).filter(|&c| output.columns[c].required).collect();
        Self {
            filter,
            columns,
            required,
            deleted: output.index_of(DELETED),
            schema: output.arrow(),
        }
    }

    pub fn apply(&self, input: &RecordBatch) -> Result<Projected, Fault> {
        if let Ok((rows, lineage)) = self.evaluate(input) {
            return Ok(Projected { rows, lineage, bad: Vec::new() });
        }
        let (mut good, mut lineage, mut bad) = (Vec::new(), Vec::new(), Vec::new());
        let mut pending = vec![(0, input.num_rows() as u32)];
        while let Some((first, len)) = pending.pop() {
            match self.evaluate(&input.slice(first as usize, len as usize)) {
                Ok((rows, Some(kept))) => {
                    good.push(rows);
                    lineage.extend(kept.iter().map(|row| first + row));
                }
                Ok((rows, None)) => {
                    good.push(rows);
                    lineage.extend(first..first + len);
                }
                Err(error) if len == 1 => bad.push((first, error)),
                Err(_) => pending.extend([(first + len / 2, len - len / 2), (first, len / 2)]),
            }
        }
        let rows = concat_batches(&self.schema, &good).map_err(internal)?;
        Ok(Projected { rows, lineage: Some(lineage), bad })
    }

    fn evaluate(&self, input: &RecordBatch) -> Result<(RecordBatch, Option<Vec<u32>>), String> {
        let run = |expression: &Expression, rows: &RecordBatch| {
            expression.evaluate(rows).map_err(|error| format!("`{}`: {error}", expression.text()))
        };
        let (mut rows, mut lineage) = (input.clone(), None);
        if let Some(filter) = self.filter.as_ref().filter(|_| input.num_rows() > 0) {
            let passed = run(filter, input)?;
            let passed = passed.as_boolean();
            if passed.true_count() < input.num_rows() {
                let valid =
                    passed.nulls().map_or(passed.values().clone(), |n| passed.values() & n.inner());
                let kept: Vec<u32> = valid.set_indices_u32().collect();
                rows = take_rows(input, &kept).map_err(|fault| fault.message)?;
                lineage = Some(kept);
            }
        }
        if rows.num_rows() == 0 {
            return Ok((RecordBatch::new_empty(Arc::clone(&self.schema)), lineage));
        }
        let columns = self.columns.iter().map(|c| run(c, &rows)).collect::<Result<Vec<_>, _>>()?;
        let deleted = self.deleted.and_then(|column| columns[column].as_boolean_opt());
        let is_kept = |row| !deleted.is_some_and(|marks| marks.is_valid(row) && marks.value(row));
        let lacks = |column: &dyn Array| {
            column.null_count() > 0 && (0..column.len()).any(|r| column.is_null(r) && is_kept(r))
        };
        if let Some(&null) = self.required.iter().find(|&&column| lacks(&columns[column])) {
            return Err(format!(
                "column `{}` is required, but is null",
                self.schema.field(null).name()
            ));
        }
        Ok((batch(&self.schema, columns, rows.num_rows()).map_err(|fault| fault.message)?, lineage))
    }
}
