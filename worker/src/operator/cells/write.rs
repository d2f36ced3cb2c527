//! From groups to batches of cells.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int64Array, Int64Builder, RecordBatch};
use arrow::buffer::BooleanBuffer;
use tailrace_model::time::Micros;

use super::{Cell, Extent, HEAD, SPAN, Spaces};
use crate::operator::groups::{Gathered, Groups};
use crate::operator::index::{Arena, Slot};
use crate::operator::shape::Shape;
use crate::operator::{BATCH_BYTES, Cells};

/// What a row's head takes beside its key, and about what an accumulator takes.
const FIELD_BYTES: usize = 20;

/// The leading columns of one batch.
struct Heads {
    keys: Arena,
    sub_keys: Vec<Micros>,
    triggers: Int64Builder,
    /// About the size of the whole batch.
    bytes: usize,
}

impl Default for Heads {
    fn default() -> Self {
        let triggers = Int64Builder::with_capacity(0);
        Self { keys: Arena::default(), sub_keys: Vec::new(), triggers, bytes: 0 }
    }
}

impl Heads {
    #[inline]
    fn push(&mut self, key: &[u8], sub_key: Micros, trigger: Option<Micros>, other_bytes: usize) {
        self.keys.push(key);
        self.sub_keys.push(sub_key);
        self.triggers.append_option(trigger);
        self.bytes += FIELD_BYTES + key.len() + other_bytes;
    }

    fn is_full(&self) -> bool {
        self.bytes >= BATCH_BYTES
    }

    fn finish(
        mut self,
        space: u32,
        deleted: bool,
        rest: Vec<(&str, ArrayRef)>,
    ) -> Result<Cells, String> {
        let flags = if deleted { BooleanBuffer::new_set } else { BooleanBuffer::new_unset };
        let flags = BooleanArray::new(flags(self.keys.len()), None);
        let head: [ArrayRef; 4] = [
            Arc::new(self.keys.into_array()?),
            Arc::new(Int64Array::from(self.sub_keys)),
            Arc::new(self.triggers.finish()),
            Arc::new(flags),
        ];
        let columns = HEAD.into_iter().zip(head).chain(rest).map(|(name, c)| (name, c, true));
        let cells = RecordBatch::try_from_iter_with_nullable(columns).map_err(|e| e.to_string())?;
        Ok(Cells { space, cells })
    }
}

/// Batches of cells that hold a distinct value or nothing at all.
#[derive(Default)]
struct SmallCells(Vec<(Heads, Arena)>);

impl SmallCells {
    #[inline]
    fn push(&mut self, key: &[u8], sub_key: Micros, trigger: Option<Micros>, value: Option<&[u8]>) {
        if self.0.last().is_none_or(|(heads, _)| heads.is_full()) {
            self.0.push(Default::default());
        }
        if let Some((heads, values)) = self.0.last_mut() {
            heads.push(key, sub_key, trigger, value.map_or(0, <[u8]>::len));
            value.inspect(|value| values.push(value));
        }
    }

    /// `call` names the column of values, if they have one.
    fn finish(self, space: u32, deleted: bool, call: Option<&str>) -> Result<Vec<Cells>, String> {
        let batches = self.0.into_iter().map(|(heads, values)| {
            let values: ArrayRef = Arc::new(values.into_array()?);
            heads.finish(space, deleted, call.map(|name| (name, values)).into_iter().collect())
        });
        batches.collect()
    }

    fn memory(&self) -> usize {
        self.0.iter().map(|(heads, _)| heads.bytes).sum()
    }
}

/// Cells that are only a key, a sub-key and a trigger time. Those with no trigger are tombstones.
pub fn bare_cells<'a>(
    space: u32,
    cells: impl Iterator<Item = (&'a [u8], Micros, Option<Micros>)>,
) -> Result<Vec<Cells>, String> {
    let (mut deleted, mut kept) = (SmallCells::default(), SmallCells::default());
    for (key, sub_key, trigger) in cells {
        let batches = if trigger.is_some() { &mut kept } else { &mut deleted };
        batches.push(key, sub_key, trigger, None);
    }
    let mut batches = deleted.finish(space, true, None)?;
    batches.extend(kept.finish(space, false, None)?);
    Ok(batches)
}

/// The stored cells that have gone since the last delta. They go first in the next one.
pub struct Tombstones {
    spaces: Spaces,
    groups: SmallCells,
    /// By call.
    values: Vec<SmallCells>,
}

impl Tombstones {
    pub fn new(shape: &Shape, spaces: Spaces) -> Self {
        let values = shape.calls.iter().map(|_| SmallCells::default()).collect();
        Self { spaces, groups: SmallCells::default(), values }
    }

    /// Removes a group, and notes which of its cells the store has.
    #[inline]
    pub fn bury(&mut self, groups: &mut Groups, slot: Slot, key: &[u8], sub_key: Micros) {
        if groups.was_stored(slot) {
            self.groups.push(key, sub_key, None, None);
            for (cells, call) in self.values.iter_mut().zip(groups.calls()) {
                let Some(values) = &call.values else { continue };
                for (value, _) in values.of(slot).filter(|&(_, stored)| stored) {
                    cells.push(key, sub_key, None, Some(value));
                }
            }
        }
        groups.remove(slot);
    }

    pub fn is_empty(&self) -> bool {
        self.groups.0.is_empty()
    }

    pub fn take(&mut self, shape: &Shape) -> Result<Vec<Cells>, String> {
        let Self { spaces, groups, values } =
            std::mem::replace(self, Self::new(shape, self.spaces));
        let mut batches = groups.finish(spaces.groups, true, None)?;
        for (values, call) in values.into_iter().zip(&shape.calls) {
            batches.extend(values.finish(spaces.values, true, Some(&call.name))?);
        }
        Ok(batches)
    }

    pub fn memory(&self) -> usize {
        self.groups.memory() + self.values.iter().map(SmallCells::memory).sum::<usize>()
    }
}

/// Writes groups, and after them their distinct values.
pub struct CellWriter<'a> {
    shape: &'a Shape,
    spaces: Spaces,
    extent: Extent,
    heads: Heads,
    spans: Vec<[Micros; 2]>,
    states: Gathered,
    batches: Vec<Cells>,
    /// By call.
    values: Vec<SmallCells>,
}

impl<'a> CellWriter<'a> {
    pub fn new(shape: &'a Shape, spaces: Spaces, extent: Extent) -> Self {
        let (heads, spans, batches) = Default::default();
        let values = shape.calls.iter().map(|_| SmallCells::default()).collect();
        Self { shape, spaces, extent, heads, spans, states: Gathered::new(shape), batches, values }
    }

    /// Writes those of `groups` that the extent covers. `describe` says which group a slot is.
    pub fn write<'k>(
        &mut self,
        groups: &Groups,
        describe: impl Fn(Slot) -> Cell<'k>,
    ) -> Result<(), String> {
        match self.extent {
            Extent::Changes => self.write_each(groups, groups.changed().map(describe)),
            Extent::Everything => self.write_each(groups, groups.live().map(describe)),
        }
    }

    fn write_each<'k>(
        &mut self,
        groups: &Groups,
        cells: impl Iterator<Item = Cell<'k>>,
    ) -> Result<(), String> {
        let accumulators = groups.calls().iter().map(|call| &call.accumulator);
        let on_heap: Vec<_> = accumulators.filter(|accumulator| accumulator.heap() > 0).collect();
        let fixed_bytes = FIELD_BYTES * self.shape.calls.len();
        let everything = self.extent == Extent::Everything;
        for Cell { slot, key, sub_key, trigger, span } in cells {
            let heap: usize = on_heap.iter().map(|accumulator| accumulator.heap_of(slot)).sum();
            self.heads.push(key, sub_key, trigger, fixed_bytes + heap);
            self.spans.extend(span);
            self.states.push(slot);
            for (cells, call) in self.values.iter_mut().zip(groups.calls()) {
                let Some(values) = &call.values else { continue };
                for (value, _) in values.of(slot).take_while(|&(_, stored)| everything || !stored) {
                    cells.push(key, sub_key, None, Some(value));
                }
            }
            if self.heads.is_full() {
                self.states.copy_from(groups);
                self.end_batch()?;
            }
        }
        self.states.copy_from(groups);
        Ok(())
    }

    fn end_batch(&mut self) -> Result<(), String> {
        let mut columns: Vec<(&str, ArrayRef)> = Vec::new();
        for (at, name) in SPAN.into_iter().enumerate().filter(|_| !self.spans.is_empty()) {
            let times = Int64Array::from_iter_values(self.spans.iter().map(|span| span[at]));
            columns.push((name, Arc::new(times)));
        }
        self.spans.clear();
        let mut states = std::mem::replace(&mut self.states, Gathered::new(self.shape));
        for (call, accumulator) in self.shape.calls.iter().zip(&mut states.accumulators) {
            let stored = accumulator.take_stored();
            columns
                .push((&call.name, stored.map_err(|error| format!("`{}`: {error}", call.name))?));
        }
        let heads = std::mem::take(&mut self.heads);
        self.batches.push(heads.finish(self.spaces.groups, false, columns)?);
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<Cells>, String> {
        if !self.heads.keys.is_empty() {
            self.end_batch()?;
        }
        for (values, call) in self.values.into_iter().zip(&self.shape.calls) {
            self.batches.extend(values.finish(self.spaces.values, false, Some(&call.name))?);
        }
        Ok(self.batches)
    }
}
