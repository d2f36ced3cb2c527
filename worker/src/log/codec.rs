//! Epochs as stored bytes.

use std::sync::Arc;

use arrow::array::{AsArray, Int64Array, RecordBatch};
use arrow::datatypes::{DataType, Field, Int64Type, Schema};
use arrow::ipc::writer::StreamWriter;
use bytes::Bytes;
use prost::Message;
use tailrace_model::key::KeyRange;
use tailrace_proto::{
    CellBatch, Columns, EpochRecord, OutputBatch, SpillDue, SpillLayout, SpillRecord,
};

use super::{Epoch, Output, Spilled, Spills};
use crate::messages::{batch_bytes, read_ipc};
use crate::operator::{Cells, Delta};
use crate::spill::{Index, Layout, Times};

const FIRST_FORMAT: u32 = 1;
/// Written only by a partition that has spilled, so that earlier versions can read all others.
const SPILL_FORMAT: u32 = 2;
/// LZ4 cannot expand more than this, so a larger claim is damage and not a reason to allocate.
const MAX_EXPANSION: usize = 256;

type Error = Box<dyn std::error::Error + Send + Sync>;

pub fn encode(epoch: Epoch) -> Result<Bytes, Error> {
    let mut packer = Packer::default();
    let record = EpochRecord {
        format_version: if epoch.spilled.is_some() { SPILL_FORMAT } else { FIRST_FORMAT },
        spill: epoch.spilled.map(|it| encode_spill(it, &mut packer)).transpose()?,
        range: epoch.range.map(|KeyRange { first, last }| tailrace_proto::KeyRange { first, last }),
        inputs: epoch.inputs,
        watermarks: epoch.watermarks,
        cells: (epoch.delta.cells.into_iter())
            .map(|cells| encode_cells(cells, &mut packer))
            .collect::<Result<_, _>>()?,
        fired_through: epoch.delta.fired_through,
        origins: epoch.origins,
        outputs: (epoch.outputs.into_iter())
            .map(|output| encode_output(output, &mut packer))
            .collect::<Result<_, _>>()?,
    };
    Ok(record.encode_to_vec().into())
}

pub fn decode(bytes: Bytes) -> Result<Epoch, Error> {
    let record = EpochRecord::decode(bytes)?;
    if !(FIRST_FORMAT..=SPILL_FORMAT).contains(&record.format_version) {
        let version = record.format_version;
        return Err(format!(
            "it has format {version}, and this version of Tailrace reads up to {SPILL_FORMAT}"
        )
        .into());
    }
    Ok(Epoch {
        spilled: record.spill.map(decode_spill).transpose()?,
        range: record.range.map(|range| KeyRange { first: range.first, last: range.last }),
        inputs: record.inputs,
        watermarks: record.watermarks,
        delta: Delta {
            cells: record.cells.into_iter().map(decode_cells).collect::<Result<_, _>>()?,
            fired_through: record.fired_through,
        },
        origins: record.origins,
        outputs: record.outputs.into_iter().map(decode_output).collect::<Result<_, _>>()?,
    })
}

fn encode_cells(cells: Cells, packer: &mut Packer) -> Result<CellBatch, Error> {
    Ok(CellBatch { space: cells.space, columns: Some(packer.pack(&cells.cells)?) })
}

fn decode_cells(cells: CellBatch) -> Result<Cells, Error> {
    Ok(Cells { space: cells.space, cells: decode_columns(cells.columns)? })
}

fn encode_spill(
    Spilled { due, layouts, key_bytes, spills }: Spilled,
    packer: &mut Packer,
) -> Result<SpillRecord, Error> {
    let layout =
        |Layout { id, cells }| Ok(SpillLayout { id, cells: Some(encode_cells(cells, packer)?) });
    Ok(SpillRecord {
        due: due.iter().map(|(index, time)| SpillDue { index: index as u32, time }).collect(),
        layouts: layouts.into_iter().map(layout).collect::<Result<_, Error>>()?,
        key_bytes: key_bytes as u64,
        as_of: if let Some(Spills::Own { as_of }) = spills { as_of } else { 0 },
    })
}

fn decode_spill(record: SpillRecord) -> Result<Spilled, Error> {
    let mut due = Times::default();
    for SpillDue { index, time } in record.due {
        due.lower(*Index::ALL.get(index as usize).ok_or("it names an unknown index")?, time);
    }
    let layout = |SpillLayout { id, cells }| {
        Ok(Layout { id, cells: decode_cells(cells.ok_or("a layout is missing")?)? })
    };
    Ok(Spilled {
        due,
        layouts: record.layouts.into_iter().map(layout).collect::<Result<_, Error>>()?,
        key_bytes: record.key_bytes as usize,
        spills: (record.as_of != 0).then_some(Spills::Own { as_of: record.as_of }),
    })
}

fn encode_output(output: Output, packer: &mut Packer) -> Result<OutputBatch, Error> {
    let (schema, mut columns, _) = output.rows.into_parts();
    let mut fields = schema.fields().to_vec();
    fields.push(Arc::new(Field::new("", DataType::Int64, false)));
    columns.push(Arc::new(Int64Array::new(output.event_times, None)));
    let rows = RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)?;
    Ok(OutputBatch {
        lane: output.lane,
        stream: output.stream,
        first_position: output.first_position,
        system_time: output.system_time,
        columns: Some(packer.pack(&rows)?),
    })
}

fn decode_output(output: OutputBatch) -> Result<Output, Error> {
    let mut rows = decode_columns(output.columns)?;
    let last = rows.num_columns().checked_sub(1).ok_or("an output has no columns")?;
    let times = rows.remove_column(last);
    Ok(Output {
        lane: output.lane,
        stream: output.stream,
        first_position: output.first_position,
        system_time: output.system_time,
        rows,
        event_times: times
            .as_primitive_opt::<Int64Type>()
            .ok_or("an output has no times")?
            .values()
            .clone(),
    })
}

/// Room that a record's batches share, so that it stays in the processor's cache.
#[derive(Default)]
struct Packer {
    ipc: Vec<u8>,
    block: Vec<u8>,
}

impl Packer {
    /// An LZ4 block, after its size unpacked.
    fn pack(&mut self, rows: &RecordBatch) -> Result<Columns, Error> {
        let Self { ipc, block } = self;
        ipc.clear();
        ipc.reserve(batch_bytes(rows) * 9 / 8 + 2048);
        let mut writer = StreamWriter::try_new(&mut *ipc, rows.schema_ref())?;
        writer.write(rows)?;
        writer.finish()?;
        block.resize(block.len().max(lz4_flex::block::get_maximum_output_size(ipc.len())), 0);
        let length = lz4_flex::block::compress_into(ipc, block)?;
        let size = u32::try_from(ipc.len())?.to_le_bytes();
        Ok(Columns { lz4_ipc: [&size, &block[..length]].concat().into() })
    }
}

fn decode_columns(columns: Option<Columns>) -> Result<RecordBatch, Error> {
    let block = columns.ok_or("a batch is missing")?.lz4_ipc;
    let (size, compressed) = lz4_flex::block::uncompressed_size(&block)?;
    if size / MAX_EXPANSION > compressed.len() {
        return Err("a batch claims an impossible size".into());
    }
    let ipc = lz4_flex::block::decompress(compressed, size)?;
    let [batch] = read_ipc(&ipc)?.try_into().map_err(|_| "a batch is not one")?;
    Ok(batch)
}
