//! A batch of one origin's messages on one stream.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, RecordBatchOptions, UInt32Array};
use arrow::buffer::ScalarBuffer;
use arrow::compute::{concat_batches, take};
use arrow::datatypes::{ArrowNativeType, SchemaRef};
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamReader;
use tailrace_model::fault::Fault;
use tailrace_model::time::{BEGINNING, Micros};

/// Rows in the order of their ids, with a value of each property for each row.
#[derive(Debug, Clone)]
pub struct Messages {
    pub rows: RecordBatch,
    /// Never decreasing. Messages that share a position are told apart by their order.
    pub positions: ScalarBuffer<u64>,
    pub event_times: ScalarBuffer<Micros>,
    /// Never decreasing on a channel, so these are the alignment timestamps too.
    pub system_times: ScalarBuffer<Micros>,
    /// The origin's event watermark just before each row. Only there if some row is behind it.
    pub watermarks: Option<ScalarBuffer<Micros>>,
}

impl Messages {
    pub fn len(&self) -> usize {
        self.rows.num_rows()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn bytes(&self) -> usize {
        batch_bytes(&self.rows) + self.len() * 3 * size_of::<u64>()
    }

    /// The same messages, with other columns.
    pub fn with_rows(&self, rows: RecordBatch) -> Self {
        Self { rows, ..self.clone() }
    }

    pub fn slice(&self, offset: usize, len: usize) -> Self {
        Self {
            rows: self.rows.slice(offset, len),
            positions: self.positions.slice(offset, len),
            event_times: self.event_times.slice(offset, len),
            system_times: self.system_times.slice(offset, len),
            watermarks: self.watermarks.as_ref().map(|w| w.slice(offset, len)),
        }
    }

    pub fn count_before(&self, position: u64) -> usize {
        self.positions.partition_point(|&p| p < position)
    }

    pub fn before(&self, position: u64) -> Self {
        self.slice(0, self.count_before(position))
    }

    pub fn starting_at(&self, position: u64) -> Self {
        let skipped = self.count_before(position);
        self.slice(skipped, self.len() - skipped)
    }

    pub fn take(&self, indices: &[u32]) -> Result<Self, Fault> {
        Ok(self.derive(take_rows(&self.rows, indices)?, Some(indices)))
    }

    /// `rows`, with the ids and times of the messages at `lineage`, or of all if that is absent.
    pub fn derive(&self, rows: RecordBatch, lineage: Option<&[u32]>) -> Self {
        let Some(lineage) = lineage else { return self.with_rows(rows) };
        Self {
            rows,
            positions: gather(&self.positions, lineage),
            event_times: gather(&self.event_times, lineage),
            system_times: gather(&self.system_times, lineage),
            watermarks: self.watermarks.as_ref().map(|w| gather(w, lineage)),
        }
    }

    /// Merges by position. Ties keep the order of `parts`, so a replay gives the same ids.
    pub fn merge(mut parts: Vec<Self>) -> Result<Option<Self>, Fault> {
        parts.retain(|part| !part.is_empty());
        if parts.len() <= 1 {
            return Ok(parts.pop());
        }
        let all = Self::concat(parts)?;
        if all.positions.is_sorted() {
            return Ok(Some(all));
        }
        let mut order: Vec<u32> = (0..all.len() as u32).collect();
        order.sort_by_key(|&row| all.positions[row as usize]);
        all.take(&order).map(Some)
    }

    /// One part after another, whatever their positions. There must be one at least.
    pub fn concat(mut parts: Vec<Self>) -> Result<Self, Fault> {
        if parts.len() <= 1 {
            return parts.pop().ok_or_else(|| internal("there are no messages to join"));
        }
        let rows = concat_batches(&parts[0].rows.schema(), parts.iter().map(|part| &part.rows));
        let watermark =
            |part: &Self, row: usize| part.watermarks.as_ref().map_or(BEGINNING, |w| w[row]);
        Ok(Self {
            rows: rows.map_err(internal)?,
            positions: parts.iter().flat_map(|part| part.positions.iter().copied()).collect(),
            event_times: parts.iter().flat_map(|part| part.event_times.iter().copied()).collect(),
            system_times: parts.iter().flat_map(|part| part.system_times.iter().copied()).collect(),
            watermarks: parts.iter().any(|part| part.watermarks.is_some()).then(|| {
                parts
                    .iter()
                    .flat_map(|part| (0..part.len()).map(move |row| watermark(part, row)))
                    .collect()
            }),
        })
    }

    /// The columns that a reader of the stream sees.
    pub fn project(&self, columns: &[usize], schema: &SchemaRef) -> Result<Self, Fault> {
        let columns = columns.iter().map(|&column| Arc::clone(self.rows.column(column))).collect();
        Ok(self.with_rows(batch(schema, columns, self.len())?))
    }
}

/// A batch that keeps its row count even with no columns.
pub fn batch(
    schema: &SchemaRef,
    columns: Vec<ArrayRef>,
    rows: usize,
) -> Result<RecordBatch, Fault> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    RecordBatch::try_new_with_options(Arc::clone(schema), columns, &options).map_err(internal)
}

pub fn take_rows(rows: &RecordBatch, indices: &[u32]) -> Result<RecordBatch, Fault> {
    let array = UInt32Array::from(indices.to_vec());
    let columns: Result<_, ArrowError> =
        rows.columns().iter().map(|c| take(c, &array, None)).collect();
    batch(rows.schema_ref(), columns.map_err(internal)?, indices.len())
}

pub fn gather<T: ArrowNativeType>(values: &[T], indices: &[u32]) -> ScalarBuffer<T> {
    indices.iter().map(|&index| values[index as usize]).collect()
}

/// Counts only the part of a shared buffer that the batch uses.
pub fn batch_bytes(rows: &RecordBatch) -> usize {
    let bytes = |c: &ArrayRef| match c.data_type().primitive_width() {
        // `to_data` allocates, which small frames would notice.
        Some(width) => width * c.len() + c.nulls().map_or(0, |_| c.len().div_ceil(8)),
        None => c.to_data().get_slice_memory_size().unwrap_or(c.get_array_memory_size()),
    };
    rows.columns().iter().map(bytes).sum()
}

/// A broken assumption of the engine's own. Pausing keeps the stored progress whole.
pub fn internal(error: impl std::fmt::Display) -> Fault {
    Fault::needs_person("internal_error", format!("internal error: {error}; please report this"))
}

/// Arrow checks what it reads, but panics on some offsets that are out of bounds.
pub fn read_ipc(stream: &[u8]) -> Result<Vec<RecordBatch>, String> {
    let read = || StreamReader::try_new(stream, None)?.collect::<Result<_, _>>();
    let outcome = tailrace_model::panic::catch(read);
    outcome.map_err(|_| "its rows point outside their body")?.map_err(|error| error.to_string())
}
