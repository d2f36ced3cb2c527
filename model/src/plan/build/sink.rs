//! A sink and its target.

use super::format::{self, Medium};
use super::graph::Node;
use super::{column_index, columns, file, inputs, kafka, on_error, settings};
use crate::plan::{Delivery, FileSink, KafkaSink, Plan, Sink, Target};
use crate::schema::{ColumnType, Schema};
use crate::spec::connector;
use crate::spec::diagnostics::{Checked, Field, all, both};
use crate::spec::pipeline::Pipeline;

pub fn plan(
    plan: &Plan,
    pipeline: &Pipeline,
    node: &Node,
    spec: &connector::Sink,
) -> Checked<Sink> {
    let (input_schema, inputs) = match super::postgres::nested(plan, node, spec) {
        Some(nested) => nested,
        None => {
            let schema = super::shared_schema(plan, node)?;
            let inputs = inputs(plan, node, &schema)?;
            (schema, inputs)
        }
    };
    let field = &node.field;
    let columns: Vec<_> = input_schema.columns.iter().collect();
    let target = match spec {
        connector::Sink::Kafka(spec) => {
            kafka_sink(pipeline, node, spec, &input_schema).map(Target::Kafka)
        }
        connector::Sink::File(spec) => {
            file_sink(pipeline, spec, &input_schema, field).map(Target::File)
        }
        connector::Sink::Stdout(spec) => {
            format::plan(&spec.format(), Medium::Stdout, &columns, field).map(Target::Stdout)
        }
        connector::Sink::Postgres(spec) => {
            super::postgres::sink(plan, &pipeline.spec, node, spec, &input_schema)
                .map(Target::Postgres)
        }
    };
    let on_error = on_error(spec.wiring().on_error, field);
    let (target, (on_error, tuning)) =
        both(target, both(on_error, settings::sink(pipeline, node.name, spec)))?;
    let delivery = match spec.wiring().delivery {
        None | Some(connector::Delivery::Exactly) => Delivery::ExactlyOnce,
        Some(connector::Delivery::AtLeast) => Delivery::AtLeastOnce,
        Some(connector::Delivery::AtMost) => Delivery::AtMostOnce,
    };
    Ok(Sink {
        name: node.name.to_owned(),
        inputs,
        input_schema,
        target,
        delivery,
        on_error,
        tuning,
    })
}

fn file_sink(
    pipeline: &Pipeline,
    spec: &connector::FileSink,
    schema: &Schema,
    field: &Field,
) -> Checked<FileSink> {
    let columns: Vec<_> = schema.columns.iter().collect();
    let levels = spec.partition_by.as_deref().unwrap_or_default();
    let (s3, (partition_by, format)) = both(
        file::place(&pipeline.spec, &spec.path, spec.resource.as_deref(), field),
        both(
            file::partition_by(levels, schema, &field.key("partition_by")),
            format::plan(&spec.format(), Medium::File, &columns, field),
        ),
    )?;
    Ok(FileSink { path: spec.path.clone(), s3, partition_by, format })
}

fn kafka_sink(
    pipeline: &Pipeline,
    node: &Node,
    spec: &connector::KafkaSink,
    schema: &Schema,
) -> Checked<KafkaSink> {
    let field = &node.field;
    let headers: Vec<(String, String)> = spec
        .headers
        .iter()
        .flat_map(|map| map.iter())
        .map(|(h, c)| (h.clone(), c.clone()))
        .collect();
    let plain = |name: &str, role, field: Field| {
        let index = column_index(schema, name, &field)?;
        columns::refuse_nested(&schema.columns[index], role, &field).map(|()| index)
    };
    let key = spec.message_key.iter().map(|name| plain(name, "a key", field.key("message_key")));
    let in_headers = headers
        .iter()
        .map(|(header, name)| plain(name, "a header", field.key("headers").key(header)));
    let timestamp = spec.message_timestamp.iter().map(|name| {
        let field = field.key("message_timestamp");
        let index = column_index(schema, name, &field)?;
        match &schema.columns[index].ty {
            ColumnType::Timestamp => Ok(index),
            other => Err(field.problem(format!("`{name}` is {other}, not a timestamp"))),
        }
    });
    let address = kafka::address(&pipeline.spec, &spec.resource, &spec.topic, field);
    let ((resource, topic), envelope) = both(address, all(key.chain(timestamp).chain(in_headers)))?;

    let options = spec.format();
    let is_raw = options.format == Some(connector::Format::Raw);
    let value = schema.columns.iter().enumerate().filter(|(i, _)| !is_raw || !envelope.contains(i));
    let value: Vec<_> = value.map(|(_, column)| column).collect();
    let settings = pipeline.dynamic_spec.sinks.get(node.name);
    Ok(KafkaSink {
        resource,
        topic,
        format: format::plan(&options, Medium::Kafka, &value, field)?,
        message_key: spec.message_key.clone(),
        message_timestamp: spec.message_timestamp.clone(),
        resend_when_lost: spec.on_lost_progress == Some(connector::OnLostProgress::Resend),
        headers,
        compression: settings.and_then(|s| s.compression).unwrap_or_default().name().to_owned(),
    })
}
