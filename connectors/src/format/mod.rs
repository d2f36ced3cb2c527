//! Records to columns and back: JSON, CSV and raw bytes, and for reading Avro, Protobuf and
//! Debezium's envelope. Finding where records start and end is the connector's job.

mod decode;
mod encode;
#[cfg(test)]
mod tests;

pub use decode::{Decoder, Pushed, csv_fields};
pub use encode::{Encoder, Records, as_text, row_as_json};
use tailrace_model::fault::Fault;

const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

/// The format cannot carry the schema, whatever the data.
fn unfit(message: impl Into<String>) -> Fault {
    Fault::needs_person("format_mismatch", message)
}

fn parquet_has_no_records() -> Fault {
    unfit("parquet is a format of whole files, not of single records: use json, csv or raw")
}

fn only_for_kafka_sources() -> Fault {
    unfit("this format can only be read, and only by a Kafka source")
}

fn raw_needs_one_column() -> Fault {
    unfit("the raw format needs exactly one column, of type bytes or string")
}

/// Appends valid JSON without the white space between its tokens, and so on one line.
fn compact_json(json: &[u8], out: &mut Vec<u8>) {
    let (mut kept_from, mut in_string, mut escaped) = (0, false, false);
    for (at, &byte) in json.iter().enumerate() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => in_string = !in_string,
            b' ' | b'\t' | b'\r' | b'\n' if !in_string => {
                out.extend_from_slice(&json[kept_from..at]);
                kept_from = at + 1;
            }
            _ => {}
        }
    }
    out.extend_from_slice(&json[kept_from..]);
}
