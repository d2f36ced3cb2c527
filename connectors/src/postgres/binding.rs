//! Which of a table's columns a stream fills, or why it does not fit the table.

use tailrace_model::plan::{TableInput, TableName, UpsertKey};
use tailrace_model::schema::{self, ColumnType, Schema};

use super::description::{Column, Description};
use super::types::{Kind, Wire};
use super::{listed, quoted, quoted_table};

#[derive(Debug)]
pub struct Binding {
    pub name: TableName,
    pub quoted: String,
    pub oid: u32,
    pub parents: Vec<u32>,
    pub columns: Vec<Bound>,
    /// Indexes into `columns`. Empty for an append.
    pub key: Vec<usize>,
    /// What `row_from` is decoded as.
    pub decoded: Schema,
    /// Whether binary `COPY` can carry the rows.
    pub copies: bool,
    /// Whether the server parses values of a type that is unknown here.
    pub parses: bool,
}

/// A column that is written.
#[derive(Debug)]
pub struct Bound {
    pub name: String,
    pub quoted: String,
    pub cast: String,
    pub equals: String,
    pub source: Source,
    pub ty: ColumnType,
    pub wire: Wire,
    pub has_default: bool,
    pub default_when_null: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Stream(usize),
    Decoded(usize),
}

impl Binding {
    /// The error names every misfit, and its remedy.
    pub fn new(input: &TableInput, name: &TableName, table: &Description) -> Result<Self, String> {
        let mut problems = Vec::new();
        let (mut columns, mut decoded) = (Vec::new(), Schema::default());
        let own = || input.values().map(|index| (index, &input.schema.columns[index]));
        for column in &table.columns {
            let (source, ty) = match own().find(|(_, own)| own.name == column.name) {
                Some((index, own)) => (Source::Stream(index), own.ty.clone()),
                None if column.generated => continue,
                None if input.row_from.is_some() => {
                    let ty = column.kind.column_type();
                    decoded.columns.push(schema::Column::new(&column.name, ty.clone()));
                    (Source::Decoded(decoded.columns.len() - 1), ty)
                }
                None if column.not_null && !column.has_default => {
                    problems.push(format!(
                        "its column `{}` is NOT NULL and has no default, but the stream has none \
                         of that name",
                        column.name
                    ));
                    continue;
                }
                None => continue,
            };
            match Bound::new(input, column, source, ty) {
                Ok(bound) => columns.push(bound),
                Err(problem) => problems.push(problem),
            }
        }
        if input.row_from.is_none() {
            let is_known = |name: &str| table.columns.iter().any(|column| column.name == name);
            let unknown = own().filter(|(_, own)| !is_known(&own.name));
            problems.extend(unknown.map(|(_, own)| unknown_column(&own.name, table)));
        }
        let key = key(input, table, &columns).unwrap_or_else(|problem| {
            problems.push(problem);
            Vec::new()
        });
        problems.extend(missing_privileges(input, table));
        if !problems.is_empty() {
            return Err(format!("the table `{name}` does not fit: {}", problems.join("; ")));
        }
        let is_unknown = |column: &Column| match &column.kind {
            Kind::Array(item) => **item == Kind::Other,
            kind => *kind == Kind::Other,
        };
        Ok(Self {
            name: name.clone(),
            quoted: quoted_table(name),
            oid: table.oid,
            parents: table.parents.clone(),
            copies: !table.row_security && !columns.iter().any(|column| column.wire.is_parsed()),
            parses: table.columns.iter().any(is_unknown),
            columns,
            key,
            decoded,
        })
    }
}

impl Bound {
    fn new(
        input: &TableInput,
        column: &Column,
        source: Source,
        ty: ColumnType,
    ) -> Result<Self, String> {
        let Column { name, shown, .. } = column;
        if column.generated {
            return Err(format!("its column `{name}` is generated, so leave it out with `select`"));
        }
        let wire = Wire::between(&ty, &column.kind).ok_or_else(|| {
            format!("its column `{name}` is {shown} and the stream's is {ty}, so `cast` it")
        })?;
        Ok(Self {
            name: name.clone(),
            quoted: quoted(name),
            cast: column.cast.clone(),
            equals: column.equals.clone(),
            source,
            ty,
            wire,
            has_default: column.has_default,
            default_when_null: column.has_default && input.default_when_null.contains(name),
        })
    }
}

fn unknown_column(name: &str, table: &Description) -> String {
    let distance = |other: &str| strsim::osa_distance(&name.to_lowercase(), &other.to_lowercase());
    let nearest = table.columns.iter().map(|column| (distance(&column.name), &column.name)).min();
    match nearest.filter(|(distance, _)| *distance <= name.len() / 3) {
        Some((_, nearest)) => format!("it has no column `{name}` (did you mean `{nearest}`?)"),
        None => format!("it has no column `{name}`, so add it, or leave it out with `select`"),
    }
}

fn key(input: &TableInput, table: &Description, columns: &[Bound]) -> Result<Vec<usize>, String> {
    let mut keys = table.unique_keys.iter();
    let names = match &input.key {
        None => return Ok(Vec::new()),
        Some(UpsertKey::Primary) => {
            keys.find(|(primary, _)| *primary).ok_or("it has no primary key to upsert by")?
        }
        Some(UpsertKey::Columns(names)) => {
            let is_same = |key: &[String]| {
                key.iter().all(|name| names.contains(name)) && names.iter().all(|n| key.contains(n))
            };
            keys.find(|(_, key)| is_same(key)).ok_or_else(|| {
                let names = listed(names.iter(), ", ");
                format!("it needs a primary key or a unique index on ({names}), not deferrable")
            })?
        }
    };
    let place = |name: &String| {
        let place = columns.iter().position(|column| column.name == *name);
        place.ok_or_else(|| format!("the stream does not fill the key's column `{name}`"))
    };
    names.1.iter().map(place).collect()
}

fn missing_privileges(input: &TableInput, table: &Description) -> Option<String> {
    let (upserts, deletes) = (input.key.is_some(), input.delete_when.is_some());
    let needs = [("INSERT", true), ("SELECT", upserts), ("UPDATE", upserts), ("DELETE", deletes)];
    let lacks = |name: &&str| !table.privileges.iter().any(|held| held == name);
    let missing = needs.into_iter().filter(|(_, needed)| *needed).map(|(name, _)| name);
    let missing = listed(missing.filter(lacks), ", ");
    (!missing.is_empty()).then(|| format!("the user needs {missing} on it"))
}
