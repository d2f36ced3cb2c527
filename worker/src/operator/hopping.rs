//! Windows that overlap.
//!
//! A row is added once, to a slice. When a window is due it is *made*: its slices are merged into
//! a pane, which then fires as a tumbling window does. A slice goes once its last window is made.
//!
//! A slice counts in every window that is made later. So a row with a window that has closed but
//! is not made yet skips the slice, and goes straight into the panes of its open windows.

use std::sync::Arc;

use tailrace_model::time::{BEGINNING, END, Micros};

use super::grid::Grid;
use super::pane::{Panes, by_pane};
use super::results::ResultWriter;
use super::shape::{Input, Shape};
use super::{Cells, Delta, Operator, Results, Rows, cells};

pub struct Hopping {
    shape: Arc<Shape>,
    grid: Grid,
    slice_grid: Grid,
    slices: Panes,
    windows: Panes,
    /// The end of the last window that was made or began to fire.
    fired_through: Option<Micros>,
    stored_fired_through: Option<Micros>,
}

impl Hopping {
    pub fn new(shape: Arc<Shape>, size: Micros, every: Micros) -> Self {
        Self::on(shape, Grid::new(size, every))
    }

    fn on(shape: Arc<Shape>, grid: Grid) -> Self {
        Self {
            grid,
            slice_grid: grid.slices(),
            slices: Panes::new(shape.clone(), cells::SLICES),
            windows: Panes::new(shape.clone(), cells::RESULTS),
            shape,
            fired_through: None,
            stored_fired_through: None,
        }
    }

    /// The start of the first window that holds `time` and has not been made.
    fn first_unmade(&self, time: Micros) -> Micros {
        self.grid.first_holding(time.max(self.fired_through.unwrap_or(BEGINNING)))
    }

    /// The start of the next window to fire. Stretches with no rows are never visited.
    fn next_window(&self) -> Option<Micros> {
        let from_slices = self.slices.first_start().map(|slice| self.first_unmade(slice));
        from_slices.into_iter().chain(self.windows.first_start()).min()
    }

    fn make(&mut self, start: Micros) {
        let last = self.grid.last_instant(start);
        self.windows.change(start, |window| {
            let slices = self.slices.iter().take_while(|&(slice, _)| slice <= last);
            slices.for_each(|(_, slice)| window.merge(slice));
        });
        while let Some(slice) = self.slices.first_start()
            && self.grid.last_holding(slice) <= start
        {
            self.slices.discard(slice);
        }
    }

    /// Makes the window at `start`, unless it has been, and all others that end when it does.
    fn make_through(&mut self, start: Micros) {
        let end = self.grid.end(start);
        if self.fired_through >= Some(end) {
            return;
        }
        self.make(start);
        // Only at the end of time do windows share an end, which `fired_through` cannot part.
        let mut next = self.grid.next(start).filter(|_| end == END);
        while let Some(start) = next.filter(|_| self.slices.first_start().is_some()) {
            self.make(start);
            next = self.grid.next(start);
        }
        self.fired_through = Some(end);
    }

    /// Adds rows of one slice to each of its windows that is open under their own watermarks.
    fn add_to_windows(&mut self, slice: Micros, run: &[(Micros, u32)], rows: &Rows, input: &Input) {
        let watermarks = run.iter().map(|&(_, row)| rows.watermark_of(row as usize));
        let mut next = watermarks.min().map(|watermark| self.first_unmade(slice.max(watermark)));
        while let Some(start) = next.filter(|&start| start <= slice) {
            let (end, all) = (self.grid.end(start), run.iter().map(|&(_, row)| row));
            let open = all.filter(|&row| end > rows.watermark_of(row as usize));
            self.windows.change(start, |window| window.add(input, open));
            next = self.grid.next(start);
        }
    }
}

/// A slice's trigger time is the end of the first window that needs it.
fn slice_trigger(grid: Grid) -> impl Fn(Micros) -> Option<Micros> {
    move |slice| Some(grid.end(grid.first_holding(slice)))
}

impl Operator for Hopping {
    fn process(&mut self, rows: Rows<'_>) -> Result<Vec<u32>, String> {
        let input = self.shape.input(&rows)?;
        let (mut late, mut partly_late) = (Vec::new(), Vec::new());
        let mut sliced = Vec::with_capacity(rows.event_times.len());
        let fired_through = self.fired_through.unwrap_or(BEGINNING);
        // Most rows are in the slice of the row before, which saves dividing.
        let (mut slice, mut slice_end, mut first_end, mut last_end) = (END, BEGINNING, END, END);
        for (row, &time) in rows.event_times.iter().enumerate() {
            if !(slice..slice_end).contains(&time) {
                slice = self.slice_grid.last_holding(time);
                slice_end = self.slice_grid.end(slice);
                first_end = self.grid.end(self.first_unmade(slice));
                last_end = self.grid.end(self.grid.last_holding(slice));
            }
            let watermark = rows.watermark_of(row).max(fired_through);
            if last_end <= watermark {
                late.push(row as u32);
            } else if first_end <= watermark {
                partly_late.push((slice, row as u32));
            } else {
                sliced.push((slice, row as u32));
            }
        }
        for (slice, run) in by_pane(&mut sliced) {
            self.slices.change(slice, |pane| pane.add(&input, run.iter().map(|&(_, row)| row)));
        }
        for (slice, run) in by_pane(&mut partly_late) {
            self.add_to_windows(slice, run, &rows, &input);
        }
        Ok(late)
    }

    fn fire(&mut self, watermark: Micros, limit: usize) -> Result<Option<Results>, String> {
        let shape = self.shape.clone();
        let (mut results, limit) = (ResultWriter::new(&shape), limit.max(1));
        while results.len() < limit
            && let Some(start) = self.next_window()
            && self.grid.end(start) <= watermark
        {
            self.make_through(start);
            self.windows.fire(start, self.grid.end(start), limit, &mut results);
        }
        results.finish()
    }

    fn next_timer(&self) -> Option<Micros> {
        self.next_window().map(|start| self.grid.end(start))
    }

    fn end_epoch(&mut self) -> Result<Option<Results>, String> {
        Ok(None)
    }

    fn is_dirty(&self) -> bool {
        self.slices.is_dirty()
            || self.windows.is_dirty()
            || self.fired_through != self.stored_fired_through
    }

    fn take_delta(&mut self) -> Result<Delta, String> {
        let mut cells = self.windows.take_delta(|start| Some(self.grid.end(start)))?;
        cells.extend(self.slices.take_delta(slice_trigger(self.grid))?);
        self.stored_fired_through = self.fired_through;
        Ok(Delta { cells, fired_through: self.fired_through })
    }

    fn snapshot(&self) -> Result<Delta, String> {
        let mut cells = self.windows.snapshot(|start| Some(self.grid.end(start)))?;
        cells.extend(self.slices.snapshot(slice_trigger(self.grid))?);
        Ok(Delta { cells, fired_through: self.fired_through })
    }

    fn restore(&mut self, delta: Delta) -> Result<(), String> {
        self.fired_through = self.fired_through.max(delta.fired_through);
        self.stored_fired_through = self.fired_through;
        delta.cells.iter().try_for_each(|cells| {
            let is_slice = self.slices.holds(cells.space);
            if is_slice { self.slices.restore(cells) } else { self.windows.restore(cells) }
        })
    }

    fn for_table(&self) -> Result<Delta, String> {
        let mut cells = self.windows.snapshot(|start| Some(self.grid.end(start)))?;
        cells.extend(self.slices.snapshot(|slice| Some(self.grid.end(self.first_unmade(slice))))?);
        Ok(Delta { cells, fired_through: self.fired_through })
    }

    /// Windows that were made while the keys were away are made from their slices too.
    fn catch_up(&self, spilled: Delta) -> Result<Vec<Cells>, String> {
        if spilled.fired_through >= self.fired_through {
            return Ok(spilled.cells);
        }
        let mut away = Self::on(self.shape.clone(), self.grid);
        away.restore(spilled)?;
        while away.fired_through < self.fired_through
            && let Some(start) = away.slices.first_start().map(|slice| away.first_unmade(slice))
            && Some(self.grid.end(start)) <= self.fired_through
        {
            away.make_through(start);
        }
        Ok(away.snapshot()?.cells)
    }

    fn memory(&self) -> usize {
        self.slices.memory() + self.windows.memory()
    }

    fn cell_count(&self) -> usize {
        self.slices.cell_count() + self.windows.cell_count()
    }
}
