//! Kafka resources and topics, which sources and sinks share.

use super::resource::{optional_secret, secret, wrong_resource};
use crate::plan::{KafkaResource, KafkaSasl, KafkaTls, Secret};
use crate::spec::connector::{self, Resource};
use crate::spec::diagnostics::{Checked, Field, all, both, excerpt, unknown};
use crate::spec::form::TextOr;
use crate::spec::pipeline::Spec;

const MECHANISMS: [&str; 3] = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"];

/// The librdkafka settings, under all of their names, that exactly-once and order depend on.
const GUARDED: &[&str] = &[
    "acks",
    "allow.auto.create.topics",
    "auto.commit.enable",
    "auto.offset.reset",
    "delivery.report.only.error",
    "enable.auto.commit",
    "enable.auto.offset.store",
    "enable.gapless.guarantee",
    "enable.idempotence",
    "enable.partition.eof",
    "enabled_events",
    "fetch.error.backoff.ms",
    "group.instance.id",
    "isolation.level",
    "log.queue",
    "max.in.flight",
    "max.in.flight.requests.per.connection",
    "message.send.max.retries",
    "partitioner",
    "queuing.strategy",
    "request.required.acks",
    "retries",
    "test.mock.num.brokers",
    "transactional.id",
];

/// Settings that have a field of their own.
const MOVED: [(&str, &str); 5] = [
    ("bootstrap.servers", "`bootstrap_servers`"),
    ("metadata.broker.list", "`bootstrap_servers`"),
    ("group.id", "the source's `group_id`"),
    ("compression.type", "`dynamic_spec.sinks.NAME.compression`"),
    ("compression.codec", "`dynamic_spec.sinks.NAME.compression`"),
];

/// The resource and the topic that a connector names.
pub fn address(
    spec: &Spec,
    name: &str,
    topic: &str,
    connector: &Field,
) -> Checked<(KafkaResource, String)> {
    let is_legal = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    let topic = if topic.len() <= 249
        && topic.chars().all(is_legal)
        && !["", ".", ".."].contains(&topic)
    {
        Ok(topic.to_owned())
    } else {
        Err(connector.key("topic").problem(format!(
            "`{}` is not a Kafka topic's name; use 1 to 249 ASCII letters, digits, `.`, `_` and `-`",
            excerpt(topic)
        )))
    };
    both(resource(spec, name, &connector.key("resource")), topic)
}

pub fn resource(spec: &Spec, name: &str, user: &Field) -> Checked<KafkaResource> {
    let Some(Resource::Kafka(kafka)) = spec.resources.get(name) else {
        return Err(wrong_resource(spec, name, "kafka", user));
    };
    let field = Field::in_spec("resources", name);
    if kafka.bootstrap_servers.split(',').any(|server| server.trim().is_empty()) {
        let message = "expected HOST:PORT, or several with commas between";
        return Err(field.key("bootstrap_servers").problem(message));
    }
    let tls = match &kafka.tls {
        None | Some(TextOr::Text(false)) => Ok(None),
        Some(TextOr::Text(true)) => Ok(Some(KafkaTls::default())),
        Some(TextOr::Map(spec)) => tls(spec, &field.key("tls")).map(Some),
    };
    let sasl = kafka.sasl.as_ref().map(|spec| sasl(spec, &field.key("sasl"))).transpose();
    let properties = kafka.properties.iter().map(|(key, value)| {
        let field = field.key("properties").key(key);
        check_property(key, &field)?;
        Ok((key.clone(), secret(value, &field)?))
    });
    let ((tls, sasl), properties) = both(both(tls, sasl), all(properties))?;
    let bootstrap_servers = kafka.bootstrap_servers.clone();
    Ok(KafkaResource { bootstrap_servers, tls, sasl, properties: properties.into_iter().collect() })
}

fn check_property(key: &str, field: &Field) -> Checked<()> {
    // librdkafka also takes a topic's settings with this prefix.
    let key = key.strip_prefix("topic.").unwrap_or(key);
    if GUARDED.contains(&key) {
        let message =
            format!("`{key}` cannot be set, because the delivery guarantees depend on it");
        return Err(field.key_problem(message));
    }
    match MOVED.iter().find(|(moved, _)| *moved == key) {
        Some((_, place)) => Err(field.key_problem(format!("set this with {place}"))),
        None => Ok(()),
    }
}

fn tls(spec: &connector::Tls, field: &Field) -> Checked<KafkaTls> {
    let optional = |key, value: &Option<connector::Secret>| optional_secret(value, &field.key(key));
    let pem = |key, value| match optional(key, value)? {
        Some(Secret::Plain(text)) if !text.contains("-----BEGIN") => {
            Err(field.key(key).problem("this is not PEM text; for a path, write {file: PATH}"))
        }
        secret => Ok(secret),
    };
    if spec.certificate.is_some() != spec.key.is_some() {
        return Err(field.problem("`certificate` and `key` go together"));
    }
    Ok(KafkaTls {
        ca: pem("ca", &spec.ca)?,
        certificate: pem("certificate", &spec.certificate)?,
        key: pem("key", &spec.key)?,
        key_password: optional("key_password", &spec.key_password)?,
    })
}

fn sasl(spec: &connector::Sasl, field: &Field) -> Checked<KafkaSasl> {
    let mechanism = spec.mechanism.to_ascii_uppercase();
    if !MECHANISMS.contains(&mechanism.as_str()) {
        return Err(field.key("mechanism").problem(unknown(
            "mechanism",
            &spec.mechanism,
            MECHANISMS,
        )));
    }
    let (username, password) = both(
        secret(&spec.username, &field.key("username")),
        secret(&spec.password, &field.key("password")),
    )?;
    Ok(KafkaSasl { mechanism, username, password })
}
