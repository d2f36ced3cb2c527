//! Swift computations, run inside the job that owns their origin.

mod bad;
mod flow;
mod function;
mod projection;
mod unnest;

use arrow::array::BinaryArray;
use arrow::datatypes::SchemaRef;
pub use bad::{ErrorPolicy, Halt, bad_records, bad_rows, without};
pub use flow::Flow;
pub use function::{Ledger, Place, Progress, SwiftFunction};
pub use projection::{Projected, Projection};
use tailrace_connectors::source::BadRecord;
use tailrace_model::expr::Expression;
use tailrace_model::fault::Fault;
use tailrace_model::plan::{Computation, Input};
use tailrace_model::time::Micros;

use self::unnest::Unnest;
use crate::messages::Messages;
use crate::sample::Filtered;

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
