//! Connections: made when needed, dropped after any doubt, and never waited on for ever.

use std::collections::HashMap;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::task::AbortHandle;
use tokio::time::timeout;
use tokio_postgres::types::ToSql;
use tokio_postgres::{Client, Error, Row, Statement};

use super::settings::Settings;
use super::{explain, migrate};
use crate::{Result, StoreError};

const DEFAULT_SCHEMA: &str = "tailrace";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Longer than the server's own limit below, so that it is usually the server that gives up.
const CALL_TIMEOUT: Duration = Duration::from_secs(35);
/// A commit must be durable when it returns, and refusals must see the latest heads, whatever
/// the server's defaults are.
const SESSION: &str = "
    SET statement_timeout = '30s';
    SET client_min_messages = error;
    SET default_transaction_isolation = 'read committed';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';";

pub type Parameters<'a> = [&'a (dyn ToSql + Sync)];

pub struct Pool {
    settings: Settings,
    idle: Mutex<Vec<Connection>>,
    permits: Semaphore,
    /// Of the store that the first connection found.
    id: OnceLock<u64>,
}

struct Connection {
    client: Client,
    statements: HashMap<&'static str, Statement>,
    socket: AbortHandle,
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.socket.abort();
    }
}

impl Connection {
    async fn query(
        &mut self,
        sql: &'static str,
        parameters: &Parameters<'_>,
    ) -> Result<Vec<Row>, Error> {
        if !self.statements.contains_key(sql) {
            self.statements.insert(sql, self.client.prepare(sql).await?);
        }
        self.client.query(&self.statements[sql], parameters).await
    }
}

impl Pool {
    pub fn new(settings: Settings, connections: usize) -> Self {
        Self {
            settings,
            idle: Mutex::default(),
            permits: Semaphore::new(connections),
            id: OnceLock::new(),
        }
    }

    /// Runs one statement, which is its own transaction.
    pub async fn query(&self, sql: &'static str, parameters: &Parameters<'_>) -> Result<Vec<Row>> {
        let _permit = self.permits.acquire().await.map_err(|error| self.unavailable(error))?;
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let open =
            std::iter::from_fn(|| idle().pop()).find(|connection| !connection.client.is_closed());
        let mut connection = match open {
            Some(connection) => connection,
            None => self.within(CONNECT_TIMEOUT, self.connect()).await??,
        };
        let outcome = self.within(CALL_TIMEOUT, connection.query(sql, parameters)).await?;
        let outcome = outcome.map_err(|error| self.failure(&error));
        if !matches!(outcome, Err(StoreError::Unavailable(_))) {
            idle().push(connection);
        }
        outcome
    }

    pub async fn query_one(&self, sql: &'static str, parameters: &Parameters<'_>) -> Result<Row> {
        self.query(sql, parameters)
            .await?
            .pop()
            .ok_or_else(|| self.damaged("its `store` table is empty"))
    }

    async fn connect(&self) -> Result<Connection> {
        let Settings { config, tls, schema, .. } = &self.settings;
        let schema = schema.as_deref().unwrap_or(DEFAULT_SCHEMA);
        let failure = |error| self.failure(&error);
        let (client, socket) = config.connect(tls.clone()).await.map_err(failure)?;
        let socket = tokio::spawn(socket).abort_handle();
        let connection = Connection { client, statements: HashMap::new(), socket };
        let client = &connection.client;
        client
            .batch_execute(&format!("{SESSION} SET search_path = \"{schema}\";"))
            .await
            .map_err(failure)?;

        let version = migrate::migrate(client, schema).await.map_err(failure)?;
        if version > migrate::VERSION {
            let known = migrate::VERSION;
            return Err(StoreError::Damaged(format!(
                "the store in {} has format {version}, and this version of Tailrace reads up to {known}; use a newer one",
                self.settings.place
            )));
        }
        let id = client
            .query_one("SELECT id FROM store", &[])
            .await
            .and_then(|row| row.try_get::<_, i64>(0));
        let id = id.map_err(failure)?.cast_unsigned();
        if *self.id.get_or_init(|| id) != id {
            return Err(self.damaged("it is not the one that was there when this process started"));
        }
        Ok(connection)
    }

    async fn within<T>(&self, limit: Duration, call: impl Future<Output = T>) -> Result<T> {
        timeout(limit, call)
            .await
            .map_err(|_| self.unavailable(format_args!("no answer in {} s", limit.as_secs())))
    }

    /// The `TR` codes are raised by the functions in `migrations/` and `additions/`. `TR005`, a
    /// table write that was overtaken, counts as an outage.
    pub fn failure(&self, error: &Error) -> StoreError {
        let refusal = error.as_db_error().map(|refusal| (refusal.code().code(), refusal.message()));
        match refusal {
            Some(("TR001", _)) => StoreError::Fenced,
            Some(("TR002", _)) => StoreError::Trimmed,
            Some(("TR003", last)) => StoreError::Conflict { last: last.parse().unwrap_or(0) },
            Some(("TR004" | "XX001" | "XX002", what)) => self.damaged(what),
            _ => self.unavailable(explain(error)),
        }
    }

    pub fn damaged(&self, what: impl std::fmt::Display) -> StoreError {
        StoreError::Damaged(format!("the store in {} is damaged: {what}", self.settings.place))
    }

    pub fn unavailable(&self, why: impl std::fmt::Display) -> StoreError {
        StoreError::Unavailable(format!("{}: {why}", self.settings.place))
    }
}
