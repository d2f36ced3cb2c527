//! Works out which rows a broker will never take.
//!
//! A broker refuses a whole produce batch, and that ends the transaction. So rows in doubt are sent
//! again, each in a batch of its own, in a probe: a transaction that is always aborted. Rows are
//! numbered through all the parts of one commit.

use std::collections::{BTreeMap, HashSet};

use rdkafka::types::RDKafkaErrorCode as Code;
use tailrace_model::time::Micros;

use crate::kafka::failure::Failure;
use crate::kafka::native::Undelivered;

const TOO_LARGE: &str = "the broker refused the record as too large; raise the topic's \
                         `max.message.bytes`, or make the record smaller";
const INVALID: &str = "the broker refused the record as invalid; a compacted topic needs a key, \
                       and a timestamp must be within the topic's `message.timestamp.*` limits";

/// What a broker may hold against a row.
#[derive(Debug, Clone, Copy, Default)]
pub struct Facts {
    pub size: usize,
    pub has_key: bool,
    pub time: Option<Micros>,
}

#[derive(Default)]
pub struct Verdict {
    refused: BTreeMap<usize, String>,
    /// Refused by the broker when sent alone.
    too_large: Vec<usize>,
    untimely: Vec<usize>,
    /// The rows of batches that were called invalid as a whole.
    doubted: Vec<usize>,
    /// Taken by the broker in a probe.
    cleared: HashSet<usize>,
}

impl Verdict {
    pub fn is_empty(&self) -> bool {
        self.refused.is_empty()
    }

    pub fn has_refused(&self, row: usize) -> bool {
        self.refused.contains_key(&row)
    }

    pub fn refuse(&mut self, row: usize, error: &str) {
        self.refused.entry(row).or_insert_with(|| error.to_owned());
    }

    pub fn clear(&mut self, rows: HashSet<usize>) {
        self.cleared.extend(rows);
    }

    /// Refuses the rows that the broker singled out. Returns a smaller batch size if one of
    /// several rows was too large, and the failure if the rows are not to blame at all.
    pub fn weigh(&mut self, batches: Vec<Vec<Undelivered>>) -> Result<Option<usize>, Failure> {
        let known = self.refused.len() + self.doubted.len();
        let mut smaller = None;
        let mut other: Option<Failure> = None;
        for batch in batches {
            let alone = batch.len() == 1;
            let size: usize = batch.iter().map(|record| record.size).sum();
            // librdkafka tells the invalid from their neighbours only if there are two or more.
            let told_apart = batch.iter().any(|r| r.failure.code == Code::InvalidDifferentRecord);
            for Undelivered { id, failure, .. } in batch {
                match failure.code {
                    Code::MessageSizeTooLarge | Code::MessageBatchTooLarge if alone => {
                        self.too_large.push(id);
                        self.refuse(id, TOO_LARGE);
                    }
                    Code::MessageSizeTooLarge | Code::MessageBatchTooLarge => {
                        smaller = smaller.into_iter().chain([(size / 4).max(1)]).min();
                    }
                    Code::InvalidTimestamp if alone => {
                        self.untimely.push(id);
                        self.refuse(id, INVALID);
                    }
                    Code::InvalidRecord | Code::InvalidTimestamp if alone || told_apart => {
                        self.refuse(id, INVALID);
                    }
                    Code::InvalidRecord | Code::InvalidTimestamp => self.doubted.push(id),
                    // Records are purged because of another's failure, which is the one to tell.
                    _ if other.as_ref().is_none_or(is_purge) => other = Some(failure),
                    _ => {}
                }
            }
        }
        if smaller.is_none() && self.refused.len() + self.doubted.len() == known {
            return Err(other.unwrap_or_else(|| Failure::new(Code::Unknown, "not delivered")));
        }
        Ok(smaller)
    }

    /// Refuses what follows from the broker's answers so far, and returns the rows to probe next.
    pub fn next_probe(
        &mut self,
        facts: &[Facts],
        compressed: bool,
        now: Micros,
    ) -> Result<HashSet<usize>, Failure> {
        for row in std::mem::take(&mut self.untimely) {
            let Some(time) = facts[row].time else {
                return Err(wrong_clock());
            };
            let is_worse = |other| if time > now { other >= time } else { other <= time };
            let worse = (0..facts.len()).filter(|&row| facts[row].time.is_some_and(is_worse));
            worse.for_each(|row| self.refuse(row, INVALID));
        }
        if let Some(limit) = self.too_large.iter().map(|&row| facts[row].size).min() {
            let large = (0..facts.len()).filter(|&row| facts[row].size >= limit);
            // The broker measures after compression, so a larger row may yet fit.
            if compressed {
                return Ok(large.filter(|row| self.is_open(row)).collect());
            }
            large.for_each(|row| self.refuse(row, TOO_LARGE));
        }
        if !self.is_empty() || self.doubted.is_empty() {
            return Ok(HashSet::new());
        }
        let open = || self.doubted.iter().copied().filter(|row| self.is_open(row));
        if open().next().is_none() {
            let text = "the broker refuses a batch as invalid, though it takes each record alone";
            return Err(Failure::new(Code::InvalidRecord, text));
        }
        if !self.cleared.is_empty() {
            return Ok(open().collect());
        }
        // The likely causes first: rows sent one by one are slow.
        let by_time = |row: &usize| facts[*row].time.unwrap_or(now);
        let extremes = open().min_by_key(by_time).into_iter().chain(open().max_by_key(by_time));
        Ok(open().filter(|&row| !facts[row].has_key).take(100).chain(extremes).collect())
    }

    /// Ascending by row.
    pub fn into_refused(self) -> impl Iterator<Item = (usize, String)> {
        self.refused.into_iter()
    }

    fn is_open(&self, row: &usize) -> bool {
        !self.refused.contains_key(row) && !self.cleared.contains(row)
    }
}

fn is_purge(failure: &Failure) -> bool {
    matches!(failure.code, Code::PurgeQueue | Code::PurgeInflight)
}

/// No row is to blame when the broker refuses a time that no row gave.
pub fn wrong_clock() -> Failure {
    let text = "the broker refuses the current time; check this machine's clock";
    Failure::new(Code::InvalidTimestamp, text)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn batch(code: Code, ids: &[usize]) -> Vec<Undelivered> {
        ids.iter()
            .map(|&id| Undelivered {
                id,
                size: 100,
                in_doubt: false,
                failure: Failure::new(code, ""),
            })
            .collect()
    }

    fn rows(verdict: Verdict) -> Vec<usize> {
        verdict.into_refused().map(|(row, _)| row).collect()
    }

    #[test]
    fn a_large_batch_convicts_nobody() {
        let mut verdict = Verdict::default();
        let smaller = verdict.weigh(vec![batch(Code::MessageSizeTooLarge, &[0, 1])]).unwrap();
        assert_eq!(smaller, Some(50));
        assert!(verdict.is_empty());
    }

    #[test]
    fn an_outage_is_told_rather_than_the_purge_that_follows_it() {
        let batches = [Code::PurgeQueue, Code::MessageTimedOut, Code::PurgeQueue];
        let failure = Verdict::default().weigh(batches.map(|code| batch(code, &[0])).into());
        assert_eq!(failure.unwrap_err().code, Code::MessageTimedOut);
    }

    #[test]
    fn a_larger_row_may_still_compress_to_fit() {
        let facts = [10, 500, 900].map(|size| Facts { size, ..Facts::default() });
        for (compressed, probe, refused) in [(true, vec![2], vec![1]), (false, vec![], vec![1, 2])]
        {
            let mut verdict = Verdict::default();
            verdict.weigh(vec![batch(Code::MessageSizeTooLarge, &[1])]).unwrap();
            assert_eq!(Vec::from_iter(verdict.next_probe(&facts, compressed, 0).unwrap()), probe);
            assert_eq!(rows(verdict), refused);
        }
    }

    #[test]
    fn a_time_that_is_refused_takes_only_those_further_out_with_it() {
        let facts = [Some(-9), None, Some(4), Some(5), Some(6)];
        let facts = facts.map(|time| Facts { time, ..Facts::default() });
        let mut verdict = Verdict::default();
        verdict.weigh(vec![batch(Code::InvalidTimestamp, &[3])]).unwrap();
        assert!(verdict.next_probe(&facts, false, 0).unwrap().is_empty());
        assert_eq!(rows(verdict), [3, 4]);
    }

    #[test]
    fn probing_an_invalid_batch_ends_even_if_no_row_is_to_blame() {
        let facts = [1, 2, 3, 4].map(|time| Facts { size: 1, has_key: true, time: Some(time) });
        let mut verdict = Verdict::default();
        verdict.weigh(vec![batch(Code::InvalidRecord, &[0, 1, 2, 3])]).unwrap();
        for expected in [[0, 3], [1, 2]] {
            let probe = verdict.next_probe(&facts, false, 0).unwrap();
            assert_eq!(probe, HashSet::from(expected));
            verdict.clear(probe);
        }
        assert!(verdict.next_probe(&facts, false, 0).is_err() && verdict.is_empty());
    }
}
