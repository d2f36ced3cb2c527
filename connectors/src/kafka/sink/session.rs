//! One producer, from taking its transactional id, if it has one, to its first error.

use std::ffi::CStr;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::types::RDKafkaErrorCode as Code;
use tailrace_model::fault::Fault;
use tailrace_model::plan::KafkaSink;

use crate::kafka::cluster::{Cluster, PATIENCE};
use crate::kafka::failure::{self, Failure};
use crate::kafka::native::{Producer, Record, Role, Undelivered};
use crate::kafka::settings::Settings;
use crate::sink::SinkContext;

/// The code of the fault when the broker no longer accepts this producer.
pub const FENCED: &str = "kafka_producer_fenced";

/// For a step of a transaction, and for deliveries to make any progress.
const TIMEOUT: Duration = Duration::from_secs(10);
/// A cluster's first transaction waits for its internal topics to be made.
const FIRST_USE_TIMEOUT: Duration = Duration::from_secs(30);
const ABORT_TIMEOUT: Duration = Duration::from_secs(2);
/// What librdkafka allocates for each queued message, beside its bytes.
const MESSAGE_OVERHEAD: usize = 256;
/// librdkafka walks its queue several times, which is cheap only while that is in cache.
const MAX_QUEUED: usize = 8192;

pub enum Interrupted {
    /// By produce batch. A transaction can then only be aborted.
    Undelivered(Vec<Vec<Undelivered>>),
    Fault(Fault),
}

impl From<Fault> for Interrupted {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

pub struct Session {
    producer: Producer,
    cluster: Arc<Cluster>,
    topic: String,
    /// Begun, and not yet asked to commit.
    in_transaction: bool,
}

impl Session {
    /// Does not yet use the id. Fails if the topic is missing.
    pub fn connect(
        plan: &KafkaSink,
        context: &SinkContext,
        transactional_id: Option<&str>,
        batch_size: Option<usize>,
    ) -> Result<Self, Fault> {
        let settings = producer_settings(plan, context, transactional_id, batch_size)?;
        let cluster = Arc::new(Cluster::new(settings)?);
        // This also opens a connection, without which taking the id sleeps for half a second.
        cluster.topic(&plan.topic)?;
        let producer = Producer::new(cluster.clone(), &plan.topic)
            .map_err(|failure| cluster.client.fault(&format!("use `{}`", plan.topic), failure))?;
        Ok(Self { producer, cluster, topic: plan.topic.clone(), in_transaction: false })
    }

    pub fn cluster_id(&self) -> Result<String, Fault> {
        let unknown = || self.fault(Failure::new(Code::OperationTimedOut, "no cluster id"));
        self.cluster.client.cluster_id(PATIENCE).ok_or_else(unknown)
    }

    /// Fences whoever had the id, and settles their transaction.
    pub fn take_id(&self) -> Result<(), Fault> {
        self.cluster
            .client
            .init_transactions(FIRST_USE_TIMEOUT)
            .map_err(|failure| self.fault(failure))
    }

    /// A client for reading the markers of `group` and others.
    pub fn markers(&self, group: &str) -> Result<Markers, Fault> {
        // librdkafka crashes if a client with no group of its own is told that a coordinator has
        // moved while it fetches offsets. This one never joins its group or commits to it.
        let mut settings = self.cluster.client.settings().clone();
        settings.unset("transactional.id");
        // It fetches no records, and librdkafka would check these against the producer's sizes.
        settings.unset("fetch.max.bytes");
        settings.unset("receive.message.max.bytes");
        settings.set("group.id", group);
        settings.set("enable.auto.commit", false);
        Cluster::in_role(settings, Role::Consumer).map(Markers)
    }

    pub fn is_in_transaction(&self) -> bool {
        self.in_transaction
    }

    /// Begins a transaction that sets each group's marker.
    ///
    /// Markers go before records because a transaction's first request often finds the last one
    /// still completing. librdkafka retries this one after our backoff, but a record's after 20 ms.
    pub fn begin<'a>(
        &mut self,
        markers: impl Iterator<Item = (&'a str, u64)>,
    ) -> Result<(), Fault> {
        let markers: Vec<_> = markers.map(|(group, at)| (group.to_owned(), at)).collect();
        let count = markers.len();
        self.producer.begin().map_err(|failure| self.fault(failure))?;

        // `send_offset` may never return, so it runs on a thread that can be left behind. Such a
        // thread can do no harm: nothing will commit this transaction.
        let (cluster, topic) = (self.cluster.clone(), self.topic.clone());
        let (answer, answers) = mpsc::channel();
        let send = move || {
            markers.into_iter().all(|(group, progress)| {
                let sent = i64::try_from(progress)
                    .map_err(|_| Failure::new(Code::InvalidArgument, "the position is too large"))
                    .and_then(|at| {
                        cluster.client.send_offset(&group, &topic, at, &seal(progress), TIMEOUT)
                    });
                let failed = sent.is_err();
                answer.send(sent).is_ok() && !failed
            })
        };
        let thread = (thread::Builder::new().name("kafka-markers".into()).spawn(send))
            .map_err(failure::no_thread)?;
        let mut sent = Ok(());
        for _ in 0..count {
            sent = answers.recv_timeout(TIMEOUT).map_err(|_| {
                let text = format!("a coordinator has not answered for {TIMEOUT:?}");
                self.fault(Failure::new(Code::OperationTimedOut, text))
            })?;
            if sent.is_err() {
                break;
            }
        }
        let _ = thread.join();
        self.in_transaction = true;
        sent.map_err(|failure| self.fault(failure))
    }

    /// Queues the record, waiting for room.
    pub fn send<'a, H>(&mut self, record: impl Fn() -> Record<'a, H>) -> Result<(), Interrupted>
    where
        H: Iterator<Item = (&'a CStr, Option<&'a [u8]>)>,
    {
        let sent = match self.producer.send(record()) {
            Err(failure) if failure.code == Code::QueueFull => {
                self.flush()?;
                self.producer.send(record())
            }
            sent => sent,
        };
        sent.or_else(|failure| {
            // An earlier record's failure ends the transaction, and is the cause.
            self.flush()?;
            Err(self.fault(failure).into())
        })
    }

    /// Waits until the broker has answered for every record.
    pub fn flush(&mut self) -> Result<(), Interrupted> {
        let (mut waiting, mut since) = (usize::MAX, Instant::now());
        loop {
            match self.producer.flush(Duration::from_millis(20)) {
                0 => break,
                left if left < waiting => (waiting, since) = (left, Instant::now()),
                _ if self.cluster.client.is_throttled() => since = Instant::now(),
                _ if since.elapsed() < TIMEOUT => {}
                left => {
                    let text = format!("{left} records have had no answer for {TIMEOUT:?}");
                    return Err(self.fault(Failure::new(Code::MessageTimedOut, text)).into());
                }
            }
        }
        let undelivered = self.producer.take_undelivered();
        if undelivered.is_empty() { Ok(()) } else { Err(Interrupted::Undelivered(undelivered)) }
    }

    pub fn commit(&mut self) -> Result<(), Fault> {
        self.in_transaction = false;
        let committed = self.producer.commit(TIMEOUT).map_err(|failure| self.fault(failure));
        self.cluster.client.serve_events();
        committed
    }

    pub fn fault(&self, failure: Failure) -> Fault {
        // After a fatal error, each call only says that there was one.
        let failure = self.cluster.client.fatal_error().unwrap_or(failure);
        let code = failure.code;
        if matches!(
            code,
            Code::UnknownTopic | Code::UnknownPartition | Code::UnknownTopicOrPartition
        ) && let Err(fault) = self.cluster.topic(&self.topic)
        {
            return fault;
        }
        let fault = self.cluster.client.fault(&format!("write to topic `{}`", self.topic), failure);
        match code {
            Code::Fenced | Code::ProducerFenced | Code::InvalidProducerEpoch => {
                Fault::retry(FENCED, fault.message)
            }
            _ => fault,
        }
    }
}

impl Drop for Session {
    /// An open transaction would hold up the topic's readers until the next writer ends it.
    fn drop(&mut self) {
        if self.in_transaction
            && let Err(failure) = self.producer.abort(ABORT_TIMEOUT)
        {
            tracing::debug!("a transaction is left for the next writer to abort: {}", failure.code);
        }
    }
}

pub struct Markers(Cluster);

impl Markers {
    /// A marker that another program has moved counts as gone.
    pub fn read(&self, group: &str, topic: &str) -> Result<Option<u64>, Fault> {
        let doing = || format!("read the sink's progress from group `{group}`");
        let found = self.0.ask_coordinator(FIRST_USE_TIMEOUT, doing, |timeout| {
            match self.0.client.stable_group_offset(group, topic, timeout) {
                Err(failure) if failure.code == Code::GroupIdNotFound => Ok(None),
                found => found,
            }
        })?;
        Ok(found.filter(|(at, metadata)| *metadata == seal(*at).as_bytes()).map(|(at, _)| at))
    }
}

/// A marker's metadata. Tools that reset a group's offsets do not write it.
fn seal(progress: u64) -> String {
    format!("tailrace/1 {progress}")
}

fn producer_settings(
    plan: &KafkaSink,
    context: &SinkContext,
    transactional_id: Option<&str>,
    batch_size: Option<usize>,
) -> Result<Settings, Fault> {
    let mut settings = Settings::new(&plan.resource, context.resources.policy())?;
    match transactional_id {
        Some(id) => settings.set("transactional.id", id),
        None => settings.set("enable.idempotence", true),
    }
    settings.set("delivery.report.only.error", true);
    settings.set("compression.type", &plan.compression);
    settings.default("partitioner", "murmur2_random");
    settings.default("transaction.timeout.ms", 60_000);
    // Every commit ends with a flush, so lingering only makes fuller batches.
    settings.default("linger.ms", 100);
    settings.default("sticky.partitioning.linger.ms", 10);
    settings.default("retry.backoff.ms", 1);
    settings.default("topic.metadata.refresh.fast.interval.ms", 100);
    if let Some(batch_size) = batch_size {
        settings.set("batch.size", batch_size);
    }
    // Sizes are checked before sending. This leaves room for a record's framing.
    let largest = context.max_message_size.saturating_add(1 << 20).min(1_000_000_000);
    settings.set("message.max.bytes", largest);
    // Half for bytes and half for their overhead, but always room for the largest record.
    let half = (context.buffer_size / 2).min(1 << 30);
    settings.default("queue.buffering.max.kbytes", half.max(largest) >> 10);
    settings
        .default("queue.buffering.max.messages", (half / MESSAGE_OVERHEAD).clamp(1000, MAX_QUEUED));
    Ok(settings)
}
