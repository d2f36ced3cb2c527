//! Each origin's marker: a row that holds its progress, and names the one writer that may move it.
//!
//! A writer is a connection, known by a random number on which it holds an advisory lock. Opening
//! one takes these steps, in this order:
//!
//! 1. End the connections of the origins' earlier writers. A frozen one would keep its locks.
//! 2. Put its own number and leases in the markers, unless a lease there is newer. That waits for
//!    any commit in flight, so the progress that it reads is final.
//! 3. Write the markers that are missing, unless their absence could mean repeating rows.
//! 4. Note, under the leases, that the markers exist. No row is written before that.

use serde::{Deserialize, Serialize};
use tailrace_model::fault::Fault;
use tailrace_model::plan::{PostgresSink, TableName};
use tokio_postgres::types::Type;

use super::connection::Connection;
use super::{description, quoted_table};
use crate::sink::{Ledger, Part, SinkContext, SinkOrigin};
use crate::stored;

const COLUMNS: &str = "
    pipeline text, sink text, origin text,
    position bigint NOT NULL, lease bigint NOT NULL, writer bigint NOT NULL,
    written_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (pipeline, sink, origin)";

/// What a writer keeps in an origin's log. That there is one says that the marker was written.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Note {
    pub place: String,
    /// Those that were there, so that one that is missing has been dropped.
    pub tables: Vec<String>,
}

impl Note {
    /// The last writers' notes about the database at `place`.
    pub fn inherit(origins: &[SinkOrigin], place: &str) -> Result<Vec<Self>, Fault> {
        let noted = origins.iter().filter(|origin| !origin.note.is_empty());
        let notes = noted.map(|origin| stored::decode::<Self>(&origin.note, &origin.id));
        notes.filter(|note| note.as_ref().map_or(true, |note| note.place == place)).collect()
    }

    /// Succeeds only while every origin's lease is held.
    pub fn store(&self, origins: usize, ledger: &mut dyn Ledger) -> Result<(), Fault> {
        let note = stored::encode(self)?;
        ledger.note((0..origins).map(|origin| (origin, note.clone())).collect())
    }
}

pub struct Markers {
    table: String,
    pipeline: String,
    sink: String,
    writer: i64,
    origins: Vec<String>,
    pub positions: Vec<u64>,
}

/// Whether a sink could keep its progress in `table`.
pub fn check(connection: &Connection, table: &TableName) -> Result<(), Fault> {
    if !description::exists(connection, table)? {
        return description::check_creatable(connection, table);
    }
    let columns = "pipeline, sink, origin, position, lease, writer, written_at";
    Ok(connection.run(&format!("SELECT {columns} FROM {} LIMIT 0", quoted_table(table)))?)
}

impl Markers {
    /// Takes the first three steps.
    pub fn claim(
        connection: &Connection,
        plan: &PostgresSink,
        context: &SinkContext,
        origins: &[SinkOrigin],
        ledger: &mut dyn Ledger,
    ) -> Result<Self, Fault> {
        let name = &plan.resource.progress_table;
        description::create(connection, name, COLUMNS)?;
        let mut markers = Self {
            table: quoted_table(name),
            pipeline: context.pipeline.clone(),
            sink: context.sink.clone(),
            writer: rand::random_range(1 << 32..i64::MAX),
            origins: origins.iter().map(|origin| origin.id.clone()).collect(),
            positions: Vec::new(),
        };
        connection.execute("SELECT pg_advisory_lock($1)", &[(&markers.writer, Type::INT8)])?;
        let found = markers.take_over(connection, origins)?;
        let mut missing = Vec::new();
        for (index, origin) in origins.iter().enumerate() {
            let marker = found.iter().find(|marker| marker.origin == origin.id);
            if marker.is_some_and(|marker| marker.writer != markers.writer) {
                // If the lease is still held, it is the store that has gone back.
                ledger.note(vec![(index, origin.note.clone())])?;
                return Err(store_behind(name, &connection.place));
            }
            let marker = marker.map(|marker| marker.position);
            let position = resume(origin, marker, plan.resend_when_lost)
                .map_err(|what| lost(name, &connection.place, &what))?;
            missing.extend((marker != Some(position)).then_some(index));
            markers.positions.push(position);
        }
        for index in missing {
            markers.write(connection, &origins[index], markers.positions[index])?;
        }
        Ok(markers)
    }

    fn take_over(
        &self,
        connection: &Connection,
        origins: &[SinkOrigin],
    ) -> Result<Vec<Marker>, Fault> {
        let leases: Vec<_> = origins.iter().map(|origin| origin.lease.cast_signed()).collect();
        let parameters = [
            (&self.pipeline as _, Type::TEXT),
            (&self.sink as _, Type::TEXT),
            (&self.origins as _, Type::TEXT_ARRAY),
            (&leases as _, Type::INT8_ARRAY),
            (&self.writer as _, Type::INT8),
        ];
        let (table, given) = (&self.table, "unnest($3, $4) AS given (origin, lease)");
        let is_given = "marker.pipeline = $1 AND marker.sink = $2 AND marker.origin = given.origin";
        let ended = connection.execute(
            &format!(
                "SELECT pg_terminate_backend(pid) FROM pg_locks
                WHERE locktype = 'advisory' AND objsubid = 1 AND granted
                    AND (classid::int8 << 32 | objid::int8) IN (
                        SELECT marker.writer FROM {table} AS marker, {given}
                        WHERE {is_given} AND marker.lease <= given.lease AND marker.writer <> $5)"
            ),
            &parameters,
        );
        // Another user's connection is left to its own time-out.
        ended
            .map(drop)
            .or_else(|failure| if failure.is_denied() { Ok(()) } else { Err(failure) })?;
        let sql = format!(
            "UPDATE {table} AS marker SET lease = greatest(marker.lease, given.lease),
                writer = CASE WHEN marker.lease <= given.lease THEN $5 ELSE marker.writer END
            FROM {given} WHERE {is_given} RETURNING marker.origin, marker.position, marker.writer"
        );
        Ok(connection.query(&sql, &parameters, |row| {
            let position = row.try_get::<_, i64>(1)?.cast_unsigned();
            Ok(Marker { origin: row.try_get(0)?, position, writer: row.try_get(2)? })
        })?)
    }

    fn write(&self, connection: &Connection, origin: &SinkOrigin, at: u64) -> Result<(), Fault> {
        let sql = format!(
            "INSERT INTO {} AS marker (pipeline, sink, origin, position, lease, writer)
            VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (pipeline, sink, origin)
            DO UPDATE SET position = $4 WHERE marker.writer = $6",
            self.table
        );
        let parameters = [
            (&self.pipeline as _, Type::TEXT),
            (&self.sink as _, Type::TEXT),
            (&origin.id as _, Type::TEXT),
            (&at.cast_signed() as _, Type::INT8),
            (&origin.lease.cast_signed() as _, Type::INT8),
            (&self.writer as _, Type::INT8),
        ];
        if connection.execute(&sql, &parameters)? == 1 { Ok(()) } else { Err(moved(connection)) }
    }

    /// Compares and sets, within a transaction, which from then on holds off any successor.
    pub fn advance(&self, connection: &Connection, parts: &[Part]) -> Result<(), Fault> {
        let origins: Vec<_> = parts.iter().map(|part| &self.origins[part.origin]).collect();
        let old: Vec<_> = parts.iter().map(|p| self.positions[p.origin].cast_signed()).collect();
        let new: Vec<_> = parts.iter().map(|part| part.frontier.cast_signed()).collect();
        let sql = format!(
            "UPDATE {} AS marker SET position = given.later, written_at = now()
            FROM unnest($4, $5, $6) AS given (origin, earlier, later)
            WHERE marker.pipeline = $1 AND marker.sink = $2 AND marker.origin = given.origin
                AND marker.writer = $3 AND marker.position = given.earlier",
            self.table
        );
        let parameters = [
            (&self.pipeline as _, Type::TEXT),
            (&self.sink as _, Type::TEXT),
            (&self.writer as _, Type::INT8),
            (&origins as _, Type::TEXT_ARRAY),
            (&old as _, Type::INT8_ARRAY),
            (&new as _, Type::INT8_ARRAY),
        ];
        let advanced = connection.execute(&sql, &parameters)?;
        if advanced == parts.len() as u64 { Ok(()) } else { Err(moved(connection)) }
    }

    pub fn on_committed(&mut self, parts: &[Part]) {
        parts.iter().for_each(|part| self.positions[part.origin] = part.frontier);
    }
}

struct Marker {
    origin: String,
    position: u64,
    writer: i64,
}

/// Where `origin` goes on from, or what is wrong with its marker.
fn resume(origin: &SinkOrigin, marker: Option<u64>, may_resend: bool) -> Result<u64, String> {
    match marker {
        Some(marker) if marker >= origin.committed => Ok(marker),
        _ if origin.note.is_empty() || origin.drained || may_resend => {
            Ok(origin.acknowledged.max(origin.committed))
        }
        Some(marker) => Err(format!("has gone back from {} to {marker}", origin.committed)),
        None => Err("is not there: it was deleted, or this is another database".to_owned()),
    }
}

/// The next writer finds out whether it has been replaced, or the progress has been lost.
fn moved(connection: &Connection) -> Fault {
    let message = format!("something else has changed its progress in {}", connection.place);
    Fault::retry("sink_fenced", message)
}

fn lost(table: &TableName, place: &str, what: &str) -> Fault {
    let message = format!(
        "its progress, in the table `{table}` of {place}, {what}. Going on could lose or repeat \
         rows; to accept that, give the sink `on_lost_progress: resend`"
    );
    Fault::needs_person("sink_progress_lost", message)
}

fn store_behind(table: &TableName, place: &str) -> Fault {
    let message = format!(
        "the table `{table}` of {place} has a newer lease than the store has: the store has gone \
         back, or a copy of it is in use. Restore its latest state, or start afresh"
    );
    Fault::needs_person("store_behind", message)
}
