mod availability;
mod balance;
mod cluster;
mod decisions;
mod etcd;
mod lifecycle;
mod loading;
mod readiness;
mod scene;
mod session;
mod shadows;
mod snapshots;

use tailrace_model::spec::{self, Document, SpecFile};
use tailrace_proto::{Discovery, Job, JobState, JobStatus, SourcePartition};

/// `read` feeds `first` through a map, and `first` feeds `second`.
const SPEC: &str = "
version: 1
name: p
spec:
  computations:
    second: {input: totals, group_by: [bids], aggregate: {auctions: count(*)}, output: histogram}
    first:
      input: kept
      group_by: [auction]
      window: {size: 1s}
      aggregate: {bids: count(*)}
      output: totals
    keep: {input: bids, where: auction > 0, output: kept}
    read: {source: {type: generator, count: 100}, output: bids}
  sinks:
    out: {type: stdout, input: histogram, format: json}
dynamic_spec:
  computations:
    first: {partitions: 2}
    second: {partitions: 1}
";
const ENDLESS: &str = "spec: {computations: {read: {source: {count: null}}}}";

const NEW_KEY: &str = "spec: {computations: {first: {group_by: [bidder]}}}";
const NEW_FILTER: &str = "spec: {computations: {keep: {where: auction > 1}}}";

fn document(overlays: &[&str]) -> Document {
    let file = |text: &&str| SpecFile { name: "spec".to_owned(), bytes: text.as_bytes().to_vec() };
    let files: Vec<_> = [SPEC].iter().chain(overlays).map(file).collect();
    spec::load(&files, &|_| None).unwrap().document
}

fn running(job: &Job) -> JobStatus {
    JobStatus { id: job.id, state: JobState::Running.into(), ..JobStatus::default() }
}

fn needs_person(status: &mut JobStatus) {
    status.set_state(JobState::Paused);
    status.needs_person = true;
    (status.reason, status.reason_code) = ("line 3 is bad".to_owned(), "bad_record".to_owned());
}

fn discovery(names: &[&str]) -> Option<Discovery> {
    let partition =
        |name: &&str| SourcePartition { name: (*name).to_owned(), ..Default::default() };
    Some(Discovery { partitions: names.iter().map(partition).collect() })
}
