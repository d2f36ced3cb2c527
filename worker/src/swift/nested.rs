//! Streams with different columns, as one stream.

use std::sync::Arc;

use arrow::array::{ArrayRef, StructArray, new_null_array};
use arrow::datatypes::{DataType, SchemaRef};
use tailrace_model::fault::Fault;
use tailrace_model::plan::Input;

use super::Flow;
use crate::messages::{Messages, batch, internal};

impl Flow {
    /// Each of `inputs` fills one struct column of `schema`, and leaves the others null. What came
    /// of one position thus stays together, and is never split between transactions.
    pub fn read_nested(
        &self,
        inputs: &[Input],
        schema: &SchemaRef,
    ) -> Result<Option<Messages>, Fault> {
        let mut parts = Vec::new();
        for (own, input) in inputs.iter().enumerate() {
            let Some(messages) = self.get(&input.stream) else { continue };
            let rows = messages.len();
            let column = |(index, ty): (usize, &DataType)| match ty {
                DataType::Struct(fields) if index == own => {
                    let columns = input.columns.iter().map(|&c| messages.rows.column(c).clone());
                    StructArray::try_new_with_length(fields.clone(), columns.collect(), None, rows)
                        .map(|array| Arc::new(array) as ArrayRef)
                        .map_err(internal)
                }
                _ => Ok(new_null_array(ty, rows)),
            };
            let types = schema.fields().iter().map(|field| field.data_type());
            let columns = types.enumerate().map(column).collect::<Result<_, _>>()?;
            parts.push(messages.with_rows(batch(schema, columns, rows)?));
        }
        Messages::merge(parts)
    }
}
