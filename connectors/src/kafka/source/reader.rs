//! Reads a job's partitions of one topic.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::types::RDKafkaErrorCode as Code;
use tailrace_model::fault::Fault;
use tailrace_model::plan::KafkaSource;

use super::batch::Batcher;
use super::mirror::Mirror;
use super::partition::{self, Partition};
use super::survey::{Survey, Surveyor};
use crate::kafka::cluster::Cluster;
use crate::kafka::failure::{Failure, no_thread};
use crate::kafka::native::{Client, Edge, Fetcher, Message, Role};
use crate::kafka::settings::Settings;
use crate::source::{Reader, Resume, SourceContext, SourceEvent};

/// librdkafka follows a topic that is made again, from the old offsets. But the deletion fails a
/// fetch, and it then waits this long, so records are the old topic's if a survey is more recent.
const FETCH_ERROR_BACKOFF: Duration = Duration::from_secs(1);
/// The longest wait for records between two looks at the survey.
const TICK: Duration = Duration::from_millis(100);
const LAG_INTERVAL: Duration = Duration::from_millis(900);
/// With records waiting and a connection in trouble, this long with none fetched is an outage.
const STALL: Duration = Duration::from_secs(10);
/// What librdkafka allocates for each queued message, beside its bytes.
const MESSAGE_OVERHEAD: usize = 512;

pub struct TopicReader {
    topic: String,
    skip_lost_offsets: bool,
    max_batch_rows: usize,
    partitions: Vec<Partition>,
    index_of: HashMap<i32, usize>,
    batcher: Batcher,
    fetcher: Fetcher,
    cluster: Arc<Cluster>,
    surveyor: Surveyor,
    mirror: Mirror,
    /// Not yet returned.
    events: Vec<SourceEvent>,
    /// Returned once the events that came before it have been.
    fault: Option<Fault>,
    surveyed: Option<Instant>,
    lag_reported: Option<Instant>,
    /// When records last came, or none were waiting.
    flowing: Instant,
}

impl TopicReader {
    pub fn open(
        plan: &KafkaSource,
        context: &SourceContext,
        cluster: &Arc<Cluster>,
        resumes: &[Resume],
    ) -> Result<Self, Fault> {
        let topic = plan.topic.clone();
        let partitions = (resumes.iter().enumerate())
            .map(|(index, resume)| Partition::resume(index, resume, &topic))
            .collect::<Result<Vec<_>, _>>()?;
        let details: Vec<_> = partitions.iter().map(|p| p.detail.clone()).collect();
        let numbers: Vec<_> = details.iter().map(|detail| detail.partition).collect();
        let survey = Survey::take(cluster, &topic, &details, None)?;
        let earliest = cluster.offsets(&topic, &numbers, Edge::Earliest)?;
        let held: Vec<_> =
            earliest.iter().zip(&survey.ends).map(|(&from, to)| from..to.end).collect();

        let client = Client::new(fetch_settings(plan, context)?, Role::Consumer)?;
        let mut reader = Self {
            skip_lost_offsets: plan.skip_lost_offsets,
            max_batch_rows: context.max_batch_rows,
            partitions,
            index_of: numbers.into_iter().zip(0..).collect(),
            batcher: Batcher::new(plan, context)?,
            fetcher: Fetcher::new(client, &topic)
                .map_err(|failure| cluster.client.fault(&format!("read `{topic}`"), failure))?,
            cluster: cluster.clone(),
            surveyor: Surveyor::start(cluster.clone(), topic.clone(), details, survey)
                .map_err(no_thread)?,
            mirror: Mirror::start(cluster.client.settings(), plan.group_id.clone(), topic.clone())
                .map_err(no_thread)?,
            topic,
            events: Vec::new(),
            fault: None,
            surveyed: None,
            lag_reported: None,
            flowing: Instant::now(),
        };
        for (index, held) in held.into_iter().enumerate() {
            reader.start(index, held)?;
        }
        Ok(reader)
    }

    /// Fetches from the frontier, given the offsets that the broker holds.
    fn start(&mut self, index: usize, held: std::ops::Range<u64>) -> Result<(), Fault> {
        let partition = &mut self.partitions[index];
        partition.landmark.take_if(|landmark| landmark.offset < held.start);
        if let Some(lost) = partition.lost_range(held)? {
            if !self.skip_lost_offsets {
                return Err(partition::lost(&partition.name, lost));
            }
            self.events.push(SourceEvent::Warning(format!(
                "{}: skipped offsets {} to {}, which were deleted before they were read",
                partition.name,
                lost.start,
                lost.end - 1
            )));
            self.batcher.skip_to(partition, lost.end, &mut self.events)?;
        }
        self.follow(index)
    }

    /// Fetches from the frontier, unless there is nothing to fetch for now.
    fn follow(&mut self, index: usize) -> Result<(), Fault> {
        let partition = &self.partitions[index];
        if partition.is_at_limit() || partition.paused {
            self.fetcher.stop(partition.detail.partition);
            return Ok(());
        }
        let from = partition.landmark.map_or(partition.frontier, |landmark| landmark.offset);
        let started = self.fetcher.start(partition.detail.partition, from);
        started.map_err(|failure| self.fetch_fault(failure))
    }

    fn fetch(&mut self, wait: Duration) -> Result<(), Fault> {
        let mut messages = self.fetcher.take(wait, self.max_batch_rows);
        if messages.is_empty() {
            return Ok(());
        }
        self.surveyor.latest(Instant::now().checked_sub(FETCH_ERROR_BACKOFF))?;
        self.flowing = Instant::now();
        let backlog = messages.len() >= self.max_batch_rows;

        let mut failures = Vec::new();
        let mut grouped = true;
        let mut previous = i32::MIN;
        messages.retain(|message| {
            let number = message.partition();
            // After an error, librdkafka may go on past the records that it could not read.
            if failures.iter().any(|(failed, _)| *failed == number) {
                return false;
            }
            if !message.is_record() && !message.is_end() {
                failures.extend(message.failure().map(|failure| (number, failure)));
                return false;
            }
            grouped &= std::mem::replace(&mut previous, number) <= number;
            true
        });
        if !grouped {
            messages.sort_by_key(Message::partition);
        }
        let mut messages = messages.into_iter().peekable();
        while let Some(number) = messages.peek().map(Message::partition) {
            let run = std::iter::from_fn(|| messages.next_if(|next| next.partition() == number));
            match self.index_of.get(&number) {
                Some(&index) => {
                    self.batcher.read(
                        &mut self.partitions[index],
                        run,
                        backlog,
                        &mut self.events,
                    )?;
                }
                None => run.for_each(drop),
            }
        }
        drop(messages);
        failures.into_iter().try_for_each(|(number, failure)| self.recover(number, failure))
    }

    fn recover(&mut self, number: i32, failure: Failure) -> Result<(), Fault> {
        let index = self.index_of.get(&number).copied();
        if index.is_some_and(|index| self.partitions[index].is_at_limit()) {
            return Ok(());
        }
        // A topic that is gone, or made again, explains any error better than the error does.
        self.surveyor.latest(Some(Instant::now()))?;
        match (failure.code, index) {
            (Code::AutoOffsetReset, Some(index)) => {
                // librdkafka reports a truncation as a reset, and only the text tells them apart.
                if failure.text.contains("log truncation detected") {
                    let partition = &mut self.partitions[index];
                    self.events.push(partition.note_truncation(self.skip_lost_offsets)?);
                }
                let edge = |edge| self.cluster.offsets(&self.topic, &[number], edge);
                let held = edge(Edge::Earliest)?[0]..edge(Edge::End)?[0];
                self.start(index, held)
            }
            _ => Err(self.fetch_fault(failure)),
        }
    }

    fn fetch_fault(&self, failure: Failure) -> Fault {
        self.fetcher.client.fault(&format!("read topic `{}`", self.topic), failure)
    }

    fn report(&mut self) -> Result<(), Fault> {
        let now = Instant::now();
        let survey = self.surveyor.latest(None)?;
        let fresh = self.surveyed.replace(survey.asked) != Some(survey.asked);
        let lag_due = self.lag_reported.is_none_or(|at| survey.asked - at >= LAG_INTERVAL);
        let was_finished = self.is_finished();
        for (partition, &ends) in self.partitions.iter_mut().zip(&survey.ends) {
            if fresh {
                partition.observe(ends, survey.as_of);
            }
            if lag_due && !partition.is_at_limit() {
                let (partition, positions) = (partition.index, partition.lag());
                self.events.push(SourceEvent::Lag { partition, positions });
            }
            if partition.is_at_limit() && !partition.finished {
                self.fetcher.stop(partition.detail.partition);
            }
            partition.report(now, &mut self.events);
        }
        if lag_due {
            self.lag_reported = Some(survey.asked);
        }
        let at_end = self.is_finished() && !was_finished;
        if fresh || at_end {
            let warnings = self.batcher.warnings(at_end).into_iter();
            let warnings = warnings.map(|warning| format!("{}: {warning}", self.topic));
            let warnings = warnings.chain(self.mirror.take_warning()).map(SourceEvent::Warning);
            // Ahead of `Finished`, after which nobody may be listening.
            self.events.splice(0..0, warnings);
            self.check_flow(now)?;
        }
        Ok(())
    }

    fn check_flow(&mut self, now: Instant) -> Result<(), Fault> {
        let trouble = self.fetcher.client.trouble();
        if !self.partitions.iter().any(|p| !p.paused && p.has_backlog(p.frontier)) {
            self.flowing = now;
        }
        match trouble {
            Some(trouble) if now - self.flowing > STALL => Err(self.fetch_fault(trouble)),
            _ => Ok(()),
        }
    }

    fn is_finished(&self) -> bool {
        self.partitions.iter().all(|partition| partition.finished)
    }
}

impl Reader for TopicReader {
    fn read(&mut self, wait: Duration) -> Result<Vec<SourceEvent>, Fault> {
        let started = Instant::now();
        // The first pass does not wait, since there may be news without records.
        let mut tick = Duration::ZERO;
        while self.fault.is_none() {
            self.fault = self.fetch(tick).and_then(|()| self.report()).err();
            tick = wait.saturating_sub(started.elapsed()).min(TICK);
            if !self.events.is_empty() || tick.is_zero() {
                break;
            }
        }
        match &self.fault {
            Some(fault) if self.events.is_empty() => Err(fault.clone()),
            _ => Ok(std::mem::take(&mut self.events)),
        }
    }

    fn pause(&mut self, partition: usize, paused: bool) {
        let was = std::mem::replace(&mut self.partitions[partition].paused, paused);
        if was != paused && self.fault.is_none() {
            self.fault = self.follow(partition).err();
        }
    }

    fn release(&mut self, partition: usize, position: u64) {
        if let Some(partition) = self.partitions.get(partition) {
            self.mirror.release(partition.detail.partition, position);
        }
    }
}

fn fetch_settings(plan: &KafkaSource, context: &SourceContext) -> Result<Settings, Fault> {
    let mut settings = Settings::new(&plan.resource, context.resources.policy())?;
    settings.set("isolation.level", "read_committed");
    settings.set("auto.offset.reset", "error");
    settings.set("enable.auto.commit", false);
    settings.set("enable.auto.offset.store", false);
    settings.set("enable.partition.eof", true);
    settings.set("fetch.error.backoff.ms", FETCH_ERROR_BACKOFF.as_millis());
    settings.default("check.crcs", true);
    // Trailing markers are passed only when a fetch comes back empty, which takes this long.
    settings.default("fetch.wait.max.ms", 100);
    settings.default("fetch.queue.backoff.ms", 5);

    // A third each for queued bytes and for their overhead. The rest is for the fetch that arrives
    // when the queue is nearly full, which is given room to grow as it is unpacked.
    let third = (context.buffer_size / 3).clamp(64 << 10, 1 << 30);
    let fetch = (third / 4).min(32 << 20);
    settings.default("queued.max.messages.kbytes", third >> 10);
    settings.default("queued.min.messages", third / MESSAGE_OVERHEAD);
    settings.default("fetch.max.bytes", fetch);
    settings.default("max.partition.fetch.bytes", fetch.min(context.max_batch_size).max(1));
    // A producer's setting, which must be no larger than a fetch. The broker sends a larger record
    // regardless, but beyond this librdkafka unpacks a batch into a buffer that it keeps regrowing.
    let fetch = settings.get("fetch.max.bytes").and_then(|bytes| bytes.parse().ok());
    settings.set("message.max.bytes", fetch.unwrap_or(0_usize).clamp(1000, 1_000_000_000));
    let largest = context.max_message_size.saturating_mul(2).clamp(128 << 20, i32::MAX as usize);
    settings.default("receive.message.max.bytes", largest);
    Ok(settings)
}
