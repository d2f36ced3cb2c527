//! One column's values in PostgreSQL's binary form, which `COPY` and arrays share: a length, or
//! -1 for a null, and then the bytes.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Float64Type, Int32Type, Int64Type,
    TimestampMicrosecondType, UInt64Type,
};
use tailrace_model::fault::Fault;

use super::types::Wire;
use crate::format::as_text;

pub const NULL: [u8; 4] = (-1_i32).to_be_bytes();
/// From 1970 to 2000, where PostgreSQL's time starts.
const EPOCH_DAYS: i32 = 10_957;
const EPOCH_MICROS: i64 = EPOCH_DAYS as i64 * 86_400_000_000;
const JSONB_VERSION: u8 = 1;
const OUT_OF_RANGE: &str = "the value is out of range for the column's type";

/// Why a value cannot be sent.
pub type Complaint = &'static str;
type Written = Result<(), Complaint>;

#[derive(Debug)]
pub struct Cells {
    data: Vec<u8>,
    /// Where each cell ends, after a leading zero.
    ends: Vec<usize>,
    /// Whether any is empty, which leaves its value to the table.
    pub has_omissions: bool,
}

/// One array on its way into cells.
struct Filling<'a> {
    cells: &'a mut Cells,
    array: &'a ArrayRef,
    omitted: &'a [bool],
    bad: Vec<(usize, Complaint)>,
}

impl Cells {
    pub fn new() -> Self {
        Self { data: Vec::new(), ends: vec![0], has_omissions: false }
    }

    #[inline]
    pub fn get(&self, row: usize) -> &[u8] {
        &self.data[self.ends[row]..self.ends[row + 1]]
    }

    /// Adds a cell a row, and returns the rows that have no such form, whose cells are null.
    /// `omitted` has a flag for each row, or is empty.
    pub fn extend(
        &mut self,
        array: &ArrayRef,
        wire: Wire,
        omitted: &[bool],
    ) -> Result<Vec<(usize, Complaint)>, Fault> {
        self.has_omissions |= omitted.contains(&true);
        self.ends.reserve(array.len());
        let mut filling = Filling { cells: self, array, omitted, bad: Vec::new() };
        match (array.data_type(), wire) {
            (DataType::Boolean, Wire::Bool) => {
                let values = array.as_boolean();
                filling.each(|row, out| put(out, [u8::from(values.value(row))]));
            }
            (DataType::Utf8, _) => {
                let values = array.as_string::<i32>();
                filling.each(|row, out| text(values.value(row).as_bytes(), wire, out));
            }
            (DataType::Binary, _) => {
                let values = array.as_binary::<i32>();
                filling.each(|row, out| text(values.value(row), wire, out));
            }
            (DataType::List(_), Wire::Literal) => filling.literals()?,
            (_, Wire::Text | Wire::Jsonb | Wire::Parsed) => {
                let values = as_text(array)?;
                filling.each(|row, out| text(values.get(row).unwrap_or_default(), wire, out));
            }
            (DataType::Int32, _) => filling.values::<Int32Type>(|v, out| integer(v, wire, out)),
            (DataType::Int64, _) => filling.values::<Int64Type>(|v, out| integer(v, wire, out)),
            (DataType::UInt64, _) => filling.values::<UInt64Type>(|v, out| integer(v, wire, out)),
            (DataType::Float64, _) => filling.values::<Float64Type>(|v, out| float(v, wire, out)),
            (DataType::Decimal128(_, scale), _) => {
                filling.values::<Decimal128Type>(|v, out| numeric(v, scale.unsigned_abs(), out));
            }
            (DataType::Date32, _) => filling.values::<Date32Type>(|days, out| {
                put(out, days.checked_sub(EPOCH_DAYS).ok_or(OUT_OF_RANGE)?.to_be_bytes())
            }),
            (DataType::Timestamp(..), _) => filling.values::<TimestampMicrosecondType>(|t, out| {
                put(out, t.checked_sub(EPOCH_MICROS).ok_or(OUT_OF_RANGE)?.to_be_bytes())
            }),
            (other, _) => {
                let message = format!("values of type {other} cannot be written as {wire:?}");
                return Err(Fault::needs_person("internal", message));
            }
        }
        Ok(filling.bad)
    }
}

impl Filling<'_> {
    #[inline]
    fn each(&mut self, mut write: impl FnMut(usize, &mut Vec<u8>) -> Written) {
        let (Cells { data, ends, .. }, nulls) = (&mut *self.cells, self.array.nulls());
        for row in 0..self.array.len() {
            if self.omitted.get(row) != Some(&true) {
                data.extend_from_slice(&NULL);
                let start = data.len();
                if nulls.is_none_or(|nulls| nulls.is_valid(row)) {
                    match write(row, data) {
                        Ok(()) => {
                            let length = (data.len() - start) as u32;
                            data[start - 4..start].copy_from_slice(&length.to_be_bytes());
                        }
                        Err(complaint) => {
                            data.truncate(start);
                            self.bad.push((row, complaint));
                        }
                    }
                }
            }
            ends.push(data.len());
        }
    }

    fn values<T: ArrowPrimitiveType>(
        &mut self,
        write: impl Fn(T::Native, &mut Vec<u8>) -> Written,
    ) {
        let values = self.array.as_primitive::<T>().values();
        self.each(|row, out| write(values[row], out));
    }

    fn literals(&mut self) -> Result<(), Fault> {
        let list = self.array.as_list::<i32>();
        let offsets = list.value_offsets();
        // A slice of a list still holds every item of the whole.
        let (first, end) = (offsets[0] as usize, offsets[list.len()] as usize);
        let items = as_text(&list.values().slice(first, end - first))?;
        let are_bytes = list.value_type() == DataType::Binary;
        self.each(|row, out| {
            out.push(b'{');
            for item in offsets[row]..offsets[row + 1] {
                if item > offsets[row] {
                    out.push(b',');
                }
                array_item(items.get(item as usize - first), are_bytes, out)?;
            }
            put(out, *b"}")
        });
        Ok(())
    }
}

#[inline]
fn put<const N: usize>(out: &mut Vec<u8>, bytes: [u8; N]) -> Written {
    out.extend_from_slice(&bytes);
    Ok(())
}

#[inline]
fn text(value: &[u8], wire: Wire, out: &mut Vec<u8>) -> Written {
    match wire {
        Wire::Uuid => return uuid(value, out),
        Wire::Bytea => {}
        Wire::Jsonb => check_text(value).and_then(|()| put(out, [JSONB_VERSION]))?,
        _ => check_text(value)?,
    }
    out.extend_from_slice(value);
    Ok(())
}

#[inline]
fn check_text(value: &[u8]) -> Written {
    memchr::memchr(0, value).map_or(Ok(()), |_| Err("PostgreSQL cannot store a NUL in text"))
}

fn array_item(item: Option<&[u8]>, is_bytes: bool, out: &mut Vec<u8>) -> Written {
    const HEX: &[u8; 16] = b"0123456789abcdef";
    let Some(item) = item else { return put(out, *b"NULL") };
    out.push(b'"');
    if is_bytes {
        out.extend_from_slice(br"\\x");
        out.extend(item.iter().flat_map(|byte| [byte >> 4, byte & 15]).map(|n| HEX[n as usize]));
    } else {
        check_text(item)?;
        for &byte in item {
            if matches!(byte, b'"' | b'\\') {
                out.push(b'\\');
            }
            out.push(byte);
        }
    }
    put(out, *b"\"")
}

fn uuid(text: &[u8], out: &mut Vec<u8>) -> Written {
    const NOT_ONE: &str = "the value is not a UUID";
    let bare = text.strip_prefix(b"{").and_then(|text| text.strip_suffix(b"}")).unwrap_or(text);
    let (mut value, mut digits) = (0_u128, 0);
    for &byte in bare.iter().filter(|&&byte| byte != b'-') {
        value = value << 4 | u128::from(char::from(byte).to_digit(16).ok_or(NOT_ONE)?);
        digits += 1;
    }
    if digits == 32 { put(out, value.to_be_bytes()) } else { Err(NOT_ONE) }
}

#[inline]
fn integer(value: impl Into<i128>, wire: Wire, out: &mut Vec<u8>) -> Written {
    let value = value.into();
    match wire {
        Wire::Int2 => put(out, i16::try_from(value).or(Err(OUT_OF_RANGE))?.to_be_bytes()),
        Wire::Int4 => put(out, i32::try_from(value).or(Err(OUT_OF_RANGE))?.to_be_bytes()),
        Wire::Int8 => put(out, i64::try_from(value).or(Err(OUT_OF_RANGE))?.to_be_bytes()),
        Wire::Numeric => numeric(value, 0, out),
        _ => float(value as f64, wire, out),
    }
}

#[inline]
fn float(value: f64, wire: Wire, out: &mut Vec<u8>) -> Written {
    match (wire, value as f32) {
        (Wire::Float4, narrow) if narrow.is_infinite() && value.is_finite() => Err(OUT_OF_RANGE),
        (Wire::Float4, narrow) => put(out, narrow.to_be_bytes()),
        _ => put(out, value.to_be_bytes()),
    }
}

/// Digits in base 10,000, with the decimal point between two of them.
fn numeric(value: i128, scale: u8, out: &mut Vec<u8>) -> Written {
    const NEGATIVE: u16 = 0x4000;
    // Dividing 128 bits is slow, and most values need only 64.
    let divide = |value: u128, by: u16| match u64::try_from(value) {
        Ok(small) => (u128::from(small / u64::from(by)), (small % u64::from(by)) as u16),
        Err(_) => (value / u128::from(by), (value % u128::from(by)) as u16),
    };
    let (mut rest, mut digits, mut count) = (value.unsigned_abs(), [0_u16; 11], 0);
    if let places @ 1.. = u32::from(scale % 4) {
        let (high, low) = divide(rest, 10_u16.pow(places));
        (rest, digits[0], count) = (high, low * 10_u16.pow(4 - places), 1);
    }
    while rest > 0 {
        (rest, digits[count]) = divide(rest, 10_000);
        count += 1;
    }
    let weight = count as i16 - i16::from(scale.div_ceil(4)) - 1;
    let sign = if value < 0 { NEGATIVE } else { 0 };
    let header = [count as u16, weight.cast_unsigned(), sign, scale.into()];
    header.iter().chain(digits[..count].iter().rev()).try_for_each(|n| put(out, n.to_be_bytes()))
}
