//! The DynamicSpec, with its defaults filled in.

use std::collections::BTreeSet;
use std::time::Duration;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ComputationTuning {
    /// Key ranges of a transform. With `auto_partitions`, those that it starts with.
    pub partitions: u32,
    pub auto_partitions: bool,
    pub standbys: u32,
    /// Jobs of a source. One a core when absent.
    pub desired_concurrency: Option<u32>,
    pub max_batch_rows: usize,
    pub max_batch_size: usize,
    /// The longest that an epoch stays open under backlog.
    pub max_batch_interval: Duration,
    /// How long a source partition must be at its end and quiet to count as idle.
    pub idle_timeout: Duration,
    pub max_message_size: usize,
    /// A key of the plan's `throttlers`.
    pub throttler: Option<String>,
    /// The throttlers that the functions in its jobs take quota from.
    pub quota_from: BTreeSet<String>,
    /// Present if it is an aligned source.
    pub max_drift: Option<Duration>,
    pub state_ttl: Option<Duration>,
}

impl Default for ComputationTuning {
    fn default() -> Self {
        Self {
            partitions: 4,
            auto_partitions: false,
            standbys: 0,
            desired_concurrency: None,
            max_batch_rows: 8192,
            max_batch_size: 4 << 20,
            max_batch_interval: Duration::from_millis(250),
            idle_timeout: Duration::from_secs(10),
            max_message_size: 16 << 20,
            throttler: None,
            quota_from: BTreeSet::new(),
            max_drift: None,
            state_ttl: None,
        }
    }
}

impl ComputationTuning {
    /// Whether its jobs have a share of that throttler, for either use.
    pub fn claims(&self, throttler: &str) -> bool {
        self.throttler.as_deref() == Some(throttler) || self.quota_from.contains(throttler)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    Rows,
    Bytes,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Throttler {
    pub unit: Unit,
    /// Above zero.
    pub per_second: f64,
    /// As the time that the rate takes to pay for it.
    pub burst: Duration,
}

impl Throttler {
    /// The leader's bucket holds one half, and the jobs hold the other between them.
    pub fn half_burst(&self) -> Duration {
        self.burst / 2
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SinkTuning {
    pub max_batch_rows: usize,
    pub max_batch_size: usize,
    /// How long a batch may wait for more rows. Zero by default, but for files and tables.
    pub max_batch_interval: Duration,
    pub max_message_size: usize,
}

impl Default for SinkTuning {
    fn default() -> Self {
        Self {
            max_batch_rows: 1 << 20,
            max_batch_size: 32 << 20,
            max_batch_interval: Duration::ZERO,
            max_message_size: 16 << 20,
        }
    }
}
