//! Reading and moving the positions of a pipeline's sources.

use futures::{StreamExt, TryStreamExt, stream};
use prost::Message;
use tailrace_model::plan::{Logic, Plan, Source};
use tailrace_proto::partition::Kind;
use tailrace_proto::set_offsets_request::To;
use tailrace_proto::start_at::{self, Edge};
use tailrace_proto::{
    EpochRecord, Offsets, Partition, PartitionOffset, PipelineRecord, SetOffsetsRequest,
    SourceOffsets, SourcePartition, StartAt,
};
use tailrace_store::{PartitionId, Store, StoreError};

use crate::outage::in_time;
use crate::session::{CONCURRENT_READS, Session};
use crate::{Error, computation_controller, record};

fn sources(plan: &Plan) -> impl Iterator<Item = (&str, &Source)> {
    plan.computations.values().filter_map(|computation| match &computation.logic {
        Logic::Reader { source, .. } => Some((computation.name.as_str(), source)),
        _ => None,
    })
}

/// Replaces partitions with new ones. Being new origins, they are not taken for duplicates.
pub fn set(
    record: &mut PipelineRecord,
    plan: &Plan,
    request: &SetOffsetsRequest,
) -> Result<(), Error> {
    let name = &request.name;
    if record.completed {
        return Err(record::completed(name));
    }
    if !record::state(record).has_ended() {
        return Err(Error::Refused(format!("{name} is running; stop or pause it first")));
    }
    let (computation, source) = choose(plan, request)?;
    let to = resolve(request.to, source)?;
    let map = record.partition_maps.iter_mut().find(|map| map.computation == computation);
    let map = map.ok_or_else(|| Error::Damaged(format!("{computation} has no partition map")))?;

    let known: Vec<&str> =
        map.partitions.iter().filter_map(Partition::source).map(|p| &*p.name).collect();
    if let Some(unknown) = request.partitions.iter().find(|name| !known.contains(&name.as_str())) {
        return Err(Error::Invalid(format!(
            "{computation} has no partition `{unknown}`; `offsets {name}` lists them"
        )));
    }
    let is_all = request.partitions.is_empty();
    match to {
        To::Position(_) if is_all && (known.is_empty() || map.undiscovered) => {
            return Err(Error::Refused(format!(
                "the partitions of {computation} have yet to be listed, when it next runs"
            )));
        }
        To::StartAt(at) if !is_all && map.start_at.is_some_and(|earlier| earlier != at) => {
            return Err(Error::Refused(format!(
                "other partitions of {computation} wait to start elsewhere; run it once first, \
                 or set them all"
            )));
        }
        To::StartAt(at) => (map.undiscovered, map.start_at) = (true, Some(at)),
        To::Position(_) => {}
    }
    let is_chosen = |partition: &mut Partition| {
        is_all || partition.source().is_some_and(|p| request.partitions.contains(&p.name))
    };
    for old in map.partitions.extract_if(.., is_chosen).collect::<Vec<_>>() {
        record.retired.push(old.id);
        if let (To::Position(start), Some(Kind::Source(source))) = (to, old.kind) {
            let kind = Kind::Source(SourcePartition { start, ..source });
            computation_controller::add(map, kind, &mut record.next_partition_id);
        }
    }
    Ok(())
}

fn choose<'a>(plan: &'a Plan, request: &SetOffsetsRequest) -> Result<(&'a str, &'a Source), Error> {
    let wanted = &request.computation;
    let mut chosen = sources(plan).filter(|(name, _)| wanted.is_empty() || name == wanted);
    chosen.next().filter(|_| chosen.next().is_none()).ok_or_else(|| {
        let names: Vec<&str> = sources(plan).map(|(name, _)| name).collect();
        Error::Invalid(format!("name one of the sources of {}: {}", plan.name, names.join(", ")))
    })
}

/// Only Kafka can be asked where an edge or a time lies. Other sources start at 0.
fn resolve(to: Option<To>, source: &Source) -> Result<To, Error> {
    let invalid = |why: &str| Err(Error::Invalid(why.to_owned()));
    let is_edge = |kind, edge: Edge| kind == start_at::Kind::Edge(edge.into());
    match to {
        Some(To::Position(position)) if i64::try_from(position).is_err() => {
            invalid("a position is at most 9223372036854775807")
        }
        Some(to @ To::Position(_)) => Ok(to),
        Some(to @ To::StartAt(StartAt { kind: Some(kind) })) => match source {
            Source::Kafka(_) if matches!(kind, start_at::Kind::Time(_)) => Ok(to),
            Source::Kafka(_) if is_edge(kind, Edge::Earliest) || is_edge(kind, Edge::Latest) => {
                Ok(to)
            }
            _ if is_edge(kind, Edge::Earliest) => Ok(To::Position(0)),
            _ => invalid("only a Kafka source can be set to `latest` or a time; give a position"),
        },
        _ => invalid("say where to: a position, `earliest`, `latest` or a time"),
    }
}

impl Session {
    pub async fn offsets(&self, name: &str) -> Result<Offsets, Error> {
        let (record, plan) = {
            let leader = self.leader();
            let (_, pipeline) = leader.find(name)?;
            (pipeline.description(), pipeline.plan.clone())
        };
        let mut offsets = Offsets::default();
        for map in record.partition_maps {
            if sources(&plan).all(|(source, _)| source != map.computation) {
                continue;
            }
            let offset = |partition: Partition| async move {
                let id = PartitionId { pipeline: record.incarnation, partition: partition.id };
                let source = partition.source().cloned().unwrap_or_default();
                let position = in_time(acknowledged(&*self.store, id)).await?.max(source.start);
                Ok::<_, Error>(PartitionOffset { name: source.name, position })
            };
            let partitions = stream::iter(map.partitions).map(offset).buffered(CONCURRENT_READS);
            let mut partitions: Vec<_> = partitions.try_collect().await?;
            // So that `bids/2` comes before `bids/10`.
            partitions.sort_by(|a, b| (a.name.len(), &a.name).cmp(&(b.name.len(), &b.name)));
            let (computation, start_at) = (map.computation, map.start_at);
            offsets.sources.push(SourceOffsets { computation, partitions, start_at });
        }
        Ok(offsets)
    }
}

/// Every record, and the first part of every copy, has all of a partition's origins.
async fn acknowledged(store: &dyn Store, partition: PartitionId) -> Result<u64, StoreError> {
    let bytes = loop {
        let head = store.head(partition).await?;
        let read = match head.copy.filter(|copy| copy.as_of == head.last) {
            Some(copy) => store.read_copy(partition, copy, 0).await.map(Some),
            None if head.last == 0 => Ok(None),
            None => store.read(partition, head.last, 0).await.map(|r| r.into_iter().next()),
        };
        match read {
            Err(StoreError::Trimmed) => {}
            read => break read?.unwrap_or_default(),
        }
    };
    let record = EpochRecord::decode(bytes).map_err(|cause| {
        StoreError::Damaged(format!(
            "a record of partition {} is unreadable: {cause}",
            partition.partition
        ))
    })?;
    let own = record.origins.iter().find(|origin| origin.lane.is_empty());
    Ok(own.map_or(0, |origin| origin.acknowledged))
}
