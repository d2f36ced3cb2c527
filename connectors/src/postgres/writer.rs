//! Opens a session, and takes each batch through its transaction.

use std::ops::Range;
use std::sync::Arc;

use tailrace_model::fault::Fault;
use tailrace_model::plan::{PostgresSink, Tables};

use super::binding::Binding;
use super::catalog::{Catalog, Destination, Unusable};
use super::changes::Changes;
use super::connection::{Connection, Server};
use super::failure::{self, Failure};
use super::load::Load;
use super::progress::{Markers, Note};
use super::route::{Refused, Route, route};
use super::search::Search;
use super::{description, statement};
use crate::sink::{Ledger, Outcome, Part, SinkContext, SinkOrigin, Writer, locate};

/// A search stops at this many refusals, which may be enough to pause the job. Each further one
/// over the same batch goes on for longer.
const FIRST_REFUSALS: usize = 64;

pub struct TableWriter {
    plan: PostgresSink,
    context: SinkContext,
    /// Absent before `open` and after a fault.
    session: Option<Session>,
}

struct Session {
    connection: Connection,
    markers: Markers,
    catalog: Catalog,
    max_refusals: usize,
}

/// The ways to try a batch, each when the one before has failed for what is in the rows.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Attempt {
    Whole,
    Search,
    /// Only the commit failed, so deferred constraints must be checked as rows are written.
    SearchUndeferred,
}

impl TableWriter {
    pub fn new(plan: PostgresSink, context: SinkContext) -> Self {
        Self { plan, context, session: None }
    }

    fn with_session<T>(
        &mut self,
        act: impl FnOnce(&mut Session, &PostgresSink) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let closed = || Fault::retry("postgres_unavailable", "the sink is not open");
        let mut session = self.session.take().ok_or_else(closed)?;
        let outcome = act(&mut session, &self.plan)?;
        self.session = Some(session);
        Ok(outcome)
    }
}

impl Writer for TableWriter {
    fn open(&mut self, origins: &[SinkOrigin], ledger: &mut dyn Ledger) -> Result<Vec<u64>, Fault> {
        self.session = None;
        let Self { plan, context, .. } = &*self;
        let server = Server::new(&plan.resource, context.resources.policy())?;
        let notes = Note::inherit(origins, &server.place)?;
        let connection =
            server.connect().map_err(|failure| match failure.is_missing_database() {
                true if !notes.is_empty() => failure::database_dropped(&server.place),
                _ => failure.into(),
            })?;
        // First, since a predecessor's locks can hold up everything else.
        let markers = Markers::claim(&connection, plan, context, origins, ledger)?;

        let mut note = Note { place: server.place, tables: Vec::new() };
        for input in &plan.inputs {
            let Tables::One { name, create } = &input.tables else { continue };
            let shown = name.to_string();
            if !description::exists(&connection, name)? {
                if notes.iter().any(|note| note.tables.contains(&shown)) {
                    return Err(failure::table_dropped(name, &note.place));
                } else if !create {
                    return Err(failure::not_found(name, &note.place));
                }
                description::create(&connection, name, &description::columns_for(input))?;
            }
            note.tables.push(shown);
        }
        let catalog = Catalog::default();
        let mut session = Session { connection, markers, catalog, max_refusals: FIRST_REFUSALS };
        session.check_tables(plan, true)?;
        note.store(origins.len(), ledger)?;
        Ok(self.session.insert(session).markers.positions.clone())
    }

    fn commit(&mut self, parts: &[Part], _: &mut dyn Ledger) -> Result<Outcome, Fault> {
        let mut refused = self.with_session(|session, plan| session.commit(plan, parts))?;
        if refused.is_empty() {
            return Ok(Outcome::Committed);
        }
        // Each row's first reason is its cause.
        refused.sort_by_key(|(row, _)| *row);
        refused.dedup_by_key(|(row, _)| *row);
        Ok(Outcome::Refused(locate(parts, refused.into_iter())))
    }

    /// So that a quiet sink also notices that its table has gone.
    fn keep_alive(&mut self) -> Result<(), Fault> {
        self.with_session(|session, plan| session.check_tables(plan, false))
    }
}

impl Session {
    /// Those that the spec names must be there, and fit.
    fn check_tables(&mut self, plan: &PostgresSink, is_opening: bool) -> Result<(), Fault> {
        let named =
            plan.inputs.iter().enumerate().filter_map(|(index, input)| match &input.tables {
                Tables::One { name, .. } => Some((index, name.clone())),
                Tables::From { .. } => None,
            });
        let named: Vec<_> = named.collect();
        self.connection.run("BEGIN")?;
        let held = self.catalog.hold(&self.connection, plan, &named.iter().collect::<Vec<_>>())?;
        for (destination, held) in named.iter().zip(held) {
            match held {
                Ok(_) => {}
                Err(Unusable::Missing) if is_opening => {
                    let name = &destination.1;
                    return Err(failure::mismatch(format!(
                        "`{name}` is not a table for users' rows"
                    )));
                }
                Err(unusable) => return Err(self.fault(destination, unusable)),
            }
        }
        Ok(self.connection.run("ROLLBACK")?)
    }

    fn fault(&self, (_, name): &Destination, unusable: Unusable) -> Fault {
        match unusable {
            Unusable::Missing => failure::table_dropped(name, &self.connection.place),
            Unusable::Unfit(why) => failure::mismatch(why),
        }
    }

    /// Has committed if it returns no refusal, and has written nothing otherwise.
    fn commit(&mut self, plan: &PostgresSink, parts: &[Part]) -> Result<Refused, Fault> {
        let mut refused = Refused::new();
        let routes = route(plan, parts, &mut refused)?;
        let rows = parts.iter().flat_map(|part| &part.rows).map(|batch| batch.num_rows()).sum();
        let mut attempt = Attempt::Whole;
        loop {
            self.connection.run(match attempt {
                Attempt::Whole | Attempt::Search => "BEGIN",
                Attempt::SearchUndeferred => "BEGIN; SET CONSTRAINTS ALL IMMEDIATE",
            })?;
            self.markers.advance(&self.connection, parts)?;
            let loads = self.loads(plan, &routes, &mut refused)?;
            let parses = loads.iter().any(|load| load.binding.parses);
            let written = match attempt {
                _ if !refused.is_empty() => Ok(()),
                Attempt::Whole => self.write(&loads, &(0..rows)),
                _ => self.search(&loads, rows, parses).map(|found| refused = found),
            };
            if !refused.is_empty() {
                self.connection.run("ROLLBACK")?;
                return Ok(refused);
            }
            let Err(failure) = written.and_then(|()| self.connection.run("COMMIT")) else {
                self.markers.on_committed(parts);
                self.max_refusals = FIRST_REFUSALS;
                return Ok(refused);
            };
            attempt = match attempt {
                Attempt::Whole if failure.blames_rows(parses) => Attempt::Search,
                Attempt::Search if failure.blames_rows(parses) => Attempt::SearchUndeferred,
                _ => return Err(failure.into()),
            };
            self.connection.run("ROLLBACK")?;
        }
    }

    /// In the order in which they are written.
    fn loads(
        &mut self,
        plan: &PostgresSink,
        routes: &[Route],
        refused: &mut Refused,
    ) -> Result<Vec<Load>, Fault> {
        let destinations: Vec<_> = routes.iter().map(|route| &route.destination).collect();
        let held = self.catalog.hold(&self.connection, plan, &destinations)?;
        let mut usable = Vec::new();
        for (route, held) in routes.iter().zip(held) {
            let (input, name) = &route.destination;
            let why = match (held, &plan.inputs[*input].tables) {
                (Ok(binding), _) => {
                    usable.push((route, binding));
                    continue;
                }
                (Err(why), Tables::One { .. }) => return Err(self.fault(&route.destination, why)),
                (Err(Unusable::Missing), _) => format!("there is no table `{name}`"),
                (Err(Unusable::Unfit(why)), _) => why,
            };
            let numbers = route.pieces.iter().flat_map(|piece| &piece.numbers);
            refused.extend(numbers.map(|&number| (number, why.clone())));
        }
        usable.chunk_by_mut(|a, b| a.0.destination.0 == b.0.destination.0).for_each(parents_first);
        let load = |(route, binding): (&Route, _)| {
            Load::new(&plan.inputs[route.destination.0], binding, &route.pieces, refused)
        };
        usable.into_iter().map(load).collect()
    }

    /// Children lose their rows before their parents do, and gain them after.
    fn write(&self, loads: &[Load], numbers: &Range<usize>) -> Result<(), Failure> {
        let changes: Vec<_> =
            loads.iter().map(|load| Changes::new(load, load.rows(numbers))).collect();
        changes
            .iter()
            .rev()
            .try_for_each(|changes| statement::delete(&self.connection, changes))?;
        changes.iter().try_for_each(|changes| statement::write(&self.connection, changes))
    }

    /// Has written every row if it returns no refusal.
    fn search(&mut self, loads: &[Load], rows: usize, parses: bool) -> Result<Refused, Failure> {
        let (mut search, mut refused) = (Search::new(rows), Refused::new());
        self.connection.run("SAVEPOINT run")?;
        while let Some(run) = search.run().filter(|_| refused.len() < self.max_refusals) {
            match self.write(loads, &run) {
                Ok(()) => {
                    self.connection.run("RELEASE run; SAVEPOINT run")?;
                    search.on_written();
                }
                Err(failure) if failure.blames_rows(parses) => {
                    self.connection.run("ROLLBACK TO run")?;
                    let Some(row) = search.on_failed() else { continue };
                    let load = loads.iter().find(|load| !load.rows(&run).is_empty());
                    let table = load.map(|load| load.binding.name.to_string()).unwrap_or_default();
                    refused.push((row, format!("table `{table}`: {}", failure.text)));
                }
                Err(failure) => return Err(failure),
            }
        }
        self.max_refusals = self.max_refusals.saturating_mul(8);
        Ok(refused)
    }
}

/// Moves each table after those that it refers to, as far as their foreign keys have no cycle.
fn parents_first(mut tables: &mut [(&Route, Arc<Binding>)]) {
    while !tables.is_empty() {
        let is_waiting = |oid: &u32| tables.iter().any(|(_, other)| other.oid == *oid);
        let is_ready =
            |table: &Binding| !table.parents.iter().any(|p| *p != table.oid && is_waiting(p));
        let next = tables.iter().position(|(_, table)| is_ready(table)).unwrap_or(0);
        tables[..=next].rotate_right(1);
        tables = &mut tables[1..];
    }
}
