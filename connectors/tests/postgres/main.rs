//! The PostgreSQL sink's fence and progress, on the server of `tests/services/postgres.sh`.
//! tests/e2e/test_postgres.py has what it does with rows.
#![expect(clippy::unwrap_used, reason = "these are tests' helpers")]

use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch};
use tailrace_connectors::sink::{Ledger, Outcome, Part, SinkContext, SinkOrigin, Writer};
use tailrace_connectors::{Allowed, Policy, ResourceManager};
use tailrace_model::fault::{Fault, FaultKind};
use tailrace_model::plan::{
    Delivery, PostgresResource, PostgresSink, Secret, TableInput, Tables, Target,
};
use tailrace_model::schema::{ColumnType, Schema};
use tokio::runtime::{Builder, Runtime};
use tokio_postgres::{Client, NoTls, SimpleQueryMessage};

/// A schema of its own with the table `t`, as an outsider sees it.
struct Database {
    runtime: Runtime,
    client: Client,
    plan: PostgresSink,
    policy: Policy,
}

/// One origin's log.
#[derive(Default)]
struct Log {
    note: Vec<u8>,
    is_fenced: bool,
}

impl Ledger for Log {
    fn note(&mut self, mut notes: Vec<(usize, Vec<u8>)>) -> Result<(), Fault> {
        if self.is_fenced {
            return Err(Fault::fenced("its lease has gone"));
        }
        self.note = notes.remove(0).1;
        Ok(())
    }
}

impl Log {
    fn origin(&self, lease: u64, committed: u64) -> SinkOrigin {
        let (id, note) = ("a-1".to_owned(), self.note.clone());
        SinkOrigin { id, lease, acknowledged: committed, committed, drained: false, note }
    }
}

fn schema() -> Schema {
    Schema::of([("n", ColumnType::Int64)])
}

impl Database {
    fn new() -> Self {
        let url = std::env::var("TAILRACE_TEST_POSTGRES").expect("use scripts/with-services.sh");
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        let (client, socket) = runtime.block_on(tokio_postgres::connect(&url, NoTls)).unwrap();
        runtime.spawn(socket);
        let name = format!("test_{:x}", rand::random::<u64>());
        let input = TableInput {
            schema: schema(),
            tables: Tables::One { name: "t".parse().unwrap(), create: false },
            row_from: None,
            key: None,
            delete_when: None,
            keep_when_equal: None,
            default_when_null: Vec::new(),
        };
        let resource = PostgresResource {
            url: Secret::Plain(format!("{url}?schema={name}")),
            password: None,
            progress_table: "progress".parse().unwrap(),
        };
        let plan =
            PostgresSink { resource, inputs: vec![input], nested: false, resend_when_lost: false };
        let database = Self { runtime, client, plan, policy: Policy::Everything };
        database.run(&format!(
            "CREATE SCHEMA {name}; SET search_path = {name}; CREATE TABLE t (n bigint)"
        ));
        database
    }

    /// Returns each row's first value.
    fn run(&self, sql: &str) -> Vec<String> {
        let messages = self.runtime.block_on(self.client.simple_query(sql)).unwrap();
        let first = |message| match message {
            SimpleQueryMessage::Row(row) => row.get(0).map(str::to_owned),
            _ => None,
        };
        messages.into_iter().filter_map(first).collect()
    }

    fn rows(&self) -> Vec<String> {
        self.run("SELECT n FROM t ORDER BY n")
    }

    fn open(&self, origin: SinkOrigin, log: &mut Log) -> Result<(Box<dyn Writer>, u64), Fault> {
        let context = SinkContext {
            pipeline: "test".into(),
            sink: "load".into(),
            schema: schema(),
            delivery: Delivery::ExactlyOnce,
            max_message_size: 1 << 20,
            buffer_size: 1 << 20,
            resources: ResourceManager::new(self.policy.clone()),
        };
        let mut writer =
            tailrace_connectors::writer(&Target::Postgres(self.plan.clone()), context)?;
        let progress = writer.open(&[origin], log)?[0];
        Ok((writer, progress))
    }

    fn refusal(&self, origin: SinkOrigin, log: &mut Log) -> Fault {
        self.open(origin, log).map(|(_, progress)| progress).unwrap_err()
    }
}

/// Writes the row `n`, which is at that position.
fn commit(writer: &mut dyn Writer, n: i64) -> Result<Outcome, Fault> {
    let rows = RecordBatch::try_new(schema().arrow(), vec![Arc::new(Int64Array::from(vec![n]))]);
    let part = Part { origin: 0, rows: vec![rows.unwrap()], frontier: n.cast_unsigned() + 1 };
    writer.commit(&[part], &mut Log::default())
}

#[test]
fn a_replaced_writer_commits_nothing_and_cannot_come_back() {
    let (database, mut log) = (Database::new(), Log::default());
    let (mut old, progress) = database.open(log.origin(1, 0), &mut log).unwrap();
    assert_eq!((progress, commit(&mut *old, 0)), (0, Ok(Outcome::Committed)));
    let (mut new, progress) = database.open(log.origin(2, 0), &mut log).unwrap();
    assert_eq!(progress, 1, "what the log has yet to learn is read from the table");
    assert_eq!(commit(&mut *old, 1).unwrap_err().kind, FaultKind::Retry);

    let mut fenced = Log { is_fenced: true, ..Log::default() };
    assert_eq!(database.refusal(log.origin(1, 1), &mut fenced).kind, FaultKind::Fenced);
    assert_eq!(database.refusal(log.origin(1, 1), &mut log).code, "store_behind");
    assert_eq!(commit(&mut *new, 1), Ok(Outcome::Committed), "neither has disturbed it");
    assert_eq!(database.rows(), ["0", "1"]);
}

#[test]
fn a_writer_whose_connection_survives_is_stopped_by_its_marker() {
    for change in ["writer = 1", "position = 7"] {
        let (database, mut log) = (Database::new(), Log::default());
        let (mut writer, _) = database.open(log.origin(1, 0), &mut log).unwrap();
        database.run(&format!("UPDATE progress SET {change}"));
        assert_eq!(commit(&mut *writer, 0).unwrap_err().code, "sink_fenced");
        assert!(database.rows().is_empty());
    }
}

#[test]
fn a_predecessor_that_is_stuck_in_a_transaction_is_ended() {
    let (database, mut log) = (Database::new(), Log::default());
    database.run(
        "CREATE FUNCTION stick() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN PERFORM pg_sleep(600); RETURN NEW; END $$;
        CREATE TRIGGER stick AFTER INSERT ON t FOR EACH ROW WHEN (NEW.n = 5) EXECUTE FUNCTION stick()",
    );
    let (mut old, _) = database.open(log.origin(1, 0), &mut log).unwrap();
    let stuck = std::thread::spawn(move || commit(&mut *old, 5));
    let asleep = "SELECT pid FROM pg_stat_activity JOIN pg_locks USING (pid)
        WHERE wait_event = 'PgSleep' AND relation = 't'::regclass";
    while database.run(asleep).is_empty() {
        assert!(!stuck.is_finished());
    }
    let (mut new, progress) = database.open(log.origin(2, 0), &mut log).unwrap();
    assert_eq!((progress, commit(&mut *new, 0)), (0, Ok(Outcome::Committed)));
    assert_eq!(stuck.join().unwrap().unwrap_err().kind, FaultKind::Retry);
    assert_eq!(database.rows(), ["0"]);
}

#[test]
fn progress_that_is_missing_or_has_gone_back_is_noticed() {
    for damage in
        ["DROP TABLE progress", "DELETE FROM progress", "UPDATE progress SET position = 2"]
    {
        let (mut database, mut log) = (Database::new(), Log::default());
        commit(&mut *database.open(log.origin(1, 0), &mut log).unwrap().0, 4).unwrap();
        database.run(damage);
        for lease in [2, 3] {
            assert_eq!(database.refusal(log.origin(lease, 5), &mut log).code, "sink_progress_lost");
        }
        let drained = SinkOrigin { drained: true, ..log.origin(4, 5) };
        assert_eq!(database.open(drained, &mut log).unwrap().1, 5);

        database.run(damage);
        database.plan.resend_when_lost = true;
        let (mut writer, progress) = database.open(log.origin(5, 5), &mut log).unwrap();
        assert_eq!((progress, commit(&mut *writer, 5)), (5, Ok(Outcome::Committed)));
    }
}

#[test]
fn a_quiet_writer_notices_that_its_table_has_gone() {
    let (database, mut log) = (Database::new(), Log::default());
    let (mut writer, _) = database.open(log.origin(1, 0), &mut log).unwrap();
    writer.keep_alive().unwrap();
    database.run("DROP TABLE t");
    assert_eq!(writer.keep_alive().unwrap_err().code, "table_dropped");
}

#[test]
fn a_url_reaches_no_file_that_the_worker_does_not_allow() {
    let (mut database, mut log) = (Database::new(), Log::default());
    database.policy = Policy::Only(Allowed::default());
    let (Secret::Plain(url), folder) =
        (database.plan.resource.url.clone(), tempfile::tempdir().unwrap())
    else {
        panic!()
    };
    for option in ["sslrootcert", "sslcert", "sslkey", "host"] {
        let url = format!("{url}&{option}={}", folder.path().display());
        database.plan.resource.url = Secret::Plain(url);
        assert_eq!(database.refusal(log.origin(1, 0), &mut log).code, "not_allowed");
    }
}
