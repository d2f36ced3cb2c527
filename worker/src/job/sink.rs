//! When a sink's writer opens, commits and tries again, and what becomes of the rows it refuses.

use std::collections::HashMap;

use tailrace_connectors::format::row_as_json;
use tailrace_connectors::sink::{Outcome, Part, Refusal, SinkOrigin};
use tailrace_connectors::source::BadRecord;
use tailrace_model::fault::{Fault, FaultKind};
use tailrace_model::key;
use tailrace_model::time::{self, Micros, SECOND};

use super::batching::{Batching, Pace, Waiting};
use super::partition::Partition;
use super::report::Report;
use super::sink_queue::{Offer, SinkQueue};
use super::stage::{Slot, Stage};
use crate::backoff::Backoff;
use crate::messages::internal;
use crate::sample;
use crate::step::{SinkCommand, Step};
use crate::swift::{ErrorPolicy, bad_rows};

const KEEP_ALIVE: Micros = 60 * SECOND;

/// A writer's answer to a command, or its call on the ledger.
#[derive(Debug)]
pub enum SinkEvent {
    Opened(Vec<u64>),
    Note(Vec<(usize, Vec<u8>)>),
    Finished(Outcome),
    Failed(Fault),
}

/// One partition's share of the transaction in flight.
struct Share {
    partition: usize,
    offers: Vec<Offer>,
    frontier: u64,
}

enum Phase {
    Closed {
        retry_at: Micros,
    },
    Ready,
    /// The writer is opening, keeping alive, or committing these.
    Busy(Vec<Share>),
    Paused,
}

pub struct SinkDriver {
    slot: usize,
    known_as: u64,
    phase: Phase,
    policy: ErrorPolicy,
    /// Records that must be durable before the writer goes on, as (partition, number).
    awaited: Vec<(usize, u64)>,
    /// The frontiers of a batch that had refusals, by partition. What is left of it goes next, and
    /// alone: were newer rows added each time, a steady flow of bad ones would let none commit.
    remainder: HashMap<usize, u64>,
    /// The writer is blocked on the ledger.
    noting: bool,
    /// The writer was made under settings that have since changed.
    pub outdated: bool,
    pub has_opened: bool,
    pub batching: Batching,
    kept_alive_at: Micros,
    backoff: Backoff,
    pub outage: Option<Fault>,
}

fn queue<'a>(slot: &Slot, partition: &'a mut Partition) -> &'a mut SinkQueue {
    &mut partition.origins[slot.lane].sinks[slot.index]
}

impl SinkDriver {
    pub fn new(stage: &Stage, slot: usize, known_as: u64) -> Self {
        let sink = &stage.slots[slot].sink;
        Self {
            slot,
            known_as,
            phase: Phase::Closed { retry_at: 0 },
            policy: ErrorPolicy::new(&sink.name, sink.on_error.clone()),
            awaited: Vec::new(),
            remainder: HashMap::new(),
            noting: false,
            outdated: false,
            has_opened: false,
            batching: Batching::default(),
            kept_alive_at: 0,
            backoff: Backoff::default(),
            outage: None,
        }
    }

    pub fn on_event(
        &mut self,
        event: SinkEvent,
        stage: &Stage,
        partitions: &mut [Partition],
        report: &mut Report,
        step: &Step,
    ) -> Result<(), Fault> {
        let slot = &stage.slots[self.slot];
        match event {
            SinkEvent::Note(notes) => {
                self.noting = true;
                for (index, note) in notes {
                    queue(slot, &mut partitions[index]).note = note;
                    self.awaited.push((index, partitions[index].await_record()));
                }
            }
            SinkEvent::Opened(progress) => {
                (self.phase, self.kept_alive_at, self.has_opened) = (Phase::Ready, step.tick, true);
                for (partition, progress) in partitions.iter_mut().zip(progress) {
                    queue(slot, partition).on_opened(progress);
                }
            }
            SinkEvent::Finished(outcome) => {
                let Phase::Busy(shares) = std::mem::replace(&mut self.phase, Phase::Ready) else {
                    return Err(internal("a sink answered unasked"));
                };
                self.on_recovered();
                self.batching.rest.on_finished(step.tick);
                match outcome {
                    Outcome::Committed => {
                        self.on_committed(slot, &shares, partitions, report, step)
                    }
                    Outcome::Refused(refusals) => {
                        self.on_refused(stage, &shares, &refusals, partitions, report, step)?
                    }
                }
            }
            SinkEvent::Failed(fault) => {
                let fault = Fault {
                    message: format!("sink `{}`: {}", slot.sink.name, fault.message),
                    ..fault
                };
                match fault.kind {
                    FaultKind::Fenced => return Err(fault),
                    FaultKind::NeedsPerson | FaultKind::TargetGone => self.pause(fault, report),
                    FaultKind::Retry => {
                        self.phase = Phase::Closed {
                            retry_at: step.tick + time::micros(self.backoff.next()),
                        };
                        self.outage = Some(fault);
                    }
                }
            }
        }
        Ok(())
    }

    /// Whether it is writing, or could be. One that is failing is not worth waiting for.
    pub fn has_work(&self, stage: &Stage, partitions: &[Partition]) -> bool {
        let slot = &stage.slots[self.slot];
        let has_rows = |p: &Partition| p.origins[slot.lane].sinks[slot.index].rows() > 0;
        match self.phase {
            Phase::Busy(_) => self.outage.is_none(),
            Phase::Ready => partitions.iter().any(has_rows),
            Phase::Closed { .. } | Phase::Paused => false,
        }
    }

    fn on_recovered(&mut self) {
        (self.outage, self.backoff) = (None, Backoff::default());
    }

    fn pause(&mut self, fault: Fault, report: &mut Report) {
        self.phase = Phase::Paused;
        report.pause(fault);
    }

    fn on_committed(
        &mut self,
        slot: &Slot,
        shares: &[Share],
        partitions: &mut [Partition],
        report: &mut Report,
        step: &Step,
    ) {
        let before = report.counts.written;
        for share in shares {
            let rows: usize = share.offers.iter().map(|offer| offer.rows.num_rows()).sum();
            report.counts.written += rows as u64;
            report.sink_rows.add(&slot.sink.name, rows);
            self.policy.count_good(rows);
            let queue = queue(slot, &mut partitions[share.partition]);
            queue.pass(share.frontier);
            queue.committed = share.frontier;
        }
        // A keep-alive has no shares.
        if let Some(share) = shares.first() {
            self.batching.on_committed((report.counts.written - before) as usize, step.tick);
            report.written.offer(step.now, || {
                let (offer, origin) = (share.offers.first()?, &partitions[share.partition].name);
                Some(sample::of_row(&slot.sink.name, origin, offer.id(0).0, &offer.rows, 0))
            });
        }
    }

    /// Stores the refused rows as bad records, and as decisions that a replay will follow.
    fn on_refused(
        &mut self,
        stage: &Stage,
        shares: &[Share],
        refusals: &[Refusal],
        partitions: &mut [Partition],
        report: &mut Report,
        step: &Step,
    ) -> Result<(), Fault> {
        let slot = &stage.slots[self.slot];
        if refusals.is_empty() {
            return Err(internal("a sink refused a batch but named no row"));
        }
        self.remainder = shares.iter().map(|share| (share.partition, share.frontier)).collect();
        for (part, share) in shares.iter().enumerate() {
            let mut refused = Vec::new();
            for Refusal { row, error, .. } in refusals.iter().filter(|refusal| refusal.part == part)
            {
                let (offer, row) = share
                    .locate(*row)
                    .ok_or_else(|| internal("a sink refused a row that it was not given"))?;
                let id = offer.id(row);
                refused.push((
                    id,
                    BadRecord {
                        position: id.0,
                        raw: row_as_json(&offer.rows, row),
                        error: error.clone(),
                    },
                ));
            }
            refused.sort_by_key(|(id, _)| *id);
            refused.dedup_by_key(|(id, _)| *id);
            let (ids, bad): (Vec<_>, Vec<_>) = refused.into_iter().unzip();
            let partition = &mut partitions[share.partition];
            report.sample_bad(&slot.sink.name, &partition.name, &bad, step.now);
            // The good rows are counted when they commit, so here they only place the bad ones.
            let positions: Vec<u64> = share.offers.iter().flat_map(Offer::positions).collect();
            if let Err(halt) = self.policy.admit_refused(&partition.name, &positions, &bad) {
                self.pause(halt.fault, report);
                return Ok(());
            }
            let (Some(lane), Some(stream), false) =
                (slot.refusals, self.policy.stream(), bad.is_empty())
            else {
                continue;
            };
            ids.into_iter().for_each(|id| queue(slot, partition).refuse(id));
            let (rows, times) =
                (bad_rows(&partition.name, &bad)?, vec![step.now; bad.len()].into());
            partition.origins[lane].outputs.push(
                &stage.lanes[lane].name,
                stream,
                rows,
                times,
                step.now,
            );
            report.counts.bad += bad.len() as u64;
            self.awaited.push((share.partition, partition.await_record()));
        }
        Ok(())
    }

    pub fn step(
        &mut self,
        stage: &Stage,
        partitions: &mut [Partition],
        pace: Pace,
        step: &mut Step,
    ) -> Result<(), Fault> {
        self.awaited.retain(|&(partition, number)| !partitions[partition].has_committed(number));
        if !self.awaited.is_empty() || partitions.is_empty() || stage.muted {
            return Ok(());
        }
        let slot = &stage.slots[self.slot];
        if self.outdated && matches!(self.phase, Phase::Ready) {
            self.phase = Phase::Closed { retry_at: step.tick };
        }
        let command = match self.phase {
            _ if std::mem::take(&mut self.noting) => SinkCommand::Noted,
            Phase::Closed { retry_at } if step.is_due(retry_at) => {
                (self.phase, self.outdated) = (Phase::Busy(Vec::new()), false);
                let origins =
                    partitions.iter().map(|partition| self.origin(stage, partition)).collect();
                SinkCommand::Open(Box::new(slot.sink.clone()), origins)
            }
            Phase::Ready if step.is_due(self.kept_alive_at + KEEP_ALIVE) => {
                (self.phase, self.kept_alive_at) = (Phase::Busy(Vec::new()), step.tick);
                SinkCommand::KeepAlive
            }
            Phase::Ready => {
                if !self.batch_has_ended(slot, partitions, pace, step) {
                    return Ok(());
                }
                let Some(command) = self.commit(slot, partitions)? else {
                    step.wake_at(step.tick);
                    return Ok(());
                };
                self.batching.rest.on_begun(step.tick);
                command
            }
            _ => return Ok(()),
        };
        step.sink_commands.push((self.slot, command));
        Ok(())
    }

    fn origin(&self, stage: &Stage, partition: &Partition) -> SinkOrigin {
        let slot = &stage.slots[self.slot];
        let (origin, lane) = (&partition.origins[slot.lane], &stage.lanes[slot.lane].name);
        let queue = &origin.sinks[slot.index];
        let lane = if lane.is_empty() {
            String::new()
        } else {
            format!("-{:016x}", key::hash(lane.as_bytes()))
        };
        SinkOrigin {
            id: format!("{:016x}-{}{lane}", self.known_as, partition.id),
            lease: partition.lease,
            acknowledged: origin.acknowledged(),
            committed: queue.committed,
            drained: queue.drained,
            note: queue.note.clone(),
        }
    }

    fn batch_has_ended(
        &mut self,
        slot: &Slot,
        partitions: &mut [Partition],
        pace: Pace,
        step: &mut Step,
    ) -> bool {
        let (mut rows, mut bytes, mut ended) = (0, 0, false);
        for partition in partitions {
            let origin = &partition.origins[slot.lane];
            let queue = &origin.sinks[slot.index];
            (rows, bytes) = (rows + queue.rows(), bytes + queue.bytes());
            ended |= queue.rows() > 0 && (origin.is_closed() || origin.is_halted());
        }
        if rows == 0 {
            // With nothing to write, no transaction will come to show that an outage is over.
            self.on_recovered();
        }
        let waiting = Waiting { rows, bytes, is_last: ended };
        self.batching.has_ended(&waiting, &slot.sink.tuning, pace, step)
    }

    fn commit(
        &mut self,
        slot: &Slot,
        partitions: &mut [Partition],
    ) -> Result<Option<SinkCommand>, Fault> {
        // Once the target may have more than is acknowledged, the log must no longer say otherwise.
        for (index, partition) in partitions.iter_mut().enumerate() {
            let queue = queue(slot, partition);
            if queue.rows() > 0 && std::mem::take(&mut queue.drained) {
                self.awaited.push((index, partition.await_record()));
            }
        }
        if !self.awaited.is_empty() {
            return Ok(None);
        }
        let mut room =
            (slot.sink.tuning.max_batch_rows.max(1), slot.sink.tuning.max_batch_size.max(1));
        let (mut shares, remainder) = (Vec::new(), std::mem::take(&mut self.remainder));
        let unlimited = remainder.is_empty().then_some(u64::MAX);
        // The fullest first, so that a limit starves no partition.
        let mut order: Vec<usize> = (0..partitions.len()).collect();
        order.sort_by_key(|&index| std::cmp::Reverse(queue(slot, &mut partitions[index]).bytes()));
        for index in order {
            let queue = queue(slot, &mut partitions[index]);
            queue.cut(room);
            let limit = remainder.get(&index).copied().or(unlimited).unwrap_or(0);
            match queue.offer(&mut room, limit)? {
                (_, 0) => {}
                (offers, frontier) if offers.is_empty() => queue.pass(frontier),
                (offers, frontier) => shares.push(Share { partition: index, offers, frontier }),
            }
        }
        if shares.is_empty() {
            return Ok(None);
        }
        let parts = shares.iter().map(Share::part).collect();
        self.phase = Phase::Busy(shares);
        Ok(Some(SinkCommand::Commit(parts)))
    }
}

impl Share {
    fn part(&self) -> Part {
        let rows = self.offers.iter().map(|offer| offer.rows.clone()).collect();
        Part { origin: self.partition, rows, frontier: self.frontier }
    }

    fn locate(&self, mut row: usize) -> Option<(&Offer, usize)> {
        for offer in &self.offers {
            match row.checked_sub(offer.rows.num_rows()) {
                Some(beyond) => row = beyond,
                None => return Some((offer, row)),
            }
        }
        None
    }
}
