//! Durations, sizes, rates and times, as a spec spells them.

use std::str::FromStr;

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime};

use super::diagnostics::excerpt;
use super::form::from_text;
use crate::plan::Unit;
use crate::time::{DAY, MILLISECOND, Micros, SECOND};

/// A century, so that adding a duration to any real time stays far from overflow.
const MAX_DURATION: Micros = 36_500 * DAY;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Duration(pub Micros);

from_text!(Duration, {
    "description": "Such as 250ms, 10s, 1.5m or 1h30m. The units are us, ms, s, m, h and d.",
    "type": ["string", "integer"],
});

impl Duration {
    pub fn to_std(self) -> std::time::Duration {
        std::time::Duration::from_micros(self.0.unsigned_abs())
    }
}

impl FromStr for Duration {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let shown = excerpt(text);
        let invalid = || {
            format!(
                "`{shown}` is not a duration; write a number and a unit (us, ms, s, m, h or d), such as `10s`"
            )
        };
        let mut rest = text.trim();
        if rest == "0" {
            return Ok(Self(0));
        }
        let mut total: u128 = 0;
        loop {
            let (number, unit, after) = split_quantity(rest);
            let part = time_unit(unit).and_then(|unit| scale(number, unit.unsigned_abs()));
            total = total.saturating_add(part.ok_or_else(invalid)?);
            rest = after;
            if rest.is_empty() {
                break;
            }
        }
        let total = Micros::try_from(total).ok().filter(|total| *total <= MAX_DURATION);
        total.map(Self).ok_or_else(|| format!("`{shown}` is longer than the limit of 36500d"))
    }
}

fn time_unit(unit: &str) -> Option<Micros> {
    Some(match unit {
        "us" | "µs" => 1,
        "ms" => MILLISECOND,
        "s" | "sec" | "second" | "seconds" => SECOND,
        "m" | "min" | "minute" | "minutes" => 60 * SECOND,
        "h" | "hour" | "hours" => 3600 * SECOND,
        "d" | "day" | "days" => DAY,
        _ => return None,
    })
}

/// The leading number, its unit, and what follows.
fn split_quantity(text: &str) -> (&str, &str, &str) {
    let after_number =
        text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.' || c == '_');
    let from_unit = after_number.trim_start();
    let rest = from_unit.trim_start_matches(char::is_alphabetic);
    let unit = &from_unit[..from_unit.len() - rest.len()];
    (&text[..text.len() - after_number.len()], unit, rest.trim_start())
}

/// A decimal `number` times `unit`, if that is a whole number.
fn scale(number: &str, unit: u64) -> Option<u128> {
    let number = number.replace('_', "");
    let (whole, fraction) = number.split_once('.').unwrap_or((&number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let divisor = 10u128.checked_pow(fraction.len().try_into().ok()?)?;
    let product = digits.checked_mul(unit.into())?;
    product.is_multiple_of(divisor).then(|| product / divisor)
}

/// Bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Size(pub u64);

from_text!(Size, {
    "description": "Bytes, such as 65536, 512KiB or 16MiB. KB, MB and GB are powers of 1000.",
    "type": ["string", "integer"],
});

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (number, unit, rest) = split_quantity(text.trim());
        let unit = match unit.to_ascii_lowercase().as_str() {
            _ if !rest.is_empty() => None,
            "" | "b" => Some(1),
            "kb" => Some(1_000),
            "mb" => Some(1_000_000),
            "gb" => Some(1_000_000_000),
            "kib" => Some(1 << 10),
            "mib" => Some(1 << 20),
            "gib" => Some(1 << 30),
            _ => None,
        };
        let bytes = unit.and_then(|unit| scale(number, unit)?.try_into().ok());
        bytes.map(Self).ok_or_else(|| {
            format!(
                "`{}` is not a size; write whole bytes, such as `512KiB` or `16MiB`",
                excerpt(text)
            )
        })
    }
}

/// `count` messages in each `period`. Neither is zero.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Rate {
    count: u64,
    period: Micros,
}

from_text!(Rate, {
    "description": "Messages in a unit of time, such as 50000/s or 600/m. A bare number is per second.",
    "type": ["string", "integer"],
});

impl Rate {
    /// Absent unless it is a whole number.
    pub fn per_second(self) -> Option<u64> {
        let scaled = u128::from(self.count) * u128::from(SECOND.unsigned_abs());
        let period = u128::from(self.period.unsigned_abs());
        scaled.is_multiple_of(period).then(|| (scaled / period).try_into().ok())?
    }
}

impl FromStr for Rate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (count, unit) = text.split_once('/').unwrap_or((text, "s"));
        match (count.trim().replace('_', "").parse(), time_unit(unit.trim())) {
            (Ok(count @ 1..), Some(period)) => Ok(Self { count, period }),
            _ => Err(format!(
                "`{}` is not a rate; write a whole number above zero and a unit, such as `50000/s`",
                excerpt(text)
            )),
        }
    }
}

/// Above zero. A bare number has no unit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Amount {
    pub count: u64,
    pub unit: Option<Unit>,
}

from_text!(Amount, {
    "description": "A number in the rate's unit, or a size such as 16MiB.",
    "type": ["string", "integer"],
});

impl FromStr for Amount {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match (text.trim().replace('_', "").parse(), text.parse()) {
            (Ok(count @ 1..), _) => Ok(Self { count, unit: None }),
            (_, Ok(Size(count @ 1..))) if text.contains(char::is_alphabetic) => {
                Ok(Self { count, unit: Some(Unit::Bytes) })
            }
            _ => Err(format!(
                "`{}` is not an amount; write a whole number above zero, or a size such as `16MiB`",
                excerpt(text)
            )),
        }
    }
}

/// Rows or bytes in each `period`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Throughput {
    amount: Amount,
    period: Micros,
}

from_text!(Throughput, {
    "description": "Rows or bytes in a unit of time, such as 50000/s, 600/m or 10MiB/s.",
    "type": ["string", "integer"],
});

impl Throughput {
    pub fn unit(self) -> Unit {
        self.amount.unit.unwrap_or(Unit::Rows)
    }

    pub fn per_second(self) -> f64 {
        self.amount.count as f64 * SECOND as f64 / self.period as f64
    }
}

impl FromStr for Throughput {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (amount, unit) = text.split_once('/').unwrap_or((text, "s"));
        match (amount.parse(), time_unit(unit.trim())) {
            (Ok(amount), Some(period)) => Ok(Self { amount, period }),
            _ => Err(format!(
                "`{}` is not a rate; write whole rows or bytes above zero and a unit of time, such \
                 as `50000/s` or `10MiB/s`",
                excerpt(text)
            )),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Time(pub Micros);

from_text!(Time, {
    "description": "A date or a time, such as 2026-01-31T09:00:00Z. No zone means UTC.",
    "type": "string",
});

impl FromStr for Time {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let iso = text.trim().replacen(' ', "T", 1);
        DateTime::parse_from_rfc3339(&iso)
            .map(|time| time.naive_utc())
            .or_else(|_| NaiveDateTime::parse_from_str(&iso, "%Y-%m-%dT%H:%M:%S%.f"))
            .or_else(|_| NaiveDate::from_str(&iso).map(|date| date.and_time(NaiveTime::MIN)))
            .map(|time| Self(time.and_utc().timestamp_micros()))
            .map_err(|_| {
                format!("`{}` is not a time such as `2026-01-31T09:00:00Z`", excerpt(text))
            })
    }
}
