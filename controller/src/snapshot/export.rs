//! Reads a pipeline that is at rest. The caller keeps the place, so any leader can go on from it.

use futures::{StreamExt, TryStreamExt, stream};
use prost::Message;
use prost::bytes::Bytes;
use tailrace_proto::piece::{self, Kind};
use tailrace_proto::{
    ExportCursor, ExportRequest, ExportResponse, LogHead, Manifest, Piece, PipelineRecord,
};
use tailrace_store::{CompactedCopy, PartitionId, Rows};

use super::require_portable;
use crate::outage::in_time;
use crate::session::{CONCURRENT_READS, Session};
use crate::{Error, record};

/// About the most that one piece holds.
const PIECE_BYTES: usize = 2 << 20;
/// Each is one commit for whoever imports it, and a call should be short.
const PIECE_RECORDS: usize = 256;

impl Session {
    pub async fn export(&self, request: ExportRequest) -> Result<ExportResponse, Error> {
        let ExportRequest { name, cursor } = request;
        let Some(cursor) = cursor else {
            let manifest = Some(self.manifest(&name).await?);
            return Ok(ExportResponse { manifest, ..ExportResponse::default() });
        };
        let head = cursor.head.ok_or_else(|| Error::Invalid("give the cursor a head".into()))?;
        let id = PartitionId { pipeline: cursor.incarnation, partition: head.partition };
        let read = self.piece(id, head, cursor).await;
        // Afterwards, since a change is also the likeliest cause of a failed read.
        let is_same = self
            .leader()
            .record(&name)?
            .is_some_and(|record| record.incarnation == id.pipeline && record::is_at_rest(record));
        if !is_same || self.log_head(id).await? != head {
            return Err(Error::Outdated(format!("{name} has changed during the export")));
        }
        let (kind, next) = read?;
        let piece = kind.map(|kind| Piece { partition: head.partition, kind: Some(kind) });
        Ok(ExportResponse { manifest: None, piece, next })
    }

    fn portable(&self, name: &str) -> Result<PipelineRecord, Error> {
        let leader = self.leader();
        let (_, pipeline) = leader.find(name)?;
        require_portable(name, pipeline.latest())?;
        if !pipeline.is_stored() {
            return Err(Error::Unavailable(format!("a change of {name} is being stored")));
        }
        Ok(pipeline.record.clone())
    }

    async fn manifest(&self, name: &str) -> Result<Manifest, Error> {
        let record = self.portable(name)?;
        let pipeline = record.incarnation;
        let mut heads: Vec<LogHead> = stream::iter(record::stored_partitions(&record))
            .map(|partition| self.log_head(PartitionId { pipeline, partition }))
            .buffered(CONCURRENT_READS)
            .try_collect()
            .await?;
        heads.retain(|head| head.lease > 0);
        let id = rand::random_range(1..=u64::MAX);
        Ok(Manifest { id, record: record.encode_to_vec().into(), heads })
    }

    async fn log_head(&self, id: PartitionId) -> Result<LogHead, Error> {
        let head = in_time(self.store.head(id)).await?;
        let copy = head.copy.unwrap_or(CompactedCopy { lease: 0, as_of: 0, parts: 0 });
        Ok(LogHead {
            partition: id.partition,
            lease: head.lease,
            last: head.last,
            copy_lease: copy.lease,
            copy_as_of: copy.as_of,
            copy_parts: copy.parts,
        })
    }

    /// What comes after `cursor`, and the cursor after that.
    async fn piece(
        &self,
        id: PartitionId,
        head: LogHead,
        mut cursor: ExportCursor,
    ) -> Result<(Option<Kind>, Option<ExportCursor>), Error> {
        let LogHead { copy_lease: lease, copy_as_of: as_of, copy_parts: parts, .. } = head;
        if cursor.parts < parts {
            let (copy, index) = (CompactedCopy { lease, as_of, parts }, cursor.parts);
            let part = in_time(self.store.read_copy(id, copy, index)).await?;
            cursor.parts += 1;
            return Ok((Some(Kind::CopyPart(piece::CopyPart { index, part })), Some(cursor)));
        }
        if cursor.records < head.last.saturating_sub(as_of) {
            let first = as_of + cursor.records + 1;
            let mut records = in_time(self.store.read(id, first, PIECE_BYTES)).await?;
            if records.is_empty() {
                let partition = id.partition;
                return Err(Error::Damaged(format!(
                    "record {first} of partition {partition} is missing"
                )));
            }
            records.truncate(PIECE_RECORDS);
            cursor.records += records.len() as u64;
            return Ok((Some(Kind::Records(piece::Records { first, records })), Some(cursor)));
        }
        let range = cursor.next_key.to_vec().min(table_end())..table_end();
        let page = in_time(self.store.scan_table(id, 0, range, PIECE_BYTES)).await?;
        let next =
            page.resume(PIECE_BYTES).map(|key| ExportCursor { next_key: key.into(), ..cursor });
        let own = |(key, value)| (Bytes::copy_from_slice(key), Bytes::copy_from_slice(value));
        let (keys, values) = page.iter().map(own).unzip();
        Ok(((!page.is_empty()).then_some(Kind::Rows(piece::Rows { keys, values })), next))
    }
}

/// Above every key of a state table.
fn table_end() -> Vec<u8> {
    vec![u8::MAX; Rows::MAX_KEY + 1]
}
