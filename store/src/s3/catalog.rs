//! The one object that a leader writes: its term, the pipeline records and the leases.
//!
//! No request changes two objects, so a grant or a removal is decided here, under the term, and is
//! then carried to the heads. A new term first finishes what the last one left, and so a deposed
//! leader that goes on carrying changes nothing.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::format::stored_as;
use crate::{Lease, PartitionId, Result, StoreError, Term};

#[derive(Clone, Default)]
pub struct Catalog {
    pub id: u64,
    pub term: Term,
    pub pipelines: BTreeMap<String, Bytes>,
    /// Of every partition that exists.
    pub leases: BTreeMap<PartitionId, Lease>,
    /// Those whose heads may not agree with `leases` yet. True if the head is still to be made.
    pub unsettled: BTreeMap<PartitionId, bool>,
}
stored_as!(Catalog: id, term, pipelines, leases, unsettled);

impl Catalog {
    pub fn under(&self, term: Term) -> Result<Self> {
        if term == self.term && term != 0 { Ok(self.clone()) } else { Err(StoreError::Fenced) }
    }

    pub fn lease(&self, partition: PartitionId) -> Lease {
        self.leases.get(&partition).copied().unwrap_or(0)
    }

    /// Whether it is damage for the partition to have no head.
    pub fn has_head(&self, partition: PartitionId) -> bool {
        self.lease(partition) != 0 && self.unsettled.get(&partition) != Some(&true)
    }

    pub fn grant(&mut self, partitions: &[PartitionId]) {
        for &partition in partitions {
            let lease = self.leases.entry(partition).or_default();
            *lease += 1;
            self.unsettled.entry(partition).or_insert(*lease == 1);
        }
    }

    pub fn remove(&mut self, partitions: &[PartitionId]) {
        for partition in partitions {
            if self.leases.remove(partition).is_some() {
                self.unsettled.insert(*partition, false);
            }
        }
    }

    pub fn remove_pipeline(&mut self, name: &str, incarnation: u64) {
        let own = self.leases.keys().copied().filter(|id| id.pipeline == incarnation);
        self.remove(&own.collect::<Vec<_>>());
        self.pipelines.remove(name);
    }

    /// Notes that these heads have been given these leases, or for 0 have been deleted.
    pub fn settle(&mut self, carried: &[(PartitionId, Lease)]) {
        for &(partition, lease) in carried {
            if self.lease(partition) == lease {
                self.unsettled.remove(&partition);
            }
        }
    }
}
