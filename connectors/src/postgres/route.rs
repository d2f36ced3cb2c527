//! Which table each row of a transaction goes to.

use std::collections::HashMap;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::compute::take;
use tailrace_model::fault::Fault;
use tailrace_model::plan::{PostgresSink, TableInput, TableName, Tables};

use super::catalog::Destination;
use super::failure::printable;
use crate::sink::Part;

/// A row's number, counted through all the parts of a transaction, and why it is refused.
pub type Refused = Vec<(usize, String)>;

/// Rows for one table, from one batch.
pub struct Piece {
    /// Those of the input's schema.
    pub columns: Vec<ArrayRef>,
    /// Each row's number, ascending.
    pub numbers: Vec<usize>,
}

pub struct Route {
    pub destination: Destination,
    pub pieces: Vec<Piece>,
}

/// Routes come in the order of the sink's inputs, and then of their first rows.
pub fn route(
    plan: &PostgresSink,
    parts: &[Part],
    refused: &mut Refused,
) -> Result<Vec<Route>, Fault> {
    let mut routes = Vec::new();
    for (index, input) in plan.inputs.iter().enumerate() {
        let mut router = Router { index, input, routes: &mut routes, known: HashMap::new() };
        let mut first = 0;
        for batch in parts.iter().flat_map(|part| &part.rows) {
            let numbers = (first..first + batch.num_rows()).collect();
            first += batch.num_rows();
            let piece = match plan.nested.then(|| batch.column(index).as_struct()) {
                None => Piece { columns: batch.columns().to_vec(), numbers },
                Some(own) => {
                    let rows = (0..own.len() as u32).filter(|&row| own.is_valid(row as usize));
                    Piece { columns: own.columns().to_vec(), numbers }.take(rows.collect())?
                }
            };
            if !piece.numbers.is_empty() {
                router.add(piece, refused)?;
            }
        }
    }
    Ok(routes)
}

struct Router<'a> {
    index: usize,
    input: &'a TableInput,
    routes: &'a mut Vec<Route>,
    /// For each name that has been met, the place of its route or why it has none.
    known: HashMap<String, Result<usize, String>>,
}

impl Router<'_> {
    fn add(&mut self, piece: Piece, refused: &mut Refused) -> Result<(), Fault> {
        let (column, allowed) = match &self.input.tables {
            Tables::From { column, allowed } => (*column, allowed),
            Tables::One { name, .. } => {
                match self.routes.last_mut().filter(|route| route.destination.0 == self.index) {
                    Some(route) => route.pieces.push(piece),
                    None => {
                        let destination = (self.index, name.clone());
                        self.routes.push(Route { destination, pieces: vec![piece] });
                    }
                }
                return Ok(());
            }
        };
        let mut rows: HashMap<usize, Vec<u32>> = HashMap::new();
        for (row, name) in piece.columns[column].as_string::<i32>().iter().enumerate() {
            let Some(name) = name else {
                let column = &self.input.schema.columns[column].name;
                refused
                    .push((piece.numbers[row], format!("`{column}` is null, and names no table")));
                continue;
            };
            let place = match self.known.get(name) {
                Some(place) => place.clone(),
                None => self.meet(name, allowed),
            };
            match place {
                Ok(place) => rows.entry(place).or_default().push(row as u32),
                Err(why) => refused.push((piece.numbers[row], why)),
            }
        }
        for (place, rows) in rows {
            self.routes[place].pieces.push(piece.take(rows)?);
        }
        Ok(())
    }

    fn meet(&mut self, name: &str, allowed: &[String]) -> Result<usize, String> {
        let table = name.parse::<TableName>().and_then(|table| {
            let is_allowed = allowed.iter().any(|pattern| matches(pattern, name));
            is_allowed.then_some(table).ok_or("`allow_tables` does not allow it")
        });
        let place = table.map(|table| {
            self.routes.push(Route { destination: (self.index, table), pieces: Vec::new() });
            self.routes.len() - 1
        });
        let place = place.map_err(|why| format!("cannot write to `{}`: {why}", printable(name)));
        self.known.insert(name.to_owned(), place.clone());
        place
    }
}

impl Piece {
    fn take(&self, rows: Vec<u32>) -> Result<Self, Fault> {
        let numbers: Vec<_> = rows.iter().map(|&row| self.numbers[row as usize]).collect();
        if numbers.len() == self.numbers.len() {
            return Ok(Self { columns: self.columns.clone(), numbers });
        }
        let rows = UInt32Array::from(rows);
        let columns = self.columns.iter().map(|column| take(column, &rows, None));
        let columns = columns.collect::<Result<_, _>>();
        let failed = |error| Fault::needs_person("internal", format!("cannot split rows: {error}"));
        Ok(Self { columns: columns.map_err(failed)?, numbers })
    }
}

/// A `*` stands for any text without a dot, so that it reaches no other schema.
fn matches(pattern: &str, name: &str) -> bool {
    let part_matches = |(pattern, part): (&str, &str)| {
        let Some((head, tail)) = pattern.split_once('*') else { return pattern == part };
        let (middle, end) = tail.rsplit_once('*').unwrap_or(("", tail));
        let between = part.strip_prefix(head).and_then(|rest| rest.strip_suffix(end));
        let Some(between) = between else { return false };
        let found =
            middle.split('*').try_fold(between, |rest, piece| Some(rest.split_once(piece)?.1));
        found.is_some()
    };
    pattern.split('.').count() == name.split('.').count()
        && pattern.split('.').zip(name.split('.')).all(part_matches)
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn a_star_matches_within_one_part_of_a_name() {
        for (pattern, name) in
            [("*", "a b"), ("e_*", "e_"), ("*.t", "s.t"), ("a*b*c", "axbbc"), ("t?", "t?")]
        {
            assert!(matches(pattern, name), "{pattern} {name}");
        }
        for (pattern, name) in [
            ("*", "s.t"),
            ("s.*", "t"),
            ("ab*ba", "aba"),
            ("a*b*c", "ac"),
            ("t", "T"),
            ("t?", "tt"),
        ] {
            assert!(!matches(pattern, name), "{pattern} {name}");
        }
    }
}
