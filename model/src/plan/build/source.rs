//! A reader's source, its schema and its event time.

use std::collections::BTreeMap;

use super::format::{self, Medium};
use super::graph::Node;
use super::{column_index, columns, encoding, file, kafka, within};
use crate::plan::{EventTime, FileSource, GeneratorSource, KafkaSource, KafkaStart, Source};
use crate::schema::{ColumnType, Schema};
use crate::spec::connector::{self, FormatOptions, OnLostOffsets, StartOffsets};
use crate::spec::diagnostics::{Checked, Field, all, both};
use crate::spec::form::TextOr;
use crate::spec::pipeline::{self, Pipeline};
use crate::time::{Micros, SECOND};

const DEFAULT_MAX_SKEW: Micros = 600 * SECOND;
const DEFAULT_AUCTIONS: u64 = 1_000;

/// Whether this is a reader that decodes with the schema declared for its output.
pub fn borrows_schema(computation: &pipeline::Computation) -> bool {
    let needs_one = |source: &connector::Source| {
        source.schema().is_none() && !matches!(source, connector::Source::Generator(_))
    };
    computation.source.as_ref().is_some_and(needs_one)
        && computation.select.is_none()
        && computation.derive.is_none()
}

/// Every column that the source declares.
pub fn schema(
    pipeline: &Pipeline,
    node: &Node,
    computation: &pipeline::Computation,
    source: &connector::Source,
) -> Checked<Schema> {
    if let connector::Source::Generator(_) = source {
        return Ok(Schema::auction_bids());
    }
    let own = source.schema().map(|columns| (columns, node.field.key("source").key("schema")));
    let borrowed = node.outputs.first().filter(|_| borrows_schema(computation)).and_then(|port| {
        Some((
            &pipeline.spec.streams.get(port.stream)?.schema,
            columns::declared_field(port.stream),
        ))
    });
    let Some((columns, field)) = own.or(borrowed) else {
        let message = "`schema` is missing; list the columns to read, such as {id: int64}";
        return Err(node.field.key("source").problem(message));
    };
    let mut schema = columns::schema(columns, &field)?;
    if encoding::reads_changes(computation) {
        encoding::add_deleted(&mut schema, &field)?;
    }
    match schema.columns.iter().find(|column| column.metadata.is_some()) {
        Some(column) if !matches!(source, connector::Source::Kafka(_)) => {
            Err(field.key(&column.name).key("metadata").problem("only a Kafka source has metadata"))
        }
        _ => Ok(schema),
    }
}

/// `decoded` holds the declared columns that are used.
pub fn plan(
    pipeline: &Pipeline,
    node: &Node,
    computation: &pipeline::Computation,
    spec: &connector::Source,
    decoded: &Schema,
) -> Checked<(Source, Option<EventTime>)> {
    let field = node.field.key("source");
    let declared = schema(pipeline, node, computation, spec)?;
    let value: Vec<_> = declared.columns.iter().filter(|c| c.metadata.is_none()).collect();
    let wrapping = spec.encoding();
    let format = |options: &FormatOptions, medium| {
        encoding::plan(&pipeline.spec, (options, &wrapping), medium, &value, &field)
    };
    let source = match spec {
        connector::Source::Kafka(spec) => {
            let address = kafka::address(&pipeline.spec, &spec.resource, &spec.topic, &field);
            let format = format(&spec.format(), Medium::Kafka);
            let ((resource, topic), format) = both(address, format)?;
            let start = match &spec.start {
                None => KafkaStart::Earliest,
                Some(TextOr::Text(start)) => start.0.clone(),
                Some(TextOr::Map(start)) => offsets(start, &field.key("start").key("offsets"))?,
            };
            let group_id = match spec.group_id.as_deref() {
                None => format!("tailrace-{}-{}", &*pipeline.name, node.name),
                Some("") => return Err(field.key("group_id").problem("cannot be empty")),
                Some(id) => id.to_owned(),
            };
            Source::Kafka(KafkaSource {
                resource,
                topic,
                format,
                start,
                finite: spec.finite.unwrap_or(false),
                group_id,
                skip_lost_offsets: spec.on_lost_offsets == Some(OnLostOffsets::Earliest),
            })
        }
        connector::Source::File(spec) => {
            let path = spec.path.clone();
            let s3 = file::place(&pipeline.spec, &path, spec.resource.as_deref(), &field)?;
            let medium =
                if computation.replay == Some(true) { Medium::Replay } else { Medium::File };
            let format = format(&format::infer(spec.format(), &path, &field)?, medium)?;
            Source::File(FileSource { path, s3, format, finite: spec.finite.unwrap_or(true) })
        }
        connector::Source::Generator(spec) => Source::Generator(generator(spec, &field)?),
    };
    let field = node.field.key("event_time");
    let time =
        computation.event_time.as_ref().map(|spec| event_time(spec, &source, decoded, &field));
    let time = time.transpose()?;
    Ok((source, time))
}

fn offsets(start: &StartOffsets, field: &Field) -> Checked<KafkaStart> {
    let mut offsets = BTreeMap::new();
    all(start.offsets.iter().map(|(partition, &offset)| {
        let field = field.key(partition);
        let offset = within(offset, 0..=i64::MAX.cast_unsigned(), &field)?.cast_signed();
        match partition.parse() {
            Ok(number @ 0..) if offsets.insert(number, offset).is_none() => Ok(()),
            _ => Err(field.key_problem("expected the number of a partition, each given once")),
        }
    }))?;
    Ok(KafkaStart::Offsets(offsets))
}

fn generator(spec: &connector::GeneratorSource, field: &Field) -> Checked<GeneratorSource> {
    const MAX: u64 = i64::MAX.cast_unsigned();
    let rate = spec.rate.map(|rate| {
        rate.per_second()
            .ok_or_else(|| field.key("rate").problem("must be a whole number a second"))
    });
    Ok(GeneratorSource {
        count: spec.count.map(|count| within(count, 0..=MAX, &field.key("count"))).transpose()?,
        rate: rate.transpose()?,
        auctions: within(
            spec.auctions.unwrap_or(DEFAULT_AUCTIONS),
            1..=MAX,
            &field.key("auctions"),
        )?,
        seed: spec.seed.unwrap_or(0),
        partitions: within(spec.partitions.unwrap_or(1), 1..=1024, &field.key("partitions"))?,
        start: spec.start.map(|time| time.0),
        spacing: spec.spacing.map(|duration| duration.0),
    })
}

fn event_time(
    spec: &pipeline::EventTime,
    source: &Source,
    decoded: &Schema,
    field: &Field,
) -> Checked<EventTime> {
    let column = column_index(decoded, &spec.column, &field.key("column"))?;
    let ty = &decoded.columns[column].ty;
    if !matches!(ty, ColumnType::Timestamp | ColumnType::Date) {
        return Err(field.key("column").problem(format!(
            "`{}` is {ty}; declare it as a timestamp, with a `unit` or a `format` if it needs one",
            spec.column
        )));
    }
    if spec.out_of_orderness.is_none() && !source.is_finite() {
        return Err(field.problem(
            "an endless source must state `out_of_orderness`: how long to wait for a delayed event, \
             such as 5s",
        ));
    }
    Ok(EventTime {
        column,
        out_of_orderness: spec.out_of_orderness.map(|duration| duration.0),
        max_skew: spec.max_skew.map_or(DEFAULT_MAX_SKEW, |duration| duration.0),
    })
}
