//! The state that has left a job's memory in one spill, until the table has it.
//!
//! It stays in its columns, and is read as the rows that it will become.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use arrow::array::{Array, AsArray, BinaryArray, Int32Array, Int64Array};
use tailrace_model::key::{self, KeyRange};
use tailrace_model::time::Micros;
use tailrace_proto::companion::Clock;
use tailrace_store::Rows;

use super::agenda::Page;
use super::layout::{Encoder, Layout};
use super::resident::{MARKERS, marked_times};
use super::row::{self, Header, Index, Times};
use crate::expiry::EXPIRIES;
use crate::function::TIMERS;
use crate::messages::batch_bytes;
use crate::operator::{Cells, Delta};

const SAMPLED_CELLS: usize = 4096;

enum Content {
    Markers(BinaryArray),
    Cells(Encoder, Option<Triggers>),
}

/// When the cells of a batch are next needed.
struct Triggers {
    index: Index,
    times: Int64Array,
    /// For timers: each one's clock and event timestamp.
    timers: Option<(Int32Array, Int64Array)>,
}

impl Triggers {
    fn of(Cells { space, cells }: &Cells) -> Option<Self> {
        let times: &Int64Array = cells.column_by_name("trigger")?.as_primitive_opt()?;
        let timers = || {
            let clocks = cells.column_by_name("clock")?.as_primitive_opt()?.clone();
            Some((clocks, cells.column_by_name("event_time")?.as_primitive_opt()?.clone()))
        };
        (times.null_count() < times.len()).then(|| Self {
            index: if *space == EXPIRIES { Index::Expiry } else { Index::Event },
            times: times.clone(),
            timers: (*space == TIMERS).then(timers).flatten(),
        })
    }

    fn lower(&self, row: usize, times: &mut Times) {
        let at = self.times.value(row);
        let Some((clocks, event_times)) = &self.timers else { return times.lower(self.index, at) };
        match Clock::try_from(clocks.value(row)) {
            Ok(Clock::System) => times.lower(Index::System, at),
            Ok(Clock::Wall) => times.lower(Index::Wall, at),
            _ => {
                times.lower(Index::Event, at);
                if event_times.value(row) < at {
                    times.lower(Index::Hold, event_times.value(row));
                }
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Cell {
    hash: u64,
    batch: u32,
    row: u32,
}

/// A change to an index.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    time: Micros,
    /// Where the key's cells begin.
    first: u32,
    is_kept: bool,
}

/// Both are in the order of the table.
struct Order {
    cells: Vec<Cell>,
    entries: [Vec<Entry>; Index::ALL.len()],
}

pub struct Generation {
    /// The record after which it left.
    pub as_of: u64,
    batches: Vec<(BinaryArray, Content)>,
    fired_through: Option<Micros>,
    /// Worked out by the first to read it, so that a standby never pays for it.
    order: OnceLock<Order>,
    memory: usize,
}

impl Generation {
    /// `layouts` must have one for each batch but the markers.
    pub fn new(as_of: u64, state: &Delta, layouts: &[Layout]) -> Result<Self, String> {
        let batch = |cells: &Cells| {
            let content = match layouts.iter().find(|layout| layout.fits(cells)) {
                _ if cells.space == MARKERS => Content::Markers(marked_times(cells)?.clone()),
                Some(it) => Content::Cells(Encoder::new(it.id, &cells.cells)?, Triggers::of(cells)),
                None => return Err("spilled cells have no layout".to_owned()),
            };
            Ok((cells.keys()?.clone(), content))
        };
        let bytes = |c: &Cells| batch_bytes(&c.cells) + c.cells.num_rows() * size_of::<Cell>();
        Ok(Self {
            as_of,
            batches: state.cells.iter().map(batch).collect::<Result<_, _>>()?,
            fired_through: state.fired_through,
            order: OnceLock::new(),
            memory: state.cells.iter().map(bytes).sum(),
        })
    }

    pub fn memory(&self) -> usize {
        self.memory
    }

    /// Of all its keys, some more than once.
    pub fn hashes(&self) -> impl Iterator<Item = u64> {
        self.batches.iter().flat_map(|(keys, _)| keys.iter().flatten().map(key::hash))
    }

    /// About how much a key has, from a sample of them.
    pub fn key_bytes(&self) -> usize {
        let cells: usize = self.batches.iter().map(|(keys, _)| keys.len()).sum();
        let one_in = (cells / SAMPLED_CELLS).next_power_of_two();
        let sample: BTreeSet<u64> =
            self.hashes().filter(|&hash| hash as usize & (one_in - 1) == 0).collect();
        self.memory / (sample.len() * one_in).max(1)
    }

    /// The earliest of its entries in each index.
    pub fn times(&self) -> Times {
        let mut times = Times::default();
        for (keys, content) in &self.batches {
            if let Content::Cells(_, Some(triggers)) = content {
                (0..keys.len()).for_each(|row| triggers.lower(row, &mut times));
            }
        }
        times
    }

    fn key(&self, cell: &Cell) -> &[u8] {
        self.batches[cell.batch as usize].0.value(cell.row as usize)
    }

    fn by_key<'a>(&'a self, cells: &'a [Cell]) -> impl Iterator<Item = &'a [Cell]> {
        cells.chunk_by(|a, b| a.hash == b.hash && self.key(a) == self.key(b))
    }

    /// A key's times in the table, and from now on.
    fn change(&self, cells: &[Cell]) -> (Times, Times) {
        let (mut old, mut new) = Default::default();
        for &Cell { batch, row, .. } in cells {
            match &self.batches[batch as usize].1 {
                Content::Markers(times) => {
                    old = Times::read(&mut times.value(row as usize)).unwrap_or_default()
                }
                Content::Cells(_, Some(triggers)) => triggers.lower(row as usize, &mut new),
                Content::Cells(_, None) => {}
            }
        }
        (old, new)
    }

    fn order(&self) -> &Order {
        self.order.get_or_init(|| {
            let mut cells = Vec::with_capacity(self.batches.iter().map(|b| b.0.len()).sum());
            let mut is_timed = false;
            for (batch, (keys, content)) in (0..).zip(&self.batches) {
                let hashes = keys.iter().flatten().map(key::hash);
                cells.extend((0..).zip(hashes).map(|(row, hash)| Cell { hash, batch, row }));
                is_timed |= match content {
                    Content::Markers(times) => times.value_data().len() > times.len(),
                    Content::Cells(_, triggers) => triggers.is_some(),
                };
            }
            cells.sort_unstable();
            for run in cells.chunk_by_mut(|a, b| a.hash == b.hash) {
                if run[1..].iter().any(|cell| self.key(cell) != self.key(&run[0])) {
                    run.sort_by_cached_key(|cell| row::cells_of(self.key(cell)));
                }
            }
            let entries = if is_timed { self.entries(&cells) } else { Default::default() };
            Order { cells, entries }
        })
    }

    fn entries(&self, cells: &[Cell]) -> [Vec<Entry>; Index::ALL.len()] {
        let (mut entries, mut first): ([Vec<Entry>; _], _) = (Default::default(), 0);
        for cells in self.by_key(cells) {
            let (old, new) = self.change(cells);
            let gone = old.iter().filter(|&(index, time)| new.get(index) != Some(time));
            for ((index, time), is_kept) in
                gone.map(|e| (e, false)).chain(new.iter().map(|e| (e, true)))
            {
                entries[index as usize].push(Entry { time, first, is_kept });
            }
            first += cells.len() as u32;
        }
        entries.iter_mut().for_each(|entries| entries.sort_unstable());
        entries
    }

    /// Makes `out` the value of a key's row, which is empty if it has only a marker.
    fn write(&self, cells: &[Cell], out: &mut Vec<u8>) {
        out.clear();
        for &Cell { batch, row, .. } in cells {
            let Content::Cells(encoder, _) = &self.batches[batch as usize].1 else { continue };
            if out.is_empty() {
                Header { times: self.change(cells).1, fired_through: self.fired_through }
                    .write(out);
            }
            encoder.write(row as usize, out);
        }
    }

    fn cells_from(&self, hash: u64) -> &[Cell] {
        let cells = &self.order().cells;
        &cells[cells.partition_point(|cell| cell.hash < hash)..]
    }

    fn cells_of(&self, key: &[u8]) -> Option<&[Cell]> {
        let hash = key::hash(key);
        let mut same = self.by_key(self.cells_from(hash)).take_while(|cells| cells[0].hash == hash);
        same.find(|cells| self.key(&cells[0]) == key)
    }

    /// Whether it speaks for the key, and so the table does not.
    pub fn has(&self, key: &[u8]) -> bool {
        self.cells_of(key).is_some()
    }

    /// If it `has` the key, makes `out` the value of its row.
    pub fn read(&self, key: &[u8], out: &mut Vec<u8>) -> bool {
        self.cells_of(key).map(|cells| self.write(cells, out)).is_some()
    }

    pub fn hashes_in(&self, range: KeyRange) -> impl Iterator<Item = u64> {
        let runs = self.cells_from(range.first).chunk_by(|a, b| a.hash == b.hash);
        runs.map(|run| run[0].hash).take_while(move |&hash| hash <= range.last)
    }

    fn entry(&self, index: Index, entry: &Entry) -> (Vec<u8>, Vec<u8>) {
        let key = self.key(&self.order().cells[entry.first as usize]);
        let (name, value) = row::entry(index, entry.time, key);
        (name, if entry.is_kept { value } else { Vec::new() })
    }

    pub fn scan(&self, index: Index, from: &[u8], max_bytes: usize) -> Page {
        let all = &self.order().entries[index as usize];
        let first = all.partition_point(|entry| *self.entry(index, entry).0 < *from);
        let kept = all[first..].iter().filter(|entry| entry.is_kept);
        let entries = fill(&mut kept.map(|entry| self.entry(index, entry)), max_bytes);
        Page { rest: entries.resume(max_bytes), entries }
    }

    /// All that the table is to be told, about `max_bytes` at a time.
    pub fn writes(&self, max_bytes: usize) -> impl Iterator<Item = Rows> + Send {
        let Order { cells, entries } = self.order();
        let (mut keys, mut name, mut value) = (self.by_key(cells), Vec::new(), Vec::new());
        let of_cells = std::iter::from_fn(move || {
            let mut rows = Rows::default();
            while let Some(cells) = (rows.size() < max_bytes).then(|| keys.next()).flatten() {
                row::name_cells(&mut name, self.key(&cells[0]));
                self.write(cells, &mut value);
                rows.push(&name, &value);
            }
            (!rows.is_empty()).then_some(rows)
        });
        let indexes = Index::ALL.into_iter().zip(entries);
        let mut entries =
            indexes.flat_map(move |(index, all)| all.iter().map(move |e| self.entry(index, e)));
        let of_entries = std::iter::repeat_with(move || fill(&mut entries, max_bytes));
        of_cells.chain(of_entries.take_while(|rows| !rows.is_empty()))
    }
}

fn fill(all: &mut impl Iterator<Item = (Vec<u8>, Vec<u8>)>, max_bytes: usize) -> Rows {
    let mut rows = Rows::default();
    while let Some((name, value)) = (rows.size() < max_bytes).then(|| all.next()).flatten() {
        rows.push(&name, &value);
    }
    rows
}
