//! The state of a transform's partition: no I/O, no clock, and the same calls give the same result.

mod accumulator;
mod cells;
mod distinct;
mod grid;
mod groups;
mod hopping;
mod index;
mod pane;
mod results;
mod running;
mod session;
mod shape;
mod tumbling;

use std::sync::Arc;

use arrow::array::{AsArray, BinaryArray, RecordBatch};
use tailrace_model::plan::{Aggregate, Window};
use tailrace_model::time::Micros;

pub(crate) use cells::bare_cells;
pub(crate) use groups::TOLERATED_WASTE;
pub use index::Arena;
pub(crate) use index::KeyIndex;
use shape::Shape;

/// A batch of cells is built, serialised and compressed within the processor's cache.
pub(crate) const BATCH_BYTES: usize = 256 << 10;

/// The operator of one partition of `aggregate`, with no state yet.
pub fn for_aggregate(aggregate: &Aggregate) -> Box<dyn Operator> {
    for_shape(Shape::of(aggregate), aggregate.window)
}

fn for_shape(shape: Shape, window: Option<Window>) -> Box<dyn Operator> {
    let shape = Arc::new(shape);
    match window {
        None => Box::new(running::Running::new(shape)),
        Some(Window::Tumbling { size }) => Box::new(tumbling::Tumbling::new(shape, size)),
        Some(Window::Hopping { size, every }) => {
            Box::new(hopping::Hopping::new(shape, size, every))
        }
        Some(Window::Session { gap }) => Box::new(session::Sessions::new(shape, gap)),
    }
}

/// Rows that passed `where`, with what the job has already computed from them.
pub struct Rows<'a> {
    /// The `group_by` columns, then the argument of each call that has one.
    pub columns: &'a RecordBatch,
    pub event_times: &'a [Micros],
    /// The partition's watermark as each row arrived, if any row may be behind it. Never less
    /// than `watermark`. It makes lateness independent of how rows were batched.
    pub watermarks: Option<&'a [Micros]>,
    pub watermark: Micros,
}

impl Rows<'_> {
    #[inline]
    fn watermark_of(&self, row: usize) -> Micros {
        self.watermarks.map_or(self.watermark, |watermarks| watermarks[row])
    }
}

/// Results, in the aggregate's `result_schema`.
pub struct Results {
    pub rows: RecordBatch,
    pub event_times: Vec<Micros>,
    /// Rows with a result that does not fit its type, and so is null: the row, and the call's name.
    pub overflows: Vec<(usize, String)>,
}

/// Absolute values of (key, sub-key) cells, as they are stored. Column 0 is the encoded key, so a
/// batch can be cut by key range without knowing the operator.
#[derive(Clone)]
pub struct Cells {
    /// Which of the operator's kinds of cell these are.
    pub space: u32,
    pub cells: RecordBatch,
}

impl Cells {
    pub fn keys(&self) -> Result<&BinaryArray, String> {
        let keys = self.cells.columns().first().and_then(|keys| keys.as_binary_opt());
        keys.ok_or_else(|| "cells have no keys".into())
    }
}

/// Changes since the last delta, or the whole state. Applied in order.
#[derive(Default)]
pub struct Delta {
    pub cells: Vec<Cells>,
    /// Windows that end at or before this have been made from their slices.
    pub fired_through: Option<Micros>,
}

pub trait Operator: Send {
    /// Takes the rows in, and returns the indices of those that were late, ascending.
    fn process(&mut self, rows: Rows<'_>) -> Result<Vec<u32>, String>;

    /// Fires the timers that are due at `watermark`, in time order: about `limit` results at most.
    /// `None` means that none is left due. Later rows must not come with an earlier watermark.
    fn fire(&mut self, watermark: Micros, limit: usize) -> Result<Option<Results>, String>;

    /// The trigger time of the earliest timer. It holds the output watermark one tick before it.
    fn next_timer(&self) -> Option<Micros>;

    /// The results that are emitted once an epoch. Called just before `take_delta`.
    fn end_epoch(&mut self) -> Result<Option<Results>, String>;

    /// The results so far of all its state, as if its input had ended.
    fn into_results(mut self: Box<Self>) -> Result<Vec<Results>, String> {
        let mut all = Vec::new();
        while self.next_timer().is_some() {
            all.extend(self.fire(Micros::MAX, 1 << 16)?);
        }
        Ok(all)
    }

    /// Whether `take_delta` has anything to return.
    fn is_dirty(&self) -> bool;

    fn take_delta(&mut self) -> Result<Delta, String>;

    /// All state, in batches of about `BATCH_BYTES`. Called only just after `take_delta`.
    fn snapshot(&self) -> Result<Delta, String>;

    /// Applies a stored delta or part of a snapshot, leaving nothing dirty.
    fn restore(&mut self, delta: Delta) -> Result<(), String>;

    /// A snapshot in which no trigger has been dealt with already.
    fn for_table(&self) -> Result<Delta, String> {
        self.snapshot()
    }

    /// Some keys' cells from an earlier `for_table`, as they would be had they stayed.
    fn catch_up(&self, spilled: Delta) -> Result<Vec<Cells>, String> {
        Ok(spilled.cells)
    }

    /// Drops these keys, if their state has no end of its own. Called only just after `take_delta`.
    fn forget(&mut self, _keys: &Arena) {}

    /// About how many bytes the state takes in memory.
    fn memory(&self) -> usize;

    /// How many cells a snapshot would have.
    fn cell_count(&self) -> usize;
}

#[cfg(test)]
mod tests;
