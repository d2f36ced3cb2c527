//! A transform's whole state: its logic's, and what spilling and expiry keep beside that.

use tailrace_model::fault::Fault;
use tailrace_model::key;

use super::transformation::{Transformation, Turn};
use crate::expiry::{EXPIRIES, Expiries};
use crate::log::{Spilled, Spills, only_keys};
use crate::messages::internal;
use crate::operator::{Cells, Delta};
use crate::spill::{MARKERS, Spill};

#[derive(Default)]
pub struct Upkeep {
    pub spill: Spill,
    pub expiries: Expiries,
    /// The open epoch's cells that come before the logic's own changes.
    pub earlier: Vec<Cells>,
}

impl Upkeep {
    /// Whether the logic, which takes `memory` itself, must add no state until it has spilled.
    pub fn is_full(&self, memory: usize) -> bool {
        self.spill.is_full(memory + self.memory())
    }

    fn memory(&self) -> usize {
        self.spill.memory() + self.expiries.memory()
    }
}

impl dyn Transformation {
    /// The bytes that a spill would free.
    pub fn hot_memory(&self) -> usize {
        self.memory() + self.upkeep().memory()
    }

    pub fn whole_memory(&self) -> usize {
        self.hot_memory() + self.upkeep().spill.overhead()
    }

    pub fn is_full(&self) -> bool {
        self.upkeep().is_full(self.memory())
    }

    pub fn has_changes(&self) -> bool {
        self.is_dirty() || !self.upkeep().earlier.is_empty() || self.upkeep().expiries.is_dirty()
    }

    pub fn take_changes(&mut self) -> Result<Delta, String> {
        let mut delta = self.take_delta()?;
        let upkeep = self.upkeep_mut();
        delta.cells.splice(..0, std::mem::take(&mut upkeep.earlier));
        delta.cells.extend(upkeep.expiries.take_delta()?);
        Ok(delta)
    }

    /// Called only just after `take_changes`. A key's marker always comes before its cells.
    pub fn whole_snapshot(&self) -> Result<Delta, String> {
        let mut state = self.snapshot()?;
        state.cells.splice(..0, self.upkeep().spill.markers()?);
        state.cells.extend(self.upkeep().expiries.snapshot()?);
        Ok(state)
    }

    /// Takes in what the table has answered, if it has.
    pub fn land(&mut self, turn: &mut Turn) -> Result<(), Fault> {
        let landed = self.upkeep_mut().spill.land().map_err(internal)?;
        let Some((markers, parts)) = landed else { return Ok(()) };
        self.upkeep_mut().earlier.extend(markers);
        for mut part in parts {
            let expiries: Vec<_> = part.cells.extract_if(.., |c| c.space == EXPIRIES).collect();
            let mut cells = self.adopt(part, turn)?;
            cells.extend(expiries);
            self.replay_cells(Delta { cells: cells.clone(), fired_through: None })
                .map_err(internal)?;
            self.upkeep_mut().earlier.extend(cells);
        }
        Ok(())
    }

    fn evict_all(&mut self) -> Result<Delta, String> {
        let mut state = self.evict()?;
        let upkeep = self.upkeep_mut();
        state.cells.splice(..0, upkeep.spill.evict()?);
        state.cells.extend(upkeep.expiries.clear().snapshot()?);
        Ok(state)
    }

    /// Lets go of all the state. Called only just after `take_changes`, for the record `as_of`.
    pub fn spill(&mut self, as_of: u64) -> Result<(), String> {
        let state = self.evict_all()?;
        self.upkeep_mut().spill.spill(as_of, &state)
    }

    fn replay_cells(&mut self, mut delta: Delta) -> Result<(), String> {
        let upkeep = self.upkeep_mut();
        for cells in delta.cells.extract_if(.., |cells| [MARKERS, EXPIRIES].contains(&cells.space))
        {
            match cells.space {
                MARKERS => upkeep.spill.restore_markers(&cells)?,
                _ => upkeep.expiries.restore(&cells)?,
            }
        }
        self.restore(delta)
    }

    /// Does what a stored record says.
    pub fn replay(&mut self, delta: Delta, spilled: Option<Spilled>) -> Result<(), String> {
        self.replay_cells(delta)?;
        let Some(spilled) = spilled else { return Ok(()) };
        let spills = spilled.spills;
        self.upkeep_mut().spill.restore(spilled)?;
        match spills {
            None => Ok(()),
            Some(Spills::Own { as_of }) => self.spill(as_of),
            Some(Spills::Parent(range)) => {
                let others = |key: &[u8]| !range.contains(key::hash(key));
                let cells = only_keys(self.evict_all()?.cells, others)?;
                self.replay_cells(Delta { cells, fired_through: None })
            }
        }
    }
}
