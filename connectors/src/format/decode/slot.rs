//! Where a value goes. A format walks its record once and hands each value to a slot, which
//! matches members to columns by name, spells what a `json` column wants, and drops the rest.

use super::builder::{Builder, Values};
use super::fields::Fields;
use super::problem::Problem;
use super::scalar::Scalar;
use crate::format::encode::write_json_string;

pub type Filled = Result<(), Problem>;

pub enum Slot<'a> {
    Unused,
    /// A whole record, and the number of its row.
    Row(&'a mut Fields, usize),
    Column(&'a mut Builder),
    /// Somewhere inside the value of a `json` column.
    Json(&'a mut Vec<u8>),
}

impl Slot<'_> {
    pub fn is_unused(&self) -> bool {
        matches!(self, Self::Unused)
    }

    #[inline]
    pub fn scalar(self, value: Scalar) -> Filled {
        match self {
            Self::Unused => Ok(()),
            Self::Row(..) => Err(not_a_row()),
            Self::Column(builder) => value.push(builder),
            Self::Json(out) => value.write_json(out),
        }
    }

    pub fn object(self, fill: impl FnOnce(&mut Members) -> Filled) -> Filled {
        match self {
            Self::Unused => fill(&mut Members::new(Slot::Unused)),
            Self::Row(fields, row) => {
                fields.objects += 1;
                let mut members = Members::new(Slot::Row(&mut *fields, row));
                let filled = fill(&mut members);
                match members.column {
                    Some(index) => filled.map_err(|problem| problem.within(&fields.names[index])),
                    None => filled,
                }
            }
            Self::Json(out) => {
                out.push(b'{');
                fill(&mut Members::new(Slot::Json(&mut *out)))?;
                out.push(b'}');
                Ok(())
            }
            Self::Column(builder) => {
                let row = builder.len();
                match &mut builder.values {
                    Values::Struct(fields, _) => {
                        Slot::Row(fields, row).object(fill)?;
                        fields.complete(row)?;
                    }
                    Values::Json(offsets, data) => {
                        Slot::Json(data).object(fill)?;
                        offsets.push(data.len())?;
                    }
                    _ => return Err(builder.wrong_kind(b"{...}")),
                }
                builder.end_value();
                Ok(())
            }
        }
    }

    pub fn array(self, fill: impl FnOnce(&mut Items) -> Filled) -> Filled {
        match self {
            Self::Unused => fill(&mut Items { list: Slot::Unused, count: 0 }),
            Self::Row(..) => Err(not_a_row()),
            Self::Json(out) => {
                out.push(b'[');
                fill(&mut Items { list: Slot::Json(&mut *out), count: 0 })?;
                out.push(b']');
                Ok(())
            }
            Self::Column(builder) => {
                match &mut builder.values {
                    Values::List(offsets, values, _) => {
                        let mut items = Items { list: Slot::Column(values), count: 0 };
                        fill(&mut items).map_err(|problem| {
                            problem.within(&format!("[{}]", items.count.saturating_sub(1)))
                        })?;
                        offsets.push(values.len())?;
                    }
                    Values::Json(offsets, data) => {
                        Slot::Json(data).array(fill)?;
                        offsets.push(data.len())?;
                    }
                    _ => return Err(builder.wrong_kind(b"[...]")),
                }
                builder.end_value();
                Ok(())
            }
        }
    }
}

pub struct Members<'a> {
    object: Slot<'a>,
    count: usize,
    /// The one that the latest member fills.
    column: Option<usize>,
}

impl<'a> Members<'a> {
    fn new(object: Slot<'a>) -> Self {
        Self { object, count: 0, column: None }
    }

    /// The caller must fill the slot, or fail. Of two members with one name, the last counts.
    #[inline]
    pub fn slot(&mut self, name: &str) -> Slot<'_> {
        self.count += 1;
        match &mut self.object {
            Slot::Row(fields, row) => {
                self.column = fields.find_plain(self.count - 1, name);
                let Some(index) = self.column else { return Slot::Unused };
                let builder = &mut fields.builders[index];
                if builder.len() > *row {
                    builder.truncate(*row);
                }
                Slot::Column(builder)
            }
            Slot::Json(out) => {
                out.extend((self.count > 1).then_some(b','));
                write_json_string(name, out);
                out.push(b':');
                Slot::Json(out)
            }
            Slot::Unused | Slot::Column(_) => Slot::Unused,
        }
    }
}

pub struct Items<'a> {
    /// Where every item goes.
    list: Slot<'a>,
    count: usize,
}

impl Items<'_> {
    /// The caller must fill the slot, or fail.
    #[inline]
    pub fn slot(&mut self) -> Slot<'_> {
        self.count += 1;
        match &mut self.list {
            Slot::Column(builder) => Slot::Column(builder),
            Slot::Json(out) => {
                out.extend((self.count > 1).then_some(b','));
                Slot::Json(out)
            }
            Slot::Unused | Slot::Row(..) => Slot::Unused,
        }
    }
}

#[cold]
fn not_a_row() -> Problem {
    Problem::malformed("the row is null or a lone value, and has no fields to fill columns with")
}
