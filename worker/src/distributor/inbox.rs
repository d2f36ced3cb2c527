//! The receiving ends of a partition's channels: deduplication, order, and acknowledgement.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use arrow::buffer::ScalarBuffer;
use tailrace_model::key::KeyRange;
use tailrace_model::time::{BEGINNING, END, MILLISECOND, Micros};
use tailrace_proto::InputFrontier;
use tailrace_store::Lease;

use super::watermark::Watermarks;
use super::{Ack, CLOSED, ChannelId, Envelope, Frame, Leases, Marks, OriginId};
use crate::flow::Allowance;
use crate::messages::Messages;
use crate::step::Step;

const ASK_AGAIN: Micros = 250 * MILLISECOND;
/// The share of each frame in a stream's running bias toward event time.
const BIAS_SMOOTHING: Micros = 8;

/// The channels that the layout gives a partition.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Upstream {
    /// Each with the input that it feeds, and its origin's name for messages.
    pub channels: Vec<(ChannelId, usize, Arc<str>)>,
    /// A source has not listed its partitions yet, and so holds the watermark.
    pub incomplete: bool,
}

/// New messages from one channel.
pub struct Delivery {
    pub origin: Arc<str>,
    /// Their `watermarks`, if any, are this partition's as each row arrived.
    pub messages: Messages,
}

/// Messages that have left a channel's queue, but are not consumed yet.
pub struct Loan {
    pub origin: Arc<str>,
    pub input: usize,
    pub messages: Messages,
    channel: usize,
    /// Less its messages.
    frame: Frame,
    /// The end of its frame.
    is_last: bool,
}

impl Loan {
    pub fn channel(&self) -> &ChannelId {
        &self.frame.channel
    }

    /// Takes out the first `rows`, which must end with a whole position and leave some.
    pub fn split(&mut self, rows: usize) -> Option<Self> {
        let mut rest = Frame { messages: Some(self.messages.clone()), ..self.frame.clone() };
        let mut frame = rest.split(rows)?;
        self.messages = rest.messages?;
        let (origin, messages) = (Arc::clone(&self.origin), frame.messages.take()?);
        Some(Self { origin, messages, frame, is_last: false, ..*self })
    }
}

#[derive(Debug)]
struct Channel {
    id: Arc<ChannelId>,
    leases: Leases,
    input: usize,
    origin: Arc<str>,
    /// Frames with rows, or behind one that has. Only the last may have none.
    queue: VecDeque<Frame>,
    /// Frames that are out on loan. Those in the queue come after them.
    lent: usize,
    received: u64,
    consumed: u64,
    persisted: u64,
    marks: Marks,
    /// Rows, or the closing, were consumed in the open epoch.
    dirty: bool,
    /// The frontier in the epoch that is being committed.
    committing: Option<u64>,
    /// What the last acknowledgement said, as (persisted, consumed).
    told: Option<(u64, u64)>,
    /// A frame was lost, or none has come yet.
    missing: bool,
    /// The origin's latest job has sent its last marks.
    drained: bool,
    asked_at: Option<Micros>,
}

#[derive(Debug)]
pub struct Inbox {
    lease: Lease,
    /// By partition: its lease when this job started.
    first_leases: HashMap<u64, Lease>,
    range: KeyRange,
    channels: Vec<Channel>,
    index: HashMap<Arc<ChannelId>, usize>,
    /// The committed frontier of every channel, including those that the layout has yet to name.
    stored: BTreeMap<(OriginId, String), u64>,
    incomplete: bool,
    /// By input: the running difference between event and alignment timestamps.
    bias: HashMap<usize, Micros>,
    budget: usize,
    taken: u64,
    /// The channel that a throttled job looks at first.
    turn: usize,
    backlog: bool,
    pub watermarks: Watermarks,
}

impl Inbox {
    pub fn new(
        lease: Lease,
        first_leases: HashMap<u64, Lease>,
        range: KeyRange,
        stored: &[InputFrontier],
        event: Micros,
        system: Micros,
        budget: usize,
    ) -> Self {
        let key = |i: &InputFrontier| {
            (OriginId { partition: i.partition, lane: i.lane.clone() }, i.stream.clone())
        };
        Self {
            lease,
            first_leases,
            range,
            channels: Vec::new(),
            index: HashMap::new(),
            stored: stored.iter().map(|input| (key(input), input.frontier)).collect(),
            incomplete: true,
            bias: HashMap::new(),
            budget,
            taken: 0,
            turn: 0,
            backlog: false,
            watermarks: Watermarks::new(event, system),
        }
    }

    pub fn set_upstream(&mut self, upstream: Upstream) {
        self.incomplete = upstream.incomplete;
        for (id, input, origin) in upstream.channels {
            if self.index.contains_key(&id) {
                continue;
            }
            let frontier =
                self.stored.get(&(id.origin.clone(), id.stream.clone())).copied().unwrap_or(0);
            let origin_lease = self.first_leases.get(&id.origin.partition).copied().unwrap_or(0);
            let id = Arc::new(id);
            self.index.insert(Arc::clone(&id), self.channels.len());
            self.channels.push(Channel {
                id,
                leases: Leases { origin: origin_lease, consumer: self.lease },
                input,
                origin,
                queue: VecDeque::new(),
                lent: 0,
                received: frontier,
                consumed: frontier,
                persisted: frontier,
                marks: if frontier == CLOSED { Marks::ENDED } else { Marks::NONE },
                dirty: false,
                committing: None,
                told: None,
                missing: frontier != CLOSED,
                drained: false,
                asked_at: None,
            });
        }
    }

    /// The bytes that its channels' credits add up to.
    pub fn set_budget(&mut self, budget: usize) {
        self.budget = budget;
    }

    /// The bytes that are waiting, and all that have ever been taken.
    pub fn usage(&self) -> (usize, u64) {
        let waiting = self.channels.iter().flat_map(|channel| &channel.queue);
        (waiting.filter_map(|frame| frame.messages.as_ref()).map(Messages::bytes).sum(), self.taken)
    }

    pub fn taken(&self) -> u64 {
        self.taken
    }

    /// How many are waiting.
    pub fn rows(&self) -> usize {
        let waiting = self.channels.iter().flat_map(|channel| &channel.queue);
        waiting.filter_map(|frame| frame.messages.as_ref()).map(Messages::len).sum()
    }

    pub fn on_frame(&mut self, frame: Frame) {
        if let Some(&channel) = self.index.get(&frame.channel).filter(|_| frame.range == self.range)
        {
            self.channels[channel].on_frame(frame);
        }
    }

    /// Takes the waiting messages with the lowest stabilized event timestamp. Never waits for an
    /// input that has none. Under a throttle the channels take turns instead, since one frame could
    /// take minutes, and hold the other channels' watermarks meanwhile.
    pub fn lend(&mut self, allowance: Option<&mut Allowance>) -> Option<Loan> {
        let stabilized = |channel: &Channel| {
            let alignment = channel.queue.front()?.messages.as_ref()?.system_times[0];
            Some(alignment.saturating_add(self.bias.get(&channel.input).copied().unwrap_or(0)))
        };
        let waiting =
            self.channels.iter().enumerate().filter_map(|(i, c)| Some((stabilized(c)?, i)));
        let (_, lowest) = match allowance {
            Some(_) => waiting.min_by_key(|&(_, channel)| (channel < self.turn, channel))?,
            None => waiting.min()?,
        };
        let mut frame = self.channels[lowest].take(allowance)?;
        self.turn = lowest + 1;
        let mut messages = frame.messages.take()?;
        self.backlog = frame.backlog;
        self.taken += messages.bytes() as u64;
        self.restamp(lowest, frame.clocked, &mut messages);

        let channel = &mut self.channels[lowest];
        channel.lent += 1;
        let sample = messages.event_times[0].saturating_sub(messages.system_times[0]);
        let bias = self.bias.entry(channel.input).or_insert(sample);
        *bias = bias.saturating_add(sample.saturating_sub(*bias) / BIAS_SMOOTHING);
        let (origin, input) = (Arc::clone(&channel.origin), channel.input);
        Some(Loan { origin, input, messages, channel: lowest, frame, is_last: true })
    }

    /// Makes a loan part of the open epoch. One channel's must come in the order they were lent.
    pub fn consume(&mut self, loan: Loan) -> Delivery {
        let channel = &mut self.channels[loan.channel];
        channel.lent -= usize::from(loan.is_last);
        channel.dirty = true;
        channel.consume(&loan.frame);
        channel.consume_empty();
        Delivery { origin: loan.origin, messages: loan.messages }
    }

    /// What takes an input's alignment timestamps to its stabilized event timestamps.
    pub fn bias(&self, input: usize) -> Option<Micros> {
        self.bias.get(&input).copied()
    }

    fn restamp(&self, channel: usize, clocked: bool, messages: &mut Messages) {
        let at_least = |times: &ScalarBuffer<Micros>, floor: Micros| {
            times.iter().map(|t| floor.max(*t)).collect()
        };
        // A restarted source may not remember how far the clock had moved its system watermark.
        let floor = self.channels[channel].marks.system.max(self.watermarks.system);
        if messages.system_times[0] < floor {
            messages.system_times = at_least(&messages.system_times, floor);
        }
        if clocked {
            messages.event_times = at_least(&messages.system_times, self.watermarks.event);
            messages.watermarks = None;
        } else if let Some(at_origin) = &messages.watermarks {
            let others = self.channels.iter().enumerate().filter(|(other, _)| *other != channel);
            let others = others.map(|(_, other)| other.marks.event).min().unwrap_or(END);
            let others = if self.incomplete { BEGINNING } else { others };
            let own = self.watermarks.event;
            messages.watermarks = Some(at_origin.iter().map(|w| own.max(others.min(*w))).collect());
        }
    }

    pub fn advance_watermarks(&mut self, now: Micros) {
        let undiscovered = self.incomplete.then_some(Marks::NONE);
        // A channel with frames waiting is not idle, whatever the last one that was consumed said.
        let marks = |c: &Channel| Marks { idle: c.marks.idle.filter(|_| c.is_empty()), ..c.marks };
        self.watermarks.advance(self.channels.iter().map(marks).chain(undiscovered), now);
    }

    /// Whether every origin's last marks are here. Those that are not are asked for.
    pub fn await_last_marks(&mut self) -> bool {
        let is_awaited = |channel: &Channel| !channel.drained && channel.received != CLOSED;
        self.channels.iter_mut().for_each(|channel| channel.missing |= is_awaited(channel));
        !self.channels.iter().any(is_awaited)
    }

    pub fn has_messages(&self) -> bool {
        self.channels.iter().any(|channel| !channel.is_empty())
    }

    /// Whether the last messages taken had more close behind them.
    pub fn backlog(&self) -> bool {
        self.backlog
    }

    pub fn is_dirty(&self) -> bool {
        self.channels.iter().any(|channel| channel.dirty)
    }

    /// The frontiers that the open epoch has to store.
    pub fn seal(&mut self) -> Vec<InputFrontier> {
        let mut changed = Vec::new();
        for channel in self.channels.iter_mut().filter(|channel| channel.dirty) {
            channel.dirty = false;
            channel.committing = Some(channel.consumed);
            let key = (channel.id.origin.clone(), channel.id.stream.clone());
            changed.push(input_frontier(&key, channel.consumed));
            self.stored.insert(key, channel.consumed);
        }
        changed
    }

    /// Every frontier, as of the last `seal`.
    pub fn snapshot(&self) -> Vec<InputFrontier> {
        self.stored.iter().map(|(key, &frontier)| input_frontier(key, frontier)).collect()
    }

    pub fn on_committed(&mut self) {
        for channel in &mut self.channels {
            channel.persisted = channel.committing.take().unwrap_or(channel.persisted);
        }
    }

    pub fn acknowledge(&mut self, step: &mut Step) {
        let open = self.channels.iter().filter(|channel| channel.received != CLOSED).count();
        let credit = self.budget / open.max(1);
        for channel in &mut self.channels {
            channel.acknowledge(credit, step);
        }
    }
}

impl Channel {
    fn is_empty(&self) -> bool {
        self.queue.is_empty() && self.lent == 0
    }

    fn on_frame(&mut self, mut frame: Frame) {
        // A replaced origin could take this job past where its successor drains. And a frame for
        // this job's successor leaves out the rows which that one has persisted.
        if frame.leases.origin < self.leases.origin || frame.leases.consumer > self.leases.consumer
        {
            return;
        }
        self.drained &= frame.leases.origin == self.leases.origin;
        self.leases.origin = frame.leases.origin;
        if frame.probe {
            self.told = None;
        }
        if frame.after > self.received {
            self.missing = true;
            return;
        }
        // Deduplication: everything below `received` is here already.
        let fresh = frame.messages.take().map(|messages| messages.starting_at(self.received));
        frame.messages = fresh.filter(|messages| !messages.is_empty());
        if frame.frontier < self.received || self.received == CLOSED {
            return;
        }
        // An answer that brings nothing new is no reason to ask again at once.
        self.asked_at.take_if(|_| frame.frontier > self.received);
        self.received = frame.frontier;
        self.missing = false;
        self.drained |= frame.drained;
        // This frame supersedes a waiting one that has no rows.
        self.queue.pop_back_if(|last| last.messages.is_none());
        self.queue.push_back(frame);
        self.consume_empty();
    }

    /// The first frame, or as much of it as `allowance` pays for.
    fn take(&mut self, allowance: Option<&mut Allowance>) -> Option<Frame> {
        let Some(allowance) = allowance else { return self.queue.pop_front() };
        let frame = self.queue.front_mut()?;
        let messages = frame.messages.as_ref()?;
        match allowance.take(&messages.positions, messages.bytes()) {
            0 => None,
            rows if rows < messages.len() => frame.split(rows),
            _ => self.queue.pop_front(),
        }
    }

    fn consume_empty(&mut self) {
        if let Some(frame) =
            self.queue.pop_front_if(|frame| self.lent == 0 && frame.messages.is_none())
        {
            self.consume(&frame);
        }
    }

    fn consume(&mut self, frame: &Frame) {
        self.dirty |= frame.frontier == CLOSED;
        self.consumed = frame.frontier;
        self.marks = Marks {
            event: self.marks.event.max(frame.marks.event),
            system: self.marks.system.max(frame.marks.system),
            idle: frame.marks.idle,
        };
    }

    fn acknowledge(&mut self, credit: usize, step: &mut Step) {
        if !self.dirty && self.committing.is_none() {
            // All before it is durable, so a stretch with no rows needs no commit.
            self.persisted = self.consumed;
        }
        let ask = self.missing && self.asked_at.is_none_or(|at| step.is_due(at + ASK_AGAIN));
        if ask {
            self.asked_at = Some(step.tick);
            step.wake_at(step.tick + ASK_AGAIN);
        }
        if ask || self.told != Some((self.persisted, self.consumed)) {
            self.told = Some((self.persisted, self.consumed));
            step.envelopes.push(Envelope::Ack(Ack {
                channel: Arc::clone(&self.id),
                leases: self.leases,
                persisted: self.persisted,
                consumed: self.consumed,
                received: self.received,
                credit,
                resend_from: ask.then_some(self.received),
            }));
        }
    }
}

fn input_frontier((origin, stream): &(OriginId, String), frontier: u64) -> InputFrontier {
    InputFrontier {
        partition: origin.partition,
        lane: origin.lane.clone(),
        stream: stream.clone(),
        frontier,
    }
}
