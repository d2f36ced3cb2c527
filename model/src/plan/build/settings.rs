//! The DynamicSpec: its names, its ranges and its defaults.

use std::time::Duration;

use super::{flow, within};
use crate::plan::{ComputationTuning, SinkTuning};
use crate::spec::connector::{Format, Sink};
use crate::spec::diagnostics::{Checked, Field, all, unknown};
use crate::spec::dynamic::Partitions;
use crate::spec::form::Named;
use crate::spec::pipeline::{Computation, Pipeline};
use crate::spec::quantity::{self, Size};

const MAX_JOBS: u32 = 1_024;
const MAX_STANDBYS: u32 = 8;
const MAX_BATCH_ROWS: u64 = 1 << 24;
/// Arrow's 32-bit offsets must hold a full batch and one more message.
const MAX_BYTES: u64 = 512 << 20;
/// Without a wait, a trickle of rows would make a file of each.
const FILE_BATCH_INTERVAL: Duration = Duration::from_secs(1);
/// Or a transaction of each.
const TABLE_BATCH_INTERVAL: Duration = Duration::from_millis(500);
/// Small Parquet files and small objects cost their readers far more than small text files do.
const LARGE_FILE_BATCH_INTERVAL: Duration = Duration::from_secs(60);

pub fn field(section: &str, name: &str) -> Field {
    Field::top("dynamic_spec").key(section).key(name)
}

pub fn check_names(pipeline: &Pipeline) -> Checked<()> {
    fn exists<T>(kind: &str, name: &str, among: &Named<T>, field: &Field) -> Checked<()> {
        match among.contains_key(name) {
            true => Ok(()),
            false => Err(field.problem(unknown(kind, name, among.names()))),
        }
    }
    let Pipeline { spec, dynamic_spec: dynamic, .. } = pipeline;
    let throttler = |name: &Option<String>, user: &Field| match name {
        Some(name) => exists("throttler", name, &dynamic.throttlers, &user.key("throttler")),
        None => Ok(()),
    };
    let computations = dynamic.computations.iter().map(|(name, settings)| {
        let field = field("computations", name);
        exists("computation", name, &spec.computations, &field)?;
        throttler(&settings.throttler, &field)
    });
    let sinks = dynamic.sinks.iter().map(|(name, settings)| {
        let field = field("sinks", name);
        exists("sink", name, &spec.sinks, &field)?;
        throttler(&settings.throttler, &field)
    });
    let resources = dynamic.resources.names();
    let resources =
        resources.map(|name| exists("resource", name, &spec.resources, &field("resources", name)));
    all(computations.chain(sinks).chain(resources)).map(drop)
}

pub fn has_key(spec: &Computation) -> bool {
    spec.group_by.as_ref().is_some_and(|keys| !keys.is_empty())
}

pub fn computation(
    pipeline: &Pipeline,
    name: &str,
    spec: &Computation,
) -> Checked<ComputationTuning> {
    let mut tuning = ComputationTuning::default();
    if let Some(settings) = pipeline.dynamic_spec.computations.get(name) {
        let field = field("computations", name);
        let jobs = |key, count: Option<u32>| {
            count.map(|count| within(count, 1..=MAX_JOBS, &field.key(key))).transpose()
        };
        let standbys = settings.standbys.unwrap_or(0);
        let partitions = settings.partitions.and_then(Partitions::count);
        for (key, given) in
            [("idle_timeout", settings.idle_timeout), ("state_ttl", settings.state_ttl)]
        {
            if given == Some(quantity::Duration(0)) {
                return Err(field.key(key).problem("must be longer than zero"));
            }
        }
        tuning = ComputationTuning {
            partitions: jobs("partitions", partitions)?.unwrap_or(tuning.partitions),
            auto_partitions: settings.partitions == Some(Partitions::Auto),
            standbys: within(standbys, 0..=MAX_STANDBYS, &field.key("standbys"))?,
            desired_concurrency: jobs("desired_concurrency", settings.desired_concurrency)?,
            max_batch_rows: rows(settings.max_batch_rows, tuning.max_batch_rows, &field)?,
            max_batch_size: bytes(
                settings.max_batch_size,
                tuning.max_batch_size,
                &field.key("max_batch_size"),
            )?,
            max_batch_interval: duration(settings.max_batch_interval, tuning.max_batch_interval),
            idle_timeout: duration(settings.idle_timeout, tuning.idle_timeout),
            max_message_size: bytes(
                settings.max_message_size,
                tuning.max_message_size,
                &field.key("max_message_size"),
            )?,
            throttler: settings.throttler.clone(),
            quota_from: tuning.quota_from,
            max_drift: flow::max_drift(settings, spec, &field)?,
            state_ttl: settings.state_ttl.map(quantity::Duration::to_std),
        };
        if spec.source.is_some() {
            flow::fit_batches(pipeline, &mut tuning);
        }
    }
    if spec.is_transform() && !has_key(spec) {
        (tuning.partitions, tuning.auto_partitions) = (1, false);
    }
    Ok(tuning)
}

pub fn sink(pipeline: &Pipeline, name: &str, spec: &Sink) -> Checked<SinkTuning> {
    let mut tuning = SinkTuning::default();
    if let Sink::File(file) = spec {
        let is_large = file.resource.is_some() || file.format().format == Some(Format::Parquet);
        tuning.max_batch_interval =
            if is_large { LARGE_FILE_BATCH_INTERVAL } else { FILE_BATCH_INTERVAL };
    }
    if let Sink::Postgres(_) = spec {
        tuning.max_batch_interval = TABLE_BATCH_INTERVAL;
    }
    let Some(settings) = pipeline.dynamic_spec.sinks.get(name) else { return Ok(tuning) };
    let field = field("sinks", name);
    if settings.compression.is_some() && !matches!(spec, Sink::Kafka(_)) {
        return Err(field.key("compression").key_problem("only a Kafka sink has `compression`"));
    }
    Ok(SinkTuning {
        max_batch_rows: rows(settings.max_batch_rows, tuning.max_batch_rows, &field)?,
        max_batch_size: bytes(
            settings.max_batch_size,
            tuning.max_batch_size,
            &field.key("max_batch_size"),
        )?,
        max_batch_interval: duration(settings.max_batch_interval, tuning.max_batch_interval),
        max_message_size: bytes(
            settings.max_message_size,
            tuning.max_message_size,
            &field.key("max_message_size"),
        )?,
    })
}

fn rows(given: Option<u64>, default: usize, settings: &Field) -> Checked<usize> {
    let field = settings.key("max_batch_rows");
    given.map_or(Ok(default), |rows| Ok(within(rows, 1..=MAX_BATCH_ROWS, &field)? as usize))
}

fn bytes(given: Option<Size>, default: usize, field: &Field) -> Checked<usize> {
    match given {
        None => Ok(default),
        Some(Size(bytes @ 1..=MAX_BYTES)) => Ok(bytes as usize),
        Some(_) => Err(field.problem(format!("must be from 1 byte to {}MiB", MAX_BYTES >> 20))),
    }
}

fn duration(given: Option<quantity::Duration>, default: Duration) -> Duration {
    given.map_or(default, quantity::Duration::to_std)
}
