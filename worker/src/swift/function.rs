//! A Swift function, on one stretch of one origin.
//!
//! A replay must decide as the first run did, but a function can fail one time and not the next,
//! and its parameters can change. So each origin has a [`Ledger`] for it, which is committed before
//! any of the stretch leaves the job.

use arrow::datatypes::SchemaRef;
use tailrace_model::fault::Fault;
use tailrace_model::plan::{Computation, Function, Input, Plan};
use tailrace_proto::{SwiftFailure, SwiftRecord};

use super::{ErrorPolicy, Flow, bad_records, without};
use crate::distributor::OriginId;
use crate::function::{Answer, Backlog, Binding, Caller, Pace, Picked, Terms, id_prefix, indexes};
use crate::messages::Messages;
use crate::step::Step;

pub struct SwiftFunction {
    pub binding: Binding,
    inputs: Vec<(Input, SchemaRef)>,
    policy: ErrorPolicy,
}

/// Where a stretch is from.
pub struct Place<'a> {
    pub caller: Caller,
    pub known_as: u64,
    pub origin: &'a OriginId,
    /// The origin's, for users.
    pub name: &'a str,
    /// The acknowledgement in the origin's last record.
    pub stored: u64,
}

/// What has been decided for one origin's messages.
pub struct Ledger {
    /// Messages below this may have been sent, under `terms`.
    pub through: u64,
    pub terms: Terms,
    /// Those of them that are bad records by no choice of the function's.
    failures: Vec<SwiftFailure>,
    /// Found in the stretch at hand. Absent if that has given the function no message.
    found: Option<Vec<SwiftFailure>>,
    pace: Pace,
}

/// How far a function has come with a stretch.
#[derive(Default)]
pub struct Progress {
    input: usize,
    backlog: Option<Backlog>,
    flight: Option<Picked>,
    /// Of the input at hand, each with its place among the outputs.
    made: Vec<(usize, Messages)>,
    /// Some of the stretch has been dealt with under the ledger's terms.
    is_bound: bool,
    pub answer: Option<Answer>,
}

impl Ledger {
    pub fn new(binding: &Binding, stored: Option<&SwiftRecord>) -> Self {
        let mut terms = binding.terms.clone();
        stored.into_iter().for_each(|stored| terms.parameters = stored.parameters.clone());
        let (through, failures) =
            stored.map(|s| (s.through, s.failures.clone())).unwrap_or_default();
        Self { through, terms, failures, found: None, pace: Pace::default() }
    }

    /// Enters the stretch that ends at `end`. Returns whether it must be committed before that goes.
    pub fn enter(&mut self, end: u64) -> bool {
        let Some(found) = self.found.take().filter(|_| end > self.through) else { return false };
        self.failures.extend(found.into_iter().filter(|failure| failure.position < end));
        self.through = end;
        true
    }

    pub fn record(&mut self, computation: &str, acknowledged: u64) -> SwiftRecord {
        self.failures.retain(|failure| failure.position >= acknowledged);
        SwiftRecord {
            computation: computation.to_owned(),
            through: self.through,
            revision: self.terms.companion.revision.clone(),
            parameters: self.terms.parameters.clone(),
            failures: self.failures.clone(),
        }
    }
}

impl SwiftFunction {
    pub fn new(plan: &Plan, computation: &Computation, function: &Function) -> Self {
        let schemas = function.inputs.iter().map(|input| input.schema.arrow());
        Self {
            binding: Binding::new(&plan.name, computation, function),
            inputs: computation.inputs.iter().cloned().zip(schemas).collect(),
            policy: ErrorPolicy::new(&computation.name, computation.on_error.clone()),
        }
    }

    /// Reads its inputs from `flow`, one after another, and adds its outputs. Returns whether it
    /// has finished, and otherwise waits for an answer or for its next try.
    pub fn advance(
        &mut self,
        progress: &mut Progress,
        ledger: &mut Ledger,
        flow: &mut Flow,
        place: &Place,
        step: &mut Step,
    ) -> Result<bool, Fault> {
        while progress.input < self.inputs.len() {
            if progress.backlog.is_none() {
                progress.backlog = self.backlog(progress.input, ledger, flow, place)?;
            }
            if let Some(mut backlog) = progress.backlog.take() {
                self.call(&mut backlog, progress, ledger, place, step)?;
                if !backlog.is_done() {
                    progress.backlog = Some(backlog);
                    return Ok(false);
                }
                self.finish(backlog, std::mem::take(&mut progress.made), ledger, flow, place)?;
            }
            progress.input += 1;
        }
        Ok(true)
    }

    /// Less the messages that failed before a replay.
    fn backlog(
        &self,
        input: usize,
        ledger: &Ledger,
        flow: &Flow,
        place: &Place,
    ) -> Result<Option<Backlog>, Fault> {
        let (input, schema) = &self.inputs[input];
        let Some(messages) = flow.read(std::slice::from_ref(input), schema)? else {
            return Ok(None);
        };
        let prefix = id_prefix(place.known_as, place.origin, &input.stream);
        let part = (messages.clone(), indexes(&messages.positions), prefix);
        let mut backlog = Backlog::new(&input.stream, vec![part], None)?;
        for failure in ledger.failures.iter().filter(|failure| failure.stream == input.stream) {
            let row = messages.count_before(failure.position) + failure.index as usize;
            if messages.positions.get(row) == Some(&failure.position) {
                backlog.reject(row as u32, failure.error.clone());
            }
        }
        Ok(Some(backlog))
    }

    fn call(
        &self,
        backlog: &mut Backlog,
        progress: &mut Progress,
        Ledger { pace, terms, through, .. }: &mut Ledger,
        place: &Place,
        step: &mut Step,
    ) -> Result<(), Fault> {
        if let Some(answer) = progress.answer.take()
            && let Some(picked) = progress.flight.take()
            && let Some(mut checked) = pace.judge(answer, &self.binding, step.tick)?
        {
            progress.is_bound = true;
            backlog.settle(&picked, &mut checked);
            progress.made.extend(checked.outputs.into_iter().map(|emitted| {
                (emitted.output, picked.messages.derive(emitted.rows, Some(&emitted.lineage)))
            }));
        }
        if progress.flight.is_none() && !backlog.is_done() && pace.is_ready(step) {
            // Otherwise a revision that never starts would hold its stretch for ever.
            if !progress.is_bound && place.stored >= *through {
                terms.clone_from(&self.binding.terms);
            }
            let picked = backlog.pick(pace.limit(&self.binding), self.binding.max_bytes)?;
            let mut call = self.binding.call(place.caller, terms, pace.is_trial());
            call.work.batch = Some(backlog.batch(&picked, Vec::new())?);
            pace.send(call, step);
            progress.flight = Some(picked);
        }
        Ok(())
    }

    fn finish(
        &mut self,
        mut backlog: Backlog,
        mut made: Vec<(usize, Messages)>,
        ledger: &mut Ledger,
        flow: &mut Flow,
        place: &Place,
    ) -> Result<(), Fault> {
        for (output, (stream, _)) in self.binding.outputs.iter().enumerate() {
            let own = made.extract_if(.., |(of, _)| *of == output);
            flow.add(stream, own.map(|(_, messages)| messages).collect())?;
        }
        let rejected = backlog.take_rejected(backlog.messages.len());
        let input = &backlog.messages;
        let found = ledger.found.get_or_insert_default();
        for (&row, rejection) in rejected.iter().filter(|(_, rejection)| rejection.raised) {
            let failure = SwiftFailure {
                stream: backlog.stream.clone(),
                position: input.positions[row as usize],
                index: backlog.indexes[row as usize],
                error: rejection.error.clone(),
            };
            if failure.position >= ledger.through {
                found.push(failure);
            } else if !ledger.failures.contains(&failure) {
                return Err(unrepeatable(&self.binding, place.name, &failure));
            }
        }
        let failed: Vec<_> = rejected.into_iter().map(|(row, r)| (row, r.error)).collect();
        let good = without(&input.positions, &failed);
        let bad = bad_records(input, None, failed);
        flow.set_aside(&mut self.policy, place.name, (input, input.system_times[0]), &good, bad)
    }
}

fn unrepeatable(binding: &Binding, origin: &str, failure: &SwiftFailure) -> Fault {
    let SwiftFailure { position, error, .. } = failure;
    let message = format!(
        "the Swift function `{}` has handled the message in {origin} at position {position} before, \
         but fails on its replay: {error}. Some of its output may be written, so it cannot be set \
         aside: make the function succeed again, and resume",
        binding.function.name
    );
    Fault::needs_person("replay_differs", message)
}
