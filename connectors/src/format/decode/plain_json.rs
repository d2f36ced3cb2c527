//! The short way through a JSON record. It takes the names, whole numbers and unescaped strings of
//! the outermost object a word at a time, and hands every other value to `json`.
//!
//! It judges nothing. At anything unusual it gives up, and `json` reads the record from its start.

use super::builder::Builder;
use super::fields::Fields;
use super::json;

const ONES: u64 = u64::from_le_bytes([1; 8]);
const TOPS: u64 = 0x80 * ONES;
/// So many digits cannot overflow.
const MAX_DIGITS: usize = 16;
const POWERS: [u64; 9] = [1, 10, 100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];

/// A short name with its quotes and its colon, which one comparison finds.
#[derive(Clone, Copy)]
pub struct Label {
    bytes: u128,
    mask: u128,
    len: usize,
}

impl Label {
    pub fn new(key: &[u8]) -> Option<Self> {
        let (len, mut bytes) = (key.len() + 3, [b'"'; 16]);
        *bytes.get_mut(len - 1)? = b':';
        bytes[1..=key.len()].copy_from_slice(key);
        let mask = u128::MAX >> (8 * (16 - len));
        Some(Self { bytes: u128::from_le_bytes(bytes) & mask, mask, len })
    }

    #[inline]
    fn strip<'a>(&self, text: &'a [u8]) -> Option<&'a [u8]> {
        let start = u128::from_le_bytes(*text.first_chunk()?);
        (start & self.mask == self.bytes).then(|| &text[self.len..])
    }
}

/// Reads one object, which is valid UTF-8, as `row`. If it gives up, part of the row may be left.
#[inline]
pub fn read_record(
    record: &[u8],
    fields: &mut Fields,
    row: usize,
    tape: &mut Vec<u8>,
) -> Option<()> {
    let mut rest = record.strip_prefix(b"{")?;
    for place in 0.. {
        let index;
        (index, rest) = name(after_space(rest), fields, place)?;
        let builder = index.map(|index| &mut fields.builders[index]);
        if builder.as_ref().is_some_and(|builder| builder.len() > row) {
            return None;
        }
        match value(after_space(rest), builder, tape)? {
            [b',', more @ ..] => rest = more,
            [b'}'] | [b'}', b'\n'] | [b'}', b'\r'] | [b'}', b'\r', b'\n'] => break,
            _ => return None,
        }
    }
    fields.objects += 1;
    Some(())
}

#[inline]
fn after_space(text: &[u8]) -> &[u8] {
    text.strip_prefix(b" ").unwrap_or(text)
}

/// Returns the column that it fills, and what follows its colon.
#[inline]
fn name<'a>(
    text: &'a [u8],
    fields: &mut Fields,
    place: usize,
) -> Option<(Option<usize>, &'a [u8])> {
    if let Some((label, index)) = fields.expected(place)
        && let Some(rest) = label.strip(text)
    {
        return Some((index, rest));
    }
    let (key, rest) = string(text)?;
    Some((fields.find(place, key), rest.strip_prefix(b":")?))
}

/// Returns what follows it.
#[inline]
fn value<'a>(
    text: &'a [u8],
    builder: Option<&mut Builder>,
    tape: &mut Vec<u8>,
) -> Option<&'a [u8]> {
    if builder.as_ref().is_none_or(|builder| !builder.holds_json()) {
        if let Some((contents, rest)) = string(text) {
            builder.map_or(Ok(()), |builder| builder.push_text(contents)).ok()?;
            return Some(rest);
        }
        if let Some((number, len)) = whole_number(text) {
            builder.map_or(Ok(()), |builder| builder.push_whole(number, &text[..len])).ok()?;
            return Some(&text[len..]);
        }
    }
    json::read_member(text, builder, tape)
}

/// The next eight bytes, with zeros past the end.
#[inline]
fn word(text: &[u8], at: usize) -> u64 {
    let rest = text.get(at..).unwrap_or_default();
    match (rest.first_chunk(), text.last_chunk()) {
        (Some(&bytes), _) => u64::from_le_bytes(bytes),
        (_, Some(&last)) => u64::from_le_bytes(last).unbounded_shr(64 - 8 * rest.len() as u32),
        _ => rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    }
}

/// Its lowest set bit is in the first byte that is under `limit`. The others mean nothing.
#[inline]
fn under(word: u64, limit: u8) -> u64 {
    word.wrapping_sub(ONES * u64::from(limit)) & !word & TOPS
}

/// The contents of a string that has no escapes, and what follows it.
#[inline]
fn string(text: &[u8]) -> Option<(&[u8], &[u8])> {
    if text.first() != Some(&b'"') {
        return None;
    }
    let mut at = 1;
    loop {
        let word = word(text, at);
        let is = |byte: u8| under(word ^ (ONES * u64::from(byte)), 1);
        let stops = under(word, b' ') | is(b'"') | is(b'\\');
        if stops != 0 {
            let end = at + stops.trailing_zeros() as usize / 8;
            return (text.get(end) == Some(&b'"')).then(|| (&text[1..end], &text[end + 1..]));
        }
        at += 8;
    }
}

/// Its value and its length, if a comma or a brace follows at once.
#[inline]
fn whole_number(text: &[u8]) -> Option<(i64, usize)> {
    let sign = usize::from(text.first() == Some(&b'-'));
    let (mut value, mut count) = digits(word(text, sign));
    if count == 8 {
        let (low, more) = digits(word(text, sign + 8));
        (value, count) = (value * POWERS[more] + low, 8 + more);
    }
    let is_whole = (1..=MAX_DIGITS).contains(&count)
        && matches!(text.get(sign + count), Some(b',' | b'}'))
        && (count == 1 || text[sign] != b'0');
    is_whole.then(|| (if sign == 0 { value as i64 } else { -(value as i64) }, sign + count))
}

/// The value of a word's leading digits, and how many they are.
#[inline]
fn digits(word: u64) -> (u64, usize) {
    let values = word ^ (ONES * u64::from(b'0'));
    let others = (values.wrapping_add(ONES * (0x80 - 10)) | values) & TOPS;
    let count = others.trailing_zeros() / 8;
    // Neighbours are joined three times over, into pairs, fours and all eight.
    let ones = values.unbounded_shl(64 - 8 * count);
    let pairs = (ones * 10 + (ones >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    (fours.wrapping_mul(10_000).wrapping_add(fours >> 32) & 0xffff_ffff, count as usize)
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};
    use tailrace_model::schema::{Column, ColumnType};

    use super::*;

    const NAMES: &[&str] =
        &["n", "t", "text", "x", "j", "thirteen_long", "fourteen_long_", "é", ""];
    #[rustfmt::skip]
    const VALUES: &[&str] = &[
        "0", "-0", "7", "-12", "007", "-", "99999999", "100000000", "1735689600000", "1.5", "1e3",
        "9999999999999999", "-12345678901234567", "9223372036854775808", "null", "true", "[1,2]",
        r#"{"n":1}"#, r#""""#, r#""12""#, r#""seven_7""#, r#""eight_88""#, r#""a\"b""#, r#""\u00e9""#,
        r#""żółć, with more than sixteen bytes}""#,
    ];

    fn fields() -> Fields {
        use ColumnType::{Float64, Int32, Int64, Json, String, Timestamp};
        let types = [Int64, Timestamp, String, Float64, Json, Int32, Int64];
        let columns: Vec<_> = NAMES.iter().zip(types).map(|(n, ty)| Column::new(*n, ty)).collect();
        Fields::new(&columns).unwrap()
    }

    fn record(rng: &mut StdRng) -> Vec<u8> {
        let (comma, colon) = *[(",", ":"), (", ", ": ")].choose(rng).unwrap();
        let members = (0..rng.random_range(0..5)).map(|place| {
            let name = if rng.random() { NAMES[place] } else { NAMES.choose(rng).unwrap() };
            format!("\"{name}\"{colon}{}", VALUES.choose(rng).unwrap())
        });
        let mut record = format!("{{{}}}", members.collect::<Vec<_>>().join(comma)).into_bytes();
        let at = rng.random_range(0..=record.len());
        match rng.random_range(0..6) {
            0 => record.insert(at, *b"\"\\,:{}/0 \t\n\0-.".choose(rng).unwrap()),
            1 => record.truncate(at),
            _ => {}
        }
        record
    }

    #[test]
    fn what_it_accepts_is_what_the_general_reader_makes_of_it() {
        let (mut rng, mut tape) = (StdRng::seed_from_u64(1), Vec::new());
        let (mut short, mut general, mut accepted) = (fields(), fields(), 0);
        for _ in 0..50_000 {
            let record = record(&mut rng);
            let Ok(text) = std::str::from_utf8(&record) else { continue };
            if read_record(&record, &mut short, 0, &mut tape).is_none() {
                short.truncate(0);
                continue;
            }
            accepted += 1;
            assert!(json::read_record(&record, &mut general, 0, &mut tape).is_ok(), "{text}");
            short.fill(0);
            general.fill(0);
            assert_eq!(short.finish(), general.finish(), "{text}");
        }
        assert!(accepted > 5_000, "{accepted}");
    }

    #[test]
    fn whole_numbers_of_every_length_have_their_value() {
        for len in 1..=MAX_DIGITS {
            for number in ["9999999999999999", "1234567890123456", "1000000000000000"] {
                for text in [number[..len].to_owned(), format!("-{}", &number[..len])] {
                    let read = whole_number(format!("{text}}}").as_bytes());
                    assert_eq!(read, Some((text.parse().unwrap(), text.len())));
                }
            }
        }
    }
}
