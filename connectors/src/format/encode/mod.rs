//! Columns to records.

mod cells;
mod csv;
mod time;

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::buffer::NullBuffer;
use arrow::datatypes::SchemaRef;
use tailrace_model::fault::Fault;
use tailrace_model::plan::Format;
use tailrace_model::schema::{ColumnType, Schema, is_json};

pub(super) use self::cells::write_json_string;
use self::cells::{Cells, Object};
use self::csv::CsvWriter;
pub(super) use self::time::TimeWriter;
use super::{only_for_kafka_sources, parquet_has_no_records, raw_needs_one_column, unfit};

/// Turns each row of a batch into a record.
pub struct Encoder {
    syntax: Syntax,
    schema: SchemaRef,
}

enum Syntax {
    Json,
    Csv(CsvWriter),
    Raw,
}

impl Encoder {
    pub fn new(format: &Format, schema: &Schema) -> Result<Self, Fault> {
        let syntax = match format {
            Format::Json => Syntax::Json,
            Format::Csv(csv) => Syntax::Csv(CsvWriter::new(csv, schema)),
            Format::Raw => match &schema.columns[..] {
                [only] if matches!(only.ty, ColumnType::Bytes | ColumnType::String) => Syntax::Raw,
                _ => return Err(raw_needs_one_column()),
            },
            Format::Parquet => return Err(parquet_has_no_records()),
            Format::Avro(_) | Format::Protobuf(_) | Format::Debezium(_) => {
                return Err(only_for_kafka_sources());
            }
        };
        Ok(Self { syntax, schema: schema.arrow() })
    }

    /// The header row, without a line break, if the format is CSV with `header`.
    pub fn header(&self) -> Option<Vec<u8>> {
        match &self.syntax {
            Syntax::Csv(writer) => writer.header.clone(),
            Syntax::Json | Syntax::Raw => None,
        }
    }

    /// Takes the schema's columns from `batch` by name, and ignores any others.
    pub fn encode(&mut self, batch: &RecordBatch) -> Result<Records, Fault> {
        let fields = self.schema.fields();
        let mut columns = Vec::with_capacity(fields.len());
        for field in fields {
            let array = batch.column_by_name(field.name()).ok_or_else(|| {
                unfit(format!("the batch to write has no column `{}`", field.name()))
            })?;
            if matches!(self.syntax, Syntax::Raw) {
                return as_text(array);
            }
            columns.push(Cells::new(array, is_json(field))?);
        }
        let rows = batch.num_rows();
        Ok(if let Syntax::Csv(writer) = &mut self.syntax {
            Records::write(rows, None, |row, out| writer.write_row(&mut columns, row, out))
        } else {
            let mut object = Object::new(fields, columns);
            Records::write(rows, None, |row, out| object.write(row, out))
        })
    }
}

/// Encoded records, without line breaks between them, in one buffer.
#[derive(Debug, Clone)]
pub struct Records {
    data: Vec<u8>,
    /// Where each record ends, after a leading zero.
    offsets: Vec<usize>,
    nulls: Option<NullBuffer>,
}

impl Records {
    fn write(
        rows: usize,
        nulls: Option<NullBuffer>,
        mut write_row: impl FnMut(usize, &mut Vec<u8>),
    ) -> Self {
        const GUESSED_RECORD_BYTES: usize = 32;
        let mut data = Vec::with_capacity(rows * GUESSED_RECORD_BYTES);
        let mut offsets = Vec::with_capacity(rows + 1);
        offsets.push(0);
        for row in 0..rows {
            write_row(row, &mut data);
            offsets.push(data.len());
        }
        Self { data, offsets, nulls }
    }

    pub fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The bytes of all the records together.
    pub fn size(&self) -> usize {
        self.data.len()
    }

    /// `None` is a null raw or plain-text value. Panics unless `index` is below `len`.
    #[inline]
    pub fn get(&self, index: usize) -> Option<&[u8]> {
        let record = &self.data[self.offsets[index]..self.offsets[index + 1]];
        self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(index)).then_some(record)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Option<&[u8]>> {
        (0..self.len()).map(|index| self.get(index))
    }
}

/// Each value as plain text, with no quotes, and bytes as they are.
pub fn as_text(array: &ArrayRef) -> Result<Records, Fault> {
    let mut cells = Cells::new(array, false)?;
    Ok(Records::write(array.len(), array.nulls().cloned(), |row, out| {
        if !cells.is_null(row) {
            cells.write_raw(row, out);
        }
    }))
}

/// One row as a JSON object, for a bad record or a message. If the batch has a type that no
/// column can have, the result is a JSON string that says so.
pub fn row_as_json(batch: &RecordBatch, row: usize) -> Vec<u8> {
    let mut out = Vec::new();
    match Object::of(batch.schema_ref().fields(), batch.columns()) {
        Ok(mut object) => object.write(row, &mut out),
        Err(fault) => write_json_string(&fault.message, &mut out),
    }
    out
}
