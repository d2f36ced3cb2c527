//! The state of every call for many groups, and which of them the next delta must hold.
//!
//! A group is what gives one result: a key, a key in a window or a slice, or a session. Its owner
//! knows which slot is which.

use arrow::util::bit_iterator::BitIndexU32Iterator;
use arrow::util::bit_util::set_bit;

use super::accumulator::Accumulator;
use super::distinct::DistinctValues;
use super::index::{Move, Slot, next_slot};
use super::shape::{Input, Shape, no_argument};

/// So few removed cells are not worth copying the rest for.
pub const TOLERATED_WASTE: usize = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Status {
    Stored,
    Changed,
    Removed,
}

/// One call's state.
pub struct CallState {
    pub accumulator: Box<dyn Accumulator>,
    /// For a distinct count, whose accumulator holds the size of each set.
    pub values: Option<DistinctValues>,
}

/// Slots are never used twice.
pub struct Groups {
    calls: Vec<CallState>,
    statuses: Vec<Status>,
    /// Slots below this were in a delta.
    stored: Slot,
    /// Those of them that have changed since.
    touched: Vec<Slot>,
    changed: usize,
    live: usize,
}

impl Groups {
    pub fn new(shape: &Shape) -> Self {
        let calls = shape.calls.iter().zip(shape.accumulators()).map(|(call, accumulator)| {
            CallState { accumulator, values: call.is_distinct().then(DistinctValues::default) }
        });
        let (statuses, touched) = (Vec::new(), Vec::new());
        Self { calls: calls.collect(), statuses, stored: 0, touched, changed: 0, live: 0 }
    }

    pub fn calls(&self) -> &[CallState] {
        &self.calls
    }

    /// Adds empty groups, up to `len` slots in all.
    pub fn grow(&mut self, len: usize) {
        let added = len - self.statuses.len();
        self.live += added;
        self.changed += added;
        self.statuses.resize(len, Status::Changed);
        for call in &mut self.calls {
            call.accumulator.grow(len);
            call.values.iter_mut().for_each(|values| values.grow(len));
        }
    }

    /// Adds rows of `input`.
    pub fn update(&mut self, moves: &[Move], input: &Input) {
        self.touch(moves);
        for (call, argument) in self.calls.iter_mut().zip(&input.arguments) {
            let (Some(values), Some(encoded)) = (&mut call.values, &argument.encoded) else {
                call.accumulator.update(moves, &argument.values);
                continue;
            };
            let nulls = argument.values.nulls();
            let new = moves.iter().copied().filter(|&Move { from, to }| {
                nulls.is_none_or(|nulls| nulls.is_valid(from as usize))
                    && values.insert(to, encoded.get(from as usize))
            });
            count_each(call.accumulator.as_mut(), new);
        }
    }

    /// Adds groups of `other`.
    pub fn merge(&mut self, moves: &[Move], other: &Groups) {
        self.touch(moves);
        for (call, other) in self.calls.iter_mut().zip(&other.calls) {
            let (Some(values), Some(others)) = (&mut call.values, &other.values) else {
                call.accumulator.merge(moves, other.accumulator.as_ref());
                continue;
            };
            let all = moves.iter().flat_map(|&one| others.of(one.from).map(move |v| (one, v.0)));
            let new = all.filter(|(one, value)| values.insert(one.to, value)).map(|(one, _)| one);
            count_each(call.accumulator.as_mut(), new);
        }
    }

    /// Adds some of its groups to others, in order. The caller then removes each `from`.
    pub fn absorb(&mut self, moves: &[Move]) {
        self.touch(moves);
        for call in &mut self.calls {
            let Some(values) = &mut call.values else {
                call.accumulator.absorb(moves);
                continue;
            };
            let new =
                moves.iter().flat_map(|&one| std::iter::repeat_n(one, values.copy_within(one)));
            count_each(call.accumulator.as_mut(), new);
        }
    }

    fn touch(&mut self, moves: &[Move]) {
        for &Move { to, .. } in moves {
            let status = &mut self.statuses[to as usize];
            if *status == Status::Stored {
                *status = Status::Changed;
                self.touched.push(to);
                self.changed += 1;
            }
        }
    }

    pub fn remove(&mut self, slot: Slot) {
        let was = std::mem::replace(&mut self.statuses[slot as usize], Status::Removed);
        self.changed -= usize::from(was == Status::Changed);
        self.live -= usize::from(was != Status::Removed);
        self.calls.iter_mut().flat_map(|call| &mut call.values).for_each(|v| v.remove(slot));
    }

    /// Sets groups to stored states. A call that was not stored starts empty.
    pub fn restore(&mut self, moves: &[Move], stored: &[StoredCall]) {
        for (call, stored) in self.calls.iter_mut().zip(stored) {
            call.accumulator.overwrite(moves, stored.accumulator.as_ref());
            // Values from before the call was dropped from the spec would no longer be counted.
            if let Some(values) = call.values.as_mut().filter(|_| stored.is_missing) {
                moves.iter().for_each(|one| values.reset(one.to));
            }
        }
    }

    /// Puts back a distinct value, which its group's stored count already includes.
    pub fn restore_value(&mut self, call: usize, slot: Slot, value: &[u8]) {
        if let Some(values) = &mut self.calls[call].values {
            values.insert(slot, value);
        }
    }

    pub fn mark_stored(&mut self) {
        let len = next_slot(self.statuses.len());
        for slot in self.touched.drain(..).chain(self.stored..len) {
            let status = &mut self.statuses[slot as usize];
            if *status == Status::Changed {
                *status = Status::Stored;
            }
        }
        (self.stored, self.changed) = (len, 0);
        self.calls.iter_mut().flat_map(|call| &mut call.values).for_each(|v| v.mark_stored());
    }

    #[inline]
    pub fn is_live(&self, slot: Slot) -> bool {
        self.statuses[slot as usize] != Status::Removed
    }

    pub fn was_stored(&self, slot: Slot) -> bool {
        slot < self.stored
    }

    pub fn is_dirty(&self) -> bool {
        self.changed > 0
    }

    pub fn is_empty(&self) -> bool {
        self.live == 0
    }

    pub fn live(&self) -> impl Iterator<Item = Slot> {
        (0..next_slot(self.statuses.len())).filter(|&slot| self.is_live(slot))
    }

    /// The groups that have changed since they were last stored, if they were. They come in slot
    /// order, which reads each column from front to back.
    pub fn changed(&self) -> impl Iterator<Item = Slot> {
        let new = self.stored..next_slot(self.statuses.len());
        self.touched_in_order().into_iter().chain(new).filter(|&slot| self.is_live(slot))
    }

    fn touched_in_order(&self) -> Vec<Slot> {
        let mut touched = self.touched.clone();
        if self.stored as usize / 64 >= touched.len() {
            touched.sort_unstable();
            return touched;
        }
        // So many are sorted sooner by way of a bit for each slot.
        let mut bits = vec![0_u8; (self.stored as usize).div_ceil(8)];
        touched.drain(..).for_each(|slot| set_bit(&mut bits, slot as usize));
        touched.extend(BitIndexU32Iterator::new(&bits, 0, self.stored as usize));
        touched
    }

    fn sets(&self) -> impl Iterator<Item = &DistinctValues> {
        self.calls.iter().flat_map(|call| &call.values)
    }

    pub fn cell_count(&self) -> usize {
        self.live + self.sets().map(DistinctValues::live).sum::<usize>()
    }

    /// How many cells take up room, removed ones included.
    pub fn allocated(&self) -> usize {
        self.statuses.len() + self.sets().map(DistinctValues::allocated).sum::<usize>()
    }

    pub fn memory(&self) -> usize {
        let calls =
            self.calls.iter().map(|call| size_of::<CallState>() + call.accumulator.memory());
        calls.chain(self.sets().map(DistinctValues::memory)).sum::<usize>()
            + self.statuses.capacity()
            + self.touched.capacity() * size_of::<Slot>()
    }
}

/// One call's column of a batch of stored cells.
pub struct StoredCall {
    pub accumulator: Box<dyn Accumulator>,
    pub is_missing: bool,
}

/// Adds one to the count that each move goes to.
fn count_each(count: &mut dyn Accumulator, moves: impl Iterator<Item = Move>) {
    count.update(&moves.collect::<Vec<_>>(), &no_argument());
}

/// States copied out of groups, to become the columns of one batch.
pub struct Gathered {
    pub accumulators: Vec<Box<dyn Accumulator>>,
    pending: Vec<Move>,
    len: usize,
}

impl Gathered {
    pub fn new(shape: &Shape) -> Self {
        Self { accumulators: shape.accumulators(), pending: Vec::new(), len: 0 }
    }

    /// Makes the slot the next row. It is read by the next `copy_from`.
    #[inline]
    pub fn push(&mut self, slot: Slot) {
        self.pending.push(Move { from: slot, to: next_slot(self.len) });
        self.len += 1;
    }

    pub fn copy_from(&mut self, groups: &Groups) {
        for (gathered, call) in self.accumulators.iter_mut().zip(&groups.calls) {
            gathered.grow(self.len);
            gathered.overwrite(&self.pending, call.accumulator.as_ref());
        }
        self.pending.clear();
    }
}
