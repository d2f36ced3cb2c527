//! What a pipeline has done under this leader, in counters that start from zero and only grow.

use std::collections::BTreeMap;

use tailrace_model::plan::Plan;
use tailrace_proto::{Counts, JobStatus, RowCount};

#[derive(Debug, Default)]
pub struct Totals {
    sum: Tally,
    /// The most that each job has reported, since an old heartbeat can overtake a new one. `None`
    /// for an earlier leader's job that has yet to report.
    seen: BTreeMap<u64, Option<Tally>>,
}

#[derive(Debug, Default)]
struct Tally {
    counts: Counts,
    streams: BTreeMap<String, u64>,
    sinks: BTreeMap<String, u64>,
}

impl Totals {
    /// What this job first reports was done under an earlier leader, and would show as a burst.
    pub fn inherit(&mut self, job: u64) {
        self.seen.insert(job, None);
    }

    pub fn observe(&mut self, status: &JobStatus) {
        match self.seen.entry(status.id).or_insert_with(|| Some(Tally::default())) {
            Some(seen) => seen.raise(status, &mut self.sum),
            inherited => inherited.insert(Tally::default()).raise(status, &mut Tally::default()),
        }
    }

    pub fn forget(&mut self, job: u64) {
        self.seen.remove(&job);
    }

    pub fn report(&self, plan: &Plan) -> tailrace_proto::Totals {
        let count = |rows: &BTreeMap<String, u64>, name: &String| RowCount {
            name: name.clone(),
            rows: rows.get(name).copied().unwrap_or(0),
        };
        tailrace_proto::Totals {
            counts: Some(self.sum.counts),
            streams: plan.streams.keys().map(|name| count(&self.sum.streams, name)).collect(),
            sinks: plan.sinks.keys().map(|name| count(&self.sum.sinks, name)).collect(),
        }
    }
}

impl Tally {
    /// Brings this up to `status`, and adds the difference to `sum`.
    fn raise(&mut self, status: &JobStatus, sum: &mut Self) {
        let counts = status.counts.unwrap_or_default();
        raise(&mut self.counts.read, counts.read, &mut sum.counts.read);
        raise(&mut self.counts.written, counts.written, &mut sum.counts.written);
        raise(&mut self.counts.late, counts.late, &mut sum.counts.late);
        raise(&mut self.counts.bad, counts.bad, &mut sum.counts.bad);
        raise(&mut self.counts.ahead, counts.ahead, &mut sum.counts.ahead);
        raise(&mut self.counts.filtered, counts.filtered, &mut sum.counts.filtered);
        for (seen, reported, sum) in [
            (&mut self.streams, &status.stream_rows, &mut sum.streams),
            (&mut self.sinks, &status.sink_rows, &mut sum.sinks),
        ] {
            for RowCount { name, rows } in reported {
                if seen.get(name).is_none_or(|seen| seen < rows) {
                    let seen = seen.entry(name.clone()).or_default();
                    raise(seen, *rows, sum.entry(name.clone()).or_default());
                }
            }
        }
    }
}

fn raise(seen: &mut u64, reported: u64, sum: &mut u64) {
    *sum = sum.saturating_add(reported.saturating_sub(*seen));
    *seen = reported.max(*seen);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_row_counts_once_and_only_under_this_leader() {
        let mut totals = Totals::default();
        totals.inherit(1);
        let mut after = |id, read| {
            totals.observe(&JobStatus {
                id,
                counts: Some(Counts { read, ..Counts::default() }),
                stream_rows: vec![RowCount { name: "bids".into(), rows: 2 * read }],
                ..JobStatus::default()
            });
            assert_eq!(totals.sum.streams.get("bids").unwrap_or(&0), &(2 * totals.sum.counts.read));
            totals.sum.counts.read
        };
        assert_eq!(after(1, 1_000_000), 0);
        assert_eq!(after(1, 1_000_005), 5);
        assert_eq!(after(2, 10), 15);
        // An old heartbeat, and then a repeat of the new one.
        assert_eq!(after(2, 7), 15);
        assert_eq!(after(2, 10), 15);
    }
}
