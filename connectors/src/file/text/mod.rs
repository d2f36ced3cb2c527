//! Cuts a text file into records, and decodes them.
//!
//! Where a record ends depends only on the file's bytes, never on the columns that are decoded or
//! on the size of a read. That is what gives a position the same record after a resume.

mod csv;
mod header;
mod input;
mod json;
mod raw;

use std::io;

use arrow::array::BinaryBuilder;
use serde::{Deserialize, Serialize};
use tailrace_model::fault::Fault;
use tailrace_model::plan::Format;

use self::input::{Input, Place};
use super::cursor::Cursor;
use super::failure::{too_large, unreadable};
use super::pass::{Opening, Step};
use crate::format::Decoder;
use crate::source::{BadRecord, SourceBatch, SourceContext};

/// All that is needed to go on cutting at a record's end.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bookmark {
    pub place: Place,
    shape: Shape,
}

/// What the text so far has shown about the file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Shape {
    Unknown,
    Lines,
    /// Raw lines that end in a lone CR.
    CrLines,
    /// Inside a JSON array.
    Array,
}

/// A record that has just been scanned. `Input::record` has its bytes.
struct Record {
    start: Place,
    end: u64,
    /// Why it is bad, whatever its values.
    flaw: Option<&'static str>,
}

enum Syntax {
    Json,
    Raw,
    Csv(header::Dialect),
    /// A CSV file with no header yet, and so no rows.
    Blank,
}

pub struct TextPass {
    path: String,
    input: Input,
    syntax: Syntax,
    shape: Shape,
    follow: bool,
    cursor: Cursor,
}

impl TextPass {
    pub fn new(opening: Opening, format: &Format, decoder: &mut Decoder) -> Result<Self, Fault> {
        let Opening { path, file, cursor, follow, context, warnings } = opening;
        let failed = |error| unreadable(path, &error);
        let mut input = Input::new(file, context.max_message_size, follow).map_err(failed)?;
        if *format != Format::Raw {
            input.detect_unmarked_utf16().map_err(failed)?;
            if let Some(what) = other_format(input.ahead(8).map_err(failed)?) {
                return Err(Fault::needs_person("wrong_format", format!("{path} is {what}")));
            }
        }
        let syntax = match format {
            Format::Csv(csv) => match header::read(&mut input, csv, path, follow, warnings)? {
                Some(dialect) => Syntax::Csv(dialect),
                None => Syntax::Blank,
            },
            Format::Raw => Syntax::Raw,
            _ => Syntax::Json,
        };
        if let Some(bookmark) = cursor.bookmark {
            input.seek(bookmark.place).map_err(failed)?;
        }
        let shape = cursor.bookmark.map_or(Shape::Unknown, |bookmark| bookmark.shape);
        let pass = Self { path: path.to_owned(), input, syntax, shape, follow, cursor };
        pass.prepare(decoder, context);
        Ok(pass)
    }

    /// Sets up a decoder that other files share.
    pub fn prepare(&self, decoder: &mut Decoder, context: &SourceContext) {
        if let Syntax::Csv(dialect) = &self.syntax {
            decoder.set_csv_layout(dialect.delimiter, dialect.fields(&context.schema));
            decoder.set_csv_spaced(dialect.is_spaced());
        }
    }

    /// The next record. At the end, the cursor says whether half a record is left.
    fn next(&mut self) -> io::Result<Option<Record>> {
        let input = &mut self.input;
        input.touched_end = false;
        let record = match &self.syntax {
            Syntax::Json => json::next(input, &mut self.shape)?,
            Syntax::Raw => raw::next(input, &mut self.shape)?,
            Syntax::Csv(dialect) => csv::next(input, dialect.delimiter)?,
            Syntax::Blank => {
                self.cursor.exhausted = !self.follow;
                return Ok(None);
            }
        };
        if record.is_none() || (self.follow && input.touched_end) {
            self.cursor.exhausted = record.is_none() && !input.cut_off;
            return Ok(None);
        }
        self.cursor.exhausted = false;
        self.cursor.bookmark = Some(Bookmark { place: input.place(), shape: self.shape });
        Ok(record)
    }

    /// Records below `frontier` are passed over, a batch's worth at a time.
    pub fn step(
        &mut self,
        frontier: u64,
        decoder: &mut Decoder,
        context: &SourceContext,
        warnings: &mut Vec<String>,
    ) -> Result<Step, Fault> {
        let (mut positions, mut bad) = (Vec::new(), Vec::new());
        let mut raw = context.keep_raw.then(BinaryBuilder::new);
        let first = self.input.place().offset;
        let (mut repeated_header, mut size) = (false, 0);
        let backlog = loop {
            let Some(record) = self.next().map_err(|error| unreadable(&self.path, &error))? else {
                break false;
            };
            let bytes = self.input.record(record.end);
            if matches!((&self.syntax, bytes), (Syntax::Csv(csv), Ok(row)) if csv.is_header(row)) {
                repeated_header = true;
                continue;
            }
            let position = self.cursor.position;
            self.cursor.position += 1;
            if position >= frontier {
                size += (record.end - record.start.offset) as usize;
                let outcome = match (bytes, record.flaw) {
                    (_, Some(flaw)) => Err(flaw.to_owned()),
                    (Ok(bytes), None) => decoder.push(bytes),
                    (Err(_), None) => {
                        Err(too_large(record.end - record.start.offset, context.max_message_size))
                    }
                };
                let (Ok(bytes) | Err(bytes)) = bytes;
                match outcome {
                    Ok(()) if decoder.len() == positions.len() => {}
                    Ok(()) => {
                        positions.push(position);
                        raw.iter_mut().for_each(|raw| raw.append_value(bytes));
                    }
                    Err(error) => {
                        let error = format!("line {}: {error}", record.start.line);
                        bad.push(BadRecord { position, raw: bytes.to_vec(), error });
                    }
                }
            }
            if positions.len() + bad.len() >= context.max_batch_rows
                || record.end - first >= context.max_batch_size as u64
            {
                break true;
            }
        };
        if repeated_header {
            warnings.push(format!("{} repeats its header, and the repeats are skipped", self.path));
        }
        let batch = SourceBatch {
            partition: 0,
            rows: decoder.finish(),
            positions,
            write_times: None,
            raw: raw.map(|mut raw| raw.finish()),
            bad,
            frontier: 0,
            cursor: Vec::new(),
            backlog,
            size,
        };
        Ok(Step { batch, cursor: self.cursor, lag: self.estimate_lag() })
    }

    /// Takes the records to come to be as long as those so far.
    fn estimate_lag(&self) -> Option<u64> {
        let read = self.input.place().offset;
        let left = u128::from(self.input.size()?.saturating_sub(read));
        (left * u128::from(self.cursor.position - 1)).checked_div(read.into())?.try_into().ok()
    }
}

fn other_format(start: &[u8]) -> Option<&'static str> {
    Some(match start {
        [b'P', b'A', b'R', b'1', 0x15, ..] => "a Parquet file; set `format: parquet`",
        [b'P', b'K', 3, 4, ..] => "a zip archive or an Excel workbook; unpack it, or export CSV",
        [0xd0, 0xcf, 0x11, 0xe0, ..] => "an Excel workbook; export it as CSV",
        [0x28, 0xb5, 0x2f, 0xfd, ..] => "compressed with zstd; unpack it, or use gzip",
        [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => {
            "compressed with bzip2; unpack it, or use gzip"
        }
        [0xfd, b'7', b'z', b'X', b'Z', ..] => "compressed with xz; unpack it, or use gzip",
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => "UTF-32 text; save it as UTF-8",
        _ => return None,
    })
}
