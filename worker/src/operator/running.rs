//! An aggregate with no window: each key's result so far, whenever an epoch has changed it.

use std::sync::Arc;

use tailrace_model::time::{BEGINNING, Micros};

use super::groups::TOLERATED_WASTE;
use super::index::Move;
use super::pane::Panes;
use super::results::ResultWriter;
use super::shape::Shape;
use super::{Arena, Delta, Operator, Results, Rows, cells};

/// The sub-key of every cell.
const ONLY_PANE: Micros = 0;

pub struct Running {
    shape: Arc<Shape>,
    panes: Panes,
    /// By slot: the greatest event time in this epoch.
    latest: Vec<Micros>,
    has_results: bool,
}

impl Running {
    pub fn new(shape: Arc<Shape>) -> Self {
        let panes = Panes::new(shape.clone(), cells::RESULTS);
        Self { shape, panes, latest: Vec::new(), has_results: false }
    }

    /// Gives back the room of keys that have gone, once that is most of it. Nothing may be dirty.
    fn tidy(&mut self) -> Result<(), String> {
        let allocated: usize = self.panes.iter().map(|(_, pane)| pane.groups.allocated()).sum();
        if allocated <= 2 * self.cell_count() + TOLERATED_WASTE {
            return Ok(());
        }
        let old = std::mem::replace(self, Self::new(self.shape.clone()));
        self.restore(old.snapshot()?)
    }
}

impl Operator for Running {
    fn process(&mut self, rows: Rows<'_>) -> Result<Vec<u32>, String> {
        let input = self.shape.input(&rows)?;
        self.panes.change(ONLY_PANE, |pane| {
            let moves = pane.add(&input, 0..rows.event_times.len() as u32);
            self.latest.resize(pane.keys.len(), BEGINNING);
            for (Move { to, .. }, &time) in moves.into_iter().zip(rows.event_times) {
                let latest = &mut self.latest[to as usize];
                *latest = time.max(*latest);
                self.has_results = true;
            }
        });
        Ok(Vec::new())
    }

    fn fire(&mut self, _: Micros, _: usize) -> Result<Option<Results>, String> {
        Ok(None)
    }

    fn next_timer(&self) -> Option<Micros> {
        None
    }

    fn end_epoch(&mut self) -> Result<Option<Results>, String> {
        if !std::mem::take(&mut self.has_results) {
            return Ok(None);
        }
        let mut results = ResultWriter::new(&self.shape);
        for (_, pane) in self.panes.iter() {
            for slot in pane.groups.changed() {
                let latest = std::mem::replace(&mut self.latest[slot as usize], BEGINNING);
                results.push(pane.keys.key(slot), slot, latest);
            }
            results.copy_from(&pane.groups);
        }
        results.finish()
    }

    fn into_results(self: Box<Self>) -> Result<Vec<Results>, String> {
        let mut results = ResultWriter::new(&self.shape);
        for (_, pane) in self.panes.iter() {
            pane.groups.live().for_each(|slot| results.push(pane.keys.key(slot), slot, BEGINNING));
            results.copy_from(&pane.groups);
        }
        Ok(results.finish()?.into_iter().collect())
    }

    fn is_dirty(&self) -> bool {
        self.panes.is_dirty()
    }

    fn take_delta(&mut self) -> Result<Delta, String> {
        let cells = self.panes.take_delta(|_| None)?;
        self.tidy()?;
        Ok(Delta { cells, fired_through: None })
    }

    fn snapshot(&self) -> Result<Delta, String> {
        Ok(Delta { cells: self.panes.snapshot(|_| None)?, fired_through: None })
    }

    fn restore(&mut self, delta: Delta) -> Result<(), String> {
        delta.cells.iter().try_for_each(|cells| self.panes.restore(cells))?;
        self.tidy()
    }

    fn forget(&mut self, keys: &Arena) {
        self.panes.forget(ONLY_PANE, keys.iter());
    }

    fn memory(&self) -> usize {
        self.panes.memory() + self.latest.capacity() * size_of::<Micros>()
    }

    fn cell_count(&self) -> usize {
        self.panes.cell_count()
    }
}
