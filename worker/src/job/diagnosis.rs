//! What a job says about itself, so that nobody needs its logs.

use std::cmp::Reverse;

use tailrace_model::time::Micros;
use tailrace_proto::{Diagnosis, PartitionProgress, SinkBatches};

use super::pulse::{Awaited, Reading};
use super::{Input, Job};

const MAX_PARTITIONS: usize = 256;

impl Job {
    /// Call it at the end of each turn.
    pub(super) fn take_pulse(&mut self, tick: Micros, slept: Micros) {
        self.pulse.on_turn(tick, slept);
        if self.pulse.wants_reading() {
            let lag = self.source_lag().unwrap_or(0);
            self.pulse.record(Reading { lag, read: self.report.counts.read });
        }
        let is_starved = || match &self.input {
            Input::Source(_) => self.wants_source() && self.intake.is_empty(),
            Input::Transform(input) => !input.inbox.has_messages(),
        };
        if self.full_since.is_none() {
            self.pulse.awaited = is_starved().then_some(Awaited::Source);
            return;
        }
        let slowest = self.origins().filter_map(|origin| origin.slowest(&self.stage)).max();
        let slowest = slowest.map_or("", |(_, name)| name).to_owned();
        let is_sink = self.stage.slots.iter().any(|slot| slot.sink.name == slowest);
        self.pulse.awaited = Some(if is_sink { Awaited::Sink } else { Awaited::Transform });
        self.pulse.slowest = slowest;
    }

    /// The positions that a source has yet to read, if it knows that of any partition.
    pub(super) fn source_lag(&self) -> Option<u64> {
        (0..self.partitions.len()).filter_map(|p| self.lag_of(p)).reduce(u64::saturating_add)
    }

    fn lag_of(&self, partition: usize) -> Option<u64> {
        let Input::Source(input) = &self.input else { return None };
        let told =
            input.lag(partition).map(|lag| lag.saturating_add(self.intake.records(partition)));
        let seen = self.ends.seen(partition);
        let frontier = self.partitions[partition].origins[0].frontier();
        told.max((seen > frontier).then(|| seen - frontier))
    }

    pub(super) fn diagnosis(&self) -> Diagnosis {
        let sinks = self.stage.slots.iter().zip(&self.sinks).map(|(slot, driver)| SinkBatches {
            sink: slot.sink.name.clone(),
            batches: driver.batching.recent(),
        });
        Diagnosis {
            partitions: self.progress(),
            written: self.report.written.to_vec(),
            filtered: self.report.filtered.to_vec(),
            bad: self.report.bad.to_vec(),
            sinks: sinks.filter(|sink| !sink.batches.is_empty()).collect(),
            waits: Some(self.pulse.waits),
            recent_waits: Some(self.pulse.recent_waits()),
            slowest: self.pulse.slowest.clone(),
            lag_growth: self.pulse.lag_growth(),
            spill: match &self.input {
                Input::Transform(input) if input.spill().is_used() => Some(input.spill().counts),
                _ => None,
            },
        }
    }

    fn progress(&self) -> Vec<PartitionProgress> {
        let Input::Source(_) = self.input else { return Vec::new() };
        let origin = |index: usize| &self.partitions[index].origins[0];
        let mut shown: Vec<usize> = (0..self.partitions.len()).collect();
        if shown.len() > MAX_PARTITIONS {
            shown.select_nth_unstable_by_key(MAX_PARTITIONS, |&index| {
                (origin(index).is_closed(), Reverse(self.lag_of(index)), index)
            });
            shown.truncate(MAX_PARTITIONS);
        }
        let progress = |index: usize| PartitionProgress {
            name: self.partitions[index].name.to_string(),
            read: origin(index).frontier(),
            committed: origin(index).acknowledged(),
            lag: self.lag_of(index),
        };
        shown.into_iter().map(progress).collect()
    }
}
