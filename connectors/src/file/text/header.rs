//! Finds a CSV file's header and delimiter, and which field holds which column.

use std::cmp::Reverse;
use std::io;

use tailrace_model::fault::Fault;
use tailrace_model::plan::CsvFormat;
use tailrace_model::schema::Schema;

use super::csv;
use super::input::{BYTE_ORDER_MARK, Input, Place};
use crate::file::failure::unreadable;
use crate::file::names::{list_names, match_names};
use crate::format::csv_fields;

const DELIMITERS: &[u8] = b",;\t|";
/// The header is looked for in this many rows.
const SEARCHED_ROWS: usize = 100;

/// How one file writes its rows.
pub(super) struct Dialect {
    pub delimiter: u8,
    /// For each field, the declared column that it holds.
    columns: Vec<Option<String>>,
    /// Empty if a row of data could well look the same.
    header: Vec<u8>,
}

impl Dialect {
    pub fn fields(&self, schema: &Schema) -> Vec<Option<usize>> {
        self.columns.iter().map(|column| schema.index_of(column.as_ref()?)).collect()
    }

    /// Whether the header has a space after every delimiter, as in `id, name`.
    pub fn is_spaced(&self) -> bool {
        let mut rest = self.header.split(|&byte| byte == self.delimiter).skip(1).peekable();
        rest.peek().is_some() && rest.all(|name| name.starts_with(b" "))
    }

    /// Files that were joined end to end have their header again further down.
    pub fn is_header(&self, row: &[u8]) -> bool {
        row.strip_prefix(BYTE_ORDER_MARK).unwrap_or(row) == self.header
    }
}

/// A row, read as if it were the header.
struct Candidate {
    delimiter: u8,
    rows_above: usize,
    line: u64,
    after: Place,
    bytes: Vec<u8>,
    names: Vec<String>,
    /// For each declared column, the fields that bear its name.
    matches: Vec<Vec<usize>>,
}

impl Candidate {
    fn found(&self) -> usize {
        self.matches.iter().filter(|fields| !fields.is_empty()).count()
    }

    fn rank(&self) -> impl Ord + use<> {
        (self.found(), Reverse(self.line), self.names.len())
    }
}

/// Leaves `input` at the first row of data. Returns nothing if the file has no header yet.
pub(super) fn read(
    input: &mut Input,
    format: &CsvFormat,
    path: &str,
    follow: bool,
    warnings: &mut Vec<String>,
) -> Result<Option<Dialect>, Fault> {
    let failed = |error| unreadable(path, &error);
    let announced = separator_line(input).map_err(failed)?;
    let delimiter = format.delimiter.or(announced);
    if !format.header {
        let columns = format.columns.iter().cloned().map(Some).collect();
        return Ok(Some(Dialect {
            delimiter: delimiter.unwrap_or(b','),
            columns,
            header: Vec::new(),
        }));
    }
    let delimiters = delimiter.as_ref().map_or(DELIMITERS, std::slice::from_ref);
    let (best, complete) = search(input, delimiters, &format.columns, follow).map_err(failed)?;
    let Some(header) = best.filter(|best| complete || best.found() > 0) else {
        if !follow {
            warnings.push(format!("{path} is empty"));
        }
        return Ok(None);
    };
    let columns = assign(&header, format, path)?;
    if header.rows_above > 0 {
        let line = header.line;
        warnings.push(format!("{path} has its header on line {line}; the rows above are skipped"));
    }
    input.seek(header.after).map_err(failed)?;
    let bytes = if header.names.len() > 1 { header.bytes } else { Vec::new() };
    Ok(Some(Dialect { delimiter: header.delimiter, columns, header: bytes }))
}

/// Passes Excel's `sep=;` line, and returns its delimiter.
fn separator_line(input: &mut Input) -> io::Result<Option<u8>> {
    let start = input.ahead(8)?;
    let line = start.split(|byte| b"\r\n".contains(byte)).next().unwrap_or_default();
    let (&[s, e, p, b'=', delimiter] | &[b'"', s, e, p, b'=', delimiter, b'"']) = line else {
        return Ok(None);
    };
    if ![s, e, p].eq_ignore_ascii_case(b"sep") {
        return Ok(None);
    }
    input.advance_to_line_break()?;
    input.end_line()?;
    Ok(Some(delimiter))
}

/// The first row that names the most columns, and whether more text could not bring a better one.
fn search(
    input: &mut Input,
    delimiters: &[u8],
    columns: &[String],
    follow: bool,
) -> io::Result<(Option<Candidate>, bool)> {
    let start = input.place();
    let mut best: Option<Candidate> = None;
    let mut complete = true;
    for &delimiter in delimiters {
        input.seek(start)?;
        input.touched_end = false;
        for rows_above in 0..SEARCHED_ROWS {
            let row = csv::next(input, delimiter)?;
            if follow && input.touched_end {
                complete = false;
                break;
            }
            let Some(row) = row else { break };
            let line = row.start.line;
            if best.as_ref().is_some_and(|best| best.found() == columns.len() && best.line < line) {
                break;
            }
            let (Ok(bytes) | Err(bytes)) = input.record(row.end);
            let names = csv_fields(bytes, delimiter);
            let matches = match_names(columns, &names);
            let (after, bytes) = (input.place(), bytes.to_vec());
            let candidate = Candidate { delimiter, rows_above, line, after, bytes, names, matches };
            if best.as_ref().is_none_or(|best| candidate.rank() > best.rank()) {
                best = Some(candidate);
            }
        }
    }
    Ok((best, complete))
}

fn assign(
    header: &Candidate,
    format: &CsvFormat,
    path: &str,
) -> Result<Vec<Option<String>>, Fault> {
    let place = format!("the header of {path} (line {})", header.line);
    let mut columns = vec![None; header.names.len()];
    let mut missing = Vec::new();
    for (column, fields) in format.columns.iter().zip(&header.matches) {
        match fields[..] {
            [] => missing.push(column),
            [field] => columns[field] = Some(column.clone()),
            [first, second, ..] => {
                let (first, second) = (first + 1, second + 1);
                return Err(Fault::needs_person(
                    "column_ambiguous",
                    format!(
                        "{place} names `{column}` twice, in fields {first} and {second}; rename one"
                    ),
                ));
            }
        }
    }
    if missing.is_empty() {
        return Ok(columns);
    }
    let remedy = match header.found() {
        0 if header.bytes.starts_with(b"{") || header.bytes.starts_with(b"[") => {
            "if the file is JSON, set `format: json`"
        }
        0 => "correct the schema or the `delimiter`, or if there is no header set `header: false`",
        _ if header.names.iter().any(|name| name.contains('\u{fffd}')) => {
            "it is not UTF-8, so save the file as UTF-8"
        }
        _ => "correct the schema or the header",
    };
    let (missing, present) = (list_names(missing), list_names(&header.names));
    Err(Fault::needs_person(
        "column_missing",
        format!("{place} has no column {missing}, only {present}; {remedy}"),
    ))
}
