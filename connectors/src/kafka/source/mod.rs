//! Discovers a topic's partitions, and where each starts and ends.

mod batch;
mod metadata;
mod mirror;
mod partition;
mod reader;
mod survey;

use std::sync::Arc;

use tailrace_model::fault::Fault;
use tailrace_model::plan::{KafkaSource, KafkaStart};
use tailrace_model::schema::Schema;
use tailrace_model::time::MILLISECOND;

use self::partition::Detail;
use super::cluster::Cluster;
use super::native::Edge;
use super::settings::Settings;
use crate::source::{Reader, Resume, Source, SourceContext, SourcePartition};
use crate::{Policy, ResourceManager, stored};

pub fn source(plan: &KafkaSource, context: SourceContext) -> Result<Box<dyn Source>, Fault> {
    Ok(Box::new(TopicSource { plan: plan.clone(), context, cluster: None }))
}

/// Checks that the topic and its records' schemas can be reached, and that `start` is within it.
pub fn check_source(plan: &KafkaSource, schema: &Schema) -> Result<(), Fault> {
    batch::decoder(plan, schema, &ResourceManager::new(Policy::Everything))?.check()?;
    let cluster = Cluster::new(Settings::new(&plan.resource, &Policy::Everything)?)?;
    discover(&cluster, plan, &[], true).map(drop)
}

struct TopicSource {
    plan: KafkaSource,
    context: SourceContext,
    /// Forgotten after a fault, so that secrets and host names are resolved again.
    cluster: Option<Arc<Cluster>>,
}

impl Source for TopicSource {
    fn discover(&mut self, known: &[String], first: bool) -> Result<Vec<SourcePartition>, Fault> {
        let cluster = match self.cluster.take() {
            Some(cluster) => cluster,
            None => self.context.resources.kafka(&self.plan.resource)?,
        };
        let found = discover(&cluster, &self.plan, known, first)?;
        self.cluster = Some(cluster);
        Ok(found)
    }

    fn open(&mut self, partitions: Vec<Resume>) -> Result<Box<dyn Reader>, Fault> {
        self.cluster = None;
        let cluster = self.context.resources.kafka(&self.plan.resource)?;
        let reader = reader::TopicReader::open(&self.plan, &self.context, &cluster, &partitions)?;
        self.cluster = Some(cluster);
        Ok(Box::new(reader))
    }
}

fn discover(
    cluster: &Cluster,
    plan: &KafkaSource,
    known: &[String],
    first: bool,
) -> Result<Vec<SourcePartition>, Fault> {
    let topic = cluster.topic(&plan.topic)?;
    if let (true, KafkaStart::Offsets(offsets)) = (first, &plan.start)
        && let Some(number) = offsets.keys().find(|number| !(0..topic.partitions).contains(number))
    {
        let message = format!(
            "`start` names partition {number}, but the last partition of topic `{}` is {}",
            plan.topic,
            topic.partitions - 1
        );
        return Err(Fault::needs_person("partition_missing", message));
    }
    let known: std::collections::HashSet<_> = known.iter().collect();
    let numbers: Vec<i32> = (0..topic.partitions)
        .filter(|&number| !known.contains(&partition::name(&plan.topic, number)))
        .collect();
    if numbers.is_empty() {
        return Ok(Vec::new());
    }
    // A later partition starts at 0, not at what is left of it, so that a loss is noticed.
    let starts = if first { starts(cluster, plan, &numbers)? } else { vec![0; numbers.len()] };
    // The end includes open transactions: committed records may lie behind them.
    let ends =
        plan.finite.then(|| cluster.offsets(&plan.topic, &numbers, Edge::End)).transpose()?;
    let partitions = numbers.iter().enumerate().map(|(index, &number)| {
        let end = ends.as_ref().map(|ends| ends[index]);
        let detail = Detail {
            topic: plan.topic.clone(),
            topic_id: topic.id.clone(),
            partition: number,
            end,
        };
        let name = partition::name(&plan.topic, number);
        Ok(SourcePartition { name, start: starts[index], detail: stored::encode(&detail)? })
    });
    partitions.collect()
}

fn starts(cluster: &Cluster, plan: &KafkaSource, numbers: &[i32]) -> Result<Vec<u64>, Fault> {
    let offsets = |edge| cluster.offsets(&plan.topic, numbers, edge);
    match &plan.start {
        KafkaStart::Earliest => offsets(Edge::Earliest),
        KafkaStart::Latest => offsets(Edge::Stable),
        KafkaStart::Time(time) => {
            // Asked first, so that a record written between the two questions is not skipped.
            let ends = offsets(Edge::End)?;
            let millis = (*time).max(0).saturating_add(MILLISECOND - 1) / MILLISECOND;
            let found = cluster.find_offsets(&plan.topic, numbers, Edge::Time(millis))?;
            Ok(found.into_iter().zip(ends).map(|(found, end)| found.unwrap_or(end)).collect())
        }
        KafkaStart::Offsets(given) => {
            let bounds = offsets(Edge::Earliest)?.into_iter().zip(offsets(Edge::End)?);
            let starts = numbers.iter().zip(bounds).map(|(&number, (earliest, end))| {
                let start = given.get(&number).map_or(earliest, |&start| start.max(0) as u64);
                let name = partition::name(&plan.topic, number);
                if start > end {
                    return Err(partition::past_end(&name, start, end));
                }
                if start < earliest && !plan.skip_lost_offsets {
                    return Err(partition::lost(&name, start..earliest));
                }
                Ok(start)
            });
            starts.collect()
        }
    }
}
