//! A connection whose calls block, and never for ever.

use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use futures::SinkExt;
use tailrace_model::fault::Fault;
use tailrace_model::plan::PostgresResource;
use tailrace_store::PostgresSettings;
use tokio::runtime::{Builder, Runtime};
use tokio_postgres::config::Host;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Error, Row};

use super::failure::Failure;
use super::quoted;
use crate::{Policy, secret};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Long enough for a full batch into a table with many indexes and triggers.
const CALL_TIMEOUT: Duration = Duration::from_secs(300);
/// Whatever the server's defaults: commits are durable, a statement sees what was committed before
/// it, times are in UTC, and a wait for a lock ends, so that the job can say why it is waiting.
const SESSION: &str = "
    SET client_min_messages = error;
    SET default_transaction_isolation = 'read committed';
    SET timezone = 'UTC';
    SET jit = off;
    SET lock_timeout = '10s';
    SET idle_in_transaction_session_timeout = '60s';
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off';";

pub type Parameters<'a> = [(&'a (dyn ToSql + Sync), Type)];

pub struct Server {
    settings: PostgresSettings,
    /// Names the database in messages. Never holds the password.
    pub place: String,
}

pub struct Connection {
    client: Client,
    /// Dropping it closes the socket.
    runtime: Runtime,
    pub place: String,
}

impl Server {
    /// Reads secrets afresh, so that one that has been rotated is picked up.
    pub fn new(resource: &PostgresResource, policy: &Policy) -> Result<Self, Fault> {
        let url = secret::resolve(&resource.url, "url", policy)?;
        let password = resource.password.as_ref().map(|p| secret::resolve(p, "password", policy));
        for file in PostgresSettings::files(&url) {
            policy.check_secret_file(&file, "url")?;
        }
        let settings = PostgresSettings::parse(&url, password.transpose()?).map_err(|why| {
            Fault::needs_person("postgres_config", format!("the `url` cannot be used: {why}"))
        })?;
        let config = &settings.config;
        for host in config.get_hosts() {
            // Over a Unix socket, the server may trust the worker's own user.
            if let Host::Unix(folder) = host {
                policy.check_path(&folder.to_string_lossy())?;
            }
        }
        let database = config.get_dbname().or(config.get_user()).unwrap_or_default();
        let place = format!("the database `{database}` of {}", settings.place);
        Ok(Self { settings, place })
    }

    pub fn connect(&self) -> Result<Connection, Failure> {
        let PostgresSettings { config, tls, schema, .. } = &self.settings;
        let runtime = Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| Failure::outage(&self.place, error))?;
        let (client, socket) =
            wait(&runtime, &self.place, CONNECT_TIMEOUT, config.connect(tls.clone()))?;
        runtime.spawn(socket);
        let path = schema.as_ref().map(|schema| format!("SET search_path = {};", quoted(schema)));
        let session = format!("{SESSION}{}", path.unwrap_or_default());
        wait(&runtime, &self.place, CONNECT_TIMEOUT, client.batch_execute(&session))?;
        Ok(Connection { client, runtime, place: self.place.clone() })
    }
}

impl Connection {
    /// Runs statements that have no parameters.
    pub fn run(&self, script: &str) -> Result<(), Failure> {
        self.call(self.client.batch_execute(script))
    }

    /// Returns how many rows it changed or found.
    pub fn execute(&self, sql: &str, parameters: &Parameters) -> Result<u64, Failure> {
        self.call(self.client.execute_typed(sql, parameters))
    }

    pub fn query<T>(
        &self,
        sql: &str,
        parameters: &Parameters,
        read: impl Fn(&Row) -> Result<T, Error>,
    ) -> Result<Vec<T>, Failure> {
        self.call(async {
            self.client.query_typed(sql, parameters).await?.iter().map(read).collect()
        })
    }

    /// Each chunk is made while the server reads the one before.
    pub fn copy(&self, sql: &str, chunks: impl Iterator<Item = Bytes>) -> Result<(), Failure> {
        self.call(async {
            let mut sink = pin!(self.client.copy_in::<_, Bytes>(sql).await?);
            for chunk in chunks {
                sink.send(chunk).await?;
            }
            sink.finish().await.map(drop)
        })
    }

    fn call<T>(&self, call: impl Future<Output = Result<T, Error>>) -> Result<T, Failure> {
        wait(&self.runtime, &self.place, CALL_TIMEOUT, call)
    }
}

fn wait<T>(
    runtime: &Runtime,
    place: &str,
    limit: Duration,
    call: impl Future<Output = Result<T, Error>>,
) -> Result<T, Failure> {
    match runtime.block_on(async { tokio::time::timeout(limit, call).await }) {
        Ok(outcome) => outcome.map_err(|error| Failure::new(place, &error)),
        Err(_) => Err(Failure::outage(place, format_args!("no answer in {} s", limit.as_secs()))),
    }
}
