//! Writes a snapshot into the store.
//!
//! 1. The record is stored, marked as `importing`, so that whatever is written has an owner.
//! 2. Each partition gets a new lease, which is at least the snapshot's: sinks have seen those.
//! 3. The pieces are written under these leases. Each may be repeated.
//! 4. One write takes the mark off the record.
//!
//! A second attempt with the same snapshot goes on from the first one's logs. Any other removes
//! them first.

use std::collections::BTreeMap;
use std::sync::Arc;

use prost::bytes::Bytes;
use tailrace_model::time;
use tailrace_proto::piece::{self, Kind};
use tailrace_proto::{ImportRequest, ImportResponse, LogHead, Manifest, Piece, snapshot_entry};
use tailrace_store::{CompactedCopy, Head, Lease, PartitionId, Rows, Store};
use tokio::sync::Mutex;

use super::describe;
use crate::outage::in_time;
use crate::session::Session;
use crate::{Error, record};

/// A lease rises by one at a time, and the leader does nothing else during a grant.
const LEASES_A_GRANT: usize = 1024;
/// The row of a state table that speaks of its log's record numbers. Without it, a job assumes
/// nothing about them.
const NUMBERED_ROW: &[u8] = &[0];

/// Those under way, by the pipeline's name. One call at a time is served, so that an import never
/// writes once another has taken its place.
#[derive(Default)]
pub struct Imports(Mutex<BTreeMap<String, Import>>);

struct Import {
    request: u64,
    /// Of the pipeline's record.
    key: String,
    incarnation: u64,
    known_as: u64,
    logs: BTreeMap<u64, Log>,
}

struct Log {
    exported: LogHead,
    /// In this store.
    head: Head,
}

impl Session {
    pub async fn import(&self, request: ImportRequest) -> Result<ImportResponse, Error> {
        let ImportRequest { request_id, name, entry } = request;
        let entry = entry.and_then(|entry| entry.kind).filter(|_| request_id != 0);
        let entry = entry.ok_or_else(|| invalid("it lacks an entry or a `request_id`"))?;
        let mut imports = self.imports.0.lock().await;
        let own = imports.get_mut(&name).filter(|import| import.request == request_id);
        let done = match (entry, own) {
            (snapshot_entry::Kind::Manifest(manifest), None) => {
                let import = self.begin(&name, request_id, &manifest).await?;
                imports.retain(|_, other| other.known_as != import.known_as);
                imports.insert(name, import);
                false
            }
            (snapshot_entry::Kind::Manifest(_), Some(import)) => self.prepare(import).await?,
            (snapshot_entry::Kind::Piece(piece), Some(import)) => {
                import.write(&*self.store, piece).await?;
                true
            }
            (snapshot_entry::Kind::End(_), Some(import)) => {
                import.require_whole()?;
                self.steer(|leader| leader.finish_import(&import.key, request_id))?;
                self.stored(&import.key).await?;
                imports.remove(&name);
                true
            }
            (_, None) => {
                let finished = self.leader().repeated(&name, request_id).ok_or_else(|| {
                    Error::Outdated(format!(
                        "the import of {name} was overtaken by a change of leader or by another \
                         import; run it again"
                    ))
                })?;
                self.stored(&finished).await?;
                true
            }
        };
        Ok(ImportResponse { done })
    }

    async fn begin(&self, name: &str, request: u64, manifest: &Manifest) -> Result<Import, Error> {
        let (own_name, record) = describe(manifest)?;
        let named = record::stored_partitions(&record);
        let is_sound = |head: &LogHead| {
            named.contains(&head.partition)
                && head.copy_as_of <= head.last
                && (head.copy_parts > 0 || head.copy_as_of == 0)
        };
        if own_name != name || manifest.id == 0 || !manifest.heads.iter().all(is_sound) {
            return Err(invalid("its manifest contradicts itself"));
        }
        // A store clears away removed partitions at leisure, and workers cache their tables.
        let record = record::reincarnated(record, rand::random());
        let (incarnation, known_as) = (record.incarnation, record.known_as);
        self.leader().admit_import(name, known_as)?;
        for key in self.steer(|leader| leader.discard_imports(name, known_as)) {
            self.stored(&key).await?;
        }
        let key =
            self.steer(|leader| leader.begin_import(name, record, manifest.id, time::now()))?;
        self.stored(&key).await?;
        let log =
            |&exported: &LogHead| (exported.partition, Log { exported, head: Head::default() });
        let logs = manifest.heads.iter().map(log).collect();
        Ok(Import { request, key, incarnation, known_as, logs })
    }

    /// Takes one step toward leases as high as the exported ones, and says if there was none left.
    async fn prepare(&self, import: &mut Import) -> Result<bool, Error> {
        let Some(log) = import.logs.values_mut().find(|log| log.leases_owed() > 0) else {
            return Ok(true);
        };
        let id = PartitionId { pipeline: import.incarnation, partition: log.exported.partition };
        // A grant that an earlier call gave up waiting for must not land after this look.
        self.stored(&import.key).await?;
        log.head = in_time(self.store.head(id)).await?;
        let count = log.leases_owed().min(LEASES_A_GRANT as u64) as usize;
        self.steer(|leader| leader.raise_leases(&import.key, vec![id.partition; count]));
        self.stored(&import.key).await.map(|()| false)
    }
}

impl Import {
    async fn write(&mut self, store: &dyn Store, piece: Piece) -> Result<(), Error> {
        let log = self.logs.get_mut(&piece.partition).filter(|log| log.leases_owed() == 0);
        let log = log.ok_or_else(|| invalid("a piece is of no partition in its manifest"))?;
        let id = PartitionId { pipeline: self.incarnation, partition: piece.partition };
        match piece.kind.ok_or_else(|| invalid("a piece is empty"))? {
            Kind::CopyPart(part) => log.write_copy(store, id, part).await,
            Kind::Records(piece::Records { first, records }) => {
                let first = first.saturating_sub(log.shift());
                for (number, record) in (first..u64::MAX).zip(records) {
                    log.append(store, id, number, record).await?;
                }
                Ok(())
            }
            Kind::Rows(rows) => log.write_rows(store, id, &rows).await,
        }
    }

    fn require_whole(&self) -> Result<(), Error> {
        let is_whole = |log: &Log| {
            log.leases_owed() == 0
                && log.head.last == log.exported.last - log.shift()
                && log.head.copy.map_or(0, |copy| copy.parts) == log.exported.copy_parts
        };
        match self.logs.iter().find(|(_, log)| !is_whole(log)) {
            Some((id, _)) => Err(invalid(&format!("it lacks some of partition {id}"))),
            None => Ok(()),
        }
    }
}

impl Log {
    fn leases_owed(&self) -> Lease {
        self.exported.lease.max(1).saturating_sub(self.head.lease)
    }

    /// How much lower its records' numbers are here. A log starts at 1, so one record stands in for
    /// all that the compacted copy has replaced.
    fn shift(&self) -> u64 {
        self.exported.copy_as_of.saturating_sub(1)
    }

    async fn append(
        &mut self,
        store: &dyn Store,
        id: PartitionId,
        number: u64,
        record: Bytes,
    ) -> Result<(), Error> {
        if number > self.head.last + 1 {
            return Err(invalid("its records are out of order"));
        }
        if number > self.head.last {
            let append = async {
                match store.append(id, self.head.lease, number, record).await {
                    // An attempt that got no answer has landed.
                    Err(tailrace_store::StoreError::Conflict { last }) if last == number => Ok(()),
                    outcome => outcome,
                }
            };
            in_time(append).await?;
            self.head.last = number;
        }
        Ok(())
    }

    async fn write_copy(
        &mut self,
        store: &dyn Store,
        id: PartitionId,
        piece::CopyPart { index, part }: piece::CopyPart,
    ) -> Result<(), Error> {
        let (as_of, parts) = (self.exported.copy_as_of - self.shift(), self.exported.copy_parts);
        if index >= parts {
            return Err(invalid("a compacted copy has too many parts"));
        }
        if self.head.copy.is_some() {
            return Ok(());
        }
        self.append(store, id, as_of, Bytes::from_static(b"compacted")).await?;
        let copy = CompactedCopy { lease: self.head.lease, as_of, parts };
        in_time(store.write_copy(id, copy, index, part)).await?;
        if index + 1 == parts {
            in_time(store.publish_copy(id, copy)).await?;
            self.head.copy = Some(copy);
        }
        Ok(())
    }

    async fn write_rows(
        &self,
        store: &dyn Store,
        id: PartitionId,
        piece::Rows { keys, values }: &piece::Rows,
    ) -> Result<(), Error> {
        if keys.len() != values.len()
            || !keys.is_sorted_by(|a, b| a < b)
            || keys.iter().any(|key| !(1..=Rows::MAX_KEY).contains(&key.len()))
        {
            return Err(invalid("a state table's rows are out of order"));
        }
        let kept =
            keys.iter().zip(values).filter(|(key, _)| self.shift() == 0 || **key != NUMBERED_ROW);
        let rows: Rows = kept.collect();
        if rows.is_empty() {
            return Ok(());
        }
        in_time(store.write_table(id, self.head.lease, Arc::new(rows))).await
    }
}

fn invalid(why: &str) -> Error {
    Error::Invalid(format!("the snapshot cannot be imported: {why}"))
}
