//! Limits that a broker or librdkafka sets.

use std::process::Command;
use std::sync::Arc;

use arrow::array::{Int64Array, StringArray};
use tailrace_connectors::sink::Outcome;
use tailrace_model::plan::Secret;
use tailrace_model::schema::{ColumnType, Schema};

use crate::broker::{Topic, unique};
use crate::writing::{Pipeline, numbers, sink};

#[test]
fn a_sink_may_share_a_resource_with_a_source_that_limits_its_fetches() {
    let topic = Topic::new(1);
    let mut plan = sink(&topic);
    plan.resource.properties.insert("fetch.max.bytes".into(), Secret::Plain("8388608".into()));
    Pipeline::new().open(&plan).write(0, 0..3).unwrap();
    assert_eq!(numbers(&topic), [0, 1, 2]);
}

#[test]
fn a_long_silence_for_a_quota_is_no_outage() {
    let (topic, client) = (Topic::new(1), unique("client"));
    let script = r#"source ../scripts/cache.sh
        java -cp "$(jars kafka ../tests/services/kafka.pom.xml)/*" tests/kafka/SetQuota.java "$@""#;
    let mut command = Command::new("bash");
    command.args(["-c", script, "-", &topic.servers, &client, "40000"]);
    assert!(command.status().unwrap().success());

    let mut plan = sink(&topic);
    plan.resource.properties.insert("client.id".into(), Secret::Plain(client));
    let schema = Schema::of([("n", ColumnType::Int64), ("text", ColumnType::String)]);
    let pipeline = Pipeline::of(schema);
    // The first batch, of about 1 MB, earns about 14 s.
    let texts = Arc::new(StringArray::from(vec!["x".repeat(10_000); 110]));
    let batch = pipeline.batch(vec![Arc::new(Int64Array::from_iter_values(0..110)), texts]);
    assert_eq!(pipeline.open(&plan).commit_batch(batch), Outcome::Committed);
    assert_eq!(numbers(&topic), Vec::from_iter(0..110));
}
