//! Each pipeline's last half hour, for plots.

use std::collections::{BTreeMap, VecDeque};

use tailrace_model::time::{Micros, SECOND};
use tailrace_proto::{GetHistoryRequest, HistoryPoint, PipelineHistory, PipelineStatus};

const INTERVAL: Micros = 2 * SECOND;
const MAX_SAMPLES: usize = 900;

#[derive(Default)]
pub struct History {
    sampled_at: Micros,
    /// By name and incarnation.
    pipelines: BTreeMap<(String, u64), VecDeque<HistoryPoint>>,
}

impl History {
    /// Takes a sample if one is due.
    pub fn record(&mut self, now: Micros, pipelines: impl FnOnce() -> Vec<PipelineStatus>) {
        if (self.sampled_at..self.sampled_at + INTERVAL).contains(&now) {
            return;
        }
        self.sampled_at = now;
        let mut before = std::mem::take(&mut self.pipelines);
        for PipelineStatus { name, incarnation, totals, lag, event_watermark, .. } in pipelines() {
            let key = (name, incarnation);
            let mut samples = before.remove(&key).unwrap_or_default();
            // The clock may have been set back.
            while samples.pop_back_if(|sample| sample.time >= now).is_some() {}
            if samples.len() == MAX_SAMPLES {
                samples.pop_front();
            }
            let counts = totals.and_then(|totals| totals.counts);
            samples.push_back(HistoryPoint { time: now, counts, lag, event_watermark });
            self.pipelines.insert(key, samples);
        }
    }

    pub fn answer(&self, request: &GetHistoryRequest) -> tailrace_proto::History {
        let since = match request.seconds {
            0 => Micros::MIN,
            seconds => self.sampled_at - Micros::from(seconds) * SECOND,
        };
        let pipelines = (self.pipelines.iter())
            .filter(|((name, _), _)| request.name.is_empty() || *name == request.name)
            .map(|((name, _), samples)| PipelineHistory {
                name: name.clone(),
                samples: samples.iter().filter(|sample| sample.time >= since).copied().collect(),
            });
        tailrace_proto::History { pipelines: pipelines.collect() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(history: &mut History, second: i64, incarnation: u64) {
        let status = PipelineStatus { name: "p".into(), incarnation, ..PipelineStatus::default() };
        history.record(second * SECOND, || vec![status]);
    }

    fn seconds(history: &History, seconds: u32) -> Vec<i64> {
        let answer = history.answer(&GetHistoryRequest { name: "p".into(), seconds });
        answer.pipelines[0].samples.iter().map(|sample| sample.time / SECOND).collect()
    }

    #[test]
    fn it_keeps_half_an_hour_of_one_incarnation_in_order() {
        let mut history = History::default();
        (100..=4000).for_each(|second| record(&mut history, second, 1));
        assert_eq!(seconds(&history, 0), Vec::from_iter((2202..=4000).step_by(2)));
        assert_eq!(seconds(&history, 4), [3996, 3998, 4000]);
        record(&mut history, 3997, 1);
        assert_eq!(seconds(&history, 4), [3994, 3996, 3997]);
        record(&mut history, 4002, 2);
        assert_eq!(seconds(&history, 0), [4002]);
    }
}
