//! One origin: takes its messages through the Swift computations to outboxes and sink queues,
//! and knows how far they have all acknowledged.

use std::collections::{BTreeMap, VecDeque};

use tailrace_model::fault::Fault;
use tailrace_model::time::Micros;
use tailrace_proto::OriginRecord;
use tailrace_store::Lease;

use super::outputs::Outputs;
use super::sink_queue::SinkQueue;
use super::stage::{Lane, Route, Slot, Stage};
use super::stretch::Stretches;
use crate::distributor::{Ack, CLOSED, ChannelId, Marks, OriginId, Outbox, shuffle};
use crate::function::indexed;
use crate::log::Output;
use crate::step::Step;
use crate::swift::Flow;

pub struct Origin {
    lane: usize,
    /// Everything below this has been handed to the outboxes and sink queues.
    frontier: u64,
    marks: Marks,
    /// Promises that wait for the frontier to reach their positions.
    deferred: VecDeque<(u64, Marks)>,
    /// The acknowledgement in the last record that was sealed.
    stored: u64,
    /// It has stopped before a bad record.
    halted: bool,
    /// All the bytes that it has ever handed on.
    emitted: u64,
    /// By route, then by the consumer's partition.
    outboxes: Vec<Vec<Outbox>>,
    pub sinks: Vec<SinkQueue>,
    pub outputs: Outputs,
    pub stretches: Stretches,
}

impl Origin {
    pub fn new(
        stage: &Stage,
        lane: usize,
        partition: u64,
        lease: Lease,
        record: &OriginRecord,
        outputs: Vec<Output>,
    ) -> Result<Self, Fault> {
        let Lane { name, routes, slots, .. } = &stage.lanes[lane];
        let acknowledged = record.acknowledged;
        let outboxes = |route: &Route| {
            let outbox = |(&consumer, &range)| {
                let origin = OriginId { partition, lane: name.clone() };
                let channel = ChannelId { origin, stream: route.input.stream.clone(), consumer };
                Outbox::new(channel, lease, range, route.clocked, acknowledged)
            };
            route.partitions.iter().zip(&route.ranges).map(outbox).collect()
        };
        let sink = |&slot: &usize| {
            let mut queue = SinkQueue::default();
            if let Some(stored) =
                record.sinks.iter().find(|s| s.name == stage.slots[slot].sink.name)
            {
                queue.restore(stored);
            }
            // The target gets nothing, so it never has more than is acknowledged.
            queue.drained |= stage.muted;
            queue
        };
        let receivers = routes.iter().map(|route| route.ranges.len()).sum::<usize>() + slots.len();
        let mut origin = Self {
            stretches: Stretches::new(&stage.lanes[lane], record, receivers)?,
            deferred: VecDeque::new(),
            lane,
            frontier: acknowledged,
            marks: Marks::NONE,
            stored: acknowledged,
            halted: false,
            emitted: 0,
            outboxes: routes.iter().map(outboxes).collect(),
            sinks: slots.iter().map(sink).collect(),
            outputs: Outputs::default(),
        };
        origin.outputs.restore(outputs.into_iter(), acknowledged, record.next_position);
        Ok(origin)
    }

    /// Whether it may begin a stretch.
    pub fn is_open(&self) -> bool {
        !self.halted && self.stretches.is_open()
    }

    pub fn follow_terms(&mut self, stage: &Stage) {
        self.stretches.follow(&stage.lanes[self.lane], self.frontier, self.stored);
    }

    /// Begins a stretch of its committed outputs, if it has any and may. Since a function can
    /// multiply them, none is begun for one while `budget` bytes wait downstream.
    pub fn begin_stored(&mut self, rows: usize, budget: usize, tick: Micros) -> Result<(), Fault> {
        let limit = self.stretches.limit();
        let calls = limit < usize::MAX;
        if !self.is_open() || (calls && self.bytes_downstream() >= budget) {
            return Ok(());
        }
        let (limit, mut taken, mut end) = (if calls { limit } else { rows }, 0, None);
        let mut streams = BTreeMap::<_, Vec<_>>::new();
        // With a function, a stretch costs a call and a commit, so it takes in all that it can.
        while (end.is_none() || (calls && taken < limit))
            && let Some((stream, messages, frontier)) = self.outputs.take(limit - taken)
        {
            (taken, end) = (taken + messages.len(), Some(frontier));
            streams.entry(stream).or_default().push(messages);
        }
        if let Some(frontier) = end {
            let mut flow = Flow::default();
            streams.into_iter().try_for_each(|(stream, parts)| flow.add(&stream, parts))?;
            self.stretches.begin(flow, taken, frontier, tick);
        }
        Ok(())
    }

    /// The position up to which it has taken or committed messages that it has yet to hand on.
    pub fn unsent(&self) -> Option<u64> {
        let taken = self.stretches.current.as_ref().map(|stretch| stretch.frontier);
        self.outputs.untaken().or(taken)
    }

    /// Hands on a computed flow that ends at `frontier`, or as much as comes before its halt.
    pub fn emit(
        &mut self,
        stage: &Stage,
        flow: &Flow,
        frontier: u64,
        marks: Marks,
        backlog: bool,
    ) -> Result<(), Fault> {
        let lane = &stage.lanes[self.lane];
        self.frontier = frontier.min(flow.end());
        self.marks = marks;
        self.halted = flow.halt.is_some();
        stage.taps.iter().for_each(|tap| tap.sample(flow));
        for (route, outboxes) in lane.routes.iter().zip(&mut self.outboxes) {
            let shares = match flow.read(std::slice::from_ref(&route.input), &route.schema)? {
                Some(mut messages) => {
                    if let Some(schema) = &route.indexed {
                        messages = indexed(&messages, schema)?;
                    }
                    self.emitted += messages.bytes() as u64;
                    shuffle(&messages, &route.group_by, &route.ranges)?
                }
                None => vec![None; outboxes.len()],
            };
            for (outbox, share) in outboxes.iter_mut().zip(shares) {
                outbox.push(share, self.frontier, marks, backlog);
            }
        }
        for (&slot, queue) in lane.slots.iter().zip(&mut self.sinks).filter(|_| !stage.muted) {
            let Slot { sink, schema, .. } = &stage.slots[slot];
            let read = if sink.nests_inputs() { Flow::read_nested } else { Flow::read };
            if let Some(messages) = read(flow, &sink.inputs, schema)? {
                self.emitted += messages.bytes() as u64;
                queue.push(messages, self.frontier);
            }
        }
        while let Some((_, marks)) = self.deferred.pop_front_if(|(at, _)| *at <= self.frontier) {
            self.announce(marks, backlog);
        }
        Ok(())
    }

    /// Makes a new promise about what follows all that it has taken or committed. `Marks::ENDED`
    /// closes the origin.
    pub fn promise(&mut self, marks: Marks, backlog: bool) {
        let Some(position) = self.unsent() else { return self.announce(marks, backlog) };
        self.deferred.pop_back_if(|(at, _)| *at == position);
        self.deferred.push_back((position, Marks { idle: None, ..marks }));
    }

    fn announce(&mut self, marks: Marks, backlog: bool) {
        if marks == self.marks || self.halted || self.is_closed() {
            return;
        }
        self.marks = marks;
        let frontier = if self.is_closed() { CLOSED } else { self.frontier };
        self.outboxes
            .iter_mut()
            .flatten()
            .for_each(|outbox| outbox.push(None, frontier, marks, backlog));
    }

    pub fn on_ack(&mut self, stage: &Stage, ack: &Ack) {
        for (route, outboxes) in stage.lanes[self.lane].routes.iter().zip(&mut self.outboxes) {
            let consumer = route.partitions.iter().position(|&id| id == ack.channel.consumer);
            if let Some(consumer) = consumer.filter(|_| route.input.stream == ack.channel.stream) {
                outboxes[consumer].on_ack(ack);
            }
        }
    }

    pub fn on_drained(&mut self) {
        self.outboxes.iter_mut().flatten().for_each(Outbox::on_drained);
    }

    pub fn send(&mut self, step: &mut Step) {
        self.outboxes.iter_mut().flatten().for_each(|outbox| outbox.send(step));
    }

    /// Every consumer and sink has what is below this position.
    pub fn acknowledged(&self) -> u64 {
        let consumers = self.outboxes.iter().flatten().map(Outbox::persisted);
        consumers
            .chain(self.sinks.iter().filter_map(SinkQueue::first_waiting))
            .fold(self.frontier, u64::min)
    }

    /// Its entry in a record that stores `acknowledged`.
    pub fn record(&mut self, stage: &Stage, acknowledged: u64) -> OriginRecord {
        let lane = &stage.lanes[self.lane];
        self.stored = acknowledged;
        let sinks = lane.slots.iter().zip(&mut self.sinks);
        OriginRecord {
            lane: lane.name.clone(),
            acknowledged,
            next_position: self.outputs.next_position(),
            source: None,
            swift: self.stretches.record(lane, acknowledged),
            sinks: sinks
                .map(|(&slot, queue)| queue.record(&stage.slots[slot].sink.name, acknowledged))
                .collect(),
        }
    }

    pub fn emitted(&self) -> u64 {
        self.emitted
    }

    pub fn stored(&self) -> u64 {
        self.stored
    }

    pub fn frontier(&self) -> u64 {
        self.frontier
    }

    pub fn marks(&self) -> Marks {
        self.marks
    }

    pub fn is_closed(&self) -> bool {
        self.marks == Marks::ENDED
    }

    pub fn is_halted(&self) -> bool {
        self.halted
    }

    /// The furthest position that a consumer or a sink is known to have reached.
    pub fn furthest(&self) -> u64 {
        let consumers =
            self.outboxes.iter().flatten().map(Outbox::persisted).filter(|&p| p != CLOSED);
        consumers.chain(self.sinks.iter().filter_map(SinkQueue::progress)).max().unwrap_or(0)
    }

    /// Whether someone downstream already has messages that it has yet to replay.
    pub fn is_behind(&self) -> bool {
        let sink_ahead = |queue: &SinkQueue| queue.progress().is_some_and(|p| p > self.frontier);
        self.outboxes.iter().flatten().any(Outbox::is_ahead)
            || (!self.is_closed() && self.sinks.iter().any(sink_ahead))
    }

    /// Whether everyone downstream has exactly what it has made.
    pub fn is_settled(&self) -> bool {
        let known = |queue: &SinkQueue| self.is_closed() || queue.progress().is_some();
        self.outputs.all_sent()
            && self.unsent().is_none()
            && !self.is_behind()
            && self.outboxes.iter().flatten().all(Outbox::is_settled)
            && self.sinks.iter().all(|queue| queue.rows() == 0 && known(queue))
    }

    pub fn bytes(&self) -> usize {
        // Sink queues share their rows with the stored outputs.
        self.bytes_downstream().max(self.outputs.bytes())
    }

    fn bytes_downstream(&self) -> usize {
        let consumers = self.outboxes.iter().flatten().map(Outbox::bytes);
        consumers.chain(self.sinks.iter().map(SinkQueue::bytes)).sum()
    }

    /// The consumer or sink that has the most waiting for it, and how much.
    pub fn slowest<'a>(&self, stage: &'a Stage) -> Option<(usize, &'a str)> {
        let lane = &stage.lanes[self.lane];
        let consumers = lane.routes.iter().zip(&self.outboxes);
        let consumers = consumers
            .map(|(route, all)| (all.iter().map(Outbox::bytes).sum(), route.consumer.as_str()));
        let sinks = lane.slots.iter().zip(&self.sinks);
        consumers
            .chain(
                sinks.map(|(&slot, queue)| (queue.bytes(), stage.slots[slot].sink.name.as_str())),
            )
            .max()
    }
}
