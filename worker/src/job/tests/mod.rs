//! A source's job, with a scripted reader, store, sink and clock.

mod batches;
mod diagnosis;
mod states;

use std::collections::VecDeque;

use arrow::array::{Int64Array, RecordBatch};
use tailrace_connectors::sink::Outcome;
use tailrace_connectors::source::SourceBatch;
use tailrace_model::spec::{self, SpecFile};
use tailrace_model::time::MILLISECOND;
use tailrace_proto::{Diagnosis, JobStatus, PipelineLayout, SourcePartition, partition};

use super::*;
use crate::step::SinkCommand;

const SPEC: &str = "
name: p
spec:
  computations:
    read:
      source: {type: kafka, resource: kafka, topic: t, schema: {n: int64}}
      output: numbers
  sinks:
    out: {type: stdout, input: numbers}
  resources:
    kafka: {type: kafka, bootstrap_servers: 'localhost:9092'}
dynamic_spec: {sinks: {out: {max_batch_interval: 1s}}}
";

struct Rig {
    job: Job,
    /// In milliseconds, as are the times below.
    now: i64,
    frontiers: [u64; 2],
    /// The sink's next answers to a commit. With none, it commits.
    answers: VecDeque<SinkEvent>,
    /// It does not answer at all.
    is_stalled: bool,
    opened: Vec<i64>,
    /// When each transaction began, and its rows.
    offered: Vec<(i64, usize)>,
}

impl Rig {
    /// Both of its partitions are at their ends.
    fn new(overlay: &str) -> Self {
        let file = |text: &str| SpecFile { name: "spec".into(), bytes: text.into() };
        let loaded = spec::load(&[file(SPEC), file(overlay)], &|_| None).unwrap();
        let plan = Arc::new(loaded.plan().unwrap().0);
        let partition = |id| {
            let source = SourcePartition { name: format!("t/{id}"), ..Default::default() };
            (tailrace_proto::Partition::new(id, partition::Kind::Source(source)), 1)
        };
        let assignment = Assignment {
            computation: plan.computations["read"].clone(),
            plan,
            incarnation: 1,
            known_as: 1,
            maps: Arc::new([]),
            partitions: vec![partition(0), partition(1)],
            shadow: false,
            leases: HashMap::new(),
            budget: 1 << 20,
            min_log: usize::MAX,
        };
        let mut rig = Self {
            job: Replica::of(&assignment, None).start(&assignment, 0).unwrap(),
            now: 0,
            frontiers: [0; 2],
            answers: VecDeque::new(),
            is_stalled: false,
            opened: Vec::new(),
            offered: Vec::new(),
        };
        (0..2).for_each(|partition| rig.caught_up(partition, 0));
        rig
    }

    fn plain() -> Self {
        Self::new("name: p")
    }

    fn tuned(sink: &str) -> Self {
        Self::new(&format!("dynamic_spec: {{sinks: {{out: {{{sink}}}}}}}"))
    }

    /// Takes turns until it has had every answer.
    fn turn(&mut self, mut events: Vec<Event>, mut slept: Micros) {
        loop {
            let mut step = Step::new(self.now * MILLISECOND, self.now * MILLISECOND);
            step.slept = std::mem::take(&mut slept);
            events.drain(..).for_each(|event| self.job.handle(event, &mut step).unwrap());
            self.job.step(&mut step).unwrap();
            events.extend(step.commits.iter().map(|commit| Event::Committed(commit.partition)));
            for (slot, command) in step.sink_commands {
                events.extend(self.answer(command).map(|answer| Event::Sink(slot, answer)));
            }
            if events.is_empty() && step.wake > step.tick {
                return;
            }
        }
    }

    fn answer(&mut self, command: SinkCommand) -> Option<SinkEvent> {
        let committed = SinkEvent::Finished(Outcome::Committed);
        match command {
            SinkCommand::Open(_, origins) => {
                self.opened.push(self.now);
                Some(SinkEvent::Opened(origins.iter().map(|origin| origin.committed).collect()))
            }
            SinkCommand::Commit(parts) => {
                let rows = parts.iter().flat_map(|part| &part.rows).map(RecordBatch::num_rows);
                self.offered.push((self.now, rows.sum()));
                (!self.is_stalled).then(|| self.answers.pop_front().unwrap_or(committed))
            }
            SinkCommand::Noted | SinkCommand::KeepAlive => Some(committed),
        }
    }

    fn tell(&mut self, event: Event) {
        self.turn(vec![event], 0);
    }

    fn wait(&mut self, millis: i64) {
        for _ in 0..millis / 10 {
            self.now += 10;
            self.turn(Vec::new(), 10 * MILLISECOND);
        }
    }

    /// Each row's `n` is its position.
    fn read(&mut self, partition: usize, count: u64, backlog: bool) {
        let first = self.frontiers[partition];
        self.frontiers[partition] += count;
        let numbers = Int64Array::from_iter_values(first as i64..(first + count) as i64);
        self.tell(Event::Source(SourceEvent::Batch(SourceBatch {
            partition,
            rows: RecordBatch::try_from_iter([("n", Arc::new(numbers) as _)]).unwrap(),
            positions: (first..first + count).collect(),
            write_times: None,
            raw: None,
            bad: Vec::new(),
            frontier: first + count,
            cursor: Vec::new(),
            backlog,
            size: 0,
        })));
    }

    fn caught_up(&mut self, partition: usize, millis: i64) {
        self.tell(Event::Source(SourceEvent::CaughtUp { partition, as_of: millis * MILLISECOND }));
    }

    fn steer(&mut self, job: tailrace_proto::Job) {
        self.tell(Event::Steer(Steering::of(&PipelineLayout::default(), &job)));
    }

    fn status(&self) -> JobStatus {
        self.job.status(None, self.now * MILLISECOND)
    }

    fn diagnosis(&self) -> Diagnosis {
        self.status().diagnosis.unwrap()
    }

    /// What ended each batch that was committed, and its rows.
    fn batches(&self) -> Vec<(BatchEnd, u64)> {
        let batches = self.diagnosis().sinks.into_iter().flat_map(|sink| sink.batches);
        batches.map(|batch| (batch.end(), batch.rows)).collect()
    }
}
