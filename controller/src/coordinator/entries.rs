//! The layout as etcd's keys and values.
//!
//! Each value is a `Layout`: the workers, or some of one worker's jobs with the instance that they
//! were given to. So any mixture of old and new values, as a leader that dies between two
//! transactions leaves, still says only true things. And a failover rewrites only the values of the
//! workers that take over, however large the pipelines.

use std::collections::{BTreeMap, BTreeSet};

use prost::Message;
use tailrace_proto::{Job, Layout, PipelineLayout, WorkerLayout};

const WORKERS: &str = "workers";
const VALUE_BYTES: usize = 256 << 10;
/// etcd refuses a request of over 1.5 MiB or 128 operations.
const TRANSACTION_BYTES: usize = 1 << 20;
const TRANSACTION_OPERATIONS: usize = 100;

pub type Entries = BTreeMap<String, Vec<u8>>;
/// A key, and its new value unless it is deleted.
pub type Edit = (String, Option<Vec<u8>>);

pub fn split(layout: &Layout) -> Entries {
    let workers = Layout { workers: layout.workers.clone(), ..Layout::default() };
    let mut entries = Entries::from([(WORKERS.to_owned(), workers.encode_to_vec())]);
    let mut by_worker: BTreeMap<&str, Vec<(u64, &Job)>> = BTreeMap::new();
    for pipeline in &layout.pipelines {
        // A job too large for any value is left out, and a new leader makes it again.
        for job in pipeline.jobs.iter().filter(|job| job.encoded_len() <= TRANSACTION_BYTES) {
            by_worker.entry(&job.worker).or_default().push((pipeline.incarnation, job));
        }
    }
    for worker in &layout.workers {
        let jobs = by_worker.remove(&*worker.id).into_iter().flatten();
        let parts = pack(jobs, |(_, job)| job.encoded_len(), VALUE_BYTES, usize::MAX);
        for (index, jobs) in parts.into_iter().enumerate() {
            let pipeline = |jobs: &[(u64, &Job)]| PipelineLayout {
                incarnation: jobs[0].0,
                jobs: jobs.iter().map(|&(_, job)| job.clone()).collect(),
                ..PipelineLayout::default()
            };
            let pipelines = jobs.chunk_by(|a, b| a.0 == b.0).map(pipeline).collect();
            let value = Layout { pipelines, workers: vec![worker.clone()], ..Layout::default() };
            entries.insert(format!("on/{}/{index}", worker.id), value.encode_to_vec());
        }
    }
    entries
}

/// What cannot be read is left out: its jobs are made again, under new leases.
pub fn join(entries: &Entries) -> Layout {
    let decode = |value: &Vec<u8>| Layout::decode(&**value).ok();
    let workers = entries.get(WORKERS).and_then(decode).unwrap_or_default().workers;
    let by_id: BTreeMap<&String, &WorkerLayout> = workers.iter().map(|w| (&w.id, w)).collect();
    let mut jobs: BTreeMap<u64, Vec<Job>> = BTreeMap::new();
    for part in entries.values().filter_map(decode) {
        let current = part.workers.iter().filter(|worker| by_id.get(&worker.id) == Some(worker));
        let current: BTreeSet<&String> = current.map(|worker| &worker.id).collect();
        for pipeline in part.pipelines {
            let held = pipeline.jobs.into_iter().filter(|job| current.contains(&job.worker));
            jobs.entry(pipeline.incarnation).or_default().extend(held);
        }
    }
    let pipeline = |(incarnation, jobs)| PipelineLayout { incarnation, jobs, ..Default::default() };
    Layout { pipelines: jobs.into_iter().map(pipeline).collect(), workers, ..Layout::default() }
}

/// The transactions that turn `old` into `new`. There is always one, to check the leadership.
pub fn transactions(old: &Entries, new: &Entries) -> Vec<Vec<Edit>> {
    let deleted = old.keys().filter(|key| !new.contains_key(*key)).map(|key| (key.clone(), None));
    let put = new.iter().filter(|&(key, value)| old.get(key) != Some(value));
    let edits = deleted.chain(put.map(|(key, value)| (key.clone(), Some(value.clone()))));
    let size = |(key, value): &Edit| key.len() + value.as_ref().map_or(0, Vec::len);
    let transactions = pack(edits, size, TRANSACTION_BYTES, TRANSACTION_OPERATIONS);
    if transactions.is_empty() { vec![Vec::new()] } else { transactions }
}

fn pack<T>(
    items: impl Iterator<Item = T>,
    size: impl Fn(&T) -> usize,
    max_bytes: usize,
    max_items: usize,
) -> Vec<Vec<T>> {
    let (mut packs, mut bytes): (Vec<Vec<T>>, usize) = (Vec::new(), 0);
    for item in items {
        bytes += size(&item);
        match packs.last_mut() {
            Some(last) if bytes <= max_bytes && last.len() < max_items => last.push(item),
            _ => {
                bytes = size(&item);
                packs.push(vec![item]);
            }
        }
    }
    packs
}
