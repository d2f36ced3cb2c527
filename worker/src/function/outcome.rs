//! Checks what a companion returned against what it was sent.

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use bytes::Bytes;
use tailrace_model::time;
use tailrace_proto::companion::{Clock, Outcome, Output, Rejection, TimerChange, Work};

use super::Binding;
use super::fit::fit;
use crate::messages::{batch_bytes, read_ipc, take_rows};

/// Room for a long traceback.
const MAX_ERROR: usize = 16 << 10;

/// How much a call held. It has messages or timers, never both, so its causes count from zero.
#[derive(Debug, Clone, Copy, Default)]
pub struct Sent {
    pub messages: usize,
    pub timers: usize,
    pub keys: usize,
}

impl Sent {
    pub fn of(work: &Work) -> Self {
        let messages = work.batch.as_ref().map_or(0, |batch| batch.positions.len());
        Self { messages, timers: work.timers.len(), keys: work.states.len() }
    }

    pub fn causes(&self) -> usize {
        self.messages + self.timers
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    /// To be sent again.
    Left,
    Done,
    Rejected,
}

#[derive(Default)]
pub struct Checked {
    /// By cause.
    pub fates: Vec<Fate>,
    pub outputs: Vec<Emitted>,
    pub states: Vec<(u32, Bytes)>,
    pub timer_changes: Vec<TimerChange>,
    pub rejections: Vec<Rejection>,
}

/// All the rows for one stream, in the order of their causes.
pub struct Emitted {
    /// A place among the function's outputs.
    pub output: usize,
    pub rows: RecordBatch,
    pub lineage: Vec<u32>,
}

pub enum Flaw {
    /// The function's doing, for some message or timer.
    Misfit(String),
    /// The SDK's.
    Protocol(String),
}

impl Checked {
    /// The fate of a lone message or timer that has used up its tries.
    pub fn blamed(error: String) -> Self {
        let rejections = vec![Rejection { cause: 0, error: shortened(error), raised: true }];
        Self { fates: vec![Fate::Rejected], rejections, ..Self::default() }
    }

    pub fn new(outcome: Outcome, sent: Sent, binding: &Binding) -> Result<Self, Flaw> {
        let Outcome { changed_keys, states, timer_changes, mut rejections, .. } = outcome;
        let mut fates = vec![Fate::Left; sent.causes()];
        require(outcome.messages_done as usize <= sent.messages, "`messages_done` is too high")?;
        fates[..outcome.messages_done as usize].fill(Fate::Done);
        for timer in outcome.timers_done {
            require((timer as usize) < sent.timers, "`timers_done` names no timer")?;
            fates[sent.messages + timer as usize] = Fate::Done;
        }
        for rejection in &mut rejections {
            let fate = fates.get_mut(rejection.cause as usize);
            let before = fate.map(|fate| std::mem::replace(fate, Fate::Rejected));
            require(before.is_some_and(|f| f != Fate::Rejected), "a rejection has a wrong cause")?;
            rejection.error = shortened(std::mem::take(&mut rejection.error));
        }
        require(fates.iter().any(|fate| *fate != Fate::Left), "nothing was done")?;

        let is_done = |cause: &u32| fates.get(*cause as usize) == Some(&Fate::Done);
        let lineage = outcome.outputs.iter().flat_map(|output| &output.lineage);
        let causes = lineage.chain(timer_changes.iter().map(|change| &change.cause));
        require(causes.into_iter().all(is_done), "an effect has a cause that is not done")?;
        require(
            changed_keys.len() == states.len()
                && changed_keys.iter().all(|&key| (key as usize) < sent.keys),
            "`changed_keys` and `states` do not match the keys that were sent",
        )?;
        require(sent.keys > 0 || timer_changes.is_empty(), "a Swift function has no timers")?;
        timer_changes.iter().try_for_each(check_timer)?;
        Ok(Self {
            outputs: emitted(outcome.outputs, binding)?,
            states: changed_keys.into_iter().zip(states).collect(),
            fates,
            timer_changes,
            rejections,
        })
    }

    pub fn bytes(&self) -> usize {
        let states: usize = self.states.iter().map(|(_, state)| state.len()).sum();
        states + self.outputs.iter().map(|emitted| batch_bytes(&emitted.rows)).sum::<usize>()
    }
}

fn require(holds: bool, otherwise: &str) -> Result<(), Flaw> {
    if holds { Ok(()) } else { Err(Flaw::Protocol(otherwise.to_owned())) }
}

fn check_timer(change: &TimerChange) -> Result<(), Flaw> {
    require(change.clock() != Clock::Unspecified, "a timer has no clock")?;
    let mut times = [Some(change.at), change.event_time].into_iter().flatten();
    match times.find(|&time| !change.cancel && !time::is_in_range(time)) {
        Some(far) => Err(Flaw::Misfit(format!(
            "set a timer with the time {}, which is outside the years 1 to 9999",
            time::display(far)
        ))),
        None => Ok(()),
    }
}

fn emitted(outputs: Vec<Output>, binding: &Binding) -> Result<Vec<Emitted>, Flaw> {
    let mut parts = vec![(Vec::new(), Vec::new()); binding.outputs.len()];
    for Output { stream, rows, lineage } in outputs {
        let Some(output) = binding.outputs.iter().position(|(name, _)| *name == stream) else {
            let names: Vec<&str> = binding.outputs.iter().map(|(name, _)| name.as_str()).collect();
            let names = names.join(", ");
            return Err(Flaw::Misfit(format!(
                "emitted to `{stream}`, but its outputs are: {names}"
            )));
        };
        let batches = from_arrow(&rows).map_err(Flaw::Protocol)?;
        let count: usize = batches.iter().map(RecordBatch::num_rows).sum();
        require(count == lineage.len(), "an output's rows and lineage differ in number")?;
        for rows in batches {
            let misfit =
                |why| Flaw::Misfit(format!("emitted a row that does not fit `{stream}`: {why}"));
            parts[output].0.push(fit(&rows, &binding.outputs[output].1).map_err(misfit)?);
        }
        parts[output].1.extend(lineage);
    }
    let parts = parts.into_iter().enumerate().filter(|(_, (_, lineage))| !lineage.is_empty());
    let ordered = |(output, (batches, mut lineage)): (usize, (Vec<RecordBatch>, Vec<u32>))| {
        let mut rows = concat_batches(batches[0].schema_ref(), &batches)
            .map_err(|error| Flaw::Misfit(format!("emitted too much at once: {error}")))?;
        if !lineage.is_sorted() {
            let mut order: Vec<u32> = (0..lineage.len() as u32).collect();
            order.sort_by_key(|&row| lineage[row as usize]);
            rows = take_rows(&rows, &order).map_err(|fault| Flaw::Protocol(fault.message))?;
            lineage.sort_unstable();
        }
        Ok(Emitted { output, rows, lineage })
    };
    parts.map(ordered).collect()
}

fn from_arrow(bytes: &[u8]) -> Result<Vec<RecordBatch>, String> {
    read_ipc(bytes).map_err(|why| format!("an output is not an Arrow stream: {why}"))
}

/// Keeps both ends, since languages differ in which one says what went wrong.
fn shortened(mut error: String) -> String {
    if error.len() > MAX_ERROR {
        let from = error.floor_char_boundary(MAX_ERROR / 2);
        let to = error.ceil_char_boundary(error.len() - MAX_ERROR / 2);
        error.replace_range(from..to, "\n…\n");
    }
    error
}
