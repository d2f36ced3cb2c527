//! Swift computations, run inside the job that owns their origin.

mod bad;
mod function;
mod nested;
mod projection;
mod unnest;

use std::collections::HashMap;

use arrow::array::BinaryArray;
use arrow::datatypes::SchemaRef;
pub use bad::{ErrorPolicy, Halt, bad_records, bad_rows};
pub use function::{Ledger, Place, Progress, SwiftFunction};
pub use projection::{Projected, Projection};
use tailrace_connectors::source::BadRecord;
use tailrace_model::expr::Expression;
use tailrace_model::fault::Fault;
use tailrace_model::plan::{Computation, Input};
use tailrace_model::time::Micros;
use tailrace_proto::Sample;

use self::unnest::Unnest;
use crate::messages::Messages;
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

    /// Puts the `bad` records among `input` on their stream, or halts at one that may not pass.
    /// `earliest` is the system time before the first row.
    fn set_aside(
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
            let times: arrow::buffer::ScalarBuffer<Micros> = bad.iter().map(time).collect();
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

/// A Swift map, a passthrough, or the `where` and `select` of a reader.
#[derive(Debug, Clone)]
pub struct Swift {
    inputs: Vec<Input>,
    input_schema: SchemaRef,
    unnest: Option<Unnest>,
    projection: Projection,
    outputs: Vec<String>,
    policy: ErrorPolicy,
}

/// What a reader has beside its decoded rows.
pub struct Undecoded<'a> {
    pub raw: Option<&'a BinaryArray>,
    pub bad: Vec<BadRecord>,
    /// The system time before the first row.
    pub system_time: Micros,
}

impl Swift {
    pub fn new(computation: &Computation, columns: &[Expression]) -> Self {
        Self {
            inputs: computation.inputs.clone(),
            input_schema: computation.input_schema.arrow(),
            unnest: computation.unnest.as_ref().map(Unnest::new),
            projection: Projection::new(
                computation.filter.clone(),
                columns.to_vec(),
                &computation.output_schema,
            ),
            outputs: computation.outputs.clone(),
            policy: ErrorPolicy::new(&computation.name, computation.on_error.clone()),
        }
    }

    /// Reads its inputs from `flow`, and adds its outputs.
    pub fn run(&mut self, origin: &str, flow: &mut Flow) -> Result<(), Fault> {
        let Some(input) = flow.read(&self.inputs, &self.input_schema)? else { return Ok(()) };
        let undecoded =
            Undecoded { raw: None, bad: Vec::new(), system_time: input.system_times[0] };
        self.apply(origin, &input, undecoded, flow)
    }

    pub fn apply(
        &mut self,
        origin: &str,
        input: &Messages,
        undecoded: Undecoded,
        flow: &mut Flow,
    ) -> Result<(), Fault> {
        let Projected { rows, lineage, bad: failed } = match &self.unnest {
            Some(unnest) => unnest.apply(&input.rows, &self.projection)?,
            None => self.projection.apply(&input.rows)?,
        };
        let output = input.derive(rows, lineage.as_deref());
        for stream in &self.outputs {
            flow.insert(stream, output.clone());
        }

        flow.filtered.extend(Filtered::of(self.policy.owner(), input, lineage, &failed));

        let good = without(&input.positions, &failed);
        let mut bad = undecoded.bad;
        bad.extend(bad_records(input, undecoded.raw, failed));
        bad.sort_by_key(|record| record.position);
        flow.set_aside(&mut self.policy, origin, (input, undecoded.system_time), &good, bad)
    }
}

/// The positions of the rows that did not fail.
pub fn without<'a>(positions: &'a [u64], failed: &[(u32, String)]) -> std::borrow::Cow<'a, [u64]> {
    if failed.is_empty() {
        return positions.into();
    }
    let passed = |row: &usize| failed.binary_search_by_key(row, |(bad, _)| *bad as usize).is_err();
    (0..positions.len()).filter(passed).map(|row| positions[row]).collect()
}
