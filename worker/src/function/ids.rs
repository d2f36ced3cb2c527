//! The ids that a function sees: a prefix for the origin and stream, a position and an index.

use std::sync::Arc;

use arrow::array::UInt32Array;
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use tailrace_model::fault::Fault;

use crate::distributor::OriginId;
use crate::messages::{Messages, batch};

/// How the ids of an origin's messages on a stream begin.
pub fn id_prefix(known_as: u64, origin: &OriginId, stream: &str) -> String {
    format!("{known_as:016x}.{}{}.{stream}", origin.partition, origin.lane)
}

/// Each message's place among those at its position.
pub fn indexes(positions: &[u64]) -> ScalarBuffer<u32> {
    let (mut last, mut index) = (None, 0);
    let next = |&position: &u64| {
        index = if last.replace(position) == Some(position) { index + 1 } else { 0 };
        index
    };
    positions.iter().map(next).collect()
}

/// On the way to a function, messages carry their indexes as a last column: a key range gets only
/// some of a position's messages, so it could not count them itself.
pub fn indexed_schema(schema: &Schema) -> SchemaRef {
    let index = Arc::new(Field::new("", DataType::UInt32, false));
    Arc::new(Schema::new(schema.fields().iter().cloned().chain([index]).collect::<Vec<_>>()))
}

pub fn indexed(messages: &Messages, schema: &SchemaRef) -> Result<Messages, Fault> {
    let mut columns = messages.rows.columns().to_vec();
    columns.push(Arc::new(UInt32Array::new(indexes(&messages.positions), None)));
    Ok(messages.with_rows(batch(schema, columns, messages.len())?))
}
