//! Timestamps, in microseconds since the Unix epoch.

use std::time::Duration;

use chrono::{DateTime, SecondsFormat};

pub type Micros = i64;

/// The watermark of a stream that has promised nothing yet.
pub const BEGINNING: Micros = i64::MIN;
/// The watermark of a stream that has ended.
pub const END: Micros = i64::MAX;
pub const MILLISECOND: Micros = 1_000;
pub const SECOND: Micros = 1_000_000;
pub const DAY: Micros = 86_400 * SECOND;
/// The years 1 to 9999, in days since 1970: what every format can write.
pub const DAYS: std::ops::Range<i64> = -719_162..2_932_897;

pub fn micros(duration: Duration) -> Micros {
    Micros::try_from(duration.as_micros()).unwrap_or(END)
}

/// The wall clock. Only shells call this: decisions are handed the time.
pub fn now() -> Micros {
    chrono::Utc::now().timestamp_micros()
}

/// RFC 3339 in UTC, for messages.
pub fn display(time: Micros) -> String {
    DateTime::from_timestamp_micros(time)
        .map_or_else(|| format!("{time} µs"), |t| t.to_rfc3339_opts(SecondsFormat::AutoSi, true))
}

/// Whether a timestamp is within [`DAYS`].
pub fn is_in_range(time: Micros) -> bool {
    DAYS.contains(&time.div_euclid(DAY))
}
