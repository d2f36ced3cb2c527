//! What every kind of resource shares.

use super::{encoding, file, function, kafka};
use crate::plan::Secret;
use crate::spec::connector::{self, Resource};
use crate::spec::diagnostics::{Checked, Field, Problems, all, unknown};
use crate::spec::form::{Text, TextOr};
use crate::spec::pipeline::{Pipeline, Spec};

/// Those that nothing uses are checked too.
pub fn check_all(pipeline: &Pipeline) -> Checked<()> {
    let nowhere = Field::default();
    all(pipeline.spec.resources.iter().map(|(name, resource)| match resource {
        Resource::Kafka(_) => kafka::resource(&pipeline.spec, name, &nowhere).map(drop),
        Resource::Postgres(_) => {
            super::postgres::resource(&pipeline.spec, name, &nowhere).map(drop)
        }
        Resource::S3(_) => file::s3(&pipeline.spec, name, &nowhere).map(drop),
        Resource::SchemaRegistry(_) => encoding::registry(&pipeline.spec, name, &nowhere).map(drop),
        Resource::Companion(_) => function::companion(pipeline, name, &nowhere).map(drop),
    }))
    .map(drop)
}

/// For a `name` that is not that of a resource of the type `wanted`.
pub fn wrong_resource(spec: &Spec, name: &str, wanted: &str, user: &Field) -> Problems {
    user.problem(match spec.resources.contains_key(name) {
        true => format!("`{name}` is another kind of resource; name one with `type: {wanted}`"),
        false => unknown("resource", name, spec.resources.names()),
    })
}

pub fn secret(spec: &connector::Secret, field: &Field) -> Checked<Secret> {
    match spec {
        TextOr::Text(Text(text)) => Ok(Secret::Plain(text.clone())),
        TextOr::Map(place) => match (&place.env, &place.file) {
            (Some(name), None) if !name.is_empty() => Ok(Secret::Env(name.clone())),
            (None, Some(path)) if !path.is_empty() => Ok(Secret::File(path.clone())),
            _ => Err(field.problem("a secret is either {env: NAME} or {file: PATH}")),
        },
    }
}

pub fn optional_secret(spec: &Option<connector::Secret>, field: &Field) -> Checked<Option<Secret>> {
    spec.as_ref().map(|spec| secret(spec, field)).transpose()
}

/// Without a last `/`. A message never shows it, since it may hold a password.
pub fn http_url(url: &str, field: &Field) -> Checked<String> {
    let rest = url.strip_prefix("https://").or_else(|| url.strip_prefix("http://"));
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._~:/[]%".contains(c);
    match rest {
        Some(rest) if rest.contains('@') => {
            Err(field.problem("cannot hold a password; the resource has fields for secrets"))
        }
        Some(rest) if !rest.is_empty() && !rest.starts_with('/') && rest.chars().all(is_plain) => {
            Ok(url.trim_end_matches('/').to_owned())
        }
        _ => {
            Err(field.problem("expected one address, as https://HOST[:PORT] or http://HOST[:PORT]"))
        }
    }
}
