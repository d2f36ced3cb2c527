//! The tables that a writer has met, each described again when it has changed.
//!
//! Binary `COPY` names no types, so a description that is out of date could store wrong values
//! and raise no error. Each transaction therefore locks its tables before it trusts theirs.

use std::collections::HashMap;
use std::sync::Arc;

use tailrace_model::plan::{PostgresSink, TableName};
use tokio_postgres::types::Type;

use super::binding::Binding;
use super::connection::Connection;
use super::failure::Failure;
use super::{description, listed, quoted_table};

/// Past this many, those that a transaction does not use are forgotten.
const MAX_TABLES: usize = 1_024;

/// For each name that is a table: whether it may be locked, and a stamp that any `ALTER` changes.
/// Neither the system's tables nor the sink's progress count as tables.
const SURVEY: &str = "
    SELECT has_table_privilege(c.oid, 'INSERT'), c.oid || concat(' ',
        c.xmin, (SELECT string_agg(' a' || xmin, '' ORDER BY attnum) FROM pg_attribute WHERE attrelid = c.oid),
        (SELECT string_agg(' i' || xmin, '' ORDER BY indexrelid) FROM pg_index WHERE indrelid = c.oid),
        (SELECT ' c' || count(*) FROM pg_constraint WHERE conrelid = c.oid))
    FROM unnest($1) WITH ORDINALITY AS wanted (name, place)
    LEFT JOIN pg_class AS c ON c.oid = to_regclass(name) AND relkind IN ('r', 'p')
        AND relnamespace <> 'pg_catalog'::regnamespace AND c.oid IS DISTINCT FROM to_regclass($2)
    ORDER BY place";

/// An index into the sink's inputs, and a table that it writes.
pub type Destination = (usize, TableName);

pub enum Unusable {
    Missing,
    Unfit(String),
}

#[derive(Default)]
pub struct Catalog {
    /// With the stamp that each was described under.
    bindings: HashMap<Destination, (String, Arc<Binding>)>,
}

impl Catalog {
    /// Within a transaction, for the rest of which the answers hold.
    pub fn hold(
        &mut self,
        connection: &Connection,
        plan: &PostgresSink,
        destinations: &[&Destination],
    ) -> Result<Vec<Result<Arc<Binding>, Unusable>>, Failure> {
        if self.bindings.len() > MAX_TABLES {
            let used = destinations.iter().filter_map(|&used| self.bindings.remove_entry(used));
            self.bindings = used.collect();
        }
        let stamps = lock(connection, plan, destinations)?;
        let bind = |(&destination, stamp): (&&Destination, Option<String>)| {
            let Some(stamp) = stamp else { return Ok(Err(Unusable::Missing)) };
            if let Some((_, binding)) = self.bindings.get(destination).filter(|(s, _)| *s == stamp)
            {
                return Ok(Ok(Arc::clone(binding)));
            }
            let (input, name) = destination;
            let Some(table) = description::read(connection, name)? else {
                return Ok(Err(Unusable::Missing));
            };
            let binding = Binding::new(&plan.inputs[*input], name, &table).map(Arc::new);
            if let Ok(binding) = &binding {
                self.bindings.insert(destination.clone(), (stamp, Arc::clone(binding)));
            }
            Ok(binding.map_err(Unusable::Unfit))
        };
        destinations.iter().zip(stamps).map(bind).collect()
    }
}

/// Takes the lock that writing would take anyway, and returns the stamps as they are under it.
fn lock(
    connection: &Connection,
    plan: &PostgresSink,
    destinations: &[&Destination],
) -> Result<Vec<Option<String>>, Failure> {
    let names: Vec<_> = destinations.iter().map(|(_, name)| quoted_table(name)).collect();
    let progress = quoted_table(&plan.resource.progress_table);
    let mut locked = vec![false; names.len()];
    loop {
        let found: Vec<(Option<bool>, Option<String>)> = connection.query(
            SURVEY,
            &[(&names, Type::TEXT_ARRAY), (&progress, Type::TEXT)],
            |row| Ok((row.try_get(0)?, row.try_get(1)?)),
        )?;
        let unlocked = (0..found.len()).filter(|&i| found[i].0 == Some(true) && !locked[i]);
        let unlocked: Vec<_> = unlocked.collect();
        if unlocked.is_empty() {
            return Ok(found.into_iter().map(|(_, stamp)| stamp).collect());
        }
        // Altering a partition's columns goes through its parent, so `ONLY` is enough.
        let tables = listed(unlocked.iter().map(|&i| format!("ONLY {}", names[i])), ", ");
        connection.run(&format!("LOCK TABLE {tables} IN ROW EXCLUSIVE MODE"))?;
        unlocked.into_iter().for_each(|index| locked[index] = true);
    }
}
