//! What a valid spec says that its writer probably did not mean.

use std::collections::HashSet;

use super::graph::Graph;
use super::{flow, settings};
use crate::plan::Plan;
use crate::spec::Document;
use crate::spec::connector::Resource;
use crate::spec::diagnostics::{Field, Problems};
use crate::spec::form::TextOr;
use crate::spec::pipeline::{Pipeline, Spec};

const SET_UPSTREAM: &str = "has no effect here; set it on the source or transform upstream";
const PLAIN_SECRET: &str =
    "this is stored and shown with the spec; to keep it secret, write {env: NAME} or {file: PATH}";

impl Plan {
    pub(crate) fn warnings(document: &Document) -> Problems {
        let mut warnings = Problems::default();
        unread_streams(&document.pipeline.spec, &mut warnings);
        plain_secrets(&document.pipeline.spec, &mut warnings);
        super::postgres::warn(&document.pipeline.spec, &mut warnings);
        idle_settings(&document.pipeline, &mut warnings);
        warnings
    }
}

fn unread_streams(spec: &Spec, warnings: &mut Problems) {
    let Ok(Graph { nodes }) = Graph::new(spec) else { return };
    let read: HashSet<&str> =
        nodes.iter().flat_map(|n| &n.inputs).map(|port| port.stream).collect();
    for port in nodes.iter().flat_map(|n| n.writes()).filter(|port| !read.contains(port.stream)) {
        let message =
            format!("nothing reads the stream `{}`, so its messages are dropped", port.stream);
        warnings.add(port.field.problem(message));
    }
}

fn plain_secrets(spec: &Spec, warnings: &mut Problems) {
    for (name, resource) in spec.resources.iter() {
        let field = Field::in_spec("resources", name);
        let named = match resource {
            Resource::S3(s3) => {
                vec![
                    ("secret_access_key", &s3.secret_access_key),
                    ("session_token", &s3.session_token),
                ]
            }
            Resource::SchemaRegistry(r) => vec![("password", &r.password), ("token", &r.token)],
            _ => Vec::new(),
        };
        for (key, _) in named.iter().filter(|(_, value)| matches!(value, Some(TextOr::Text(_)))) {
            warnings.add(field.key(key).problem(PLAIN_SECRET));
        }
        let Resource::Kafka(kafka) = resource else { continue };
        let mut secrets = Vec::new();
        secrets.extend(
            kafka.sasl.iter().map(|sasl| (field.key("sasl").key("password"), &sasl.password)),
        );
        if let Some(TextOr::Map(tls)) = &kafka.tls {
            for (key, value) in [("key", &tls.key), ("key_password", &tls.key_password)] {
                secrets.extend(value.iter().map(|value| (field.key("tls").key(key), value)));
            }
        }
        for (key, value) in kafka.properties.iter() {
            if key.ends_with("password") || key.ends_with("secret") || key == "ssl.key.pem" {
                secrets.push((field.key("properties").key(key), value));
            }
        }
        for (field, _) in secrets.iter().filter(|(_, value)| matches!(value, TextOr::Text(_))) {
            warnings.add(field.problem(PLAIN_SECRET));
        }
    }
}

fn idle_settings(pipeline: &Pipeline, warnings: &mut Problems) {
    let dynamic = &pipeline.dynamic_spec;
    let mut warn = |field: &Field, key: &str, applies: bool, why: &str| {
        if applies {
            warnings.add(field.key(key).key_problem(format!("`{key}` {why}")));
        }
    };
    for (name, given) in dynamic.computations.iter() {
        let Some(spec) = pipeline.spec.computations.get(name) else { continue };
        let field = settings::field("computations", name);
        let is_swift = spec.source.is_none() && !spec.is_transform();
        warn(&field, "throttler", given.throttler.is_some() && is_swift, SET_UPSTREAM);
        let unaligned = given.max_drift.is_some() && !flow::has_watermark(spec);
        warn(&field, "max_drift", unaligned, "has no effect but on a `source` with a watermark");
        let is_idle = is_swift && given.standbys.is_some_and(|count| count > 0);
        warn(&field, "standbys", is_idle, SET_UPSTREAM);
        let is_split = given.partitions.is_some_and(|given| given.count() != Some(1));
        let unkeyed = is_split && !settings::has_key(spec);
        warn(&field, "partitions", unkeyed, "has no effect without a `group_by`");
        let is_idle = given.state_ttl.is_some() && (!spec.is_transform() || spec.window.is_some());
        warn(
            &field,
            "state_ttl",
            is_idle,
            "has no effect but on a running aggregate or a function with state",
        );
        for (key, is_given) in [
            ("desired_concurrency", given.desired_concurrency.is_some()),
            ("idle_timeout", given.idle_timeout.is_some()),
        ] {
            warn(
                &field,
                key,
                is_given && spec.source.is_none(),
                "has no effect without a `source`",
            );
        }
        for (key, is_given) in [
            ("parameters", !given.parameters.is_empty()),
            ("timeout", given.timeout.is_some()),
            ("tries", given.tries.is_some()),
            ("retry_delay", given.retry_delay.is_some()),
        ] {
            let is_idle = is_given && spec.function.is_none();
            warn(&field, key, is_idle, "has no effect without a `function`");
        }
    }
    for (name, given) in dynamic.resources.iter() {
        let is_companion =
            matches!(pipeline.spec.resources.get(name), Some(Resource::Companion(_)));
        let is_idle = given.revision.is_some() && !is_companion;
        let field = settings::field("resources", name);
        warn(&field, "revision", is_idle, "has no effect but on a companion");
    }
    for (name, given) in dynamic.sinks.iter() {
        warn(&settings::field("sinks", name), "throttler", given.throttler.is_some(), SET_UPSTREAM);
    }
}
