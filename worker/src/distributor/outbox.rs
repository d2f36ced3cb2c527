//! The sending end of a channel.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use tailrace_model::key::KeyRange;
use tailrace_model::time::{MILLISECOND, Micros, SECOND};
use tailrace_store::Lease;

use super::{Ack, CLOSED, ChannelId, Envelope, Frame, Leases, Marks};
use crate::messages::Messages;
use crate::step::Step;

const PROBE: Micros = 250 * MILLISECOND;

/// How long a frame with no rows waits. It grows with the consumer's partitions, so that an origin
/// sends only so many such frames a second however many channels it has.
#[derive(Debug, Clone, Copy)]
struct Pace {
    /// For progress, so that a trickle is not multiplied by the partitions.
    coalesce: Micros,
    /// For a frame that says only that time has passed.
    renew: Micros,
    /// The same from an origin that is idle, which may stay so for days.
    renew_idle: Micros,
    /// A watermark that moves without the frontier is never acknowledged, so it is repeated.
    refresh: Micros,
}

impl Pace {
    fn of(range: KeyRange) -> Self {
        let partitions = (u64::MAX / (range.last - range.first).max(1)).min(1024) as Micros;
        let renew = (partitions * 8 * MILLISECOND).max(10 * MILLISECOND);
        Self {
            coalesce: (partitions * MILLISECOND / 4).max(10 * MILLISECOND),
            renew,
            renew_idle: (renew * 4).min(2 * SECOND).max(renew),
            refresh: (partitions * 32 * MILLISECOND).max(2 * SECOND),
        }
    }
}

/// How far the origin has come, and what it promises from there on.
type Progress = (u64, Marks);

#[derive(Debug)]
struct Chunk {
    messages: Messages,
    /// Its place among all the bytes that have been pushed.
    span: Range<u64>,
    progress: Progress,
}

#[derive(Debug)]
pub struct Outbox {
    channel: Arc<ChannelId>,
    leases: Leases,
    range: KeyRange,
    pace: Pace,
    clocked: bool,
    /// Every stretch with rows that is not yet persisted.
    chunks: VecDeque<Chunk>,
    pushed_bytes: u64,
    /// How many of `chunks` have been sent.
    sent: usize,
    head: Progress,
    backlog: bool,
    /// What the last frame said, and when.
    told: Option<(Progress, Micros)>,
    persisted: u64,
    consumed: u64,
    received: u64,
    credit: usize,
    /// The consumer has answered this job, and so takes no more from earlier ones.
    heard: bool,
    drained: bool,
}

impl Outbox {
    /// `acknowledged` is the position that the origin has stored.
    pub fn new(
        channel: ChannelId,
        lease: Lease,
        range: KeyRange,
        clocked: bool,
        acknowledged: u64,
    ) -> Self {
        Self {
            channel: Arc::new(channel),
            leases: Leases { origin: lease, consumer: 0 },
            range,
            pace: Pace::of(range),
            clocked,
            chunks: VecDeque::new(),
            pushed_bytes: 0,
            sent: 0,
            head: (acknowledged, Marks::NONE),
            backlog: false,
            told: None,
            persisted: acknowledged,
            consumed: acknowledged,
            received: acknowledged,
            credit: 0,
            heard: false,
            drained: false,
        }
    }

    /// May be past the origin's frontier, while it replays what the consumer already has.
    pub fn persisted(&self) -> u64 {
        self.persisted
    }

    /// Whether the consumer has said that it is exactly as far as the origin, and has been sent
    /// the latest watermarks. A renewal is not waited for: the last marks follow a drain anyway.
    pub fn is_settled(&self) -> bool {
        let told = self.told.is_some_and(|(told, _)| self.is_renewal(told, self.head));
        self.heard && told && self.persisted == self.head.0
    }

    /// Whether `new` differs from `old` by the clock alone, if at all.
    fn is_renewal(&self, old: Progress, new: Progress) -> bool {
        let news = |(frontier, marks): Progress| {
            (frontier, (!self.clocked).then_some(marks.event), marks.idle.map(|idle| idle.hold))
        };
        news(old) == news(new)
    }

    /// Whether the consumer has more than the origin has produced since it restarted.
    pub fn is_ahead(&self) -> bool {
        self.received > self.head.0
    }

    pub fn bytes(&self) -> usize {
        self.chunks.front().map_or(0, |first| (self.pushed_bytes - first.span.start) as usize)
    }

    pub fn push(
        &mut self,
        messages: Option<Messages>,
        frontier: u64,
        mut marks: Marks,
        backlog: bool,
    ) {
        if self.clocked {
            marks.event = marks.system;
        }
        self.head = (frontier, marks);
        self.backlog = backlog;
        if let Some(messages) = messages.filter(|_| frontier > self.persisted) {
            let span = self.pushed_bytes..self.pushed_bytes + messages.bytes() as u64;
            self.pushed_bytes = span.end;
            self.chunks.push_back(Chunk { messages, span, progress: self.head });
        }
    }

    pub fn on_ack(&mut self, ack: &Ack) {
        if ack.leases.consumer < self.leases.consumer {
            return;
        }
        self.leases.consumer = ack.leases.consumer;
        self.heard |= ack.leases.origin == self.leases.origin;
        self.received = self.received.max(ack.received);
        self.credit = ack.credit;
        self.persisted = self.persisted.max(ack.persisted);
        self.consumed = self.consumed.max(ack.consumed);
        while self.chunks.pop_front_if(|chunk| chunk.progress.0 <= self.persisted).is_some() {
            self.sent = self.sent.saturating_sub(1);
        }
        if let Some(from) = ack.resend_from {
            self.sent =
                self.sent.min(self.chunks.partition_point(|chunk| chunk.progress.0 <= from));
            self.consumed = ack.consumed;
            self.told = None;
        }
    }

    pub fn on_drained(&mut self) {
        (self.drained, self.told) = (true, None);
    }

    pub fn send(&mut self, step: &mut Step) {
        self.send_rows(step);
        let out_of_credit = self.last_sent().filter(|_| self.sent < self.chunks.len());
        let progress = out_of_credit.unwrap_or(self.head);
        let unanswered = !self.heard || self.persisted < progress.0;
        let is_idle = progress.1.idle.is_some() && !self.clocked;
        let renew = if is_idle { self.pace.renew_idle } else { self.pace.renew };
        let (wait, probe) = match self.told {
            None => return self.tell(None, progress, true, step),
            Some((told, _)) if !self.is_renewal(told, progress) => (self.pace.coalesce, false),
            Some((told, _)) if told != progress && !unanswered => (renew, false),
            Some((told, _)) if told != progress => (renew.min(PROBE), true),
            Some(_) if unanswered => (PROBE, true),
            Some(_) if progress.0 == CLOSED => return,
            Some(_) => (self.pace.refresh, false),
        };
        if self.told.is_some_and(|(_, at)| step.is_due(at + wait)) {
            self.tell(None, progress, probe || unanswered, step);
        }
    }

    fn last_sent(&self) -> Option<Progress> {
        self.sent.checked_sub(1).map(|last| self.chunks[last].progress)
    }

    fn send_rows(&mut self, step: &mut Step) {
        if self.sent == self.chunks.len() {
            return;
        }
        let consumed = self.chunks.partition_point(|chunk| chunk.progress.0 <= self.consumed);
        let unconsumed_from = self.chunks[consumed.min(self.sent)].span.start;
        while let Some(chunk) = self.chunks.get(self.sent) {
            // One chunk always goes, whatever the credit, so no size of message can block a channel.
            let Range { start, end } = chunk.span;
            if start > unconsumed_from && end - unconsumed_from > self.credit as u64 {
                break;
            }
            self.tell(Some(chunk.messages.clone()), chunk.progress, false, step);
            self.sent += 1;
        }
    }

    fn tell(
        &mut self,
        messages: Option<Messages>,
        progress: Progress,
        probe: bool,
        step: &mut Step,
    ) {
        self.told = Some((progress, step.tick));
        step.wake_at(step.tick + PROBE);
        step.envelopes.push(Envelope::Frame(Frame {
            channel: Arc::clone(&self.channel),
            leases: self.leases,
            range: self.range,
            // What is already persisted leaves no gap, whatever frontier the consumer has stored.
            after: self.last_sent().map_or(0, |(frontier, _)| frontier),
            messages,
            frontier: progress.0,
            marks: progress.1,
            clocked: self.clocked,
            backlog: self.backlog,
            probe,
            drained: self.drained,
        }));
    }
}
