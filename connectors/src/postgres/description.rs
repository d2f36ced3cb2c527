//! What PostgreSQL says of a table, and the making of one.

use tailrace_model::fault::Fault;
use tailrace_model::plan::{TableInput, TableName, UpsertKey};
use tokio_postgres::types::Type;
use tokio_postgres::{Error, Row};

use super::connection::Connection;
use super::failure::Failure;
use super::types::{Kind, declaration};
use super::{listed, quoted, quoted_table};

/// "tailmake" in ASCII.
const CREATION_LOCK: i64 = 0x7461_696c_6d61_6b65;

const TABLE: &str = "
    SELECT oid, row_security_active(oid),
        ARRAY(SELECT name FROM unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) AS name
              WHERE has_table_privilege(c.oid, name)),
        ARRAY(SELECT confrelid FROM pg_constraint WHERE conrelid = c.oid AND contype = 'f')
    FROM pg_class AS c WHERE oid = to_regclass($1) AND relkind IN ('r', 'p')";

/// Follows each domain down to its base type.
const COLUMNS: &str = "
    WITH RECURSIVE base (number, type, modifier, defaulted, required) AS (
        SELECT attnum, atttypid, atttypmod, atthasdef OR attidentity <> '', attnotnull
        FROM pg_attribute WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped
        UNION ALL
        SELECT number, typbasetype, typtypmod, defaulted OR typdefault IS NOT NULL, required OR typnotnull
        FROM base JOIN pg_type ON pg_type.oid = base.type WHERE typtype = 'd'
    )
    SELECT attname::text, format_type(atttypid, atttypmod), format_type(t.oid, -1), t.oid, modifier,
        typtype = 'e', CASE WHEN typcategory = 'A' THEN typelem END,
        required, defaulted, attgenerated <> '',
        coalesce((SELECT min(oprnamespace::regnamespace::text) FROM pg_operator
            WHERE oprname = '=' AND oprleft = t.oid AND oprright = t.oid), 'pg_catalog')
    FROM base
    JOIN pg_type AS t ON t.oid = base.type AND typtype <> 'd'
    JOIN pg_attribute ON attrelid = $1 AND attnum = number
    ORDER BY number";

/// Those that `ON CONFLICT` can name.
const KEYS: &str = "
    SELECT indisprimary, ARRAY(
        SELECT attname::text FROM pg_attribute
        WHERE attrelid = indrelid AND attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1])
        ORDER BY attnum)
    FROM pg_index
    WHERE indrelid = $1 AND indisunique AND indisvalid AND indimmediate
        AND indpred IS NULL AND indexprs IS NULL";

#[derive(Debug, Default)]
pub struct Description {
    pub oid: u32,
    /// Policies apply to this user, which rules out `COPY`.
    pub row_security: bool,
    pub privileges: Vec<String>,
    /// The tables that its foreign keys refer to.
    pub parents: Vec<u32>,
    pub columns: Vec<Column>,
    /// Whether it is the primary key, then its columns.
    pub unique_keys: Vec<(bool, Vec<String>)>,
}

#[derive(Debug)]
pub struct Column {
    pub name: String,
    /// Its type, for messages.
    pub shown: String,
    /// Its base type with no length, as SQL. A cast to a length would cut a value short, where
    /// storing it fails.
    pub cast: String,
    /// Its `=`, as SQL. That of an extension's type may be off the search path.
    pub equals: String,
    pub kind: Kind,
    pub not_null: bool,
    pub has_default: bool,
    pub generated: bool,
}

pub fn read(connection: &Connection, name: &TableName) -> Result<Option<Description>, Failure> {
    let found = connection.query(TABLE, &[(&quoted_table(name), Type::TEXT)], |row| {
        Ok(Description {
            oid: row.try_get(0)?,
            row_security: row.try_get(1)?,
            privileges: row.try_get(2)?,
            parents: row.try_get(3)?,
            ..Description::default()
        })
    });
    let Some(mut table) = found?.pop() else { return Ok(None) };
    let oid = table.oid;
    table.columns = connection.query(COLUMNS, &[(&oid, Type::OID)], column)?;
    let key = |row: &Row| Ok((row.try_get(0)?, row.try_get(1)?));
    table.unique_keys = connection.query(KEYS, &[(&oid, Type::OID)], key)?;
    Ok(Some(table))
}

fn column(row: &Row) -> Result<Column, Error> {
    let modifier = row.try_get(4)?;
    let kind = match (row.try_get(5)?, row.try_get(6)?) {
        (true, _) => Kind::Text,
        (_, Some(item)) => Kind::Array(Box::new(Kind::of(item, modifier))),
        (false, None) => Kind::of(row.try_get(3)?, modifier),
    };
    Ok(Column {
        name: row.try_get(0)?,
        shown: row.try_get(1)?,
        cast: row.try_get(2)?,
        equals: format!("OPERATOR({}.=)", row.try_get::<_, &str>(10)?),
        kind,
        not_null: row.try_get(7)?,
        has_default: row.try_get(8)?,
        generated: row.try_get(9)?,
    })
}

pub fn exists(connection: &Connection, name: &TableName) -> Result<bool, Failure> {
    let sql = "SELECT WHERE to_regclass($1) IS NOT NULL";
    Ok(connection.execute(sql, &[(&quoted_table(name), Type::TEXT)])? > 0)
}

pub fn check_creatable(connection: &Connection, name: &TableName) -> Result<(), Fault> {
    let sql = "
        SELECT FROM pg_namespace
        WHERE nspname = coalesce($1, current_schema()::text) AND has_schema_privilege(oid, 'CREATE')";
    if connection.execute(sql, &[(&name.schema, Type::TEXT)])? > 0 {
        return Ok(());
    }
    let message = format!(
        "cannot create the table `{name}` in {}: its schema is not there, or the user lacks CREATE \
         on it; grant that, or create the table",
        connection.place
    );
    Err(Fault::needs_person("postgres_denied", message))
}

/// `columns` is SQL. Several jobs may ask at once.
pub fn create(connection: &Connection, name: &TableName, columns: &str) -> Result<(), Fault> {
    if exists(connection, name)? {
        return Ok(());
    }
    check_creatable(connection, name)?;
    Ok(connection.run(&format!(
        "SELECT pg_advisory_xact_lock({CREATION_LOCK}); CREATE TABLE IF NOT EXISTS {} ({columns})",
        quoted_table(name)
    ))?)
}

/// The columns of a table that takes `input`, as SQL.
pub fn columns_for(input: &TableInput) -> String {
    let columns = input.values().map(|index| &input.schema.columns[index]);
    let columns =
        columns.map(|column| format!("{} {}", quoted(&column.name), declaration(&column.ty)));
    let key = match &input.key {
        Some(UpsertKey::Columns(names)) => {
            Some(format!("PRIMARY KEY ({})", listed(names.iter().map(|name| quoted(name)), ", ")))
        }
        _ => None,
    };
    listed(columns.chain(key), ", ")
}
