//! A function's state and timers as they are stored. `docs/storage-cells.md` gives the layouts.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayBuilder, ArrayRef, AsArray, BinaryBuilder, BooleanBuilder, Int32Builder,
    Int64Builder, RecordBatch, StringBuilder,
};
use arrow::datatypes::{Int32Type, Int64Type};
use tailrace_model::time::Micros;
use tailrace_proto::companion::Clock;

use super::TimerId;
use crate::operator::{BATCH_BYTES, Cells};

const STATES: u32 = 5;
pub const TIMERS: u32 = 6;
const ROW_BYTES: usize = 32;

pub enum Cell<'a> {
    /// Empty if deleted.
    State(&'a [u8]),
    /// With no event timestamp if deleted.
    Timer { clock: Clock, at: Micros, tag: &'a str, event_time: Option<Micros> },
}

/// The columns that every batch of cells starts with.
#[derive(Default)]
struct Head {
    key: BinaryBuilder,
    sub_key: Int64Builder,
    trigger: Int64Builder,
    deleted: BooleanBuilder,
    bytes: usize,
}

impl Head {
    /// Returns whether the batch is full.
    fn push(&mut self, key: &[u8], at: Option<Micros>, deleted: bool, more: usize) -> bool {
        self.key.append_value(key);
        self.sub_key.append_value(at.unwrap_or(0));
        self.trigger.append_option(at.filter(|_| !deleted));
        self.deleted.append_value(deleted);
        self.bytes += ROW_BYTES + key.len() + more;
        self.bytes >= BATCH_BYTES
    }

    fn finish(&mut self, space: u32, more: Vec<(&str, ArrayRef)>) -> Result<Option<Cells>, String> {
        if self.key.is_empty() {
            return Ok(None);
        }
        self.bytes = 0;
        let head: [(&str, ArrayRef); 4] = [
            ("key", Arc::new(self.key.finish())),
            ("sub_key", Arc::new(self.sub_key.finish())),
            ("trigger", Arc::new(self.trigger.finish())),
            ("deleted", Arc::new(self.deleted.finish())),
        ];
        let columns = head.into_iter().chain(more).map(|(name, values)| (name, values, true));
        let cells = RecordBatch::try_from_iter_with_nullable(columns).map_err(|e| e.to_string())?;
        Ok(Some(Cells { space, cells }))
    }
}

#[derive(Default)]
pub struct CellWriter {
    states: Head,
    state: BinaryBuilder,
    timers: Head,
    clock: Int32Builder,
    tag: StringBuilder,
    event_time: Int64Builder,
    written: Vec<Cells>,
}

impl CellWriter {
    pub fn state(&mut self, key: &[u8], state: &[u8]) -> Result<(), String> {
        self.state.append_value(state);
        let is_full = self.states.push(key, None, state.is_empty(), state.len());
        if is_full { self.flush() } else { Ok(()) }
    }

    pub fn timer(
        &mut self,
        key: &[u8],
        id: &TimerId,
        event_time: Option<Micros>,
    ) -> Result<(), String> {
        self.clock.append_value(id.clock.into());
        self.tag.append_value(&id.tag);
        self.event_time.append_option(event_time);
        let is_full = self.timers.push(key, Some(id.at), event_time.is_none(), id.tag.len());
        if is_full { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<(), String> {
        let states = self.states.finish(STATES, vec![("state", Arc::new(self.state.finish()))])?;
        let timers: Vec<(&str, ArrayRef)> = vec![
            ("clock", Arc::new(self.clock.finish())),
            ("tag", Arc::new(self.tag.finish())),
            ("event_time", Arc::new(self.event_time.finish())),
        ];
        self.written.extend(states.into_iter().chain(self.timers.finish(TIMERS, timers)?));
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<Cells>, String> {
        self.flush()?;
        Ok(self.written)
    }
}

/// Calls `each` with every cell and its key.
pub fn read(
    Cells { space, cells }: &Cells,
    mut each: impl FnMut(&[u8], Cell),
) -> Result<(), String> {
    let column = |name| cells.column_by_name(name);
    let mut rows = || {
        let keys = column("key")?.as_binary_opt::<i32>()?;
        match *space {
            STATES => {
                let states = column("state")?.as_binary_opt::<i32>()?;
                (0..keys.len())
                    .for_each(|row| each(keys.value(row), Cell::State(states.value(row))));
            }
            TIMERS => {
                let times = column("sub_key")?.as_primitive_opt::<Int64Type>()?;
                let clocks = column("clock")?.as_primitive_opt::<Int32Type>()?;
                let tags = column("tag")?.as_string_opt::<i32>()?;
                let event_times = column("event_time")?.as_primitive_opt::<Int64Type>()?;
                for (row, event_time) in event_times.iter().enumerate() {
                    let clock = Clock::try_from(clocks.value(row)).ok()?;
                    let (at, tag) = (times.value(row), tags.value(row));
                    each(keys.value(row), Cell::Timer { clock, at, tag, event_time });
                }
            }
            _ => return None,
        }
        Some(())
    };
    rows().ok_or_else(|| {
        format!("the stored state has cells of kind {space} that a function cannot read")
    })
}
