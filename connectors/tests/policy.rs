//! What a cluster's worker lets a spec read and write.
#![allow(clippy::unwrap_used)]

use std::fs;
use std::os::unix::fs::symlink;
use std::time::Duration;

use tailrace_connectors::sink::{Ledger, SinkContext};
use tailrace_connectors::source::{Resume, Source, SourceContext};
use tailrace_connectors::{Allowed, Policy, ResourceManager};
use tailrace_model::fault::{Fault, FaultKind};
use tailrace_model::plan::{
    self, Delivery, FileSink, FileSource, Format, KafkaResource, KafkaSource, KafkaStart, Secret,
    Target,
};
use tailrace_model::schema::{ColumnType, Schema};

/// `data` and `secrets` are allowed, each for its purpose. `data-private` is not.
struct Machine {
    root: tempfile::TempDir,
    resources: ResourceManager,
}

struct NoLedger;

impl Ledger for NoLedger {
    fn note(&mut self, _: Vec<(usize, Vec<u8>)>) -> Result<(), Fault> {
        Ok(())
    }
}

impl Machine {
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let at = |name: &str| root.path().join(name);
        for folder in ["data", "secrets", "data-private"] {
            fs::create_dir(at(folder)).unwrap();
            fs::write(at(folder).join("a.json"), "{}\n").unwrap();
        }
        for folder in ["data", "secrets"] {
            symlink(at("data-private"), at(folder).join("out")).unwrap();
            symlink(at("missing"), at(folder).join("dangling")).unwrap();
        }
        symlink(at("data"), at("alias")).unwrap();
        let allowed = Allowed {
            secret_env: ["CARGO_PKG_N*", "*_TOKEN"].map(|text| text.parse().unwrap()).into(),
            secret_files: vec![at("secrets")],
            paths: vec![at("alias")],
            ..Allowed::default()
        };
        Self { root, resources: ResourceManager::new(Policy::Only(allowed)) }
    }

    fn at(&self, name: &str) -> String {
        format!("{}/{name}", self.root.path().display())
    }

    fn source(&self, plan: plan::Source) -> Box<dyn Source> {
        let context = SourceContext {
            schema: Schema::default(),
            keep_raw: false,
            max_batch_rows: 10,
            max_batch_size: 1 << 20,
            max_message_size: 1 << 20,
            buffer_size: 1 << 20,
            resources: self.resources.clone(),
        };
        tailrace_connectors::source(&plan, context).unwrap()
    }

    fn files(&self, path: String) -> Box<dyn Source> {
        self.source(plan::Source::File(FileSource {
            path,
            s3: None,
            format: Format::Json,
            finite: true,
        }))
    }

    fn open_sink(&self, path: String) -> Result<Vec<u64>, Fault> {
        let context = SinkContext {
            pipeline: "p".into(),
            sink: "s".into(),
            schema: Schema::of([("n", ColumnType::Int64)]),
            delivery: Delivery::ExactlyOnce,
            max_message_size: 1 << 20,
            buffer_size: 1 << 20,
            resources: self.resources.clone(),
        };
        let target = Target::File(FileSink {
            path,
            s3: None,
            partition_by: Vec::new(),
            format: Format::Json,
        });
        tailrace_connectors::writer(&target, context)?.open(&[], &mut NoLedger)
    }

    /// An unknown property stops whatever the policy allows, before any client is made.
    fn connect(&self, name: &str, value: Secret) -> Fault {
        let properties = [(name.into(), value), ("zz".into(), Secret::Plain(String::new()))].into();
        let mut source = self.source(plan::Source::Kafka(KafkaSource {
            resource: KafkaResource { properties, ..KafkaResource::default() },
            topic: "t".into(),
            format: Format::Json,
            start: KafkaStart::Earliest,
            finite: true,
            group_id: "g".into(),
            skip_lost_offsets: false,
        }));
        source.discover(&[], true).unwrap_err()
    }
}

#[track_caller]
fn assert_refused(fault: Fault, remedy: &str) {
    assert_eq!((fault.kind, fault.code), (FaultKind::NeedsPerson, "not_allowed"), "{fault}");
    assert!(fault.message.contains(remedy), "{fault}");
}

#[test]
fn a_source_reads_only_in_an_allowed_folder() {
    let machine = Machine::new();
    for path in ["data/a.json", "alias/a.json", "data/*.json", "data/", "data/./a.json"] {
        assert_eq!(machine.files(machine.at(path)).discover(&[], true).unwrap().len(), 1, "{path}");
    }
    let outside = [
        "data-private/a.json",
        "data-private/absent.json",
        "secrets/a.json",
        "data/../data-private/a.json",
        "data/out/a.json",
        "data/*/a.json",
        "data/.*/data-private/a.json",
        "data*/a.json",
    ];
    for path in outside.map(|path| machine.at(path)).into_iter().chain(["a.json".into()]) {
        assert_refused(machine.files(path).discover(&[], true).unwrap_err(), "--allow-path");
    }
}

#[test]
fn a_file_that_has_become_a_link_since_it_was_found_is_not_read() {
    let machine = Machine::new();
    let mut source = machine.files(machine.at("data/a.json"));
    let partition = source.discover(&[], true).unwrap().remove(0);
    fs::remove_file(machine.at("data/a.json")).unwrap();
    symlink(machine.at("data-private/a.json"), machine.at("data/a.json")).unwrap();
    let resume = Resume { position: partition.start, partition, cursor: Vec::new() };
    let fault = source.open(vec![resume]).unwrap().read(Duration::ZERO).unwrap_err();
    assert_refused(fault, "--allow-path");
}

#[test]
fn a_sink_writes_only_in_an_allowed_folder() {
    let machine = Machine::new();
    machine.open_sink(machine.at("data/new/deep")).unwrap();
    for path in ["missing", "data/out/new", "data/dangling/new", "data/x/../../missing"] {
        assert_refused(machine.open_sink(machine.at(path)).unwrap_err(), "--allow-path");
    }
    assert!(!fs::exists(machine.at("missing")).unwrap());
    assert!(!fs::exists(machine.at("data-private/new")).unwrap());
}

#[test]
fn secrets_come_only_from_allowed_variables_and_folders() {
    let machine = Machine::new();
    let connect = |secret| machine.connect("client.id", secret);
    for secret in [Secret::Env("CARGO_PKG_NAME".into()), Secret::File(machine.at("secrets/a.json"))]
    {
        assert_eq!(connect(secret).code, "kafka_settings");
    }
    assert_eq!(connect(Secret::Env("NEVER_SET_TOKEN".into())).code, "secret_unavailable");
    for name in ["CARGO_PKG_VERSION", "NEVER_SET", "TAILRACE_TOKEN"] {
        assert_refused(connect(Secret::Env(name.into())), &format!("--allow-secret-env {name}"));
    }
    for path in ["data/a.json", "secrets/out/a.json", "secrets/../data/a.json"] {
        assert_refused(connect(Secret::File(machine.at(path))), "--allow-secret-file");
    }
}

#[test]
fn kafka_properties_that_name_files_or_code_are_held_to_the_policy() {
    let machine = Machine::new();
    let connect = |name, path| machine.connect(name, Secret::Plain(machine.at(path)));
    for name in ["ssl.key.location", "ssl.ca.location", "sasl.oauthbearer.assertion.file"] {
        assert_refused(connect(name, "data/a.json"), "--allow-secret-file");
        assert_eq!(connect(name, "secrets/a.json").code, "kafka_settings");
    }
    for name in [
        "plugin.library.paths",
        "ssl.engine.location",
        "ssl.providers",
        "sasl.kerberos.kinit.cmd",
        "sasl.kerberos.principal",
        "topic.offset.store.path",
    ] {
        assert_refused(connect(name, "secrets/absent"), "remove it");
    }
}
