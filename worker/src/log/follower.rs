//! Reads a partition's state as a series of epochs, and goes on from where it stopped.
//!
//! A partition that was split, merged or copied from others starts as their state, cut to its key
//! range, with its own records on top. Once it has a compacted copy, the parents may be removed.
//! They were drained, so none of their frontiers or outputs is needed, and their tables have all
//! that they spilled.

use std::time::Instant;

use arrow::array::BooleanArray;
use arrow::compute::filter_record_batch;
use tailrace_model::fault::Fault;
use tailrace_model::key::{self, KeyRange};
use tailrace_model::time::Micros;
use tailrace_proto::{OriginRecord, Parent, Partition, Watermarks};
use tailrace_store::{Head, StoreError};

use super::cursor::{Cursor, Lost, unreadable};
use super::{CopyRate, Epoch, EpochLog, Spilled, Spills};
use crate::job::key_range;
use crate::operator::{Cells, Delta};
use crate::spill::Times;

/// Where a partition's log ends.
#[derive(Debug, Clone, Copy)]
pub struct End {
    pub last: u64,
    /// It cannot be read without its parents.
    pub is_dependent: bool,
}

pub struct Follower {
    partition: Partition,
    cursor: Cursor,
    /// Present while the parents are being read. Absent, too, before the first look at the head.
    inheritance: Option<Inheritance>,
    has_looked: bool,
    is_dependent: bool,
    /// The record that the log's compacted copy stands for, as last seen.
    pub compacted: u64,
}

struct Inheritance {
    parents: Vec<(Parent, Cursor, Latest)>,
    watermarks: Option<Watermarks>,
}

/// What a parent's log has said so far.
#[derive(Default)]
struct Latest {
    fired_through: Option<Micros>,
    due: Option<Times>,
    /// The record after which it last spilled.
    spilled: u64,
}

impl Follower {
    pub fn new(partition: &Partition) -> Self {
        Self {
            partition: partition.clone(),
            cursor: Cursor::default(),
            inheritance: None,
            has_looked: false,
            is_dependent: false,
            compacted: 0,
        }
    }

    /// For one who already has the state as of `end`.
    pub fn after(partition: &Partition, End { last, is_dependent }: End) -> Self {
        Self { cursor: Cursor::after(last), has_looked: true, is_dependent, ..Self::new(partition) }
    }

    /// Whether what it has read is `partition`'s.
    pub fn follows(&self, partition: &Partition) -> bool {
        let own = &self.partition;
        match own.id {
            0 => own.kind == partition.kind && own.parents == partition.parents,
            id => id == partition.id,
        }
    }

    pub fn end(&self) -> End {
        End { last: self.cursor.last, is_dependent: self.is_dependent }
    }

    /// Hands over what is new, telling whether it is part of a copy. It may be cancelled. Under a
    /// lease the end cannot move, so nothing is then left.
    pub async fn catch_up(
        &mut self,
        log: &EpochLog,
        rate: Option<&CopyRate>,
        apply: &mut (impl FnMut(Epoch, bool) -> Result<(), String> + Send),
    ) -> Result<(), Lost> {
        let exists = log.partition.partition != 0;
        let own = if exists { head(log).await? } else { Head::default() };
        if log.lease != EpochLog::READ_ONLY && own.lease != log.lease {
            return Err(Lost::Fault(log.fault(StoreError::Fenced)));
        }
        if !self.has_looked && own.copy.is_none() && !self.partition.parents.is_empty() {
            let parents =
                self.partition.parents.iter().map(|&p| (p, Cursor::default(), Latest::default()));
            self.inheritance = Some(Inheritance { parents: parents.collect(), watermarks: None });
            (self.cursor, self.is_dependent) = (Cursor::after(0), true);
        }
        self.has_looked = true;
        self.cursor.aim(&own, own.last)?;
        self.is_dependent &= own.copy.is_none();
        self.compacted = own.copy.map_or(0, |copy| copy.as_of);

        if let Some(inheritance) = &mut self.inheritance {
            let read = inheritance.read(log, key_range(&self.partition), rate, apply).await;
            match read {
                // The parents may have been removed since the look at the head.
                Err(Lost::Fault(_)) if exists && head(log).await?.copy.is_some() => {
                    return Err(Lost::Overtaken);
                }
                read => read?,
            }
        }
        for epoch in self.inheritance.take_if(|_| exists).into_iter().flat_map(Inheritance::end) {
            apply(epoch, true).map_err(|error| unreadable(log, error))?;
        }
        while let Some(portion) = self.cursor.next(log).await? {
            for epoch in portion.epochs {
                apply(epoch, portion.is_copy).map_err(|error| unreadable(log, error))?;
            }
            pay(log, rate, portion.bytes).await;
        }
        Ok(())
    }
}

impl Inheritance {
    async fn read(
        &mut self,
        child: &EpochLog,
        range: Option<KeyRange>,
        rate: Option<&CopyRate>,
        apply: &mut (impl FnMut(Epoch, bool) -> Result<(), String> + Send),
    ) -> Result<(), Lost> {
        for (parent, cursor, latest) in &mut self.parents {
            let (log, through) = (child.of_parent(parent), parent.through);
            let head = head(&log).await?;
            let compacted = head.copy.map_or(0, |copy| copy.as_of);
            if through.is_some_and(|through| compacted > through) {
                return Err(Lost::Fault(outdated_shadow()));
            }
            if head.lease == 0 {
                return Err(Lost::Fault(log.fault(StoreError::Damaged("it is missing".into()))));
            }
            cursor.aim(&head, through.unwrap_or(head.last))?;
            while let Some(portion) = cursor.next(&log).await? {
                for epoch in portion.epochs {
                    latest.note(&epoch);
                    self.watermarks = highest(self.watermarks, epoch.watermarks);
                    let applied = inherit(epoch, range).and_then(|epoch| apply(epoch, true));
                    applied.map_err(|error| unreadable(&log, error))?;
                }
                pay(&log, rate, portion.bytes).await;
            }
            if child.partition.partition != 0 && latest.spilled > compacted {
                let why = "it was retired before its table had what it spilled";
                return Err(Lost::Fault(log.fault(StoreError::Damaged(why.into()))));
            }
        }
        Ok(())
    }

    /// What the parents say of their whole ranges. They stopped at one watermark, though not all
    /// had a reason to store it. Of the two `fired_through`, an aggregate keeps the higher, and a
    /// function, whose timers may hold its output watermark, the later.
    fn end(self) -> [Epoch; 2] {
        let fired = || self.parents.iter().filter_map(|(.., latest)| latest.fired_through);
        let due = self.parents.iter().filter_map(|(.., latest)| latest.due).reduce(Times::min);
        [fired().max(), fired().min()].map(|fired_through| Epoch {
            watermarks: self.watermarks,
            delta: Delta { cells: Vec::new(), fired_through },
            spilled: due.map(|due| Spilled {
                due,
                layouts: Vec::new(),
                key_bytes: 0,
                spills: None,
            }),
            ..Epoch::default()
        })
    }
}

impl Latest {
    fn note(&mut self, epoch: &Epoch) {
        self.fired_through = epoch.delta.fired_through.or(self.fired_through);
        let Some(Spilled { due, spills, .. }) = epoch.spilled else { return };
        self.due = Some(due);
        if let Some(Spills::Own { as_of }) = spills {
            self.spilled = as_of;
        }
    }
}

pub fn outdated_shadow() -> Fault {
    let message = "the live version has moved on since this shadow was made of it; \
                   make the shadow again";
    Fault::needs_person("shadow_outdated", message)
}

fn highest(a: Option<Watermarks>, b: Option<Watermarks>) -> Option<Watermarks> {
    let higher = |a: Watermarks, b: Watermarks| Watermarks {
        event: a.event.max(b.event),
        system: a.system.max(b.system),
    };
    a.into_iter().chain(b).reduce(higher)
}

/// The cells in `range`. With no range it is a source's, and what counts is where to resume.
fn inherit(epoch: Epoch, range: Option<KeyRange>) -> Result<Epoch, String> {
    let Some(range) = range else {
        let own = epoch.origins.into_iter().filter(|origin| origin.lane.is_empty());
        let bare = |origin| OriginRecord { sinks: Vec::new(), swift: Vec::new(), ..origin };
        return Ok(Epoch { origins: own.map(bare).collect(), ..Epoch::default() });
    };
    let mut cells = epoch.delta.cells;
    if !epoch.range.is_some_and(|all| range.contains(all.first) && range.contains(all.last)) {
        cells = only_keys(cells, |key| range.contains(key::hash(key)))?;
    }
    let spills = Spills::Parent(epoch.range.unwrap_or(KeyRange::ALL));
    let spilled = epoch.spilled.map(|it| Spilled { spills: it.spills.and(Some(spills)), ..it });
    Ok(Epoch { delta: Delta { cells, fired_through: None }, spilled, ..Epoch::default() })
}

pub fn only_keys(cells: Vec<Cells>, keep: impl Fn(&[u8]) -> bool) -> Result<Vec<Cells>, String> {
    let mut kept = Vec::new();
    for all in cells {
        let matches = BooleanArray::from_unary(all.keys()?, &keep);
        let Cells { space, cells } = all;
        if matches.true_count() > 0 {
            let cells = filter_record_batch(&cells, &matches).map_err(|error| error.to_string())?;
            kept.push(Cells { space, cells });
        }
    }
    Ok(kept)
}

async fn head(log: &EpochLog) -> Result<Head, Lost> {
    log.call(|| log.store.head(log.partition)).await.map_err(Lost::Fault)
}

async fn pay(log: &EpochLog, rate: Option<&CopyRate>, bytes: usize) {
    if let Some(wait) = rate.map(|rate| rate.pay(bytes, Instant::now())) {
        (log.sleep)(wait).await;
    }
}
