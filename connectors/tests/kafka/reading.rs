//! Drives a source as a job would, and checks the reader's contract on every event.

use std::time::{Duration, Instant};

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Int64Type;
use tailrace_connectors::source::{
    BadRecord, Reader, Resume, Source, SourceBatch, SourceContext, SourceEvent, SourcePartition,
};
use tailrace_connectors::{Policy, ResourceManager};
use tailrace_model::fault::Fault;
use tailrace_model::plan::{self, Format, KafkaSource, KafkaStart};
use tailrace_model::schema::{ColumnType, Schema};
use tailrace_model::time::Micros;

use crate::broker::{TIMEOUT, Topic, unique};

pub fn endless(topic: &Topic) -> KafkaSource {
    KafkaSource {
        resource: topic.resource(),
        topic: topic.name.clone(),
        format: Format::Json,
        start: KafkaStart::Earliest,
        finite: false,
        group_id: unique("group"),
        skip_lost_offsets: false,
    }
}

pub fn finite(topic: &Topic) -> KafkaSource {
    KafkaSource { finite: true, ..endless(topic) }
}

pub fn context() -> SourceContext {
    SourceContext {
        schema: Schema::of([("n", ColumnType::Int64)]),
        keep_raw: false,
        max_batch_rows: 8192,
        max_batch_size: 4 << 20,
        max_message_size: 16 << 20,
        buffer_size: 32 << 20,
        resources: ResourceManager::new(Policy::Everything),
    }
}

pub fn source(plan: &KafkaSource, context: SourceContext) -> Box<dyn Source> {
    tailrace_connectors::source(&plan::Source::Kafka(plan.clone()), context).unwrap()
}

pub fn discover(plan: &KafkaSource) -> Result<Vec<SourcePartition>, Fault> {
    source(plan, context()).discover(&[], true)
}

#[derive(Default)]
pub struct Seen {
    pub batches: Vec<SourceBatch>,
    pub frontier: u64,
    pub caught_up: Vec<Micros>,
    pub lag: Option<u64>,
    pub lag_reports: usize,
    pub finished: bool,
}

impl Seen {
    pub fn numbers(&self) -> Vec<i64> {
        let column = |batch: &SourceBatch| batch.rows["n"].as_primitive::<Int64Type>().clone();
        self.batches.iter().flat_map(|batch| column(batch).values().to_vec()).collect()
    }

    pub fn positions(&self) -> Vec<u64> {
        self.batches.iter().flat_map(|batch| batch.positions.clone()).collect()
    }

    pub fn bad(&self) -> Vec<BadRecord> {
        self.batches.iter().flat_map(|batch| batch.bad.clone()).collect()
    }

    pub fn rows(&self) -> RecordBatch {
        let batches = self.batches.iter().map(|batch| &batch.rows);
        arrow::compute::concat_batches(&self.batches[0].rows.schema(), batches).unwrap()
    }

    pub fn is_caught_up_since(&self, time: Micros) -> bool {
        self.caught_up.last().is_some_and(|&as_of| as_of >= time)
    }
}

pub struct Reading {
    pub reader: Box<dyn Reader>,
    pub seen: Vec<Seen>,
    pub warnings: Vec<String>,
    context: SourceContext,
}

impl Reading {
    pub fn start(plan: &KafkaSource) -> Self {
        Self::start_with(plan, context())
    }

    pub fn start_with(plan: &KafkaSource, context: SourceContext) -> Self {
        Self::open(plan, context, &discover(plan).unwrap(), &[]).unwrap()
    }

    /// Partitions beyond `positions` begin at their start.
    pub fn open(
        plan: &KafkaSource,
        context: SourceContext,
        partitions: &[SourcePartition],
        positions: &[u64],
    ) -> Result<Self, Fault> {
        let resumes = partitions.iter().enumerate().map(|(index, partition)| Resume {
            partition: partition.clone(),
            position: positions.get(index).copied().unwrap_or(partition.start),
            cursor: Vec::new(),
        });
        Self::resume(plan, context, resumes.collect())
    }

    pub fn resume(
        plan: &KafkaSource,
        context: SourceContext,
        resumes: Vec<Resume>,
    ) -> Result<Self, Fault> {
        let seen =
            resumes.iter().map(|r| Seen { frontier: r.position, ..Seen::default() }).collect();
        let reader = source(plan, context.clone()).open(resumes)?;
        Ok(Self { reader, seen, warnings: Vec::new(), context })
    }

    #[track_caller]
    pub fn until(&mut self, done: impl Fn(&Self) -> bool) -> Result<(), Fault> {
        let started = Instant::now();
        while !done(self) {
            assert!(started.elapsed() < TIMEOUT, "the reader never got there");
            for event in self.reader.read(Duration::from_millis(200))? {
                self.take(event);
            }
        }
        Ok(())
    }

    #[track_caller]
    pub fn finish(mut self) -> Vec<Seen> {
        self.until(|reading| reading.seen.iter().all(|seen| seen.finished)).unwrap();
        self.seen
    }

    /// Reads all that the topic holds now.
    #[track_caller]
    pub fn catch_up(&mut self) {
        let now = tailrace_model::time::now();
        self.until(|reading| reading.seen.iter().all(|seen| seen.is_caught_up_since(now))).unwrap();
    }

    #[track_caller]
    pub fn fault(&mut self) -> Fault {
        self.until(|_| false).unwrap_err()
    }

    fn take(&mut self, event: SourceEvent) {
        match event {
            SourceEvent::Batch(batch) => {
                let seen = &mut self.seen[batch.partition];
                let covered = seen.frontier..batch.frontier;
                assert!(!seen.finished && !covered.is_empty());
                assert_eq!(batch.rows.schema(), self.context.schema.arrow());
                assert_eq!(batch.rows.num_rows(), batch.positions.len());
                assert!(batch.positions.len() + batch.bad.len() <= self.context.max_batch_rows);
                assert!(batch.positions.is_sorted_by(|a, b| a < b));
                assert!(batch.positions.iter().all(|position| covered.contains(position)));
                assert!(batch.bad.iter().all(|bad| covered.contains(&bad.position)));
                seen.frontier = batch.frontier;
                seen.batches.push(batch);
            }
            SourceEvent::CaughtUp { partition, as_of } => {
                self.seen[partition].caught_up.push(as_of)
            }
            SourceEvent::Finished { partition } => {
                assert!(!std::mem::replace(&mut self.seen[partition].finished, true));
            }
            SourceEvent::Lag { partition, positions } => {
                self.seen[partition].lag = Some(positions);
                self.seen[partition].lag_reports += 1;
            }
            SourceEvent::Warning(warning) => self.warnings.push(warning),
        }
    }
}
