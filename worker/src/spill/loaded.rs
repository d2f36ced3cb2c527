//! From rows of the table back to batches of cells.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use tailrace_model::time::Micros;

use super::layout::{Decoder, Layout};
use super::row::{self, Header};
use crate::operator::{Arena, Delta};

/// The answer about some keys.
#[derive(Default)]
pub struct Loaded {
    /// For each key: the times that its row has, as they are stored, or nothing if it has no row.
    pub times: Arena,
    /// No key is in two.
    pub parts: Vec<Delta>,
    pub bytes: usize,
}

pub struct Loader<'a> {
    layouts: &'a [Layout],
    /// By `fired_through`, then by space, since a group must be restored before its values.
    decoders: BTreeMap<(Option<Micros>, u32, u32), Decoder>,
    loaded: Loaded,
}

impl<'a> Loader<'a> {
    pub fn new(layouts: &'a [Layout]) -> Self {
        Self { layouts, decoders: BTreeMap::new(), loaded: Loaded::default() }
    }

    /// `value` is empty if the key has no row.
    pub fn push(&mut self, key: &[u8], mut value: &[u8]) -> Result<(), String> {
        let cut_short = || "a row is cut short".to_owned();
        self.loaded.bytes += value.len();
        if value.is_empty() {
            self.loaded.times.push(&[]);
            return Ok(());
        }
        let whole = value;
        let Header { times, fired_through } = Header::read(&mut value).ok_or_else(cut_short)?;
        self.loaded.times.push(&whole[..1 + times.iter().count() * size_of::<Micros>()]);
        while !value.is_empty() {
            let id = u32::from_le_bytes(row::take(&mut value).ok_or_else(cut_short)?);
            let layout = self.layouts.iter().find(|layout| layout.id == id);
            let layout = layout.ok_or("a row has cells of a layout that the log does not")?;
            let decoder = match self.decoders.entry((fired_through, layout.cells.space, id)) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(Decoder::new(layout)?),
            };
            decoder.read(key, &mut value).ok_or_else(cut_short)?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Loaded, String> {
        let parts = &mut self.loaded.parts;
        for ((fired_through, ..), decoder) in self.decoders {
            match parts.last_mut().filter(|part| part.fired_through == fired_through) {
                Some(part) => part.cells.push(decoder.finish()?),
                None => parts.push(Delta { cells: vec![decoder.finish()?], fired_through }),
            }
        }
        Ok(self.loaded)
    }
}
