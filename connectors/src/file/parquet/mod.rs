//! Reads the declared columns of a Parquet file, and no others.

mod convert;
mod render;

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Schema as ArrowSchema, TimeUnit};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader,
    ParquetRecordBatchReaderBuilder,
};
use parquet::basic::{LogicalType, Type as PhysicalType};
use parquet::errors::ParquetError;
use tailrace_model::fault::Fault;
use tailrace_model::schema::{ColumnType, Schema};

use super::cursor::{Cursor, FIRST_POSITION};
use super::names::{list_names, match_names};
use super::pass::{Opening, Step};
use super::span::Span;
use crate::source::{SourceBatch, SourceContext};

const MAGIC: [u8; 4] = *b"PAR1";

/// Whether the file begins as Parquet does, but has no footer yet.
pub fn is_unfinished(file: &File, size: u64) -> io::Result<bool> {
    if size < 3 * MAGIC.len() as u64 {
        return Ok(true);
    }
    let (mut first, mut last) = ([0; 4], [0; 4]);
    file.read_exact_at(&mut first, 0)?;
    file.read_exact_at(&mut last, size - MAGIC.len() as u64)?;
    Ok(first == MAGIC && last != MAGIC)
}

pub struct ParquetPass {
    path: String,
    file: Span,
    batches: ParquetRecordBatchReader,
    /// For each declared column, its index in the batches, which keep the file's order.
    columns: Vec<usize>,
    /// The declared `string` columns that are stored as UUIDs.
    uuids: Vec<usize>,
    cursor: Cursor,
    /// The position after the last row.
    end: u64,
    /// The average, uncompressed.
    row_size: usize,
}

impl ParquetPass {
    pub fn new(opening: Opening, frontier: u64) -> Result<Self, Fault> {
        let Opening { path, file, mut cursor, context, .. } = opening;
        let metadata = guarded(path, &file, || load_metadata(&file))?;
        let roots = find_columns(metadata.schema(), &context.schema, path)?;
        let columns = roots.iter().map(|root| roots.iter().filter(|r| *r < root).count()).collect();
        let stored = metadata.parquet_schema().root_schema().get_fields();
        let uuids = (0..roots.len())
            .filter(|&column| {
                context.schema.columns[column].ty == ColumnType::String
                    && stored[roots[column]].get_basic_info().logical_type_ref()
                        == Some(&LogicalType::Uuid)
            })
            .collect();

        let (mut end, mut size) = (FIRST_POSITION, 0u64);
        let (mut groups, mut offset) = (Vec::new(), 0);
        for (index, group) in metadata.metadata().row_groups().iter().enumerate() {
            let start = end;
            end = end.saturating_add(group.num_rows().try_into().unwrap_or(0));
            size = size.saturating_add(group.total_byte_size().try_into().unwrap_or(0));
            if end > frontier {
                offset = offset.max(frontier.saturating_sub(start));
                groups.push(index);
            }
        }
        let row_size = usize::try_from(size / end).unwrap_or(usize::MAX).max(1);
        let batch_rows = context.max_batch_rows.min(context.max_batch_size / row_size).max(1);
        let projection = ProjectionMask::roots(metadata.parquet_schema(), roots);
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(file.clone(), metadata)
            .with_projection(projection)
            .with_row_groups(groups)
            .with_offset(offset as usize)
            .with_batch_size(batch_rows);
        let batches = guarded(path, &file, || builder.build())?;
        cursor.position = frontier.min(end);
        Ok(Self { path: path.to_owned(), file, batches, columns, uuids, cursor, end, row_size })
    }

    pub fn step(&mut self, context: &SourceContext) -> Result<Step, Fault> {
        let first = self.cursor.position;
        let stored = guarded(&self.path, &self.file, || match self.batches.next() {
            Some(batch) => Ok(Some(render::uuids(batch?.project(&self.columns)?, &self.uuids)?)),
            None if first < self.end => Err(ParquetError::EOF("rows are missing".to_owned())),
            None => Ok(None),
        })?;
        let stored = stored.unwrap_or_else(|| RecordBatch::new_empty(context.schema.arrow()));
        let (rows, positions, bad) = convert::rows(&stored, first, context)?;
        self.cursor.position += stored.num_rows() as u64;
        self.cursor.exhausted = self.cursor.position >= self.end;
        let batch = SourceBatch {
            partition: 0,
            rows,
            positions,
            write_times: None,
            raw: None,
            bad,
            size: stored.num_rows().saturating_mul(self.row_size.min(u32::MAX as usize)),
            frontier: 0,
            cursor: Vec::new(),
            backlog: !self.cursor.exhausted,
        };
        let lag = Some(self.end.saturating_sub(self.cursor.position));
        Ok(Step { batch, cursor: self.cursor, lag })
    }
}

fn load_metadata(file: &Span) -> Result<ArrowReaderMetadata, ParquetError> {
    let metadata = ArrowReaderMetadata::load(file, ArrowReaderOptions::new())?;
    // Spark's INT96 times are read as nanoseconds by default, which wrap after the year 2262.
    let stored = metadata.parquet_schema().root_schema().get_fields();
    let fields = metadata.schema().fields().iter().zip(stored).map(|(field, stored)| {
        let field = field.as_ref().clone();
        match field.data_type().clone() {
            DataType::Timestamp(_, zone) if stored.get_physical_type() == PhysicalType::INT96 => {
                field.with_data_type(DataType::Timestamp(TimeUnit::Microsecond, zone))
            }
            _ => field,
        }
    });
    let schema = ArrowSchema::new(fields.collect::<Vec<_>>());
    if schema.fields() == metadata.schema().fields() {
        return Ok(metadata);
    }
    let options = ArrowReaderOptions::new().with_schema(Arc::new(schema));
    ArrowReaderMetadata::try_new(metadata.metadata().clone(), options)
}

fn find_columns(stored: &ArrowSchema, schema: &Schema, path: &str) -> Result<Vec<usize>, Fault> {
    let names: Vec<String> = stored.fields().iter().map(|field| field.name().clone()).collect();
    let declared: Vec<String> = schema.columns.iter().map(|column| column.name.clone()).collect();
    let (mut roots, mut missing) = (Vec::new(), Vec::new());
    for (column, fields) in declared.iter().zip(match_names(&declared, &names)) {
        match fields[..] {
            [] => missing.push(column),
            [field] => roots.push(field),
            _ => {
                let rivals = list_names(fields.iter().map(|&field| &names[field]));
                let message =
                    format!("in {path}, `{column}` could be any of {rivals}; name one exactly");
                return Err(Fault::needs_person("column_ambiguous", message));
            }
        }
    }
    if missing.is_empty() {
        return Ok(roots);
    }
    let (missing, present) = (list_names(missing), list_names(&names));
    let message = format!("{path} has no column {missing}, only {present}; correct the schema");
    Err(Fault::needs_person("column_missing", message))
}

/// The library panics on some kinds of damage, which must pause the job rather than end the worker.
fn guarded<T>(
    path: &str,
    file: &Span,
    read: impl FnOnce() -> Result<T, ParquetError>,
) -> Result<T, Fault> {
    let cause = match tailrace_model::panic::catch(read) {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) => error.to_string(),
        Err(_) => "its data is inconsistent".to_owned(),
    };
    if let Some(outage) = file.outage(path) {
        return Err(outage);
    }
    Err(Fault::needs_person(
        "file_damaged",
        format!("cannot read {path} as Parquet ({cause}); check the `format`, or replace the file"),
    ))
}
