//! JSON to columns, in one pass. Values that no column wants are checked and skipped.
//!
//! A value that does not suit its column is still read to its end. The rest of the record then
//! gets its say: it may be malformed, which is the better explanation, or repeat the key.

use jiter::{Jiter, JiterError, JiterErrorType, Peek};

use super::builder::{Builder, Values};
use super::fields::Fields;
use super::problem::{Problem, excerpt};
use crate::format::compact_json;

pub const MAX_NESTING: usize = 128;

/// Reads one object, which is valid UTF-8, as `row`.
pub fn read_record(
    record: &[u8],
    fields: &mut Fields,
    row: usize,
    tape: &mut Vec<u8>,
) -> Result<(), Problem> {
    read_whole(record, tape, |jiter| match jiter.peek() {
        Ok(Peek::Object) => read_object(jiter, fields, row, 1),
        _ => Err(not_an_object(record)),
    })
    .map_err(|problem| name_non_finite(problem, record))
}

/// Python writes floats that are not finite as bare words, which JSON does not have.
#[cold]
fn name_non_finite(problem: Problem, record: &[u8]) -> Problem {
    let parses = |mut jiter: Jiter| jiter.next_skip().and_then(|()| jiter.finish()).is_ok();
    if parses(Jiter::new(record)) || !parses(Jiter::new(record).with_allow_inf_nan()) {
        return problem;
    }
    Problem::malformed(
        "malformed JSON: it has a bare NaN or Infinity: write null, or put it in quotes",
    )
}

/// Reads a CSV field that holds JSON.
pub fn read_text(text: &[u8], builder: &mut Builder, tape: &mut Vec<u8>) -> Result<(), Problem> {
    read_whole(text, tape, |jiter| {
        let peek = jiter.peek()?;
        read_value(jiter, peek, builder, 1)
    })
}

/// Reads or skips the value that `text` starts with, in a record's outermost object. Returns what
/// follows it, unless it is at fault.
pub fn read_member<'a>(
    text: &'a [u8],
    builder: Option<&mut Builder>,
    tape: &mut Vec<u8>,
) -> Option<&'a [u8]> {
    let mut jiter = Jiter::with_tape(text, std::mem::take(tape));
    let read = jiter.peek().map_err(Problem::from).and_then(|peek| match builder {
        Some(builder) => read_value(&mut jiter, peek, builder, 1),
        None => skip(&mut jiter, peek, 1),
    });
    let end = jiter.current_index();
    *tape = jiter.into_tape();
    read.ok().and(text.get(end..))
}

#[inline]
fn read_whole(
    text: &[u8],
    tape: &mut Vec<u8>,
    read: impl FnOnce(&mut Jiter) -> Result<(), Problem>,
) -> Result<(), Problem> {
    let mut jiter = Jiter::with_tape(text, std::mem::take(tape));
    let result = match read(&mut jiter) {
        Err(problem) if problem.is_malformed() => Err(problem),
        result => jiter.finish().map_err(Problem::from).and(result),
    };
    *tape = jiter.into_tape();
    result
}

/// `depth` counts the objects and arrays that are open, this one included.
fn read_object(
    jiter: &mut Jiter,
    fields: &mut Fields,
    row: usize,
    depth: usize,
) -> Result<(), Problem> {
    check_depth(depth)?;
    fields.objects += 1;
    let mut unsuitable: Vec<(usize, Problem)> = Vec::new();
    let mut place = 0;
    let mut next = jiter.next_object_bytes()?;
    while let Some(key) = next {
        let index = fields.find(place, key);
        let peek = jiter.peek()?;
        if let Some(index) = index {
            let builder = &mut fields.builders[index];
            if builder.len() > row {
                builder.truncate(row);
                unsuitable.retain(|(earlier, _)| *earlier != index);
            }
            match read_value(jiter, peek, builder, depth) {
                Ok(()) => {}
                Err(problem) if problem.is_malformed() => return Err(problem),
                Err(problem) => {
                    builder.truncate(row);
                    builder.push_null();
                    unsuitable.push((index, problem));
                }
            }
        } else {
            skip(jiter, peek, depth)?;
        }
        place += 1;
        next = jiter.next_key_bytes()?;
    }
    if unsuitable.is_empty() {
        return Ok(());
    }
    let (index, problem) = unsuitable.swap_remove(0);
    Err(problem.within(&fields.names[index]))
}

#[inline]
fn read_value(
    jiter: &mut Jiter,
    peek: Peek,
    builder: &mut Builder,
    depth: usize,
) -> Result<(), Problem> {
    match peek {
        Peek::Null => {
            jiter.known_null()?;
            builder.push_null();
            Ok(())
        }
        _ if builder.holds_json() => read_nested(jiter, peek, builder, depth),
        Peek::String => builder.push_text(jiter.known_str()?.as_bytes()),
        Peek::Array | Peek::Object => Err(builder.wrong_kind(span(jiter, peek, depth)?)),
        _ if peek.is_num() => builder.push_literal(jiter.known_number_bytes(peek)?),
        _ => builder.push_literal(span(jiter, peek, depth)?),
    }
}

fn read_nested(
    jiter: &mut Jiter,
    peek: Peek,
    builder: &mut Builder,
    depth: usize,
) -> Result<(), Problem> {
    let row = builder.len();
    match (&mut builder.values, peek) {
        (Values::Json(offsets, data), _) => {
            compact_json(span(jiter, peek, depth)?, data);
            offsets.push(data.len())?;
        }
        (Values::List(offsets, items, _), Peek::Array) => {
            read_array(jiter, items, depth + 1)?;
            offsets.push(items.len())?;
        }
        (Values::Struct(fields, _), Peek::Object) => {
            read_object(jiter, fields, row, depth + 1)?;
            fields.complete(row)?;
        }
        _ => return Err(builder.wrong_kind(span(jiter, peek, depth)?)),
    }
    builder.end_value();
    Ok(())
}

fn read_array(jiter: &mut Jiter, items: &mut Builder, depth: usize) -> Result<(), Problem> {
    check_depth(depth)?;
    let mut result = Ok(());
    let mut place = 0;
    let mut next = jiter.known_array()?;
    while let Some(peek) = next {
        if result.is_err() {
            skip(jiter, peek, depth)?;
        } else if let Err(problem) = read_value(jiter, peek, items, depth) {
            if problem.is_malformed() {
                return Err(problem);
            }
            result = Err(problem.within(&format!("[{place}]")));
        }
        place += 1;
        next = jiter.array_step()?;
    }
    result
}

/// Skips a value, and returns its text.
pub fn span<'j>(jiter: &mut Jiter<'j>, peek: Peek, depth: usize) -> Result<&'j [u8], Problem> {
    let start = jiter.current_index();
    skip(jiter, peek, depth)?;
    Ok(jiter.slice_to_current(start))
}

#[inline]
fn skip(jiter: &mut Jiter, peek: Peek, depth: usize) -> Result<(), Problem> {
    match peek {
        Peek::Array | Peek::Object => skip_container(jiter, peek, depth + 1),
        _ => Ok(jiter.known_skip(peek)?),
    }
}

/// jiter can do this itself, but only under its own limit on nesting.
fn skip_container(jiter: &mut Jiter, peek: Peek, depth: usize) -> Result<(), Problem> {
    check_depth(depth)?;
    if peek == Peek::Array {
        let mut next = jiter.known_array()?;
        while let Some(peek) = next {
            skip(jiter, peek, depth)?;
            next = jiter.array_step()?;
        }
    } else {
        let mut more = jiter.next_object_bytes()?.is_some();
        while more {
            let peek = jiter.peek()?;
            skip(jiter, peek, depth)?;
            more = jiter.next_key_bytes()?.is_some();
        }
    }
    Ok(())
}

#[inline]
fn check_depth(depth: usize) -> Result<(), Problem> {
    if depth > MAX_NESTING {
        return Err(Problem::malformed(format!("the JSON is nested over {MAX_NESTING} deep")));
    }
    Ok(())
}

#[cold]
pub fn not_an_object(record: &[u8]) -> Problem {
    Problem::malformed(match record.trim_ascii() {
        [] => "the record is empty, not a JSON object".to_owned(),
        [0, _, _, _, _, _, ..] => "the record starts with a zero byte, as those framed for a \
                                   schema registry do, and is not a JSON object: check the source's \
                                   `format`"
            .to_owned(),
        text => format!("{} is not a JSON object: check the source's `format`", excerpt(text)),
    })
}

impl From<JiterError> for Problem {
    #[cold]
    fn from(error: JiterError) -> Self {
        let at = error.index + 1;
        let what = match error.error_type {
            JiterErrorType::JsonError(error) => error.to_string(),
            JiterErrorType::WrongType { .. } => "expected a value".to_owned(),
        };
        Self::malformed(if what.starts_with("EOF") {
            "malformed JSON: it is cut off before its end".to_owned()
        } else {
            format!("malformed JSON at byte {at}: {what}")
        })
    }
}
