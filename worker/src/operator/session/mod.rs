//! Session windows: `[first, last + gap)` for each run of a key's events less than a gap apart.
//!
//! A session has closed once a row's watermark reaches its end, whether or not it has fired. A row
//! inside an open session joins it. Any other row is late if it is before the end of a closed
//! session of its key, or if a session of that row alone would have closed. So a key's sessions
//! never overlap, and the end of one that has fired need be remembered for only a gap.

mod ends;
mod timeline;

use std::sync::Arc;

use tailrace_model::key::Keys;
use tailrace_model::time::Micros;

use super::cells::{
    self, Cell, CellWriter, Extent, RESULTS, SESSION_ENDS, StoredCells, Tombstones,
};
use super::groups::{Groups, TOLERATED_WASTE};
use super::index::{KeyIndex, Move, NO_SLOT, READ_AHEAD, Slot};
use super::results::ResultWriter;
use super::shape::Shape;
use super::{Cells, Delta, Operator, Results, Rows};
use ends::{End, FiredEnds};
use timeline::{Session, Timeline};

pub struct Sessions {
    shape: Arc<Shape>,
    gap: Micros,
    keys: KeyIndex,
    /// Has the same slots as `groups`.
    timeline: Timeline,
    groups: Groups,
    fired: FiredEnds,
    tombstones: Tombstones,
}

/// Sessions that were bridged in one batch. Their states merge once the batch's rows are in.
#[derive(Default)]
struct Merges {
    moves: Vec<Move>,
    absorbed: Vec<Session>,
}

impl Sessions {
    pub fn new(shape: Arc<Shape>, gap: Micros) -> Self {
        let (keys, timeline, fired) = Default::default();
        let (groups, tombstones) = (Groups::new(&shape), Tombstones::new(&shape, RESULTS));
        Self { shape, gap: gap.max(1), keys, timeline, groups, fired, tombstones }
    }

    #[inline]
    fn gap_after(&self, time: Micros) -> Micros {
        time.saturating_add(self.gap)
    }

    #[inline]
    fn end_of(&self, slot: Slot) -> Micros {
        self.gap_after(self.timeline.get(slot).last)
    }

    /// The slot of each row's key. A row too old to open a session adds no key, so that late rows
    /// take no memory: if its key is unknown it gets `NO_SLOT`, which has no sessions.
    fn key_slots(&mut self, rows: &Rows, keys: &Keys) -> Vec<Move> {
        let (gap, key_of) = (self.gap, |row: u32| keys.get(row as usize));
        let may_open = |&row: &u32| {
            rows.event_times[row as usize].saturating_add(gap) > rows.watermark_of(row as usize)
        };
        let all = 0..keys.len() as u32;
        let mut slots = self.keys.insert_all(all.clone().filter(may_open), key_of);
        let known = |from| Move { from, to: self.keys.find(key_of(from)).unwrap_or(NO_SLOT) };
        slots.extend(all.filter(|row| !may_open(row)).map(known));
        slots.sort_by_key(|row| row.from);
        slots
    }

    /// The session that takes the event, or `None` if it is late.
    #[inline]
    fn place(
        &mut self,
        key: Slot,
        time: Micros,
        watermark: Micros,
        merges: &mut Merges,
    ) -> Option<Slot> {
        let closed_alone = self.gap_after(time) <= watermark;
        let (before, after) = self.timeline.around(key, time);
        let near = |earlier, later: Micros| later.saturating_sub(earlier) < self.gap;
        let before = before.filter(|&slot| near(self.timeline.get(slot).last, time));
        let after = after.filter(|&slot| near(time, self.timeline.get(slot).first));

        let mut joined = before.into_iter().chain(after);
        let is_inside = joined.clone().any(|slot| self.timeline.get(slot).first <= time);
        if joined.any(|slot| self.end_of(slot) <= watermark)
            || (!is_inside && (closed_alone || time < self.fired.of(key)))
        {
            return None;
        }
        let slot = match (before, after) {
            (Some(before), Some(after)) => self.bridge(before, after, merges),
            (Some(slot), None) | (None, Some(slot)) => slot,
            (None, None) => {
                let session = Session { key, opened: time, first: time, last: time, weight: 0 };
                self.timeline.insert(session)
            }
        };
        self.timeline.extend(slot, time, time, 1);
        Some(slot)
    }

    fn bridge(&mut self, a: Slot, b: Slot, merges: &mut Merges) -> Slot {
        let a_stays = self.timeline.get(a).weight >= self.timeline.get(b).weight;
        let (to, from) = if a_stays { (a, b) } else { (b, a) };
        let absorbed = self.timeline.remove(from);
        self.timeline.extend(to, absorbed.first, absorbed.last, absorbed.weight);
        merges.moves.push(Move { from, to });
        merges.absorbed.push(absorbed);
        to
    }

    fn write_sessions(&self, extent: Extent) -> Result<Vec<Cells>, String> {
        let mut writer = CellWriter::new(&self.shape, RESULTS, extent);
        writer.write(&self.groups, |slot| {
            let &Session { key, opened, first, last, .. } = self.timeline.get(slot);
            let (key, trigger) = (self.keys.key(key), Some(self.gap_after(last)));
            Cell { slot, key, sub_key: opened, trigger, span: Some([first, last]) }
        })?;
        writer.finish()
    }

    fn write_ends(
        &self,
        lapsed: &[End],
        kept: impl Iterator<Item = End>,
    ) -> Result<Vec<Cells>, String> {
        let lapsed = lapsed.iter().map(|&(end, key)| (self.keys.key(key), end, None));
        let kept = kept.map(|(end, key)| (self.keys.key(key), end, Some(self.gap_after(end))));
        cells::bare_cells(SESSION_ENDS, lapsed.chain(kept))
    }

    fn find(&self, cells: &StoredCells, row: usize) -> Option<Slot> {
        self.timeline.find(self.keys.find(cells.key(row))?, cells.sub_keys[row])
    }

    fn restore_sessions(&mut self, cells: &StoredCells) -> Result<(), String> {
        let (calls, [firsts, lasts]) = (cells.calls(&self.shape)?, cells.spans()?);
        let (mut moves, mut gone) = (Vec::new(), Vec::new());
        for row in 0..cells.len() {
            let known = self.find(cells, row);
            if cells.is_deleted(row) {
                gone.extend(known.inspect(|&slot| _ = self.timeline.remove(slot)));
                continue;
            }
            let (opened, first, last) = (cells.sub_keys[row], firsts[row], lasts[row]);
            let slot = known.unwrap_or_else(|| {
                let key = self.keys.insert(cells.key(row));
                self.timeline.insert(Session { key, opened, first, last, weight: 0 })
            });
            self.timeline.extend(slot, first, last, 1);
            moves.push(Move { from: row as u32, to: slot });
        }
        self.groups.grow(self.timeline.len());
        self.groups.restore(&moves, &calls);
        gone.into_iter().for_each(|slot| self.groups.remove(slot));
        Ok(())
    }

    fn restore_values(&mut self, cells: &StoredCells) -> Result<(), String> {
        for (row, call, value) in cells.values(&self.shape.clone())? {
            let slot = self.find(cells, row).ok_or_else(StoredCells::orphaned_value)?;
            self.groups.restore_value(call, slot, value);
            self.timeline.extend(slot, cells.sub_keys[row], cells.sub_keys[row], 1);
        }
        Ok(())
    }

    fn restore_ends(&mut self, cells: &StoredCells) {
        for (row, &end) in cells.sub_keys.iter().enumerate() {
            if !cells.is_deleted(row) {
                self.fired.restore((end, self.keys.insert(cells.key(row))));
            } else if let Some(key) = self.keys.find(cells.key(row)) {
                self.fired.restore_tombstone((end, key));
            }
        }
    }

    /// Marks everything stored. Then, if most of the room is taken by what has gone, gives it back
    /// by copying the rest. Each copy is paid for by the removals before it.
    fn mark_stored(&mut self) {
        self.groups.mark_stored();
        let (live, allocated) = (self.cell_count(), self.groups.allocated() + self.keys.len());
        // With no waste at all, each cell may have a key to itself.
        if allocated <= 4 * live + TOLERATED_WASTE {
            return;
        }
        let old = std::mem::replace(self, Self::new(self.shape.clone(), self.gap));
        let moves = old.groups.live().map(|from| {
            let session = *old.timeline.get(from);
            let key = self.keys.insert(old.keys.key(session.key));
            Move { from, to: self.timeline.insert(Session { key, ..session }) }
        });
        let moves: Vec<Move> = moves.collect();
        self.timeline.settle();
        self.groups.grow(moves.len());
        self.groups.merge(&moves, &old.groups);
        self.groups.mark_stored();
        for (end, key) in old.fired.iter() {
            self.fired.restore((end, self.keys.insert(old.keys.key(key))));
        }
    }
}

impl Operator for Sessions {
    fn process(&mut self, rows: Rows<'_>) -> Result<Vec<u32>, String> {
        let input = self.shape.input(&rows)?;
        let (mut late, mut moves) = (Vec::new(), Vec::with_capacity(rows.event_times.len()));
        let mut merges = Merges::default();
        for ahead in self.key_slots(&rows, &input.keys).chunks(READ_AHEAD) {
            self.timeline.read_ahead(ahead.iter().map(|row| row.to));
            for &Move { from, to: key } in ahead {
                let (time, watermark) =
                    (rows.event_times[from as usize], rows.watermark_of(from as usize));
                match self.place(key, time, watermark, &mut merges) {
                    Some(to) => moves.push(Move { from, to }),
                    None => late.push(from),
                }
            }
        }
        self.groups.grow(self.timeline.len());
        self.groups.update(&moves, &input);
        self.groups.absorb(&merges.moves);
        for (merge, Session { key, opened, .. }) in merges.moves.iter().zip(merges.absorbed) {
            self.tombstones.bury(&mut self.groups, merge.from, self.keys.key(key), opened);
        }
        self.timeline.settle();
        Ok(late)
    }

    fn fire(&mut self, watermark: Micros, limit: usize) -> Result<Option<Results>, String> {
        let has_lapsed = |end: Micros| end.saturating_add(self.gap) <= watermark;
        self.fired.lapse(has_lapsed);
        let mut results = ResultWriter::new(&self.shape);
        while results.len() < limit.max(1)
            && let Some(slot) = self.timeline.first_to_end()
            && let end = self.end_of(slot)
            && end <= watermark
        {
            let Session { key, opened, first, .. } = self.timeline.remove(slot);
            self.timeline.settle();
            results.push_window(self.keys.key(key), slot, first, end);
            self.tombstones.bury(&mut self.groups, slot, self.keys.key(key), opened);
            if !has_lapsed(end) {
                self.fired.insert((end, key));
            }
        }
        results.copy_from(&self.groups);
        let results = results.finish();
        // Sessions that were never stored leave no delta to be taken.
        if !self.is_dirty() {
            self.mark_stored();
        }
        results
    }

    fn next_timer(&self) -> Option<Micros> {
        let session = self.timeline.first_to_end().map(|slot| self.end_of(slot));
        session.into_iter().chain(self.fired.earliest().map(|end| self.gap_after(end))).min()
    }

    fn end_epoch(&mut self) -> Result<Option<Results>, String> {
        Ok(None)
    }

    fn is_dirty(&self) -> bool {
        self.groups.is_dirty() || self.fired.is_dirty() || !self.tombstones.is_empty()
    }

    fn take_delta(&mut self) -> Result<Delta, String> {
        let mut cells = self.tombstones.take(&self.shape)?;
        cells.extend(self.write_sessions(Extent::Changes)?);
        let (lapsed, new) = self.fired.take_changes();
        cells.extend(self.write_ends(&lapsed, new.into_iter())?);
        self.mark_stored();
        Ok(Delta { cells, fired_through: None })
    }

    fn snapshot(&self) -> Result<Delta, String> {
        let mut cells = self.write_sessions(Extent::Everything)?;
        cells.extend(self.write_ends(&[], self.fired.iter())?);
        Ok(Delta { cells, fired_through: None })
    }

    fn restore(&mut self, delta: Delta) -> Result<(), String> {
        for Cells { space, cells } in &delta.cells {
            let cells = StoredCells::new(cells)?;
            match *space {
                space if space == RESULTS.groups => self.restore_sessions(&cells)?,
                space if space == RESULTS.values => self.restore_values(&cells)?,
                SESSION_ENDS => self.restore_ends(&cells),
                space => return Err(cells::unknown_space(space)),
            }
        }
        self.timeline.settle();
        self.mark_stored();
        Ok(())
    }

    fn memory(&self) -> usize {
        self.keys.memory()
            + self.timeline.memory()
            + self.groups.memory()
            + self.fired.memory()
            + self.tombstones.memory()
    }

    fn cell_count(&self) -> usize {
        self.groups.cell_count() + self.fired.len()
    }
}
