//! What every kind of resource shares.

use super::{function, kafka};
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
