//! The columns that read a record's key, headers, offset, partition, timestamp or topic, or say
//! whether it is a tombstone.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryBuilder, Int64Builder, RecordBatch, RecordBatchOptions};
use arrow::compute::cast;
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use tailrace_model::fault::Fault;
use tailrace_model::schema::{ColumnType, Metadata, Schema};
use tailrace_model::time::MILLISECOND;

use crate::kafka::native::Message;

pub struct MetadataColumns {
    topic: String,
    schema: SchemaRef,
    columns: Vec<MetadataColumn>,
    json: Vec<u8>,
}

/// Its values go in one of the two builders, and are cast to its type batch by batch.
struct MetadataColumn {
    index: usize,
    name: String,
    property: Metadata,
    is_text: bool,
    required: bool,
    bytes: BinaryBuilder,
    numbers: Int64Builder,
}

impl MetadataColumns {
    pub fn new(topic: &str, schema: &Schema) -> Self {
        let columns = schema.columns.iter().enumerate().filter_map(|(index, column)| {
            Some(MetadataColumn {
                index,
                name: column.name.clone(),
                property: column.metadata.clone()?,
                is_text: column.ty == ColumnType::String,
                required: column.required,
                bytes: BinaryBuilder::new(),
                numbers: Int64Builder::new(),
            })
        });
        let columns = columns.collect();
        Self { topic: topic.to_owned(), schema: schema.arrow(), columns, json: Vec::new() }
    }

    /// Whether a column marks tombstones, which then need no values.
    pub fn marks_tombstones(&self) -> bool {
        self.columns.iter().any(|column| column.property == Metadata::Tombstone)
    }

    /// Says why the record is bad, before any column has taken it.
    pub fn check(&self, message: &Message<'_>) -> Result<(), String> {
        for column in &self.columns {
            let (what, bytes) = match &column.property {
                Metadata::Key => ("key", message.key()),
                Metadata::Header(name) => ("header", header(message, name)),
                Metadata::Timestamp if timestamp(message).is_none() => ("timestamp", None),
                _ => continue,
            };
            let name = &column.name;
            match bytes {
                None if column.required => {
                    return Err(format!(
                        "column `{name}` is required, but the record has no such {what}"
                    ));
                }
                Some(bytes) if column.is_text && str::from_utf8(bytes).is_err() => {
                    return Err(format!(
                        "column `{name}`: the record's {what} is not UTF-8 text; declare it as `bytes`"
                    ));
                }
                _ => {}
            }
        }
        Ok(())
    }

    pub fn push(&mut self, message: &Message<'_>) {
        for MetadataColumn { property, bytes, numbers, .. } in &mut self.columns {
            match property {
                Metadata::Key => bytes.append_option(message.key()),
                Metadata::Header(name) => bytes.append_option(header(message, name)),
                Metadata::Headers => {
                    write_headers(message, &mut self.json);
                    bytes.append_value(&self.json);
                }
                Metadata::Topic => bytes.append_value(&self.topic),
                Metadata::Offset => numbers.append_value(message.offset() as i64),
                Metadata::Partition => numbers.append_value(message.partition().into()),
                Metadata::Timestamp => numbers.append_option(timestamp(message)),
                Metadata::Tombstone => numbers.append_value(message.value().is_none().into()),
            }
        }
    }

    /// Puts these columns in their places among those decoded from the values.
    pub fn finish(&mut self, decoded: RecordBatch, rows: usize) -> Result<RecordBatch, Fault> {
        let failed = |error: ArrowError| {
            let message = format!("cannot build a batch of topic `{}`: {error}", self.topic);
            Fault::needs_person("internal", message)
        };
        let (_, mut arrays, _) = decoded.into_parts();
        for column in &mut self.columns {
            let values: ArrayRef = match column.property {
                Metadata::Offset
                | Metadata::Partition
                | Metadata::Timestamp
                | Metadata::Tombstone => Arc::new(column.numbers.finish()),
                _ => Arc::new(column.bytes.finish()),
            };
            let ty = self.schema.field(column.index).data_type();
            arrays.insert(column.index, cast(&values, ty).map_err(failed)?);
        }
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options).map_err(failed)
    }
}

fn timestamp(message: &Message<'_>) -> Option<i64> {
    message.timestamp()?.checked_mul(MILLISECOND)
}

fn header<'a>(message: &'a Message<'_>, name: &str) -> Option<&'a [u8]> {
    message.headers().filter(|(found, _)| *found == name.as_bytes()).last()?.1
}

/// An object of each name's last value: text, null, or `{"base64": …}` for other bytes.
fn write_headers(message: &Message<'_>, json: &mut Vec<u8>) {
    /// Past this many, looking ahead for each name would be slower than a map.
    const FEW: usize = 32;
    json.clear();
    json.push(b'{');
    let last_of: Option<std::collections::HashMap<_, _>> = (message.headers().nth(FEW))
        .map(|_| message.headers().enumerate().map(|(index, (name, _))| (name, index)).collect());
    for (index, (name, value)) in message.headers().enumerate() {
        let repeated = match &last_of {
            Some(last_of) => last_of[name] != index,
            None => message.headers().skip(index + 1).any(|(later, _)| later == name),
        };
        if repeated {
            continue;
        }
        if json.len() > 1 {
            json.push(b',');
        }
        write_text(&String::from_utf8_lossy(name), json);
        json.push(b':');
        match value.map(|value| str::from_utf8(value).map_err(|_| value)) {
            None => json.extend_from_slice(b"null"),
            Some(Ok(text)) => write_text(text, json),
            Some(Err(bytes)) => {
                json.extend_from_slice(b"{\"base64\":");
                write_text(&BASE64.encode(bytes), json);
                json.push(b'}');
            }
        }
    }
    json.push(b'}');
}

fn write_text(text: &str, json: &mut Vec<u8>) {
    // Writing a string to memory cannot fail.
    let _ = serde_json::to_writer(json, text);
}
