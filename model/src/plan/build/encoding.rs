//! A source's format, with its writer's schema and its envelope.

use std::collections::HashSet;

use super::file::check_local_path;
use super::format::{self, Medium};
use super::resource::{http_url, optional_secret, secret, wrong_resource};
use crate::plan::{DELETED, Debezium, Format, Plan, Registry, RegistryLogin, WriterSchema};
use crate::schema::{Column, ColumnType, Schema};
use crate::spec::connector::{self, FormatOptions, Resource};
use crate::spec::diagnostics::{Checked, Field};
use crate::spec::encoding::{DecimalHandling, EncodingOptions};
use crate::spec::pipeline::{Computation, Spec};

/// `columns` are those of the record's value.
pub fn plan(
    spec: &Spec,
    (options, encoding): (&FormatOptions, &EncodingOptions),
    medium: Medium,
    columns: &[&Column],
    source: &Field,
) -> Checked<Format> {
    use connector::Format::{Avro, Json, Protobuf};
    let given = options.format.unwrap_or(Json);
    let has_schema = matches!(given, Avro | Protobuf);
    let needs_schema = "needs `format: avro` or `format: protobuf`";
    let rules = [
        ("schema_registry", encoding.schema_registry.is_some() && !has_schema, needs_schema),
        ("schema_file", encoding.schema_file.is_some() && !has_schema, needs_schema),
        (
            "message_type",
            encoding.message_type.is_some()
                && (given != Protobuf || encoding.schema_file.is_none()),
            "needs `format: protobuf` and a `schema_file`",
        ),
        (
            "envelope",
            encoding.envelope.is_some() && !matches!(given, Json | Avro),
            "needs `format: json` or `format: avro`",
        ),
        (
            "decimal_handling",
            encoding.decimal_handling.is_some() && (encoding.envelope.is_none() || given != Json),
            "needs `envelope: debezium` and `format: json`",
        ),
    ];
    if let Some((key, _, why)) = rules.into_iter().find(|(_, broken, _)| *broken) {
        return Err(source.key(key).key_problem(format!("`{key}` {why}")));
    }
    let format = if has_schema && medium != Medium::File {
        format::refuse_csv_options(options, source)?;
        let schema = writer_schema(spec, encoding, source)?;
        if given == Avro { Format::Avro(schema) } else { Format::Protobuf(schema) }
    } else {
        format::plan(options, medium, columns, source)?
    };
    if encoding.envelope.is_none() {
        return Ok(format);
    }
    let decimals_as_text = encoding.decimal_handling == Some(DecimalHandling::String);
    Ok(Format::Debezium(Debezium { format: Box::new(format), decimals_as_text }))
}

fn writer_schema(spec: &Spec, encoding: &EncodingOptions, source: &Field) -> Checked<WriterSchema> {
    match (encoding.schema_registry, encoding.schema_file) {
        (Some(name), None) => registry(spec, name, &source.key("schema_registry"))
            .map(|registry| WriterSchema::Registry(Box::new(registry))),
        (None, Some(path)) => {
            check_local_path(path, &source.key("schema_file"))?;
            let message_type = encoding.message_type.map(str::to_owned);
            Ok(WriterSchema::File { path: path.to_owned(), message_type })
        }
        _ => Err(source.key("format").problem(
            "this format needs either `schema_registry`, for records that start with a schema's \
             id, or `schema_file`, for bare ones",
        )),
    }
}

pub fn registry(spec: &Spec, name: &str, user: &Field) -> Checked<Registry> {
    let Some(Resource::SchemaRegistry(registry)) = spec.resources.get(name) else {
        return Err(wrong_resource(spec, name, "schema_registry", user));
    };
    let field = Field::in_spec("resources", name);
    let login = match (&registry.username, &registry.password, &registry.token) {
        (None, None, None) => None,
        (Some(username), Some(password), None) => Some(RegistryLogin::Basic {
            username: secret(username, &field.key("username"))?,
            password: secret(password, &field.key("password"))?,
        }),
        (None, None, Some(token)) => {
            Some(RegistryLogin::Bearer(secret(token, &field.key("token"))?))
        }
        _ => return Err(field.problem("give both `username` and `password`, or only `token`")),
    };
    let url = http_url(&registry.url, &field.key("url"))?;
    Ok(Registry { url, login, ca: optional_secret(&registry.ca, &field.key("ca"))? })
}

/// Whether it is a reader whose records are changes to a table.
pub fn reads_changes(computation: &Computation) -> bool {
    computation.source.as_ref().is_some_and(|source| source.encoding().envelope.is_some())
}

/// Whether `stream` has such a reader's rows, directly or through maps.
pub fn carries_changes(plan: &Plan, spec: &Spec, stream: &str) -> bool {
    let (mut waiting, mut seen) = (vec![stream], HashSet::new());
    while let Some(stream) = waiting.pop() {
        let writer = plan.computations.get(&plan.streams[stream].writer);
        let Some(writer) = writer.filter(|w| w.outputs.iter().any(|own| own == stream)) else {
            continue;
        };
        let written = &spec.computations[&writer.name];
        if reads_changes(written) {
            return true;
        } else if written.function.is_none() && seen.insert(&writer.name) {
            waiting.extend(writer.inputs.iter().map(|input| input.stream.as_str()));
        }
    }
    false
}

/// Adds the column that marks a delete to the columns declared at `field`, unless they have it.
pub fn add_deleted(schema: &mut Schema, field: &Field) -> Checked<()> {
    match schema.index_of(DELETED).map(|index| &schema.columns[index]) {
        None => schema.columns.push(Column::new(DELETED, ColumnType::Bool)),
        Some(Column { ty: ColumnType::Bool, .. }) => {}
        Some(_) => {
            let message = "in a stream of changes, this is the bool that marks a delete";
            return Err(field.key(DELETED).problem(message));
        }
    }
    Ok(())
}
