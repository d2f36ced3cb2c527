//! What falls due next among the keys that are only in the table: a place in each of its indexes.
//!
//! Every entry before a place is of a key that is resident.

use tailrace_model::time::Micros;
use tailrace_store::Rows;

use super::resident::Resident;
use super::row::{self, Index, Times};

/// Some of an index, in order.
#[derive(Default)]
pub struct Page {
    pub entries: Rows,
    /// Where the rest begins, if there is any.
    pub rest: Option<Vec<u8>>,
}

#[derive(Default)]
struct Place {
    page: Page,
    next: usize,
}

impl Place {
    fn entries(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        (self.next..self.page.entries.len()).map(|row| self.page.entries.get(row))
    }

    fn name(&self) -> Option<&[u8]> {
        self.entries().next().map(|(name, _)| name).or(self.page.rest.as_deref())
    }
}

#[derive(Default)]
pub struct Agenda([Place; Index::ALL.len()]);

impl Agenda {
    /// Exact once nothing is `unread`, and until then perhaps too early.
    pub fn next(&self, index: Index) -> Option<Micros> {
        self.0[index as usize].name().and_then(row::entry_time)
    }

    pub fn times(&self) -> Times {
        Times(Index::ALL.map(|index| self.next(index)))
    }

    /// An index whose next page is needed, and where that begins.
    pub fn unread(&self) -> Option<(Index, &[u8])> {
        let spent = Index::ALL.into_iter().zip(&self.0).filter(|x| x.1.entries().next().is_none());
        spent.filter_map(|(index, place)| Some((index, place.name()?))).next()
    }

    pub fn turn(&mut self, index: Index, page: Page) {
        self.0[index as usize] = Place { page, next: 0 };
    }

    /// The keys on its page that are due at `now`. Some may be resident.
    pub fn due(&self, index: Index, now: Micros) -> impl Iterator<Item = &[u8]> {
        let is_due = move |(name, _): &(&[u8], _)| row::entry_time(name) <= Some(now);
        self.0[index as usize].entries().take_while(is_due).map(row::entry_key)
    }

    pub fn pass(&mut self, resident: &Resident) {
        for place in &mut self.0 {
            place.next +=
                place.entries().take_while(|&e| resident.contains(row::entry_key(e))).count();
        }
    }

    /// Goes back as far as is needed for entries that were added at `times` or later.
    pub fn rewind(&mut self, times: Times) {
        for (index, place) in Index::ALL.into_iter().zip(&mut self.0) {
            let added = times.get(index).map(|time| index.start(time));
            let rest = place.name().map(<[u8]>::to_vec).into_iter().chain(added).min();
            *place = Place { page: Page { entries: Rows::default(), rest }, next: 0 };
        }
    }
}
