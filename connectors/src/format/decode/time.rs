//! Timestamps and dates from text and numbers.

use std::ops::RangeInclusive;

use chrono::format::{Fixed, Item, Parsed, StrftimeItems};
use chrono::{DateTime, NaiveDate, NaiveTime, Offset, TimeDelta, TimeZone};
use chrono_tz::Tz;
use tailrace_model::schema::{Column, TimestampUnit};
use tailrace_model::time::{DAY, MILLISECOND, Micros, SECOND};

use super::number::{NumberError, Scaled, plain_integer, scaled, split_digits};
use super::problem::Problem;

/// 0001-01-01 to 9999-12-31: what RFC 3339, databases and the SDKs' languages can all hold.
const YEARS: RangeInclusive<Micros> = -719_162 * DAY..=2_932_897 * DAY - 1;
/// Where the seconds of 2001 to 2096 land when they are read as milliseconds.
const SECONDS_AS_MILLISECONDS: RangeInclusive<Micros> = 1_000_000 * SECOND..=4_000_000 * SECOND;

/// Reads one column's times, by its `unit`, `format` and `timezone`.
pub struct TimeReader {
    unit: Option<TimestampUnit>,
    pattern: Option<(String, Vec<Item<'static>>)>,
    zone: Option<Tz>,
    /// A number that was probably meant as seconds has been read as milliseconds.
    pub saw_seconds: bool,
}

/// A time as it was written.
struct Written {
    /// The clock's reading, as if the clock were in UTC.
    local: Micros,
    /// How far the text says that clock is ahead of UTC.
    offset: Option<Micros>,
}

impl TimeReader {
    pub fn new(column: &Column) -> Result<Self, String> {
        let pattern = column.format.as_ref().map(|format| {
            let refuse = |why| format!("column `{}`: the format `{format}` {why}", column.name);
            let items = StrftimeItems::new(format)
                .parse_to_owned()
                .map_err(|_| refuse("is not a strftime pattern, such as %d/%m/%Y %H:%M"))?;
            // chrono would skip the name, and so read every zone as UTC.
            if items.contains(&Item::Fixed(Fixed::TimezoneName)) {
                return Err(refuse("has %Z, but zone names are ambiguous: use %z or `timezone`"));
            }
            Ok((format.clone(), items))
        });
        let pattern = pattern.transpose()?;
        Ok(Self { unit: column.unit, pattern, zone: column.timezone, saw_seconds: false })
    }

    pub fn unit(&self) -> Option<TimestampUnit> {
        self.unit
    }

    /// From a format that has a type for times. One that `is_local` is in the column's zone.
    pub fn instant(&self, time: Micros, is_local: bool) -> Result<Micros, Problem> {
        let offset = self.zone.filter(|_| is_local && YEARS.contains(&time));
        let utc = time - offset.and_then(|zone| zone_offset(zone, time)).unwrap_or(0);
        match YEARS.contains(&utc) {
            true => Ok(utc),
            false => Err(outside_years(format!("{time} microseconds").as_bytes(), "")),
        }
    }

    /// From a format that has a type for dates.
    pub fn day(&self, days: i64) -> Result<i32, Problem> {
        match YEARS.contains(&days.saturating_mul(DAY)) {
            true => Ok(days as i32),
            false => Err(outside_years(format!("{days} days").as_bytes(), "")),
        }
    }

    /// From a JSON number.
    #[inline]
    pub fn timestamp_of_number(&mut self, text: &[u8]) -> Result<Micros, Problem> {
        if self.pattern.is_some() && self.unit.is_none() {
            return self.timestamp(text);
        }
        self.count(text)
    }

    /// As `timestamp_of_number`, where `text` is known to be `number`.
    #[inline]
    pub fn timestamp_of_whole(&mut self, number: i64, text: &[u8]) -> Result<Micros, Problem> {
        let is_plain = self.pattern.is_none() && self.unit.is_none();
        match number.checked_mul(MILLISECOND).filter(|_| is_plain) {
            Some(time) if time > *SECONDS_AS_MILLISECONDS.end() && time <= *YEARS.end() => Ok(time),
            _ => self.timestamp_of_number(text),
        }
    }

    pub fn timestamp(&mut self, text: &[u8]) -> Result<Micros, Problem> {
        let written = match &self.pattern {
            Some((format, items)) => match by_pattern(text, items) {
                Some(written) => written,
                None if self.unit.is_some() && scaled(text, 0).is_ok() => return self.count(text),
                None => return Err(mismatch(text, format)),
            },
            None => match iso_8601(text) {
                Some(written) => written,
                None if self.unit.is_none() && is_compact_date(text) => {
                    return Err(Problem::value(
                        text,
                        "is ambiguous, as it may be a date or a count of milliseconds: give the \
                         column a `format`, such as \"%Y%m%d\", or a `unit`",
                    ));
                }
                None => return self.count(text),
            },
        };
        let offset = written.offset.or_else(|| zone_offset(self.zone?, written.local));
        let time = written.local - offset.unwrap_or(0);
        if YEARS.contains(&time) { Ok(time) } else { Err(outside_years(text, "")) }
    }

    /// Days since the Unix epoch.
    pub fn date(&self, text: &[u8]) -> Result<i32, Problem> {
        let local = match &self.pattern {
            Some((format, items)) => {
                by_pattern(text, items).ok_or_else(|| mismatch(text, format))?.local
            }
            None => {
                match iso_8601(text).map(|written| written.local).or_else(|| basic_date(text)) {
                    Some(local) if local % DAY == 0 => local,
                    Some(_) => {
                        let complaint = "has a time of day: declare the column as timestamp";
                        return Err(Problem::value(text, complaint));
                    }
                    None => return Err(unreadable(text, "date, such as 2024-01-31")),
                }
            }
        };
        if !YEARS.contains(&local) {
            return Err(outside_years(text, ""));
        }
        Ok(local.div_euclid(DAY) as i32)
    }

    /// A number of units since the Unix epoch, rounded down to a microsecond.
    #[inline]
    fn count(&mut self, text: &[u8]) -> Result<Micros, Problem> {
        let (scale, factor) = match self.unit {
            Some(TimestampUnit::Seconds) => (6, Some(1_000_000)),
            Some(TimestampUnit::Milliseconds) | None => (3, Some(1_000)),
            Some(TimestampUnit::Microseconds) => (0, Some(1)),
            Some(TimestampUnit::Nanoseconds) => (-3, None),
        };
        let time = match factor.zip(plain_integer(text)) {
            Some((factor, count)) => count.checked_mul(factor),
            None => match scaled(text, scale) {
                Ok(Scaled { value, rest }) => (value - i128::from(rest < 0)).try_into().ok(),
                Err(NumberError::Range) => None,
                Err(NumberError::Syntax) => {
                    return Err(unreadable(text, "timestamp, such as 2024-01-31T09:30:00Z"));
                }
            },
        };
        let time = time.filter(|time| YEARS.contains(time)).ok_or_else(|| {
            outside_years(text, ": check the column's `unit`, which is milliseconds by default")
        })?;
        self.saw_seconds |= self.unit.is_none() && SECONDS_AS_MILLISECONDS.contains(&time);
        Ok(time)
    }
}

/// A local time that happens twice, or not at all, takes the offset from before the clocks changed.
fn zone_offset(zone: Tz, local: Micros) -> Option<Micros> {
    let local = DateTime::from_timestamp_micros(local)?.naive_utc();
    let offset = match zone.offset_from_local_datetime(&local).earliest() {
        Some(offset) => offset,
        None => zone.offset_from_utc_datetime(&local.checked_sub_signed(TimeDelta::days(1))?),
    };
    Some(Micros::from(offset.fix().local_minus_utc()) * SECOND)
}

fn by_pattern(text: &[u8], items: &[Item<'static>]) -> Option<Written> {
    let mut parsed = Parsed::new();
    chrono::format::parse(&mut parsed, std::str::from_utf8(text).ok()?, items.iter()).ok()?;
    if parsed.timestamp().is_some() {
        let utc = parsed.to_naive_datetime_with_offset(0).ok()?.and_utc();
        return Some(Written { local: utc.timestamp_micros(), offset: Some(0) });
    }
    // chrono's %Y would take `24` for the year 24.
    if parsed.year().is_some_and(|year| (0..100).contains(&year))
        && memchr::memmem::find(text, format!("{:04}", parsed.year()?).as_bytes()).is_none()
    {
        return None;
    }
    // Parts that the pattern leaves out are the start of the period that it names.
    let by_week = parsed.isoweek().or(parsed.week_from_mon()).or(parsed.week_from_sun());
    if parsed.day().or(parsed.ordinal()).or(by_week).is_none() {
        parsed.set_month(parsed.month().unwrap_or(1).into()).ok()?;
        parsed.set_day(1).ok()?;
    }
    let time = match (parsed.hour_mod_12(), parsed.minute()) {
        (None, None) => NaiveTime::MIN,
        (_, minute) => {
            parsed.set_minute(minute.unwrap_or(0).into()).ok()?;
            parsed.to_naive_time().ok()?
        }
    };
    let local = parsed.to_naive_date().ok()?.and_time(time).and_utc().timestamp_micros();
    Some(Written { local, offset: parsed.offset().map(|seconds| Micros::from(seconds) * SECOND) })
}

/// RFC 3339, and the other usual spellings: one pass over the bytes, with no allocation.
fn iso_8601(text: &[u8]) -> Option<Written> {
    let (midnight, rest) = match text {
        [a, b, c, d, first @ (b'-' | b'/'), e, f, second, g, h, rest @ ..] if first == second => {
            (basic_date(&[*a, *b, *c, *d, *e, *f, *g, *h])?, rest)
        }
        [_, _, _, _, _, _, _, _, b'T', ..] => (basic_date(&text[..8])?, &text[8..]),
        _ => return None,
    };
    let (time, rest) = match rest {
        [] => return Some(Written { local: midnight, offset: None }),
        [b'T' | b't' | b' ', rest @ ..] => time_of_day(rest)?,
        _ => return None,
    };
    let offset = match rest.strip_prefix(b" ").unwrap_or(rest) {
        b"" => None,
        b"Z" | b"z" | b"UTC" | b"GMT" => Some(0),
        zone => Some(utc_offset(zone)?),
    };
    Some(Written { local: midnight + time, offset })
}

/// The midnight of `YYYYMMDD`.
#[inline]
fn basic_date(text: &[u8]) -> Option<Micros> {
    let (century, rest) = two_digits(text)?;
    let (year, rest) = two_digits(rest)?;
    let (month, rest) = two_digits(rest)?;
    let (day, rest) = two_digits(rest)?;
    let date = NaiveDate::from_ymd_opt((century * 100 + year) as i32, month as u32, day as u32)?;
    rest.is_empty().then(|| Micros::from(date.to_epoch_days()) * DAY)
}

fn time_of_day(text: &[u8]) -> Option<(Micros, &[u8])> {
    let (hour, rest) = two_digits(text)?;
    let (minute, rest) = next_part(rest).unwrap_or((0, rest));
    let (second, fraction, rest) = match next_part(rest) {
        Some((second, [b'.' | b',', rest @ ..])) => {
            let (digits, rest) = split_digits(rest);
            let kept = &digits[..digits.len().min(6)];
            (second, plain_integer(kept)? * 10_i64.pow(6 - kept.len() as u32), rest)
        }
        Some((second, rest)) => (second, 0, rest),
        None => (0, 0, rest),
    };
    let time = ((hour * 60 + minute) * 60 + second) * SECOND + fraction;
    // ISO 8601 allows a leap second, and 24:00 for the end of the day.
    (minute < 60 && second <= 60 && (hour < 24 || time == DAY)).then_some((time, rest))
}

fn utc_offset(text: &[u8]) -> Option<Micros> {
    let (sign, (hours, rest)) = match text {
        [b'Z', rest @ ..] => (0, (0, rest)),
        [b'+', rest @ ..] => (1, two_digits(rest)?),
        [b'-', rest @ ..] => (-1, two_digits(rest)?),
        _ => return None,
    };
    let (minutes, rest) = next_part(rest).filter(|_| sign != 0).unwrap_or((0, rest));
    // Java adds the region, as in `+01:00[Europe/Paris]`. The offset has already said it all.
    let ended = matches!(rest, [] | [b'[', .., b']']);
    (ended && hours < 24 && minutes < 60).then_some(sign * (hours * 60 + minutes) * 60 * SECOND)
}

#[inline]
fn next_part(text: &[u8]) -> Option<(i64, &[u8])> {
    two_digits(text.strip_prefix(b":").unwrap_or(text))
}

#[inline]
fn two_digits(text: &[u8]) -> Option<(i64, &[u8])> {
    match text {
        [tens @ b'0'..=b'9', ones @ b'0'..=b'9', rest @ ..] => {
            Some((i64::from((tens - b'0') * 10 + (ones - b'0')), rest))
        }
        _ => None,
    }
}

/// Whether a number also reads as `YYYYMMDD` or `YYYYMMDDhhmmss`, in 1900 to 2099.
fn is_compact_date(text: &[u8]) -> bool {
    matches!(text.len(), 8 | 14)
        && matches!(&text[..2], b"19" | b"20")
        && text.iter().all(u8::is_ascii_digit)
        && basic_date(&text[..8]).is_some()
}

#[cold]
fn unreadable(text: &[u8], expected: &str) -> Problem {
    let (first, rest) = split_digits(text);
    let complaint = match rest {
        [b'/' | b'.' | b'-', b'0'..=b'9', ..] if matches!(first.len(), 1 | 2) => {
            "is ambiguous, as the day or the month may come first: give the column a `format`, \
             such as \"%d/%m/%Y\" or \"%m/%d/%Y\""
                .to_owned()
        }
        _ => format!("is not a valid {expected}: for another spelling, give the column a `format`"),
    };
    Problem::value(text, &complaint)
}

#[cold]
fn mismatch(text: &[u8], format: &str) -> Problem {
    let note = if format.contains("%Y") { " (%Y is a year of four digits, %y of two)" } else { "" };
    Problem::value(text, &format!("is not a valid time in the column's format, `{format}`{note}"))
}

#[cold]
fn outside_years(text: &[u8], remedy: &str) -> Problem {
    Problem::value(text, &format!("is outside the years 1 to 9999{remedy}"))
}
