//! What needs a broker of its own: one to kill, which is also a second cluster.

use std::process::{Command, Output};

use tailrace_connectors::source::Resume;
use tailrace_model::fault::FaultKind;
use tailrace_model::plan::KafkaSource;
use tailrace_model::time;

use crate::broker::{Topic, eventually};
use crate::reading::{Reading, context, discover, endless};
use crate::source_faults::assert_pause;
use crate::writing::{Pipeline, numbers, sink};

struct OwnBroker(tempfile::TempDir);

impl OwnBroker {
    fn script(&self, action: &str) -> Output {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/services/kafka.sh");
        Command::new(script).arg(action).arg(self.0.path()).output().unwrap()
    }

    /// Returns its address.
    fn start(&self) -> String {
        let output = self.script("start");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let variables = String::from_utf8(output.stdout).unwrap();
        let address =
            |line: &str| Some(line.strip_prefix("export TAILRACE_TEST_KAFKA=")?.to_owned());
        variables.lines().find_map(address).unwrap()
    }

    /// From its next start.
    fn create_topics_on_demand(&self) {
        let path = self.0.path().join("server.properties");
        let settings = std::fs::read_to_string(&path).unwrap();
        std::fs::write(path, settings + "auto.create.topics.enable=true\n").unwrap();
    }
}

impl Drop for OwnBroker {
    fn drop(&mut self) {
        self.script("stop");
    }
}

#[test]
fn a_dead_broker_is_an_outage_and_nothing_is_lost_or_repeated() {
    let broker = OwnBroker(tempfile::tempdir().unwrap());
    let topic = Topic::absent_at(&broker.start());
    topic.create(1, &[]);
    a_sink_changes_cluster_only_after_a_drain(&topic);

    let pipeline = Pipeline::new();
    let mut job = pipeline.open(&sink(&topic));
    job.write(0, 0..3).unwrap();
    let plan = endless(&topic);
    let partitions = discover(&plan).unwrap();
    let mut reading = Reading::open(&plan, context(), &partitions, &[]).unwrap();
    reading.catch_up();

    broker.script("stop");
    let died = time::now();
    let faults = [job.write(0, 3..5).unwrap_err(), reading.fault()];
    assert!(time::now() - died < 30 * time::SECOND);
    assert!(!reading.seen[0].is_caught_up_since(died));
    for fault in faults {
        assert_eq!((fault.kind, fault.code), (FaultKind::Retry, "kafka_unreachable"), "{fault}");
        assert!(fault.message.contains(&topic.servers), "{fault}");
    }

    broker.create_topics_on_demand();
    broker.start();
    let absent = Topic::absent_at(&topic.servers);
    assert_eq!(discover(&endless(&absent)).unwrap_err().code, "topic_missing");
    assert_eq!(
        Pipeline::new().job(&sink(&absent), &["a"]).open().unwrap_err().code,
        "topic_missing"
    );

    assert_eq!(eventually(|| job.open().ok()), [3]);
    job.write(0, 3..5).unwrap();
    let frontier = [reading.seen[0].frontier];
    let mut resumed = Reading::open(&plan, context(), &partitions, &frontier).unwrap();
    resumed.catch_up();
    assert_eq!([reading.seen[0].numbers(), resumed.seen[0].numbers()].concat(), [0, 1, 2, 3, 4]);
    assert_eq!((numbers(&topic), absent.partitions()), (vec![0, 1, 2, 3, 4], 0));
}

#[test]
fn a_log_that_was_cut_back_and_has_grown_again_is_noticed() {
    let broker = OwnBroker(tempfile::tempdir().unwrap());
    let servers = broker.start();
    let (cut, whole) = (Topic::absent_at(&servers), Topic::absent_at(&servers));
    let log = broker.0.path().join(format!("data/{}-0/{:020}.log", cut.name, 0));
    for topic in [&cut, &whole] {
        topic.create(1, &[]);
        topic.write(0, 0..5);
    }
    let shorter = std::fs::read(&log).unwrap();
    let resumes = [&cut, &whole].map(|topic| {
        topic.write(0, 5..10);
        let mut reading = Reading::start(&endless(topic));
        reading.catch_up();
        let last = reading.seen[0].batches.pop().unwrap();
        let partition = discover(&endless(topic)).unwrap().remove(0);
        Resume { partition, position: last.frontier, cursor: last.cursor }
    });

    broker.script("stop");
    std::fs::write(&log, shorter).unwrap();
    broker.start();
    for topic in [&cut, &whole] {
        topic.await_leaders(1);
        topic.write(0, 100..108);
    }
    let resume = |plan: &KafkaSource, index: usize| {
        Reading::resume(plan, context(), vec![resumes[index].clone()]).unwrap()
    };
    assert_pause(&resume(&endless(&cut), 0).fault(), "log_truncated", &["below 10"]);

    let mut accepting = resume(&KafkaSource { skip_lost_offsets: true, ..endless(&cut) }, 0);
    accepting.catch_up();
    assert_eq!((accepting.seen[0].numbers(), accepting.warnings.len()), (vec![105, 106, 107], 1));

    let mut unharmed = resume(&endless(&whole), 1);
    unharmed.catch_up();
    assert_eq!(
        (unharmed.seen[0].numbers(), unharmed.warnings.len()),
        (Vec::from_iter(100..108), 0)
    );
}

fn a_sink_changes_cluster_only_after_a_drain(elsewhere: &Topic) {
    let (topic, pipeline) = (Topic::new(1), Pipeline::new());
    pipeline.open(&sink(&topic)).write(0, 0..3).unwrap();
    let mut moved = pipeline.job(&sink(elsewhere), &["a"]);
    assert_pause(&moved.open().unwrap_err(), "sink_moved", &["cluster"]);
    assert_eq!(pipeline.job(&sink(&topic), &["a"]).open(), Ok(vec![3]));
    pipeline.edit("a", |origin| (origin.acknowledged, origin.drained) = (3, true));
    assert_eq!(pipeline.job(&sink(elsewhere), &["a"]).open(), Ok(vec![3]));
}
