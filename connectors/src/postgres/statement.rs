//! Sends changes to their table: appends by binary `COPY`, and the rest with an array a column.

use std::error::Error;

use bytes::{BufMut, Bytes, BytesMut};
use tokio_postgres::types::{IsNull, ToSql, Type, to_sql_checked};

use super::binding::{Binding, Bound};
use super::changes::Changes;
use super::connection::Connection;
use super::failure::Failure;
use super::listed;

/// The signature, no flags and no extension.
const COPY_HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
const COPY_TRAILER: i16 = -1;
const CHUNK_BYTES: usize = 128 << 10;

/// Also makes sure that the order of the statements cannot matter: keys that differ here may be
/// equal there, as `a` and `A` are in a `citext`.
pub fn delete(connection: &Connection, changes: &Changes) -> Result<(), Failure> {
    let binding = &*changes.load.binding;
    let (key, deletes) = (&binding.key, &changes.deletes);
    let statements = changes.writes.len() + usize::from(!deletes.is_empty());
    if statements > 1 && changes.keys.len() > 1 {
        let values = listed(key.iter().map(|&column| value(binding, column)), ", ");
        let sql = format!("SELECT FROM {} GROUP BY {values} HAVING count(*) > 1", given(key));
        if execute(connection, &sql, changes, key, &changes.keys)? > 0 {
            return Err(Failure::same_key(&connection.place));
        }
    }
    if !deletes.is_empty() {
        let (table, given, same_key) = (&binding.quoted, given(key), same_key(binding));
        let sql = format!("DELETE FROM {table} AS kept USING {given} WHERE {same_key}");
        execute(connection, &sql, changes, key, deletes)?;
    }
    Ok(())
}

pub fn write(connection: &Connection, changes: &Changes) -> Result<(), Failure> {
    let binding = &*changes.load.binding;
    for (omitted, rows) in &changes.writes {
        let sent: Vec<_> = (0..binding.columns.len()).filter(|c| !omitted.contains(c)).collect();
        if sent.is_empty() {
            let (table, count) = (&binding.quoted, rows.len());
            connection
                .run(&format!("INSERT INTO {table} SELECT FROM generate_series(1, {count})"))?;
        } else if binding.copies && binding.key.is_empty() {
            copy(connection, changes, &sent, rows)?;
        } else {
            execute(connection, &insert(binding, &sent, omitted), changes, &sent, rows)?;
        }
    }
    Ok(())
}

fn copy(
    connection: &Connection,
    changes: &Changes,
    columns: &[usize],
    rows: &[usize],
) -> Result<(), Failure> {
    let binding = &*changes.load.binding;
    let sql =
        format!("COPY {} ({}) FROM STDIN (FORMAT binary)", binding.quoted, names(binding, columns));
    let cells: Vec<_> = columns.iter().map(|&column| &changes.load.columns[column]).collect();
    let mut rows = rows.iter();
    let chunks = std::iter::from_fn(|| {
        let mut chunk = Vec::with_capacity(2 * CHUNK_BYTES.min(rows.len() * 256));
        while chunk.len() < CHUNK_BYTES
            && let Some(&row) = rows.next()
        {
            chunk.extend_from_slice(&(cells.len() as u16).to_be_bytes());
            cells.iter().for_each(|cells| chunk.extend_from_slice(cells.get(row)));
        }
        (!chunk.is_empty()).then(|| Bytes::from(chunk))
    });
    let (header, trailer) = (Bytes::from(COPY_HEADER), COPY_TRAILER.to_be_bytes().to_vec().into());
    connection.copy(&sql, [header].into_iter().chain(chunks).chain([trailer]))
}

fn insert(binding: &Binding, sent: &[usize], omitted: &[usize]) -> String {
    let Binding { quoted: table, key, columns, .. } = binding;
    // Constraints see the row that is proposed, so one that keeps a value must hold it.
    let kept: Vec<_> = omitted.iter().copied().filter(|&c| !columns[c].has_default).collect();
    let values = sent.iter().map(|&column| value(binding, column));
    let values =
        values.chain(kept.iter().map(|&column| format!("kept.{}", columns[column].quoted)));
    let mut sql = format!(
        "INSERT INTO {table} AS target ({}) OVERRIDING SYSTEM VALUE SELECT {} FROM {}",
        names(binding, &[sent, &kept].concat()),
        listed(values, ", "),
        given(sent)
    );
    if !kept.is_empty() {
        sql += &format!(" LEFT JOIN {table} AS kept ON {}", same_key(binding));
    }
    if !key.is_empty() {
        let updated = sent.iter().filter(|column| !key.contains(column));
        let updated = updated.map(|&column| format!("{0} = EXCLUDED.{0}", columns[column].quoted));
        let action = match listed(updated, ", ") {
            none if none.is_empty() => "NOTHING".to_owned(),
            assignments => format!("UPDATE SET {assignments}"),
        };
        sql += &format!(" ON CONFLICT ({}) DO {action}", names(binding, key));
    }
    sql
}

fn names(binding: &Binding, columns: &[usize]) -> String {
    listed(columns.iter().map(|&column| &binding.columns[column].quoted), ", ")
}

/// The parameters, as a table.
fn given(columns: &[usize]) -> String {
    let unnested = columns.iter().zip(1..).map(|(column, n)| format!("unnest(${n}) AS c{column}"));
    format!("(SELECT {}) AS given", listed(unnested, ", "))
}

fn value(binding: &Binding, column: usize) -> String {
    format!("CAST(given.c{column} AS {})", binding.columns[column].cast)
}

fn same_key(binding: &Binding) -> String {
    let is_equal = |&column: &usize| {
        let Bound { quoted, equals, .. } = &binding.columns[column];
        format!("kept.{quoted} {equals} {}", value(binding, column))
    };
    listed(binding.key.iter().map(is_equal), " AND ")
}

fn execute(
    connection: &Connection,
    sql: &str,
    changes: &Changes,
    columns: &[usize],
    rows: &[usize],
) -> Result<u64, Failure> {
    let arrays: Vec<_> = columns.iter().map(|&column| Array { changes, column, rows }).collect();
    let parameters = arrays.iter().map(|array| (array as &(dyn ToSql + Sync), array.types().1));
    connection.execute(sql, &parameters.collect::<Vec<_>>())
}

/// One column of some rows.
struct Array<'a> {
    changes: &'a Changes<'a>,
    column: usize,
    rows: &'a [usize],
}

impl Array<'_> {
    fn types(&self) -> (Type, Type) {
        self.changes.load.binding.columns[self.column].wire.types()
    }
}

impl ToSql for Array<'_> {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Result<IsNull, Box<dyn Error + Sync + Send>> {
        let (dimensions, may_have_nulls, first_index) = (1, 1, 1);
        let length = u32::try_from(self.rows.len())?;
        for word in [dimensions, may_have_nulls, self.types().0.oid(), length, first_index] {
            out.put_u32(word);
        }
        self.rows.iter().for_each(|&row| out.put_slice(self.changes.cell(row, self.column)));
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

/// Users' values stay out of logs.
impl std::fmt::Debug for Array<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} values", self.rows.len())
    }
}
