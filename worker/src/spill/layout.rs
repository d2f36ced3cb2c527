//! Cells of any Arrow schema as bytes in a row, and back.
//!
//! A cell is the id of its layout, then each column but the key. A value is 0 for null, or its
//! length plus one and then its bytes. A number leaves out the bytes that only repeat its sign.

use arrow::array::{Array, ArrayData, ArrayRef, NullBufferBuilder, RecordBatch, make_array};
use arrow::buffer::{BooleanBuffer, Buffer, MutableBuffer};
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use arrow::util::bit_util::get_bit;
use tailrace_model::key;

use crate::operator::{Arena, Cells};

/// The space and columns of some cells.
#[derive(Clone)]
pub struct Layout {
    pub id: u32,
    /// Has no rows.
    pub cells: Cells,
}

impl Layout {
    /// The id comes from the content, so that partitions which are merged agree.
    pub fn of(Cells { space, cells }: &Cells) -> Self {
        let fields = cells.schema_ref().fields().iter();
        let columns: Vec<_> = fields.map(|f| format!("{} {}", f.name(), f.data_type())).collect();
        let id = key::hash(format!("{space} {columns:?}").as_bytes()) as u32;
        Self { id, cells: Cells { space: *space, cells: RecordBatch::new_empty(cells.schema()) } }
    }

    pub fn fits(&self, Cells { space, cells }: &Cells) -> bool {
        self.cells.space == *space && self.cells.cells.schema_ref() == cells.schema_ref()
    }
}

enum Kind {
    Number(usize),
    Bool,
    Bytes,
    Struct,
}

impl Kind {
    fn of(ty: &DataType) -> Result<Self, String> {
        match (ty, ty.primitive_width()) {
            (_, Some(width)) => Ok(Self::Number(width)),
            (DataType::Boolean, _) => Ok(Self::Bool),
            (DataType::Binary | DataType::Utf8, _) => Ok(Self::Bytes),
            (DataType::Struct(_), _) => Ok(Self::Struct),
            _ => Err(format!("state of type {ty} cannot be spilled")),
        }
    }
}

/// Writes the cells of one batch.
pub struct Encoder {
    id: u32,
    /// A struct's fields follow it.
    columns: Vec<(Kind, ArrayData)>,
}

impl Encoder {
    pub fn new(id: u32, cells: &RecordBatch) -> Result<Self, String> {
        let mut left: Vec<_> = cells.columns().iter().skip(1).rev().map(Array::to_data).collect();
        let mut columns = Vec::new();
        while let Some(data) = left.pop() {
            left.extend(data.child_data().iter().rev().cloned());
            columns.push((Kind::of(data.data_type())?, data));
        }
        Ok(Self { id, columns })
    }

    pub fn write(&self, row: usize, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.id.to_le_bytes());
        for (kind, data) in &self.columns {
            let at = data.offset() + row;
            let value = match kind {
                _ if data.is_null(row) => {
                    out.push(0);
                    continue;
                }
                Kind::Number(width) => trimmed(&data.buffers()[0][at * width..][..*width]),
                Kind::Bool => &[1][..get_bit(&data.buffers()[0], at).into()],
                Kind::Bytes => {
                    let offsets = data.buffer::<i32>(0);
                    &data.buffers()[1][offsets[row] as usize..offsets[row + 1] as usize]
                }
                Kind::Struct => &[],
            };
            let _grows = prost::encode_length_delimiter(value.len() + 1, out);
            out.extend_from_slice(value);
        }
    }
}

/// The byte that extends a little-endian number.
fn sign(number: &[u8]) -> u8 {
    number.last().map_or(0, |&last| (last as i8 >> 7) as u8)
}

fn trimmed(mut number: &[u8]) -> &[u8] {
    while let Some((_, rest)) = number.split_last().filter(|(last, rest)| **last == sign(rest)) {
        number = rest;
    }
    number
}

/// Gathers cells of one layout into a batch.
pub struct Decoder {
    layout: Layout,
    keys: Arena,
    columns: Vec<Column>,
}

impl Decoder {
    pub fn new(layout: &Layout) -> Result<Self, String> {
        let fields = layout.cells.cells.schema_ref().fields().iter().skip(1);
        let columns = fields.map(|f| Column::new(f.data_type())).collect::<Result<_, _>>()?;
        Ok(Self { layout: layout.clone(), keys: Arena::default(), columns })
    }

    /// Takes what follows a cell's id from the front of `bytes`.
    pub fn read(&mut self, key: &[u8], bytes: &mut &[u8]) -> Option<()> {
        self.keys.push(key);
        self.columns.iter_mut().try_for_each(|column| column.read(bytes))
    }

    pub fn finish(self) -> Result<Cells, String> {
        let keys: ArrayRef = std::sync::Arc::new(self.keys.into_array()?);
        let rest = self.columns.into_iter().map(|column| column.finish().map(make_array));
        let Cells { space, cells } = self.layout.cells;
        let columns = std::iter::once(Ok(keys)).chain(rest).collect::<Result<_, _>>();
        let cells = columns.and_then(|columns| RecordBatch::try_new(cells.schema(), columns));
        Ok(Cells { space, cells: cells.map_err(|error| error.to_string())? })
    }
}

struct Column {
    ty: DataType,
    kind: Kind,
    nulls: NullBufferBuilder,
    values: MutableBuffer,
    offsets: Vec<i32>,
    fields: Vec<Column>,
}

impl Column {
    fn new(ty: &DataType) -> Result<Self, String> {
        let fields = match ty {
            DataType::Struct(all) => all.iter().map(|f| Self::new(f.data_type())).collect(),
            _ => Ok(Vec::new()),
        };
        let (nulls, values) = (NullBufferBuilder::new(0), MutableBuffer::new(0));
        let (kind, fields) = (Kind::of(ty)?, fields?);
        Ok(Self { ty: ty.clone(), kind, nulls, values, offsets: vec![0], fields })
    }

    fn read(&mut self, bytes: &mut &[u8]) -> Option<()> {
        let length = prost::decode_length_delimiter(&mut *bytes).ok()?.checked_sub(1);
        let value = bytes.split_off(..length.unwrap_or(0))?;
        self.nulls.append(length.is_some());
        self.values.extend_from_slice(value);
        let width = match self.kind {
            Kind::Number(width) => width,
            Kind::Bool => 1,
            Kind::Bytes => {
                self.offsets.push(self.values.len().try_into().ok()?);
                return Some(());
            }
            Kind::Struct => return self.fields.iter_mut().try_for_each(|field| field.read(bytes)),
        };
        self.values.resize(self.values.len() + width.checked_sub(value.len())?, sign(value));
        Some(())
    }

    fn finish(mut self) -> Result<ArrayData, ArrowError> {
        let buffers = match self.kind {
            Kind::Number(_) => vec![self.values.into()],
            Kind::Bool => {
                vec![self.values.iter().map(|&b| b != 0).collect::<BooleanBuffer>().into_inner()]
            }
            Kind::Bytes => vec![Buffer::from_vec(self.offsets), self.values.into()],
            Kind::Struct => Vec::new(),
        };
        let fields = self.fields.into_iter().map(Self::finish).collect::<Result<_, _>>()?;
        let data = ArrayData::builder(self.ty).len(self.nulls.len()).nulls(self.nulls.finish());
        data.buffers(buffers).child_data(fields).build()
    }
}
