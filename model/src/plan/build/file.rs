//! The paths of file sources and sinks, their S3 resources, and a sink's `partition_by`.

use super::column_index;
use super::resource::{http_url, optional_secret, secret, wrong_resource};
use crate::plan::{PartitionBy, Period, S3Keys, S3Resource, split_s3_path};
use crate::schema::{ColumnType, Schema};
use crate::spec::connector::Resource;
use crate::spec::diagnostics::{Checked, Field, all, both, excerpt};
use crate::spec::form::{Text, TextOr};
use crate::spec::partition_by;
use crate::spec::pipeline::Spec;

const DEFAULT_REGION: &str = "us-east-1";
const MAX_LEVELS: usize = 8;
/// Each byte may take three in a folder's name, which must leave room for a value.
const MAX_LEVEL_NAME: usize = 64;

/// Checks a connector's `path`, and gives its resource if that is on S3.
pub fn place(
    spec: &Spec,
    path: &str,
    resource: Option<&str>,
    connector: &Field,
) -> Checked<Option<Box<S3Resource>>> {
    let (field, user) = (connector.key("path"), connector.key("resource"));
    match (split_s3_path(path), resource) {
        (Some((bucket, key)), Some(name)) => {
            let (_, resource) = both(check_s3_path(bucket, key, &field), s3(spec, name, &user))?;
            Ok(Some(Box::new(resource)))
        }
        (Some(_), None) => Err(field
            .problem("an `s3://` path needs a `resource` with `type: s3`, which holds the keys")),
        (None, Some(_)) => Err(user.key_problem("`resource` is only for an `s3://` path")),
        (None, None) => check_local_path(path, &field).map(|()| None),
    }
}

pub fn check_local_path(path: &str, field: &Field) -> Checked<()> {
    let is_scheme = |scheme: &str| scheme.chars().all(|c| c.is_ascii_alphanumeric());
    match path.split_once("://") {
        Some((scheme, _)) if is_scheme(scheme) => Err(field.problem(format!(
            "`{}://` is not supported here; use a local path or, for data, `s3://`",
            excerpt(scheme)
        ))),
        _ if path.trim().is_empty() || path.contains('\0') => {
            Err(field.problem("a path cannot be empty or hold a NUL"))
        }
        _ => Ok(()),
    }
}

fn check_s3_path(bucket: &str, key: &str, field: &Field) -> Checked<()> {
    let is_legal = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    if !bucket.starts_with(|c: char| c.is_ascii_alphanumeric()) || !bucket.chars().all(is_legal) {
        let shown = excerpt(bucket);
        return Err(field.problem(format!("`{shown}` is not a bucket; write s3://BUCKET/KEY")));
    }
    let mut parts = key.split_terminator('/');
    if parts.any(|part| ["", ".", ".."].contains(&part)) || key.contains(char::is_control) {
        return Err(field.problem("a key cannot hold `//`, `/./`, `/../` or a control character"));
    }
    Ok(())
}

pub fn s3(spec: &Spec, name: &str, user: &Field) -> Checked<S3Resource> {
    let Some(Resource::S3(s3)) = spec.resources.get(name) else {
        return Err(wrong_resource(spec, name, "s3", user));
    };
    let field = Field::in_spec("resources", name);
    let region = s3.region.as_deref().unwrap_or(DEFAULT_REGION);
    if region.is_empty() || !region.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)) {
        return Err(field.key("region").problem("expected a region, such as eu-west-1"));
    }
    let endpoint = match &s3.endpoint {
        Some(endpoint) => http_url(endpoint, &field.key("endpoint"))?,
        None => format!("https://s3.{region}.amazonaws.com"),
    };
    let keys = match (&s3.access_key_id, &s3.secret_access_key, s3.anonymous == Some(true)) {
        (Some(id), Some(key), false) => Some(S3Keys {
            access_key_id: secret(id, &field.key("access_key_id"))?,
            secret_access_key: secret(key, &field.key("secret_access_key"))?,
            session_token: optional_secret(&s3.session_token, &field.key("session_token"))?,
        }),
        (None, None, true) if s3.session_token.is_none() => None,
        _ => {
            return Err(field.problem(
                "give both `access_key_id` and `secret_access_key`, such as \
                 {env: AWS_ACCESS_KEY_ID}, or else only `anonymous: true`",
            ));
        }
    };
    let ca = optional_secret(&s3.ca, &field.key("ca"))?;
    Ok(S3Resource { endpoint, region: region.to_owned(), keys, ca })
}

pub fn partition_by(
    levels: &[partition_by::PartitionBy],
    schema: &Schema,
    field: &Field,
) -> Checked<Vec<PartitionBy>> {
    if levels.len() > MAX_LEVELS {
        return Err(field.problem(format!("has {MAX_LEVELS} entries at most")));
    }
    let planned = all(levels.iter().enumerate().map(|(at, l)| level(l, schema, &field.item(at))))?;
    for (at, PartitionBy { name, .. }) in planned.iter().enumerate() {
        if planned[..at].iter().any(|earlier| earlier.name == *name) {
            return Err(field.item(at).problem(format!("`{name}` is listed twice")));
        }
        if !(1..=MAX_LEVEL_NAME).contains(&name.len()) {
            let message = format!("a folder needs a name of 1 to {MAX_LEVEL_NAME} bytes");
            return Err(field.item(at).problem(message));
        }
    }
    Ok(planned)
}

fn level(spec: &partition_by::PartitionBy, schema: &Schema, field: &Field) -> Checked<PartitionBy> {
    use ColumnType::{Bool, Date, Decimal, Int32, Int64, String, Timestamp, UInt64};
    let time = match spec {
        TextOr::Map(time) => time,
        TextOr::Text(Text(column)) => {
            return match &schema.columns[column_index(schema, column, field)?].ty {
                Bool | Int32 | Int64 | UInt64 | Decimal { .. } | String | Date => {
                    Ok(PartitionBy { name: column.clone(), column: column.clone(), period: None })
                }
                Timestamp => Err(field.problem(format!(
                    "this would make a folder for each microsecond; write \
                     {{column: {column}, every: day}}"
                ))),
                other => Err(field.problem(format!(
                    "`{column}` is {other}, which cannot name a folder; `derive` a string from it"
                ))),
            };
        }
    };
    let (column, every) = (&time.column, time.every);
    match (&schema.columns[column_index(schema, column, &field.key("column"))?].ty, every) {
        (Date, Period::Hour) => return Err(field.key("every").problem("a date has no hours")),
        (Timestamp | Date, _) => {}
        (other, _) => {
            let message = format!("`{column}` is {other}, not a timestamp or a date");
            return Err(field.key("column").problem(message));
        }
    }
    let period = format!("{every:?}").to_lowercase();
    let name = time.name.clone().unwrap_or_else(|| format!("{column}_{period}"));
    if schema.index_of(&name).is_some() {
        return Err(field.problem(format!(
            "readers would take the folder `{name}` for the column of that name; choose another \
             with `as`"
        )));
    }
    Ok(PartitionBy { name, column: column.clone(), period: Some(every) })
}
