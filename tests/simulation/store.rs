//! A store in memory whose calls take time, fail, and leave their outcome unknown.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::Poll;

use async_trait::async_trait;
use bytes::Bytes;
use prost::Message;
use tailrace_proto::PipelineRecord;
use tailrace_store::{
    CompactedCopy, Head, Lease, PartitionId, Result, Rows, Store, StoreError, Term,
};
use tailrace_worker::protocol::Assignment;

use crate::dice::Dice;
use crate::trace::{Seen, Trace};

/// Returns at the next poll. Whoever polls decides how much time passes in between.
pub async fn pause() {
    let mut paused = false;
    std::future::poll_fn(|_| match std::mem::replace(&mut paused, true) {
        true => Poll::Ready(()),
        false => Poll::Pending,
    })
    .await;
}

#[derive(Default)]
struct Log {
    head: Head,
    records: BTreeMap<u64, Bytes>,
    /// By the copy's lease and number, and the part's index.
    parts: BTreeMap<(Lease, u64, u32), Bytes>,
    table: BTreeMap<Vec<u8>, Vec<u8>>,
}

#[derive(Clone)]
pub struct Append {
    pub partition: PartitionId,
    pub lease: Lease,
    pub number: u64,
    pub record: Bytes,
}

/// A write that timed out, and may yet arrive.
enum Straggler {
    Append(Append),
    Grant(Term, Vec<PartitionId>),
}

pub struct Disk {
    term: Term,
    pub pipelines: BTreeMap<String, Bytes>,
    logs: BTreeMap<PartitionId, Log>,
    stragglers: Vec<Straggler>,
    /// Appends that have become durable since the audit last took them.
    pub landed: Vec<Append>,
    pub down: bool,
    pub error_odds: f64,
    fenced: bool,
    dice: Dice,
    trace: Trace,
}

pub struct SimulatedStore(Mutex<Disk>);

impl SimulatedStore {
    pub fn new(fenced: bool, dice: Dice, trace: Trace) -> Self {
        Self(Mutex::new(Disk {
            term: 0,
            pipelines: BTreeMap::new(),
            logs: BTreeMap::new(),
            stragglers: Vec::new(),
            landed: Vec::new(),
            down: false,
            error_odds: 0.0,
            fenced,
            dice,
            trace,
        }))
    }

    pub fn disk(&self) -> MutexGuard<'_, Disk> {
        self.0.lock().expect("a run has one thread")
    }

    /// The request and the response each take time, and either may be lost.
    async fn call<T>(&self, serve: impl FnOnce(&mut Disk) -> Result<T>) -> Result<T> {
        pause().await;
        let outcome = {
            let mut disk = self.disk();
            disk.carry().and_then(|()| serve(&mut disk))
        };
        pause().await;
        self.disk().carry().and(outcome)
    }
}

impl Disk {
    fn carry(&mut self) -> Result<()> {
        if !self.down && !self.stragglers.is_empty() && self.dice.chance(0.2) {
            let straggler = self.stragglers.swap_remove(self.dice.roll(0..self.stragglers.len()));
            let _nobody_is_waiting = match straggler {
                Straggler::Append(append) => self.append(append),
                Straggler::Grant(term, partitions) => self.grant(term, &partitions).map(drop),
            };
        }
        match self.down || self.dice.chance(self.error_odds / 2.0) {
            true => Err(StoreError::Unavailable("the store did not answer".into())),
            false => Ok(()),
        }
    }

    pub fn records(&self) -> impl Iterator<Item = PipelineRecord> {
        let decode = |bytes: &Bytes| PipelineRecord::decode(bytes.clone()).expect("it can be read");
        self.pipelines.values().map(decode).filter(|record| record.deleted_at.is_none())
    }

    /// Whether the assignment's pipeline still has its partitions or, if those are yet to be made,
    /// their parents.
    pub fn is_wanted(&self, assignment: &Assignment) -> bool {
        let record = self.records().find(|record| record.incarnation == assignment.incarnation);
        let maps = record.map(|record| record.partition_maps).unwrap_or_default();
        let has = |id: u64| maps.iter().flat_map(|map| &map.partitions).any(|p| p.id == id);
        let mut partitions = assignment.partitions.iter().map(|(partition, _)| partition);
        partitions.all(|p| if p.id == 0 { has(p.parents[0].partition) } else { has(p.id) })
    }

    fn log(&mut self, partition: PartitionId) -> &mut Log {
        self.logs.entry(partition).or_default()
    }

    fn leased(&mut self, partition: PartitionId, lease: Lease) -> Result<&mut Log> {
        let fenced = self.fenced;
        let log = self.log(partition);
        if fenced && log.head.lease != lease { Err(StoreError::Fenced) } else { Ok(log) }
    }

    fn in_term(&mut self, term: Term) -> Result<&mut Self> {
        if term == self.term { Ok(self) } else { Err(StoreError::Fenced) }
    }

    pub fn lease(&mut self, partition: PartitionId) -> Lease {
        self.log(partition).head.lease
    }

    fn grant(&mut self, term: Term, partitions: &[PartitionId]) -> Result<Vec<Lease>> {
        self.in_term(term)?;
        partitions.iter().for_each(|&partition| self.log(partition).head.lease += 1);
        Ok(partitions.iter().map(|&partition| self.lease(partition)).collect())
    }

    fn straggle(&mut self, write: Straggler) {
        if self.dice.chance(0.3) {
            self.stragglers.push(write);
        }
    }

    fn append(&mut self, append: Append) -> Result<()> {
        if append.lease != self.lease(append.partition) {
            self.trace.saw(Seen::FencedAppend);
        }
        let log = self.leased(append.partition, append.lease)?;
        if append.number != log.head.last + 1 {
            return Err(StoreError::Conflict { last: log.head.last });
        }
        log.head.last = append.number;
        log.records.insert(append.number, append.record.clone());
        self.landed.push(append);
        Ok(())
    }
}

#[async_trait]
impl Store for SimulatedStore {
    async fn take_term(&self) -> Result<Term> {
        self.call(|disk| {
            disk.term += 1;
            Ok(disk.term)
        })
        .await
    }

    async fn pipelines(&self) -> Result<Vec<(String, Bytes)>> {
        self.call(|disk| Ok(disk.pipelines.clone().into_iter().collect())).await
    }

    async fn write_pipeline(&self, term: Term, name: &str, record: Bytes) -> Result<()> {
        self.call(|disk| {
            disk.in_term(term)?.pipelines.insert(name.to_owned(), record);
            Ok(())
        })
        .await
    }

    async fn remove_pipeline(&self, term: Term, name: &str, incarnation: u64) -> Result<()> {
        self.call(|disk| {
            disk.in_term(term)?.pipelines.remove(name);
            disk.logs.retain(|partition, _| partition.pipeline != incarnation);
            Ok(())
        })
        .await
    }

    async fn remove_partitions(&self, term: Term, partitions: &[PartitionId]) -> Result<()> {
        self.call(|disk| {
            disk.in_term(term)?.logs.retain(|partition, _| !partitions.contains(partition));
            Ok(())
        })
        .await
    }

    async fn grant(&self, term: Term, partitions: &[PartitionId]) -> Result<Vec<Lease>> {
        let outcome = self.call(|disk| disk.grant(term, partitions)).await;
        if let Err(StoreError::Unavailable(_)) = outcome {
            self.disk().straggle(Straggler::Grant(term, partitions.to_vec()));
        }
        outcome
    }

    async fn head(&self, partition: PartitionId) -> Result<Head> {
        self.call(|disk| Ok(disk.log(partition).head)).await
    }

    async fn append(
        &self,
        partition: PartitionId,
        lease: Lease,
        number: u64,
        record: Bytes,
    ) -> Result<()> {
        let append = Append { partition, lease, number, record };
        let outcome = self.call(|disk| disk.append(append.clone())).await;
        if let Err(StoreError::Unavailable(_)) = outcome {
            let mut disk = self.disk();
            disk.trace.saw(Seen::UnknownAppend);
            disk.straggle(Straggler::Append(append));
        }
        outcome
    }

    async fn read(&self, partition: PartitionId, from: u64, _: usize) -> Result<Vec<Bytes>> {
        self.call(|disk| {
            let most = disk.dice.pick(&[2, 100]);
            let log = disk.log(partition);
            if log.head.copy.is_some_and(|copy| from <= copy.as_of) {
                return Err(StoreError::Trimmed);
            }
            Ok(log.records.range(from..).take(most).map(|(_, record)| record.clone()).collect())
        })
        .await
    }

    async fn write_copy(
        &self,
        partition: PartitionId,
        copy: CompactedCopy,
        index: u32,
        part: Bytes,
    ) -> Result<()> {
        self.call(|disk| {
            disk.leased(partition, copy.lease)?.parts.insert((copy.lease, copy.as_of, index), part);
            Ok(())
        })
        .await
    }

    async fn publish_copy(&self, partition: PartitionId, copy: CompactedCopy) -> Result<()> {
        self.call(|disk| {
            let log = disk.leased(partition, copy.lease)?;
            if copy.as_of > log.head.last {
                return Err(StoreError::Conflict { last: log.head.last });
            }
            log.head.copy = Some(copy);
            log.records.retain(|&number, _| number > copy.as_of);
            log.parts.retain(|&(lease, as_of, _), _| (lease, as_of) == (copy.lease, copy.as_of));
            disk.trace.saw(Seen::Compaction);
            Ok(())
        })
        .await
    }

    async fn read_copy(
        &self,
        partition: PartitionId,
        copy: CompactedCopy,
        index: u32,
    ) -> Result<Bytes> {
        self.call(|disk| {
            if index == 0 {
                disk.trace.saw(Seen::RecoveryFromCopy);
            }
            let part = disk.log(partition).parts.get(&(copy.lease, copy.as_of, index));
            part.cloned().ok_or(StoreError::Trimmed)
        })
        .await
    }

    /// In two halves, so that a crash or a reader can come between them.
    async fn write_table(
        &self,
        partition: PartitionId,
        lease: Lease,
        rows: Arc<Rows>,
    ) -> Result<()> {
        for half in [0..rows.len() / 2, rows.len() / 2..rows.len()] {
            self.call(|disk| {
                let table = &mut disk.leased(partition, lease)?.table;
                for (key, value) in half.map(|row| rows.get(row)) {
                    match value {
                        [] => table.remove(key),
                        _ => table.insert(key.to_vec(), value.to_vec()),
                    };
                }
                Ok(())
            })
            .await?;
        }
        Ok(())
    }

    async fn read_table(&self, partition: PartitionId, _: Lease, keys: Arc<Rows>) -> Result<Rows> {
        self.call(|disk| {
            let table = &disk.log(partition).table;
            Ok(keys.iter().filter_map(|(key, _)| table.get_key_value(key)).collect())
        })
        .await
    }

    async fn scan_table(
        &self,
        partition: PartitionId,
        _: Lease,
        range: Range<Vec<u8>>,
        max_bytes: usize,
    ) -> Result<Rows> {
        self.call(|disk| {
            let mut page = Rows::default();
            for (key, value) in disk.log(partition).table.range(range) {
                page.push(key, value);
                if page.size() >= max_bytes {
                    break;
                }
            }
            Ok(page)
        })
        .await
    }
}
