//! The contract between a job and a sink's target.
//!
//! Progress is kept per origin, with the rows, so a writer can be replaced at any moment. A job
//! opens one writer a sink, for all its origins, and names an origin by its index in that list.

use arrow::array::RecordBatch;
use tailrace_model::fault::Fault;
use tailrace_model::plan::Delivery;
use tailrace_model::schema::Schema;

use crate::ResourceManager;

#[derive(Debug, Clone)]
pub struct SinkContext {
    pub pipeline: String,
    pub sink: String,
    /// Rows have exactly `schema.arrow()`.
    pub schema: Schema,
    /// The least that the writer must give.
    pub delivery: Delivery,
    pub max_message_size: usize,
    /// The bytes that one writer may queue.
    pub buffer_size: usize,
    pub resources: ResourceManager,
}

#[derive(Debug, Clone)]
pub struct SinkOrigin {
    /// Of `[a-z0-9-]`, and never used again: not by a pipeline made afresh, nor after a rewind.
    pub id: String,
    /// The generation of the job's lease on this origin. Each job's is higher than the last one's.
    pub lease: u64,
    /// The target is known to have everything below this position. Progress in the target may be
    /// lower without harm, since stretches with no rows are acknowledged without a commit.
    pub acknowledged: u64,
    /// The highest progress that a `commit` is known to have written, or 0.
    pub committed: u64,
    /// Whether the last job drained, so that the target has nothing past `acknowledged`.
    pub drained: bool,
    /// What a writer last gave to `Ledger::note`; empty at first.
    pub note: Vec<u8>,
}

/// A writer's place in its origins' epoch logs.
pub trait Ledger {
    /// Replaces these origins' notes, each under its lease, and returns when they are durable.
    /// Success therefore also proves that each lease was still held. Origins commit one by one:
    /// after a crash, some may have the new note and others the old.
    fn note(&mut self, notes: Vec<(usize, Vec<u8>)>) -> Result<(), Fault>;
}

/// One origin's share of a transaction.
#[derive(Debug, Clone)]
pub struct Part {
    pub origin: usize,
    /// In order. Together they hold at least one row.
    pub rows: Vec<RecordBatch>,
    /// The origin's progress once these rows are written.
    pub frontier: u64,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Refusal {
    /// An index into the parts.
    pub part: usize,
    /// Counted through all the part's batches.
    pub row: usize,
    pub error: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Outcome {
    Committed,
    /// Nothing was written, because the target will never take these rows. The job stores them
    /// as bad records and commits the rest, with the same writer. A writer that cannot take rows
    /// back may have written the rest already, and then skips them.
    Refused(Vec<Refusal>),
}

/// After a fault, the writer is dropped and a new one is opened with the latest notes.
pub trait Writer: Send {
    /// Fences earlier writers, finishes what they left half done, and returns each origin's
    /// progress: the position below which the target has its rows, or 0.
    fn open(&mut self, origins: &[SinkOrigin], ledger: &mut dyn Ledger) -> Result<Vec<u64>, Fault>;

    /// Writes each part's rows together with its progress. An origin has at most one part.
    fn commit(&mut self, parts: &[Part], ledger: &mut dyn Ledger) -> Result<Outcome, Fault>;

    /// Called about once a minute, for targets whose progress would otherwise expire.
    fn keep_alive(&mut self) -> Result<(), Fault> {
        Ok(())
    }
}

/// `refused` numbers rows through all the parts, and is ascending.
pub(crate) fn locate(
    parts: &[Part],
    refused: impl Iterator<Item = (usize, String)>,
) -> Vec<Refusal> {
    let rows = |part: usize| parts[part].rows.iter().map(|batch| batch.num_rows()).sum::<usize>();
    let (mut part, mut first, mut end) = (0, 0, rows(0));
    let locate = |(id, error)| {
        while id >= end {
            part += 1;
            (first, end) = (end, end + rows(part));
        }
        Refusal { part, row: id - first, error }
    };
    refused.map(locate).collect()
}
