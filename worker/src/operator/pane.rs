//! Panes: the groups of one window or one slice, by key. A pane is dropped whole, so its memory
//! goes back as soon as its last group has gone.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tailrace_model::time::Micros;

use super::Cells;
use super::cells::{self, Cell, CellWriter, Extent, Spaces, StoredCells, Tombstones};
use super::groups::Groups;
use super::index::{KeyIndex, Move, Slot};
use super::results::ResultWriter;
use super::shape::{Input, Shape};

pub struct Pane {
    pub keys: KeyIndex,
    pub groups: Groups,
    /// Firing has passed the slots below this.
    fired: Slot,
}

impl Pane {
    /// Adds rows of `input`, and returns where each went.
    pub fn add(&mut self, input: &Input, rows: impl Iterator<Item = u32>) -> Vec<Move> {
        let moves = self.keys.insert_all(rows, |row| input.keys.get(row as usize));
        self.groups.grow(self.keys.len());
        self.groups.update(&moves, input);
        moves
    }

    pub fn merge(&mut self, other: &Pane) {
        let moves = self.keys.insert_all(other.groups.live(), |slot| other.keys.key(slot));
        self.groups.grow(self.keys.len());
        self.groups.merge(&moves, &other.groups);
    }

    /// Removes up to `limit` groups, showing each to `visit` first.
    fn drain(
        &mut self,
        start: Micros,
        limit: usize,
        tombstones: &mut Tombstones,
        mut visit: impl FnMut(&[u8], Slot),
    ) {
        let mut left = limit;
        while left > 0 && !self.groups.is_empty() {
            let slot = self.fired;
            self.fired += 1;
            if self.groups.is_live(slot) {
                visit(self.keys.key(slot), slot);
                tombstones.bury(&mut self.groups, slot, self.keys.key(slot), start);
                left -= 1;
            }
        }
    }

    fn memory(&self) -> usize {
        size_of::<Self>() + self.keys.memory() + self.groups.memory()
    }
}

/// The panes that are not empty, by their start, which is their cells' sub-key.
pub struct Panes {
    shape: Arc<Shape>,
    spaces: Spaces,
    panes: BTreeMap<Micros, Pane>,
    dirty: BTreeSet<Micros>,
    tombstones: Tombstones,
    /// Totals over `panes`, of which there may be very many.
    cell_count: usize,
    memory: usize,
}

impl Panes {
    pub fn new(shape: Arc<Shape>, spaces: Spaces) -> Self {
        let (panes, dirty) = Default::default();
        let tombstones = Tombstones::new(&shape, spaces);
        Self { shape, spaces, panes, dirty, tombstones, cell_count: 0, memory: 0 }
    }

    pub fn iter(&self) -> impl Iterator<Item = (Micros, &Pane)> {
        self.panes.iter().map(|(&start, pane)| (start, pane))
    }

    pub fn first_start(&self) -> Option<Micros> {
        self.panes.keys().next().copied()
    }

    /// Changes the pane at `start`, making it first or dropping it afterwards as need be.
    pub fn change<T>(&mut self, start: Micros, change: impl FnOnce(&mut Pane) -> T) -> T {
        self.change_or_bury(start, |pane, _| change(pane))
    }

    fn change_or_bury<T>(
        &mut self,
        start: Micros,
        change: impl FnOnce(&mut Pane, &mut Tombstones) -> T,
    ) -> T {
        let pane = self.panes.entry(start).or_insert_with(|| {
            let pane =
                Pane { keys: KeyIndex::default(), groups: Groups::new(&self.shape), fired: 0 };
            self.memory += pane.memory();
            pane
        });
        self.memory -= pane.memory();
        self.cell_count -= pane.groups.cell_count();
        let outcome = change(pane, &mut self.tombstones);
        if pane.groups.is_dirty() {
            self.dirty.insert(start);
        } else {
            self.dirty.remove(&start);
        }
        if pane.groups.is_empty() {
            self.panes.remove(&start);
        } else {
            self.memory += pane.memory();
            self.cell_count += pane.groups.cell_count();
        }
        outcome
    }

    /// Moves groups of a window that takes no more rows into `results`, until that has `limit`.
    pub fn fire(&mut self, start: Micros, end: Micros, limit: usize, results: &mut ResultWriter) {
        self.change_or_bury(start, |pane, tombstones| {
            let room = limit.saturating_sub(results.len());
            pane.drain(start, room, tombstones, |key, slot| {
                results.push_window(key, slot, start, end)
            });
            results.copy_from(&pane.groups);
        });
    }

    pub fn discard(&mut self, start: Micros) {
        self.change_or_bury(start, |pane, tombstones| {
            pane.drain(start, usize::MAX, tombstones, |_, _| {});
        });
    }

    pub fn forget<'a>(&mut self, start: Micros, all: impl Iterator<Item = &'a [u8]>) {
        self.change_or_bury(start, |Pane { keys, groups, .. }, tombstones| {
            for key in all {
                let Some(slot) = keys.find(key) else { continue };
                tombstones.bury(groups, slot, key, start);
                keys.forget(slot);
            }
        });
    }

    pub fn is_dirty(&self) -> bool {
        !self.dirty.is_empty() || !self.tombstones.is_empty()
    }

    /// `trigger` gives the trigger time of the pane with a start.
    pub fn take_delta(
        &mut self,
        trigger: impl Fn(Micros) -> Option<Micros>,
    ) -> Result<Vec<Cells>, String> {
        let mut cells = self.tombstones.take(&self.shape)?;
        cells.extend(self.write(self.dirty.iter(), Extent::Changes, trigger)?);
        for start in std::mem::take(&mut self.dirty) {
            self.change(start, |pane| pane.groups.mark_stored());
        }
        Ok(cells)
    }

    pub fn snapshot(
        &self,
        trigger: impl Fn(Micros) -> Option<Micros>,
    ) -> Result<Vec<Cells>, String> {
        self.write(self.panes.keys(), Extent::Everything, trigger)
    }

    fn write<'a>(
        &self,
        starts: impl Iterator<Item = &'a Micros>,
        extent: Extent,
        trigger: impl Fn(Micros) -> Option<Micros>,
    ) -> Result<Vec<Cells>, String> {
        let mut writer = CellWriter::new(&self.shape, self.spaces, extent);
        for &sub_key in starts {
            let (Pane { keys, groups, .. }, trigger) = (&self.panes[&sub_key], trigger(sub_key));
            let cell = |slot| Cell { slot, key: keys.key(slot), sub_key, trigger, span: None };
            writer.write(groups, cell)?;
        }
        writer.finish()
    }

    pub fn holds(&self, space: u32) -> bool {
        space == self.spaces.groups || space == self.spaces.values
    }

    pub fn restore(&mut self, Cells { space, cells }: &Cells) -> Result<(), String> {
        match *space {
            space if space == self.spaces.groups => self.restore_groups(&StoredCells::new(cells)?),
            space if space == self.spaces.values => self.restore_values(&StoredCells::new(cells)?),
            space => Err(cells::unknown_space(space)),
        }
    }

    fn restore_groups(&mut self, cells: &StoredCells) -> Result<(), String> {
        let calls = cells.calls(&self.shape)?;
        let mut next = 0;
        for run in cells.sub_keys.chunk_by(|a, b| a == b) {
            let rows = next..next + run.len();
            next = rows.end;
            self.change(run[0], |Pane { keys, groups, .. }| {
                let (mut moves, mut gone) = (Vec::new(), Vec::new());
                for row in rows {
                    if !cells.is_deleted(row) {
                        moves.push(Move { from: row as u32, to: keys.insert(cells.key(row)) });
                    } else if let Some(slot) = keys.find(cells.key(row)) {
                        keys.forget(slot);
                        gone.push(slot);
                    }
                }
                groups.grow(keys.len());
                groups.restore(&moves, &calls);
                gone.into_iter().for_each(|slot| groups.remove(slot));
                groups.mark_stored();
            });
        }
        Ok(())
    }

    fn restore_values(&mut self, cells: &StoredCells) -> Result<(), String> {
        let values: Vec<_> = cells.values(&self.shape)?.collect();
        for run in values.chunk_by(|a, b| cells.sub_keys[a.0] == cells.sub_keys[b.0]) {
            self.change(cells.sub_keys[run[0].0], |Pane { keys, groups, .. }| {
                for &(row, call, value) in run {
                    let slot = keys.find(cells.key(row)).ok_or_else(StoredCells::orphaned_value)?;
                    groups.restore_value(call, slot, value);
                }
                groups.mark_stored();
                Ok::<_, String>(())
            })?;
        }
        Ok(())
    }

    pub fn cell_count(&self) -> usize {
        self.cell_count
    }

    pub fn memory(&self) -> usize {
        self.memory + self.tombstones.memory()
    }
}

/// Rows, each with the start of its pane, sorted into a run for each pane. Rows keep their order.
pub fn by_pane(rows: &mut [(Micros, u32)]) -> impl Iterator<Item = (Micros, &[(Micros, u32)])> {
    if !rows.is_sorted_by_key(|&(start, _)| start) {
        rows.sort_by_key(|&(start, _)| start);
    }
    rows.chunk_by(|a, b| a.0 == b.0).map(|run| (run[0].0, run))
}
