//! The calls that read and write a partition's state table.
//!
//! A generation that is on its way there hides the table's rows for its keys. A partition that was
//! made from others reads theirs, which no longer change, until it has copied its range of them.

use std::ops::Range;
use std::sync::Arc;

use tailrace_model::fault::Fault;
use tailrace_model::key::{self, KeyRange};
use tailrace_proto::Parent;
use tailrace_store::{Rows, StoreError};

use super::agenda::Page;
use super::filter::Survey;
use super::generation::Generation;
use super::layout::Layout;
use super::loaded::{Loaded, Loader};
use super::row::{self, Index};
use crate::log::{EpochLog, outdated_shadow};
use crate::operator::Arena;

/// The table as a job sees it at one moment.
#[derive(Clone)]
pub struct Table {
    pub(super) range: KeyRange,
    pub(super) parents: Vec<Parent>,
    pub(super) generation: Option<Arc<Generation>>,
    pub(super) layouts: Vec<Layout>,
    /// About how much one call to the store carries.
    pub(super) call_bytes: usize,
}

pub(super) enum Question {
    Keys(Arena, Vec<KeyRange>),
    Page { index: Index, from: Vec<u8>, max_bytes: usize },
}

pub struct TableRead {
    pub(super) table: Table,
    pub(super) question: Question,
}

pub enum Found {
    Keys(Loaded, Vec<Survey>),
    Page(Index, Page),
}

impl TableRead {
    pub async fn run(self, log: &EpochLog) -> Result<Found, Fault> {
        let parents = &self.table.parents;
        if !parents.is_empty() {
            let sources: Vec<_> = parents.iter().map(|parent| log.of_parent(parent)).collect();
            let found = self.answer(&sources).await;
            // Once the partition has a copy, its parents may be removed, even during a read.
            let are_intact = self.table.check_parents(log).await;
            if log.call(|| log.store.head(log.partition)).await?.copy.is_none() {
                return are_intact.and(found);
            }
        }
        self.answer(std::slice::from_ref(log)).await
    }

    async fn answer(&self, sources: &[EpochLog]) -> Result<Found, Fault> {
        match &self.question {
            Question::Keys(keys, ranges) => {
                let mut surveys = Vec::new();
                for &range in ranges {
                    surveys.push(self.table.survey(sources, range).await?);
                }
                Ok(Found::Keys(self.table.load(sources, keys).await?, surveys))
            }
            Question::Page { index, from, max_bytes } => {
                Ok(Found::Page(*index, self.table.page(sources, *index, from, *max_bytes).await?))
            }
        }
    }
}

impl Table {
    async fn load(&self, sources: &[EpochLog], keys: &Arena) -> Result<Loaded, Fault> {
        let mut order: Vec<_> = (0..keys.len()).map(|k| (key::hash(keys.get(k)), k)).collect();
        let name_of = |k: usize| row::cells_of(keys.get(k));
        order.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| name_of(a.1).cmp(&name_of(b.1))));

        // For each key: which of `answers` has its row, and where.
        let mut places = vec![None; keys.len()];
        let (mut recent, mut names, mut asked) = (Rows::default(), Rows::default(), Vec::new());
        let mut bytes = Vec::new();
        for (_, k) in order {
            if self.generation.as_ref().is_some_and(|it| it.read(keys.get(k), &mut bytes)) {
                places[k] = Some((0, recent.len()));
                recent.push(&[], &bytes);
            } else {
                row::name_cells(&mut bytes, keys.get(k));
                names.push(&bytes, &[]);
                asked.push(k);
            }
        }
        let (names, mut answers) = (Arc::new(names), vec![recent]);
        for log in sources.iter().filter(|_| !asked.is_empty()) {
            let read = || log.store.read_table(log.partition, log.lease, Arc::clone(&names));
            let (rows, mut next) = (log.call(read).await?, 0);
            for (&k, (name, _)) in asked.iter().zip(names.iter()) {
                if next < rows.len() && rows.get(next).0 == name {
                    places[k] = Some((answers.len(), next));
                    next += 1;
                }
            }
            answers.push(rows);
        }

        let mut loader = Loader::new(&self.layouts);
        let value = |k: usize| places[k].map_or(&[][..], |(of, row)| answers[of].get(row).1);
        let pushed = (0..keys.len()).try_for_each(|k| loader.push(keys.get(k), value(k)));
        pushed.and_then(|()| loader.finish()).map_err(|error| {
            sources[0].fault(StoreError::Damaged(format!("in its state table, {error}")))
        })
    }

    async fn page(
        &self,
        sources: &[EpochLog],
        index: Index,
        from: &[u8],
        max_bytes: usize,
    ) -> Result<Page, Fault> {
        let mut pages: Vec<_> =
            self.generation.iter().map(|it| it.scan(index, from, max_bytes)).collect();
        for log in sources {
            let rows = scan(log, from.to_vec()..index.end(), max_bytes).await?;
            let is_hidden =
                |entry| self.generation.as_ref().is_some_and(|it| it.has(row::entry_key(entry)));
            let entries = rows.iter().filter(|&entry| self.is_own(entry.0) && !is_hidden(entry));
            pages.push(Page { entries: entries.collect(), rest: rows.resume(max_bytes) });
        }
        let rest = pages.iter().filter_map(|page| page.rest.clone()).min();
        let mut entries: Vec<_> = pages.iter().flat_map(|page| page.entries.iter()).collect();
        entries.retain(|(name, _)| rest.as_deref().is_none_or(|rest| *name < rest));
        entries.sort();
        Ok(Page { entries: entries.into_iter().collect(), rest })
    }

    async fn survey(&self, sources: &[EpochLog], range: KeyRange) -> Result<Survey, Fault> {
        let mut hashes: Vec<_> =
            self.generation.iter().flat_map(|it| it.hashes_in(range)).collect();
        let mut scanned = 0;
        for log in sources {
            let mut scan = Scan::new(row::cells_in(range), self.call_bytes);
            while let Some(rows) = scan.next(log).await? {
                hashes.extend(rows.iter().filter_map(|(name, _)| row::hash(name)));
                scanned += rows.size();
            }
        }
        Ok(Survey { range, hashes, scanned })
    }

    fn is_own(&self, name: &[u8]) -> bool {
        row::hash(name).is_some_and(|hash| self.range.contains(hash))
    }

    /// Whether all that has been read from the parents is what this partition was made of.
    async fn check_parents(&self, log: &EpochLog) -> Result<(), Fault> {
        for parent in &self.parents {
            let log = log.of_parent(parent);
            if let Some(through) = parent.through {
                let rows =
                    scan(&log, row::AS_OF.to_vec()..row::cells_in(KeyRange::ALL).start, 1).await?;
                let as_of = rows.find(&row::AS_OF).and_then(|mut value| row::take(&mut value));
                if as_of.is_some_and(|as_of| u64::from_le_bytes(as_of) > through) {
                    return Err(outdated_shadow());
                }
            }
            if log.call(|| log.store.head(log.partition)).await?.lease == 0 {
                return Err(log.fault(StoreError::Damaged("it is missing".into())));
            }
        }
        Ok(())
    }

    /// Gives the partition's own table all that a compacted copy leaves out. Safe to repeat.
    pub async fn settle(self, log: &EpochLog) -> Result<(), Fault> {
        for parent in &self.parents {
            let parent = log.of_parent(parent);
            for range in [row::cells_in(self.range), row::indexes()] {
                let mut scan = Scan::new(range, self.call_bytes);
                while let Some(rows) = scan.next(&parent).await? {
                    write(log, rows.iter().filter(|(name, _)| self.is_own(name)).collect()).await?;
                }
            }
        }
        self.check_parents(log).await?;
        let Some(generation) = &self.generation else { return Ok(()) };
        // First, so that a shadow which has read any of the rest can tell.
        write(log, Rows::from_iter([(row::AS_OF, generation.as_of.to_le_bytes())])).await?;
        let writes: Box<dyn Iterator<Item = Rows> + Send> =
            Box::new(generation.writes(self.call_bytes));
        for rows in writes {
            write(log, rows).await?;
        }
        Ok(())
    }
}

async fn write(log: &EpochLog, rows: Rows) -> Result<(), Fault> {
    if rows.is_empty() {
        return Ok(());
    }
    let rows = Arc::new(rows);
    log.call(|| log.store.write_table(log.partition, log.lease, Arc::clone(&rows))).await
}

async fn scan(log: &EpochLog, range: Range<Vec<u8>>, max_bytes: usize) -> Result<Rows, Fault> {
    log.call(|| log.store.scan_table(log.partition, log.lease, range.clone(), max_bytes)).await
}

/// A range of a table, page by page.
struct Scan {
    from: Option<Vec<u8>>,
    end: Vec<u8>,
    max_bytes: usize,
}

impl Scan {
    fn new(Range { start, end }: Range<Vec<u8>>, max_bytes: usize) -> Self {
        Self { from: Some(start), end, max_bytes }
    }

    async fn next(&mut self, log: &EpochLog) -> Result<Option<Rows>, Fault> {
        let Some(from) = self.from.take() else { return Ok(None) };
        let rows = scan(log, from..self.end.clone(), self.max_bytes).await?;
        self.from = rows.resume(self.max_bytes);
        Ok(Some(rows))
    }
}
