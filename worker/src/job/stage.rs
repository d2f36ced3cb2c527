//! The part of a pipeline that one job runs: its origin, and the Swift computations and sinks
//! that follow it, as far as the next shuffle.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use tailrace_model::key::KeyRange;
use tailrace_model::plan::{Computation, Input, Logic, Plan, Sink};
use tailrace_proto::{Partition, PartitionMap, partition};

use crate::distributor::{ChannelId, OriginId, Schemas, Upstream};
use crate::function::{Binding, indexed_schema};
use crate::query::Tap;
use crate::swift::{Swift, SwiftFunction};

pub struct Stage {
    /// The pipeline's.
    pub known_as: u64,
    /// The first carries the partition's own messages. A lane's parent comes before it.
    pub lanes: Vec<Lane>,
    pub slots: Vec<Slot>,
    /// The streams that someone is watching.
    pub taps: Vec<Tap>,
    /// Its sinks get nothing.
    pub muted: bool,
}

/// What follows one of a partition's origins. What a sink refuses cannot be recomputed, so it is
/// stored and numbered as an origin of its own, with a lane of its own.
pub struct Lane {
    pub name: String,
    /// The slot of the sink whose refusals these are.
    pub parent: Option<usize>,
    /// In topological order.
    pub steps: Vec<SwiftStep>,
    pub routes: Vec<Route>,
    pub slots: Vec<usize>,
}

pub enum SwiftStep {
    Map(Box<Swift>),
    Function(Box<SwiftFunction>),
}

impl Lane {
    pub fn functions(&self) -> impl Iterator<Item = &SwiftFunction> {
        self.steps.iter().filter_map(|step| match step {
            SwiftStep::Function(function) => Some(&**function),
            SwiftStep::Map(_) => None,
        })
    }

    pub fn retune(&mut self, plan: &Plan) {
        for step in &mut self.steps {
            if let SwiftStep::Function(swift) = step
                && let Some(computation) = plan.computations.get(&swift.binding.computation)
                && let Some(function) = computation.function()
            {
                swift.binding = Binding::new(&plan.name, computation, function);
            }
        }
    }
}

/// A stream's way to the partitions of one transform.
pub struct Route {
    pub consumer: String,
    pub input: Input,
    pub schema: SchemaRef,
    /// For a function: the schema with the messages' indexes added.
    pub indexed: Option<SchemaRef>,
    pub group_by: Vec<usize>,
    pub clocked: bool,
    /// Ascending by range.
    pub partitions: Vec<u64>,
    pub ranges: Vec<KeyRange>,
}

/// One sink, on one lane.
pub struct Slot {
    pub sink: Sink,
    pub schema: SchemaRef,
    pub lane: usize,
    /// Its place among the lane's slots.
    pub index: usize,
    pub refusals: Option<usize>,
}

/// Each stream that a lane reaches, and whether its event time is system time.
type Reached<'a> = HashMap<&'a str, bool>;

impl Stage {
    pub fn new(plan: &Plan, known_as: u64, origin: &Computation, maps: &[PartitionMap]) -> Self {
        let clocked = matches!(origin.logic, Logic::Reader { event_time: None, .. });
        let mut roots = written_by(origin, clocked);
        if let Logic::Aggregate(aggregate) = &origin.logic {
            roots.extend(aggregate.late.as_deref().map(|late| (late, false)));
        }
        let mut stage =
            Self { known_as, lanes: Vec::new(), slots: Vec::new(), taps: Vec::new(), muted: false };
        stage.add_lane(plan, maps, String::new(), None, roots);
        stage
    }

    fn add_lane<'a>(
        &mut self,
        plan: &'a Plan,
        maps: &[PartitionMap],
        name: String,
        parent: Option<usize>,
        mut reached: Reached<'a>,
    ) {
        let mut lane =
            Lane { name, parent, steps: Vec::new(), routes: Vec::new(), slots: Vec::new() };
        for computation in plan.computations.values() {
            let inputs = computation.inputs.iter().enumerate();
            let inputs: Vec<_> =
                inputs.filter_map(|(n, i)| Some((n, *reached.get(i.stream.as_str())?))).collect();
            let swift = match &computation.logic {
                _ if inputs.is_empty() => continue,
                Logic::Map { columns } => {
                    SwiftStep::Map(Box::new(Swift::new(computation, columns)))
                }
                Logic::Function(function) if function.swift => {
                    SwiftStep::Function(Box::new(SwiftFunction::new(plan, computation, function)))
                }
                _ => {
                    let route = |(input, clocked)| Route::new(computation, input, clocked, maps);
                    lane.routes.extend(inputs.into_iter().map(route));
                    continue;
                }
            };
            lane.steps.push(swift);
            reached.extend(written_by(computation, inputs.iter().all(|(_, clocked)| *clocked)));
        }

        let index = self.lanes.len();
        let reads = |sink: &&Sink| {
            sink.inputs.iter().any(|input| reached.contains_key(input.stream.as_str()))
        };
        let sinks: Vec<&Sink> = plan.sinks.values().filter(reads).collect();
        for &sink in &sinks {
            let (schema, place) = (sink.input_schema.arrow(), lane.slots.len());
            lane.slots.push(self.slots.len());
            self.slots.push(Slot {
                sink: sink.clone(),
                schema,
                lane: index,
                index: place,
                refusals: None,
            });
        }
        let (prefix, slots) = (lane.name.clone(), lane.slots.clone());
        self.lanes.push(lane);
        for (slot, sink) in slots.into_iter().zip(sinks) {
            let Some(on_error) = &sink.on_error else { continue };
            self.slots[slot].refusals = Some(self.lanes.len());
            let roots = Reached::from([(on_error.to.as_str(), true)]);
            self.add_lane(plan, maps, format!("{prefix}/{}", sink.name), Some(slot), roots);
        }
    }
}

impl Route {
    fn new(consumer: &Computation, input: usize, clocked: bool, maps: &[PartitionMap]) -> Self {
        let (partitions, ranges) = key_ranges(maps, &consumer.name).into_iter().unzip();
        let (schema, group_by) = consumer.reads(input);
        Self {
            consumer: consumer.name.clone(),
            input: consumer.inputs[input].clone(),
            schema: schema.arrow(),
            indexed: consumer.function().map(|_| indexed_schema(&schema.arrow())),
            group_by: group_by.to_vec(),
            clocked,
            partitions,
            ranges,
        }
    }
}

/// What the frames on each of a transform's inputs hold.
pub fn channel_schemas(consumer: &Computation) -> Schemas {
    let routes = (0..consumer.inputs.len()).map(|input| Route::new(consumer, input, false, &[]));
    Arc::new(routes.map(|r| (r.input.stream, r.indexed.unwrap_or(r.schema))).collect())
}

fn written_by(computation: &Computation, clocked: bool) -> Reached<'_> {
    let outputs = computation.outputs.iter().map(|stream| (stream.as_str(), clocked));
    outputs
        .chain(computation.on_error.iter().map(|on_error| (on_error.to.as_str(), true)))
        .collect()
}

/// The channels into one partition of `consumer`.
pub fn upstream(
    plan: &Plan,
    maps: &[PartitionMap],
    consumer: &Computation,
    partition: u64,
) -> Upstream {
    let mut upstream = Upstream::default();
    for (input, Input { stream, .. }) in consumer.inputs.iter().enumerate() {
        for origin in plan.origins_of(stream) {
            let map = maps.iter().find(|map| map.computation == origin.name);
            let finite =
                matches!(&origin.logic, Logic::Reader { source, .. } if source.is_finite());
            upstream.incomplete |=
                map.is_none_or(|map| map.undiscovered || (map.partitions.is_empty() && !finite));
            let feeds =
                |route: &Route| route.consumer == consumer.name && route.input.stream == *stream;
            for lane in Stage::new(plan, 0, origin, maps)
                .lanes
                .iter()
                .filter(|lane| lane.routes.iter().any(feeds))
            {
                upstream.channels.extend(map.iter().flat_map(|map| &map.partitions).map(|from| {
                    let id = OriginId { partition: from.id, lane: lane.name.clone() };
                    let channel =
                        ChannelId { origin: id, stream: stream.clone(), consumer: partition };
                    (channel, input, partition_name(&origin.name, from))
                }));
            }
        }
    }
    upstream
}

/// What users call a partition.
pub fn partition_name(computation: &str, partition: &Partition) -> Arc<str> {
    match &partition.kind {
        Some(partition::Kind::Source(source)) => source.name.as_str().into(),
        _ => format!("{computation}/{}", partition.id).into(),
    }
}

pub fn key_range(partition: &Partition) -> Option<KeyRange> {
    partition.range().map(|range| KeyRange { first: range.first, last: range.last })
}

fn key_ranges(maps: &[PartitionMap], computation: &str) -> Vec<(u64, KeyRange)> {
    let partitions =
        maps.iter().filter(|map| map.computation == computation).flat_map(|map| &map.partitions);
    let mut ranges: Vec<_> = partitions.filter_map(|p| Some((p.id, key_range(p)?))).collect();
    ranges.sort_by_key(|(_, range)| range.first);
    ranges
}
