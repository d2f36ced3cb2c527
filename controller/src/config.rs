//! The cluster's live settings.

use std::time::Duration;

use tailrace_model::spec;
use tailrace_proto::{Config, ConfigRecord};

use crate::Error;

/// Its key among the pipeline records. No pipeline's starts with a slash.
pub const KEY: &str = "/config";

macro_rules! settings {
    ($($key:ident: $Type:ty = $default:literal, $parse:expr;)*) => {
        /// `docs/availability.md` and `docs/cluster.md` say what each does.
        #[derive(Debug, Clone, Copy)]
        pub struct Settings {
            $(pub $key: $Type,)*
        }

        const DEFAULTS: &[(&str, &str)] = &[$((stringify!($key), $default),)*];

        impl Settings {
            /// A stored value that this version cannot read gives way to the default.
            pub fn of(record: &ConfigRecord) -> Self {
                Self {$($key: {
                    let stored = record.values.get(stringify!($key)).map(String::as_str);
                    let mut texts = stored.into_iter().chain([$default]);
                    texts.find_map(|text| $parse(text).ok()).unwrap_or_default()
                },)*}
            }
        }

        fn check(key: &str, value: &str) -> Option<Result<(), String>> {
            match key {
                $(stringify!($key) => Some($parse(value).map(drop)),)*
                _ => None,
            }
        }
    };
}

settings! {
    balance_interval: Duration = "10s", duration_from(1);
    balance_tolerance: f64 = "10%", share;
    copy_rate: u64 = "64MiB/s", bytes_a_second;
    cut_timeout: Duration = "30s", duration_from(1);
    high_water: f64 = "75%", share;
    low_water: f64 = "50%", share;
    max_source_concurrency: usize = "256", jobs;
    move_history: usize = "1000", count;
    move_timeout: Duration = "2m", duration_from(1);
    moves_per_scan: usize = "50", count;
    moves_per_worker: usize = "1", count;
    rebalance_delay: Duration = "30s", duration_from(0);
    rescale_interval: Duration = "1m", duration_from(0);
    trash_retention: Duration = "7d", duration_from(0);
    usage_weight: f64 = "50%", share;
    worker_timeout: Duration = "5s", duration_from(1);
}

impl Default for Settings {
    fn default() -> Self {
        Self::of(&ConfigRecord::default())
    }
}

fn duration_from(seconds: u64) -> impl Fn(&str) -> Result<Duration, String> {
    move |text| match text.parse::<spec::Duration>()?.to_std() {
        value if value.as_secs() < seconds => Err(format!("the least is {seconds}s")),
        value => Ok(value),
    }
}

fn share(text: &str) -> Result<f64, String> {
    let (number, whole) = text.strip_suffix('%').map_or((text, 1.0), |percent| (percent, 100.0));
    let share = number.trim().parse::<f64>().map(|number| number / whole).ok();
    let wanted = || "give a share from 0 to 1, such as 0.75 or 75%".to_owned();
    share.filter(|share| (0.0..=1.0).contains(share)).ok_or_else(wanted)
}

fn count(text: &str) -> Result<usize, String> {
    const MOST: usize = 10_000;
    let count = text.parse().ok().filter(|count| *count <= MOST);
    count.ok_or_else(|| format!("give a whole number from 0 to {MOST}"))
}

fn jobs(text: &str) -> Result<usize, String> {
    const MOST: usize = 1024;
    let jobs = text.parse().ok().filter(|jobs| (1..=MOST).contains(jobs));
    jobs.ok_or_else(|| format!("give a whole number from 1 to {MOST}"))
}

fn bytes_a_second(text: &str) -> Result<u64, String> {
    match text.strip_suffix("/s").map(str::parse) {
        Some(Ok(spec::Size(bytes @ 1..))) => Ok(bytes),
        _ => Err("give a size a second that is above zero, such as 64MiB/s".to_owned()),
    }
}

pub fn set(record: &mut ConfigRecord, key: &str, value: &str) -> Result<(), Error> {
    let checked = check(key, value.trim()).ok_or_else(|| {
        let keys = Vec::from_iter(DEFAULTS.iter().map(|(key, _)| *key)).join(", ");
        Error::Invalid(format!("there is no setting `{key}`; there are {keys}"))
    })?;
    checked.map_err(|why| Error::Invalid(format!("{key}: {why}")))?;
    record.values.insert(key.to_owned(), value.trim().to_owned());
    Ok(())
}

pub fn show(record: &ConfigRecord) -> Config {
    let entry = |&(key, default): &(&str, &str)| {
        (key.to_owned(), record.values.get(key).map_or(default, String::as_str).to_owned())
    };
    Config { values: DEFAULTS.iter().map(entry).collect() }
}
