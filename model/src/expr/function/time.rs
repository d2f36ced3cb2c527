//! Dates and times. All are in UTC unless a zone is named.

use std::sync::Arc;

use arrow::array::{AsArray, Int64Array, StringBuilder};
use arrow::datatypes::{Int64Type, IntervalMonthDayNanoType};
use chrono::format::{Item, StrftimeItems};
use chrono::{DateTime, Datelike, Months, NaiveDateTime, Timelike};
use chrono_tz::Tz;
use datafusion_functions::datetime;

use super::Function;
use super::library::Parameter::{Integer, Setting, Text, Time};
use super::library::Returns;
use crate::expr::cast::{cast, reinterpret, time_out_of_range};
use crate::expr::term::Arithmetic;
use crate::expr::typed::{Type, Typed};
use crate::expr::{Result, arithmetic, excerpt, nearest};
use crate::schema::ColumnType::{self, Date, Int64, Timestamp};
use crate::time::{DAY, MILLISECOND, SECOND};

pub static FUNCTIONS: &[Function] = &[
    Function::own("date_bin", 2..=3, date_bin),
    Function::own("date_diff", 3..=3, date_diff),
    Function::own("date_part", 2..=2, |mut a| {
        part(&unit(&a.remove(0))?, Time.accept(1, a.remove(0))?)
    }),
    Function::own("date_trunc", 2..=2, date_trunc),
    Function::own("year", 1..=1, |a| part("year", only_time(a)?)),
    Function::own("month", 1..=1, |a| part("month", only_time(a)?)),
    Function::own("day", 1..=1, |a| part("day", only_time(a)?)),
    Function::own("hour", 1..=1, |a| part("hour", only_time(a)?)),
    Function::own("minute", 1..=1, |a| part("minute", only_time(a)?)),
    Function::own("second", 1..=1, |a| part("second", only_time(a)?)),
    Function::own("to_unixtime", 1..=1, |a| since_epoch(SECOND, only_time(a)?)),
    Function::own("epoch_ms", 1..=1, |a| since_epoch(MILLISECOND, only_time(a)?)),
    Function::own("epoch_us", 1..=1, |a| since_epoch(1, only_time(a)?)),
    Function::library("make_date", datetime::make_date, &[Integer; 3], Returns::Date),
    Function::own("make_timestamp", 6..=6, make_timestamp),
    Function::own("timezone", 2..=2, timezone),
    Function::own("strftime", 2..=2, strftime).or(&["to_char", "date_format"]),
    Function::own("to_date", 1..=2, |a| parse(a, Date)),
    Function::own("to_timestamp", 1..=2, |arguments| match &arguments[..] {
        [count] if count.ty.is_number() => from_epoch(SECOND, arguments),
        _ => parse(arguments, Timestamp),
    })
    .or(&["from_unixtime", "to_timestamp_seconds"]),
    Function::own("to_timestamp_millis", 1..=1, |a| from_epoch(MILLISECOND, a)),
    Function::own("to_timestamp_micros", 1..=1, |a| from_epoch(1, a)),
];

type Part = fn(NaiveDateTime) -> i64;

const PARTS: &[(&str, Part)] = &[
    ("year", |t| t.year().into()),
    ("isoyear", |t| t.iso_week().year().into()),
    ("quarter", |t| t.quarter().into()),
    ("month", |t| t.month().into()),
    ("week", |t| t.iso_week().week().into()),
    ("day", |t| t.day().into()),
    ("dow", |t| t.weekday().num_days_from_sunday().into()),
    ("isodow", |t| t.weekday().number_from_monday().into()),
    ("doy", |t| t.ordinal().into()),
    ("hour", |t| t.hour().into()),
    ("minute", |t| t.minute().into()),
    ("second", |t| t.second().into()),
    ("millisecond", |t| (t.second() * 1_000 + t.nanosecond() / 1_000_000).into()),
    ("microsecond", |t| (t.second() * 1_000_000 + t.nanosecond() / 1_000).into()),
];

#[derive(Clone, Copy)]
enum Length {
    Micros(i64),
    Months(i64),
}

const UNITS: &[(&str, Length)] = &[
    ("year", Length::Months(12)),
    ("quarter", Length::Months(3)),
    ("month", Length::Months(1)),
    ("week", Length::Micros(7 * DAY)),
    ("day", Length::Micros(DAY)),
    ("hour", Length::Micros(3600 * SECOND)),
    ("minute", Length::Micros(60 * SECOND)),
    ("second", Length::Micros(SECOND)),
    ("millisecond", Length::Micros(MILLISECOND)),
    ("microsecond", Length::Micros(1)),
];

fn only_time(mut arguments: Vec<Typed>) -> Result<Typed> {
    Time.accept(0, arguments.remove(0))
}

/// In lower case and in the singular.
fn unit(value: &Typed) -> Result<String> {
    let name = value.as_text().ok_or("the unit must be a constant string, such as 'hour'")?;
    Ok(name.to_lowercase().trim_end_matches('s').to_owned())
}

fn look_up<T: Copy>(table: &[(&str, T)], name: &str) -> Result<T> {
    table.iter().find(|(known, _)| *known == name).map(|(_, found)| *found).ok_or_else(|| {
        let near = nearest(name, table.iter().map(|(known, _)| *known)).unwrap_or_default();
        format!("unknown unit '{}'; did you mean '{near}'?", excerpt(name))
    })
}

/// An `int64` from each timestamp's microseconds. `None` means out of range.
fn map_micros(
    time: Typed,
    map: impl Fn(i64) -> Option<i64> + Send + Sync + 'static,
) -> Result<Typed> {
    reinterpret(time, Int64)?.map(Int64, move |micros| {
        let micros = micros.as_primitive::<Int64Type>();
        let mapped: Int64Array = micros.try_unary(|t| map(t).ok_or_else(time_out_of_range))?;
        Ok(Arc::new(mapped))
    })
}

fn civil(micros: i64) -> Option<NaiveDateTime> {
    DateTime::from_timestamp_micros(micros).map(|time| time.naive_utc())
}

fn part(name: &str, time: Typed) -> Result<Typed> {
    if name == "epoch" {
        let micros = cast(reinterpret(time, Int64)?, &ColumnType::Float64)?;
        return arithmetic::apply(Arithmetic::Divide, micros, Typed::integer(SECOND));
    }
    let part = look_up(PARTS, name)?;
    map_micros(time, move |micros| civil(micros).map(part))
}

fn since_epoch(unit: i64, time: Typed) -> Result<Typed> {
    map_micros(time, move |micros| Some(micros.div_euclid(unit)))
}

fn from_epoch(unit: i64, mut arguments: Vec<Typed>) -> Result<Typed> {
    let count = arguments.remove(0);
    if !count.ty.is_number() && count.ty != Type::Null {
        return Err(format!("argument 1 must be a number, not {}", count.ty));
    }
    let micros = arithmetic::apply(Arithmetic::Multiply, count, Typed::integer(unit))?;
    reinterpret(cast(micros, &Int64)?, Timestamp)
}

impl Length {
    /// The Monday before the epoch. Weeks start on it, and so does every shorter unit.
    const MONDAY: i64 = -3 * DAY;

    /// The number of the period that holds a time.
    fn period(self, micros: i64) -> Option<i64> {
        match self {
            Self::Micros(length) => Some(micros.checked_sub(Self::MONDAY)?.div_euclid(length)),
            Self::Months(length) => {
                let time = civil(micros)?;
                Some(
                    ((i64::from(time.year()) - 1970) * 12 + i64::from(time.month0()))
                        .div_euclid(length),
                )
            }
        }
    }

    fn start(self, period: i64) -> Option<i64> {
        match self {
            Self::Micros(length) => period.checked_mul(length)?.checked_add(Self::MONDAY),
            Self::Months(length) => {
                let months = Months::new((period * length).unsigned_abs().try_into().ok()?);
                let start = match period {
                    ..0 => DateTime::UNIX_EPOCH.checked_sub_months(months),
                    _ => DateTime::UNIX_EPOCH.checked_add_months(months),
                };
                Some(start?.timestamp_micros())
            }
        }
    }
}

fn date_trunc(mut arguments: Vec<Typed>) -> Result<Typed> {
    let length = look_up(UNITS, &unit(&arguments.remove(0))?)?;
    let time = Time.accept(1, arguments.remove(0))?;
    reinterpret(map_micros(time, move |micros| length.start(length.period(micros)?))?, Timestamp)
}

fn date_diff(mut arguments: Vec<Typed>) -> Result<Typed> {
    let length = look_up(UNITS, &unit(&arguments.remove(0))?)?;
    let mut period =
        |index| map_micros(Time.accept(index, arguments.remove(0))?, move |t| length.period(t));
    let (start, end) = (period(1)?, period(2)?);
    arithmetic::apply(Arithmetic::Subtract, end, start)
}

fn date_bin(arguments: Vec<Typed>) -> Result<Typed> {
    let width = arguments[0].as_constant();
    let width =
        width.and_then(|w| w.as_primitive_opt::<IntervalMonthDayNanoType>()?.iter().next()?);
    let width = width.filter(|width| width.months == 0).and_then(|width| {
        i64::from(width.days).checked_mul(DAY)?.checked_add(width.nanoseconds / 1000)
    });
    let Some(width @ 1..) = width else {
        return Err("the width must be a constant, positive interval with no months".to_owned());
    };
    let origin = match arguments.get(2) {
        Some(origin) => reinterpret(Time.accept(2, origin.clone())?, Int64)?.as_integer(),
        None => Some(0),
    };
    let origin = origin.ok_or("the origin must be a constant")?;
    let bin = move |micros: i64| micros.checked_sub(micros.checked_sub(origin)?.rem_euclid(width));
    reinterpret(map_micros(Time.accept(1, arguments[1].clone())?, bin)?, Timestamp)
}

fn make_timestamp(mut arguments: Vec<Typed>) -> Result<Typed> {
    let clock = arguments.split_off(3);
    let mut micros = reinterpret(cast(super::call("make_date", arguments)?, &Timestamp)?, Int64)?;
    let fields = [("hour", 3600 * SECOND, 24), ("minute", 60 * SECOND, 60), ("second", SECOND, 60)];
    for (index, (value, (name, unit, count))) in clock.into_iter().zip(fields).enumerate() {
        let is_fraction = unit == SECOND && value.ty.is_number();
        let value = if is_fraction { value } else { Integer.accept(index + 3, value)? };
        let offset = arithmetic::apply(Arithmetic::Multiply, value, Typed::integer(unit))?;
        let offset = cast(offset, &Int64)?.map(Int64, move |offsets| {
            let mut given = offsets.as_primitive::<Int64Type>().iter().flatten();
            match given.all(|offset| (0..count * unit).contains(&offset)) {
                true => Ok(offsets.clone()),
                false => Err(format!("the {name} must be at least 0 and under {count}")),
            }
        })?;
        micros = arithmetic::apply(Arithmetic::Add, micros, offset)?;
    }
    reinterpret(micros, Timestamp)
}

fn timezone(mut arguments: Vec<Typed>) -> Result<Typed> {
    let name = Setting.accept(0, arguments.remove(0))?;
    let name = name.as_text().unwrap_or_default();
    let zone: Tz = name.parse().map_err(|_| {
        let near = nearest(name, chrono_tz::TZ_VARIANTS.iter().map(|zone| zone.name()));
        format!("unknown zone '{}'; did you mean '{}'?", excerpt(name), near.unwrap_or_default())
    })?;
    let local = map_micros(Time.accept(1, arguments.remove(0))?, move |micros| {
        // Far from the limits of the library, whose local times panic there.
        let time = DateTime::from_timestamp_micros(micros).filter(|t| t.year().abs() < 100_000)?;
        Some(time.with_timezone(&zone).naive_local().and_utc().timestamp_micros())
    });
    reinterpret(local?, Timestamp)
}

fn format_items(format: &Typed) -> Result<Vec<Item<'static>>> {
    let format = format.as_text().unwrap_or_default();
    let items = StrftimeItems::new(format).parse_to_owned();
    items.map_err(|_| format!("'{}' is not a format such as '%Y-%m-%d'", excerpt(format)))
}

fn strftime(mut arguments: Vec<Typed>) -> Result<Typed> {
    let time = Time.accept(0, arguments.remove(0))?;
    let items = format_items(&Setting.accept(1, arguments.remove(0))?)?;
    reinterpret(time, Int64)?.map(ColumnType::String, move |micros| {
        let mut texts = StringBuilder::new();
        for micros in micros.as_primitive::<Int64Type>() {
            let Some(micros) = micros else {
                texts.append_null();
                continue;
            };
            let time = DateTime::from_timestamp_micros(micros).ok_or_else(time_out_of_range)?;
            let written = time.format_with_items(items.iter()).write_to(&mut texts);
            written.map_err(|_| "strftime: this format is only for parsing")?;
            texts.append_value("");
        }
        Ok(Arc::new(texts.finish()))
    })
}

/// Text to a date or a timestamp, by a format if there is one.
fn parse(mut arguments: Vec<Typed>, ty: ColumnType) -> Result<Typed> {
    let value = arguments.remove(0);
    let Some(format) = arguments.pop() else { return cast(value, &ty) };
    let format = Setting.accept(1, format)?;
    let items = format_items(&format)?;
    let micros = Text.accept(0, value)?.map(Int64, move |texts| {
        let read = |text: &str| {
            parse_micros(text, &items).ok_or_else(|| {
                let format = format.as_text().unwrap_or_default();
                format!("'{}' is not a time in the format '{}'", excerpt(text), excerpt(format))
            })
        };
        let micros = texts.as_string::<i32>().iter().map(|text| text.map(read).transpose());
        Ok(Arc::new(micros.collect::<Result<Int64Array>>()?))
    })?;
    cast(reinterpret(micros, Timestamp)?, &ty)
}

fn parse_micros(text: &str, format: &[Item]) -> Option<i64> {
    let mut parsed = chrono::format::Parsed::new();
    chrono::format::parse(&mut parsed, text, format.iter()).ok()?;
    if parsed.timestamp().is_none() {
        // A format may stop at the day or at the hour.
        if parsed.hour_mod_12().is_none() {
            parsed.set_hour(0).ok()?;
        }
        if parsed.minute().is_none() {
            parsed.set_minute(0).ok()?;
        }
    }
    let offset = parsed.offset().unwrap_or(0);
    let local = parsed.to_naive_datetime_with_offset(offset).ok()?;
    Some(local.and_utc().timestamp_micros() - i64::from(offset) * SECOND)
}
