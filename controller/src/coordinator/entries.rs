//! The layout as etcd's keys and values.
//!
//! Each value is a `Layout`: the workers, or some of one worker's jobs and standbys with the
//! instance that they were given to. So any mixture of old and new values, as a leader that dies
//! between two transactions leaves, still says only true things. And a failover rewrites only the
//! values of the workers that take over, however large the pipelines.

use std::collections::{BTreeMap, BTreeSet};

use prost::Message;
use tailrace_proto::{Job, Layout, PipelineLayout, Standby, WorkerLayout};

const WORKERS: &str = "workers";
const VALUE_BYTES: usize = 256 << 10;
/// etcd refuses a request of over 1.5 MiB or 128 operations.
const TRANSACTION_BYTES: usize = 1 << 20;
const TRANSACTION_OPERATIONS: usize = 100;

pub type Entries = BTreeMap<String, Vec<u8>>;
/// A key, and its new value unless it is deleted.
pub type Edit = (String, Option<Vec<u8>>);

/// A job or a standby, with its pipeline's incarnation.
type Hosted<'a> = (u64, Option<&'a Job>, Option<&'a Standby>);

fn size((_, job, standby): &Hosted) -> usize {
    job.map_or(0, Job::encoded_len) + standby.map_or(0, Standby::encoded_len)
}

pub fn split(layout: &Layout) -> Entries {
    let workers = Layout { workers: layout.workers.clone(), ..Layout::default() };
    let mut entries = Entries::from([(WORKERS.to_owned(), workers.encode_to_vec())]);
    let mut by_worker: BTreeMap<&str, Vec<Hosted>> = BTreeMap::new();
    for PipelineLayout { incarnation, jobs, standbys, .. } in &layout.pipelines {
        let jobs = jobs.iter().map(|it| (&it.worker, (*incarnation, Some(it), None)));
        let standbys = standbys.iter().map(|it| (&it.worker, (*incarnation, None, Some(it))));
        // One too large for any value is left out, and a new leader makes it again.
        for (worker, one) in jobs.chain(standbys).filter(|(_, it)| size(it) <= TRANSACTION_BYTES) {
            by_worker.entry(worker).or_default().push(one);
        }
    }
    for worker in &layout.workers {
        let hosted = by_worker.remove(&*worker.id).into_iter().flatten();
        for (index, part) in pack(hosted, size, VALUE_BYTES, usize::MAX).into_iter().enumerate() {
            let pipeline = |hosted: &[Hosted]| PipelineLayout {
                incarnation: hosted[0].0,
                jobs: hosted.iter().filter_map(|(_, job, _)| job.cloned()).collect(),
                standbys: hosted.iter().filter_map(|(.., standby)| standby.cloned()).collect(),
                ..PipelineLayout::default()
            };
            let pipelines = part.chunk_by(|a, b| a.0 == b.0).map(pipeline).collect();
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
    let mut pipelines: BTreeMap<u64, PipelineLayout> = BTreeMap::new();
    for part in entries.values().filter_map(decode) {
        let current = part.workers.iter().filter(|worker| by_id.get(&worker.id) == Some(worker));
        let current: BTreeSet<&String> = current.map(|worker| &worker.id).collect();
        for PipelineLayout { incarnation, jobs, standbys, .. } in part.pipelines {
            let new = || PipelineLayout { incarnation, ..PipelineLayout::default() };
            let all = pipelines.entry(incarnation).or_insert_with(new);
            all.jobs.extend(jobs.into_iter().filter(|it| current.contains(&it.worker)));
            all.standbys.extend(standbys.into_iter().filter(|it| current.contains(&it.worker)));
        }
    }
    Layout { pipelines: pipelines.into_values().collect(), workers, ..Layout::default() }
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

#[cfg(test)]
mod tests {
    use super::*;

    fn layout(instance_of_b: u64) -> Layout {
        let worker =
            |id: &str, instance| WorkerLayout { id: id.into(), instance, ..Default::default() };
        let pipeline = PipelineLayout {
            incarnation: 7,
            jobs: vec![Job { id: 1, worker: "a".into(), ..Job::default() }],
            standbys: vec![Standby { id: 2, worker: "b".into(), ..Standby::default() }],
            ..PipelineLayout::default()
        };
        let workers = vec![worker("a", 1), worker("b", instance_of_b)];
        Layout { workers, pipelines: vec![pipeline], ..Layout::default() }
    }

    #[test]
    fn a_new_leader_finds_the_jobs_and_the_standbys() {
        assert_eq!(join(&split(&layout(1))), layout(1));
    }

    #[test]
    fn a_standby_of_a_workers_earlier_life_is_left_out() {
        let mut mixed = split(&layout(1));
        mixed.insert(WORKERS.to_owned(), split(&layout(2))[WORKERS].clone());
        let [pipeline] = &join(&mixed).pipelines[..] else { panic!() };
        assert_eq!((pipeline.jobs.len(), pipeline.standbys.len()), (1, 0));
    }
}
