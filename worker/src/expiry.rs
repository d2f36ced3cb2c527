//! When each key was last used, for state that has a time to live.
//!
//! Times are rounded up, so that a busy key is seldom written again. It is the time of use that is
//! stored, not the time of expiry, so a new `state_ttl` holds for every key at once.

use std::collections::BTreeMap;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use tailrace_model::time::{BEGINNING, END, Micros};

use crate::operator::{Arena, Cells, KeyIndex, TOLERATED_WASTE, bare_cells};

pub const EXPIRIES: u32 = 8;
const STEPS_A_TTL: Micros = 16;
const NEVER: Micros = BEGINNING;

#[derive(Default)]
pub struct Expiries {
    pub ttl: Option<Micros>,
    keys: KeyIndex,
    /// By slot.
    used: Vec<Micros>,
    /// The slots that were given each time. Some have a later one now.
    by_time: BTreeMap<Micros, Vec<u32>>,
    listed: usize,
    live: usize,
    changed: Vec<u32>,
}

impl Expiries {
    /// Whether it must hear of each use.
    pub fn is_active(&self) -> bool {
        self.ttl.is_some() || self.live > 0
    }

    /// With no time to live, the key's old time goes: it would be wrong if one were set again.
    pub fn on_used(&mut self, key: &[u8], time: Micros) {
        let Some(ttl) = self.ttl else { return self.on_emptied(key) };
        let step = (ttl / STEPS_A_TTL).max(1);
        let time = time.saturating_add(step - time.rem_euclid(step));
        let slot = self.slot(key);
        self.change(slot, time.max(self.used[slot as usize]));
    }

    pub fn on_emptied(&mut self, key: &[u8]) {
        self.keys.find(key).into_iter().for_each(|slot| self.change(slot, NEVER));
    }

    fn slot(&mut self, key: &[u8]) -> u32 {
        let slot = self.keys.insert(key);
        self.used.resize(self.keys.len(), NEVER);
        slot
    }

    fn change(&mut self, slot: u32, time: Micros) {
        if self.put(slot, time) {
            self.changed.push(slot);
        }
    }

    fn put(&mut self, slot: u32, time: Micros) -> bool {
        let old = std::mem::replace(&mut self.used[slot as usize], time);
        self.live = self.live + usize::from(time != NEVER) - usize::from(old != NEVER);
        if time != old && time != NEVER {
            self.by_time.entry(time).or_default().push(slot);
            self.listed += 1;
        }
        time != old
    }

    /// Keys last used at or before this have expired. The end of the input expires nothing.
    pub fn horizon(&self, watermark: Micros) -> Micros {
        self.ttl.filter(|_| watermark != END).map_or(NEVER, |ttl| watermark.saturating_sub(ttl))
    }

    /// Takes out the keys that have expired.
    pub fn expire(&mut self, watermark: Micros) -> Arena {
        let (horizon, mut keys) = (self.horizon(watermark), Arena::default());
        while let Some(first) = self.by_time.first_entry().filter(|first| *first.key() <= horizon) {
            let (time, slots) = first.remove_entry();
            self.listed -= slots.len();
            for slot in slots {
                if self.used[slot as usize] == time {
                    self.change(slot, NEVER);
                    keys.push(self.keys.key(slot));
                }
            }
        }
        keys
    }

    pub fn is_dirty(&self) -> bool {
        !self.changed.is_empty()
    }

    fn write(&self, slots: impl Iterator<Item = u32>) -> Result<Vec<Cells>, String> {
        let time = |slot: u32| Some(self.used[slot as usize]).filter(|&time| time != NEVER);
        bare_cells(EXPIRIES, slots.map(|slot| (self.keys.key(slot), 0, time(slot))))
    }

    pub fn take_delta(&mut self) -> Result<Vec<Cells>, String> {
        let mut changed = std::mem::take(&mut self.changed);
        changed.sort_unstable();
        changed.dedup();
        let cells = self.write(changed.into_iter());
        self.tidy();
        cells
    }

    fn live(&self) -> impl Iterator<Item = u32> {
        (0..).zip(&self.used).filter(|&(_, &time)| time != NEVER).map(|(slot, _)| slot)
    }

    pub fn snapshot(&self) -> Result<Vec<Cells>, String> {
        self.write(self.live())
    }

    pub fn clear(&mut self) -> Self {
        std::mem::replace(self, Self { ttl: self.ttl, ..Self::default() })
    }

    pub fn restore(&mut self, cells: &Cells) -> Result<(), String> {
        let times = cells.cells.column_by_name("trigger");
        let times = times.and_then(|times| times.as_primitive_opt::<Int64Type>());
        let times = times.ok_or("the stored state is damaged: its expiries have no times")?;
        for (key, time) in cells.keys()?.iter().flatten().zip(times) {
            let slot = self.slot(key);
            self.put(slot, time.unwrap_or(NEVER));
        }
        self.tidy();
        Ok(())
    }

    /// Gives back the room of keys and times that have gone, once that is most of it.
    fn tidy(&mut self) {
        let room = self.keys.len().max(self.listed / STEPS_A_TTL as usize);
        if room > 2 * self.live + TOLERATED_WASTE && !self.is_dirty() {
            let old = self.clear();
            for from in old.live() {
                let slot = self.slot(old.keys.key(from));
                self.put(slot, old.used[from as usize]);
            }
        }
    }

    pub fn memory(&self) -> usize {
        let slots = (self.listed + self.changed.len()) * size_of::<u32>();
        self.keys.memory() + self.used.capacity() * size_of::<Micros>() + slots
    }
}
