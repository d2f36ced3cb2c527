//! What each sink must hold at the end, worked out naively from the input.

use std::collections::{BTreeMap, BTreeSet};

use tailrace_model::time::{BEGINNING, MILLISECOND, Micros};

use crate::audit::{Checked, ensure};
use crate::scenario::Pipeline;
use crate::source::{IDS, OUT_OF_ORDERNESS, Record, Topic};
use crate::target::{Row, Target, refuses};

const SHORT: Micros = 200 * MILLISECOND;
const LONG: Micros = 600 * MILLISECOND;
const GAP: Micros = 150 * MILLISECOND;

/// An aggregate's input: a key, an event time, and values to sum. A count is a sum of ones.
type Item = (i64, Micros, [i64; 2]);

pub fn check(
    pipeline: Pipeline,
    topic: &Topic,
    targets: &BTreeMap<String, Target>,
    was_promoted: bool,
) -> Checked {
    let sinks = Sinks(targets);
    let (bad, mut events): (Vec<&Record>, Vec<&Record>) = topic.records().partition(|r| r.bad);
    sinks.in_source_order("bad_out", bad.iter().map(|record| vec![record.id]).collect())?;
    let items = |events: &[&Record]| -> Vec<Item> {
        events.iter().map(|event| (event.k, event.ts, [1, event.v])).collect()
    };
    let row = |event: &&Record| vec![event.id, event.k, event.v];

    match pipeline {
        Pipeline::TwoStages => {
            let late = late(topic, &events, sinks.rows("late_out"))?;
            // Across partitions, lateness depends on timing, so a shadow may have judged otherwise.
            let is_doubtful = was_promoted && topic.partitions.len() > 1;
            let stragglers = events.iter().filter(|event| is_doubtful && !event.is_on_time());
            let doubtful: Vec<_> = stragglers.map(|e| [e.k % 2, e.ts / LONG * LONG]).collect();
            let is_certain = |row: &Row| !doubtful.contains(&[row[0], row[1]]);
            events.retain(|event| !late.contains(&event.id));
            let firsts = windows(&items(&events), SHORT, SHORT);
            let rekeyed: Vec<_> =
                firsts.iter().map(|w| (w[0] % 2, w[2] - 1, [w[3], w[4]])).collect();
            sinks.in_window_order("first_out", firsts)?;
            let mut seconds = Target::default();
            seconds
                .rows
                .extend(sinks.rows("second_out").iter().filter(|&row| is_certain(row)).cloned());
            let expected = windows(&rekeyed, LONG, LONG).into_iter().filter(is_certain).collect();
            Sinks(&[("second_out".into(), seconds)].into()).in_window_order("second_out", expected)
        }
        Pipeline::Shortcut => {
            let mut merged = items(&events);
            let hops = windows(&merged, 2 * SHORT, SHORT);
            merged.extend(hops.iter().map(|hop| (hop[0], hop[2] - 1, [1, hop[4]])));
            sinks.in_window_order("merge_out", windows(&merged, LONG, LONG))
        }
        Pipeline::Diamond => {
            let mut joined = Vec::new();
            for event in &events {
                joined.extend((event.v % 2 == 0).then(|| row(event)));
                let right = 1000_i64.checked_rem(event.v).filter(|_| event.v % 3 == 0);
                joined.extend(right.map(|v| vec![event.id, event.k, v]));
            }
            let failed = events.iter().filter(|event| event.v == 0);
            sinks.in_source_order("failed_out", failed.map(row).collect())?;
            let totals = by_key(&joined, |row| row[1])
                .into_iter()
                .map(|(k, rows)| vec![k, rows.len() as i64, rows.iter().map(|row| row[2]).sum()]);
            sinks.ends_with("total_out", totals.collect(), 1)?;
            sinks.in_source_order("join_out", joined)
        }
        Pipeline::Running => {
            let totals = by_key(&events, |event| event.k).into_iter().map(|(k, events)| {
                let values = || events.iter().map(|event| event.v);
                let kinds = values().collect::<BTreeSet<_>>().len();
                vec![k, events.len() as i64, values().sum(), kinds as i64]
            });
            sinks.ends_with("total_out", totals.collect(), 1)
        }
        Pipeline::Sessions => {
            let visits = sessions(items(&events));
            let rekeyed: Vec<_> = visits.iter().map(|s| (s[3], s[2] - 1, [1, s[4]])).collect();
            sinks.in_window_order("visit_out", visits)?;
            sinks.in_window_order("second_out", windows(&rekeyed, LONG, LONG))
        }
        Pipeline::Refusals => {
            let (refused_rows, rows): (Vec<_>, _) = events.iter().map(row).partition(refuses);
            let (refused_firsts, firsts): (Vec<_>, _) =
                windows(&items(&events), SHORT, SHORT).into_iter().partition(refuses);
            let refused = (refused_rows.len() + refused_firsts.len()) as i64;
            sinks.in_source_order("row_out", rows)?;
            sinks.in_window_order("first_out", firsts)?;
            sinks.holds("refused_row_out", refused_rows)?;
            let without_times = refused_firsts.iter().map(|w| vec![w[0], w[3], w[4]]);
            sinks.holds("refused_first_out", without_times.collect())?;
            if was_promoted {
                // A muted sink refuses nothing, so a shadow's tally falls behind.
                return Ok(());
            }
            sinks.ends_with("tally_out", Vec::from_iter((refused > 0).then(|| vec![refused])), 0)
        }
    }
}

/// The ids of the events that were set aside as late, if they could have been.
fn late(
    topic: &Topic,
    events: &[&Record],
    rows: &[Row],
) -> Result<BTreeSet<i64>, crate::Violation> {
    let ids: BTreeSet<i64> = rows.iter().map(|row| row[0]).collect();
    ensure!(ids.len() == rows.len(), ExactlyOnce, "a late row came twice: {rows:?}");
    for rows in by_key(rows, |row| (row[0] / IDS, row[1])).values() {
        ensure!(rows.is_sorted(), Order, "late rows overtook each other: {rows:?}");
    }
    let mut watermark = BEGINNING;
    for event in events {
        let is_late = ids.contains(&event.id);
        ensure!(!(is_late && event.is_on_time()), OnTimeIsNotLate, "{event:?} was late");
        // With one partition, lateness depends on the input alone.
        let closed = (event.ts / SHORT + 1) * SHORT <= watermark;
        ensure!(
            topic.partitions.len() > 1 || is_late == closed,
            OnTimeIsNotLate,
            "{event:?} came at the watermark {watermark}, and late is {is_late}"
        );
        watermark = watermark.max(event.ts - OUT_OF_ORDERNESS);
    }
    Ok(ids)
}

/// Rows of key, start, end and the two sums.
fn windows(items: &[Item], size: Micros, every: Micros) -> Vec<Row> {
    let mut windows = BTreeMap::new();
    for &(key, time, [a, b]) in items {
        for start in (0..size / every).map(|back| (time / every - back) * every) {
            let row = windows.entry((key, start)).or_insert(vec![key, start, start + size, 0, 0]);
            (row[3], row[4]) = (row[3] + a, row[4] + b);
        }
    }
    windows.into_values().collect()
}

fn sessions(mut items: Vec<Item>) -> Vec<Row> {
    items.sort_unstable();
    let mut sessions: Vec<Row> = Vec::new();
    for (key, time, [a, b]) in items {
        match sessions.last_mut().filter(|last| last[0] == key && time < last[2]) {
            Some(last) => *last = vec![key, last[1], time + GAP, last[3] + a, last[4] + b],
            None => sessions.push(vec![key, time, time + GAP, a, b]),
        }
    }
    sessions
}

fn by_key<T, K: Ord>(items: &[T], key: impl Fn(&T) -> K) -> BTreeMap<K, Vec<&T>> {
    let mut groups: BTreeMap<K, Vec<&T>> = BTreeMap::new();
    items.iter().for_each(|item| groups.entry(key(item)).or_default().push(item));
    groups
}

struct Sinks<'a>(&'a BTreeMap<String, Target>);

impl Sinks<'_> {
    fn rows(&self, sink: &str) -> &[Row] {
        &self.0[sink].rows
    }

    fn holds(&self, sink: &str, expected: Vec<Row>) -> Checked {
        let (mut missing, mut extra) = (expected, Vec::new());
        for row in self.rows(sink) {
            match missing.iter().position(|expected| expected == row) {
                Some(index) => drop(missing.remove(index)),
                None => extra.push(row),
            }
        }
        ensure!(
            missing.is_empty() && extra.is_empty(),
            ExactlyOnce,
            "`{sink}` lacks {missing:?}, and should not have {extra:?}"
        );
        Ok(())
    }

    fn in_order(&self, sink: &str, expected: Vec<Row>, key: fn(&Row) -> i64) -> Checked {
        self.holds(sink, expected.clone())?;
        let (actual, expected) = (by_key(self.rows(sink), key), by_key(&expected, key));
        ensure!(actual == expected, Order, "`{sink}` has {actual:?}, not {expected:?}");
        Ok(())
    }

    fn in_source_order(&self, sink: &str, expected: Vec<Row>) -> Checked {
        self.in_order(sink, expected, |row| row[0] / IDS)
    }

    fn in_window_order(&self, sink: &str, expected: Vec<Row>) -> Checked {
        self.in_order(sink, expected, |row| row[0])
    }

    /// For a running aggregate, whose count follows its `keys` key columns: each key's count
    /// only rises, and its last row is the expected one.
    fn ends_with(&self, sink: &str, expected: Vec<Row>, keys: usize) -> Checked {
        let mut last = Vec::new();
        for rows in by_key(self.rows(sink), |row| row[..keys].to_vec()).into_values() {
            ensure!(rows.is_sorted_by(|a, b| a[keys] < b[keys]), Order, "`{sink}` has {rows:?}");
            last.extend(rows.last().copied().cloned());
        }
        ensure!(last == expected, ExactlyOnce, "`{sink}` ends with {last:?}, not {expected:?}");
        Ok(())
    }
}
