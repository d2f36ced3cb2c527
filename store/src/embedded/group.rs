//! The contract's operations, each decided against the changes of those before it in its group.
//!
//! An operation changes nothing until it can no longer fail, so a refused one leaves no trace.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::database::{Changes, Database};
use super::format::{self, Key};
use crate::{CompactedCopy, Head, Lease, PartitionId, Result, StoreError, Term};

pub struct Group<'a> {
    database: &'a Database,
    changes: Changes,
    bytes: usize,
}

impl<'a> Group<'a> {
    pub fn new(database: &'a Database) -> Self {
        Self { database, changes: Changes::new(), bytes: 0 }
    }

    /// The size of the records and parts that have been read and written.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn into_changes(self) -> Changes {
        self.changes
    }

    pub fn take_term(&mut self) -> Result<Term> {
        let term = self.database.number(&self.changes, format::TERM)? + 1;
        self.put(format::TERM.to_vec(), &term.to_be_bytes());
        Ok(term)
    }

    pub fn pipelines(&mut self) -> Result<Vec<(String, Bytes)>> {
        let keys = self.database.keys(&self.changes, format::PIPELINES)?;
        let pipeline = |key: &Key| {
            let name = String::from_utf8_lossy(&key[format::PIPELINES.len()..]).into_owned();
            let record = self.require(key, format_args!("the record of pipeline {name}"))?;
            Ok((name, record))
        };
        keys.iter().map(pipeline).collect()
    }

    pub fn write_pipeline(&mut self, term: Term, name: &str, record: &[u8]) -> Result<()> {
        self.check_term(term)?;
        self.put(format::pipeline_key(name), record);
        Ok(())
    }

    pub fn remove_pipeline(&mut self, term: Term, name: &str, incarnation: u64) -> Result<()> {
        self.check_term(term)?;
        let keys = self.database.keys(&self.changes, &format::incarnation_prefix(incarnation))?;
        self.remove(keys.into_iter().chain([format::pipeline_key(name)]));
        Ok(())
    }

    pub fn remove_partitions(&mut self, term: Term, partitions: &[PartitionId]) -> Result<()> {
        self.check_term(term)?;
        let keys = |&id| self.database.keys(&self.changes, &format::partition_prefix(id));
        let keys = partitions.iter().map(keys).collect::<Result<Vec<_>>>()?;
        self.remove(keys.into_iter().flatten());
        Ok(())
    }

    pub fn grant(&mut self, term: Term, partitions: &[PartitionId]) -> Result<Vec<Lease>> {
        self.check_term(term)?;
        let mut heads = BTreeMap::new();
        let mut leases = Vec::with_capacity(partitions.len());
        for &partition in partitions {
            let head = heads.entry(partition).or_insert(self.head(partition)?);
            head.lease += 1;
            leases.push(head.lease);
        }
        for (partition, head) in heads {
            self.put_head(partition, head);
        }
        Ok(leases)
    }

    pub fn head(&self, partition: PartitionId) -> Result<Head> {
        let Some(bytes) = self.database.get(&self.changes, &format::head_key(partition))? else {
            return Ok(Head::default());
        };
        format::decode_head(&bytes).ok_or_else(|| {
            let id = partition.partition;
            self.database.damaged(format_args!("the head of partition {id} is unreadable"))
        })
    }

    pub fn append(
        &mut self,
        partition: PartitionId,
        lease: Lease,
        number: u64,
        record: &[u8],
    ) -> Result<()> {
        let head = self.leased_head(partition, lease)?;
        if number != head.last + 1 {
            return Err(StoreError::Conflict { last: head.last });
        }
        self.put(format::record_key(partition, number), record);
        self.put_head(partition, Head { last: number, ..head });
        Ok(())
    }

    pub fn read(&mut self, partition: PartitionId, from: u64, max: usize) -> Result<Vec<Bytes>> {
        let head = self.head(partition)?;
        let from = from.max(1);
        if head.copy.is_some_and(|copy| from <= copy.as_of) {
            return Err(StoreError::Trimmed);
        }
        let (mut records, mut bytes) = (Vec::new(), 0);
        for number in from..=head.last {
            let record = self.require(
                &format::record_key(partition, number),
                format_args!("record {number} of partition {}", partition.partition),
            )?;
            bytes += record.len();
            if bytes > max && !records.is_empty() {
                break;
            }
            records.push(record);
        }
        Ok(records)
    }

    pub fn write_copy(
        &mut self,
        partition: PartitionId,
        copy: CompactedCopy,
        index: u32,
        part: &[u8],
    ) -> Result<()> {
        // A published copy never changes under its readers.
        if !self.leased_head(partition, copy.lease)?.has_copy(copy) {
            self.put(format::part_key(partition, copy, index), part);
        }
        Ok(())
    }

    pub fn publish_copy(&mut self, partition: PartitionId, copy: CompactedCopy) -> Result<()> {
        let head = self.leased_head(partition, copy.lease)?;
        let trimmed = head.copy.map_or(0, |copy| copy.as_of);
        if head.has_copy(copy) {
            return Ok(());
        } else if copy.as_of > head.last {
            return Err(StoreError::Conflict { last: head.last });
        } else if copy.as_of < trimmed {
            return Err(StoreError::Trimmed);
        }
        let mut others = self.database.keys(&self.changes, &format::copies_prefix(partition))?;
        for index in 0..copy.parts {
            let Ok(at) = others.binary_search(&format::part_key(partition, copy, index)) else {
                return Err(self.database.damaged(format_args!(
                    "part {index} of the new copy of partition {} is missing",
                    partition.partition
                )));
            };
            others.remove(at);
        }
        self.remove(others);
        self.remove((trimmed + 1..=copy.as_of).map(|n| format::record_key(partition, n)));
        self.put_head(partition, Head { copy: Some(copy), ..head });
        Ok(())
    }

    pub fn read_copy(
        &mut self,
        partition: PartitionId,
        copy: CompactedCopy,
        index: u32,
    ) -> Result<Bytes> {
        if self.head(partition)?.copy != Some(copy) {
            return Err(StoreError::Trimmed);
        }
        self.require(
            &format::part_key(partition, copy, index),
            format_args!("part {index} of the copy of partition {}", partition.partition),
        )
    }

    fn check_term(&self, term: Term) -> Result<()> {
        let current = self.database.number(&self.changes, format::TERM)?;
        if term == current && term > 0 { Ok(()) } else { Err(StoreError::Fenced) }
    }

    pub fn leased_head(&self, partition: PartitionId, lease: Lease) -> Result<Head> {
        let head = self.head(partition)?;
        if head.lease == lease && lease > 0 { Ok(head) } else { Err(StoreError::Fenced) }
    }

    fn require(&mut self, key: &[u8], what: std::fmt::Arguments) -> Result<Bytes> {
        let value = self.database.get(&self.changes, key)?;
        let value =
            value.ok_or_else(|| self.database.damaged(format_args!("{what} is missing")))?;
        self.bytes += value.len();
        Ok(value)
    }

    fn put_head(&mut self, partition: PartitionId, head: Head) {
        self.put(format::head_key(partition), &format::encode_head(head));
    }

    fn put(&mut self, key: Key, content: &[u8]) {
        self.bytes += content.len();
        let value = format::seal(&key, content);
        self.changes.insert(key, Some(value.into()));
    }

    fn remove(&mut self, keys: impl IntoIterator<Item = Key>) {
        self.changes.extend(keys.into_iter().map(|key| (key, None)));
    }
}
