//! The input of a source job: stamps and sends what a reader returns, and stores where to resume.

use std::collections::VecDeque;

use arrow::array::{Array, AsArray, BinaryArray};
use arrow::buffer::ScalarBuffer;
use arrow::compute::take;
use arrow::datatypes::{Date32Type, TimestampMicrosecondType};
use tailrace_connectors::source::{SourceBatch, SourceEvent};
use tailrace_model::expr::Expression;
use tailrace_model::fault::Fault;
use tailrace_model::plan::{Computation, ComputationTuning, EventTime};
use tailrace_model::time::{self, BEGINNING, DAY, END, Micros};
use tailrace_proto::{OriginRecord, SourceCheckpoint};

use super::partition::{Partition, Recovered};
use super::report::Report;
use super::source_clock::SourceClock;
use super::stage::Stage;
use crate::distributor::{Idle, Marks};
use crate::log::Epoch;
use crate::messages::{Messages, internal};
use crate::step::Step;
use crate::swift::{Flow, Swift, Undecoded, bad_records};

/// Beyond this, the newest checkpoint is replaced, which only makes a replay longer.
const MAX_CHECKPOINTS: usize = 1024;

pub struct SourceInput {
    name: String,
    reader: Swift,
    event_time: Option<EventTime>,
    idle_timeout: Micros,
    partitions: Vec<Progress>,
    pub backlog: bool,
}

struct Progress {
    clock: SourceClock,
    /// Positions that a reader can resume from. The first is acknowledged; later ones may not be.
    checkpoints: VecDeque<(u64, SourceCheckpoint)>,
    /// The record that was last sealed says that the partition is finished.
    stored_finished: bool,
    last_row_at: Option<Micros>,
    lag: Option<u64>,
    reading: Option<Reading>,
}

/// A batch that is on its way through the Swift computations.
struct Reading {
    input: Messages,
    /// The positions of the records that could not be decoded.
    undecoded: Vec<u64>,
    cursor: Vec<u8>,
    backlog: bool,
}

impl SourceInput {
    pub fn new(
        computation: &Computation,
        event_time: Option<EventTime>,
        columns: &[Expression],
    ) -> Self {
        Self {
            name: computation.name.clone(),
            reader: Swift::new(computation, columns),
            event_time,
            idle_timeout: time::micros(computation.tuning.idle_timeout),
            partitions: Vec::new(),
            backlog: false,
        }
    }

    /// Adds a partition that begins at `start`, unless its log says how far it has come.
    pub fn add(&mut self, start: u64, recovered: &mut Recovered) {
        let origin = recovered.own_origin();
        origin.acknowledged = origin.acknowledged.max(start);
        origin.next_position = origin.acknowledged;
        let first = SourceCheckpoint {
            max_event_time: BEGINNING,
            system_time: BEGINNING,
            ..Default::default()
        };
        let checkpoint = origin.source.take().unwrap_or(first);
        let SourceCheckpoint { max_event_time, system_time, finished, .. } = checkpoint;
        self.partitions.push(Progress {
            clock: SourceClock { event_time: self.event_time, max_event_time, system_time },
            checkpoints: VecDeque::from([(origin.acknowledged, checkpoint)]),
            stored_finished: finished,
            last_row_at: None,
            reading: None,
            lag: finished.then_some(0),
        });
    }

    /// Completes `origin` as the partition's last record has it.
    pub fn leave(&mut self, partition: usize, origin: &mut OriginRecord) {
        let progress = &mut self.partitions[partition];
        let (_, checkpoint) = progress.acknowledged(origin.acknowledged);
        origin.source = Some(SourceCheckpoint { finished: progress.stored_finished, ..checkpoint });
    }

    pub fn retune(&mut self, tuning: &ComputationTuning) {
        self.idle_timeout = time::micros(tuning.idle_timeout);
    }

    /// Where a reader goes on, and its cursor. Nothing, if the partition is finished.
    pub fn resume(&self, partition: usize) -> Option<(u64, Vec<u8>)> {
        let progress = &self.partitions[partition];
        let (position, checkpoint) =
            progress.checkpoints.back().filter(|_| !progress.stored_finished)?;
        Some((*position, checkpoint.cursor.to_vec()))
    }

    pub fn on_event(
        &mut self,
        event: SourceEvent,
        stage: &mut Stage,
        partitions: &mut [Partition],
        report: &mut Report,
        step: &mut Step,
    ) -> Result<(), Fault> {
        match event {
            SourceEvent::Batch(batch) => {
                let (index, partition) = (batch.partition, &mut partitions[batch.partition]);
                if !partition.origins[0].is_halted() {
                    self.begin(batch, partition, step)?;
                    self.go_on(index, stage, partition, report, step)?;
                }
            }
            // It is said again while it stays so.
            SourceEvent::CaughtUp { partition, .. }
                if self.partitions[partition].reading.is_some() => {}
            SourceEvent::CaughtUp { partition, as_of } => {
                let progress = &mut self.partitions[partition];
                progress.lag = Some(0);
                progress.clock.on_caught_up(as_of);
                let quiet_for = as_of.saturating_sub(*progress.last_row_at.get_or_insert(as_of));
                let idle = (quiet_for >= self.idle_timeout).then_some(Idle { as_of, hold: END });
                partitions[partition].origins[0].promise(progress.clock.marks(idle), false);
            }
            SourceEvent::Finished { partition } => {
                self.partitions[partition].lag = Some(0);
                partitions[partition].origins[0].promise(Marks::ENDED, false);
            }
            SourceEvent::Lag { partition, positions } => {
                self.partitions[partition].lag = Some(positions)
            }
            SourceEvent::Warning(warning) => report.warn(format!("`{}`: {warning}", self.name)),
        }
        Ok(())
    }

    fn begin(
        &mut self,
        batch: SourceBatch,
        partition: &mut Partition,
        step: &Step,
    ) -> Result<(), Fault> {
        let (records, now) = (batch.records(), step.now);
        let SourceBatch {
            rows,
            positions,
            write_times,
            mut raw,
            mut bad,
            frontier,
            cursor,
            backlog,
            ..
        } = batch;
        let progress = &mut self.partitions[batch.partition];
        let system_times =
            progress.clock.system_times(write_times.as_deref(), rows.num_rows(), now);
        let mut input = Messages {
            rows,
            positions: positions.into(),
            event_times: system_times.clone(),
            system_times,
            watermarks: None,
        };
        if let Some(EventTime { column, .. }) = self.event_time {
            let failed = stamp(&mut input, column)?;
            if !failed.is_empty() {
                let kept = timed_rows(&input, column);
                bad.extend(bad_records(&input, raw.as_ref(), failed));
                raw = raw.map(|raw| take_raw(&raw, &kept)).transpose()?;
                input = input.take(&kept)?;
            }
            input.watermarks = progress.clock.watermarks(&input.event_times, now);
        }

        let undecoded: Vec<u64> = bad.iter().map(|record| record.position).collect();
        let earliest = input.system_times.first().copied().unwrap_or(now);
        let mut flow = Flow::default();
        self.reader.apply(
            &partition.name,
            &input,
            Undecoded { raw: raw.as_ref(), bad, system_time: earliest },
            &mut flow,
        )?;
        partition.origins[0].stretches.begin(flow, records, frontier, step.tick);
        progress.reading = Some(Reading { input, undecoded, cursor, backlog });
        Ok(())
    }

    /// Sends the partition's batch, if it has one and that is through.
    pub fn go_on(
        &mut self,
        index: usize,
        stage: &mut Stage,
        partition: &mut Partition,
        report: &mut Report,
        step: &mut Step,
    ) -> Result<(), Fault> {
        let Some((flow, frontier)) = partition.compute(stage, index, 0, step)? else {
            return Ok(());
        };
        let (progress, origin, now) =
            (&mut self.partitions[index], &mut partition.origins[0], step.now);
        let Reading { input, undecoded, cursor, backlog } =
            progress.reading.take().ok_or_else(|| internal("a source's stretch has no batch"))?;
        let sent = input.before(flow.end());
        let read = sent.len() + undecoded.iter().filter(|&&position| position < flow.end()).count();
        let ahead = progress.clock.advance(&sent.event_times, &sent.system_times, now);
        origin.emit(stage, &flow, frontier, progress.clock.marks(None), backlog)?;
        progress.checkpoint(origin.frontier(), flow.halt.is_none().then_some(cursor));
        progress.last_row_at = if read > 0 { Some(now) } else { progress.last_row_at };
        self.backlog = backlog;

        report.counts.read += read as u64;
        report.counts.ahead += ahead as u64;
        if ahead > 0 {
            let name = &self.name;
            report.warn(format!("`{name}`: {} has events further ahead of the clock than `max_skew`. They are processed, but do not move the watermark", partition.name));
        }
        report.on_sent(&partition.name, flow, now);
        Ok(())
    }

    /// Stores the positions that everyone has acknowledged.
    pub fn step(
        &mut self,
        stage: &Stage,
        partitions: &mut [Partition],
        hurry: bool,
        step: &mut Step,
    ) {
        for (index, (progress, partition)) in self.partitions.iter_mut().zip(partitions).enumerate()
        {
            let origin = &mut partition.origins[0];
            if progress.stored_finished {
                origin.promise(Marks::ENDED, false);
            }
            let (position, mut checkpoint) = progress.acknowledged(origin.acknowledged());
            checkpoint.finished = origin.is_closed() && position == origin.frontier();
            let finishes = checkpoint.finished && !progress.stored_finished;
            let hurry = hurry || origin.is_closed();
            if partition.is_committing() || !(finishes || partition.is_due(position, hurry, step)) {
                continue;
            }
            progress.stored_finished = checkpoint.finished;
            let mut commit = partition.seal(stage, index, position, Epoch::default(), step.tick);
            commit.epoch.origins[0].source = Some(checkpoint);
            if partition.wants_copy(0) {
                partition.start_copy(&mut commit);
            }
            step.commits.push(commit);
        }
    }

    /// Known from the log, before the partition has sent anything.
    pub fn watermark(&self, partition: usize) -> Micros {
        self.partitions[partition].clock.marks(None).event
    }

    /// As its reader last told it.
    pub fn lag(&self, partition: usize) -> Option<u64> {
        self.partitions[partition].lag
    }

    /// Whether each partition's log says that it is finished.
    pub fn finished(&self) -> impl Iterator<Item = bool> {
        self.partitions.iter().map(|progress| progress.stored_finished)
    }

    /// Whether a batch is on its way through the Swift computations.
    pub fn is_reading(&self) -> bool {
        self.partitions.iter().any(|progress| progress.reading.is_some())
    }
}

impl Progress {
    /// With no `cursor`, the one before still serves: a cursor may be earlier than its position.
    fn checkpoint(&mut self, position: u64, cursor: Option<Vec<u8>>) {
        let earlier =
            || self.checkpoints.back().map(|(_, last)| last.cursor.clone()).unwrap_or_default();
        let cursor = cursor.map_or_else(earlier, Into::into);
        let SourceClock { max_event_time, system_time, .. } = self.clock;
        self.checkpoints.truncate(MAX_CHECKPOINTS - 1);
        self.checkpoints.push_back((
            position,
            SourceCheckpoint { cursor, max_event_time, system_time, finished: false },
        ));
    }

    /// The latest checkpoint at or before `acknowledged`.
    fn acknowledged(&mut self, acknowledged: u64) -> (u64, SourceCheckpoint) {
        while self.checkpoints.get(1).is_some_and(|(position, _)| *position <= acknowledged) {
            self.checkpoints.pop_front();
        }
        self.checkpoints[0].clone()
    }
}

/// Sets the event times from `column`, and returns the rows where it is null.
fn stamp(input: &mut Messages, column: usize) -> Result<Vec<(u32, String)>, Fault> {
    let times = input.rows.column(column);
    input.event_times = match (
        times.as_primitive_opt::<TimestampMicrosecondType>(),
        times.as_primitive_opt::<Date32Type>(),
    ) {
        (Some(times), _) => times.values().clone(),
        (_, Some(days)) => days
            .values()
            .iter()
            .map(|&day| DAY.saturating_mul(day.into()))
            .collect::<ScalarBuffer<_>>(),
        _ => return Err(internal("the event time is neither a timestamp nor a date")),
    };
    let Some(nulls) = times.nulls().filter(|nulls| nulls.null_count() > 0) else {
        return Ok(Vec::new());
    };
    let error = format!(
        "its event time, column `{}`, is null or missing",
        input.rows.schema_ref().field(column).name()
    );
    Ok((!nulls.inner()).set_indices_u32().map(|row| (row, error.clone())).collect())
}

fn timed_rows(input: &Messages, column: usize) -> Vec<u32> {
    (0..input.len() as u32)
        .filter(|&row| input.rows.column(column).is_valid(row as usize))
        .collect()
}

fn take_raw(raw: &BinaryArray, rows: &[u32]) -> Result<BinaryArray, Fault> {
    let taken =
        take(raw, &arrow::array::UInt32Array::from(rows.to_vec()), None).map_err(internal)?;
    Ok(taken.as_binary().clone())
}
