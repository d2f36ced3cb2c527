//! What a run of rows does to a table, as sets that each take one statement.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use super::load::Load;

/// Deleting `deletes` and then writing `writes` leaves what applying the rows in turn would.
pub struct Changes<'a> {
    pub load: &'a Load,
    pub deletes: Vec<usize>,
    /// By the columns that they omit.
    pub writes: BTreeMap<Vec<usize>, Vec<usize>>,
    /// One row for each key.
    pub keys: Vec<usize>,
    /// For a row and a column that it omits: the earlier row of its key that gave a value.
    inherited: HashMap<(usize, usize), usize>,
}

/// What has become of one key.
#[derive(Default)]
struct Fate {
    deleted: Option<usize>,
    /// After any delete.
    written: Option<usize>,
}

impl<'a> Changes<'a> {
    pub fn new(load: &'a Load, rows: Range<usize>) -> Self {
        let mut changes = Self {
            load,
            deletes: Vec::new(),
            writes: BTreeMap::new(),
            keys: Vec::new(),
            inherited: HashMap::new(),
        };
        let columns = 0..load.columns.len();
        let gappy: Vec<_> = columns.filter(|&c| load.columns[c].has_omissions).collect();
        let written = match load.binding.key.is_empty() {
            true => rows.collect(),
            false => changes.reduce(rows, &gappy),
        };
        if gappy.is_empty() {
            changes.writes.extend((!written.is_empty()).then_some((Vec::new(), written)));
            return changes;
        }
        let mut omitted = Vec::new();
        for row in written {
            omitted.clear();
            omitted.extend(gappy.iter().copied().filter(|&c| changes.cell(row, c).is_empty()));
            match changes.writes.get_mut(&omitted) {
                Some(rows) => rows.push(row),
                None => drop(changes.writes.insert(omitted.clone(), vec![row])),
            }
        }
        changes
    }

    /// Returns each key's last write. They are in the order of the keys, so that jobs that write
    /// the same ones lock them in the same order.
    fn reduce(&mut self, rows: Range<usize>, gappy: &[usize]) -> Vec<usize> {
        let load = self.load;
        let mut fates: BTreeMap<Cow<[u8]>, Fate> = BTreeMap::new();
        for row in rows {
            let key = match &load.binding.key[..] {
                &[only] => Cow::Borrowed(load.columns[only].get(row)),
                several => {
                    several.iter().flat_map(|&c| load.columns[c].get(row)).copied().collect()
                }
            };
            let fate = fates.entry(key).or_default();
            if load.deletes[row] {
                *fate = Fate { deleted: Some(row), written: None };
            } else if let Some(earlier) = fate.written.replace(row) {
                for &column in gappy.iter().filter(|&&c| load.columns[c].get(row).is_empty()) {
                    let giver = self.inherited.remove(&(earlier, column)).unwrap_or(earlier);
                    self.inherited.insert((row, column), giver);
                }
            }
        }
        self.deletes = fates.values().filter_map(|fate| fate.deleted).collect();
        self.keys = fates.values().filter_map(|fate| fate.written.or(fate.deleted)).collect();
        fates.values().filter_map(|fate| fate.written).collect()
    }

    /// Empty if the value is left to the table.
    #[inline]
    pub fn cell(&self, row: usize, column: usize) -> &'a [u8] {
        let cells = &self.load.columns[column];
        match cells.get(row) {
            [] => self.inherited.get(&(row, column)).map_or(&[], |&giver| cells.get(giver)),
            cell => cell,
        }
    }
}
