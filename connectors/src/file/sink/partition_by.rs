//! Sorts rows into `NAME=VALUE` folders, as Hive does. No value can reach outside its own name.

use std::collections::{BTreeMap, HashMap};

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use tailrace_model::fault::Fault;
use tailrace_model::plan::{PartitionBy, Period};

use crate::format::as_text;

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
/// What file systems allow of one name.
const MAX_NAME: usize = 255;
/// An S3 key has 1,024 bytes, with the sink's path and the file's name.
const MAX_FOLDER: usize = 600;

#[derive(Default)]
pub struct Sorted {
    /// Each folder is empty or ends in `/`, and has rows, in their order.
    pub folders: BTreeMap<String, Vec<RecordBatch>>,
    /// Rows, counted through all the batches, that no folder can be named for.
    pub refused: Vec<(usize, String)>,
}

pub fn sort(levels: &[PartitionBy], batches: &[RecordBatch]) -> Result<Sorted, Fault> {
    let internal =
        |why: String| Fault::needs_person("internal", format!("cannot partition: {why}"));
    let (mut sorted, mut first) = (Sorted::default(), 0);
    for batch in batches.iter().filter(|batch| batch.num_rows() > 0) {
        if levels.is_empty() {
            sorted.folders.entry(String::new()).or_default().push(batch.clone());
            continue;
        }
        let mut columns = Vec::new();
        for PartitionBy { name, column, period } in levels {
            let values = batch.column_by_name(column).ok_or_else(|| internal(column.clone()))?;
            let mut label = String::new();
            escape(name.as_bytes(), name.starts_with('.'), &mut label);
            columns.push((column, label + "=", *period, as_text(values)?));
        }
        let (mut groups, mut folder) = (HashMap::<String, Vec<u32>>::new(), String::new());
        for row in 0..batch.num_rows() {
            folder.clear();
            let too_long = columns.iter().find(|(_, label, period, values)| {
                let start = folder.len();
                folder.push_str(label);
                spell(values.get(row), *period, &mut folder);
                folder.push('/');
                folder.len() - start > MAX_NAME + 1 || folder.len() > MAX_FOLDER
            });
            match (too_long, groups.get_mut(&folder)) {
                (Some((column, ..)), _) => sorted.refused.push((first + row, refusal(column))),
                (None, Some(rows)) => rows.push(row as u32),
                (None, None) => drop(groups.insert(folder.clone(), vec![row as u32])),
            }
        }
        for (folder, rows) in groups {
            let rows = match rows.len() == batch.num_rows() {
                true => batch.clone(),
                false => take_record_batch(batch, &UInt32Array::from(rows))
                    .map_err(|error| internal(error.to_string()))?,
            };
            sorted.folders.entry(folder).or_default().push(rows);
        }
        first += batch.num_rows();
    }
    Ok(sorted)
}

/// With a `period`, `value` is a date, or a date, `T` and a time of day.
fn spell(value: Option<&[u8]>, period: Option<Period>, out: &mut String) {
    let Some(value) = value else { return out.push_str(NULL) };
    let Some(period) = period else {
        // Readers take either for null, but only when it is not escaped.
        let looks_null = value == NULL.as_bytes() || value.eq_ignore_ascii_case(b"null");
        return escape(value, looks_null, out);
    };
    let day = value.iter().position(|&byte| byte == b'T').unwrap_or(value.len());
    let end = match period {
        Period::Year => day.saturating_sub("-01-31".len()),
        Period::Month => day.saturating_sub("-31".len()),
        Period::Day => day,
        Period::Hour => day + "T09".len(),
    };
    out.extend(value.iter().take(end).map(|&byte| if byte == b'T' { '-' } else { byte.into() }));
}

fn escape(text: &[u8], first_too: bool, out: &mut String) {
    match text {
        [first, rest @ ..] if first_too => {
            out.push_str(percent_encoding::percent_encode_byte(*first));
            out.extend(percent_encode(rest, ESCAPED));
        }
        _ => out.extend(percent_encode(text, ESCAPED)),
    }
}

fn refusal(column: &str) -> String {
    format!(
        "`{column}` is too long to name a folder: once escaped, each name may have {MAX_NAME} \
         bytes, and all together {MAX_FOLDER}; partition by a shorter value"
    )
}
