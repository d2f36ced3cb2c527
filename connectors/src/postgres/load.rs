//! A transaction's rows for one table, encoded for it.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{ArrowPrimitiveType, DataType, Int32Type, Int64Type};
use jiter::Jiter;
use tailrace_model::fault::Fault;
use tailrace_model::plan::{Format, TableInput};
use tailrace_model::schema::ColumnType;

use super::binding::{Binding, Bound, Source};
use super::cells::{Cells, NULL};
use super::route::{Piece, Refused};
use crate::format::Decoder;

pub struct Load {
    pub binding: Arc<Binding>,
    /// Each row's number in the transaction, ascending.
    pub numbers: Vec<usize>,
    /// One for each of the binding's.
    pub columns: Vec<Cells>,
    pub deletes: Vec<bool>,
}

impl Load {
    /// It must not be sent if it has added to `refused`.
    pub fn new(
        input: &TableInput,
        binding: Arc<Binding>,
        pieces: &[Piece],
        refused: &mut Refused,
    ) -> Result<Self, Fault> {
        let columns = binding.columns.iter().map(|_| Cells::new()).collect();
        let mut load = Self { binding, numbers: Vec::new(), columns, deletes: Vec::new() };
        let mut bad = Vec::new();
        pieces.iter().try_for_each(|piece| load.add(input, piece, &mut bad))?;
        for &index in &load.binding.key {
            let name = &load.binding.columns[index].name;
            let is_null = |&row: &usize| [&NULL[..], &[]].contains(&load.columns[index].get(row));
            let nulls = (0..load.numbers.len()).filter(is_null);
            bad.extend(nulls.map(|row| (row, format!("the key's column `{name}` is null"))));
        }
        let table = &load.binding.name;
        let refuse =
            |(row, why): (usize, String)| (load.numbers[row], format!("table `{table}`: {why}"));
        refused.extend(bad.into_iter().map(refuse));
        Ok(load)
    }

    /// Its rows that have these numbers.
    pub fn rows(&self, numbers: &Range<usize>) -> Range<usize> {
        let before = |number| self.numbers.partition_point(|&own| own < number);
        before(numbers.start)..before(numbers.end)
    }

    fn add(
        &mut self,
        input: &TableInput,
        piece: &Piece,
        bad: &mut Vec<(usize, String)>,
    ) -> Result<(), Fault> {
        let first = self.numbers.len();
        self.numbers.extend(&piece.numbers);
        if let Some(column) = input.delete_when {
            self.deletes.extend(piece.columns[column].as_boolean().iter().map(|d| d == Some(true)));
        }
        self.deletes.resize(self.numbers.len(), false);
        let deletes = &self.deletes[first..];

        let (mut decoded, mut missing) = (Vec::new(), Vec::new());
        if let Some(column) = input.row_from {
            let records = &piece.columns[column];
            let mut decoder = Decoder::new(&Format::Json, &self.binding.decoded)?;
            for (row, &is_delete) in deletes.iter().enumerate() {
                let outcome = match bytes(records, row) {
                    Some(record) => decoder.push(record),
                    None if is_delete => decoder.push_null(),
                    None => Err(format!("`{}` is null", input.schema.columns[column].name)),
                };
                if let Err(why) = outcome {
                    decoder.push_blank();
                    bad.push((first + row, why));
                }
            }
            decoded = decoder.finish().columns().to_vec();
            missing = missing_fields(&self.binding, records, &decoded);
        }

        for (index, (bound, cells)) in
            self.binding.columns.iter().zip(&mut self.columns).enumerate()
        {
            let (array, omitted) = match bound.source {
                Source::Stream(column) => (&piece.columns[column], Vec::new()),
                Source::Decoded(column) => (&decoded[column], std::mem::take(&mut missing[column])),
            };
            let is_key = self.binding.key.contains(&index);
            let placeholder = input.keep_when_equal.as_deref().filter(|_| !is_key);
            let omitted = omissions(bound, array, placeholder, omitted);
            let complaints = cells.extend(array, bound.wire, &omitted)?.into_iter();
            // A delete sends only its key.
            let complaints = complaints.filter(|&(row, _)| is_key || !deletes[row]);
            let name = &bound.name;
            bad.extend(
                complaints.map(|(row, why)| (first + row, format!("column `{name}`: {why}"))),
            );
        }
        Ok(())
    }
}

/// A value of a `string`, `json` or `bytes` column.
fn bytes(array: &ArrayRef, row: usize) -> Option<&[u8]> {
    array.is_valid(row).then(|| match array.data_type() {
        DataType::Binary => array.as_binary::<i32>().value(row),
        _ => array.as_string::<i32>().value(row).as_bytes(),
    })
}

/// For each decoded column, the rows that leave it to its default. The decoder gives a null both
/// for that and for a `null`, so the records in which it matters are read again.
fn missing_fields(binding: &Binding, records: &ArrayRef, decoded: &[ArrayRef]) -> Vec<Vec<bool>> {
    let mut missing = vec![Vec::new(); decoded.len()];
    let mut defaulted = Vec::new();
    for bound in binding.columns.iter().filter(|bound| bound.has_default) {
        if let Source::Decoded(column) = bound.source
            && let Some(nulls) = decoded[column].nulls()
        {
            missing[column] = nulls.iter().map(|is_valid| !is_valid).collect();
            defaulted.push((column, bound.name.as_str()));
        }
    }
    for (row, record) in (0..records.len()).map(|row| bytes(records, row)).enumerate() {
        let record = record.filter(|_| defaulted.iter().any(|&(c, _)| missing[c][row]));
        let Some(record) = record.filter(|record| memchr::memmem::find(record, b"null").is_some())
        else {
            continue;
        };
        let mut jiter = Jiter::new(record);
        let mut next = jiter.next_object();
        while let Ok(Some(key)) = next {
            if let Some(&(column, _)) = defaulted.iter().find(|(_, name)| *name == key) {
                missing[column][row] = false;
            }
            if jiter.next_skip().is_err() {
                break;
            }
            next = jiter.next_key();
        }
    }
    missing
}

/// Adds to `omitted`, which has a flag for each row or is empty.
fn omissions(
    bound: &Bound,
    array: &ArrayRef,
    placeholder: Option<&str>,
    mut omitted: Vec<bool>,
) -> Vec<bool> {
    use ColumnType::{Bytes, Int32, Int64, Json, List, String};
    let mut omit = |is_omitted: &dyn Fn(usize) -> bool| {
        omitted.resize(array.len(), false);
        omitted.iter_mut().enumerate().for_each(|(row, flag)| *flag |= is_omitted(row));
    };
    if bound.default_when_null && array.null_count() > 0 {
        omit(&|row| array.is_null(row));
    }
    let Some(placeholder) = placeholder else { return omitted };
    let as_json = serde_json::Value::from(placeholder).to_string();
    let is_equal = |values: &ArrayRef, ty: &ColumnType, row| {
        bytes(values, row).is_some_and(|value| {
            value == placeholder.as_bytes() || (*ty == Json && value == as_json.as_bytes())
        })
    };
    // In a list, Debezium writes it as the only item, or as a number for each of its bytes.
    let stand_for_it = |items: ArrayRef, ty: &ColumnType| match ty {
        String | Json | Bytes => items.len() == 1 && is_equal(&items, ty, 0),
        Int32 => spells::<Int32Type>(&items, placeholder),
        Int64 => spells::<Int64Type>(&items, placeholder),
        _ => false,
    };
    match &bound.ty {
        ty @ (String | Json | Bytes) => omit(&|row| is_equal(array, ty, row)),
        List(item) => {
            let lists = array.as_list::<i32>();
            omit(&|row| lists.is_valid(row) && stand_for_it(lists.value(row), item));
        }
        _ => {}
    }
    omitted
}

fn spells<T: ArrowPrimitiveType<Native: From<u8>>>(numbers: &ArrayRef, text: &str) -> bool {
    numbers.as_primitive::<T>().iter().eq(text.bytes().map(|byte| Some(T::Native::from(byte))))
}
