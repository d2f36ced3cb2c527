//! What goes into a sink's file.

use std::io::{self, Write};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use tailrace_model::fault::Fault;
use tailrace_model::plan::Format;
use tailrace_model::schema::Schema;

use crate::format::Encoder;
use crate::sink::{Part, Refusal};

pub enum Content {
    Lines { format: Format, encoder: Box<Encoder> },
    Parquet(SchemaRef),
}

impl Content {
    pub fn new(format: &Format, schema: &Schema) -> Result<Self, Fault> {
        Ok(match format {
            Format::Parquet => Self::Parquet(schema.arrow()),
            _ => Self::Lines {
                format: format.clone(),
                encoder: Box::new(Encoder::new(format, schema)?),
            },
        })
    }

    pub fn extension(&self) -> &'static str {
        match self {
            Self::Lines { format: Format::Json, .. } => "jsonl",
            Self::Lines { format: Format::Csv(_), .. } => "csv",
            Self::Lines { .. } => "txt",
            Self::Parquet(_) => "parquet",
        }
    }

    /// A raw value with a line break in it would be read back as two records.
    pub fn refusals(&mut self, parts: &[Part]) -> Result<Vec<Refusal>, Fault> {
        let Self::Lines { format: Format::Raw, encoder } = self else { return Ok(Vec::new()) };
        let error =
            "the value has a line break, and a raw file holds one value a line; use `format: json`";
        let mut refusals = Vec::new();
        for (part, Part { rows, .. }) in parts.iter().enumerate() {
            let mut first = 0;
            for batch in rows {
                let records = encoder.encode(batch)?;
                for row in 0..records.len() {
                    if records.get(row).is_some_and(|value| value.contains(&b'\n')) {
                        refusals.push(Refusal { part, row: first + row, error: error.to_owned() });
                    }
                }
                first += batch.num_rows();
            }
        }
        Ok(refusals)
    }

    /// An encoder's fault travels inside the I/O error.
    pub fn write(&mut self, rows: &[RecordBatch], out: &mut dyn Write) -> io::Result<()> {
        match self {
            Self::Lines { encoder, .. } => {
                if let Some(header) = encoder.header() {
                    out.write_all(&header)?;
                    out.write_all(b"\n")?;
                }
                for batch in rows {
                    let records = encoder.encode(batch).map_err(io::Error::other)?;
                    for row in 0..records.len() {
                        out.write_all(records.get(row).unwrap_or_default())?;
                        out.write_all(b"\n")?;
                    }
                }
                Ok(())
            }
            // Encoded in memory first, so that a full disk is not reported as a Parquet error.
            Self::Parquet(schema) => out.write_all(&parquet(schema, rows).map_err(|error| {
                let message = format!("cannot write these rows as Parquet: {error}");
                io::Error::other(Fault::needs_person("encoding_failed", message))
            })?),
        }
    }
}

fn parquet(schema: &SchemaRef, rows: &[RecordBatch]) -> Result<Vec<u8>, ParquetError> {
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), schema.clone(), Some(properties))?;
    rows.iter().try_for_each(|batch| writer.write(batch))?;
    writer.into_inner()
}
