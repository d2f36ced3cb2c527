//! Reads bad records back from where a sink put them, and decodes each one's `raw` bytes again.

use std::time::Duration;

use arrow::array::{AsArray, BinaryArray};
use tailrace_model::fault::Fault;
use tailrace_model::plan::{self, Format};
use tailrace_model::schema::{Column, ColumnType, Schema};

use crate::format::Decoder;
use crate::source::{
    BadRecord, Reader, Resume, Source, SourceBatch, SourceContext, SourceEvent, SourcePartition,
};

/// For a bad record's other columns, beside twice the size of its `raw` in base64.
const OVERHEAD: usize = 64 << 10;

/// Does no I/O. `plan`'s format, and `context`'s schema, are those of the original records.
pub fn replay(plan: &plan::Source, context: SourceContext) -> Result<Box<dyn Source>, Fault> {
    let (stored, format) = as_stored(plan);
    let outer = SourceContext {
        schema: stored_schema(),
        keep_raw: false,
        max_message_size: context.max_message_size.saturating_mul(2).saturating_add(OVERHEAD),
        ..context.clone()
    };
    Ok(Box::new(Replay { stored: crate::source(&stored, outer)?, format, context }))
}

/// Checks that the bad records can be reached, for `validate --connect`.
pub fn check_replay(plan: &plan::Source) -> Result<(), Fault> {
    crate::check_source(&as_stored(plan).0, &stored_schema())
}

/// The source that reads them as a sink wrote them, and the format of what they hold.
fn as_stored(plan: &plan::Source) -> (plan::Source, Format) {
    let (mut stored, mut format) = (plan.clone(), Format::Json);
    match &mut stored {
        plan::Source::Kafka(kafka) => std::mem::swap(&mut kafka.format, &mut format),
        plan::Source::File(file) => std::mem::swap(&mut file.format, &mut format),
        plan::Source::Generator(_) => {}
    }
    (stored, format)
}

fn stored_schema() -> Schema {
    Schema { columns: vec![Column { required: true, ..Column::new("raw", ColumnType::Bytes) }] }
}

struct Replay {
    stored: Box<dyn Source>,
    format: Format,
    context: SourceContext,
}

impl Source for Replay {
    fn discover(&mut self, known: &[String], first: bool) -> Result<Vec<SourcePartition>, Fault> {
        self.stored.discover(known, first)
    }

    fn open(&mut self, partitions: Vec<Resume>) -> Result<Box<dyn Reader>, Fault> {
        Ok(Box::new(ReplayReader {
            decoder: Decoder::for_messages(
                &self.format,
                &self.context.schema,
                &self.context.resources,
            )?,
            stored: self.stored.open(partitions)?,
            keep_raw: self.context.keep_raw,
        }))
    }
}

struct ReplayReader {
    stored: Box<dyn Reader>,
    decoder: Decoder,
    keep_raw: bool,
}

impl ReplayReader {
    fn decode(&mut self, batch: &mut SourceBatch) -> Result<(), Fault> {
        for bad in &mut batch.bad {
            bad.error = format!("`replay` expects a bad record, as JSON, but {}", bad.error);
        }
        let raw = batch.rows.column(0).as_binary::<i32>().clone();
        let mut kept = Vec::new();
        for (row, &position) in batch.positions.iter().enumerate() {
            match self.decoder.push_message(None, Some(raw.value(row)))? {
                Ok(is_row) => kept.extend(is_row.then_some(row)),
                Err(error) => {
                    batch.bad.push(BadRecord { position, raw: raw.value(row).to_vec(), error })
                }
            }
        }
        batch.bad.sort_by_key(|bad| bad.position);
        batch.rows = self.decoder.finish();
        batch.positions = kept.iter().map(|&row| batch.positions[row]).collect();
        if let Some(times) = &mut batch.write_times {
            *times = kept.iter().map(|&row| times[row]).collect();
        }
        let kept = || BinaryArray::from_iter_values(kept.iter().map(|&row| raw.value(row)));
        batch.raw = self.keep_raw.then(kept);
        Ok(())
    }
}

impl Reader for ReplayReader {
    fn read(&mut self, wait: Duration) -> Result<Vec<SourceEvent>, Fault> {
        let mut events = self.stored.read(wait)?;
        for event in &mut events {
            if let SourceEvent::Batch(batch) = event {
                self.decode(batch)?;
            }
        }
        Ok(events)
    }

    fn release(&mut self, partition: usize, position: u64) {
        self.stored.release(partition, position);
    }

    fn pause(&mut self, partition: usize, paused: bool) {
        self.stored.pause(partition, paused);
    }
}
