//! Turns one partition's messages into batches.

use std::mem;

use arrow::array::BinaryBuilder;
use tailrace_model::fault::Fault;
use tailrace_model::plan::KafkaSource;
use tailrace_model::schema::Schema;
use tailrace_model::time::{MILLISECOND, Micros};

use super::metadata::MetadataColumns;
use super::partition::{Landmark, Partition};
use crate::ResourceManager;
use crate::format::{Decoder, Pushed};
use crate::kafka::native::Message;
use crate::source::{BadRecord, SourceBatch, SourceContext, SourceEvent};

/// Empty between calls, so that all partitions can share it.
pub struct Batcher {
    decoder: Decoder,
    metadata: MetadataColumns,
    max_batch_size: usize,
    max_message_size: usize,
    skip_lost_offsets: bool,
    positions: Vec<u64>,
    write_times: Vec<Micros>,
    raw: Option<BinaryBuilder>,
    bad: Vec<BadRecord>,
    size: usize,
}

/// For the columns of `schema` that are in a record's value.
pub fn decoder(
    plan: &KafkaSource,
    schema: &Schema,
    resources: &ResourceManager,
) -> Result<Decoder, Fault> {
    let columns = schema.columns.iter().filter(|column| column.metadata.is_none());
    Decoder::for_messages(&plan.format, &Schema { columns: columns.cloned().collect() }, resources)
}

impl Batcher {
    pub fn new(plan: &KafkaSource, context: &SourceContext) -> Result<Self, Fault> {
        Ok(Self {
            decoder: decoder(plan, &context.schema, &context.resources)?,
            metadata: MetadataColumns::new(&plan.topic, &context.schema),
            // Arrow's offsets are 32 bits wide.
            max_batch_size: context.max_batch_size.min(1 << 28),
            max_message_size: context.max_message_size,
            skip_lost_offsets: plan.skip_lost_offsets,
            positions: Vec::new(),
            write_times: Vec::new(),
            raw: context.keep_raw.then(BinaryBuilder::new),
            bad: Vec::new(),
            size: 0,
        })
    }

    /// `messages` are records and ends of `partition`, in order.
    pub fn read<'a>(
        &mut self,
        partition: &mut Partition,
        messages: impl Iterator<Item = Message<'a>>,
        backlog: bool,
        events: &mut Vec<SourceEvent>,
    ) -> Result<(), Fault> {
        let limit = partition.limit();
        let mut frontier = partition.frontier;
        for message in messages {
            let offset = message.offset();
            if offset < frontier {
                let is_other = |known: Landmark| {
                    let epoch = message.leader_epoch().filter(|_| message.is_record());
                    known.offset == offset && epoch.is_some_and(|it| it != known.leader_epoch)
                };
                if partition.landmark.is_some_and(is_other) {
                    events.push(partition.note_truncation(self.skip_lost_offsets)?);
                }
                continue;
            }
            // Whatever lies between the last record and this offset is a marker, an aborted
            // record or a compacted one.
            if message.is_end() || offset >= limit {
                frontier = frontier.max(offset.min(limit));
                continue;
            }
            let size =
                message.key().map_or(0, <[u8]>::len) + message.value().map_or(0, <[u8]>::len);
            if self.size > 0 && self.size + size > self.max_batch_size {
                self.finish(partition, frontier, true, events)?;
            }
            match self.decode(&message, size) {
                Ok(Ok(true)) => self.push(&message),
                Ok(Ok(false)) => {}
                Ok(Err(error)) => {
                    let raw = message.value().unwrap_or_default().to_vec();
                    self.bad.push(BadRecord { position: offset, raw, error });
                }
                // The records before it need not wait for the registry.
                Err(fault) => {
                    return self.finish(partition, frontier, true, events).and(Err(fault));
                }
            }
            self.size += size;
            frontier = offset + 1;
            partition.landmark =
                message.leader_epoch().map(|leader_epoch| Landmark { offset, leader_epoch });
        }
        let backlog = frontier < limit && (backlog || partition.has_backlog(frontier));
        self.finish(partition, frontier, backlog, events)
    }

    pub fn skip_to(
        &mut self,
        partition: &mut Partition,
        frontier: u64,
        events: &mut Vec<SourceEvent>,
    ) -> Result<(), Fault> {
        self.finish(partition, frontier, partition.has_backlog(frontier), events)
    }

    pub fn warnings(&mut self, at_end: bool) -> Vec<String> {
        self.decoder.warnings(at_end)
    }

    fn decode(&mut self, message: &Message<'_>, size: usize) -> Result<Pushed, Fault> {
        if size > self.max_message_size {
            return Ok(Err(format!(
                "the record has {size} bytes, and the limit is {}; raise `max_message_size`",
                self.max_message_size
            )));
        }
        match self.metadata.check(message) {
            Ok(()) if message.value().is_none() && self.metadata.marks_tombstones() => {
                self.decoder.push_tombstone(message.key())
            }
            Ok(()) => self.decoder.push_message(message.key(), message.value()),
            Err(error) => Ok(Err(error)),
        }
    }

    /// Adds the rest of a row whose value has been decoded.
    fn push(&mut self, message: &Message<'_>) {
        self.metadata.push(message);
        self.positions.push(message.offset());
        if let Some(millis) = message.timestamp() {
            self.write_times.push(millis.saturating_mul(MILLISECOND));
        }
        if let Some(raw) = &mut self.raw {
            raw.append_value(message.value().unwrap_or_default());
        }
    }

    fn finish(
        &mut self,
        partition: &mut Partition,
        frontier: u64,
        backlog: bool,
        events: &mut Vec<SourceEvent>,
    ) -> Result<(), Fault> {
        if frontier == partition.frontier {
            return Ok(());
        }
        let rows = self.positions.len();
        let write_times = mem::replace(&mut self.write_times, Vec::with_capacity(rows));
        events.push(SourceEvent::Batch(SourceBatch {
            partition: partition.index,
            rows: self.metadata.finish(self.decoder.finish(), rows)?,
            positions: mem::replace(&mut self.positions, Vec::with_capacity(rows)),
            // Records of Kafka's oldest format have no time.
            write_times: (write_times.len() == rows).then_some(write_times),
            raw: self.raw.as_mut().map(BinaryBuilder::finish),
            bad: mem::take(&mut self.bad),
            frontier,
            cursor: partition.cursor()?,
            backlog,
            size: self.size,
        }));
        partition.frontier = frontier;
        self.size = 0;
        Ok(())
    }
}
