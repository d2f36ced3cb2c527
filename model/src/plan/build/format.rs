//! A connector's format, and the options that sit beside it.

use crate::plan::{CsvFormat, Format};
use crate::schema::{Column, ColumnType};
use crate::spec::connector::{self, FormatOptions};
use crate::spec::diagnostics::{Checked, Field};

#[derive(Clone, Copy, PartialEq)]
pub enum Medium {
    Kafka,
    File,
    /// Files of bad records, each of which holds one record of the format.
    Replay,
    Stdout,
}

/// `columns` are those of the record's value.
pub fn plan(
    options: &FormatOptions,
    medium: Medium,
    columns: &[&Column],
    connector: &Field,
) -> Checked<Format> {
    let field = connector.key("format");
    let format = match options.format.unwrap_or(connector::Format::Json) {
        connector::Format::Csv => return Ok(Format::Csv(csv(options, medium, columns))),
        connector::Format::Json => Format::Json,
        connector::Format::Parquet if matches!(medium, Medium::File | Medium::Replay) => {
            Format::Parquet
        }
        connector::Format::Parquet => return Err(field.problem("`parquet` is only for files")),
        connector::Format::Avro | connector::Format::Protobuf => {
            return Err(field.problem("`avro` and `protobuf` are only for a Kafka source"));
        }
        connector::Format::Raw => match columns {
            [Column { ty: ColumnType::Bytes | ColumnType::String, .. }] => Format::Raw,
            _ => {
                let found: Vec<_> =
                    columns.iter().map(|c| format!("{}: {}", c.name, c.ty)).collect();
                return Err(field.problem(format!(
                    "`raw` needs exactly one bytes or string column for the value, but has {{{}}}",
                    found.join(", ")
                )));
            }
        },
    };
    refuse_csv_options(options, connector).map(|()| format)
}

pub fn refuse_csv_options(options: &FormatOptions, connector: &Field) -> Checked<()> {
    let csv_options = [
        ("delimiter", options.delimiter.is_some()),
        ("header", options.header.is_some()),
        ("null_values", options.null_values.is_some()),
    ];
    match csv_options.into_iter().find(|(_, given)| *given) {
        Some((key, _)) => {
            Err(connector.key(key).key_problem(format!("`{key}` needs `format: csv`")))
        }
        None => Ok(()),
    }
}

fn csv(options: &FormatOptions, medium: Medium, columns: &[&Column]) -> CsvFormat {
    CsvFormat {
        delimiter: options.delimiter.map(|delimiter| delimiter.0),
        header: options.header.unwrap_or(medium != Medium::Kafka),
        columns: columns.iter().map(|column| column.name.clone()).collect(),
        null_values: options.null_values.unwrap_or_default().iter().map(|t| t.0.clone()).collect(),
    }
}

/// Fills in what a file source's extension says and its spec does not.
pub fn infer<'a>(
    mut options: FormatOptions<'a>,
    path: &str,
    source: &Field,
) -> Checked<FormatOptions<'a>> {
    if options.format.is_some() {
        return Ok(options);
    }
    let path = path.to_ascii_lowercase();
    let extension = path.trim_end_matches(".gz").rsplit_once('.').map(|(_, extension)| extension);
    options.format = Some(match extension {
        Some("json" | "jsonl" | "ndjson") => connector::Format::Json,
        Some("csv") => connector::Format::Csv,
        Some("tsv") => {
            options.delimiter.get_or_insert(connector::Delimiter(b'\t'));
            connector::Format::Csv
        }
        Some("parquet") => connector::Format::Parquet,
        _ => {
            let message =
                "the path's extension names no format; add `format`: json, csv, raw or parquet";
            return Err(source.problem(message));
        }
    });
    Ok(options)
}
