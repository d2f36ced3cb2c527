//! The columns of a record, or the fields of a struct, and which JSON key fills which.

use std::collections::BTreeSet;

use arrow::array::ArrayRef;
use jiter::Jiter;
use tailrace_model::schema::Column;

use super::builder::{Builder, Values};
use super::plain_json::Label;
use super::problem::{Problem, excerpt};

/// How many objects must lack a column before that is reported.
const PATIENCE: u64 = 1_000;
/// Bounds on what is remembered of keys, which are input and may be anything.
const MAX_KEYS: usize = 512;
const MAX_KEY_BYTES: usize = 256;

pub struct Fields {
    pub builders: Vec<Builder>,
    pub names: Vec<String>,
    required: Vec<usize>,
    /// Indexes, in the order of their names.
    sorted: Vec<usize>,
    /// The key last seen at each place in an object. Producers seldom change their order.
    predictions: Vec<Prediction>,
    /// The JSON objects read so far.
    pub objects: u64,
    /// The columns that no object has had, and that are not yet reported.
    unseen: Vec<usize>,
    /// Keys that fill no column, as candidates for what an unseen column was meant to be.
    strangers: BTreeSet<String>,
    /// The columns whose unit has been questioned.
    questioned: Vec<bool>,
}

#[derive(Default)]
struct Prediction {
    /// As it was written, escapes and all.
    key: Vec<u8>,
    label: Option<Label>,
    index: Option<usize>,
}

impl Fields {
    pub fn new(columns: &[Column]) -> Result<Self, String> {
        let indexes = 0..columns.len();
        let mut sorted: Vec<usize> = indexes.clone().collect();
        sorted.sort_by_key(|&index| &columns[index].name);
        Ok(Self {
            builders: columns.iter().map(Builder::new).collect::<Result<_, _>>()?,
            names: columns.iter().map(|column| column.name.clone()).collect(),
            required: indexes.clone().filter(|&index| columns[index].required).collect(),
            sorted,
            predictions: Vec::new(),
            objects: 0,
            unseen: indexes.collect(),
            strangers: BTreeSet::new(),
            questioned: vec![false; columns.len()],
        })
    }

    /// The column filled by an object's key at `place`, given as it stands between its quotes.
    #[inline]
    pub fn find(&mut self, place: usize, key: &[u8]) -> Option<usize> {
        match self.predictions.get(place) {
            Some(prediction) if prediction.key == key => prediction.index,
            _ => self.learn(place, key),
        }
    }

    /// The key that is likely at `place`, if it is short, and the column that it fills.
    #[inline]
    pub fn expected(&self, place: usize) -> Option<(&Label, Option<usize>)> {
        let prediction = self.predictions.get(place)?;
        Some((prediction.label.as_ref()?, prediction.index))
    }

    /// As `find`, for a name that has no escapes.
    #[inline]
    pub fn find_plain(&mut self, place: usize, name: &str) -> Option<usize> {
        if name.contains('\\') {
            self.look_up(name.as_bytes())
        } else {
            self.find(place, name.as_bytes())
        }
    }

    fn learn(&mut self, place: usize, key: &[u8]) -> Option<usize> {
        let index = if key.contains(&b'\\') {
            let quoted = [b"\"", key, b"\""].concat();
            self.look_up(Jiter::new(&quoted).next_str().ok()?.as_bytes())
        } else {
            self.look_up(key)
        };
        if key.len() <= MAX_KEY_BYTES {
            if place == self.predictions.len() && place < MAX_KEYS {
                self.predictions.push(Prediction::default());
            }
            if let Some(prediction) = self.predictions.get_mut(place) {
                key.clone_into(&mut prediction.key);
                (prediction.label, prediction.index) = (Label::new(key), index);
            }
        }
        index
    }

    /// The column then counts as seen.
    pub fn look_up(&mut self, name: &[u8]) -> Option<usize> {
        let found = self.sorted.binary_search_by(|&index| self.names[index].as_bytes().cmp(name));
        let index = found.ok().map(|at| self.sorted[at]);
        if let Some(index) = index {
            self.unseen.retain(|&unseen| unseen != index);
        } else if !self.unseen.is_empty()
            && self.strangers.len() < MAX_KEYS
            && name.len() <= MAX_KEY_BYTES
        {
            let name = String::from_utf8_lossy(name);
            if !self.strangers.contains(&*name) {
                self.strangers.insert(name.into_owned());
            }
        }
        index
    }

    /// Ends `row`: columns that got no value are null.
    #[inline]
    pub fn fill(&mut self, row: usize) {
        for builder in &mut self.builders {
            if builder.len() == row {
                builder.push_null();
            }
        }
    }

    /// Ends `row`, and checks its `required` columns.
    #[inline]
    pub fn complete(&mut self, row: usize) -> Result<(), Problem> {
        self.fill(row);
        match self.required.iter().find(|&&index| self.builders[index].is_null(row)) {
            Some(&index) => Err(self.missing(index)),
            None => Ok(()),
        }
    }

    #[cold]
    fn missing(&self, index: usize) -> Problem {
        // No hint from `strangers`: a bad record's text must not depend on the records before it.
        Problem::unsuitable("it is required, but is null or missing (names are case-sensitive)")
            .within(&self.names[index])
    }

    pub fn first_required(&self) -> Option<&str> {
        self.required.first().map(|&index| self.names[index].as_str())
    }

    pub fn truncate(&mut self, rows: usize) {
        self.builders.iter_mut().for_each(|builder| builder.truncate(rows));
    }

    pub fn finish(&mut self) -> Vec<ArrayRef> {
        self.builders.iter_mut().map(Builder::finish).collect()
    }

    pub fn warn(&mut self, prefix: &str, at_end: bool, warnings: &mut Vec<String>) {
        if self.objects >= PATIENCE || (at_end && self.objects > 0) {
            for index in std::mem::take(&mut self.unseen) {
                let name = &self.names[index];
                let hint = match self.nearest_stranger(name) {
                    Some(key) => format!("did you mean {}?", excerpt(key.as_bytes())),
                    None => "check its name".to_owned(),
                };
                let count = self.objects;
                warnings.push(format!(
                    "column `{prefix}{name}` is in no record so far ({count} read): {hint}"
                ));
            }
            self.strangers.clear();
        }
        for (index, builder) in self.builders.iter_mut().enumerate() {
            let name = &self.names[index];
            let mut values = &mut builder.values;
            while let Values::List(_, items, _) = values {
                values = &mut items.values;
            }
            match values {
                Values::Struct(fields, _) => {
                    fields.warn(&format!("{prefix}{name}."), at_end, warnings);
                }
                Values::Timestamp(_, reader) if reader.saw_seconds && !self.questioned[index] => {
                    self.questioned[index] = true;
                    warnings.push(format!(
                        "column `{prefix}{name}` has numbers that, as milliseconds, are in early \
                         1970: if they count seconds, give the column that `unit`"
                    ));
                }
                _ => {}
            }
        }
    }

    /// Case and separators count for nothing, so `user_id` finds `userId`.
    fn nearest_stranger(&self, name: &str) -> Option<&str> {
        let fold = |name: &str| name.to_lowercase().replace(['_', '-', ' '], "");
        let name = fold(name);
        self.strangers
            .iter()
            .map(|key| (strsim::osa_distance(&name, &fold(key)), key.as_str()))
            .min()
            .filter(|(distance, _)| *distance <= name.chars().count() / 3)
            .map(|(_, key)| key)
    }
}
