//! State beyond memory, as decisions with no I/O but in `table`.
//!
//! When a job's state passes its grant, all of it spills: an epoch's record says so, and the state
//! becomes a `generation`, which is written to the `table` while later epochs go on. The next
//! compacted copy, which is empty, follows that write. Until then a replay of the log makes the
//! same generation again.
//!
//! From then on a key is read before it is used, whole and in a batch, unless the `filter` knows
//! that it has no row. Its cells go into the next record, and it stays `resident` until the next
//! spill. The `agenda` tells which keys must be read because a timer of theirs is due.

mod agenda;
mod filter;
mod generation;
mod layout;
mod loaded;
mod resident;
mod row;
mod table;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use layout::Layout;
pub use resident::MARKERS;
pub use row::{Index, Times};
pub use table::{Found, Table, TableRead};
use tailrace_model::key::{self, KeyRange, Keys};
use tailrace_model::time::Micros;
use tailrace_proto::{Parent, SpillCounts};

use self::agenda::Agenda;
use self::filter::Filter;
use self::generation::Generation;
use self::resident::Resident;
use self::table::Question;
use crate::log::Spilled;
use crate::operator::{Arena, Cells, Delta};
use crate::step::Step;

const LARGEST_BATCH: usize = 16_384;
/// One read, and all the filters, each take about this fraction of the grant.
const SHARE: usize = 8;
/// With less, the wait for the store would be all that a job with a small grant does.
const SMALLEST_READ: usize = 1 << 20;
const LARGEST_CALL: usize = 8 << 20;
const LARGEST_PAGE: usize = 256 << 10;

pub struct Spill {
    table: Table,
    /// Until something has spilled, here or in a parent, every key is resident.
    is_used: bool,
    resident: Resident,
    agenda: Agenda,
    filter: Filter,
    is_reading: bool,
    found: Option<Found>,
    /// What was last read or spilled has been put to use, so a spill cannot undo all progress.
    has_worked: bool,
    /// The bytes of state that may stay in memory.
    grant: usize,
    /// The state of a key that lately spilled, and of one that was lately read.
    key_bytes: usize,
    row_bytes: usize,
    written_at: Option<Micros>,
    pub counts: SpillCounts,
}

impl Default for Spill {
    fn default() -> Self {
        let (parents, layouts, range) = (Vec::new(), Vec::new(), KeyRange::ALL);
        Self {
            table: Table { range, parents, generation: None, layouts, call_bytes: LARGEST_CALL },
            is_used: false,
            resident: Resident::default(),
            agenda: Agenda::default(),
            filter: Filter::new(range),
            is_reading: false,
            found: None,
            has_worked: false,
            grant: usize::MAX,
            key_bytes: 1,
            row_bytes: 1,
            written_at: None,
            counts: SpillCounts::default(),
        }
    }
}

/// The markers to log, and the state to restore and log.
type Landed = (Vec<Cells>, Vec<Delta>);

impl Spill {
    /// A job begins with it. `parents` are those whose tables it has yet to copy.
    pub fn begin(&mut self, range: KeyRange, parents: Vec<Parent>) {
        (self.table.range, self.table.parents, self.filter) = (range, parents, Filter::new(range));
        (self.has_worked, self.written_at, self.counts) = (false, None, SpillCounts::default());
    }

    pub fn set_grant(&mut self, grant: usize) {
        (self.grant, self.table.call_bytes) = (grant, (grant / SHARE).clamp(1, LARGEST_CALL));
    }

    pub fn is_used(&self) -> bool {
        self.is_used
    }

    /// Whether it waits for the table. Nothing may be asked, and nothing spill, until it has landed.
    pub fn is_reading(&self) -> bool {
        self.is_reading
    }

    /// Whether a generation has yet to reach the table.
    pub fn is_writing(&self) -> bool {
        self.table.generation.is_some()
    }

    /// Whether state of `memory` bytes must spill before any more is added.
    pub fn is_full(&self, memory: usize) -> bool {
        self.has_worked && memory > self.grant
    }

    /// The most messages, or due keys, for one read.
    pub fn batch(&self) -> usize {
        // A key that is read takes room in memory, and again in the next record.
        let most = (self.grant / SHARE).max(self.grant.min(SMALLEST_READ))
            / (2 * self.key_bytes.max(self.row_bytes));
        if self.is_used { most.clamp(1, LARGEST_BATCH) } else { usize::MAX }
    }

    pub fn on_worked(&mut self) {
        self.has_worked = true;
    }

    /// Call it at the end of each turn.
    pub fn step(&mut self, tick: Micros) {
        let before =
            std::mem::replace(&mut self.written_at, self.table.generation.as_ref().map(|_| tick));
        self.counts.writing_micros += before.map_or(0, |before| (tick - before) as u64);
    }

    /// No key that is only in the table has an earlier time.
    pub fn next(&self, index: Index) -> Option<Micros> {
        self.agenda.next(index)
    }

    /// Whether `read_due` has anything to ask, or a read is out.
    pub fn has_work(&self, clocks: &[(Index, Micros)]) -> bool {
        let is_due = |&(index, now): &(_, _)| self.next(index).is_some_and(|next| next <= now);
        self.is_used
            && (self.is_reading || self.agenda.unread().is_some() || clocks.iter().any(is_due))
    }

    /// Asks for the keys that are due on these clocks, or for more of an index. Returns whether it did.
    pub fn read_due(&mut self, clocks: &[(Index, Micros)], step: &mut Step) -> bool {
        if let Some((index, from)) = self.agenda.unread() {
            let max_bytes = (self.table.call_bytes / Index::ALL.len()).clamp(1, LARGEST_PAGE);
            self.ask(Question::Page { index, from: from.to_vec(), max_bytes }, step);
            return true;
        }
        let due = clocks.iter().flat_map(|&(index, now)| self.agenda.due(index, now));
        let due: Vec<_> = due.take(self.batch()).collect();
        self.resident.want(0..due.len() as u32, |row| due[row as usize]);
        self.read_wanted(step)
    }

    /// Asks for those of the keys that are not resident. Returns whether there were any.
    pub fn read_missing<'a>(
        &mut self,
        all: impl Iterator<Item = &'a Keys>,
        step: &mut Step,
    ) -> bool {
        for keys in all {
            let may_have = |&row: &u32| self.filter.may_have(keys.hashes()[row as usize]);
            self.resident
                .want((0..keys.len() as u32).filter(may_have), |row| keys.get(row as usize));
        }
        self.read_wanted(step)
    }

    fn read_wanted(&mut self, step: &mut Step) -> bool {
        let mut keys = Arena::default();
        self.resident.wanted().for_each(|key| keys.push(key));
        if !keys.is_empty() {
            self.ask(Question::Keys(keys, self.filter.wanted()), step);
        }
        self.is_reading
    }

    fn ask(&mut self, question: Question, step: &mut Step) {
        self.is_reading = true;
        step.table_read = Some(TableRead { table: self.table.clone(), question });
    }

    pub fn on_found(&mut self, found: Found) {
        self.found = Some(found);
    }

    /// Takes in the table's answer.
    pub fn land(&mut self) -> Result<Option<Landed>, String> {
        let Some(found) = self.found.take() else { return Ok(None) };
        self.is_reading = false;
        let (loaded, surveys) = match found {
            Found::Keys(loaded, surveys) => (loaded, surveys),
            Found::Page(index, page) => {
                self.agenda.turn(index, page);
                self.agenda.pass(&self.resident);
                return Ok(None);
            }
        };
        let mut rows = 0;
        for (k, key) in self.resident.wanted().enumerate() {
            match loaded.times.get(k) {
                [] => self.filter.on_wasted(key::hash(key)),
                _ => rows += 1,
            }
        }
        surveys.into_iter().for_each(|survey| self.filter.on_survey(survey, self.grant / SHARE));
        self.counts.keys_read += loaded.times.len() as u64;
        self.counts.keys_found += rows as u64;
        self.row_bytes = loaded.bytes.checked_div(rows).unwrap_or(self.row_bytes);
        self.has_worked = false;
        let markers = self.resident.settle(&loaded.times)?;
        self.agenda.pass(&self.resident);
        Ok((rows > 0).then_some((markers, loaded.parts)))
    }

    pub fn markers(&self) -> Result<Vec<Cells>, String> {
        self.resident.snapshot()
    }

    pub fn restore_markers(&mut self, markers: &Cells) -> Result<(), String> {
        self.resident.restore(markers)
    }

    /// Makes no key resident, and returns the markers that there were.
    pub fn evict(&mut self) -> Result<Vec<Cells>, String> {
        std::mem::take(&mut self.resident).snapshot()
    }

    /// Takes all the state, markers included, as it was after the record `as_of`.
    pub fn spill(&mut self, as_of: u64, state: &Delta) -> Result<(), String> {
        for cells in state.cells.iter().filter(|cells| cells.space != MARKERS) {
            if !self.table.layouts.iter().any(|layout| layout.fits(cells)) {
                self.learn(Layout::of(cells))?;
            }
        }
        let generation = Generation::new(as_of, state, &self.table.layouts)?;
        self.agenda.rewind(generation.times());
        self.key_bytes = generation.key_bytes().max(self.key_bytes.div_ceil(2));
        if self.filter.memory() > 0 {
            generation.hashes().for_each(|hash| self.filter.add(hash));
        }
        self.table.generation = Some(Arc::new(generation));
        (self.is_used, self.has_worked) = (true, false);
        self.counts.spills += 1;
        Ok(())
    }

    fn learn(&mut self, layout: Layout) -> Result<(), String> {
        match self.table.layouts.iter().find(|known| known.id == layout.id) {
            None => self.table.layouts.push(layout),
            Some(known) if known.fits(&layout.cells) => {}
            Some(_) => return Err("two layouts of spilled cells have one id".into()),
        }
        Ok(())
    }

    /// What a record has to say. Layouts are needed only by one that a write to the table follows.
    pub fn record(&self, has_layouts: bool) -> Option<Spilled> {
        let layouts = if has_layouts { self.table.layouts.clone() } else { Vec::new() };
        self.is_used.then(|| Spilled {
            due: self.agenda.times(),
            layouts,
            key_bytes: self.key_bytes,
            spills: None,
        })
    }

    pub fn restore(
        &mut self,
        Spilled { due, layouts, key_bytes, .. }: Spilled,
    ) -> Result<(), String> {
        self.key_bytes = if key_bytes > 0 { key_bytes } else { self.key_bytes };
        (self.is_used, self.agenda) = (true, Agenda::default());
        self.agenda.rewind(due);
        layouts.into_iter().try_for_each(|layout| self.learn(layout))
    }

    /// What must be settled before a compacted copy is published.
    pub fn table(&self) -> Option<Table> {
        self.is_used.then(|| self.table.clone())
    }

    /// For one who only looks: a read of this key alone.
    pub fn read_one(&self, key: &[u8]) -> Option<TableRead> {
        let mut keys = Arena::default();
        keys.push(key);
        Some(TableRead { table: self.table()?, question: Question::Keys(keys, Vec::new()) })
    }

    /// The log has a compacted copy as of this record.
    pub fn on_compacted(&mut self, as_of: u64) {
        self.table.generation.take_if(|generation| generation.as_of <= as_of);
        self.table.parents.clear();
    }

    /// What counts against the grant.
    pub fn memory(&self) -> usize {
        self.resident.memory()
    }

    /// What does not.
    pub fn overhead(&self) -> usize {
        self.filter.memory() + self.table.generation.as_ref().map_or(0, |it| it.memory())
    }
}
