//! What Swift computations read and write: a stretch's messages, by stream.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, StructArray, new_null_array};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::{DataType, SchemaRef};
use tailrace_connectors::source::BadRecord;
use tailrace_model::fault::Fault;
use tailrace_model::plan::Input;
use tailrace_model::time::Micros;
use tailrace_proto::Sample;

use super::{ErrorPolicy, Halt, bad_rows};
use crate::messages::{Messages, batch, internal};
use crate::sample::{self, Filtered};

/// One stretch of an origin's positions, on every stream that it has reached.
#[derive(Debug, Default)]
pub struct Flow {
    streams: HashMap<String, Messages>,
    /// The positions of the bad records that were let through.
    bad: Vec<u64>,
    /// The earliest that was not. Nothing at or after it may leave the job.
    pub halt: Option<Halt>,
    /// Of the bad records.
    pub samples: Vec<Sample>,
    pub filtered: Vec<Filtered>,
}

impl Flow {
    pub fn insert(&mut self, stream: &str, messages: Messages) {
        if !messages.is_empty() {
            self.streams.insert(stream.to_owned(), messages);
        }
    }

    /// Merges `parts` in after what the stream has.
    pub fn add(&mut self, stream: &str, parts: Vec<Messages>) -> Result<(), Fault> {
        let all = Messages::merge(self.streams.remove(stream).into_iter().chain(parts).collect())?;
        all.into_iter().for_each(|messages| self.insert(stream, messages));
        Ok(())
    }

    pub fn get(&self, stream: &str) -> Option<Messages> {
        Some(self.streams.get(stream)?.before(self.end()))
    }

    /// What a reader of `inputs` gets.
    pub fn read(&self, inputs: &[Input], schema: &SchemaRef) -> Result<Option<Messages>, Fault> {
        let parts = inputs
            .iter()
            .filter_map(|input| Some(self.get(&input.stream)?.project(&input.columns, schema)));
        Messages::merge(parts.collect::<Result<_, _>>()?)
    }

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

    /// Puts the `bad` records among `input` on their stream, or halts at one that may not pass.
    /// `earliest` is the system time before the first row.
    pub(super) fn set_aside(
        &mut self,
        policy: &mut ErrorPolicy,
        origin: &str,
        (input, earliest): (&Messages, Micros),
        good: &[u64],
        bad: Vec<BadRecord>,
    ) -> Result<(), Fault> {
        let first = bad.iter().take(sample::KEPT);
        self.samples.extend(first.map(|record| sample::of_bad(policy.owner(), origin, record)));
        if let Err(halt) = policy.admit(origin, good, &bad) {
            // `read` has already cut the input at any earlier halt.
            self.halt = Some(halt);
        }
        if let Some(stream) = policy.stream().filter(|_| !bad.is_empty()) {
            // A bad record may have no time of its own, so it takes that of the row before it.
            let time = |record: &BadRecord| {
                let before = input.count_before(record.position + 1).checked_sub(1);
                before.map_or(earliest, |row| input.system_times[row])
            };
            let times: ScalarBuffer<Micros> = bad.iter().map(time).collect();
            let messages = Messages {
                rows: bad_rows(origin, &bad)?,
                positions: bad.iter().map(|record| record.position).collect(),
                event_times: times.clone(),
                system_times: times,
                watermarks: None,
            };
            self.bad.extend(messages.positions.iter());
            self.add(stream, vec![messages])?;
        }
        Ok(())
    }

    pub fn bytes(&self) -> usize {
        self.streams.values().map(Messages::bytes).sum()
    }

    pub fn row_counts(&self) -> impl Iterator<Item = (&str, usize)> {
        (self.streams.iter()).map(|(name, messages)| (&**name, messages.count_before(self.end())))
    }

    pub fn bad_count(&self) -> u64 {
        self.bad.iter().filter(|&&position| position < self.end()).count() as u64
    }

    /// The first position that is held back.
    pub fn end(&self) -> u64 {
        self.halt.as_ref().map_or(u64::MAX, |halt| halt.position)
    }
}
