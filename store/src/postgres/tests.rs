//! On the server that `tests/services/postgres.sh` starts.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use super::*;
use crate::conformance::{A, Backend, conformance_suite, filled, rows};

fn variable(name: &str) -> String {
    std::env::var(name)
        .unwrap_or_else(|_| panic!("{name} is not set: use scripts/with-services.sh"))
}

struct Schema(String);

impl Schema {
    fn url(&self) -> String {
        format!("{}?schema={}", variable("TAILRACE_TEST_POSTGRES"), self.0)
    }

    /// Runs SQL as an outsider would.
    async fn tamper(&self, sql: &str) {
        let url = variable("TAILRACE_TEST_POSTGRES");
        let (client, socket) = tokio_postgres::connect(&url, tokio_postgres::NoTls).await.unwrap();
        tokio::spawn(socket);
        client.batch_execute(&format!("SET search_path = {}; {sql}", self.0)).await.unwrap();
    }
}

impl Backend for Schema {
    fn create() -> Self {
        Self(format!("test_{:x}", RandomState::new().hash_one(0)))
    }

    async fn open(&self) -> Arc<dyn Store> {
        let url = format!("{}&application_name={}", self.url(), self.0);
        Arc::new(PostgresStore::new(&url).unwrap())
    }
}

conformance_suite!(Schema);

fn message<T: std::fmt::Debug>(outcome: Result<T>) -> String {
    outcome.unwrap_err().to_string()
}

#[tokio::test]
async fn processes_that_start_together_make_one_store() {
    let schema = Schema::create();
    let (a, b, c) = (schema.open().await, schema.open().await, schema.open().await);
    let (a, b, c) = tokio::join!(a.id(), b.id(), c.id());
    assert_eq!((b.unwrap(), c.unwrap()), (a.clone().unwrap(), a.clone().unwrap()));
    assert_ne!(Schema::create().open().await.id().await.unwrap(), a.unwrap());
}

#[tokio::test]
async fn it_reconnects_and_a_repeated_append_is_told_where_the_log_ends() {
    let schema = Schema::create();
    let store = filled(&schema).await;
    let backends = format!("FROM pg_stat_activity WHERE application_name = '{}'", schema.0);
    schema.tamper(&format!("SELECT pg_terminate_backend(pid, 10000) {backends}")).await;
    let mut outcome = store.append(A, 1, 4, "r4".into()).await;
    if matches!(outcome, Err(StoreError::Unavailable(_))) {
        outcome = store.append(A, 1, 4, "r4".into()).await;
    }
    assert_eq!(outcome, Err(StoreError::Conflict { last: 4 }));
}

#[tokio::test]
async fn damage_is_reported_and_never_skipped() {
    let schema = Schema::create();
    let store = filled(&schema).await;
    schema.tamper("UPDATE records SET body = 'rX' WHERE number = 1; DELETE FROM records WHERE number IN (2, 4)").await;
    assert!(
        message(store.read(A, 1, 0).await).contains("record 1 of partition 1 fails its checksum")
    );
    assert!(message(store.read(A, 2, 100).await).contains("record 2 of partition 1"));
    assert!(message(store.read(A, 4, 100).await).contains("record 4 of partition 1 is missing"));
}

#[tokio::test]
async fn a_damaged_row_is_reported_and_a_removed_table_is_deleted() {
    let schema = Schema::create();
    let store = filled(&schema).await;
    let many: Rows = (0..25_000u32).map(|n| (n.to_be_bytes(), "value")).collect();
    store.write_table(A, 1, many.into()).await.unwrap();
    schema.tamper("UPDATE table_rows SET body = 'other' WHERE key = '\\x00000000'").await;
    let read = store.read_table(A, 1, rows(&[("\0\0\0\0", "")])).await;
    assert!(message(read).contains("a row of partition 1 fails its checksum"));
    store.remove_partitions(1, &[A]).await.unwrap();
    let wait = "SET statement_timeout = '60s'; DO $$ BEGIN
        WHILE EXISTS (SELECT FROM table_heads) LOOP PERFORM pg_sleep(0.02); END LOOP;
        ASSERT NOT EXISTS (SELECT FROM table_rows);
    END $$";
    schema.tamper(wait).await;
}

#[tokio::test]
async fn its_tables_may_be_published() {
    let schema = Schema::create();
    let store = filled(&schema).await;
    let publish = "DO $$ BEGIN EXECUTE (
        SELECT format('CREATE PUBLICATION %I FOR TABLE %s', current_schema, string_agg(tablename, ','))
        FROM pg_tables WHERE schemaname = current_schema
    ); END $$";
    schema.tamper(publish).await;
    let term = store.take_term().await.unwrap();
    assert_eq!(store.grant(term, &[A]).await, Ok(vec![2]));
    store.remove_partitions(term, &[A]).await.unwrap();
}

#[tokio::test]
async fn a_host_that_drops_packets_is_passed_over() {
    // Once its backlog is full, a listener ignores new connections.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let listener = socket.listen(1).unwrap();
    let silent = listener.local_addr().unwrap();
    let connect = || std::net::TcpStream::connect_timeout(&silent, Duration::from_millis(200)).ok();
    let _backlog = Vec::from_iter(std::iter::from_fn(connect));
    let url = Schema::create().url().replacen('@', &format!("@{silent},"), 1);
    let store = PostgresStore::new(&url).unwrap();
    let mut tries = 0;
    while let Err(error) = store.id().await {
        tries += 1;
        assert!(tries < 5, "{error}");
    }
}

#[tokio::test]
async fn a_newer_format_is_refused() {
    let schema = Schema::create();
    filled(&schema).await;
    schema.tamper("INSERT INTO migrations VALUES (99)").await;
    assert!(message(schema.open().await.head(A).await).contains("has format 99"));
}

#[tokio::test]
async fn a_write_that_arrives_after_a_later_one_changes_nothing() {
    let store = PostgresStore::new(&Schema::create().url()).unwrap();
    let term = store.take_term().await.unwrap();
    let delayed = store.serial.fetch_add(1, Ordering::Relaxed);
    store.write_pipeline(term, "p'; --", "later".into()).await.unwrap();
    store.serial.store(delayed, Ordering::Relaxed);
    assert!(
        message(store.write_pipeline(term, "p'; --", "earlier".into()).await).contains("overtook")
    );
    assert_eq!(store.pipelines().await, Ok(vec![("p'; --".into(), "later".into())]));
}

#[tokio::test]
async fn tls_checks_the_server_and_can_present_a_certificate() {
    let (url, folder) = (Schema::create().url(), variable("TAILRACE_TEST_POSTGRES_DIR"));
    let connect = async |url: String| PostgresStore::new(&url).unwrap().id().await;
    let trusting = format!("{url}&sslmode=verify-full&sslrootcert={folder}/ca.pem");
    connect(trusting.clone()).await.unwrap();
    assert!(message(connect(format!("{url}&sslmode=require")).await).contains("certificate"));

    // This user may only log in with a certificate.
    let certified = trusting.replacen("://tailrace:", "://client:", 1);
    assert!(message(connect(certified.clone()).await).contains("certificate"));
    connect(format!("{certified}&sslcert={folder}/client.pem&sslkey={folder}/client.key"))
        .await
        .unwrap();
}

#[tokio::test]
async fn a_wrong_password_is_named_and_not_shown() {
    let url = Schema::create().url().replacen("tailrace-secret", "hunter2", 1);
    let refusal = message(PostgresStore::new(&url).unwrap().id().await);
    assert!(
        refusal.contains("password authentication failed") && !refusal.contains("hunter2"),
        "{refusal}"
    );
}

#[test]
fn a_url_is_checked_and_only_a_local_server_is_reached_without_tls() {
    use tokio_postgres::config::SslMode::{Disable, Require};
    let mode = |url| Settings::parse(url, None).map(|settings| settings.config.get_ssl_mode());
    assert_eq!(mode("postgres://u@127.0.0.1/d"), Ok(Disable));
    assert_eq!(mode("postgres://u@db.invalid/d"), Ok(Require));
    assert_eq!(mode("postgres://u@db.invalid/d?sslmode=disable"), Ok(Disable));
    assert!(
        mode("postgres://u@localhost/d?schema=a%22;drop").unwrap_err().contains("schema's name")
    );
    assert!(mode("postgres://u@localhost/d?colour=red").unwrap_err().contains("colour"));
    assert!(mode("postgres://").unwrap_err().contains("USER@HOST"));
}
