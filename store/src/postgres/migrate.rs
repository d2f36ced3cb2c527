//! Creates the store's tables, and brings older ones up to date.

use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Error};

// Released ones never change: a change is a new file at the end.
const MIGRATIONS: [&str; 1] = [include_str!("migrations/1.sql")];
/// Those that an older version can ignore, so that it goes on working during a rolling upgrade.
const ADDITIONS: [&str; 2] = [include_str!("additions/1.sql"), include_str!("additions/2.sql")];
pub const VERSION: i32 = MIGRATIONS.len() as i32;
/// "tailrace" in ASCII.
const ADVISORY_LOCK: i64 = 0x7461_696c_7261_6365;

/// Returns the version that the store then has, which may be newer than ours.
pub async fn migrate(client: &Client, schema: &str) -> Result<i32, Error> {
    let version = apply(client, schema, "migrations", &MIGRATIONS).await?;
    if version == VERSION {
        apply(client, schema, "additions", &ADDITIONS).await?;
    }
    Ok(version)
}

/// `list` is the table that says which scripts have been run.
async fn apply(client: &Client, schema: &str, list: &str, scripts: &[&str]) -> Result<i32, Error> {
    loop {
        let latest = format!("SELECT coalesce(max(version), 0) FROM {list}");
        let version: i32 = match client.query_one(&latest, &[]).await {
            Err(error) if error.code() == Some(&SqlState::UNDEFINED_TABLE) => 0,
            row => row?.try_get(0)?,
        };
        let Some(migration) = usize::try_from(version).ok().and_then(|done| scripts.get(done))
        else {
            return Ok(version);
        };
        // One message is one transaction. Making a schema needs a right that using one does not.
        let script = format!(
            "SELECT pg_advisory_xact_lock({ADVISORY_LOCK});
            DO $$ BEGIN
                IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = '{schema}') THEN
                    CREATE SCHEMA \"{schema}\";
                END IF;
            END $$;
            CREATE TABLE IF NOT EXISTS \"{schema}\".{list} (version integer PRIMARY KEY);
            INSERT INTO \"{schema}\".{list} VALUES ({version} + 1);
            {migration}"
        );
        match client.batch_execute(&script).await {
            // Another process got there first.
            Err(error) if error.code() == Some(&SqlState::UNIQUE_VIOLATION) => {}
            outcome => outcome?,
        }
    }
}
